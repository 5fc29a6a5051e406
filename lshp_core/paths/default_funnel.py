"""Selection of default funnel steps and a default window from event counts."""

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import CASES
from lshp_core.paths.funnels import DEFAULT_WINDOW, SESSION_WINDOW
from lshp_core.paths.steps import ANY_ACTION, Step
from lshp_core.runtime.jit import IntArray
from lshp_core.text.durations import DAY

_SAMPLE_EVENTS = 300_000
_MAX_PROPOSED_STEPS = 12
# An action is on the path if at least this share of converting users did it before the goal.
_MIN_PREREQUISITE_SHARE = 0.8
# The common order ends when its next step has less than this share of the transitions.
_MIN_TRANSITION_SHARE = 0.25
_MIN_COVERAGE = 0.8
_CASE_WINDOW_DAYS = (1, 7, 14, 30, 60, 90, 180, 365, 730, 3650)


def propose_steps(log: EventLog, goal: str | None) -> tuple[Step, ...]:
    """Return the typical path to `goal`, or else the most common order of first actions."""
    log = log.sample_log(_SAMPLE_EVENTS, 0)
    pairs = log.user_codes.astype(np.int64) * len(log.actions) + log.action_codes
    first_indices = np.sort(np.unique(pairs, return_index=True)[1])
    users = log.user_codes[first_indices]
    actions = log.action_codes[first_indices]
    if goal in log.actions:
        codes = _find_path_to_goal(users, actions, log.actions.get_loc(goal))
    else:
        codes = _drop_optional_steps(
            users, actions, _find_common_order(users, actions, len(log.actions))
        )
    # If many users never do the first step, start at ANY_ACTION to show them as a drop-off.
    is_entry = len(codes) > 1 and (actions == codes[0]).sum() >= _MIN_COVERAGE * len(log.users)
    names = list(log.actions[codes])
    if not is_entry and (goal in log.actions or len(codes) < 2):
        names.insert(0, ANY_ACTION)
    return tuple(Step((name,)) for name in names)


def choose_default_window(log: EventLog, is_proposed: bool) -> str:
    """Return DEFAULT_WINDOW, or a shorter window for a proposed funnel on a short log.

    For a log of cases, return a window that covers 95% of case durations.
    """
    if log.kind == CASES:
        durations = log.times[log.user_offsets[1:] - 1] - log.times[log.user_offsets[:-1]]
        min_days = np.quantile(durations, 0.95) / DAY
        candidates = (days for days in _CASE_WINDOW_DAYS if days >= min_days)
        return f"{next(candidates, _CASE_WINDOW_DAYS[-1])}d"
    days = (log.logged_end - log.start) / DAY
    return (
        DEFAULT_WINDOW if not is_proposed or days >= 14 else "1d" if days >= 2 else SESSION_WINDOW
    )


def _find_path_to_goal(users: IntArray, actions: IntArray, goal: int) -> list[int]:
    first_events = pd.DataFrame({"user": users, "action": actions})
    first_events["position"] = first_events.groupby("user").cumcount()
    goal_positions = first_events[first_events["action"] == goal].set_index("user")["position"]
    first_events["distance"] = first_events["user"].map(goal_positions) - first_events["position"]
    by_action = (
        first_events[first_events["distance"] > 0]
        .groupby("action")["distance"]
        .agg(["size", "median", "mean"])
    )
    prerequisites = by_action[by_action["size"] >= _MIN_PREREQUISITE_SHARE * len(goal_positions)]
    path = prerequisites.sort_values(["median", "mean"], ascending=False).index
    indices = np.unique(
        np.linspace(0, len(path) - 1, min(len(path), _MAX_PROPOSED_STEPS - 2)).round().astype(int)
    )
    return [*path[indices], goal]


def _find_common_order(users: IntArray, actions: IntArray, n_actions: int) -> list[int]:
    is_same_user = np.diff(users) == 0
    pairs = actions[:-1][is_same_user], actions[1:][is_same_user]
    transition_counts = sparse.csr_array(
        (np.ones(is_same_user.sum()), pairs), (n_actions, n_actions)
    )
    order = [int(np.bincount(actions[np.append(True, ~is_same_user)]).argmax())]
    while len(order) < 2 * _MAX_PROPOSED_STEPS:
        counts = transition_counts[[order[-1]]].toarray().ravel()
        total = counts.sum()
        counts[order] = 0
        # A funnel needs two steps, so the second is added regardless of its share.
        if not counts.any() or (len(order) > 1 and counts.max() < _MIN_TRANSITION_SHARE * total):
            break
        order.append(int(counts.argmax()))
    return order


def _drop_optional_steps(users: IntArray, actions: IntArray, order: list[int]) -> list[int]:
    """Drop steps that many users skip, since those users would be counted as drop-offs."""
    users_by_action = {code: users[actions == code] for code in order}
    required = order[-1:]
    for code in order[-2::-1]:
        if np.isin(users_by_action[required[0]], users_by_action[code]).mean() >= _MIN_COVERAGE:
            required.insert(0, code)
    return required[:_MAX_PROPOSED_STEPS] if len(required) > 1 else order[:2]
