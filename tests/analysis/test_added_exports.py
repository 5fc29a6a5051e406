"""Adding exports equals reading the full log, or raises an error that states the cause."""

import numpy as np
import pandas as pd
import pytest
from commands import run_lshp, run_lshp_json
from factories import START
from hypothesis import given, settings
from hypothesis import strategies as st

from lshp_core import Analysis, InputError, NeedsChoice, attributes, funnel, in_segment, load

MODEL = {"beta_m": 3, "beta_s": 0.01, "eta": 1}
ISO = "%Y-%m-%d %H:%M:%S"
DAY_FIRST = "%d/%m/%Y %H:%M:%S"


def simulate_events(seed, day_count=40):
    """Users arrive throughout, and `device` and `category` describe users and actions."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(day_count * 86_400, size=400))
    users = rng.integers(np.arange(400) // 10 + 3)
    actions = rng.integers(4, size=400)
    return pd.DataFrame(
        {
            "user": [f"u{user}" for user in users],
            "action": np.array([*"abcd"])[actions],
            "time": START + pd.to_timedelta(seconds, "s"),
            "device": np.where(users % 3, "mobile", "desktop"),
            "category": np.where(actions < 2, "browse", "buy"),
        }
    )


EVENTS = simulate_events(0)
MARCH = EVENTS[EVENTS["time"] < "2024-04-01"]
APRIL = EVENTS[EVENTS["time"] >= "2024-04-01"]


def to_csv(events, date_format=ISO):
    return events.to_csv(index=False, date_format=date_format).encode()


@pytest.fixture(params=["original files", "saved file"])
def open_log(request):
    def open_content(content, **changes):
        analysis = Analysis(content, model=MODEL, **changes)
        return load(analysis.to_bytes()) if request.param == "saved file" else analysis

    return open_content


def assert_same_analysis(actual, expected):
    pd.testing.assert_frame_equal(actual.log.to_frame(), expected.log.to_frame())
    for actual_table, expected_table in zip(
        *map(attributes, (actual.log, expected.log)), strict=True
    ):
        assert len(expected_table.columns) == 1
        pd.testing.assert_frame_equal(actual_table, expected_table)
    segment = "device = mobile and did d"
    assert (in_segment(actual.log, segment) == in_segment(expected.log, segment)).all()
    pd.testing.assert_frame_equal(
        funnel(actual, [*"abc"], "7d", by="device"), funnel(expected, [*"abc"], "7d", by="device")
    )


@settings(max_examples=settings().max_examples // 5)
@given(st.integers(0, 1000), st.sets(st.integers(60, 399), min_size=1, max_size=3), st.data())
def test_overlapping_exports_added_to_saved_files_equal_full_log(seed, boundaries, data):
    events = simulate_events(seed)
    boundaries = sorted(boundaries)
    analysis = Analysis(to_csv(events[: boundaries[0]]), model=MODEL)
    for start, stop in zip(boundaries, [*boundaries[1:], len(events)], strict=True):
        export = events[start - data.draw(st.integers(0, start)) : stop]
        date_format = data.draw(st.sampled_from([ISO, "%d %b %Y %H:%M:%S"]))
        analysis = load(analysis.to_bytes()).edit(added=[to_csv(export, date_format)])
    assert_same_analysis(load(analysis.to_bytes()), Analysis(to_csv(events)))


def test_export_is_added_when_user_codes_overflow_int8(open_log):
    events = EVENTS.assign(user=np.arange(len(EVENTS)) // 2)
    assert len(open_log(to_csv(events[:200])).edit(added=[to_csv(events[200:])]).log.users) == 200


def test_label_overriding_a_column_persists_after_saving():
    labels = pd.DataFrame({"user": EVENTS["user"].unique(), "device": "tablet"})
    reopened = load(Analysis(to_csv(EVENTS), labels=labels, model=MODEL).to_bytes())
    assert set(attributes(reopened.log)[0]["device"]) == {"tablet"}


def test_ambiguous_export_dates_inherit_log_date_order(open_log):
    analysis = open_log(to_csv(MARCH, DAY_FIRST)).edit(added=[to_csv(APRIL, DAY_FIRST)])
    assert_same_analysis(analysis, Analysis(to_csv(EVENTS)))


@pytest.mark.parametrize("log_format", [ISO, "%m/%d/%Y %H:%M:%S"])
def test_export_in_another_date_order_requires_time_format(open_log, log_format):
    analysis = open_log(to_csv(MARCH, log_format)).edit(added=[to_csv(APRIL, DAY_FIRST)])
    with pytest.raises(NeedsChoice, match="day or the month"):
        len(analysis.log)
    resolved = analysis.edit(reading={"time_format": "day-first"})
    assert_same_analysis(load(resolved.to_bytes()), Analysis(to_csv(EVENTS)))


def test_export_in_another_time_format_is_parsed_independently(open_log):
    epoch_seconds = APRIL["time"].astype("datetime64[s]").astype(int)
    analysis = open_log(to_csv(MARCH, DAY_FIRST), reading={"time_format": DAY_FIRST})
    added = analysis.edit(added=[to_csv(APRIL.assign(time=epoch_seconds))])
    assert len(added.log) == len(EVENTS)


def test_export_without_seconds_is_deduplicated(open_log):
    exports = [to_csv(EVENTS[100:300], "%Y-%m-%d %H:%M"), to_csv(EVENTS[150:])]
    log = open_log(to_csv(EVENTS[:200])).edit(added=exports).log
    assert len(log) == len(EVENTS)
    assert log.origin.notes[-2:] == (
        "Added export 1: 100 of its 200 rows were new.",
        "Added export 2: 100 of its 250 rows were new.",
    )


@pytest.mark.parametrize(
    ("reading", "export", "reason"),
    [
        ({"until": "2024-03-31"}, APRIL, "outside the date range"),
        ({}, MARCH[50:], "in an earlier export"),
    ],
)
def test_export_without_new_events_is_rejected(open_log, reading, export, reason):
    with pytest.raises(InputError, match=f"set aside .{reason}: {len(export)}"):
        len(open_log(to_csv(MARCH), reading=reading).edit(added=[to_csv(export)]).log)


def test_accepted_export_can_be_filtered_out_later():
    analysis = Analysis(to_csv(MARCH), added=[to_csv(APRIL)])
    assert len(analysis.log) == len(EVENTS)
    assert len(analysis.edit(reading={"until": "2024-03-31"}).log) == len(MARCH)


def test_add_flag_accepts_time_format_and_reports_new_rows(tmp_path):
    saved, export, output = (tmp_path / name for name in ("a.lshp", "april.csv", "b.lshp"))
    Analysis(to_csv(MARCH), model=MODEL).save(saved)
    export.write_bytes(to_csv(APRIL, DAY_FIRST))
    assert "--time-format day-first" in run_lshp("fit", saved, "--add", export).stderr
    completed = run_lshp("fit", saved, "--add", export, "--time-format", "day-first", "-o", output)
    assert f"{len(APRIL)} of its {len(APRIL)} rows were new" in completed.stderr
    assert run_lshp_json("fit", output)["events"] == len(EVENTS)
