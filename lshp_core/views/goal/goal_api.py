"""Public functions that return the goal and forecast tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lshp_core.analysis.analysis import Analysis
from lshp_core.events.event_log import EventLog
from lshp_core.views.forecast import aggregate_views, backtest_views
from lshp_core.views.goal import attribution_views, driver_views, goal_forecast
from lshp_core.views.paths.path_api import drop_none_values, to_analysis


def drivers(
    log: EventLog | Analysis,
    goal: str | Sequence[str] | None = None,
    within: str | None = None,
    *,
    value: str | None = None,
    segment: str | None = None,
) -> pd.DataFrame:
    """Find the actions after which a goal is more or less likely than for comparable users.

    Args:
        log: As `read_log` returns it, or an `Analysis`.
        goal: An action, a pattern or a set of them; "comes back"; or a label of users.
        within: The window, such as "7d" (the default), or "session".
        value: The event property that holds a goal's value.
        segment: Only these users, such as "device = phone".

    Returns:
        A row for each tested action, highest impact first: its `effect` as a share, between `low`
        and `high`; its `verdict`; its `users`; the goals `at_stake`; and the unadjusted `plain`
        comparison.
    """
    analysis = with_goal_options(to_analysis(log, segment), goal, within=within, value=value)
    return driver_views.build_drivers_view(analysis).tables["drivers"]


def credit(
    log: EventLog | Analysis,
    goal: str | Sequence[str] | None = None,
    within: str | None = None,
    *,
    value: str | None = None,
    channel: str | None = None,
    segment: str | None = None,
) -> pd.DataFrame:
    """Attribute the observed goal events to actions, or to channels.

    Args:
        log: As `read_log` returns it, or an `Analysis`.
        goal: An action, a pattern or a set of them.
        within: The lookback window, such as "7d" (the default), or "session".
        value: The event property that holds a goal's value.
        channel: A property, such as "utm_source", whose values the goals are attributed to.
        segment: Only these users.

    Returns:
        A row for each action or channel, with its share by `removal`, `first_touch`, `last_touch`,
        `linear` and `markov`.
    """
    analysis = with_goal_options(
        to_analysis(log, segment), goal, within=within, value=value, channel=channel
    )
    return attribution_views.build_attribution_view(analysis).tables["credit"]


def goal_chances(
    log: EventLog | Analysis, goal: str | Sequence[str] | None = None, *, segment: str | None = None
) -> pd.DataFrame:
    """Forecast who will reach a goal, as of the log's end.

    Args:
        log: As `read_log` returns it, or an `Analysis`.
        goal: An action, a pattern or a set of them; or "comes back".
        segment: Only these users.

    Returns:
        A row for each user, most probable first, with a probability per horizon (such as
        `goal_7d`) and the main reasons.
    """
    return goal_forecast.build_goal_forecast_view(
        with_goal_options(to_analysis(log, segment), goal)
    ).tables["about-to"]


def with_goal_options(
    analysis: Analysis, goal: str | Sequence[str] | None, **options: Any
) -> Analysis:
    """Return `analysis` with `goal` and `options` applied. None keeps the recipe's value."""
    goal_change = {"goal": goal if isinstance(goal, str) else tuple(goal)} if goal else {}
    return analysis.edit(**goal_change, goal_options=drop_none_values(options))


def backtest(log: EventLog | Analysis, *, segment: str | None = None) -> dict[str, pd.DataFrame]:
    """Make forecasts as of earlier dates of a log, and score them against the outcomes.

    Args:
        log: As `read_log` returns it, or an `Analysis`.
        segment: Only these users.

    Returns:
        The scores of "returns" beside two baselines, and of top next-action "guesses", by date
        and horizon.
    """
    analysis = to_analysis(log, segment)
    return {
        "returns": backtest_views.build_return_backtest_view(analysis).tables["backtest"],
        "guesses": backtest_views.build_next_action_backtest_view(analysis).tables[
            "backtest-guesses"
        ],
    }


def totals(
    log: EventLog | Analysis, goal: str | Sequence[str] | None = None, *, segment: str | None = None
) -> pd.DataFrame:
    """Forecast daily and weekly active users and goal events, among the users in a log.

    Args:
        log: As `read_log` returns it, or an `Analysis`.
        goal: An action, a pattern or a set of them.
        segment: Only these users.

    Returns:
        A row for each `measure` and period: the `expected` count, between `low` and `high`.
    """
    return (
        aggregate_views.build_totals_forecast_view(
            with_goal_options(to_analysis(log, segment), goal)
        )
        .tables["totals"]
        .reset_index(drop=True)
    )
