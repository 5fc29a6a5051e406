"""Deduplicate events across exports of one log whose periods overlap."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.reading.formats.multi_file import concatenate_tables
from lshp_core.reading.rows.rejected_rows import RejectedRows, RejectionReason
from lshp_core.reading.table import Table
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, IntArray
from lshp_core.text.durations import MINUTE, SECOND
from lshp_core.text.rich_text import format_count

NOTE_PREFIX = "Added export"
# With fewer distinct times than this, all may be multiples of a minute by coincidence.
_MIN_ROUND_TIMES = 3


class ExportRows(NamedTuple):
    """Total and rejected row counts of one appended export."""

    row_count: int
    dropped: dict[str, int]  # by reason

    @property
    def new_count(self) -> int:
        return self.row_count - sum(self.dropped.values())


def join_exports(first: Table, *later: Table) -> Table:
    for table in later:
        if not len(table):
            raise InputError(f"{table.name} is empty: it has no rows of events.")
    tables = [first, *later]
    starts = np.cumsum([len(table) for table in tables[:-1]])
    return replace(concatenate_tables(tables), exports=tuple(starts.tolist()))


def reject_overlaps(
    rejected_rows: RejectedRows, users: IntArray, actions: IntArray, times: IntArray
) -> None:
    """Reject the rows of each export that duplicate events of an earlier export.

    An event retains its maximum multiplicity in any one export, which preserves true repeats.
    """
    for start, stop in pairwise([*rejected_rows.table.exports, len(rejected_rows.table)]):
        accepted = rejected_rows.accepted_indices
        earlier = accepted[accepted < start]
        later = accepted[(start <= accepted) & (accepted < stop)]
        if not (len(earlier) and len(later)):
            continue
        resolution = max(_find_resolution(times[earlier]), _find_resolution(times[later]))
        first_minute = max(times[earlier].min(), times[later].min()) // MINUTE
        last_minute = min(times[earlier].max(), times[later].max()) // MINUTE
        rows = np.concatenate([earlier, later])
        minutes = times[rows] // MINUTE
        rows = rows[(first_minute <= minutes) & (minutes <= last_minute)]
        is_matched = _match_events(rows >= start, users[rows], actions[rows], times[rows])
        rejected_rows.reject_rows(
            rows[is_matched & (rows >= start)], RejectionReason.IN_AN_EARLIER_EXPORT
        )

        # A spreadsheet drops the seconds, so match the remaining rows at the coarser resolution.
        rows = rows[~is_matched]
        resolution = max(resolution, _find_resolution(times[rows[rows < start]]))
        truncated_times = times[rows] // resolution
        is_matched = _match_events(rows >= start, users[rows], actions[rows], truncated_times)
        rejected_rows.reject_rows(
            rows[is_matched & (rows >= start)], RejectionReason.IN_AN_EARLIER_EXPORT
        )


def count_export_rows(rejected_rows: RejectedRows) -> tuple[ExportRows, ...]:
    return tuple(
        ExportRows(stop - start, rejected_rows.count_dropped(slice(start, stop)))
        for start, stop in pairwise([*rejected_rows.table.exports, len(rejected_rows.table)])
    )


def combine_counts(read_counts: ExportRows, merge_counts: ExportRows) -> ExportRows:
    """Combine the counts of reading an export alone and of merging its events into a log."""
    return ExportRows(
        read_counts.row_count, dict(Counter(read_counts.dropped) + Counter(merge_counts.dropped))
    )


def describe_exports(exports: Sequence[ExportRows]) -> tuple[str, ...]:
    return tuple(
        f"{NOTE_PREFIX} {number}: {export.new_count:,} of its "
        f"{format_count(export.row_count, 'row')} {'was' if export.new_count == 1 else 'were'} new."
        for number, export in enumerate(exports, 1)
    )


def check_exports(exports: Sequence[ExportRows], unchecked_count: int) -> None:
    """Raise `InputError` if one of the last `unchecked_count` exports added no event."""
    for number, export in enumerate(exports, 1):
        if number > len(exports) - unchecked_count and not export.new_count:
            reasons = ", ".join(f"{reason}: {count:,}" for reason, count in export.dropped.items())
            raise InputError(
                f"{NOTE_PREFIX} {number} has no new event: all of its "
                f"{format_count(export.row_count, 'row')} would be set aside ({reasons})."
            )


def _find_resolution(times: IntArray) -> int:
    """Return a minute or a second, in nanoseconds, if all `times` are multiples of it; else 1."""
    for unit in (MINUTE, SECOND):
        if not (times % unit).any() and len(pd.unique(times)) >= _MIN_ROUND_TIMES:
            return unit
    return 1


def _match_events(
    is_later: BoolArray, users: IntArray, actions: IntArray, times: IntArray
) -> BoolArray:
    """Pair equal events of two exports one to one, and flag both events of each pair."""
    events = pd.DataFrame({"user": users, "action": actions, "time": times})
    events["repeat"] = events.groupby([is_later, "user", "action", "time"]).cumcount()
    return events.duplicated(keep=False).to_numpy()
