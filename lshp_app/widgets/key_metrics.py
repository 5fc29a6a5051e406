"""The row of key metrics."""

import streamlit as st

from lshp_app.widgets.text import render_text
from lshp_core.views.changes.change_views import KeyMetricsView


def render_key_metrics(view: KeyMetricsView) -> None:
    with st.container(gap="xsmall"):
        with st.container(horizontal=True, key="key-figures"):
            for metric in view.metrics:
                # Colour a delta only if it exceeds the log's normal variation.
                st.metric(
                    metric.title,
                    metric.value,
                    metric.delta,
                    "normal" if metric.is_change else "off",
                    border=True,
                    chart_data=metric.trend,
                    chart_type="area",
                )
        render_text(view.text["period"], "muted")
