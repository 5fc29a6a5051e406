"""Rule-based multi-touch attribution, and conversion of a channel property to touches."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import encode_property
from lshp_core.paths.funnel_kernels import NEVER
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray

RULES = ("first_touch", "last_touch", "linear", "markov")
_MAX_MARKOV_STATES = 300


def compute_rule_attribution(
    log: EventLog, goal_mask: BoolArray, is_touch: BoolArray, window: int, values: FloatArray
) -> dict[str, FloatArray]:
    """Return each rule's attribution, of shape (n_value_columns, n_actions).

    A goal's touches are strictly earlier than it, since the user's previous goal, and within
    `window`. Goals with the same timestamp share their touches.
    """
    timestamp_codes = np.cumsum(log.gaps != 0) - 1
    goal_timestamps, goal_groups = np.unique(timestamp_codes[goal_mask], return_inverse=True)
    goal_values = np.array([np.bincount(goal_groups, column) for column in values.T])
    goal_events = np.append(np.searchsorted(timestamp_codes, goal_timestamps), len(log) - 1)

    events = np.flatnonzero(is_touch[log.action_codes] & ~goal_mask)
    next_goal = np.searchsorted(goal_timestamps, timestamp_codes[events], "right")
    users = log.user_codes[events]
    converts = (next_goal < len(goal_timestamps)) & (
        log.user_codes[goal_events[next_goal]] == users
    )
    if window == NEVER:
        converts &= log.session_codes[goal_events[next_goal]] == log.session_codes[events]
    else:
        converts &= log.times[goal_events[next_goal]] - log.times[events] <= window
    # A user's remaining touches form one non-converting path.
    paths = np.where(converts, next_goal, -1 - users)
    actions = log.action_codes[events]
    is_path_start = np.diff(paths, prepend=NEVER // 2) != 0
    is_path_end = np.roll(is_path_start, -1)
    path_values = np.append(goal_values, np.zeros((len(goal_values), 1)), axis=1)[
        :, np.where(converts, next_goal, -1)
    ]
    path_codes = np.cumsum(is_path_start) - 1

    def sum_by_action(weights: FloatArray | BoolArray) -> FloatArray:
        return np.array(
            [np.bincount(actions, row * weights, len(log.actions)) for row in path_values]
        )

    last_touch = sum_by_action(is_path_end)
    attributions = (
        sum_by_action(is_path_start),
        last_touch,
        sum_by_action(1 / np.bincount(path_codes)[path_codes]),
        _compute_markov_attribution(actions, is_path_start, last_touch),
    )
    return dict(zip(RULES, attributions, strict=True))


def _compute_markov_attribution(
    actions: IntArray, is_path_start: BoolArray, last_touch: FloatArray
) -> FloatArray:
    """Return removal effects in a first-order Markov chain, scaled to sum to the goal totals."""
    counts = np.bincount(actions, minlength=last_touch.shape[1])
    top_actions = np.argsort(-counts, kind="stable")[
        : min(_MAX_MARKOV_STATES, np.count_nonzero(counts))
    ]
    action_states = np.full(len(counts), len(top_actions))
    n_states = len(top_actions) + 1
    action_states[top_actions] = np.arange(len(top_actions))
    states = action_states[actions]
    totals = np.maximum(np.bincount(states, minlength=n_states), 1)
    transitions = np.bincount(
        (states[:-1] * n_states + states[1:])[~is_path_start[1:]], minlength=n_states * n_states
    ).reshape(n_states, n_states)
    fundamental_matrix = np.linalg.inv(np.eye(n_states) - transitions / totals[:, None])
    paths_through_state = (
        np.bincount(states[is_path_start], minlength=n_states)
        @ fundamental_matrix
        / fundamental_matrix.diagonal()
    )
    exit_values = np.array([np.bincount(action_states, row, n_states) for row in last_touch])
    removal_effects = paths_through_state * ((exit_values / totals) @ fundamental_matrix.T)
    scale = np.divide(
        exit_values.sum(axis=1),
        removal_effects.sum(axis=1),
        out=np.zeros(len(removal_effects)),
        where=removal_effects.sum(axis=1) != 0,
    )
    # Rare actions share one state, whose effect is split in proportion to their event counts.
    return (removal_effects * scale[:, None])[:, action_states] * counts / totals[action_states]


def build_channel_log(log: EventLog, goal_mask: BoolArray, name: str) -> tuple[EventLog, BoolArray]:
    """Return a log of goal events and channel touches, and its goal mask.

    A touch occurs wherever property `name` first has a value in a session, or changes its value. It
    is timed just before its event.
    """
    codes, channels = encode_property(log, name)
    tagged_events = np.flatnonzero(codes >= 0)
    touches = tagged_events[
        (np.diff(codes[tagged_events], prepend=-1) != 0)
        | (np.diff(log.session_codes[tagged_events], prepend=-1) != 0)
    ]
    if not len(touches):
        raise InputError(f"No event has a value of “{name}”.", "channel")
    events = np.append(touches, np.flatnonzero(goal_mask))
    is_goal = np.arange(len(events)) >= len(touches)
    times = log.times[events] - ~is_goal * min(log.tick, log.session_gap // 2)
    order = np.lexsort((times, log.session_codes[events]))
    events = events[order]
    is_goal = is_goal[order]
    sizes = np.bincount(log.user_codes[events], minlength=len(log.users))
    channel_log = replace(
        log,
        users=log.users[sizes > 0],
        actions=channels.append(pd.Index(["(the goal)"], dtype=str)),
        user_offsets=np.append(0, np.cumsum(sizes[sizes > 0])),
        action_codes=np.where(is_goal, len(channels), codes[events]).astype(np.int32),
        times=times[order],
        opens_session=np.diff(log.session_codes[events], prepend=-1) != 0,
        rows=log.rows[events],
    )
    return channel_log.drop_unused_actions(), is_goal
