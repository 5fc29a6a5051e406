"""Views of the metrics that changed between periods."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

import pandas as pd

from lshp_core.analysis import distributed, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import ALL_SEGMENTS
from lshp_core.analysis.tasks import Task
from lshp_core.events.event_log import EventLog
from lshp_core.events.user_weights import describe_down_weighting
from lshp_core.goals.target import ACTION, Target
from lshp_core.paths.change_detection import Changes, find_changes
from lshp_core.paths.comparison_periods import ComparisonPeriods, build_comparison_periods
from lshp_core.paths.funnels import Funnel
from lshp_core.paths.period_counts import (
    ACTIVE,
    GOAL,
    KEY_MEASURES,
    LINK,
    NEW,
    REACH,
    SESSIONS,
    STEP,
    MeasureInputs,
)
from lshp_core.runtime.jit import BoolArray
from lshp_core.text.rich_text import Name, Sentence, format_count, format_percent
from lshp_core.views.changes.charts import plot_metric_history
from lshp_core.views.common import breakdown
from lshp_core.views.common.finding_charts import HEIGHT
from lshp_core.views.goal import goal_selection
from lshp_core.views.paths import funnel_views
from lshp_core.views.registry import FindingSource, Placement, register_view
from lshp_core.views.view import Finding, View, make_chart

MAX_REPORTED_CHANGES = 8
_SHOWN_PERIODS = 12
_COUNT_MEASURES = (ACTIVE, NEW, SESSIONS)


class KeyMetric(NamedTuple):
    title: str
    value: str
    delta: str  # relative to the previous period, or to the periods before a detected change
    is_change: bool  # whether `delta` exceeds the log's normal variation
    trend: list[float]


@dataclass(kw_only=True)
class KeyMetricsView(View):
    metrics: list[KeyMetric]


def _build_findings(analysis: Analysis) -> list[Finding]:
    """Return up to two changes, weighted to rank above findings about stable patterns."""
    view = build_changes_view(analysis.edit(changes={"at": None}))
    reported = view.tables["changes"].head(len(view.charts)).assign(name=list(view.charts))
    # A change in active users implies a change in sessions, so report only one of them.
    reported = reported[~reported["measure"].replace(SESSIONS, ACTIVE).duplicated()]
    return [
        Finding(
            heading,
            view.text[name],
            2 * severity,
            view.charts[name]._replace(arguments=(*view.charts[name].arguments, HEIGHT)),
            "changes",
            {"changes": {"at": None}},
        )
        for heading, name, severity in zip(
            ("What changed", "What else changed"),
            reported["name"],
            reported["gravity"],
            strict=False,
        )
    ]


@register_view(
    "changes.changes",
    options=("goal", "changes", "funnel", "segments"),
    workbook=Placement(20, "Changes"),
    findings=FindingSource(10, _build_findings),
    code_columns=("from", "measure"),
    needs_fit=False,
)
def build_changes_view(analysis: Analysis) -> View:
    """Return a sentence and a chart, under the same key, for each of the most severe changes."""
    changes, history, n_tested, down_weighted = analysis.get_result(build_changes_task)
    periods = analysis.get_result(_build_periods_task)
    log = analysis.get_result(shared_tasks.build_events_task)
    table = changes.drop(columns="column")
    view = View(title="What changed", tables={"changes": table})
    view.text["outcome"] = [
        f"{format_count(len(changes), 'measure') if len(changes) else 'None'} of the {n_tested:,} "
        "tested moved by more than this log's own variation, as of "
        f"{_describe_period(log, periods)}."
    ]
    if not n_tested:
        view.text["outcome"] = [
            "Too few users are active to tell of any change, as of "
            f"{_describe_period(log, periods)}."
        ]
    view.text["outcome"] += describe_down_weighting(down_weighted)
    for rank, row in enumerate(changes.head(MAX_REPORTED_CHANGES).itertuples(), 1):
        metric_history = history[history["column"] == row.column].tail(
            max(_SHOWN_PERIODS, row.periods + 4)
        )
        view.text[f"change-{rank}"] = _describe_change(row, periods)
        direction = "up" if row.after > row.before else "down"
        view.subjects[f"change-{rank}"] = f"{row.measure}: {row.source} → {row.action}, {direction}"
        view.charts[f"change-{rank}"] = make_chart(
            plot_metric_history,
            metric_history.drop(columns="column"),
            row.periods,
            row.measure not in _COUNT_MEASURES,
        )
    return view


@register_view("changes.key_figures", is_pinnable=False, needs_fit=False)
def build_key_metrics_view(analysis: Analysis) -> KeyMetricsView:
    changes, history, *_ = analysis.get_result(build_changes_task)
    view = KeyMetricsView(title="Key figures", metrics=[])
    period = _describe_period(
        analysis.get_result(shared_tasks.build_events_task),
        analysis.get_result(_build_periods_task),
    )
    view.text["period"] = [
        f"{period[0].upper()}{period[1:]}, against the period before unless it says otherwise."
    ]
    for measure, rows in history[history["measure"].isin(KEY_MEASURES)].groupby(
        "measure", sort=False
    ):
        values = rows["value"].fillna(0).tolist()
        before, current = values[-2:]
        change = next(changes[changes["measure"] == measure].itertuples(), None)
        before = change.before_users / change.before_out_of if change else before
        if measure == GOAL:
            title = "Conversion rate"
            value = format_percent(current)
            delta = f"{100 * (current - before):+z.1f} points"
        else:
            title = _format_measure(measure)
            value = f"{current:,.0f}"
            delta = f"{current / before - 1:+z.0%}" if before else f"{current:+,.0f}"
        if change:
            delta += f" since {_format_date(date.fromisoformat(change.began)).rpartition(' ')[0]}"
        view.metrics.append(
            KeyMetric(title, value, delta, change is not None, values[-_SHOWN_PERIODS:])
        )
    view.tables["key-figures"] = pd.DataFrame(
        [metric[:3] for metric in view.metrics], columns=["figure", "value", "move"]
    )
    return view


def build_changes_task(analysis: Analysis) -> Task[Changes]:
    target = (
        goal_selection.build_target_task(analysis)
        if goal_selection.resolve_goal(analysis).kind == ACTION
        else None
    )
    funnel = funnel_views.build_unrestricted_funnel_task(analysis)
    has_segments = analysis.recipe.segments and not distributed.is_distributed(analysis)
    segments = breakdown.build_group_masks_task(analysis, ALL_SEGMENTS) if has_segments else None
    attributes = shared_tasks.build_user_attributes_task(analysis)
    inputs_task = Task(
        _build_detection_input,
        shared_tasks.build_events_task(analysis),
        target,
        funnel,
        attributes,
        segments,
        cache_size=1,
    )
    partitioned_inputs = distributed.build_partitioned_task(analysis, inputs_task)
    return Task(
        find_changes, partitioned_inputs, _build_periods_task(analysis), label="Looking for changes"
    )


def _build_detection_input(
    log: EventLog,
    target: Target | None,
    funnel: Funnel | None,
    attributes: pd.DataFrame,
    segments: dict[str, BoolArray] | None,
) -> MeasureInputs:
    groups = dict(segments or {})
    for name in attributes:
        groups |= breakdown.split_by_attribute(attributes, name, include_other=False)
    return MeasureInputs(
        log, target.goal_mask if target else None, target.name if target else None, funnel, groups
    )


def _build_periods_task(analysis: Analysis) -> Task[ComparisonPeriods]:
    log = shared_tasks.build_full_events_task(analysis)
    options = analysis.recipe.changes
    return Task(
        build_comparison_periods,
        log,
        shared_tasks.build_full_log_start_task(analysis),
        options.period,
        options.at,
    )


def _describe_period(log: EventLog, periods: ComparisonPeriods) -> str:
    last_day = _format_date(
        log.to_timestamps([periods.midnights[-1]])[0].date() - timedelta(days=1)
    )
    return (
        f"the whole day of {last_day}"
        if periods.days == 1
        else f"the {periods.days} days to {last_day}"
    )


def _format_date(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _describe_change(row: Any, periods: ComparisonPeriods) -> Sentence:
    verb = "rose" if row.after > row.before else "fell"
    rate_unit, frequency = {1: ("a day", "daily"), 7: ("a week", "weekly")}.get(
        periods.days, (f"in {periods.days} days", "each period's")
    )
    if row.measure in _COUNT_MEASURES:
        sentence: Sentence = [
            f"{_format_measure(row.measure)} {verb} from {row.before:,.0f} {rate_unit} to "
            f"{row.after:,.0f}"
        ]
    else:
        action = Name(row.action)
        source = Name(str(row.source))
        subjects: dict[str, Sentence] = {
            GOAL: [f"The share of {frequency} active users who reached the goal, ", action, ","],
            REACH: [action, " has vanished: the share of active users who did it"]
            if not row.after
            else [action, " is new: the share of active users who did it"]
            if not row.before
            else [f"The share of {frequency} active users who did ", action],
            STEP: ["In the funnel, the share who went on from ", source, " to ", action],
            LINK: ["Among users who did ", source, ", the share for whom ", action, " came next"],
        }
        before, after = (
            f"{format_percent(getattr(row, side))} ({getattr(row, side + '_users'):,} of "
            f"{getattr(row, side + '_out_of'):,})"
            for side in ("before", "after")
        )
        sentence = [*subjects[row.measure], f" {verb} from {before} to {after}"]
    sentence.append(f", starting about {_format_date(date.fromisoformat(row.began))}")
    if isinstance(row.segment, str):
        sentence += [
            f"; {'nearly all' if row.segment_share > 0.95 else format_percent(row.segment_share)} "
            "of that is among ",
            Name(row.segment),
        ]
    return [*sentence, "."]


def _format_measure(measure: str) -> str:
    return "Sessions" if measure == SESSIONS else measure.capitalize()
