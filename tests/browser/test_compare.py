import io

import pandas as pd
import pytest
from playwright.sync_api import expect

from lshp_core import compare, read_log

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]


def get_leaderboard(client):
    return dict(
        zip(
            client.get_tick_labels("leaderboard", "y"),
            client.get_traces("leaderboard")[0]["x"],
            strict=True,
        )
    )


def test_leaderboard_adds_models_and_matches_python_api(client, simulated_csv):
    client.upload_files(simulated_csv).open_page("Compare")
    expected = (
        compare(read_log(simulated_csv), models=["fot", "lshp"])
        .next_action(0.8)
        .query("time_known")
    )
    scores = get_leaderboard(client)
    assert "LSHP (your settings)" in scores and "ranks the next action best" in client.text
    assert [scores[label] for label in expected["label"]] == pytest.approx(expected["map"].tolist())

    client.page.get_by_text("Add the neural networks").click()
    client.click_button("Cancel")
    assert get_leaderboard(client) == scores and "This is not final" in client.text
    client.click_button("Start again")
    assert "Network with attention (NARM)" in get_leaderboard(
        client.open_page("Data").open_page("Compare")
    )
    results = pd.read_csv(io.BytesIO(client.download_file("comparison-csv")))
    assert "rtpp" in set(results.query("table == 'return'")["model"])


def test_click_on_sweep_chart_sets_hyperparameter(client, simulated_csv):
    client.upload_files(simulated_csv).open_page("Fit").fill_input("β_m, as in the paper", 3)
    point = client.find_chart("accuracy-by-beta_m").locator(".scatterlayer .point").nth(5)
    point.scroll_into_view_if_needed()
    point.click(force=True)
    expect(
        client.wait_until_idle().page.locator('input[aria-label="β_m, as in the paper"]')
    ).to_have_value("30")
