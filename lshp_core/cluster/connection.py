"""Connecting to a Dask scheduler, or starting a local one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from lshp_core.runtime.errors import InputError

LOCAL = "local"


def start_local_cluster(**options: Any) -> Any:
    """Start single-threaded workers on loopback. Dask's default serves HTTP on all interfaces."""
    from distributed import LocalCluster

    return LocalCluster(
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    )


@contextmanager
def connect_client(address: str) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`, or of a new local cluster for `LOCAL`."""
    if not find_spec("distributed"):
        raise InputError(
            "A cluster, or a log too large for this machine's memory, needs Dask. "
            'In a clone of LSHP, run: pip install ".[cluster]"'
        )
    from distributed import Client, KilledWorker

    with ExitStack() as stack:
        target = stack.enter_context(start_local_cluster()) if address == LOCAL else address
        try:
            client = stack.enter_context(Client(target, timeout=10))
        except OSError, ValueError:
            raise InputError(f"No Dask scheduler answers at {address}.") from None
        try:
            yield client
        except KilledWorker:
            raise InputError(
                "One task killed every worker that tried it, most likely for want of memory. Give "
                "the workers more, or write the log as Parquet in row groups of a million or fewer."
            ) from None
