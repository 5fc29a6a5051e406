"""Simulation of logs from a Hawkes model, by Ogata's thinning algorithm."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes import decay_state
from lshp_core.hawkes.decay_state import (
    DecayState,
    advance_time,
    close_session,
    get_habit_count,
    record_event,
    start_user,
)
from lshp_core.hawkes.parameters import Parameters
from lshp_core.hawkes.settings import PAPER, FitSettings
from lshp_core.numerics.csr import CsrMatrix, to_csr_matrix
from lshp_core.reading.reader import read_log
from lshp_core.reading.settings import DEFAULT_GAP, MAX_EVENTS
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import FloatArray, IntArray, inner_kernel, kernel
from lshp_core.text.durations import DAY, MODEL_UNIT, parse_duration

_START_TIME = pd.Timestamp("2025-01-01").value


class Process(NamedTuple):
    """A model's weights, in the layout that sampling needs."""

    base: FloatArray  # cumulative
    links: CsrMatrix  # by source
    out_weight: FloatArray  # by source
    habit: FloatArray
    session_gap: int


def build_process(weights: Parameters, session_gap: int) -> Process:
    by_source = sparse.csr_array(weights.links)
    return Process(
        np.cumsum(weights.base),
        to_csr_matrix(by_source),
        by_source.sum(axis=1),
        weights.habit,
        session_gap,
    )


