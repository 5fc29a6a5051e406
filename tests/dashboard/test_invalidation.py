"""Pages and exports match the current recipe, and report any missing results."""

import re
import time

import numpy as np
import pandas as pd
import pytest
from factories import make_frame
from paths.steady_shop import simulate_steady_shop

from lshp_app.server import job_scheduler
from lshp_core import LSHP, Recipe, compare, read_log
from lshp_core.evaluation.evaluator import ModelResult
from lshp_core.runtime.errors import Cancelled
from lshp_core.views.compare import comparison_views

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]


@pytest.fixture
def loaded_tab(tab, simulated_csv):
    return tab.upload_files(simulated_csv)


@pytest.fixture
def trained_networks(monkeypatch):
    """Stub the neural networks, and return a list of (has_given, size) per training call."""
    trained = []

    def train_stub(comparison, name, size):
        trained.append((comparison.has_given, size))
        return ModelResult(name, summary=f"{size} size")

    monkeypatch.setattr(comparison_views, "_evaluate_network", train_stub)
    return trained


def start_and_cancel_job(tab, task_blocker, label, start_job):
    """Call `start_job`, wait for the task with `label`, and click its Cancel button."""
    task_blocker.block_tasks(label)
    tab.waits_for_jobs = False
    start_job()
    deadline = time.monotonic() + 120
    # The task may be queued behind other jobs, so rerun the page as its timer would.
    while not task_blocker.has_blocked.wait(0.5):
        assert time.monotonic() < deadline
        tab.run()
    [job] = [
        job
        for task, job in tab.workspace.scheduler.jobs.items()
        if label in {dependency.label for dependency in (task, *task.dependencies)}
    ]
    tab.run().app.button(f"cancel-{id(job)}").click()
    tab.waits_for_jobs = True
    tab.run()
    job.finished.wait()
    task_blocker.release_tasks()
    return tab


def test_report_uses_the_overview_goal(tab):
    assert (
        tab.click_button("Phone shop").get_value("Goal")
        == "Purchase"
        == tab.open_page("Share").get_value("Goal")
    )
    assert (
        "Checkout leads to Purchase" in (report := tab.download_report_text())
        and "goal (Purchase)" in report
    )


def test_reload_and_new_labels_preserve_every_option(loaded_tab, tmp_path):
    tab = (
        loaded_tab.select_option("Goal", "action 5")
        .open_page("Share")
        .fill_input("Title", "Weekly")
    )
    tab.open_page("Journeys").select_option("User", "u007").open_page("Influence").click_text(
        "Network"
    )
    tab.open_page("Compare").select_option("Test on", "The last fifth").select_option(
        "Score", "P@1"
    )
    tab.open_page("User map").select_option("Representation", "Freq").fill_input(
        "Groups", 3
    ).click_button("Run")
    tab.select_points(
        "user-map", [{"curve_number": 1, "point_index": index} for index in range(12)]
    )
    selected_users = tab.download_table("selected-users")["user"]
    scores = tab.download_table("auc")
    (tmp_path / "plans.csv").write_text("user,plan\nu007,pro\nu008,free\n")
    tab.select_option("Colour by", "Activity").open_page("Data").upload_files(
        tmp_path / "plans.csv", label="Labels"
    )

    tab = tab.reload_page().open_page("User map")
    assert (tab.get_value("Representation"), tab.get_value("Groups")) == ("freq", 3)
    assert len(selected_users) == 12 and tab.download_table("selected-users")["user"].equals(
        selected_users
    )
    assert tab.download_table("auc").equals(scores)
    assert (tab.open_page("Compare").get_value("Test on"), tab.get_value("Score")) == (
        "time",
        "p_at_1",
    )
    assert tab.open_page("Journeys").get_value("User") == "u007" and tab.open_page(
        "Influence"
    ).get_traces("network")
    assert (tab.open_page("Share").get_value("Goal"), tab.get_value("Title")) == (
        "action 5",
        "Weekly",
    )

    (tmp_path / "saved.lshp").write_bytes(tab.download_file("share-lshp"))
    recipe = Recipe.from_json(tab.download_file("share-json"))
    assert (
        tab.open_page("Overview").upload_files(tmp_path / "saved.lshp").workspace.analysis.recipe
        == recipe
    )


