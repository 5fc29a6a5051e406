"""Event sorting, session splitting, and the resolution of timestamps."""

from typing import NamedTuple

import numpy as np

from lshp_core.runtime.jit import (
    CPU_COUNT,
    BoolArray,
    IntArray,
    inner_kernel,
    kernel,
    run_in_parallel,
    split_by_work,
    split_into_slices,
)
from lshp_core.runtime.numba_internals import prefetch
from lshp_core.text.durations import DAY, HOUR, MINUTE, SECOND

# Candidate timestamp resolutions in nanoseconds, coarsest first.
_TICKS = (DAY, HOUR, MINUTE, SECOND, 10**6, 10**3, 1)
_PREFETCH_DISTANCE = 24
_MIN_CHUNK_ROWS = 100_000


class SortedEvents(NamedTuple):
    """Events sorted by user, time and tie-break key. A user may have no events."""

    user_offsets: IntArray
    times: IntArray
    rows: IntArray


def sort_events(
    rows: IntArray, users: IntArray, times: IntArray, tie_break: IntArray, n_users: int
) -> SortedEvents:
    """Sort `rows` by their values in the columns `users`, `times` and `tie_break`."""
    # Parallel counting sort: each chunk writes to a separate range within each user's output.
    chunks = np.array_split(rows, min(CPU_COUNT, len(rows) // max(n_users, _MIN_CHUNK_ROWS) + 1))
    counts = np.array(
        run_in_parallel(lambda chunk: _count_rows_per_user(chunk, users, n_users), chunks)
    )
    offsets = np.append(0, np.cumsum(counts.sum(axis=0), dtype=np.int64))
    write_offsets = (np.cumsum(counts, axis=0) - counts + offsets[:-1]).astype(np.int32)
    sorted_events = SortedEvents(offsets, np.empty(len(rows), np.int64), np.empty_like(rows))
    run_in_parallel(
        lambda k: _scatter_rows_by_user(chunks[k], users, write_offsets[k], sorted_events.rows),
        range(len(chunks)),
    )
    run_in_parallel(
        lambda chunk: _sort_within_users(sorted_events, times, tie_break, chunk.start, chunk.stop),
        split_by_work(sorted_events.user_offsets),
    )
    return sorted_events


@kernel
def _count_rows_per_user(rows: IntArray, users: IntArray, n_users: int) -> IntArray:
    counts = np.zeros(n_users, np.int32)
    for row in rows:
        counts[users[row]] += 1
    return counts


@kernel
def _scatter_rows_by_user(
    rows: IntArray, users: IntArray, write_offsets: IntArray, out: IntArray
) -> None:
    """Write `rows` to `out`, advancing `write_offsets`, of shape (n_users,), in place."""
    for index, row in enumerate(rows):
        # If users are interleaved, consecutive writes are far apart in memory.
        prefetch(out, write_offsets[users[rows[min(index + _PREFETCH_DISTANCE, len(rows) - 1)]]])
        out[write_offsets[users[row]]] = row
        write_offsets[users[row]] += 1


@kernel
def _sort_within_users(
    events: SortedEvents, row_times: IntArray, tie_break: IntArray, first_user: int, stop_user: int
) -> None:
    """Fill `events.times` from `row_times`, and sort each user's events in place.

    Shell sort needs no extra memory, and most histories are short or already sorted. `row_times`
    and `tie_break` have one value per source row.
    """
    times = events.times
    rows = events.rows
    for index in range(events.user_offsets[first_user], events.user_offsets[stop_user]):
        prefetch(row_times, rows[min(index + _PREFETCH_DISTANCE, len(rows) - 1)])
        times[index] = row_times[rows[index]]
    for user in range(first_user, stop_user):
        start, stop = events.user_offsets[user], events.user_offsets[user + 1]
        stride = 1
        while stride < (stop - start) // 9:
            stride = stride * 3 + 1
        while stride:
            for index in range(start + stride, stop):
                time = times[index]
                row = rows[index]
                insert_index = index
                while insert_index - stride >= start and _is_before(
                    time, row, times[insert_index - stride], rows[insert_index - stride], tie_break
                ):
                    times[insert_index] = times[insert_index - stride]
                    rows[insert_index] = rows[insert_index - stride]
                    insert_index -= stride
                times[insert_index] = time
                rows[insert_index] = row
            stride //= 3


@inner_kernel
def _is_before(time: int, row: int, other_time: int, other_row: int, tie_break: IntArray) -> bool:
    if time != other_time:
        return time < other_time
    if tie_break[row] != tie_break[other_row]:
        return bool(tie_break[row] < tie_break[other_row])
    return row < other_row


def is_newest_first(events: SortedEvents) -> bool:
    """Return whether users' later events mostly have lower row numbers than earlier ones."""
    is_later = (np.diff(events.times) > 0) & ~mark_user_starts(events)[1:]
    return bool(np.sign(np.diff(events.rows)[is_later]).sum() < 0)


def mark_user_starts(events: SortedEvents) -> BoolArray:
    mask = np.zeros(len(events.times) + 1, np.bool_)
    mask[events.user_offsets] = True
    return mask[:-1]


def mark_session_starts(
    events: SortedEvents, gap: int, labels: IntArray | None = None
) -> BoolArray:
    """Mark events that follow a gap longer than `gap` or, if given, a change in `labels`."""
    is_start = mark_user_starts(events)
    if labels is None:
        for chunk in split_into_slices(len(is_start) - 1):
            is_start[1:][chunk] |= events.times[1:][chunk] - events.times[:-1][chunk] > gap
        return is_start
    # Tied events share a session. It continues if any label also occurs at the previous timestamp.
    group_starts = np.flatnonzero(is_start | np.append(True, np.diff(events.times) != 0))
    group_codes = np.repeat(
        np.arange(len(group_starts)), np.diff(group_starts, append=len(is_start))
    )
    n_labels = int(labels.max()) + 1
    pairs = group_codes * n_labels + labels[events.rows]
    continues_session = np.logical_or.reduceat(np.isin(pairs - n_labels, pairs), group_starts)
    is_start[group_starts[~continues_session]] = True
    return is_start


def infer_time_resolution(times: IntArray) -> int:
    """Return the coarsest unit of _TICKS that divides all differences between `times`."""
    for tick in _TICKS:
        if _is_aligned(times, tick):
            return tick
    return 1


@kernel
def _is_aligned(times: IntArray, tick: int) -> bool:
    for time in times:  # noqa: SIM110 (numba has no generators)
        if (time - times[0]) % tick:
            return False
    return True
