"""Scores from a window of recent events, of one user or of all users."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.numerics.csr import CsrMatrix, allocate_csr, trim_csr
from lshp_core.prediction.queries import Queries, QueryArrays
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, inner_kernel, kernel
from lshp_core.text.durations import DAY, HOUR

HISTORY_WINDOW = 300
_BANDWIDTH_HOURS = 1.5
_TIME_OF_DAY_WEIGHTS = np.exp(
    -0.5 * (np.minimum(np.arange(97), 96 - np.arange(97)) / 4 / _BANDWIDTH_HOURS) ** 2
)
_TIME_OF_DAY_WEIGHTS[_TIME_OF_DAY_WEIGHTS < 0.01] = 0


def compute_time_of_day_scores(queries: Queries) -> CsrMatrix:
    """Score the user's past actions by a Gaussian kernel on their time of day relative to `now`."""
    out, entry_of_action = _allocate_output(
        queries, np.minimum(queries.stop - queries.start, HISTORY_WINDOW)
    )
    _fill_time_of_day_scores(queries.arrays, _TIME_OF_DAY_WEIGHTS, out, entry_of_action)
    return trim_csr(out)


def compute_user_transition_scores(queries: Queries) -> CsrMatrix:
    """Score the actions that followed the last action in this user's history, with decay."""
    out, entry_of_action = _allocate_output(
        queries, np.minimum(queries.stop - queries.start, HISTORY_WINDOW)
    )
    _fill_user_transition_scores(queries.arrays, out, entry_of_action)
    return trim_csr(out)


class ActionTimes(NamedTuple):
    """The sorted event times of each action, in CSR layout."""

    offsets: IntArray
    times: IntArray


@dataclass(frozen=True, eq=False)
class EventStream:
    """The events of many users, sorted by time."""

    times: IntArray
    actions: IntArray

    @cached_property
    def action_times(self) -> ActionTimes:
        offsets = np.append(0, np.cumsum(np.bincount(self.actions)))
        return ActionTimes(offsets, self.times[np.argsort(self.actions, kind="stable")])

    @classmethod
    def from_log(cls, log: EventLog, order: IntArray, is_counted: BoolArray) -> Self:
        events = order[is_counted[order]]
        return cls(log.times[events], log.action_codes[events])

    def remove_events(self, subset: EventStream) -> EventStream:
        candidates = np.flatnonzero(np.isin(self.times, subset.times))
        candidate_index = _build_event_index(self.times[candidates], self.actions[candidates])
        removed = candidates[candidate_index.isin(_build_event_index(subset.times, subset.actions))]
        return EventStream(np.delete(self.times, removed), np.delete(self.actions, removed))

    def count_earlier_events(self, queries: Queries) -> IntArray:
        """Count the events strictly before each query's `now`."""
        return np.searchsorted(self.times, queries.now)

    def compute_trend_scores(self, queries: Queries, stops: IntArray, window: int) -> CsrMatrix:
        """Score the actions of the `window` events before `stops`, with weights decaying to e⁻³."""
        out, entry_of_action = _allocate_output(queries, np.full(len(queries), window))
        _fill_trend_scores(self.actions, stops, window, out, entry_of_action)
        return trim_csr(out)


def _build_event_index(times: IntArray, actions: IntArray) -> pd.MultiIndex:
    """Index events by time, action and occurrence number, so that duplicates are distinct."""
    occurrence = pd.Series(times).groupby([times, actions]).cumcount()
    return pd.MultiIndex.from_arrays([times, actions, occurrence])


def _allocate_output(queries: Queries, sizes: IntArray) -> tuple[CsrMatrix, IntArray]:
    n_actions = len(queries.log.actions)
    return allocate_csr(len(queries), int(np.minimum(sizes, n_actions).sum())), np.full(
        n_actions, -1
    )


@inner_kernel
def _add_entry(
    out: CsrMatrix,
    entry_of_action: IntArray,
    row_start: int,
    n_entries: int,
    action: int,
    weight: float,
) -> int:
    """Add `weight` for `action` to the row at `row_start`, and return the new `n_entries`.

    `entry_of_action`, shape (n_actions,), holds the index in `out` of each action's latest entry.
    """
    if entry_of_action[action] >= row_start:
        out.values[entry_of_action[action]] += weight
        return n_entries
    entry_of_action[action] = n_entries
    out.indices[n_entries] = action
    out.values[n_entries] = weight
    return n_entries + 1


@kernel
def _fill_time_of_day_scores(
    queries: QueryArrays, time_of_day_weights: FloatArray, out: CsrMatrix, entry_of_action: IntArray
) -> None:
    """Fill one row per query. `time_of_day_weights`, shape (97,), is by quarter-hour offset."""
    n_entries = 0
    for query, stop in enumerate(queries.stop):
        row_start = n_entries
        decay = 1.0
        for event in range(stop - 1, max(queries.start[query], stop - HISTORY_WINDOW) - 1, -1):
            age = queries.now[query] - queries.times[event]
            weight = decay * time_of_day_weights[(age % DAY + HOUR // 8) // (HOUR // 4)]
            if weight > 0 and age > 6 * HOUR:
                n_entries = _add_entry(
                    out, entry_of_action, row_start, n_entries, queries.actions[event], weight
                )
            decay *= 0.99
        out.offsets[query + 1] = n_entries


@kernel
def _fill_user_transition_scores(
    queries: QueryArrays, out: CsrMatrix, entry_of_action: IntArray
) -> None:
    n_entries = 0
    for query, stop in enumerate(queries.stop):
        row_start = n_entries
        weight = 1.0
        for event in range(stop - 2, max(queries.start[query], stop - HISTORY_WINDOW) - 1, -1):
            if queries.actions[event] == queries.actions[stop - 1]:
                n_entries = _add_entry(
                    out, entry_of_action, row_start, n_entries, queries.actions[event + 1], weight
                )
                weight *= 0.9
        out.offsets[query + 1] = n_entries


@kernel
def _fill_trend_scores(
    actions: IntArray, stops: IntArray, window: int, out: CsrMatrix, entry_of_action: IntArray
) -> None:
    """Fill one row per query. `actions` has shape (n_events,), and `stops` (n_queries,)."""
    n_entries = 0
    decay = math.exp(-3 / window)
    for query, stop in enumerate(stops):
        row_start = n_entries
        weight = 1.0
        if query and stop == stops[query - 1]:  # common when all users are forecast at once
            for entry in range(out.offsets[query - 1], out.offsets[query]):
                index = np.uint64(n_entries)
                out.indices[index] = out.indices[entry]
                out.values[index] = out.values[entry]
                n_entries += 1
        else:
            for event in range(stop - 1, max(stop - 1 - window, -1), -1):
                n_entries = _add_entry(
                    out, entry_of_action, row_start, n_entries, actions[event], weight
                )
                weight *= decay
        out.offsets[query + 1] = n_entries
