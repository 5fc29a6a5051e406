"""Compilation of numba kernels, and their parallel execution."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import loky
import numba
import numpy as np
import platformdirs

# numba and scipy.special each import a different submodule of this package first. If two threads do
# so at once, their import locks deadlock, so the package is imported before any thread starts.
import scipy.linalg  # noqa: F401
from numba.extending import is_jitted
from numpy.typing import NDArray

from lshp_core.runtime.numba_internals import WITHOUT_RUNTIME, enable_cache
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.runtime.thread_limits import single_threaded_blas

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]

CPU_COUNT: int = loky.cpu_count()  # within any affinity mask and container quota
COMPILING_MESSAGE = "Compiling the numerical code for this computer. Only the first start waits."

# All fastmath flags except nnan and ninf, which assume that no value is NaN or infinite.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}
CACHE_DIRECTORY = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("lshp"))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` to release the GIL, and cache its machine code on disk.

    Kernels must not use numba's parallel mode: concurrent callers abort the process under its
    default threading layer. Use `run_in_parallel` instead.
    """
    return _compile_kernel(function)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an inlined kernel without reference counting. `function` must not allocate."""
    return _compile_kernel(function, forceinline=True, **WITHOUT_RUNTIME)


def _compile_kernel[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    compiled = numba.njit(nogil=True, fastmath=_FASTMATH, error_model="numpy", **options)(function)
    if is_jitted(compiled):  # under NUMBA_DISABLE_JIT=1 it stays plain Python
        enable_cache(compiled, CACHE_DIRECTORY)
    return cast(Function, compiled)


def split_by_work(
    cumulative_work: IntArray, work_per_range: int = 50_000, max_ranges: int = 32
) -> list[range]:
    """Split n items into ranges of about equal work. `cumulative_work` has shape (n + 1,).

    The boundaries do not depend on the CPU count, so sums over the ranges are reproducible.
    """
    total = int(cumulative_work[-1])
    # A power of two divides evenly among 2, 4 or 8 cores.
    n_ranges = min(2 ** (total // work_per_range).bit_length(), max_ranges)
    thresholds = np.linspace(0, total, n_ranges + 1)[1:-1]
    boundaries = {
        0,
        *np.searchsorted(cumulative_work, thresholds).tolist(),
        len(cumulative_work) - 1,
    }
    return [range(start, stop) for start, stop in pairwise(sorted(boundaries))]


def split_into_slices(length: int, size: int = 2**19) -> list[slice]:
    return [slice(first, first + size) for first in range(0, length, size)]


def run_in_parallel[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    progress: Progress = ignore_progress,
    message: str = "",
    stop_flag: BoolArray | None = None,
    threads: int | None = None,
) -> list[Result]:
    """Apply `function` to `tasks` in a thread pool, and return the results in order.

    `stop_flag[0]` is set on exit, so that long-running kernels can detect a cancellation.
    """
    progress(0.0, message)
    pool = ThreadPoolExecutor(threads or CPU_COUNT)
    try:
        with single_threaded_blas:
            futures = [pool.submit(function, task) for task in tasks]
            while pending := wait(futures, timeout=0.05).not_done:
                progress(1 - len(pending) / len(futures), message)
        return [future.result() for future in futures]
    finally:
        if stop_flag is not None:
            stop_flag[0] = True
        pool.shutdown(wait=False, cancel_futures=True)
