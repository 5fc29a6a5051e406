"""Read CSV, TSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lshp_core.reading.formats import header_detection
from lshp_core.reading.formats.dialects import SEPARATORS, Dialect, sniff_dialect
from lshp_core.reading.formats.header_detection import HEAD_ROWS
from lshp_core.reading.formats.json_reader import split_lines
from lshp_core.reading.settings import MAX_EVENTS
from lshp_core.reading.table import SMALLER_EXPORT_HINT, Table, check_size
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import IntArray
from lshp_core.runtime.resource_limits import check_memory

_SAMPLE_CHARACTERS = 2**19
_BLOCK_BYTES = 4_000_000  # also the maximum row length
_OVERHEAD_BYTES_PER_CELL = 3  # a 4-byte Arrow offset minus the 1-byte separator
_DOUBLE_COLON_SUBSTITUTE = "\x1f"  # the parsers accept only single-character separators


def read_delimited(name: str, text: bytes, encoding: str, separator: str | None) -> Table:
    """Parse the UTF-8 `text`. `encoding` is the source file's, and is used in the description."""
    sample = text[:_SAMPLE_CHARACTERS].decode(errors="ignore")
    if separator == "::" or (separator is None and re.match(r"([^:,\t\n]+::){2}", sample)):
        text = text.replace(b"::", _DOUBLE_COLON_SUBSTITUTE.encode())
        separator = _DOUBLE_COLON_SUBSTITUTE
        sample = sample.replace("::", _DOUBLE_COLON_SUBSTITUTE)
    with _wrap_parser_errors(name, text):
        dialect = sniff_dialect(sample, separator)
        separator_name = SEPARATORS.get(
            dialect.separator, repr(dialect.separator.replace(_DOUBLE_COLON_SUBSTITUTE, "::"))
        )
        description = f"{encoding} text separated by {separator_name}"
        table = _read_table(name, description, text, sample, dialect)
        spans_lines = _has_quotes(text, dialect) and len(table) < _count_lines(text) - 1
        unclosed_cell = _find_unclosed_quote(table, dialect) if spans_lines else None
        if unclosed_cell and dialect.separator != "\t":
            raise InputError(
                f"{name} has a quote that is opened and not closed, which absorbs the rows after "
                f"it, at {unclosed_cell!r}. Close the quote or remove it."
            )
        # Tab-separated exports often use no quoting, so reparse with quotes as literal characters.
        return (
            _read_table(name, description, text, sample, dialect._replace(quote=None))
            if unclosed_cell
            else table
        )


def read_with_dialect(name: str, description: str, text: bytes, dialect: Dialect) -> Table:
    with _wrap_parser_errors(name, text):
        return _read_table(
            name, description, text, text[:_SAMPLE_CHARACTERS].decode(errors="ignore"), dialect
        )


@contextmanager
def _wrap_parser_errors(name: str, text: bytes) -> Iterator[None]:
    try:
        yield
    except (csv.Error, pa.ArrowInvalid) as error:
        if (max_line_bytes := pc.max(pc.binary_length(split_lines(text))).as_py()) > _BLOCK_BYTES:
            raise InputError(
                f"{name} has a row of {max_line_bytes / 1e6:,.1f} MB, and the limit is "
                f"{_BLOCK_BYTES / 1e6:g} MB. Export it without that column."
            ) from None
        raise InputError(
            f"{name} cannot be split into rows; look for a quote that is not closed ({error})."
        ) from None


def _detect_line_ending(text: bytes) -> bytes:
    return b"\n" if b"\n" in text[:_SAMPLE_CHARACTERS] else b"\r"


def _count_lines(text: bytes) -> int:
    return text.count(_detect_line_ending(text))


def _check_limits(name: str, text: bytes, header_row_count: int, width: int) -> None:
    """Check the size and memory limits, using a row count extrapolated from a sample.

    An exact count takes a full pass, so it is made only if the estimate exceeds MAX_EVENTS / 2.
    """
    sample = text[:_SAMPLE_CHARACTERS]
    row_count = _count_lines(sample) * len(text) // len(sample)
    if row_count > MAX_EVENTS / 2:
        row_count = _count_lines(text) - header_row_count
    check_size(name, row_count, width)
    check_memory(
        len(text) + row_count * _OVERHEAD_BYTES_PER_CELL * width,
        f"Reading {name}",
        SMALLER_EXPORT_HINT,
    )


def _has_quotes(text: bytes, dialect: Dialect) -> bool:
    return any(
        character and character.encode() in text for character in (dialect.quote, dialect.escape)
    )


