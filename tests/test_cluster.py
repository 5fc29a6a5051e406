"""Distributed fits, on a real scheduler and worker processes on loopback."""

import os
import re
import signal
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from commands import ROOT, run_lshp_json
from distributed import Client, wait
from factories import START
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lshp_core import (
    LSHP,
    Analysis,
    FitSettings,
    InputError,
    NeedsChoice,
    ReadSettings,
    Step,
    changes,
    describe,
    flow,
    funnel,
    load,
    read_log,
    retention,
)
from lshp_core.analysis import storage
from lshp_core.cluster import file_splits, reading, sharded_solver
from lshp_core.cluster.connection import start_local_cluster
from lshp_core.cluster.fitting import fit_on_cluster
from lshp_core.hawkes import attribution
from lshp_core.views.forecast import aggregate_views
from lshp_core.views.paths import flow_views, funnel_views

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]


@pytest.fixture(scope="module")
def client():
    with start_local_cluster(n_workers=2) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def parquet_glob(shop, tmp_path_factory):
    """Files split by time, so that users span files. One action has half of all events."""
    directory = tmp_path_factory.mktemp("parts")
    frame = shop.select_users(np.arange(2000)).to_frame().drop(columns="session")
    frame = pd.concat(
        [frame, frame.assign(action="Scroll", time=frame["time"] + pd.Timedelta(seconds=1))]
    ).sort_values("time")
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
        frame.iloc[rows].to_parquet(directory / f"{index}.parquet", index=False)
    return directory / "*.parquet"


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(reading, "EVENTS_PER_TASK_RANGE", (15_000, 15_000))
    monkeypatch.setattr(reading, "MAX_TUNING_EVENTS", 15_000)
    monkeypatch.setattr(sharded_solver, "SAMPLE_SIZE", 20_000)


@pytest.mark.parametrize("likelihood", ["exact", "paper"])
def test_cluster_fit_matches_local_optimum_and_reports_its_sample(client, parquet_glob, likelihood):
    messages = set()
    fit_settings = FitSettings(17, 0.005, 1, likelihood)
    cluster_fit = fit_on_cluster(
        client,
        [parquet_glob],
        settings=fit_settings,
        progress=lambda _, message: messages.add(message),
    )
    log = read_log(parquet_glob)
    local_model = LSHP(17, 0.005, 1, likelihood=likelihood).fit(log)
    assert cluster_fit.fit.converged and "Fitting the commonest actions" in messages
    assert abs(cluster_fit.fit.objective - local_model.objective_) <= max(
        cluster_fit.fit.gap, local_model.gap_
    )
    np.testing.assert_allclose(
        attribution.build_link_table(cluster_fit.fit)["events"][:50],
        local_model.links()["events"][:50],
        rtol=1e-3,
    )

    summary = describe(
        load(Analysis(storage.SavedAnalysis(cluster_fit.log, cluster_fit.fit)).to_bytes()).log
    )
    assert summary["rows_read"] == len(log) == summary["events"] + sum(summary["dropped"].values())
    assert f"a random {summary['users']} of its 2,000 users" in summary["notes"][0]


def test_partitions_report_their_size_and_retain_no_cached_arrays(client, parquet_glob):
    partitions = reading.read_on_cluster(client, [parquet_glob], ReadSettings()).partitions
    wait(partitions.tasks)
    sizes = client.nbytes([task.key for task in partitions.tasks], summary=False)
    assert sum(sizes.values()) > partitions.map_reduce(
        lambda log: log.times.nbytes + log.action_codes.nbytes
    )
    partitions.gather(lambda log: log.gaps)
    assert not any(partitions.gather(lambda log: "gaps" in vars(log)))


def test_fit_is_unchanged_after_a_worker_is_killed(client, parquet_glob):
    expected = fit_on_cluster(client, [parquet_glob]).fit
    killed_pids = []

    def kill_worker(fraction, message):
        if fraction >= 0.7 and not killed_pids:
            killed_pids.append(next(iter(client.run(os.getpid).values())))
            os.kill(killed_pids[0], signal.SIGKILL)

    assert (
        fit_on_cluster(client, [parquet_glob], progress=kill_worker).fit.objective
        == expected.objective
        and killed_pids
    )


def test_invalid_input_error_names_the_cause(client, parquet_glob, tmp_path):
    with pytest.raises(InputError, match="does not take paper_filters"):
        fit_on_cluster(client, [parquet_glob], ReadSettings(paper_filters=True))
    (tmp_path / "a.csv").write_text("user,action,time\nu,a,01/02/2024 10:00\n")
    with pytest.raises(InputError, match="day or the month"):
        fit_on_cluster(client, [tmp_path / "a.csv"])


