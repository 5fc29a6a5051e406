"""Views of funnel conversion and drop-off."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from lshp_core.analysis import distributed, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import FunnelOptions
from lshp_core.analysis.tasks import Task
from lshp_core.events.attributes import format_condition
from lshp_core.events.event_log import EventLog
from lshp_core.events.grouping import get_item_column
from lshp_core.events.properties import get_property_names
from lshp_core.paths import conversion
from lshp_core.paths.default_funnel import choose_default_window, propose_steps
from lshp_core.paths.funnels import Attempts, Funnel, build_funnel
from lshp_core.paths.steps import Step
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.stats.multiple_testing import FALSE_DISCOVERY_RATE
from lshp_core.text.durations import format_duration
from lshp_core.text.rich_text import Name, Sentence, format_count, format_percent
from lshp_core.views.common import breakdown, name_resolution
from lshp_core.views.common.finding_text import make_contrast_chart
from lshp_core.views.goal import goal_selection
from lshp_core.views.paths.charts import (
    plot_action_shares,
    plot_conversion_over_time,
    plot_funnel,
    plot_funnels_by_group,
)
from lshp_core.views.registry import FindingSource, Placement, register_resolver, register_view
from lshp_core.views.view import Finding, View, make_chart

_MAX_BARS = 8


@dataclass(kw_only=True)
class DropoffView(View):
    step: int  # the 1-based number of the step that the users did not reach
    typical_user: str | None


@register_resolver("funnel")
def resolve_options(analysis: Analysis) -> FunnelOptions:
    """Return the funnel options. Defaults come from the full log, so all segments share them."""
    options = analysis.recipe.funnel
    unfiltered = analysis.edit(segment=None)
    steps = options.steps or unfiltered.get_result(_build_default_steps_task)
    within = options.within or unfiltered.get_result(
        lambda analysis: Task(
            choose_default_window, shared_tasks.build_full_events_task(analysis), not options.steps
        )
    )
    return replace(options, steps=steps, within=within)


def list_item_columns(analysis: Analysis) -> list[str]:
    """Return the columns that `same` can require to be equal across an attempt's events."""
    log = analysis.get_result(shared_tasks.build_full_events_task)
    return [*filter(None, [get_item_column(log)]), *get_property_names(log)]


def _build_findings(analysis: Analysis) -> list[Finding]:
    view = build_funnel_view(analysis)
    if "worst" not in view.text or not is_meaningful(analysis):
        return []
    table = view.tables["funnel"]
    largest_dropoff = table.loc[table["stopped"].idxmax()]
    n_entered = table["users"][largest_dropoff.name - 1]
    shares = {
        "Dropped off there": largest_dropoff["stopped"] / n_entered,
        "Went on": largest_dropoff["users"] / n_entered,
    }
    impact = largest_dropoff["stopped"] / len(
        analysis.get_result(shared_tasks.build_events_task).users
    )
    return [
        Finding(
            "Where users drop off",
            view.text["worst"],
            impact,
            make_contrast_chart(shares),
            "paths",
            {"paths": "funnel"},
        )
    ]


@register_view(
    "funnel.steps",
    options=("goal", "funnel"),
    report=Placement(10, "Where users drop off"),
    workbook=Placement(60, "Funnel"),
    findings=FindingSource(20, _build_findings),
    needs_fit=False,
)
def build_funnel_view(analysis: Analysis) -> View:
    funnel = analysis.get_result(_build_funnel_task)
    table = analysis.get_result(_build_step_table_task)
    options = resolve_options(analysis)
    view = View(title="Where users drop off", tables={"funnel": table})
    if not table["users"][0]:
        view.text["outcome"] = [
            "No user starts this funnel with ",
            Name(table["action"][0]),
            _format_date_range(options),
            ".",
        ]
    else:
        view.text = {
            "outcome": _describe_conversion(funnel, table, options)
        } | _describe_largest_dropoff(table)
        view.charts["funnel"] = make_chart(plot_funnel, table)
    log_duration = funnel.log.logged_end - analysis.get_result(
        shared_tasks.build_full_log_start_task
    )
    if not funnel.is_session_scoped and funnel.rule.window > log_duration:
        view.warning_keys = ("window",)
        view.text["window"] = [
            f"The window, {format_duration(funnel.rule.window)}, is longer than the log, "
            f"{format_duration(log_duration)}. So nobody can be said to have dropped off: all who "
            "have not finished are pending."
        ]
    return view


@register_view(
    "funnel.by_group",
    options=("goal", "funnel"),
    report=Placement(
        20, "The funnel by group", lambda analysis: analysis.recipe.funnel.by is not None
    ),
    workbook=Placement(70, "Funnel by group"),
    needs_fit=False,
)
def build_funnel_by_group_view(analysis: Analysis) -> View:
    """Return the funnel for each group. The view is empty if `funnel.by` is None."""
    view = View(title="The funnel by group")
    if analysis.recipe.funnel.by is not None:
        view.tables["funnel-by-group"] = table = analysis.get_result(_build_group_table_task)
        view.charts["funnel-by-group"] = make_chart(plot_funnels_by_group, table)
    return view


