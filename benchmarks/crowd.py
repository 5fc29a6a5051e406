"""Eight concurrent Chromium clients that upload, refit, navigate and close their tabs."""

import argparse
import random
import re
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pandas as pd
import psutil
from playwright.sync_api import sync_playwright

from benchmarks.common import choose_size, limit_cases, print_machine_info
from benchmarks.dashboard import start_server, warm_server
from benchmarks.meter import read_memory_mb
from benchmarks.wide.logs import Shape, write_simulated_log
from tests.browser.driver import BrowserClient, launch_chromium

N_CLIENTS = choose_size(8, 1)
# A client stays on a page until its background work has finished.
_TIMEOUT_MS = 400_000
PAGES = ("Overview", "Influence", "Journeys", "Paths", "Goal", "Changes", "Data", "Fit", "Forecast")


def write_log(directory: Path, number: int) -> Path:
    """Write a log whose file name, users and actions all contain a marker for client `number`."""
    path = write_simulated_log(
        Shape(choose_size(1000, 100) + 400 * number, 25, 50, 5), directory / f"mark{number}x.csv"
    )
    frame = pd.read_csv(path)
    frame[["user", "action"]] = f"mark{number}x " + frame[["user", "action"]]
    frame.to_csv(path, index=False)
    return path


def check_isolation(client: BrowserClient, path: Path) -> None:
    text = client.page.locator("body").inner_text()
    assert set(re.findall(r"mark\dx", text)) == {path.stem}, text
    assert "went wrong" not in text, text


def run_client(url: str, path: Path, deadline: float) -> list[tuple[str, float]]:
    """Run until `deadline`; return each step's name and seconds, including its background work."""
    rng = random.Random(path.stem)
    steps = []

    @contextmanager
    def time_step(name: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        check_isolation(client.wait_until_idle(), path)
        steps.append((name, time.monotonic() - start))

    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        while time.monotonic() < deadline:
            client = BrowserClient(browser, url, 1280, 720)
            client.page.set_default_timeout(_TIMEOUT_MS)
            client.open_path()
            with time_step("upload"):
                client.upload_files(path).page.get_by_text(f"{path.name} holds").wait_for()
            for page in rng.sample(PAGES, 2):
                with time_step(page):
                    client.open_page(page)
            slider = client.open_page("Influence").page.get_by_role("slider", name="effect lasts")
            with time_step("refit"):
                slider.press("ArrowRight")
            client.page.get_by_role("link", name=rng.choice(["Compare", "User map"])).click()
            client.page.wait_for_timeout(rng.uniform(500, 4000))
            client.context.close()
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=choose_size(10, 0.05))
    minutes = parser.parse_args().minutes
    print_machine_info()
    # Use separate cores: Chromium raises its priority and leaves the server a tenth of the CPU.
    process = psutil.Process()
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[::2])
    with tempfile.TemporaryDirectory() as directory, start_server() as (url, output):
        process.cpu_affinity(cores[1::2])
        server = next(child for child in process.children() if "app.py" in child.cmdline())
        paths = [write_log(Path(directory), number) for number in range(N_CLIENTS)]
        with sync_playwright() as playwright:
            warm_server(launch_chromium(playwright), url, (*PAGES[1:], "Compare", "User map"))
        baseline_mb = read_memory_mb(server.pid, "VmRSS")
        deadline = time.monotonic() + 60 * minutes
        with ThreadPoolExecutor(N_CLIENTS) as pool:
            steps = chain.from_iterable(
                pool.map(lambda path: run_client(url, path, deadline), paths)
            )
            seconds = pd.DataFrame(steps, columns=["step", "seconds"]).groupby("step")["seconds"]
        print(seconds.agg(["count", "median", "max"]).round())
        assert "Traceback" not in output(), output()
        print(
            f"MB: {baseline_mb:,.0f} after one visitor, {read_memory_mb(server.pid):,.0f} at most",
            flush=True,
        )
        for minute in limit_cases(range(7)):
            print(f"{read_memory_mb(server.pid, 'VmRSS'):,.0f} after {minute} min", flush=True)
            time.sleep(choose_size(60, 0))


if __name__ == "__main__":
    main()
