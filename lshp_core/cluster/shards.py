"""Splitting each user partition's design matrix by target action, and joining the shards."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.compensator import Exposure
from lshp_core.hawkes.design_matrix import DesignMatrix
from lshp_core.hawkes.engine import Likelihood, Solution, solve_targets
from lshp_core.hawkes.parameters import Parameters
from lshp_core.hawkes.settings import FitSettings, Hyperparameters
from lshp_core.runtime.jit import IntArray


class PartitionTotals(NamedTuple):
    """The per-partition totals that are needed to plan the fit."""

    has_history: bool
    exposure: Exposure
    row_counts: IntArray  # shape (n_actions,), by target
    entry_counts: IntArray  # shape (n_actions,), by target


def build_partition_rows(
    log: EventLog, settings: FitSettings, hyper: Hyperparameters
) -> tuple[PartitionTotals, DesignMatrix]:
    rows, exposure = Likelihood(log, settings).get_terms(hyper)
    entry_counts = np.diff(rows.entry_offsets[rows.target_offsets]).astype(np.int64)
    totals = PartitionTotals(
        bool(log.has_history.any()), exposure, np.diff(rows.target_offsets), entry_counts
    )
    return totals, rows


def plan_target_ranges(sizes: IntArray, max_size: int) -> list[range]:
    """Return target ranges of total size up to `max_size`. A larger target is alone in a range."""
    boundaries = [0]
    range_size = 0
    for target, size in enumerate(sizes.tolist()):
        if range_size + size > max_size and target > boundaries[-1]:
            boundaries.append(target)
            range_size = 0
        range_size += size
    return [range(start, stop) for start, stop in pairwise([*boundaries, len(sizes)])]


def split_by_target(rows: DesignMatrix, target_ranges: list[range]) -> list[DesignMatrix]:
    """Return one shard per range, whose `target_offsets` cover only that range."""

    def slice_shard(targets: range) -> DesignMatrix:
        row_offsets = rows.target_offsets[targets.start : targets.stop + 1]
        entry_offsets = rows.entry_offsets[row_offsets[0] : row_offsets[-1] + 1]
        entries = slice(entry_offsets[0], entry_offsets[-1])
        return DesignMatrix(
            row_offsets - row_offsets[0],
            entry_offsets - entry_offsets[0],
            rows.sources[entries].copy(),
            rows.counts[entries].copy(),
            rows.habits[row_offsets[0] : row_offsets[-1]].copy(),
        )

    return [slice_shard(targets) for targets in target_ranges]


def pad_targets(shard: DesignMatrix, targets: range, n_actions: int) -> DesignMatrix:
    """Extend `target_offsets` to all `n_actions`, as the kernels require, adding no rows."""
    padding = targets.start, n_actions - targets.stop
    return shard._replace(target_offsets=np.pad(shard.target_offsets, padding, "edge"))


def solve_joined(
    shards: list[DesignMatrix],
    targets: range,
    exposure: Exposure,
    eta: float,
    settings: FitSettings,
) -> Solution:
    """Concatenate `shards` in target order, and solve the problems of `targets`."""
    n_actions = len(exposure.session)
    target_indices = np.arange(len(targets), dtype=np.int32)
    row_targets = np.concatenate(
        [np.repeat(target_indices, np.diff(shard.target_offsets)) for shard in shards]
    )
    order = np.argsort(row_targets, kind="stable")
    matrices = [
        sparse.csr_array(
            (shard.counts, shard.sources.view(np.int32), shard.entry_offsets.astype(np.int32)),
            (len(shard.habits), n_actions),
        )
        for shard in shards
    ]
    joined = sparse.vstack(matrices, format="csr")[order]
    rows = DesignMatrix(
        np.sum([shard.target_offsets for shard in shards], axis=0),
        joined.indptr.astype(np.uint64),
        joined.indices.astype(np.uint32),
        joined.data,
        np.concatenate([shard.habits for shard in shards])[order],
    )
    return solve_targets(
        pad_targets(rows, targets, n_actions), exposure, eta, settings, targets=targets
    )


def sum_solutions(solutions: list[Solution]) -> Solution:
    """Sum `solutions`, which cover disjoint targets and are zero elsewhere."""

    def sum_parameters(field_name: str) -> Parameters:
        base, links, habit = (
            sum(terms[1:], terms[0])
            for terms in zip(
                *(getattr(solution, field_name) for solution in solutions), strict=True
            )
        )
        return Parameters(base, links.sorted_indices(), habit)

    max_iterations = max(len(solution.gaps) for solution in solutions)
    gaps = [
        np.pad(solution.gaps, (0, max_iterations - len(solution.gaps)), "edge")
        for solution in solutions
    ]
    return Solution(
        sum_parameters("weights"),
        sum_parameters("attributed"),
        sum(solution.objective for solution in solutions),
        np.sum(gaps, axis=0),
        all(solution.converged for solution in solutions),
    )
