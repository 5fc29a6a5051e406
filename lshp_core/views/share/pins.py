"""Pinned charts. Each stores the options that it was drawn under, with the defaults resolved."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.executor import ResultPendingError
from lshp_core.analysis.options import ALL_SEGMENTS, TEST_FILE, Pin
from lshp_core.analysis.recipe import Recipe, dump_json
from lshp_core.events import segments
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import Name, Sentence
from lshp_core.views.registry import find_resolver, find_view
from lshp_core.views.view import View

# These fields define the log and the model, so a pin always uses their current values.
_SHARED_FIELDS = ("title", "reading", "model", "intervals", "report")


def create_pin(analysis: Analysis, view: View, chart: str) -> Pin:
    """Return a pin of the chart named `chart`, where `view` was built from `analysis`."""
    spec = find_view(view.source or "")
    assert spec is not None
    recipe = analysis.recipe
    for name in spec.options:
        if resolve := find_resolver(name):
            # An option that cannot be resolved for this log may not be required by the view.
            with suppress(InputError):
                recipe = recipe.edit(**{name: resolve(analysis)})
    recipe = recipe.edit(**view.resolved_options)
    values = asdict(recipe)
    options = {name: values[name] for name in ("segment", "group_by", *spec.options)}
    needed_segments = _find_needed_segments(recipe, options)
    applied = filter(None, [recipe.applied_segment, *needed_segments])
    if any(segments.has_subject(segment.conditions, segments.GROUP) for segment in applied):
        options["map"] = values["map"]
    options["segments"] = list(map(asdict, needed_segments))
    return Pin(spec.id, chart, dump_json(options), subject=view.subjects.get(chart, ""))


def toggle_pin(pins: tuple[Pin, ...], pin: Pin) -> tuple[Pin, ...]:
    others = tuple(other for other in pins if replace(other, note="") != pin)
    return others if len(others) < len(pins) else (*pins, pin)


def build_pinned_view(analysis: Analysis, pin: Pin) -> View:
    """Return the pinned chart with its sentences, or raise `InputError` if it cannot be drawn."""
    spec = find_view(pin.view)
    if spec is None or not spec.is_pinnable:
        raise InputError(f"This version of LSHP has no view “{pin.view}”.")
    analysis = _apply_options(analysis, pin)
    user = analysis.recipe.user
    if (
        "user" in spec.options
        and user
        and user not in analysis.get_result(shared_tasks.build_events_task).users
    ):
        raise InputError("The user whose journey was pinned is no longer in the log.")
    view = spec.build(analysis)
    charts_by_subject = {subject: name for name, subject in view.subjects.items()}
    chart = charts_by_subject.get(pin.subject) if pin.subject else pin.chart
    if chart not in view.charts:
        raise next(
            (error for error in view.lacks if isinstance(error, ResultPendingError)),
            InputError(f"“{view.title}” no longer has the chart that was pinned."),
        )
    text = {chart: view.text[chart]} if chart in view.text else view.text
    if segment := analysis.recipe.applied_segment:
        scope: Sentence = ["Only the segment ", Name(segment.name), "."]
        text = {"segment": scope} | text
    return View(
        title=view.title,
        text=text,
        charts={chart: view.charts[chart]},
        tables=view.tables,
        shown_tables=view.shown_tables,
        lacks=view.lacks,
        code_columns=view.code_columns,
    )


def describe_broken_pins(analysis: Analysis) -> list[str]:
    """Return a sentence for each pin that the report and the slides leave out."""
    sentences = []
    for number, pin in enumerate(analysis.recipe.report.pins, 1):
        try:
            build_pinned_view(analysis, pin)
        except ResultPendingError:
            continue
        except InputError as error:
            sentences.append(
                f"Pinned chart {number} is left out of the report and the slides. {error.message}"
            )
    return sentences


def find_pins_using_test_log(analysis: Analysis) -> list[int]:
    """Return the 1-based numbers of the pins that need a test log, which .lshp files omit."""
    numbers = []
    for number, pin in enumerate(analysis.recipe.report.pins, 1):
        with suppress(InputError):
            split = _apply_options(analysis, pin).recipe.comparison.split
            spec = find_view(pin.view)
            if spec and "comparison" in spec.options and split == TEST_FILE:
                numbers.append(number)
    return numbers


def _find_needed_segments(recipe: Recipe, options: dict[str, Any]) -> list[segments.Segment]:
    """Return the segments whose names occur in `options`; or all, for a view of all of them."""
    text = json.dumps(options, ensure_ascii=False, default=str).casefold()
    if "segments" in options or ALL_SEGMENTS in text:
        return list(recipe.segments)
    return [
        segment
        for segment in recipe.segments
        if json.dumps(segment.name.casefold(), ensure_ascii=False)[1:-1] in text
    ]


def _apply_options(analysis: Analysis, pin: Pin) -> Analysis:
    try:
        options = dict(json.loads(pin.choices))
    except ValueError, TypeError:
        raise InputError("The pin's options are not a JSON object.") from None
    # Reset these fields: they may name segments, and the pin stores its own segments.
    options = {"groups": {}, "segment": None} | options
    recipe = Recipe.from_json(dump_json(asdict(analysis.recipe) | options))
    return analysis.edit(
        **{name: getattr(recipe, name) for name in options if name not in _SHARED_FIELDS}
    )