def test_network_results_are_cached_per_split_and_size(loaded_tab, trained_networks):
    def get_network_sizes():
        return set(
            loaded_tab.download_table("comparison")["settings"]
            .dropna()
            .str.extract("^(.*) size$")[0]
            .dropna()
        )

    loaded_tab.open_page("Compare").click_text("Add the neural networks").select_option(
        "Test on", "The last fifth"
    )
    loaded_tab.select_option("Test on", "A fifth of the users")
    assert trained_networks == [(True, "laptop")] * 3 + [
        (False, "laptop")
    ] * 3 and get_network_sizes() == {"laptop"}
    loaded_tab.select_option("Size", "The paper's size")
    assert get_network_sizes() == {"paper"}


def test_exports_reflect_a_refit(loaded_tab, simulated_csv):
    loaded_tab.open_page("Compare").open_page("Forecast").click_text("LSHP").open_page(
        "Fit"
    ).fill_input("β_m, as in the paper", 0.001)
    log = read_log(simulated_csv)
    settings = loaded_tab.workspace.analysis.recipe.model
    expected = (
        compare(log, models=["lshp-yours"], yours=settings).next_action(0.8).query("time_known")
    )
    sheets = loaded_tab.open_page("Share").download_sheets()
    scores = sheets["Compare next action"].query(
        "model == 'lshp-yours' and time_known and given == 0.8"
    )
    assert scores["map"].item() == pytest.approx(expected["map"].item())
    assert f'"  {expected["map"].item():.3f}"' in loaded_tab.download_file("share-html").decode()
    forecasts = LSHP(**vars(settings)).fit(log).predict(log)
    np.testing.assert_allclose(
        sheets["Forecasts"].sort_values("user")["chance_1"], forecasts["chance_1"]
    )


def test_cancelled_comparison_is_marked_incomplete(loaded_tab, task_blocker):
    tab = start_and_cancel_job(
        loaded_tab,
        task_blocker,
        "Similar sessions (VSTAN)",
        lambda: loaded_tab.open_page("Compare"),
    )
    warning = "This is not final: 1 of the 12 models has no result."
    assert (
        warning in tab.text
        and "not been run"
        in tab.download_table("comparison").query("model == 'vstan'")["error"].item()
    )
    assert warning in tab.open_page("Share").download_report_text()
    assert "Comparing models was cancelled." in set(tab.download_sheets()["About"]["value"])
    assert "not final" not in tab.click_button("Start again").download_report_text()


def test_uploaded_test_log_is_validated_and_removing_it_clears_its_results(
    loaded_tab, simulated_csv, tmp_path
):
    frame = pd.read_csv(simulated_csv)
    path = tmp_path / "test.csv"

    def upload_test_log(test):
        test.to_csv(path, index=False)
        return loaded_tab.upload_files(path, label="A test log").text

    loaded_tab.open_page("Compare").select_option("Test on", "A second file")
    assert "nothing is held out" in upload_test_log(frame)
    assert "no action in common" in upload_test_log(frame.assign(action="other " + frame["action"]))
    assert "training leaves out 100 users" in upload_test_log(
        frame[frame["user"].isin(frame["user"].unique()[:100])]
    )
    assert "ranks the next action" not in loaded_tab.click_button("Remove the test log").text
    assert "Left out: Give a test log" in loaded_tab.open_page("Share").download_report_text()


@pytest.mark.parametrize(("score", "metric"), [("MAP", "map"), ("P@1", "p_at_1")])
def test_verdict_names_best_model_and_download_uses_selected_history(loaded_tab, score, metric):
    loaded_tab.open_page("Compare").select_option("History given", "20%").select_option(
        "Score", score
    )
    best = loaded_tab.download_table("leaderboard").sort_values(metric).iloc[-1]
    assert loaded_tab.get_tick_labels("leaderboard", "y")[0] == best["label"]
    assert (
        f"{best['label']} ranks the next action best, with a {score} of {best[metric]:.3f}"
        in loaded_tab.text
    )
    tables = loaded_tab.download_table("comparison").query("table in ('breakdown', 'next_time')")
    assert tables["table"].nunique() == 2 and set(tables["given"]) == {0.2}