@register_view(
    "funnel.over_time", options=("goal", "funnel"), code_columns=("from",), needs_fit=False
)
def build_funnel_over_time_view(analysis: Analysis) -> View:
    table, period = analysis.get_result(
        lambda analysis: Task(
            conversion.compute_conversion_over_time,
            _build_funnel_task(analysis),
            label="Counting each period",
        )
    )
    view = View(title="Over time", tables={"funnel-over-time": table})
    if len(table):
        view.charts["funnel-over-time"] = make_chart(plot_conversion_over_time, table, period)
    view.text["method"] = [
        f"Of the users who did the first step in each {period}, with 95% intervals. A {period} is "
        "left out until all its windows have closed."
        if len(table)
        else f"No {period} has had all its windows close yet."
    ]
    return view


@register_view("funnel.stops", options=("goal", "funnel"), needs_fit=False)
def build_dropoff_view(analysis: Analysis) -> DropoffView:
    """Return the users who reached the step before `funnel.focus` and can no longer advance."""
    distributed.reject_if_distributed(analysis, "describe those who dropped off")
    log = analysis.get_result(shared_tasks.build_events_task)
    attempts = analysis.get_result(_build_attempts_task)
    table = analysis.get_result(_build_step_table_task)
    step = analysis.recipe.funnel.focus or 0
    step = step if 2 <= step <= len(table) else int(table["stopped"][1:].idxmax()) + 1
    is_dropoff = conversion.mark_dropoffs(attempts, step)
    users = pd.DataFrame(
        {
            "user": log.users[attempts.users[is_dropoff]],
            "last_step": table["action"][step - 2],
            "at": log.to_timestamps(attempts.times[step - 2][is_dropoff]),
            "never_reached": table["action"][step - 1],
            "events": log.events_per_user[attempts.users[is_dropoff]],
        }
    )
    view = DropoffView(
        title="Those who dropped off", step=step, typical_user=None, tables={"stopped-users": users}
    )
    view.resolved_options = {"funnel": {"focus": step}}
    view.text["who"] = [
        f"Of the {format_count(table['users'][step - 2], 'user')} who reached ",
        Name(table["action"][step - 2]),
        f", {len(users):,} dropped off before ",
        Name(table["action"][step - 1]),
        f", and {table['pending'][step - 1]:,} may still get there."
        if table["pending"][step - 1]
        else ".",
    ]
    if len(users):
        view.typical_user = users["user"][
            (users["events"] - users["events"].median()).abs().idxmin()
        ]
        next_actions = conversion.count_actions_after_dropoff(log, attempts, step).assign(
            never_reached=table["action"][step - 1]
        )
        view.charts["instead"] = make_chart(
            plot_action_shares, next_actions.head(_MAX_BARS)
        )._replace(data=next_actions)
        associations = analysis.get_result(
            lambda analysis: Task(
                conversion.find_dropoff_attributes,
                _build_funnel_task(analysis),
                _build_attempts_task(analysis),
                step,
                shared_tasks.build_user_attributes_task(analysis),
            )
        )
        view.tables["with-stopping"] = associations
        view.text["attributes"] = _describe_dropoff_attribute(
            associations, name_resolution.list_attributes(analysis)
        )
    return view


def is_meaningful(analysis: Analysis) -> bool:
    """Return whether the funnel is user-defined, leads to the goal, or half of users do step 2."""
    if analysis.recipe.funnel.steps or goal_selection.get_main_action(analysis):
        return True
    return bool(
        analysis.get_result(_build_step_table_task)["users"][1]
        >= len(analysis.get_result(shared_tasks.build_events_task).users) / 2
    )


def build_unrestricted_funnel_task(analysis: Analysis) -> Task[Funnel] | None:
    """Return the funnel's task without `same`, `since` and `until`, or None if it is invalid."""
    unrestricted = analysis.edit(funnel={"same": None, "since": None, "until": None})
    try:
        unrestricted.get_result(_build_funnel_task)
    except InputError:
        return None
    return _build_funnel_task(unrestricted)


