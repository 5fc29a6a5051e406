"""Helpers that start a dashboard on loopback and drive it in Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

ROOT = Path(__file__).resolve().parents[2]
SERVER_ARGUMENTS = ["run", "app.py", "--server.headless=true", "--server.port"]
STREAMLIT_COMMAND = [sys.executable, "-m", "streamlit", *SERVER_ARGUMENTS]
# The same server with small training budgets, and with no warm-up.
FAST_STREAMLIT_COMMAND = [
    sys.executable,
    str(ROOT / "tests" / "brief_training.py"),
    *SERVER_ARGUMENTS,
]
# The first run on a machine compiles the kernels.
TIMEOUT_MS = int(os.environ.get("BROWSER_TIMEOUT_MS", 180_000))

expect.set_options(timeout=TIMEOUT_MS)


def find_chromium():
    names = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
    names = [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else names
    return next(filter(None, map(shutil.which, names)), None)


def launch_chromium(playwright):
    """Launch Chromium with name resolution restricted to loopback."""
    arguments = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    ]
    return playwright.chromium.launch(executable_path=find_chromium(), args=arguments)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def run_server(command=STREAMLIT_COMMAND, cwd=ROOT, env=None, port=None):
    """Run `command` with the port as its last argument, and kill it on exit.

    Yields the server's URL and a function that reads its output.
    """
    port = port or find_free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as directory, (Path(directory) / "log").open("w") as log:
        read_output = (Path(directory) / "log").read_text
        server = subprocess.Popen(
            [*command, str(port)],
            cwd=cwd,
            env=os.environ | {"LSHP_DATA_DIR": directory} | (env or {}),
            stdout=log,
            stderr=log,
        )
        try:
            direct_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(600):
                try:
                    direct_opener.open(f"{url}/_stcore/health", timeout=5).close()
                    break
                except OSError:
                    assert server.poll() is None, read_output()
                    time.sleep(0.1)
            yield url, read_output
        finally:
            server.kill()
            server.wait()


class BrowserClient:
    """An isolated browser context that records requests outside `url` in `external_requests`."""

    def __init__(self, browser, url, width=1440, height=900, scheme="light", **options):
        self.url = url
        self.external_requests = []
        self.context = browser.new_context(
            viewport={"width": width, "height": height}, color_scheme=scheme, **options
        )
        self.context.on("request", self._record_request)
        self.page = self.context.new_page()
        self.page.set_default_timeout(TIMEOUT_MS)

    def _record_request(self, request):
        if not request.url.removeprefix("blob:").startswith((self.url + "/", "data:")):
            self.external_requests.append(request.url)

    def reset_state(self):
        """Clear cookies, local storage and extra tabs, but retain the HTTP cache."""
        self.page, *other_pages = self.context.pages
        for page in other_pages:
            page.close()
        self.page.evaluate("localStorage.clear()")
        self.page.goto("about:blank")
        self.context.clear_cookies()

    def open_path(self, path=""):
        self.page.goto(f"{self.url}/{path}")
        self.page.locator("h1").first.wait_for()
        return self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until the script has stopped and nothing on the page is stale or loading."""
        self.page.evaluate("window.idleSince = null")
        self.page.wait_for_function(
            """() => {
                const has = selector => document.querySelector(selector);
                const busy = !has('[data-test-script-state="notRunning"]')
                    || has('[data-stale="true"], [data-testid="stSkeleton"], .stProgress');
                window.idleSince = busy ? null : window.idleSince ?? performance.now();
                return !busy && performance.now() - window.idleSince > 350;
            }""",
            polling=50,
        )
        assert self.page.get_by_test_id("stException").count() == 0
        return self

    def open_page(self, title):
        self.page.locator(".st-key-menu").get_by_role("link", name=title).click()
        self.page.get_by_role("heading", name=title, exact=True).first.wait_for()
        return self.wait_until_idle()

    def find_uploader(self, label=""):
        uploader = self.page.get_by_test_id("stFileUploader").filter(has_text=label)
        return uploader.locator("input[type=file]").first

    def upload_files(self, *paths, label=""):
        uploader = self.find_uploader(label)
        if not uploader.count():
            self.page.get_by_text("Open another log").click()
        with self.page.expect_response(lambda response: "upload_file" in response.url):
            uploader.set_input_files(paths)
        return self.wait_until_idle()

    def click_button(self, name):
        self.page.get_by_role("button", name=name).first.click()
        return self.wait_until_idle()

    def click_text(self, text):
        """Click a toggle, an option or an expander by its text."""
        self.page.get_by_text(text, exact=True).first.click()
        return self.wait_until_idle()

    def fill_input(self, label, value):
        field = self.page.locator(f'input[aria-label="{label}"]').first
        field.fill(str(value))
        field.press("Enter")
        return self.wait_until_idle()

    def select_option(self, label, option):
        field = self.page.get_by_role("combobox", name=label).first
        field.click()
        field.fill(option)
        self.page.get_by_role("option", name=option).first.click()
        self.page.evaluate("document.activeElement.blur()")
        return self.wait_until_idle()

    @property
    def text(self):
        return self.page.get_by_test_id("stMain").inner_text()

    def find_chart(self, key):
        return self.page.locator(f'[class*="st-key-{key}"] .js-plotly-plot').first

    def get_traces(self, key):
        """Return the name, x, y and z of each rendered trace of the chart `key`."""
        return self.find_chart(key).evaluate(
            """chart => chart._fullData.map(trace => ({
                name: trace.name, x: Array.from(trace.x ?? []), y: Array.from(trace.y ?? []),
                z: Array.from(trace.z ?? [], row => Array.from(row)),
            }))"""
        )

    def get_tick_labels(self, key, axis):
        return self.find_chart(key).locator(f".{axis}tick text").all_text_contents()

    def download_file(self, key):
        with self.page.expect_download() as download:
            self.page.locator(f".st-key-{key} button").first.click()
        return Path(download.value.path()).read_bytes()

    def save_screenshot(self, path):
        """Capture the full page, enlarging the viewport since Streamlit scrolls inside it."""
        size = self.page.viewport_size
        height = self.page.get_by_test_id("stMainBlockContainer").evaluate(
            "main => main.scrollHeight"
        )
        self.page.set_viewport_size({"width": size["width"], "height": max(height, size["height"])})
        self.wait_until_idle()
        self.page.screenshot(path=path)
        self.page.set_viewport_size(size)
