"""The default solver: coordinate descent on a working set, with Newton steps as a fallback."""

import numpy as np

from lshp_core.hawkes.convergence import StoppingRule, should_stop
from lshp_core.hawkes.newton import estimate_newton_work, take_newton_step
from lshp_core.hawkes.problem import Point, Problem, evaluate_point, update_rates
from lshp_core.runtime.jit import IntArray, inner_kernel, kernel

_EM_STEPS = 1
_SWEEPS = 3
_ITERATIONS_BEFORE_NEWTON = 4  # most targets converge without a Newton step
# Without this cap, a negative step can reduce a rate to zero.
_MAX_RATE_DECREASE = 0.9


@kernel
def solve_by_coordinates(
    problem: Problem, point: Point, is_warm_start: bool, stopping: StoppingRule
) -> float:
    """Optimise `point` in place, and return its duality gap."""
    w, g = point.w, point.g
    for _ in range(0 if is_warm_start else _EM_STEPS):
        evaluate_point(problem, point)
        for column in range(len(w)):
            w[column] *= g[column] / problem.cost[column]

    working_set = np.empty(len(w), np.int64)
    work_done = 0.0
    for iteration in range(stopping.max_iterations + 1):
        gap = evaluate_point(problem, point)
        if should_stop(stopping, iteration, gap, problem.n):
            break
        n_working = 0
        for column in range(len(w)):
            if w[column] > 0 or g[column] > problem.cost[column]:
                working_set[n_working] = column
                n_working += 1
        for _ in range(_SWEEPS):
            n_working = _sweep_working_set(problem, point, working_set, n_working)
        # Coordinate descent needs thousands of sweeps on nearly collinear columns. Taking a Newton
        # step whenever the sweeps have cost as much as one at most doubles the work.
        work_done += _SWEEPS * len(problem.x)
        if iteration >= _ITERATIONS_BEFORE_NEWTON and work_done >= estimate_newton_work(
            problem, working_set[:n_working]
        ):
            take_newton_step(problem, point, working_set[:n_working])
            work_done = 0.0
    return gap


@inner_kernel
def _sweep_working_set(
    problem: Problem, point: Point, working_set: IntArray, n_working: int
) -> int:
    """Take one coordinate step on each column of `working_set[:n_working]`.

    Move the columns whose weight stays positive to the front, and return their count.
    """
    n_retained = 0
    for index in range(n_working):
        column = working_set[index]
        g = h = 0.0
        for entry in range(problem.offsets[column], problem.offsets[column + 1]):
            i = problem.row[entry]
            ratio = problem.x[entry] / point.rate[i]
            weighted = problem.row_weights[i] * ratio
            g += weighted
            h += weighted * ratio
        cost = problem.cost[column]
        step = -point.w[column]
        if h > 0:
            # Newton's step on 1/g, which is exact for a column with one entry.
            step = max(step, (g - cost) / h * g / cost)
        if step < -_MAX_RATE_DECREASE * point.w[column]:
            for entry in range(problem.offsets[column], problem.offsets[column + 1]):
                rate = point.rate[problem.row[entry]]
                if step * problem.x[entry] < -_MAX_RATE_DECREASE * rate:
                    step = -_MAX_RATE_DECREASE * rate / problem.x[entry]
        if step != 0:
            point.w[column] += step
            update_rates(problem, point.rate, column, step)
        if point.w[column] > 0:
            working_set[n_retained] = column
            n_retained += 1
    return n_retained
