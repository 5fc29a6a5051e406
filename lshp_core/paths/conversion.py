"""Funnel result tables: conversion rates, and attributes associated with drop-off."""

import numpy as np
import pandas as pd
import scipy

from lshp_core.events.attributes import bin_at_median
from lshp_core.events.event_log import EventLog
from lshp_core.paths.funnel_kernels import NEVER
from lshp_core.paths.funnels import Attempts, Funnel
from lshp_core.paths.periods import PERIODS, compute_period_edges, format_start_dates
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.stats.intervals import compute_wilson_interval
from lshp_core.stats.multiple_testing import apply_benjamini_hochberg
from lshp_core.text.durations import SECOND

LEFT_AND_RETURNED, NEVER_RETURNED = "(left, and came back)", "(never seen again)"
_MAX_PERIODS = 40
_MAX_VALUES = 12
# An attribute leaks the outcome if it separates users who ever do the last step from the others by
# at least this difference in rates.
_LEAKAGE_THRESHOLD = 0.97


def build_step_table(funnel: Funnel, attempts: Attempts) -> pd.DataFrame:
    """Return user counts, conversion rates and delays for each step.

    `pending` and `stopped` count the users who reached the previous step but not this one.
    """
    depth = attempts.depth
    times = attempts.times
    n_steps = len(funnel.steps)
    users = np.bincount(depth, minlength=n_steps + 1)[::-1].cumsum()[::-1][1:]
    pending = np.bincount(depth[attempts.is_open], minlength=n_steps + 1)[:n_steps]
    is_censored = attempts.censoring_time != NEVER
    n_censored = np.bincount(depth[is_censored], minlength=n_steps + 1)[:n_steps]
    rates = [1.0 if len(depth) else np.nan]
    delay_quantiles = [(np.nan, np.nan)]
    for step in range(1, n_steps):
        reached = depth > step
        step_times = times[step][reached]
        rates.append(
            estimate_kaplan_meier(
                step_times - times[0][reached],
                attempts.censoring_time[is_censored & ~reached],
                len(depth),
            )
        )
        delays = (step_times - times[step - 1][reached]) / SECOND
        delay_quantiles.append(
            tuple(np.quantile(delays, [0.5, 0.9])) if len(step_times) else (np.nan, np.nan)
        )
    of_first = np.minimum.accumulate(rates)
    previous_users = np.append(users[0], users[:-1])
    of_previous = _compute_ratio(of_first, np.append(1.0, of_first[:-1]))
    table = pd.DataFrame(
        {
            "step": np.arange(1, n_steps + 1),
            "action": [step.label for step in funnel.steps],
            "users": users,
            "pending": pending,
            "stopped": previous_users - users - pending,
        }
    )
    # Censored users are excluded from the sample size, which makes the intervals conservative.
    for name, share, n_resolved in (
        ("of_first", of_first, users[0] - n_censored.cumsum()),
        ("of_previous", of_previous, previous_users - n_censored),
    ):
        table[name] = share
        table[f"{name}_low"], table[f"{name}_high"] = compute_wilson_interval(share, n_resolved)
        table.loc[0, [f"{name}_low", f"{name}_high"]] = share[0]
    table["median_seconds"], table["p90_seconds"] = np.array(delay_quantiles).T
    return table


def estimate_kaplan_meier(
    event_times: IntArray, censoring_times: IntArray, n_subjects: int
) -> float:
    """Return the Kaplan-Meier estimate of the final cumulative event probability.

    Subjects in neither `event_times` nor `censoring_times` were observed to the end without an
    event.
    """
    if not len(censoring_times):
        return len(event_times) / n_subjects if n_subjects else np.nan
    n_censored_before = np.searchsorted(np.sort(censoring_times), np.sort(event_times))
    return float(
        1 - np.prod(1 - 1 / (n_subjects - np.arange(len(event_times)) - n_censored_before))
    )


