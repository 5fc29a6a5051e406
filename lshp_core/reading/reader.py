"""Read a file, DataFrame or database into an `EventLog`, accounting for every source row."""

from dataclasses import fields, replace
from typing import Any

from lshp_core.events.attributes import join_labels
from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import CASES
from lshp_core.reading.columns import lookup_joins
from lshp_core.reading.columns.layout_detection import with_layout
from lshp_core.reading.columns.role_assignment import assign_roles
from lshp_core.reading.formats.sources import Source, read_table
from lshp_core.reading.provenance import Origin
from lshp_core.reading.rows import log_type_detection, row_parsing
from lshp_core.reading.rows.deduplication import (
    count_export_rows,
    describe_exports,
    reject_overlaps,
)
from lshp_core.reading.rows.log_builder import build_log
from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.table import SMALLER_EXPORT_HINT
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress
from lshp_core.runtime.resource_limits import check_memory

_BYTES_PER_ROW = 40  # lower bound on the memory needed in addition to the table


def read_log(
    source: Source,
    settings: ReadSettings | None = None,
    *,
    labels: Source | None = None,
    names: Source | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> EventLog:
    """Read a log of events. docs/reading.md describes the sources and every option.

    Args:
        source: A path, a list of paths, a file object, a DataFrame or an Arrow stream; or a
            database, given as a file path, a URL or an ADBC connection.
        settings: A `ReadSettings`.
        labels: A lookup file of labels by user id.
        names: A lookup file of names by action id.
        progress: Called with a fraction and a message. It may raise `Cancelled` to stop.
        options: The fields of `ReadSettings`, such as `user=`, `action=`, `time=` and
            `session_gap=`.

    Returns:
        The `EventLog`, with every row accounted for in its `origin`.
    """
    valid_options = {field.name for field in fields(ReadSettings)}
    if unknown_options := sorted(options.keys() - valid_options):
        raise TypeError(
            f"read_log has no option {unknown_options[0]!r}; "
            f"it has {', '.join(sorted(valid_options))}."
        )
    settings = ReadSettings(**(vars(settings) if settings else {}) | options)
    table = read_table(source, settings, scale_progress(progress, 0, 0.4))
    if not len(table):
        raise InputError(f"{table.name} is empty: it has no rows of events.")
    check_memory(len(table) * _BYTES_PER_ROW, f"Reading {len(table):,} rows", SMALLER_EXPORT_HINT)
    table = with_layout(table, settings.layout)
    roles = assign_roles(table, settings)

    progress(0.4, "Reading users, actions and times")
    users, action_parts, times, roles = row_parsing.read_columns(table, roles, settings)
    names_join = None
    if names is not None:
        names_table = read_table(names, ReadSettings())
        action_parts, names_join = lookup_joins.join_action_names(
            action_parts, names_table, roles, settings.names_key
        )
    actions = row_parsing.build_actions(action_parts, settings)

    kind = log_type_detection.detect_kind_from_columns(table, roles.action, settings)
    rejected_rows, filter_notes = row_parsing.filter_rows(
        table, roles, users, actions, times, kind, settings
    )
    reject_overlaps(rejected_rows, users.codes, actions.cleaned.codes, times.values)
    progress(0.7, "Cutting sessions")
    log, clock_notes = build_log(rejected_rows, roles, users, actions.merged, times, settings)
    kind = kind or log_type_detection.detect_kind_from_events(log, table, settings)
    log = log_type_detection.apply_kind(log, kind, settings, log.end - log.start)
    joins = [names_join] if names_join else []
    exports = count_export_rows(rejected_rows)
    partial_joins = [join.note for join in joins if join.is_partial]
    origin = Origin(
        settings=settings,
        roles=roles,
        description=table.description,
        layout=table.layout,
        time_reading=times.description,
        rows_read=len(table),
        dropped=rejected_rows.dropped,
        notes=(
            *roles.notes,
            *row_parsing.describe_anonymous_rows(rejected_rows.dropped),
            *clock_notes,
            *partial_joins,
            *describe_exports(exports),
        ),
        naming_notes=(*table.notes, *filter_notes),
        joins=tuple(join.note for join in joins),
        rejected_rows=rejected_rows,
        all_actions=actions.cleaned.names,
        properties=table.data.drop_columns(roles.list_used_columns(table)),
        user_labels=None,
        action_labels=names_join.frame if names_join else None,
        exports=exports,
    )
    log = replace(log, origin=origin)
    return log if labels is None else with_labels(log, labels, settings.labels_key)


def with_labels(log: EventLog, labels: Source, key: str | None = None) -> EventLog:
    """Return `log` with per-user `labels` joined on `key`, replacing columns of the same name."""
    origin = log.origin
    assert origin is not None
    join = lookup_joins.join_by_id(
        read_table(labels, ReadSettings()), log.users, "user", origin.roles.user, key
    )
    existing_labels = origin.user_labels
    origin = replace(
        origin,
        settings=replace(origin.settings, labels_key=key),
        notes=(*origin.notes, join.note) if join.is_partial else origin.notes,
        joins=(join.note, *origin.joins),
        user_labels=join.frame
        if existing_labels is None
        else join_labels(existing_labels, join.frame),
    )
    return replace(log, origin=origin)


def read_with_log_settings(
    log: EventLog,
    source: Source,
    names: Source | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> EventLog:
    """Read a second file with `log`'s settings, kind and session gap, overridden by `options`."""
    settings = log.origin.settings if log.origin else ReadSettings()
    gap = settings.session_gap if log.kind == CASES else f"{log.session_gap}ns"
    return read_log(
        source, settings, names=names, progress=progress, session_gap=gap, kind=log.kind, **options
    )
