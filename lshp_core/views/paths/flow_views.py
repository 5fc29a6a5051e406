"""Views of session flows, entry actions and exit actions."""

from dataclasses import dataclass
from itertools import count

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import BASKETS
from lshp_core.paths import entry_exit
from lshp_core.paths.flows import EXIT, OTHER, START, Flow, compute_flow
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.text.durations import format_duration
from lshp_core.text.rich_text import Name, Sentence, format_count, format_percent, join_sentences
from lshp_core.views.common import name_resolution
from lshp_core.views.data.data_views import choose_tie_order
from lshp_core.views.paths.charts import plot_sankey
from lshp_core.views.registry import register_view
from lshp_core.views.view import Chart, Notice, View

SESSION_BOUNDARIES = (START, EXIT)
_MIN_TIED_SHARE = 0.01


@dataclass(kw_only=True)
class FlowView(View):
    notices: list[Notice]


def resolve_anchor(analysis: Analysis) -> str:
    anchor = analysis.recipe.flow.anchor
    return (
        anchor
        if anchor in SESSION_BOUNDARIES
        else name_resolution.map_action_to_group(analysis, anchor)
    )


@register_view("flow.steps", options=("flow",), needs_fit=False)
def build_flow_view(analysis: Analysis) -> FlowView:
    log = analysis.get_result(shared_tasks.build_events_task)
    anchor = resolve_anchor(analysis)
    if anchor not in SESSION_BOUNDARIES:
        name_resolution.validate_action(analysis, anchor)
    table, transitions = analysis.get_result(_build_flow_task)
    n_matching = int(table["visits"][table["step"] == 0].sum())
    view = FlowView(title="Where sessions go", notices=[], tables={"flow": table})
    n_sessions, tied_share = analysis.get_result(
        lambda analysis: Task(
            _count_sessions_and_ties, shared_tasks.build_partitions_task(analysis)
        )
    )
    conditions: list[Sentence] = [] if anchor in SESSION_BOUNDARIES else [[Name(anchor)]]
    step_range = table["step"].min(), table["step"].max()
    conditions += [
        [Name(action), f" at step {step:+}"]
        for step, action in analysis.recipe.flow.branch
        if not n_matching or step_range[0] <= step <= step_range[1]
    ]
    view.text["extent"] = (
        [
            f"{n_matching:,} of the {format_count(n_sessions, 'session')} have ",
            *join_sentences(conditions),
            ".",
        ]
        if conditions
        else [
            f"All {format_count(n_matching, 'session')}, "
            f"{'from their start' if anchor == START else 'up to their end'}."
        ]
    )
    if n_matching:
        view.charts["flow"] = Chart(plot_sankey, (table, transitions), transitions)
        direction = 1 if step_range[1] > 0 else -1
        fixed_steps = dict(analysis.recipe.flow.branch)
        first_free_step = next(
            step for step in count(direction, direction) if step not in fixed_steps
        )
        view.text["extent"] += _describe_top_action(table, first_free_step)
    if tied_share >= _MIN_TIED_SHARE:
        text = (
            f"{format_percent(tied_share)} of events share a timestamp with another action just "
            "before. Their true order is unknown, and here they stand in the order of their "
            "names."
        )
        can_change = not analysis.inputs.is_read and log.kind != BASKETS
        view.text["ties"] = [text]
        view.warning_keys = ("ties",)
        view.notices.append(
            Notice("ties", text, {"ties": choose_tie_order(analysis)} if can_change else None)
        )
    return view


def toggle_branch_node(
    branch: tuple[tuple[int, str], ...], view: View, node: int
) -> tuple[tuple[int, str], ...]:
    """Return `branch` with the flow table's row `node` added, or removed if already present."""
    step, action = view.tables["flow"].loc[node, ["step", "action"]]
    if action == OTHER or step == 0:
        return branch
    return tuple(sorted(set(branch) ^ {(int(step), action)}))


