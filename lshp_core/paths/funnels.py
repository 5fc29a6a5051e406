"""Funnels: each user's progress through a sequence of steps. See docs/paths.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lshp_core.events.event_log import EventLog
from lshp_core.events.grouping import get_item_codes, get_item_column
from lshp_core.events.properties import encode_property
from lshp_core.paths.funnel_kernels import (
    NEVER,
    EventRuns,
    FunnelRule,
    compute_depths,
    count_conversions_by_period,
    find_best_attempts,
)
from lshp_core.paths.steps import MAX_FUNNEL_STEPS, Step, match_events_to_steps
from lshp_core.reading.times.timestamps import parse_time_setting
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, IntArray
from lshp_core.text.durations import parse_duration

SESSION_WINDOW = "session"
DEFAULT_WINDOW = "7d"


class Attempts(NamedTuple):
    """The deepest attempt of each user who entered the funnel, and the earliest among ties."""

    users: IntArray
    depth: IntArray  # the number of steps completed
    times: IntArray  # (n_steps, n_users); NEVER for steps not reached
    last_event: IntArray
    is_open: BoolArray  # whether any of the user's attempts can continue at the log's end
    censoring_time: IntArray  # time observed since the attempt's start, or NEVER if uncensored

    def select_users(self, mask: BoolArray) -> Attempts:
        return Attempts._make(array[..., mask] for array in self)

    def concatenate_with(self, other: Attempts) -> Attempts:
        """Append another partition's attempts. User and event indices stay partition-local."""
        return Attempts._make(
            np.concatenate(arrays, axis=-1) for arrays in zip(self, other, strict=True)
        )


@dataclass(frozen=True, eq=False)
class Funnel:
    """Funnel steps matched to the events of a log."""

    log: EventLog
    steps: tuple[Step, ...]
    runs: EventRuns
    rule: FunnelRule
    is_session_scoped: bool
    owners: IntArray | None  # each run's user or session; None if equal to the run's index
    events: IntArray | None  # the log index of each event in `runs`; None if they are the same

    def count_users(self) -> IntArray:
        """Count the users who reach each step."""
        depth = self._reduce_max_by_user(compute_depths(self.runs, self.rule)[0])
        return np.array([np.count_nonzero(depth > step) for step in range(self.rule.n_steps)])

    def count_by_period(self, edges: IntArray) -> IntArray:
        """Count users who enter and who complete, by the period in which the attempt starts."""
        if len(edges) < 2:
            return np.zeros((2, 0), np.int64)
        return count_conversions_by_period(
            self.runs, self.rule, self._run_users.astype(np.int64), edges
        )

    def find_attempts(self) -> Attempts:
        log = self.log
        depth, latest_starts = compute_depths(self.runs, self.rule)
        users = self._run_users
        best_depth = self._reduce_max_by_user(depth)[users]
        is_open = (depth > 0) & (best_depth < self.rule.n_steps) & self._can_continue(latest_starts)
        best_runs = np.flatnonzero((depth > 0) & (depth == best_depth))
        times, last_events = find_best_attempts(self.runs, self.rule, best_runs, depth)
        if self.is_session_scoped or self.owners is not None:
            by_start = np.lexsort((times[0], users[best_runs]))
            earliest = by_start[np.diff(users[best_runs][by_start], prepend=-1) > 0]
            best_runs = best_runs[earliest]
            times = times[:, earliest]
            last_events = last_events[earliest]
        censoring_time = np.where(is_open[best_runs], log.logged_end - times[0], NEVER)
        censoring_time[censoring_time >= self.rule.window] = NEVER
        return Attempts(
            users[best_runs],
            depth[best_runs],
            times,
            last_events if self.events is None else self.events[last_events],
            self._reduce_max_by_user(is_open)[users[best_runs]],
            censoring_time,
        )

    def has_done_last_step(self) -> BoolArray:
        """Return a mask of the users who ever did the last step, within an attempt or not."""
        is_last = (self.runs.step_masks >> self.rule.n_steps - 1).astype(np.bool_)
        return self._reduce_max_by_user(
            np.logical_or.reduceat(is_last[self.runs.codes], self.runs.offsets[:-1])
        )

    @cached_property
    def _run_users(self) -> IntArray:
        owners = np.arange(len(self.runs.offsets) - 1) if self.owners is None else self.owners
        if not self.is_session_scoped:
            return owners
        return np.repeat(np.arange(len(self.log.users)), self.log.sessions_per_user)[owners]

    def _reduce_max_by_user(self, by_run: NDArray[Any]) -> NDArray[Any]:
        """Return the maximum of `by_run` over each user's runs."""
        if self.owners is None and not self.is_session_scoped:
            return by_run
        maxima = np.zeros(len(self.log.users), by_run.dtype)
        positive_runs = np.flatnonzero(by_run > 0)
        np.maximum.at(maxima, self._run_users[positive_runs], by_run[positive_runs])
        return maxima

    def _can_continue(self, latest_starts: IntArray) -> BoolArray:
        log = self.log
        if not self.is_session_scoped:
            return log.logged_end - latest_starts < self.rule.window
        ends = log.session_offsets[1:]
        is_open = np.append(log.opens_user, True)[ends] & (
            log.logged_end - log.logged_times[ends - 1] < log.session_gap
        )
        return is_open if self.owners is None else is_open[self.owners]


