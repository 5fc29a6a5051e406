"""The `lshp fit` and `lshp links` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lshp_app.cli import view_output
from lshp_app.cli.input_loading import LogOptions, apply_model_options, fit_analysis
from lshp_app.cli.options import (
    IntervalsOption,
    JsonOption,
    LogsArgument,
    SchedulerOption,
    parse_log_options,
    parse_model_options,
    with_options,
)
from lshp_core.runtime.files import check_output
from lshp_core.text.durations import compute_half_life

if TYPE_CHECKING:
    import pandas as pd


@with_options(options=parse_log_options, model_options=parse_model_options)
def run_fit(
    files: LogsArgument,
    options: LogOptions,
    model_options: dict[str, Any],
    output_file: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.lshp", help="Save the analysis.")
    ] = None,
    intervals: IntervalsOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit LSHP, and show what leads to what."""
    from lshp_app.cli import output
    from lshp_core.hawkes import attribution
    from lshp_core.text.rich_text import as_text
    from lshp_core.views.common.finding_text import describe_verdicts
    from lshp_core.views.fit import model_views
    from lshp_core.views.influence import influence_views

    if output_file:
        check_output(output_file, [*files, *options.files], [".lshp"])
    with output.show_progress_bar() as progress:
        analysis = apply_model_options(
            options.open(files, progress, intervals=intervals), model_options
        )
        analysis = fit_analysis(analysis, progress, scheduler)
        if output_file:
            analysis.save(output_file)
        top_links = influence_views.build_leading_links_view(analysis, 10).tables["links"]
    log = analysis.log
    fit = analysis.fit
    event_count = int(fit.events_per_action.sum())
    beta_m, beta_s, eta = fit.hyper
    if as_json:
        shares = attribution.build_action_table(fit)[list(attribution.CAUSES)].sum() / event_count
        output.print_json(
            {"events": event_count, **fit.hyper._asdict(), "tuning": fit.tuning_note}
            | {"likelihood": fit.settings.likelihood, "solver": fit.settings.solver}
            | {"objective": fit.objective, "gap": fit.gap, "converged": fit.converged}
            | {"shares": shares.to_dict()}
            | {
                "split": attribution.compute_activity_split(fit)
                .set_index("cause")["share"]
                .to_dict()
            }
            | {"links": fit.weights.links.nnz, "verdicts": attribution.count_verdicts(fit)}
            | {"top_links": top_links.to_dict("records")}
        )
        return
    session_half_life, habit_half_life = (
        log.format_duration(compute_half_life(beta)) for beta in (beta_m, beta_s)
    )
    output.print_fields(
        {
            "Events": event_count,
            "Links": describe_verdicts(fit),
            "Activity": as_text(model_views.build_activity_split_view(analysis).text["split"]),
            "Fitted half-lives": f"{session_half_life} in a session (β_m = {beta_m:g}), "
            f"{habit_half_life} for habit (β_s = {beta_s:g})",
            "β and η": f"η = {eta:g}. {fit.tuning_note}",
            "Objective": f"{fit.objective:,.2f}, within {fit.gap:.2g} of the optimum",
            "Converged": fit.converged,
        }
    )
    if len(top_links):
        output.print_table("The clearest links that lead somewhere", _format_links(top_links))


@with_options(options=parse_log_options, model_options=parse_model_options)
def run_links(
    files: LogsArgument,
    options: LogOptions,
    model_options: dict[str, Any],
    top: Annotated[
        int, typer.Option(min=1, help="The rows to print; --json and -o have all.")
    ] = 20,
    output_file: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.csv", help="Write every link.")
    ] = None,
    intervals: IntervalsOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List every link with its verdict (leads to, goes with, unproven), lift and plain counts."""
    from lshp_app.cli import output
    from lshp_core.export.tables import write_table
    from lshp_core.hawkes import attribution
    from lshp_core.text.rich_text import as_text
    from lshp_core.views.influence import influence_views

    with view_output.open_analysis(files, options, output_file, intervals=intervals) as (
        analysis,
        progress,
    ):
        analysis = fit_analysis(apply_model_options(analysis, model_options), progress, scheduler)
        view = influence_views.build_all_links_view(analysis)
        table = view.tables["links"]
        basket_pairs = influence_views.build_baskets_view(analysis).tables.get("bought-together")
    if output_file:
        write_table(output_file, table)
    if as_json:
        verdicts = attribution.count_verdicts(analysis.fit)
        basket_payload = (
            {} if basket_pairs is None else {"bought_together": basket_pairs.to_dict("records")}
        )
        output.print_json(
            {"verdicts": verdicts, "links": table.to_dict("records")} | basket_payload
        )
        return
    if basket_pairs is not None and len(basket_pairs):
        output.print_table("Bought together", basket_pairs.head(top).drop(columns="all_baskets"))
    output.print_fields({"Links": as_text(view.text["verdicts"])})
    if len(table):
        top_links = table.head(top)
        output.print_table(
            f"The first {len(top_links):,}, the clearest first", _format_links(top_links)
        )


def _format_links(links: pd.DataFrame) -> pd.DataFrame:
    from lshp_core.text.rich_text import format_percent

    rows = list(links.itertuples())
    count_columns = {
        "came next": [
            f"{row.next_count:,} of {row.next_out_of:,} ({format_percent(row.next_rate)})"
            for row in rows
        ],
        "otherwise": [format_percent(row.usual_rate) for row in rows],
        "users": links["next_users"],
        "lift": links["lift"],
    }
    interval_columns = links.filter(["per_occurrence", "low", "high"] if "low" in links else [])
    return links[["source", "verdict", "target"]].assign(**count_columns).join(interval_columns)
