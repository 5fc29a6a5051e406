"""Hash-partitioning a log's file splits by user."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lshp_core.cluster.file_splits import FileSplit
from lshp_core.cluster.schema_inference import GlobalReadContext, InferredSchema
from lshp_core.events import column_ops
from lshp_core.events.event_log import EventLog
from lshp_core.events.sessionization import infer_time_resolution
from lshp_core.reading.columns.role_assignment import Roles
from lshp_core.reading.formats.multi_file import describe_skipped_files
from lshp_core.reading.provenance import Origin
from lshp_core.reading.rows import log_builder
from lshp_core.reading.rows.log_type_detection import apply_kind
from lshp_core.reading.rows.rejected_rows import RejectedRows, RejectionReason, RejectionSummary
from lshp_core.reading.rows.row_parsing import (
    build_actions,
    describe_anonymous_rows,
    filter_rows,
    read_columns,
)
from lshp_core.reading.settings import MAX_ACTIONS, ReadSettings
from lshp_core.reading.table import Table
from lshp_core.reading.times.timestamps import Times
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import FloatArray, IntArray
from lshp_core.text.durations import HOUR

# All other settings need the full log in one process.
SUPPORTED_SETTINGS = {
    "encoding", "separator", "user", "action", "time", "time_format", "year", "timezone",
    "session_gap", "clean_urls", "keep_going", "layout", "kind", "where", "drop_crawlers",
    "drop_failed", "drop_pings", "drop_retries", "ties", "property_types",
}  # fmt: skip
_AUXILIARY_PREFIX = "source "  # of the columns that order ties and identify events
_OVERSAMPLING_FACTOR = 2  # candidate users per user that the sample is expected to need


class SplitStatistics(NamedTuple):
    """The statistics of one file split."""

    rejections: RejectionSummary
    events_per_action: pd.Series
    time_reading: str
    tick: int
    sample_times: IntArray  # the first and last time, and more if `tick` is an hour or longer
    notes: tuple[str, ...]


class PartitionScan(NamedTuple):
    """The statistics of one partition's log."""

    user_count: int
    events_per_action: IntArray
    end: int
    sample_candidates: pa.Table  # the events of the users whose keys may be sampled


class ReadSummary(NamedTuple):
    """The statistics of the full log."""

    origin: Origin
    events_per_action: pd.Series
    start: int
    end: int
    session_gap: int
    tick: int
    zone: str | None


def partition_split(
    split: FileSplit, schema: InferredSchema, context: GlobalReadContext, n_partitions: int
) -> tuple[SplitStatistics | pa.Table, ...]:
    """Return the statistics of `split`, followed by one table of events per partition."""
    table = schema.read_split(split)
    settings = schema.settings
    users, action_columns, times, _ = read_columns(
        table, schema.roles, settings, context.time_interpretation, context.owners
    )
    action_naming = build_actions(action_columns, settings)
    # The limit on rejected rows applies to all splits together, in `combine_statistics`.
    lenient_settings = replace(settings, keep_going=True)
    actions = action_naming.merged
    rejected_rows, _ = filter_rows(
        table, schema.roles, users, action_naming, times, schema.kind, lenient_settings
    )
    rows = rejected_rows.accepted_indices
    event_times = times.values[rows]
    counts = pd.Series(
        np.bincount(actions.codes[rows], minlength=len(actions.names)), actions.names
    )
    tick = infer_time_resolution(event_times)
    boundary_times = (
        np.unique(event_times) if tick >= HOUR else np.array([event_times.min(), event_times.max()])
    )
    statistics = SplitStatistics(
        rejected_rows.summarize_rejections(),
        counts[counts > 0],
        times.description,
        tick,
        np.append(boundary_times[:1], boundary_times[-log_builder.MIN_HOURLY_TIMES :]),
        table.notes,
    )
    partition_ids = (_hash_users(users.names) % n_partitions).astype(np.int32)[users.codes[rows]]
    order = np.argsort(partition_ids, kind="stable")
    user_names, action_names = pa.array(users.names), pa.array(actions.names)
    source_columns = (*schema.roles.order, *filter(None, [schema.roles.event_id]))
    auxiliary_columns = {
        _AUXILIARY_PREFIX + name: column_ops.cast_to_large_string(table.data[name]).combine_chunks()
        for name in source_columns
    }

    def build_partition_table(start: int, stop: int) -> pa.Table:
        partition_rows = rows[order[start:stop]]
        columns = {
            "user": user_names.take(users.codes[partition_rows]).dictionary_encode(),
            "action": action_names.take(actions.codes[partition_rows]).dictionary_encode(),
            "time": times.values[partition_rows],
        } | {name: column.take(partition_rows) for name, column in auxiliary_columns.items()}
        return pa.table(columns)

    boundaries = np.searchsorted(partition_ids[order], np.arange(n_partitions + 1))
    return statistics, *(build_partition_table(*bounds) for bounds in pairwise(boundaries))


