"""Gathering and counting with 32-bit indices, which NumPy would first copy to 64 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lshp_core.runtime.jit import IntArray, kernel, run_in_parallel, split_into_slices


def gather_values(values: NDArray[Any], indices: IntArray) -> NDArray[Any]:
    """Return `values[indices]`, computed in parallel."""
    out = np.empty(len(indices), values.dtype)
    run_in_parallel(
        lambda part: _fill_gathered(values, indices[part], out[part]), split_into_slices(len(out))
    )
    return out


@kernel
def _fill_gathered(values: IntArray, indices: IntArray, out: IntArray) -> None:
    for i, index in enumerate(indices):
        out[i] = values[index]


@kernel
def count_codes(codes: IntArray, n_codes: int) -> IntArray:
    counts = np.zeros(n_codes, np.int64)
    for code in codes:
        counts[code] += 1
    return counts
