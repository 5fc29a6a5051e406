"""After random edits, cancellations and restarts, every view equals a fresh analysis's."""

import random
from functools import cache

import pandas as pd
import pytest

from lshp_app.server.uploads import Upload
from lshp_app.server.workspace_registry import get_registry
from lshp_core import Analysis, InputError, Recipe, Step, simulate
from lshp_core.analysis import shared_tasks
from lshp_core.hawkes.simulation import generate_random_weights
from lshp_core.views.registry import list_views

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]

VIEWS = [spec.build for spec in list_views()]
LOG, TEST_LOG = (
    simulate(*generate_random_weights(5, 1), users=29, days=40, seed=seed) for seed in (1, 2)
)


def make_csv_upload(name, frame):
    return Upload(name, frame.to_csv(index=False).encode())


def make_labels_upload(rng):
    return make_csv_upload(
        "labels.csv",
        pd.DataFrame({"user": LOG.users, "plan": rng.sample(["pro", "free"] * 15, 29)}),
    )


def generate_random_edit(rng):
    def pick_value(*values):
        return rng.choice(values)

    action = rng.choice(list(LOG.actions))
    users = rng.sample(list(LOG.users), 14)
    user_segment = f"user = {'|'.join(users)}"
    return pick_value(
        {"model": {"beta_m": pick_value(0.3, 3, 30, "auto")}},
        {"model": {"eta": pick_value(0, 5, "auto")}, "intervals": pick_value(True, False)},
        {"reading": {"session_gap": pick_value("10m", "2h", None)}},
        {"reading": {"exclude_actions": pick_value([], [action], ["*"])}},
        {"labels": pick_value(None, make_labels_upload(rng), make_labels_upload(rng))},
        {"segment": pick_value(None, "plan = pro", user_segment, "first seen after 2030-01-01")},
        {
            "funnel": {
                "steps": [Step(action), Step("*")],
                "within": pick_value("1h", "visit"),
                "by": "plan",
            }
        },
        {
            "flow": {"anchor": action},
            "retention": {"action": action},
            "group_by": pick_value(None, "folder"),
        },
        {"goal": action, "user": users[0], "title": action},
        {
            "influence": {"action": action, "selection": "around"},
            "journey": {"model": pick_value("lshp", "lshp+")},
        },
        {"forecast": {"model": pick_value("lshp", "lshp+"), "what_if": [action]}},
        {
            "groups": {"by": pick_value("attribute", "date", "selection")},
            "map": {"selection": users},
        },
        {
            "map": {
                "method": pick_value("pv-dm", "freq"),
                "n_groups": pick_value(None, 3),
                "colour": "habit",
            }
        },
        {
            "comparison": {
                "split": pick_value("user", "time", "file"),
                "given": pick_value(0.2, 0.8),
            }
        },
        {
            "test": pick_value(
                None, make_csv_upload("test.csv", TEST_LOG.to_frame().drop(columns="session"))
            ),
            "comparison": {"split": "file"},
        },
    )


def snapshot_view(build_view, analysis):
    """Return a view's text, tables and errors without timing columns, or its error message."""
    try:
        result = build_view(analysis)
    except InputError as error:
        return error.message
    tables = result.tables | {f"chart {name}": chart.data for name, chart in result.charts.items()}
    csv_by_table = {
        name: table.drop(columns=["seconds", "fit_seconds"], errors="ignore").to_csv()
        for name, table in tables.items()
    }
    return result.text, csv_by_table, [error.message for error in result.lacks]


def wait_until_loaded(workspace):
    while (job := workspace.ensure_load_job()) and not job.error:
        job.finished.wait()


def pytest_generate_tests(metafunc):
    is_extended = metafunc.config.getoption("--extended")
    cases = [(seed, 12) for seed in range(3)] if is_extended else [(0, 6)]
    metafunc.parametrize(("seed", "step_count"), cases)


@pytest.fixture(autouse=True)
def allow_few_users(monkeypatch):
    """The log has 29 users, which is too few for UMAP and by default for drivers."""
    monkeypatch.setattr("lshp_core.goals.drivers.MIN_USERS", 5)


def test_every_view_equals_a_fresh_analysis(seed, step_count, task_blocker):
    rng = random.Random(seed)
    log_file = make_csv_upload("log.csv", LOG.to_frame().drop(columns="session"))
    answered_views = set()

    @cache
    def compute_expected(recipe_json, labels_content, test_content):
        second_files = {
            name: Upload(f"{name}.csv", content)
            for name, content in (("labels", labels_content), ("test", test_content))
            if content
        }
        source = Upload(log_file.name, log_file.read())
        fresh = Analysis(source, Recipe.from_json(recipe_json), **second_files)
        return [snapshot_view(view, fresh) for view in VIEWS]

    def check_views(analysis, step):
        second_files = (analysis.inputs.labels, analysis.inputs.test)
        contents = [file and file.read() for file in second_files]
        expected_results = compute_expected(analysis.recipe.to_json(), *contents)
        for view, expected in zip(VIEWS, expected_results, strict=True):
            assert snapshot_view(view, analysis) == expected, (step, view.__name__)
            if not isinstance(expected, str):
                answered_views.add(view)

    initial = Analysis(
        log_file, labels=make_labels_upload(rng), goal="action 1", goal_options={"within": "1h"}
    )
    workspace = get_registry().add_workspace("browser", initial)
    wait_until_loaded(workspace)
    check_views(workspace.analysis, "open")
    assert answered_views == set(VIEWS)
    for _ in range(step_count):
        before = workspace.analysis
        step = rng.choice(["edit", "edit", "edit", "cancel", "restart", "unload"])
        workspace.register_tab("session", lambda: True)
        if step == "cancel":
            task_blocker.block_tasks("Reading", "Fitting", "Training LSHP+")
            workspace.edit_analysis(model={"beta_s": rng.random()})
            jobs = (
                workspace.ensure_load_job(),
                workspace.scheduler.ensure_job(
                    before.edit(model={"seed": 1}), shared_tasks.build_plus_task
                ),
            )
            for job in jobs:
                job.cancel()
                job.finished.wait()
            task_blocker.release_tasks()
        elif step == "restart":
            get_registry.cache_clear()
            workspace = get_registry().find_workspace("browser", workspace.id)
        elif step == "unload":
            workspace.unload_results()
        else:
            for _ in range(rng.randint(1, 3)):
                workspace.edit_analysis(**generate_random_edit(rng))
                workspace.ensure_load_job()  # The next edit arrives while this job is running.
        wait_until_loaded(workspace)

        analysis = workspace.analysis
        assert step == "edit" or analysis.recipe == before.recipe
        check_views(analysis, step)
