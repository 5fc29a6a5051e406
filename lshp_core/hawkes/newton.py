"""A Newton step on the columns with positive weight, subject to w ≥ 0."""

import math

import numpy as np

from lshp_core.hawkes.problem import Point, Problem, update_rates
from lshp_core.runtime.jit import FloatArray, IntArray, inner_kernel, kernel

_MAX_COLUMNS = 3000
# Relative to the diagonal. Baskets make columns exactly collinear, and the Hessian singular.
_RIDGE = 1e-10
_MAX_HALVINGS = 30


@kernel
def estimate_newton_work(problem: Problem, columns: IntArray) -> float:
    """Estimate the cost of a Newton step on `columns`, in matrix entries processed."""
    if len(columns) > _MAX_COLUMNS:
        return math.inf
    entries = 0.0
    for column in columns:
        entries += problem.offsets[column + 1] - problem.offsets[column]
    return entries * (3 + entries / len(problem.row_weights) / 2) + float(len(columns)) ** 3 / 20


@kernel
def take_newton_step(problem: Problem, point: Point, columns: IntArray) -> None:
    """Update `point.w` by a Newton step with backtracking line search.

    `point.rate` must match `point.w` on entry, and is stale on return.
    """
    hessian, descent = build_quadratic_model(problem, point, columns)
    weights = np.empty(len(columns))
    for index, column in enumerate(columns):
        weights[index] = point.w[column]
    step = find_bounded_minimum(hessian, descent, weights)

    rate_change = np.zeros(len(point.rate))
    cost_change = 0.0
    for index, column in enumerate(columns):
        update_rates(problem, rate_change, column, step[index])
        cost_change += problem.cost[column] * step[index]
    step_length = 1.0
    for _ in range(_MAX_HALVINGS):
        change = step_length * cost_change
        for i in range(len(rate_change)):
            change -= problem.row_weights[i] * math.log1p(
                step_length * rate_change[i] / point.rate[i]
            )
        if change < 0:  # also false if a rate would not stay positive
            for index, column in enumerate(columns):
                point.w[column] = max(weights[index] + step_length * step[index], 0.0)
            return
        step_length /= 2


@kernel
def build_quadratic_model(
    problem: Problem, point: Point, columns: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the Hessian's lower triangle, (k, k), and the negative gradient, for k `columns`."""
    n_rows = len(point.rate)
    size = len(columns)
    starts = np.zeros(n_rows + 1, np.int64)
    for column in columns:
        for entry in range(problem.offsets[column], problem.offsets[column + 1]):
            starts[problem.row[entry] + 1] += 1
    for i in range(n_rows):
        starts[i + 1] += starts[i]
    # stops[i] is the end of row i's entries in the columns processed so far.
    stops = starts.copy()
    column_indices = np.empty(starts[n_rows], np.uint32)
    ratios = np.empty(starts[n_rows])

    hessian = np.zeros((size, size))
    descent = np.empty(size)
    for index, column in enumerate(columns):
        g = 0.0
        for entry in range(problem.offsets[column], problem.offsets[column + 1]):
            i = problem.row[entry]
            ratio = problem.x[entry] / point.rate[i]
            weighted = problem.row_weights[i] * ratio
            g += weighted
            column_indices[stops[i]] = index
            ratios[stops[i]] = ratio
            stops[i] += 1
            for other in range(np.uint64(starts[i]), np.uint64(stops[i])):
                hessian[index, column_indices[other]] += weighted * ratios[other]
        descent[index] = g - problem.cost[column]
        hessian[index, index] *= 1 + _RIDGE
    return hessian, descent


@kernel
def find_bounded_minimum(
    hessian: FloatArray, descent: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the step of an active-set method on the quadratic model.

    Follow the Newton direction, and fix each weight that reaches zero. `hessian`, of shape (k, k),
    and `descent`, of shape (k,), are overwritten.
    """
    size = len(weights)
    step = np.zeros(size)
    direction = np.empty(size)
    _factorize_cholesky(hessian)
    remaining = 1.0  # along a Newton direction, the gradient is only rescaled
    for _ in range(size):
        _solve_cholesky(hessian, descent, direction)
        step_length = remaining
        blocking = -1
        for index in range(size):
            if weights[index] + step[index] + step_length * direction[index] < 0:
                step_length = max(-(weights[index] + step[index]) / direction[index], 0.0)
                blocking = index
        for index in range(size):
            step[index] += step_length * direction[index]
        if blocking < 0:
            break
        step[blocking] = -weights[blocking]
        descent[blocking] = 0.0
        remaining -= step_length
        _remove_variable(hessian, blocking, direction)
    return step


@inner_kernel
def _factorize_cholesky(matrix: FloatArray) -> None:
    """Factorise the lower triangle in place. LAPACK would start threads inside the thread pool."""
    for i in range(len(matrix)):
        min_pivot = _RIDGE * matrix[i, i]
        for j in range(i + 1):
            residual = matrix[i, j]
            for k in range(j):
                residual -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = (
                math.sqrt(max(residual, min_pivot)) if i == j else residual / matrix[j, j]
            )


@inner_kernel
def _solve_cholesky(factor: FloatArray, rhs: FloatArray, out: FloatArray) -> None:
    """Solve L Lᵀ `out` = `rhs` by substitution, where L is the lower triangle of `factor`."""
    for i in range(len(out)):
        residual = rhs[i]
        for k in range(i):
            residual -= factor[i, k] * out[k]
        out[i] = residual / factor[i, i]
    for i in range(len(out) - 1, -1, -1):
        out[i] /= factor[i, i]
        solved = out[i]
        for k in range(i):
            out[k] -= factor[i, k] * solved


@inner_kernel
def _remove_variable(factor: FloatArray, removed: int, scratch: FloatArray) -> None:
    """Decouple the variable `removed` from a Cholesky `factor` by Givens rotations."""
    size = len(factor)
    for i in range(size):
        scratch[i] = factor[i, removed]
        factor[i, removed] = factor[removed, i] = 0.0
    factor[removed, removed] = 1.0
    for j in range(removed + 1, size):
        radius = math.hypot(factor[j, j], scratch[j])
        cos = factor[j, j] / radius
        sin = scratch[j] / radius
        for i in range(j, size):
            factor[i, j], scratch[i] = (
                cos * factor[i, j] + sin * scratch[i],
                cos * scratch[i] - sin * factor[i, j],
            )
