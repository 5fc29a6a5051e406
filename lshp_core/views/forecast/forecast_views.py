"""Views of each user's next action and probability of returning."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from lshp_core.analysis import distributed, options, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.executor import ResultPendingError
from lshp_core.analysis.tasks import Task
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.estimators import LSHP
from lshp_core.prediction.estimator import Estimator
from lshp_core.prediction.forecasts import MIN_FORESEEABLE_PROBABILITY, Forecaster
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.runtime.progress import Progress
from lshp_core.text.durations import format_duration
from lshp_core.text.rich_text import Name, format_count
from lshp_core.views.common import name_resolution
from lshp_core.views.data.data_views import get_provenance
from lshp_core.views.forecast.charts import plot_next_actions, plot_return_curve
from lshp_core.views.goal import goal_forecast
from lshp_core.views.registry import Placement, register_resolver, register_view
from lshp_core.views.view import View, make_chart

_TOP_ACTION_COUNT = 8


@dataclass(kw_only=True)
class UserListView(View):
    """A view whose single table has one row per user."""

    horizons: list[int]  # in days
    attribute_columns: list[str] = field(default_factory=list)


def build_model_task(analysis: Analysis, is_refined: bool = True) -> Task[Estimator]:
    if analysis.recipe.forecast.model == options.PLUS:
        return (
            shared_tasks.build_plus_task(analysis)
            if is_refined
            else shared_tasks.build_first_stage_plus_task(analysis)
        )
    return Task(LSHP.from_fit, shared_tasks.build_fit_task(analysis))


def build_forecaster_task(analysis: Analysis, is_refined: bool = True) -> Task[Forecaster]:
    return Task(
        _create_forecaster,
        build_model_task(analysis, is_refined),
        shared_tasks.build_events_task(analysis),
        label="Learning who comes back",
    )


def build_forecasts_task(analysis: Analysis, is_refined: bool = True) -> Task[pd.DataFrame]:
    label = "Refining the forecasts" if is_refined else "Forecasting"
    return Task(
        _forecast_all_users,
        build_forecaster_task(analysis, is_refined),
        shared_tasks.build_partitions_task(analysis),
        label=label,
    )


def get_best_available[Value](
    analysis: Analysis, task_factory: Callable[..., Task[Value]]
) -> Value:
    """Return the refined result, or the first-stage one while refinement runs in the background."""
    if analysis.executor.supports_background and analysis.find_result(build_forecasts_task) is None:
        first_stage = analysis.get_result(partial(task_factory, is_refined=False))
        with suppress(ResultPendingError):
            analysis.get_result(build_forecasts_task, in_background=True)
        return first_stage
    return analysis.get_result(task_factory)


def describe_sampling(analysis: Analysis) -> str:
    """Describe the training sample, or return an empty string if all users were used."""
    if distributed.is_distributed(analysis) and get_provenance(log := analysis.log).is_sample:
        return f"The forecasts were learnt from a random {format_count(len(log.users), 'user')}."
    is_plus = analysis.recipe.forecast.model == options.PLUS
    return (
        analysis.get_result(shared_tasks.build_first_stage_plus_task).sampling_ if is_plus else ""
    )


def resolve_user(analysis: Analysis) -> str:
    """Return the recipe's user, by default the one most likely to return."""
    return analysis.recipe.user or str(
        get_best_available(analysis, build_forecasts_task)["user"].iloc[0]
    )


@register_view("forecast.one_user", is_pinnable=False)
def build_user_forecast_view(analysis: Analysis) -> View:
    log = analysis.get_result(shared_tasks.build_events_task)
    user = name_resolution.validate_user(analysis, resolve_user(analysis))
    forecaster = get_best_available(analysis, build_forecaster_task)
    last_index = log.user_offsets[log.get_user_code(user) + 1] - 1
    inactivity = log.logged_end - log.logged_times[last_index]
    time_phrase = (
        f"{format_duration(inactivity)} before the log ends"
        if inactivity
        else "just as the log ends"
    )
    view = View(title="One user")
    view.text["last"] = [
        Name(user),
        " last did ",
        Name(log.actions[log.action_codes[last_index]]),
        f", {time_phrase}.",
    ]
    view.charts["next-actions"] = make_chart(
        plot_next_actions, forecaster.next_actions(user, _TOP_ACTION_COUNT).assign(user=user)
    )
    if view.charts["next-actions"].data["probability"].iloc[0] < MIN_FORESEEABLE_PROBABILITY:
        view.text["unforeseeable"] = [
            "Nothing can be said of their next action: none has a chance of "
            f"{MIN_FORESEEABLE_PROBABILITY:.0%}."
        ]
    if forecaster.longest_days:
        view.charts["return-curve"] = make_chart(
            plot_return_curve, forecaster.return_curve(user).assign(user=user)
        )
    else:
        view.text["return-curve"] = ["The log has too few sessions to tell."]
    return view


