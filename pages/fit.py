from functools import partial
from typing import Any

import streamlit as st

from lshp_app.widgets import model as controls
from lshp_app.widgets import page
from lshp_app.widgets.charts import render_chart
from lshp_app.widgets.text import render_text, render_text_row
from lshp_core.views.fit import model_views

analysis = page.start_page("Fit")
controls.warn_if_unconverged(analysis)
settings = model_views.build_settings_view(analysis)

for column, name in zip(st.columns(3, border=True), controls.CONTROLS, strict=True):
    with column:
        controls.render_hyperparameter_slider(analysis, name)
        controls.render_hyperparameter_input(analysis, name)
with render_text_row(settings.text["tuning"], "muted"):
    controls.render_auto_tune_button(analysis, width=210)
with st.expander("Advanced"):
    controls.render_advanced_options(analysis)

split = model_views.build_activity_split_view(analysis)
st.subheader(split.title, anchor=False)
render_text(split.text["split"])
render_chart(split, "activity-split")

left, right = st.columns(2, gap="large")
with left:
    st.subheader("How the model's weights fade", anchor=False)
    st.caption(
        "These decays are fitted to the gaps between events, and do not measure attention. The "
        "first also stops when its session ends."
    )
    render_chart(settings, "decay")
with right:
    st.subheader("Convergence", anchor=False)
    render_text(settings.text["convergence"], "muted")
    render_chart(settings, "convergence")

st.subheader("Does the model fit?", anchor=False)
with page.render_section():
    diagnostics = model_views.build_diagnostics_view(analysis)
    render_text(model_views.describe_branching(analysis))
    for column, name in zip(st.columns(3), diagnostics.charts, strict=True):
        with column:
            render_chart(diagnostics, name, file_name=f"fit-of-{name}")
            render_text(diagnostics.text[name], "muted")

st.subheader("Accuracy at other settings (the paper's Fig. 3)", anchor=False)
sweep = model_views.build_sweep_view(analysis)
render_text([*sweep.text["method"], " Click a point to adopt it."], "muted")


def apply_sweep_value(name: str, points: list[Any]) -> None:
    for point in points[:1]:
        controls.set_model_option(
            analysis, name, sweep.charts[name].data["value"].iloc[point["point_index"]]
        )


for column, name in zip(st.columns(3), sweep.charts, strict=True):
    with column:
        render_chart(sweep, name, partial(apply_sweep_value, name), file_name=f"accuracy-by-{name}")
