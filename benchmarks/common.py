"""Helpers shared by the benchmarks."""

import argparse
import os
import platform
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from lshp_core import EventLog, read_log
from lshp_core.runtime.jit import CPU_COUNT

# Set by test_smoke.py, which checks that every benchmark still runs: at a tiny size, without peers.
IS_SMOKE_RUN = bool(os.environ.get("LSHP_SMOKE_RUN"))
if IS_SMOKE_RUN:
    from pytest import MonkeyPatch

    from tests.brief_training import shorten_training

    shorten_training(MonkeyPatch())


def choose_size[Value](full: Value, smoke: Value) -> Value:
    return smoke if IS_SMOKE_RUN else full


def limit_cases[Case](cases: Iterable[Case]) -> list[Case]:
    """Return all of `cases`, or in a smoke run only the first."""
    return list(cases)[: choose_size(None, 1)]


LOGS = limit_cases(
    [
        "stepik_views",
        "stepik_first2days",
        "deskdrop",
        "foursquare_nyc",
        "moodle_edify",
        "online_retail",
    ]
)
SPLITS = limit_cases(
    ["stepik_views", "stepik_first2days", "deskdrop", "moodle_edify", "foursquare_nyc"]
)


def read_split(directory: Path, name: str) -> tuple[EventLog, EventLog]:
    train, test = (
        read_log(directory / "splits" / f"{name}.{side}.csv.gz") for side in ("train", "test")
    )
    return train, test


def print_table(title: str, rows: dict[str, dict[str, str]]) -> None:
    """Print `rows`, a mapping of row name to column name to cell text, as a Markdown table."""
    columns = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells.get(column, '') for column in columns)} |", flush=True)


def parse_logs_directory(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "folder", type=Path, help="holds the public logs that docs/performance.md lists"
    )
    directory: Path = parser.parse_args().folder
    print_machine_info()
    return directory


def print_machine_info() -> None:
    print(f"{CPU_COUNT} cores, {platform.machine()}, Python {platform.python_version()}")


def measure_best_time[Result](runs: int, function: Callable[[], Result]) -> tuple[float, Result]:
    """Call `function` `runs` times; return the shortest time in seconds and the last result."""
    times = []
    for _ in range(choose_size(runs, 1)):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result
