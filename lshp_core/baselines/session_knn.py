"""VSTAN's kernel: a k-nearest-neighbour search over sessions, with weighted voting."""

import math
from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.numerics.csr import CsrMatrix, select_kth_largest
from lshp_core.prediction.queries import QueryArrays
from lshp_core.runtime.jit import FloatArray, IntArray, inner_kernel
from lshp_core.text.durations import DAY

MAX_SESSION_EVENTS = 6  # of the current session
MAX_SESSIONS_PER_ACTION = 150  # candidate training sessions for each of those events
MAX_HISTORY_EVENTS = 200  # of the user's earlier sessions
MAX_VOTE_DISTANCE = 8  # in steps on either side of the shared action


class VstanHyperparameters(NamedTuple):
    position: float = 1.0  # λ1
    age_days: float = 100.0  # λ2
    distance: float = 1.0  # λ3
    anchor: float = 0.5  # λ4
    idf: float = 0.1  # λ5
    neighbours: float = 100.0  # k
    padding: float = 2.0  # a shorter session is padded with the user's latest actions
    own_boost: float = 2.0
    backward: float = 0.2  # the weight of a neighbour's events up to the shared action
    reminder: float = 0.1  # the bonus for the user's own recent actions


class SessionIndex(NamedTuple):
    """An inverted index from each action to its training sessions, sorted by end time."""

    actions: IntArray
    offsets: IntArray  # (n_actions + 1,): offsets into `postings`
    postings: IntArray
    ends: IntArray  # per posting: the session's end time
    idf: FloatArray
    n_sessions: int


# The columns of a posting, and of a row of `user_sessions`. The shared event is the action's first
# or last occurrence in the session.
_FIRST, _STOP, _SHARED, _SESSION = range(4)


def index_sessions(log: EventLog, anchor_first: bool) -> SessionIndex:
    offsets = log.session_offsets
    n_actions = len(log.actions)
    ends = log.times[offsets[1:] - 1]
    # Sessions are numbered by end time, so that a query's candidates are adjacent in memory.
    end_order = np.argsort(ends, kind="stable")
    session = np.argsort(end_order)[log.session_codes]
    order = np.argsort(log.action_codes * np.int64(len(ends)) + session, kind="stable")
    changes = (np.diff(log.action_codes[order]) != 0) | (np.diff(session[order]) != 0)
    shared = order[np.append(True, changes) if anchor_first else np.append(changes, True)]
    posting_sessions = log.session_codes[shared]
    return SessionIndex(
        log.action_codes,
        np.append(0, np.cumsum(np.bincount(log.action_codes[shared], minlength=n_actions))),
        np.stack(
            [offsets[posting_sessions], offsets[posting_sessions + 1], shared, session[shared]],
            axis=1,
            dtype=np.int32,
        ),
        ends[posting_sessions],
        np.log(np.maximum(log.n_sessions / np.maximum(log.events_per_action, 1), 1)),
        log.n_sessions,
    )


class DecayWeights(NamedTuple):
    """Weights per posting and per step, precomputed from the hyperparameters."""

    age_decay: FloatArray  # per posting: the previous posting's age weight relative to its own
    length_norm: FloatArray  # per posting: 1 / sqrt(session length)
    by_position: FloatArray
    by_anchor: FloatArray
    by_distance: FloatArray

    @classmethod
    def from_hyperparameters(
        cls, sessions: SessionIndex, hyper: VstanHyperparameters
    ) -> DecayWeights:
        pauses = np.maximum(np.diff(sessions.ends, prepend=sessions.ends[:1]), 0)
        return cls(
            np.exp(pauses / -(DAY * hyper.age_days)),
            1 / np.sqrt(sessions.postings[:, _STOP] - sessions.postings[:, _FIRST]),
            np.exp(-np.arange(MAX_SESSION_EVENTS) / hyper.position),
            np.exp(-np.arange(MAX_SESSION_EVENTS) / hyper.anchor),
            np.exp(-np.arange(MAX_VOTE_DISTANCE + 1) / hyper.distance),
        )


