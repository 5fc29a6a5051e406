"""Dividing a large log's files into splits that one worker can read."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from lshp_core.reading.formats.header_detection import HEAD_ROWS
from lshp_core.reading.formats.multi_file import is_skippable_file, with_path_columns
from lshp_core.reading.formats.parquet import read_parquet
from lshp_core.reading.formats.sources import read_table
from lshp_core.reading.settings import MAX_BYTES, MAX_EVENTS, ReadSettings
from lshp_core.reading.table import Table
from lshp_core.runtime.errors import InputError, NeedsChoice, wrap_errors
from lshp_core.runtime.files import expand_path
from lshp_core.runtime.resource_limits import get_available_memory

_LINE_BASED_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".jsonl", ".ndjson")
_SAMPLE_BYTES = 2**20
# Row size estimates, for planning only. Memory grows with a row's length, so a long row counts as
# several.
_ROW_BYTES = 64
_COMPRESSED_ROW_BYTES = 8


class FileSplit(NamedTuple):
    """A part of a file, or the entire file if `row_groups` and `byte_range` are both None."""

    path: Path
    row_count: int  # exact for Parquet, otherwise an estimate
    row_groups: list[int] | None = None
    byte_range: range | None = None  # aligned to line starts
    is_in_directory: bool = False  # if so, the file may be unrelated, such as a README


def plan_splits(files: Sequence[Path], max_rows: int) -> list[FileSplit]:
    splits = []
    for file in files:
        for path in map(Path.resolve, expand_path(file)):
            with wrap_errors(f"{path.name} cannot be read", pa.ArrowException, OSError):
                is_parquet = path.suffix.lower() == ".parquet" and path.stat().st_size
                path_splits = (
                    _split_parquet_file(path, max_rows)
                    if is_parquet
                    else _split_text_file(path, max_rows)
                )
            splits += [
                split._replace(is_in_directory=file.expanduser().is_dir()) for split in path_splits
            ]
    return splits


def is_too_large(files: Sequence[Path], bytes_per_event: int) -> bool:
    """Return whether `files` exceed the single-process limits or the available memory."""
    splits = plan_splits([file for file in files if isinstance(file, Path)], MAX_EVENTS // 100)
    if len(splits) < 2:  # a worker would need as much memory for a single split
        return False
    byte_count = sum(path.stat().st_size for path in {split.path for split in splits})
    max_events = min(MAX_EVENTS, get_available_memory() // bytes_per_event)
    return byte_count > MAX_BYTES or sum(split.row_count for split in splits) > max_events


def read_split_if_table(split: FileSplit, settings: ReadSettings) -> Table | None:
    """Read `split`, or return None for a skippable file in a directory that is not a table."""
    try:
        return read_split(split, settings)
    except NeedsChoice:
        raise
    except InputError:
        if split.is_in_directory and is_skippable_file(split.path.name):
            return None
        raise


def read_split(split: FileSplit, settings: ReadSettings) -> Table:
    if split.row_groups is not None:
        table = read_parquet(split.path.name, split.path, split.row_groups)
        return with_path_columns(table, split.path.parent)
    if split.byte_range is None:
        return read_table(split.path, settings)
    with split.path.open("rb") as file:
        head = b"".join(islice(file, HEAD_ROWS))[: split.byte_range.start]
        file.seek(split.byte_range.start)
        text = file.read(len(split.byte_range))
    if (text.count(b'"') - text.count(b'\\"')) % 2 and text.count(b'"') % 2:
        raise InputError(
            f"{split.path.name} cannot be read in pieces: it has line breaks inside quotes, or a "
            "quote that is not closed. Write it as Parquet, or as several smaller files."
        )
    # The file's first lines are prepended for header and format detection, then dropped.
    table = replace(read_table(head + text, settings), name=split.path.name)
    head_row_count = len(read_table(head, settings)) if head else 0
    malformed = table.malformed[table.malformed >= head_row_count] - head_row_count
    body = replace(table, data=table.data.slice(head_row_count), malformed=malformed)
    return with_path_columns(body, split.path.parent)


def _split_parquet_file(path: Path, max_rows: int) -> list[FileSplit]:
    metadata = pyarrow.parquet.read_metadata(path)
    row_groups = range(metadata.num_row_groups)
    row_counts = np.array([metadata.row_group(group).num_rows for group in row_groups], np.int64)
    split_ids = (np.cumsum(row_counts) - row_counts) // max_rows
    groups_by_split = [
        np.flatnonzero((split_ids == split_id) & (row_counts > 0))
        for split_id in np.unique(split_ids)
    ]
    return [
        FileSplit(path, int(row_counts[groups].sum()), groups.tolist())
        for groups in groups_by_split
        if len(groups)
    ]


def _split_text_file(path: Path, max_rows: int) -> list[FileSplit]:
    size = path.stat().st_size
    if path.suffix.lower() not in _LINE_BASED_SUFFIXES or not path.is_file():
        return [FileSplit(path, size // _COMPRESSED_ROW_BYTES)]
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
        line_count = sample.count(b"\n")
        row_count = max(size * line_count // max(len(sample), 1), size // _ROW_BYTES)
        if (
            row_count <= max_rows or not line_count or b"\0" in sample
        ):  # NUL: UTF-16 has no 1-byte newline
            return [FileSplit(path, row_count)]
        offsets = np.linspace(0, size, -(-row_count // max_rows) + 1)[1:-1].astype(int)
        boundaries = sorted(
            {0, size, *(file.seek(offset) + len(file.readline()) for offset in offsets)}
        )
    return [
        FileSplit(path, row_count * (stop - start) // size, byte_range=range(start, stop))
        for start, stop in pairwise(boundaries)
    ]