def combine_statistics(
    splits: list[SplitStatistics],
    schema: InferredSchema,
    context: GlobalReadContext,
    settings: ReadSettings,
) -> ReadSummary:
    """Merge the statistics of `splits`, and enforce the limits on rejected rows and actions."""
    rejections = RejectionSummary(
        sum(split.rejections.row_count for split in splits),
        dict(sum((Counter(split.rejections.dropped) for split in splits), Counter())),
        {
            reason: row
            for split in reversed(splits)
            for reason, row in split.rejections.examples.items()
        },
    )
    rejections.raise_if_all_rejected()
    if not settings.keep_going:
        rejections.raise_if_too_many_invalid()
    counts = pd.concat([split.events_per_action for split in splits]).groupby(level=0).sum()
    if len(counts) > MAX_ACTIONS:
        raise InputError(
            f"The log holds {len(counts):,} different actions, and the limit is {MAX_ACTIONS:,}. "
            "Choose another column, or strip the ids from URLs.",
            "action",
            "clean_urls",
        )
    sample_times = np.concatenate([split.sample_times for split in splits])
    tick = min(infer_time_resolution(sample_times), *(split.tick for split in splits))
    session_gap, clock_notes = log_builder.resolve_session_gap(sample_times, tick, settings)
    origin = Origin(
        settings=settings,
        roles=schema.roles,
        description=schema.source_header.description,
        time_reading=next(split.time_reading for split in splits if len(split.sample_times)),
        rows_read=rejections.row_count,
        dropped=rejections.dropped,
        layout=schema.layout_header.layout,
        notes=(*schema.notes, *describe_anonymous_rows(rejections.dropped), *clock_notes),
        naming_notes=(
            *next((split.notes for split in splits if split.notes), ()),
            *describe_skipped_files(context.skipped_files),
        ),
        joins=(),
        properties=pa.table({}),
        rejected_rows=None,
        all_actions=counts.index,
        user_labels=None,
        action_labels=None,
    )
    zone = context.time_interpretation.zone
    return ReadSummary(
        origin, counts, int(sample_times.min()), int(sample_times.max()), session_gap, tick, zone
    )


def assemble_partition(tables: list[pa.Table], summary: ReadSummary) -> EventLog | None:
    """Return one partition's log, with the full log's actions and tick; None if it is empty.

    All rows of a user are in `tables`, in their source's order, so retries and ties resolve here.
    """
    source_roles = summary.origin.roles
    roles = source_roles._replace(
        event_id=source_roles.event_id and _AUXILIARY_PREFIX + source_roles.event_id,
        order=tuple(_AUXILIARY_PREFIX + name for name in source_roles.order),
    )
    data = pa.concat_tables(tables)
    return _build_log(data, roles, summary) if len(data) else None


def _build_log(data: pa.Table, roles: Roles, summary: ReadSummary) -> EventLog:
    users, actions = (
        column_ops.encode_column(data[name].cast(pa.large_string())) for name in ("user", "action")
    )
    times = Times(data["time"].to_numpy(), np.empty(0, np.bool_), summary.zone, "")
    settings = ReadSettings(session_gap=f"{summary.session_gap}ns")
    rejected_rows = RejectedRows(Table("A partition", data, ""))
    log, _ = log_builder.build_log(
        rejected_rows, roles, users, actions, times, settings, summary.tick
    )
    return log.with_actions(summary.events_per_action.index)


def scan_partition(log: EventLog | None, sample_fraction: float) -> PartitionScan | None:
    if log is None:
        return None
    sampling_keys = _compute_sampling_keys(log.users)
    candidates = log.select_users(
        np.flatnonzero(
            sampling_keys <= np.maximum(_OVERSAMPLING_FACTOR * sample_fraction, sampling_keys.min())
        )
    )
    columns = {
        "user": pa.DictionaryArray.from_arrays(candidates.user_codes, pa.array(candidates.users)),
        "action": pa.array(candidates.actions).take(candidates.action_codes).dictionary_encode(),
        "time": candidates.logged_times,
        "order": candidates.times,
    }
    return PartitionScan(len(log.users), log.events_per_action, log.end, pa.table(columns))


def apply_scans(summary: ReadSummary, scans: list[PartitionScan]) -> ReadSummary:
    """Return `summary` with the counts and the end that remain once retries are rejected."""
    counts = pd.Series(
        sum(scan.events_per_action for scan in scans), summary.events_per_action.index
    )
    origin = summary.origin
    if retry_count := int(summary.events_per_action.sum() - counts.sum()):
        retries = {RejectionReason.REPEATED_EVENT_ID.label: retry_count}
        origin = replace(origin, dropped=origin.dropped | retries)
    return summary._replace(
        origin=origin, events_per_action=counts, end=max(scan.end for scan in scans)
    )


def finalize_partition(
    log: EventLog, kind: str, settings: ReadSettings, start: int, end: int
) -> EventLog:
    """Return `log` with the full log's `kind` and `end`."""
    return apply_kind(replace(log, end=end), kind, settings, end - start)


def build_user_sample(
    candidates: list[pa.Table], summary: ReadSummary, max_events: int
) -> EventLog:
    """Sample users up to `max_events`, by id hash, so that partitioning does not affect it."""
    source_roles = summary.origin.roles
    roles = source_roles._replace(
        event_id=None, order=("order",) if source_roles.orders_ties else ()
    )
    log = _build_log(pa.concat_tables(candidates), roles, summary)
    users = np.argsort(_compute_sampling_keys(log.users))
    user_count = np.searchsorted(np.cumsum(log.events_per_user[users]), max_events, "right")
    return log.select_users(np.sort(users[: max(user_count, 1)]))


def _hash_users(users: pd.Index) -> IntArray:
    """Hash the ids identically in every process, which the built-in `hash` does not."""
    return pd.util.hash_array(users.to_numpy(object), categorize=False)


def _compute_sampling_keys(users: pd.Index) -> FloatArray:
    """Return a deterministic, uniform key between 0 and 1 for each user."""
    return _hash_users(users) / 2.0**64
