"""Corrections for multiple testing. Each takes p-values."""

import numpy as np
import scipy

from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray

FALSE_DISCOVERY_RATE = 0.05
GLOBAL_NULL_ALPHA = 0.001


def apply_benjamini_hochberg(
    p_values: FloatArray, test_count: int, rate: float = FALSE_DISCOVERY_RATE
) -> BoolArray:
    """Flag the discoveries among `test_count` hypotheses. Those not in `p_values` count as p = 1.

    Alone, the procedure makes a false discovery in 5% of null logs, which would be reported as a
    headline. So Simes's test must first reject the global null at `GLOBAL_NULL_ALPHA`.
    """
    sorted_p_values = np.sort(p_values[p_values <= rate])
    adjusted = sorted_p_values * test_count / np.arange(1, len(sorted_p_values) + 1)
    if not (adjusted <= GLOBAL_NULL_ALPHA).any():
        return np.zeros(len(p_values), np.bool_)
    return p_values <= sorted_p_values[adjusted <= rate].max()


def adjust_benjamini_yekutieli(p_values: FloatArray) -> FloatArray:
    """Return q-values, which control the false discovery rate under any dependence."""
    if not len(p_values):
        return p_values
    return scipy.stats.false_discovery_control(p_values, method="by")


def adjust_bonferroni(
    p_values: FloatArray, test_counts: IntArray, weights: FloatArray
) -> FloatArray:
    """Return p-values adjusted for families of `test_counts` tests that get `weights` of alpha.

    The arguments are broadcast together. NaN, for a hypothesis that was not tested, counts as 1.
    """
    return np.nan_to_num(p_values, nan=1) * np.maximum(test_counts, 1) / weights
