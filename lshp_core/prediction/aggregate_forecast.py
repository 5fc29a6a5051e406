"""Daily and weekly forecasts of active users and goal events, for the users of a log."""

import numpy as np
import scipy

from lshp_core.events.event_log import EventLog
from lshp_core.prediction import mlp
from lshp_core.prediction.ensemble import train_ensemble
from lshp_core.prediction.queries import Queries
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.text.durations import DAY, SECOND

# [start, stop) in days after the cutoff: seven daily periods, then four weekly ones.
PERIODS = np.array(
    [*((day, day + 1) for day in range(7)), *((day, day + 7) for day in range(0, 28, 7))]
)
_MAX_LOG_COUNT = 6


def count_future_events(queries: Queries, goal_mask: BoolArray) -> IntArray:
    """Count the goal events in each period after `now`, at a resolution of one second.

    The result has shape (n_queries, n_periods).
    """
    log = queries.log
    stride = (log.end - log.start + (PERIODS.max() + 1) * DAY) // SECOND
    keys = (log.user_codes.astype(np.int64) * stride + (log.times - log.start) // SECOND)[goal_mask]
    edges = (queries.users * stride + (queries.now - log.start) // SECOND)[
        :, None, None
    ] + PERIODS * (DAY // SECOND)
    return np.diff(np.searchsorted(keys, edges, "right"))[..., 0]


def predict_totals(log: EventLog, goal_mask: BoolArray | None, seed: int) -> FloatArray:
    """Predict the goal events in each period after the log's end.

    If `goal_mask` is None, predict the number of active users instead.
    """
    event_mask = np.ones(len(log), np.bool_) if goal_mask is None else goal_mask

    def build_loss(cutoffs: Queries) -> tuple[mlp.Gradient, FloatArray]:
        counts = count_future_events(cutoffs, event_mask)
        is_observed = cutoffs.now[:, None] + PERIODS[:, 1] * DAY <= log.end
        if goal_mask is None:
            return mlp.build_logistic_loss(counts > 0, is_observed)
        initial_log_rates = np.log(
            ((counts * is_observed).sum(axis=0) + 0.02) / (is_observed.sum(axis=0) + 1)
        )
        return (
            lambda scores, rows: (
                (_to_rate(scores) - counts[rows].astype(np.float32)) * is_observed[rows]
            ),
            initial_log_rates,
        )

    ensemble = train_ensemble(log, event_mask, build_loss, seed)
    return ensemble.predict_mean(
        Queries.as_of(log, log.end),
        event_mask,
        scipy.special.expit if goal_mask is None else _to_rate,
    ).sum(axis=0, dtype=float)


def _to_rate(scores: FloatArray) -> FloatArray:
    return np.exp(np.minimum(scores, _MAX_LOG_COUNT))
