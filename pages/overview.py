from contextlib import suppress

import streamlit as st

from lshp_app import navigation, session
from lshp_app.widgets import (
    baskets,
    findings,
    goals,
    key_metrics,
    landing,
    model,
    page,
    recent_analyses,
    sources,
)
from lshp_app.widgets.charts import preload_frontend_modules, render_chart
from lshp_app.widgets.text import render_notices, render_text, render_text_row
from lshp_core.analysis.executor import ResultPendingError
from lshp_core.runtime.errors import InputError
from lshp_core.views.changes import change_views
from lshp_core.views.data import data_views
from lshp_core.views.overview import summary as overview

MAX_ITEM_PAIRS = 12
if page.get_current_analysis() is None:
    st.title("What do your users do next, and why?", anchor=False)
    render_text(
        "Drop in a log of what people did. See where they drop off, what moves your goal, "
        "and what changed.",
        "lead",
    )
    sources.render_log_sources()
    recent_analyses.render_recent_analyses()
    landing.render_screenshots()
    preload_frontend_modules()
    page.stop_page()

analysis = page.start_page("Overview")
with st.expander(
    "Open another log", icon=":material/upload:", key=f"another-{session.get_link_params()}"
):
    sources.render_log_sources()
    recent_analyses.render_recent_analyses()
model.render_model_sidebar(analysis)
render_notices(data_views.list_detection_notices(analysis))
with st.container():
    if assumptions := data_views.describe_assumptions(analysis):
        with render_text_row(assumptions):
            navigation.render_page_link("Data", "Check the data")
render_notices(data_views.list_tie_notices(analysis))
with st.container(), suppress(ResultPendingError):
    render_notices(data_views.list_bot_notices(analysis))

summary = overview.findings(analysis)
render_text(summary.text["totals"], "lead")
# A log shorter than two periods has no key metrics, and the status bar reports cancelled jobs.
with st.container(), suppress(InputError, ResultPendingError):
    key_metrics.render_key_metrics(
        change_views.build_key_metrics_view(analysis.edit(changes={"at": None}))
    )
findings.render_findings(summary)

baskets.render_item_pairs(analysis, MAX_ITEM_PAIRS)
links = overview.build_top_links_view(analysis)
st.header(links.title, anchor=False)
render_text(links.text["verdicts"], "muted")
for column, name in zip(
    st.container(key="side-by-side").columns([5, 4]), links.charts, strict=False
):
    with column:
        render_chart(links, name, findings.select_focus_action)

if st.session_state.pop(findings.FOCUS_REQUESTED_KEY, False):
    navigation.navigate_to("Influence")

st.header("What leads to your goal", anchor=False)
left, right = st.columns(2, gap="large")
with left, page.render_section():
    with st.container(horizontal=True, vertical_alignment="bottom"):
        goals.render_goal_select(analysis)
        navigation.render_page_link("Goal", "What moves it")
    goal_sources = overview.build_goal_sources_view(analysis)
    render_text(goal_sources.text.get("goal"), "lead")
    render_chart(goal_sources, "goal-sources")
    with right:
        render_chart(goal_sources, "goal-network")
