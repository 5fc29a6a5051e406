"""Backtests of forecasts made as of earlier dates in the log."""

import numpy as np
import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import HAWKES
from lshp_core.analysis.tasks import Task
from lshp_core.evaluation.backtest import (
    LSHP_PLUS_LABEL,
    MAX_BACKTEST_EVENTS,
    ProbabilityBacktest,
    backtest_next_actions,
    backtest_probabilities,
)
from lshp_core.evaluation.return_baselines import RECENCY_BASELINE, TREES_BASELINE
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.estimators import LSHP, fit_hawkes
from lshp_core.hawkes.fit import Fit
from lshp_core.plus.estimator import LSHPPlus
from lshp_core.prediction.estimator import Estimator
from lshp_core.prediction.forecasts import get_default_horizon
from lshp_core.runtime.progress import Progress
from lshp_core.text.rich_text import format_count, format_percent
from lshp_core.views.forecast.charts import plot_reliability
from lshp_core.views.registry import register_view
from lshp_core.views.view import View, make_chart


@register_view("backtest.of_returns")
def build_return_backtest_view(analysis: Analysis) -> View:
    def build_backtest_task(analysis: Analysis) -> Task[ProbabilityBacktest]:
        return Task(
            _backtest_returns,
            shared_tasks.build_events_task(analysis),
            analysis.recipe.model.seed,
            label="Backtesting returns",
        )

    return build_probability_backtest_view(
        analysis.get_result(build_backtest_task, in_background=True), "came back"
    )


def build_next_action_backtest_view(analysis: Analysis) -> View:
    """Return the backtest of next-action predictions by the recipe's forecast model."""
    table = analysis.get_result(_build_next_action_backtest_task, in_background=True)
    view = View(title="How far to trust this", tables={"backtest-guesses": table})
    unlimited_horizon = table[table["days"] == np.inf]
    view.text["record"] = [
        "Nobody came back after the earlier dates, so guesses at the next action are untested."
    ]
    if len(unlimited_horizon):
        mean_probability, accuracy, baseline_accuracy = (
            np.average(unlimited_horizon[name], weights=unlimited_horizon["users"])
            for name in ("claimed", "right", "most_common")
        )
        summary = (
            f"Made as of {format_count(len(unlimited_horizon), 'earlier date')} of this log, the "
            f"first guess at the next action was given {format_percent(mean_probability)} on "
            f"average, and was right for {format_percent(accuracy)} of the "
            f"{format_count(unlimited_horizon['users'].sum(), 'forecast')} whose user came back. "
            f"Naming the most common action was right for {format_percent(baseline_accuracy)}."
        )
        if len(analysis.get_result(shared_tasks.build_events_task)) > MAX_BACKTEST_EVENTS:
            summary += (
                f" This is from a random sample of users with {MAX_BACKTEST_EVENTS:,} events."
            )
        view.text["record"] = [summary]
    return view


def build_probability_backtest_view(backtest: ProbabilityBacktest, outcome_phrase: str) -> View:
    scores = backtest.scores
    days = get_default_horizon(sorted(set(scores["days"])))
    horizon_scores = scores[scores["days"] == days]
    lshp_scores = horizon_scores[horizon_scores["model"] == LSHP_PLUS_LABEL]
    brier = horizon_scores.groupby("model")["brier"].mean()
    view = View(title="How far to trust this", tables={"backtest": scores})
    summary = (
        f"Made as of {format_count(len(lshp_scores), 'earlier date')} of this log, these "
        f"forecasts expected {lshp_scores['expected'].sum():,.0f} users within "
        f"{format_count(days, 'day')}, and {lshp_scores['happened'].sum():,} {outcome_phrase}. "
        f"Their error (Brier score; lower is better) was {brier[LSHP_PLUS_LABEL]:.3g}, against "
        f"{brier[TREES_BASELINE]:.3g} for boosted trees on recency and counts, and "
        f"{brier[RECENCY_BASELINE]:.3g} for days silent alone."
    )
    if backtest.sample_fraction < 1:
        summary += (
            f" This is from a random {format_percent(backtest.sample_fraction)} of the users."
        )
    view.text["record"] = [summary]
    if len(backtest.calibration):
        view.charts["calibration"] = make_chart(
            plot_reliability, backtest.calibration, f"Share who {outcome_phrase}"
        )
    return view


def _backtest_returns(log: EventLog, seed: int, progress: Progress) -> ProbabilityBacktest:
    return backtest_probabilities(log, np.ones(len(log), np.bool_), seed, progress)


def _build_next_action_backtest_task(analysis: Analysis) -> Task[pd.DataFrame]:
    fit = (
        shared_tasks.build_fit_task(analysis) if analysis.recipe.forecast.model == HAWKES else None
    )
    return Task(
        _backtest_next_actions,
        shared_tasks.build_events_task(analysis),
        fit,
        analysis.recipe.model.seed,
        label="Backtesting next actions",
    )


def _backtest_next_actions(
    log: EventLog, fit: Fit | None, seed: int, progress: Progress
) -> pd.DataFrame:
    def train_model(train_log: EventLog, train_progress: Progress) -> Estimator:
        return (
            LSHP.from_fit(fit_hawkes(train_log, fit.resolved_settings, train_progress))
            if fit
            else LSHPPlus(seed).fit(train_log, train_progress)
        )

    return backtest_next_actions(log, train_model, seed, progress)
