"""Baselines for return and goal forecasts: isotonic regression on idle time, and boosted trees."""

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.prediction.horizon_hazard import compute_time_to_goal
from lshp_core.prediction.queries import Queries
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.runtime.thread_limits import limit_openmp_threads
from lshp_core.text.durations import DAY

RECENCY_BASELINE = "Days silent"
TREES_BASELINE = "Boosted trees"
_CUTOFF_COUNT = 10
_MAX_ROWS = 200_000
_WINDOW_DAYS = (1, 7, 30, 90)


def predict_baseline_probabilities(
    log: EventLog, goal_mask: BoolArray, days: int
) -> dict[str, FloatArray]:
    """Return each baseline's P(a goal event within `days` of the log's end) for every user.

    Both are trained on _CUTOFF_COUNT earlier cutoffs. If either outcome is too rare in those, both
    predict the base rate.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.isotonic import IsotonicRegression

    last_cutoff = log.end - days * DAY
    training_queries = [
        Queries.as_of(log, int(cutoff))
        for cutoff in np.linspace(log.start, last_cutoff, 2 * _CUTOFF_COUNT)[_CUTOFF_COUNT:]
    ]
    inputs = np.vstack([_compute_features(queries, goal_mask) for queries in training_queries])
    outcomes = np.concatenate(
        [compute_time_to_goal(queries, goal_mask) <= days * DAY for queries in training_queries]
    )
    stride = len(outcomes) // _MAX_ROWS + 1
    inputs = inputs[::stride]
    outcomes = outcomes[::stride]
    current_inputs = _compute_features(Queries.as_of(log, log.end), goal_mask)
    if min(outcomes.sum(), (~outcomes).sum()) < _CUTOFF_COUNT:
        return dict.fromkeys(
            (RECENCY_BASELINE, TREES_BASELINE),
            np.full(len(current_inputs), outcomes.sum() / max(len(outcomes), 1)),
        )
    trees = HistGradientBoostingClassifier(
        learning_rate=0.05, max_depth=4, max_iter=120, early_stopping=False, random_state=0
    )
    isotonic = IsotonicRegression(increasing=False, out_of_bounds="clip").fit(
        inputs[:, 0], outcomes
    )
    with limit_openmp_threads():
        tree_probabilities = trees.fit(inputs, outcomes).predict_proba(current_inputs)[:, 1]
    return {
        RECENCY_BASELINE: isotonic.predict(current_inputs[:, 0]),
        TREES_BASELINE: tree_probabilities,
    }


def _compute_features(queries: Queries, goal_mask: BoolArray) -> FloatArray:
    log = queries.log
    columns: list[IntArray] = [
        queries.now - queries.last_time,
        queries.now - log.times[queries.start],
        queries.stop - queries.start,
    ]
    masks = [log.opens_session] if goal_mask.all() else [log.opens_session, goal_mask]
    for mask in masks:
        events = np.flatnonzero(mask)
        first, stop = (np.searchsorted(events, bound) for bound in (queries.start, queries.stop))
        times = np.append(log.times[events], log.start)
        columns += [
            stop - first,
            np.where(stop > first, queries.now - times[stop - 1], log.end - log.start),
        ]
        columns += [
            _count_in_ranges(times > queries.now[:1].sum() - days * DAY, first, stop)
            for days in _WINDOW_DAYS
        ]
    return np.column_stack(columns).astype(float)


def _count_in_ranges(mask: BoolArray, first: IntArray, stop: IntArray) -> IntArray:
    cumulative = np.append(0, np.cumsum(mask))
    return cumulative[stop] - cumulative[first]
