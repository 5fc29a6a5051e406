"""Attribution of goal events to actions or channels."""

from contextlib import suppress

import numpy as np
import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events.event_log import EventLog
from lshp_core.events.user_weights import count_down_weighted_users, describe_down_weighting
from lshp_core.goals.attribution import build_attribution_table
from lshp_core.goals.goal_values import GoalValues
from lshp_core.goals.multi_touch import build_channel_log
from lshp_core.goals.outcomes import find_path_steps
from lshp_core.goals.removal_effects import (
    CauseTree,
    build_cause_tree,
    mark_attributed_events,
    trace_cause_chain,
)
from lshp_core.goals.target import ACTION, Target
from lshp_core.hawkes.estimators import fit_hawkes
from lshp_core.hawkes.fit import Fit
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, FloatArray
from lshp_core.text.rich_text import Name, Sentence, format_count, format_percent, join_sentences
from lshp_core.views.goal import goal_selection
from lshp_core.views.goal.charts import plot_attribution
from lshp_core.views.registry import Placement, register_view
from lshp_core.views.view import View, make_chart

_MAX_BARS = 8
_MIN_REPORTED_REMOVAL = 0.005


@register_view(
    "credit.credit",
    options=("goal", "goal_options"),
    report=Placement(40, "What the goal is attributed to", goal_selection.has_action_goal),
    workbook=Placement(90, "Credit", goal_selection.has_action_goal),
)
def build_attribution_view(analysis: Analysis) -> View:
    target = analysis.get_result(goal_selection.build_target_task)
    options = analysis.recipe.goal_options
    if target.kind != ACTION:
        raise InputError(
            "Attribution divides events among their causes, so it needs an action as the goal.",
            "goal",
        )
    if not target.goal_mask.any():
        raise InputError("None of these users reaches the goal.")
    table = analysis.get_result(_build_attribution_task)
    goals_phrase = f"the {format_count(target.goal_mask.sum(), 'event')} of "
    off_path = table[~table["on_path"]]
    suffix = "_value" if options.value and options.of_value else ""
    view = View(
        title="What the goal is attributed to", tables={"credit": table.assign(goal=target.name)}
    )
    view.text["outcome"] = [
        "Nothing but the path" if table["on_path"].any() else "Nothing",
        f" is shown to lead to {goals_phrase}",
        Name(target.name),
        ".",
    ]
    for top in off_path[off_path["removal"] >= _MIN_REPORTED_REMOVAL].head(1).itertuples():
        value_phrase = (
            f", and {format_percent(top.removal_value)} of their {options.value}"
            if options.value
            else ""
        )
        view.text["outcome"] = [
            "Without ",
            Name(top.action),
            f", the model would lose {format_percent(top.removal)} of {goals_phrase}",
            Name(target.name),
            f"{value_phrase}. Last touch gives it {format_percent(top.last_touch)}, and first "
            f"touch {format_percent(top.first_touch)}.",
        ]
    if len(path := table[table["on_path"]].head(_MAX_BARS)):
        steps: list[Sentence] = [
            [Name(row.action), f" ({format_percent(row.removal)})"] for row in path.itertuples()
        ]
        view.text["path"] = [
            "The path is left out of the chart and of the other rules. Its removal effects: ",
            *join_sentences(steps),
            ".",
        ]
    if options.value and (note := analysis.get_result(goal_selection.build_goal_values_task).note):
        view.text["values"] = [note]
    view.text["method"] = [
        "A removal effect follows links that beat shuffling, through later steps and sessions. "
        "Popularity earns nothing, and one goal may need several things, so these need not add "
        "up to 100%. The other rules divide each goal among the touches before "
        f"it{goal_selection.resolve_goal(analysis).window_phrase}."
    ]
    log = analysis.get_result(shared_tasks.build_events_task)
    is_attributed = mark_attributed_events(log, target.goal_mask)
    view.text["method"] += describe_down_weighting(count_down_weighted_users(log, is_attributed))
    if len(off_path):
        view.charts["credit"] = make_chart(
            plot_attribution, off_path.head(_MAX_BARS), suffix
        )._replace(data=view.tables["credit"])
    return view


def get_goal_mask(analysis: Analysis, user: str, event_indices: pd.Index) -> BoolArray:
    """Return whether each of `event_indices` in the history of `user` is a goal event.

    The mask is all false if the goal is not an action of the log.
    """
    log = analysis.get_result(shared_tasks.build_events_task)
    with suppress(InputError):
        if (target := analysis.get_result(goal_selection.build_target_task)).kind == ACTION:
            return target.goal_mask[log.user_offsets[log.get_user_code(user)] + event_indices]
    return np.zeros(len(event_indices), np.bool_)


def describe_goal_chain(analysis: Analysis, user: str, event: int) -> Sentence:
    """Describe the likeliest chain of causes of `event`, or return [] if it is not a goal event."""
    if not get_goal_mask(analysis, user, pd.Index([event]))[0]:
        return []
    links = trace_cause_chain(analysis.get_result(_build_tree_task), user, event)
    if len(links) == 1:
        return ["This is a goal. No earlier event of this user's is shown to have led to it."]
    sentence: Sentence = ["The likeliest chain to this goal: "]
    for link in links.itertuples():
        sentence += [Name(link.action), f" (event {link.event + 1:,})"]
        sentence.append("." if pd.isna(link.share) else f" → {format_percent(link.share)} → ")
    return [*sentence, " Each figure is the model's chance that one led to the next."]


def _build_tree_task(analysis: Analysis) -> Task[CauseTree]:
    inputs = (
        shared_tasks.build_events_task(analysis),
        shared_tasks.build_fit_task(analysis),
        goal_selection.build_target_task(analysis),
    )
    return Task(
        _build_cause_tree,
        *inputs,
        goal_selection.resolve_goal(analysis).window,
        label="Tracing each goal's causes",
    )


def _build_cause_tree(log: EventLog, fit: Fit, target: Target, window: int) -> CauseTree:
    return build_cause_tree(log, fit, target.goal_mask, window)


def _build_attribution_task(analysis: Analysis) -> Task[pd.DataFrame]:
    options = analysis.recipe.goal_options
    log = shared_tasks.build_events_task(analysis)
    target = goal_selection.build_target_task(analysis)
    values = options.value and Task(_get_values, goal_selection.build_goal_values_task(analysis))
    inputs = log, target, goal_selection.resolve_goal(analysis).window, values or None
    if options.channel is None:
        return Task(
            _compute_action_attribution,
            *inputs,
            _build_tree_task(analysis),
            label="Dividing the goals",
        )
    return Task(
        _compute_channel_attribution,
        *inputs,
        options.channel,
        shared_tasks.build_fit_task(analysis),
        label="Dividing the goals",
    )


def _get_values(goal_values: GoalValues) -> FloatArray:
    return goal_values.values


def _compute_action_attribution(
    log: EventLog, target: Target, window: int, values: FloatArray | None, tree: CauseTree
) -> pd.DataFrame:
    return build_attribution_table(
        log, target.goal_mask, tree, window, find_path_steps(log, target).index, values
    )


def _compute_channel_attribution(
    log: EventLog, target: Target, window: int, values: FloatArray | None, channel: str, fit: Fit
) -> pd.DataFrame:
    channel_log, goal_mask = build_channel_log(log, target.goal_mask, channel)
    tree = build_cause_tree(
        channel_log, fit_hawkes(channel_log, fit.resolved_settings), goal_mask, window
    )
    return build_attribution_table(channel_log, goal_mask, tree, window, pd.Index([]), values)
