"""Concurrent edits, undo, and corrupt or interrupted storage cause no silent data loss."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from commands import ROOT
from dashboard.headless import Tab
from factories import make_frame

from lshp_app.server import cleanup
from lshp_app.server.analysis_store import AnalysisStore
from lshp_app.server.uploads import Upload
from lshp_app.server.workspace_registry import WorkspaceRegistry, get_registry
from lshp_core import Analysis, InputError, Recipe, attributes
from lshp_core.runtime.files import write_atomically

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]

EXPORTS = ROOT / "tests" / "reading" / "exports"
FRAME = make_frame([(f"u{index % 6}", "abcde"[index % 5], index) for index in range(90)])
CONTENT = FRAME.assign(page=FRAME["action"].str.upper()).to_csv(index=False).encode()


@pytest.fixture
def data_tab(tab, tmp_path):
    (tmp_path / "log.csv").write_bytes(CONTENT)
    return tab.open_page("Data").upload_files(tmp_path / "log.csv").click_text("Clean the log")


def wait_until_open(workspace):
    while (job := workspace.ensure_load_job(needs_fit=False)) and not job.error:
        job.finished.wait()
    return workspace


def add_analysis(registry, client_id="one browser"):
    return wait_until_open(registry.add_workspace(client_id, Analysis(Upload("log.csv", CONTENT))))


def start_server():
    return WorkspaceRegistry(AnalysisStore.from_environment(), memory_budget_bytes=1e9)


def merge_actions(tab, action, name):
    tab.find_element("Merge actions", "multiselect").set_value([action])
    tab.find_element("into one called", "text_input").set_value(name)
    return tab.click_button("Merge")


def test_concurrent_edits_from_two_tabs_are_merged(data_tab):
    other_tab = data_tab.reload_page().click_text("Clean the log")
    data_tab.select_option("Exclude users", "u1")
    other_tab.select_option("Exclude users", "u2")
    data_tab.find_element("Exclude users", "multiselect").set_value([])
    data_tab.run()
    merge_actions(data_tab, "a", "first")
    merge_actions(other_tab, "b", "second")
    reading = data_tab.workspace.analysis.recipe.reading
    assert reading.exclude_users == ("u2",)
    assert dict(reading.merge_actions) == {"a": "first", "b": "second"}


def test_changing_action_column_preserves_exclusions_and_merges(data_tab):
    expected = merge_actions(data_tab.select_option("Exclude actions", "a"), "b", "c").totals
    assert data_tab.select_option("Action", "page").totals["Actions"] == 5
    assert data_tab.select_option("Action", "action").totals == expected
    assert expected["Actions"] == 3


def test_changing_goal_preserves_its_other_actions(data_tab):
    tab = (
        data_tab.open_page("Goal")
        .select_option("Goal", "a")
        .select_option("Or any of", "b")
        .select_option("Goal", "c")
    )
    assert tab.workspace.analysis.recipe.goal == ("c", "b")
    assert tab.select_option("Goal", "(comes back)").click_button("Undo").get_value(
        "Or any of"
    ) == ["b"]


def test_undo_and_redo_navigate_recipe_history(data_tab):
    def get_disabled_buttons():
        return [key for key in ("undo", "redo") if data_tab.app.button(key).disabled]

    assert get_disabled_buttons() == ["undo", "redo"]
    data_tab.select_option("Exclude actions", "a").select_option("Exclude actions", "b")
    assert data_tab.click_button("Undo").totals["Actions"] == 4
    data_tab.workspace.edit_analysis(report={"groups": True})  # Opening a page makes such an edit.
    assert data_tab.click_button("Undo").totals["Actions"] == 5
    assert get_disabled_buttons() == ["undo"]
    assert data_tab.click_button("Redo").get_value("Exclude actions") == ["a"]
    assert data_tab.select_option("Exclude actions", "c").get_value("Exclude actions") == ["a", "c"]
    assert get_disabled_buttons() == ["redo"]


def test_concurrent_edits_from_two_servers_are_merged():
    first = add_analysis(start_server())
    second = wait_until_open(start_server().find_workspace("one browser", first.id))
    replacement = b"\n".join(CONTENT.splitlines()[:61])
    first.edit_analysis(source=[Upload("new.csv", replacement)])
    wait_until_open(first).edit_analysis(reading={"exclude_actions": ["a"]})
    wait_until_open(first)
    second.edit_analysis(title="April")
    wait_until_open(second).edit_analysis(reading={"exclude_users": ["u0"]})
    wait_until_open(second)
    reopened = start_server().find_workspace("one browser", first.id).analysis
    assert reopened.title == "April"
    assert len(reopened.log) == len(FRAME[:60].query("action != 'a' and user != 'u0'"))


def test_analysis_deleted_on_one_server_is_not_recreated_by_another(data_directory):
    first_server, second_server = start_server(), start_server()
    workspace = add_analysis(first_server)
    second_server.delete_workspace("one browser", workspace.id)
    workspace.edit_analysis(title="April")
    assert first_server.list_recent_analyses("one browser") == []
    assert list(data_directory.rglob("analysis.json")) == []


def test_analyses_of_the_owner_never_expire(data_directory):
    server = start_server()
    owner = server.store.owner_token
    ids = [add_analysis(server, client_id).id for client_id in (owner, "old cookie", "visitor")]
    server.assign_to_owner("old cookie")
    expired_time = time.time() - 1000 * 86_400
    for path in data_directory.rglob("*"):
        os.utime(path, (expired_time, expired_time))
    server = start_server()
    server.store.remove_expired()
    assert {summary.id for summary in server.list_recent_analyses(owner)} == set(ids[:2])
    assert len(list(data_directory.rglob("analysis.json"))) == 2
    assert server.list_recent_analyses("another visitor") == []


@pytest.mark.parametrize("damage", [lambda data: data[:1000], lambda data: data.swapcase()])
def test_corrupt_upload_is_rejected(data_directory, damage):
    workspace = add_analysis(start_server())
    path = next(data_directory.rglob("*.upload"))
    path.write_bytes(damage(path.read_bytes()))
    assert "The kept copy of log.csv is damaged" in Tab(query={"analysis": workspace.id}).text


@pytest.mark.parametrize("is_truncated", [False, True])
def test_version_1_opens_and_warns_if_its_upload_has_changed(data_directory, is_truncated):
    directory = get_registry().store.get_directory("one browser", "0123456789ab").path
    shutil.copytree(ROOT / "tests" / "released" / "kept-version-1", directory)
    index = json.loads((directory / "analysis.json").read_bytes())
    upload = directory / index["source"][0]["upload"]
    upload.write_bytes(upload.read_bytes()[: 5000 if is_truncated else None])
    tab = Tab(query={"analysis": directory.name})
    assert "Simulated shop holds" in tab.text
    assert (f"had {index['totals']} when it was kept" in tab.text) == is_truncated
    assert tab.workspace.analysis.recipe == Recipe.from_json(json.dumps(index["recipe"]))
    assert "plan" in attributes(tab.workspace.analysis.log)[0]


@pytest.mark.parametrize("content", [b"", b'{"version": 2, "tit', b"[]", b"7", b'{"version": 1}'])
def test_corrupt_index_is_listed_and_can_be_deleted(data_directory, content):
    server = start_server()
    damaged = add_analysis(server)
    add_analysis(server)
    (damaged.directory.path / "analysis.json").write_bytes(content)
    tab = Tab(query={"analysis": damaged.id})
    assert "The analysis cannot be opened. Its index file is damaged" in tab.text
    assert "An analysis that cannot be opened" in tab.text
    assert "log.csv" in tab.text
    assert len(list(data_directory.rglob("*.upload"))) == 2
    tab.app.button(f"delete-{damaged.id}").click()
    assert "cannot be opened" not in tab.run().text


def test_upload_with_pending_question_survives_restart(tab):
    tab.open_page("Data").upload_files(EXPORTS / "ambiguous_dates.csv")
    get_registry.cache_clear()
    assert "Waiting for your answer" in Tab().text
    assert tab.reload_page().select_option("Answer", "Day first").totals["Events used"] > 0


def test_appended_export_with_pending_question_survives_restart(data_tab, tmp_path):
    path = tmp_path / "next.csv"
    path.write_text("user,action,time\nu1,a,04/03/2024 10:00\n")
    data_tab.upload_files(path, label="Add it")
    get_registry.cache_clear()
    assert data_tab.reload_page().select_option("Answer", "Day first").totals["Events used"] == 91


def test_read_only_disk_is_reported_and_cleanup_loop_continues(monkeypatch):
    workspace = add_analysis(get_registry())
    os.utime(workspace.directory.path / "analysis.json", (0, 0))

    def raise_read_only(*_, **__):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(Path, "unlink", raise_read_only)
    with pytest.raises(InputError, match="Read-only file system"):
        get_registry().delete_workspace("one browser", workspace.id)
    get_registry().store.remove_expired()

    iterations = iter(range(3))
    monkeypatch.setattr(cleanup, "count", lambda: iterations)
    monkeypatch.setattr(cleanup, "_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(WorkspaceRegistry, "unload_unwatched_workspaces", raise_read_only)
    cleanup.run_cleanup_loop()
    assert list(iterations) == []


def test_atomic_write_removes_stale_temporary_files(tmp_path):
    script = (
        "import os, sys; from lshp_core.runtime.files import write_atomically;"
        "os.fsync = lambda _: os._exit(1); write_atomically(sys.argv[1], b'old')"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.lshp"], cwd=ROOT)
    assert len(list(tmp_path.glob("*.tmp"))) == 1
    write_atomically(tmp_path / "b.lshp", b"new")
    assert [path.name for path in tmp_path.iterdir()] == ["b.lshp"]
