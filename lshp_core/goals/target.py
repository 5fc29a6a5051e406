"""A goal resolved against a log: an action, a return, or a user label."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lshp_core.events.attributes import parse_booleans
from lshp_core.events.cleaning import resolve_spelling
from lshp_core.events.event_log import EventLog
from lshp_core.paths.funnel_kernels import NEVER
from lshp_core.paths.steps import Step, match_events_to_steps
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray

COMES_BACK = "(comes back)"
ACTION, RETURN, LABEL = "action", "return", "label"
# An action leaks a label if its users' negative rate is at most this multiple of the overall rate.
_LEAKAGE_RATIO = 0.05


@dataclass(frozen=True, eq=False)
class Target:
    """A goal in one log. For every `kind`, `goal_mask` marks the events that reveal the goal."""

    kind: str
    name: str
    goal_mask: BoolArray  # (n_events,)
    labels: FloatArray | None = None  # (n_users,) for a label: 1, 0, or NaN if unknown

    def mark_converted_users(self, log: EventLog) -> BoolArray:
        """Return a mask of the users who ever reached the goal."""
        if self.labels is not None:
            return self.labels == 1
        return np.logical_or.reduceat(self.goal_mask, log.user_offsets[:-1])


def infer_target_kind(
    targets: tuple[str, ...], actions: pd.Index, attribute_names: pd.Index
) -> str:
    """Return ACTION, RETURN or LABEL. Names in `actions` take precedence over attributes."""
    text = targets[0]
    if len(targets) > 1 or resolve_spelling([text], actions)[0] in actions:
        return ACTION
    if text.strip("() ").lower() == COMES_BACK.strip("()"):
        return RETURN
    return LABEL if _parse_label(text, attribute_names)[0] in attribute_names else ACTION


def build_action_target(log: EventLog, step: Step, groups: pd.Index | None = None) -> Target:
    codes, step_masks = match_events_to_steps(log, [step], groups)
    return Target(ACTION, step.label, step_masks.astype(np.bool_)[codes])


def build_return_target(log: EventLog) -> Target:
    return Target(RETURN, "coming back", log.opens_session & ~log.opens_user)


def build_label_target(log: EventLog, text: str, by_user: pd.DataFrame) -> Target:
    """Build a label target whose goal events are the actions that leak the label."""
    name, value = _parse_label(text, by_user.columns)
    column = by_user[name].astype("str")
    booleans = (
        (column.str.lower() == value.lower()).mask(column.isna())
        if value
        else parse_booleans(column)
    )
    if booleans is None:
        example = f"{name} = {column.mode().iloc[0]}"
        raise InputError(
            f"The label “{name}” is not a yes or a no. Name a value, as in “{example}”."
        )
    labels = booleans.astype(float).to_numpy()
    incidence = log.counts.sign().T
    n_positive = incidence @ (labels == 1).astype(float)
    n_labelled = incidence @ np.isfinite(labels).astype(float)
    # Each action's negative rate is smoothed with one pseudo-user at the overall rate.
    negative_rate = 1 - n_positive.sum() / max(n_labelled.sum(), 1)
    leaks_label = (n_labelled - n_positive + negative_rate) / (
        n_labelled + 1
    ) <= _LEAKAGE_RATIO * negative_rate
    return Target(
        LABEL, f"{name} = {value}" if value else name, leaks_label[log.action_codes], labels
    )


def find_next_goal_times(log: EventLog, target: Target) -> IntArray:
    """Return the time of the user's next strictly later goal for each event, or NEVER."""
    goal_events = np.append(np.flatnonzero(target.goal_mask), len(log))
    group_offsets = np.append(np.flatnonzero(log.gaps != 0), len(log))
    next_group_starts = np.repeat(group_offsets[1:], np.diff(group_offsets))
    next_goal_events = goal_events[np.append(0, np.cumsum(target.goal_mask))[next_group_starts]]
    is_same_user = next_goal_events < np.repeat(log.user_offsets[1:], log.events_per_user)
    return np.where(is_same_user, log.times[np.minimum(next_goal_events, len(log) - 1)], NEVER)


def is_before_first_goal(log: EventLog, target: Target) -> BoolArray:
    first_goal_times = np.minimum.reduceat(
        np.where(target.goal_mask, log.times, NEVER), log.user_offsets[:-1]
    )
    return log.times < np.repeat(first_goal_times, log.events_per_user)


def _parse_label(text: str, attribute_names: pd.Index) -> tuple[str, str]:
    name, _, value = (text, "", "") if text in attribute_names else text.partition("=")
    return resolve_spelling([name.strip()], attribute_names.astype(str))[0], value.strip()
