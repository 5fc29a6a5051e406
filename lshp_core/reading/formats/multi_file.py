"""Select the tables that belong to one log, and concatenate them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from lshp_core.events import column_ops
from lshp_core.reading.columns import column_aliases
from lshp_core.reading.columns.layouts import LAYOUTS
from lshp_core.reading.columns.role_assignment import is_event_log
from lshp_core.reading.table import Table
from lshp_core.runtime.errors import InputError

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def with_path_columns(table: Table, directory: PurePath) -> Table:
    """Add the columns that a file's path stands for.

    These are the key=value components of `directory` (Hive and Spark partitioning), and the event
    of a warehouse's table that is named after it.
    """
    components = (map(unquote, part.partition("=")) for part in directory.parts)
    values = {key: value for key, is_pair, value in components if is_pair and key}
    if event := _find_table_event(table, directory):
        values["event"] = event
    data = table.data
    for key, value in values.items():
        if len(table) and key not in data.column_names:
            cell = pa.scalar(None if value == _NO_PARTITION else value, pa.string())
            data = data.append_column(key, pa.repeat(cell, len(table)))
    return replace(table, data=data)


def _find_table_event(table: Table, directory: PurePath) -> str | None:
    table_names = PurePath(table.name).name.partition(".")[0].lower(), directory.name.lower()
    keys = set(map(column_aliases.normalize_name, table.columns))
    for layout in LAYOUTS.values():
        for name in layout.table_events.keys() & table_names:
            if column_aliases.normalize_name(layout.device) in keys and "event" not in keys:
                return layout.table_events[name]
    return None


def is_skippable_file(name: str) -> bool:
    """Return whether an unreadable directory or archive member, such as a README, is skipped."""
    return not re.search(r"\.(csv|tsv|jsonl?|parquet|xlsx|xes)\b", name)


def describe_skipped_files(names: Sequence[str]) -> tuple[str, ...]:
    return (f"Left out, as not part of the log: {', '.join(names[:10])}.",) if names else ()


def select_log_tables(discovered_tables: list[Table], explicit_tables: list[Table]) -> list[Table]:
    """Return the `discovered_tables`, from a directory or an archive, that belong to the log.

    These match `explicit_tables` if there are any, and otherwise form the main compatible group.
    """
    logs = [table for table in discovered_tables if is_event_log(table)] or discovered_tables
    if explicit_tables:
        return [table for table in logs if _is_same_log(table, max(explicit_tables, key=len))]
    row_counts: dict[Table, int] = {}
    for table in sorted(
        logs, key=lambda table: (not table.has_header, not _has_action_column(table))
    ):
        reference = next(
            (reference for reference in row_counts if _is_same_log(table, reference)), table
        )
        row_counts[reference] = row_counts.get(reference, 0) + len(table)
    main_table = max(
        row_counts, key=lambda reference: (_has_action_column(reference), row_counts[reference])
    )
    return [table for table in logs if table is main_table or _is_same_log(table, main_table)]


def concatenate_tables(tables: list[Table]) -> Table:
    """Concatenate by case-insensitive column name. Headerless tables use the first header."""
    if len(tables) == 1:
        return tables[0]
    reference = next((table for table in tables if table.has_header), max(tables, key=len))
    parts = [_align_column_names(table, reference) for table in tables]
    types_by_name: dict[str, set[pa.DataType]] = {}
    for field in (field for part in parts for field in part.schema):
        types_by_name.setdefault(field.name, set()).add(field.type)
    for index, part in enumerate(parts):
        columns = [
            column if len(types_by_name[name]) == 1 else column_ops.cast_to_large_string(column)
            for name, column in zip(part.column_names, part.columns, strict=True)
        ]
        parts[index] = pa.table(columns, part.column_names)
    starts = np.cumsum([0, *map(len, tables[:-1])])
    return replace(
        reference,
        name=f"{len(tables)} files"
        if len({table.name for table in tables}) > 1
        else reference.name,
        data=pa.concat_tables(parts, promote_options="default"),
        description=f"{len(tables)} parts, the first {reference.description}",
        malformed=np.concatenate(
            [table.malformed + start for table, start in zip(tables, starts, strict=True)]
        ),
        notes=next((table.notes for table in tables if table.notes), ()),
    )


def _align_column_names(table: Table, reference: Table) -> pa.Table:
    if _is_headerless_part(table, reference):
        return table.data.rename_columns(reference.columns)
    if not _has_similar_columns(table, reference):
        raise InputError(
            f"{table.name} and {reference.name} are not parts of one log: one has the columns "
            f"{', '.join(table.columns[:12])}, and the other {', '.join(reference.columns[:12])}."
        )
    reference_names = {column_aliases.normalize_name(name): name for name in reference.columns}
    names = [
        name
        if name in reference.columns
        else reference_names.get(column_aliases.normalize_name(name), name)
        for name in table.columns
    ]
    return table.data.rename_columns(names if len(set(names)) == len(names) else table.columns)


def _is_same_log(table: Table, reference: Table) -> bool:
    is_compatible = _has_similar_columns(table, reference) and (
        _has_action_column(table) >= _has_action_column(reference)
    )
    return is_compatible or _is_headerless_part(table, reference)


def _is_headerless_part(table: Table, reference: Table) -> bool:
    return not table.has_header and len(table.columns) == len(reference.columns)


def _has_action_column(table: Table) -> bool:
    """Return whether a column has an action name. A user table's "name" or "type" is not one."""
    return any(
        column_aliases.rank_name("action", name)[0] < column_aliases.GENERIC_ACTION_TIER
        for name in table.columns
    )


def _has_similar_columns(table: Table, reference: Table) -> bool:
    names, reference_names = (
        set(map(column_aliases.normalize_name, source.columns)) for source in (table, reference)
    )
    return len(names & reference_names) >= max(
        min(3, len(reference_names)), min(len(names), len(reference_names)) / 2
    )
