"""Per-tab access to the open analysis.

The URL holds the analysis id and the cookie identifies the client, so a reload, the Back button or
a lost connection loses no state.
"""

import secrets
from collections.abc import Callable
from functools import partial, reduce
from operator import attrgetter
from typing import Any

import streamlit as st

from lshp_app.server.merging import get_collections, update_collections
from lshp_app.server.middleware import COOKIE_NAME
from lshp_app.server.workspace import Workspace
from lshp_app.server.workspace_registry import get_registry
from lshp_app.streamlit_internals import get_session_id, is_connected
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.recipe import Recipe
from lshp_core.runtime.errors import InputError
from lshp_core.views.features import list_dependent_options

ANALYSIS_PARAMETER = "analysis"


def get_client_id() -> str:
    """Return the client cookie, or else a random id that lasts only for this session."""
    if "client_id" not in st.session_state:
        st.session_state.client_id = st.context.cookies.get(COOKIE_NAME) or secrets.token_hex()
    return st.session_state.client_id


def get_url_workspace() -> Workspace | None:
    """Return the workspace whose id is in the URL. It may still be loading."""
    return get_registry().find_workspace(
        get_client_id(), st.query_params.get(ANALYSIS_PARAMETER, "")
    )


def get_displayed_workspace() -> Workspace | None:
    """Return the URL's workspace, or the previous one until the new log has loaded."""
    workspace = get_url_workspace()
    if workspace and workspace.analysis is None:
        return get_registry().find_workspace(get_client_id(), workspace.previous_id or "")
    return workspace


def get_link_params() -> dict[str, str]:
    """Return the query parameters that keep the analysis open on another page or in another tab."""
    return (
        {ANALYSIS_PARAMETER: st.query_params[ANALYSIS_PARAMETER]}
        if ANALYSIS_PARAMETER in st.query_params
        else {}
    )


def select_analysis(analysis_id: str | None) -> None:
    st.session_state.last_analysis_id = analysis_id
    if analysis_id:
        st.query_params[ANALYSIS_PARAMETER] = analysis_id
    else:
        st.query_params.pop(ANALYSIS_PARAMETER, None)


def open_new_analysis(analysis: Analysis) -> None:
    previous = get_displayed_workspace()
    replaced = get_url_workspace()
    if replaced and replaced.analysis is None:
        get_registry().delete_workspace(get_client_id(), replaced.id)
    workspace = get_registry().add_workspace(get_client_id(), analysis)
    workspace.previous_id = previous.id if previous else None
    select_analysis(workspace.id)


def select_initial_analysis(is_at_root: bool) -> None:
    """Select an analysis if the URL has no analysis id.

    A new session gets the server's startup analysis or, on a non-root page (a bookmark), the
    client's most recent analysis.
    """
    is_first_run = "client_id" not in st.session_state
    if is_first_run and ANALYSIS_PARAMETER not in st.query_params:
        startup_workspace = get_registry().open_startup_workspace(get_client_id())
        recent_analyses = get_registry().list_recent_analyses(get_client_id())
        if startup_workspace or (recent_analyses and not is_at_root):
            select_analysis((startup_workspace or recent_analyses[0]).id)
    elif ANALYSIS_PARAMETER not in st.query_params and not is_at_root:
        # On a slow connection, a link can be clicked before it has the new analysis id.
        select_analysis(st.session_state.get("last_analysis_id"))


def watch_workspaces(*workspaces: Workspace | None) -> None:
    """Register this tab with `workspaces`, whose jobs run only while a tab displays them."""
    session_id = get_session_id()
    displayed_ids = st.session_state.setdefault("displayed_ids", set())
    displayed_ids.clear()
    for workspace in filter(None, workspaces):
        displayed_ids.add(workspace.id)
        workspace.register_tab(
            session_id, partial(_is_showing, session_id, displayed_ids, workspace.id)
        )


def _is_showing(session_id: str, displayed_ids: set[str], analysis_id: str) -> bool:
    return analysis_id in displayed_ids and is_connected(session_id)


def edit_analysis(changes: dict[str, Any]) -> None:
    """Apply `changes` to the open analysis. Each key is a recipe path, such as "map.method"."""
    if workspace := get_displayed_workspace():
        nested = _build_nested_changes(changes)
        base = st.session_state.get(f"collections-{workspace.id}")
        try_change(lambda: workspace.edit_analysis(base, **nested))
        if base and not has_rejected_change():
            update_collections(base, nested)


def record_collections(analysis: Analysis) -> None:
    """Record the lists that this tab displays, as the merge base for its next edit."""
    if workspace := get_displayed_workspace():
        st.session_state[f"collections-{workspace.id}"] = get_collections(analysis)


def retry_load(changes: dict[str, Any]) -> None:
    if workspace := get_url_workspace():
        try_change(lambda: workspace.retry_load(**_build_nested_changes(changes)))


def try_change(change: Callable[[], object]) -> None:
    """Call `change` from a widget callback, and store any `InputError` for the next run to show."""
    try:
        change()
    except InputError as error:
        st.session_state.error_message = error.message


def has_rejected_change() -> bool:
    return "error_message" in st.session_state


def _build_nested_changes(changes: dict[str, Any]) -> dict[str, Any]:
    """Convert dotted paths to nested dicts, resetting the options that depend on those paths."""
    resets = {
        path: attrgetter(path)(Recipe())
        for changed_path in changes
        for path in list_dependent_options(changed_path)
    }
    nested: dict[str, Any] = {}
    for path, value in (resets | changes).items():
        *parts, name = path.split(".")
        reduce(lambda level, part: level.setdefault(part, {}), parts, nested)[name] = value
    return nested
