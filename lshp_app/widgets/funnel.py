"""The Funnel tab: options, step editor, results and drop-off analysis."""

from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import streamlit as st

from lshp_app import session
from lshp_app.widgets import page, segments, users
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.inputs import (
    build_name_options,
    render_bound_widget,
    render_edit_button,
    render_name_select,
    render_recipe_input,
)
from lshp_app.widgets.text import render_text, render_text_row
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import ALL_SEGMENTS
from lshp_core.paths.funnels import SESSION_WINDOW
from lshp_core.paths.steps import ANY_ACTION, MAX_FUNNEL_STEPS, Step
from lshp_core.text.durations import SECOND, format_duration
from lshp_core.views.common import name_resolution
from lshp_core.views.paths import funnel_views

_WINDOWS = (SESSION_WINDOW, "1h", "1d", "7d", "14d", "30d", "90d")
_count_column = partial(st.column_config.NumberColumn, format="%,d")
_percent_column = partial(st.column_config.NumberColumn, format="percent")
_COLUMNS = {
    "group": "Group",
    "step": _count_column("Step"),
    "action": "Action",
    "users": _count_column("Users"),
    "first": st.column_config.TextColumn("Of the first step", help="With its 95% interval."),
    "previous": "Of the step before",
    "pending": _count_column(
        "Pending", help="They reached the step before, and their window is still open."
    ),
    "stopped": _count_column("Dropped off"),
    "median": st.column_config.TextColumn("Median wait", help="Since the step before."),
    "p90": "90th percentile",
}
_DROPOFF_ATTRIBUTE_COLUMNS = {
    "attribute": "Attribute",
    "value": "Value",
    "users": _count_column("Users"),
    "rate": _percent_column("Dropped off"),
    "others_rate": _percent_column("Others dropped off"),
}


def render_funnel(analysis: Analysis) -> None:
    _render_funnel_options(analysis)
    editor = st.expander("Steps", icon=":material/edit:", key="funnel-editor", on_change="rerun")
    if editor.open:
        with editor:
            _render_step_editor(analysis)
    view = funnel_views.build_funnel_view(analysis)
    render_text(view.text.get("window"), "warning")
    render_text([*view.text["outcome"], " ", *view.text.get("worst", [])], "lead")
    render_chart(view, "funnel")
    _render_funnel_table(view.tables["funnel"])
    with page.render_section():
        groups = funnel_views.build_funnel_by_group_view(analysis)
        render_chart(groups, "funnel-by-group")
        for table in groups.tables.values():
            _render_funnel_table(table)
    with page.render_section():
        _render_dropoff(analysis, view.tables["funnel"]["action"].tolist())
    trend = funnel_views.build_funnel_over_time_view(analysis)
    st.subheader(trend.title, anchor=False)
    render_chart(trend, "funnel-over-time")
    render_text(trend.text["method"], "muted")


def render_breakdown_select(analysis: Analysis, path: str, value: str | None) -> None:
    breakdowns = [
        *name_resolution.list_attributes(analysis),
        *([ALL_SEGMENTS] if analysis.recipe.segments else []),
    ]
    render_name_select(
        analysis,
        path,
        "Break down by",
        value,
        breakdowns,
        index=None,
        placeholder="None",
        width=190,
    )


def _render_funnel_options(analysis: Analysis) -> None:
    options = funnel_views.resolve_options(analysis)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        help_text = (
            "One session, or a time from the first step. Pick one, or type your own, such as 36h."
        )
        render_name_select(
            analysis,
            "funnel.within",
            "Within",
            options.within,
            _WINDOWS,
            accept_new_options=True,
            help=help_text,
            width=130,
        )
        render_name_select(
            analysis,
            "funnel.same",
            "For the same",
            options.same,
            funnel_views.list_item_columns(analysis),
            index=None,
            placeholder="Any",
            width=170,
        )
        for name, label in (("since", "Started from"), ("until", "Started until")):
            value = getattr(options, name)
            render_bound_widget(
                st.date_input,
                label,
                f"funnel-{name}",
                value and date.fromisoformat(value[:10]),
                lambda new_date, name=name: session.edit_analysis(
                    {f"funnel.{name}": new_date and str(new_date)}
                ),  # type: ignore[misc]
                value=None,
                min_value="1900-01-01",
                max_value="2190-01-01",
                format="YYYY-MM-DD",
                width=150,
            )
        render_breakdown_select(analysis, "funnel.by", options.by)


