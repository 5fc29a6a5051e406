"""Resolution of the recipe's goal to a `Target`. All segments share the resolved goal."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events.attributes import parse_booleans
from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import get_property_names
from lshp_core.goals import target as kinds
from lshp_core.goals.goal_values import GoalValues, get_goal_values
from lshp_core.goals.target import ACTION, COMES_BACK, LABEL, RETURN, Target
from lshp_core.paths.default_funnel import choose_default_window
from lshp_core.paths.funnel_kernels import NEVER
from lshp_core.paths.funnels import SESSION_WINDOW, parse_window
from lshp_core.paths.steps import Step, parse_step
from lshp_core.text.durations import format_duration
from lshp_core.text.rich_text import Name, Sentence
from lshp_core.views.common import name_resolution
from lshp_core.views.registry import register_resolver

_GOAL_NAME_PATTERNS = (
    "purchase|bought|buy|order placed|transaction",
    "sign.?up|subscribe|certificate|complete|convert(e|ed)?|checkout|submit",
)
_STATIC_FILE_PATTERN = re.compile(r"\.(png|jpe?g|gif|svg|ico|webp|avif|css|js|woff2?|ttf)\b")
_MAX_CANDIDATE_ACTIONS = 500


class Goal(NamedTuple):
    kind: str
    targets: tuple[str, ...]
    within: str

    @property
    def window(self) -> int:
        return parse_window(self.within)

    @property
    def window_phrase(self) -> str:
        """The window as a sentence suffix, such as " within 7 days"."""
        if self.kind == LABEL:
            return ""
        return (
            " in the same session"
            if self.window == NEVER
            else f" within {format_duration(self.window)}"
        )


def resolve_goal(analysis: Analysis) -> Goal:
    """Return the recipe's goal with its defaults filled in."""
    log = analysis.get_result(shared_tasks.build_full_events_task)
    requested = analysis.recipe.goal
    targets = (
        (requested,) if isinstance(requested, str) else requested or (_get_default_goal(analysis),)
    )
    is_action = all(name in log.actions for name in targets)
    attribute_names = (
        pd.Index([])
        if is_action
        else analysis.get_result(shared_tasks.build_full_attributes_task)[0].columns
    )
    kind = kinds.infer_target_kind(targets, log.actions, attribute_names)
    default_window = analysis.get_result(
        lambda analysis: Task(
            choose_default_window, shared_tasks.build_full_events_task(analysis), True
        )
    )
    within = analysis.recipe.goal_options.within or (
        "1h" if default_window == SESSION_WINDOW and kind != ACTION else default_window
    )
    return Goal(kind, (COMES_BACK,) if kind == RETURN else targets, within)


def has_action_goal(analysis: Analysis) -> bool:
    return resolve_goal(analysis).kind == ACTION


def list_goal_candidates(analysis: Analysis) -> list[str]:
    """Return the selectable goals: returning, then binary labels, then actions."""
    return list(
        dict.fromkeys(
            [
                COMES_BACK,
                *analysis.get_result(_build_binary_labels_task),
                *name_resolution.list_step_actions(analysis),
            ]
        )
    )


def replace_first_target(analysis: Analysis, name: str) -> str | tuple[str, ...]:
    """Return the recipe's goal with `name` first. Its other actions stay if `name` is an action."""
    others = [target for target in resolve_goal(analysis).targets[1:] if target != name]
    if others and resolve_goal(analysis.edit(goal=name)).kind == ACTION:
        return (name, *others)
    return name


def list_property_columns(analysis: Analysis) -> list[str]:
    """Return the event properties that can supply a goal's value or a channel."""
    return get_property_names(analysis.get_result(shared_tasks.build_full_events_task))


def build_target_task(analysis: Analysis) -> Task[Target]:
    """Return a task for the target, over ungrouped actions so that `group_by` does not alter it."""
    goal = resolve_goal(analysis)
    log = shared_tasks.build_events_task(analysis.edit(group_by=None))
    if goal.kind == RETURN:
        return Task(kinds.build_return_target, log)
    if goal.kind == LABEL:
        return Task(
            kinds.build_label_target,
            log,
            goal.targets[0],
            shared_tasks.build_user_attributes_task(analysis),
        )
    return Task(
        _create_action_target,
        log,
        shared_tasks.build_full_events_task(analysis),
        shared_tasks.build_action_groups_task(analysis),
        goal.targets,
    )


def build_goal_values_task(analysis: Analysis) -> Task[GoalValues]:
    log = shared_tasks.build_events_task(analysis)
    column = analysis.recipe.goal_options.value
    return Task(get_goal_values, log, build_target_task(analysis), column)


def get_main_action(analysis: Analysis) -> str | None:
    """Return the goal's most frequent action or its group, or None for a non-action goal."""
    unfiltered = analysis.edit(segment=None)
    if resolve_goal(unfiltered).kind != ACTION:
        return None
    return unfiltered.get_result(
        lambda analysis: Task(
            _find_top_goal_action,
            shared_tasks.build_events_task(analysis),
            build_target_task(analysis),
        )
    )


def describe_target(target: Target) -> Sentence:
    return ["coming back"] if target.kind == RETURN else [Name(target.name)]


def _get_default_goal(analysis: Analysis) -> str:
    goal_actions = analysis.get_result(
        lambda analysis: Task(
            _find_goal_like_actions, shared_tasks.build_full_events_task(analysis)
        )
    )
    return next(
        iter(
            goal_actions or _filter_goal_like_names(analysis.get_result(_build_binary_labels_task))
        ),
        COMES_BACK,
    )


def _find_goal_like_actions(log: EventLog) -> list[str]:
    return _filter_goal_like_names(
        log.actions[np.argsort(-log.events_per_action, kind="stable")[:_MAX_CANDIDATE_ACTIONS]]
    )


def _filter_goal_like_names(candidates: list[str]) -> list[str]:
    return [
        name
        for pattern in _GOAL_NAME_PATTERNS
        for name in candidates
        if re.search(rf"(?<![a-z])({pattern})d?(?![a-z])", name.lower())
        and not _STATIC_FILE_PATTERN.search(name.lower())
    ]


def _build_binary_labels_task(analysis: Analysis) -> Task[list[str]]:
    return Task(_list_binary_labels, shared_tasks.build_full_attributes_task(analysis))


def _list_binary_labels(attribute_tables: tuple[pd.DataFrame, pd.DataFrame]) -> list[str]:
    return [
        str(name)
        for name, column in attribute_tables[0].items()
        if parse_booleans(column) is not None
    ]


def _create_action_target(
    log: EventLog, full_log: EventLog, groups: pd.Series | None, targets: tuple[str, ...]
) -> Target:
    step = parse_step(targets[0], full_log.actions) if len(targets) == 1 else Step(targets)
    action_groups = None if groups is None else pd.Index(groups[full_log.actions])
    return kinds.build_action_target(log.with_actions(full_log.actions), step, action_groups)


def _find_top_goal_action(log: EventLog, target: Target) -> str:
    return log.actions[np.bincount(log.action_codes[target.goal_mask], minlength=1).argmax()]


@register_resolver("goal_options")
def _resolve_options(analysis: Analysis) -> dict[str, object]:
    return {"within": resolve_goal(analysis).within}


@register_resolver("goal")
def _resolve_targets(analysis: Analysis) -> tuple[str, ...]:
    return resolve_goal(analysis).targets
