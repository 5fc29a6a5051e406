"""Locate the table in a grid of strings: skip title rows, find the header, drop empty rows."""

from collections import Counter
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events.interning import StringBuffers
from lshp_core.reading.columns import column_aliases
from lshp_core.reading.table import Table, check_size, make_unique_names
from lshp_core.reading.times.date_formats import NUMBER, infer_date_format, is_clock
from lshp_core.runtime.jit import IntArray

Row = list[str]

HEAD_ROWS = 300
_MAX_TITLE_ROWS = 100


class Header(NamedTuple):
    names: list[str]  # one name per data column
    has_header: bool
    first_data_row: int
    raw_names: tuple[str, ...] = ()


def detect_header(rows: list[Row]) -> Header:
    """Separate title, header and data rows, using the first HEAD_ROWS of `rows`."""
    rows = [[cell.strip() for cell in row] for row in rows[:HEAD_ROWS]]
    non_empty_indices = [index for index, row in enumerate(rows) if any(row)]
    if not non_empty_indices:
        return Header([], False, len(rows))
    header_row, first_data_row = _find_header_row(rows, non_empty_indices)
    if header_row is not None and rows[header_row][0].lower() in ("#fields:", "#fields"):
        del rows[header_row][0]  # Zeek's prefix to the column names
    body = [rows[index] for index in non_empty_indices if index >= first_data_row]
    if header_row is None:
        # If all rows have equal length, that is the width, even if trailing columns are mostly
        # empty.
        lengths = Counter(map(len if len(set(map(len, body))) == 1 else get_trimmed_length, body))
        width = max(
            length for length, count in lengths.items() if count >= max(lengths.values()) / 10
        )
        return Header(make_unique_names([""] * width), False, first_data_row)
    # Trailing blank header cells count as columns only if data rows have values in them.
    width = max(
        get_trimmed_length(rows[header_row]),
        min(len(rows[header_row]), max(map(get_trimmed_length, body), default=0)),
    )
    return Header(
        make_unique_names(rows[header_row][:width]),
        True,
        first_data_row,
        tuple(rows[header_row][:width]),
    )


def get_trimmed_length(row: Row) -> int:
    return next((length for length in range(len(row), 0, -1) if row[length - 1].strip()), 0)


def has_role_names(row: Row) -> bool:
    """Return whether `row` names at least two roles, and contains no number, date or time."""
    roles = {
        role for role in column_aliases.ROLES for cell in row if column_aliases.is_alias(role, cell)
    }
    return len(roles) >= 2 and not any(_is_value(cell.strip()) for cell in row)


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or is_clock(cell) or infer_date_format(cell))


def _find_header_row(rows: list[Row], non_empty_indices: list[int]) -> tuple[int | None, int]:
    """Return the index of the header row, or None, and the index of the first data row."""
    body = [rows[index] for index in non_empty_indices[len(non_empty_indices) // 2 :][:40]]
    typed_columns = [
        column_index
        for column_index, cells in enumerate(zip_longest(*body, fillvalue=""))
        if sum(map(_is_value, cells)) > len(cells) / 2
    ]
    median_cell_count = int(np.median([sum(map(bool, row)) for row in body]))

    def is_full(index: int) -> bool:
        return sum(map(bool, rows[index])) >= min(median_cell_count, max(3, median_cell_count // 2))

    def count_typed_values(index: int) -> int:
        return sum(
            _is_value(rows[index][column_index])
            for column_index in typed_columns
            if column_index < len(rows[index])
        )

    candidates = [index for index in non_empty_indices[:_MAX_TITLE_ROWS] if is_full(index)]
    for index in candidates:
        if has_role_names(rows[index]):
            return index, index + 1
    if not typed_columns:
        return (candidates or non_empty_indices)[0], (candidates or non_empty_indices)[0] + 1

    # The header is the last row before the data that has text in the numeric and date columns.
    def is_data(index: int) -> bool:
        return count_typed_values(index) > len(typed_columns) / 2

    data_starts = (
        index
        for position, index in enumerate(candidates)
        if all(map(is_data, candidates[position : position + 2]))
    )
    first_data_row = next(data_starts, next(filter(is_data, candidates), non_empty_indices[-1]))
    text_rows = [
        index
        for index in candidates
        if index < first_data_row
        and not any(map(_is_value, rows[index]))
        and sum(
            bool(rows[index][column_index])
            for column_index in typed_columns
            if column_index < len(rows[index])
        )
        >= len(typed_columns) / 2
    ]
    if text_rows:
        header_row = max(text_rows, key=lambda index: (sum(map(bool, rows[index])), index))
        return header_row, header_row + 1
    return None, next(
        (index for index in non_empty_indices if sum(map(bool, rows[index])) > 1), first_data_row
    )


def fit_rows(rows: list[Row], width: int, separator: str) -> tuple[pa.Table, IntArray]:
    """Pad short rows to `width`, and join the extra cells of long rows into the last column.

    Also return the indices of the long rows.
    """
    check_size("The file", len(rows), width)
    long_rows = [
        index
        for index, row in enumerate(rows)
        if len(row) > width and get_trimmed_length(row) > width
    ]
    for index in long_rows:
        rows[index][width - 1] = separator.join(rows[index][width - 1 :])
    columns = [
        pa.array(
            [row[column_index] if column_index < len(row) else "" for row in rows], pa.string()
        )
        for column_index in range(width)
    ]
    return pa.table(columns, [str(column_index) for column_index in range(width)]), np.array(
        long_rows, np.int64
    )


def finalize_table(
    name: str, description: str, header: Header, data: pa.Table, malformed: IntArray
) -> Table:
    """Name the columns, and drop rows in which every cell is empty."""
    data = data.rename_columns(header.names)
    # Fast path: one column without blank cells, which most files have, rules out empty rows.
    if data.num_columns and not any(all(map(_is_filled, column.chunks)) for column in data.columns):
        blank_masks = (
            pc.or_(pc.equal(column, ""), pc.ascii_is_space(column)) for column in data.columns
        )
        has_content = pc.invert(reduce(pc.and_, blank_masks))
        if not pc.all(has_content, min_count=0).as_py():
            data = data.filter(has_content)
            malformed = (np.cumsum(has_content.to_numpy()) - 1)[malformed]
    return Table(name, data, description, header.has_header, malformed, header=header.raw_names)


def _is_filled(cells: pa.Array) -> bool:
    """Return whether every cell starts with a character other than a space or control code."""
    offsets, data = StringBuffers.from_arrow(cells)
    return bool((offsets[1:] > offsets[:-1]).all() and (data[offsets[:-1]] > ord(" ")).all())


def build_table_from_rows(
    name: str, description: str, rows: list[Row], separator: str = ","
) -> Table:
    header = detect_header(rows)
    body = rows[header.first_data_row :] if header.names else []
    return finalize_table(name, description, header, *fit_rows(body, len(header.names), separator))
