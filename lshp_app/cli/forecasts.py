"""The `lshp predict` command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lshp_app.cli import view_output
from lshp_app.cli.input_loading import LogOptions, apply_model_options
from lshp_app.cli.options import (
    GoalOption,
    JsonOption,
    LogsArgument,
    OutputOption,
    SchedulerOption,
    parse_log_options,
    parse_model_options,
    with_options,
)
from lshp_core.reading.settings import ReadSettings
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.files import check_output

if TYPE_CHECKING:
    import pandas as pd

    from lshp_core import Analysis, EventLog
    from lshp_core.views.view import View


@with_options(options=parse_log_options, model_options=parse_model_options)
def run_predict(
    files: LogsArgument,
    options: LogOptions,
    model_options: dict[str, Any],
    output_file: OutputOption = None,
    model: Annotated[
        str | None, typer.Option(help="lshp+ (default), or lshp with the model options.")
    ] = None,
    train: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Learn from this log instead.")
    ] = None,
    goal: GoalOption = None,
    backtest: Annotated[
        bool, typer.Option("--backtest", help="Test such forecasts at earlier dates of the log.")
    ] = False,
    totals: Annotated[
        bool, typer.Option("--totals", help="Active users and goals for each coming day and week.")
    ] = False,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write each user's chances of a return and likeliest next actions, as of the log's end."""
    from lshp_app.cli import output
    from lshp_core import Analysis
    from lshp_core.analysis import shared_tasks
    from lshp_core.analysis.options import HAWKES
    from lshp_core.export.tables import write_table
    from lshp_core.goals.target import LABEL
    from lshp_core.text.rich_text import as_text
    from lshp_core.views.forecast import aggregate_views, forecast_views
    from lshp_core.views.goal import goal_forecast, goal_selection

    if not (output_file or backtest or totals):
        raise InputError(
            "Give a file for the forecasts with -o, or ask for --backtest or --totals."
        )
    if output_file:
        check_output(output_file, [train])
    overrides = {"goal": goal, "forecast": model and {"model": model.lower()}}
    with view_output.open_distributable_analysis(
        files, options, output_file, scheduler, **overrides
    ) as analysis:
        progress = analysis.executor.progress
        training_analysis = analysis
        model_name = analysis.recipe.forecast.model
        if train:
            recipe = analysis.recipe.edit(reading=ReadSettings(), segment=None, group_by=None)
            training_analysis = Analysis(
                analysis.get_result(partial(shared_tasks.build_second_log_task, file=train)),
                recipe,
                progress=progress,
            )
        seed = {"seed": model_options["seed"]} if "seed" in model_options else {}
        training_analysis = (
            apply_model_options(training_analysis, model_options)
            if model_name == HAWKES
            else training_analysis.edit(model=seed)
        )
        if sampling_note := forecast_views.describe_sampling(training_analysis):
            output.print_warning(f"Note: {sampling_note}")
        if model_name == HAWKES and (
            warning := training_analysis.get_result(shared_tasks.build_fit_task).warning
        ):
            output.print_warning(f"Warning: {warning}")
        target_analysis = (
            analysis.edit(model=training_analysis.recipe.model) if train else training_analysis
        )
        with_goal = bool(
            goal or (analysis.recipe.goal and goal_selection.resolve_goal(analysis).kind != LABEL)
        )
        views = _build_backtest_views(target_analysis, with_goal) if backtest else {}
        views |= (
            {"totals": aggregate_views.build_totals_forecast_view(target_analysis)}
            if totals
            else {}
        )
        partitions = analysis.get_result(shared_tasks.build_partitions_task)
        payload: dict[str, Any] = {
            "model": model_name,
            "users": partitions.map_reduce(_count_users),
        }
        if output_file:
            forecaster = training_analysis.get_result(forecast_views.build_model_task).forecaster(
                analysis.log
            )
            table = forecaster.forecast_partitions(partitions, progress)
            if with_goal:
                table = table.join(
                    analysis.get_result(goal_forecast.build_goal_probabilities_task).filter(
                        regex="^(goal|reason)"
                    )
                )
            write_table(output_file, table)
            payload |= _summarize_forecasts(table, forecaster.horizons)
    summary = {name: " ".join(map(as_text, view.text.values())) for name, view in views.items()}
    tables = {name: next(iter(view.tables.values())) for name, view in views.items()}
    if as_json:
        records = {
            name: view_table.astype(dict.fromkeys(view_table.filter(["from"]), str)).to_dict(
                "records"
            )
            for name, view_table in tables.items()
        }
        output.print_json(payload | ({"summary": summary} if summary else {}) | records)
        return
    expected_returns = {
        f"Expected back within {days} d": user_count
        for days, user_count in payload.get("expected_back", {}).items()
    }
    output.print_fields(
        {"Users": payload["users"]}
        | expected_returns
        | {name.capitalize(): text for name, text in summary.items()}
    )
    for name, view_table in tables.items():
        output.print_table(name.capitalize(), view_table)


def _count_users(log: EventLog) -> int:
    return len(log.users)


def _build_backtest_views(analysis: Analysis, with_goal: bool) -> dict[str, View]:
    from lshp_core.views.forecast import backtest_views
    from lshp_core.views.goal import goal_forecast

    views = {
        "returns": backtest_views.build_return_backtest_view(analysis),
        "guesses": backtest_views.build_next_action_backtest_view(analysis),
    }
    return views | ({"goal": goal_forecast.build_goal_backtest_view(analysis)} if with_goal else {})


def _summarize_forecasts(table: pd.DataFrame, horizons: list[int]) -> dict[str, Any]:
    """Return the expected returning users per horizon, and warn of missing forecasts."""
    from lshp_app.cli import output

    if not horizons:
        output.print_warning("Note: The log is too short to forecast returns.")
    if unpredictable_count := int((~table["is_foreseeable"]).sum()):
        output.print_warning(
            f"Note: Nothing can be said of the next action of {unpredictable_count:,} of the "
            "users; see is_foreseeable."
        )
    return {
        "horizons": horizons,
        "expected_back": {str(days): float(table[f"return_{days}d"].sum()) for days in horizons},
    }
