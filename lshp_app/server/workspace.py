"""An open analysis and its edits, shared by all tabs that display it."""

import threading
import time
from collections.abc import Callable
from typing import Any

from lshp_app.server.analysis_store import AnalysisSummary
from lshp_app.server.job_scheduler import JobScheduler
from lshp_app.server.jobs import Job
from lshp_app.server.memory_usage import estimate_bytes
from lshp_app.server.merging import Collections, get_collections, rebase_changes
from lshp_app.server.persistence import Persistence, Versions
from lshp_app.server.recipe_history import RecipeHistory
from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis, TaskFactory, with_executor, with_stored_fit
from lshp_core.analysis.executor import Executor
from lshp_core.analysis.tasks import TaskCache
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import format_count


class Workspace:
    """An open analysis with its result cache, jobs and undo history.

    An edit that requires a new read or fit stays in `pending` until that succeeds. `analysis` is
    therefore always loadable, and a failed or cancelled edit leaves it unchanged.
    """

    def __init__(
        self, analysis_id: str, versions: Versions, persistence: Persistence | None
    ) -> None:
        """Open `versions`. `persistence` is None if storage is disabled."""
        self.id = analysis_id
        self.cache = TaskCache()
        self.directory = persistence.directory if persistence else None
        self.history = RecipeHistory()
        self.analysis: Analysis | None = None
        self.pending: Analysis | None = None
        self.previous_id: str | None = None  # the analysis to display until this one has loaded
        self.corruption_warning: str | None = None
        self.last_used = time.time()
        self._persistence = persistence
        self._totals = persistence.totals if persistence else ""
        self._set_versions(versions)
        # Whether `pending` has raised `NeedsChoice`. Only then is it stored.
        self._awaits_answer = self.is_persisted and self.pending is not None
        # The task that the last displayed page has to wait for.
        self._required_task: TaskFactory[bool] = shared_tasks.build_required_task
        self._lock = threading.RLock()
        self.scheduler = JobScheduler(
            self.cache, self._lock, self._commit_pending_analysis, self._persist_question
        )

    @property
    def latest(self) -> Analysis | None:
        return self.pending or self.analysis

    @property
    def is_persisted(self) -> bool:
        return self._persistence is not None and self._persistence.is_stored

    @property
    def persistence_error(self) -> str | None:
        return self._persistence.error_message if self._persistence else None

    @property
    def summary(self) -> AnalysisSummary | None:
        if self.analysis is None:
            return None
        return AnalysisSummary(self.id, self.analysis.title, self._totals, self.last_used)

    def edit_analysis(self, base: Collections | None = None, /, **changes: Any) -> None:
        """Apply `changes`, on top of the pending analysis unless its load has failed.

        `base` holds the lists as the editing tab displayed them, so that items added by other tabs
        are preserved.
        """

        def apply_changes(analysis: Analysis) -> Analysis:
            return analysis.edit(**rebase_changes(changes, base or {}, get_collections(analysis)))

        with self._lock:
            if self.analysis is None:
                return self.retry_load(**changes)
            if (
                self.pending
                and (job := self.scheduler.jobs.get(self._required_task(self.pending)))
                and job.has_failed
            ):
                self.discard_pending()
            edited = apply_changes(self.analysis)
            pending = self.pending and apply_changes(self.pending)
            edited_task = shared_tasks.build_required_task(edited)
            if edited_task == shared_tasks.build_required_task(self.analysis):
                self._set_versions(Versions(edited, pending))
                self._persist_analysis()
            else:
                self._set_versions(Versions(self.analysis, pending or edited))
            return self._cancel_stale_jobs()

    def navigate_history(self, offset: int) -> None:
        """Undo the last change of the recipe if `offset` is -1, or redo it if `offset` is 1."""
        with self._lock:
            if self.analysis and self.history.can_step(offset):
                self.pending = None
                self.edit_analysis(**vars(self.history.request_step(offset, self.analysis.recipe)))

    def pull_changes(self) -> bool:
        """Merge in another server's edits. Return False if it has deleted the analysis."""
        with self._lock:
            if self._persistence is None or self.latest is None:
                return True
            ours = Versions(self.analysis, self.pending)
            merged = self._persistence.pull_changes(ours)
            if merged is not ours:
                self._awaits_answer |= ours.pending is None and merged.pending is not None
                self._totals = self._persistence.totals
                self._set_versions(merged)
                self._cancel_stale_jobs()
            return self.latest is not None

    def retry_load(self, **changes: Any) -> None:
        """Retry a failed load with `changes`, such as the answer to a `NeedsChoice`."""
        with self._lock:
            self._set_versions(Versions(self.analysis, self.latest and self.latest.edit(**changes)))
            self._cancel_stale_jobs()

    def discard_pending(self) -> None:
        with self._lock:
            self.pending = None
            self.history.cancel_step()
            self._cancel_stale_jobs()
            self._persist_analysis()

    def ensure_load_job(self, needs_fit: bool = True) -> Job[Any] | None:
        """Return the load or fit job for the latest recipe, or None if its result is cached."""
        with self._lock:
            self._required_task = (
                shared_tasks.build_required_task
                if needs_fit
                else shared_tasks.build_required_logs_task
            )
            self._commit_pending_analysis()
            if self.latest is None or self.latest.find_result(self._required_task):
                return None
            job = self.scheduler.ensure_job(self.latest, self._required_task)
            if job.is_cancelled and self.pending:
                self.discard_pending()
                return self.ensure_load_job(needs_fit)
            return job

    def reset_load_job(self) -> None:
        if self.analysis:
            self.scheduler.reset_job(self._required_task(self.analysis))

    def register_tab(self, session_id: str, is_showing: Callable[[], bool]) -> None:
        self.last_used = time.time()
        self.scheduler.register_tab(session_id, is_showing)
        if self.directory:
            self.directory.touch_index()

    @property
    def nbytes(self) -> int:
        return estimate_bytes([self.analysis, self.pending])

    def unload_results(self) -> None:
        """Clear the result cache. Results are recomputed when next displayed."""
        self.cache.prune_results(lambda _: False)
        if self._persistence:
            self._persistence.release_fit()

    def close(self) -> None:
        with self._lock:
            self.analysis = self.pending = None
            self._cancel_stale_jobs()
            self.unload_results()

    def _persist_question(self) -> None:
        self._awaits_answer = self.pending is not None
        self._persist_analysis()

    def _commit_pending_analysis(self) -> None:
        """Make `pending` the current analysis if it has loaded, and persist any changes."""
        if self.pending and self.pending.find_result(self._required_task):
            job = self.scheduler.jobs.get(self._required_task(self.pending))
            is_cancelled = job and job.is_cancelled
            self._set_versions(Versions(self.analysis if is_cancelled else self.pending, None))
            self.history.cancel_step()
            self._cancel_stale_jobs()
            self._evict_stale_results()
        self._persist_analysis()

    def _evict_stale_results(self) -> None:
        if self.analysis:
            events = shared_tasks.build_full_events_task(self.analysis)
            self.cache.prune_results(
                lambda task: (
                    task == events or task in events.dependencies or events in task.dependencies
                )
            )

    def _cancel_stale_jobs(self) -> None:
        self.scheduler.cancel_stale_jobs([self.analysis, self.pending])

    def _set_versions(self, versions: Versions) -> None:
        previous = self.analysis
        fit_path = self.directory.fit_path if self.directory else None
        self.analysis, self.pending = (
            analysis and with_executor(with_stored_fit(analysis, fit_path), Executor(self.cache))
            for analysis in versions
        )
        if self.analysis is None:
            return
        if previous and previous.inputs.source != self.analysis.inputs.source:
            self.history = RecipeHistory()  # its recipes were for another log
            self.corruption_warning = None
        self.history.record_recipe(self.analysis.recipe)

    def _update_totals(self) -> None:
        if self.analysis is None:
            self._totals = "Waiting for your answer to a question"
        elif (log := self.analysis.find_result(shared_tasks.build_full_events_task)) is not None:
            self._totals = (
                f"{format_count(len(log), 'event')} · {format_count(len(log.users), 'user')}"
            )
            expected = self._persistence and self._persistence.get_unverified_totals(self.analysis)
            if expected and expected != self._totals:
                self.corruption_warning = (
                    f"This log had {expected} when it was kept. Either this version reads it "
                    "differently, or its copy may be damaged. "
                    "Check it on Data."
                )

    def _get_versions_to_store(self) -> Versions:
        self._awaits_answer &= self.pending is not None
        return Versions(self.analysis, self.pending if self._awaits_answer else None)

    def _persist_analysis(self) -> None:
        self._update_totals()
        persistence = self._persistence
        versions = self._get_versions_to_store()
        if persistence is None or not any(versions) or not persistence.has_changes(versions):
            return
        try:
            with persistence.directory.store.acquire_lock():
                if self.pull_changes():
                    self._update_totals()
                    persistence.write_versions(self._get_versions_to_store(), self._totals)
        except InputError as error:
            persistence.error_message = error.message
