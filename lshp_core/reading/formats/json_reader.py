"""Read JSON Lines or a single JSON document."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.reading import sql
from lshp_core.reading.columns.layouts import EVENT_LISTS
from lshp_core.reading.formats import nested
from lshp_core.reading.formats.json_paths import find_records_with_new_fields
from lshp_core.reading.table import SMALLER_EXPORT_HINT, Table, check_size, make_unique_names
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, IntArray, run_in_parallel
from lshp_core.runtime.resource_limits import check_memory

_SAMPLED_RECORDS = 200
_BYTES_PER_CELL = 4  # an empty cell's offset
_BLOCK_BYTES = 2**22
# BigQuery's typed value fields
_TYPED_VALUES = ("string_value", "int_value", "double_value", "float_value")

Path = tuple[str, ...]


class JsonFields(NamedTuple):
    columns: dict[str, column_ops.Column]
    is_malformed: BoolArray


def split_lines(text: bytes) -> column_ops.Column:
    """Return a zero-copy array of the non-blank lines of `text`, with trailing whitespace."""
    data = np.frombuffer(text, np.uint8)
    line_end = ord("\n" if b"\n" in text else "\r")
    line_ends = run_in_parallel(
        lambda start: start + 1 + np.flatnonzero(data[start : start + _BLOCK_BYTES] == line_end),
        range(0, len(data), _BLOCK_BYTES),
    )

    def build_string_array(offsets: IntArray) -> pa.Array:
        buffers = pa.py_buffer(offsets), pa.py_buffer(text)
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)

    unterminated_end = [] if text.endswith(bytes([line_end])) else [len(text)]
    offsets = np.concatenate([[0], *line_ends, unterminated_end]).astype(np.int64)
    is_blank = pc.ascii_is_space(build_string_array(offsets)).to_numpy(zero_copy_only=False)
    return pa.chunked_array([build_string_array(offsets[np.append(~is_blank, True)])])


def insert_malformed_lines(
    data: pa.Table, column_index: int, lines: column_ops.Column, is_malformed: BoolArray
) -> pa.Table:
    """Store each malformed line's text at `column_index`, so that `RejectedRows` can show it."""
    if not is_malformed.any():
        return data
    original = column_ops.cast_to_large_string(data.column(column_index))
    replaced = pc.if_else(is_malformed, pc.ascii_trim_whitespace(lines), original)
    return data.set_column(column_index, data.column_names[column_index], replaced)


def read_json(name: str, text: bytes) -> Table:
    """Read one object per line, or an array of objects. Nested fields become "outer.inner"."""
    lines = split_lines(text)
    if not isinstance(_parse_json(lines[0].as_py()), dict) or len(lines) == 1:
        lines = _extract_document_records(text) or lines
    if (
        isinstance(first_record := _parse_json(lines[0].as_py()), dict)
        and EVENT_LISTS & first_record.keys()
    ):
        lines = _as_lines(
            [event for line in lines.to_pylist() for event in _expand_nested_events(line)]
        )
    check_size(name, len(lines))
    columns, is_malformed = extract_fields(lines)
    if not columns:
        raise InputError(f"{name} starts like JSON, but holds no records that can be read.")
    data = insert_malformed_lines(pa.table(columns), 0, lines, is_malformed)
    has_header = data.column_names[0] != "column 1"
    return Table(name, data, "JSON records", has_header, np.flatnonzero(is_malformed))


def extract_fields(lines: column_ops.Column, prefix: str = "") -> JsonFields:
    """Extract a string column for each field that occurs in `lines`."""
    # The sample covers fields whose first record is malformed.
    indices = np.union1d(
        find_records_with_new_fields(lines), column_ops.sample_indices(len(lines), _SAMPLED_RECORDS)
    )
    types_by_path: dict[Path, set[str]] = {}
    for line in column_ops.take_rows(lines, indices).to_pylist():
        record = _parse_json(line or "")
        for path, types in _iter_leaves(record, ()) if isinstance(record, dict | list) else ():
            types_by_path.setdefault(path, set()).update(types)
    types_by_path = _drop_maps(types_by_path)
    if not types_by_path:
        return JsonFields({}, np.ones(len(lines), np.bool_))
    check_size("The JSON", 0, len(types_by_path))
    check_memory(
        _BYTES_PER_CELL * len(lines) * len(types_by_path), "Reading the JSON", SMALLER_EXPORT_HINT
    )
    columns_by_path: dict[Path, column_ops.Column] = {}
    while len(columns_by_path) < len(types_by_path):  # one iteration, unless paths conflict
        structure, indices_by_path = _build_structure(
            {path: types for path, types in types_by_path.items() if path not in columns_by_path}
        )
        records = sql.evaluate_expression(
            "try(from_json(v, $shape))", lines, shape=json.dumps(structure)
        )
        columns_by_path |= {
            path: pc.struct_field(records, field_indices)
            for path, field_indices in indices_by_path.items()
        }
    names: list[str] = []
    columns: list[column_ops.Column] = []
    for path, types in types_by_path.items():
        # BigQuery's console wraps each cell in an object that is named after its column.
        name = ".".join(path if not prefix or path[:1] == (prefix,) else (prefix, *path))
        path_columns = (
            nested.pivot_by_key(columns_by_path[path], name)
            if types
            else {name: columns_by_path[path]}
        )
        names, columns = [*names, *path_columns], [*columns, *path_columns.values()]
    is_malformed = records.is_null().to_numpy()
    return JsonFields(dict(zip(make_unique_names(names), columns, strict=True)), is_malformed)


