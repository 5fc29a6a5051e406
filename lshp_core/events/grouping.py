"""Grouping of actions by attribute, URL directory or event type."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lshp_core.events.attributes import attributes
from lshp_core.events.cleaning import resolve_spelling
from lshp_core.events.event_log import EventLog
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import IntArray

URL_DIRECTORY, EVENT_TYPE = "folder", "type"
_ACTION_SEPARATOR = ": "  # between the two columns of an action
_URL_PREFIX = r"^(?:[A-Z]+ )?(?:https?://[^/]*(?=/)|(?=/))"
_SAMPLE_EVENTS = 200_000


def list_groupings(log: EventLog) -> list[str]:
    """List the groupings that merge at least two actions and leave more than one group."""
    sample = log.sample_log(_SAMPLE_EVENTS, 0).drop_unused_actions()
    by_action = attributes(sample)[1]
    groupings = dict.fromkeys([*by_action, URL_DIRECTORY, EVENT_TYPE])
    return [
        grouping
        for grouping in groupings
        if 1 < _compute_groups(sample, grouping, by_action).nunique() < len(sample.actions)
    ]


def get_action_groups(log: EventLog, grouping: str) -> pd.Series:
    """Return each action's group under `grouping`. An ungrouped action keeps its name."""
    by_action = attributes(log)[1]
    grouping = resolve_spelling([grouping], by_action.columns.astype(str))[0]
    if grouping not in (*by_action, URL_DIRECTORY, EVENT_TYPE):
        groupings = ", ".join([*by_action, URL_DIRECTORY, EVENT_TYPE])
        raise InputError(
            f"Actions cannot be grouped by “{grouping}”, only by {groupings}.", "group_by"
        )
    return _compute_groups(log, grouping, by_action)


def apply_action_groups(log: EventLog, groups: pd.Series) -> EventLog:
    """Return `log` with each action replaced by its group in `groups`."""
    action_names = log.actions.to_series()
    codes, names = pd.factorize(groups.reindex(log.actions).fillna(action_names), sort=True)
    return replace(
        log,
        actions=pd.Index(names, dtype=str),
        action_codes=codes.astype(np.int32)[log.action_codes],
    )


def get_item_column(log: EventLog) -> str | None:
    """Return the item column's name if actions combine an event and an item column."""
    columns = log.origin.roles.action if log.origin else ()
    return columns[1] if len(columns) == 2 else None


def get_item_codes(log: EventLog) -> IntArray:
    """Return a code for the item part of each event's action, or -1 if it has none."""
    items = log.actions.to_series().str.split(_ACTION_SEPARATOR, n=1).str[1]
    return pd.factorize(items)[0].astype(np.int32)[log.action_codes]


def _compute_groups(log: EventLog, grouping: str, by_action: pd.DataFrame) -> pd.Series:
    action_names = log.actions.to_series().astype(object)
    if grouping in by_action:
        groups = by_action[grouping]
    elif grouping == URL_DIRECTORY:
        groups = action_names.str.extract(rf"{_URL_PREFIX}(/[^/?#\s]*/?)", expand=False)
        # A directory's index page, such as /shop, belongs to the group /shop/.
        groups = groups.mask((groups + "/").isin(groups), groups + "/")
    else:
        event_types = (
            action_names.str.split(_ACTION_SEPARATOR, n=1).str[0]
            if get_item_column(log)
            else action_names
        )
        groups = event_types.mask(action_names.str.contains(_URL_PREFIX), "Page view")
    return groups.astype(object).fillna(action_names).astype(str)
