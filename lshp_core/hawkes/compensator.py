"""The compensator: the integral term of the likelihood, as each parameter's exposure."""

import math
from typing import NamedTuple

import numpy as np

from lshp_core.hawkes.event_arrays import EventArrays
from lshp_core.runtime.jit import FloatArray, kernel, run_in_parallel, split_by_work
from lshp_core.text.durations import MODEL_UNIT


class Exposure(NamedTuple):
    """T, E_A and E_B: the expected number of events per unit of each parameter."""

    base: float
    session: FloatArray  # by source action
    habit: FloatArray


def compute_observed_time(event_arrays: EventArrays) -> float:
    """Return T, the sum of all users' observation periods, in model units."""
    starts = event_arrays.times[event_arrays.user_offsets[:-1]]
    return float(((event_arrays.ends - starts) / MODEL_UNIT).sum())


def compute_exposure(event_arrays: EventArrays, beta_m: float, beta_s: float | None) -> Exposure:
    """Compute the exposure. `beta_s` is None for a model without habit."""
    rates = beta_m / MODEL_UNIT, (beta_s or 0.0) / MODEL_UNIT
    session, habit = sum(
        run_in_parallel(
            lambda users: _sum_decayed_mass(event_arrays, *rates, users.start, users.stop),
            split_by_work(event_arrays.user_offsets),
        ),
        np.zeros((2, event_arrays.n_actions)),
    )
    return Exposure(compute_observed_time(event_arrays), session / beta_m, habit / (beta_s or 1.0))


@kernel
def _sum_decayed_mass(
    event_arrays: EventArrays, short_rate: float, long_rate: float, first_user: int, stop_user: int
) -> FloatArray:
    """Sum, per action, the mass of each event's exponential kernel over its active interval.

    The result has shape (2, n_actions): the same-session kernel, then the habit kernel.
    `short_rate` and `long_rate` are per nanosecond.
    """
    decayed = np.zeros((2, event_arrays.n_actions))
    times = event_arrays.times
    for user in range(first_user, stop_user):
        end = limit = event_arrays.ends[user]
        is_session_end = True
        close_time = 0
        decay_after_close = 0.0
        for event in range(
            event_arrays.user_offsets[user + 1] - 1, event_arrays.user_offsets[user] - 1, -1
        ):
            time = times[event]
            action = event_arrays.actions[event]
            if is_session_end:
                close_time = time + min(event_arrays.session_timeout, limit - time)
                decay_after_close = -math.expm1(-long_rate * (end - close_time))
            decayed[0, action] -= math.expm1(-short_rate * (close_time - time))
            if decay_after_close > 0:
                decayed[1, action] += math.exp(-long_rate * (close_time - time)) * decay_after_close
            is_session_end = event_arrays.opens_session[event]
            limit = time
    return decayed
