"""Verdicts for a fit's links and habits, from tests against permutation nulls.

The fit must attribute every event of a session except the first to an earlier event, so a positive
weight alone is not evidence. See docs/evidence.md for the method.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter, call
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.events.transitions import count_transitions
from lshp_core.events.user_weights import compute_event_bound, select_retained_events
from lshp_core.hawkes.design_matrix import build_log_design_matrix
from lshp_core.hawkes.event_arrays import build_event_arrays
from lshp_core.hawkes.parameters import Parameters
from lshp_core.hawkes.permutation_null import LinkTester, run_permutation_tests
from lshp_core.hawkes.settings import FitSettings, Hyperparameters
from lshp_core.numerics.csr import CsrMatrix, to_csr_matrix
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, kernel, run_in_parallel
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.stats.e_values import (
    MIN_SUPPORT,
    EValueAccumulator,
    compute_all_log_evidence,
    create_accumulator,
    merge_accumulators,
    to_p_values,
    update_accumulator,
)
from lshp_core.stats.multiple_testing import apply_benjamini_hochberg

LEADS_TO, GOES_WITH, UNPROVEN = VERDICTS = ("leads to", "goes with", "unproven")
# Half of the 95th percentile of χ², in nats. A link with a smaller gain is redundant, as a → c is
# given a → b → c.
_MIN_LIKELIHOOD_GAIN = 1.92


class Evidence(NamedTuple):
    links: pd.DataFrame  # in the order of the fit's links; docs/evidence.md lists the columns
    habits: pd.DataFrame  # by action: is_habit, lift, evidence, users, repeats, later_events
    is_ordered: BoolArray  # per link: the order test is significant, even if the lift is below 1


def compute_evidence(
    logs: Partitioned[EventLog], settings: FitSettings, hyper: Hyperparameters, weights: Parameters
) -> Evidence:
    """Return verdicts from each user's retained events, with plain counts of all events."""
    logs = logs.map(partial(_with_model_sessions, settings=settings))
    bound = compute_event_bound(logs, attrgetter("events_per_user"))
    evidence = _run_tests(logs, settings, hyper, weights)
    if logs.map_reduce(_get_max_user_events, max) <= bound:
        return evidence
    retained_logs = logs.map(partial(select_retained_events, bound=bound))
    links, habits, is_ordered = _run_tests(retained_logs, settings, hyper, weights)
    return Evidence(
        evidence.links.assign(**links[["verdict", "lift", "evidence"]]),
        evidence.habits.assign(**habits[["is_habit", "lift", "evidence"]]),
        is_ordered,
    )


def _get_max_user_events(log: EventLog) -> int:
    return int(log.events_per_user.max(initial=0))


def _run_tests(
    logs: Partitioned[EventLog], settings: FitSettings, hyper: Hyperparameters, weights: Parameters
) -> Evidence:
    links = weights.links
    n_users, events = logs.map_reduce(_count_users_and_events)
    build_tester = partial(
        _build_link_tester,
        settings=settings,
        hyper=hyper,
        weights=weights,
        total_user_count=n_users,
    )
    # The fit selected its links from all pairs of actions, so every pair counts as a test.
    n_actions = int((events >= MIN_SUPPORT).sum())
    jobs: tuple[Callable[[], Any], ...] = (
        lambda: run_permutation_tests(logs.map(build_tester), links, events),
        partial(_build_habit_table, logs, events / events.sum(), n_actions),
        partial(logs.map_reduce, partial(_count_transitions, links=links)),
    )
    tests, (habits, users_per_action), (count, next_users, target_totals) = run_in_parallel(
        call, jobs
    )
    source, target = links.tocoo().coords
    occurrences = events[source]
    rate = count / np.maximum(occurrences, 1)
    baseline_rate = (target_totals[target] - count) / np.maximum(events.sum() - occurrences, 1)

    is_ordered = apply_benjamini_hochberg(to_p_values(tests.order_log_evidence), n_actions**2) & (
        tests.likelihood_gain > _MIN_LIKELIHOOD_GAIN
    )
    is_leads_to = is_ordered & (tests.lift > 1) & (rate > baseline_rate)
    is_goes_with = apply_benjamini_hochberg(
        to_p_values(tests.cooccurrence_log_evidence), n_actions**2
    ) & (tests.lift > 1)
    verdict = np.select([is_leads_to, is_goes_with], [0, 1], 2)
    table = {
        "verdict": pd.Categorical.from_codes(verdict, VERDICTS, ordered=True),
        "lift": tests.lift,
        "evidence": tests.cooccurrence_log_evidence,
        "next_count": count.astype(np.int64),
        "next_out_of": occurrences,
        "next_rate": rate,
        "usual_rate": baseline_rate,
        "next_users": next_users,
        "source_users": users_per_action[source],
    }
    return Evidence(pd.DataFrame(table, copy=False), habits, is_ordered)