@pytest.mark.parametrize("file_name", ["titled.csv", "lines.jsonl"])
def test_text_file_splits_read_every_row_once(client, parquet_glob, tmp_path, file_name):
    frame = pd.read_parquet(parquet_glob.parent)
    path = tmp_path / file_name
    if file_name == "lines.jsonl":
        frame.astype(str).to_json(path, orient="records", lines=True)
    else:
        lines = frame.to_csv(index=False, sep=";").splitlines()
        for line_index in (20, len(lines) // 2):
            lines.insert(line_index, "one;cell;too;many")
        path.write_text("\r\n".join(["Export of events", "", *lines]))
    assert len(file_splits.plan_splits([path], 15_000)) > 3

    cluster_fit = fit_on_cluster(client, [path], settings=FitSettings(17, 0.005, 1))
    log = read_log(path)
    local_model = LSHP(17, 0.005, 1).fit(log)
    assert cluster_fit.log.origin.rows_read == log.origin.rows_read
    assert cluster_fit.log.origin.dropped.items() > log.origin.dropped.items()
    assert abs(cluster_fit.fit.objective - local_model.objective_) <= max(
        cluster_fit.fit.gap, local_model.gap_
    )


def write_csv_parts(directory, *times_by_file):
    """Write one CSV per list of timestamps, and return a glob that matches them."""
    for index, times in enumerate(times_by_file):
        rows = (f"u{row % 7},{'ab'[row % 2]},{time},web" for row, time in enumerate(times))
        header = "user,action,time,device" if index % 2 == 0 else "User,Action,Time,Device"
        (directory / f"{index}.csv").write_text("\n".join([header, *rows]))
    return directory / "*.csv"


def make_timestamps(pattern, count=40):
    return [pattern.format(f"10:{minute:02}") for minute in range(count)]


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ([make_timestamps("Dec 30 {}"), make_timestamps("Jan 2 {}")], {"year": "2023-2024"}),
        ([make_timestamps("2024-03-01 {}"), make_timestamps("2099-12-31 {}", 5)], {}),
        ([make_timestamps("25/03/2024 {}"), make_timestamps("01/04/2024 {}")], {}),
        ([make_timestamps("2024-03-01T{}:00Z"), make_timestamps("2024-03-02 {}")], {}),
        (
            [make_timestamps("2024-03-01T{}:00+02:00"), make_timestamps("2024-03-02 {}")],
            {"timezone": "Asia/Tokyo"},
        ),
        ([["2024-03-01"] * 9, make_timestamps("2024-03-02 {}")], {"timezone": "Asia/Tokyo"}),
        ([["2024-03-01"] * 9, ["2024-03-02"] * 9], {}),
        (
            [
                make_timestamps("2024-03-01 {}") * 2,
                [*make_timestamps("2024-03-02 {}", 6), *["soon"] * 5],
            ],
            {},
        ),
    ],
)
def test_multi_file_time_parsing_matches_local_reader(client, tmp_path, times, options):
    files = write_csv_parts(tmp_path, *times)
    actual = fit_on_cluster(client, [files], ReadSettings(**options)).log
    log = read_log(files, **options)
    assert actual.to_frame().equals(log.to_frame()) and actual.tick == log.tick
    assert actual.session_gap == log.session_gap and actual.origin.dropped == log.origin.dropped
    assert any("and not “device”" in note for note in actual.origin.notes)


@pytest.mark.parametrize(
    ("times", "setting"),
    [
        ([make_timestamps("2024-03-01T{}:00+02:00"), make_timestamps("2024-03-02 {}")], "timezone"),
        ([make_timestamps("2024-03-01 {}"), make_timestamps("2099-12-31 {}")], "keep_going"),
    ],
)
def test_multi_file_log_raises_same_needs_choice_as_local_reader(client, tmp_path, times, setting):
    files = write_csv_parts(tmp_path, *times)
    for read in (read_log, lambda files: fit_on_cluster(client, [files])):
        with pytest.raises(NeedsChoice) as raised:
            read(files)
        assert raised.value.setting == setting


