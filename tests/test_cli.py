import json
import subprocess
import sys
import tomllib
from importlib.util import find_spec

import pandas as pd
import pytest
from commands import ROOT, run_lshp, run_lshp_json, spawn_lshp

from lshp_core import (
    LSHP,
    Analysis,
    Segment,
    credit,
    drivers,
    flow,
    funnel,
    goal_chances,
    in_segment,
    links,
    parse_segment,
    read_log,
    retention,
    save,
)
from lshp_core.analysis import storage

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]

EXPORTS = ROOT / "tests" / "reading" / "exports"


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "simulated.csv.gz"
    assert run_lshp_json("simulate", "-o", path, "--users", 200, "--actions", 6)["users"] == 200
    return path


def test_inspect_accounts_for_every_row(tmp_path):
    description = run_lshp_json(
        "inspect", EXPORTS / "bad_rows.csv", "--set-aside", tmp_path / "lost.csv"
    )
    assert description["columns"] == {"user": "user", "action": "action", "time": "timestamp"}
    assert (
        description["rows_read"],
        description["events"],
        sum(description["dropped"].values()),
    ) == (86, 81, 5)
    assert len((tmp_path / "lost.csv").read_text().splitlines()) == 6


def test_reading_options_are_passed_to_the_reader():
    options = [
        "--time-format",
        "day-first",
        "--session-gap",
        "1d",
        "--exclude-user",
        "008",
        "--merge-action",
        "*=all",
    ]
    description = run_lshp_json("inspect", EXPORTS / "ambiguous_dates.csv", *options)
    assert (description["session_gap"], description["users"], description["actions"]) == (
        "1 day",
        5,
        1,
    )


def test_fit_matches_python_api(log_path):
    result = run_lshp_json("fit", log_path, "--beta-m", 3, "--eta", 1, "--likelihood", "paper")
    model = LSHP(beta_m=3, eta=1, likelihood="paper").fit(read_log(log_path))
    assert (result["beta_s"], result["objective"], result["converged"]) == (
        model.beta_s_,
        model.objective_,
        True,
    )


def test_links_matches_python_api_and_writes_every_link(log_path, tmp_path):
    result = run_lshp_json("links", log_path, "--eta", 1, "-o", tmp_path / "links.csv")
    table = links(read_log(log_path), eta=1)
    pd.testing.assert_frame_equal(pd.DataFrame(result["links"]), table, check_dtype=False)
    assert result["verdicts"]["leads to"] == (table["verdict"] == "leads to").sum() > 0
    assert pd.read_csv(tmp_path / "links.csv")["verdict"].tolist() == table["verdict"].tolist()
    assert " leads to " in run_lshp("links", log_path, "--top", 1).stdout


@pytest.mark.parametrize("log", ["{}/logs", "{}/logs/part-*.csv", "~/logs/part-1.csv", "~/logs"])
@pytest.mark.parametrize(("command", "flag"), [("predict", "-o"), ("inspect", "--set-aside")])
def test_input_is_never_overwritten_under_any_path_spelling(tmp_path, log, command, flag):
    (part := tmp_path / "logs" / "part-1.csv").parent.mkdir()
    part.write_bytes(before := (EXPORTS / "clean.csv").read_bytes())
    completed = run_lshp(command, log.format(tmp_path), flag, part, HOME=str(tmp_path))
    assert "one of the inputs" in completed.stderr and part.read_bytes() == before


def test_model_options_override_only_their_own_saved_settings(log_path, tmp_path):
    saved = tmp_path / "a.lshp"
    run_lshp_json(
        "fit", log_path, "--beta-m", 7, "--beta-s", 0.5, "--likelihood", "paper", "-o", saved
    )
    actual = run_lshp_json("fit", saved, "--eta", 5)
    assert [actual[name] for name in ("beta_m", "beta_s", "eta", "likelihood")] == [
        7,
        0.5,
        5,
        "paper",
    ]
    actual = run_lshp_json("fit", saved, "--beta-m", "auto")
    assert actual["beta_m"] != 7 and actual["beta_s"] == 0.5