def _with_model_sessions(log: EventLog, settings: FitSettings) -> EventLog:
    """Return a copy of `log` with the model's sessions, whose cached arrays are freed with it."""
    return replace(log, opens_session=build_event_arrays(log, settings).opens_session)


def _count_users_and_events(log: EventLog) -> tuple[int, IntArray]:
    return len(log.users), log.events_per_action


def _build_link_tester(
    log: EventLog,
    settings: FitSettings,
    hyper: Hyperparameters,
    weights: Parameters,
    total_user_count: int,
) -> LinkTester:
    rows, layout = build_log_design_matrix(log, settings, hyper)
    return LinkTester(log, rows, layout.get_row_events(), weights, total_user_count)


def _count_transitions(
    log: EventLog, links: sparse.csc_array
) -> tuple[FloatArray, IntArray, FloatArray]:
    by_user, target_totals = count_transitions(log, links)
    return by_user.sum(axis=0), np.bincount(by_user.indices, minlength=links.nnz), target_totals


def _accumulate_habits(log: EventLog, popularity: FloatArray) -> tuple[EValueAccumulator, IntArray]:
    accumulator = create_accumulator(len(log.actions))
    totals = np.zeros((4, len(log.actions)), np.int64)
    user_sessions = np.append(0, np.cumsum(log.sessions_per_user))
    _accumulate_user_habits(
        to_csr_matrix(log.session_counts),
        log.session_offsets,
        user_sessions,
        popularity,
        accumulator,
        totals,
    )
    return accumulator, totals


def _build_habit_table(
    logs: Partitioned[EventLog], popularity: FloatArray, test_count: int
) -> tuple[pd.DataFrame, IntArray]:
    """Test whether users repeat each action in later sessions more than `popularity` predicts.

    Return the table of tests, and the number of users of each action.
    """
    accumulator, totals = logs.map_reduce(
        partial(_accumulate_habits, popularity=popularity),
        lambda left, right: (merge_accumulators(left[0], right[0]), left[1] + right[1]),
    )
    evidence = compute_all_log_evidence(accumulator)
    users_per_action, users, repeats, later_events = totals
    lift = repeats / np.maximum(later_events * popularity, 1e-300)
    table = {
        "is_habit": apply_benjamini_hochberg(to_p_values(evidence), test_count) & (lift > 1),
        "lift": lift,
        "evidence": evidence,
        "users": users,
        "repeats": repeats,
        "later_events": later_events,
    }
    return pd.DataFrame(table), users_per_action


@kernel
def _accumulate_user_habits(
    session_counts: CsrMatrix,
    session_offsets: IntArray,
    user_sessions: IntArray,
    popularity: FloatArray,
    accumulator: EValueAccumulator,
    totals: IntArray,
) -> None:
    """Update `accumulator` once per user and action, and add to `totals`.

    `session_counts` has shape (n_sessions, n_actions). `totals` has shape (4, n_actions), and its
    rows are: the action's users; those with a session after their first one with the action; the
    action's events in those later sessions; and all events in them.
    """
    n_actions = len(popularity)
    later_events = np.full(n_actions, -1)
    repeats = np.zeros(n_actions, np.int64)
    seen_actions = np.empty(n_actions, np.int64)
    for user in range(len(user_sessions) - 1):
        n_seen = 0
        stop = user_sessions[user + 1]
        for session in range(user_sessions[user], stop):
            for entry in range(
                session_counts.offsets[session], session_counts.offsets[session + 1]
            ):
                action = session_counts.indices[entry]
                if later_events[action] >= 0:
                    repeats[action] += int(session_counts.values[entry])
                else:
                    later_events[action] = session_offsets[stop] - session_offsets[session + 1]
                    seen_actions[n_seen] = action
                    n_seen += 1
        for action in seen_actions[:n_seen]:
            totals[0, action] += 1
            if later_events[action]:
                update_accumulator(
                    accumulator,
                    action,
                    float(repeats[action]),
                    later_events[action] * popularity[action],
                )
                totals[1, action] += 1
                totals[2, action] += repeats[action]
                totals[3, action] += later_events[action]
            later_events[action] = -1
            repeats[action] = 0
