"""The Overview's finding cards, in a layout that is stable while findings are pending."""

from typing import Any

import streamlit as st

from lshp_app import navigation, session
from lshp_app.widgets.text import render_text
from lshp_core.analysis.options import AROUND
from lshp_core.views.overview.summary import FindingsView
from lshp_core.views.view import Finding

FOCUS_REQUESTED_KEY = "has-focused"
_FIRST_ROW_CARD_COUNT = 3


def render_findings(view: FindingsView) -> None:
    cards: list[Finding | None] = [*view.findings, *[None] * view.n_pending]
    for row_index, row in enumerate(
        filter(None, (cards[:_FIRST_ROW_CARD_COUNT], cards[_FIRST_ROW_CARD_COUNT:]))
    ):
        for column, finding in zip(
            st.container(key=f"findings-{row_index}").columns(len(row), border=True),
            row,
            strict=True,
        ):
            with column.container(height="stretch", gap="xxsmall", vertical_alignment="distribute"):
                if finding is None:
                    st.caption("Looking for what moves the goal…")
                else:
                    _render_finding_card(finding)


def select_focus_action(points: list[Any]) -> None:
    """Select the clicked action, and flag the next run to navigate, which a callback cannot."""
    for point in points[:1]:
        session.edit_analysis({"influence": {"action": point["customdata"], "selection": AROUND}})
        st.session_state[FOCUS_REQUESTED_KEY] = True


def _render_finding_card(finding: Finding) -> None:
    with st.container(gap="xxsmall"):
        st.html(f'<p class="lshp-text lshp-heading">{finding.heading}</p>')
        render_text(finding.sentence)
    with st.container(gap=None):
        if finding.chart:
            st.plotly_chart(
                finding.chart.figure,
                key=f"finding-{finding.heading}",
                config={"displayModeBar": False},
            )
        page_title = finding.topic.capitalize()
        if st.button(
            f"See it on {page_title}",
            key=finding.heading,
            type="tertiary",
            icon=":material/arrow_forward:",
            icon_position="right",
        ):
            session.edit_analysis(finding.recipe_changes or {})
            navigation.navigate_to(page_title)
