from typing import Any

import streamlit as st

from lshp_app import session
from lshp_app.widgets import model, page, users
from lshp_app.widgets.charts import render_chart
from lshp_app.widgets.inputs import render_edit_button, render_recipe_input
from lshp_app.widgets.text import render_text
from lshp_core.analysis.options import HAWKES, PLUS
from lshp_core.views.goal import attribution_views
from lshp_core.views.journeys import journey_views

analysis = page.start_page("Journeys")
model.render_model_sidebar(analysis)
user = journey_views.resolve_user(analysis)
left, right = st.columns([1, 3], vertical_alignment="bottom")
with left:
    users.render_user_select(analysis, user)
with right, page.render_section(), st.container(horizontal=True):
    for reason, example_user in journey_views.list_example_users(analysis).items():
        render_edit_button(
            reason, {"user": example_user}, type="primary" if example_user == user else "secondary"
        )

with st.container(horizontal=True, vertical_alignment="center"):
    render_recipe_input(
        analysis,
        "journey.model",
        st.segmented_control,
        "Explained by",
        options={HAWKES: "LSHP", PLUS: "LSHP+"},
        required=True,
        label_visibility="collapsed",
        help=(
            "LSHP+ predicts better, and knows more reasons: "
            "going back, trends, and links across sessions."
        ),
    )
    journey = journey_views.build_journey_view(analysis)
    render_text([*journey.text["extent"], " Click a bar to read it."], "muted")
    if journey.n_pages > 1:
        render_recipe_input(
            analysis,
            "journey.page",
            lambda _, **options: st.pagination(journey.n_pages, **options),
            "",
            journey.page,
            width=330,
        )


def select_event(points: list[Any]) -> None:
    for point in points[:1]:
        session.edit_analysis({"journey.event": min(journey.events) + round(point["x"])})


render_text(journey.text["event"], "info")
with page.render_section():
    render_text(attribution_views.describe_goal_chain(analysis, user, journey.event), "info")
render_chart(journey, "journey", select_event)
render_recipe_input(
    analysis,
    "journey.event",
    st.selectbox,
    "Event",
    journey.event,
    options=journey.events,
    width=480,
)
