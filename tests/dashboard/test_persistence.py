"""Persistence of analyses on disk."""

import gc
import os
import stat
import time
import weakref

import pandas as pd
import pytest
from dashboard.headless import Tab

from lshp_app.server.workspace_registry import get_registry

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]


def restart_server(monkeypatch, **env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    get_registry.cache_clear()


def list_stored_files(directory):
    return [path for path in (directory / "analyses").rglob("*") if path.is_file()]


@pytest.fixture
def edited_tab(tab, simulated_csv):
    return (
        tab.upload_files(simulated_csv)
        .select_option("Goal", "action 5")
        .open_page("Fit")
        .fill_input("η, as in the paper", 2.0)
        .open_page("Influence")
    )


def test_analysis_survives_restart_without_refit_and_has_private_permissions(
    edited_tab, data_directory, monkeypatch
):
    links = edited_tab.download_table("links")
    restart_server(monkeypatch)
    monkeypatch.setattr("lshp_core.analysis.shared_tasks.fit_hawkes", None)
    tab = edited_tab.reload_page()
    assert (
        tab.download_table("links").equals(links)
        and tab.open_page("Overview").get_value("Goal") == "action 5"
    )
    assert "Clean the log" in tab.open_page("Data").text
    assert not any(
        path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in data_directory.rglob("*")
    )
    assert "one browser" not in str(list_stored_files(data_directory))


@pytest.mark.parametrize("after_restart", [False, True])
def test_other_client_cannot_open_analysis_by_url(edited_tab, monkeypatch, after_restart):
    if after_restart:
        restart_server(monkeypatch)
    [analysis_directory] = (get_registry().store.root).glob("*/*")
    for link in (
        edited_tab.app.query_params,
        {"analysis": f"../{analysis_directory.parent.name}/{analysis_directory.name}"},
    ):
        text = Tab("another browser", link).text
        assert "is not here" in text and "simulated.csv" not in text


def test_url_without_analysis_id_resolves_to_open_analysis(edited_tab):
    edited_tab.app.query_params.clear()
    assert "No log is open" not in edited_tab.open_page("Data").text and edited_tab.workspace


def test_landing_page_lists_renames_opens_and_deletes_analyses(
    edited_tab, data_directory, monkeypatch
):
    restart_server(monkeypatch)
    assert "simulated.csv\n" in Tab().text and "are kept on this server" in Tab().text
    Tab().fill_input("Its name", "March")
    restart_server(monkeypatch)
    assert "March holds" in Tab().click_button("Open").text
    assert (
        "March" not in Tab().click_button("Delete it").text
        and list_stored_files(data_directory) == []
    )
    assert "is not here" in edited_tab.run().text


def test_memory_pressure_unloads_results_and_preserves_state(simulated_csv, monkeypatch):
    restart_server(monkeypatch, LSHP_MEMORY_GB="0.03")
    first = Tab().upload_files(simulated_csv).select_option("Goal", "action 5")
    second = Tab("another browser").upload_files(simulated_csv)
    assert first.workspace.nbytes == 0 < second.workspace.nbytes
    assert first.run().get_value("Goal") == "action 5" and second.workspace.nbytes == 0


@pytest.mark.parametrize("keep_days", ["90", "0"])
def test_unwatched_workspace_is_freed_and_preserves_state(simulated_csv, monkeypatch, keep_days):
    restart_server(monkeypatch, LSHP_KEEP_DAYS=keep_days)
    tab = Tab().upload_files(simulated_csv).select_option("Goal", "action 5")
    log = weakref.ref(tab.workspace.analysis.log)
    get_registry().unload_unwatched_workspaces(3600)
    assert tab.workspace.analysis.log is log()
    get_registry().unload_unwatched_workspaces(0)
    query = dict(tab.app.query_params)
    tab = None
    gc.collect()
    assert log() is None and Tab(query=query).get_value("Goal") == "action 5"


def test_zero_keep_days_disables_persistence(simulated_csv, data_directory, monkeypatch):
    restart_server(monkeypatch, LSHP_KEEP_DAYS="0")
    tab = Tab().upload_files(simulated_csv).select_option("Goal", "action 5")
    assert tab.reload_page().get_value("Goal") == "action 5" and "keeps nothing on disk" in tab.text
    assert list(data_directory.iterdir()) == []


@pytest.mark.parametrize("limit", ["LSHP_QUOTA_GB", "LSHP_DISK_GB"])
def test_analysis_over_quota_warns_that_it_is_not_persisted(simulated_csv, monkeypatch, limit):
    restart_server(monkeypatch, **{limit: str(1.5 * simulated_csv.stat().st_size / 1e9)})
    first, second = Tab().upload_files(simulated_csv), Tab().upload_files(simulated_csv)
    assert (
        "is not kept" not in first.text
        and "is not kept" in second.text
        and " holds " in second.text
    )
    get_registry().delete_workspace(first.client_id, first.workspace.id)
    assert "is not kept" not in second.run().text
    restart_server(monkeypatch)
    assert " holds " in second.reload_page().text


def test_analysis_expires_only_after_keep_days_without_use(edited_tab, data_directory, monkeypatch):
    def age_files(days):
        for path in list_stored_files(data_directory):
            os.utime(path, (timestamp := time.time() - days * 86_400, timestamp))
        restart_server(monkeypatch)
        get_registry().store.remove_expired()

    age_files(89)
    assert "What comes before it" in edited_tab.reload_page().text
    assert (
        time.time() - get_registry().store.list_summaries(edited_tab.client_id)[0].last_used < 600
    )
    age_files(91)
    assert list_stored_files(data_directory) == [] and "simulated.csv" not in Tab().text


def test_failed_write_is_reported_and_preserves_last_complete_state(
    edited_tab, tmp_path, monkeypatch
):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    pd.DataFrame({"user": ["u007"], "plan": ["pro"]}).to_csv(tmp_path / "plans.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", raise_disk_full)
        assert (
            "cannot write to its disk"
            in edited_tab.open_page("Data")
            .upload_files(tmp_path / "plans.csv", label="Labels")
            .text
        )
    restart_server(monkeypatch)
    tab = edited_tab.reload_page()
    assert "plans.csv" not in tab.text and tab.open_page("Fit").get_value("η, as in the paper") == 2


def test_corrupt_fit_is_recomputed(edited_tab, data_directory, monkeypatch):
    links = edited_tab.download_table("links")
    next(data_directory.rglob("fit.zip")).write_bytes(b"damaged")
    restart_server(monkeypatch)
    assert edited_tab.reload_page().download_table("links").equals(links)


def test_database_is_persisted_by_name_without_credentials(postgresql, data_directory, monkeypatch):
    monkeypatch.setenv("LSHP_DATABASE_SHOP", postgresql.url)
    tab = Tab().click_button("Shop").select_option("Answer", "events").open_page("Data")
    assert not any(
        postgresql.password.encode() in path.read_bytes()
        for path in list_stored_files(data_directory)
    )
    restart_server(monkeypatch)
    assert tab.reload_page().totals["Events used"] == 40
    monkeypatch.delenv("LSHP_DATABASE_SHOP")
    restart_server(monkeypatch)
    assert "no longer has the database “Shop”" in Tab(query=tab.app.query_params).text