def parse_window(within: str) -> int:
    return (
        NEVER
        if within.strip().lower() in (SESSION_WINDOW, "visit")
        else parse_duration(within, "window")
    )


def build_funnel(
    log: EventLog,
    steps: Sequence[Step],
    within: str = DEFAULT_WINDOW,
    same: str | None = None,
    since: str | None = None,
    until: str | None = None,
    groups: pd.Index | None = None,
) -> Funnel:
    """Match `steps` to `log`. `same` names a property that an attempt's events must share."""
    if not 2 <= len(steps) <= MAX_FUNNEL_STEPS:
        raise InputError(
            f"A funnel has from 2 to {MAX_FUNNEL_STEPS} steps; got {len(steps)}.", "step"
        )
    window = parse_window(within)
    codes, step_masks = match_events_to_steps(log, steps, groups)
    rule = FunnelRule(
        len(steps),
        window,
        -NEVER if since is None else parse_time_setting(since, log.zone, "The first start"),
        NEVER
        if until is None
        else parse_time_setting(until, log.zone, "The last start", inclusive=True),
        not log.ties_spread,
    )
    is_session_scoped = window == NEVER
    offsets = log.session_offsets if is_session_scoped else log.user_offsets
    runs = EventRuns(offsets, codes, step_masks, log.logged_times)
    owners = None
    events = None
    if same is not None:
        items = (
            get_item_codes(log)
            if same == get_item_column(log)
            else encode_property(log, same).codes
        )
        events = np.flatnonzero((step_masks[codes] != 0) & (items >= 0))
        matched_steps = np.bitwise_or.reduce(step_masks[codes[events]])
        for index in (index for index in range(len(steps)) if not matched_steps >> index & 1):
            raise InputError(f"No event of step {index + 1} has a value of “{same}”.", "same")
        owners = (log.session_codes if is_session_scoped else log.user_codes)[events]
        keys = owners.astype(np.int64) * (int(items.max()) + 1) + items[events]
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        events = events[order]
        owners = owners[order][starts]
        runs = EventRuns(
            np.append(starts, len(events)), codes[events], step_masks, runs.times[events]
        )
    return Funnel(log, tuple(steps), _to_read_only(runs), rule, is_session_scoped, owners, events)


def _to_read_only(runs: EventRuns) -> EventRuns:
    """Return read-only views, since numba compiles separately for writable arrays."""
    views = [array.view() for array in runs]
    for view in views:
        view.setflags(write=False)
    return EventRuns(*views)
