"""The parameters μ, A and B, and the rates that they assign to a log's events."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.hawkes.compensator import Exposure
from lshp_core.hawkes.design_matrix import DesignMatrix, split_targets
from lshp_core.numerics.csr import CsrMatrix, to_csr_matrix
from lshp_core.runtime.jit import FloatArray, IntArray, kernel, run_in_parallel


class Parameters(NamedTuple):
    """One value per cause: either a model's weights, or the events attributed to them."""

    base: FloatArray
    links: sparse.csc_array  # [source, target]
    habit: FloatArray


class Rates(NamedTuple):
    """The three terms of λ, each of shape (n_rows,)."""

    base: FloatArray
    session: FloatArray
    habit: FloatArray

    @property
    def total(self) -> FloatArray:
        return self.base + self.session + self.habit


def compute_link_keys(links: sparse.csc_array) -> IntArray:
    """Return an ascending integer key per link, ordered by target and then source."""
    n = links.shape[0]
    return np.repeat(np.arange(n) * n, np.diff(links.indptr)) + links.indices


def compute_rates(
    rows: DesignMatrix, weights: Parameters, terms: FloatArray | None = None
) -> Rates:
    """Return the terms of each row's rate.

    If given, `terms`, of shape (n_entries,), receives each entry's contribution.
    """
    sizes = np.diff(rows.target_offsets)
    zeros = np.zeros_like(weights.base)
    session = compute_total_rates(rows, Parameters(zeros, weights.links, zeros), terms)
    return Rates(
        np.repeat(weights.base, sizes), session, np.repeat(weights.habit, sizes) * rows.habits
    )


def compute_total_rates(
    rows: DesignMatrix, weights: Parameters, terms: FloatArray | None = None
) -> FloatArray:
    """Return `compute_rates(...).total` without allocating its three terms."""
    rates = np.empty(len(rows.habits))
    term_buffer = np.empty(0) if terms is None else terms
    base_and_habit = np.column_stack([weights.base, weights.habit])
    links = to_csr_matrix(weights.links)
    run_in_parallel(
        lambda targets: _fill_rates(
            rows, base_and_habit, links, rates, term_buffer, targets.start, targets.stop
        ),
        split_targets(rows),
    )
    return rates


def compute_log_likelihood(rows: DesignMatrix, exposure: Exposure, weights: Parameters) -> float:
    """Return the log-likelihood, excluding events of unseen actions, whose base rate is zero."""
    is_known = np.repeat(weights.base > 0, np.diff(rows.target_offsets))
    expected = (
        exposure.base * weights.base.sum()
        + (exposure.session[weights.links.indices] * weights.links.data).sum()
        + (exposure.habit * weights.habit).sum()
    )
    return float(np.log(compute_total_rates(rows, weights)[is_known]).sum() - expected)


@kernel
def _fill_rates(
    rows: DesignMatrix,
    base_and_habit: FloatArray,
    links: CsrMatrix,
    out: FloatArray,
    terms: FloatArray,
    first_target: int,
    stop_target: int,
) -> None:
    """Write the rates of a range of targets to `out`, of shape (n_rows,).

    `base_and_habit` has shape (n_actions, 2). `terms` is empty, or has shape (n_entries,).
    """
    weight = np.zeros(len(rows.target_offsets) - 1)
    for target in range(first_target, stop_target):
        for link in range(links.offsets[target], links.offsets[target + 1]):
            weight[links.indices[link]] = links.values[link]
        for row in range(rows.target_offsets[target], rows.target_offsets[target + 1]):
            total = 0.0
            for entry in range(rows.entry_offsets[row], rows.entry_offsets[row + 1]):
                term = weight[rows.sources[entry]] * rows.counts[entry]
                total += term
                if len(terms):
                    terms[entry] = term
            out[row] = (
                base_and_habit[target, 0] + total + base_and_habit[target, 1] * rows.habits[row]
            )
        for link in range(links.offsets[target], links.offsets[target + 1]):
            weight[links.indices[link]] = 0.0
