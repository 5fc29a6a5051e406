"""One small log in the export formats of many tools."""

import json
from pathlib import Path

import pytest

from lshp_core import InputError, describe, read_log

EXPORTS = Path(__file__).parent / "exports"
EXPECTED = json.loads((EXPORTS / "expected.json").read_text())


@pytest.mark.parametrize("name", [name for name, entry in EXPECTED.items() if "asks" not in entry])
def test_export_matches_clean_file(name):
    log = read_log(EXPORTS / name)
    summary = describe(log)
    assert summary["rows_read"] == summary["events"] + sum(summary["dropped"].values())
    summary["dropped"] = sum(summary["dropped"].values())
    expected = {key: value for key, value in EXPECTED[name].items() if key != "note"}
    assert {key: summary[key] for key in expected} == expected
    assert log.digest == read_log(EXPORTS / "clean.csv").digest


@pytest.mark.parametrize("name", [name for name, entry in EXPECTED.items() if "asks" in entry])
def test_ambiguous_export_raises_error(name):
    with pytest.raises(InputError, match=EXPECTED[name]["asks"]):
        read_log(EXPORTS / name)


@pytest.mark.parametrize(
    ("name", "options", "expected_first"),
    [
        ("ambiguous_dates.csv", {"time_format": "day-first"}, "2024-03-01T05:26:00"),
        ("ambiguous_dates.csv", {"time_format": "month-first"}, "2024-01-03T05:26:00"),
        ("ambiguous_dates.csv", {"time_format": "%d/%m/%Y %H:%M"}, "2024-03-01T05:26:00"),
        ("no_year.csv", {"year": 2023}, "2023-03-01T05:26:00"),
        ("no_year.csv", {"year": "2024", "time_format": "%d %b, %H:%M"}, "2024-03-01T05:26:00"),
    ],
)
def test_options_resolve_ambiguous_export(name, options, expected_first):
    assert describe(read_log(EXPORTS / name, **options))["first"] == expected_first


def test_ids_are_read_as_strings():
    log = read_log(EXPORTS / "clean.csv")
    assert {"008", "8", "-8845298781299428019"} <= set(log.users) and "NA" in log.actions


def test_rejected_rows_retain_reason_and_source_text():
    rows = read_log(EXPORTS / "bad_rows.csv").origin.rejected_rows.to_frame()
    reasons = ["no user", "no action", "unreadable time", "placeholder date", "placeholder date"]
    assert rows["set aside because"].tolist() == reasons
    assert rows["data row"].tolist() == [82, 83, 84, 85, 86]
    assert rows["timestamp"][2] == "pending"
