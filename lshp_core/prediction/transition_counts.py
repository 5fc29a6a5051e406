"""Counts of the actions that followed each context key in the training log."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.numerics.csr import (
    CsrMatrix,
    from_padded_rows,
    gather_entries,
    multiply_csr,
    select_top_entries,
    stack_csr,
    to_csr_matrix,
)
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.runtime.jit import (
    BoolArray,
    FloatArray,
    IntArray,
    kernel,
    run_in_parallel,
    split_by_work,
)

MAX_LOOKBACK = 10
# Divisible by 1 to 10, so that sums of 1/d weights are integers and equal counts tie exactly.
WEIGHT_SCALE = 2520
_QUERIES_PER_BLOCK = 30_000
_ENTRIES_PER_BLOCK = 250_000
_ROUNDING_TOLERANCE = 1e-6  # relative error of a float32 count


class ContextKeys(NamedTuple):
    """Weighted keys, shape (n_queries, n_keys). A weight of zero marks an unused entry."""

    keys: IntArray
    weights: FloatArray


KeyFunction = Callable[[Queries], ContextKeys]


def get_last_action_keys(queries: Queries) -> ContextKeys:
    """Key on the last action. With tied timestamps, weight up to MAX_LOOKBACK actions equally."""
    log = queries.log
    events, exists = queries.get_latest_events(MAX_LOOKBACK if log.has_ties else 1)
    is_last = exists & (log.times[events] == queries.last_time[:, None])
    return ContextKeys(
        log.action_codes[events],
        is_last * (WEIGHT_SCALE / np.maximum(is_last.sum(axis=1), 1))[:, None],
    )


def get_session_keys(queries: Queries, lookback: int = MAX_LOOKBACK) -> ContextKeys:
    """Key on the last `lookback` actions of the open session, weighted 1/d at d steps back."""
    events, exists = queries.get_latest_events(lookback)
    exists &= (events >= queries.session_start[:, None]) & ~queries.is_session_closed[:, None]
    return ContextKeys(
        queries.log.action_codes[events], exists * (WEIGHT_SCALE / np.arange(1, lookback + 1))
    )


class TransitionCounts(NamedTuple):
    """For each key, the weighted count of each action that followed it."""

    keys: IntArray  # ascending
    table: CsrMatrix

    def compute_scores(self, context_keys: ContextKeys, n_actions: int) -> CsrMatrix:
        return multiply_csr(_build_key_matrix(self.keys, context_keys), self.table, n_actions)

    def subtract_counts(self, subset: TransitionCounts, n_actions: int) -> TransitionCounts:
        """Return these counts minus those of `subset`, for the keys of `subset` only."""
        full_counts = self.compute_scores(
            ContextKeys(subset.keys[:, None], np.ones((len(subset.keys), 1))), n_actions
        )
        key_of_entry = np.repeat(np.arange(full_counts.n_rows), full_counts.row_sizes)
        remaining = full_counts.values - gather_entries(
            subset.table, key_of_entry, full_counts.indices.astype(np.int32)
        )
        remaining[remaining < _ROUNDING_TOLERANCE * full_counts.values] = 0
        return TransitionCounts(
            subset.keys, full_counts._replace(values=remaining.astype(np.float32))
        )


def _build_key_matrix(keys: IntArray, context_keys: ContextKeys) -> CsrMatrix:
    """Convert `context_keys` to sparse rows over `keys`, dropping unknown keys."""
    rows = np.full(context_keys.keys.shape, -1)
    if len(keys):
        _find_keys(keys, context_keys.keys.astype(np.int64).ravel(), rows.reshape(-1))
    return from_padded_rows(rows, context_keys.weights * (rows >= 0))


@kernel
def _find_keys(keys: IntArray, query_keys: IntArray, rows: IntArray) -> None:
    """Write the index in sorted `keys` of each of `query_keys` to `rows`, or -1 if it is absent.

    The binary searches are branchless and interleaved, so that their cache misses overlap.
    """
    rows[:] = 0
    size = len(keys)
    while size > 1:
        half = size // 2
        for index, key in enumerate(query_keys):
            rows[index] += half * (keys[np.uint64(rows[index] + half)] <= key)
        size -= half
    for index, key in enumerate(query_keys):
        if keys[rows[index]] != key:
            rows[index] = -1


class TransitionIndex:
    """An inverted index from keys to the cases they precede, to count any subset of the cases."""

    def __init__(self, get_keys: KeyFunction, cases: Cases) -> None:
        def index_block(first: int) -> tuple[IntArray, sparse.csr_matrix]:
            block = cases.get_block(slice(first, first + _QUERIES_PER_BLOCK))
            context_keys = get_keys(block.queries)
            keys = context_keys.keys[block.query_of_case]
            weights = context_keys.weights[block.query_of_case]
            exists = weights > 0
            codes, unique_keys = pd.factorize(keys[exists])
            entries = (
                weights[exists].astype(np.float32),
                codes,
                np.append(0, exists.sum(1).cumsum()),
            )
            return unique_keys, sparse.csr_matrix(entries, (len(block), len(unique_keys)))

        blocks = run_in_parallel(index_block, range(0, len(cases.queries) + 1, _QUERIES_PER_BLOCK))
        self.keys, key_indices = np.unique(
            np.concatenate([keys for keys, _ in blocks], dtype=np.int64), return_inverse=True
        )
        for keys, rows in blocks:
            rows.resize(rows.shape[0], len(self.keys))
            rows.indices[:] = key_indices[rows.indices]
            key_indices = key_indices[len(keys) :]
        by_case = sparse.vstack([rows for _, rows in blocks], format="csr")
        del blocks
        self.cases = to_csr_matrix(by_case.tocsc())
        self.actions = cases.actions
        self.n_actions = len(cases.queries.log.actions)

    def count_transitions(
        self, is_counted: BoolArray | None = None, max_successors: int | None = None
    ) -> TransitionCounts:
        """Count the transitions of the cases in `is_counted`, or of all cases if it is None.

        If `max_successors` is given, retain only that many actions per key, as float32.
        """
        identity = to_csr_matrix(sparse.eye_array(self.n_actions, format="csr"))
        # Excluded cases get the out-of-range code n_actions, which the product ignores.
        actions = np.where(True if is_counted is None else is_counted, self.actions, self.n_actions)

        def count_key_range(keys: range) -> CsrMatrix:
            offsets = self.cases.offsets[keys.start : keys.stop + 1]
            entry_slice = slice(offsets[0], offsets[-1])
            successors = actions.take(self.cases.indices[entry_slice]).view(np.uint32)
            outcomes = CsrMatrix(offsets - offsets[0], successors, self.cases.values[entry_slice])
            # Multiplying by the identity sums each key's duplicate entries for an action.
            table = multiply_csr(outcomes, identity, self.n_actions)
            return select_top_entries(table, max_successors) if max_successors else table

        key_ranges = split_by_work(self.cases.offsets, _ENTRIES_PER_BLOCK, 1024) or [range(0)]
        return TransitionCounts(self.keys, stack_csr(run_in_parallel(count_key_range, key_ranges)))
