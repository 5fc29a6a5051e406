"""Partitioned values on Dask workers. Tasks are repeatable, so Dask can recompute lost ones."""

import pickle
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from dask import delayed
from distributed import Client, as_completed

from lshp_core.runtime.partitioned import Partitioned, add_elementwise
from lshp_core.runtime.progress import Progress, ignore_progress

_REDUCTION_FAN_IN = 4


class PackedValue[Value]:
    """A pickled value that reports its size to Dask. Packing and unpacking copy no arrays.

    Dask estimates an unknown object at a few bytes, so it would send dozens to a worker that has
    memory for two. Each task also unpacks its own object, whose cached arrays are freed with it.
    """

    def __init__(self, value: Value) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._frame = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        self._arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]

    def __sizeof__(self) -> int:
        return len(self._frame) + sum(map(len, self._arrays))

    def unpack_value(self) -> Value:
        return pickle.loads(self._frame, buffers=self._arrays)


class RemotePartitions[Value](Partitioned[Value]):
    """Partitions on a cluster. Each element of `tasks` evaluates to one `PackedValue`."""

    def __init__(self, client: Client, tasks: list[Any], sample: Callable[[], Value]) -> None:
        self.client = client
        self.tasks = tasks
        self._sample = cache(sample)

    @property
    def sample(self) -> Value:
        return self._sample()

    def map[Result](self, function: Callable[[Value], Result]) -> RemotePartitions[Result]:
        mapped_tasks = self.client.persist(
            self._build_partition_tasks(partial(call_and_pack, function))
        )
        return RemotePartitions(self.client, mapped_tasks, lambda: function(self.sample))

    def gather[Result](
        self, function: Callable[[Value], Result], progress: Progress = ignore_progress
    ) -> list[Result]:
        return compute_results(self.client, self._build_partition_tasks(function), progress)

    def map_reduce[Result](
        self,
        function: Callable[[Value], Result],
        combine: Callable[[Result, Result], Result] = add_elementwise,
    ) -> Result:
        terms = self._build_partition_tasks(function)
        while len(terms) > 1:
            terms = [
                delayed(reduce)(combine, terms[start : start + _REDUCTION_FAN_IN])
                for start in range(0, len(terms), _REDUCTION_FAN_IN)
            ]
        return compute_results(self.client, terms)[0]

    def gather_user_rows(
        self, function: Callable[[Value, Progress], pd.DataFrame], progress: Progress
    ) -> pd.DataFrame:
        rows = pd.concat(self.gather(partial(_call_without_progress, function), progress))
        return rows.sort_values("user", ignore_index=True)

    def _build_partition_tasks(self, function: Callable[[Value], Any]) -> list[Any]:
        # `function` may reference a model. As a literal it is sent once, not with every task.
        delayed_function = wrap_literal(function)
        return [delayed(unpack_and_call)(delayed_function, partition) for partition in self.tasks]


def compute_results(
    client: Client, tasks: list[Any], progress: Progress = ignore_progress
) -> list[Any]:
    futures = client.compute(tasks)
    for completed_count, _ in enumerate(as_completed(futures, with_results=True), 1):
        progress(completed_count / len(futures), "Waiting for the cluster")
    return client.gather(futures)


def submit_multi_output(
    client: Client, function: Callable[..., Any], n_results: int, *arguments: Any
) -> Any:
    """Submit a task whose `n_results` outputs can be transferred and freed separately."""
    return client.persist(list(delayed(function, nout=n_results)(*arguments)))


def wrap_literal(value: Any) -> Any:
    """Wrap `value` so that Dask does not traverse it for tasks, as it would a named tuple."""
    return delayed(value, traverse=False)


def call_and_pack[Result](function: Callable[..., Result], *arguments: Any) -> PackedValue[Result]:
    return PackedValue(function(*arguments))


def unpack_and_call[Result](
    function: Callable[..., Result], packed: PackedValue[Any], *arguments: Any
) -> Result:
    return function(packed.unpack_value(), *arguments)


def _call_without_progress[Value, Result](
    function: Callable[[Value, Progress], Result], value: Value
) -> Result:
    return function(value, ignore_progress)
