"""Detect a tool's export layout, and derive its user, device and action columns."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.reading.columns import column_aliases
from lshp_core.reading.columns.layouts import LAYOUTS, NO_LAYOUT, Layout
from lshp_core.reading.formats import json_reader
from lshp_core.reading.table import Table
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import run_in_parallel

PAGE_OR_EVENT = "page or event"
_ID_FIELDS = ("user", "device")
# A URL's path, without scheme, host, query and fragment. A hash route such as "#/cart" is retained,
# because it identifies a page.
_PATH = r"^(?:[a-z][a-z0-9+.-]*://[^/?#]*)?(?P<path>[^?#]*)(?:\?[^#]*)?(?P<route>#!?/[^?]*)?"
# The first address of an X-Forwarded-For list, without its port.
_CLIENT_ADDRESS = r"^(?P<part>\d+(?:\.\d+){3}|[0-9a-fA-F]*:[0-9a-fA-F:.]+)"


def with_layout(table: Table, requested_layout: str | None) -> Table:
    """Return `table` with the requested or detected layout applied, or unchanged if none fits."""
    if table.layout or requested_layout == NO_LAYOUT:
        return table
    for name in [requested_layout] if requested_layout else LAYOUTS:
        layout_columns = _LayoutColumns(table, LAYOUTS[name])
        if missing := [
            required
            for required in LAYOUTS[name].required_columns
            if not layout_columns.resolve_names(required)
        ]:
            if requested_layout:
                raise InputError(
                    f"{table.name} is not laid out as {LAYOUTS[name].title}: it has no column "
                    f"{missing[0].replace('|', ' or ')}. Choose another layout.",
                    "layout",
                )
            continue
        return apply_layout(table, name)
    return table


def apply_layout(table: Table, layout_name: str) -> Table:
    """Add the layout's derived columns to `table`, and suggest columns for each role.

    A derived cell depends only on its own row, so partitions of a log give consistent results.
    """
    layout = LAYOUTS[layout_name]
    layout_columns = _LayoutColumns(_expand_json_columns(table, layout), layout)
    user, device = run_in_parallel(layout_columns.get_values, ["user", "device"])
    has_distinct_id = bool(layout.distinct_id) and user is not None and device is not None
    if has_distinct_id:
        is_anonymous = pc.equal(layout_columns.get_values("distinct_id"), device).fill_null(False)
        user = pc.if_else(is_anonymous, None, user)
    suggested = {
        "user": _derive_user_column(layout_columns, user, has_distinct_id),
        "device": _derive_device_column(layout_columns, device),
        "action": _derive_action_column(layout_columns, layout)
        + layout_columns.ensure_column("item", layout_columns.get_values("item")),
        "time": layout_columns.find_time_columns(),
        "alias": _derive_alias_columns(layout_columns),
        "event_id": tuple(layout_columns.resolve_names(layout.event_id)),
        "order": tuple(layout_columns.resolve_names("|".join(layout.order))),
    }
    data = reduce(
        lambda data, named_column: data.append_column(*named_column),
        layout_columns.added.items(),
        layout_columns.table.data,
    )
    return replace(
        layout_columns.table,
        data=data,
        layout=layout_name,
        suggested=suggested | dict(table.suggested),
        derived=(*table.derived, *layout_columns.added),
    )


class _LayoutColumns:
    """Resolves a layout's column names against a table."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self.layout = layout
        self.added: dict[str, column_ops.Column] = {}
        by_index = _match_columns_by_index(table, layout)
        if by_index and not table.has_header:
            renamed = {column: name for name, column in by_index.items()}
            table = replace(table, data=table.data.rename_columns(renamed))
            by_index = {}
        self.table = table
        self._by_key = {
            column_aliases.normalize_name(name): column for name, column in by_index.items()
        }
        self._by_key |= {
            column_aliases.normalize_name(name): name for name in reversed(table.columns)
        }

    def resolve_names(self, alternatives: str) -> list[str]:
        columns = []
        for name in filter(None, alternatives.split("|")):
            if name in self.layout.reserved_columns:
                columns += [column for column in self.table.columns if column.lower() == name]
            elif (key := column_aliases.normalize_name(name)) in self._by_key:
                columns.append(self._by_key[key])
        return list(dict.fromkeys(columns))

    def get_values(self, field: str) -> column_ops.Column | None:
        """Coalesce the columns of the `Layout` field named `field`, and apply its pattern."""
        null_ids = self.layout.null_ids if field in _ID_FIELDS else ()
        columns = [
            _mask_null_values(self.table.data[name], null_ids)
            for name in self.resolve_names(getattr(self.layout, field))
        ]
        if not columns:
            return None
        values = pc.coalesce(*columns)
        if pattern := self.layout.patterns.get(field):
            return pc.struct_field(pc.extract_regex(values, pattern), "part")
        return values

    def ensure_column(
        self, field: str, values: column_ops.Column | None, is_changed: bool = False
    ) -> tuple[str, ...]:
        """Return the name of the source column that holds `values`, or add a derived column."""
        names = self.resolve_names(getattr(self.layout, field))
        is_changed |= field in self.layout.patterns
        is_changed |= field in _ID_FIELDS and bool(self.layout.null_ids)
        if values is None or (len(names) == 1 and not is_changed):
            return tuple(names)
        return self.add_column(f"{field} ({' or '.join(names)})", values)

    def add_column(self, name: str, values: column_ops.Column) -> tuple[str]:
        while name in self.table.columns:
            name += "'"
        self.added[name] = values
        return (name,)

    def find_time_columns(self) -> tuple[str, ...]:
        for alternative in self.layout.time.split("|"):
            names = [name for part in alternative.split("+") for name in self.resolve_names(part)]
            sample = column_ops.sample_values(self.table.data[names[0]]) if names else []
            if sum(map(bool, sample)) > len(sample) / 2:
                return tuple(names)
        return ()


