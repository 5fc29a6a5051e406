"""Backtests: train on the events before a cutoff, forecast all users, and score the outcomes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.evaluation.return_baselines import predict_baseline_probabilities
from lshp_core.events.event_log import EventLog
from lshp_core.prediction.aggregate_forecast import PERIODS, count_future_events, predict_totals
from lshp_core.prediction.calibration import compute_hit_fraction, select_returning_users
from lshp_core.prediction.estimator import Estimator
from lshp_core.prediction.forecasts import compute_max_horizon, get_supported_horizons
from lshp_core.prediction.horizon_hazard import compute_time_to_goal, train_horizon_model
from lshp_core.prediction.queries import Queries
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress
from lshp_core.stats.auc import compute_auc
from lshp_core.text.durations import DAY

LSHP_PLUS_LABEL = "LSHP+"
CUTOFF_QUANTILES = (0.5, 0.65, 0.8)
MAX_BACKTEST_EVENTS = 1_000_000
_CALIBRATION_BIN_EDGES = [0, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 1]
_MIN_USERS_PER_BIN = 20
_INTERVAL_Z_SCORE = 1.64  # the half-width of a total's interval, in RMS backtest errors


class Cutoff(NamedTuple):
    past: EventLog
    queries: Queries  # over the full log, one per user of `past`
    horizons: list[int]  # in days: supported by `past`, and covered by the full log

    @property
    def day(self) -> str:
        return f"{self.past.to_timestamps([self.past.end])[0]:%Y-%m-%d}"


class ProbabilityBacktest(NamedTuple):
    scores: pd.DataFrame  # per cut, days and model: users, expected, happened, brier, auc
    calibration: pd.DataFrame  # of LSHP+, per days and bin: users, predicted, happened
    sample_fraction: float  # the fraction of users in the backtest


def iter_cutoffs(log: EventLog) -> Iterator[Cutoff]:
    """Yield the cutoffs at CUTOFF_QUANTILES of the event times that support some horizon."""
    has_cutoff = False
    for time in np.unique(np.quantile(log.times, CUTOFF_QUANTILES, method="lower")).tolist():
        past = log.truncate_at(time)
        horizons = [days for days in get_supported_horizons(past) if time + days * DAY <= log.end]
        if horizons and past.has_history.any():
            has_cutoff = True
            yield Cutoff(past, Queries.as_of(log, time), horizons)
    if not has_cutoff:
        raise InputError("The log is too short to test forecasts on its own past.")


def backtest_probabilities(
    log: EventLog, goal_mask: BoolArray, seed: int = 0, progress: Progress = ignore_progress
) -> ProbabilityBacktest:
    """Backtest the probability of a goal event within each horizon, against two baselines."""
    n_users = len(log.users)
    (log, goal_mask) = log.sample_with_mask(goal_mask, MAX_BACKTEST_EVENTS, seed)
    scores = []
    forecasts = []
    for index, cutoff in enumerate(iter_cutoffs(log)):
        progress(index / len(CUTOFF_QUANTILES), f"Forecasting as of {cutoff.day}")
        past = cutoff.past
        past_goal_mask = goal_mask[log.times <= cutoff.past.end]
        waits = compute_time_to_goal(cutoff.queries, goal_mask)
        plus_probabilities = train_horizon_model(past, past_goal_mask, seed).predict_probabilities(
            Queries.as_of(past, past.end), past_goal_mask, cutoff.horizons
        )
        for days, predicted in zip(cutoff.horizons, plus_probabilities.T, strict=True):
            progress((index + 0.5) / len(CUTOFF_QUANTILES), f"Forecasting as of {cutoff.day}")
            outcomes = waits <= days * DAY
            forecasts.append(
                pd.DataFrame({"days": days, "predicted": predicted, "happened": outcomes})
            )
            scores += [
                (
                    cutoff.day,
                    days,
                    name,
                    len(probabilities),
                    probabilities.sum(),
                    outcomes.sum(),
                    ((probabilities - outcomes) ** 2).mean(),
                    compute_auc(probabilities, outcomes),
                )
                for name, probabilities in (
                    {LSHP_PLUS_LABEL: predicted}
                    | predict_baseline_probabilities(past, past_goal_mask, days)
                ).items()
            ]
    pooled = pd.concat(forecasts)
    bins = pooled.groupby(["days", np.digitize(pooled["predicted"], _CALIBRATION_BIN_EDGES)])
    calibration = bins.mean().assign(users=bins.size()).reset_index("days")
    return ProbabilityBacktest(
        pd.DataFrame(
            scores,
            columns=["cut", "days", "model", "users", "expected", "happened", "brier", "auc"],
        ),
        calibration[calibration["users"] >= _MIN_USERS_PER_BIN].reset_index(drop=True),
        len(log.users) / n_users,
    )


def backtest_next_actions(
    log: EventLog,
    train: Callable[[EventLog, Progress], Estimator],
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Backtest the top next action, for users who returned within each horizon or at any time.

    `claimed` is its mean predicted probability and `right` its accuracy. `most_common` is the
    accuracy of always predicting the most common action.
    """
    log = log.sample_log(MAX_BACKTEST_EVENTS, seed)
    rows = []
    for index, cutoff in enumerate(iter_cutoffs(log)):
        cutoff_progress = scale_progress(
            progress,
            index / len(CUTOFF_QUANTILES),
            (index + 1) / len(CUTOFF_QUANTILES),
            f"Forecasting as of {cutoff.day}",
        )
        returning = select_returning_users(cutoff.queries)
        table = train(cutoff.past, cutoff_progress).predict(cutoff.past).set_index("user")
        table = table.loc[log.users[returning.users]]
        waits = log.times[returning.stop] - returning.now
        modal_action = log.actions.get_loc(
            cutoff.past.actions[cutoff.past.events_per_action.argmax()]
        )
        outcomes = {
            "claimed": table["chance_1"].to_numpy(),
            "right": compute_hit_fraction(returning, log.actions.get_indexer(table["next_1"])),
            "most_common": compute_hit_fraction(returning, np.full(len(returning), modal_action)),
        }
        for days in (*cutoff.horizons, np.inf):
            if (has_returned := waits <= days * DAY).any():
                means = {name: values[has_returned].mean() for name, values in outcomes.items()}
                rows.append({"cut": cutoff.day, "days": days, "users": has_returned.sum()} | means)
    return pd.DataFrame(rows, columns=["cut", "days", "users", "claimed", "right", "most_common"])


