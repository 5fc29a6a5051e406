import numpy as np
import pandas as pd
import pytest
from commands import run_lshp, run_lshp_json
from factories import START, generate_event_lists, make_log
from hypothesis import given
from paths.steady_shop import simulate_steady_shop

from lshp_core import Analysis, InputError, Step, changes, load, properties, read_log
from lshp_core.paths.funnels import build_funnel
from lshp_core.paths.period_counts import MeasureInputs, count_measures
from lshp_core.text.durations import HOUR
from lshp_core.text.rich_text import as_text
from lshp_core.views.overview import summary


@given(generate_event_lists())
def test_period_counts_match_pandas(events):
    log = make_log([*events, ("z", "b", 0)])
    edges = log.start + HOUR * np.array([0, 1, 30])
    frame = log.to_frame()
    funnel = build_funnel(log, [Step("a"), Step("b")], "520w")
    period_counts = count_measures(
        MeasureInputs(log, log.action_codes == 0, "a", funnel, {}), edges, log.events_per_action
    )
    frame["before"] = frame["action"].shift().where((log.gaps > 0) & ~log.opens_session)
    for period, counts in enumerate(period_counts.sum_by_period(2)):
        is_inside = (log.times >= edges[period]) & (log.times < edges[period + 1])
        period_events = frame[is_inside]
        pairs = period_events[period_events["user"].duplicated()]
        a_times, b_times = (
            period_events[period_events["action"] == name].groupby("user")["time"] for name in "ab"
        )
        for (measure, action, source, _), count in zip(
            period_counts.measures.to_numpy(), counts, strict=True
        ):
            expected = {
                "active users": period_events["user"].nunique(),
                "new users": log.opens_user[is_inside].sum(),
                "visits": log.opens_session[is_inside].sum(),
                "link": pairs["user"][
                    (pairs["before"] == source) & (pairs["action"] == action)
                ].nunique(),
                "funnel step": len(a_times)
                if action == "a"
                else (b_times.max() - a_times.min() >= pd.Timedelta(0)).sum(),
            }
            assert count == expected.get(
                measure, period_events["user"][period_events["action"] == action].nunique()
            )


@pytest.fixture(scope="module")
def events():
    return simulate_steady_shop(0)


def to_timestamp(number):
    return START + pd.Timedelta(days=number)


@pytest.mark.slow
@pytest.mark.parametrize("cutoff_day", [78, 74, 60, 30])
def test_goal_outage_is_first_change_and_first_finding(events, cutoff_day):
    analysis = Analysis(
        events[(events["action"] != "Purchase") | (events["time"] < to_timestamp(cutoff_day))]
    )
    first = changes(analysis).iloc[0]
    assert (first["measure"], first["action"]) == ("goal rate", "Purchase") and first[
        "after"
    ] < first["before"] / 2
    assert abs(pd.Timestamp(first["began"]) - to_timestamp(cutoff_day)).days <= 1
    assert "who reached the goal, Purchase, fell from" in as_text(
        summary.findings(analysis).findings[0].sentence
    )


@pytest.mark.slow
def test_traffic_drop_is_detected_with_segment_and_no_false_positives(events):
    mask = (events["time"] < to_timestamp(77)) | (events["device"] != "phone")
    detected = changes(read_log(events[mask]))
    assert (
        {"active users", "visits"}
        <= set(detected["measure"])
        <= {"active users", "visits", "new users"}
    )
    assert detected.iloc[0][["measure", "began", "segment"]].tolist() == [
        "active users",
        "2024-05-17",
        "device = phone",
    ]
    assert (
        detected["after"][0]
        == events[mask & events["time"].between(to_timestamp(77), to_timestamp(84), "left")][
            "user"
        ].nunique()
    )


@pytest.mark.slow
def test_added_and_removed_actions_are_detected_at_given_date(events):
    renamed = events.assign(
        action=events["action"].mask(
            (events["action"] == "Page 3") & (events["time"] >= to_timestamp(42)), "Fresh"
        )
    )
    detected = changes(read_log(renamed), at=str(to_timestamp(42).date())).set_index("action")
    assert detected["after"]["Page 3"] == 0 == detected["before"]["Fresh"] and len(detected) == 2
    assert changes(read_log(renamed)).empty


@pytest.mark.slow
def test_stationary_logs_rarely_report_changes():
    frames = (simulate_steady_shop(seed, days=70 + seed % 7 + seed / 20) for seed in range(20))
    assert (
        sum(
            changes(read_log(frame), period=period).empty
            for frame in frames
            for period in ("7d", "1d")
        )
        >= 36
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "90m"}, "whole number of days"),
        ({"period": "70d"}, "fewer than two"),
        ({"at": "2030-01-01"}, "on each side of"),
    ],
)
def test_invalid_comparison_raises_input_error(events, options, message):
    with pytest.raises(InputError, match=message):
        changes(read_log(events.head(30_000)), **options)


@pytest.mark.parametrize("is_saved", [False, True])
def test_overlapping_exports_merge_to_full_log_with_original_duplicates(events, is_saved):
    full_frame = pd.concat([events.head(6000), events[2500:2510]]).sort_values("time")
    cuts = full_frame["time"].quantile([0.3, 0.4, 0.6, 0.7]).tolist()
    first, second, third = (
        full_frame[full_frame["time"].between(*span)]
        for span in ((START, cuts[2]), (cuts[0], cuts[3]), (cuts[1], to_timestamp(99)))
    )
    reading = {"exclude_actions": ["Page 1"], "session_gap": "10m"}
    analysis = Analysis(first, reading=reading)
    expected = Analysis(full_frame, reading=reading)
    for export in (second, third):
        analysis = load(analysis.to_bytes()) if is_saved else analysis
        analysis = analysis.edit(added=[*analysis.inputs.added, export])
    assert analysis.log.digest == expected.log.digest
    assert properties(analysis.log).astype(str).equals(properties(expected.log).astype(str))
    pd.testing.assert_frame_equal(analysis.model.links(), expected.model.links())
    origin = analysis.log.origin
    assert origin.dropped["in an earlier export"] > 3000
    assert (
        origin.rows_read
        == len(first) + len(second) + len(third)
        == len(analysis.log) + sum(origin.dropped.values())
    )


@pytest.mark.slow
def test_cli_appends_export_and_validates_output_extension(events, tmp_path):
    stopped = events[(events["action"] != "Purchase") | (events["time"] < to_timestamp(77))]
    old, new, saved = (tmp_path / name for name in ("old.csv", "new.csv", "a.lshp"))
    stopped[stopped["time"] < to_timestamp(70)].to_csv(old, index=False)
    stopped[stopped["time"] > to_timestamp(60)].to_csv(new, index=False, sep=";")
    run_lshp("fit", old, "-o", saved)
    detected = run_lshp_json("changes", saved, "--add", new, "-o", tmp_path / "a.parquet")[
        "changes"
    ]
    assert (
        [row["after"] for row in detected]
        == changes(read_log(stopped))["after"].tolist()
        == pd.read_parquet(tmp_path / "a.parquet")["after"].tolist()
    )
    for command, name in (("report", "a.pdf"), ("predict", "a.json"), ("fit", "a.csv")):
        assert "its name must end in" in run_lshp(command, old, "-o", tmp_path / name).stderr
