"""Goodness-of-fit checks: time rescaling, session lengths, gaps and the branching ratio."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes import decay_state
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.predictor import HawkesPredictor
from lshp_core.hawkes.simulation import build_process, draw_users
from lshp_core.prediction.queries import Queries
from lshp_core.runtime.jit import FloatArray, IntArray, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.text.durations import MODEL_UNIT

SAMPLE_EVENTS = 100_000
_SESSION_LENGTH_BINS = {"1": 1, "2": 2, "3–4": 3, "5–8": 5, "9–16": 9, "17–32": 17, "33+": 33}
_MAX_SIMULATION_FACTOR = 5  # simulated events per real event


class Diagnostics(NamedTuple):
    rescaling: pd.DataFrame  # expected, observed
    sessions: pd.DataFrame  # length, real, simulated: shares of sessions
    gaps: pd.DataFrame  # gap, real, simulated: empirical CDFs
    branching_ratio: float
    readings: dict[str, str]  # keys: rescaling, sessions, gaps, branching


def diagnose(log: EventLog, fit: Fit, progress: Progress = ignore_progress) -> Diagnostics:
    """Check the goodness of fit, on a random sample of users if the log is large.

    Args:
        log: The event log, from `read_log`.
        fit: The `fit_` of a model fitted on `log`.
        progress: Called with a fraction and a message. It may raise `Cancelled` to stop.

    Returns:
        The tables `rescaling`, `sessions` and `gaps`, the `branching_ratio`, and `readings`, which
        summarises each as text.
    """
    sample = _sample_log(log, fit.settings.seed)
    progress(0, "Checking the fit")
    levels = np.linspace(0, 1, 101)
    residuals = np.sort(compute_rescaled_waits(sample, fit, progress))
    observed = np.searchsorted(residuals, levels, "right") / max(len(residuals), 1)
    distance = np.abs(observed - levels).max()
    progress(0.6, "Simulating")
    real = sample.gaps
    simulated, is_truncated = _simulate_gaps(sample, fit)

    session_lengths = [
        np.diff(np.flatnonzero(np.append((gaps < 0) | (gaps > log.session_gap), True)))
        for gaps in (real, simulated)
    ]
    shares = [
        np.histogram(lengths, [*_SESSION_LENGTH_BINS.values(), np.inf])[0] / len(lengths)
        for lengths in session_lengths
    ]
    waits = [
        np.sort(gaps[gaps > 0]) if (gaps > 0).any() else np.array([log.end - log.start])
        for gaps in (real, simulated)
    ]
    grid = np.geomspace(waits[0][len(waits[0]) // 200], waits[0][-1] + 1, 80)
    cdfs = [np.searchsorted(values, grid, "right") / len(values) for values in waits]
    ratio, mean_offspring = compute_branching_ratio(fit, log.session_gap)
    stability = (
        "so every chain of events dies out."
        if ratio < 1
        else (
            "so some actions would feed themselves without end: read the "
            "links, but do not extrapolate far."
        )
    )
    excess_distance = max(distance - 1.36 / np.sqrt(len(residuals) or 1), 0)  # 95% KS band
    length_distance = np.abs(np.cumsum(shares[0] - shares[1])).max()
    wait_distance = np.abs(cdfs[0] - cdfs[1]).max()
    medians = [log.format_duration(np.median(values)) for values in waits]
    truncation_note = ", which ran away and was stopped" if is_truncated else ""
    sample_note = (
        f" The checks use a sample of {len(sample):,} events." if len(sample) < len(log) else ""
    )
    readings = {
        "rescaling": (
            f"The waits fit {_describe_distance(excess_distance)}: they are at most "
            f"{distance * 100:.0f} points from the line."
        ),
        "sessions": (
            f"Session lengths match {_describe_distance(length_distance)}: "
            f"{session_lengths[0].mean():.1f} events on average, "
            f"against {session_lengths[1].mean():.1f} in a simulation "
            f"of the model{truncation_note}."
        ),
        "gaps": (
            f"Gaps match {_describe_distance(wait_distance)}: the median is {medians[0]}, "
            f"against {medians[1]} simulated."
        ),
        "branching": (
            f"In the model, an event brings {mean_offspring:.2f} more on average, if only by "
            f"keeping the session going. The branching ratio is {ratio:.2f}, {stability}{sample_note}"
        ),
    }
    return Diagnostics(
        pd.DataFrame({"expected": levels, "observed": observed}),
        pd.DataFrame(
            {"length": list(_SESSION_LENGTH_BINS), "real": shares[0], "simulated": shares[1]}
        ),
        pd.DataFrame({"gap": grid, "real": cdfs[0], "simulated": cdfs[1]}),
        ratio,
        readings,
    )


def _sample_log(log: EventLog, seed: int) -> EventLog:
    """Sample users, and truncate the sample in time if their histories are very long."""
    sample = log.sample_log(SAMPLE_EVENTS, seed, min_users=10)
    fraction = Queries.from_next_events(sample, np.arange(len(sample))).get_sample_fraction(
        SAMPLE_EVENTS
    )
    if fraction == 1:
        return sample
    # A truncated history also has fewer distinct actions, so the cost falls faster than the event
    # count.
    cutoff = np.quantile(
        sample.times, min(fraction**0.7, SAMPLE_EVENTS / len(sample)), method="lower"
    )
    end = max(int(cutoff), sample.start + 1)
    return replace(sample.select_events(sample.times <= end), end=end)


def compute_rescaled_waits(
    log: EventLog, fit: Fit, progress: Progress = ignore_progress
) -> FloatArray:
    """Return the model's CDF at each wait, conditional on the wait ending within `log`.

    By the time-rescaling theorem, these values are uniform if the model is correct.
    """
    predictor = HawkesPredictor(fit.settings, fit.hyper, fit.weights)
    events = log.later_timestamp_starts
    queries = Queries.from_next_events(log, events).with_unknown_time()
    delays = np.column_stack([log.gaps[events], log.end - queries.now]).astype(float)
    log_survivals = run_in_parallel(
        lambda block: predictor.compute_log_survival(queries[block], delays[block]),
        queries.split_blocks(),
        progress,
    )
    cdf_at_wait, cdf_at_end = np.expm1(np.vstack(log_survivals)).T
    return cdf_at_wait / cdf_at_end


def compute_branching_ratio(fit: Fit, session_gap: int) -> tuple[float, float]:
    """Return the spectral radius of the offspring matrix, and the mean offspring per event.

    The matrix holds the expected follow-ons of an isolated event.
    """
    (beta_m, beta_s, _), (_, links, habit) = fit.hyper, fit.weights
    session_duration = session_gap / MODEL_UNIT if fit.settings.sessions else np.inf
    habit_offspring = habit * np.exp(-beta_s * session_duration) / beta_s
    offspring = sparse.csr_array(
        links * (-np.expm1(-beta_m * session_duration) / beta_m)
        + sparse.diags_array(habit_offspring)
    )
    # Power iteration on I + G, which converges even where links form a pure cycle.
    vector = np.ones(len(habit))
    eigenvalue = 1.0
    for _ in range(500):
        vector = vector + offspring @ vector
        eigenvalue = vector.max()
        vector /= eigenvalue
    mean_offspring = np.average(offspring.sum(axis=1), weights=fit.events_per_action)
    return float(eigenvalue - 1), float(mean_offspring)


def _simulate_gaps(log: EventLog, fit: Fit) -> tuple[IntArray, bool]:
    """Simulate users with the arrival times of `log`.

    Return their gaps, in the format of `EventLog.gaps`, and whether the event limit was reached.
    """
    rng = np.random.default_rng(fit.settings.seed)
    max_events = _MAX_SIMULATION_FACTOR * len(log) + 1000
    state = decay_state.create_decay_state(len(log.actions), fit.hyper.beta_m, fit.hyper.beta_s)
    arrivals = rng.permutation(log.times[log.user_offsets[:-1]])
    counts, _, times = draw_users(
        build_process(fit.weights, log.session_gap), state, arrivals, log.end, rng, max_events
    )
    gaps = np.diff(times, prepend=times[0])
    gaps[(np.cumsum(counts) - counts)[counts > 0]] = -1
    return gaps, len(times) == max_events


def _describe_distance(distance: float) -> str:
    return "well" if distance < 0.05 else "roughly" if distance < 0.15 else "poorly"
