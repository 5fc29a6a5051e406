"""The task graph that reads a log into user partitions on a cluster."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from dask import delayed
from distributed import Client

from lshp_core.cluster import file_splits, partitioning, schema_inference
from lshp_core.cluster.file_splits import FileSplit
from lshp_core.cluster.remote_partitions import (
    RemotePartitions,
    call_and_pack,
    compute_results,
    submit_multi_output,
    unpack_and_call,
    wrap_literal,
)
from lshp_core.events.column_ops import sample_indices
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.tuning import MAX_TUNING_EVENTS
from lshp_core.reading.rows import log_type_detection
from lshp_core.reading.settings import ReadSettings
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import IntArray
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress

# Events per task are a thread's memory divided by `_BYTES_PER_EVENT`, clipped to this range. The
# shuffle makes one transfer per pair of tasks, so larger workers need far fewer transfers.
_BYTES_PER_EVENT = 2000
EVENTS_PER_TASK_RANGE = (250_000, 10_000_000)


class ClusterLog(NamedTuple):
    partitions: RemotePartitions[EventLog]
    events_per_action: IntArray
    events_per_task: int


def read_on_cluster(
    client: Client,
    paths: Sequence[Path],
    settings: ReadSettings,
    progress: Progress = ignore_progress,
) -> ClusterLog:
    if unsupported := sorted(settings.changed().keys() - partitioning.SUPPORTED_SETTINGS):
        raise InputError(
            "A cluster, as for any log too large for one process, does not take "
            f"{unsupported[0]}. Apply it to the files first."
        )
    progress(0, "Waiting for a worker")
    events_per_task = _compute_events_per_task(client, paths)
    splits = file_splits.plan_splits(paths, events_per_task)
    n_partitions = sum(split.row_count for split in splits) // events_per_task + 1

    def run_stage(tasks: list[Any], start: float, stop: float, message: str) -> list[Any]:
        return compute_results(client, tasks, scale_progress(progress, start, stop, message))

    schema = _infer_schema(
        client, splits, settings, scale_progress(progress, 0, 0.05, "Finding the columns")
    )
    delayed_schema = wrap_literal(schema)
    scan_tasks = [
        delayed(schema_inference.scan_split)(wrap_literal(split), delayed_schema)
        for split in splits
    ]
    scans = run_stage(scan_tasks, 0.05, 0.25, "Reading times")
    context = schema_inference.combine_scans(scans, schema)
    delayed_context = wrap_literal(context)
    split_outputs = [
        submit_multi_output(
            client,
            partitioning.partition_split,
            n_partitions + 1,
            wrap_literal(split),
            delayed_schema,
            delayed_context,
            n_partitions,
        )
        for split, scan in zip(splits, scans, strict=True)
        if scan.daily_counts
    ]
    statistics = run_stage([outputs[0] for outputs in split_outputs], 0.25, 0.65, "Reading")
    summary = partitioning.combine_statistics(statistics, schema, context, settings)
    delayed_summary = wrap_literal(summary)
    n_events = int(summary.events_per_action.sum())
    build_assembly_task = partial(delayed(call_and_pack), partitioning.assemble_partition)
    partitions = client.persist(
        [
            build_assembly_task([outputs[1 + index] for outputs in split_outputs], delayed_summary)
            for index in range(n_partitions)
        ]
    )
    del split_outputs
    partition_tasks = [
        delayed(unpack_and_call)(
            partitioning.scan_partition, partition, MAX_TUNING_EVENTS / n_events
        )
        for partition in partitions
    ]
    partition_scans = run_stage(partition_tasks, 0.65, 1, "Cutting sessions")
    nonempty_partitions = list(compress(partitions, partition_scans))
    partition_scans = list(filter(None, partition_scans))
    summary = partitioning.apply_scans(summary, partition_scans)
    sample = partitioning.build_user_sample(
        [scan.sample_candidates for scan in partition_scans], summary, MAX_TUNING_EVENTS
    )

    kind = schema.kind or log_type_detection.detect_kind_from_events(
        sample, schema.layout_header, settings
    )
    finalize_partition = partial(
        partitioning.finalize_partition,
        kind=kind,
        settings=settings,
        start=summary.start,
        end=summary.end,
    )
    origin = summary.origin
    n_users = sum(scan.user_count for scan in partition_scans)
    if len(sample.users) < n_users:
        n_omitted = int(summary.events_per_action.sum()) - len(sample)
        origin = origin.with_sample(len(sample.users), n_users, n_omitted)
    return ClusterLog(
        RemotePartitions(client, nonempty_partitions, lambda: replace(sample, origin=origin)).map(
            finalize_partition
        ),
        summary.events_per_action.to_numpy(),
        events_per_task,
    )


def _compute_events_per_task(client: Client, paths: Sequence[Path]) -> int:
    client.wait_for_workers(1)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    memory_per_thread = min(
        (worker["memory_limit"] or np.inf) / worker["nthreads"] for worker in workers
    )
    row_count = sum(
        split.row_count for split in file_splits.plan_splits(paths, EVENTS_PER_TASK_RANGE[1])
    )
    balanced_size = row_count / (
        4 * sum(worker["nthreads"] for worker in workers)
    )  # four tasks per thread, so that none is idle
    return int(
        np.clip(min(memory_per_thread / _BYTES_PER_EVENT, balanced_size), *EVENTS_PER_TASK_RANGE)
    )


def _infer_schema(
    client: Client, splits: list[FileSplit], settings: ReadSettings, progress: Progress
) -> schema_inference.InferredSchema:
    """Infer the schema from evenly spaced splits, plus the largest in case most are empty."""
    largest_indices = np.argsort([-split.row_count for split in splits], kind="stable")[
        : schema_inference.SAMPLED_SPLITS // 4
    ]
    sampled_splits = [
        splits[index]
        for index in np.union1d(
            sample_indices(len(splits), schema_inference.SAMPLED_SPLITS), largest_indices
        )
    ]
    tasks = [
        delayed(schema_inference.sample_split)(wrap_literal(split), settings)
        for split in sampled_splits
    ]
    return schema_inference.infer_schema(
        sampled_splits, compute_results(client, tasks, progress), settings
    )
