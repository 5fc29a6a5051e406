"""Periodic cleanup that bounds the server's memory and disk usage."""

import ctypes
import gc
import logging
import os
import sys
import time
from itertools import count

import pyarrow as pa

from lshp_app.server.workspace_registry import get_registry

_INTERVAL_SECONDS = 30
_ITERATIONS_PER_HOUR = 120


def run_cleanup_loop() -> None:
    idle_seconds = 60 * float(os.environ.get("LSHP_IDLE_MINUTES", 5))
    for iteration in count():
        time.sleep(_INTERVAL_SECONDS if iteration else 0)
        try:
            get_registry().unload_unwatched_workspaces(idle_seconds)
            if iteration % _ITERATIONS_PER_HOUR == 0:
                get_registry().store.remove_expired()
            if iteration:
                _release_free_memory()
        except Exception:
            logging.getLogger(__name__).exception("Periodic cleanup failed")


def _release_free_memory() -> None:
    """Return the freed memory that the Arrow and glibc allocators retain to the OS."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
