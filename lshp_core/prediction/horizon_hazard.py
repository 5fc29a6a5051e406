"""The probability of a goal event within a horizon, learnt from earlier cutoffs of the log."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lshp_core.events.event_log import EventLog
from lshp_core.prediction import mlp
from lshp_core.prediction.cutoff_sampling import GOAL_GROUP, IDLE_TIME_GROUP, SESSION_GROUP
from lshp_core.prediction.ensemble import BLOCK_SIZE, Ensemble, train_ensemble
from lshp_core.prediction.queries import Queries
from lshp_core.runtime.jit import BoolArray, FloatArray, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.text.durations import DAY

BIN_EDGES = DAY * np.array([0, 1 / 24, 1 / 4, 1, 2, 4, 7, 14, 30])
_REASON_BIN = 4  # two to four days ahead
_MIN_CONTRIBUTION = 0.4  # in log odds above the median user's
_REASONS = {
    IDLE_TIME_GROUP: "seen lately",
    SESSION_GROUP: "comes back often",
    GOAL_GROUP: "has reached it before",
}


class HorizonHazardModel(NamedTuple):
    """A piecewise-constant hazard over bins of the time after a cutoff."""

    ensemble: Ensemble

    def predict_probabilities(
        self,
        queries: Queries,
        goal_mask: BoolArray,
        days: ArrayLike,
        progress: Progress = ignore_progress,
    ) -> FloatArray:
        """Return P(a goal event within each of `days`), shape (n_queries, len(days))."""
        bin_coverage = np.clip(
            (DAY * np.asarray(days, float) - BIN_EDGES[:-1, None]) / np.diff(BIN_EDGES)[:, None],
            0,
            1,
        )

        bin_hazards = self.ensemble.predict_mean(queries, goal_mask, _compute_softplus, progress)
        return -np.expm1(-np.einsum("qb,bd->qd", bin_hazards, bin_coverage))

    def get_top_reasons(self, queries: Queries, goal_mask: BoolArray) -> NDArray[np.object_]:
        """Return the two applicable reasons that most increase each query's probability.

        A row is padded with empty strings if fewer than two apply.
        """
        log = queries.log
        slotted_actions = np.flatnonzero(self.ensemble.slots >= 0)
        reason_groups = np.append(list(_REASONS), self.ensemble.slots[slotted_actions])
        labels = [*_REASONS.values(), *("did " + log.actions[slotted_actions])]

        def explain_block(block: slice) -> FloatArray:
            inputs, groups = self.ensemble.compute_features(queries[block], goal_mask)
            membership = (groups[:, None] == reason_groups).astype(np.float32)
            contributions = np.mean(
                [net.compute_contributions(inputs, _REASON_BIN) for net in self.ensemble.nets],
                axis=0,
            )
            return np.array([contributions @ membership, (inputs > 0) @ membership])

        contributions, applies = np.hstack(
            run_in_parallel(explain_block, queries.split_blocks(BLOCK_SIZE))
        )
        idle_times = queries.now - queries.last_time
        session_counts = log.sessions_per_user[queries.users]
        applies[:, 0] = idle_times < min(np.median(idle_times), 7 * DAY)
        applies[:, 1] = session_counts > max(np.median(session_counts), 2)
        contributions = (contributions - np.median(contributions, axis=0)) * (applies > 0)
        top_reasons = np.argsort(-contributions, axis=1)[:, :2]
        return np.where(
            np.take_along_axis(contributions, top_reasons, 1) >= _MIN_CONTRIBUTION,
            np.array(labels, object)[top_reasons],
            "",
        )


def _compute_softplus(scores: FloatArray) -> FloatArray:
    """Compute `np.logaddexp(0, scores)` faster: that ufunc is not vectorised."""
    return np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))


def compute_time_to_goal(queries: Queries, goal_mask: BoolArray) -> FloatArray:
    """Return the time from each query's `now` to the user's next goal event, or infinity."""
    log = queries.log
    goal_events = np.append(np.flatnonzero(goal_mask), len(goal_mask))
    next_goals = goal_events[np.searchsorted(goal_events, queries.stop)]
    is_same_user = next_goals < log.user_offsets[queries.users + 1]
    return np.where(
        is_same_user, log.times[np.minimum(next_goals, len(log) - 1)] - queries.now, np.inf
    )


def train_horizon_model(
    log: EventLog, goal_mask: BoolArray, seed: int, progress: Progress = ignore_progress
) -> HorizonHazardModel:
    def build_loss(cutoffs: Queries) -> tuple[mlp.Gradient, FloatArray]:
        waits = compute_time_to_goal(cutoffs, goal_mask)[:, None]
        # A bin is censored unless the log covers all of it.
        at_risk = (waits > BIN_EDGES[:-1]) & ((log.end - cutoffs.now)[:, None] >= BIN_EDGES[1:])
        return mlp.build_logistic_loss(at_risk & (waits <= BIN_EDGES[1:]), at_risk)

    return HorizonHazardModel(train_ensemble(log, goal_mask, build_loss, seed, progress))


def train_return_model(
    log: EventLog, seed: int, progress: Progress = ignore_progress
) -> HorizonHazardModel:
    """Train a horizon model in which every event counts as a goal event."""
    return train_horizon_model(log, np.ones(len(log), np.bool_), seed, progress)
