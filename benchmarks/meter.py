"""Elapsed time and peak memory of a process. It reads /proc, so it needs Linux."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

LSHP = [sys.executable, "-c", "from lshp_app.cli.main import main; main()"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    note: str = ""  # the outcome, if it did not complete
    response_seconds: float | None = None  # until a page showed its result or progress


def read_memory_mb(pid: int, field: str = "VmHWM") -> float:
    match = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) * 1024 / 1e6 if match else 0.0


class Meter:
    """Measures the time and a process's peak memory growth since construction."""

    def __init__(self, pid: int) -> None:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
        self.pid = pid
        self.baseline_mb = read_memory_mb(pid, "VmRSS")
        self.start = time.perf_counter()

    def read(self, note: str = "") -> Cost:
        seconds = time.perf_counter() - self.start
        return Cost(seconds, max(read_memory_mb(self.pid) - self.baseline_mb, 0.0), note)


def run_lshp(*arguments: object, timeout: float = 3600) -> tuple[Cost, str]:
    """Run an `lshp` command; return its cost, including start-up, and its standard output."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        peak = 0.0
        process = subprocess.Popen([*LSHP, *map(str, arguments)], stdout=stdout, stderr=stderr)
        # Poll, because the peak RSS that wait4 reports is inherited from the parent.
        while process.poll() is None and time.perf_counter() - start < timeout:
            peak = max(peak, read_memory_mb(process.pid))
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        exit_code = process.returncode
        process.kill()
        process.wait()
        stdout.seek(0)
        stderr.seek(0)
        last_line = "".join(stderr.read().strip().splitlines()[-1:])
        outcome = "refused" if last_line.startswith("Error:") else "FAILED"
        note = "STOPPED" if exit_code is None else f"{outcome}: {last_line}" if exit_code else ""
        return Cost(seconds, peak, note), stdout.read()
