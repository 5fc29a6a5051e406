"""Export files that are generated when their button is clicked.

`st.download_button` would use the recipe from before the click, and miss a title typed just before
it. `st.button` submits such edits together with the click.
"""

import secrets
from collections.abc import Callable

import streamlit as st

from lshp_app import session
from lshp_core.analysis.analysis import Analysis, with_executor
from lshp_core.analysis.executor import Executor, ResultPendingError
from lshp_core.analysis.tasks import Task
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, scale_progress

ExportWriter = Callable[[Analysis, Progress], bytes]

_PENDING_EXPORT_KEY = "export"
_CLICK_SCRIPT = """<script>(function click(tries) {
    const button = document.querySelector(".st-key-%s button");
    if (button) button.click(); else if (tries) setTimeout(click, 50, tries - 1);
})(200)</script>"""


def render_export_button(
    analysis: Analysis, label: str, suffix: str, write: ExportWriter, primary: bool = False
) -> None:
    button_type = "primary" if primary else "secondary"
    if st.button(label, key=f"share-{suffix}", type=button_type, icon=":material/download:"):  # type: ignore[arg-type]
        workspace = session.get_displayed_workspace()
        cancelled_tasks = (
            frozenset(task for task, job in workspace.scheduler.jobs.items() if job.is_cancelled)
            if workspace
            else frozenset()
        )
        task = Task(
            _write_export, write, analysis, cancelled_tasks, label="Making the file", cache_size=1
        )
        st.session_state[_PENDING_EXPORT_KEY] = f"{analysis.file_stem}.{suffix}", task


def send_pending_export(analysis: Analysis) -> None:
    """Wait for the requested export, and trigger its download in the browser."""
    if _PENDING_EXPORT_KEY not in st.session_state:
        return
    filename, task = st.session_state[_PENDING_EXPORT_KEY]
    try:
        content = analysis.get_result(lambda _: task)
    except InputError, ResultPendingError:
        del st.session_state[_PENDING_EXPORT_KEY]
        if workspace := session.get_displayed_workspace():
            workspace.scheduler.reset_job(task)  # so that the export button can retry it
        raise
    key = f"delivery-{secrets.token_hex(4)}"
    with st.container(key="unseen"):
        st.download_button("Save", content, filename, key=key, on_click="ignore")
        st.html(_CLICK_SCRIPT % key, unsafe_allow_javascript=True)
    del st.session_state[_PENDING_EXPORT_KEY]


def _write_export(
    write: ExportWriter,
    analysis: Analysis,
    cancelled_tasks: frozenset[Task[object]],
    progress: Progress,
) -> bytes:
    """Call `write`, computing every result that it needs except `cancelled_tasks`."""
    executor: Executor[Analysis] = Executor(
        analysis.executor.cache, scale_progress(progress, 0, 0.3), cancelled_tasks
    )
    return write(with_executor(analysis, executor), scale_progress(progress, 0.3, 1))
