"""Cohort retention: the share of users first seen in a period who are active in later periods."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.paths.periods import PERIODS, compute_period_edges, format_start_dates
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, IntArray, kernel, run_in_parallel, split_by_work
from lshp_core.runtime.partitioned import Partitioned, add_elementwise

MAX_PERIODS = 1500


class _EventArrays(NamedTuple):
    user_offsets: IntArray
    actions: IntArray
    times: IntArray


def choose_default_period(log: EventLog) -> str:
    """Return the longest period that fits several times into the 90th percentile user lifetime."""
    lifetimes = log.times[log.user_offsets[1:] - 1] - log.times[log.user_offsets[:-1]]
    lifetime_p90 = np.quantile(lifetimes, 0.9)
    span = log.logged_end - log.start
    if lifetime_p90 < 2 * PERIODS["week"] and span // PERIODS["day"] <= MAX_PERIODS:
        return "day"
    return "week" if lifetime_p90 < 6 * PERIODS["month"] else "month"


def build_cohort_table(
    logs: Partitioned[EventLog],
    period: str,
    start: int,
    is_return: BoolArray | None = None,
    is_counted: BoolArray | None = None,
) -> pd.DataFrame:
    """Return one row per cohort and per complete period since the cohort's start.

    `start` is the start of the full log, whose first cohort also contains all pre-existing users.
    `is_return` masks the actions that count as a return, and `is_counted` masks the users of a
    single partition.
    """
    log = logs.sample
    if (log.logged_end - start) // PERIODS[period] > MAX_PERIODS:
        raise InputError(
            f"The log spans over {MAX_PERIODS:,} {period}s. Choose a longer period.", "period"
        )
    edges = compute_period_edges(log, period, start, log.logged_end)
    n_periods = len(edges) - 1
    sizes, returned = logs.map_reduce(
        partial(_count_cohorts, edges=edges, is_return=is_return, is_counted=is_counted)
    )
    # Adding one tick makes the last day of a date-only log complete.
    n_finished = np.searchsorted(edges[1:], log.logged_end + log.tick, "right")
    cohort, period_offset = np.nonzero(
        (np.add.outer(np.arange(n_periods), np.arange(n_periods)) < n_finished)
        & (sizes > 0)[:, None]
    )
    return pd.DataFrame(
        {
            "cohort": format_start_dates(log, edges)[cohort],
            "period": period_offset,
            "users": sizes[cohort],
            "returned": returned[cohort, period_offset],
            "rate": returned[cohort, period_offset] / sizes[cohort],
            "is_first": cohort == 0,
        }
    )


def compute_retention_curve(cohorts: pd.DataFrame) -> pd.DataFrame:
    """Pool retention by period over the cohorts that have completed that period.

    The first cohort contains pre-existing users, so it is included only if no other cohort has
    completed a period after period 0.
    """
    later_cohorts = cohorts[~cohorts["is_first"]]
    pooled = (
        (later_cohorts if later_cohorts["period"].any() else cohorts)
        .groupby("period")[["users", "returned"]]
        .sum()
    )
    return pooled.assign(rate=pooled["returned"] / pooled["users"]).reset_index()


def _count_cohorts(
    log: EventLog, edges: IntArray, is_return: BoolArray | None, is_counted: BoolArray | None
) -> tuple[IntArray, IntArray]:
    events = _EventArrays(log.user_offsets, log.action_codes, log.logged_times)
    actions = np.ones(len(log.actions), np.bool_) if is_return is None else is_return
    users = np.ones(len(log.users), np.bool_) if is_counted is None else is_counted
    parts = run_in_parallel(
        lambda chunk: _count_user_returns(events, edges, actions, users, chunk.start, chunk.stop),
        split_by_work(log.user_offsets, max_ranges=4),
    )
    return reduce(add_elementwise, parts)


@kernel
def _count_user_returns(
    events: _EventArrays,
    edges: IntArray,
    is_return: BoolArray,
    is_counted: BoolArray,
    first_user: int,
    stop_user: int,
) -> tuple[IntArray, IntArray]:
    """Return cohort sizes (n_periods,) and returning users by [cohort, periods since].

    `edges` has shape (n_periods + 1,), `is_return` (n_actions,) and `is_counted` (n_users,).
    """
    n_periods = len(edges) - 1
    sizes = np.zeros(n_periods, np.int64)
    returned = np.zeros((n_periods, n_periods), np.int64)
    periods_per_ns = n_periods / (edges[n_periods] - edges[0])
    for user in range(first_user, stop_user):
        if not is_counted[user]:
            continue
        cohort = -1
        last_counted_period = -1
        for event in range(events.user_offsets[user], events.user_offsets[user + 1]):
            # Periods have nearly equal lengths, so the interpolated index is off by at most one.
            time = events.times[event]
            period = min(int((time - edges[0]) * periods_per_ns), n_periods - 1)
            while time < edges[period]:
                period -= 1
            while time >= edges[period + 1]:
                period += 1
            cohort = period if cohort < 0 else cohort
            is_new = is_return[events.actions[event]] & (period != last_counted_period)
            returned[cohort, period - cohort] += is_new
            last_counted_period = period if is_new else last_counted_period
        sizes[cohort] += 1
    return sizes, returned
