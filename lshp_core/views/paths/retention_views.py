"""The view of retention by cohort."""

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events.event_log import EventLog
from lshp_core.paths.cohorts import (
    build_cohort_table,
    choose_default_period,
    compute_retention_curve,
)
from lshp_core.runtime.jit import BoolArray
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.text.rich_text import Name, Sentence, format_count, format_percent
from lshp_core.views.common import breakdown, name_resolution
from lshp_core.views.common.finding_text import make_contrast_chart
from lshp_core.views.paths.charts import plot_cohort_heatmap, plot_retention_curves
from lshp_core.views.registry import FindingSource, register_resolver, register_view
from lshp_core.views.view import Finding, View, make_chart

_ALL_USERS_LABEL = "Everyone"
_MAX_PERIODS = 60


def resolve_period(analysis: Analysis) -> str:
    return analysis.recipe.retention.period or analysis.get_result(
        lambda analysis: Task(choose_default_period, shared_tasks.build_full_events_task(analysis))
    )


def resolve_action(analysis: Analysis) -> str | None:
    action = analysis.recipe.retention.action
    return action and name_resolution.map_action_to_group(analysis, action)


def _build_findings(analysis: Analysis) -> list[Finding]:
    view = build_retention_view(analysis.edit(retention={"by": None}))
    if not view.charts:
        return []
    curve = view.charts["retention-curves"].data.query("1 <= period <= 3")
    unit = resolve_period(analysis)
    shares = {
        f"{format_count(period_count, unit)} later": rate
        for period_count, rate in zip(curve["period"], curve["rate"], strict=True)
    }
    return [
        Finding(
            "Who comes back",
            view.text["outcome"],
            0.05,
            make_contrast_chart(shares),
            "paths",
            {"paths": "retention"},
        )
    ]


@register_view(
    "retention.cohorts",
    options=("retention",),
    findings=FindingSource(30, _build_findings),
    code_columns=("cohort",),
    needs_fit=False,
)
def build_retention_view(analysis: Analysis) -> View:
    unit = resolve_period(analysis)
    action = resolve_action(analysis)
    if action:
        name_resolution.validate_action(analysis, action)
    table, curves = analysis.get_result(_build_cohorts_task)
    view = View(title="Who comes back", tables={"retention": table})
    pooled = compute_retention_curve(table).query("period == 1")
    if not len(pooled):
        view.text["outcome"] = [
            f"The log does not finish a {unit} after any user's first. Try a shorter period."
        ]
        return view
    users = pooled["users"].item()
    returned = pooled["returned"].item()
    return_phrase: Sentence = ["did ", Name(action)] if action else ["returned"]
    view.text["outcome"] = [
        f"{format_percent(returned / users).capitalize()} of new users ",
        *return_phrase,
        f" the next {unit} ({returned:,} of {users:,}).",
    ]
    excludes_first_cohort = users < table["users"][table["period"] == 1].sum()
    method = (
        f"A cohort is the {unit} of a user's first event. A {unit} that the log does not finish "
        "is not shown."
    )
    has_first_cohort = table["is_first"].any()
    if has_first_cohort:
        method += " The first cohort also holds everyone who is older than the log"
    if excludes_first_cohort:
        method += ", so the figure above and the curves leave it out."
    elif has_first_cohort:
        method += "."
    view.text["method"] = [method]
    view.charts["retention-curves"] = make_chart(
        plot_retention_curves, curves[curves["period"].between(1, _MAX_PERIODS)], unit
    )._replace(data=curves)
    view.charts["retention"] = make_chart(plot_cohort_heatmap, table, unit)
    return view


def _build_cohorts_task(analysis: Analysis) -> Task[tuple[pd.DataFrame, pd.DataFrame]]:
    by = analysis.recipe.retention.by
    groups = None if by is None else breakdown.build_group_masks_task(analysis, by)
    logs = shared_tasks.build_partitions_task(analysis)
    start = shared_tasks.build_full_log_start_task(analysis)
    return Task(
        _compute_retention_tables,
        logs,
        start,
        resolve_period(analysis),
        resolve_action(analysis),
        groups,
        label="Counting cohorts",
    )


def _compute_retention_tables(
    logs: Partitioned[EventLog],
    start: int,
    unit: str,
    action: str | None,
    groups: dict[str, BoolArray] | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_return = None if action is None else logs.sample.actions == action
    table = build_cohort_table(logs, unit, start, is_return)
    tables_by_group = (
        {_ALL_USERS_LABEL: table}
        if groups is None
        else {
            name: build_cohort_table(logs, unit, start, is_return, mask)
            for name, mask in groups.items()
        }
    )
    curves = pd.concat(
        {name: compute_retention_curve(cohorts) for name, cohorts in tables_by_group.items()},
        names=["group", None],
    ).reset_index(0)
    action_column = {} if action is None else {"action": action}
    return table.assign(**action_column), curves.assign(**action_column).reset_index(drop=True)


@register_resolver("retention")
def _resolve_options(analysis: Analysis) -> dict[str, object]:
    return {"period": resolve_period(analysis)}