def test_refit_of_a_saved_sample_is_rejected(simulated_log, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_SAVED_EVENTS", len(simulated_log) // 2)
    saved = tmp_path / "a.lshp"
    fit = LSHP().fit(simulated_log).fit_
    save(saved, simulated_log, fit)
    assert run_lshp_json("fit", saved, "--seed", 1)["objective"] == fit.objective
    assert "Fit the original files" in run_lshp("fit", saved, "--eta", 5).stderr
    assert "This is from a random" not in run_lshp("links", saved).stdout


@pytest.mark.parametrize("start", ["lshp app --address 0.0.0.0", "streamlit run"])
def test_serving_on_all_interfaces_performs_no_ip_lookup(start, tmp_path, monkeypatch):
    """The look-ups and the server are stubs, so nothing listens and nothing is sent."""
    monkeypatch.setenv("LSHP_DATA_DIR", str(tmp_path))
    script = f"""
import sys
from streamlit import net_util
from streamlit.web import bootstrap, cli
from streamlit.web.server.starlette.starlette_server import UvicornRunner
from lshp_app.server import startup
from lshp_app.cli.main import main
net_util.get_external_ip = net_util.get_internal_ip = lambda: print("looked up")
UvicornRunner.run = lambda _: (bootstrap._print_url(False), startup.announce_server())
if {start!r} == "streamlit run":
    cli.main(["run", "app.py", "--server.address=0.0.0.0", "--server.headless=true"])
sys.argv = [*{start!r}.split(), "--no-browser"]
main()
"""
    completed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT
    )
    assert "running at http://localhost" in completed.stdout and "looked up" not in completed.stdout


def test_unconverged_fit_prints_a_warning(log_path):
    completed = run_lshp("fit", log_path, "--solver", "admm", "--max-iterations", 1)
    assert "did not converge" in completed.stderr and "Converged no" in " ".join(
        completed.stdout.split()
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", EXPORTS / "clean.csv", "--beta-m", "0"], "positive"),
        (["fit", "nowhere.csv"], "no file"),
        (["inspect", EXPORTS / "ambiguous_dates.csv"], "--time-format day-first"),
        (
            ["inspect", EXPORTS / "clean.csv", "--set-aside", EXPORTS / "clean.csv"],
            "one of the inputs",
        ),
        (["simulate", "-o", "no/folder/x.csv"], "no such folder"),
        (["app", "nowhere.csv"], "no file"),
        (
            ["fit", EXPORTS / "clean.csv", "--scheduler", "nowhere", "--intervals"],
            "does not give intervals",
        ),
    ],
)
def test_bad_input_exits_with_a_message_and_no_traceback(arguments, cause):
    completed = run_lshp(*arguments)
    assert completed.returncode == 1 and completed.stdout == ""
    assert cause in completed.stderr and "Traceback" not in completed.stderr


def test_names_are_printed_without_markup_or_escape_codes(tmp_path):
    rows = (
        f"u{n},{name},{1709270760 + 9000 * n + k}"
        for n in range(40)
        for k, name in enumerate(["[bold]a[/x] :smile:", "b\x1b[2J"])
    )
    (tmp_path / "log.csv").write_text("\n".join(["user,action,time", *rows]))
    stdout = run_lshp("fit", tmp_path / "log.csv").stdout
    assert "[bold]a[/x] :smile:" in stdout and "\x1b" not in stdout


def test_version_matches_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    completed = run_lshp("--version")
    assert (completed.returncode, completed.stdout) == (0, f"lshp {project['version']}\n")


def test_help_imports_no_numerical_library():
    completed = spawn_lshp("--help", PYTHONPROFILEIMPORTTIME="1")
    assert "inspect" in completed.stdout and "typer" in completed.stderr
    assert "numpy" not in completed.stderr


def test_command_runs_with_unwritable_kernel_cache(tmp_path):
    (tmp_path / "file").touch()
    cache_directory = str(tmp_path / "file" / "cache")
    completed = spawn_lshp(
        "inspect", EXPORTS / "clean.csv", "--json", NUMBA_CACHE_DIR=cache_directory
    )
    assert json.loads(completed.stdout)["events"] == 81


