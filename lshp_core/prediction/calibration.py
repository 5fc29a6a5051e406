"""Calibration of next-action probabilities for idle users.

An idle user's next session may be far in the future, when preferences have changed and new actions
exist.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from lshp_core.events.event_log import EventLog
from lshp_core.prediction.protocol import MixturePredictor
from lshp_core.prediction.queries import Queries
from lshp_core.prediction.ranking import select_top_actions
from lshp_core.runtime.jit import FloatArray, IntArray
from lshp_core.text.durations import DAY

_CUTOFF_QUANTILES = (0.55, 0.7, 0.8, 0.9)
_MAX_USERS_PER_CUTOFF = 600
_PRIOR_PRECISION = np.array([1.0, 4.0, 25.0])
_NEWTON_STEPS = 25


class ProbabilityCalibrator(NamedTuple):
    """A logistic correction of the top action's probability, given its value and the idle time."""

    weights: FloatArray

    def compute_factors(self, queries: Queries, top_probability: FloatArray) -> FloatArray:
        """Return a factor of at most 1 per query, which multiplies all of its probabilities.

        The removed probability mass represents outcomes that the model cannot predict.
        """
        top_probability = top_probability.clip(1e-6, 1 - 1e-6)
        calibrated = scipy.special.expit(
            scipy.special.logit(top_probability)
            + np.einsum("qk,k", _compute_features(queries, top_probability), self.weights)
        )
        return np.where(queries.is_session_closed, np.minimum(calibrated / top_probability, 1), 1)


def select_returning_users(queries: Queries) -> Queries:
    return queries[queries.stop < queries.log.user_offsets[queries.users + 1]]


def compute_hit_fraction(queries: Queries, predicted_actions: IntArray) -> FloatArray:
    """Return the fraction of the events at each query's next timestamp that match the prediction.

    Every query must have a next event.
    """
    log = queries.log
    timestamp_offsets = np.append(np.flatnonzero(log.gaps != 0), len(log))
    sizes = (
        timestamp_offsets[np.searchsorted(timestamp_offsets, queries.stop, "right")] - queries.stop
    )
    query = np.repeat(np.arange(len(queries)), sizes)
    events = queries.stop[query] + np.arange(len(query)) - (np.cumsum(sizes) - sizes)[query]
    return (
        np.bincount(query, log.action_codes[events] == predicted_actions[query], len(queries))
        / sizes
    )


def fit_calibrator(
    log: EventLog, build_predictor_at: Callable[[int], MixturePredictor], seed: int
) -> ProbabilityCalibrator:
    """Fit an L2-regularised logistic regression to earlier forecasts, by Newton's method.

    `build_predictor_at(time)` returns the predictor built from the events up to `time`.
    """

    def build_cutoff_rows(time: int) -> FloatArray:
        queries = select_returning_users(Queries.as_of(log, time))
        queries = queries[queries.is_session_closed]
        fraction = queries.get_sample_fraction(_MAX_USERS_PER_CUTOFF, 500_000)
        queries = queries[np.random.default_rng(seed).random(len(queries)) < fraction]
        if not len(queries) or not (log.has_history & (log.times <= time)).any():
            return np.empty((0, 5))
        predictor = build_predictor_at(time)
        top_actions, probabilities = select_top_actions(
            predictor.score(queries), predictor.background, 1
        )
        top_probability = probabilities[:, 0].clip(1e-6, 1 - 1e-6)
        return np.column_stack(
            [
                scipy.special.logit(top_probability),
                compute_hit_fraction(queries, top_actions[:, 0]),
                _compute_features(queries, top_probability),
            ]
        )

    cutoffs = np.unique(np.quantile(log.times, _CUTOFF_QUANTILES, method="lower")).tolist()
    rows = np.vstack([build_cutoff_rows(time) for time in cutoffs])
    offsets = rows[:, 0]
    hit_fractions = rows[:, 1]
    inputs = rows[:, 2:]
    weights = np.zeros(3)
    for _ in range(_NEWTON_STEPS):
        probabilities = scipy.special.expit(offsets + inputs @ weights)
        gradient = inputs.T @ (probabilities - hit_fractions) + _PRIOR_PRECISION * weights
        hessian = inputs.T * (probabilities * (1 - probabilities)) @ inputs + np.diag(
            _PRIOR_PRECISION
        )
        weights = weights - np.linalg.solve(hessian, gradient).clip(-0.5, 0.5)
    return ProbabilityCalibrator(weights)


def _compute_features(queries: Queries, top_probability: FloatArray) -> FloatArray:
    log_idle_days = np.log1p((queries.now - queries.last_time) / DAY)
    return np.column_stack(
        [np.ones(len(top_probability)), scipy.special.logit(top_probability) + 1, log_idle_days - 1]
    )
