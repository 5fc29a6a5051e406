"""Robinson's partialling-out estimator, applied jointly to all actions. See docs/goal.md."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.goals.nuisance_models import NuisancePredictions
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.stats.quantiles import find_weighted_median
from lshp_core.text.durations import DAY

_BLOCK_SIZE = 16_384
_EVENTS_PER_PERIOD = 150
_MAX_PERIODS = 1000


class Effects(NamedTuple):
    """Each action's effect relative to the median of the actions that users take instead."""

    size: FloatArray
    error: FloatArray  # standard error, clustered by user
    reference_action: IntArray  # the action with over half of the reference weight, or -1


def estimate_effects(
    predictions: NuisancePredictions,
    actions: IntArray,
    reached: BoolArray,
    users: IntArray,
    strata: list[IntArray],
) -> Effects:
    """Regress the outcome residual on the treatment residuals, with a sandwich covariance.

    `users` holds sorted codes that start at 0. Events are compared only within each of `strata`.
    `predictions.actions` is overwritten.
    """
    n_events, n_actions = predictions.actions.shape
    treatment_residuals = np.negative(predictions.actions, out=predictions.actions)
    treatment_residuals[np.arange(n_events), actions] += 1
    # Recalibrate the out-of-fold predictions, which shrinks those of an overfitted network.
    centered_predictions = predictions.goal - predictions.goal.mean()
    calibrated_predictions = reached.mean() + centered_predictions * np.clip(
        centered_predictions
        @ reached
        / np.maximum(centered_predictions @ centered_predictions, 1e-12),
        0,
        1.5,
    )
    outcome_residuals = (reached - calibrated_predictions).astype(np.float32)
    for codes in strata:
        _subtract_stratum_means(codes, treatment_residuals, outcome_residuals[:, None])
    blocks = (
        treatment_residuals[start : start + _BLOCK_SIZE]
        for start in range(0, n_events, _BLOCK_SIZE)
    )
    gram = np.sum([block.T @ block for block in blocks], axis=0, dtype=float)
    # Treatment residuals sum to zero, so effects are identified only up to a constant. The constant
    # term added to `gram` fixes it.
    gram_inverse = np.linalg.inv(gram + gram.trace() / n_actions**2 + 1e-3 * np.eye(n_actions))
    coefficients = gram_inverse @ (outcome_residuals @ treatment_residuals)
    regression_residuals = outcome_residuals - treatment_residuals @ coefficients.astype(np.float32)
    scores = (
        sparse.csr_array((regression_residuals, (users, np.arange(n_events)))) @ treatment_residuals
    )
    # Floor the variance, which is underestimated if an action's few users all missed the goal.
    bernoulli_variance = np.clip(calibrated_predictions, 0, 1) * (
        1 - np.clip(calibrated_predictions, 0, 1)
    )
    variance_floor = np.bincount(actions, bernoulli_variance, n_actions) / np.maximum(
        np.bincount(actions, minlength=n_actions), 1
    )
    meat = (scores.T @ scores).astype(float)
    meat += np.diag(np.maximum(variance_floor * gram.diagonal() - meat.diagonal(), 0))
    covariance = gram_inverse @ meat @ gram_inverse
    # Two actions are substitutes to the extent that their residuals covary negatively.
    substitution_weights = (
        (np.maximum(-gram, 0) + 1e-9)
        * (np.bincount(actions, minlength=n_actions) > 0)
        * (1 - np.eye(n_actions))
    )
    reference_weights = np.array(
        [
            _compute_reference_weights(coefficients, covariance, weights)
            for weights in substitution_weights
        ]
    )
    contrast = np.eye(n_actions) - reference_weights
    error = np.sqrt(np.maximum(np.einsum("ij,jk,ik->i", contrast, covariance, contrast), 0))
    return Effects(
        contrast @ coefficients,
        error,
        np.where(reference_weights.max(axis=1) > 0.5, reference_weights.argmax(axis=1), -1),
    )


def assign_time_strata(times: IntArray) -> IntArray:
    """Assign `times` to short periods, to remove confounding by date, such as by holidays."""
    n_periods = min(len(times) // _EVENTS_PER_PERIOD + 1, _MAX_PERIODS)
    days, sizes = np.unique(times // DAY, return_counts=True)
    busy_day_starts = DAY * days[sizes >= _EVENTS_PER_PERIOD / 2]
    edges = np.unique(
        [
            *np.quantile(times, np.arange(1, n_periods) / n_periods),
            *busy_day_starts,
            *busy_day_starts + DAY,
        ]
    )
    return np.searchsorted(edges, times, "right")


def _subtract_stratum_means(codes: IntArray, *columns: FloatArray) -> None:
    weights = (1 / np.bincount(codes)[codes]).astype(np.float32)
    averaging = sparse.csc_array((weights, codes, np.arange(len(codes) + 1)))
    for values in columns:
        means = averaging @ values
        for start in range(0, len(codes), _BLOCK_SIZE):
            values[start : start + _BLOCK_SIZE] -= means[codes[start : start + _BLOCK_SIZE]]


def _compute_reference_weights(
    coefficients: FloatArray, covariance: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return normalized `weights` of the median action and those indistinguishable from it."""
    median = find_weighted_median(coefficients, weights)
    difference_variance = (
        covariance.diagonal() + covariance[median, median] - 2 * covariance[median]
    )
    weights = weights * (
        (coefficients - coefficients[median]) ** 2 <= 2 * difference_variance + 1e-12
    )
    return weights / weights.sum()
