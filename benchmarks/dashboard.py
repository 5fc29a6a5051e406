"""Time in Chromium until the heatmap renders, after uploading a public log or changing β."""

import time
from collections.abc import Sequence
from functools import partial

from playwright.sync_api import Browser, sync_playwright

from benchmarks.common import (
    IS_SMOKE_RUN,
    LOGS,
    choose_size,
    measure_best_time,
    parse_logs_directory,
)
from lshp_core import LSHP, read_log
from tests.browser.driver import (
    FAST_STREAMLIT_COMMAND,
    STREAMLIT_COMMAND,
    BrowserClient,
    launch_chromium,
    run_server,
)

start_server = partial(run_server, choose_size(STREAMLIT_COMMAND, FAST_STREAMLIT_COMMAND))

_HEATMAP_VALUES_JS = (
    "JSON.stringify(document.querySelector('.st-key-heatmap "
    ".js-plotly-plot')?._fullData?.map(layer => layer.z) ?? null)"
)


def time_heatmap_redraw(client: BrowserClient, interaction: partial[None]) -> float:
    before = client.page.evaluate(_HEATMAP_VALUES_JS)
    start = time.perf_counter()
    interaction()
    client.page.wait_for_function(
        f"before => ![before, 'null'].includes({_HEATMAP_VALUES_JS})", arg=before, polling=20
    )
    seconds = time.perf_counter() - start
    client.page.wait_for_timeout(700)  # so that the next change overlaps the background work
    return seconds


def warm_server(browser: Browser, url: str, pages: Sequence[str] = ("User map",)) -> None:
    """Open a sample and visit `pages`, so that their kernels are loaded before any timing."""
    if IS_SMOKE_RUN:
        return
    client = BrowserClient(browser, url).open_path().click_button("Phone shop")
    for page in pages:
        client.open_page(page)
    client.context.close()


def main() -> None:
    directory = parse_logs_directory(__doc__)
    with start_server() as (url, _), sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        warm_server(browser, url)
        client = BrowserClient(browser, url).open_path()
        seconds = time_heatmap_redraw(
            client, partial(client.page.get_by_role("button", name="Phone shop").click)
        )
        start = time.perf_counter()
        client.page.get_by_role("link", name="User map").click()
        client.page.get_by_text("UMAP of").wait_for()
        print(
            f"Phone shop: findings {seconds:.2f} s, then its map "
            f"{time.perf_counter() - start:.1f} s"
        )
        client.wait_until_idle().context.close()
        for name in LOGS:
            path = directory / f"{name}.csv.gz"
            client = BrowserClient(browser, url).open_path()
            upload_seconds = time_heatmap_redraw(
                client, partial(client.page.locator("input[type=file]").set_input_files, path)
            )
            slider = client.open_page("Influence").page.get_by_role("slider", name="effect lasts")
            change_seconds = max(
                time_heatmap_redraw(client, partial(slider.press, "ArrowRight")) for _ in range(3)
            )
            client.wait_until_idle().context.close()
            auto_seconds = measure_best_time(2, partial(LSHP().fit, read_log(path)))[0]
            print(
                f"{name:18} auto {auto_seconds:.2f} s, upload to heatmap {upload_seconds:.2f} s, "
                f"slowest of 3 changes of β {change_seconds:.2f} s"
            )


if __name__ == "__main__":
    main()