@register_view(
    "forecast.everyone",
    is_pinnable=False,
    workbook=Placement(140, "Forecasts", lambda analysis: analysis.recipe.report.forecasts),
)
def build_all_forecasts_view(analysis: Analysis) -> UserListView:
    table = get_best_available(analysis, build_forecasts_task)
    horizons = get_best_available(analysis, build_forecaster_task).horizons
    expected = [
        f"{table[f'return_{days}d'].sum():,.0f} within {format_count(days, 'day')}"
        for days in horizons
    ]
    summary = f"Of these users, expect to see {', '.join(expected)}."
    if n_unpredictable := int((~table["is_foreseeable"]).sum()):
        summary += (
            f" For {n_unpredictable:,} of them, no next action has a chance of "
            f"{MIN_FORESEEABLE_PROBABILITY:.0%}."
        )
    too_short_message = "The log is too short to forecast returns."
    return build_user_list_view(
        analysis, "forecasts", table, summary if horizons else too_short_message
    )


def mask_unpredictable_actions(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` for display, with predictions blanked where `is_foreseeable` is false."""
    predictions = table.filter(regex=r"^(next|chance)_\d$")
    return table.assign(**predictions.where(table["is_foreseeable"], axis=0)).fillna(
        {"next_1": "(cannot be foreseen)"}
    )


def resolve_what_if_steps(analysis: Analysis) -> tuple[str, ...]:
    steps = analysis.recipe.forecast.what_if
    return (
        tuple(name_resolution.list_actions(analysis)[:1])
        if steps is None
        else tuple(name_resolution.map_action_to_group(analysis, step) for step in steps)
    )


@register_view("forecast.what_if", options=("goal", "forecast"))
def build_what_if_view(analysis: Analysis) -> View:
    view = View(title="What if")
    steps = [
        name_resolution.validate_action(analysis, step) for step in resolve_what_if_steps(analysis)
    ]
    if steps:
        predictions = (
            get_best_available(analysis, build_forecaster_task)
            .what_if(steps)
            .assign(after=" → ".join(steps))
        )
        view.charts["what-if"] = make_chart(plot_next_actions, predictions)
        with view.suppress_part_errors():
            view.text["goal"] = goal_forecast.describe_what_if_probabilities(analysis, steps)
    return view


def build_user_list_view(
    analysis: Analysis, name: str, table: pd.DataFrame, summary: str = ""
) -> UserListView:
    log = analysis.get_result(shared_tasks.build_events_task)
    end = log.to_timestamps([log.logged_end])[0]
    view = UserListView(
        title="Forecasts",
        tables={name: table},
        horizons=get_best_available(analysis, build_forecaster_task).horizons,
    )
    view.text["extent"] = [
        f"{format_count(len(table), 'user')}, as of {end.day} {end:%B %Y, %H:%M}."
    ]
    if summary:
        view.text["summary"] = [summary]
    return view


def _create_forecaster(model: Estimator, log: EventLog) -> Forecaster:
    return model.forecaster(log)


def _forecast_all_users(
    forecaster: Forecaster, logs: Partitioned[EventLog], progress: Progress
) -> pd.DataFrame:
    table = forecaster.forecast_partitions(logs, progress)
    return table.sort_values([*table.filter(regex="^return_"), "events"], ascending=False)


@register_resolver("forecast")
def _resolve_options(analysis: Analysis) -> dict[str, object]:
    return {"what_if": resolve_what_if_steps(analysis)}
