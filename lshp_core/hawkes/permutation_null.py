"""Tests of each link against permutation nulls, in one pass and without drawing permutations.

For the link u → v, the statistic S is the sum of exp(−β_m Δt) over every u that precedes a v in the
same session. It equals the sum of column u over the design matrix rows of v.
"""

import math
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.events.independent_units import assign_session_clusters
from lshp_core.hawkes.design_matrix import DesignMatrix, split_targets
from lshp_core.hawkes.parameters import Parameters, compute_total_rates
from lshp_core.numerics.csr import CsrMatrix, find_entry, get_row_span, to_csr_matrix
from lshp_core.numerics.index_ops import gather_values
from lshp_core.runtime.jit import (
    FloatArray,
    IntArray,
    inner_kernel,
    kernel,
    run_in_parallel,
    split_by_work,
)
from lshp_core.runtime.numba_internals import prefetch
from lshp_core.runtime.partitioned import Partitioned, add_elementwise
from lshp_core.stats.e_values import (
    MIN_SUPPORT,
    THETA_GRID,
    EValueAccumulator,
    compute_log_evidence,
    create_accumulator,
    merge_accumulators,
    update_accumulator,
)

# The log denominator under the popularity null is tabulated on a log2 grid from 2^-64 upwards.
_MIN_OCTAVE = -64
_STEPS_PER_OCTAVE = 8
# The cost of a binary search of a session's actions, relative to reading one of them.
_SEARCH_COST = 8
_PREFETCH_DISTANCE = 6
_LINKS_PER_BATCH = 50_000  # each link's accumulator takes 0.5 kB


class PermutationResults(NamedTuple):
    """Per-link results. The log evidence is that of `e_values.compute_log_evidence`."""

    order_log_evidence: FloatArray  # against permutation within each session
    cooccurrence_log_evidence: FloatArray  # against permutation of the full log
    lift: FloatArray  # S over its expectation under permutation of the full log
    likelihood_gain: FloatArray  # the loss in log-likelihood if this link were removed


class _Sessions(NamedTuple):
    """Session data. The first three fields are per row, to avoid a cache miss on each lookup."""

    session: IntArray
    cluster: IntArray
    pair_weight: FloatArray  # the mean weight of an ordered pair of the session's events
    actions: CsrMatrix  # shape (n_sessions, n_actions): event counts


class _PopularityNull(NamedTuple):
    """Permutation of the full log, under which E[S] = pair probability · cluster weight."""

    pairs: float  # ordered pairs of events
    weight: float  # of all sessions
    log_denominator: FloatArray  # Σ_clusters log(1 + x · weight), on the grid of x


class _ClusterTotals(NamedTuple):
    """The current cluster's totals, indexed by link among the links into the current target."""

    observed: FloatArray
    expected: FloatArray
    touched: IntArray


class _LinkStatistics(NamedTuple):
    """Statistics that are additive over users, for the links into a range of targets."""

    accumulator: EValueAccumulator
    observed: FloatArray  # S
    likelihood_gain: FloatArray

    def merge_with(self, other: _LinkStatistics) -> _LinkStatistics:
        return _LinkStatistics(
            merge_accumulators(self.accumulator, other.accumulator),
            *add_elementwise(self[1:], other[1:]),
        )


class LinkTester:
    """The design matrix and session data of one partition of the users."""

    def __init__(
        self,
        log: EventLog,
        rows: DesignMatrix,
        event_of_row: IntArray,
        weights: Parameters,
        total_user_count: int,
    ) -> None:
        """`rows` must hold every event of the log."""
        self.rows = rows
        self.rates = compute_total_rates(rows, weights)
        self.links = to_csr_matrix(weights.links)
        row_sessions = gather_values(log.session_codes, event_of_row)
        sizes = np.diff(log.session_offsets)
        weight = _sum_pair_weights(rows, row_sessions, log.n_sessions)
        clusters = assign_session_clusters(log, total_user_count)
        self.sessions = _Sessions(
            row_sessions,
            gather_values(clusters, row_sessions),
            gather_values(weight / np.maximum(sizes * (sizes - 1), 1), row_sessions),
            to_csr_matrix(log.session_counts),
        )
        self.cluster_weights = np.bincount(clusters, weight)

    def accumulate_statistics(self, targets: range) -> _LinkStatistics:
        n = int(self.links.offsets[targets.stop] - self.links.offsets[targets.start])
        out = _LinkStatistics(create_accumulator(n), *np.zeros((2, n)))
        inputs = (self.rows, self.rates, self.links)
        run_in_parallel(
            lambda part: _accumulate_links(
                *inputs, self.sessions, out, targets.start, part.start, part.stop
            ),
            split_targets(self.rows, targets),
        )
        return out


