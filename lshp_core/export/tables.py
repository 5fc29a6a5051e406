"""Writing one table, in the format that the path's suffix specifies."""

import gzip
from pathlib import Path

import pandas as pd

from lshp_core.runtime.errors import InputError
from lshp_core.runtime.files import write_atomically
from lshp_core.text.escaping import to_csv_bytes


def write_table(path: Path, table: pd.DataFrame) -> None:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        data = table.convert_dtypes(convert_integer=False, convert_floating=False).to_parquet(
            index=False
        )
    elif suffix == ".xlsx":
        from lshp_core.export.workbook import MAX_SHEET_ROWS, build_workbook

        if len(table) > MAX_SHEET_ROWS:
            raise InputError(
                f"A sheet holds {MAX_SHEET_ROWS:,} rows, and there are {len(table):,}. "
                "Write .csv or .parquet."
            )
        data = build_workbook({"Table": table})
    else:
        data = (
            gzip.compress(to_csv_bytes(table), 6, mtime=0)
            if suffix == ".gz"
            else to_csv_bytes(table)
        )
    write_atomically(path, data)