def _read_table(name: str, description: str, text: bytes, sample: str, dialect: Dialect) -> Table:
    if dialect.padded:  # not supported by Arrow's parser
        rows = list(dialect.parse_rows(io.StringIO(text.decode(), newline="")))
        return header_detection.build_table_from_rows(name, description, rows, dialect.separator)
    stream = io.StringIO(sample, newline="")
    rows = []
    row_offsets = [0]
    for row in islice(dialect.parse_rows(iter(stream.readline, "")), HEAD_ROWS):
        rows.append(row)
        row_offsets.append(stream.tell())
    header = header_detection.detect_header(rows)
    body = pa.py_buffer(text)[len(sample[: row_offsets[header.first_data_row]].encode()) :]
    lengths = Counter(len(row) for row in rows[header.first_data_row :] if row)
    if not (header.names and lengths):
        return header_detection.build_table_from_rows(name, description, rows)
    modal_width = lengths.most_common(1)[0][0]
    _check_limits(name, text, header.first_data_row, modal_width)
    data, ragged_lines = _parse_body(body, dialect, modal_width, _has_quotes(text, dialect))
    data, malformed = _fit_columns(data, len(header.names), dialect.separator)
    if ragged_lines:
        data, malformed = _insert_ragged_rows(data, malformed, ragged_lines, dialect)
    return header_detection.finalize_table(name, description, header, data, malformed)


def _parse_body(
    body: pa.Buffer, dialect: Dialect, width: int, has_quotes: bool
) -> tuple[pa.Table, dict[int, str]]:
    """Return a table of the rows with `width` cells, and the other rows' text by row index."""
    names = [str(index) for index in range(width)]
    ragged_lines: dict[int, str] = {}

    def record_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_lines[row.number - 1] = row.text
        return "skip"

    def parse_csv(use_threads: bool) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=use_threads, block_size=_BLOCK_BYTES
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=has_quotes,
                invalid_row_handler=None if use_threads else record_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )

    try:
        return parse_csv(use_threads=True), ragged_lines
    except pa.ArrowInvalid:
        # Arrow reports the row number of a ragged row only in single-threaded mode.
        return parse_csv(use_threads=False), ragged_lines


def _fit_columns(data: pa.Table, width: int, separator: str) -> tuple[pa.Table, IntArray]:
    """Apply the logic of `header_detection.fit_rows` to a table of equal-length rows."""
    columns = data.columns
    malformed = np.empty(0, np.int64)
    if len(columns) > width:
        surplus = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*columns[width:], ""))
        is_too_long = pc.not_equal(surplus, "")
        joined = pc.binary_join_element_wise(*columns[width - 1 :], separator)
        columns[width - 1 :] = [pc.if_else(is_too_long, joined, columns[width - 1])]
        malformed = np.flatnonzero(is_too_long.to_numpy())
    columns += [pa.repeat("", len(data)) for _ in range(width - len(columns))]
    return pa.table(columns, [str(index) for index in range(width)]), malformed


def _insert_ragged_rows(
    data: pa.Table, malformed: IntArray, ragged_lines: dict[int, str], dialect: Dialect
) -> tuple[pa.Table, IntArray]:
    """Insert `ragged_lines` at their source row indices, and update the `malformed` indices."""
    rows = [next(dialect.parse_rows([line]), []) for line in ragged_lines.values()]
    ragged, ragged_malformed = header_detection.fit_rows(rows, data.num_columns, dialect.separator)
    is_ragged = np.zeros(len(data) + len(ragged_lines), np.bool_)
    is_ragged[list(ragged_lines)] = True
    source_indices = np.append(np.flatnonzero(~is_ragged), list(ragged_lines))
    data = pa.concat_tables([data, ragged])
    if is_ragged[: -len(ragged_lines)].any():  # trailing rows, such as a footer, need no reordering
        data = data.take(np.argsort(source_indices, kind="stable"))
    return data, source_indices[
        np.append(malformed, len(source_indices) - len(ragged_lines) + ragged_malformed)
    ]


def _find_unclosed_quote(table: Table, dialect: Dialect) -> str | None:
    """Return the start of the first cell that appears to contain complete rows, or None."""
    cell = f"[^\r\n{dialect.separator}]*"
    separator = re.escape(dialect.separator)
    row_pattern = (
        f"[\r\n]({cell}{separator}){{2,}}{cell}[\r\n]"
        f"|{separator}{cell}[\r\n]({cell}{separator})+{cell}$"
    )
    time_pattern = r"\d\d:\d\d|\d{9}|\d[-/.]\d\d?[-/.]\d"
    for column in table.data.columns:
        multiline_cells = column.filter(
            pc.or_(pc.match_substring(column, "\n"), pc.match_substring(column, "\r"))
        )
        for value in multiline_cells.filter(pc.match_substring_regex(multiline_cells, row_pattern))[
            :20
        ].to_pylist():
            if any(
                re.search(
                    f"({time_pattern}){cell}{separator}|{separator}{cell}({time_pattern})", line
                )
                for line in value.splitlines()[:3]
            ):
                return str(value.splitlines()[0][:60])
    return None