def simulate(
    mu: ArrayLike,
    A: ArrayLike | sparse.sparray,
    B: ArrayLike,
    *,
    beta_m: float = PAPER.beta_m,
    beta_s: float = PAPER.beta_s,
    users: int = 1000,
    days: float = 30,
    session_gap: str = DEFAULT_GAP,
    actions: list[str] | None = None,
    seed: int = 0,
) -> EventLog:
    """Simulate a log from LSHP.

    Each user arrives with one base event, in the first half of the period.

    Args:
        mu: Each action's base rate, per 30 minutes.
        A: The link weights, indexed [source, target].
        B: Each action's habit weight.
        beta_m, beta_s: The decay rates, as for `LSHP`.
        users, days: The number of users, and the length of the period.
        session_gap: The inactivity timeout that ends a session.
        actions: The action names. By default they are numbered.
        seed: The random seed.

    Returns:
        The simulated `EventLog`.
    """
    settings = FitSettings(beta_m, beta_s, seed=seed)
    weights = Parameters(
        np.array(mu, float),
        sparse.csc_array(A, dtype=float),
        np.array(B, float),
    )
    n = weights.base.size
    names = pd.Index(actions if actions is not None else _build_numbered_names("action ", n))
    if (weights.base.shape, weights.links.shape, weights.habit.shape, len(names)) != (
        (n,),
        (n, n),
        (n,),
        n,
    ):
        raise InputError(
            "mu, B and actions must have one entry for each action, and A must be square; got "
            f"mu {weights.base.shape}, A {weights.links.shape}, B {weights.habit.shape} "
            f"and {len(names)} actions."
        )
    values = np.concatenate([weights.base, weights.links.data, weights.habit])
    if not (np.isfinite(values).all() and (values >= 0).all() and weights.base.any()):
        raise InputError("mu, A and B must be finite and not negative, and some mu positive.")
    if not (1 <= users <= MAX_EVENTS and 0 < days <= 36_500):
        raise InputError(
            f"users must be from 1 to {MAX_EVENTS:,}, and days positive and at most 36,500; "
            f"got users={users}, days={days}."
        )

    rng = np.random.default_rng(settings.seed)
    end = _START_TIME + round(days * DAY)
    arrivals = rng.integers(_START_TIME, (_START_TIME + end) // 2, users, endpoint=True)
    process = build_process(weights, parse_duration(session_gap, "session gap"))
    state = decay_state.create_decay_state(n, float(beta_m), float(beta_s))
    counts, codes, times = draw_users(process, state, arrivals, end, rng, MAX_EVENTS)
    if len(times) == MAX_EVENTS:
        raise InputError(
            f"The simulation passed {MAX_EVENTS:,} events. Ask for fewer users or days, or check "
            "that an event leads to less than one more on average."
        )
    frame = {
        "user": pd.Categorical.from_codes(
            np.repeat(np.arange(users), counts), _build_numbered_names("u", users)
        ),
        "action": pd.Categorical.from_codes(codes, names),
        "time": times.view("datetime64[ns]"),
    }
    return read_log(pd.DataFrame(frame), session_gap=session_gap, end=pd.Timestamp(end))


def generate_random_weights(n_actions: int, seed: int = 0) -> Parameters:
    """Return a stable model at the paper's β, with three links from each action.

    A user starts a session every few days.
    """
    if not 1 <= n_actions <= 200_000:
        raise InputError(f"Simulate 1 to 200,000 actions; got {n_actions}.")
    rng = np.random.default_rng(FitSettings(seed=seed).seed)
    popularity = rng.permutation(1 / np.arange(3, n_actions + 3))
    sources = np.repeat(np.arange(n_actions), 3)
    follow_ons = 0.55 * rng.dirichlet(np.ones(3), n_actions).ravel()
    links = (follow_ons * PAPER.beta_m, (sources, rng.integers(n_actions, size=len(sources))))
    return Parameters(
        0.01 * popularity / popularity.sum(),
        sparse.csc_array(links, shape=(n_actions, n_actions)),
        rng.uniform(0.05, 0.35, n_actions) * PAPER.beta_s,
    )


def _build_numbered_names(prefix: str, n: int) -> pd.Index:
    return prefix + pd.Index(np.arange(1, n + 1)).astype(str).str.zfill(len(str(n)))


def draw_users(
    process: Process,
    state: DecayState,
    arrivals: IntArray,
    end: int,
    rng: np.random.Generator,
    max_events: int,
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the event count per user, and all actions and times, up to `max_events`."""
    counts = np.zeros(len(arrivals), np.int64)
    # Memory pages that are never written are not committed.
    codes = np.empty(max_events, np.int32)
    times = np.empty(max_events, np.int64)
    total = _draw_users(process, state, arrivals, end, rng, counts, codes, times)
    return counts, codes[:total].copy(), times[:total].copy()


@kernel
def _draw_users(
    process: Process,
    state: DecayState,
    arrivals: IntArray,
    end: int,
    rng: np.random.Generator,
    counts: IntArray,
    codes: IntArray,
    times: IntArray,
) -> int:
    total = 0
    for user, arrival in enumerate(arrivals):
        start_user(state)
        advance_time(state, arrival)
        action = _find_base_action(process, rng.random() * process.base[-1])
        while action >= 0 and total < len(times):
            record_event(state, action)
            codes[total] = action
            times[total] = state.cursor[0].now
            counts[user] += 1
            total += 1
            action = draw_next_event(process, state, end, rng)
    return total


@kernel
def draw_next_event(process: Process, state: DecayState, end: int, rng: np.random.Generator) -> int:
    """Advance `state` to the next event, and return its action, or -1 if it is after `end`."""
    cursor = state.cursor[0]
    is_open = True
    close_time = cursor.now + min(process.session_gap, end - cursor.now)
    while True:
        # The current rate is an upper bound until the session closes and its events start to count
        # as habit.
        bound = _scan_rates(process, state, np.inf)[0]
        wait = 1 + rng.exponential() / bound * MODEL_UNIT
        if wait > (close_time if is_open else end) - cursor.now:
            if not is_open:
                return -1
            advance_time(state, close_time)
            close_session(state)
            is_open = False
            continue
        advance_time(state, cursor.now + int(wait))
        action = _scan_rates(process, state, rng.random() * bound)[1]
        if action >= 0:
            return action


@inner_kernel
def _find_base_action(process: Process, threshold: float) -> int:
    """Return the first action whose cumulative base rate exceeds `threshold`."""
    low = 0
    high = len(process.base) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if process.base[middle] <= threshold else (low, middle)
    return low


@inner_kernel
def _scan_rates(process: Process, state: DecayState, threshold: float) -> tuple[float, Any]:
    """Accumulate rates until the sum exceeds `threshold`.

    Return the sum and the action at which it does so, or the total rate and -1.
    """
    total = process.base[-1]
    cursor = state.cursor[0]
    if threshold < total:
        return total, _find_base_action(process, threshold)
    for index in range(cursor.n_recent):
        source = state.recent_actions[index]
        count = state.traces[source].recent
        if threshold >= total + count * process.out_weight[source]:
            total += count * process.out_weight[source]
            continue
        for link in range(process.links.offsets[source], process.links.offsets[source + 1]):
            total += count * process.links.values[link]
            if threshold < total:
                return total, np.int64(process.links.indices[link])
    for index in range(cursor.n_known):
        action = state.known_actions[index]
        total += process.habit[action] * get_habit_count(state, action)
        if threshold < total:
            return total, np.int64(action)
    return total, -1
