"""Read Parquet, whose decoded strings may be a thousand times the size of the file."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from lshp_core.reading.formats.nested import flatten_table
from lshp_core.reading.settings import MAX_BYTES
from lshp_core.reading.table import SMALLER_EXPORT_HINT, Table, check_size
from lshp_core.runtime.errors import InputError, wrap_errors
from lshp_core.runtime.jit import run_in_parallel
from lshp_core.runtime.resource_limits import check_memory


def read_parquet(name: str, source: bytes | Path, groups: Sequence[int] | None = None) -> Table:
    with wrap_errors(
        f"{name} is not a readable Parquet file",
        pa.ArrowException,
        OSError,
        UnicodeError,
        LookupError,
    ):
        return flatten_table(name, read_row_groups(name, source, groups), "Parquet")


def read_row_groups(
    name: str, source: bytes | Path, groups: Sequence[int] | None = None
) -> pa.Table:
    """Read the row `groups`, by default all, within the size and memory limits.

    Strings are read dictionary-encoded, and decoded only once they are known to fit. Strings in
    lists, which repeat their keys in every row, remain encoded.
    """

    def open_file(**options: object) -> pyarrow.parquet.ParquetFile:
        file = pa.BufferReader(source) if isinstance(source, bytes) else source
        return pyarrow.parquet.ParquetFile(file, **options)

    file = open_file()
    groups = range(file.num_row_groups) if groups is None else groups
    if not groups:
        return file.schema_arrow.empty_table()
    group_metadata = [file.metadata.row_group(group) for group in groups]
    check_size(name, sum(metadata.num_rows for metadata in group_metadata))
    _check_uncompressed_size(name, sum(metadata.total_byte_size for metadata in group_metadata))
    dictionary_columns = [
        column.path
        for index, column in enumerate(file.schema)
        if column.physical_type == "BYTE_ARRAY"
        and any(metadata.column(index).has_dictionary_page for metadata in group_metadata)
    ]
    parts = run_in_parallel(
        lambda group: open_file(
            metadata=file.metadata, read_dictionary=dictionary_columns
        ).read_row_group(group),
        groups,
    )
    data = pa.concat_tables(parts)
    _check_uncompressed_size(
        name, sum(_compute_decoded_size(chunk) for column in data for chunk in column.chunks)
    )
    decoded = run_in_parallel(
        lambda index: _decode_dictionary(data[index], file.schema_arrow[index].type),
        range(data.num_columns),
    )
    return pa.table(decoded, data.column_names)


def _compute_decoded_size(array: pa.Array) -> int:
    """Return the decoded size in bytes of the dictionary-encoded strings in `array`."""
    if pa.types.is_struct(array.type):
        return sum(map(_compute_decoded_size, array.flatten()))
    if not pa.types.is_dictionary(array.type) or pa.types.is_primitive(array.type.value_type):
        return 0
    return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0


def _decode_dictionary(column: pa.ChunkedArray, declared_type: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_dictionary(declared_type) or not pa.types.is_dictionary(column.type):
        return column
    large_type = (
        pa.large_string() if pa.types.is_string(column.type.value_type) else pa.large_binary()
    )
    chunks = [chunk.dictionary.cast(large_type).take(chunk.indices) for chunk in column.chunks]
    return pa.chunked_array(chunks, large_type)


def _check_uncompressed_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} unpacks to {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB. "
            f"{SMALLER_EXPORT_HINT}"
        )
    check_memory(size, f"Unpacking {name}", SMALLER_EXPORT_HINT)
