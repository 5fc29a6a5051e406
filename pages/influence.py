from typing import Any

import streamlit as st

from lshp_app import session
from lshp_app.widgets import baskets, model, page
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.inputs import (
    build_name_options,
    render_name_select,
    render_recipe_input,
    render_recipe_tabs,
)
from lshp_app.widgets.text import render_notices, render_text, render_text_row, render_view_errors
from lshp_core.analysis.options import AROUND, FREQUENT, MAX_SHOWN_ACTIONS, PICKED, STRONGEST
from lshp_core.text.rich_text import format_count
from lshp_core.views.common import name_resolution
from lshp_core.views.data import data_views
from lshp_core.views.influence import influence_views
from lshp_core.views.influence.charts import UNITS

MAX_ROWS = 2000
SELECTIONS = {
    STRONGEST: "Strongest links",
    FREQUENT: "Most frequent",
    AROUND: "Around one action",
    PICKED: "Pick actions",
}
number_column = st.column_config.NumberColumn
COLUMNS = {
    "source": st.column_config.TextColumn("This action", width="medium"),
    "verdict": st.column_config.TextColumn("Verdict"),
    "target": st.column_config.TextColumn("this one", width="medium"),
    "next_count": number_column("Came next", format="%,d"),
    "next_out_of": number_column("out of", format="%,d"),
    "next_rate": number_column("Rate", format="percent"),
    "usual_rate": number_column(
        "Otherwise", format="percent", help="Its rate after any other action."
    ),
    "next_users": number_column("Users", format="%,d"),
    "lift": number_column(
        "Lift",
        format="%,.1f",
        help="How many times more it closely follows than in a shuffled log.",
    ),
    "events": number_column("Events in the model", format="%,.1f"),
    "per_occurrence": number_column("Follow-ons per occurrence", format="%.3f"),
    "low": number_column("95% from", format="%.3f"),
    "high": number_column("to", format="%.3f"),
}


def select_focus_action(points: list[Any]) -> None:
    for point in points[:1]:
        session.edit_analysis({"influence.action": point["customdata"]})


analysis = page.start_page("Influence")
options = analysis.recipe.influence
actions = name_resolution.list_actions(analysis)
model.render_model_sidebar(analysis)
baskets.render_item_pairs(analysis, MAX_ROWS)

with st.container(horizontal=True, vertical_alignment="bottom"):
    render_recipe_input(
        analysis,
        "influence.selection",
        st.segmented_control,
        "Show",
        options=SELECTIONS,
        required=True,
    )
    limits = {
        "min_value": 2,
        "max_value": MAX_SHOWN_ACTIONS,
        "disabled": options.selection == PICKED,
    }
    render_recipe_input(analysis, "influence.n_actions", st.slider, "Actions", width=130, **limits)
    render_recipe_input(
        analysis, "influence.unit", st.selectbox, "Colour by", options=UNITS, width=225
    )
    with st.popover("More"):
        render_recipe_input(analysis, "influence.hides_unproven", st.toggle, "Hide unproven links")
        render_recipe_input(
            analysis, "influence.groups_related", st.toggle, "Put related actions together"
        )
        render_recipe_input(
            analysis, "influence.shows_repeats", st.toggle, "Show an action following itself"
        )
with st.container():
    if options.selection == PICKED:
        selected_actions = influence_views.resolve_picked_actions(analysis)
        action_options = build_name_options(actions, selected_actions) | {
            "max_selections": MAX_SHOWN_ACTIONS
        }
        render_recipe_input(
            analysis,
            "influence.picked",
            st.multiselect,
            "Search and pick",
            selected_actions,
            **action_options,
        )
    elif options.selection == AROUND:
        render_name_select(
            analysis,
            "influence.action",
            "Action",
            name_resolution.resolve_focus_action(analysis),
            actions,
        )
render_notices(data_views.list_tie_notices(analysis))
with page.render_section():
    links = influence_views.build_selected_links_view(analysis)
    render_text(links.text["verdicts"])
    with render_recipe_tabs(
        "picture", {False: "Heatmap", True: "Network"}, options.as_network, "influence.as_network"
    ):
        chart_name = "network" if options.as_network else "heatmap"
        render_chart(links, chart_name, select_focus_action)
        render_text(
            [*links.text["how"], " Click an action or a cell to read it below."]
            if chart_name in links.charts
            else "No link joins two of these actions.",
            "muted",
        )

st.header("One action", anchor=False)
with page.render_section():
    if options.selection != AROUND:
        render_name_select(
            analysis,
            "influence.action",
            "Action",
            name_resolution.resolve_focus_action(analysis),
            actions,
        )
    action_view = influence_views.build_action_view(analysis)
    render_text(action_view.text["split"], "lead")
    render_chart(action_view, "action-split")
    sides = {"sources": "What comes before it", "targets": "What comes after it"}
    for column, (side, title) in zip(st.columns(2, gap="large"), sides.items(), strict=True):
        with column:
            st.subheader(title, anchor=False)
            render_text(action_view.text.get(side), "muted")
            render_chart(action_view, side)
    st.subheader("What comes one session earlier", anchor=False)
    previous_session_view = influence_views.build_previous_session_view(analysis)
    render_chart(previous_session_view, "later-visits")
    render_text(previous_session_view.text["reading"], "muted")

st.header("All links", anchor=False)
with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
    search_options = {
        "placeholder": "Part of an action's name",
        "icon": ":material/search:",
        "width": 360,
    }
    render_recipe_input(
        analysis, "influence.search", st.text_input, "Find a link", **search_options
    )
    help_text = "For each link's follow-ons, from refitting on resamples of the users."
    render_recipe_input(analysis, "intervals", st.toggle, "Add 95% intervals", help=help_text)
filtered_links = influence_views.build_filtered_links_view(analysis)
table = filtered_links.tables["links"]
render_view_errors(filtered_links)
render_table(table.head(MAX_ROWS), COLUMNS)
row_summary = f"{min(len(table), MAX_ROWS):,} of {format_count(len(table), 'link')}"
with render_text_row(f"{row_summary}, by verdict and then by evidence beyond popularity.", "muted"):
    render_csv_download(table, "links")