def forecast_totals(
    log: EventLog, goal_mask: BoolArray | None, seed: int = 0, progress: Progress = ignore_progress
) -> pd.DataFrame:
    """Run `predict_totals` for the supported periods, with intervals from backtest errors."""
    n_users = len(log.users)
    event_mask = np.ones(len(log), np.bool_) if goal_mask is None else goal_mask
    log, event_mask = log.sample_with_mask(event_mask, MAX_BACKTEST_EVENTS, seed)
    lengths = np.diff(PERIODS)[:, 0]
    errors = []
    for index, cutoff in enumerate(iter_cutoffs(log)):
        progress(index / (len(CUTOFF_QUANTILES) + 1), f"Forecasting totals as of {cutoff.day}")
        counts = count_future_events(cutoff.queries, event_mask)
        actual = (counts > 0 if goal_mask is None else counts).sum(axis=0)
        expected = predict_totals(
            cutoff.past,
            None if goal_mask is None else event_mask[log.times <= cutoff.past.end],
            seed,
        )
        is_observed = PERIODS[:, 1] <= min(
            (log.end - cutoff.past.end) / DAY, compute_max_horizon(cutoff.past)
        )
        errors.append(np.where(is_observed, np.log((actual + 1) / (expected + 1)), np.nan))
    expected = predict_totals(log, None if goal_mask is None else event_mask, seed)
    squares = pd.DataFrame(errors).T ** 2
    log_error = np.sqrt(
        squares.groupby(lengths).mean().mean(axis=1)[lengths].to_numpy() + 1 / (expected + 1)
    )
    low, high = (
        np.maximum((expected + 1) * np.exp(sign * _INTERVAL_Z_SCORE * log_error) - 1, 0)
        for sign in (-1, 1)
    )
    table = pd.DataFrame(
        {"from": log.to_timestamps(log.logged_end + PERIODS[:, 0] * DAY), "days": lengths}
    )
    table[["expected", "low", "high"]] = np.column_stack([expected, low, high]) * (
        n_users / len(log.users)
    )
    table["high"] = table["high"].clip(upper=n_users if goal_mask is None else None)
    return table[(PERIODS[:, 1] <= compute_max_horizon(log)) & np.isfinite(log_error)].reset_index(
        drop=True
    )
