"""Analyses survive a dropped connection and a killed server, behind the documented nginx proxy."""

import io
import os
import time

import numpy as np
import pandas as pd
import pytest
from browser.driver import FAST_STREAMLIT_COMMAND, BrowserClient, find_free_port, run_server
from browser.proxy import CREDENTIALS, NginxProxy, find_nginx
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

# Streamlit expires a disconnected session after 120 s. For shorter outages, reduce that to 1 s.
OUTAGE_SECONDS = float(os.environ.get("OUTAGE_SECONDS", 3))
SESSION_TTL_ENV = {} if OUTAGE_SECONDS > 120 else {"STREAMLIT_SERVER_DISCONNECTED_SESSION_TTL": "1"}


@pytest.fixture
def proxied_app(chromium, tmp_path):
    if find_nginx() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need nginx.")
    port = find_free_port()
    proxy = NginxProxy(tmp_path, port)
    client = BrowserClient(
        chromium, proxy.url, ignore_https_errors=True, http_credentials=CREDENTIALS
    )
    env = {"LSHP_DATA_DIR": str(tmp_path / "data")} | SESSION_TTL_ENV
    yield client, proxy, lambda: run_server(FAST_STREAMLIT_COMMAND, env=env, port=port)
    client.context.close()
    assert client.external_requests == []


def wait_for_connection_state(client, state):
    client.page.locator(f"[data-test-connection-state{state}]").wait_for(state="attached")


def prepare_analysis(client, log):
    client.open_path().upload_files(log).select_option("Goal", "action 5").open_page(
        "Fit"
    ).fill_input("β_m, as in the paper", 12)
    return client.open_page("Influence").get_traces("heatmap")


def assert_state_restored(client, heatmap):
    wait_for_connection_state(client, '="CONNECTED"')
    links = pd.read_csv(io.BytesIO(client.wait_until_idle().download_file("links-csv")))
    assert len(links) > 5
    np.testing.assert_equal(
        client.open_page("Data").open_page("Influence").get_traces("heatmap"), heatmap
    )
    expect(client.open_page("Share").page.get_by_role("combobox", name="Goal")).to_have_value(
        "action 5"
    )
    assert "β_m = 12" in client.download_file("share-html").decode()


def test_analysis_survives_dropped_connection(proxied_app, simulated_csv):
    client, proxy, start_server = proxied_app
    with start_server() as (_, read_output):
        with proxy.run_process():
            heatmap = prepare_analysis(client, simulated_csv)
            [cookie] = [
                candidate
                for candidate in client.context.cookies()
                if candidate["name"] == "lshp_visitor"
            ]
            assert cookie["secure"] and cookie["httpOnly"] and cookie["expires"] > time.time() + 1e7
        wait_for_connection_state(client, '*="PINGING"')
        client.page.wait_for_timeout(1000 * OUTAGE_SECONDS)
        with proxy.run_process():
            assert_state_restored(client, heatmap)
        assert "Traceback" not in read_output()


def test_analysis_survives_killed_server(proxied_app, simulated_csv):
    client, proxy, start_server = proxied_app
    with proxy.run_process():
        with start_server():
            heatmap = prepare_analysis(client, simulated_csv)
        wait_for_connection_state(client, '*="PINGING"')
        with start_server() as (_, read_output):
            assert_state_restored(client, heatmap)
            assert "Your recent analyses\nsimulated.csv" in client.open_path().text.replace(
                "\n\n", "\n"
            )
            assert "simulated.csv holds" in client.click_button("Open").text
            assert "Traceback" not in read_output()