@pytest.mark.parametrize(
    "name", ["signed_in_later.csv", "ga4.jsonl", "lifecycle.csv", "snowplow_enriched.tsv"]
)
def test_layout_kind_and_identities_are_resolved_across_files(client, tmp_path, name):
    lines = (Path(__file__).parent / "reading" / "layouts" / name).read_text().splitlines(True)
    header = lines.pop(0) if name.endswith(".csv") else ""
    for index, part in enumerate((lines[:10], lines[10:])):
        (tmp_path / f"{index}-{name}").write_text(header + "".join(part))
    actual = fit_on_cluster(client, [tmp_path]).log
    log = read_log(tmp_path)
    assert (actual.digest, actual.kind, actual.zone) == (log.digest, log.kind, log.zone)
    assert len(actual.users) == 5 and actual.origin.dropped == log.origin.dropped


def test_split_inside_quoted_cell_is_rejected(tmp_path):
    path = tmp_path / "notes.csv"
    cell = "a line\n" * 50
    path.write_text("user,action,time\n" + f'u,"{cell}",2024-01-13 10:00\n' * 20)
    with pytest.raises(InputError, match="line breaks inside quotes"):
        file_splits.read_split(file_splits.plan_splits([path], 400)[0], ReadSettings())


def test_log_is_too_large_when_it_exceeds_available_memory(parquet_glob, monkeypatch):
    assert not file_splits.is_too_large([parquet_glob], 220)
    monkeypatch.setattr(file_splits, "get_available_memory", lambda: 10**6)
    assert file_splits.is_too_large([parquet_glob], 220)


IRRELEVANT_FILES = {
    "README.md": "# Events\n\nOne row for each, exported nightly.\n",
    "users.csv": "user,plan,country\nu0,pro,fr\nu1,free,de\n",
    "picture.png": "\0" * 20,
    "empty.csv": "",
    "empty.parquet": "",
    "header.csv": "user,action,time\n",
    "set aside.csv": "user,action,time\n,a,2024-03-02 10:00:00\n",
}


def simulate_eight_weeks(seed):
    """Return events in which action "c" stops after week 6, so that there is a change to detect."""
    rng = np.random.default_rng(seed)
    session_count = 2500
    users = rng.integers(150, size=session_count)
    starts = rng.integers(8 * 7 * 24, size=session_count) * 3600
    sessions = pd.DataFrame({"user": [f"u{code}" for code in users], "start": starts})
    rows = sessions.loc[sessions.index.repeat(rng.integers(1, 6, session_count))]
    step = rows.groupby(level=0).cumcount().to_numpy()
    action = np.where(rng.random(len(rows)) < 0.7, step % 4, rng.integers(6, size=len(rows)))
    seconds = rows["start"] + 60 * (step - (rng.random(len(rows)) < 0.1) * (step > 0))
    frame = pd.DataFrame({"user": rows["user"], "action": np.array([*"abcdef"])[action]})
    frame["time"] = START + pd.to_timedelta(seconds, "s")
    return frame[(frame["action"] != "c") | (seconds < 6 * 7 * 86_400)]