def test_cancelled_backtest_can_be_restarted(tab, tmp_path, task_blocker):
    simulate_steady_shop(0, days=50, arrivals=15).to_csv(tmp_path / "log.csv", index=False)
    tab.upload_files(tmp_path / "log.csv")
    start_and_cancel_job(
        tab, task_blocker, "Backtesting next actions", lambda: tab.open_page("Forecast")
    )
    assert "the first guess" not in tab.text
    assert "the first guess" in tab.click_button("Start again").text


def test_cancelled_drivers_are_reported_and_can_be_restarted(tab, task_blocker):
    start_and_cancel_job(
        tab, task_blocker, "Finding drivers", lambda: tab.click_button("Phone shop")
    )
    assert "comparable users" not in tab.text
    assert (
        "Left out: Finding drivers was cancelled." in tab.open_page("Share").download_report_text()
    )
    assert "comparable users" in tab.open_page("Overview").click_button("Start again").text


def test_cancelled_intervals_are_reported_and_can_be_restarted(loaded_tab, task_blocker):
    start_and_cancel_job(
        loaded_tab.open_page("Influence"),
        task_blocker,
        "Finding intervals",
        lambda: loaded_tab.click_text("Add 95% intervals"),
    )
    assert "low" not in loaded_tab.download_table("links")
    assert (
        "Left out: Finding intervals was cancelled."
        in loaded_tab.open_page("Share").download_report_text()
    )
    assert "low" in loaded_tab.open_page("Influence").click_button("Start again").download_table(
        "links"
    )


def test_cancelled_layout_can_be_restarted(loaded_tab, task_blocker):
    start_and_cancel_job(
        loaded_tab, task_blocker, "Laying out the map", lambda: loaded_tab.open_page("User map")
    )
    assert (
        "principal components" in loaded_tab.text
        and "UMAP of" in loaded_tab.click_button("Start again").text
    )


def test_cancelling_the_map_also_cancels_its_layout(loaded_tab, monkeypatch):
    def cancel_map_job(*_):
        for task, job in loaded_tab.workspace.scheduler.jobs.items():
            if task.label == "Mapping users":
                job.cancel()
        raise Cancelled

    def block_until_cancelled(*_, progress):
        while True:
            progress(0, "")
            time.sleep(0.01)

    with monkeypatch.context() as patched:
        patched.setattr("lshp_core.analysis.embedding_tasks.UserMap", cancel_map_job)
        patched.setattr("lshp_core.analysis.embedding_tasks.compute_layout", block_until_cancelled)
        loaded_tab.waits_for_jobs = False
        assert "Mapping users was cancelled" in loaded_tab.open_page("User map").text
        assert not any(job.is_running for job in loaded_tab.workspace.scheduler.jobs.values())
    loaded_tab.waits_for_jobs = True
    assert "UMAP of" in loaded_tab.click_button("Start again").text


def test_job_progress_is_global_and_job_stops_when_stale_or_unwatched(
    loaded_tab, task_blocker, monkeypatch
):
    def list_running_jobs():
        return [job for job in loaded_tab.workspace.scheduler.jobs.values() if job.is_running]

    task_blocker.block_tasks("Finding intervals")
    loaded_tab.waits_for_jobs = False
    loaded_tab.open_page("Influence").click_text("Add 95% intervals")
    [first] = list_running_jobs()
    assert [bar.text for bar in loaded_tab.open_page("Journeys").app.get("progress")] == [
        "Finding intervals"
    ]
    loaded_tab.fill_input("Hide weak links", "100")
    assert first.finished.wait(5) and not list_running_jobs()

    loaded_tab.open_page("Influence")
    [second] = list_running_jobs()
    # A headless tab never counts as connected, so this simulates closing it.
    monkeypatch.setattr(job_scheduler, "GRACE_SECONDS", 0)
    assert second.finished.wait(5) and second.value is None and not second.is_cancelled