def test_compare_outputs_tables_for_known_and_unknown_time(log_path, tmp_path):
    options = ["--models", "lshp,fot", "--given", 0.8, "--beta-m", 3, "-o", tmp_path / "all.csv"]
    assert "nothing is held out" in run_lshp("compare", log_path, "--test", log_path).stderr
    run_lshp_json(
        "simulate", "-o", tmp_path / "test.csv", "--users", 50, "--actions", 6, "--seed", 1
    )
    result = run_lshp_json("compare", log_path, "--test", tmp_path / "test.csv", *options)
    rows = {(row["model"], row["time_known"]): row for row in result["next_action"]}
    assert {model for model, _ in rows} == {"lshp", "lshp-yours", "fot"} and len(rows) == 6
    assert (
        rows["fot", True]["map"] == rows["fot", False]["map"] and rows["lshp", True]["given"] == 0.8
    )
    assert {"model", "rmse_minutes"} <= result["next_time"][0].keys()
    assert {"model", "days", "precision", "brier", "auc"} <= result["return"][0].keys()
    assert "next_time" in (tmp_path / "all.csv").read_text(encoding="utf-8")
    assert (
        "ranks the next action best"
        in run_lshp("compare", log_path, "--models", "fot,recent").stdout
    )


@pytest.mark.parametrize("model", ["lshp+", "lshp"])
def test_predict_writes_one_row_per_user(log_path, tmp_path, model):
    path = tmp_path / "forecasts.csv"
    assert run_lshp_json("predict", log_path, "-o", path, "--model", model)["horizons"] == [1, 7]
    table = pd.read_csv(path)
    assert len(table) == 200 and {"user", "return_7d", "next_1", "chance_1"} <= set(table)


def test_embed_writes_vectors_and_prints_the_table(tmp_path):
    rows = (
        f"u{n},{'ab'[n % 2]}{step % 3},{1709270760 + step}" for n in range(28) for step in range(6)
    )
    (tmp_path / "log.csv").write_text("\n".join(["user,action,time", *rows]))
    (tmp_path / "labels.csv").write_text(
        "\n".join(["user,odd", *(f"u{n},{n % 2}" for n in range(28))])
    )
    options = [
        "--labels",
        tmp_path / "labels.csv",
        "--label",
        "odd",
        "--size",
        8,
        "-o",
        tmp_path / "users.csv",
    ]
    auc = run_lshp_json("embed", tmp_path / "log.csv", *options)["auc"]
    expected = {"bin", "freq", "skip-gram", "pv-dm", "pv-dm+skip-gram", "pv-dbow"}
    assert set(auc) == expected | ({"pv-dm-gensim"} if find_spec("gensim") else set())
    assert auc["bin"] == 1
    assert list(pd.read_csv(tmp_path / "users.csv"))[:6] == [
        "user",
        "group",
        "events",
        "x",
        "y",
        "v1",
    ]


def test_report_uses_the_saved_fit(log_path, tmp_path):
    saved = tmp_path / "a.lshp"
    report = tmp_path / "report.html"
    fit_result = run_lshp_json("fit", log_path, "--beta-m", 7, "-o", saved)
    assert run_lshp_json("fit", saved) == fit_result
    assert len(
        run_lshp_json("report", saved, "-o", report)["findings"]
    ) == 5 and "β_m = 7" in report.read_text(encoding="utf-8")


def test_local_cluster_fit_matches_in_process_fit(log_path):
    model_flags = ["--beta-m", 3, "--beta-s", 0.01, "--eta", 1]
    on_cluster, in_process = (
        run_lshp_json("fit", log_path, *model_flags, *cluster_flags)
        for cluster_flags in (["--scheduler", "local"], [])
    )
    assert on_cluster["objective"] == pytest.approx(
        in_process["objective"], abs=in_process["gap"] + 1e-6
    )


def test_error_message_names_the_relevant_flag():
    assert "(See --user.)" in run_lshp("inspect", EXPORTS / "clean.csv", "--user", "visitor").stderr
    assert (
        "--time-format day-first or" in run_lshp("inspect", EXPORTS / "ambiguous_dates.csv").stderr
    )


