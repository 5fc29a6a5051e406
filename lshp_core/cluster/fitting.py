"""The task graph of a distributed fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from dask import delayed
from distributed import Client

from lshp_core.cluster import sharded_solver, shards
from lshp_core.cluster.reading import ClusterLog, read_on_cluster
from lshp_core.cluster.remote_partitions import (
    compute_results,
    submit_multi_output,
    unpack_and_call,
    wrap_literal,
)
from lshp_core.cluster.shards import PartitionTotals
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.compensator import Exposure
from lshp_core.hawkes.engine import Solution
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.link_tests import compute_evidence
from lshp_core.hawkes.settings import FitSettings
from lshp_core.hawkes.tuning import tune_hyperparameters
from lshp_core.reading.formats.decompression import format_title
from lshp_core.reading.settings import ReadSettings
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress

_TASK_SIZE_PER_EVENT = 6  # rows plus entries that a solve task may join, per event of a read task


class ClusterFit(NamedTuple):
    title: str
    log: EventLog  # a random sample of the users
    fit: Fit  # fitted to the full log


def fit_on_cluster(
    client: Client,
    files: Sequence[str | Path],
    reading: ReadSettings | None = None,
    settings: FitSettings | None = None,
    progress: Progress = ignore_progress,
) -> ClusterFit:
    """Read `files` and fit the full log. The returned log is a random sample of its users."""
    paths = list(map(Path, files))
    cluster_log = read_on_cluster(
        client, paths, reading or ReadSettings(), scale_progress(progress, 0, 0.4)
    )
    fit = fit_full_log(cluster_log, settings or FitSettings(), scale_progress(progress, 0.4, 1))
    return ClusterFit(format_title(paths), cluster_log.partitions.sample, fit)


def fit_full_log(
    cluster_log: ClusterLog, settings: FitSettings, progress: Progress = ignore_progress
) -> Fit:
    """Tune on the user sample, then compute the fit and link evidence of the full log."""
    client = cluster_log.partitions.client
    sample = cluster_log.partitions.sample
    tuning = tune_hyperparameters(sample, settings, scale_progress(progress, 0, 0.15))
    hyper = wrap_literal(tuning.hyper)
    partition_outputs = [
        submit_multi_output(
            client, unpack_and_call, 2, shards.build_partition_rows, log, settings, hyper
        )
        for log in cluster_log.partitions.tasks
    ]
    rows_progress = scale_progress(progress, 0.15, 0.35, "Tracing what preceded each event")
    totals: list[PartitionTotals] = compute_results(
        client, [partition[0] for partition in partition_outputs], rows_progress
    )
    if not any(partition.has_history for partition in totals):
        sample.check_learnable()
    solver = _Solver(
        client,
        _TASK_SIZE_PER_EVENT * cluster_log.events_per_task,
        scale_progress(progress, 0.35, 0.8),
    )
    solution = solver.solve_targets(partition_outputs, totals, tuning.hyper.eta, settings)

    if len(sample) < cluster_log.events_per_action.sum() and settings.automatic:
        tuning = tuning._replace(note=f"{tuning.note} Those are from the sample that is kept.")
    fit = Fit.from_solution(sample, settings, tuning, solution, cluster_log.events_per_action)
    progress(0.8, "Checking each link against shuffled sessions")
    return replace(
        fit,
        full_evidence=compute_evidence(cluster_log.partitions, settings, fit.hyper, fit.weights),
    )


class _Solver(NamedTuple):
    client: Client
    max_task_size: int  # rows plus entries
    progress: Progress

    def solve_targets(
        self,
        partition_outputs: list[Any],
        totals: list[PartitionTotals],
        eta: float,
        settings: FitSettings,
    ) -> Solution:
        exposure = Exposure._make(
            map(sum, zip(*(partition.exposure for partition in totals), strict=True))
        )
        solve_tasks, large_targets = self._regroup_by_target(
            partition_outputs, totals, wrap_literal(exposure), eta, settings
        )
        solutions = compute_results(
            self.client, solve_tasks, scale_progress(self.progress, 0, 0.6, "Fitting")
        )
        while large_targets:
            solutions.append(self._solve_sharded(*large_targets.pop(), exposure, eta, settings))
        return shards.sum_solutions(solutions)

    def _regroup_by_target(
        self,
        partition_outputs: list[Any],
        totals: list[PartitionTotals],
        exposure: Any,
        *solver_arguments: Any,
    ) -> tuple[list[Any], list[tuple[sharded_solver.ShardedTarget, list[Any]]]]:
        """Shuffle the rows by target, and submit a solve task for each range of targets.

        A target larger than `max_task_size` stays sharded, and is returned with its shard problems.
        `partition_outputs` is cleared, so that the workers do not store the rows twice.
        """
        n_rows = np.sum([partition.row_counts for partition in totals], axis=0)
        n_entries = np.sum([partition.entry_counts for partition in totals], axis=0)
        sizes = n_rows + n_entries
        target_ranges = shards.plan_target_ranges(sizes, self.max_task_size)
        shards_by_partition = [
            submit_multi_output(
                self.client,
                shards.split_by_target,
                len(target_ranges),
                partition[1],
                wrap_literal(target_ranges),
            )
            for partition in partition_outputs
        ]
        partition_outputs.clear()
        solve_tasks = []
        large_targets = []
        for targets, target_shards in zip(
            target_ranges, zip(*shards_by_partition, strict=True), strict=True
        ):
            if sizes[target := targets.start] <= self.max_task_size:
                solve_tasks.append(
                    delayed(shards.solve_joined)(
                        list(target_shards), targets, exposure, *solver_arguments
                    )
                )
            else:
                sharded_target = sharded_solver.ShardedTarget(
                    target, int(n_rows[target]), int(n_entries[target]), len(target_shards)
                )
                tasks = [
                    delayed(sharded_solver.build_shard_problem)(
                        shard, wrap_literal(sharded_target), exposure
                    )
                    for shard in target_shards
                ]
                large_targets.append((sharded_target, self.client.persist(tasks)))
        return self.client.persist(solve_tasks), large_targets

    def _solve_sharded(
        self,
        sharded_target: sharded_solver.ShardedTarget,
        problems: list[Any],
        *solver_arguments: Any,
    ) -> Solution:
        def map_shards(
            function: Callable[..., sharded_solver.PassResult],
        ) -> list[sharded_solver.PassResult]:
            tasks = [delayed(function)(*indexed_problem) for indexed_problem in enumerate(problems)]
            pass_progress = scale_progress(self.progress, 0.6, 0.6, "Fitting the commonest actions")
            return compute_results(self.client, tasks, pass_progress)

        return sharded_solver.solve_sharded(map_shards, sharded_target, *solver_arguments)
