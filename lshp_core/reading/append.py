"""Append exports to an existing log, whose source files may no longer be available."""

from collections import Counter
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from lshp_core.events.attributes import attributes
from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import CASES, EVENTS
from lshp_core.reading.formats.sources import Source, read_table
from lshp_core.reading.reader import read_log, read_with_log_settings
from lshp_core.reading.rows import deduplication
from lshp_core.reading.table import Table
from lshp_core.reading.times.date_formats import ORDERS
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, ignore_progress

# Read options that describe a single file, and so may differ for an appended export.
EXPORT_SETTINGS = ("encoding", "separator", "sheet", "time_format", "year", "keep_going")
# The leading newline prevents a collision with any source column name.
_USER, _ACTION, _TIME, _SESSION = (f"\n{role}" for role in ("user", "action", "time", "session"))


def append_exports(
    log: EventLog, exports: tuple[Source, ...], progress: Progress = ignore_progress, **options: Any
) -> EventLog:
    """Read each export with `log`'s settings and `options`, and merge its events into `log`."""
    base_origin = log.origin
    assert base_origin is not None
    if blocker := _find_append_blocker(log):
        raise InputError(
            f"This analysis {blocker}, so an export must be added to its original files."
        )
    logs = [log, *(_read_export(log, export, progress, options) for export in exports)]
    merged_log = read_log(
        deduplication.join_exports(*map(_to_table, logs)),
        user=_USER,
        action=_ACTION,
        time=_TIME,
        session=_SESSION if base_origin.roles.session else None,
        session_gap=base_origin.settings.session_gap
        if log.kind == CASES
        else f"{log.session_gap}ns",
        timezone=log.zone,
        ties="row-order" if log.ties_spread else "keep",
        kind=CASES if log.kind == CASES else EVENTS,
        layout="none",
        drop_crawlers=False,
        drop_retries=base_origin.settings.drop_retries,
    )
    merged_origin = merged_log.origin
    origins = [source_log.origin for source_log in logs if source_log.origin]
    assert merged_origin is not None
    export_rows = tuple(
        deduplication.combine_counts(export_origin.exports[0], merge_counts)
        for export_origin, merge_counts in zip(origins[1:], merged_origin.exports, strict=True)
    )
    notes = [note for note in base_origin.notes if not note.startswith(deduplication.NOTE_PREFIX)]
    origin = replace(
        base_origin,
        notes=(*notes, *deduplication.describe_exports(export_rows)),
        exports=export_rows,
        rows_read=sum(source_origin.rows_read for source_origin in origins),
        dropped=dict(
            sum(
                (Counter(source_origin.dropped) for source_origin in (*origins, merged_origin)),
                Counter(),
            )
        ),
        rejected_rows=None,
        all_actions=base_origin.all_actions.union(merged_log.actions, sort=False),
        properties=merged_origin.properties,
    )
    if base_origin.user_labels is not None and not base_origin.joins:
        # File format 1 stores no properties, so user attributes remain labels. Add the attributes
        # of new users to those labels.
        derived_labels = attributes(merged_log)[0].filter(base_origin.user_labels.columns)
        origin = replace(origin, user_labels=base_origin.user_labels.combine_first(derived_labels))
    return replace(merged_log, kind=log.kind, origin=origin)


def _read_export(
    log: EventLog, source: Source, progress: Progress, options: dict[str, Any]
) -> EventLog:
    origin = log.origin
    assert origin is not None
    table = read_table(source, replace(origin.settings, **options))
    date_order = next((order for order in ORDERS if origin.time_reading.startswith(order)), None)
    table = replace(table, exports=(0,), date_order=date_order)
    return read_with_log_settings(log, table, progress=progress, **options)


def _find_append_blocker(log: EventLog) -> str:
    """Return why appending would differ from reading all files together, or "" if it would not."""
    origin = log.origin
    assert origin is not None
    reasons = {
        "keeps only a sample of its users": origin.is_sample,
        "has lost rare actions or users": origin.settings.paper_filters
        or origin.settings.fold_rare,
        "took its actions' names from a second file": any(
            note.startswith("The names were joined") for note in origin.joins
        ),
        "has attributes of actions, but not the file that gave them": origin.action_labels
        is not None,
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def _to_table(log: EventLog) -> Table:
    assert log.origin is not None
    # Start times identify sessions, because a session shared by two exports has the same one in
    # both.
    columns = {
        _USER: pd.Categorical.from_codes(log.user_codes, log.users),
        _ACTION: pd.Categorical.from_codes(log.action_codes, log.actions),
        _TIME: log.to_timestamps(log.logged_times),
    } | ({_SESSION: log.session_start_times} if log.origin.roles.session else {})
    data = pa.table(columns)
    properties = log.origin.properties
    for name in properties.column_names:
        data = data.append_column(name, properties[name].take(log.rows))
    return Table("The analysis", data, "events")