class _ScratchBuffers(NamedTuple):
    """Preallocated buffers, so that `_fill_votes` needs no allocation or reference counting."""

    posting: IntArray  # this and the next four: per candidate
    lag: IntArray  # steps since the shared action in the query
    similarity: FloatArray
    scratch: FloatArray
    user_sessions: IntArray
    slot: IntArray  # per session
    action_lag: IntArray  # this and the next two: per action
    votes: FloatArray
    last_voter: IntArray


def compute_votes(
    queries: QueryArrays,
    session_start: IntArray,
    sessions: SessionIndex,
    hyper: VstanHyperparameters,
    weights: DecayWeights,
    out: CsrMatrix,
    n_actions: int,
) -> None:
    max_candidates = MAX_SESSION_EVENTS * MAX_SESSIONS_PER_ACTION + MAX_HISTORY_EVENTS + 1
    buffers = _ScratchBuffers(
        np.empty(max_candidates, np.uint32),
        np.empty(max_candidates, np.uint32),
        np.empty(max_candidates),
        np.empty(max_candidates),
        np.empty((max_candidates, 4), np.int32),
        np.zeros(sessions.n_sessions, np.uint16),
        np.full(n_actions, -1),
        np.zeros(n_actions),
        np.full(n_actions, -1),
    )
    _fill_votes(queries, session_start, sessions, hyper, weights, out, buffers)


@inner_kernel
def _fill_votes(
    queries: QueryArrays,
    session_start: IntArray,
    sessions: SessionIndex,
    hyper: VstanHyperparameters,
    weights: DecayWeights,
    out: CsrMatrix,
    buffers: _ScratchBuffers,
) -> None:
    """Write each query's votes per action to `out`. `session_start` has shape (n_queries,)."""
    similarity = buffers.similarity
    action_lag = buffers.action_lag
    n_entries = 0
    n_voters = 0
    for query, stop in enumerate(queries.stop):
        first = max(
            min(session_start[query], stop - round(hyper.padding)),
            stop - MAX_SESSION_EVENTS,
            queries.start[query],
        )
        for event in range(first, stop):
            action_lag[queries.actions[event]] = stop - 1 - event
        now = queries.times[max(stop - 1, 0)]
        n_training = 0
        for event in range(stop - 1, first - 1, -1):
            action = queries.actions[event]
            lag = stop - 1 - event
            if action_lag[action] == lag and action < len(sessions.idf):
                n_training = _add_training_sessions(
                    sessions, action, lag, now, hyper, weights, buffers, n_training
                )
        for index in range(n_training):
            buffers.slot[np.uint32(sessions.postings[buffers.posting[index], _SESSION])] = 0
        history_range = (
            max(queries.start[query], session_start[query] - MAX_HISTORY_EVENTS),
            session_start[query],
        )
        count = _add_user_sessions(queries, history_range, now, hyper, weights, buffers, n_training)
        for event in range(first, stop):
            action_lag[queries.actions[event]] = -1

        n_remaining = round(hyper.neighbours)
        row_start = n_entries
        threshold = select_kth_largest(similarity[:count], n_remaining, buffers.scratch)
        for index in range(count):
            weight = similarity[index] * weights.by_anchor[buffers.lag[index]]
            if similarity[index] >= threshold and weight > 1e-250 and n_remaining:
                n_remaining -= 1
                n_voters += 1
                actions = sessions.actions if index < n_training else queries.actions
                session = (
                    sessions.postings[buffers.posting[index]]
                    if index < n_training
                    else buffers.user_sessions[index]
                )
                n_entries = _add_session_votes(
                    actions,
                    session,
                    weight,
                    hyper,
                    weights,
                    n_voters,
                    buffers,
                    out.indices,
                    n_entries,
                )
        for entry in range(row_start, n_entries):
            voted_action = out.indices[entry]
            idf = sessions.idf[voted_action] if voted_action < len(sessions.idf) else 0.0
            out.values[entry] = buffers.votes[voted_action] * (1 + hyper.idf * idf)
            buffers.votes[voted_action] = 0.0
        out.offsets[query + 1] = n_entries


