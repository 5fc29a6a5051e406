"""The `lshp inspect` and `lshp simulate` commands."""

from pathlib import Path
from typing import Annotated

import typer

from lshp_app.cli.input_loading import LogOptions
from lshp_app.cli.options import JsonOption, LogsArgument, parse_log_options, with_options
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.files import check_output


@with_options(options=parse_log_options)
def run_inspect(
    files: LogsArgument,
    options: LogOptions,
    set_aside: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the rows that were set aside.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show how a log is read, and what became of every row."""
    import pandas as pd

    from lshp_app.cli import output
    from lshp_core import describe
    from lshp_core.export.tables import write_table
    from lshp_core.reading.rows.web_filters import count_web_filter_matches
    from lshp_core.text.value_types import TEXT

    if set_aside:
        check_output(set_aside, [*files, *options.files])
    with output.show_progress_bar() as progress:
        analysis = options.open(files, progress)
        log = analysis.log
        output.report_segment(analysis)
    assert log.origin is not None
    description = describe(log)
    rejected_rows = log.origin.rejected_rows
    if set_aside:
        if rejected_rows is None:
            raise InputError("A saved analysis does not keep the rows that were set aside.")
        write_table(set_aside, rejected_rows.to_frame())
    if as_json:
        output.print_json(description)
        return
    output.print_fields(
        {"Format": description["format"], "Kind": description["kind"]}
        | {f"{role.capitalize()} column": name for role, name in description["columns"].items()}
        | {
            "Times": description["times"],
            "Rows read": description["rows_read"],
            "Events": description["events"],
        }
        | {f"Set aside: {reason}": count for reason, count in description["dropped"].items()}
        | {
            name.replace("_", " ").capitalize(): description[name]
            for name in ("users", "actions", "sessions", "session_gap", "first", "last")
        }
        | {
            name.capitalize(): separator.join(description[name])
            for name, separator in (("properties", ", "), ("joins", " "))
            if description[name]
        }
    )
    if numbers := [row for row in description["property_types"] if row["type"] != TEXT]:
        output.print_table("Properties that are numbers", pd.DataFrame(numbers))
    if rejected_rows and description["dropped"]:
        output.print_table(
            "Examples of the rows set aside",
            rejected_rows.to_frame(max_per_reason=3).iloc[:, :8].fillna(""),
        )
    for option, count in count_web_filter_matches(log).items():
        output.print_warning(
            f"Note: --{option.replace('_', '-')} would set aside {count:,} more rows."
        )
    for note in description["notes"]:
        output.print_warning(f"Note: {note}")


def run_simulate(
    output_file: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.csv")],
    users: Annotated[int, typer.Option()] = 2000,
    actions: Annotated[int, typer.Option()] = 20,
    days: Annotated[float, typer.Option()] = 30,
    seed: Annotated[int, typer.Option()] = 0,
    as_json: JsonOption = False,
) -> None:
    """Write a log simulated from a random LSHP, at the paper's β."""
    from lshp_app.cli import output
    from lshp_core.export.tables import write_table
    from lshp_core.hawkes import simulation

    check_output(output_file)
    with output.show_progress_bar() as progress:
        progress(0, "Simulating")
        log = simulation.simulate(
            *simulation.generate_random_weights(actions, seed), users=users, days=days, seed=seed
        )
        write_table(output_file, log.to_frame().drop(columns="session"))
    summary = {
        "simulated": True,
        "events": len(log),
        "users": len(log.users),
        "actions": len(log.actions),
    }
    (output.print_json if as_json else output.print_fields)(summary)
