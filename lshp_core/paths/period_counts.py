"""Per-user, per-period counts. Each measure in change detection is a ratio of two sums of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.paths.funnel_kernels import compute_depths
from lshp_core.paths.funnels import Funnel
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.stats.contribution_bounds import compute_bound, compute_quotas, select_largest_counts

ACTIVE, NEW, SESSIONS, GOAL = KEY_MEASURES = ("active users", "new users", "visits", "goal rate")
STEP, REACH, LINK = "funnel step", "reach", "link"
NO_BASE = -1
_SESSIONS_COLUMN = KEY_MEASURES.index(SESSIONS)
_MAX_ACTIONS = 5000
_MAX_LINK_ACTIONS = 60


class MeasureInputs(NamedTuple):
    """A log, with the goal, funnel and segments to measure in addition to its actions."""

    log: EventLog
    goal_mask: BoolArray | None  # (n_events,); None unless the goal is an action
    goal: str | None
    funnel: Funnel | None
    groups: dict[str, BoolArray]  # a user mask for each segment that may explain a change


class PeriodCounts(NamedTuple):
    """Counts with one row per active (user, period) pair and one column per measure."""

    periods: IntArray
    users: IntArray
    events_per_user: IntArray  # (n_users,), over all time
    groups: dict[str, BoolArray]  # a row mask for each group
    counts: sparse.csc_array
    measures: pd.DataFrame  # measure, action, source, and `base`: the denominator's column

    def sum_by_period(self, n_periods: int, group: str | None = None) -> FloatArray:
        weights = np.ones(len(self.periods)) if group is None else self.groups[group].astype(float)
        aggregation = sparse.csc_array(
            (weights, self.periods, np.arange(len(weights) + 1)), (n_periods, len(weights))
        )
        return (aggregation @ self.counts).toarray()


def count_measures(
    inputs: MeasureInputs, edges: IntArray, events_per_action: IntArray
) -> PeriodCounts:
    """Count all measures in the periods between `edges`.

    Funnel attempts and link transitions do not cross period boundaries. `events_per_action` comes
    from the full log, so that all partitions have the same measures.
    """
    log = inputs.log
    period = np.searchsorted(edges, log.logged_times, "right").astype(np.int32) - 1
    is_row_start = log.opens_user | (period != np.roll(period, 1))
    offsets = np.append(np.flatnonzero(is_row_start), len(log))
    event_rows = np.cumsum(is_row_start, dtype=np.int32) - 1
    is_inside = (period >= 0) & (period < len(edges) - 1)
    columns = []
    measures = []
    n_rows = len(offsets) - 1

    def add_measures(
        kind: str,
        rows: IntArray,
        codes: IntArray | int,
        names: Sequence[str | None] = (None,),
        base: IntArray | int = NO_BASE,
        sources: Sequence[str] | None = None,
    ) -> None:
        counts = sparse.csc_array(
            (np.ones(len(rows), np.float32), (rows, np.broadcast_to(codes, len(rows)))),
            (n_rows, len(names)),
        )
        columns.append(counts if kind == SESSIONS else counts.sign())
        measures.append(
            pd.DataFrame(
                {
                    "measure": kind,
                    "action": pd.array(names, dtype="str"),
                    "source": pd.array(
                        [None] * len(names) if sources is None else sources, dtype="str"
                    ),
                    "base": base,
                }
            )
        )

    add_measures(ACTIVE, np.arange(n_rows), 0)
    add_measures(NEW, event_rows[log.opens_user], 0)
    add_measures(SESSIONS, event_rows[log.opens_session], 0)
    if inputs.goal_mask is not None:
        add_measures(GOAL, event_rows[inputs.goal_mask], 0, [inputs.goal], base=0)

    top_actions = np.argsort(-events_per_action, kind="stable")[:_MAX_ACTIONS]
    rank = np.full(len(log.actions), _MAX_ACTIONS, np.int16)
    rank[top_actions] = np.arange(len(top_actions))
    ranks = rank[log.action_codes]
    first_action_column = len(measures)
    n_link_actions = min(len(top_actions), _MAX_LINK_ACTIONS)
    is_counted = is_inside & (ranks < _MAX_ACTIONS)
    add_measures(REACH, event_rows[is_counted], ranks[is_counted], log.actions[top_actions], base=0)
    transition_events = np.flatnonzero(
        is_inside
        & ~is_row_start
        & ~log.opens_session
        & (log.gaps > 0)
        & (ranks < n_link_actions)
        & (np.roll(ranks, 1) < n_link_actions)
    )
    codes = ranks[transition_events - 1] * n_link_actions + ranks[transition_events]
    pairs = np.arange(n_link_actions * n_link_actions)
    add_measures(
        LINK,
        event_rows[transition_events],
        codes,
        log.actions[top_actions[pairs % n_link_actions]],
        first_action_column + pairs // n_link_actions,
        log.actions[top_actions[pairs // n_link_actions]],
    )

    if (funnel := inputs.funnel) is not None:
        labels = [step.label for step in funnel.steps]
        first_step_column = sum(map(len, measures))
        depth = _compute_row_depths(funnel, offsets, is_row_start | log.opens_session, event_rows)
        rows, steps = np.nonzero(depth[:, None] > np.arange(len(labels)))
        add_measures(
            STEP,
            rows,
            steps,
            labels,
            first_step_column + np.maximum(np.arange(len(labels)) - 1, 0),
            [labels[0], *labels[:-1]],
        )
    included_rows = np.flatnonzero(is_inside[offsets[:-1]])
    counts = sparse.hstack(columns, format="csc")[included_rows]
    users = log.user_codes[offsets[included_rows]]
    is_new = log.opens_user[offsets[included_rows]]
    groups = {name: mask[users] for name, mask in inputs.groups.items()}
    return PeriodCounts(
        period[offsets[included_rows]],
        users,
        log.events_per_user,
        groups | {"new users": is_new, "returning users": ~is_new},
        counts,
        pd.concat(measures, ignore_index=True),
    )


def bound_period_counts(
    period_counts: Partitioned[PeriodCounts], event_bound: float
) -> tuple[Partitioned[PeriodCounts], int]:
    """Return the counts that the tests use, and the number of users who are down-weighted in them.

    A user with no quota under `event_bound` is omitted. Sessions are also bounded by each user's
    peak period, since they are the only measure that counts a user more than once.
    """
    session_bound = compute_bound(np.concatenate(period_counts.gather(_select_largest_peaks)))
    bounds: dict[str, Any] = {"event_bound": event_bound, "session_bound": session_bound}
    user_count = period_counts.map_reduce(partial(_count_down_weighted_users, **bounds))
    if not user_count:
        return period_counts, 0
    return period_counts.map(partial(_apply_bounds, **bounds)), user_count


def _compute_peak_sessions(period_counts: PeriodCounts) -> IntArray:
    """Return each user's maximum number of sessions in one period, indexed by user code."""
    sessions = period_counts.counts[:, [_SESSIONS_COLUMN]].toarray().ravel().astype(np.int64)
    peaks = np.zeros(len(period_counts.events_per_user), np.int64)
    np.maximum.at(peaks, period_counts.users, sessions)
    return peaks