def run_permutation_tests(
    testers: Partitioned[LinkTester], links: sparse.csc_array, events_per_action: IntArray
) -> PermutationResults:
    weights = np.concatenate(testers.gather(attrgetter("cluster_weights")))
    n = events_per_action.sum()
    popularity = _PopularityNull(
        max(n * (n - 1.0), 1.0), float(weights.sum()), _build_denominator_table(weights)
    )
    source, target = links.tocoo().coords
    events = events_per_action.astype(float)
    probabilities = events[source] * (events[target] - (source == target)) / popularity.pairs
    out = PermutationResults(*np.zeros((4, links.nnz)))
    for targets in split_by_work(links.indptr, _LINKS_PER_BATCH, max_ranges=links.nnz + 1):
        batch = slice(links.indptr[targets.start], links.indptr[targets.stop])
        statistics = testers.map_reduce(
            partial(LinkTester.accumulate_statistics, targets=targets), _LinkStatistics.merge_with
        )
        _finalize_tests(
            statistics,
            probabilities[batch],
            popularity,
            PermutationResults._make(array[batch] for array in out),
        )
    return out


def _build_denominator_table(weights: FloatArray) -> FloatArray:
    """Tabulate Σ log(1 + x · weight) over the cluster `weights`.

    Similar weights are replaced by their mean, which can only raise the sum and so is conservative.
    """
    weights = weights[weights > 0]
    bins = np.unique(np.floor(4 * np.log2(weights)), return_inverse=True)[1]
    counts = np.bincount(bins)
    x = 2 ** np.arange(_MIN_OCTAVE, np.log2(THETA_GRID[-1]) + 1, 1 / _STEPS_PER_OCTAVE)
    return np.sum(
        np.log1p(np.outer(x, np.bincount(bins, weights) / counts)) * counts, axis=1, dtype=float
    )


@kernel
def _sum_pair_weights(rows: DesignMatrix, session_of_row: IntArray, n_sessions: int) -> FloatArray:
    """Return each session's total decay weight over its ordered event pairs."""
    weights = np.zeros(n_sessions)
    for row, session in enumerate(session_of_row):
        for entry in range(rows.entry_offsets[row], rows.entry_offsets[row + 1]):
            weights[session] += rows.counts[entry]
    return weights


@kernel
def _accumulate_links(
    rows: DesignMatrix,
    rates: FloatArray,
    links: CsrMatrix,
    sessions: _Sessions,
    out: _LinkStatistics,
    origin_target: int,
    first_target: int,
    stop_target: int,
) -> None:
    """Add the statistics of the links into a range of targets to `out`.

    `rates` has shape (n_rows,). Index 0 of `out` is the first link into `origin_target`.
    """
    link_indices = np.full(len(links.offsets) - 1, -1)
    capacity = len(links.offsets) - 1
    totals = _ClusterTotals(np.zeros(capacity), np.zeros(capacity), np.empty(capacity, np.int64))
    for target in range(first_target, stop_target):
        first, stop = get_row_span(links, target)
        if first == stop:
            continue
        for link in range(first, stop):
            link_indices[links.indices[link]] = link - first
        offset = first - get_row_span(links, origin_target)[0]

        # A target's rows are in log order, so each session's rows are contiguous.
        session = -1
        cluster = -1
        n_touched = 0
        for row in range(rows.target_offsets[target], rows.target_offsets[target + 1]):
            _prefetch_sessions(sessions, row)
            if sessions.cluster[row] != cluster:
                n_touched = _flush_cluster(out.accumulator, offset, totals, n_touched)
                cluster = sessions.cluster[row]
            if sessions.session[row] != session:
                session = sessions.session[row]
                n_touched = _add_expected_totals(
                    sessions, row, links, target, link_indices, totals, n_touched
                )
            for entry in range(rows.entry_offsets[row], rows.entry_offsets[row + 1]):
                index = link_indices[rows.sources[entry]]
                if index >= 0:
                    totals.observed[index] += rows.counts[entry]
                    out.observed[offset + index] += rows.counts[entry]
                    share = links.values[first + index] * rows.counts[entry] / rates[row]
                    out.likelihood_gain[offset + index] -= math.log(max(1 - share, 1e-16)) + share
        _flush_cluster(out.accumulator, offset, totals, n_touched)
        for link in range(first, stop):
            link_indices[links.indices[link]] = -1