def _drop_maps(types_by_path: dict[Path, set[str]]) -> dict[Path, set[str]]:
    """Omit nested objects with so many keys that those are data, as lists are omitted."""
    prefixes = {path[: depth + 1] for path in types_by_path for depth in range(1, len(path))}
    key_counts = Counter(prefix[:-1] for prefix in prefixes)
    maps = [path for path, count in key_counts.items() if count > nested.MAX_FIELDS]
    return {
        path: types
        for path, types in types_by_path.items()
        if not any(path[: len(map_path)] == map_path for map_path in maps)
    }


def _build_structure(types_by_path: dict[Path, set[str]]) -> tuple[Any, dict[Path, list[int]]]:
    """Return the structure for DuckDB's `from_json`, and each path's indices in its result.

    One structure cannot hold keys that differ only in case, or a field that is both a scalar and an
    object. Conflicting paths are omitted.
    """
    root: dict[str, Any] = {}
    indices_by_path = {}
    for path, types in types_by_path.items():
        node = root
        field_indices: list[int] = []
        for depth, key in enumerate(("record", *path)):
            is_leaf = depth == len(path)
            has_collision = key.lower() in map(str.lower, node)
            if has_collision and (is_leaf or not isinstance(node.get(key), dict)):
                break
            node.setdefault(key, _get_leaf_type(types) if is_leaf else {})
            field_indices = [*field_indices, list(node).index(key)]
            node = node[key]
        else:
            indices_by_path[path] = field_indices[1:]
    return root["record"], indices_by_path


def _get_leaf_type(types: set[str]) -> Any:
    """Return a VARCHAR-based type, because a field may mix numbers and strings across records."""
    value = {name: "VARCHAR" for name in _TYPED_VALUES if name in types} or "VARCHAR"
    return [{"key": "VARCHAR", "value": value}] if types else "VARCHAR"


def _parse_json(text: str | bytes) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _extract_document_records(text: bytes) -> column_ops.Column | None:
    document = _parse_json(text)
    if isinstance(document, dict):  # an API response: {"events": [...]}
        lists = (value for value in document.values() if isinstance(value, list))
        document = max(
            (candidate for candidate in lists if not _is_key_value_list(candidate)),
            key=len,
            default=None,
        )
    if isinstance(document, list) and len(document) == 1 and isinstance(document[0], list):
        document = document[0]  # Moodle wraps the records in a second array
    if not (isinstance(document, list) and document and isinstance(document[0], dict | list)):
        return None
    if isinstance(document[0], list):  # rows as arrays, without field names
        rows = (row if isinstance(row, list) else [row] for row in document)
        document = [
            {f"column {number}": cell for number, cell in enumerate(row, 1)} for row in rows
        ]
    return _as_lines(list(map(json.dumps, document)))


def _as_lines(records: list[str]) -> column_ops.Column:
    return pa.chunked_array([pa.array(records, pa.large_string())])


def _expand_nested_events(line: str) -> list[str]:
    """Return one copy of the record per nested event, or `line` itself if there is none."""
    record = _parse_json(line)
    for name in EVENT_LISTS if isinstance(record, dict) else ():
        if isinstance(events := record.get(name), list) and events:
            return [json.dumps(record | {name: event}) for event in events]
    return [line]


def _is_key_value_list(value: list[Any]) -> bool:
    return bool(value) and isinstance(value[0], dict) and value[0].keys() == {"key", "value"}


def _iter_leaves(value: object, path: Path) -> Iterator[tuple[Path, set[str]]]:
    """Yield each leaf's path, with the value field names if the leaf is a key-value list."""
    if isinstance(value, dict):
        for key, child in value.items():
            if key:
                yield from _iter_leaves(child, (*path, key.encode(errors="replace").decode()))
    elif not isinstance(value, list):
        yield path, set()
    elif _is_key_value_list(value):
        pair_values = (pair.get("value") for pair in value if isinstance(pair, dict))
        # A typed field that is null throughout is not extracted, but text is always expected.
        field_names = {
            name
            for pair_value in pair_values
            if isinstance(pair_value, dict)
            for name, field in pair_value.items()
            if field is not None or name == _TYPED_VALUES[0]
        }
        yield path, {"", *field_names}
