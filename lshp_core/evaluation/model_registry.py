"""The registry of compared models. The rest of `evaluation` is independent of specific models."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from lshp_core.baselines import count_models
from lshp_core.baselines.hawkes import train_hawkes
from lshp_core.baselines.neural.model_sizes import NARM, RTPP, SASREC, check_action_count
from lshp_core.baselines.vstan import train_vstan
from lshp_core.hawkes.estimators import LSHP, SessionHP, SparseHP, StandardHP
from lshp_core.hawkes.settings import FitSettings
from lshp_core.plus.training import train_plus
from lshp_core.prediction.hazard import MAX_TRAINING_EVENTS, train_hazard
from lshp_core.prediction.horizon_hazard import train_return_model
from lshp_core.prediction.protocol import Predictor, TrainingData
from lshp_core.prediction.queries import Queries
from lshp_core.runtime.jit import FloatArray
from lshp_core.runtime.progress import Progress, scale_progress
from lshp_core.text.durations import DAY

TUNED_LSHP_ID = "lshp"
CUSTOM_LSHP_ID = "lshp-yours"
LSHP_PLUS_ID = "lshp+"


class ModelSpec(NamedTuple):
    label: str
    train: Callable[[TrainingData, Progress], Predictor]
    is_network: bool = False
    predicts_return: bool = True  # applies only to a TimePredictor
    with_equation_8: bool = False


class _TimedPlus:
    """LSHP+ with its return model, and a hazard model for waits within a session."""

    uses_time: ClassVar[bool] = True

    def __init__(self, training: TrainingData, progress: Progress) -> None:
        predictor = train_plus(training.log, training.seed, scale_progress(progress, 0, 0.85))
        hazard = train_hazard(training.log, training.seed, scale_progress(progress, 0.85, 0.9))
        sample = training.log.sample_log(MAX_TRAINING_EVENTS, training.seed)
        self._returns = train_return_model(sample, training.seed, scale_progress(progress, 0.9, 1))
        self.summary = predictor.summary
        self.rank_cases = predictor.rank_cases
        self.compute_log_survival = hazard.compute_log_survival

    def predict_returns(self, session_ends: Queries, horizons: FloatArray) -> FloatArray:
        log = session_ends.log
        at_close = Queries.from_last_events(
            log, session_ends.stop - 1, session_ends.now + log.session_gap
        )
        days = (horizons - log.session_gap) / DAY
        return self._returns.predict_probabilities(at_close, np.ones(len(log), np.bool_), days)


def _train_neural_model(
    kind: str, preset: str, training: TrainingData, progress: Progress
) -> Predictor:
    check_action_count(training.log)
    progress(0, "Loading JAX")
    from lshp_core.baselines.neural.training import train_neural_predictor

    return train_neural_predictor(kind, preset, training, progress)


def get_model_specs(
    custom_settings: FitSettings | None = None, network_preset: str = "laptop"
) -> dict[str, ModelSpec]:
    """Return all models by id, fastest first. `custom_settings` adds LSHP with those settings."""
    custom_spec = (
        {CUSTOM_LSHP_ID: ModelSpec("LSHP (your settings)", partial(train_hawkes, custom_settings))}
        if custom_settings
        else {}
    )
    return {
        "globalpop": ModelSpec("Most popular (globalPop)", count_models.train_global_pop),
        "seqpop": ModelSpec("User's most frequent (seqPop)", count_models.train_seq_pop),
        "recent": ModelSpec("User's latest (Recent)", count_models.train_recent),
        "fot": ModelSpec("Last action (FOT)", count_models.train_first_order),
        **custom_spec,
        LSHP_PLUS_ID: ModelSpec("LSHP+", _TimedPlus),
        "sr": ModelSpec("Sequential rules (SR)", count_models.train_sequential_rules),
        TUNED_LSHP_ID: ModelSpec(
            "LSHP (tuned)", partial(train_hawkes, LSHP().settings), with_equation_8=True
        ),
        "sessionhp": ModelSpec(
            "Session only (sessionHP)",
            partial(train_hawkes, SessionHP().settings),
            predicts_return=False,
        ),
        "sparsehp": ModelSpec(
            "Sparse Hawkes (sparseHP)", partial(train_hawkes, SparseHP().settings)
        ),
        "standardhp": ModelSpec(
            "Plain Hawkes (standardHP)", partial(train_hawkes, StandardHP().settings)
        ),
        "vstan": ModelSpec("Similar sessions (VSTAN)", train_vstan),
        RTPP: ModelSpec(
            "Network with time (RTPP)",
            partial(_train_neural_model, RTPP, network_preset),
            is_network=True,
        ),
        NARM: ModelSpec(
            "Network with attention (NARM)",
            partial(_train_neural_model, NARM, network_preset),
            is_network=True,
        ),
        SASREC: ModelSpec(
            "Transformer (SASRec)",
            partial(_train_neural_model, SASREC, network_preset),
            is_network=True,
        ),
    }
