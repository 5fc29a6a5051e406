"""Tests of the User map page."""

import io

import pandas as pd
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_user_map_supports_lasso_search_and_label_evaluation(client, simulated_csv):
    client.upload_files(simulated_csv).open_page("User map")
    assert "UMAP of PV-DM vectors" in client.text
    assert sum(len(trace["x"]) for trace in client.get_traces("user-map")) == 400

    box = client.find_chart("user-map").bounding_box()
    mouse = client.page.mouse
    corners = [
        (box["x"] + x * box["width"], box["y"] + y * box["height"])
        for x, y in ((0.02, 0.08), (0.5, 0.08), (0.5, 0.7), (0.02, 0.7))
    ]
    mouse.move(*corners[0])
    mouse.down()
    for corner in corners[1:]:
        mouse.move(*corner, steps=8)
    mouse.up()
    expect(client.page.get_by_text("Your selection")).to_be_visible()
    selected = pd.read_csv(io.BytesIO(client.wait_until_idle().download_file("selected-users-csv")))
    all_users = pd.read_csv(io.BytesIO(client.download_file("user-map-csv")))
    assert 0 < len(selected) < 400 and selected["x"].max() < all_users["x"].quantile(0.9)

    assert "The users most like u007" in client.select_option("Find a user", "u007").text
    for colour in ("Activity", "Use of an action", "Share that is habit"):
        assert len(client.select_option("Colour by", colour).get_traces("user-map")[0]["x"]) == 400
    client.open_page("Data").page.go_back()
    client.find_chart("user-map").wait_for()
    client.page.reload()
    expect(client.page.get_by_text("Your selection")).to_be_visible()
    assert pd.read_csv(
        io.BytesIO(client.wait_until_idle().download_file("selected-users-csv"))
    ).equals(selected)
    highlighted_count = client.find_chart("user-map").evaluate(
        "chart => chart._fullData[0].selectedpoints.length"
    )
    assert highlighted_count == len(selected)
    assert (
        "later did" in client.click_button("Run").text
        and len(client.get_traces("auc-by-labels")) == 7
    )
    client.click_button("This user's journey")
    expect(client.page.get_by_role("combobox", name="User")).to_have_value("u007")
