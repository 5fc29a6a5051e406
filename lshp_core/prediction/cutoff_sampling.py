"""Random cutoff times in a log, and the features available at each, for training forecasts."""

import math
from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.prediction.queries import Queries, QueryArrays
from lshp_core.prediction.temporal_features import compute_clock_features, compute_temporal_features
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, kernel
from lshp_core.text.durations import DAY, HOUR, MINUTE

# Longer idle times are sampled with decreasing density, since they carry less new information.
_UNIFORM_IDLE_TIME = 5 * DAY
_SHORT_DELAY_FRACTION = 0.1  # the fraction of cutoffs inside a session or just after it
_OVERSAMPLING_FACTOR = 6  # the excess is removed by rejection sampling on the date
_TIME_CONSTANTS = DAY * np.array([1, 3, 10, 30, 100.0])
_ACTION_TIME_CONSTANT = 7.0 * DAY
_IDLE_TIME_KNOTS = np.log(DAY * np.array([0.02, 0.25, 1, 3, 10, 30, 100]))

IDLE_TIME_GROUP, SESSION_GROUP, GOAL_GROUP, OTHER_GROUP = range(-4, 0)


class Features(NamedTuple):
    values: FloatArray
    groups: IntArray  # per column: an action's slot, or one of the *_GROUP codes


def sample_cutoffs(
    log: EventLog,
    sample_size: int,
    min_follow_up: int,
    recency_bias: float,
    rng: np.random.Generator,
) -> Queries:
    """Sample about `sample_size` queries at random times.

    The log continues for at least `min_follow_up` after each.
    A time at the log's end is exp(`recency_bias`) times as likely as one at its start.
    """
    last_events = np.flatnonzero(np.append(log.gaps[1:] != 0, True))
    last_times = log.times[last_events]
    waits = np.append(log.gaps, -1)[last_events + 1]
    max_delays = np.maximum(
        np.where(waits < 0, np.inf, waits - 1).clip(max=log.end - min_follow_up - last_times), 0
    )
    widths = np.log1p(max_delays / _UNIFORM_IDLE_TIME)
    if not widths.any():
        return Queries.from_last_events(log, last_events[:0])
    n_long = int(sample_size * _OVERSAMPLING_FACTOR * (1 - _SHORT_DELAY_FRACTION))
    n_short = int(sample_size * _OVERSAMPLING_FACTOR * _SHORT_DELAY_FRACTION)
    sampled = np.repeat(np.arange(len(last_events)), rng.multinomial(n_long, widths / widths.sum()))
    delays = _UNIFORM_IDLE_TIME * np.expm1(rng.random(n_long) * widths[sampled])
    sampled = np.append(sampled, rng.integers(len(last_events), size=n_short))
    delays = np.append(delays, 2 * log.session_gap * rng.random(n_short) ** 4)
    weights = np.exp(
        recency_bias * (last_times[sampled] + delays - log.end) / (log.end - log.start)
    ) * (delays < max_delays[sampled])
    accepted = np.flatnonzero(rng.random(len(weights)) * weights.sum() < sample_size * weights)
    accepted = accepted[np.lexsort((delays[accepted], sampled[accepted]))]
    return Queries.from_last_events(
        log,
        last_events[sampled[accepted]],
        last_times[sampled[accepted]] + delays[accepted].astype(np.int64),
    )


