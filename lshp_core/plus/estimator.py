"""The `LSHPPlus` estimator, and the functions that fit its two stages."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.settings import FitSettings
from lshp_core.plus.count_tables import StatisticsBuilder
from lshp_core.plus.predictor import PlusPredictor, Stages
from lshp_core.plus.training import create_statistics_builder, train_first_stage, train_second_stage
from lshp_core.prediction.calibration import ProbabilityCalibrator, fit_calibrator
from lshp_core.prediction.estimator import Estimator
from lshp_core.prediction.forecasts import Forecaster, ForecastModels, compute_max_horizon
from lshp_core.prediction.horizon_hazard import HorizonHazardModel, train_return_model
from lshp_core.prediction.queries import MAX_ENTRIES, Cases
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import FloatArray, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress

# Smaller shares are redistributed to the event's other causes.
_MIN_SHARE = 1e-4
_MAX_EXPLAIN_ENTRIES = 5 * MAX_ENTRIES


class PlusFit(NamedTuple):
    predictor: PlusPredictor
    claims: ProbabilityCalibrator
    returns: HorizonHazardModel
    actions: pd.Index
    longest_days: float
    n_users: int  # in the full log; training may have used a sample


def fit_first_stage(log: EventLog, seed: int, progress: Progress = ignore_progress) -> PlusFit:
    """Fit everything except the reranker, which takes longer than all the rest."""
    builder = create_statistics_builder(log, seed)
    return _assemble_fit(log, builder, *_train_gate_and_return_model(builder, seed, progress), seed)


def fit_second_stage(
    first_stage_fit: PlusFit, log: EventLog, seed: int, progress: Progress = ignore_progress
) -> PlusFit:
    builder = create_statistics_builder(log, seed)
    stages = train_second_stage(
        first_stage_fit.predictor.stages, builder, seed, scale_progress(progress, 0, 0.9)
    )
    return first_stage_fit._replace(
        predictor=replace(first_stage_fit.predictor, stages=stages),
        claims=_fit_plus_calibrator(builder, stages, seed),
    )


def _fit_both_stages(log: EventLog, seed: int, progress: Progress) -> PlusFit:
    """Run `fit_first_stage` and `fit_second_stage`, without the intermediate calibration."""
    builder = create_statistics_builder(log, seed)
    first_stage, returns = _train_gate_and_return_model(
        builder, seed, scale_progress(progress, 0, 0.3)
    )
    stages = train_second_stage(first_stage, builder, seed, scale_progress(progress, 0.3, 0.9))
    return _assemble_fit(log, builder, stages, returns, seed)


def _train_gate_and_return_model(
    builder: StatisticsBuilder, seed: int, progress: Progress
) -> tuple[Stages, HorizonHazardModel]:
    jobs: tuple[Callable[[], Any], ...] = (
        partial(train_first_stage, builder, seed, scale_progress(progress, 0, 0.9)),
        partial(train_return_model, builder.log, seed, scale_progress(progress, 0, 0)),
    )
    stages, returns = run_in_parallel(call, jobs)
    return stages, returns


def _assemble_fit(
    log: EventLog,
    builder: StatisticsBuilder,
    stages: Stages,
    returns: HorizonHazardModel,
    seed: int,
) -> PlusFit:
    calibrator = _fit_plus_calibrator(builder, stages, seed)
    predictor = PlusPredictor(stages, builder.build_statistics(), builder.log.users)
    return PlusFit(
        predictor, calibrator, returns, log.actions, compute_max_horizon(log), len(log.users)
    )


def _fit_plus_calibrator(
    builder: StatisticsBuilder, stages: Stages, seed: int
) -> ProbabilityCalibrator:
    log = builder.log
    return fit_calibrator(
        log,
        lambda time: PlusPredictor(stages, builder.build_statistics(log.times <= time), log.users),
        seed,
    )


class LSHPPlus(Estimator):
    """Predicts returns, and the next action as a sum of named causes. It needs no tuning.

    Args:
        seed: The random seed of the user folds and the networks.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = FitSettings(seed=seed).seed
        self._fitted: PlusFit | None = None

    def __repr__(self) -> str:
        return f"LSHPPlus(seed={self.seed})"

    @classmethod
    def from_fit(cls, fit: PlusFit, seed: int) -> Self:
        """Create an estimator from an existing fit.

        Args:
            fit: The value of `model.fit_`.
            seed: The seed that `fit` was trained with.

        Returns:
            A fitted estimator.
        """
        model = cls(seed)
        model._fitted = fit
        return model

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"seed": self.seed}

    def fit(self, log: EventLog, progress: Progress = ignore_progress) -> Self:
        """Fit to a log, or to a sample of its users if it has over 5 million events.

        Args:
            log: The training log, as returned by `read_log`.
            progress: Called with a fraction and a message. It may raise `Cancelled` to stop.

        Returns:
            This estimator.
        """
        self._fitted = _fit_both_stages(log, self.seed, progress)
        return self

    @property
    def fit_(self) -> PlusFit:
        """The fitted models."""
        if self._fitted is None:
            raise AttributeError("This LSHPPlus is not fitted yet: call fit(log).")
        return self._fitted

    @property
    def actions_(self) -> np.ndarray:
        """The actions of the training log."""
        return self.fit_.actions.to_numpy(object)

    @property
    def sampling_(self) -> str:
        """A note on the sample of users that was fitted, or "" if all users were."""
        n_sampled = len(self.fit_.predictor.users)
        n_users = self.fit_.n_users
        if n_sampled < n_users:
            return f"LSHP+ learnt from a random {n_sampled:,} of the {n_users:,} users."
        return ""

    def forecaster(self, log: EventLog) -> Forecaster:
        return Forecaster(ForecastModels(*self.fit_[:-1]), log)

    def explain(self, log: EventLog, user: object, events: slice = slice(None)) -> pd.DataFrame:
        """Attribute each of a user's events to the reasons that the model gives for it.

        Args:
            log: A log that contains the user's history.
            user: The user's id.
            events: The slice of the history to explain.

        Returns:
            One row per event and cause, with its `share`. `source` is the action that the cause
            refers to.
        """
        user_log = log.select_users(np.array([log.get_user_code(user)])).with_actions(
            self.fit_.actions
        )
        predictor = self.fit_.predictor.exclude_user(user_log)
        selected_events = np.arange(len(user_log))[events]
        cases = Cases.from_mask(user_log, np.isin(user_log.times, user_log.times[selected_events]))
        if cases.queries.entry_counts.sum() > _MAX_EXPLAIN_ENTRIES:
            raise InputError(
                f"{len(selected_events):,} events of so long a history would take minutes to "
                "explain. Ask for a part, as in events=slice(-1000, None)."
            )

        def compute_block_terms(query_slice: slice) -> FloatArray:
            block = cases.get_block(query_slice)
            return predictor.compute_mixture(block.queries).compute_terms(
                predictor.background, block.query_of_case, block.actions
            )

        terms = np.vstack(run_in_parallel(compute_block_terms, cases.queries.split_blocks()))
        # Attribute first events, and events that no expert predicted, to popularity.
        terms[~user_log.has_history[cases.events], :-1] = 0
        terms[terms.sum(axis=1) == 0, -1] = 1
        reasons, shares = predictor.compute_reason_shares(terms)
        shares[shares < _MIN_SHARE] = 0
        shares /= shares.sum(axis=1, keepdims=True)

        case, reason = np.nonzero(shares * np.isin(cases.events, selected_events)[:, None])
        last_actions = user_log.actions[
            user_log.action_codes[cases.queries.stop[cases.query_of_case[case]] - 1]
        ]
        templates = pd.Series(np.array(reasons)[reason], dtype="str")
        causes = {
            "event": cases.events[case],
            "cause": templates.str.removesuffix(" {}"),
            "source": pd.Series(last_actions).where(templates.str.endswith("{}")),
            "share": shares[case, reason],
        }
        return user_log.join_causes(pd.DataFrame(causes))
