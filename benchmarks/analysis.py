"""Time in Chromium until the heatmap renders, after applying a segment or reopening a log."""

import tempfile
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.common import choose_size, limit_cases, parse_logs_directory, print_table
from benchmarks.dashboard import start_server, time_heatmap_redraw, warm_server
from benchmarks.wide.logs import Shape, write_simulated_log
from lshp_core import Analysis
from lshp_core.views.common import name_resolution
from tests.browser.driver import BrowserClient, find_free_port, launch_chromium

SHAPES = {
    "simulated, 50 actions": Shape(choose_size(16_000, 200), 25, 50, 5),
    "simulated, 5,000 actions": Shape(16_000, 25, 5000, 5),
}


def time_segments(client: BrowserClient, path: Path) -> list[float]:
    """Time applying three new segments from the dialog while the backtest is running."""
    times = []
    for action in limit_cases(name_resolution.list_actions(Analysis(path))[:3]):
        client.page.get_by_role("button", name="New", exact=True).click()
        field = client.page.get_by_role("combobox", name="Any of the actions")
        field.fill(action)
        client.page.get_by_role("option", name=action, exact=True).first.click()
        client.page.get_by_role("dialog").get_by_text("%), with").wait_for()
        client.page.get_by_role("dialog").get_by_text("A new segment").click()
        save = client.page.get_by_role("button", name="Save and apply")
        times.append(time_heatmap_redraw(client, partial(save.click)))
    client.wait_until_idle().page.get_by_test_id("stSidebar").get_by_role(
        "button", name="Clear"
    ).click()
    client.wait_until_idle()
    return times


def main() -> None:
    directory = parse_logs_directory(__doc__)
    rows = {}
    with tempfile.TemporaryDirectory() as temp_directory, sync_playwright() as playwright:
        paths = {
            name: write_simulated_log(shape, Path(temp_directory) / f"{shape.actions}.csv")
            for name, shape in limit_cases(SHAPES.items())
        }
        paths |= {
            name: directory / f"{name}.csv.gz"
            for name in choose_size(["stepik_views", "foursquare_nyc", "online_retail"], [])
        }
        server = partial(start_server, env={"LSHP_DATA_DIR": temp_directory}, port=find_free_port())
        browser = launch_chromium(playwright)
        clients = {}
        with server() as (url, _):
            for name, path in paths.items():
                clients[name] = client = BrowserClient(browser, url).open_path().upload_files(path)
                times = time_segments(client, path)
                rows[name] = {
                    "events": f"{len(Analysis(path).log):,}",
                    "segment, slowest of 3, s": f"{max(times):.2f}",
                }
                client.page.goto("about:blank")
        with server() as (url, _):
            warm_server(browser, url)
            for name, client in clients.items():
                button = client.open_path().page.get_by_role("button", name="Open", exact=True)
                rows[name]["reopen, s"] = (
                    f"{time_heatmap_redraw(client, partial(button.click)):.2f}"
                )
                client.wait_until_idle().context.close()
    print_table("log", rows)


if __name__ == "__main__":
    main()
