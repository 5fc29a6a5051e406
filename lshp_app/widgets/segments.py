"""The sidebar's segment selector, and the dialog that creates and removes segments."""

from collections.abc import Iterable
from typing import Any

import streamlit as st

from lshp_app import session
from lshp_app.widgets.inputs import MAX_OPTIONS, build_name_options, render_recipe_input
from lshp_app.widgets.text import render_text, render_text_row
from lshp_core.analysis.analysis import Analysis, with_executor
from lshp_core.analysis.executor import Executor
from lshp_core.events.segments import (
    ACTION,
    ATTRIBUTE,
    DATE_WORDS,
    FIRST_DATE,
    USER,
    Condition,
    Segment,
)
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import Name, as_text
from lshp_core.views.common import name_resolution, segments
from lshp_core.views.groups import group_views
from lshp_core.views.user_map import map_views

_OPERATOR_LABELS = {
    "=": "is",
    "!=": "is not",
    "<": "is under",
    "<=": "is at most",
    ">": "is over",
    ">=": "is at least",
}
_ROW_COUNT_KEY = "segment-rows"  # number of condition rows in the open dialog
_MAX_NAME_LENGTH = 60


def render_segment_select(analysis: Analysis) -> None:
    applied = analysis.recipe.applied_segment
    segment_names = [
        segment.name for segment in (*analysis.recipe.segments, *filter(None, [applied]))
    ]
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False):
        options: dict[str, Any] = {
            "options": list(dict.fromkeys(segment_names)),
            "index": None,
            "placeholder": "Everyone",
        }
        render_recipe_input(
            analysis, "segment", st.selectbox, "Segment", applied and applied.name, **options
        )
        st.button("New", key="segments", on_click=open_dialog, help="Make or remove a segment.")
    if _ROW_COUNT_KEY in st.session_state:
        # A dialog cannot render in the status bar, so it computes its results synchronously.
        _render_dialog(with_executor(analysis, Executor(analysis.executor.cache)))


def open_dialog() -> None:
    st.session_state[_ROW_COUNT_KEY] = 1


def _close_dialog() -> None:
    st.session_state.pop(_ROW_COUNT_KEY, None)


def render_segment_button(analysis: Analysis, name: str, users: Iterable[str], key: str) -> None:
    """Render a button that saves `users` as a segment by id, independent of later map changes."""

    def add_user_segment() -> None:
        _add_segment(
            Segment(
                segments.make_unique_name(analysis.recipe, name),
                (Condition(USER, "=", tuple(users)),),
            )
        )

    st.button(
        "As a segment",
        key=key,
        icon=":material/filter_alt:",
        type="tertiary",
        on_click=add_user_segment,
    )


def _add_segment(segment: Segment) -> None:
    if (workspace := session.get_displayed_workspace()) and workspace.latest:
        # Two edits, so that the segment is saved even if its fit is cancelled.
        workspace.edit_analysis(segments=(*workspace.latest.recipe.segments, segment))
        workspace.edit_analysis(segment=segment.name)


@st.dialog("Segments", width="medium", on_dismiss=_close_dialog)
def _render_dialog(analysis: Analysis) -> None:
    for index, segment in enumerate(analysis.recipe.segments):
        with render_text_row([Name(segment.name), ": ", *segment.sentence], "plain"):
            if st.button("Remove", key=f"remove-segment-{index}", type="tertiary", width=80):
                session.edit_analysis(segments.build_removal_changes(analysis.recipe, segment.name))
                st.rerun()
    st.markdown("**A new segment**: the users who meet all of these")
    rows = [
        _render_condition_row(analysis, f"condition-{row}")
        for row in range(st.session_state.get(_ROW_COUNT_KEY, 1))
    ]
    conditions = tuple(condition for row in rows for condition in row)
    st.button(
        "And…",
        icon=":material/add:",
        type="tertiary",
        on_click=st.session_state.update,
        args=({_ROW_COUNT_KEY: len(rows) + 1},),
    )
    default_name = ""
    if conditions:
        try:
            render_text(segments.build_segment_size_view(analysis, conditions).text["size"], "info")
            default_name = segments.make_unique_name(
                analysis.recipe, as_text(Segment("new", conditions).sentence)[:_MAX_NAME_LENGTH]
            )
        except InputError as error:
            render_text(error.message, "warning")
    name = st.text_input("Name", key="segment-name", placeholder=default_name).strip()
    if st.button("Save and apply", type="primary", disabled=not default_name):
        _add_segment(
            Segment(
                segments.make_unique_name(analysis.recipe, name) if name else default_name,
                conditions,
            )
        )
        _close_dialog()
        st.rerun()


