"""Open an analysis for a command, and output a view as text, JSON or a file."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lshp_app.cli.input_loading import (
    COUNT_BYTES_PER_EVENT,
    LogOptions,
    attach_cluster,
    load_log,
    select_cluster_address,
)
from lshp_core.runtime.files import check_output
from lshp_core.runtime.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

    from lshp_core import Analysis
    from lshp_core.views.view import View

_MAX_PRINTED_ROWS = 12


@contextmanager
def open_analysis(
    files: list[Any], options: LogOptions, output_file: Path | None, **changes: Any
) -> Iterator[tuple[Analysis, Progress]]:
    """Validate `output_file`, then yield a lazy analysis and its progress bar's callback."""
    from lshp_app.cli import output

    if output_file:
        check_output(output_file, [*files, *options.files])
    with output.show_progress_bar() as progress:
        yield options.open(files, progress, **changes), progress


@contextmanager
def open_distributable_analysis(
    files: list[Any],
    options: LogOptions,
    output_file: Path | None,
    scheduler: str | None,
    **changes: Any,
) -> Iterator[Analysis]:
    """Yield a loaded analysis, on a cluster if `scheduler` is given or the log is too large.

    Use it for results that are sums over users, which partitions can compute independently.
    """
    with open_analysis(files, options, output_file, **changes) as (analysis, _):
        address = select_cluster_address(analysis, scheduler, COUNT_BYTES_PER_EVENT)
        with attach_cluster(analysis, address) as analysis:
            yield load_log(analysis, with_sample=not address)


def write_view(
    view: View,
    tables: dict[str, pd.DataFrame],
    output_table: pd.DataFrame,
    output_file: Path | None,
    as_json: bool,
    metadata: dict[str, Any] | None = None,
    untruncated_tables: Collection[str] = (),
) -> None:
    """Print the text of `view` with `tables`, and write `output_table` to `output_file`.

    Text output shows the first `_MAX_PRINTED_ROWS` rows of a table that is not named in
    `untruncated_tables`. `metadata` appears only in JSON output.
    """
    from lshp_app.cli import output
    from lshp_core.export.tables import write_table
    from lshp_core.text.rich_text import as_text

    summary = {name: as_text(sentence) for name, sentence in view.text.items()}
    for warning_key in view.warning_keys:
        output.print_warning(f"Note: {summary[warning_key]}")
    if output_file:
        write_table(output_file, output_table)
    if as_json:
        records = {name: table.to_dict("records") for name, table in tables.items()}
        output.print_json((metadata or {}) | {"summary": summary} | records)
        return
    output.print_fields(
        {name.capitalize(): text for name, text in summary.items() if name not in view.warning_keys}
    )
    for name, table in tables.items():
        row_limit = len(table) if name in untruncated_tables else _MAX_PRINTED_ROWS
        title = name.replace("_", " ").capitalize()
        if len(table) > row_limit:
            title += f", the first {row_limit} of {len(table):,}"
        output.print_table(
            title, table.head(row_limit).filter(regex="^(?!.*_(low|high)$|goal$|within$)")
        )
