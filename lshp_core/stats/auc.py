"""The area under the ROC curve, from placement values (DeLong et al., 1988)."""

from typing import NamedTuple

import numpy as np
import scipy

from lshp_core.runtime.jit import BoolArray, FloatArray
from lshp_core.stats.intervals import Z_95, Estimate


class DeLongComponents(NamedTuple):
    """The result of `compute_delong_components`, or a difference of two, with the labels."""

    values: FloatArray
    labels: BoolArray

    def __sub__(self, other: DeLongComponents) -> DeLongComponents:
        return DeLongComponents(self.values - other.values, self.labels)

    def estimate_auc(self) -> Estimate:
        """Return the AUC, or the difference of two, with DeLong's 95% interval."""
        positives = self.values[self.labels]
        negatives = self.values[~self.labels]
        variance = positives.var(ddof=1) / len(positives) + negatives.var(ddof=1) / len(negatives)
        margin = Z_95 * np.sqrt(variance)
        mean = positives.mean()
        return Estimate(float(mean), float(mean - margin), float(mean + margin))


def compute_delong_components(scores: FloatArray, labels: BoolArray) -> FloatArray:
    """Return, per case, the share of the other class that `scores` ranks correctly against it."""
    rank = scipy.stats.rankdata
    values = rank(scores)
    values[labels] = (values[labels] - rank(scores[labels])) / (~labels).sum()
    values[~labels] = 1 - (values[~labels] - rank(scores[~labels])) / labels.sum()
    return values


def compute_auc(scores: FloatArray, labels: BoolArray) -> float:
    """Return the mean placement of the positives, in closed form; NaN if a class is empty."""
    positive_count = int(labels.sum())
    negative_count = len(labels) - positive_count
    if not (positive_count and negative_count):
        return np.nan
    mean_rank = scipy.stats.rankdata(scores)[labels].mean()
    return float((mean_rank - (positive_count + 1) / 2) / negative_count)
