"""The bound on one user's contribution to an estimate. See docs/evidence.md."""

import math

import numpy as np

from lshp_core.runtime.jit import IntArray

_BOUND_FACTOR = 3
_MAX_REFERENCE_RANK = 10
_USERS_PER_RANK = 10
_MIN_BOUND = 30
_REJECTION_FACTOR = 4


def select_largest_counts(counts: IntArray) -> IntArray:
    """Return the positive `counts` that determine the bound, in descending order.

    The concatenated results of all partitions have the same bound as the full log.
    """
    return np.sort(counts[counts > 0])[::-1][: _MAX_REFERENCE_RANK * _USERS_PER_RANK]


def compute_bound(counts: IntArray) -> float:
    """Return the bound for `counts`, which has one element per user.

    It is a multiple of a lower-ranked user's count, so the largest counts do not affect it. It is
    infinite if too few users have a positive count to provide that reference.
    """
    largest_counts = select_largest_counts(counts)
    reference_rank = len(largest_counts) // _USERS_PER_RANK
    if reference_rank < 2:
        return math.inf
    return float(max(_BOUND_FACTOR * largest_counts[reference_rank - 1], _MIN_BOUND))


def compute_quotas(counts: IntArray, bound: float) -> IntArray:
    """Return how much of each count an estimate may use, by Hampel's redescending function.

    The quota is the count up to `bound`, and then falls linearly to 0 at `_REJECTION_FACTOR` times
    `bound`. Clipping would leave an extreme outlier as the user with the largest weight.
    """
    descending = np.ceil((_REJECTION_FACTOR * bound - counts) / (_REJECTION_FACTOR - 1))
    return np.clip(descending, 0, counts).astype(np.int64)
