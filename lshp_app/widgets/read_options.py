"""Inputs for columns, formats and sessions. Each change rereads the log."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from lshp_app import session
from lshp_app.widgets.inputs import render_bound_widget, render_edit_button
from lshp_app.widgets.sources import render_uploader
from lshp_app.widgets.text import render_text_row
from lshp_core.analysis.analysis import Analysis
from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import BASKETS, CASES, LOG_TYPES
from lshp_core.reading.columns.layouts import LAYOUTS, NO_LAYOUT
from lshp_core.reading.formats.decompression import format_title
from lshp_core.reading.settings import ReadSettings, list_time_zones
from lshp_core.text.durations import format_duration
from lshp_core.text.rich_text import Name
from lshp_core.views.data.column_views import get_column_info
from lshp_core.views.data.data_views import choose_tie_order

_SESSION_GAPS = ("5m", "10m", "15m", "30m", "1h", "2h", "6h", "1d", "7d")
# Setting name -> (label, placeholder, help text).
_TEXT_SETTINGS = {
    "time_format": (
        "Time format",
        "Automatic",
        "day-first, month-first, year-first, a unit such as seconds, or a pattern such as "
        "`%d/%m/%Y %H:%M`.",
    ),
    "year": ("Year of the dates", "As in the file", "For dates without one: 2024, or 2023-2024."),
    "end": ("The log ends", "At its last event", "A date such as 2024-03-31, if that is later."),
    "encoding": ("Encoding", "Automatic", "Such as `cp1251` or `shift_jis`."),
    "separator": ("Separator", "Automatic", "One character, or tab."),
}


class ReadOptionsForm(NamedTuple):
    """The inputs for the read settings of one load attempt."""

    analysis: Analysis
    key_prefix: str  # makes widget keys unique across forms
    on_edit: Callable[[dict[str, Any]], None]

    @property
    def settings(self) -> ReadSettings:
        return self.analysis.recipe.reading

    def update_settings(self, **settings: Any) -> None:
        self.on_edit({f"reading.{name}": value for name, value in settings.items()})

    def render_input(
        self,
        name: str,
        widget: Callable[..., Any],
        label: str,
        resolved_value: Any = None,
        **options: Any,
    ) -> None:
        """Render the input for the setting `name`, displaying `resolved_value` unless None."""
        value = getattr(self.settings, name) if resolved_value is None else resolved_value
        render_bound_widget(
            widget,
            label,
            f"{self.key_prefix}-{name}",
            value,
            lambda new_value: self.update_settings(
                **{name: None if new_value == "" else new_value}
            ),
            **options,
        )


def render_column_selects(form: ReadOptionsForm) -> None:
    column_info = get_column_info(form.analysis)
    if column_info is None or not column_info.names:
        return
    for name, options in column_info.alternatives.items():
        form.render_input(
            name, st.selectbox, name.capitalize(), options=options, index=None, width=320
        )
    columns_by_role = column_info.by_role
    select_options = {"options": column_info.names, "index": None}
    user_column, action_column, time_column = st.columns(3)
    with user_column:
        for role, label, placeholder in (
            ("user", "User", "Choose"),
            ("session", "Session id", "None: a pause ends a session"),
        ):
            column_name = next(iter(columns_by_role[role]), None)
            form.render_input(
                role, st.selectbox, label, column_name, placeholder=placeholder, **select_options
            )
    with action_column:
        labels = ("Action", "joined with")
        second_placeholder = "Nothing, or an item's column"
        _render_column_pair(
            form, "action", labels, columns_by_role["action"], second_placeholder, select_options
        )
    with time_column:
        labels = ("Time", "with the time of day in")
        second_placeholder = "The same column"
        _render_column_pair(
            form, "time", labels, columns_by_role["time"], second_placeholder, select_options
        )
    st.dataframe(
        column_info.preview.style.set_properties(
            subset=column_info.used, **{"background-color": "rgba(88,104,232,0.12)"}
        ),
        hide_index=True,
        placeholder="",
    )


def render_format_options(form: ReadOptionsForm) -> None:
    with st.container(horizontal=True):
        for name, (label, placeholder, help_text) in _TEXT_SETTINGS.items():
            value = getattr(form.settings, name)
            options = {"value": None, "placeholder": placeholder, "help": help_text, "width": 200}
            form.render_input(name, st.text_input, label, value and str(value), **options)
        select_options = {"index": None, "width": 260}
        zone_options = {"options": list_time_zones(), "placeholder": "As in the file"}
        form.render_input("timezone", st.selectbox, "Time zone", **zone_options | select_options)
        titles = {name: layout.title for name, layout in LAYOUTS.items()} | {NO_LAYOUT: "none"}
        layout_options = {"options": titles, "format_func": titles.get, "placeholder": "Automatic"}
        form.render_input("layout", st.selectbox, "Laid out as", **layout_options | select_options)


def render_recovery_options(form: ReadOptionsForm) -> None:
    """Render the settings that can make a rejected file loadable."""
    if get_column_info(form.analysis) is not None:
        with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
            render_fold_rare_input(form)
            render_clean_urls_toggle(form)
            _render_ties_toggle(form, form.settings.ties == "row-order")


def render_session_options(form: ReadOptionsForm, log: EventLog) -> None:
    session_gap = form.settings.session_gap
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        form.render_input(
            "kind", st.selectbox, "Kind of log", log.kind, options=LOG_TYPES, width=150
        )
        form.render_input(
            "session_gap",
            st.selectbox,
            "A session ends after a pause of",
            options=list(dict.fromkeys([*_SESSION_GAPS, *([session_gap] if session_gap else [])])),
            index=None,
            accept_new_options=True,
            placeholder="Never" if log.kind == CASES else format_duration(log.session_gap),
            width=240,
            help="Pick one, or type your own, such as 45m.",
        )
        if log.kind != BASKETS:
            _render_ties_toggle(form, log.ties_spread)
        help_text = (
            "Keeps actions with 5 events or more, and users with 5 events and 2 "
            "sessions. That drops one-session users."
        )
        form.render_input("paper_filters", st.toggle, "The paper's filters", help=help_text)


def render_auxiliary_uploader(analysis: Analysis, name: str, label: str, remove_label: str) -> None:
    """Render the uploader for the input `name`: "labels", "names" or "test"."""
    render_uploader(label, name, lambda files: session.edit_analysis({name: files[0]}))
    if (file := getattr(analysis.inputs, name)) is not None:
        with render_text_row(["In use: ", Name(format_title([file]))], "plain"):
            render_edit_button(remove_label, {name: None})


def render_fold_rare_input(form: ReadOptionsForm) -> None:
    label = "Fold together actions with fewer events than"
    form.render_input("fold_rare", st.number_input, label, min_value=0, step=5, width=320)


def render_clean_urls_toggle(form: ReadOptionsForm) -> None:
    form.render_input("clean_urls", st.toggle, "Strip queries and ids from URLs")


def _render_column_pair(
    form: ReadOptionsForm,
    role: str,
    labels: tuple[str, str],
    names: list[str],
    second_placeholder: str,
    select_options: dict[str, Any],
) -> None:
    """Render two select boxes for a `role` that takes one or two columns."""
    first, second = [*names, None, None][:2]

    def set_columns(*columns: str | None) -> None:
        form.update_settings(**{role: [column for column in columns if column]})

    key = f"{form.key_prefix}-{role}"
    render_bound_widget(
        st.selectbox, labels[0], key, first, set_columns, placeholder="Choose", **select_options
    )
    render_bound_widget(
        st.selectbox,
        labels[1],
        f"{key}-2",
        second,
        partial(set_columns, first),
        placeholder=second_placeholder,
        **select_options,
    )


def _render_ties_toggle(form: ReadOptionsForm, is_ordered: bool) -> None:
    render_bound_widget(
        st.toggle,
        "Read tied times in order",
        f"{form.key_prefix}-ties",
        is_ordered,
        lambda is_enabled: form.update_settings(
            ties=choose_tie_order(form.analysis) if is_enabled else "keep"
        ),
        help=(
            "Events with one timestamp then count as following each other, "
            "in the order that the source states, or else in the order of the file."
        ),
    )
