"""Limits on the internal thread pools of BLAS and OpenMP."""

import threading
from contextlib import AbstractContextManager, ContextDecorator
from functools import cache, cached_property

from threadpoolctl import ThreadpoolController


class _SingleThreadedBlas(ContextDecorator):
    """Limit BLAS to one thread: the matrices are small, and the thread pool uses all cores.

    The limit is process-wide, so the first entry sets it and the last exit restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_count = 0

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._active_count:
                self._limit = self._controller.limit(limits=1)
            self._active_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._active_count -= 1
            if not self._active_count:
                self._limit.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()


def limit_openmp_threads() -> AbstractContextManager[object]:
    """Limit scikit-learn's OpenMP to one thread, in the calling thread.

    OpenMP threads spin-wait, which is slow on a busy server.
    """
    return _get_openmp_controller().limit(limits=1)


@cache
def _get_openmp_controller() -> ThreadpoolController:
    """Return a controller for OpenMP only, since leaving a limit restores all its libraries."""
    return ThreadpoolController().select(user_api="openmp")
