"""The recursion for one user's exponentially decayed counts.

Call `start_user`. Then, for each timestamp, call `advance_time`, read the counts, and call
`record_event` for its events. Reading before recording prevents tied events from exciting each
other.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lshp_core.runtime.jit import IntArray, inner_kernel
from lshp_core.text.durations import MODEL_UNIT

# An action is dropped after this many time constants, when under 1e-17 of its effect remains.
_HORIZON_TIME_CONSTANTS = 40

# np.record exposes the fields as attributes when the JIT is disabled too.
_TRACE = np.dtype(
    (
        np.record,
        [
            ("recent", "f8"),  # the count in this session, decayed at β_m to `now`
            ("seen_at", "i8"),
            ("earlier", "f8"),  # the count in earlier sessions, decayed at β_s to `decayed_to`
            ("pending", "f8"),  # likewise for `session`; added to `earlier` when that closes
            ("decayed_to", "i8"),
            ("session", "i8"),  # 0 until the user has done the action
        ],
    )
)
_CURSOR = np.dtype(
    (np.record, [("now", "i8"), ("session", "i8"), ("n_recent", "i8"), ("n_known", "i8")])
)


class DecayState(NamedTuple):
    short_rate: float  # β_m and β_s per nanosecond
    long_rate: float
    horizon: int
    traces: NDArray[Any]  # shape (n_actions,), dtype _TRACE
    recent_actions: IntArray  # the first `n_recent`: this session's actions within the horizon
    known_actions: IntArray  # the first `n_known`: all of the user's actions so far
    cursor: NDArray[Any]


def compute_horizon(beta_m: float) -> int:
    """Return the age in nanoseconds at which an action is dropped from its session's counts."""
    return int(min(_HORIZON_TIME_CONSTANTS * MODEL_UNIT / beta_m, np.iinfo(np.int64).max // 2))


def create_decay_state(n_actions: int, beta_m: float, beta_s: float) -> DecayState:
    return DecayState(
        beta_m / MODEL_UNIT,
        beta_s / MODEL_UNIT,
        compute_horizon(beta_m),
        np.zeros(n_actions, _TRACE),
        np.empty(n_actions, np.uint32),
        np.empty(n_actions, np.uint32),
        np.zeros(1, _CURSOR),
    )


@inner_kernel
def start_user(state: DecayState) -> None:
    close_session(state)
    cursor = state.cursor[0]
    for index in range(cursor.n_known):
        state.traces[state.known_actions[index]].session = 0
    cursor.n_known = 0


@inner_kernel
def close_session(state: DecayState) -> None:
    cursor = state.cursor[0]
    for index in range(cursor.n_recent):
        state.traces[state.recent_actions[index]].recent = 0.0
    cursor.n_recent = 0
    cursor.session += 1


@inner_kernel
def advance_time(state: DecayState, time: int) -> None:
    cursor = state.cursor[0]
    if cursor.n_recent:
        decay = math.exp(-state.short_rate * (time - cursor.now))
        n_retained = 0
        for index in range(cursor.n_recent):
            action = state.recent_actions[index]
            trace = state.traces[action]
            if time - trace.seen_at > state.horizon:
                trace.recent = 0.0
            else:
                trace.recent *= decay
                state.recent_actions[n_retained] = action
                n_retained += 1
        cursor.n_recent = n_retained
    cursor.now = time


@inner_kernel
def get_habit_count(state: DecayState, action: int) -> float:
    """Return the decayed count of `action` in earlier sessions, updating its trace."""
    cursor = state.cursor[0]
    trace = state.traces[action]
    if trace.session == 0:
        return 0.0
    if trace.session != cursor.session:
        trace.earlier += trace.pending
        trace.pending = 0.0
        trace.session = cursor.session
    if trace.decayed_to != cursor.now and state.long_rate > 0:
        decay = math.exp(-state.long_rate * (cursor.now - trace.decayed_to))
        trace.earlier *= decay
        trace.pending *= decay
        trace.decayed_to = cursor.now
    return float(trace.earlier)


@inner_kernel
def record_event(state: DecayState, action: int) -> None:
    cursor = state.cursor[0]
    trace = state.traces[action]
    if trace.session == 0:
        state.known_actions[cursor.n_known] = action
        cursor.n_known += 1
        trace.earlier = trace.pending = 0.0
        trace.session, trace.decayed_to = cursor.session, cursor.now
    else:
        get_habit_count(state, action)  # decays the trace to `now`
    trace.pending += 1.0
    if trace.recent == 0:
        state.recent_actions[cursor.n_recent] = action
        cursor.n_recent += 1
    trace.recent += 1.0
    trace.seen_at = cursor.now
