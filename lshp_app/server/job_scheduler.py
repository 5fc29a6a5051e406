"""Scheduling of one workspace's background jobs, which run only while a tab displays it."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from lshp_app.server.jobs import Job
from lshp_core.analysis.analysis import Analysis, TaskFactory, with_executor
from lshp_core.analysis.executor import Executor, ResultPendingError
from lshp_core.analysis.tasks import Task, TaskCache
from lshp_core.runtime.errors import InputError, NeedsChoice
from lshp_core.runtime.progress import Progress

# Jobs continue for this long after the last tab closes, so that they survive a reload.
GRACE_SECONDS = 15


class _ScheduledJob(NamedTuple):
    build_task: TaskFactory[Any]
    job: Job[Any]


class _CacheOnlyExecutor(Executor[Analysis]):
    """Executor that computes nothing, for task factories that resolve options from results."""

    def get_result[Value](
        self, analysis: Analysis, task_factory: TaskFactory[Value], in_background: bool
    ) -> Value:
        if (value := self.cache.find_result(task := task_factory(analysis))) is None:
            raise ResultPendingError(task, is_cancelled=False)
        return value


class JobScheduler:
    def __init__(
        self,
        cache: TaskCache,
        lock: threading.RLock,
        on_result: Callable[[], None],
        on_question: Callable[[], None],
    ) -> None:
        """Under `lock`, call `on_result` when a job succeeds and `on_question` on `NeedsChoice`."""
        self._task_cache = cache
        self._lock = lock
        self._on_result = on_result
        self._on_question = on_question
        self._scheduled: dict[Task[Any], _ScheduledJob] = {}
        self._tabs: dict[str, Callable[[], bool]] = {}
        self._last_watched = time.monotonic()

    @property
    def jobs(self) -> dict[Task[Any], Job[Any]]:
        with self._lock:
            return {task: scheduled.job for task, scheduled in self._scheduled.items()}

    @property
    def unwatched_seconds(self) -> float:
        """Seconds since a tab last displayed the analysis."""
        if any(is_showing() for is_showing in self._tabs.values()):
            self._last_watched = time.monotonic()
        return time.monotonic() - self._last_watched

    def ensure_job[Value](
        self, analysis: Analysis, build_task: TaskFactory[Value], delay_seconds: float = 0
    ) -> Job[Value]:
        """Return the task's job. Start it unless it is running, has failed or was cancelled."""
        task = build_task(analysis)

        def run_task(progress: Progress) -> Value:
            time.sleep(delay_seconds)
            try:
                value = self._task_cache.compute_result(task, progress)
            except NeedsChoice:
                with self._lock:
                    self._on_question()
                raise
            with self._lock:
                self._on_result()
            return value

        with self._lock:
            self._scheduled = {
                other_task: scheduled
                for other_task, scheduled in self._scheduled.items()
                if scheduled.job.is_running or scheduled.job.has_failed
            }
            if task not in self._scheduled:
                job = Job(run_task, task.label, self._is_watched)
                self._scheduled[task] = _ScheduledJob(build_task, job)
            return self._scheduled[task].job

    def reset_job(self, task: Task[Any]) -> None:
        """Discard the failed or cancelled job of `task`, so that the next request restarts it."""
        with self._lock:
            self._scheduled.pop(task, None)

    def cancel_stale_jobs(self, analyses: Iterable[Analysis | None]) -> None:
        """Cancel each job whose task none of `analyses` would build."""
        executor = _CacheOnlyExecutor(self._task_cache)
        current = [with_executor(analysis, executor) for analysis in analyses if analysis]
        with self._lock:
            for task, (build_task, job) in list(self._scheduled.items()):
                if not any(_is_task_of(analysis, build_task, task) for analysis in current):
                    job.cancel()
                    del self._scheduled[task]

    def register_tab(self, session_id: str, is_showing: Callable[[], bool]) -> None:
        self._last_watched = time.monotonic()
        open_tabs = {other_id: check for other_id, check in self._tabs.items() if check()}
        self._tabs = open_tabs | {session_id: is_showing}

    def _is_watched(self) -> bool:
        return self.unwatched_seconds < GRACE_SECONDS


def _is_task_of(analysis: Analysis, build_task: TaskFactory[Any], task: Task[Any]) -> bool:
    try:
        return build_task(analysis) == task
    except InputError, ResultPendingError:
        return False
