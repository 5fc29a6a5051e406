"""Features of a user's activity over time, shared by the gating network and the hazard models."""

import math

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.prediction.queries import Queries, QueryArrays
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, kernel
from lshp_core.text.durations import DAY, HOUR, SECOND

_TIME_CONSTANTS = np.array([DAY, 7 * DAY, 30 * DAY], float)
_FEATURE_COUNT = 17


def to_log_seconds(durations: FloatArray | IntArray) -> FloatArray:
    return np.log1p(durations / SECOND)


def compute_temporal_features(queries: Queries) -> FloatArray:
    """Compute the features as of each query's last event, shape (n_queries, 17).

    Columns, with counts and durations on a log scale:
        0-2: Session counts, decayed with time constants of 1, 7 and 30 days.
        3-5: The numbers of sessions, of events, and of events in the last session.
        6-7: The durations of the last session and of the history.
        8-9: The last gap between events, and the moving average of gaps within sessions.
        10-12: The last pause between sessions, its moving average, and the rate of return in a day.
        13-14: The length of the last run of one action, and whether the last action was new.
        15-16: The moving rates of new actions and of immediate repeats.
    """
    out = np.zeros((len(queries), _FEATURE_COUNT), np.float32)
    _fill_temporal_features(queries.arrays, queries.log.is_first_occurrence, _TIME_CONSTANTS, out)
    return out


def compute_clock_features(log: EventLog, times: IntArray) -> FloatArray:
    """Encode the local time of day and of week as sines and cosines, shape (len(times), 8)."""
    local_times = log.to_local_times(times)
    phases = np.column_stack(
        [
            local_times % DAY / DAY,
            local_times % (12 * HOUR) / (12 * HOUR),
            local_times % (7 * DAY) / (7 * DAY),
            local_times % (84 * HOUR) / (84 * HOUR),
        ]
    )
    angles = (2 * np.pi * phases).astype(np.float32)
    return np.hstack([np.sin(angles), np.cos(angles)])


@kernel
def _fill_temporal_features(
    queries: QueryArrays,
    is_first_occurrence: BoolArray,
    time_constants: FloatArray,
    out: FloatArray,
) -> None:
    """Fill `out`, shape (n_queries, 17), in a single pass over each user's events.

    `is_first_occurrence` has shape (n_events,), and `time_constants` (3,).
    """
    decayed_sessions = np.zeros(len(time_constants))
    user_start = -1
    event = session_start = n_sessions = run_length = n_gaps = 0
    mean_gap = last_pause = mean_pause = log_gap = return_rate = novelty_rate = repeat_rate = 0.0
    for query, start in enumerate(queries.start):
        if start != user_start:
            user_start = start
            event = start
            n_sessions = 0
            n_gaps = 0
            mean_gap = last_pause = mean_pause = log_gap = return_rate = novelty_rate = (
                repeat_rate
            ) = 0.0
            decayed_sessions[:] = 0.0
        while event < queries.stop[query]:
            gap = queries.times[event] - queries.times[max(event - 1, start)]
            log_gap = math.log1p(gap / SECOND)
            if queries.opens_session[event]:
                elapsed = (
                    queries.times[event] - queries.times[session_start if n_sessions else event]
                )
                for k in range(len(time_constants)):
                    decayed_sessions[k] = 1 + decayed_sessions[k] * math.exp(
                        -elapsed / time_constants[k]
                    )
                if n_sessions:
                    weight = max(1 / n_sessions, 0.08)
                    last_pause = log_gap
                    mean_pause = mean_pause + weight * (log_gap - mean_pause)
                    return_rate += weight * ((gap <= DAY) - return_rate)
                session_start = event
                n_sessions = n_sessions + 1
            elif gap:
                n_gaps += 1
                mean_gap += max(1 / n_gaps, 0.1) * (log_gap - mean_gap)
            is_repeat = event > start and queries.actions[event] == queries.actions[event - 1]
            run_length = run_length + 1 if is_repeat else 1
            weight = max(1 / (event - start + 1), 0.08)
            novelty_rate += weight * (is_first_occurrence[event] - novelty_rate)
            repeat_rate += weight * (is_repeat - repeat_rate)
            event += 1
        if event > start:
            row = out[query]
            last_time = queries.times[event - 1]
            for k in range(len(time_constants)):
                row[k] = math.log(decayed_sessions[k])
            row[3] = math.log(n_sessions)
            row[4] = math.log(event - start)
            row[5] = math.log(event - session_start)
            row[6] = math.log1p((last_time - queries.times[session_start]) / SECOND)
            row[7] = math.log1p((last_time - queries.times[start]) / HOUR)
            row[8] = log_gap
            row[9] = mean_gap
            row[10] = last_pause
            row[11] = mean_pause
            row[12] = return_rate
            row[13] = math.log(run_length)
            row[14] = is_first_occurrence[event - 1]
            row[15] = novelty_rate
            row[16] = repeat_rate
