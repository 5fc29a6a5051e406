"""Read Excel and OpenDocument workbooks, as one table per sheet."""

import io
import re
import zipfile
from datetime import datetime, timedelta

from python_calamine import CalamineError, CalamineWorkbook

from lshp_core.reading.formats import header_detection
from lshp_core.reading.table import Table
from lshp_core.runtime.errors import InputError

# Calamine allocates the full rectangle between a sheet's first and last cell.
MAX_CELLS = 100_000_000


def read_sheets(name: str, data: bytes) -> dict[str, Table]:
    _check_extent(name, data)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            sheet: workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python()
            for sheet in workbook.sheet_names
        }
    except (CalamineError, OSError) as error:
        raise InputError(f"{name} is not a readable workbook ({error}).") from None
    return {
        sheet: header_detection.build_table_from_rows(
            name, f"the sheet “{sheet}”", [list(map(_format_cell, row)) for row in rows]
        )
        for sheet, rows in sheets.items()
    }


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime):
        # A sheet stores a time as a fraction of a day, which can round down by a millisecond.
        rounded = (
            (cell + timedelta(milliseconds=1)).replace(microsecond=0) if cell.year < 9999 else cell
        )
        return str(rounded if abs(rounded - cell) <= timedelta(milliseconds=1) else cell)
    return str(cell)


def _check_extent(name: str, data: bytes) -> None:
    if not data.startswith(b"PK"):
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    for path in archive.namelist():
        head = archive.open(path).read(4096) if path.startswith("xl/worksheets/") else b""
        if last_cell := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d+)"', head):
            column_count = sum(
                (letter - 64) * 26**power for power, letter in enumerate(last_cell[1][::-1])
            )
            if column_count * int(last_cell[2]) > MAX_CELLS:
                raise InputError(
                    f"A sheet of {name} reaches to cell "
                    f"{(last_cell[1] + last_cell[2]).decode()}, past the "
                    f"limit of {MAX_CELLS:,} cells. Delete its stray cells, or save it as CSV."
                )
