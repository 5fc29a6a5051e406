"""The Excel workbook export. Text is written as strings, so ids are exact and no formula runs."""

import io
import math
import re
import tempfile
import traceback
from typing import Any

import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from lshp_core.analysis.analysis import Analysis
from lshp_core.export.view_collection import build_placed_views
from lshp_core.runtime.files import WORKBOOK_TEMP_FILES, wrap_write_errors
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.text.rich_text import as_text
from lshp_core.views.data.metadata import build_metadata_view

MAX_SHEET_ROWS = 1_048_575
_ROWS_PER_CHUNK = 5000
_OPTIONS = {
    "constant_memory": True,
    "remove_timezone": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
}


def build_sheets(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """Return an "About" sheet of metadata and omissions, followed by every view's tables."""
    metadata = {
        heading: as_text(sentence)
        for heading, sentence in build_metadata_view(analysis).text.items()
    }
    tables = {}
    notes: dict[str, str] = {}
    for placement, view in build_placed_views(analysis, lambda spec: spec.workbook):
        notes |= view.notes
        if view.lacks:
            metadata[f"Left out of {view.title}"] = " ".join(error.message for error in view.lacks)
        for name, table in view.tables.items():
            table_title = re.sub("[-_]", " ", name)
            if len(table.columns):
                tables[f"{placement.sheet_prefix} {table_title}".strip().capitalize()] = table
    metadata |= {
        f"The sheet {name}": f"Cut to the {MAX_SHEET_ROWS:,} rows that a sheet holds."
        for name, table in tables.items()
        if len(table) > MAX_SHEET_ROWS
    }
    metadata |= notes
    return {"About": pd.DataFrame(metadata.items(), columns=["what", "value"])} | {
        name: table.head(MAX_SHEET_ROWS) for name, table in tables.items()
    }


def build_workbook(tables: dict[str, pd.DataFrame], progress: Progress = ignore_progress) -> bytes:
    """Return the .xlsx file. Its temporary row files are removed even on error or cancellation."""
    buffer = io.BytesIO()
    with (
        wrap_write_errors(WORKBOOK_TEMP_FILES),
        tempfile.TemporaryDirectory() as temporary_directory,
    ):
        book = xlsxwriter.Workbook(buffer, _OPTIONS | {"tmpdir": temporary_directory})
        try:
            with book:
                _write_sheets(book, tables, progress)
        except FileCreateError as error:
            # Release xlsxwriter's zip file, so that it is closed before `buffer` is.
            traceback.clear_frames(error.args[0].__traceback__)
            raise error.args[0] from None
    return buffer.getvalue()


def _write_sheets(book: Any, tables: dict[str, pd.DataFrame], progress: Progress) -> None:
    bold = book.add_format({"bold": True})
    written_cells = 0
    total_cells = sum(table.size for table in tables.values())
    for name, table in tables.items():
        sheet = book.add_worksheet(name)
        sheet.freeze_panes(1, 0)
        for column_index, (heading, column) in enumerate(table.items()):
            sheet.write_string(0, column_index, str(heading), bold)
            sheet.set_column(column_index, column_index, 14 if column.dtype.kind in "biuf" else 32)
        for start in range(0, len(table), _ROWS_PER_CHUNK):
            progress(written_cells / total_cells, "Writing the workbook")
            chunk = table.iloc[start : start + _ROWS_PER_CHUNK]
            _write_rows(sheet, start + 1, chunk)
            written_cells += chunk.size


def _write_rows(sheet: Any, first_row: int, chunk: pd.DataFrame) -> None:
    columns = (column.tolist() for _, column in chunk.items())
    for row_index, values in enumerate(zip(*columns, strict=True), first_row):
        for column_index, value in enumerate(values):
            if isinstance(value, str):
                sheet.write_string(row_index, column_index, value)
            elif isinstance(value, float):
                if math.isfinite(value):
                    sheet.write_number(row_index, column_index, value)
            elif not pd.isna(value):
                sheet.write(row_index, column_index, value)
