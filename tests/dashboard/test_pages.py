"""Compare what each page shows with the results of the Python API."""

import re

import numpy as np
import pytest
from factories import make_frame

from lshp_app.navigation import PAGES
from lshp_core import LSHP, LSHPPlus, compare, load, read_log, save
from lshp_core.analysis import storage

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]


def test_overview_links_to_the_chart_of_every_finding(tab):
    assert "Checkout leads to Purchase" in tab.click_button("Phone shop").text
    for page, expected_text in (
        ("Changes", "among device = mobile"),
        ("Paths", "The largest drop-off is between Any action and Add to cart"),
        ("Goal", "After Out of stock, the goal (Purchase) is"),
    ):
        assert expected_text in tab.open_page("Overview").text
        assert (
            expected_text in tab.click_button(f"See it on {page}").text
            and tab.app.title[0].value == page
        )


def test_heatmap_supports_every_action_selection_mode(tab):
    assert (
        len(tab.click_button("Phone shop").open_page("Influence").get_tick_labels("heatmap", "y"))
        == 20
    )
    assert "Phone shop (simulated)" in tab.text
    tab.click_text("Around one action").select_option("Action", "Purchase")
    assert {"Purchase", "Checkout"} <= set(tab.get_tick_labels("heatmap", "y"))
    tab.click_text("Pick actions").select_option("Search and pick", "Returns")
    assert "Returns" in tab.open_page("Data").open_page("Influence").get_tick_labels("heatmap", "y")


def test_refit_changes_one_hyperparameter_and_auto_restores_it(tab, simulated_csv):
    log = read_log(simulated_csv)
    auto = LSHP().fit(log)
    tab.upload_files(simulated_csv).open_page("Fit").fill_input("β_m, as in the paper", 12.0)
    expected = LSHP(12, auto.beta_s_, auto.eta_).fit(log).links(by="evidence")
    np.testing.assert_allclose(
        tab.open_page("Influence").download_table("links")["A"], expected["A"], 1e-5
    )
    reset_links = tab.click_button("Choose automatically").download_table("links")
    np.testing.assert_allclose(reset_links["A"], auto.links(by="evidence")["A"], 1e-5)


def test_shuffled_log_is_plotted_with_only_unproven_links(tab, simulated_log, tmp_path):
    simulated_log.shuffled().to_frame().to_csv(tmp_path / "shuffled.csv", index=False)
    assert "No action is shown to lead" in tab.upload_files(tmp_path / "shuffled.csv").text
    trace_names = [
        trace["name"] for trace in tab.open_page("Influence").get_traces("heatmap") if trace["z"]
    ]
    assert "unproven" in trace_names and set(tab.download_table("heatmap")["verdict"]) == {
        "unproven"
    }
    assert "No kinds of users show" in tab.open_page("User map").text


def test_groups_are_compared_by_label_or_date(tab):
    tab.click_button("Phone shop").open_page("Groups").select_option("against", "desktop")
    assert "Most clearly, after Checkout, Purchase came next" in tab.text
    assert re.search(
        r"before \d{4}-.* against from", tab.select_option("Compare by", "Before and").text
    )


def test_comparison_matches_python_api(tab, simulated_csv):
    expected = compare(read_log(simulated_csv), models=["fot", "lshp"]).next_action(0.5)
    expected = expected.query("time_known").set_index("model")["map"]
    compare_page = (
        tab.upload_files(simulated_csv).open_page("Compare").select_option("History given", "50%")
    )
    scores = compare_page.download_table("leaderboard").set_index("model")["map"]
    assert "lshp-yours" in scores and "ranks the next action best" in tab.text
    np.testing.assert_allclose(scores[expected.index], expected, 1e-5)
    assert "for everything after" in tab.select_option("Test on", "The last fifth of events").text


