"""Derivative-free maximisation of an expensive, roughly unimodal score of positive variables."""

import math
from collections.abc import Callable
from typing import NamedTuple

SearchPoint = dict[str, float]

# The minimum distance between evaluated points, on the log scale.
_RESOLUTION = math.log(1.03)


class Axis(NamedTuple):
    start: float
    minimum: float
    maximum: float


def run_coordinate_search(
    score: Callable[[SearchPoint], float],
    axes: dict[str, Axis],
    min_improvement: float = 0.0,
    factors: tuple[float, ...] = (3.0, 1.6, 1.2, 1.2, 1.2),
    refine: bool = True,
) -> SearchPoint:
    """Search one axis at a time on a log scale, with one round per step size in `factors`.

    A move must gain more than `min_improvement`, so a variable without effect stays at its start.
    `refine` adds a parabolic interpolation step, which suits a smooth `score`.
    """
    best = {name: min(max(axis.start, axis.minimum), axis.maximum) for name, axis in axes.items()}
    best_score = score(best)
    for factor in factors:
        previous = best
        for name, axis in axes.items():
            best, best_score = _search_axis(
                score, best, best_score, name, axis, factor, min_improvement, refine
            )
        if factor == factors[-1] and best == previous:
            break
    return best


def _search_axis(
    score: Callable[[SearchPoint], float],
    start: SearchPoint,
    start_score: float,
    name: str,
    axis: Axis,
    factor: float,
    min_improvement: float,
    refine: bool,
) -> tuple[SearchPoint, float]:
    current = origin = math.log(start[name])
    scores = {current: start_score}

    def try_position(position: float) -> bool:
        nonlocal current
        position = min(max(position, math.log(axis.minimum)), math.log(axis.maximum))
        if any(abs(position - point) < _RESOLUTION for point in scores):
            return False
        scores[position] = score(start | {name: math.exp(position)})
        if scores[position] <= scores[current] + min_improvement:
            return False
        current = position
        return True

    for step in (math.log(factor), -math.log(factor)):
        while try_position(current + step):
            pass
    lower = max((point for point in scores if point < current), default=None)
    upper = min((point for point in scores if point > current), default=None)
    if refine and lower is not None and upper is not None:
        left_slope = (scores[current] - scores[lower]) / (current - lower)
        right_slope = (scores[current] - scores[upper]) / (upper - current)
        if min(left_slope, right_slope) > 0:  # try the vertex of the parabola
            try_position(
                (lower + current) / 2
                + (upper - lower) / 2 * left_slope / (left_slope + right_slope)
            )
    return start if current == origin else start | {name: math.exp(current)}, scores[current]