def _describe_conversion(funnel: Funnel, table: pd.DataFrame, options: FunnelOptions) -> Sentence:
    first = table.iloc[0]
    last = table.iloc[-1]
    pending = int(table["pending"].sum())
    within = (
        "in the same session"
        if funnel.is_session_scoped
        else f"within {format_duration(funnel.rule.window)}"
    )
    sentence: Sentence = [
        f"Of the {format_count(first['users'], 'user')} who did ",
        Name(first["action"]),
        f"{_format_date_range(options)}, {last['users']:,} "
        f"({format_percent(last['users'] / first['users'])}) went "
        + ("on to " if len(table) == 2 else f"through all {len(table)} steps to "),
        Name(last["action"]),
        f" {within}, for the same {options.same}." if options.same else f" {within}.",
    ]
    if pending:
        sentence.append(f" Another {pending:,} may still do so.")
    if (adjusted_rate := format_percent(last["of_first"])) != format_percent(
        last["users"] / first["users"]
    ):
        sentence.append(f" Allowing for those who began too late to tell, it is {adjusted_rate}.")
    return sentence


def _describe_largest_dropoff(table: pd.DataFrame) -> dict[str, Sentence]:
    step_index = int(table["stopped"].idxmax())
    if not step_index:
        return {}
    previous_step = table.iloc[step_index - 1]
    n_dropped = table["stopped"][step_index]
    return {
        "worst": [
            "The largest drop-off is between ",
            Name(previous_step["action"]),
            " and ",
            Name(table["action"][step_index]),
            f": {n_dropped:,} of the {previous_step['users']:,} who got that far "
            f"({format_percent(n_dropped / previous_step['users'])}).",
        ]
    }


def _describe_dropoff_attribute(associations: pd.DataFrame, attribute_names: list[str]) -> Sentence:
    for top in associations.head(1).itertuples():
        return [
            "Users with ",
            Name(format_condition(top.attribute, top.value)),
            f" drop off here more often: {top.stopped:,} of {top.users:,} "
            f"({format_percent(top.rate)}), against {format_percent(top.others_rate)} of the "
            f"other {top.other_users:,}. At most {FALSE_DISCOVERY_RATE:.0%} of such findings are "
            "expected to be chance, and none is proof of cause.",
        ]
    return [
        "No attribute is shown to go with dropping off here."
        if attribute_names
        else "Nothing is known of users to compare them by."
    ]


def _format_date_range(options: FunnelOptions) -> str:
    since = f" from {options.since}" if options.since else ""
    until = f" until {options.until}" if options.until else ""
    return since + until


def _build_default_steps_task(analysis: Analysis) -> Task[tuple[Step, ...]]:
    return Task(
        propose_steps,
        shared_tasks.build_events_task(analysis),
        goal_selection.get_main_action(analysis),
        label="Proposing a funnel",
    )


def _build_funnel_task(analysis: Analysis) -> Task[Funnel]:
    """Return a task for the funnel, over ungrouped actions so that `group_by` does not alter it."""
    options = resolve_options(analysis)
    log = shared_tasks.build_events_task(analysis.edit(group_by=None))
    if options.same:
        distributed.reject_if_distributed(analysis, "keep an attempt to one item")
    rule = options.steps, options.within, options.same, options.since, options.until
    return Task(
        _create_funnel,
        log,
        shared_tasks.build_full_events_task(analysis),
        shared_tasks.build_action_groups_task(analysis),
        *rule,
        label="Finding the steps",
    )


def _create_funnel(
    log: EventLog, full_log: EventLog, groups: pd.Series | None, *rule: Any
) -> Funnel:
    # A step may be absent from a segment and still valid, so resolve it against the full log.
    log = log.with_actions(full_log.actions)
    return build_funnel(
        log, *rule, groups=None if groups is None else pd.Index(groups[full_log.actions])
    )  # type: ignore[misc]


def _build_attempts_task(analysis: Analysis) -> Task[Attempts]:
    return Task(Funnel.find_attempts, _build_funnel_task(analysis), label="Following each user")


def _build_step_table_task(analysis: Analysis) -> Task[pd.DataFrame]:
    return Task(
        _compute_step_table,
        _build_funnel_task(analysis),
        distributed.build_partitioned_task(analysis, _build_attempts_task(analysis)),
    )


def _compute_step_table(funnel: Funnel, attempts: Partitioned[Attempts]) -> pd.DataFrame:
    return conversion.build_step_table(
        funnel, attempts.map_reduce(Attempts._make, Attempts.concatenate_with)
    )


def _build_group_table_task(analysis: Analysis) -> Task[pd.DataFrame]:
    groups = breakdown.build_group_masks_task(analysis, analysis.recipe.funnel.by or "")
    return Task(
        _compute_group_step_tables,
        _build_funnel_task(analysis),
        _build_attempts_task(analysis),
        groups,
        label="Dividing the users",
    )


def _compute_group_step_tables(
    funnel: Funnel, attempts: Attempts, groups: dict[str, BoolArray]
) -> pd.DataFrame:
    tables = {
        name: conversion.build_step_table(funnel, attempts.select_users(mask[attempts.users]))
        for name, mask in groups.items()
    }
    return pd.concat(tables, names=["group", None]).reset_index(0).reset_index(drop=True)
