"""The forecast of total active users and goal events, among the log's existing users."""

from functools import partial

import pandas as pd

from lshp_core.analysis import distributed, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.evaluation.backtest import forecast_totals
from lshp_core.events.event_log import EventLog
from lshp_core.goals.probabilities import MIN_GOALS
from lshp_core.goals.target import ACTION, Target
from lshp_core.runtime.progress import Progress
from lshp_core.text.rich_text import Name, Sentence, format_count
from lshp_core.views.forecast.charts import plot_totals
from lshp_core.views.goal import goal_selection
from lshp_core.views.registry import register_view
from lshp_core.views.view import View, make_chart


@register_view("totals.totals", options=("goal", "forecast"))
def build_totals_forecast_view(analysis: Analysis) -> View:
    distributed.reject_if_distributed(analysis, "forecast totals")
    log = analysis.get_result(shared_tasks.build_events_task)
    target = analysis.get_result(goal_selection.build_target_task)
    measures: dict[str, Sentence] = {"active users": ["of them to be active"]}
    if target.kind == ACTION and (target.goal_mask & log.has_history).sum() >= MIN_GOALS:
        measures["goals"] = ["events of ", Name(target.name)]
    tables = {
        name: analysis.get_result(partial(_build_totals_task, measure=name)) for name in measures
    }
    view = View(
        title="Totals", tables={"totals": pd.concat(tables, names=["measure", None]).reset_index(0)}
    )
    for name, table in tables.items():
        if not len(table):
            view.text[name] = ["The log is too short to forecast totals."]
            break
        days = table["days"].max()
        periods = table[table["days"] == min(analysis.recipe.forecast.total_days, days)]
        first = periods.iloc[0]
        prefix = (
            "Expect"
            if view.text
            else f"From the {format_count(len(log.users), 'user')} already in the log, expect"
        )
        view.text[name] = [
            f"{prefix} about {first['expected']:,.0f} ({first['low']:,.0f} to "
            f"{first['high']:,.0f}) ",
            *measures[name],
            f" in the {'7 days' if first['days'] > 1 else '24 hours'} after it ends.",
        ]
        view.charts[name.replace(" ", "-")] = make_chart(plot_totals, periods, name.capitalize())
    view.text["method"] = [
        "New users are not counted. Each range comes from how far such forecasts were out at "
        "earlier dates of this log."
    ]
    return view


def _build_totals_task(analysis: Analysis, measure: str) -> Task[pd.DataFrame]:
    target = goal_selection.build_target_task(analysis) if measure == "goals" else None
    return Task(
        _forecast_measure_totals,
        shared_tasks.build_events_task(analysis),
        target,
        analysis.recipe.model.seed,
        label="Forecasting totals",
        cache_size=4,
    )


def _forecast_measure_totals(
    log: EventLog, target: Target | None, seed: int, progress: Progress
) -> pd.DataFrame:
    return forecast_totals(log, target.goal_mask if target else None, seed, progress)