def _render_condition_row(analysis: Analysis, key: str) -> tuple[Condition, ...]:
    """Render one row of the dialog, and return its conditions (empty while incomplete)."""
    unfiltered = analysis.edit(segment=None, group_by=None)
    recipe = analysis.recipe
    users_by_group = map_views.find_group_members(analysis)
    if recipe.map.selection:
        users_by_group["The lassoed users"] = recipe.map.selection
    condition_types = {("did", ""): "Did", ("never", ""): "Never did", ("first", ""): "First seen"}
    condition_types |= {
        ("attribute", name): f"Their {name}" for name in name_resolution.list_attributes(unfiltered)
    }
    condition_types |= {("map", ""): "On the user map"}
    condition_types |= {
        ("segment", segment.name): f"In {segment.name}" for segment in recipe.segments
    }
    hidden_label: dict[str, Any] = {"label_visibility": "collapsed"}
    with st.container(horizontal=True, vertical_alignment="center"):
        condition_type, name = st.selectbox(
            "Condition",
            condition_types,
            format_func=condition_types.__getitem__,
            key=key,
            width=190,
            **hidden_label,
        )
        key = f"{key}-{list(condition_types).index((condition_type, name))}"
        if condition_type == "segment":
            return next(segment.conditions for segment in recipe.segments if segment.name == name)
        if condition_type == "first":
            operator = st.selectbox(
                "When",
                DATE_WORDS,
                format_func=DATE_WORDS.__getitem__,
                key=f"{key}-sign",
                width=120,
                **hidden_label,
            )
            first, middle, last = group_views.get_date_range(unfiltered)
            day = st.date_input(
                "Day", middle, first, last, key=f"{key}-day", format="YYYY-MM-DD", **hidden_label
            )
            return (Condition(FIRST_DATE, operator, (str(day),)),)
        if condition_type == "map":
            placeholder = "Any of these" if users_by_group else "Open the User map first"
            selected_groups = st.multiselect(
                "Groups",
                users_by_group,
                key=f"{key}-groups",
                placeholder=placeholder,
                **hidden_label,
            )
            subject = USER
            operator = "="
            values = list(
                dict.fromkeys(user for group in selected_groups for user in users_by_group[group])
            )
        elif condition_type == "attribute":
            subject = ATTRIBUTE
            operator = st.selectbox(
                "Test",
                _OPERATOR_LABELS,
                format_func=_OPERATOR_LABELS.__getitem__,
                key=f"{key}-sign",
                width=130,
                **hidden_label,
            )
            if operator in ("=", "!="):
                select_options = build_name_options(
                    group_views.list_attribute_values(unfiltered, name)[: MAX_OPTIONS + 1]
                )
                values = st.multiselect(
                    "Values",
                    key=f"{key}-values",
                    placeholder="Any of these",
                    **select_options | hidden_label,
                )
            else:
                values = st.text_input(
                    "Number", key=f"{key}-number", placeholder="A number", **hidden_label
                ).split()[:1]
        else:
            subject = ACTION
            operator = "=" if condition_type == "did" else "!="
            select_options = build_name_options(name_resolution.list_actions(unfiltered)) | {
                "accept_new_options": True,
                "select_all": False,
            }
            values = st.multiselect(
                "Any of the actions",
                key=f"{key}-actions",
                placeholder="Pick, or type a pattern with *",
                **select_options | hidden_label,
            )
    return (Condition(subject, operator, tuple(values), name),) if values else ()
