"""The reranker's features for each of the mixture's top candidates."""

import math

import numpy as np

from lshp_core.plus.count_tables import MAX_ATTRIBUTES, Statistics
from lshp_core.plus.window_kernels import HISTORY_WINDOW, ActionTimes
from lshp_core.prediction.queries import Queries, QueryArrays
from lshp_core.runtime.jit import FloatArray, IntArray, inner_kernel, kernel
from lshp_core.text.durations import DAY, HOUR, MINUTE, SECOND

_WINDOWS = np.array([10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY])
_LAGS = np.array([1, 3, 10])
_HISTORY_COLUMN_COUNT = 9
_MAX_LOG_AGE = math.log(2000 * DAY / SECOND)


def compute_candidate_features(
    statistics: Statistics,
    queries: Queries,
    query_indices: IntArray,
    actions: IntArray,
    leading_columns: FloatArray,
) -> FloatArray:
    """Compute one row of features per candidate. `query_indices` must be sorted.

    `leading_columns`, shape (n_columns, n_candidates), holds the first columns, transposed.
    """
    widths = (
        len(leading_columns),
        _HISTORY_COLUMN_COUNT + 2 * MAX_ATTRIBUTES,
        len(_WINDOWS) + len(_LAGS) + 2,
    )
    out = np.empty((len(actions), sum(widths) + len(_WINDOWS) + 1), np.float32)
    stream_stops = np.searchsorted(
        statistics.stream.times, queries.now[:, None] - np.append(0, _WINDOWS)
    )
    traffic = np.log1p(stream_stops[:, :1] - stream_stops[:, 1:], dtype=np.float32)
    _fill_outer_columns(
        leading_columns,
        traffic,
        query_indices,
        statistics.stickiness.take(actions, mode="clip"),
        out,
    )
    _, history_columns, popularity_columns, _ = np.hsplit(out, np.cumsum(widths))
    n_actions = len(queries.log.actions)
    categories = statistics.get_categories(queries.log)
    _fill_history_features(
        queries.arrays, query_indices, actions, categories, np.full(n_actions, -1), history_columns
    )
    _fill_popularity_features(
        statistics.stream.action_times,
        actions,
        queries.now[query_indices],
        _WINDOWS,
        _LAGS,
        popularity_columns,
    )
    return out


@kernel
def _fill_outer_columns(
    leading_columns: FloatArray,
    query_columns: FloatArray,
    query_indices: IntArray,
    last_column: FloatArray,
    out: FloatArray,
) -> None:
    """Write the first and last columns of `out`, and zero those in between.

    `leading_columns` has shape (n_leading, n_candidates), `query_columns` (n_queries, n_trailing)
    and `last_column` (n_candidates,).
    """
    tail = out.shape[1] - query_columns.shape[1] - 1
    for row, query in enumerate(query_indices):
        for k in range(len(leading_columns)):
            out[row, k] = leading_columns[k, row]
        for k in range(np.uint32(len(leading_columns)), np.uint32(tail)):
            out[row, k] = 0.0
        for k in range(query_columns.shape[1]):
            out[row, np.uint32(tail + k)] = query_columns[query, k]
        out[row, -1] = last_column[row]


@kernel
def _fill_history_features(
    queries: QueryArrays,
    query_indices: IntArray,
    actions: IntArray,
    categories: IntArray,
    row_of_action: IntArray,
    out: FloatArray,
) -> None:
    """Write the frequency and recency of each candidate and its categories in the history.

    Only the last HISTORY_WINDOW events count. `out` has one row per candidate, `categories` has
    shape (n_actions, n_attributes), and `row_of_action` is an (n_actions,) buffer filled with -1.
    """
    first = 0
    while first < len(actions):
        query = query_indices[first]
        stop = first
        while stop < len(actions) and query_indices[stop] == query:
            row_of_action[actions[stop]] = stop
            stop += 1
        last_event = queries.stop[query] - 1
        now = queries.now[query]
        timestamps_back = 0
        sessions_back = int(queries.is_session_closed[query])
        decay = 1.0
        for event in range(
            last_event, max(queries.start[query], last_event + 1 - HISTORY_WINDOW) - 1, -1
        ):
            timestamps_back += (
                event < last_event and queries.times[event] != queries.times[event + 1]
            )
            row = row_of_action[queries.actions[event]]
            if row >= first:
                log_age = math.log(1 + (now - queries.times[event]) / SECOND)
                if out[row, 0] == 0:
                    out[row, 1] = 1 / (1 + timestamps_back)
                    out[row, 2] = _MAX_LOG_AGE - log_age
                    out[row, 3] = 1 / (1 + sessions_back)
                out[row, 0] += 1
                out[row, 4] += sessions_back == 0
                out[row, 5] += 0.8**sessions_back
                out[row, 6] += queries.opens_session[event]
                out[row, 7] = _MAX_LOG_AGE - log_age
                out[row, 8] += (
                    event < last_event and queries.actions[event + 1] == queries.actions[event]
                )
            if decay > 0.1:
                for k in range(categories.shape[1]):
                    category = categories[queries.actions[event], k]
                    for other_row in range(first, stop * (category >= 0)):
                        is_same = categories[actions[other_row], k] == category
                        out[other_row, _HISTORY_COLUMN_COUNT + 2 * k] += (
                            is_same and timestamps_back == 0
                        )
                        out[other_row, _HISTORY_COLUMN_COUNT + 2 * k + 1] += is_same * decay
            sessions_back = sessions_back + queries.opens_session[event]
            decay = decay * 0.9
        for row in range(first, stop):
            if out[row, 0]:
                for k in (0, 4, 5, 6, 8):
                    out[row, k] = math.log(1 + out[row, k])
        first = stop


@kernel
def _fill_popularity_features(
    action_times: ActionTimes,
    actions: IntArray,
    now: IntArray,
    windows: IntArray,
    lags: IntArray,
    out: FloatArray,
) -> None:
    """Write features of each candidate's training events strictly before `now`.

    The columns are the counts in each of `windows` and in total, the recency of the events at each
    of `lags`, and the recency of the first event. `actions` and `now` have shape (n_candidates,).
    """
    latest_row = np.full(len(action_times.offsets), -1)
    for row, action in enumerate(actions):
        if action + 1 >= len(action_times.offsets):
            continue
        previous_row = latest_row[action]
        latest_row[action] = row
        if (
            previous_row >= 0 and now[previous_row] == now[row]
        ):  # common when all users are forecast at once
            for k in range(out.shape[1]):
                out[row, k] = out[previous_row, k]
            continue
        first = action_times.offsets[action]
        stop = window_start = _find_lower_bound(
            action_times.times, first, action_times.offsets[action + 1], now[row]
        )
        for k in range(len(windows)):
            window_start = _find_lower_bound(
                action_times.times, first, window_start, now[row] - windows[k]
            )
            out[row, k] = math.log(1 + stop - window_start)
        out[row, len(windows)] = math.log(1 + stop - first)
        for k in range(len(lags) + 1):
            event = stop - lags[k] if k < len(lags) else first
            if first <= event < stop:
                out[row, len(windows) + 1 + k] = _MAX_LOG_AGE - math.log(
                    1 + (now[row] - action_times.times[event]) / SECOND
                )


@inner_kernel
def _find_lower_bound(times: IntArray, low: int, high: int, time: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if times[middle] < time else (low, middle)
    return low
