"""Hawkes models for the comparison, with β and η selected by MAP as in the paper."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from lshp_core.hawkes.engine import Likelihood, Solution
from lshp_core.hawkes.estimators import fit_hawkes
from lshp_core.hawkes.predictor import HawkesPredictor
from lshp_core.hawkes.settings import FitSettings, Hyperparameters
from lshp_core.hawkes.tuning import build_search_axes, to_hyperparameters, with_loose_tolerance
from lshp_core.numerics.coordinate_search import Axis, SearchPoint, run_coordinate_search
from lshp_core.prediction.metrics import compute_validation_map
from lshp_core.prediction.protocol import TrainingData
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.prediction.ranking import Ranks
from lshp_core.runtime.jit import FloatArray
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress

_EXPECTED_TRIALS = 26


class WarmStartFitter:
    """Loose-tolerance fits to the tuning log, each warm-started from the previous solution."""

    def __init__(self, training: TrainingData, settings: FitSettings) -> None:
        self.likelihood = Likelihood(training.tuning_log, with_loose_tolerance(settings))
        self._warm_start: Solution | None = None

    def fit_predictor(self, hyper: Hyperparameters, progress: Progress) -> HawkesPredictor:
        self._warm_start = self.likelihood.maximise_weights(hyper, self._warm_start, progress)
        return HawkesPredictor(self.likelihood.settings, hyper, self._warm_start.weights)


class TunedHawkes:
    """Two fits: one tuned by MAP to rank actions, and one tuned by likelihood to predict times."""

    uses_time: ClassVar[bool] = True

    def __init__(self, ranker: HawkesPredictor, time_predictor: HawkesPredictor) -> None:
        self.ranker = ranker
        self.time_predictor = time_predictor
        self.summary = ranker.summary + (
            "" if ranker is time_predictor else f" (for times: {time_predictor.summary})"
        )

    def rank_cases(self, cases: Cases, progress: Progress = ignore_progress) -> Ranks:
        return self.ranker.rank_cases(cases, progress)

    def compute_log_survival(self, queries: Queries, delays: FloatArray) -> FloatArray:
        return self.time_predictor.compute_log_survival(queries, delays)

    def predict_true_action_wait(self, cases: Cases) -> FloatArray:
        return self.time_predictor.predict_true_action_wait(cases)


def train_hawkes(settings: FitSettings, training: TrainingData, progress: Progress) -> TunedHawkes:
    settings = replace(settings, seed=training.seed)

    def fit_predictor(settings: FitSettings, progress: Progress) -> HawkesPredictor:
        fit = fit_hawkes(training.log, settings, progress)
        predictor = HawkesPredictor(settings, fit.hyper, fit.weights)
        predictor.summary += "" if fit.converged else ", did not converge"
        return predictor

    time_predictor = fit_predictor(settings, scale_progress(progress, 0, 0.3))
    fitter = WarmStartFitter(training, settings)
    n_trials = 0
    if not (settings.automatic and len(training.validation) and fitter.likelihood.is_informative):
        return TunedHawkes(time_predictor, time_predictor)

    def score_point(point: SearchPoint) -> float:
        nonlocal n_trials
        n_trials += 1
        fraction = 0.3 + 0.6 * min(n_trials / _EXPECTED_TRIALS, 1)
        hyper = to_hyperparameters(time_predictor.hyper, point)
        return compute_validation_map(
            fitter.fit_predictor(hyper, scale_progress(progress, fraction, fraction, "Tuning")),
            training,
        )

    initial = time_predictor.hyper._replace(
        eta=time_predictor.hyper.eta * time_predictor.hyper.beta_m
    )
    axes = {
        name: axis._replace(start=getattr(initial, name))
        for name, axis in build_search_axes(
            training.tuning_log, settings, len(training.log)
        ).items()
    }
    if "beta_m" in axes:
        # MAP often has two local maxima, for short-term and long-term effects, so scan β_m first.
        start, min_beta, max_beta = axes["beta_m"]
        initial_point = {name: axis.start for name, axis in axes.items()}
        betas = [
            max(start, min_beta),
            *np.geomspace(min_beta, max_beta, 2 + round(np.log10(max_beta / min_beta))).tolist(),
        ]
        axes["beta_m"] = Axis(
            max(betas, key=lambda beta: score_point(initial_point | {"beta_m": beta})),
            min_beta,
            max_beta,
        )
    best = to_hyperparameters(
        time_predictor.hyper,
        run_coordinate_search(
            score_point, axes, min_improvement=2e-4, factors=(3.0, 1.7), refine=False
        ),
    )
    return TunedHawkes(
        fit_predictor(replace(settings, **best._asdict()), scale_progress(progress, 0.9, 1)),
        time_predictor,
    )
