"""95% confidence intervals."""

from typing import NamedTuple

import numpy as np

from lshp_core.runtime.jit import FloatArray, IntArray

Z_95 = 1.96
_RESAMPLE_COUNT = 1000
# More users than this are resampled in random groups, which gives the same intervals.
_MAX_GROUPS = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def compute_wilson_interval(share: FloatArray, count: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper bounds of a `share` of `count` trials."""
    centre = count * share + Z_95**2 / 2
    margin = Z_95 * np.sqrt(count * share * (1 - share) + Z_95**2 / 4)
    denominator = count + Z_95**2
    low = np.clip((centre - margin) / denominator, 0, share)
    high = np.clip((centre + margin) / denominator, share, 1)
    return low, high


class Bootstrap:
    """Resamples of the users, shared by all models so that their differences are paired."""

    def __init__(self, user_count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.group_count = min(user_count, _MAX_GROUPS)
        self.group_of_user = rng.permutation(user_count) % self.group_count
        uniform = np.full(self.group_count, 1 / self.group_count)
        self.draws = rng.multinomial(self.group_count, uniform, _RESAMPLE_COUNT).astype(np.float32)

    def estimate_mean(self, values: FloatArray, users: IntArray) -> Estimate:
        """Return the mean of `values` with its interval. `users` holds each value's user index."""
        if not len(values):
            return Estimate(np.nan, np.nan, np.nan)
        groups = self.group_of_user[users]
        totals = [np.bincount(groups, weights, self.group_count) for weights in (values, None)]
        # Not BLAS, whose threads would queue behind the models that are still running.
        sums, counts = (np.einsum("ij,j", self.draws, np.float32(total)) for total in totals)
        low, high = np.quantile(sums[counts > 0] / counts[counts > 0], [0.025, 0.975])
        return Estimate(float(values.mean()), float(low), float(high))
