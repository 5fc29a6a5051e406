"""Funnel steps, and the matching of events to steps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lshp_core.events.cleaning import match_patterns, normalize_urls, resolve_spelling
from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import evaluate_filter, get_declared_types
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import IntArray

ANY_ACTION = "*"
MAX_FUNNEL_STEPS = 20
_MAX_LABEL_ACTIONS = 3


@dataclass(frozen=True)
class Step:
    """One step of a funnel.

    Args:
        actions: Alternatives, of which any one may match. In a name, * is a wildcard.
        where: Filters on the event's properties, such as "price >= 100". All must hold.
    """

    actions: tuple[str, ...]
    where: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("actions", "where"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        if not self.actions:
            raise InputError("A step needs an action.", "step")

    @property
    def label(self) -> str:
        """The display label."""
        names = [
            "Any action" if action == ANY_ACTION else action
            for action in self.actions[:_MAX_LABEL_ACTIONS]
        ]
        if n_omitted := len(self.actions) - len(names):
            names.append(f"{n_omitted:,} more")
        return " or ".join(names) + "".join(f" where {condition}" for condition in self.where)


def parse_step(text: str, names: pd.Index) -> Step:
    """Parse a step such as "A|B where price > 5", unless `text` is itself in `names`."""
    if text in names:
        return Step((text,))
    actions, *filters = re.split(r"\s+where\s+", text.strip())
    alternatives = [actions] if actions in names else [name.strip() for name in actions.split("|")]
    return Step(tuple(alternatives), tuple(filters))


def match_events_to_steps(
    log: EventLog, steps: Sequence[Step], groups: pd.Index | None = None
) -> tuple[IntArray, IntArray]:
    """Return a code per event, and for each code a bitmask of the steps that it matches.

    `groups` holds each action's group name, which a step may use in place of the action's name.
    """
    name_lists = [log.actions] if groups is None else [log.actions, groups]
    action_masks = np.zeros(len(log.actions), np.int32)
    for index, step in enumerate(steps):
        for name in step.actions:
            is_match = np.logical_or.reduce(
                [match_patterns(names, resolve_spelling([name], names)) for names in name_lists]
            )
            if not is_match.any():
                subject = f"Step {index + 1}" if len(steps) > 1 else "The goal"
                cleaned_name = normalize_urls(pd.Index([name], dtype=str))[0]
                hint = f" It has “{cleaned_name}”." if cleaned_name in log.actions else ""
                raise InputError(f"{subject} is “{name}”, but the log has no such action.{hint}")
            action_masks[is_match] |= 1 << index
    if not any(step.where for step in steps):
        return log.action_codes, action_masks
    assert log.origin is not None
    event_masks = action_masks[log.action_codes]
    for index, step in enumerate(steps):
        for condition in step.where:
            fails = ~evaluate_filter(log.origin.properties, condition, get_declared_types(log))[
                log.rows
            ]
            event_masks &= ~(fails * np.int32(1 << index))
    return event_masks, np.arange(1 << len(steps), dtype=np.int32)
