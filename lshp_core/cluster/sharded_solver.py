"""The solver for a target whose rows exceed one worker's memory, and so remain sharded.

Each pass over the shards returns the exact gradient and an importance sample of the rows. The
coordinate solver then fits the sample, with costs rescaled to match that gradient, so that the
fixed point is the exact optimum.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.cluster.shards import pad_targets
from lshp_core.hawkes.compensator import Exposure
from lshp_core.hawkes.convergence import StoppingRule
from lshp_core.hawkes.coordinate import solve_by_coordinates
from lshp_core.hawkes.design_matrix import DesignMatrix
from lshp_core.hawkes.engine import Solution
from lshp_core.hawkes.parameters import Parameters
from lshp_core.hawkes.problem import (
    BASE,
    FIRST_LINK,
    HABIT,
    PRIOR,
    Point,
    Problem,
    build_problem,
    compute_duality_gap,
    create_initial_point,
    evaluate_point,
)
from lshp_core.hawkes.settings import FitSettings
from lshp_core.runtime.jit import FloatArray

# Sizes count rows plus entries. The sample grows whenever a step fails to halve the duality gap.
SAMPLE_SIZE = 1_000_000
_MAX_SAMPLE_SIZE = 30_000_000
_SAMPLE_GROWTH_FACTOR = 1.5
_MAX_STEP_HALVINGS = 4
# The sample is solved only until its gap per event is this fraction of the full problem's.
_GAP_REDUCTION_FACTOR = 0.01
_SAMPLE_ITERATIONS = 40
_ROUNDING_TOLERANCE = 1e-13


class ShardedTarget(NamedTuple):
    target: int
    n_rows: int
    n_entries: int
    n_shards: int


class PassResult(NamedTuple):
    """The result of one pass over rows. Columns are base, habit, and then one per action."""

    log_rate_sum: float  # Σ r log λ
    g: FloatArray  # shape (n_columns,): Σ r x / λ
    column_weights: FloatArray  # shape (n_columns,): Σ r over each column's rows
    sample: sparse.csr_array  # shape (sample_size, n_columns)
    sample_weights: FloatArray  # shape (sample_size,): r divided by the inclusion probability


# Applies a function to every shard's index and problem.
ShardMapper = Callable[[Callable[[int, Problem], PassResult]], list[PassResult]]


def build_shard_problem(
    shard: DesignMatrix, sharded_target: ShardedTarget, exposure: Exposure
) -> Problem:
    n_actions = len(exposure.session)
    rows = pad_targets(shard, range(sharded_target.target, sharded_target.target + 1), n_actions)
    problem = build_problem(
        rows, sharded_target.target, exposure, 0.0, np.zeros(n_actions, np.uint32)
    )
    for weights in (problem.row_weights, problem.column_weights):  # the shards share one prior
        weights[0] -= PRIOR * (1 - 1 / sharded_target.n_shards)
    return problem._replace(source=problem.source[: len(problem.cost)].copy())


def solve_sharded(
    map_shards: ShardMapper,
    sharded_target: ShardedTarget,
    exposure: Exposure,
    eta: float,
    settings: FitSettings,
) -> Solution:
    cost = np.append([exposure.base, exposure.habit[sharded_target.target]], exposure.session + eta)
    cost[cost <= 0] = 1.0  # such a column has no entries
    total_weight = sharded_target.n_rows + PRIOR
    sample_size = float(SAMPLE_SIZE)

    def run_pass(w: FloatArray, g: FloatArray, seed: int) -> PassResult:
        # Half of the sample is uniform over rows, and half over columns, to include rare columns.
        is_active = (g > 0) & ((w > 0) | (g > cost / 2))
        n_sampled_rows = sample_size * total_weight / (total_weight + sharded_target.n_entries)
        sampling_weights = (
            n_sampled_rows
            / 2
            * (w / total_weight + is_active / np.where(is_active, g, 1) / is_active.sum())
        )
        log_rate_sums, shard_g, column_weights, samples, sample_weights = zip(
            *map_shards(partial(_scan_shard, w, sampling_weights, (settings.seed, seed))),
            strict=True,
        )
        return PassResult(
            sum(log_rate_sums),
            np.sum(shard_g, axis=0),
            np.sum(column_weights, axis=0),
            sparse.vstack(samples),
            np.concatenate(sample_weights),
        )

    w = total_weight / (len(cost) * cost)
    gaps = []
    current = run_pass(w, cost, 0)
    for iteration in range(1, settings.iteration_limit + 2):
        gaps.append(compute_duality_gap(cost, current.column_weights, w, current.g))
        if gaps[-1] <= settings.tolerance * total_weight or iteration > settings.iteration_limit:
            break
        if iteration > 2 and gaps[-1] > gaps[-2] / 2:
            sample_size = min(sample_size * _SAMPLE_GROWTH_FACTOR, _MAX_SAMPLE_SIZE)
        # Backtrack, then fall back to an EM step, which is slow but monotone. The first iteration
        # takes only the EM step, because its sample was drawn without a gradient.
        em_update = w * current.g / cost
        halvings = _MAX_STEP_HALVINGS if iteration > 1 else 0
        step = _fit_sample(current, w, cost, gaps[-1] / total_weight) - w if halvings else w
        for trial in (*(w + step / 2**k for k in range(halvings)), em_update):
            trial_result = run_pass(trial, current.g, iteration)
            if cost @ (trial - w) - (
                trial_result.log_rate_sum - current.log_rate_sum
            ) < _ROUNDING_TOLERANCE * abs(current.log_rate_sum):
                break
        w, current = trial, trial_result
    return Solution(
        _to_parameters(w, sharded_target.target),
        _to_parameters(w * current.g, sharded_target.target),
        float(cost @ w - current.log_rate_sum),
        np.array(gaps),
        bool(gaps[-1] <= settings.tolerance * total_weight),
    )


def _scan_shard(
    w: FloatArray,
    sampling_weights: FloatArray,
    seed: tuple[int, int],
    shard_index: int,
    problem: Problem,
) -> PassResult:
    """Evaluate one shard at `w`, and draw a Poisson sample of its rows.

    `w` and `sampling_weights` have shape (n_columns,), in the column order of `PassResult`.
    """
    columns = np.append([BASE, HABIT], FIRST_LINK + problem.source[FIRST_LINK:].astype(np.int32))
    point = _evaluate_point(problem, w[columns])
    g, column_weights = np.zeros((2, len(w)))
    g[columns], column_weights[columns] = point.g, problem.column_weights
    x = sparse.csc_array(
        (problem.x, problem.row.view(np.int32), problem.offsets.astype(np.int32)),
        (len(point.rate), len(columns)),
    )
    probabilities = np.minimum(x @ sampling_weights[columns] * point.inverse_rate, 1)
    probabilities[0] = 1  # the prior's row keeps μ above zero
    sampled_indices = np.flatnonzero(
        np.random.default_rng([*seed, shard_index]).random(len(probabilities)) < probabilities
    )
    sampled_rows = x[sampled_indices].tocsr()
    sample = sparse.csr_array(
        (sampled_rows.data, columns[sampled_rows.indices], sampled_rows.indptr),
        (len(sampled_indices), len(w)),
    )
    log_rate_sum = float((problem.row_weights * np.log(point.rate)).sum())
    return PassResult(
        log_rate_sum,
        g,
        column_weights,
        sample,
        problem.row_weights[sampled_indices] / probabilities[sampled_indices],
    )


def _fit_sample(
    current: PassResult, w: FloatArray, cost: FloatArray, gap_per_event: float
) -> FloatArray:
    """Return the weights that fit `current.sample`. Unsampled columns take an EM step."""
    x = current.sample.tocsc()
    problem = Problem(
        x.indptr.astype(np.uint64),
        x.indices.astype(np.uint32),
        x.data,
        cost.copy(),
        np.empty(0, np.uint32),
        current.sample_weights,
        current.sample_weights @ (x > 0),
        float(current.sample_weights.sum()),
    )
    point = _evaluate_point(problem, w)
    is_sampled = point.g > 0
    problem.cost[is_sampled] *= point.g[is_sampled] / current.g[is_sampled]
    convergence_trace = np.zeros((2, _SAMPLE_ITERATIONS + 1))
    tolerance = _GAP_REDUCTION_FACTOR * min(gap_per_event, 1)
    stopping_rule = StoppingRule(
        tolerance, _SAMPLE_ITERATIONS, np.zeros(1, np.bool_), *convergence_trace
    )
    solve_by_coordinates(problem, point, True, stopping_rule)
    return np.where(is_sampled, point.w, w * current.g / cost)


def _evaluate_point(problem: Problem, w: FloatArray) -> Point:
    point = create_initial_point(problem)
    point.w[:] = w
    evaluate_point(problem, point)
    return point


def _to_parameters(values: FloatArray, target: int) -> Parameters:
    """Return `Parameters` that have `values` for `target`, and zeros for all other targets."""
    n_actions = len(values) - FIRST_LINK
    sources = np.flatnonzero(values[FIRST_LINK:])
    base, habit = np.zeros((2, n_actions))
    base[target], habit[target] = values[BASE], values[HABIT]
    coordinates = sources, np.full(len(sources), target)
    return Parameters(
        base,
        sparse.csc_array((values[FIRST_LINK + sources], coordinates), (n_actions, n_actions)),
        habit,
    )