@inner_kernel
def _add_training_sessions(
    sessions: SessionIndex,
    action: int,
    lag: int,
    now: int,
    hyper: VstanHyperparameters,
    weights: DecayWeights,
    buffers: _ScratchBuffers,
    count: int,
) -> int:
    """Add the latest training sessions with `action` that ended by `now`; return `count`."""
    first = low = sessions.offsets[action]
    high = sessions.offsets[action + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sessions.ends[middle] <= now else (low, middle)
    if low == first:
        return count
    age = (now - sessions.ends[low - 1]) / DAY
    weight = weights.by_position[lag] * math.exp(-age / hyper.age_days)
    for step in range(min(low - first, MAX_SESSIONS_PER_ACTION)):
        posting = np.uint32(low - 1 - step)
        new_index = np.uint32(count)
        session = np.uint32(sessions.postings[posting, _SESSION])
        # Write unconditionally, which is cheaper than a mispredicted branch. Slots are 1-based.
        buffers.posting[new_index] = posting
        buffers.lag[new_index] = lag
        buffers.similarity[new_index] = 0.0
        slot = buffers.slot[session]
        count += slot == 0
        buffers.slot[session] = new_slot = count if slot == 0 else slot
        buffers.similarity[np.uint32(new_slot - 1)] += weight * weights.length_norm[posting]
        weight *= weights.age_decay[posting]
    return count


@inner_kernel
def _add_user_sessions(
    queries: QueryArrays,
    events: tuple[int, int],
    now: int,
    hyper: VstanHyperparameters,
    weights: DecayWeights,
    buffers: _ScratchBuffers,
    count: int,
) -> int:
    """Add the user's sessions in `events` that share an action; return the new `count`."""
    first, stop = events
    matched_lags = 0  # a bit mask, with one bit per lag
    total = 0.0
    for event in range(stop - 1, first - 1, -1):
        lag = buffers.action_lag[queries.actions[event]]
        if lag >= 0 and not matched_lags >> lag & 1:
            if not matched_lags or lag < buffers.lag[count]:
                buffers.user_sessions[count, _SHARED] = event
                buffers.lag[count] = lag
            matched_lags = matched_lags | 1 << lag
            total = total + weights.by_position[lag]
        if queries.opens_session[event] or event == first:
            if matched_lags:
                buffers.user_sessions[count, _FIRST] = event
                buffers.user_sessions[count, _STOP] = stop
                decay = math.exp((queries.times[stop - 1] - now) / DAY / hyper.age_days)
                buffers.similarity[count] = (
                    total * hyper.own_boost * decay / math.sqrt(stop - event)
                )
                count += 1
            stop = event
            matched_lags = 0
            total = 0.0
    return count


@inner_kernel
def _add_session_votes(
    actions: IntArray,
    session: IntArray,
    weight: float,
    hyper: VstanHyperparameters,
    weights: DecayWeights,
    voter: int,
    buffers: _ScratchBuffers,
    voted_actions: IntArray,
    n_entries: int,
) -> int:
    """Add one vote per action of `session`, weighted by its nearest event to the shared one."""
    shared = session[_SHARED]
    votes = buffers.votes
    first, stop = (
        max(session[_FIRST], shared - MAX_VOTE_DISTANCE),
        min(session[_STOP], shared + MAX_VOTE_DISTANCE + 1),
    )
    n_symmetric = min(shared - first, stop - 1 - shared)  # steps with an event on both sides
    for iteration in range(stop - first):
        is_symmetric = iteration <= 2 * n_symmetric
        step = (iteration + 1) // 2 if is_symmetric else iteration - n_symmetric
        is_ahead = iteration % 2 == 1 if is_symmetric else shared - first == n_symmetric
        action = np.uint32(actions[np.uint32(shared + (step if is_ahead else -step))])
        distance_weight = weights.by_distance[np.uint32(step - is_ahead)] * (
            1.0 if is_ahead else hyper.backward
        )
        if votes[action] == 0:
            voted_actions[n_entries] = action
            n_entries += 1
        votes[action] += weight * distance_weight * (buffers.last_voter[action] != voter)
        buffers.last_voter[action] = voter
    return n_entries
