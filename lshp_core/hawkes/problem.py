"""One target action's convex problem: minimise c·w − Σ r_i log(x_i·w) over w ≥ 0."""

import math
from typing import NamedTuple

import numpy as np

from lshp_core.hawkes.compensator import Exposure
from lshp_core.hawkes.design_matrix import DesignMatrix
from lshp_core.runtime.jit import FloatArray, IntArray, inner_kernel, kernel

# ε: a pseudo-count of base events for each action, which keeps μ positive.
PRIOR = 0.01

# The first two columns; each later one is a source action.
BASE, HABIT, FIRST_LINK = 0, 1, 2

_NEGLIGIBLE_HABIT = 1e-30
# The per-column bound is insensitive to rare links, so it applies only when every g / c is below
# this ratio.
_COLUMN_BOUND_MAX_RATIO = 1.005


class Problem(NamedTuple):
    """A target's design matrix in CSC format.

    Row 0 represents the prior and all events that only the base rate can explain.
    """

    offsets: IntArray
    row: IntArray
    x: FloatArray
    cost: FloatArray
    source: IntArray  # by column
    row_weights: FloatArray  # r, by row
    column_weights: FloatArray  # Σ r over each column's rows
    n: float  # Σ r


class Point(NamedTuple):
    """A candidate solution `w`, with the arrays derived from it."""

    w: FloatArray
    g: FloatArray  # by column: Σ r x / λ
    rate: FloatArray  # λ, by row
    inverse_rate: FloatArray  # r / λ, by row


@kernel
def build_problem(
    rows: DesignMatrix, target: int, exposure: Exposure, eta: float, action_columns: IntArray
) -> Problem:
    """Transpose the rows of `target` into a `Problem`.

    `action_columns` is scratch space of shape (n_actions,), all zero on entry and on return.
    """
    first_row, stop_row = rows.target_offsets[target], rows.target_offsets[target + 1]
    first, stop = rows.entry_offsets[first_row], rows.entry_offsets[stop_row]
    max_columns = FIRST_LINK + min(int(np.int64(stop - first)), len(action_columns))
    source = np.zeros(max_columns, np.uint32)
    cursors = np.zeros(max_columns + 1, np.uint64)
    sizes = cursors[1:]
    one = np.uint64(1)

    n_columns = FIRST_LINK
    for entry in range(first, stop):
        action = rows.sources[entry]
        if action_columns[action] == 0:
            action_columns[action] = n_columns
            source[n_columns] = action
            n_columns += 1
        sizes[action_columns[action]] += one
    n_rows = 1
    for i in range(first_row, stop_row):
        has_habit = rows.habits[i] > _NEGLIGIBLE_HABIT
        sizes[HABIT] += np.uint64(has_habit)
        n_rows += has_habit or rows.entry_offsets[i + 1] > rows.entry_offsets[i]
    sizes[BASE] = n_rows
    for column in range(n_columns):
        cursors[column + 1] += cursors[column]
    offsets = cursors[: n_columns + 1].copy()

    row = np.empty(offsets[n_columns], np.uint32)
    x = np.empty(offsets[n_columns])
    for i in range(n_rows):
        row[i] = i
        x[i] = 1.0
    local_row = 0
    for i in range(first_row, stop_row):
        has_habit = rows.habits[i] > _NEGLIGIBLE_HABIT
        local_row += has_habit or rows.entry_offsets[i + 1] > rows.entry_offsets[i]
        if has_habit:
            row[cursors[HABIT]] = local_row
            x[cursors[HABIT]] = rows.habits[i]
            cursors[HABIT] += one
        for entry in range(rows.entry_offsets[i], rows.entry_offsets[i + 1]):
            column = action_columns[rows.sources[entry]]
            row[cursors[column]] = local_row
            x[cursors[column]] = rows.counts[entry]
            cursors[column] += one

    cost = np.empty(n_columns)
    cost[BASE] = exposure.base
    # An empty column may have no exposure either, and any positive cost keeps its weight at 0.
    cost[HABIT] = exposure.habit[target] if exposure.habit[target] > 0 else 1.0
    for column in range(FIRST_LINK, n_columns):
        cost[column] = exposure.session[source[column]] + eta
        action_columns[source[column]] = 0
    n = stop_row - first_row + PRIOR
    row_weights = np.ones(n_rows)
    row_weights[0] = (stop_row - first_row - (n_rows - 1)) + PRIOR
    column_weights = np.empty(n_columns)
    for column in range(n_columns):
        column_weights[column] = (
            n if column == BASE else float(offsets[column + 1] - offsets[column])
        )
    return Problem(offsets, row, x, cost, source, row_weights, column_weights, n)


@kernel
def create_initial_point(problem: Problem) -> Point:
    """Return the point at which every column has the same expected event count."""
    n_columns = len(problem.cost)
    n_rows = len(problem.row_weights)
    point = Point(np.empty(n_columns), np.empty(n_columns), np.empty(n_rows), np.empty(n_rows))
    for column in range(n_columns):
        point.w[column] = problem.n / (n_columns * problem.cost[column])
    return point


@inner_kernel
def update_rates(problem: Problem, rate: FloatArray, column: int, step: float) -> None:
    for entry in range(problem.offsets[column], problem.offsets[column + 1]):
        rate[problem.row[entry]] += step * problem.x[entry]


@kernel
def evaluate_point(problem: Problem, point: Point) -> float:
    """Recompute λ and g from w, and return the duality gap."""
    w, g, rate, inverse_rate = point
    for i in range(len(rate)):
        rate[i] = w[BASE]
    for column in range(HABIT, len(w)):
        if w[column] > 0:
            update_rates(problem, rate, column, w[column])
    for i in range(len(rate)):
        inverse_rate[i] = problem.row_weights[i] / rate[i]
    for column in range(len(w)):
        total = 0.0
        for entry in range(problem.offsets[column], problem.offsets[column + 1]):
            total += problem.x[entry] * inverse_rate[problem.row[entry]]
        g[column] = total
    return compute_duality_gap(problem.cost, problem.column_weights, w, g)


@kernel
def compute_duality_gap(
    cost: FloatArray, column_weights: FloatArray, w: FloatArray, g: FloatArray
) -> float:
    """Return an upper bound on the distance to the optimal objective.

    It is the smaller of the two bounds in docs/model.md. All arrays have shape (n_columns,).
    """
    n = column_weights[BASE]
    total_cost = 0.0
    max_ratio = 0.0
    column_bound = 0.0
    for column in range(len(w)):
        total_cost += cost[column] * w[column]
        max_ratio = max(max_ratio, g[column] / cost[column])
        column_bound += column_weights[column] * max(g[column] / cost[column] - 1, 0.0)
    slack = n * math.log(max_ratio)
    return max(
        total_cost
        - n
        + (min(slack, column_bound) if max_ratio < _COLUMN_BOUND_MAX_RATIO else slack),
        0.0,
    )


@kernel
def compute_objective(problem: Problem, w: FloatArray, rate: FloatArray) -> float:
    total = 0.0
    for column in range(len(w)):
        total += problem.cost[column] * w[column]
    for i in range(len(rate)):
        total -= problem.row_weights[i] * math.log(rate[i])
    return total
