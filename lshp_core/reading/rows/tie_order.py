"""Order the events of one user that share a timestamp."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lshp_core.events import column_ops, sessionization
from lshp_core.events.sessionization import SortedEvents
from lshp_core.runtime.jit import IntArray


def order_ties(
    events: SortedEvents, order_columns: Sequence[column_ops.Column], width: int
) -> SortedEvents:
    """Sort tied events by `order_columns`, or else by row, and space them evenly over `width`.

    Events with equal values in all `order_columns` stay tied. `width` is in nanoseconds.
    """
    continues_tie = np.append(False, np.diff(events.times) == 0)
    continues_tie &= ~sessionization.mark_user_starts(events)
    indices = np.flatnonzero(continues_tie | np.roll(continues_tie, -1))
    if not len(indices):
        return events
    tied_rows = events.rows[indices]
    if order_columns:
        keys = np.array([_read_keys(column, tied_rows) for column in order_columns])
    else:
        keys = np.array([-tied_rows if sessionization.is_newest_first(events) else tied_rows])
    ties = np.cumsum(~continues_tie[indices]) - 1
    order = np.lexsort((*keys[::-1], ties))
    ranks = np.cumsum(np.append(False, np.diff(keys[:, order]).any(axis=0)))
    starts = np.flatnonzero(~continues_tie[indices])
    ranks -= ranks[starts][ties]
    rank_counts = np.maximum.reduceat(ranks, starts) + 1

    rows = events.rows.copy()
    times = events.times.copy()
    rows[indices] = tied_rows[order]
    times[indices] += ranks * (width // rank_counts)[ties]
    return SortedEvents(events.user_offsets, times, rows)


def _read_keys(column: column_ops.Column, rows: IntArray) -> IntArray:
    """Return the rank of each of `rows` by its number in `column`. Other values come first."""
    sorted_rows = np.sort(rows)
    codes, names = column_ops.encode_column(column_ops.take_rows(column, sorted_rows))
    numbers = pd.to_numeric(names, errors="coerce")
    ranks = np.append(pd.factorize(numbers, sort=True)[0], -1)
    return ranks[codes][np.searchsorted(sorted_rows, rows)]
