"""User-facing latencies against another checkout of LSHP, such as the last release."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.common import (
    IS_SMOKE_RUN,
    limit_cases,
    measure_best_time,
    print_machine_info,
    print_table,
)
from benchmarks.dashboard import start_server
from benchmarks.meter import LSHP
from benchmarks.wide.logs import SHAPES, write_simulated_log
from tests.browser.driver import BrowserClient, launch_chromium

ROOT = Path(__file__).parents[1]
_FAST_MODELS = [
    "globalpop",
    "seqpop",
    "recent",
    "fot",
    "lshp+",
    "sr",
    "lshp",
    "sessionhp",
    "sparsehp",
    "standardhp",
    "vstan",
]
_TRAIN_PLUS = "lshp.LSHPPlus().fit(log)"
# For each title: the log shape, the setup expression, the measured one, and the `Cost` index.
CALLS = {
    "the quick models' comparison, s": (
        "usual",
        "None",
        f"lshp.compare(log, models={_FAST_MODELS})",
        0,
    ),
    "a million users' forecasts, s": ("passers-by", _TRAIN_PLUS, "prepared.predict(log)", 0),
    "training LSHP+ on 100,000 actions, MB": ("catalogue×10", "None", _TRAIN_PLUS, 1),
}
_SCRIPT = """
import json, os, lshp_core as lshp
from benchmarks.meter import Meter
for path in {paths}:
    log = lshp.read_log(path)
    prepared, meter = {prepared}, Meter(os.getpid())
    {measured}
print(json.dumps(meter.read()))
"""


def run_in_checkout(command: list[str], checkout: Path) -> str:
    """Run `command` with bytecode caching, as in an installed package, and return its output."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run(
        command, cwd=checkout, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def time_compare_page(checkout: Path, warmup_path: str, path: str) -> float:
    """Time from the click on Compare until every fast model is shown, on a warm server."""
    with start_server(cwd=checkout) as (url, _), sync_playwright() as playwright:
        for log_path in limit_cases([warmup_path, path]):
            client = (
                BrowserClient(launch_chromium(playwright), url).open_path().upload_files(log_path)
            )
            start = time.perf_counter()
            client.page.get_by_role("link", name="Compare").first.click()
            client.page.get_by_text("Settings and time taken").wait_for()
            seconds = client.wait_until_idle() and time.perf_counter() - start
            if not IS_SMOKE_RUN:  # so that UMAP is not compiling during the next measurement
                client.open_page("User map").page.get_by_text("UMAP of").wait_for()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="whose own requirements must be installed too")
    checkouts = dict(limit_cases([("this", ROOT), ("that", parser.parse_args().checkout)]))
    print_machine_info()
    rows: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as directory:
        small_path = str(write_simulated_log(SHAPES["small"], Path(directory) / "small.csv"))
        for command in ("inspect", "fit"):
            rows[f"`lshp {command}` on 5,000 events, s"] = {
                name: measure_best_time(
                    8, partial(run_in_checkout, [*LSHP, command, small_path], checkout)
                )[0]
                for name, checkout in checkouts.items()
            }
        default_path = str(write_simulated_log(SHAPES["usual"], Path(directory) / "usual.csv"))
        rows["the quick models in the page, s"] = {
            name: time_compare_page(checkout, small_path, default_path)
            for name, checkout in checkouts.items()
        }
        for title, (shape, prepared, measured, field) in CALLS.items():
            paths = [
                small_path,
                str(write_simulated_log(SHAPES[shape], Path(directory) / "log.csv")),
            ]
            script = _SCRIPT.format(paths=paths, prepared=prepared, measured=measured)
            rows[title] = {
                name: json.loads(run_in_checkout([sys.executable, "-c", script], checkout))[field]
                for name, checkout in checkouts.items()
            }
    print_table(
        "",
        {
            title: {name: f"{cost:,.2f}" for name, cost in costs.items()}
            | {"this over that": f"{costs['this'] / costs.get('that', math.nan):.2f}"}
            for title, costs in rows.items()
        },
    )


if __name__ == "__main__":
    main()
