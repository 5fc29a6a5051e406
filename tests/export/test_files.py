import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from factories import make_frame
from hypothesis import given, settings
from hypothesis import strategies as st

from lshp_core import (
    LSHP,
    Analysis,
    InputError,
    attributes,
    compare,
    describe,
    load,
    properties,
    read_log,
    save,
)
from lshp_core.analysis import archive, storage
from lshp_core.export.report import render_report
from lshp_core.export.workbook import build_sheets, build_workbook
from lshp_core.hawkes import attribution, explanation
from lshp_core.runtime.files import write_atomically
from lshp_core.views.common.finding_text import describe_verdicts

pytestmark = [pytest.mark.slow, pytest.mark.libraries]

FORMAT_1 = Path(__file__).parents[1] / "released" / "format-1.lshp"
USERS = ["008", "-8845298781299428019", "=cmd|x", *(f"person{n}" for n in range(17))]


@pytest.fixture(scope="module")
def analysis():
    events = [
        (user, ["=1+1", "</script>", "Café"][(n + k) % 3], 900 * (n + k // 3) + k)
        for n, user in enumerate(USERS)
        for k in range(9)
    ]
    frame = make_frame([*events, ("secret-bot", "Café", 5)])
    log = read_log(
        frame.assign(plan=frame["user"].str[:1]),
        timezone="Europe/Paris",
        exclude_users="secret-bot",
    )
    return log, LSHP(3, 0.01, 0.1).fit(log).add_intervals(log).fit_


def test_saved_analysis_round_trips(analysis, tmp_path):
    log, fit = analysis
    save(tmp_path / "a.lshp", log, fit, "Ünïcode")
    reopened = load(tmp_path / "a.lshp")
    title = reopened.title
    loaded_log = reopened.log
    loaded_fit = reopened.fit
    assert (
        title == "Ünïcode"
        and loaded_log.digest == log.digest
        and describe(loaded_log) == describe(log)
    )
    assert loaded_log.origin.settings == log.origin.settings and attributes(loaded_log)[0].equals(
        attributes(log)[0]
    )
    assert properties(loaded_log).equals(properties(log)) and "plan" in properties(log)
    assert (loaded_fit.settings, loaded_fit.hyper, loaded_fit.gap) == (
        fit.settings,
        fit.hyper,
        fit.gap,
    )
    pd.testing.assert_frame_equal(
        attribution.build_link_table(loaded_fit), attribution.build_link_table(fit)
    )
    pd.testing.assert_frame_equal(
        explanation.explain_events(loaded_fit, loaded_log, "008"),
        explanation.explain_events(fit, log, "008"),
    )
    assert {Path(name).suffix for name in zipfile.ZipFile(tmp_path / "a.lshp").namelist()} == {
        ".json",
        ".parquet",
    }


def test_format_1_loads():
    """Never regenerate this fixture: users have files in this format."""
    opened = load(FORMAT_1)
    title = opened.title
    log = opened.log
    fit = opened.fit
    assert (title, len(log), len(log.users), log.n_sessions) == (
        "Format 1 (simulated)",
        565,
        40,
        252,
    )
    assert (
        fit.hyper == (3, 0.01, 1)
        and fit.objective == pytest.approx(1724.3646)
        and fit.intervals is not None
    )
    assert LSHP(*fit.hyper).fit(log).objective_ == pytest.approx(fit.objective, abs=0.01)
    assert list(attributes(log)[0]) == ["half"]


def test_saved_analysis_preserves_log_type_and_layout():
    log = read_log(Path(__file__).parents[1] / "reading" / "layouts" / "lifecycle.csv")
    loaded_log = load(Analysis(log).to_bytes()).log
    assert (loaded_log.kind, loaded_log.digest, describe(loaded_log)) == (
        "cases",
        log.digest,
        describe(log),
    )


def test_large_log_is_saved_as_a_sample_with_a_note(analysis, monkeypatch):
    monkeypatch.setattr(storage, "MAX_SAVED_EVENTS", 100)
    saved = load(Analysis(storage.SavedAnalysis(*analysis)).to_bytes())
    description = describe(saved.log)
    assert description["users"] == 11 and "a random 11 of its 20 users" in description["notes"][0]
    assert (
        description["rows_read"] == description["events"] + sum(description["dropped"].values())
        and saved.fit.objective == analysis[1].objective
    )
    pd.testing.assert_frame_equal(
        attribution.build_link_table(saved.fit), attribution.build_link_table(analysis[1])
    )
    # Format 1 stored no verdicts.
    assert "This is from a random 11 users" in describe_verdicts(
        replace(saved.fit, full_evidence=None)
    )


def rewrite_archive(mutate):
    members = {
        name: zipfile.ZipFile(FORMAT_1).read(name) for name in zipfile.ZipFile(FORMAT_1).namelist()
    }
    mutate(members)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as zip_file:
        for name, content in members.items():
            zip_file.writestr(name, content)
    return data.getvalue()


def test_newer_format_version_requests_an_upgrade():
    with pytest.raises(InputError, match="newer LSHP"):
        load(
            rewrite_archive(
                lambda members: members.update(
                    {"lshp.json": json.dumps({"version": archive.VERSION + 1})}
                )
            )
        )


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("events", "action"),
        ("events", "user"),
        ("events", "time"),
        ("links", "source"),
        ("links", "A"),
    ],
)
def test_out_of_range_values_are_rejected(table, column):
    def corrupt_table(members):
        frame = pd.read_parquet(io.BytesIO(members[f"{table}.parquet"]))
        frame.loc[3, column] = -7 if column == "A" else 10**6
        members[f"{table}.parquet"] = frame.to_parquet()

    with pytest.raises(InputError, match="damaged"):
        load(rewrite_archive(corrupt_table))


