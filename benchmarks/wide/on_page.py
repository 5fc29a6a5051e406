"""Every page and its main controls in Chromium, with a new server for each log."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from playwright.sync_api import Locator, sync_playwright

from benchmarks.dashboard import start_server, warm_server
from benchmarks.meter import Cost, Meter, read_memory_mb
from benchmarks.wide.logs import Shape, get_labels_path
from tests.browser.driver import BrowserClient, launch_chromium

# Records when the script has run and the page shows either progress or its final content.
_RESPONSE_OBSERVER_JS = """() => {
    const has = selector => document.querySelector(selector), state = window.watch = {};
    new MutationObserver((_, observer) => {
        if (has('[data-test-script-state="running"]')) { state.ran = true; observer.disconnect(); }
    }).observe(document.body, {attributes: true, subtree: true});
    const poll = () => {
        const idle = has('[data-test-script-state="notRunning"]')
            && !has('[data-testid="stSkeleton"]');
        if (state.ran && (idle || has('.stProgress'))) state.answered = Date.now() / 1000;
        else if (window.watch === state) requestAnimationFrame(poll);
    };
    poll();
}"""
_IDLE_DELAY_SECONDS = 0.35  # the delay of `wait_until_idle` after the last change

# Performs any setup and returns the interaction to time, or None if the control is unavailable.
Step = Callable[[], Callable[[], object] | None]


def build_steps(client: BrowserClient, path: Path) -> dict[str, Step]:
    page = client.page

    def click_locator(target: Locator) -> Step:
        return lambda: target.first.click if target.count() and target.first.is_enabled() else None

    def open_page(title: str) -> Step:
        return click_locator(page.locator(".st-key-menu").get_by_role("link", name=title))

    def click_text(text: str) -> Step:
        return click_locator(page.get_by_test_id("stMain").get_by_text(text, exact=True))

    def select_option(label: str, option: str) -> Step:
        def open_dropdown() -> Callable[[], object] | None:
            field = page.get_by_role("combobox", name=label)
            if not (field.count() and field.first.is_enabled()):
                return None
            field.first.click()
            field.first.fill(option)
            (item := page.get_by_role("option", name=option).first).wait_for()
            return item.click

        return open_dropdown

    def move_slider(label: str) -> Step:
        return lambda: lambda: page.get_by_role("slider", name=label).last.press("ArrowRight")

    def upload_file(file: Path, label: str = "") -> Step:
        return lambda: lambda: client.find_uploader(label).set_input_files(file)

    def download_file(key: str) -> Step:
        return lambda: (
            (lambda: client.download_file(key)) if page.locator(f".st-key-{key}").count() else None
        )

    return {
        "upload, auto": upload_file(path),
        "Overview: goal": select_option("Goal", "page 10"),
        "Data": open_page("Data"),
        "Data: add labels": lambda: (
            client.click_text("Labels and names")
            and upload_file(get_labels_path(path), "Labels by")()
        ),
        "Fit": open_page("Fit"),
        "Influence": open_page("Influence"),
        "Influence: β": move_slider("effect lasts"),
        "Influence: view": click_text("Around one action"),
        "Influence: action": select_option("Action", "page 10"),
        "Influence: network": click_text("Network"),
        "Paths": open_page("Paths"),
        "Paths: flow": click_text("Flow"),
        "Paths: retention": click_text("Retention"),
        "Changes": open_page("Changes"),
        "Goal": open_page("Goal"),
        "Goal: credit": click_text("Attribution"),
        "Goal: about to": click_text("Likely to convert"),
        "Groups": open_page("Groups"),
        "Journeys": open_page("Journeys"),
        "Journeys: LSHP+": click_text("LSHP+"),
        "Forecast": open_page("Forecast"),
        "Forecast: everyone": click_text("Everyone"),
        "Forecast: download": download_file("forecasts-csv"),
        "Forecast: what if": click_text("What if"),
        "Compare": open_page("Compare"),
        "Compare: networks": click_locator(page.get_by_text("Add the neural networks")),
        "Compare: γ": select_option("History given", "50%"),
        "User map": open_page("User map"),
        "User map: colour": select_option("Colour by", "Activity"),
        "User map: AUC table": click_locator(page.get_by_role("button", name="Run", exact=True)),
        "Share": open_page("Share"),
        "Share: download report": download_file("share-html"),
        "Share: download slides": download_file("share-pptx"),
        "Share: download workbook": download_file("share-xlsx"),
        "Share: download .lshp": download_file("share-lshp"),
        "Overview": open_page("Overview"),
    }


def time_interaction(
    client: BrowserClient, interaction: Callable[[], object], meter: Meter, reruns: bool
) -> Cost:
    client.page.evaluate(_RESPONSE_OBSERVER_JS)
    meter.start = time.perf_counter()
    start = time.time()
    interaction()
    if not reruns:
        return meter.read()
    response_seconds = client.page.wait_for_function("window.watch.answered").json_value() - start
    client.wait_until_idle()
    cost = meter.read()
    return cost._replace(
        seconds=max(cost.seconds - _IDLE_DELAY_SECONDS, response_seconds),
        response_seconds=response_seconds,
    )


def measure_features(
    path: Path, _: Shape, is_selected: Callable[[str], object], timeout: float
) -> Iterator[tuple[str, Cost]]:
    """Yield each step's cost. Memory is growth since before the upload, as results are cached."""
    with start_server() as (url, _), sync_playwright() as playwright:
        server = next(child for child in psutil.Process().children() if "app.py" in child.cmdline())
        browser = launch_chromium(playwright)
        warm_server(browser, url, ("Fit", "Compare", "User map"))
        client = BrowserClient(browser, url).open_path()
        baseline_mb = read_memory_mb(server.pid, "VmRSS")
        client.page.set_default_timeout(1000 * timeout)
        for name, step in build_steps(client, path).items():
            if (is_selected(name) or name.startswith("upload")) and (interaction := step()):
                meter = Meter(server.pid)
                meter.baseline_mb = baseline_mb
                yield (
                    name,
                    time_interaction(client, interaction, meter, reruns="download" not in name),
                )
