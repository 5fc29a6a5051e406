"""Tasks, which are deferred function calls, and a cache keyed by function and arguments."""

import inspect
import threading
from annotationlib import Format
from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Any, Final
from weakref import WeakValueDictionary

from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress


class Task[Value]:
    """A deferred call. An argument that is itself a task is replaced by its result.

    Two tasks are equal if their functions and arguments are equal, so a cached result cannot be
    stale. `function` must depend only on its arguments, and must not return None. It receives
    `progress` if it has a parameter of that name.
    """

    def __init__(
        self,
        function: Callable[..., Value],
        *arguments: object,
        label: str = "",
        cache_size: int = 3,
    ) -> None:
        """Define the call `function(*arguments)`.

        Args:
            function: The function to call.
            arguments: Hashable values, or tasks.
            label: The message for a progress bar.
            cache_size: The number of results of `function` that a cache retains.
        """
        self.function: Final = function
        self.arguments = arguments
        self.label = label
        self.cache_size = cache_size
        self._hash = hash((function, arguments))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Task)
            and self._hash == other._hash
            and (self.function, self.arguments) == (other.function, other.arguments)
        )

    @cached_property
    def dependencies(self) -> frozenset[Task[Any]]:
        """The direct and transitive dependencies."""
        direct = [argument for argument in self.arguments if isinstance(argument, Task)]
        return frozenset(direct).union(*(task.dependencies for task in direct))

    def replace_dependency(self, old: Task[Any], new: object) -> Any:
        """Return this task with `old` replaced by `new` at any depth, or `new` if it is `old`."""
        if self == old:
            return new
        arguments = (
            argument.replace_dependency(old, new) if isinstance(argument, Task) else argument
            for argument in self.arguments
        )
        return Task(self.function, *arguments, label=self.label, cache_size=self.cache_size)

    def run(self, values: list[Any], progress: Progress) -> Value:
        progress(0, self.label)
        signature = inspect.signature(self.function, annotation_format=Format.FORWARDREF)
        if "progress" in signature.parameters:
            return self.function(*values, progress=progress)
        return self.function(*values)


class TaskCache:
    """A per-function LRU cache of results. Concurrent requests for a task compute it once."""

    def __init__(self) -> None:
        self._values: OrderedDict[Task[Any], Any] = OrderedDict()
        self._task_locks: WeakValueDictionary[Task[Any], threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def find_result[Value](self, task: Task[Value]) -> Value | None:
        with self._lock:
            if task in self._values:
                self._values.move_to_end(task)
            return self._values.get(task)

    def count_pending_tasks(self, task: Task[Any]) -> int:
        with self._lock:
            return 0 if task in self._values else 1 + len(task.dependencies - self._values.keys())

    def compute_result[Value](
        self, task: Task[Value], progress: Progress = ignore_progress
    ) -> Value:
        n_steps = max(self.count_pending_tasks(task), 1)
        step_counter = count()

        def evaluate_node(node: Any) -> Any:
            if not isinstance(node, Task):
                return node
            if (cached := self.find_result(node)) is not None:
                return cached
            values = [evaluate_node(argument) for argument in node.arguments]
            step = next(step_counter)
            return self._run_once(
                node, values, scale_progress(progress, step / n_steps, (step + 1) / n_steps)
            )

        return evaluate_node(task)

    def prune_results(self, should_retain: Callable[[Task[Any]], bool]) -> None:
        """Free memory by evicting the tasks that fail `should_retain`. They can be recomputed."""
        with self._lock:
            self._values = OrderedDict(
                item for item in self._values.items() if should_retain(item[0])
            )

    def _run_once[Value](self, task: Task[Value], values: list[Any], progress: Progress) -> Value:
        with self._lock:
            task_lock = self._task_locks.setdefault(task, threading.Lock())
        while not task_lock.acquire(timeout=0.05):
            progress(0, task.label)  # may raise `Cancelled`
        try:
            if (value := self.find_result(task)) is None:
                value = task.run(values, progress)
                self._store_result(task, value)
            return value
        finally:
            task_lock.release()

    def _store_result[Value](self, task: Task[Value], value: Value) -> None:
        with self._lock:
            self._values[task] = value
            same_function_tasks = [
                cached for cached in self._values if cached.function == task.function
            ]
            for evicted in same_function_tasks[: -task.cache_size]:
                del self._values[evicted]
