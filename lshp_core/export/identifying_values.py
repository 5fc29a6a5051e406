"""The values of a log that could identify a person."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lshp_core.events import column_ops
from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import encode_property, get_property_names

# A value that fewer users share is treated as identifying, whatever its column is called.
MIN_USERS = 5
_SHORT_NUMBER = r"[+-]?\d{1,6}([.,]\d+)?"


def collect_user_ids(log: EventLog) -> pd.Index:
    """Return the ids of users and devices, including those of rejected rows if available."""
    origin = log.origin
    if origin is None:
        return log.users
    if origin.rejected_rows:
        data = origin.rejected_rows.table.data
        roles = origin.roles.by_role
        ids = [
            column_ops.encode_column(data[name]).names
            for name in (*roles["user"], *roles["device"])
        ]
        return log.users.append(ids).difference(column_ops.NULL_LITERALS, sort=False)
    return log.users.append(pd.Index(origin.settings.exclude_users, dtype=str))


def collect_rare_values(log: EventLog) -> set[str]:
    """Return, in lower case, the values that fewer than `MIN_USERS` users share in some column.

    Short numbers, which are measurements, and values that are common in any column are excluded.
    """
    rare: set[str] = set()
    common = set(column_ops.NULL_LIKE)
    for values, user_counts in _iter_user_counts(log):
        lowered = values.str.lower()
        rare.update(lowered[(user_counts < MIN_USERS) & ~lowered.str.fullmatch(_SHORT_NUMBER)])
        common.update(lowered[user_counts >= MIN_USERS])
    return rare - common


def find_common_actions(log: EventLog) -> set[str]:
    return set(log.actions[log.counts.sign().sum(axis=0) >= MIN_USERS])


def _iter_user_counts(log: EventLog) -> Iterator[tuple[pd.Index, np.ndarray]]:
    """Yield each column's distinct values, and the number of users who have each."""
    if (origin := log.origin) is None:
        return
    columns = [encode_property(log, name) for name in get_property_names(log)]
    if origin.rejected_rows and origin.roles.session:
        sessions = column_ops.encode_column(origin.rejected_rows.table.data[origin.roles.session])
        yield sessions.names, np.ones(len(sessions.names))
    for codes, values in columns:
        pairs = pd.unique((codes.astype(np.int64) * len(log.users) + log.user_codes)[codes >= 0])
        yield values, np.bincount(pairs // len(log.users), minlength=len(values))
    if origin.user_labels is not None:
        for _, column in origin.user_labels.items():
            counts = column.value_counts()
            yield counts.index.astype(str), counts.to_numpy()
