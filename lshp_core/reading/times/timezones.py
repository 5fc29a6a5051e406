"""Convert naive local times to UTC."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd

from lshp_core.runtime.jit import BoolArray, IntArray
from lshp_core.text.durations import DAY, MINUTE

_MIN_SORTED_SHARE = 0.95  # of the pairs of consecutive rows of a user
_JITTER = MINUTE  # tolerance for rows that a server writes out of order


def localize_times(
    local_times: IntArray, zone: str, get_users: Callable[[], IntArray] | None = None
) -> IntArray:
    """Convert `local_times` in `zone` to UTC nanoseconds.

    A time in the repeated hour at the end of daylight saving time is taken as its first occurrence,
    unless the row order indicates the second. `get_users` returns each row's user code, and is
    called only if such times exist.
    """

    def to_utc(naive_times: IntArray, is_first: BoolArray | Literal["NaT"]) -> IntArray:
        timestamps = pd.DatetimeIndex(naive_times.view("datetime64[ns]"))
        localized = timestamps.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")
        return localized.astype(np.int64).to_numpy(copy=True)

    times = to_utc(local_times, "NaT")
    if len(ambiguous_rows := np.flatnonzero(np.isnat(times.view("datetime64[ns]")))):
        is_second = (
            _is_second_occurrence(local_times, ambiguous_rows, get_users())
            if get_users
            else np.zeros(len(ambiguous_rows), bool)
        )
        times[ambiguous_rows] = to_utc(local_times[ambiguous_rows], ~is_second)
    return times


def _is_second_occurrence(
    local_times: IntArray, ambiguous_rows: IntArray, users: IntArray
) -> BoolArray:
    """Flag the `ambiguous_rows` from the backward time step onwards, if rows are time-sorted."""
    context_rows = np.setdiff1d(
        np.flatnonzero(np.isin(users, users[ambiguous_rows])), ambiguous_rows
    )
    step_signs = np.sign(pd.Series(local_times[context_rows]).groupby(users[context_rows]).diff())
    direction = step_signs[step_signs != 0].mean()
    if not abs(direction) >= 2 * _MIN_SORTED_SHARE - 1:
        return np.zeros(len(ambiguous_rows), np.bool_)
    rows = pd.DataFrame(
        {"row": ambiguous_rows, "clock": local_times[ambiguous_rows], "user": users[ambiguous_rows]}
    )
    rows = rows[:: int(np.sign(direction))].assign(night=lambda frame: frame["clock"] // DAY)
    # If the repeated hour's rows are contiguous, the file is also time-sorted across users.
    by_night = rows.groupby("night")["row"]
    extent = by_night.transform("max") - by_night.transform("min")
    rows.loc[extent < by_night.transform("size") / _MIN_SORTED_SHARE, "user"] = -1
    group_keys = [rows["night"], rows["user"]]
    is_backward_step = rows["clock"].groupby(group_keys).diff() < -_JITTER
    return is_backward_step.groupby(group_keys).cummax().sort_index().to_numpy()
