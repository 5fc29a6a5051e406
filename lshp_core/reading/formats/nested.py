"""Flatten Arrow's nested and extension types to numeric, temporal and string columns."""

from collections import Counter
from collections.abc import Callable
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.reading.table import Table, make_unique_names
from lshp_core.runtime.jit import run_in_parallel

MAX_FIELDS = 1000  # an object with more keys has data for keys, such as ids
_MAX_DATA_KEYS = 100
_BLOCK_ROWS = 2**15


def flatten_table(name: str, data: pa.Table, description: str) -> Table:
    """Flatten structs, maps and key-value lists to "outer.inner" columns; drop other lists."""
    while any(pa.types.is_struct(data_type) for data_type in data.schema.types):
        data = data.flatten()
    names: list[str] = []
    columns: list[column_ops.Column] = []
    for column_name, column in zip(data.column_names, data.columns, strict=True):
        data_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if is_key_value_type(data_type):
            pivoted = pivot_by_key(column, column_name)
            names, columns = [*names, *pivoted], [*columns, *pivoted.values()]
        elif not pa.types.is_nested(data_type):
            names.append(column_name)
            columns.append(_to_scalar_column(column))
    return Table(name, pa.table(columns, make_unique_names(names)), description)


def is_key_value_type(data_type: pa.DataType) -> bool:
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        return pa.types.is_struct(data_type.value_type) and set(data_type.value_type.names) == {
            "key",
            "value",
        }
    return bool(pa.types.is_map(data_type))


def pivot_by_key(column: column_ops.Column, prefix: str) -> dict[str, column_ops.Column]:
    """Return a column for each key of a map or key-value list.

    Beyond MAX_FIELDS keys, only the most frequent get one. If a value is a struct with one field
    per type, take its non-null field.
    """
    if pa.types.is_map(column.type):
        entry_type = pa.struct([("key", column.type.key_type), ("value", column.type.item_type)])
        column = column.cast(pa.list_(entry_type))
    blocks = [batch[0] for batch in pa.table({"pairs": column}).to_batches(_BLOCK_ROWS)]
    encoded_keys = run_in_parallel(
        lambda block: pc.dictionary_encode(pc.struct_field(block.flatten(), "key")), blocks
    )
    counts: Counter[Any] = Counter()
    for keys in encoded_keys:
        key_counts = np.bincount(keys.indices.drop_null(), minlength=len(keys.dictionary))
        counts.update(dict(zip(keys.dictionary.to_pylist(), key_counts.tolist(), strict=True)))
    key_limit = None if len(counts) <= MAX_FIELDS else _MAX_DATA_KEYS
    selected_keys = sorted(key for key, _ in counts.most_common(key_limit))
    parts = run_in_parallel(
        lambda block_index: _gather_values(
            selected_keys, blocks[block_index], encoded_keys[block_index]
        ),
        range(len(blocks)),
    )
    pivoted = {}
    for key_index, key in enumerate(selected_keys):
        typed_values = map(pa.chunked_array, zip(*(part[key_index] for part in parts), strict=True))
        non_null = [
            _to_scalar_column(values) for values in typed_values if values.null_count < len(values)
        ]
        if len(non_null) > 1:
            non_null = [
                pc.coalesce(*(column_ops.cast_to_large_string(values) for values in non_null))
            ]
        if non_null:
            pivoted[f"{prefix}.{key}"] = non_null[0]
    return pivoted


def _gather_values(
    selected_keys: list[Any], lists: pa.Array, keys: pa.DictionaryArray
) -> list[list[pa.Array]]:
    """Return arrays of length `len(lists)`, indexed by selected key and then by value type."""
    values = pc.struct_field(lists.flatten(), "value")
    typed_values = values.flatten() if pa.types.is_struct(values.type) else [values]
    typed_values = [array for array in typed_values if not pa.types.is_nested(array.type)]
    rows = np.repeat(np.arange(len(lists)), lists.value_lengths().fill_null(0))
    codes = keys.indices.fill_null(-1).to_numpy()
    values_by_key = []
    for code in pc.index_in(selected_keys, keys.dictionary).fill_null(-2).to_pylist():
        entries = np.flatnonzero(codes == code)
        entry_indices = np.full(len(lists), -1)
        entry_indices[rows[entries]] = entries
        take_indices = pa.array(entry_indices, mask=entry_indices < 0)
        values_by_key.append(
            [
                array.take(take_indices)
                if array.null_count < len(array)
                else pa.nulls(len(lists), array.type)
                for array in typed_values
            ]
        )
    return values_by_key


def _to_scalar_column(column: column_ops.Column) -> column_ops.Column:
    """Preserve numeric, temporal and string columns, and convert any other type to strings."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        value_type = (
            pa.large_string()
            if pa.types.is_string_view(data_type.value_type)
            else data_type.value_type
        )
        return _to_scalar_column(
            column.cast(pa.dictionary(data_type.index_type, value_type)).cast(value_type)
        )
    if isinstance(data_type, pa.BaseExtensionType):
        column = pa.chunked_array(
            [chunk.storage for chunk in column.chunks], data_type.storage_type
        )
        if "uuid" in (
            data_type.extension_name.removeprefix("arrow."),
            getattr(data_type, "type_name", ""),
        ):
            return _format_values(column, lambda value: str(UUID(bytes=value)))
        return _to_scalar_column(column)
    if pa.types.is_floating(data_type):
        return column.cast(pa.float64())
    type_predicates = (pa.types.is_integer, pa.types.is_temporal, pa.types.is_large_string)
    if any(predicate(data_type) for predicate in type_predicates) and not pa.types.is_interval(
        data_type
    ):
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        return _format_values(column, str)


def _format_values(column: column_ops.Column, formatter: Callable[[Any], str]) -> column_ops.Column:
    """Apply `formatter` once per distinct value, because Python calls are slow."""
    encoded = column.combine_chunks().dictionary_encode()
    names = pa.array(map(formatter, encoded.dictionary.to_pylist()), pa.large_string())
    return pa.chunked_array([names.take(encoded.indices)])
