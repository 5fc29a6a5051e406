"""A view that is registered in one module reaches the pins and every export."""

import io

import pandas as pd
import plotly.graph_objects as go
import pytest
from factories import make_log
from pptx import Presentation

from lshp_core import Analysis, load
from lshp_core.export.report import render_report
from lshp_core.export.slides import build_slides
from lshp_core.export.workbook import build_sheets
from lshp_core.text.rich_text import Name
from lshp_core.views import registry
from lshp_core.views.registry import Placement, register_view
from lshp_core.views.share import pins
from lshp_core.views.view import View, make_chart

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]

USER_ID = "member4821"
PROFILE_ACTION = f"/profile/{USER_ID}"


def plot_counts(counts):
    return go.Figure(go.Bar(x=counts["action"], y=counts["events"]))


def build_toy_view(analysis):
    log = analysis.log
    counts = pd.DataFrame({"action": log.actions, "events": log.events_per_action})
    counts = counts.nlargest(analysis.recipe.flow.width, "events")
    return View(
        title="Toy counts",
        text={"top": ["The toy view ranks ", Name(counts["action"].iloc[0]), " first."]},
        charts={"counts": make_chart(plot_counts, counts)},
        tables={"toy-counts": counts},
    )


@pytest.fixture
def toy_view(monkeypatch):
    monkeypatch.setattr(registry, "_views", {spec.id: spec for spec in registry.list_views()})
    placement = Placement(1000, "Toy counts")
    register = register_view("toy.counts", options=("flow",), report=placement, workbook=placement)
    return register(build_toy_view)


@pytest.fixture
def analysis():
    users = [USER_ID, *(f"member{number}" for number in range(1000, 1030))]
    actions = [PROFILE_ACTION, "a", PROFILE_ACTION, "b", PROFILE_ACTION, "a", "c"]
    return Analysis(
        make_log([(user, action, time) for user in users for time, action in enumerate(actions)])
    )


def test_registered_view_is_pinned_with_its_options_and_saved(toy_view, analysis):
    narrow = analysis.edit(flow={"width": 2})
    pin = pins.create_pin(narrow, toy_view(narrow), "counts")
    reopened = load(analysis.edit(report={"pins": [pin]}).to_bytes())
    view = pins.build_pinned_view(reopened, reopened.recipe.report.pins[0])
    assert view.charts["counts"].data["events"].tolist() == [93, 62]


def test_registered_view_is_redacted_in_report_and_slides(toy_view, analysis):
    report = render_report(analysis)
    assert "The toy view ranks" in report
    assert USER_ID not in report
    assert USER_ID in render_report(analysis.edit(report={"with_ids": True}))

    slides = Presentation(io.BytesIO(build_slides(analysis))).slides
    shapes = [shape for slide in slides for shape in slide.shapes if shape.has_text_frame]
    slide_text = " ".join(shape.text for shape in shapes)
    assert "The toy view ranks /profile/[user" in slide_text
    assert USER_ID not in slide_text


def test_registered_view_has_a_workbook_sheet(toy_view, analysis):
    assert build_sheets(analysis)["Toy counts"]["events"].tolist() == [93, 62, 31, 31]


def test_duplicate_view_id_is_rejected(toy_view):
    with pytest.raises(ValueError, match=r"'toy\.counts' is registered already"):
        register_view("toy.counts")(build_toy_view)
