"""Console output. Results go to stdout; progress and warnings go to stderr."""

import json
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as RichProgress
from rich.table import Table

from lshp_core.runtime.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

    from lshp_core import Analysis, EventLog


def _create_console(stderr: bool = False) -> Console:
    # Markup is off because names come from the log. A pipe has no terminal width, so fix one.
    width = None if sys.stdout.isatty() else 240
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_warning(message: str) -> None:
    print(_escape_text(message), file=sys.stderr)


def report_reading(log: EventLog, with_sample: bool = True) -> None:
    """Print the rejected row counts and the reader's notes on what it inferred."""
    from lshp_core.reading.description import collect_reading_notes

    assert log.origin is not None
    rejected_counts = log.origin.rejected_counts
    if rejected_counts:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in rejected_counts.items())
        print_warning(
            f"Note: {sum(rejected_counts.values()):,} of {log.origin.rows_read:,} "
            f"rows were set aside ({reasons})."
        )
    for note in collect_reading_notes(log):
        if with_sample or note != log.origin.sample_note:
            print_warning(f"Note: {note}")


def report_segment(analysis: Analysis) -> None:
    from lshp_core.text.rich_text import as_text
    from lshp_core.views.common import segments

    if segment := analysis.recipe.applied_segment:
        size = as_text(segments.build_segment_size_view(analysis, segment.conditions).text["size"])
        print_warning(f"Note: The segment “{segment.name}” is {size}")


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(_replace_non_finite(result), indent=2))


def print_fields(fields: Mapping[str, object]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in fields.items():
        grid.add_row(_escape_text(name), _format_cell(value))
    _create_console().print(grid)


def print_table(title: str, frame: pd.DataFrame) -> None:
    table = Table(
        title=f"\n{title}",
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for name, column in frame.items():
        table.add_column(
            _escape_text(str(name)),
            justify="right" if column.dtype.kind in "iuf" else "left",
            overflow="fold",
        )
    for row in frame.itertuples(index=False):
        table.add_row(*map(_format_cell, row))
    _create_console().print(table)


@contextmanager
def show_progress_bar() -> Iterator[Progress]:
    from lshp_core.runtime.jit import COMPILING_MESSAGE
    from lshp_core.runtime.numba_internals import is_compiling

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with RichProgress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Starting", total=1)
        has_reported_compilation = False

        def report_progress(fraction: float, message: str) -> None:
            nonlocal has_reported_compilation
            if not has_reported_compilation and is_compiling():
                has_reported_compilation = True
                print_warning(COMPILING_MESSAGE)
            bar.update(task, completed=fraction, description=message)

        yield report_progress


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return (
            "" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else _escape_text(str(value))


def _escape_text(text: str) -> str:
    from lshp_core.text.escaping import to_single_line

    return to_single_line(text)


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinity with None recursively, since JSON cannot represent them."""
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
