"""The open analysis's sidebar card, and the list of the client's recent analyses."""

import time
from functools import partial

import streamlit as st

from lshp_app import session
from lshp_app.server.analysis_store import AnalysisStore, AnalysisSummary
from lshp_app.server.workspace import Workspace
from lshp_app.server.workspace_registry import get_registry
from lshp_app.widgets.inputs import render_bound_widget
from lshp_app.widgets.text import render_text
from lshp_core.text.durations import MINUTE, SECOND, format_duration
from lshp_core.text.rich_text import Name, format_count

_VISIBLE_ROW_COUNT = 8


def render_workspace_card(workspace: Workspace) -> None:
    summary = workspace.summary
    assert summary is not None
    with st.container(gap=None):
        render_text([Name(summary.title)])
        render_text(summary.totals, "muted")
    render_text(workspace.corruption_warning, "warning")
    if workspace.persistence_error:
        render_text(
            f"Your latest work is not kept. {workspace.persistence_error} Share has a file of it.",
            "warning",
        )


def render_recent_analyses() -> None:
    summaries = get_registry().list_recent_analyses(session.get_client_id())
    store = get_registry().store
    if summaries:
        st.subheader("Your recent analyses", anchor=False)
    for summary in summaries[:_VISIBLE_ROW_COUNT]:
        _render_analysis_row(summary)
    if older := summaries[_VISIBLE_ROW_COUNT:]:
        expander = st.expander(f"{len(older):,} more", key="older", on_change="rerun")
        with expander:
            for summary in older if expander.open else ():
                _render_analysis_row(summary)
    st.caption(_describe_retention(store))


def _describe_retention(store: AnalysisStore) -> str:
    if not store.retention_days:
        return (
            "This server keeps nothing on disk, so your work lasts only until it stops or runs "
            "short of memory. To keep an analysis, download it on Share."
        )
    if store.is_owner(session.get_client_id()):
        return (
            "You are this server's owner. Your analyses are kept until you delete them, and the "
            "link that it printed shows them in any browser."
        )
    return (
        f"Your logs and your work on them are kept on this server, for this browser only, until "
        f"{format_count(store.retention_days, 'day')} after you last open them, and up to "
        f"{store.quota_bytes / 1e9:g} GB. "
        "If you started the server, open the link that it printed to keep them for good."
    )


def _render_analysis_row(summary: AnalysisSummary) -> None:
    age = (time.time() - summary.last_used) * SECOND
    age_text = "just now" if age < MINUTE else f"{format_duration(age)} ago"
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        with st.container(gap=None):
            render_text([Name(summary.title)])
            render_text(f"{summary.totals} · opened {age_text}", "muted")
        st.button(
            "Open", key=f"open-{summary.id}", on_click=session.select_analysis, args=(summary.id,)
        )
        with st.popover("Rename", key=f"renaming-{summary.id}"):
            render_bound_widget(
                st.text_input,
                "Its name",
                f"name-{summary.id}",
                summary.title,
                lambda title: _rename_analysis(summary.id, title),
            )
        with st.popover("Delete", key=f"deleting-{summary.id}"):
            st.caption("This removes the log and the work on it from the server, for good.")
            st.button(
                "Delete it",
                key=f"delete-{summary.id}",
                type="primary",
                on_click=session.try_change,
                args=(partial(_delete_analysis, summary.id),),
            )


def _rename_analysis(analysis_id: str, title: str) -> None:
    if workspace := get_registry().find_workspace(session.get_client_id(), analysis_id):
        workspace.edit_analysis(title=title.strip() or None)


def _delete_analysis(analysis_id: str) -> None:
    get_registry().delete_workspace(session.get_client_id(), analysis_id)
    if analysis_id in session.get_link_params().values():
        session.select_analysis(None)
