"""Inputs that exclude rows or merge actions in a log."""

from typing import Any

import pandas as pd
import streamlit as st

from lshp_app import session
from lshp_app.widgets.inputs import build_name_options, render_bound_widget
from lshp_app.widgets.read_options import (
    ReadOptionsForm,
    render_clean_urls_toggle,
    render_fold_rare_input,
)
from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import WEB
from lshp_core.views.data.column_views import get_cleaning_candidates

_PATTERN_INPUT_OPTIONS = {
    "accept_new_options": True,
    "select_all": False,
    "placeholder": "Pick, or type a pattern with *",
}
_WEB_FILTER_LABELS = {
    "drop_crawlers": "No crawlers",
    "drop_failed": "No failed requests",
    "drop_pings": "No pings or scrolls",
    "drop_retries": "No repeated event ids",
}


def render_cleaning_options(form: ReadOptionsForm, log: EventLog) -> None:
    settings = form.settings
    (actions, unmerged, users) = get_cleaning_candidates(form.analysis)
    left, right = st.columns(2, gap="medium")
    with left:
        _render_date_range(form)
        for name, label, names in (
            ("exclude_actions", "Exclude actions", actions),
            ("exclude_users", "Exclude users", users),
        ):
            options = build_name_options(names, getattr(settings, name))
            form.render_input(name, st.multiselect, label, **options | _PATTERN_INPUT_OPTIONS)
        filter_options = {
            "options": settings.where,
            "placeholder": "Type a filter, such as status = 200",
        }
        help_text = (
            "A column, then =, !=, <, <=, > or >=, and a value. "
            "`200|304` is either, and `*` any text."
        )
        form.render_input(
            "where",
            st.multiselect,
            "Keep only rows where",
            **_PATTERN_INPUT_OPTIONS | filter_options,
            help=help_text,
        )
    with right:
        render_fold_rare_input(form)
        with st.container(horizontal=True, gap="medium"):
            render_clean_urls_toggle(form)
            form.render_input("drop_duplicates", st.toggle, "Drop duplicates")
            for name, label in _WEB_FILTER_LABELS.items():
                if log.kind == WEB or name in settings.changed():
                    form.render_input(name, st.toggle, label, getattr(settings, name) is not False)
        _render_merge_form(form, build_name_options(unmerged) | _PATTERN_INPUT_OPTIONS)


def _render_date_range(form: ReadOptionsForm) -> None:
    limits = {"min_value": "1900-01-01", "max_value": "2190-01-01", "format": "YYYY-MM-DD"}
    with st.container(horizontal=True):
        for name, label in (("since", "From"), ("until", "Until")):
            value = getattr(form.settings, name)
            date_value = value and pd.Timestamp(value).date()
            form.render_input(name, st.date_input, label, date_value, value=None, **limits)


def _render_merge_form(form: ReadOptionsForm, options: dict[str, Any]) -> None:
    merges = dict(form.settings.merge_actions)

    def submit_merge() -> None:
        added = dict.fromkeys(st.session_state["merge-these"], st.session_state["merge-into"])
        form.update_settings(merge_actions=merges | added)
        # Clear the inputs only on success, so that a rejected merge can be corrected.
        if not session.has_rejected_change():
            st.session_state.update({"merge-these": [], "merge-into": ""})

    with st.form("merge", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        st.multiselect("Merge actions", key="merge-these", **options)
        st.text_input("into one called", key="merge-into", width=150)
        st.form_submit_button("Merge", on_click=submit_merge)
    if merges:
        render_bound_widget(
            st.multiselect,
            "Merged",
            "merged",
            list(merges),
            lambda retained: form.update_settings(
                merge_actions={action: merges[action] for action in retained}
            ),
            options=list(merges),
            format_func=lambda action: f"{action} → {merges[action]}",
        )
