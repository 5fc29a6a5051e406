"""The second stage of LSHP+, which multiplies the odds of the mixture's top candidates.

The mixture can only add evidence. The reranker also models interactions, such as an action that is
both new and habitual.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from lshp_core.numerics.csr import CsrMatrix, allocate_csr, trim_csr
from lshp_core.plus import candidate_features
from lshp_core.plus.count_tables import Statistics
from lshp_core.plus.gating_network import ExpertOutputs
from lshp_core.prediction import mlp
from lshp_core.prediction.mlp import SharedRows
from lshp_core.prediction.protocol import Mixture, RerankingFactors
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.prediction.ranking import Scores, select_top_actions
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, kernel
from lshp_core.runtime.progress import Progress

CANDIDATE_COUNT = 20
_SCHEDULE = mlp.TrainingSchedule(width=80, epochs=8, max_steps=5000, learning_rate=0.006)
# Negatives at or above the first probability are all sampled; no rate is below the second value.
_ALWAYS_SAMPLED_PROBABILITY = 0.1
_MIN_SAMPLING_RATE = 0.04
_MAX_TIMESTAMP_WEIGHT = 8  # a timestamp counts as at most this many events
_PROBABILITY_EPSILON = 1e-6


class FirstStageOutput(NamedTuple):
    """Queries with their expert outputs and gate features."""

    statistics: Statistics
    queries: Queries
    outputs: ExpertOutputs
    gate_features: FloatArray

    def select_candidates(self, mixture: Mixture) -> tuple[Scores, IntArray, FloatArray]:
        scores = mixture.compute_scores(len(self.queries.log.actions))
        n_unseen = len(self.queries.log.actions) - len(self.statistics.popularity)
        return scores, *select_top_actions(
            scores, np.pad(self.statistics.popularity, (0, n_unseen)), CANDIDATE_COUNT
        )

    def compute_features(
        self, actions: IntArray, probabilities: FloatArray, query: IntArray, rank: IntArray
    ) -> SharedRows:
        """Compute the reranker's inputs for the candidates `actions[query, rank]`."""
        action = actions[query, rank]
        probability = probabilities[query, rank].clip(
            _PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON
        )
        expert_terms = self.outputs.mixture.compute_terms(self.statistics.popularity, query, action)
        rank_features = (
            scipy.special.logit(probability),
            probability,
            probabilities[query, 0],
            np.log1p(rank),
        )
        leading = np.vstack([*rank_features, expert_terms.T], dtype=np.float32)
        np.log(leading[len(rank_features) :] + np.float32(1e-3), out=leading[len(rank_features) :])
        features = candidate_features.compute_candidate_features(
            self.statistics, self.queries, query, action, leading
        )
        return SharedRows(features, self.gate_features, query)


class RerankerExamples(NamedTuple):
    """Training examples, one per candidate. The first input is the mixture's log odds."""

    inputs: SharedRows
    target: FloatArray  # the fraction of the next timestamp's events that have this action
    weight: FloatArray

    @classmethod
    def from_parts(cls, parts: Sequence[RerankerExamples]) -> RerankerExamples:
        inputs, targets, weights = zip(*parts, strict=True)
        offsets = np.cumsum([0, *(len(matrix.shared) for matrix in inputs[:-1])])
        combined = SharedRows(
            np.concatenate([matrix.per_row for matrix in inputs]),
            np.concatenate([matrix.shared for matrix in inputs]),
            np.concatenate(
                [matrix.shared_row + offset for matrix, offset in zip(inputs, offsets, strict=True)]
            ),
        )
        return cls(combined, np.concatenate(targets), np.concatenate(weights))


