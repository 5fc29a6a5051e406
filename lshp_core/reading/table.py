"""A source's rows and column names, before roles are assigned to the columns."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lshp_core.reading.settings import MAX_COLUMNS, MAX_EVENTS
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import IntArray

SMALLER_EXPORT_HINT = "Export fewer columns or a shorter period."


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    data: pa.Table
    description: str  # human-readable source format
    has_header: bool = True
    # Indices of the rows that do not fit the columns.
    malformed: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    notes: tuple[str, ...] = ()
    header: tuple[str, ...] = ()  # raw cells of the row inferred to be the header
    alternatives: Mapping[str, list[str]] = field(default_factory=dict)  # other sheets or tables
    # The first row index of each appended export, and the day/month order of the log appended to.
    exports: tuple[int, ...] = ()
    date_order: str | None = None
    # Set by layout detection: the layout's key, its columns by role, and the columns that it added.
    layout: str | None = None
    suggested: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    derived: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_size(self.name, len(self), self.data.num_columns)

    def __len__(self) -> int:
        return int(self.data.num_rows)

    @property
    def columns(self) -> list[str]:
        return list(self.data.column_names)


def check_size(name: str, row_count: int, column_count: int = 0) -> None:
    if row_count > MAX_EVENTS:
        raise InputError(
            f"{name} has about {row_count:,} rows, and the limit is {MAX_EVENTS:,}. "
            "Export a shorter period or a sample of the users, or fit it on a cluster and open "
            "the result."
        )
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{name} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "A log has one row for each event."
        )


def make_unique_names(header: list[str]) -> list[str]:
    """Return `header` with blank names replaced and duplicate names numbered."""
    names: list[str] = []
    repeat_counts: Counter[str] = Counter()
    for number, cell in enumerate(header, 1):
        name = stem = " ".join(cell.replace("\0", "").split()) or f"column {number}"
        while name in names:
            repeat_counts[stem] += 1
            name = f"{stem} ({repeat_counts[stem] + 1})"
        names.append(name)
    return names
