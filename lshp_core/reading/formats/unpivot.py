"""Unpivot events that an export has spread over numbered columns into one row per event."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.reading.columns.layouts import EVENT_LISTS
from lshp_core.reading.table import Table

# Matomo's API writes "actionDetails_0_url", and its web interface "url (actionDetails 0)".
_LIST = f"(?P<list>{'|'.join(EVENT_LISTS)})"
_COLUMN_PATTERNS = (
    rf"{_LIST}_(?P<index>\d+)_(?P<field>.+)",
    rf"(?P<field>.+) \({_LIST} (?P<index>\d+)\)",
)


def unpivot_events(table: Table) -> Table:
    """Return one row per event, or `table` unchanged if it has no numbered event columns.

    A source row without events is retained once, so that `RejectedRows` accounts for it.
    """
    fields_by_index: dict[int, dict[str, column_ops.Column]] = defaultdict(dict)
    shared_names = []
    for name in table.columns:
        matches = (re.fullmatch(pattern, name, re.IGNORECASE) for pattern in _COLUMN_PATTERNS)
        if match := next(filter(None, matches), None):
            text = column_ops.cast_to_large_string(table.data[name])
            fields_by_index[int(match["index"])][f"{match['list']}.{match['field']}"] = text
        else:
            shared_names.append(name)
    if not (fields_by_index and shared_names and len(table)):
        return table
    rows = []
    events = []
    for index, fields in sorted(fields_by_index.items()):
        non_empty_masks = (pc.not_equal(column, "").fill_null(False) for column in fields.values())
        rows.append(
            np.flatnonzero(
                reduce(pc.or_, non_empty_masks).to_numpy() | (index == min(fields_by_index))
            )
        )
        events.append(pa.table(fields).take(rows[-1]))
    order = np.argsort(np.concatenate(rows), kind="stable")
    source_rows = np.concatenate(rows)[order]
    event_table = pa.concat_tables(events, promote_options="default")
    data = pa.table(
        [
            *table.data.select(shared_names).take(source_rows).columns,
            *event_table.take(order).columns,
        ],
        [*shared_names, *event_table.column_names],
    )
    return replace(
        table, data=data, malformed=np.flatnonzero(np.isin(source_rows, table.malformed))
    )
