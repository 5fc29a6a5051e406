"""The `lshp report` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lshp_app.cli.input_loading import LogOptions, apply_model_options, fit_analysis
from lshp_app.cli.options import (
    GoalOption,
    IntervalsOption,
    JsonOption,
    LogsArgument,
    parse_log_options,
    parse_model_options,
    with_options,
)
from lshp_core.runtime.files import check_output, write_atomically

FORMATS = (".html", ".htm", ".pptx", ".xlsx")


@with_options(options=parse_log_options, model_options=parse_model_options)
def run_report(
    files: LogsArgument,
    options: LogOptions,
    model_options: dict[str, Any],
    output_file: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE.html",
            help="Or FILE.pptx for slides, or FILE.xlsx for the tables.",
        ),
    ],
    goal: GoalOption = None,
    title: Annotated[str | None, typer.Option(help="By default the log's name.")] = None,
    summary: Annotated[
        str | None, typer.Option(help="Your own words, to stand under the title.")
    ] = None,
    with_ids: Annotated[
        bool, typer.Option("--with-ids", help="Keep ids, addresses and other identifying text.")
    ] = False,
    intervals: IntervalsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a report that opens offline, slides, or a workbook of all tables."""
    from lshp_app.cli import output
    from lshp_core.export.report import render_report
    from lshp_core.export.slides import build_slides
    from lshp_core.export.workbook import build_sheets, build_workbook
    from lshp_core.views.goal import goal_selection
    from lshp_core.views.overview import summary as overview
    from lshp_core.views.share import pins

    check_output(output_file, [*files, *options.files], FORMATS)
    overrides = {
        "goal": goal,
        "title": title,
        "intervals": intervals,
        "report": {"with_ids": with_ids} | ({} if summary is None else {"summary": summary}),
    }
    with output.show_progress_bar() as progress:
        analysis = fit_analysis(
            apply_model_options(options.open(files, progress, **overrides), model_options), progress
        )
        if goal is not None:
            analysis.get_result(goal_selection.build_target_task)
        suffix = output_file.suffix.lower()
        if suffix == ".xlsx":
            content = build_workbook(build_sheets(analysis), progress)
        else:
            for warning in pins.describe_broken_pins(analysis):
                output.print_warning(f"Warning: {warning}")
            content = (
                build_slides(analysis) if suffix == ".pptx" else render_report(analysis).encode()
            )
    write_atomically(output_file, content)
    findings = dict(overview.findings(analysis).tables["findings"].to_numpy())
    if as_json:
        output.print_json({"findings": findings, "converged": analysis.fit.converged})
    else:
        output.print_fields(findings)
