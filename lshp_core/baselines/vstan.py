"""VSTAN extended with the user's history: scores from the most similar past sessions."""

import numpy as np

from lshp_core.baselines.session_knn import (
    MAX_SESSION_EVENTS,
    MAX_VOTE_DISTANCE,
    DecayWeights,
    SessionIndex,
    VstanHyperparameters,
    compute_votes,
    index_sessions,
)
from lshp_core.events.event_log import EventLog
from lshp_core.numerics.coordinate_search import Axis, SearchPoint, run_coordinate_search
from lshp_core.numerics.csr import allocate_csr, compute_weighted_sum, sum_rows, trim_csr
from lshp_core.prediction import history_scores
from lshp_core.prediction.metrics import compute_validation_map
from lshp_core.prediction.protocol import SparsePredictor, TrainingData
from lshp_core.prediction.queries import Queries
from lshp_core.prediction.ranking import Scores
from lshp_core.runtime.progress import Progress

_TUNING_QUERIES = 5000
_EXPECTED_TRIALS = 50


_RANGES = {
    "backward": (0.003, 1), "reminder": (0.003, 30), "distance": (0.2, 30), "own_boost": (1, 300),
    "anchor": (0.1, 30), "position": (0.1, 30), "age_days": (0.1, 3000),
    "padding": (1, MAX_SESSION_EVENTS), "neighbours": (20, 300), "idf": (0.01, 3),
}  # fmt: skip


class VSTAN(SparsePredictor):
    def __init__(self, log: EventLog, sessions: SessionIndex, hyper: VstanHyperparameters) -> None:
        self.background = log.events_per_action.astype(float)
        self.sessions = sessions
        self.hyper = hyper
        self.weights = DecayWeights.from_hyperparameters(sessions, hyper)
        self.summary = ", ".join(f"{name} {value:.3g}" for name, value in hyper._asdict().items())

    def score(self, queries: Queries) -> Scores:
        n_actions = len(queries.log.actions)
        votes = allocate_csr(
            len(queries),
            len(queries)
            * min(n_actions, (2 * MAX_VOTE_DISTANCE + 1) * round(self.hyper.neighbours)),
        )
        compute_votes(
            queries.arrays,
            queries.session_start,
            self.sessions,
            self.hyper,
            self.weights,
            votes,
            n_actions,
        )
        weights = np.column_stack(
            [1 / np.maximum(sum_rows(votes), 1e-300), np.full(len(queries), self.hyper.reminder)]
        )
        return Scores(
            compute_weighted_sum(
                [trim_csr(votes), history_scores.compute_recency_scores(queries)],
                weights,
                n_actions,
            ),
            np.zeros(len(queries)),
        )


def train_vstan(training: TrainingData, progress: Progress) -> VSTAN:
    # If a neighbour repeats the shared action, anchor on its first or last occurrence: try both.
    indexes = {
        anchor_first: index_sessions(training.tuning_log, anchor_first)
        for anchor_first in (True, False)
    }
    anchor_first = max(
        indexes,
        key=lambda option: compute_validation_map(
            VSTAN(training.tuning_log, indexes[option], VstanHyperparameters()), training
        ),
    )
    sessions = indexes[anchor_first]
    n_trials = 0

    def score_point(settings: SearchPoint) -> float:
        nonlocal n_trials
        n_trials += 1
        progress(min(n_trials / _EXPECTED_TRIALS, 1), "Tuning")
        return compute_validation_map(
            VSTAN(training.tuning_log, sessions, VstanHyperparameters(**settings)),
            training,
            _TUNING_QUERIES,
        )

    axes = {
        name: Axis(getattr(VstanHyperparameters(), name), *map(float, bounds))
        for name, bounds in _RANGES.items()
    }
    best = run_coordinate_search(
        score_point, axes, min_improvement=3e-4, factors=(3.0, 2.0), refine=False
    )
    return VSTAN(
        training.log,
        index_sessions(training.log, anchor_first),
        VstanHyperparameters(**{name: float(value) for name, value in best.items()}),
    )
