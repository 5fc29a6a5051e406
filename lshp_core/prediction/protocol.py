"""The interfaces that compared models implement, and their training data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.numerics.csr import CsrMatrix, compute_weighted_sum, gather_entries
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.prediction.ranking import Ranks, Scores, rank_cases
from lshp_core.runtime.jit import FloatArray, IntArray
from lshp_core.runtime.progress import Progress, ignore_progress


class Predictor(Protocol):
    uses_time: ClassVar[bool]  # whether knowing the next event's time changes its ranking

    @property
    def summary(self) -> str:
        """A description of the model's settings."""

    def rank_cases(self, cases: Cases, progress: Progress = ignore_progress) -> Ranks: ...


@runtime_checkable
class ReturnModel(Protocol):
    def predict_returns(self, session_ends: Queries, horizons: FloatArray) -> FloatArray:
        """Return P(a new session starts within the horizon), shape (n_queries, n_horizons)."""


@runtime_checkable
class TimePredictor(Protocol):
    """A predictor that also models the time of the next event."""

    def compute_log_survival(self, queries: Queries, delays: FloatArray) -> FloatArray:
        """Return log P(no event within the delay after `now`), shape (n_queries, n_delays)."""


class SparsePredictor(ABC):
    """A predictor whose scores are sparse entries plus a fixed dense background."""

    uses_time: ClassVar[bool] = False
    summary = ""
    background: FloatArray

    @abstractmethod
    def score(self, queries: Queries) -> Scores: ...

    def rank_cases(self, cases: Cases, progress: Progress = ignore_progress) -> Ranks:
        return rank_cases(self.score, self.background, cases, progress)


class RerankingFactors(NamedTuple):
    """Multipliers for some actions of each query, applied equally to all mixture components."""

    excess: CsrMatrix  # factor - 1
    scores: Scores  # after the factors are applied


class Mixture(NamedTuple):
    """Scores as a weighted sum of sparse components and the background."""

    components: list[CsrMatrix]
    weights: FloatArray  # (n_queries, n_components + 1); the background's is last
    reranking: RerankingFactors | None = None

    def compute_scores(self, n_actions: int) -> Scores:
        if self.reranking:
            return self.reranking.scores
        return Scores(
            compute_weighted_sum(self.components, self.weights[:, :-1], n_actions),
            self.weights[:, -1].copy(),
        )

    def compute_terms(
        self, background: FloatArray, query_indices: IntArray, actions: IntArray
    ) -> FloatArray:
        """Compute each component's contribution to the scores of (query, action) pairs.

        The result has shape (n_pairs, n_components + 1), with the background last.
        """
        background_scores = np.where(
            actions < len(background), background[np.minimum(actions, len(background) - 1)], 0
        )
        actions = actions.astype(np.int32)
        terms = self.weights.T.take(query_indices, axis=1)
        for component_terms, component in zip(terms, self.components, strict=False):
            component_terms *= gather_entries(component, query_indices, actions)
        terms[-1] *= background_scores
        terms = terms.T
        return (
            terms * (1 + gather_entries(self.reranking.excess, query_indices, actions))[:, None]
            if self.reranking
            else terms
        )


class MixturePredictor(SparsePredictor):
    """A predictor whose scores decompose into reasons.

    The scores are probabilities if the time of the next event is unknown.
    """

    uses_time: ClassVar[bool] = True
    reasons: Sequence[str]  # one per weight column; "{}" is a placeholder for the last action

    @abstractmethod
    def compute_mixture(self, queries: Queries) -> Mixture: ...

    def compute_reason_shares(self, terms: FloatArray) -> tuple[list[str], FloatArray]:
        """Sum the columns of `Mixture.compute_terms` by reason, and normalise each row."""
        reasons = list(dict.fromkeys(self.reasons))
        sums = terms @ (np.array(self.reasons)[:, None] == reasons)
        return reasons, sums / sums.sum(axis=1, keepdims=True)

    def score(self, queries: Queries) -> Scores:
        return self.compute_mixture(queries).compute_scores(len(queries.log.actions))


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Training data. Tuning fits on `tuning_log` and scores on `validation`."""

    log: EventLog
    train_log: EventLog  # `log` without the validation events, with the same action codes
    tuning_log: EventLog  # `train_log`, or a sample of it if it is large
    validation: Cases  # empty if the log is too small to hold out events
    seed: int
