"""Public functions that return the funnel, flow, retention and change tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.events.event_log import EventLog
from lshp_core.paths.steps import Step, parse_step
from lshp_core.runtime.errors import InputError
from lshp_core.views.changes import change_views
from lshp_core.views.paths import flow_views, funnel_views, retention_views


def funnel(
    log: EventLog | Analysis,
    steps: Sequence[str | Step] | None = None,
    within: str | None = None,
    *,
    segment: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Count the users who complete a sequence of steps in order.

    Args:
        log: As `read_log` returns it, or an `Analysis`.
        steps: Each an action, "A|B", a pattern with *, any of them with " where price > 5", or a
            `Step`. By default a funnel is proposed.
        within: The window from the first step, such as "7d" (the default), or "session".
        segment: Only these users, such as "device = phone".
        options: `same`, a property that the steps must share; `since` and `until`, the dates on
            which attempts may start; and `by`, an attribute to break it down by.

    Returns:
        A row for each step, and group if any: its `users`, those `pending` and `stopped` before it,
        the shares `of_first` and `of_previous` with 95% intervals, and the seconds that it took.
    """
    analysis = with_funnel_options(to_analysis(log, segment), steps, within=within, **options)
    by_group = funnel_views.build_funnel_by_group_view(analysis).tables
    return (
        by_group["funnel-by-group"]
        if by_group
        else funnel_views.build_funnel_view(analysis).tables["funnel"]
    )


def flow(
    log: EventLog | Analysis,
    after: str | None = None,
    before: str | None = None,
    *,
    segment: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Count the sessions at each step from their start, or around an action.

    Args:
        log: As `read_log` returns it, or an `Analysis`.
        after: Follow sessions forward from their first occurrence of this action.
        before: Follow sessions backward from this action, or from "(exit)". Pass the same action
            as `after` to follow both directions.
        segment: Only these users.
        options: `n_steps`, the `width` of actions named at each, and `collapses_repeats`.

    Returns:
        The session count, `sessions`, at each `step` and `action`. Step 0 is the anchor, and
        all steps have equal totals.
    """
    return flow_views.build_flow_view(
        with_flow_options(to_analysis(log, segment), after, before, **options)
    ).tables["flow"]


def retention(
    log: EventLog | Analysis,
    period: str | None = None,
    action: str | None = None,
    *,
    segment: str | None = None,
) -> pd.DataFrame:
    """Count returning users, in cohorts by the period of their first event.

    Args:
        log: As `read_log` returns it, or an `Analysis`.
        period: "day", "week" (the default) or "month".
        action: Count only this action as a return; by default any event.
        segment: Only these users.

    Returns:
        A row for each `cohort`, by its first day, and each complete `period` since then:
        the cohort's `users`, those who `returned`, and the `rate`.
    """
    analysis = with_retention_options(to_analysis(log, segment), period=period, action=action)
    return retention_views.build_retention_view(analysis).tables["retention"]


def with_funnel_options(
    analysis: Analysis, steps: Sequence[str | Step] | None, **options: Any
) -> Analysis:
    """Return `analysis` with `steps` and `options` applied. None keeps the recipe's value."""
    if steps:
        valid_actions = analysis.get_result(shared_tasks.build_full_events_task).actions.append(
            analysis.log.actions
        )
        options["steps"] = [
            step if isinstance(step, Step) else parse_step(str(step), valid_actions)
            for step in steps
        ]
    return analysis.edit(funnel=drop_none_values(options))


def with_flow_options(
    analysis: Analysis, after: str | None, before: str | None, **options: Any
) -> Analysis:
    """Return `analysis` with the anchor and `options` applied. None keeps the recipe's value."""
    if after and before and after != before:
        raise InputError("A flow has one anchor, so give one action.", "after", "before")
    if after or before:
        side = "both" if after == before else "after" if after else "before"
        options |= {"anchor": after or before, "side": side, "branch": ()}
    return analysis.edit(flow=drop_none_values(options))


def with_retention_options(analysis: Analysis, period: str | None, **options: Any) -> Analysis:
    """Return `analysis` with `period` and `options` applied. None keeps the recipe's value.

    An unset period is a week for any log, whereas the page chooses it from the log's duration.
    """
    period = period.lower() if period else analysis.recipe.retention.period or "week"
    return analysis.edit(retention=drop_none_values(options) | {"period": period})


def drop_none_values(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def to_analysis(log: EventLog | Analysis, segment: str | None) -> Analysis:
    analysis = log if isinstance(log, Analysis) else Analysis(log)
    return analysis if segment is None else analysis.edit(segment=segment)


def changes(
    log: EventLog | Analysis,
    at: str | None = None,
    period: str | None = None,
    *,
    goal: str | None = None,
    segment: str | None = None,
) -> pd.DataFrame:
    """Find the metrics that changed by more than the log's normal variation.

    Args:
        log: As `read_log` returns it, or an `Analysis`.
        at: Compare either side of this date; by default the last full period with earlier ones.
        period: Whole days, such as "7d" (the default).
        goal: An action, a pattern or a set of them.
        segment: Only these users.

    Returns:
        A row for each change, most severe first: its `measure` and `action`, its values `before`
        and `after`, the day that it `began`, and any `segment` that accounts for it.
    """
    analysis = to_analysis(log, segment).edit(
        changes=drop_none_values({"at": at, "period": period}), **drop_none_values({"goal": goal})
    )
    return change_views.build_changes_view(analysis).tables["changes"]