def _render_step_editor(analysis: Analysis) -> None:
    options = funnel_views.resolve_options(analysis)
    steps = list(options.steps or ())
    actions = [ANY_ACTION, *name_resolution.list_step_actions(analysis)]
    input_options: dict[str, Any] = {
        "accept_new_options": True,
        "select_all": False,
        "label_visibility": "collapsed",
        "format_func": lambda text: Step((text,)).label,
    }

    def splice_steps(index: int, *new_steps: Step, delete_count: int = 1) -> None:
        edited = [*steps[:index], *new_steps, *steps[index + delete_count :]]
        session.edit_analysis({"funnel.steps": edited, "funnel.within": options.within})

    def update_step(index: int, name: str, values: list[str]) -> None:
        # An emptied step matches any action until one is selected.
        selected = (
            [value for value in values if value != ANY_ACTION] or [ANY_ACTION]
            if name == "actions"
            else values
        )
        splice_steps(index, replace(steps[index], **{name: tuple(selected)}))

    for index, step in enumerate(steps):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.markdown(f"**{index + 1}**", width=24)
            action_options = build_name_options(actions, step.actions) | input_options
            render_bound_widget(
                st.multiselect,
                f"Step {index + 1}",
                f"step-{index}",
                step.actions,
                partial(update_step, index, "actions"),
                **action_options,
            )
            filter_options = input_options | {
                "options": step.where,
                "placeholder": "Where, such as price > 5",
                "width": 260,
            }
            render_bound_widget(
                st.multiselect,
                f"Filters of step {index + 1}",
                f"step-{index}-where",
                step.where,
                partial(update_step, index, "where"),
                **filter_options,
            )
            move_up = partial(splice_steps, index - 1, step, steps[index - 1], delete_count=2)
            st.button(
                "Up", key=f"step-{index}-up", type="tertiary", on_click=move_up, disabled=not index
            )
            st.button(
                "Remove",
                key=f"step-{index}-remove",
                type="tertiary",
                on_click=splice_steps,
                args=(index,),
                disabled=len(steps) <= 2,
            )
    with st.container(horizontal=True, vertical_alignment="center"):
        new_step_options = build_name_options(actions[1:]) | {
            "accept_new_options": True,
            "index": None,
            "disabled": len(steps) >= MAX_FUNNEL_STEPS,
        }
        render_bound_widget(
            st.selectbox,
            "Add a step",
            "step-new",
            None,
            lambda action: splice_steps(len(steps), Step((action,))),
            placeholder="Add a step: an action, or a pattern with *",
            label_visibility="collapsed",
            **new_step_options,
        )
        render_edit_button(
            "Propose steps", {"funnel.steps": None}, disabled=analysis.recipe.funnel.steps is None
        )


def _render_funnel_table(table: Any) -> None:
    def format_rates(name: str) -> list[str]:
        rows = table[["step", name, f"{name}_low", f"{name}_high"]].to_numpy()
        return [
            f"{rate:.1%} ({low:.1%} to {high:.1%})" if step > 1 and rate >= 0 else ""
            for step, rate, low, high in rows
        ]

    def format_durations(name: str) -> list[str]:
        return [
            format_duration(seconds * SECOND)
            if seconds > 0
            else ("at once" if seconds == 0 else "")
            for seconds in table[f"{name}_seconds"]
        ]

    formatted = table.assign(
        first=format_rates("of_first"),
        previous=format_rates("of_previous"),
        median=format_durations("median"),
        p90=format_durations("p90"),
    )
    render_table(
        formatted, _COLUMNS, height="content" if len(table) <= MAX_FUNNEL_STEPS else "auto"
    )


def _render_dropoff(analysis: Analysis, labels: list[str]) -> None:
    view = funnel_views.build_dropoff_view(analysis)
    st.subheader(view.title, anchor=False)
    step_titles = {step: f"{step}. {label}" for step, label in enumerate(labels, 1) if step > 1}
    render_recipe_input(
        analysis,
        "funnel.focus",
        st.selectbox,
        "Before step",
        view.step,
        options=step_titles,
        width=420,
    )
    dropped_users = view.tables["stopped-users"]
    with render_text_row(view.text["who"], "plain"):
        if view.typical_user is None:
            return
        segments.render_segment_button(
            analysis,
            f"Stopped before {labels[view.step - 1]}",
            dropped_users["user"],
            "stopped-segment",
        )
        render_csv_download(dropped_users, "stopped-users", "These users")
        users.render_journey_button(view.typical_user, "A journey", "stopped-journey")
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown("**What they did instead**")
        render_chart(view, "instead")
    with right:
        st.markdown("**What goes with dropping off**")
        render_text(view.text["attributes"])
        if len(attributes := view.tables["with-stopping"]):
            render_table(attributes, _DROPOFF_ATTRIBUTE_COLUMNS)
            render_csv_download(attributes, "with-stopping")
