"""Separating labels from derived attributes, which formats 1 and 2 stored in the same tables."""

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import encode_property, get_property_names
from lshp_core.runtime.jit import IntArray


def drop_derived_columns(
    table: pd.DataFrame | None, log: EventLog, owners: IntArray
) -> pd.DataFrame | None:
    """Return the columns of `table` that came from a second file, or None if there are none.

    Args:
        table: One row for each user, or for each action.
        log: With its properties, from which the dropped columns are derived again.
        owners: Shape (event_count,): each event's row in `table`.
    """
    if table is None:
        return None
    derived = [
        name
        for name in get_property_names(log)
        if name in table and _is_derived(table[name], log, name, owners)
    ]
    return table.drop(columns=derived) if len(derived) < len(table.columns) else None


def _is_derived(column: pd.Series, log: EventLog, name: str, owners: IntArray) -> bool:
    """Return whether each value of `column` occurs in property `name` at an event of its owner."""
    codes, values = encode_property(log, name)
    is_match = (codes >= 0) & (values.get_indexer(column)[owners] == codes)
    has_match = np.bincount(owners[is_match], minlength=len(column)) > 0
    return bool((has_match | column.isna().to_numpy()).all())
