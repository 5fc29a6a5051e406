"""Ranks of true actions and top-n selection, computed from sparse scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lshp_core.numerics.csr import CsrMatrix, select_kth_largest
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.runtime.jit import FloatArray, IntArray, inner_kernel, kernel, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress

UNKNOWN_ACTION = -1


class Scores(NamedTuple):
    """Scores of the form rows[query, action] + scale[query] * background[action].

    Ties are ordered by the background, so with a scale of zero it only breaks ties.
    """

    rows: CsrMatrix
    scale: FloatArray


class Ranks(NamedTuple):
    """Ranks per case. `higher_count` is UNKNOWN_ACTION for an action that the predictor lacks."""

    higher_count: IntArray
    tie_count: IntArray  # the actions with an equal score, including the true action


def rank_cases(
    score: Callable[[Queries], Scores],
    background: FloatArray,
    cases: Cases,
    progress: Progress = ignore_progress,
) -> Ranks:
    """Rank each case's true action. `background` has one entry per action of the predictor."""
    sorted_background = np.sort(background)

    def rank_block(query_slice: slice) -> IntArray:
        block = cases.get_block(query_slice)
        return _compute_ranks(
            score(block.queries), background, sorted_background, block.offsets, block.actions
        )

    return Ranks(
        *np.hstack(run_in_parallel(rank_block, cases.queries.split_blocks(), progress, "Ranking"))
    )


def rank_dense(rows: FloatArray, actions: IntArray) -> IntArray:
    """Return `higher_count` and `tie_count` from dense `rows` of shape (n_cases, n_actions)."""
    is_known = actions < rows.shape[1]
    true_scores = rows[np.arange(len(actions)), np.where(is_known, actions, 0)][:, None]
    return np.array(
        [
            np.where(is_known, (rows > true_scores).sum(axis=1), UNKNOWN_ACTION),
            (rows == true_scores).sum(axis=1),
        ]
    )


def select_top_actions(
    scores: Scores, background: FloatArray, n: int
) -> tuple[IntArray, FloatArray]:
    """Return each query's `n` highest-scoring actions, and their scores."""
    n = min(n, len(background))
    actions = np.zeros((len(scores.scale), n), np.int64)
    values = np.full((len(scores.scale), n), -1.0)
    _select_top(scores, background, np.argsort(-background, kind="stable"), actions, values)
    return actions, values


@kernel
def _compute_ranks(
    scores: Scores,
    background: FloatArray,
    sorted_background: FloatArray,
    offsets: IntArray,
    actions: IntArray,
) -> IntArray:
    """Return `higher_count` and `tie_count`, shape (2, n_cases).

    A binary search ranks the action against background-only scores, and the counts are then
    corrected for the actions that have sparse entries. `background` and `sorted_background` have
    shape (n_actions,), `offsets` (n_queries + 1,) and `actions` (n_cases,).
    """
    ranks = np.ones((2, len(actions)), np.int64)
    rows = scores.rows
    n_actions = len(background)
    for query, scale in enumerate(scores.scale):
        first, stop = rows.offsets[query], rows.offsets[query + 1]
        for case in range(offsets[query], offsets[query + 1]):
            action = actions[case]
            if action >= n_actions:
                ranks[0, case] = UNKNOWN_ACTION
                continue
            entry_value = 0.0
            tie_break = background[action]
            for entry in range(first, stop):
                if rows.indices[entry] == action:
                    entry_value = rows.values[entry]
            higher_count = n_actions - _count_lower_scores(
                sorted_background, scale, entry_value, tie_break, 1
            )
            tie_count = (
                n_actions
                - higher_count
                - _count_lower_scores(sorted_background, scale, entry_value, tie_break, 0)
            )
            for entry in range(first, stop):
                if rows.indices[entry] < n_actions:
                    other_background = background[rows.indices[entry]]
                    without_entry = _compare_scores(
                        0.0, other_background, entry_value, tie_break, scale
                    )
                    with_entry = _compare_scores(
                        rows.values[entry], other_background, entry_value, tie_break, scale
                    )
                    higher_count += (with_entry > 0) - (without_entry > 0)
                    tie_count += (with_entry == 0) - (without_entry == 0)
            ranks[0, case] = higher_count
            ranks[1, case] = tie_count
    return ranks


@inner_kernel
def _compare_scores(
    entry_value: float,
    background: float,
    other_entry_value: float,
    other_background: float,
    scale: float,
) -> int:
    # Subtract first, so that equal inputs tie exactly even with fused multiply-add.
    """Return the sign of the first score minus the other, with ties broken by the background."""
    difference = (entry_value - other_entry_value) + scale * (background - other_background)
    if difference == 0:
        difference = background - other_background
    return int(difference > 0) - int(difference < 0)


@inner_kernel
def _count_lower_scores(
    sorted_background: FloatArray,
    scale: float,
    entry_value: float,
    tie_break: float,
    threshold: int,
) -> int:
    """Count the background-only scores below the given one; `threshold=1` includes equal ones."""
    low, high = 0, len(sorted_background)
    while low < high:
        middle = (low + high) // 2
        if (
            _compare_scores(0.0, sorted_background[middle], entry_value, tie_break, scale)
            < threshold
        ):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _select_top(
    scores: Scores,
    background: FloatArray,
    background_order: IntArray,
    actions: IntArray,
    values: FloatArray,
) -> None:
    """Fill `actions` and `values`, both of shape (n_queries, n). Ties keep the candidates' order.

    `background_order` lists all actions by descending background.
    """
    rows = scores.rows
    scored_by = np.full(len(background), -1)
    n = actions.shape[1]
    candidates = np.empty(len(background), np.int64)
    totals = np.empty(len(background))
    scratch = np.empty(len(background))
    for query, scale in enumerate(scores.scale):
        count = 0
        for entry in range(rows.offsets[query], rows.offsets[query + 1]):
            action = candidates[count] = rows.indices[entry]
            scored_by[action] = query
            totals[count] = rows.values[entry] + scale * background[action]
            count += 1
        threshold = select_kth_largest(totals[:count], n, scratch)
        max_count = count + n
        for other in background_order:
            if count == max_count or (scale * background[other] <= threshold and count >= n):
                break
            if scored_by[other] != query:
                candidates[count] = other
                totals[count] = scale * background[other]
                count += 1
        _write_sorted_top(
            candidates[:count], totals[:count], threshold, actions[query], values[query]
        )


@inner_kernel
def _write_sorted_top(
    candidates: IntArray,
    totals: FloatArray,
    threshold: float,
    actions: IntArray,
    values: FloatArray,
) -> None:
    """Write the top candidates by rank counting, which is faster than sorting a short array."""
    n_retained = n_ties = 0
    for index in range(len(candidates)):
        candidates[n_retained] = candidates[index]
        totals[n_retained] = totals[index]
        n_ties += totals[n_retained] == threshold
        n_retained += (totals[n_retained] > threshold) | (
            (totals[n_retained] == threshold) & (n_ties <= len(actions))
        )
    for index in range(n_retained):
        rank = 0
        total = totals[index]
        for other in range(n_retained):
            rank += (totals[other] > total) | ((totals[other] == total) & (other < index))
        if rank < len(actions):
            actions[rank] = candidates[index]
            values[rank] = total
