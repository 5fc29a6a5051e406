import re

import numpy as np
import pandas as pd
import pytest
from dashboard.headless import Tab

from lshp_core import flow, funnel, retention

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]


@pytest.fixture
def paths_page(tab):
    return tab.click_button("Phone shop").open_page("Paths")


def test_funnel_has_default_steps_and_edits_are_persisted_and_exported(paths_page, shop):
    assert paths_page.download_table("funnel")["users"].tolist() == funnel(shop)["users"].tolist()
    paths_page.click_text("Steps").select_option("Step 1", "Search").select_option(
        "Step 1", "Deals"
    ).select_option("Add a step", "Track order")
    paths_page.app.button("step-2-remove").click()
    paths_page.run().select_option("Filters of step 2", "device = mobile").select_option(
        "Within", "14d"
    )
    steps = ["Search|Deals", "Add to cart where device = mobile", "Purchase", "Track order"]
    expected = funnel(shop, steps, "14d")
    tab = paths_page.reload_page()
    pd.testing.assert_frame_equal(tab.download_table("funnel"), expected, check_dtype=False)

    sentence = re.search("Of the .* users who did .* within 14 days", tab.text)[0]
    assert f"Of the {expected['users'][0]:,} users who did Search or Deals" in sentence
    tab.select_option("Break down by", "persona").open_page("Share")
    assert sentence in tab.download_report_text()
    sheets = tab.download_sheets()
    pd.testing.assert_frame_equal(sheets["Funnel"], expected, check_dtype=False)
    assert sheets["Funnel by group"]["group"].nunique() == 5


def test_dropped_users_are_downloadable_and_open_as_journey_or_segment(paths_page):
    dropped_users = paths_page.select_option("Before step", "4. Purchase").download_table(
        "stopped-users"
    )["user"]
    assert (
        len(dropped_users) == paths_page.download_table("funnel")["stopped"][3]
        and "device = mobile drop off here more often" in paths_page.text
    )
    assert paths_page.click_button("A journey").get_value("User") in set(dropped_users)
    assert paths_page.open_page("Paths").click_button("As a segment").download_table("funnel")[
        "users"
    ].tolist() == [len(dropped_users)] * 3 + [0]


def test_clicking_flow_node_filters_to_its_branch(paths_page, shop):
    steps = (
        paths_page.click_text("Flow")
        .select_option("From", "Add to cart")
        .click_text("Around")
        .download_table("flow-steps")
    )
    pd.testing.assert_frame_equal(
        steps, flow(shop, "Add to cart", "Add to cart"), check_dtype=False
    )
    node = steps.query("step == 1 and action == 'Checkout'")
    branch = paths_page.select_points(
        "flow", [{"curve_number": 0, "point_index": int(node.index[0])}]
    ).download_table("flow-steps")
    assert set(branch.groupby("step")["visits"].sum()) == set(node["visits"])
    assert paths_page.click_button("Show all sessions").download_table("flow-steps").equals(steps)


def test_retention_reflects_its_options(paths_page, shop):
    paths_page.click_text("Retention").click_text("Month").select_option(
        "Coming back to", "Purchase"
    ).select_option("Break down by", "device")
    assert (
        paths_page.download_table("retention")["returned"].tolist()
        == retention(shop, "month", "Purchase")["returned"].tolist()
    )
    assert len(paths_page.get_traces("retention-curves")) == 3


def test_action_grouping_applies_to_every_page(paths_page):
    before = paths_page.download_table("funnel")
    assert (
        paths_page.select_option("Group actions by", "category")
        .download_table("funnel")["action"]
        .iloc[-1]
        == "Buying"
    )
    assert "Flagship phones" in paths_page.open_page("Influence").get_tick_labels("heatmap", "y")
    for page in ("Overview", "Data", "Fit", "Groups", "Journeys", "Forecast", "Share"):
        assert "has no" not in paths_page.open_page(page).text.replace("has no explanation", "")
    assert (
        "Actions grouped bycategory" in paths_page.download_report_text()
        and before["action"].iloc[-1] == "Purchase"
    )


def test_paths_page_renders_before_the_fit_finishes(simulated_csv, task_blocker):
    task_blocker.block_tasks("Fitting", "Fitting the segment")
    tab = Tab().open_page("Paths").upload_files(simulated_csv)
    assert "users who did" in tab.text
    tab.click_button("New").select_option("Any of the actions", "action 2").click_button(
        "Save and apply"
    )
    assert set(tab.download_table("funnel")["segment"]) == {"did action 2"}
    task_blocker.release_tasks()
    assert np.any(tab.open_page("Influence").download_table("links")["A"] > 0)
