"""Forecasts of each user's probability of reaching the goal, and their backtest."""

from dataclasses import dataclass

import pandas as pd

from lshp_core.analysis import distributed, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.evaluation.backtest import ProbabilityBacktest, backtest_probabilities
from lshp_core.events.event_log import EventLog
from lshp_core.goals.probabilities import (
    predict_after_steps,
    predict_goal_probabilities,
    train_goal_model,
)
from lshp_core.goals.target import Target
from lshp_core.prediction.forecasts import get_default_horizon, get_supported_horizons
from lshp_core.prediction.horizon_hazard import HorizonHazardModel
from lshp_core.runtime.progress import Progress
from lshp_core.text.rich_text import Name, Sentence, format_count, format_percent, join_sentences
from lshp_core.views.forecast import backtest_views
from lshp_core.views.goal import goal_selection
from lshp_core.views.registry import register_view
from lshp_core.views.view import View


@dataclass(kw_only=True)
class GoalForecastView(View):
    horizons: list[int]  # in days
    top_users: pd.Series  # the highest-ranked users, which can be saved as a segment


def build_goal_model_task(analysis: Analysis) -> Task[HorizonHazardModel]:
    return Task(
        train_goal_model,
        shared_tasks.build_events_task(analysis),
        goal_selection.build_target_task(analysis),
        analysis.recipe.model.seed,
        label="Learning who reaches the goal",
    )


def build_goal_probabilities_task(analysis: Analysis) -> Task[pd.DataFrame]:
    goals = distributed.build_partitioned_task(
        analysis,
        Task(
            _make_pair,
            shared_tasks.build_events_task(analysis),
            goal_selection.build_target_task(analysis),
            cache_size=1,
        ),
    )
    return Task(
        predict_goal_probabilities,
        goals,
        build_goal_model_task(analysis),
        label="Forecasting the goal",
    )


@register_view("prospects.about_to", is_pinnable=False)
def build_goal_forecast_view(analysis: Analysis) -> GoalForecastView:
    log = analysis.get_result(shared_tasks.build_events_task)
    target = analysis.get_result(goal_selection.build_target_task)
    table = analysis.get_result(
        lambda analysis: Task(_sort_by_probability, build_goal_probabilities_task(analysis))
    )
    days = get_default_horizon(get_supported_horizons(log))
    probability = table[f"goal_{days}d"]
    n_top = min(analysis.recipe.goal_options.n_likeliest, len(table))
    end = log.to_timestamps([log.logged_end])[0]
    view = GoalForecastView(
        title="Likely to convert",
        tables={"about-to": table.assign(goal=target.name)},
        horizons=get_supported_horizons(log),
        top_users=table["user"].head(n_top),
    )
    view.text["outcome"] = [
        f"Of the {format_count(len(table), 'user')} in the log, expect about "
        f"{probability.sum():,.0f} to reach the goal, ",
        *goal_selection.describe_target(target),
        f", within {format_count(days, 'day')} of {end.day} {end:%B %Y}. The likeliest {n_top:,} "
        f"have a chance of {format_percent(probability.head(n_top).mean())} on average.",
    ]
    view.text["reasons"] = [
        "The reasons are the model's own: they go with the goal, and need not cause it."
    ]
    return view


def describe_what_if_probabilities(analysis: Analysis, steps: list[str]) -> Sentence:
    """Describe the goal probability after each of `steps`, in a hypothetical session."""
    model = analysis.get_result(build_goal_model_task)
    log = analysis.get_result(shared_tasks.build_events_task)
    target = analysis.get_result(goal_selection.build_target_task)
    days = get_default_horizon(get_supported_horizons(log))
    step_probabilities = zip(
        steps, predict_after_steps(log, target, model, steps, days), strict=True
    )
    phrases: list[Sentence] = [
        [f"{format_percent(probability)} after ", Name(step)]
        for step, probability in step_probabilities
    ]
    return [
        "The model's chance of ",
        *goal_selection.describe_target(target),
        f" still to come within {format_count(days, 'day')}: ",
        *join_sentences(phrases, "and then"),
        ".",
    ]


@register_view("prospects.record", options=("goal", "goal_options"))
def build_goal_backtest_view(analysis: Analysis) -> View:
    def build_backtest_task(analysis: Analysis) -> Task[ProbabilityBacktest]:
        return Task(
            _backtest_goal,
            shared_tasks.build_events_task(analysis),
            goal_selection.build_target_task(analysis),
            analysis.recipe.model.seed,
            build_goal_model_task(analysis),
            label="Backtesting the goal's chances",
        )

    return backtest_views.build_probability_backtest_view(
        analysis.get_result(build_backtest_task, in_background=True), "reached the goal"
    )


def _make_pair(log: EventLog, target: Target) -> tuple[EventLog, Target]:
    return log, target


def _backtest_goal(
    log: EventLog, target: Target, seed: int, _: HorizonHazardModel, progress: Progress
) -> ProbabilityBacktest:
    """Backtest the goal model. The unused model argument makes this task fail if training fails."""
    return backtest_probabilities(log, target.goal_mask, seed, progress)


def _sort_by_probability(table: pd.DataFrame) -> pd.DataFrame:
    sort_column = table.filter(regex=r"^goal_\d+d$").columns[:2][-1]
    return table.sort_values(sort_column, ascending=False, kind="stable", ignore_index=True)