def test_downloads_include_selected_group_action_and_user(tab):
    tab.click_button("Phone shop").open_page("Groups").select_option("against", "desktop")
    for name in ("differences", "popularity", "difference-heatmap"):
        assert set(tab.download_table(name)["second_side"]) == {"device = desktop"}
    tab.open_page("Influence").select_option("Action", "Purchase")
    assert set(tab.download_table("action-split")["action"]) == {"Purchase"}
    assert set(
        tab.select_option("Action", "Checkout").download_table("later-visits")["target"]
    ) == {"Checkout"}
    assert set(
        tab.open_page("Forecast")
        .select_option("User", "shopper-0017")
        .download_table("next-actions")["user"]
    ) == {"shopper-0017"}
    assert set(
        tab.open_page("Goal").click_text("Likely to convert").download_table("about-to")["goal"]
    ) == {"Purchase"}


@pytest.mark.parametrize("page", ["Journeys", "Forecast"])
def test_unknown_user_shows_no_other_users_chart(loaded_tab, page):
    loaded_tab.open_page(page).select_option("User", "nobody")
    assert "The log has no user “nobody”." in loaded_tab.text
    assert {chart.key for chart in loaded_tab.app.get("plotly_chart")} <= {"calibration"}


def test_segment_applies_to_every_page_and_export(tab, shop):
    frame = shop.to_frame()
    buyers = frame[frame["user"].isin(frame.query("action == 'Purchase'")["user"])]
    n_events = len(buyers)
    n_users = buyers["user"].nunique()
    full_log_decay = tab.click_button("Phone shop").open_page("Fit").download_table("decay")
    tab.click_button("New").select_option("Any of the actions", "Purchase").click_button(
        "Save and apply"
    )
    assert f"{n_users:,} of 6,000 users" in tab.text and f"Of the {n_events:,} events" in tab.text
    assert tab.download_table("decay").drop(columns="segment").equals(full_log_decay)
    assert tab.open_page("Data").totals["Events used"] == n_events
    assert (
        f"in the segment did Purchase, holds {n_events:,} events" in tab.open_page("Overview").text
    )
    assert set(tab.open_page("Influence").download_table("links")["segment"]) == {"did Purchase"}
    assert (
        len(tab.open_page("Forecast").click_text("Everyone").download_table("forecasts")) == n_users
    )
    assert f"of the {n_users:,} users" in tab.open_page("Compare").text
    assert len(tab.open_page("User map").download_table("user-map")) == n_users
    assert (
        f"did Purchase: {n_users:,} of 6,000 users" in tab.open_page("Share").download_report_text()
    )
    assert len(tab.download_sheets()["Users"]) == n_users

    tab.click_button("New").select_option("Condition", "Their device").select_option(
        "Values", "desktop"
    ).click_button("Save and apply")
    tab.open_page("Groups").select_option("Compare by", "Two segments").select_option(
        "against", "device = desktop"
    )
    assert re.search(rf"did Purchase \({n_users:,} users\) against device = desktop", tab.text)
    tab.click_button("New").app.button("remove-segment-1").click()
    assert tab.run().get_value("Segment") is None and "against the others" in tab.text


def test_segment_from_map_group_has_fixed_members(loaded_tab):
    loaded_tab.open_page("User map").fill_input("Groups", 3)
    members = loaded_tab.download_table("group-1")["user"]
    loaded_tab.click_button("As a segment").select_option("Representation", "Freq")
    assert loaded_tab.download_table("user-map")["user"].equals(members)


def test_segment_that_cannot_be_fitted_is_rejected(tab, tmp_path):
    events = [("once", "rare", 0), *((f"u{n % 9}", "ab"[n % 2], n) for n in range(90))]
    make_frame(events).to_csv(tmp_path / "log.csv", index=False)
    tab.upload_files(tmp_path / "log.csv").click_button("New").select_option(
        "Any of the actions", "rare"
    ).click_button("Save and apply")
    assert "was not changed. No user has two" in tab.text and "holds 91 events" in tab.text
    assert tab.get_value("Segment") is None
