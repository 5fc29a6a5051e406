import io
import re
import zipfile
from pathlib import Path

import pytest
from browser.driver import FAST_STREAMLIT_COMMAND, BrowserClient, run_server
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

EXPORTS = Path(__file__).parents[1] / "reading" / "exports"


def get_totals(client):
    metrics = client.page.get_by_test_id("stMetric").all_inner_texts()
    return {label: int(value.replace(",", "")) for label, *_, value in map(str.splitlines, metrics)}


def test_rejected_edit_shows_alert_and_does_not_block_later_edits(client):
    client.upload_files(EXPORTS / "clean.csv").open_page("Data").click_text("Clean the log")
    client.select_option("Merge actions", "Search").click_button(re.compile("^Merge$"))
    expect(client.page.get_by_role("alert").filter(has_text="need a name")).to_be_in_viewport()
    client.select_option("Merge actions", "Home").fill_input("into one called", "Looking")
    client.select_option("Keep only rows where", "colour = red")
    expect(
        client.page.get_by_role("alert").filter(has_text=re.compile("^Not changed"))
    ).to_be_in_viewport()
    assert get_totals(client.select_option("Exclude actions", "Looking"))["Actions"] == 4
    assert get_totals(client.click_text("Strip queries and ids from URLs"))["Actions"] == 4
    assert "Not changed" not in client.text


def test_configured_database_loads_without_exposing_password(chromium, postgresql):
    env = {"LSHP_DATABASE_SHOP": postgresql.url}
    with run_server(FAST_STREAMLIT_COMMAND, env=env) as (url, read_output):
        client = (
            BrowserClient(chromium, url)
            .open_path()
            .click_button(re.compile("Shop$"))
            .select_option("Answer", "events")
        )
        assert get_totals(client.open_page("Data"))["Events used"] == 40
        assert get_totals(client.select_option("Table", "sales.recent"))["Events used"] == 10
        saved = zipfile.ZipFile(io.BytesIO(client.open_page("Share").download_file("share-lshp")))
        exposed_text = client.page.content() + read_output() + saved.read("lshp.json").decode()
        assert postgresql.password not in exposed_text and "postgresql://" not in exposed_text
        client.context.close()
