"""Count-based baselines: globalPop, seqPop, Recent, FOT and SR. Popularity breaks their ties."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.numerics.csr import CsrMatrix, allocate_csr
from lshp_core.prediction import history_scores
from lshp_core.prediction.metrics import compute_validation_map
from lshp_core.prediction.protocol import SparsePredictor, TrainingData
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.prediction.ranking import Scores
from lshp_core.prediction.transition_counts import (
    MAX_LOOKBACK,
    KeyFunction,
    TransitionIndex,
    get_last_action_keys,
    get_session_keys,
)
from lshp_core.runtime.progress import Progress


class CountModel(SparsePredictor):
    def __init__(
        self, log: EventLog, compute_rows: Callable[[Queries], CsrMatrix], summary: str = ""
    ) -> None:
        self.background = log.events_per_action.astype(float)
        self.compute_rows = compute_rows
        self.summary = summary

    def score(self, queries: Queries) -> Scores:
        return Scores(self.compute_rows(queries), np.zeros(len(queries)))


def train_global_pop(training: TrainingData, _: Progress) -> CountModel:
    return CountModel(training.log, lambda queries: allocate_csr(len(queries), 0))


def train_seq_pop(training: TrainingData, _: Progress) -> CountModel:
    return CountModel(training.log, history_scores.compute_count_scores)


def train_recent(training: TrainingData, _: Progress) -> CountModel:
    return CountModel(training.log, history_scores.compute_recency_scores)


def train_first_order(training: TrainingData, _: Progress) -> CountModel:
    return _train_transition_model(training.log, get_last_action_keys)


def train_sequential_rules(training: TrainingData, _: Progress) -> CountModel:
    def train_with_lookback(log: EventLog, lookback: int) -> CountModel:
        return _train_transition_model(
            log, partial(get_session_keys, lookback=lookback), f"reach {lookback}"
        )

    best_lookback = max(
        (MAX_LOOKBACK, 5, 3, 2, 1),
        key=lambda lookback: compute_validation_map(
            train_with_lookback(training.tuning_log, lookback), training
        ),
    )
    return train_with_lookback(training.log, best_lookback)


def _train_transition_model(log: EventLog, get_keys: KeyFunction, summary: str = "") -> CountModel:
    table = TransitionIndex(get_keys, Cases.from_mask(log, log.has_history)).count_transitions()
    return CountModel(
        log,
        lambda queries: table.compute_scores(get_last_action_keys(queries), len(log.actions)),
        summary,
    )
