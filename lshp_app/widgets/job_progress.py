"""The status bar: progress of background jobs, with buttons to cancel and restart them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import streamlit as st

from lshp_app.server.jobs import Job
from lshp_app.server.workspace import Workspace
from lshp_core.analysis.analysis import Analysis, TaskFactory
from lshp_core.analysis.executor import Executor, ResultPendingError
from lshp_core.analysis.tasks import Task
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import COMPILING_MESSAGE
from lshp_core.runtime.numba_internals import is_compiling

# No progress bar is shown if all of a page's jobs finish within this time.
_PROGRESS_DELAY_SECONDS = 0.35
# Rendering competes with jobs for the CPU, so partial results are shown only at this interval.
_RERUN_INTERVAL_SECONDS = 3
# Deferred tasks start after this delay, which leaves the CPU to the browser.
_BACKGROUND_DELAY_SECONDS = 0.5
_POLL_SECONDS = 0.1
_REFRESH_SECONDS = 0.4
# Streamlit reruns a page on reconnection if it has a timer. The page's buttons need that rerun.
_IDLE_REFRESH_SECONDS = 3600


class StatusBar:
    """The status bar of one script run."""

    def __init__(self) -> None:
        self._blocking_slot = st.bottom.empty()
        self._background_container = st.bottom.container()
        self._deferred_tasks: dict[Task[Any], tuple[Analysis, TaskFactory[Any], int]] = {}
        self._cancelled_tasks: set[Task[Any]] = set()
        self._start_time = time.monotonic()

    def wait_for_job(self, job: Job[Any]) -> None:
        """Block until `job` ends or is cancelled. A rerun interrupts the wait, not the job."""
        timeout = max(self._start_time + _PROGRESS_DELAY_SECONDS - time.monotonic(), _POLL_SECONDS)
        if job.is_cancelled or job.finished.wait(timeout):
            return
        with self._blocking_slot:
            bar = _render_progress_bar(job)
        while not job.finished.wait(_POLL_SECONDS) and not job.is_cancelled:
            bar.progress(job.fraction, _get_progress_message(job))
        self._blocking_slot.empty()

    def schedule_task(self, analysis: Analysis, build_task: TaskFactory[Any]) -> None:
        """Defer the task until the page has rendered, and rerun the page as results arrive."""
        task = build_task(analysis)
        self._deferred_tasks.setdefault(
            task, (analysis, build_task, analysis.executor.cache.count_pending_tasks(task))
        )

    def record_cancelled_task(self, task: Task[Any]) -> None:
        """Record `task`, so that `render_jobs` shows a restart button for it."""
        self._cancelled_tasks.add(task)

    def render_jobs(self, workspace: Workspace | None) -> None:
        """Start the deferred tasks, and render all jobs of `workspace`, from any page."""
        started = (
            [
                workspace.scheduler.ensure_job(*deferred[:2], _BACKGROUND_DELAY_SECONDS)
                for deferred in self._deferred_tasks.values()
            ]
            if workspace
            else []
        )
        jobs = workspace.scheduler.jobs if workspace else {}
        running = [job for job in jobs.values() if job.is_running]
        render_time = time.monotonic()

        def needs_rerun() -> bool:
            if not all(job.is_running for job in (*started, *running)):
                return True
            return time.monotonic() > render_time + _RERUN_INTERVAL_SECONDS and any(
                analysis.executor.cache.count_pending_tasks(task) != pending_count
                for task, (analysis, _, pending_count) in self._deferred_tasks.items()
            )

        @st.fragment(run_every=_REFRESH_SECONDS if running else _IDLE_REFRESH_SECONDS)
        def render_progress_bars() -> None:
            if needs_rerun():
                st.rerun()
            for job in running:
                _render_progress_bar(job)

        with self._background_container:
            for task in self._cancelled_tasks & jobs.keys():
                assert workspace is not None
                _render_restart_button(jobs[task], partial(workspace.scheduler.reset_job, task))
            render_progress_bars()


class PageExecutor(Executor[Analysis]):
    """Executor that runs tasks as jobs, so that they survive reruns and page switches."""

    supports_background = True

    def __init__(self, workspace: Workspace, status: StatusBar) -> None:
        super().__init__(workspace.cache)
        self.workspace = workspace
        self.status = status

    @contextmanager
    def prefetch_result(self, analysis: Analysis, task_factory: TaskFactory[Any]) -> Iterator[None]:
        job = (
            None
            if analysis.find_result(task_factory) is not None
            else self.workspace.scheduler.ensure_job(analysis, task_factory)
        )
        try:
            yield
        except InputError, ResultPendingError:
            if job:
                job.cancel()
                self.workspace.scheduler.reset_job(task_factory(analysis))
            raise

    def get_result[Value](
        self, analysis: Analysis, task_factory: TaskFactory[Value], in_background: bool
    ) -> Value:
        task = task_factory(analysis)
        if (value := self.cache.find_result(task)) is not None:
            return value
        job = self.workspace.scheduler.jobs.get(task)
        if in_background and not (job and job.has_failed):
            self.status.schedule_task(analysis, task_factory)
            raise ResultPendingError(task, is_cancelled=False)
        job = self.workspace.scheduler.ensure_job(analysis, task_factory)
        self.status.wait_for_job(job)
        if job.error:
            raise InputError(job.error.message, *job.error.settings)
        if job.is_cancelled and task in self.workspace.scheduler.jobs:
            self.status.record_cancelled_task(task)
            raise ResultPendingError(task, is_cancelled=True)
        if job.value is None:  # another tab has changed the recipe
            st.rerun()
        return job.value


def _create_row() -> Any:
    return st.container(border=True, horizontal=True, vertical_alignment="center", wrap=False)


def _render_progress_bar(job: Job[Any]) -> Any:
    with _create_row():
        bar = st.progress(job.fraction, _get_progress_message(job))
        st.button("Cancel", key=f"cancel-{id(job)}", on_click=job.cancel)
    return bar


def _render_restart_button(job: Job[Any], on_restart: Any) -> None:
    with _create_row():
        st.markdown(f"{job.label or 'The work'} was cancelled.", width="stretch")
        st.button("Start again", key=f"again-{id(job)}", on_click=on_restart)


def _get_progress_message(job: Job[Any]) -> str:
    return COMPILING_MESSAGE if is_compiling() else job.message
