"""Prediction queries, which are prefixes of user histories, and the events to predict."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import BoolArray, IntArray

# A block holds at most about BLOCK_SIZE queries and _BLOCK_ENTRIES history entries.
BLOCK_SIZE = 1024
_BLOCK_ENTRIES = 1_000_000
# Queries are sampled so that their `entry_counts` sum to at most this.
MAX_ENTRIES = 100_000_000
_RUN_LENGTH = 256


class QueryArrays(NamedTuple):
    """`Queries` for kernels. The first three arrays are per event, and the others per query."""

    actions: IntArray
    times: IntArray
    opens_session: BoolArray
    start: IntArray
    stop: IntArray
    now: IntArray
    is_session_closed: BoolArray


@dataclass(frozen=True, eq=False)
class Queries:
    """History prefixes: each query sees the events `start:stop` of the log, and none later.

    The log's actions begin with the predictor's (`EventLog.with_actions`). Queries are in log
    order. If a user has several, each `now` is at most the time of the next event.
    """

    log: EventLog
    users: IntArray
    stop: IntArray
    now: IntArray  # the next event's time if `time_known`, else a lower bound on it
    is_session_closed: BoolArray  # whether the user's last session has timed out by `now`
    time_known: bool

    @classmethod
    def from_next_events(cls, log: EventLog, events: IntArray) -> Self:
        """Build queries with known times for `events`, each the first at its timestamp."""
        users = log.user_codes[events].astype(np.int64)
        return cls(log, users, events, log.times[events], log.opens_session[events], True)

    @classmethod
    def from_last_events(
        cls, log: EventLog, events: IntArray, now: int | IntArray | None = None
    ) -> Self:
        """Build queries for what follows `events`, each the last at its timestamp.

        Each query is made at `now` if that is given and later, and otherwise at the event's time.
        """
        last_times = log.times[events]
        times = last_times if now is None else np.maximum(last_times, now)
        users = log.user_codes[events].astype(np.int64)
        return cls(log, users, events + 1, times, times - last_times > log.session_gap, False)

    @classmethod
    def as_of(cls, log: EventLog, now: int) -> Self:
        """Build one query for each user who has an event at or before `now`."""
        counts = np.add.reduceat(log.times <= now, log.user_offsets[:-1], dtype=np.int64)
        return cls.from_last_events(log, (log.user_offsets[:-1] + counts - 1)[counts > 0], now)

    def with_unknown_time(self) -> Self:
        """Set `now` to the last event's time, or to the log's start if the history is empty."""
        now = np.where(self.stop > self.start, self.last_time, self.log.start)
        return replace(
            self, now=now, is_session_closed=np.zeros(len(self), np.bool_), time_known=False
        )

    def __len__(self) -> int:
        return len(self.stop)

    def __getitem__(self, selection: slice | IntArray | BoolArray) -> Self:
        return replace(
            self,
            users=self.users[selection],
            stop=self.stop[selection],
            now=self.now[selection],
            is_session_closed=self.is_session_closed[selection],
        )

    def split_blocks(self, block_size: int = BLOCK_SIZE) -> list[slice]:
        """Split the queries into slices of bounded length and bounded total `entry_counts`."""
        costs = np.clip(self.entry_counts, _BLOCK_ENTRIES // block_size, _BLOCK_ENTRIES // 32)
        block_ids = (np.cumsum(costs) - costs) // (_BLOCK_ENTRIES // block_size * block_size)
        boundaries = [0, *(np.flatnonzero(np.diff(block_ids)) + 1).tolist(), len(self)]
        return [slice(*bounds) for bounds in pairwise(boundaries)]

    def get_sample_fraction(self, max_queries: int, max_entries: int = MAX_ENTRIES) -> float:
        """Return the largest fraction of the queries within `max_queries` and `max_entries`."""
        return min(
            max_queries / max(len(self), 1), max_entries / max(int(self.entry_counts.sum()), 1), 1.0
        )

    @cached_property
    def entry_counts(self) -> IntArray:
        """An upper bound on the number of distinct actions in each history."""
        return np.minimum(self.stop - self.start, len(self.log.actions))

    @cached_property
    def start(self) -> IntArray:
        return self.log.user_offsets[self.users]

    @cached_property
    def last_time(self) -> IntArray:
        """The time of each history's last event, or `now` if the history is empty."""
        return np.where(self.stop > self.start, self.log.times[self.stop - 1], self.now)

    @cached_property
    def session_start(self) -> IntArray:
        """The index of the first event of each history's last session."""
        offsets = self.log.session_offsets
        return np.maximum(
            offsets[np.maximum(np.searchsorted(offsets, self.stop) - 1, 0)], self.start
        )

    @cached_property
    def arrays(self) -> QueryArrays:
        log = self.log
        return QueryArrays(
            log.action_codes,
            log.times,
            log.opens_session,
            self.start,
            self.stop,
            self.now,
            self.is_session_closed,
        )

    def get_latest_events(self, n: int) -> tuple[IntArray, BoolArray]:
        """Return the last `n` event indices, newest first, and a mask of those that exist."""
        events = self.stop[:, None] - np.arange(1, n + 1)
        return np.maximum(events, 0), events >= self.start[:, None]


