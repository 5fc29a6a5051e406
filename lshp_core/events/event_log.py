"""The immutable event log that every model reads."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.events.log_types import EVENTS
from lshp_core.numerics.index_ops import count_codes
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, IntArray, split_by_work
from lshp_core.text.durations import format_duration

if TYPE_CHECKING:
    from lshp_core.reading.provenance import Origin


@dataclass(frozen=True, eq=False, repr=False)
class EventLog:
    """Events sorted by user and time, stored as flat arrays. Create one with `read_log`."""

    users: pd.Index
    actions: pd.Index
    user_offsets: IntArray  # user u's events are user_offsets[u] to user_offsets[u + 1]
    action_codes: IntArray  # each event's index in `actions`
    times: IntArray  # nanoseconds since 1970
    opens_session: BoolArray
    session_gap: int
    end: int  # end of observation; a subset keeps the full log's value
    tick: int  # timestamp resolution, in nanoseconds
    rows: IntArray  # each event's row in the source table
    zone: str | None = None  # None if the source's times have no time zone
    ties_spread: bool = False
    kind: str = EVENTS
    origin: Origin | None = None

    def __post_init__(self) -> None:
        for array in (self.user_offsets, self.action_codes, self.times, self.opens_session):
            array.setflags(write=False)

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return (
            f"EventLog({len(self):,} events, {len(self.users):,} users, "
            f"{len(self.actions):,} actions, {self.n_sessions:,} sessions)"
        )

    @cached_property
    def session_offsets(self) -> IntArray:
        return np.append(np.flatnonzero(self.opens_session), len(self))

    @property
    def n_sessions(self) -> int:
        """The number of sessions."""
        return len(self.session_offsets) - 1

    @cached_property
    def session_codes(self) -> IntArray:
        return np.cumsum(self.opens_session, dtype=np.int32) - 1

    @property
    def session_start_times(self) -> IntArray:
        """The start time of each event's session."""
        return self.times[self.session_offsets[:-1]][self.session_codes]

    @cached_property
    def session_counts(self) -> sparse.csr_array:
        """Event counts of shape (n_sessions, n_actions)."""
        return self.count_actions_between(self.session_offsets)

    def count_actions_between(self, offsets: IntArray) -> sparse.csr_array:
        """Count each action in each range of events, offsets[i] to offsets[i + 1]."""
        offsets_int32 = offsets.astype(np.int32)  # otherwise SciPy upcasts the codes to int64
        entries = np.ones(len(self)), self.action_codes.copy(), offsets_int32
        counts = sparse.csr_array(entries, (len(offsets) - 1, len(self.actions)))
        counts.sum_duplicates()
        return counts

    @cached_property
    def opens_user(self) -> BoolArray:
        mask = np.zeros(len(self), np.bool_)
        mask[self.user_offsets[:-1]] = True
        mask.setflags(write=False)
        return mask

    @cached_property
    def user_codes(self) -> IntArray:
        return np.repeat(np.arange(len(self.users), dtype=np.int32), self.events_per_user)

    @cached_property
    def events_per_user(self) -> IntArray:
        return np.diff(self.user_offsets)

    @cached_property
    def sessions_per_user(self) -> IntArray:
        return np.diff(np.searchsorted(self.session_offsets, self.user_offsets))

    @cached_property
    def events_per_action(self) -> IntArray:
        return count_codes(self.action_codes, len(self.actions))

    @cached_property
    def counts(self) -> sparse.csr_array:
        """Event counts of shape (n_users, n_actions)."""
        shape = len(self.users), len(self.actions)
        return sparse.csr_array((np.ones(len(self)), (self.user_codes, self.action_codes)), shape)

    @cached_property
    def start(self) -> int:
        return int(self.times[self.user_offsets[:-1]].min())

    @cached_property
    def gaps(self) -> IntArray:
        """The time since the same user's previous event, or -1 for a user's first event."""
        gaps = np.diff(self.times, prepend=self.times[0])
        gaps[self.opens_user] = -1
        return gaps

    @cached_property
    def is_first_occurrence(self) -> BoolArray:
        """Mask of events whose action the user has not done at a strictly earlier time."""
        pairs = pd.factorize(
            self.user_codes.astype(np.int64) * len(self.actions) + self.action_codes
        )[0]
        # Codes follow order of appearance, so a first occurrence raises the running maximum.
        first_indices = np.flatnonzero(np.diff(np.maximum.accumulate(pairs), prepend=-1))
        return self.times == self.times[first_indices[pairs]]

    @cached_property
    def latest_first_occurrence(self) -> IntArray:
        """For each event, the index of the latest first occurrence at or before it."""
        return np.maximum.accumulate(np.arange(len(self)) * self.is_first_occurrence)

    @cached_property
    def later_timestamp_starts(self) -> IntArray:
        """The index of the first event at each of a user's timestamps except the first."""
        return np.flatnonzero(self.gaps > 0)

    @cached_property
    def local_times(self) -> IntArray:
        """`times` as wall-clock nanoseconds in the log's time zone."""
        return self.to_local_times(self.times)

    def to_local_times(self, times: IntArray) -> IntArray:
        if self.zone in (None, "UTC"):
            return times
        return self.to_timestamps(times).tz_localize(None).to_numpy().view(np.int64)

    @cached_property
    def has_ties(self) -> bool:
        return bool((self.gaps == 0).any())

    @cached_property
    def logged_times(self) -> IntArray:
        """The times as recorded in the source, before ties were interpolated."""
        return (
            self.times - (self.times - self.start) % self.tick if self.ties_spread else self.times
        )

    @cached_property
    def logged_end(self) -> int:
        """`end`, or the last logged time if `end` is the last event's interpolated time."""
        return int(self.logged_times.max()) if self.end == self.times.max() else self.end

    def is_below_resolution(self, duration: float) -> bool:
        """Return whether `duration` is under one tick and so reflects only tie interpolation."""
        return self.ties_spread and duration < self.tick

    def format_duration(self, duration: float) -> str:
        """Format a `duration` measured in this log, limited to the timestamp resolution."""
        if self.is_below_resolution(duration):
            return f"under {format_duration(self.tick)}"
        return format_duration(duration)

    @cached_property
    def has_history(self) -> BoolArray:
        """Mask of events later than their user's first timestamp."""
        return self.times > np.repeat(self.times[self.user_offsets[:-1]], self.events_per_user)

    @cached_property
    def digest(self) -> str:
        """A content hash, equal for two logs exactly when they are the same model input."""
        digest = hashlib.sha256(repr((self.session_gap, self.end)).encode())
        for names in (self.users, self.actions):
            digest.update(repr(names.tolist()).encode())
        for array in (self.user_offsets, self.action_codes, self.times, self.opens_session):
            digest.update(array.data)
        return digest.hexdigest()

    def to_timestamps(self, times: IntArray | list[int]) -> pd.DatetimeIndex:
        """Convert epoch nanoseconds to timestamps in the log's time zone."""
        timestamps = pd.DatetimeIndex(np.asarray(times, np.int64).view("datetime64[ns]"))
        return timestamps.tz_localize("UTC").tz_convert(self.zone) if self.zone else timestamps

    def get_user_code(self, user: object) -> int:
        code = int(self.users.get_loc(str(user))) if str(user) in self.users else -1
        if code < 0:
            raise InputError(f"The log has no user {str(user)!r}.")
        return code

    def sample_users(self, max_events: int, seed: int, min_users: int = 1) -> IntArray:
        """Return random user codes with at most `max_events` events, but at least `min_users`."""
        users = np.random.default_rng(seed).permutation(len(self.users))
        n_users = np.searchsorted(np.cumsum(self.events_per_user[users]), max_events, "right")
        return users[: max(int(n_users), min_users)]

    def sample_log(self, max_events: int, seed: int, min_users: int = 1) -> EventLog:
        """Return the log of `sample_users`, or `self` if it has at most `max_events` events."""
        if len(self) <= max_events:
            return self
        return self.select_users(np.sort(self.sample_users(max_events, seed, min_users)))

    def sample_with_mask(
        self, mask: BoolArray, max_events: int, seed: int
    ) -> tuple[EventLog, BoolArray]:
        """Return the result of `sample_log`, and the event `mask` restricted to that sample."""
        users = np.sort(self.sample_users(max_events, seed))
        return self.sample_log(max_events, seed), mask[np.isin(self.user_codes, users)]

    def iter_chunks(self, chunk_size: int = 250_000) -> Iterator[EventLog]:
        """Yield logs of complete users, about `chunk_size` events each, to bound memory use."""
        for users in split_by_work(self.user_offsets, chunk_size, max_ranges=len(self)):
            yield self.select_users(np.arange(users.start, users.stop))

    def select_users(self, codes: IntArray) -> EventLog:
        """Select a subset of users.

        Args:
            codes: Indices into `users`.

        Returns:
            A log of those users' events, with the same `actions` and `end` as this log.
        """
        counts = self.events_per_user[codes]
        offsets = np.append(0, np.cumsum(counts))
        events = np.repeat(self.user_offsets[codes] - offsets[:-1], counts) + np.arange(offsets[-1])
        return replace(
            self,
            users=self.users[codes],
            user_offsets=offsets,
            action_codes=self.action_codes[events],
            times=self.times[events],
            opens_session=self.opens_session[events],
            rows=self.rows[events],
        )

    def select_events(self, mask: BoolArray) -> EventLog:
        """Select the events in `mask`, which may truncate a session but not remove its start."""
        counts = np.add.reduceat(mask, self.user_offsets[:-1], dtype=np.int64)
        return replace(
            self,
            users=self.users[counts > 0],
            user_offsets=np.append(0, np.cumsum(counts[counts > 0])),
            action_codes=self.action_codes[mask],
            times=self.times[mask],
            opens_session=self.opens_session[mask],
            rows=self.rows[mask],
        )

    def truncate_at(self, time: int) -> EventLog:
        """Return the log as exported at `time`, without actions that first occur later."""
        return replace(self.select_events(self.times <= time), end=time).drop_unused_actions()

    def with_actions(self, vocabulary: pd.Index) -> EventLog:
        """Recode actions by their index in `vocabulary`, appending any that it lacks."""
        if self.actions is vocabulary:
            return self
        used_codes = np.flatnonzero(self.events_per_action)
        vocabulary_codes = vocabulary.get_indexer(self.actions[used_codes])
        unknown_codes = used_codes[vocabulary_codes < 0]
        codes = np.zeros(len(self.actions), np.int32)
        codes[used_codes] = vocabulary_codes
        codes[unknown_codes] = len(vocabulary) + np.arange(len(unknown_codes))
        actions = (
            vocabulary.append(self.actions[unknown_codes]) if len(unknown_codes) else vocabulary
        )
        return replace(self, actions=actions, action_codes=codes[self.action_codes])

    def to_anonymous(self) -> EventLog:
        """Return the log with user ids replaced by indices, and `origin` removed."""
        return replace(self, users=pd.RangeIndex(len(self.users)), origin=None)

    def shuffled(self, seed: int = 0, within_sessions: bool = False) -> EventLog:
        """Permute actions across events, keeping users and times, to remove all dependence.

        Args:
            seed: The seed of the permutation.
            within_sessions: Whether each action stays in its session.

        Returns:
            A new log.
        """
        order = np.random.default_rng(seed).permutation(len(self))
        if within_sessions:
            order = order[np.argsort(self.session_codes[order], kind="stable")]
        return replace(self, action_codes=self.action_codes[order])

    def drop_unused_actions(self) -> EventLog:
        """Remove the actions that have no events, and renumber the rest."""
        is_used = self.events_per_action > 0
        codes = np.cumsum(is_used, dtype=np.int32) - 1
        return replace(self, actions=self.actions[is_used], action_codes=codes[self.action_codes])

    def join_causes(self, causes: pd.DataFrame) -> pd.DataFrame:
        """Join events to `causes` on the `event` index, sorted by descending `share` per event."""
        table = self.to_frame().rename_axis("event").reset_index().merge(causes, on="event")
        return table.sort_values(["event", "share"], ascending=[True, False], ignore_index=True)

    def check_learnable(self) -> None:
        """Raise InputError unless at least one user has two distinct timestamps."""
        if not self.has_history.any():
            raise InputError(
                "No user has two distinct timestamps, so nothing in the log follows anything else. "
                "Check the user and time columns. If the rows are in the order in which things "
                "happened, read tied times in row order.",
                "ties",
            )

    def to_frame(self) -> pd.DataFrame:
        """Convert the log to a DataFrame.

        Returns:
            One row per event: `user`, `action`, `time` as logged, and `session`, numbered from 1
            for each user.
        """
        sessions = self.session_codes
        return pd.DataFrame(
            {
                "user": self.users[self.user_codes],
                "action": self.actions[self.action_codes],
                "time": self.to_timestamps(self.logged_times),
                "session": sessions - sessions[self.user_offsets[self.user_codes]] + 1,
            }
        )
