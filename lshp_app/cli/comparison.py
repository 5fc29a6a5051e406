"""The `lshp compare` command."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lshp_app.cli.input_loading import LogOptions, load_log
from lshp_app.cli.options import (
    JsonOption,
    LogsArgument,
    parse_log_options,
    parse_model_options,
    with_options,
)
from lshp_core.evaluation.settings import BY_TIME, BY_USER, DEFAULT_GIVEN, SPLITS
from lshp_core.hawkes.settings import FitSettings
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.files import check_output

if TYPE_CHECKING:
    from lshp_core import Analysis


@with_options(options=parse_log_options, model_options=parse_model_options)
def run_compare(
    files: LogsArgument,
    options: LogOptions,
    model_options: dict[str, Any],
    test: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Test on this log, not on a split.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="Hold out a fifth by user (default), or by time.")
    ] = None,
    models: Annotated[
        str | None, typer.Option(metavar="A,B", help="By default all, networks included.")
    ] = None,
    given: Annotated[
        float | None, typer.Option(help="The share of each history given; by default 0.1 to 0.9.")
    ] = None,
    networks: Annotated[
        str | None, typer.Option(help="Their size: laptop (default), or paper.")
    ] = None,
    output_file: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.csv", help="Write all results.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare LSHP with simple rules and neural networks, on held-out events.

    Model options add "lshp-yours", at those settings, beside the tuned LSHP.
    """
    import lshp_core
    from lshp_app.cli import output
    from lshp_core.analysis import shared_tasks
    from lshp_core.evaluation.model_registry import CUSTOM_LSHP_ID
    from lshp_core.evaluation.tables import stack_tables
    from lshp_core.export.tables import write_table

    if output_file:
        check_output(output_file, [*files, test, *options.files])
    overrides = {"split": split, "given": given, "network_size": networks}
    with output.show_progress_bar() as progress:
        analysis = options.open(
            files,
            progress,
            comparison={name: value for name, value in overrides.items() if value is not None},
        )
        comparison_options = analysis.recipe.comparison
        analysis = load_log(analysis)
        if comparison_options.split not in (None, *SPLITS) and not test:
            raise InputError(
                "The recipe tests on a second file, so give one, or another split.", "test", "split"
            )
        custom_settings = _get_custom_settings(analysis, model_options)
        test_log = (
            analysis.get_result(partial(shared_tasks.build_second_log_task, file=test))
            if test
            else None
        )
        if test_log:
            output.report_reading(test_log)
        custom_ids = [CUSTOM_LSHP_ID] if custom_settings else []
        result = lshp_core.compare(
            analysis.log,
            test_log,
            models=models.split(",") + custom_ids if models else None,
            yours=custom_settings,
            progress=progress,
            split=BY_TIME if comparison_options.split == BY_TIME else BY_USER,
            networks=comparison_options.network_size,
            seed=model_options.get("seed", analysis.recipe.model.seed),
        )
    for model_result in result.results.values():
        if model_result.error:
            output.print_warning(f"Warning: {model_result.label} failed: {model_result.error}")
    printed_given = comparison_options.given
    exported_given = (
        None
        if given is None and comparison_options.given == DEFAULT_GIVEN
        else comparison_options.given
    )
    if output_file:
        write_table(output_file, stack_tables(result.tables(exported_given)))
    verdicts = {
        "time_known": result.verdict(printed_given, True, comparison_options.metric),
        "time_unknown": result.verdict(printed_given, False, comparison_options.metric),
    }
    if as_json:
        tables = {
            name: table.to_dict("records") for name, table in result.tables(exported_given).items()
        }
        output.print_json(
            {"tested_on": result.evaluator.test_description, "verdict": verdicts} | tables
        )
        return
    test_description = result.evaluator.test_description + (
        f", given {printed_given:.0%} of each history" if result.has_given else ""
    )
    output.print_fields(
        {
            "Tested on": test_description,
            "Time known": verdicts["time_known"],
            "Time unknown": verdicts["time_unknown"],
        }
    )
    tables = result.tables(printed_given)
    for title, name, columns in (
        (
            "Next action",
            "next_action",
            ["time_known", "map", "map_low", "map_high", "p_at_1", "hit_at_10"],
        ),
        ("Next time inside a session", "next_time", ["rmse_minutes"]),
        ("Return", "return", ["days", "base_rate", "precision", "brier", "auc"]),
        ("Models", "models", ["seconds", "settings"]),
    ):
        if len(tables[name]):
            output.print_table(title, tables[name][["model", *columns]])


def _get_custom_settings(analysis: Analysis, model_options: dict[str, Any]) -> FitSettings | None:
    """Return the fit settings if `model_options` or a new log's recipe change them, else None."""
    saved = analysis.saved_analysis
    settings = analysis.recipe.model
    if saved and saved.fit:
        return (
            replace(saved.fit.resolved_settings, **model_options)
            if model_options.keys() - {"seed"}
            else None
        )
    is_changed = model_options.keys() - {"seed"} or settings != FitSettings(seed=settings.seed)
    return replace(settings, **model_options) if is_changed else None
