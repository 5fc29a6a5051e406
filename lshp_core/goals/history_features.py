"""Features of a user's history before an event, quantized to one byte each."""

import numpy as np
import pandas as pd
import scipy

from lshp_core.events.event_log import EventLog
from lshp_core.events.property_types import parse_numbers
from lshp_core.prediction.queries import Queries, QueryArrays
from lshp_core.prediction.temporal_features import (
    compute_clock_features,
    compute_temporal_features,
    to_log_seconds,
)
from lshp_core.runtime.jit import (
    BoolArray,
    FloatArray,
    IntArray,
    kernel,
    run_in_parallel,
    split_by_work,
)
from lshp_core.stats.auc import compute_auc

_RECENCY_DECAY = 0.9
_DATE_KNOTS = 6
_MAX_ATTRIBUTES = 8
_MAX_VALUES = 8
_MIN_USERS = 20
# An attribute that predicts the goal this well, such as `bought`, was recorded after the goal.
_LEAKAGE_AUC = 0.9
_LEAKAGE_PRECISION = 0.98


def encode_attributes(by_user: pd.DataFrame, reached: BoolArray) -> dict[str, FloatArray]:
    """Encode each attribute that does not leak the goal as an (n_users, n_columns) array."""
    features = {}
    for name, column in by_user.items():
        text = column.astype("str")
        counts = text.value_counts()
        numbers = parse_numbers(pd.Index(text))
        if len(counts) > _MAX_VALUES and (numbers.notna() == text.notna().to_numpy()).all():
            columns = np.nan_to_num(scipy.stats.rankdata(numbers, nan_policy="omit") / len(text))[
                :, None
            ]
            scores = columns[:, 0]
        else:
            frequent_values = counts.index[counts >= _MIN_USERS]
            codes = frequent_values.get_indexer(text) + 1
            columns = codes[:, None] == np.arange(1, min(len(frequent_values), _MAX_VALUES) + 1)
            scores = (np.bincount(codes, reached) / np.maximum(np.bincount(codes), 1))[codes]
        if (
            columns.size
            and np.ptp(columns.astype(float), axis=0).any()
            and not _has_target_leakage(scores, reached)
        ):
            features[str(name)] = columns.astype(np.float32)
    return dict(list(features.items())[:_MAX_ATTRIBUTES])


def _has_target_leakage(scores: FloatArray, reached: BoolArray) -> bool:
    """Return whether `scores` predict `reached` almost perfectly, overall or for the top users.

    For example, the label `bought` identifies with certainty some users who reached the checkout.
    """
    top_users = np.argsort(-scores, kind="stable")[: max(_MIN_USERS, reached.sum() // 4)]
    has_high_auc = abs(compute_auc(scores, reached) - 0.5) >= _LEAKAGE_AUC - 0.5
    return bool(has_high_auc or reached[top_users].mean() >= _LEAKAGE_PRECISION)


def build_queries_before(log: EventLog, events: IntArray) -> Queries:
    """Build one query per event that includes only the strictly earlier history."""
    group_starts = np.maximum.accumulate(np.arange(len(log)) * (log.gaps != 0))
    return Queries.from_next_events(log, group_starts[events])


def get_context_codes(queries: Queries, slots: IntArray) -> IntArray:
    """Encode each query's last action, if any, and whether its session has closed."""
    last_slots = slots[queries.log.action_codes[queries.stop - 1]]
    return encode_context(
        np.where(queries.stop > queries.start, last_slots, -1), queries.is_session_closed
    )


def encode_context(last_slots: IntArray, is_session_closed: BoolArray | bool) -> IntArray:
    return 2 * (last_slots + 1) + is_session_closed


def build_history_features(
    queries: Queries, slots: IntArray, user_features: list[FloatArray]
) -> IntArray:
    """Return uint8 features with one row per query. `slots` maps each action to its column.

    Each slot has a count, a recency within the session, and a last-action indicator. Temporal
    features, the date and `user_features` follow.
    """
    log = queries.log
    n_slots = int(slots.max()) + 1
    date = (queries.now - log.start) / max(log.end - log.start, 1) * (_DATE_KNOTS - 1)
    context = [
        *compute_temporal_features(queries).T,
        *compute_clock_features(log, queries.now).T,
        to_log_seconds(queries.now - queries.last_time),
        queries.is_session_closed,
        queries.stop == queries.start,
        *(np.maximum(1 - np.abs(date - knot), 0) for knot in range(_DATE_KNOTS)),
        *(column[queries.users] for columns in user_features for column in columns.T),
    ]
    out = np.empty((len(queries), 3 * n_slots + len(context)), np.uint8)
    out[:, 3 * n_slots :] = np.array(
        [_scale_to_bytes(column.astype(np.float32)) for column in context]
    ).T
    run_in_parallel(
        lambda chunk: _fill_action_features(
            queries[chunk.start : chunk.stop].arrays, slots, n_slots, out[chunk.start : chunk.stop]
        ),
        split_by_work(np.arange(len(queries) + 1), max_ranges=4),
    )
    return out


def _scale_to_bytes(column: FloatArray) -> IntArray:
    return ((column - column.min()) * (255 / (np.ptp(column) or 1))).astype(np.uint8)


@kernel
def _fill_action_features(
    queries: QueryArrays, slots: IntArray, n_slots: int, out: IntArray
) -> None:
    """Fill the first 3 * `n_slots` columns of `out`, of shape (n_queries, n_features)."""
    counts = np.zeros(n_slots)
    scaled_counts = np.zeros(n_slots, np.uint8)
    recency = np.zeros(n_slots, np.float32)
    user_start = event = -1
    for query, start in enumerate(queries.start):
        if start != user_start:
            user_start = event = start
            counts[:] = 0
            scaled_counts[:] = 0
            recency[:] = 0
        while event < queries.stop[query]:
            slot = slots[queries.actions[event]]
            decay = _RECENCY_DECAY * (not queries.opens_session[event])
            for k in range(n_slots):
                recency[k] *= np.float32(decay * (recency[k] > 0.01))
            counts[slot] += 1
            recency[slot] = 1
            scaled_counts[slot] = min(40 * np.log1p(counts[slot]), 255)
            event += 1
        row = out[query]
        scale = 0 if queries.is_session_closed[query] else 255
        for k in range(n_slots):
            row[k] = scaled_counts[k]
            row[n_slots + k] = np.uint8(scale * recency[k])
            row[2 * n_slots + k] = 0
        if event > start:
            row[2 * n_slots + slots[queries.actions[event - 1]]] = 255
