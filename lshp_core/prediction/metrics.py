"""Ranking metrics."""

from typing import NamedTuple

import numpy as np
import scipy

from lshp_core.prediction.protocol import Predictor, TrainingData
from lshp_core.prediction.ranking import UNKNOWN_ACTION, Ranks
from lshp_core.runtime.jit import FloatArray


class Accuracy(NamedTuple):
    """Metrics per case, as expectations over a random order of tied scores."""

    map: FloatArray
    p_at_1: FloatArray
    hit_at_10: FloatArray


def compute_accuracy(ranks: Ranks) -> Accuracy:
    is_known = ranks.higher_count != UNKNOWN_ACTION
    higher_count = np.maximum(ranks.higher_count, 0)
    tie_count = ranks.tie_count
    reciprocal_rank = (
        scipy.special.digamma(higher_count + tie_count + 1)
        - scipy.special.digamma(higher_count + 1)
    ) / tie_count
    p_at_1, hit_at_10 = (np.clip((k - higher_count) / tie_count, 0, 1) for k in (1, 10))
    return Accuracy(reciprocal_rank * is_known, p_at_1 * is_known, hit_at_10 * is_known)


def compute_validation_map(
    predictor: Predictor, training: TrainingData, max_queries: int = 8000
) -> float:
    cases = training.validation.sample_evenly(max_queries)
    return float(compute_accuracy(predictor.rank_cases(cases)).map.mean()) if len(cases) else 0.0
