"""Running UMAP in a separate process.

Its first use on a machine compiles for a minute while holding numba's compiler lock, and its
parallel kernels would abort a server process if two threads called them concurrently.
"""

import contextlib
import multiprocessing
import os
import threading
import warnings
from concurrent.futures import Future
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import Any

import numba
import numpy as np
import psutil
from loky.backend import get_context

from lshp_core.runtime.jit import CACHE_DIRECTORY

_EPOCHS = 150
_request_lock = threading.Lock()
is_warm = threading.Event()


def submit_layout(
    vectors: Any, neighbours: Any, distances: Any, initial_layout: Any, seed: int
) -> Future[Any]:
    """Return a future of the 2-D layout of `vectors`, given their nearest neighbours."""
    future: Future[Any] = Future()

    def run_request() -> None:
        with _request_lock:
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(
                        _send_request((vectors, neighbours, distances, initial_layout, seed))
                    )
            except Exception as error:
                future.set_exception(error)

    # The thread and the process are daemons, because Python would join an executor's at exit.
    threading.Thread(target=run_request, daemon=True).start()
    return future


def _send_request(request: tuple[Any, ...]) -> Any:
    if not _get_worker()[0].is_alive():
        _get_worker.cache_clear()
    _, pipe = _get_worker()
    pipe.send(request)
    layout = pipe.recv()
    is_warm.set()
    return layout


@cache
def _get_worker() -> tuple[Any, Connection]:
    """Start the worker with loky, which unlike `multiprocessing` does not rerun `__main__`."""
    context = get_context("loky")
    parent_pipe, child_pipe = context.Pipe()
    environment = {
        "PYTHONSAFEPATH": "1",
        "NUMBA_NUM_THREADS": "1",
        "NUMBA_CACHE_DIR": str(CACHE_DIRECTORY / "umap"),
    }
    process = context.Process(
        target=_serve_requests, args=(child_pipe, os.getpid()), daemon=True, env=environment
    )
    # A daemonic pool worker may not start children, to avoid orphans. This child exits with its
    # parent, so the flag is cleared temporarily.
    current_process = multiprocessing.current_process()
    is_daemon = current_process.daemon
    current_process.daemon = False
    try:
        process.start()
    finally:
        current_process.daemon = is_daemon
    child_pipe.close()
    return process, parent_pipe


def _watch_parent(parent_pid: int) -> None:
    """Exit when `parent_pid` exits. A compiling worker would not notice its pipe closing."""
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(parent_pid).wait()
    os._exit(0)


def _serve_requests(pipe: Connection, parent_pid: int) -> None:
    warnings.simplefilter("ignore")
    # Nothing is forked. Other start methods would report UMAP's locks as leaked at exit.
    multiprocessing.set_start_method("fork" if hasattr(os, "fork") else None, force=True)
    if hasattr(os, "nice"):
        os.nice(15)
    threading.Thread(target=_watch_parent, args=(parent_pid,), daemon=True).start()
    # UMAP caches few of its compiled functions, and would recompile the others at every start.
    # In this process `CACHE_DIRECTORY` is UMAP's cache directory, which may not exist yet.
    if os.access(CACHE_DIRECTORY.parent, os.W_OK):
        numba.njit = partial(numba.njit, cache=True)
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
        from umap import UMAP

        while True:
            vectors, neighbours, distances, initial_layout, seed = pipe.recv()
            model = UMAP(
                neighbours.shape[1],
                n_epochs=_EPOCHS,
                init=initial_layout,
                random_state=seed,
                precomputed_knn=(neighbours, distances),
                force_approximation_algorithm=True,
            )
            pipe.send(np.float32(model.fit_transform(vectors)))
