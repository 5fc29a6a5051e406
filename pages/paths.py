from typing import Any

import streamlit as st

from lshp_app import session
from lshp_app.widgets import funnel, page
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.inputs import (
    render_edit_button,
    render_name_select,
    render_recipe_input,
    render_recipe_tabs,
)
from lshp_app.widgets.text import render_notices, render_text, render_text_row
from lshp_core.analysis.options import MAX_FLOW_STEPS, MAX_FLOW_WIDTH
from lshp_core.views.common import name_resolution
from lshp_core.views.paths import flow_views, retention_views

MAX_ROWS = 500
SIDES = {"before": "Before", "both": "Around", "after": "After"}
PERIODS = {"day": "Day", "week": "Week", "month": "Month"}
# Table name -> (title, count column title, rate column title).
ENTRY_EXIT_TABLES = {
    "entries": ("Entries", "Sessions opened", "Of all sessions"),
    "exits": ("Exits", "Sessions closed", "Of its events"),
    "one-event-visits": ("One-event sessions", "Sessions", "Of its entries"),
    "last-seen": ("Last seen", "Users", "Of its users"),
}
number_column = st.column_config.NumberColumn

analysis = page.start_page("Paths")


def render_flow_tab() -> None:
    options = analysis.recipe.flow
    anchor = flow_views.resolve_anchor(analysis)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        help_text = "A session's start, its end, or the first time that it does an action."
        render_name_select(
            analysis,
            "flow.anchor",
            "From",
            anchor,
            [*flow_views.SESSION_BOUNDARIES, *name_resolution.list_actions(analysis)],
            help=help_text,
            width=270,
        )
        render_recipe_input(
            analysis,
            "flow.side",
            st.segmented_control,
            "Steps",
            options=SIDES,
            required=True,
            disabled=anchor in flow_views.SESSION_BOUNDARIES,
        )
        render_recipe_input(
            analysis,
            "flow.n_steps",
            st.slider,
            "How many",
            min_value=1,
            max_value=MAX_FLOW_STEPS,
            width=120,
        )
        render_recipe_input(
            analysis,
            "flow.width",
            st.slider,
            "Actions named",
            min_value=1,
            max_value=MAX_FLOW_WIDTH,
            width=120,
        )
        render_recipe_input(analysis, "flow.collapses_repeats", st.toggle, "Collapse repeats")
    with page.render_section():
        view = flow_views.build_flow_view(analysis)
        render_notices(view.notices)
        with render_text_row(view.text["extent"], "lead"):
            if options.branch:
                render_edit_button("Show all sessions", {"flow.branch": ()}, width=150)

        def select_branch(points: list[Any]) -> None:
            for point in (candidate for candidate in points[:1] if candidate["curve_number"] == 0):
                session.edit_analysis(
                    {
                        "flow.branch": flow_views.toggle_branch_node(
                            options.branch, view, point["point_index"]
                        )
                    }
                )

        render_chart(view, "flow", select_branch)
        if view.charts:
            st.caption(
                "Click a node to follow that branch. Each column adds up to the same sessions."
            )
            with st.expander("As a table"):
                st.dataframe(flow_views.build_step_matrix(view), placeholder="")
                render_csv_download(view.tables["flow"], "flow-steps")

    entry_exit = flow_views.build_entry_exit_view(analysis)
    st.subheader(entry_exit.title, anchor=False)
    captions = {
        "one-event-visits": entry_exit.text["visits"],
        "last-seen": entry_exit.text["last-seen"],
    }
    for column, (name, (title, count_title, rate_title)) in zip(
        [*st.columns(2), *st.columns(2)], ENTRY_EXIT_TABLES.items(), strict=True
    ):
        table = entry_exit.tables[name]
        count_column, rate_column = table.columns[-2:]
        with column:
            st.markdown(f"**{title}**")
            columns = {
                "action": "Action",
                count_column: number_column(count_title, format="%,d"),
                rate_column: number_column(rate_title, format="percent"),
            }
            render_table(table.head(MAX_ROWS), columns, height=250)
            with render_text_row(captions.get(name, ""), "muted"):
                render_csv_download(table, name)


def render_retention_tab() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_recipe_input(
            analysis,
            "retention.period",
            st.segmented_control,
            "By",
            retention_views.resolve_period(analysis),
            options=PERIODS,
            required=True,
        )
        select_options = {"index": None, "placeholder": "Any event", "width": 320}
        render_name_select(
            analysis,
            "retention.action",
            "Coming back to",
            retention_views.resolve_action(analysis),
            name_resolution.list_actions(analysis),
            **select_options,
        )
        funnel.render_breakdown_select(analysis, "retention.by", analysis.recipe.retention.by)
    view = retention_views.build_retention_view(analysis)
    render_text(view.text["outcome"], "lead")
    render_chart(view, "retention-curves")
    render_chart(view, "retention")
    render_text(view.text.get("method"), "muted")


selected_tab = analysis.recipe.paths
with (
    render_recipe_tabs(
        "paths-tab",
        {"funnel": "Funnel", "flow": "Flow", "retention": "Retention"},
        selected_tab,
        "paths",
    ),
    page.render_section(),
):
    {
        "funnel": lambda: funnel.render_funnel(analysis),
        "flow": render_flow_tab,
        "retention": render_retention_tab,
    }[selected_tab]()