def test_segment_option_matches_python_api(log_path, tmp_path):
    segment = "did not action 2 and first seen before 2025-01-20"
    log = read_log(log_path)
    expected = links(log, segment=segment)
    actual = pd.DataFrame(run_lshp_json("links", log_path, "--segment", segment)["links"])
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False)
    n_users = in_segment(log, segment).sum()
    assert run_lshp_json("inspect", log_path, "--segment", segment)["users"] == n_users < 200
    completed = run_lshp("predict", log_path, "--segment", segment, "-o", tmp_path / "a.csv")
    assert (
        len(pd.read_csv(tmp_path / "a.csv")) == n_users
        and f"is {n_users} of 200" in completed.stderr
    )


@pytest.mark.parametrize("name", ["last-week.lshp", "recipe.json"])
def test_recipe_applies_to_another_log_and_options_override_it(
    log_path, simulated_log, tmp_path, name
):
    frame = simulated_log.to_frame().drop(columns="session")
    early = Segment("Early", parse_segment("first seen before 2025-01-15").conditions)
    recipe_options = {"reading": {"exclude_actions": "action 1"}, "model": {"beta_m": 5, "eta": 2}}
    earlier = Analysis(frame, segments=[early], goal="action 3", title="Weekly", **recipe_options)
    earlier.save(tmp_path / "last-week.lshp")
    (tmp_path / "recipe.json").write_text(earlier.recipe.to_json(), encoding="utf-8-sig")

    options = ["--recipe", tmp_path / name, "--segment", "early", "--eta", 7]
    expected = Analysis(log_path, earlier.recipe, segment="Early", model={"eta": 7}).fit
    actual = run_lshp_json("fit", log_path, *options)
    assert (actual["beta_m"], actual["eta"], actual["objective"]) == (5, 7, expected.objective)
    assert "action 1" not in expected.actions
    run_lshp_json("report", log_path, *options, "-o", tmp_path / "report.html")
    body = (tmp_path / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    assert (
        "<h1>Weekly</h1>" in body and "<b>action 3</b>" in body.partition("<h2>The goal")[2][:400]
    )


def test_funnel_flow_and_retention_match_python_api(log_path, tmp_path):
    log = read_log(log_path)
    steps = ["action 1", "action 2|action 3", "action 1"]
    step_flags = [part for step in steps for part in ("--step", step)]
    for arguments, name, expected in (
        (["funnel", *step_flags, "--within", "2d"], "steps", funnel(log, steps, "2d")),
        (
            ["flow", "--before", "action 2", "--collapse"],
            "steps",
            flow(log, before="action 2", collapses_repeats=True),
        ),
        (["retention", "--period", "day"], "cohorts", retention(log, "day")),
    ):
        actual = pd.DataFrame(run_lshp_json(*arguments, log_path)[name])
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False)
    completed = run_lshp(
        "funnel", log_path, *step_flags, "--within", "1h", "--stopped", 2, "-o", tmp_path / "a.csv"
    )
    assert (
        f"{len(pd.read_csv(tmp_path / 'a.csv'))} dropped off before action 2 or action 3"
        in completed.stdout
    )
    assert (
        "is longer than the log"
        in run_lshp("funnel", log_path, *step_flags, "--within", "99d").stderr
    )


def test_drivers_credit_and_goal_probabilities_match_python_api(tmp_path):
    path = ROOT / "sample_data" / "simulated_phone_shop.csv.gz"
    log = read_log(path)
    for name, api_function in (("drivers", drivers), ("credit", credit)):
        actual = pd.DataFrame(
            run_lshp_json(name, path, "--goal", "Checkout", "--within", "3d")[name]
        )
        expected = api_function(log, "Checkout", "3d").drop(columns="against", errors="ignore")
        pd.testing.assert_frame_equal(
            actual[expected.columns], expected, check_dtype=False, rtol=1e-4
        )
    run_lshp("predict", path, "--goal", "Purchase", "-o", tmp_path / "a.csv")
    written = pd.read_csv(tmp_path / "a.csv", index_col="user")["goal_7d"]
    assert written.to_dict() == pytest.approx(
        goal_chances(log).set_index("user")["goal_7d"].to_dict(), rel=1e-3
    )