def compute_conversion_over_time(funnel: Funnel) -> tuple[pd.DataFrame, str]:
    """Return conversion by the period in which attempts start, and the period's name.

    Only periods whose conversion windows have all closed are included.
    """
    log = funnel.log
    rule = funnel.rule
    first, last = max(log.start, rule.since), min(log.logged_end, rule.until)
    period = next(
        (name for name, length in PERIODS.items() if last - first <= _MAX_PERIODS * length),
        "month",
    )
    edges = compute_period_edges(log, period, first, max(first, last))
    window = log.session_gap if funnel.is_session_scoped else rule.window
    n_closed = np.count_nonzero(np.minimum(edges[1:], rule.until) <= log.logged_end - window)
    edges = edges[max(n_closed - _MAX_PERIODS, 0) : n_closed + 1]
    started, finished = funnel.count_by_period(edges)
    table = pd.DataFrame(
        {"from": format_start_dates(log, edges[:-1]), "started": started, "finished": finished}
    )
    table = table[table["started"] > 0].assign(rate=lambda rows: rows["finished"] / rows["started"])
    table["low"], table["high"] = compute_wilson_interval(
        table["rate"].to_numpy(), table["started"].to_numpy()
    )
    return table, period


def mark_dropoffs(attempts: Attempts, step: int) -> BoolArray:
    """Return a mask of the users who dropped off just before `step`, which is 1-based."""
    return (attempts.depth == step - 1) & ~attempts.is_open


def count_actions_after_dropoff(log: EventLog, attempts: Attempts, step: int) -> pd.DataFrame:
    """Count the next actions of users who dropped off before `step`, most frequent first."""
    stopped = mark_dropoffs(attempts, step)
    next_events = attempts.last_event[stopped] + 1
    n_actions = len(log.actions)
    never_returned = next_events == log.user_offsets[attempts.users[stopped] + 1]
    clipped_events = np.minimum(next_events, len(log) - 1)
    codes = np.select(
        [never_returned, log.opens_session[clipped_events]],
        [n_actions + 1, n_actions],
        log.action_codes[clipped_events],
    )
    counts = np.bincount(codes, minlength=n_actions + 2)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    names = log.actions.append(pd.Index([LEFT_AND_RETURNED, NEVER_RETURNED], dtype=str))
    return pd.DataFrame(
        {
            "action": names[order],
            "users": counts[order],
            "share": counts[order] / max(len(next_events), 1),
        }
    )


def find_dropoff_attributes(
    funnel: Funnel, attempts: Attempts, step: int, by_user: pd.DataFrame
) -> pd.DataFrame:
    """Find attribute values with a higher drop-off rate before `step`, by ascending p-value.

    Each frequent value gets a one-sided Fisher's exact test, with one Benjamini-Hochberg correction
    across all tests.
    """
    stopped = mark_dropoffs(attempts, step)
    is_resolved = stopped | (attempts.depth >= step)
    rows = []
    has_last_step = funnel.has_done_last_step()[attempts.users] if len(by_user.columns) else stopped
    for name, column in by_user.items():
        codes, values = pd.factorize(bin_at_median(column).iloc[attempts.users[is_resolved]])
        users, dropoffs, completions = (
            np.bincount(codes + 1, weights, len(values) + 1)[1:].astype(np.int64)
            for weights in (None, stopped[is_resolved], has_last_step[is_resolved])
        )
        contrast = completions / users - _compute_ratio(
            completions.sum() - completions, users.sum() - users
        )
        if len(values) < 2 or abs(contrast[users.argmax()]) >= _LEAKAGE_THRESHOLD:
            continue
        for code in np.argsort(-users, kind="stable")[:_MAX_VALUES]:
            others = users.sum() - users[code], dropoffs.sum() - dropoffs[code]
            rows.append((name, values[code], users[code], dropoffs[code], *others))
    table = pd.DataFrame(
        rows, columns=["attribute", "value", "users", "stopped", "other_users", "others_stopped"]
    )
    users, dropoffs, others, other_dropoffs = table.iloc[:, 2:].to_numpy(np.int64).T
    p_values = scipy.stats.hypergeom.sf(
        dropoffs - 1, users + others, dropoffs + other_dropoffs, users
    )
    table = table.assign(rate=dropoffs / users, others_rate=other_dropoffs / others)
    order = np.argsort(p_values, kind="stable")
    return table.iloc[order[apply_benjamini_hochberg(p_values, len(table))[order]]].reset_index(
        drop=True
    )


def _compute_ratio(
    numerator: FloatArray | IntArray, denominator: FloatArray | IntArray
) -> FloatArray:
    return np.divide(
        numerator, denominator, out=np.full(len(numerator), np.nan), where=denominator > 0
    )