def compute_cutoff_features(
    queries: Queries, goal_mask: BoolArray, slots: IntArray, span: IntArray
) -> Features:
    """Compute the features of each query as of its `now`.

    `slots` maps each action to a feature slot, or to -1. `span` holds the start and end times of
    the training log; later dates are clipped to its end.
    """
    n_slots = int(slots.max()) + 1
    n_scales = len(_TIME_CONSTANTS)
    decayed = np.zeros((len(queries), 2 * n_scales + 3 + 2 * n_slots), np.float32)
    _fill_decayed_counts(queries.arrays, goal_mask, slots, _TIME_CONSTANTS, decayed)
    idle_times = queries.now - queries.last_time
    log_idle_times = np.log(idle_times + MINUTE)
    temporal_features = compute_temporal_features(queries)
    age = queries.now - queries.log.times[queries.start]
    column_groups = (
        (decayed[:, :n_scales], SESSION_GROUP),
        (decayed[:, n_scales : 2 * n_scales + 3], GOAL_GROUP),
        (decayed[:, 2 * n_scales + 3 :], np.tile(np.arange(n_slots), 2)),
        (np.maximum(log_idle_times[:, None] - _IDLE_TIME_KNOTS, 0), IDLE_TIME_GROUP),
        (log_idle_times[:, None], IDLE_TIME_GROUP),
        (temporal_features[:, :5], SESSION_GROUP),
        (temporal_features[:, 5:], OTHER_GROUP),
        (np.log1p(age / HOUR)[:, None], OTHER_GROUP),
        (compute_clock_features(queries.log, queries.now), OTHER_GROUP),
        (np.interp(queries.now, span, (0, 1))[:, None], OTHER_GROUP),
        # The hazard falls sharply as a session closes. This stays last, as format 2 lacks it.
        ((idle_times < queries.log.session_gap)[:, None], IDLE_TIME_GROUP),
    )
    return Features(
        np.hstack([columns for columns, _ in column_groups], dtype=np.float32),
        np.concatenate(
            [np.broadcast_to(group, columns.shape[1]) for columns, group in column_groups]
        ),
    )


@kernel
def _fill_decayed_counts(
    queries: QueryArrays,
    goal_mask: BoolArray,
    slots: IntArray,
    time_constants: FloatArray,
    out: FloatArray,
) -> None:
    """Fill `out`, shape (n_queries, 2 * n_scales + 3 + 2 * n_slots), with decayed counts.

    The columns are the decayed counts of sessions and of sessions with a goal event; the total of
    the latter, whether there is one, and the recency of the last goal event; each slot's decayed
    count; and each slot's recency in events. `goal_mask` has shape (n_events,), `slots`
    (n_actions,) and `time_constants` (n_scales,).
    """
    n_scales = len(time_constants)
    n_slots = (out.shape[1] - 2 * len(time_constants) - 3) // 2
    session_counts = np.zeros(2 * n_scales)
    action_counts = np.zeros(n_slots)
    last_action_time = np.zeros(n_slots, np.int64)
    last_action_event = np.zeros(n_slots, np.int64)
    user_start = event = session_start_time = last_goal_time = n_goal_sessions = -1
    is_counted = False
    for query, start in enumerate(queries.start):
        if start != user_start:
            user_start = start
            event = start
            n_goal_sessions = 0
            session_start_time = queries.times[start]
            session_counts[:] = 0.0
            action_counts[:] = 0.0
        while event < queries.stop[query]:
            time = queries.times[event]
            slot = slots[queries.actions[event]]
            if queries.opens_session[event]:
                for k in range(n_scales):
                    decay = math.exp((session_start_time - time) / time_constants[k])
                    session_counts[k] = 1 + session_counts[k] * decay
                    session_counts[n_scales + k] *= decay
                session_start_time = time
                is_counted = False
            if goal_mask[event]:
                for k in range(0 if is_counted else n_scales):
                    session_counts[n_scales + k] += 1
                last_goal_time = time
                n_goal_sessions = n_goal_sessions + (not is_counted)
                is_counted = True
            if slot >= 0:
                decayed_count = action_counts[slot] and action_counts[slot] * math.exp(
                    (last_action_time[slot] - time) / _ACTION_TIME_CONSTANT
                )
                action_counts[slot] = 1 + decayed_count
                last_action_time[slot] = time
                last_action_event[slot] = event
            event += 1
        row = out[query]
        now = queries.now[query]
        for k in range(2 * n_scales):
            row[k] = math.log1p(
                5
                * session_counts[k]
                * math.exp((session_start_time - now) / time_constants[k % n_scales])
            )
        if n_goal_sessions:
            row[2 * n_scales] = math.log1p(n_goal_sessions)
            row[2 * n_scales + 1] = 1
            row[2 * n_scales + 2] = 1 / math.log(3 + (now - last_goal_time) / HOUR)
        for slot in range(n_slots):
            if action_counts[slot]:
                row[2 * n_scales + 3 + slot] = math.log1p(
                    action_counts[slot]
                    * math.exp((last_action_time[slot] - now) / _ACTION_TIME_CONSTANT)
                )
                row[2 * n_scales + 3 + n_slots + slot] = 1 / math.sqrt(
                    event - last_action_event[slot]
                )