def _select_largest_peaks(period_counts: PeriodCounts) -> IntArray:
    return select_largest_counts(_compute_peak_sessions(period_counts))


def _compute_row_weights(
    period_counts: PeriodCounts, event_bound: float, session_bound: float
) -> tuple[BoolArray, FloatArray]:
    """Return whether each row is retained, and the weight of its sessions."""
    peaks = _compute_peak_sessions(period_counts)
    weights = np.where(peaks > 0, compute_quotas(peaks, session_bound) / np.maximum(peaks, 1), 1)
    is_retained = compute_quotas(period_counts.events_per_user, event_bound) > 0
    return is_retained[period_counts.users], weights[period_counts.users]


def _count_down_weighted_users(
    period_counts: PeriodCounts, event_bound: float, session_bound: float
) -> int:
    is_retained, session_weights = _compute_row_weights(period_counts, event_bound, session_bound)
    return len(np.unique(period_counts.users[~is_retained | (session_weights < 1)]))


def _apply_bounds(
    period_counts: PeriodCounts, event_bound: float, session_bound: float
) -> PeriodCounts:
    is_retained, session_weights = _compute_row_weights(period_counts, event_bound, session_bound)
    counts = period_counts.counts.copy()
    counts.data *= is_retained[counts.indices]
    entries = slice(*counts.indptr[_SESSIONS_COLUMN : _SESSIONS_COLUMN + 2])
    # Integer values make the sums independent of the partitioning.
    counts.data[entries] = np.ceil(counts.data[entries] * session_weights[counts.indices[entries]])
    return period_counts._replace(counts=counts)


def _compute_row_depths(
    funnel: Funnel, offsets: IntArray, is_run_start: BoolArray, event_rows: IntArray
) -> IntArray:
    run_offsets = (
        np.append(np.flatnonzero(is_run_start), len(event_rows))
        if funnel.is_session_scoped
        else offsets.copy()
    )
    run_offsets.setflags(write=False)
    depth = np.zeros(len(offsets) - 1, np.int8)
    np.maximum.at(
        depth,
        event_rows[run_offsets[:-1]],
        compute_depths(funnel.runs._replace(offsets=run_offsets), funnel.rule)[0],
    )
    return depth
