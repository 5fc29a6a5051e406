"""Tasks for an analysis whose log is on a Dask cluster. `Analysis.log` is then a user sample."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lshp_core.analysis.inputs import AnalysisState
from lshp_core.analysis.tasks import Task, TaskCache
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.fit import Fit
from lshp_core.reading.formats.databases import is_database
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.partitioned import Partitioned

if TYPE_CHECKING:
    from lshp_core.cluster.reading import ClusterLog

INTERVALS_OPERATION = "give intervals. Go without them: each link still gets its verdict"


def is_distributed(analysis: AnalysisState) -> bool:
    return analysis.inputs.client is not None


def reject_if_distributed(analysis: AnalysisState, operation: str) -> None:
    """Raise `InputError` on a cluster, for an `operation` that would be wrong on the sample."""
    if is_distributed(analysis):
        raise build_unsupported_error(operation)


def build_unsupported_error(operation: str) -> InputError:
    return InputError(f"A cluster, as for any log too large for one process, does not {operation}.")


def build_sample_task(analysis: AnalysisState) -> Task[EventLog]:
    return Task(_get_sample, _build_read_task(analysis))


def build_fit_task(analysis: AnalysisState) -> Task[Fit]:
    from lshp_core.cluster.fitting import fit_full_log

    return Task(fit_full_log, _build_read_task(analysis), analysis.recipe.model, label="Fitting")


def build_partitioned_task[Value](
    analysis: AnalysisState, task: Task[Value]
) -> Task[Partitioned[Value]]:
    """Return a task that evaluates `task` per user partition. A local log is one partition."""
    if not is_distributed(analysis):
        # A larger `cache_size` would retain values that `task.cache_size` has evicted.
        return Task(Partitioned, task, cache_size=1)
    # A task that references the client cannot be pickled, so a placeholder replaces the log.
    # Workers substitute their partition for it.
    placeholder = Task(_get_sample)
    template = task.replace_dependency(build_sample_task(analysis), placeholder), placeholder
    return Task(_compute_on_workers, _build_read_task(analysis), template, cache_size=8)


def _build_read_task(analysis: AnalysisState) -> Task[ClusterLog]:
    from lshp_core.cluster.reading import read_on_cluster

    recipe = analysis.recipe
    inputs = analysis.inputs
    files = inputs.source
    are_paths = isinstance(files, tuple) and all(isinstance(file, Path) for file in files)
    if inputs.is_read or not are_paths or is_database(files[0]):  # type: ignore[index]
        raise InputError("A cluster reads files. Export the table as Parquet first.")
    if inputs.added or inputs.labels or inputs.names or recipe.segment or recipe.group_by:
        reject_if_distributed(
            analysis, "take later exports, labels, names, a segment or groups of actions"
        )
    return Task(
        read_on_cluster, inputs.client, files, recipe.reading, label="Reading", cache_size=1
    )


def _get_sample(cluster_log: ClusterLog) -> EventLog:
    return cluster_log.partitions.sample


def _compute_on_workers[Value](
    cluster_log: ClusterLog, template: tuple[Task[Value], Task[EventLog]]
) -> Partitioned[Value]:
    return cluster_log.partitions.map(partial(_compute_for_partition, *template))


def _compute_for_partition[Value](
    task: Task[Value], placeholder: Task[EventLog], log: EventLog
) -> Value:
    bound_task = task.replace_dependency(placeholder, log)
    return TaskCache().compute_result(bound_task) if isinstance(bound_task, Task) else bound_task