def _derive_user_column(
    layout_columns: _LayoutColumns, user: column_ops.Column | None, is_changed: bool
) -> tuple[str, ...]:
    """Qualify the user's id by its system only where there are several, so that labels join."""
    plain_column = layout_columns.ensure_column("user", user, is_changed)
    if user is None or (home := layout_columns.get_values("account_home")) is None:
        return plain_column
    home = pc.utf8_rtrim(home, "/")
    qualified = pc.binary_join_element_wise(user, home, pa.scalar(" at ", home.type))
    qualified_column = layout_columns.add_column("user and home page", pc.coalesce(qualified, user))
    return qualified_column if pc.count_distinct(home).as_py() > 1 else plain_column


def _derive_device_column(
    layout_columns: _LayoutColumns, device: column_ops.Column | None
) -> tuple[str, ...]:
    if device is None or (forwarded := layout_columns.get_values("forwarded")) is None:
        return layout_columns.ensure_column("device", device)
    client = pc.struct_field(pc.extract_regex(forwarded, _CLIENT_ADDRESS), "part")
    return layout_columns.add_column("client address", pc.coalesce(client, device))


def _derive_alias_columns(layout_columns: _LayoutColumns) -> tuple[str, ...]:
    """Return the columns of the alias and of the id that it may equal, or () if there is none."""
    if (alias := layout_columns.get_values("alias")) is None:
        return ()
    alias_column = layout_columns.ensure_column("alias", alias)
    distinct_id = layout_columns.get_values("distinct_id")
    return alias_column + layout_columns.ensure_column("distinct_id", distinct_id)


def _derive_action_column(layout_columns: _LayoutColumns, layout: Layout) -> tuple[str, ...]:
    event, page = run_in_parallel(layout_columns.get_values, ["event", "page"])
    if page is None:
        return layout_columns.ensure_column("event", event)
    encoded_pages = column_ops.encode_column(page)
    parts = encoded_pages.names.str.extract(_PATH).fillna("")
    paths = column_ops.to_column(parts["path"].replace("", "/") + parts["route"])
    path = paths.take(pa.array(encoded_pages.codes, mask=encoded_pages.codes < 0))
    if event is None:
        return layout_columns.add_column("path", path)
    is_view = pc.is_in(event, pa.array(layout.page_views, event.type))
    return layout_columns.add_column(
        PAGE_OR_EVENT, pc.coalesce(pc.if_else(is_view, path, event), event, path)
    )


def _mask_null_values(column: column_ops.Column, null_ids: tuple[str, ...]) -> column_ops.Column:
    """Cast `column` to trimmed strings, replacing null literals and `null_ids` with null."""
    text = pc.ascii_trim_whitespace(column_ops.cast_to_large_string(column))
    is_empty = pc.is_in(text, pa.array(column_ops.NULL_LITERALS + null_ids, text.type))
    return pc.if_else(is_empty, None, text) if pc.any(is_empty).as_py() else text


def _match_columns_by_index(table: Table, layout: Layout) -> Mapping[str, str]:
    """Map the layout's names to columns by index, if the column count and the values match."""
    if len(table.columns) not in layout.widths:
        return {}
    for index, (_, pattern) in layout.columns_by_index.items():
        sample = column_ops.sample_values(table.data.column(index), 50)
        if (
            sum(bool(re.fullmatch(pattern, value, re.DOTALL)) for value in sample)
            <= len(sample) / 2
        ):
            return {}
    return {name: table.columns[index] for index, (name, _) in layout.columns_by_index.items()}


def _expand_json_columns(table: Table, layout: Layout) -> Table:
    data = table.data
    for name in _LayoutColumns(table, layout).resolve_names("|".join(layout.json_columns)):
        if nested_columns := json_reader.extract_fields(
            column_ops.cast_to_string(data[name]), name
        ).columns:
            data = data.drop_columns(name)
            for nested_name, column in nested_columns.items():
                if nested_name not in data.column_names:
                    data = data.append_column(nested_name, column)
    return replace(table, data=data)
