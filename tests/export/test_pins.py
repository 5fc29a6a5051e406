"""Pinned charts are stable, their slides plot their data, and they leak no identifiers."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from brief_training import shorten_training
from commands import run_lshp
from paths.steady_shop import simulate_steady_shop
from pptx import Presentation

from lshp_core import Analysis, Segment, load, parse_segment
from lshp_core.export import pptx_charts
from lshp_core.export.report import render_report
from lshp_core.export.slides import build_slides
from lshp_core.export.workbook import build_workbook
from lshp_core.text.escaping import to_csv_bytes
from lshp_core.text.rich_text import as_text
from lshp_core.views.changes import change_views
from lshp_core.views.common import segments
from lshp_core.views.compare import comparison_views
from lshp_core.views.groups import group_views
from lshp_core.views.paths import funnel_views
from lshp_core.views.registry import find_view, list_views
from lshp_core.views.share import pins
from lshp_core.views.user_map import map_views

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]

CANARY = re.compile(rb".{0,60}(?:zq(?![A-Z]*\])|5550\d{6}|198\.51\.100).{0,40}", re.IGNORECASE)
REFERENCE_SERIES = {"Perfect", "A perfect fit"}


def simulate_canary_log():
    """Return events and labels in which every secret matches `CANARY`."""
    events = simulate_steady_shop(2, days=50, arrivals=20).sort_values("time", ignore_index=True)
    # Remove an action from the last week, so that there is a change to pin.
    is_late = events["time"] > events["time"].max() - pd.Timedelta("8D")
    events = events[~(is_late & (events["action"] == "Page 2"))]
    numbers = pd.Series(pd.factorize(events["user"])[0], events.index)
    digits = numbers.map("{:04}".format)
    letters = digits.str.translate(str.maketrans("0123456789", "abcdefghij"))
    events = events.assign(
        user="zqmember" + digits,
        email="zq" + letters + "@example.org",
        full_name="Zq" + letters + " Zqsmith",
        phone="555012" + digits,
        ip=numbers.map(lambda number: f"198.51.100.{number % 250}"),
        secret="zqkey" + letters,
        campaign=np.where(numbers % 2, "/in?ref=zqref1", "zqteam@example.org"),
    )
    token_numbers = numbers % 3
    secret_actions = {
        "Page 0": "/profiles/public/of/" + events["user"].iloc[0] + "/photographs",
        "Page 1": "=1+1",
        "Page 3": "/reset?token=zqtoken"
        + token_numbers.astype(str)
        + "&email=zqmail%40example.org",
    }
    for action, replacement in secret_actions.items():
        events["action"] = events["action"].mask(events["action"] == action, replacement)
    labels = events[["user"]].assign(nickname="zqnick" + letters).drop_duplicates()
    return events, labels


def pin_charts(analysis, build_view):
    view = build_view(analysis)
    return [pins.create_pin(analysis, view, chart) for chart in view.charts]


@pytest.fixture(scope="module")
def pinned_analysis():
    events, labels = simulate_canary_log()
    analysis = Analysis(
        events,
        labels=labels,
        reading={"user": "user", "action": "action"},
        funnel={"by": "campaign"},
        experiment={"labels": ["campaign"]},
    )
    with pytest.MonkeyPatch.context() as monkeypatch:
        shorten_training(monkeypatch)
        pins_by_view = {
            spec.id: pin_charts(analysis, spec.build) for spec in list_views() if spec.is_pinnable
        }
    assert sum(not view_pins for view_pins in pins_by_view.values()) <= 1
    all_pins = [pin for view_pins in pins_by_view.values() for pin in view_pins]
    for column in ("email", "full_name", "phone", "ip", "secret", "campaign", "nickname"):
        options = {"map": {"colour": "attribute", "attribute": column}, "funnel": {"by": column}}
        for build_view in (
            map_views.build_anonymous_map_view,
            funnel_views.build_funnel_by_group_view,
        ):
            all_pins += pin_charts(analysis.edit(**options), build_view)
    all_pins += pin_charts(analysis.edit(groups={"attribute": "campaign"}), group_views.differences)
    segment = f"secret != {events['secret'].iloc[0]} and full_name != {events['full_name'].iloc[0]}"
    all_pins += pin_charts(analysis.edit(segment=segment), funnel_views.build_funnel_view)
    return analysis.edit(report={"pins": all_pins})


def iter_zip_members(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    for name in archive.namelist():
        yield name, archive.read(name)
        if name.endswith(".xlsx"):
            yield from iter_zip_members(archive.read(name))


def test_default_report_and_slides_contain_no_canary(pinned_analysis):
    assert pins.describe_broken_pins(pinned_analysis) == []
    report = render_report(pinned_analysis).partition("<body>")[2]
    assert "[user A]" in report
    assert "Left out" not in report
    # Plotly encodes arrays as base64, which can match the canary by coincidence.
    assert CANARY.findall(re.sub(rb'"bdata": "[^"]*"', b"", report.encode())) == []
    deck = build_slides(pinned_analysis)
    assert len(Presentation(io.BytesIO(deck)).slides) > len(pinned_analysis.recipe.report.pins) > 50
    for name, content in iter_zip_members(deck):
        if name.endswith(".xml"):
            assert CANARY.findall(re.sub(rb"<(?:c:)?v>-?\d*\.\d+(?:e-\d+)?<", b"", content)) == []
            assert b"<f>" not in content  # No name was written as a formula.


def test_report_with_ids_contains_canaries(pinned_analysis):
    pinned_maps = [pin for pin in pinned_analysis.recipe.report.pins if pin.chart == "user-map"]
    report = render_report(pinned_analysis.edit(report={"with_ids": True, "pins": pinned_maps}))
    for canary in ("zqmember", "zqtoken", "@example.org", "Zqsmith", "zqkey", "zqnick", "198.51"):
        assert canary in report


def is_in_one_column(values, table, tolerance=1e-6):
    columns = (
        column.dropna().to_numpy(float) for _, column in table.select_dtypes("number").items()
    )
    values = np.array([value for value in values if value is not None], float)
    return any(
        np.isclose(values[:, None], column, rtol=1e-5, atol=tolerance).any(axis=1).all()
        for column in columns
    )


def test_every_slide_plots_the_values_of_its_data_table(pinned_analysis):
    deck = Presentation()
    mismatches = []
    for pin in pinned_analysis.recipe.report.pins:
        [chart] = pins.build_pinned_view(pinned_analysis, pin).charts.values()
        slide = deck.slides.add_slide(deck.slide_layouts[6])
        if not pptx_charts.add_chart(slide, chart.figure, (0, 0, 9, 5)):
            continue  # The slide shows the data table instead.
        [shape] = slide.shapes
        table = chart.data
        if shape.has_table:
            texts = [
                cell.text for row in list(shape.table.rows)[1:] for cell in list(row.cells)[1:]
            ]
            values = [
                float(text.rstrip("%").replace(",", "")) / (100 if "%" in text else 1)
                for text in texts
                if text.strip()
            ]
            is_equal = is_in_one_column(values, table, tolerance=0.00501)
        elif pin.chart == "journey":  # Each bar is the sum of several rows.
            heights = np.array([series.values for series in shape.chart.series], float)
            is_equal = np.allclose(
                np.nansum(heights, axis=0), table.groupby("event")["share"].sum()
            )
        else:
            if "in points" in (chart.figure.layout.xaxis.title.text or ""):
                table = 100 * table.select_dtypes("number")
            is_equal = all(
                is_in_one_column(values, table)
                for series in shape.chart.series
                if series.name not in REFERENCE_SERIES
                for values in (
                    series.values,
                    map(float, series._element.xpath("c:xVal//c:v/text()")),
                )
            )
        if not is_equal:
            mismatches.append((pin.view, pin.chart))
    assert mismatches == []


@pytest.fixture(scope="module")
def events():
    return simulate_steady_shop(1, days=30, arrivals=15)


def get_pinned_text(analysis, pin):
    return [as_text(sentence) for sentence in pins.build_pinned_view(analysis, pin).text.values()]


def test_pins_with_default_options_are_unchanged_by_new_labels(events):
    analysis = Analysis(events.drop(columns="device").replace("Purchase", "Last page"))
    users = analysis.log.users
    labels = pd.DataFrame({"user": users, "completed": np.arange(len(users)) % 2})
    for view in ("groups.differences", "drivers.drivers", "funnel.steps"):
        [pin] = pin_charts(analysis, find_view(view).build)
        expected = get_pinned_text(analysis, pin)[0]
        assert get_pinned_text(analysis.edit(labels=labels), pin)[0][:40] == expected[:40]
    assert "completed" in as_text(group_views.differences(analysis.edit(labels=labels)).text["who"])


def test_pinned_change_is_not_replaced_by_another_change(events):
    is_late = events["time"] > events["time"].max() - pd.Timedelta("8D")
    first, second = (
        Analysis(events[~(is_late & (events["action"] == action))])
        for action in ("Page 2", "Page 3")
    )
    pin = pin_charts(first, change_views.build_changes_view)[0]
    assert "Page 2" in get_pinned_text(first, pin)[0]
    assert "change-1" in change_views.build_changes_view(second).charts
    assert len(pins.describe_broken_pins(second.edit(report={"pins": [pin]}))) == 1


def test_pin_retains_removed_segments(events):
    phones = Segment("Phones", parse_segment("device = phone").conditions)
    analysis = Analysis(events, segments=[phones])
    variants = [
        (analysis.edit(segment="Phones"), funnel_views.build_funnel_view),
        (analysis.edit(funnel={"by": "(segments)"}), funnel_views.build_funnel_by_group_view),
        (analysis.edit(groups={"by": "segments"}), group_views.differences),
    ]
    without_segment = analysis.edit(**segments.build_removal_changes(analysis.recipe, "Phones"))
    for variant, build_view in variants:
        [pin] = pin_charts(variant, build_view)
        expected = build_view(variant).charts[pin.chart].data
        assert pins.build_pinned_view(without_segment, pin).charts[pin.chart].data.equals(expected)


def test_pin_without_its_test_log_is_omitted_with_a_warning(events, tmp_path):
    is_test = events["user"].isin(events["user"].unique()[::5])
    analysis = Analysis(events[~is_test], test=events[is_test], comparison={"split": "file"})
    analysis = analysis.edit(
        report={"pins": pin_charts(analysis, comparison_views.build_next_action_view)}
    )
    assert pins.find_pins_using_test_log(analysis) == [1]
    analysis.save(tmp_path / "a.lshp")
    completed = run_lshp("report", tmp_path / "a.lshp", "-o", tmp_path / "a.html")
    assert "Pinned chart 1 is left out of the report" in completed.stderr
    assert "test log" not in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "reading", [{"exclude_users": ["zqmember000*"]}, {"where": ["secret != zqkeyaaa*"]}]
)
def test_saved_file_contains_no_values_of_removed_users(reading):
    events, labels = simulate_canary_log()
    events = events[:3000]
    is_removed = events["user"].str.startswith("zqmember000")
    secrets = {*events[is_removed].filter(["user", "email", "phone", "secret"]).to_numpy().ravel()}
    secrets |= set(labels["nickname"][labels["user"].isin(secrets)])
    saved = Analysis(events, labels=labels, reading=reading | {"user": "user"}).to_bytes()
    stored = set()
    for name, content in iter_zip_members(saved):
        if name.endswith(".parquet"):
            for _, column in pyarrow.parquet.read_table(io.BytesIO(content)).to_pandas().items():
                stored.update(column.cat.categories if column.dtype == "category" else column)
    assert len(secrets) == 50
    assert not secrets & stored
    assert set(events["email"][~is_removed]) <= stored
    assert len(load(saved).log) == (~is_removed).sum()


def test_csv_and_workbook_preserve_precision_and_missing_values():
    table = pd.DataFrame(
        {
            "value": [20_000_001.0, 0.1 + 0.2],
            "time": pd.to_datetime(["2024-03-01", None]),
            "count": pd.array([1, None], "Int64"),
        }
    )
    restored = pd.read_csv(io.BytesIO(to_csv_bytes(table)), dtype=str)
    assert list(map(float, restored["value"])) == table["value"].tolist()
    sheet = pd.read_excel(io.BytesIO(build_workbook({"Table": table})), engine="openpyxl")
    assert sheet["value"][0] == 20_000_001
    assert sheet.isna().to_numpy().tolist() == [[False] * 3, [False, True, True]]
