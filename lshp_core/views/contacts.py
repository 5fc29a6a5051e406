"""The list of users at risk of churning."""

import numpy as np
import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events.event_log import EventLog
from lshp_core.goals.target import RETURN
from lshp_core.prediction.forecasts import get_default_horizon, get_supported_horizons
from lshp_core.text.durations import DAY, format_duration
from lshp_core.text.rich_text import Name, format_count, format_percent
from lshp_core.views.forecast import forecast_views
from lshp_core.views.forecast.forecast_views import UserListView
from lshp_core.views.goal import goal_selection
from lshp_core.views.registry import register_view

_MIN_REGULAR_SESSIONS = 3
_MIN_PROBABILITY = 0.1


@register_view("contacts.slipping", is_pinnable=False)
def slipping(analysis: Analysis) -> UserListView:
    """List regular users whose return probability has fallen but is still at least 10%.

    Users who have already reached the goal are excluded.
    """
    log = analysis.get_result(shared_tasks.build_events_task)
    table = forecast_views.get_best_available(analysis, forecast_views.build_forecasts_task)
    regulars = table[table["sessions"] >= _MIN_REGULAR_SESSIONS]
    horizons = get_supported_horizons(log)
    if not (horizons and len(regulars)):
        explanation = "No user has three sessions" if horizons else "The log is too short"
        return forecast_views.build_user_list_view(
            analysis,
            "slipping-away",
            table[:0],
            f"{explanation}, so it cannot tell who is at risk of churn.",
        )
    days = get_default_horizon(horizons)
    target = analysis.get_result(goal_selection.build_target_task)
    return_probability = regulars[f"return_{days}d"]
    declining = regulars[
        (regulars["fading"] >= np.maximum(return_probability / 2, _MIN_PROBABILITY))
        & (return_probability >= _MIN_PROBABILITY)
    ]
    has_reached = target.mark_converted_users(log)[declining.index] & (target.kind != RETURN)
    at_risk = declining[~has_reached].sort_values("fading", ascending=False)
    session_gaps = analysis.get_result(
        lambda analysis: Task(
            _compute_median_session_gaps, shared_tasks.build_events_task(analysis)
        )
    )
    reasons = [
        f"Silent for {format_duration(inactive_days * DAY)}, after {n_sessions:,} sessions usually "
        f"{format_duration(session_gap)} apart. Their chance of a return fell from "
        f"{format_percent(probability + decline)} to {format_percent(probability)}."
        for inactive_days, n_sessions, session_gap, probability, decline in zip(
            at_risk["silent_days"],
            at_risk["sessions"],
            session_gaps[at_risk.index],
            at_risk[f"return_{days}d"],
            at_risk["fading"],
            strict=True,
        )
    ]
    at_risk = at_risk.assign(
        last_action=log.actions[log.action_codes[log.user_offsets[at_risk.index + 1] - 1]],
        reason=reasons,
    )
    attributes = (
        analysis.get_result(shared_tasks.build_user_attributes_task)
        .iloc[at_risk.index]
        .set_axis(at_risk.index)
    )
    view = forecast_views.build_user_list_view(
        analysis,
        "slipping-away",
        at_risk.join(attributes.rename(columns={name: f"{name} (label)" for name in at_risk})),
        f"Of the {format_count(len(regulars), 'user')} with three sessions or more, "
        f"{len(declining):,} have been silent long enough to lose a third of their chance of "
        f"coming back within {format_count(days, 'day')}, and still have at least 10%.",
    )
    view.attribute_columns = list(view.tables["slipping-away"].columns[len(at_risk.columns) :])
    if has_reached.any():
        view.text["summary"] += [
            f" The list leaves out {has_reached.sum():,} of them who have reached the goal, ",
            Name(target.name),
            ".",
        ]
    return view


def _compute_median_session_gaps(log: EventLog) -> pd.Series:
    is_return = log.opens_session & ~log.opens_user
    return pd.Series(log.gaps[is_return]).groupby(log.user_codes[is_return]).median()
