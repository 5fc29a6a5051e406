"""E-value tests of observed totals against their null expectation. See docs/evidence.md.

If a user's observed total S has expectation E, then (1 + θS) / (1 + θE) has expectation 1 for any
θ. So does the product over users, and a large product is evidence that S exceeds E. The test needs
no variance estimate, has high power for rare events, and limits a very active user's influence to
the logarithm of their excess.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from lshp_core.runtime.jit import FloatArray, IntArray, inner_kernel, kernel

MIN_SUPPORT = 3  # the minimum number of clusters with a positive observed total
THETA_GRID = 2.0 ** np.arange(-6, 10)
# Products are flushed to logarithms after this many updates, before they can overflow.
_UPDATES_PER_FLUSH = 16


class EValueAccumulator(NamedTuple):
    """Running products Π(1 + θS) and Π(1 + θE), each split into a product and a logarithm.

    The float arrays have shape (n_hypotheses, len(THETA_GRID)), and the counts (n_hypotheses,).
    """

    numerator: FloatArray
    denominator: FloatArray
    log_numerator: FloatArray
    log_denominator: FloatArray
    n_updates: IntArray
    support: IntArray


def create_accumulator(n_hypotheses: int) -> EValueAccumulator:
    shape = n_hypotheses, len(THETA_GRID)
    return EValueAccumulator(
        np.ones(shape),
        np.ones(shape),
        np.zeros(shape),
        np.zeros(shape),
        *np.zeros((2, n_hypotheses), int),
    )


def merge_accumulators(left: EValueAccumulator, right: EValueAccumulator) -> EValueAccumulator:
    """Return the accumulator for the updates of both `left` and `right`."""
    return EValueAccumulator(
        np.ones_like(left.numerator),
        np.ones_like(left.denominator),
        left.log_numerator + right.log_numerator + np.log(left.numerator) + np.log(right.numerator),
        left.log_denominator
        + right.log_denominator
        + np.log(left.denominator)
        + np.log(right.denominator),
        left.n_updates + right.n_updates,
        left.support + right.support,
    )


def compute_grouped_log_evidence(
    hypotheses: IntArray, observed: FloatArray, expected: FloatArray, n_hypotheses: int
) -> FloatArray:
    """Return the log evidence of each hypothesis.

    The three arrays have one element per pair of a hypothesis and a cluster.
    """
    return _accumulate_log_evidence(
        create_accumulator(n_hypotheses),
        hypotheses.astype(np.int64),
        observed.astype(float),
        expected.astype(float),
    )


def to_p_values(log_evidence: FloatArray) -> FloatArray:
    """Return one-sided p-values, taking the log evidence as half of z²."""
    return scipy.special.ndtr(-np.sqrt(2 * log_evidence))


@inner_kernel
def update_accumulator(
    accumulator: EValueAccumulator, hypothesis: int, observed: float, expected: float
) -> None:
    for j in range(len(THETA_GRID)):
        accumulator.numerator[hypothesis, j] *= 1 + THETA_GRID[j] * observed
        accumulator.denominator[hypothesis, j] *= 1 + THETA_GRID[j] * expected
    accumulator.n_updates[hypothesis] += 1
    accumulator.support[hypothesis] += observed > 0
    if accumulator.n_updates[hypothesis] % _UPDATES_PER_FLUSH == 0:
        _flush_products(accumulator, hypothesis)


@inner_kernel
def compute_log_evidence(accumulator: EValueAccumulator, hypothesis: int) -> float:
    """Return the maximum log e-value over `THETA_GRID`, clipped at 0.

    Below `MIN_SUPPORT` the result is 0. Otherwise the products are flushed, so that `log_numerator`
    and `log_denominator` are complete on return.
    """
    best = 0.0
    if accumulator.support[hypothesis] >= MIN_SUPPORT:
        _flush_products(accumulator, hypothesis)
        for j in range(len(THETA_GRID)):
            best = max(
                best,
                accumulator.log_numerator[hypothesis, j]
                - accumulator.log_denominator[hypothesis, j],
            )
    return best


@kernel
def compute_all_log_evidence(accumulator: EValueAccumulator) -> FloatArray:
    return np.array(
        [
            compute_log_evidence(accumulator, hypothesis)
            for hypothesis in range(len(accumulator.n_updates))
        ]
    )


@inner_kernel
def _flush_products(accumulator: EValueAccumulator, hypothesis: int) -> None:
    for j in range(len(THETA_GRID)):
        accumulator.log_numerator[hypothesis, j] += math.log(accumulator.numerator[hypothesis, j])
        accumulator.log_denominator[hypothesis, j] += math.log(
            accumulator.denominator[hypothesis, j]
        )
        accumulator.numerator[hypothesis, j] = accumulator.denominator[hypothesis, j] = 1.0


@kernel
def _accumulate_log_evidence(
    accumulator: EValueAccumulator, hypotheses: IntArray, observed: FloatArray, expected: FloatArray
) -> FloatArray:
    for entry, hypothesis in enumerate(hypotheses):
        update_accumulator(accumulator, hypothesis, observed[entry], expected[entry])
    return compute_all_log_evidence(accumulator)