def build_step_matrix(view: View) -> pd.DataFrame:
    """Return session counts, with a row per action and a column per step."""
    table = view.tables["flow"]
    matrix = table.pivot_table("visits", "action", "step", "sum", sort=False).sort_index(axis=1)
    is_named = ~matrix.index.isin((START, OTHER, EXIT))
    order = pd.DataFrame({"named": is_named, "visits": matrix.sum(axis=1)}).sort_values(
        ["named", "visits"], ascending=False
    )
    return (
        matrix.loc[order.index]
        .rename(columns="{:+}".format)
        .rename_axis(index="Action", columns=None)
    )


@register_view("flow.endings", is_pinnable=False, needs_fit=False)
def build_entry_exit_view(analysis: Analysis) -> View:
    counts, last_actions, inactivity_threshold = analysis.get_result(
        lambda analysis: Task(
            _compute_entry_exit_tables,
            shared_tasks.build_partitions_task(analysis),
            label="Counting entries and exits",
        )
    )
    view = View(title="Where sessions begin and end")
    for name, count_column, rate_column in (
        ("entries", "entries", "share_of_entries"),
        ("exits", "exits", "exit_rate"),
        ("one-event-visits", "one_event_visits", "one_event_rate"),
    ):
        table = counts[counts[count_column] > 0].sort_values(
            count_column, ascending=False, kind="stable"
        )
        view.tables[name] = table[["action", count_column, rate_column]]
    view.tables["last-seen"] = last_actions
    n_single_event = int(counts["one_event_visits"].sum())
    n_sessions = int(counts["entries"].sum())
    view.text["visits"] = [
        f"{n_single_event:,} of the {format_count(n_sessions, 'session')} "
        f"({format_percent(n_single_event / n_sessions)}) have one event."
    ]
    view.text["last-seen"] = [
        f"Among users who have been silent for {format_duration(inactivity_threshold)} or more: "
        "of those who did each action, the share for whom it was the last."
    ]
    return view


def _describe_top_action(table: pd.DataFrame, step: int) -> Sentence:
    named = table[(table["step"] == step) & ~table["action"].isin((START, OTHER, EXIT))]
    for top in named.head(1).itertuples():
        return [
            f" The commonest action at step {step:+} is ",
            Name(top.action),
            f", in {top.visits:,} ({format_percent(top.share)}).",
        ]
    return []


def _build_flow_task(analysis: Analysis) -> Task[Flow]:
    options = analysis.recipe.flow
    before = 0 if options.side == "after" else options.n_steps
    after = 0 if options.side == "before" else options.n_steps
    if (anchor := resolve_anchor(analysis)) in SESSION_BOUNDARIES:
        before = after = options.n_steps
    arguments = anchor, before, after, options.width, options.collapses_repeats, options.branch
    return Task(
        compute_flow,
        shared_tasks.build_partitions_task(analysis),
        *arguments,
        label="Following each session",
    )


def _count_sessions_and_ties(logs: Partitioned[EventLog]) -> tuple[int, float]:
    """Return the session count, and the share of events tied with a different previous action."""
    n_sessions, n_events, n_tied = logs.map_reduce(_count_partition_totals)
    return n_sessions, n_tied / n_events


def _count_partition_totals(log: EventLog) -> tuple[int, int, int]:
    times = log.times
    actions = log.action_codes
    is_tied = (times[1:] == times[:-1]) & (actions[1:] != actions[:-1]) & ~log.opens_session[1:]
    return log.n_sessions, len(log), int(is_tied.sum())


def _compute_entry_exit_tables(
    logs: Partitioned[EventLog],
) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    inactivity_threshold = entry_exit.estimate_inactivity_threshold(logs.sample)
    return (
        entry_exit.count_entries_and_exits(logs),
        entry_exit.count_last_actions(logs, inactivity_threshold),
        inactivity_threshold,
    )
