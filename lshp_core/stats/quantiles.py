"""Weighted order statistics."""

import numpy as np

from lshp_core.runtime.jit import FloatArray, IntArray


def find_weighted_median(values: FloatArray, weights: FloatArray | IntArray) -> int:
    """Return the index in `values` of their weighted median."""
    order = np.argsort(values, kind="stable")
    return int(order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
