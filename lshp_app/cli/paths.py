"""The `lshp funnel`, `lshp flow`, `lshp retention` and `lshp changes` commands."""

from typing import Annotated

import typer

from lshp_app.cli import view_output
from lshp_app.cli.input_loading import LogOptions
from lshp_app.cli.options import (
    GoalOption,
    JsonOption,
    LogsArgument,
    OutputOption,
    SchedulerOption,
    parse_log_options,
    with_options,
)

BreakdownOption = Annotated[
    str | None, typer.Option(metavar="ATTRIBUTE", help="Break it down by this, or by (segments).")
]


@with_options(options=parse_log_options)
def run_funnel(
    files: LogsArgument,
    options: LogOptions,
    step: Annotated[
        list[str] | None,
        typer.Option(
            help="In order: an action, A|B or a pattern, perhaps with ' where price > 5'. "
            "By default proposed."
        ),
    ] = None,
    within: Annotated[
        str | None, typer.Option(help="From the first step: 7d (default), 2h, or session.")
    ] = None,
    same: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Every step must be for the same item.")
    ] = None,
    starts_since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Attempts that start from this day.")
    ] = None,
    starts_until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Later steps may fall after it.")
    ] = None,
    by: BreakdownOption = None,
    stopped: Annotated[
        int | None,
        typer.Option(
            metavar="STEP",
            min=2,
            help="Describe those who dropped off before this step; -o lists them.",
        ),
    ] = None,
    output_file: OutputOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count the users who get through some steps, and show where they drop off."""
    from lshp_core.runtime.errors import InputError
    from lshp_core.views.paths import funnel_views
    from lshp_core.views.paths.path_api import with_funnel_options

    funnel_options = {"within": within, "same": same, "since": starts_since, "until": starts_until}
    with view_output.open_distributable_analysis(
        files, options, output_file, scheduler
    ) as analysis:
        analysis = with_funnel_options(analysis, step, by=by, focus=stopped, **funnel_options)
        view = funnel_views.build_funnel_view(analysis)
        tables = {"steps": view.tables["funnel"]}
        if by_group := funnel_views.build_funnel_by_group_view(analysis).tables:
            tables["by_group"] = by_group["funnel-by-group"]
        output_table = [*tables.values()][-1]
        if stopped:
            if stopped > len(tables["steps"]):
                raise InputError(f"The funnel has only {len(tables['steps'])} steps.", "stopped")
            dropoff_view = funnel_views.build_dropoff_view(analysis)
            view.text |= dropoff_view.text
            tables |= {name: chart.data for name, chart in dropoff_view.charts.items()}
            tables |= (
                {"with_stopping": dropoff_view.tables["with-stopping"]}
                if dropoff_view.charts
                else {}
            )
            output_table = dropoff_view.tables["stopped-users"]
        metadata = {"within": funnel_views.resolve_options(analysis).within}
    view_output.write_view(
        view, tables, output_table, output_file, as_json, metadata, ["steps", "by_group"]
    )


@with_options(options=parse_log_options)
def run_flow(
    files: LogsArgument,
    options: LogOptions,
    after: Annotated[
        str | None, typer.Option(metavar="ACTION", help="By default from each session's start.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="ACTION", help="Or (exit), for each session's end.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="How many to follow; 4 by default.")] = None,
    top: Annotated[
        int | None, typer.Option(help="The actions named at each step; 6 by default.")
    ] = None,
    collapse: Annotated[
        bool | None, typer.Option(help="Count a run of one action as one step.")
    ] = None,
    output_file: OutputOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count the sessions at each step, and where they begin and end."""
    from lshp_core.views.paths import flow_views
    from lshp_core.views.paths.path_api import with_flow_options

    with view_output.open_distributable_analysis(
        files, options, output_file, scheduler
    ) as analysis:
        analysis = with_flow_options(
            analysis,
            after,
            before,
            n_steps=steps,
            width=top,
            collapses_repeats=collapse,
        )
        view = flow_views.build_flow_view(analysis)
        entry_exit_view = flow_views.build_entry_exit_view(analysis)
    tables = {"steps": view.tables["flow"]} | {
        name.replace("-", "_"): table for name, table in entry_exit_view.tables.items()
    }
    view.text |= entry_exit_view.text
    view_output.write_view(
        view, tables, tables["steps"], output_file, as_json, untruncated_tables=["steps"]
    )


@with_options(options=parse_log_options)
def run_retention(
    files: LogsArgument,
    options: LogOptions,
    period: Annotated[str | None, typer.Option(help="day, week (default) or month.")] = None,
    doing: Annotated[
        str | None, typer.Option(metavar="ACTION", help="Count only this as coming back.")
    ] = None,
    by: BreakdownOption = None,
    output_file: OutputOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count who comes back, by when they were first seen."""
    from lshp_core.views.paths import retention_views
    from lshp_core.views.paths.path_api import with_retention_options

    with view_output.open_distributable_analysis(
        files, options, output_file, scheduler
    ) as analysis:
        view = retention_views.build_retention_view(
            with_retention_options(analysis, period, action=doing, by=by)
        )
    tables = {"curves": view.charts["retention-curves"].data} if view.charts else {}
    tables["cohorts"] = view.tables["retention"]
    view_output.write_view(view, tables, tables["cohorts"], output_file, as_json)


@with_options(options=parse_log_options)
def run_changes(
    files: LogsArgument,
    options: LogOptions,
    at: Annotated[
        str | None, typer.Option(metavar="DATE", help="Compare either side of this day.")
    ] = None,
    period: Annotated[str | None, typer.Option(help="Whole days: 7d (default), 1d, 28d.")] = None,
    goal: GoalOption = None,
    output_file: OutputOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find what has moved by more than the log's own variation, the gravest first."""
    from lshp_core.views.changes import change_views
    from lshp_core.views.paths.path_api import drop_none_values

    overrides = {"goal": goal, "changes": drop_none_values({"at": at, "period": period})}
    with view_output.open_distributable_analysis(
        files, options, output_file, scheduler, **overrides
    ) as analysis:
        view = change_views.build_changes_view(analysis)
        key_metrics_view = change_views.build_key_metrics_view(analysis)
    tables = {"key_figures": key_metrics_view.tables["key-figures"]} | (
        view.tables if as_json else {}
    )
    view_output.write_view(view, tables, view.tables["changes"], output_file, as_json)