@settings(max_examples=100)
@given(st.data())
def test_corrupt_file_raises_input_error_or_loads_unchanged(data):
    content = bytearray(FORMAT_1.read_bytes())
    offset = data.draw(st.integers(0, len(content) - 1))
    content[offset : offset + data.draw(st.sampled_from([1, 10**6]))] = data.draw(
        st.binary(max_size=1)
    )
    try:
        assert load(bytes(content)).log.digest == load(FORMAT_1).log.digest
    except InputError as error:
        assert "damaged" in str(error)


def test_failed_write_preserves_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.lshp").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space"):
        write_atomically(tmp_path / "a.lshp", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_replaced_file_preserves_its_permissions(tmp_path, mode):
    (path := tmp_path / "a.csv").touch()
    path.chmod(mode)
    write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", mode)


def test_report_contains_user_ids_only_with_ids_option(analysis):
    opened = Analysis(storage.SavedAnalysis(*analysis))
    body, body_with_ids = (
        render_report(opened.edit(report={"with_ids": with_ids})).partition("<body>")[2]
        for with_ids in (False, True)
    )
    assert (
        not any(user in body for user in (*USERS[1:], "secret-bot", ">008<"))
        and "secret-bot" in body_with_ids
    )
    assert body.count("</script>") == body.count("<script>") and "β_m = 3" in body


def test_workbook_has_no_formulas_and_preserves_user_ids(analysis):
    workbook = openpyxl.load_workbook(
        io.BytesIO(
            build_workbook(build_sheets(Analysis(storage.SavedAnalysis(*analysis), title="=Title")))
        )
    )
    assert not any(cell.data_type == "f" for sheet in workbook for row in sheet for cell in row)
    assert [row[0].value for row in workbook["Users"]][1:] == sorted(USERS)
    assert np.isclose(
        workbook["Links"]["C2"].value, attribution.build_link_table(analysis[1])["events"][0]
    )


def test_workbook_includes_requested_comparison(analysis):
    comparison = compare(analysis[0], models=["fot", "lshp"])
    opened = Analysis(storage.SavedAnalysis(*analysis), report={"comparison": True})
    sheet = pd.read_excel(
        io.BytesIO(build_workbook(build_sheets(opened))), "Compare next action", engine="openpyxl"
    )
    expected = comparison.next_action().drop(columns="fit_seconds")
    actual = sheet.query("model in ('fot', 'lshp')").reset_index()[list(expected)]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False)
