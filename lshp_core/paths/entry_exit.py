"""Entry and exit actions of sessions, and the last actions of inactive users."""

from functools import partial

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import BoolArray, IntArray, kernel
from lshp_core.runtime.partitioned import Partitioned

_RETURN_GAP_QUANTILE = 0.9


def count_entries_and_exits(logs: Partitioned[EventLog]) -> pd.DataFrame:
    """Count each action's events, session entries, session exits and single-event sessions."""
    events, entries, exits, single_event_sessions = logs.map_reduce(_count_session_boundaries)
    table = pd.DataFrame(
        {
            "action": logs.sample.actions,
            "events": events,
            "entries": entries,
            "exits": exits,
            "one_event_visits": single_event_sessions,
        }
    )
    return table.assign(
        share_of_entries=entries / entries.sum(),
        exit_rate=table["exits"] / table["events"],
        one_event_rate=table["one_event_visits"] / table["entries"],
    )


def estimate_inactivity_threshold(log: EventLog) -> int:
    """Return the 90th percentile gap between sessions, capped at half of the log's duration."""
    starts = log.session_offsets[1:-1]
    returns = starts[~log.opens_user[starts]]
    return_gaps = log.times[returns] - log.times[returns - 1]
    threshold = (
        np.quantile(return_gaps, _RETURN_GAP_QUANTILE) if len(return_gaps) else log.session_gap
    )
    return int(min(threshold, (log.logged_end - log.start) / 2))


def count_last_actions(logs: Partitioned[EventLog], min_inactivity: int) -> pd.DataFrame:
    """Count users inactive for `min_inactivity` who did each action, and who did it last."""
    user_counts, last_action_counts = logs.map_reduce(
        partial(_count_inactive_users, min_inactivity=min_inactivity)
    )
    table = pd.DataFrame(
        {"action": logs.sample.actions, "users": user_counts, "last_seen": last_action_counts}
    )
    table = table[last_action_counts > 0].assign(
        rate=lambda rows: rows["last_seen"] / rows["users"]
    )
    return table.sort_values("last_seen", ascending=False, kind="stable", ignore_index=True)


def _count_session_boundaries(log: EventLog) -> tuple[IntArray, ...]:
    first, last = log.session_offsets[:-1], log.session_offsets[1:] - 1
    return log.events_per_action, *(
        np.bincount(log.action_codes[events], minlength=len(log.actions))
        for events in (first, last, first[first == last])
    )


def _count_inactive_users(log: EventLog, min_inactivity: int) -> tuple[IntArray, IntArray]:
    is_inactive = log.logged_end - log.logged_times[log.user_offsets[1:] - 1] >= min_inactivity
    return _count_users_per_action(
        log.user_offsets, log.action_codes, log.times, is_inactive, len(log.actions)
    )


@kernel
def _count_users_per_action(
    offsets: IntArray, actions: IntArray, times: IntArray, is_counted: BoolArray, n_actions: int
) -> tuple[IntArray, IntArray]:
    """Count the users who did each action, and who did it last, as two (n_actions,) arrays.

    Every action at a user's last timestamp counts as last. `is_counted` has shape (n_users,).
    """
    user_counts = np.zeros(n_actions, np.int64)
    last_action_counts = np.zeros(n_actions, np.int64)
    latest_user = np.full(n_actions, -1)
    for user in np.flatnonzero(is_counted):
        last = offsets[user + 1] - 1
        for event in range(last, offsets[user] - 1, -1):
            is_new = latest_user[actions[event]] != user
            latest_user[actions[event]] = user
            user_counts[actions[event]] += is_new
            last_action_counts[actions[event]] += is_new & (times[event] == times[last])
    return user_counts, last_action_counts
