"""Listing, validation and defaults of the actions and users that a recipe can name."""

import numpy as np
import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events import grouping
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes import attribution
from lshp_core.runtime.errors import InputError


def list_actions(analysis: Analysis) -> list[str]:
    """Return the actions, most frequent first."""
    return analysis.get_result(
        lambda analysis: Task(_sort_actions_by_frequency, shared_tasks.build_events_task(analysis))
    )


def list_step_actions(analysis: Analysis) -> list[str]:
    """Return the names valid in a funnel step: action groups, then the full log's actions."""
    unfiltered = analysis.edit(segment=None)
    return list(
        dict.fromkeys([*list_actions(unfiltered), *list_actions(unfiltered.edit(group_by=None))])
    )


def list_groupings(analysis: Analysis) -> list[str]:
    return analysis.get_result(
        lambda analysis: Task(
            grouping.list_groupings,
            shared_tasks.build_full_events_task(analysis),
            label="Looking for categories",
        )
    )


def map_action_to_group(analysis: Analysis, action: str) -> str:
    """Return the group of `action` if actions are grouped, so that saved options stay valid."""
    task = shared_tasks.build_action_groups_task(analysis)
    return action if task is None else str(analysis.get_result(lambda _: task).get(action, action))


def list_users(analysis: Analysis) -> pd.Index:
    """Return the users, most active first."""
    return analysis.get_result(
        lambda analysis: Task(_sort_users_by_activity, shared_tasks.build_events_task(analysis))
    )


def list_attributes(analysis: Analysis) -> list[str]:
    """Return the names of all user attributes."""
    return list(analysis.get_result(shared_tasks.build_user_attributes_task))


def resolve_focus_action(analysis: Analysis) -> str:
    if action := analysis.recipe.influence.action:
        return map_action_to_group(analysis, action)
    fit = analysis.get_result(shared_tasks.build_fit_task)
    return attribution.select_linked_actions(fit, 2)[-1]


def validate_action(analysis: Analysis, action: str) -> str:
    return _validate_name(
        analysis, action, analysis.get_result(shared_tasks.build_events_task).actions, "action"
    )


def validate_user(analysis: Analysis, user: str) -> str:
    return _validate_name(
        analysis, user, analysis.get_result(shared_tasks.build_events_task).users, "user"
    )


def _sort_actions_by_frequency(log: EventLog) -> list[str]:
    return log.actions[np.argsort(-log.events_per_action, kind="stable")].tolist()


def _sort_users_by_activity(log: EventLog) -> pd.Index:
    return log.users[np.argsort(-log.events_per_user, kind="stable")]


def _validate_name(analysis: Analysis, name: str, valid_names: pd.Index, noun: str) -> str:
    if name not in valid_names:
        scope = "log" if analysis.recipe.segment is None else "segment"
        raise InputError(f"The {scope} has no {noun} “{name}”.")
    return name
