"""The gating network of a mixture of experts, which weights the experts for each query."""

from typing import NamedTuple

import numpy as np

from lshp_core.numerics.csr import compute_row_maxima, sum_rows
from lshp_core.plus.experts import ExpertContext
from lshp_core.prediction import mlp
from lshp_core.prediction.protocol import Mixture
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.prediction.temporal_features import to_log_seconds
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, kernel
from lshp_core.runtime.progress import Progress
from lshp_core.text.durations import MINUTE

PERFORMANCE_WINDOW = 16  # timestamps over which each expert's accuracy on a user is averaged
_DECAY_WEIGHTS = 0.85 ** np.arange(PERFORMANCE_WINDOW)
_GAP_KNOTS = to_log_seconds(MINUTE * np.array([1 / 20, 1 / 4, 1, 5, 30, 300, 3000, 30_000]))
_SCHEDULE = mlp.TrainingSchedule(width=40, epochs=6, max_steps=2000)


class ExpertOutputs(NamedTuple):
    """The experts' scores for some queries, each normalised to sum to one. Popularity is last."""

    mixture: Mixture
    confidence: FloatArray  # each expert's top probability, then log1p of each one's total

    @classmethod
    def from_context(cls, context: ExpertContext, names: list[str]) -> ExpertOutputs:
        components = [context[name] for name in names]
        totals, maxima = (
            np.array([reduce_rows(component) for component in components]).T
            for reduce_rows in (sum_rows, compute_row_maxima)
        )
        scales = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 1e-100)
        weights = np.column_stack([scales, np.ones(len(scales))])
        return cls(
            Mixture(components, weights),
            np.hstack([maxima * scales, np.log1p(totals, dtype=np.float32)], dtype=np.float32),
        )

    @property
    def is_active(self) -> BoolArray:
        return self.mixture.weights > 0

    def compute_likelihoods(self, popularity: FloatArray, cases: Cases) -> FloatArray:
        """Return each expert's probability of the true action, shape (n_cases, n_experts)."""
        return self.mixture.compute_terms(popularity, cases.query_of_case, cases.actions).astype(
            np.float32, "C"
        )


def compute_recent_performance(
    likelihoods: FloatArray, past_cases: Cases, queries: Queries
) -> FloatArray:
    """Average each expert's share of the likelihood over the last `past_cases` of each query."""
    shares = likelihoods[past_cases.offsets[:-1]] + 1e-12
    shares /= shares.sum(axis=1, keepdims=True)
    first, stop = (
        np.searchsorted(past_cases.queries.stop, events) for events in (queries.start, queries.stop)
    )
    return _compute_decayed_means(shares, first, stop, _DECAY_WEIGHTS)


def compute_gate_features(
    outputs: ExpertOutputs, performance: FloatArray, temporal_features: FloatArray, queries: Queries
) -> FloatArray:
    has_gap = queries.time_known | queries.is_session_closed
    gap = to_log_seconds(queries.now - queries.last_time)[:, None]
    gap_basis = np.exp(-((gap - _GAP_KNOTS).astype(np.float32) ** 2) / 2) * has_gap[:, None]
    flags = np.column_stack(
        [np.full(len(queries), queries.time_known), queries.is_session_closed, gap / 10]
    )
    return np.hstack(
        [outputs.confidence, performance, temporal_features, gap_basis, flags], dtype=np.float32
    )


def compute_mixture_weights(
    gate: mlp.Network, features: FloatArray, is_active: BoolArray
) -> FloatArray:
    """Return the softmax of the gate's outputs over the active experts."""
    scores = np.where(is_active, gate(features).astype(float), -np.inf)
    weights = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30)) * is_active
    return weights / weights.sum(axis=1, keepdims=True)


def train_gate(
    features: FloatArray,
    is_active: BoolArray,
    likelihoods: FloatArray,
    seed: int,
    progress: Progress,
) -> mlp.Network:
    """Train the gate to maximise the mixture's log-likelihood of the true actions."""
    return mlp.train_network(
        features,
        lambda scores, rows: _compute_gradient(scores, is_active, likelihoods, rows),
        np.zeros(likelihoods.shape[1]),
        _SCHEDULE,
        seed,
        progress,
    )


def _compute_gradient(
    scores: FloatArray, is_active: BoolArray, likelihoods: FloatArray, rows: IntArray
) -> FloatArray:
    return _subtract_posterior_from_prior(
        np.exp(np.clip(scores, -30, 30)), is_active, likelihoods, rows
    )


@kernel
def _subtract_posterior_from_prior(
    odds: FloatArray, is_active: BoolArray, likelihoods: FloatArray, rows: IntArray
) -> FloatArray:
    """Overwrite `odds` with the gradient of the negative log-likelihood by the gate's outputs.

    `odds` has shape (len(rows), n_experts), and `is_active` and `likelihoods` (n_cases, n_experts).
    """
    for index, row in enumerate(rows):
        total = mixture_total = 0.0
        for k in range(odds.shape[1]):
            odds[index, k] *= is_active[row, k]
            total += odds[index, k]
            mixture_total += odds[index, k] * likelihoods[row, k]
        for k in range(odds.shape[1]):
            odds[index, k] *= 1 / total - likelihoods[row, k] / mixture_total
    return odds


@kernel
def _compute_decayed_means(
    shares: FloatArray, first: IntArray, stop: IntArray, decay_weights: FloatArray
) -> FloatArray:
    """Return the square roots of decayed means of `shares[first:stop]`, shrunk towards zero.

    The square root separates small shares. `shares` has shape (n_past, n_experts), `first` and
    `stop` (n_queries,), and the result (n_queries, n_experts).
    """
    means = np.zeros((len(stop), shares.shape[1]), np.float32)
    for query in range(len(stop)):
        total = 1.0
        for lag in range(min(stop[query] - first[query], len(decay_weights))):
            total += decay_weights[lag]
            for k in range(shares.shape[1]):
                means[query, k] += np.float32(decay_weights[lag]) * shares[stop[query] - 1 - lag, k]
        for k in range(shares.shape[1]):
            means[query, k] = np.sqrt(means[query, k] / total)
    return means
