"""LSHP and the paper's three simpler Hawkes models, as configurations of one engine."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes import attribution, explanation
from lshp_core.hawkes.bootstrap import with_intervals
from lshp_core.hawkes.engine import Likelihood
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.predictor import HawkesPredictor
from lshp_core.hawkes.settings import PAPER, FitSettings, Tunable
from lshp_core.hawkes.tuning import tune_hyperparameters
from lshp_core.prediction.calibration import fit_calibrator
from lshp_core.prediction.estimator import Estimator
from lshp_core.prediction.forecasts import Forecaster, ForecastModels
from lshp_core.prediction.hazard import MAX_TRAINING_EVENTS
from lshp_core.prediction.horizon_hazard import train_return_model
from lshp_core.runtime.errors import ConvergenceWarning
from lshp_core.runtime.jit import FloatArray
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress

_CALIBRATION_EVENTS = 500_000


def fit_hawkes(log: EventLog, settings: FitSettings, progress: Progress = ignore_progress) -> Fit:
    if not isinstance(log, EventLog):
        raise TypeError(f"log must be an EventLog from read_log; got {type(log).__name__}.")
    log.check_learnable()
    tuning_fraction = 0.85 if settings.automatic else 0.0
    tuning = tune_hyperparameters(log, settings, scale_progress(progress, 0, tuning_fraction))
    solution = Likelihood(log, settings).maximise_weights(
        tuning.hyper, progress=scale_progress(progress, tuning_fraction, 1)
    )
    if log.origin and log.origin.is_sample:
        tuning = tuning._replace(note=f"{tuning.note} Fitted on the sample of users alone.")
    return Fit.from_solution(log, settings, tuning, solution)


def precompute_evidence(fit: Fit, progress: Progress = ignore_progress) -> Fit:
    """Compute and cache `fit.evidence`, so that rendering does not block on it. Return `fit`."""
    progress(0, "Checking each link against shuffled sessions")
    _ = fit.evidence
    return fit


def _train_forecast_models(fit: Fit) -> ForecastModels:
    """Train the models for forecasts. Returns use LSHP+'s model, since Hawkes has no churn."""
    seed = fit.settings.seed
    log = fit.events.sample_log(MAX_TRAINING_EVENTS, seed)
    calibration_log = log.sample_log(_CALIBRATION_EVENTS, seed)

    def build_predictor(source_fit: Fit) -> HawkesPredictor:
        return HawkesPredictor(source_fit.settings, source_fit.hyper, source_fit.weights)

    def fit_predictor_until(time: int) -> HawkesPredictor:
        return build_predictor(
            fit_hawkes(
                replace(calibration_log.select_events(calibration_log.times <= time), end=time),
                fit.resolved_settings,
            )
        )

    calibrator = fit_calibrator(calibration_log, fit_predictor_until, seed)
    return ForecastModels(
        build_predictor(fit),
        calibrator,
        train_return_model(log, seed),
        fit.actions,
        fit.longest_days,
    )