def test_intervals_are_computed_only_on_request(tab, simulated_csv):
    def get_link_columns():
        return tab.download_table("links").columns

    tab.upload_files(simulated_csv).open_page("Influence")
    assert "verdict" in get_link_columns() and "low" not in get_link_columns()
    tab.click_text("Add 95% intervals")
    assert "low" in get_link_columns()


def test_convergence_warning_appears_on_every_page_that_uses_the_fit(tab, simulated_csv):
    tab.upload_files(simulated_csv).open_page("Fit").click_text("Advanced").fill_input(
        "Most iterations", 1
    )
    for page in ("Overview", "Fit", "Influence", "Groups", "Journeys", "Compare", "Share"):
        assert "did not converge" in tab.open_page(page).text


def test_log_with_three_users_shows_message_and_no_page_fails(tab, tmp_path):
    make_frame([(f"u{n % 3}", "abc"[n % 2], 20 * n) for n in range(10)]).to_csv(
        tmp_path / "ten.csv", index=False
    )
    assert "at least 10 users" in tab.upload_files(tmp_path / "ten.csv").open_page("User map").text
    for page in PAGES:
        assert "Something went wrong" not in tab.open_page(page).text


def test_forecasts_match_python_api_and_every_view_renders(tab, simulated_csv):
    log = read_log(simulated_csv)
    model = LSHPPlus().fit(log)
    tab.upload_files(simulated_csv).open_page("Forecast").select_option("User", "u007")
    expected = model.forecast(log, "u007", 8)
    assert tab.get_tick_labels("next-actions", "y") == expected["action"].tolist()
    assert tab.get_traces("next-actions")[0]["x"] == pytest.approx(
        expected["probability"].tolist(), rel=1e-3
    )
    assert "How far to trust this" in tab.text

    table = tab.click_text("Everyone").download_table("forecasts")
    assert len(table) == 400 and "return_1d" in table and "return_30d" not in table
    assert "three sessions or more" in tab.click_text("Churn risk").text
    plus_traces = tab.click_text("What if").select_option("Then", "action 2").get_traces("what-if")
    assert tab.click_text("LSHP").get_traces("what-if") != plus_traces

    tab.open_page("Journeys").click_text("LSHP+")
    assert "Usually follows the last action" in [
        trace["name"] for trace in tab.get_traces("journey")
    ]


def test_large_workbook_is_not_truncated(tab, tmp_path):
    rng = np.random.default_rng(0)
    events = [(f"u{k // 2}", f"a{rng.integers(5)}", k) for k in range(62_000)]
    make_frame(events).to_csv(tmp_path / "many.csv", index=False)
    tab.upload_files(tmp_path / "many.csv").open_page("Share")
    assert len(tab.download_sheets()["Users"]) == 31_000


def test_every_page_reports_user_sampling(tab, simulated_log, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_SAVED_EVENTS", len(simulated_log) // 2)
    save(tmp_path / "part.lshp", simulated_log, LSHP(3, 0.01, 1).fit(simulated_log).fit_)
    tab.upload_files(tmp_path / "part.lshp")
    saved_log = load(tmp_path / "part.lshp").log
    fit_note = (
        f"The fit is of all {len(simulated_log):,} events, as are its verdicts and their counts."
    )
    sample_note = f"from a random {len(saved_log.users)} users, with {len(saved_log):,} events"
    assert len(saved_log.users) < 400
    for title in ("Data", "Groups", "Journeys", "Forecast", "Compare", "User map"):
        assert (
            f"{fit_note} Everything on this page comes {sample_note}" in tab.open_page(title).text
        )
    assert (
        f"{fit_note} Key figures and findings come {sample_note}" in tab.open_page("Overview").text
    )
    for title in ("Fit", "Influence", "Share"):
        assert re.search(f"{fit_note} .* comes? {sample_note}", tab.open_page(title).text)
    tab.open_page("Fit").fill_input("η, as in the paper", 2)
    assert "The fit is of them alone." in tab.text and "fit is of all" not in tab.text
