"""The paper's solver: ADMM with majorisation-minimisation (its Eq. 4 to 7)."""

import math

import numpy as np

from lshp_core.hawkes.convergence import StoppingRule, should_stop
from lshp_core.hawkes.problem import FIRST_LINK, Point, Problem, evaluate_point
from lshp_core.runtime.jit import kernel

# ρ is proportional to each link's cost. With a constant ρ = 1, links from frequent actions needed
# over 20,000 iterations for U to reach η.
_RHO_PER_COST = 0.1
# Weights that tend to zero would otherwise become subnormal, which is slow.
_MIN_WEIGHT = 1e-100


@kernel
def solve_by_admm(problem: Problem, point: Point, eta: float, stopping: StoppingRule) -> float:
    """Optimise `point` in place, and return its duality gap.

    The link weights in `point` are the paper's Z, so its zeros are exact.
    """
    primal = Point(point.w.copy(), point.g.copy(), point.rate.copy(), point.inverse_rate.copy())
    z = point.w
    u = np.zeros(len(point.w))
    for iteration in range(stopping.max_iterations + 1):
        gap = evaluate_point(problem, point)
        if should_stop(stopping, iteration, gap, problem.n):
            break
        evaluate_point(problem, primal)
        for column in range(len(z)):
            attributed = primal.w[column] * primal.g[column]
            if column < FIRST_LINK:  # Eq. 5 and 7
                z[column] = attributed / problem.cost[column]
                primal.w[column] = max(z[column], _MIN_WEIGHT)
                continue
            rho = _RHO_PER_COST * problem.cost[column]
            x = rho * (u[column] - z[column]) + problem.cost[column] - eta
            root = math.sqrt(x * x + 4 * rho * attributed)
            # Eq. 6, using the form of the quadratic root that avoids cancellation.
            a = 2 * attributed / (x + root) if x > 0 else (root - x) / (2 * rho)
            primal.w[column] = max(a, _MIN_WEIGHT)
            z[column] = max(a + u[column] - eta / rho, 0.0)
            u[column] += a - z[column]
    return gap