class HawkesModel(Estimator):
    """The base class of the four estimators. Attributes that end in `_` exist after `fit`."""

    # The settings that a subclass fixes, and the parameter names that it exposes for others.
    _FIXED: ClassVar[tuple[str, ...]] = ()
    _RENAMED: ClassVar[dict[str, str]] = {}

    def __init__(self, settings: FitSettings) -> None:
        self.settings = settings
        self._fit: Fit | None = None
        self._forecast_models: ForecastModels | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {
            self._RENAMED.get(name, name): value
            for name, value in vars(self.settings).items()
            if name not in self._FIXED
        }

    def __repr__(self) -> str:
        changed = self.get_params().items() - type(self)().get_params().items()  # type: ignore[call-arg]
        return f"{type(self).__name__}({', '.join(sorted(f'{k}={v!r}' for k, v in changed))})"

    def fit(self, log: EventLog, progress: Progress = ignore_progress) -> Self:
        """Tune the hyperparameters that are "auto", and fit the weights.

        Emits a `ConvergenceWarning` if the solver does not converge.

        Args:
            log: The event log, from `read_log`.
            progress: Called with a fraction and a message. It may raise `Cancelled` to stop.

        Returns:
            This estimator.
        """
        self._fit = fit_hawkes(log, self.settings, progress)
        self._forecast_models = None
        if self._fit.warning:
            warnings.warn(self._fit.warning, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def fit_(self) -> Fit:
        """The fit object, for `diagnose` and `compare_links`."""
        if self._fit is None:
            raise AttributeError(f"This {type(self).__name__} is not fitted yet: call fit(log).")
        return self._fit

    @property
    def actions_(self) -> NDArray[np.object_]:
        """The action names, in the order of `mu_`, `A_` and `B_`."""
        return self.fit_.actions.to_numpy(object)

    @property
    def mu_(self) -> FloatArray:
        """Each action's base rate, per user and 30 minutes."""
        return self.fit_.weights.base

    @property
    def A_(self) -> sparse.csc_array:
        """The link weights, indexed [source, target] in the order of `actions_`."""
        return self.fit_.weights.links

    @property
    def B_(self) -> FloatArray:
        """Each action's weight on itself in later sessions."""
        return self.fit_.weights.habit

    @property
    def beta_m_(self) -> float:
        """The same-session decay rate of the fit."""
        return self.fit_.hyper.beta_m

    @property
    def beta_s_(self) -> float:
        """The habit decay rate of the fit."""
        return self.fit_.hyper.beta_s

    @property
    def eta_(self) -> float:
        """The L1 penalty of the fit."""
        return self.fit_.hyper.eta

    @property
    def objective_(self) -> float:
        """The penalised negative log-likelihood, in nats."""
        return self.fit_.objective

    @property
    def gap_(self) -> float:
        """The duality gap: an upper bound on the distance to the optimal objective, in nats."""
        return self.fit_.gap

    @property
    def converged_(self) -> bool:
        """Whether `gap_` is within the tolerance."""
        return self.fit_.converged

    def forecaster(self, log: EventLog) -> Forecaster:
        self._forecast_models = self._forecast_models or _train_forecast_models(self.fit_)
        return Forecaster(self._forecast_models, log)

    def log_likelihood(self, log: EventLog) -> float:
        """Compute the log-likelihood of `log`, excluding events of unseen actions.

        Args:
            log: An event log, which need not be the fitted one.

        Returns:
            The log-likelihood, in nats.
        """
        return Likelihood(log, self.settings).evaluate_weights(
            self.fit_.hyper, self.fit_.align_weights(log)
        )

    def explain(self, log: EventLog, user: object) -> pd.DataFrame:
        """Split each of a user's events by cause: the paper's Fig. 2.

        Args:
            log: An event log that contains the user's history.
            user: The user's id.

        Returns:
            One row for each event and cause, with its `share` and `verdict`.
        """
        return explanation.explain_events(self.fit_, log, user)

    def user_shares(self, log: EventLog) -> pd.DataFrame:
        """Split each user's events by cause.

        Args:
            log: An event log, which need not be the fitted one.

        Returns:
            One row for each user, with their shares of base, same-session and habit.
        """
        return explanation.compute_user_shares(self.fit_, log)

    def add_intervals(self, log: EventLog, progress: Progress = ignore_progress) -> Self:
        """Refit on resamples of the users, so that `links` gains 95% intervals.

        Args:
            log: The log that was passed to `fit`.
            progress: Called with a fraction and a message. It may raise `Cancelled` to stop.

        Returns:
            This estimator.
        """
        self._fit = with_intervals(log, self.fit_, progress)
        return self

    def links(self, by: str = "events") -> pd.DataFrame:
        """List the links.

        Args:
            by: "events" ranks by attributed events, and "evidence" by verdict and evidence.

        Returns:
            One row for each link, with its weight, verdict, lift and raw counts.
        """
        return attribution.build_link_table(self.fit_, by=by)

    def attributed_events(self) -> pd.DataFrame:
        """Split each action's events by cause.

        Returns:
            One row for each action, with its base, same-session and habit events, and its weights.
        """
        return attribution.build_action_table(self.fit_)


class LSHP(HawkesModel):
    """The Long- and Short-term Hawkes Process (Cai et al., 2018).

    A user does action v at the rate

        μ[v] + Σ A[u, v] exp(−β_m · age)    over earlier events u of this session
             + Σ B[v] exp(−β_s · age)       over their events of v in earlier sessions

    with ages in units of 30 minutes. `fit` minimises the negative log-likelihood plus η ΣA, with μ,
    A and B not negative.

    Args:
        beta_m: The decay rate of an action's weight in its session, per 30 minutes. The half-life
            is 20.8 / β_m minutes. "auto" maximises the likelihood of held-out users.
        beta_s: The decay rate of habit, the weight of an action on itself in later sessions.
        eta: The L1 penalty on every link's weight. The higher it is, the fewer links there are.
        options: `likelihood`, `solver`, `tolerance`, `max_iterations` and `seed`, as in
            `FitSettings`.
    """

    def __init__(
        self,
        beta_m: Tunable = "auto",
        beta_s: Tunable = "auto",
        eta: Tunable = "auto",
        **options: Any,
    ) -> None:
        super().__init__(FitSettings(beta_m, beta_s, eta, **options))

    @classmethod
    def from_fit(cls, fit: Fit) -> Self:
        """Create a fitted estimator from an existing fit.

        Args:
            fit: The `fit_` of a fitted model.

        Returns:
            A fitted estimator.
        """
        model = cls(**vars(fit.settings))
        model._fit = fit
        return model


class SessionHP(HawkesModel):
    """LSHP without habit.

    Args:
        beta: The decay of a link, per 30 minutes, as `beta_m` of `LSHP`; or "auto".
        eta: The L1 penalty on every link's weight. The higher it is, the fewer links there are.
        options: `likelihood`, `solver`, `tolerance`, `max_iterations` and `seed`, as in
            `FitSettings`.
    """

    _FIXED = ("beta_s", "habit")
    _RENAMED: ClassVar[dict[str, str]] = {"beta_m": "beta"}

    def __init__(self, beta: Tunable = "auto", eta: Tunable = "auto", **options: Any) -> None:
        super().__init__(FitSettings(beta, PAPER.beta_s, eta, habit=False, **options))


class SparseHP(HawkesModel):
    """One decay over each user's whole history, with an L1 penalty on the links.

    Args:
        beta: The decay of a link, per 30 minutes, as `beta_m` of `LSHP`; or "auto".
        eta: The L1 penalty on every link's weight. The higher it is, the fewer links there are.
        options: `likelihood`, `solver`, `tolerance`, `max_iterations` and `seed`, as in
            `FitSettings`.
    """

    _FIXED: ClassVar[tuple[str, ...]] = ("beta_s", "habit", "sessions")
    _RENAMED = SessionHP._RENAMED

    def __init__(self, beta: Tunable = "auto", eta: Tunable = "auto", **options: Any) -> None:
        super().__init__(
            FitSettings(beta, PAPER.beta_s, eta, sessions=False, habit=False, **options)
        )


class StandardHP(SparseHP):
    """The standard multi-dimensional Hawkes process: SparseHP without the penalty.

    Args:
        beta: The decay of a link, per 30 minutes, as `beta_m` of `LSHP`; or "auto".
        options: `likelihood`, `solver`, `tolerance`, `max_iterations` and `seed`, as in
            `FitSettings`.
    """

    _FIXED = (*SparseHP._FIXED, "eta")

    def __init__(self, beta: Tunable = "auto", **options: Any) -> None:
        super().__init__(beta, 0.0, **options)
