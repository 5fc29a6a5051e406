"""The context keys of the transition tables of LSHP+."""

import numpy as np

from lshp_core.prediction.queries import Queries
from lshp_core.prediction.transition_counts import ContextKeys
from lshp_core.runtime.jit import IntArray
from lshp_core.text.durations import MINUTE

# A pair is packed as action * _KEY_STRIDE + detail. There are far fewer actions than this.
_KEY_STRIDE = 2**24
_GAP_EDGES = MINUTE * np.array([1 / 12, 1 / 4, 1, 3, 10, 30, 360, 2160])


def get_recent_action_keys(queries: Queries, weights: tuple[float, ...]) -> ContextKeys:
    """Key on the last len(`weights`) actions, newest first."""
    events, exists = queries.get_latest_events(len(weights))
    return ContextKeys(queries.log.action_codes[events], exists * np.array(weights, float))


def get_last_two_keys(queries: Queries) -> ContextKeys:
    events, exists = queries.get_latest_events(2)
    last, previous = queries.log.action_codes[events].T
    return _pack_keys(queries, last, np.where(exists[:, 1], previous + 1, 0))


def get_last_and_gap_keys(queries: Queries) -> ContextKeys:
    """Key on the last action and the binned gap after it.

    The weight is zero if the time is unknown and the session is still open.
    """
    keys = _pack_keys(
        queries,
        _get_last_actions(queries),
        np.searchsorted(_GAP_EDGES, queries.now - queries.last_time),
    )
    return keys._replace(
        weights=keys.weights * (queries.time_known | queries.is_session_closed)[:, None]
    )


def get_last_and_run_keys(queries: Queries) -> ContextKeys:
    """Key on the last action, its run length, and whether it was new to the user."""
    events, exists = queries.get_latest_events(4)
    actions = queries.log.action_codes[events]
    run_length = np.cumprod(exists & (actions == actions[:, :1]), axis=1).sum(axis=1)
    run_start = np.maximum(queries.stop - np.maximum(run_length, 1), 0)
    return _pack_keys(
        queries, actions[:, 0], 2 * run_length + queries.log.is_first_occurrence[run_start]
    )


def get_last_new_keys(queries: Queries) -> ContextKeys:
    """Key on the most recent action that was new to the user."""
    return _pack_keys(
        queries, queries.log.action_codes[queries.log.latest_first_occurrence[queries.stop - 1]], 0
    )


def get_category_keys(queries: Queries, categories: IntArray) -> ContextKeys:
    """Key on the last action's value of each attribute."""
    values = categories[_get_last_actions(queries)]
    is_known = (values >= 0) & (queries.stop > queries.start)[:, None]
    return ContextKeys(
        values * categories.shape[1] + np.arange(categories.shape[1]), is_known.astype(float)
    )


def _get_last_actions(queries: Queries) -> IntArray:
    return queries.log.action_codes[queries.stop - 1]


def _pack_keys(queries: Queries, action: IntArray, detail: IntArray | int) -> ContextKeys:
    keys = action.astype(np.int64) * _KEY_STRIDE + detail
    return ContextKeys(keys[:, None], (queries.stop > queries.start)[:, None].astype(float))
