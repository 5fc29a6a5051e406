"""Appended exports, pinned charts, and agreement between exported files and pages."""

import io

import pandas as pd
import pytest
from paths.steady_shop import simulate_steady_shop
from pptx import Presentation

from lshp_core import binary_labels
from lshp_core.text.escaping import build_chart_labels

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]


def extract_slide_text(deck):
    shapes = (shape for slide in deck.slides for shape in slide.shapes)
    return "\n".join(shape.text_frame.text for shape in shapes if shape.has_text_frame)


def test_export_can_be_appended_or_replace_the_log_and_invalid_export_is_rejected(tab, tmp_path):
    events = simulate_steady_shop(1, days=30, arrivals=30)
    paths = [tmp_path / f"{name}.csv" for name in "abc"]
    first = events[: len(events) * 2 // 3]
    second = events[events["time"] >= events["time"].quantile(0.4)]
    for part, path in zip((first, second, pd.DataFrame({"other": [1, 2]})), paths, strict=True):
        part.to_csv(path, index=False)
    tab.upload_files(paths[0]).open_page("Data").click_text("Clean the log").select_option(
        "Exclude actions", "Page 1"
    )
    before = tab.totals
    assert (
        "was not changed" in tab.upload_files(paths[2], label="Add it").text
        and tab.totals == before
    )
    tab = (
        tab.click_button("Keep what was open").upload_files(paths[1], label="Add it").reload_page()
    )
    assert tab.totals["Events used"] == (events["action"] != "Page 1").sum()
    assert "in an earlier export" in tab.text and "--add NEW.csv" in tab.app.code[0].value
    assert (
        tab.upload_files(paths[1], label="Replace the log").totals["Events used"]
        == (second["action"] != "Page 1").sum()
    )


def test_report_and_slides_contain_page_metrics_and_notes_in_order(tab):
    tab.click_button("Phone shop")
    metrics = [metric.value for metric in tab.app.metric]
    findings = [
        line
        for line in tab.text.splitlines()
        if " fell from " in line or "comparable users" in line
    ]
    counts = (
        tab.open_page("Paths")
        .select_option("Within", "1d")
        .click_button("Pin")
        .download_table("funnel")["users"]
        .tolist()
    )
    tab.select_option("Within", "30d").open_page("Goal").click_button("Pin").open_page(
        "Share"
    ).fill_input("Note 1", "Carts are <lost>")
    tab.app.text_area[0].set_value("Fix the checkout.")
    tab.run().app.button("pinned-1-up").click()
    report = tab.run().download_report_text()
    deck = Presentation(io.BytesIO(tab.download_file("share-pptx")))
    assert len(metrics) == 4 and len(findings) == 4
    for text in (report, extract_slide_text(deck)):
        assert all(phrase in text for phrase in (*metrics, *findings))
        offsets = [
            text.index(phrase)
            for phrase in (
                "Fix the checkout.",
                findings[0],
                "What moves the goal",
                "Carts are <lost>",
                "Appendix",
            )
        ]
        assert offsets == sorted(offsets)
    charts = [shape.chart for slide in deck.slides for shape in slide.shapes if shape.has_chart]
    assert len(charts) == 7 and list(charts[-1].series[0].values) == counts


def test_share_page_reports_broken_pin(tab, simulated_csv):
    tab.open_page("Paths").upload_files(simulated_csv).click_text("Flow").select_option(
        "From", "action 2"
    ).click_button("Pin")
    assert "left out" not in tab.open_page("Share").text
    tab.open_page("Data").click_text("Clean the log").select_option("Exclude actions", "action 2")
    assert "Pinned chart 1 is left out of the report and the slides" in tab.open_page("Share").text


def test_clicking_network_node_selects_its_action(tab):
    assert (
        "events of Purchase,"
        in tab.click_button("Phone shop")
        .select_points("network", [{"customdata": "Purchase"}])
        .text
    )


def test_numeric_label_is_binarized_at_its_median():
    labels = binary_labels(pd.DataFrame({"spend": [f"{n}.5" for n in range(41)]}), ["spend"])
    assert labels.sum().to_dict() == {"spend > 20.5": 20}


def test_truncated_chart_labels_stay_distinct():
    names = [f"{'a' * 20} {one} {'b' * 40} {other} {'c' * 20}" for one in "xy" for other in "xy"]
    assert len(set(build_chart_labels([*names, names[0]], 20))) == 4
