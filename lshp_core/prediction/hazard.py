"""The time to a session's next event: a piecewise-constant hazard over log-spaced bins."""

from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.prediction import mlp
from lshp_core.prediction.queries import Queries
from lshp_core.prediction.temporal_features import compute_clock_features, compute_temporal_features
from lshp_core.runtime.jit import FloatArray, IntArray
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.text.durations import DAY

_RELATIVE_BIN_EDGES = np.array(
    [0, 1 / 300, 1 / 100, 1 / 40, 1 / 20, 1 / 10, 1 / 6, 1 / 4, 0.35, 0.5, 0.65, 0.82, 1]
)
_MAX_ROWS = 60_000
_SCHEDULE = mlp.TrainingSchedule(width=24, epochs=8, max_steps=500)
_PRIOR_EVENTS = 10
FOLD_COUNT = 4
MAX_TRAINING_EVENTS = 5_000_000  # training LSHP+ takes up to about 500 bytes per event


class SessionHazardModel(NamedTuple):
    edges: FloatArray  # bin edges, from zero to the session gap
    net: mlp.Network
    action_features: FloatArray  # per action: statistics of the next wait, minus their means
    event_times: IntArray  # the sorted times of all training events

    def compute_log_survival(self, queries: Queries, delays: FloatArray) -> FloatArray:
        unknown_action = len(self.action_features) - 1
        last_actions = np.minimum(queries.log.action_codes[queries.stop - 1], unknown_action)
        features = _compute_features(queries, self.action_features[last_actions], self.event_times)
        edges = self.edges
        bin_log_survival = -np.logaddexp(0, self.net(features)).astype(float)
        edge_log_survival = np.cumsum(bin_log_survival, axis=1) - bin_log_survival

        def interpolate_log_survival(times: FloatArray) -> FloatArray:
            bins = np.minimum(np.searchsorted(edges, times, "right"), len(edges) - 1) - 1
            bin_fraction = (times - edges[bins]) / (edges[bins + 1] - edges[bins])
            return np.take_along_axis(
                edge_log_survival, bins, 1
            ) + bin_fraction * np.take_along_axis(bin_log_survival, bins, 1)

        idle_times = (queries.now - queries.last_time).astype(float)[:, None]
        return interpolate_log_survival(idle_times + delays) - interpolate_log_survival(idle_times)


def assign_user_folds(log: EventLog, rng: np.random.Generator) -> IntArray:
    return rng.permutation(len(log.users)) % FOLD_COUNT


def train_hazard(
    log: EventLog, seed: int, progress: Progress = ignore_progress
) -> SessionHazardModel:
    """Train the hazard model. Action features are computed out of fold, with folds of users."""
    log = log.sample_log(MAX_TRAINING_EVENTS, seed)
    rng = np.random.default_rng(seed)
    session_gap = log.session_gap
    event_times = np.sort(log.times)
    folds = assign_user_folds(log, np.random.default_rng(seed))
    last_events = np.flatnonzero(np.append(log.gaps[1:] != 0, True))
    waits = np.append(log.gaps, -1)[last_events + 1].astype(float)
    waits[waits < 0] = np.inf
    follow_up = (log.end - log.times[last_events]).astype(float)
    fold = folds[log.user_codes[last_events]]
    actions = log.action_codes[last_events]
    action_features = _compute_action_features(
        actions, fold, waits, follow_up, session_gap, len(log.actions)
    )

    edges = session_gap * _RELATIVE_BIN_EDGES
    rows = np.flatnonzero((waits > edges[0]) & (follow_up >= edges[1]))
    rows = np.sort(rng.permutation(rows)[:_MAX_ROWS])
    features = _compute_features(
        Queries.from_last_events(log, last_events[rows]),
        action_features[fold[rows], actions[rows]],
        event_times,
    )
    # A bin is censored unless the log covers all of it.
    at_risk = (waits[rows, None] > edges[:-1]) & (follow_up[rows, None] >= edges[1:])
    outcomes = at_risk & (waits[rows, None] <= edges[1:])
    net = mlp.train_network(
        features, *mlp.build_logistic_loss(outcomes, at_risk), _SCHEDULE, seed, progress
    )
    return SessionHazardModel(edges, net, action_features[-1], event_times)


def _compute_action_features(
    actions: IntArray,
    fold: IntArray,
    waits: FloatArray,
    follow_up: FloatArray,
    session_gap: int,
    n_actions: int,
) -> FloatArray:
    """Target-encode the actions, shape (n_folds + 1, n_actions + 1, 4).

    Index k of the first axis excludes fold k, and the last index excludes none. The last action
    represents unknown actions.
    """
    is_in_session = waits <= session_gap
    n_folds = fold.max() + 1
    measures = (
        (is_in_session, follow_up >= session_gap),
        (np.sqrt(np.minimum(waits, session_gap) / session_gap), is_in_session),
        (waits <= session_gap + DAY, ~is_in_session & (follow_up >= session_gap + DAY)),
        (np.isfinite(waits), ~is_in_session),
    )
    out = []
    cells = fold * (n_actions + 1) + actions
    for values, is_observed in measures:
        residuals = (
            values - values[is_observed].sum() / np.maximum(is_observed.sum(), 1)
        ) * is_observed
        by_fold = (
            np.bincount(cells, summand, (n_folds + 1) * (n_actions + 1)).reshape(n_folds + 1, -1)
            for summand in (residuals, is_observed)
        )
        sums, sizes = (fold_sums.sum(axis=0) - fold_sums for fold_sums in by_fold)
        out.append(sums / (sizes + _PRIOR_EVENTS))
    return np.stack(out, axis=-1).astype(np.float32)


def _compute_features(
    queries: Queries, action_features: FloatArray, event_times: IntArray
) -> FloatArray:
    """Compute the network inputs.

    They include the last day's traffic relative to the week before, since low-traffic periods
    affect all users.
    """
    # There is no traffic data after the training log's end, so its last days are used.
    now = np.minimum(queries.last_time, event_times[-1])
    week_start, day_start, day_stop = np.searchsorted(
        event_times, now - DAY * np.array([[8], [1], [0]])
    )
    log_traffic_ratio = np.log((day_stop - day_start + 5) / ((day_start - week_start) / 7 + 5))
    return np.hstack(
        [
            compute_temporal_features(queries),
            compute_clock_features(queries.log, queries.last_time),
            action_features,
            log_traffic_ratio[:, None],
        ],
        dtype=np.float32,
    )
