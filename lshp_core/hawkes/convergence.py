"""The solvers' stopping rule and convergence history."""

from typing import NamedTuple

from lshp_core.runtime.jit import BoolArray, FloatArray, inner_kernel


class StoppingRule(NamedTuple):
    tolerance: float
    max_iterations: int
    cancelled: BoolArray
    open_gaps: FloatArray  # per iteration: the summed gaps of the targets that continued
    final_gaps: FloatArray  # per iteration: the summed gaps of the targets that stopped


@inner_kernel
def should_stop(stopping: StoppingRule, iteration: int, gap: float, n: float) -> bool:
    """Record `gap` and return whether to stop. The tolerance is per event, of which `n` exist."""
    stop = (
        gap <= stopping.tolerance * n
        or iteration >= stopping.max_iterations
        or stopping.cancelled[0]
    )
    if stop:
        stopping.final_gaps[iteration] += gap
    else:
        stopping.open_gaps[iteration] += gap
    return bool(stop)
