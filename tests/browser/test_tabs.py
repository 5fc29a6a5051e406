"""Tests that need a browser: multiple tabs, input during uploads, and unsubmitted text."""

import numpy as np
import pytest
from factories import make_frame
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def slow_csv(tmp_path_factory):
    """A log with long sessions and 150 actions, which takes several seconds to fit."""
    actions = np.random.default_rng(0).integers(150, size=(100, 1500))
    events = [(user, action, step) for (user, step), action in np.ndenumerate(actions)]
    path = tmp_path_factory.mktemp("uploads") / "slow.csv"
    make_frame(events).to_csv(path, index=False)
    return path


def start_upload(client, path):
    client.find_uploader().set_input_files(path)
    client.page.get_by_role("button", name="Cancel", exact=True).wait_for()


def test_cancelling_upload_restores_previous_analysis(client, simulated_csv, slow_csv):
    start_upload(client.upload_files(simulated_csv), slow_csv)
    client.click_button("Cancel")
    assert "simulated.csv holds" in client.text and "went wrong" not in client.text
    assert "slow.csv" not in client.open_path().text


def test_upload_survives_slider_change_and_reload(client, simulated_csv, slow_csv):
    start_upload(client.upload_files(simulated_csv), slow_csv)
    client.page.get_by_role("slider", name="Hide weak links").press("ArrowRight")
    client.page.wait_for_timeout(500)
    client.page.reload()
    expect(client.page.get_by_test_id("stMain")).to_contain_text("slow.csv holds 150,000 events")
    assert "went wrong" not in client.wait_until_idle().text


def test_menu_link_opens_independent_tab(client, simulated_csv):
    first_tab = client.upload_files(simulated_csv).open_page("Data").page
    with client.context.expect_page() as opened:
        first_tab.locator(".st-key-menu").get_by_role("link", name="Overview").click(
            button="middle"
        )
    client.page = opened.value
    expect(client.page.get_by_test_id("stMain")).to_contain_text("simulated.csv holds")
    assert (
        "Phone shop (simulated) holds"
        in client.wait_until_idle().click_text("Open another log").click_button("Phone shop").text
    )
    client.page.go_back()
    expect(client.page.get_by_test_id("stMain")).to_contain_text("simulated.csv holds")
    client.page = first_tab
    assert "simulated.csv holds" in client.open_page("Overview").text


def test_exclusions_from_two_tabs_are_merged(client, simulated_csv):
    first_tab = (
        client.upload_files(simulated_csv).open_page("Data").click_text("Clean the log").page
    )
    client.page = second_tab = client.context.new_page()
    client.open_path(first_tab.url.removeprefix(client.url + "/")).click_text("Clean the log")
    for page, action in ((first_tab, "action 1"), (second_tab, "action 2")):
        client.page = page
        page.bring_to_front()
        client.select_option("Exclude actions", action)
    expect(second_tab.get_by_test_id("stMetric").filter(has_text="Actions")).to_contain_text("6")
    client.click_button("Undo")
    expect(second_tab.get_by_test_id("stMetric").filter(has_text="Actions")).to_contain_text("7")


def test_export_includes_title_typed_just_before_click(client, simulated_csv):
    client.upload_files(simulated_csv).open_page("Share").page.get_by_role(
        "textbox", name="Title"
    ).fill("Board pack")
    with client.page.expect_download() as download:
        client.page.get_by_role("button", name="Download the report").click()
    assert download.value.suggested_filename == "Board-pack.html"
    assert "<h1>Board pack</h1>" in download.value.path().read_text(encoding="utf-8")


def test_segment_created_in_dialog_is_selectable_in_sidebar(client):
    client.click_button("Phone shop").click_button("New").select_option(
        "Condition", "Their device"
    ).select_option("Values", "desktop")
    client.fill_input("Name", "At a desk").click_button("Save and apply")
    assert "in the segment At a desk" in client.text
    expect(client.page.get_by_role("dialog")).to_have_count(0)
    client.page.get_by_test_id("stSidebar").get_by_role("button", name="Clear").click()
    assert "in the segment" not in client.wait_until_idle().text
    assert "in the segment At a desk" in client.select_option("Segment", "At a desk").text