@kernel
def _finalize_tests(
    statistics: _LinkStatistics,
    probabilities: FloatArray,
    popularity: _PopularityNull,
    out: PermutationResults,
) -> None:
    for link, probability in enumerate(probabilities):
        out.lift[link] = statistics.observed[link] / (probability * popularity.weight)
        out.likelihood_gain[link] = statistics.likelihood_gain[link]
        out.order_log_evidence[link] = compute_log_evidence(statistics.accumulator, link)
        if statistics.accumulator.support[link] >= MIN_SUPPORT:
            out.cooccurrence_log_evidence[link] = _compute_cooccurrence_evidence(
                statistics.accumulator, link, probability, popularity
            )


@inner_kernel
def _prefetch_sessions(sessions: _Sessions, row: int) -> None:
    """Prefetch upcoming sessions. They are scattered, so cache misses dominate on a large log."""
    if row + 2 * _PREFETCH_DISTANCE < len(sessions.session):
        prefetch(sessions.actions.offsets, sessions.session[row + 2 * _PREFETCH_DISTANCE])
        entry = get_row_span(sessions.actions, sessions.session[row + _PREFETCH_DISTANCE])[0]
        prefetch(sessions.actions.indices, entry)
        prefetch(sessions.actions.values, entry)


@inner_kernel
def _add_expected_totals(
    sessions: _Sessions,
    row: int,
    links: CsrMatrix,
    target: int,
    link_indices: IntArray,
    totals: _ClusterTotals,
    n_touched: int,
) -> int:
    """Add each link's expected S under permutation of the session of `row` to `totals`.

    Return the updated `n_touched`.
    """
    counts = sessions.actions
    session = sessions.session[row]
    weight = sessions.pair_weight[row]
    if weight == 0:
        return n_touched
    n_targets = counts.values[find_entry(counts, session, target)]
    first_entry, stop_entry = get_row_span(counts, session)
    first_link, stop_link = get_row_span(links, target)
    n_entries = stop_entry - first_entry
    n_links = stop_link - first_link
    # Iterate over the shorter list, to avoid a cost quadratic in a session's distinct actions.
    by_link = n_links * _SEARCH_COST < n_entries
    for step in range(n_links if by_link else n_entries):
        entry = first_entry + step
        if by_link:
            entry = find_entry(counts, session, links.indices[first_link + step])
        index = link_indices[counts.indices[entry]] if entry >= 0 else -1
        if index < 0:
            continue
        expected = weight * counts.values[entry] * (n_targets - (counts.indices[entry] == target))
        if expected > 0 and totals.expected[index] == 0:
            totals.touched[n_touched] = index
            n_touched += 1
        totals.expected[index] += expected
    return n_touched


@inner_kernel
def _flush_cluster(
    accumulator: EValueAccumulator, offset: int, totals: _ClusterTotals, n_touched: int
) -> int:
    """Move the cluster's `totals` into `accumulator`, and return the new `n_touched`, 0."""
    for i in range(n_touched):
        index = totals.touched[i]
        update_accumulator(
            accumulator, offset + index, totals.observed[index], totals.expected[index]
        )
        totals.observed[index] = totals.expected[index] = 0.0
    return 0


@inner_kernel
def _compute_cooccurrence_evidence(
    accumulator: EValueAccumulator, index: int, probability: float, popularity: _PopularityNull
) -> float:
    """Return the log evidence from the accumulated numerator and the popularity denominator."""
    best = 0.0
    table = popularity.log_denominator
    # Each θ is twice the previous one, so it lies one octave further in the table.
    position = (math.log2(probability * THETA_GRID[0]) - _MIN_OCTAVE) * _STEPS_PER_OCTAVE
    for j in range(len(THETA_GRID)):
        lower = int(position) + j * _STEPS_PER_OCTAVE
        log_denominator = table[lower] + position % 1 * (table[lower + 1] - table[lower])
        best = max(best, accumulator.log_numerator[index, j] - log_denominator)
    return best
