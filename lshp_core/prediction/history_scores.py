"""Action scores computed from a user's history."""

import numpy as np

from lshp_core.numerics.csr import CsrMatrix, allocate_csr, trim_csr
from lshp_core.prediction.queries import Queries, QueryArrays
from lshp_core.runtime.jit import FloatArray, IntArray, kernel

_MAX_DECAY_STEPS = 4096


def compute_count_scores(queries: Queries, decay: float = 1.0) -> CsrMatrix:
    """Count each action in each history, multiplying counts by `decay` at every new timestamp."""
    decay_powers = (
        np.ones(1)
        if decay == 1
        else decay ** np.arange(min(_MAX_DECAY_STEPS, int(-200 / np.log(decay))))
    )
    return _compute_scores(queries, decay_powers, by_recency=False)


def compute_recency_scores(queries: Queries) -> CsrMatrix:
    """Score each action 1 / (1 + k), where k is the number of timestamps since it last occurred."""
    return _compute_scores(queries, np.ones(1), by_recency=True)


def allocate_history_csr(queries: Queries) -> CsrMatrix:
    """Allocate one row per query, with capacity for every distinct action of its history."""
    return allocate_csr(len(queries), int(queries.entry_counts.sum()))


def _compute_scores(queries: Queries, decay_powers: FloatArray, by_recency: bool) -> CsrMatrix:
    out = allocate_history_csr(queries)
    n_actions = len(queries.log.actions)
    _fill_scores(
        queries.arrays,
        decay_powers,
        by_recency,
        out,
        np.zeros(n_actions),
        np.empty(n_actions, np.int64),
        np.empty(n_actions, np.uint32),
    )
    return trim_csr(out)


@kernel
def _fill_scores(
    queries: QueryArrays,
    decay_powers: FloatArray,
    by_recency: bool,
    out: CsrMatrix,
    counts: FloatArray,
    last_step: IntArray,
    seen_actions: IntArray,
) -> None:
    """Write one row of `out` per query, in a single pass over each user's events.

    `decay_powers[k]` is the weight at an age of k timestamps; the last value covers greater ages.
    `counts`, `last_step` and `seen_actions` are scratch buffers of shape (n_actions,), and `counts`
    must be zero on entry.
    """
    user_start = -1
    event = 0
    step = 0
    n_seen = 0
    n_entries = 0
    max_age = len(decay_powers) - 1
    for query, start in enumerate(queries.start):
        if start != user_start:
            for index in range(n_seen):
                counts[seen_actions[index]] = 0.0
            user_start = start
            event = start
            n_seen = 0
        while event < queries.stop[query]:
            action = queries.actions[event]
            step += event == start or queries.times[event] != queries.times[event - 1]
            if counts[action] == 0:
                seen_actions[n_seen] = action
                last_step[action] = step
                n_seen += 1
            counts[action] = (
                1 + counts[action] * decay_powers[min(step - last_step[action], max_age)]
            )
            last_step[action] = step
            event += 1
        for index in range(n_seen):
            seen_action = seen_actions[index]
            age = step - last_step[seen_action]
            out.indices[n_entries] = seen_action
            out.values[n_entries] = (
                1 / (1 + age)
                if by_recency
                else counts[seen_action] * decay_powers[min(age, max_age)]
            )
            n_entries += 1
        out.offsets[query + 1] = n_entries
