"""The owner's link, two servers on one data directory, and the Host header."""

import re
from http.client import HTTPConnection
from pathlib import Path

import pytest
from browser.driver import FAST_STREAMLIT_COMMAND, BrowserClient, run_server

pytestmark = pytest.mark.slow

EXPORTS = Path(__file__).parents[1] / "reading" / "exports"


def send_request(url, path, **headers):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=30)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    connection.close()
    return response


def test_owner_token_shares_analyses_across_servers_and_browsers(chromium, tmp_path):
    env = {"LSHP_DATA_DIR": str(tmp_path / "data")}
    replacement = tmp_path / "replacement.csv"
    replacement.write_text("\n".join((EXPORTS / "clean.csv").read_text().splitlines()[:61]))
    with (
        run_server(FAST_STREAMLIT_COMMAND, env=env) as (first_url, read_output),
        run_server(FAST_STREAMLIT_COMMAND, env=env) as (second_url, _),
    ):
        owner_query = re.search(r"/(\?token=\S+)", read_output())[1]
        first = BrowserClient(chromium, first_url).open_path().upload_files(EXPORTS / "clean.csv")
        analysis_path = first.open_page("Data").page.url.removeprefix(first_url + "/")
        second = BrowserClient(chromium, second_url).open_path("?token=wrong")
        assert "clean.csv" not in second.text

        first.open_path(f"{analysis_path}&{owner_query[1:]}")
        assert first.page.url == f"{first_url}/{analysis_path}"
        assert "clean.csv" in second.open_path(owner_query).text
        assert "You are this server's owner" in second.text

        second.click_button("Rename").fill_input("Its name", "March")
        first.click_text("Next week's export").upload_files(replacement, label="Replace the log")
        second.fill_input("Its name", "April")
        assert "April holds 60 events" in second.click_button("Open").text
        assert "April holds 60 events" in first.open_page("Overview").text
        for client in (first, second):
            client.context.close()
    assert [path.read_bytes() for path in tmp_path.rglob("*.upload")] == [replacement.read_bytes()]


@pytest.mark.parametrize("path", ["/", "/_stcore/stream", "/media/missing.csv"])
def test_unknown_host_header_is_rejected(server, path):
    url, _ = server
    upgrade_headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }

    def get_status(host):
        headers = upgrade_headers | {"Origin": f"http://{host}"} if "stream" in path else {}
        return send_request(url, path, Host=host, **headers).status

    assert get_status("unknown.example") == 403
    assert get_status("localhost") == get_status("proxy.example") != 403
