"""The `lshp drivers` and `lshp credit` commands."""

from typing import Annotated, Any

import typer

from lshp_app.cli import view_output
from lshp_app.cli.input_loading import LogOptions, apply_model_options, fit_analysis, load_log
from lshp_app.cli.options import (
    GoalOption,
    JsonOption,
    LogsArgument,
    OutputOption,
    parse_log_options,
    parse_model_options,
    with_options,
)

WindowOption = Annotated[
    str | None, typer.Option(help="The goal's window: 7d (default), 2h, or session.")
]
ValueOption = Annotated[str | None, typer.Option(metavar="COLUMN", help="What each goal is worth.")]


@with_options(options=parse_log_options)
def run_drivers(
    files: LogsArgument,
    options: LogOptions,
    goal: GoalOption = None,
    within: WindowOption = None,
    value: ValueOption = None,
    output_file: OutputOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the actions after which a goal is more or less likely than for comparable users."""
    from lshp_core.views.goal import driver_views
    from lshp_core.views.goal.goal_api import with_goal_options

    with view_output.open_analysis(files, options, output_file) as (analysis, _):
        view = driver_views.build_drivers_view(
            with_goal_options(load_log(analysis), goal, within=within, value=value)
        )
    driver_table = view.tables["drivers"]
    view_output.write_view(
        view,
        view.tables,
        driver_table,
        output_file,
        as_json,
        dict(driver_table.iloc[0][["goal", "within"]]),
    )


@with_options(options=parse_log_options, model_options=parse_model_options)
def run_credit(
    files: LogsArgument,
    options: LogOptions,
    model_options: dict[str, Any],
    goal: GoalOption = None,
    within: WindowOption = None,
    value: ValueOption = None,
    channel: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Attribute to its values, not the actions.")
    ] = None,
    output_file: OutputOption = None,
    as_json: JsonOption = False,
) -> None:
    """Divide the goals among actions or channels, by removal effect and by the standard rules."""
    from lshp_core.views.goal import attribution_views
    from lshp_core.views.goal.goal_api import with_goal_options

    with view_output.open_analysis(files, options, output_file) as (analysis, progress):
        analysis = fit_analysis(apply_model_options(analysis, model_options), progress)
        view = attribution_views.build_attribution_view(
            with_goal_options(analysis, goal, within=within, value=value, channel=channel)
        )
    view_output.write_view(view, view.tables, view.tables["credit"], output_file, as_json)
