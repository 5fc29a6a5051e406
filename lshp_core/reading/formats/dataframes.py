"""Read typed tables: DataFrames and Arrow streams."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from lshp_core.reading.formats.nested import flatten_table
from lshp_core.reading.settings import MAX_EVENTS
from lshp_core.reading.table import Table, make_unique_names
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, ignore_progress


def read_frame(frame: pd.DataFrame) -> Table:
    if any(name is not None for name in frame.index.names) or isinstance(
        frame.index, pd.DatetimeIndex
    ):
        frame = frame.reset_index(allow_duplicates=True)
    names = make_unique_names([str(name) for name in frame.columns])
    columns = dict(
        zip(names, (_to_arrow_array(column) for _, column in frame.items()), strict=True)
    )
    converted = {name: column for name, column in columns.items() if column is not None}
    table = flatten_table("The DataFrame", pa.table(converted), "a DataFrame")
    if ignored := [f"“{name}”" for name in names if name not in converted]:
        return replace(table, notes=(f"Ignored, as Arrow cannot hold them: {', '.join(ignored)}.",))
    return table


def read_batches(
    name: str, batches: pa.RecordBatchReader, description: str, progress: Progress = ignore_progress
) -> Table:
    """Collect `batches` into a table, raising `InputError` as soon as MAX_EVENTS is exceeded."""
    collected = []
    row_count = 0
    for batch in batches:
        collected.append(batch)
        row_count += len(batch)
        if row_count > MAX_EVENTS:
            raise InputError(
                f"{name} has over {MAX_EVENTS:,} rows, which is the limit. Ask for a shorter "
                "period or a sample of the users.",
                "query",
            )
        progress(row_count / (row_count + 5e6), f"Read {row_count:,} rows")
    return flatten_table(name, pa.Table.from_batches(collected, batches.schema), description)


def _to_arrow_array(column: pd.Series) -> pa.Array | None:
    if column.dtype == object:
        first = next(iter(column.dropna()[:1]), None)
        # Other object columns may mix types, so convert them to strings.
        column = column if isinstance(first, dict | list | np.ndarray) else column.astype("str")
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException, TypeError, ValueError, OverflowError:
        return None
