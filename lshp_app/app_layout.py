"""Server lifespan, and the layout shared by all pages: menu, sidebar and status bar."""

import contextlib
import sys
import threading
from collections.abc import AsyncIterator
from pathlib import Path

import streamlit as st

from lshp_app import navigation, session, streamlit_internals
from lshp_app.server import cleanup, startup, warmup
from lshp_app.server.workspace_registry import get_registry
from lshp_app.widgets import job_progress, load_status, page, recent_analyses, segments, undo
from lshp_app.widgets.grouping import render_grouping_select
from lshp_core.analysis.analysis import with_executor

# Imports all views before any thread starts: concurrent imports can see SciPy partly initialised.
from lshp_core.views.registry import needs_fit

_ASSETS_DIRECTORY = Path(__file__).parent / "assets"
# Training releases the GIL at every small matrix product, and waits this long to reacquire it
# while another thread is busy.
_GIL_SWITCH_INTERVAL_SECONDS = 0.0002


@contextlib.asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    """Configure the server and start its background threads."""
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
    streamlit_internals.disable_ip_lookup()
    streamlit_internals.skip_overlapping_auto_reruns()
    get_registry()  # create the singleton before request threads can race to create it
    startup.configure_allowed_hosts()
    startup.announce_server()
    # Load the kernels (or compile them, on the first start) while the user selects a file.
    for target in (warmup.warm_up_kernels, cleanup.run_cleanup_loop):
        threading.Thread(target=target, daemon=True).start()
    yield


def render_app() -> None:
    # Set the favicon before the menu, or Streamlit fetches the page's icon from an external host.
    """Render the shared layout and run the current page."""
    st.set_page_config(
        page_icon=str(_ASSETS_DIRECTORY / "icon.svg"), layout="wide", initial_sidebar_state=270
    )
    current_page = navigation.get_current_page()
    st.set_page_config(f"{current_page.title} · LSHP")
    st.logo(
        str(_ASSETS_DIRECTORY / "logo.svg"),
        size="large",
        icon_image=str(_ASSETS_DIRECTORY / "icon.svg"),
    )
    st.html(_ASSETS_DIRECTORY / "style.css")
    session.select_initial_analysis(is_at_root=not current_page.url_path)
    navigation.render_menu(is_at_root=not current_page.url_path)
    status_bar = job_progress.StatusBar()
    with st.container():
        workspace = load_status.load_workspace(
            status_bar, needs_fit(navigation.PAGES[current_page.title].id)
        )
    analysis = None
    if workspace and workspace.analysis:
        analysis = with_executor(
            workspace.analysis, job_progress.PageExecutor(workspace, status_bar)
        )
        session.record_collections(analysis)
        warmup.schedule_umap_warmup()
        get_registry().evict_idle_workspaces()
        with st.sidebar, page.render_section():
            recent_analyses.render_workspace_card(workspace)
            undo.render_buttons(workspace)
            segments.render_segment_select(analysis)
            render_grouping_select(analysis)
    page.run_page(current_page, analysis)
    status_bar.render_jobs(workspace)
