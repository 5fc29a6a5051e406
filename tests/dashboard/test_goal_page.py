import re

import pandas as pd
import pytest

from lshp_core import credit, drivers, goal_chances

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]


@pytest.fixture
def page(tab):
    return tab.click_button("Phone shop").open_page("Goal")


def assert_numbers_equal(actual, expected):
    columns = expected.select_dtypes("number").columns
    pd.testing.assert_frame_equal(actual[columns], expected[columns], check_dtype=False, rtol=1e-4)


def test_goal_selection_applies_to_every_page_and_export(page, shop):
    assert_numbers_equal(page.download_table("drivers"), drivers(shop))
    tab = page.select_option("Or any of", "Checkout").select_option("Within", "14d").reload_page()
    assert_numbers_equal(
        tab.download_table("drivers"), drivers(shop, ["Purchase", "Checkout"], "14d")
    )
    sentence = re.search(r"After .* \(Purchase or Checkout\) is .* within 14 days", tab.text)[0]
    assert "allow for device, persona and newsletter." in tab.text  # `bought` is excluded.
    assert_numbers_equal(
        tab.click_text("Attribution").download_table("credit"),
        credit(shop, "Purchase|Checkout", "14d"),
    )
    assert sentence in tab.open_page("Share").download_report_text() and {
        "Drivers",
        "Credit",
    } <= set(tab.download_sheets())


@pytest.mark.full_training
def test_goal_probabilities_are_downloadable_backtested_and_usable_as_a_segment(page, shop):
    probabilities = page.click_text("Likely to convert").download_table("about-to")
    assert_numbers_equal(probabilities, goal_chances(shop))
    assert (probabilities["goal_1d"] <= probabilities["goal_7d"]).all() and (
        probabilities["goal_7d"] <= probabilities["goal_30d"]
    ).all()
    expected, observed = map(
        int, re.search(r"expected (\d+) users within 7 days, and (\d+)", page.text).groups()
    )
    assert expected == pytest.approx(observed, rel=0.3)
    page.fill_input("The likeliest", 50).click_button("As a segment")
    assert set(page.open_page("Journeys").app.selectbox("user").options) == set(
        probabilities["user"].head(50)
    )


def test_non_action_goal_explains_unsupported_views(page):
    assert "coming back" in page.select_option("Goal", "(comes back)").text
    assert "needs an action as the goal" in page.click_text("Attribution").text
    assert (
        "A label has no date"
        in page.select_option("Goal", "bought").click_text("Likely to convert").text
    )


@pytest.mark.full_training
def test_what_if_add_to_cart_raises_purchase_probability(page):
    text = (
        page.open_page("Forecast")
        .click_text("What if")
        .select_option("A new user does", "Home")
        .select_option("Then", "Add to cart")
        .text
    )
    before, after = map(
        float,
        re.search(r"([\d.]+)% after Home and then ([\d.]+)% after Add to cart", text).groups(),
    )
    assert after > 1.5 * before