@dataclass(frozen=True, eq=False)
class Cases:
    """Events to predict. A user's events with the same timestamp share a query."""

    queries: Queries
    offsets: IntArray  # query q has the cases offsets[q]:offsets[q + 1]
    events: IntArray

    @classmethod
    def from_mask(cls, log: EventLog, event_mask: BoolArray) -> Self:
        """Build cases from `event_mask`, which selects all or none of each group of tied events."""
        events = np.flatnonzero(event_mask)
        first_cases = np.flatnonzero(log.gaps[events] != 0)
        return cls(
            Queries.from_next_events(log, events[first_cases]),
            np.append(first_cases, len(events)),
            events,
        )

    def __len__(self) -> int:
        return len(self.events)

    def get_block(self, query_slice: slice) -> Cases:
        offsets = self.offsets[query_slice.start : query_slice.stop + 1]
        return Cases(
            self.queries[query_slice], offsets - offsets[0], self.events[offsets[0] : offsets[-1]]
        )

    def sample_evenly(self, max_queries: int) -> Cases:
        """Return at most `max_queries` evenly spaced queries, with their cases."""
        fraction = self.queries.get_sample_fraction(max_queries, MAX_ENTRIES // 10)
        if fraction == 1:
            return self
        query_mask = np.zeros(len(self.queries), np.bool_)
        query_mask[
            np.linspace(0, len(query_mask) - 1, round(fraction * len(query_mask))).astype(np.int64)
        ] = True
        return self.select_queries(query_mask)

    def sample_query_runs(self, max_queries: int, rng: np.random.Generator) -> BoolArray:
        """Return a non-empty mask of about `max_queries` queries, in random consecutive runs."""
        users = self.queries.users
        index_in_user = np.arange(len(users)) - np.searchsorted(users, users)
        run_ids = np.cumsum(index_in_user % _RUN_LENGTH == 0) - 1
        draws = rng.random(run_ids[-1] + 1)
        return (draws <= max(self.queries.get_sample_fraction(max_queries), draws.min()))[run_ids]

    def select_queries(self, query_mask: BoolArray) -> Cases:
        """Return the queries in `query_mask`, with their cases."""
        offsets = np.append(0, np.cumsum(np.diff(self.offsets)[query_mask]))
        return Cases(self.queries[query_mask], offsets, self.events[query_mask[self.query_of_case]])

    def with_unknown_time(self) -> Self:
        return replace(self, queries=self.queries.with_unknown_time())

    @cached_property
    def actions(self) -> IntArray:
        return self.queries.log.action_codes[self.events]

    @cached_property
    def query_of_case(self) -> IntArray:
        return np.repeat(np.arange(len(self.queries)), np.diff(self.offsets))
