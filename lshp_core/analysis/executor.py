"""The default, synchronous executor of an analysis's tasks. An interface may subclass it."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from lshp_core.analysis.tasks import Task, TaskCache
from lshp_core.runtime.progress import Progress, ignore_progress


class ResultPendingError(Exception):
    """A result is still being computed, or its job was cancelled. This is not an input error."""

    def __init__(self, task: Task[Any], is_cancelled: bool) -> None:
        self.message = f"{task.label} {'was cancelled' if is_cancelled else 'is under way'}."
        self.is_cancelled = is_cancelled
        super().__init__(self.message)


class Executor[State]:
    """Computes the task that a factory builds from a `State`, which is an `Analysis`."""

    supports_background = False  # whether results can be computed without blocking the caller

    def __init__(
        self,
        cache: TaskCache,
        progress: Progress = ignore_progress,
        cancelled: Collection[Task[Any]] = (),
    ) -> None:
        self.cache = cache
        self.progress = progress
        self._cancelled = cancelled

    def prefetch_result(
        self, analysis: State, task_factory: Callable[[State], Task[Any]]
    ) -> AbstractContextManager[None]:
        """Return a context that starts the task in the background, if `supports_background`.

        The task is stopped if the block raises or is cancelled.
        """
        return nullcontext()

    def get_result[Value](
        self, analysis: State, task_factory: Callable[[State], Task[Value]], in_background: bool
    ) -> Value:
        task = task_factory(analysis)
        if task in self._cancelled and self.cache.find_result(task) is None:
            raise ResultPendingError(task, is_cancelled=True)
        return self.cache.compute_result(task, self.progress)