@settings(max_examples=settings().max_examples // 40)
@given(
    st.integers(0, 100),
    st.lists(st.integers(0, 6000), min_size=1, max_size=5),
    st.sets(st.sampled_from(sorted(IRRELEVANT_FILES))),
    st.sampled_from([900, 2500]),
)
@example(0, [1, 2, 2, 3000], set(IRRELEVANT_FILES), 900)
def test_randomly_split_log_gives_equal_local_and_cluster_results(
    client, tmp_path_factory, seed, boundaries, irrelevant_files, events_per_task
):
    directory = tmp_path_factory.mktemp("split_log")
    frame = simulate_eight_weeks(seed).sample(frac=1, random_state=seed)
    for index, (start, stop) in enumerate(pairwise([0, *sorted(boundaries), len(frame)])):
        frame[start:stop].to_csv(directory / f"{index}.csv", index=False)
    for name in irrelevant_files:
        (directory / name).write_text(IRRELEVANT_FILES[name])
    options = {"model": {"beta_m": 20, "beta_s": 0.01, "eta": 1}, "goal": "d"}
    local = Analysis(directory, **options)
    remote = Analysis(directory, client=client, **options)
    with mock.patch.multiple(
        reading, EVENTS_PER_TASK_RANGE=(events_per_task,) * 2, MAX_TUNING_EVENTS=2000
    ):
        assert len(remote.log) <= 2000 < len(local.log)

    assert remote.log.origin.rejected_counts == local.log.origin.rejected_counts
    assert sorted(re.findall(r"[\w.]+", str(remote.log.origin.naming_notes))) == sorted(
        re.findall(r"[\w.]+", str(local.log.origin.naming_notes))
    )
    for run_query in (
        lambda analysis: funnel(analysis, [*"abd"], "2d"),
        lambda analysis: funnel(analysis, [*"aab"], "visit"),
        lambda analysis: flow(analysis, "b", "b", width=3),
        lambda analysis: flow_views.build_entry_exit_view(analysis).tables["exits"],
        lambda analysis: retention(analysis, "week", "e"),
        lambda analysis: changes(analysis.edit(funnel={"steps": [Step("a"), Step("c")]})),
    ):
        assert len(run_query(local))
        pd.testing.assert_frame_equal(run_query(remote), run_query(local))
    # The fits differ within tolerance, so evidence is recomputed locally for the cluster's fit.
    expected_evidence = replace(remote.fit, events=local.log, full_evidence=None).evidence
    for actual in (remote.fit.evidence, load(remote.to_bytes()).fit.evidence):
        pd.testing.assert_frame_equal(actual.links, expected_evidence.links)
        pd.testing.assert_frame_equal(actual.habits, expected_evidence.habits)
        assert (actual.links["verdict"] == "leads to").any()
    # The networks use float32, whose rounding depends on a row's index in its batch.
    pd.testing.assert_frame_equal(remote.predict(), remote.model.predict(local.log), atol=1e-6)


def test_commands_with_scheduler_cover_the_full_log(client, parquet_glob, tmp_path):
    scheduler_flags = "--scheduler", client.scheduler.address
    for command in (["funnel", "--step", "Add to cart", "--step", "Purchase"], ["retention"]):
        assert run_lshp_json(
            command[0], parquet_glob, *command[1:], *scheduler_flags
        ) == run_lshp_json(command[0], parquet_glob, *command[1:])
    response = run_lshp_json(
        "predict", parquet_glob, "--goal", "Purchase", "-o", tmp_path / "a.csv", *scheduler_flags
    )
    written = pd.read_csv(tmp_path / "a.csv")
    assert (
        response["users"] == 2000 == written["user"].nunique() and written["goal_7d"].notna().all()
    )


def test_sample_only_operations_are_rejected(client, parquet_glob):
    analysis = Analysis(parquet_glob, client=client)
    for run_query in (
        lambda: funnel(analysis, ["Add to cart", "Purchase"], by="device"),
        lambda: funnel_views.build_dropoff_view(analysis),
        lambda: retention(analysis, segment="did Purchase"),
        lambda: aggregate_views.build_totals_forecast_view(analysis),
        lambda: analysis.edit(intervals=True).fit,
    ):
        with pytest.raises(InputError, match="A cluster"):
            run_query()


def test_retries_tie_order_aliases_and_number_formats_match_one_process(client, tmp_path):
    rng = np.random.default_rng(0)
    rows = np.arange(20_000)
    ga4 = pd.DataFrame(
        {
            "user_pseudo_id": rows // 40,
            "event_name": rng.choice(["view_item", "add_to_cart", "scroll"], len(rows)),
            "event_timestamp": (1740823200 + rows // 4 * 60) * 10**6,
            "batch_event_index": rng.integers(3, size=len(rows)),
            "event_id": rows,
            "price": rng.choice(["1.234", "7", "2,5"], len(rows)),
        }
    )
    retries = ga4.sample(500, random_state=0).eval("event_timestamp = event_timestamp + 10**12")
    process = ga4.iloc[:, :3].set_axis(["case", "activity", "timestamp"], axis=1)
    posthog = pd.read_json(ROOT / "tests/reading/tools/posthog_logout.jsonl", lines=True)
    posthog = posthog.join(pd.json_normalize(posthog.pop("properties")).add_prefix("properties."))
    for name, parts, read_settings in [
        ("ga4", [retries, ga4], ReadSettings(where="price > 5")),
        ("process", [process[:10_002], process[10_002:]], ReadSettings(kind="cases")),
        ("posthog", [posthog[::2], posthog[1::2]], ReadSettings()),
    ]:
        for index, part in enumerate(parts):
            part.to_csv(tmp_path / f"{name}-{index}.csv", index=False)
        path = tmp_path / f"{name}-*.csv"
        expected = read_log(path, read_settings)
        partitions = reading.read_on_cluster(client, [path], read_settings).partitions
        frames = partitions.gather(lambda log: log.to_frame().assign(time=log.times, end=log.end))
        actual = pd.concat(frames).astype({"user": str, "action": str})
        actual = actual.sort_values("user", kind="stable")
        assert actual["time"].tolist() == expected.times.tolist()
        assert actual["action"].tolist() == expected.to_frame()["action"].tolist()
        assert set(actual["end"]) == {expected.end}
        assert expected.origin.dropped.items() <= partitions.sample.origin.dropped.items()
