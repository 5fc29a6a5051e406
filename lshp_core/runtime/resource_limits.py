"""The memory that this process may use, within any container's limits."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from lshp_core.runtime.errors import InputError

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_V1_FILES = ("memory.limit_in_bytes", "memory.usage_in_bytes", "memory.stat")
_CGROUP_V2_FILES = ("memory.max", "memory.current", "memory.stat")
_MIN_CHECKED_BYTES = 10**8


def get_available_memory() -> int:
    """Return the available bytes. The page cache counts as available, since it is reclaimable."""
    import psutil

    available = [psutil.virtual_memory().available]
    process = psutil.Process()
    for limit, used, *tokens in _iter_cgroup_limits():
        counts = dict(zip(tokens[::2], map(int, tokens[1::2]), strict=True))
        cached = sum(
            counts.get(f"total_{kind}_file", counts.get(f"{kind}_file", 0))
            for kind in ("active", "inactive")
        )
        available.append(int(limit) - int(used) + cached)
    if psutil.LINUX:
        usage = process.memory_info()
        for kind, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                available.append(limit - used)
    return max(min(available), 0)


def check_memory(required_bytes: float, operation: str, hint: str) -> None:
    """Raise `InputError` if `required_bytes` are not available.

    The process would otherwise be killed later, and in a container without any message.
    """
    if required_bytes > _MIN_CHECKED_BYTES and required_bytes > (free := get_available_memory()):
        raise InputError(
            f"{operation} needs at least {required_bytes / 1e9:,.1f} GB more of memory, and "
            f"{free / 1e9:,.1f} GB is free. {hint}"
        )


def _iter_cgroup_limits() -> Iterator[list[str]]:
    """Yield the tokens of the limit, usage and statistics files of each cgroup with a limit."""
    for line in (
        CGROUP_MEMBERSHIP_FILE.read_text().splitlines() if CGROUP_MEMBERSHIP_FILE.exists() else ()
    ):
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group_path = PurePosixPath(group.lstrip("/"))
        for directory in (
            CGROUP_ROOT / controllers / ancestor for ancestor in (group_path, *group_path.parents)
        ):
            with contextlib.suppress(OSError):  # a container mounts only its cgroup, as the root
                names = _CGROUP_V1_FILES if controllers else _CGROUP_V2_FILES
                tokens = " ".join((directory / name).read_text() for name in names).split()
                if tokens[0].isdigit():
                    yield tokens