def build_reranker_examples(
    stage_output: FirstStageOutput,
    mixture: Mixture,
    cases: Cases,
    query_mask: BoolArray,
    rng: np.random.Generator,
) -> RerankerExamples:
    """Build examples from the queries in `query_mask`.

    Improbable negatives are subsampled, and weighted by the inverse of their sampling rate.
    """
    _, actions, probabilities = stage_output.select_candidates(mixture)
    sizes = np.diff(cases.offsets)
    targets = (
        np.add.reduceat(
            actions[cases.query_of_case] == cases.actions[:, None], cases.offsets[:-1], dtype=float
        )
        / sizes[:, None]
    )
    query_weights = np.minimum(sizes, _MAX_TIMESTAMP_WEIGHT)[:, None]
    sampling_rates = np.where(
        targets > 0,
        1,
        np.clip(query_weights * probabilities / _ALWAYS_SAMPLED_PROBABILITY, _MIN_SAMPLING_RATE, 1),
    )
    query, rank = np.nonzero(
        (rng.random(sampling_rates.shape) < sampling_rates) & query_mask[:, None]
    )
    inputs = stage_output.compute_features(actions, probabilities, query, rank)
    return RerankerExamples(
        inputs,
        targets[query, rank].astype(np.float32),
        (query_weights / sampling_rates)[query, rank].astype(np.float32),
    )


def train_reranker(examples: RerankerExamples, seed: int, progress: Progress) -> mlp.Network:
    def compute_gradient(scores: FloatArray, rows: IntArray) -> FloatArray:
        errors = (
            scipy.special.expit(scores[:, 0] + examples.inputs.per_row[rows, 0])
            - examples.target[rows]
        )
        return (errors * examples.weight[rows])[:, None]

    return mlp.train_network(
        examples.inputs, compute_gradient, np.zeros(1), _SCHEDULE, seed, progress
    )


def rerank_candidates(
    net: mlp.Network, stage_output: FirstStageOutput, mixture: Mixture
) -> Mixture:
    """Apply the reranker's factors to `mixture`, and renormalise each query to sum to one."""
    scores, actions, probabilities = stage_output.select_candidates(mixture)
    inputs = stage_output.compute_features(
        actions, probabilities, *np.indices(actions.shape).reshape(2, -1)
    )
    shifts = net.score(inputs).clip(-8, 8)
    log_odds = inputs.per_row[:, 0].copy()
    factors = (
        ((1 + np.exp(-log_odds)) / (1 + np.exp(-log_odds - shifts)))
        .astype(float)
        .reshape(actions.shape)
    )
    gains = probabilities * (factors - 1)
    scale = 1 / (1 + gains.sum(axis=1))
    n_actions = len(stage_output.queries.log.actions)
    rows = allocate_csr(len(actions), len(scores.rows.values) + actions.size)
    _add_gains(scores.rows, actions, gains, scale, np.full(n_actions, -1), rows)
    offsets = np.arange(len(actions) + 1, dtype=np.uint64) * np.uint64(actions.shape[1])
    excess = CsrMatrix(offsets, actions.ravel().astype(np.uint32), factors.ravel() - 1)
    return Mixture(
        mixture.components,
        mixture.weights * scale[:, None],
        RerankingFactors(excess, Scores(trim_csr(rows), scores.scale * scale)),
    )


@kernel
def _add_gains(
    rows: CsrMatrix,
    actions: IntArray,
    gains: FloatArray,
    scale: FloatArray,
    entry_of_action: IntArray,
    out: CsrMatrix,
) -> None:
    """Write scale * (rows + gains at actions) to `out`.

    `actions` and `gains` have shape (n_queries, n_candidates), and `scale` (n_queries,).
    `entry_of_action` is a scratch buffer of shape (n_actions,), filled with -1.
    """
    n_entries = 0
    for query in range(len(actions)):
        row_start = n_entries
        for entry in range(rows.offsets[query], rows.offsets[query + 1]):
            entry_of_action[rows.indices[entry]] = n_entries
            out.indices[n_entries] = rows.indices[entry]
            out.values[n_entries] = scale[query] * rows.values[entry]
            n_entries += 1
        for rank, action in enumerate(actions[query]):
            if entry_of_action[action] < row_start:
                entry_of_action[action] = n_entries
                out.indices[n_entries] = action
                out.values[n_entries] = 0.0
                n_entries += 1
            out.values[entry_of_action[action]] += scale[query] * gains[query, rank]
        out.offsets[query + 1] = n_entries
