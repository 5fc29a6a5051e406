"""Waiting for a log to be read and fitted, and rendering load errors and `NeedsChoice` prompts."""

import streamlit as st

from lshp_app import session
from lshp_app.server.workspace import Workspace
from lshp_app.server.workspace_registry import get_registry
from lshp_app.widgets import read_options
from lshp_app.widgets.job_progress import StatusBar
from lshp_app.widgets.text import render_text, render_text_row
from lshp_core.analysis import shared_tasks
from lshp_core.reading.settings import ReadSettings, list_time_zones
from lshp_core.runtime.errors import InputError, NeedsChoice
from lshp_core.text.rich_text import Name


def load_workspace(status_bar: StatusBar, needs_fit: bool) -> Workspace | None:
    """Return the workspace to display. On a load error, render it and use the prior state."""
    if error_message := st.session_state.pop("error_message", None):
        render_text(f"Not changed. {error_message}", "toast")
    try:
        requested = session.get_url_workspace()
        displayed = session.get_displayed_workspace()
    except InputError as error:
        render_text(error.message, "error")
        session.select_analysis(None)
        return None
    session.watch_workspaces(requested, displayed)
    if requested is None:
        if session.get_link_params():
            render_text(
                "This link's analysis is not here. It is another browser's, was deleted, "
                "or has not been kept.",
                "info",
            )
        return None
    is_loaded = _wait_for_load(requested, status_bar, needs_fit)
    if requested.latest is None:  # a new log was cancelled or dismissed
        get_registry().delete_workspace(session.get_client_id(), requested.id)
        session.select_analysis(requested.previous_id)
        st.rerun()
    if requested.analysis is None:
        return displayed if displayed and _wait_for_load(displayed, status_bar, needs_fit) else None
    return requested if is_loaded or requested.pending else None


def _wait_for_load(workspace: Workspace, status_bar: StatusBar, needs_fit: bool) -> bool:
    """Wait for the workspace's load job, and return False if it failed or was cancelled."""
    while job := workspace.ensure_load_job(needs_fit):
        status_bar.wait_for_job(job)
        if job.error:
            _render_load_error(workspace, job.error)
            return False
        if (
            job.is_cancelled
            and workspace.pending is None
            and workspace.ensure_load_job(needs_fit) is job
        ):
            assert workspace.analysis is not None
            row = render_text_row(
                [Name(workspace.analysis.title), " is kept, but opening it was cancelled."]
            )
            row.button("Start again", on_click=workspace.reset_load_job)
            return False
    return True


def _render_load_error(workspace: Workspace, error: InputError) -> None:
    failed_analysis = workspace.latest
    is_edit = bool(workspace.analysis and workspace.pending)
    assert failed_analysis is not None
    needs_answer = isinstance(error, NeedsChoice)
    was_read = failed_analysis.find_result(shared_tasks.build_full_log_task) is not None
    if is_edit:
        reason = "Answer the question at the top of the page." if needs_answer else error.message
        render_text(f"Not changed. {reason}", "toast")
    with st.container(border=True):
        if isinstance(error, NeedsChoice):
            render_text([Name(failed_analysis.title), f": {error.question}"], "info")
            _render_answer_input(error, failed_analysis.recipe.reading)
        else:
            render_text(
                [
                    Name(failed_analysis.title),
                    f" was not {'changed' if is_edit else 'opened'}. {error.message}",
                ],
                "error",
            )
        form = read_options.ReadOptionsForm(failed_analysis, "retry", session.retry_load)
        if not (failed_analysis.inputs.is_read or (is_edit and was_read)):
            is_expanded = (
                not (is_edit or needs_answer)
                and failed_analysis.find_result(shared_tasks.build_raw_table_task) is not None
            )
            with st.expander("Columns and format", expanded=is_expanded):
                read_options.render_column_selects(form)
                read_options.render_format_options(form)
                read_options.render_recovery_options(form)
        with st.container(horizontal=True):
            if was_read and failed_analysis.recipe.segment is not None:
                st.button(
                    "Go on without the segment",
                    on_click=session.retry_load,
                    args=({"segment": None},),
                )
            if was_read and failed_analysis.recipe.group_by is not None:
                st.button(
                    "Go on without grouping",
                    on_click=session.retry_load,
                    args=({"group_by": None},),
                )
            if workspace.pending:
                label = "Keep what was open" if is_edit or workspace.previous_id else "Dismiss"
                st.button(label, on_click=workspace.discard_pending, type="tertiary")
            else:
                st.button("Try again", on_click=workspace.reset_load_job)


def _render_answer_input(question: NeedsChoice, settings: ReadSettings) -> None:
    def submit_answer(value: object) -> None:
        if question.setting == "property_types":
            value = (*settings.property_types, value)
        session.retry_load({f"reading.{question.setting}": value})

    def submit_input_value() -> None:
        submit_answer(st.session_state["answer"])

    if question.setting == "keep_going":
        st.button("Go on without them", type="primary", on_click=submit_answer, args=(True,))
    elif question.setting == "year":
        st.text_input(
            "Year", key="answer", placeholder="2024", on_change=submit_input_value, width=240
        )
    else:
        # The choices quote the file, so use a selectbox, which does not render Markdown.
        choices = question.choices or {zone: zone for zone in list_time_zones()}
        st.selectbox(
            "Answer",
            choices,
            None,
            choices.__getitem__,
            key="answer",
            on_change=submit_input_value,
            width=480,
        )
