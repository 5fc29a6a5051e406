"""Outcome labels: the eligible events, and whether the goal follows each within the window."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.events.user_weights import mark_retained_events
from lshp_core.goals.target import (
    ACTION,
    LABEL,
    RETURN,
    Target,
    find_next_goal_times,
    is_before_first_goal,
)
from lshp_core.paths.funnel_kernels import NEVER
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, IntArray

# A step is on the path if at least _MIN_PATH_SHARE of converting users did it before the goal, and
# the number who skipped it is under _MAX_SKIP_RATIO of the number expected at random.
_MIN_PATH_SHARE = 0.85
_MAX_SKIP_RATIO = 0.4


class Outcomes(NamedTuple):
    events: IntArray
    reached: BoolArray


def compute_outcomes(log: EventLog, target: Target, window: int) -> Outcomes:
    """Label the events whose `window` is fully observed and that precede the user's first goal.

    For a return target, events after the first goal are eligible too.
    """
    if window == NEVER and target.kind != ACTION:
        raise InputError("This goal needs a length of time for its window, such as 7d.", "within")
    is_eligible = (
        np.ones(len(log), np.bool_) if target.kind == RETURN else is_before_first_goal(log, target)
    )
    if target.kind == LABEL:
        assert target.labels is not None
        first_times, labels = (
            np.repeat(user_values, log.events_per_user)
            for user_values in (log.times[log.user_offsets[:-1]], target.labels)
        )
        is_eligible &= (
            (log.times - first_times <= window)
            & (log.end - first_times >= window)
            & np.isfinite(labels)
        )
        reached = labels == 1
    elif window == NEVER:
        session_end_times = log.times[log.session_offsets[1:] - 1][log.session_codes]
        is_eligible &= log.end - session_end_times >= log.session_gap
        reached = find_next_goal_times(log, target) <= session_end_times
    else:
        is_eligible &= log.end - log.times >= window
        reached = find_next_goal_times(log, target) <= log.times + window
    return Outcomes(np.flatnonzero(is_eligible), reached[is_eligible])


def find_path_steps(log: EventLog, target: Target) -> pd.Series:
    """Return the share of converting users who did each near-mandatory step before the goal.

    Actions that most users do only because they are frequent are excluded.
    """
    is_before = is_before_first_goal(log, target) & (target.kind == ACTION)
    mask = is_before & target.mark_converted_users(log)[log.user_codes]
    if not mask.any():
        return pd.Series([], pd.Index([], dtype=str), float)
    pre_goal_log = log.select_events(mask)
    n_reached = target.mark_converted_users(log).sum()
    shares = pre_goal_log.counts.sign().sum(axis=0) / n_reached
    codes = np.flatnonzero(shares >= _MIN_PATH_SHARE)
    # Null model: each event's action is drawn independently from the overall frequencies.
    retained_actions = log.action_codes[is_before & mark_retained_events(log)]
    popularity = np.bincount(retained_actions, minlength=len(shares))[codes] / len(retained_actions)
    expected_skips = (
        ((1 - popularity[:, None]) ** pre_goal_log.events_per_user).sum(axis=1)
        + n_reached
        - len(pre_goal_log.users)
    )
    codes = codes[1 - shares[codes] < _MAX_SKIP_RATIO * expected_skips / n_reached - 3 / n_reached]
    return pd.Series(shares[codes], log.actions[codes])
