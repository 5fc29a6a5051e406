"""Tests of each dashboard launcher, and of the wheel."""

import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from browser.driver import ROOT, STREAMLIT_COMMAND, BrowserClient, run_server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel_directory(tmp_path_factory):
    """The wheel, extracted outside the checkout."""
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory],
        cwd=ROOT,
        check=True,
    )
    zipfile.ZipFile(next(directory.glob("*.whl"))).extractall(directory / "site")
    return directory / "site"


def test_wheel_has_two_top_level_packages(wheel_directory):
    assert {path.name for path in wheel_directory.iterdir() if "dist-info" not in path.name} == {
        "lshp_app",
        "lshp_core",
    }
    assert (wheel_directory / "lshp_core" / "py.typed").exists()


@pytest.mark.parametrize("launcher", ["streamlit run", "lshp app"])
def test_server_handles_initial_deep_link_and_binds_only_loopback(
    chromium, wheel_directory, tmp_path, launcher
):
    entry_point = "import lshp_app.cli.main as cli; print(cli.__file__, flush=True); cli.main()"
    options = {"command": STREAMLIT_COMMAND}
    if launcher == "lshp app":
        command = [sys.executable, "-c", entry_point, "app", "--no-browser", "--port"]
        options = {"command": command, "cwd": tmp_path, "env": {"PYTHONPATH": str(wheel_directory)}}
    with run_server(**options) as (url, read_output):
        client = BrowserClient(chromium, url).open_path("influence")
        assert len(client.click_button("Phone shop").get_tick_labels("heatmap", "y")) == 20
        assert client.page.get_by_role("button", name="Deploy").count() == 0
        assert client.external_requests == []
        assert (str(wheel_directory) in read_output()) == (launcher == "lshp app")
        # Another loopback address reaches only a server that listens on every interface.
        with pytest.raises(OSError):
            socket.create_connection(("127.0.0.2", int(url.rpartition(":")[2])), timeout=2)
        client.context.close()


def test_app_command_opens_file_argument(chromium):
    log = Path(__file__).parents[1] / "reading" / "exports" / "ambiguous_dates.csv"
    entry_point = [sys.executable, "-c", "from lshp_app.cli.main import main; main()"]
    with run_server(
        [*entry_point, "app", log, "--time-format", "month-first", "--no-browser", "--port"]
    ) as (url, _):
        client = BrowserClient(chromium, url).open_path("data")
        assert "From 3 January 2024" in client.text
        client.context.close()
