"""The ordered content that the HTML report and the slides share, so that they stay consistent."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.executor import ResultPendingError
from lshp_core.export.redaction import redact_table, redact_view
from lshp_core.export.text_redaction import TextRedactor
from lshp_core.export.view_collection import build_placed_views
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import Name, as_text
from lshp_core.views.changes import change_views
from lshp_core.views.changes.change_views import KeyMetricsView
from lshp_core.views.data import data_views
from lshp_core.views.data.metadata import build_metadata_view
from lshp_core.views.influence import influence_views
from lshp_core.views.overview import summary as overview
from lshp_core.views.registry import Placement, ViewSpec
from lshp_core.views.share import pins
from lshp_core.views.view import View

_LINK_COUNT = 15


class PinnedView(NamedTuple):
    view: View
    note: str


@dataclass(frozen=True)
class ReportModel:
    """The report's content. The field names are the variables of report.html."""

    title: str
    today: str
    summary: str  # written by the author
    totals: View
    warnings: list[str]
    key_metrics: KeyMetricsView | None
    findings: list[View]
    pinned: list[PinnedView]
    answers: list[View]  # the standard detail sections
    method: list[View]
    links: View
    about: View


def build_report_model(analysis: Analysis, with_appendix: bool = True) -> ReportModel:
    """Build the content. Unless `recipe.report.with_ids`, omit user ids and the journey's dates."""
    options = analysis.recipe.report
    findings_view = overview.findings(analysis)
    redactor = (
        None
        if options.with_ids
        else TextRedactor(analysis.get_result(shared_tasks.build_full_log_task))
    )

    def apply_redaction(view: View) -> View:
        return redact_view(view, redactor) if redactor else view

    def build_section(get_placement: Callable[[ViewSpec], Placement | None]) -> list[View]:
        return [apply_redaction(view) for _, view in build_placed_views(analysis, get_placement)]

    key_metrics = None
    # A log that is shorter than two periods has no key metrics.
    with findings_view.suppress_part_errors(), suppress(InputError):
        key_metrics = change_views.build_key_metrics_view(analysis.edit(changes={"at": None}))
    finding_views = (
        View(
            title=finding.heading,
            text={"finding": finding.sentence},
            charts={"finding": finding.chart} if finding.chart else {},
            code_columns=findings_view.code_columns,
        )
        for finding in findings_view.findings
    )
    pinned = [
        PinnedView(apply_redaction(view), note) for view, note in _iter_pinned_views(analysis)
    ]
    leading_links = influence_views.build_leading_links_view(analysis, _LINK_COUNT)
    links = apply_redaction(leading_links)
    if redactor:
        links.tables["links"] = redact_table(leading_links.tables["links"], redactor, ())
    warnings = (
        analysis.get_result(shared_tasks.build_fit_task).warning,
        *(notice.text for notice in data_views.list_tie_notices(analysis)),
    )
    return ReportModel(
        as_text(
            apply_redaction(View(title="", text={"title": [Name(analysis.title)]})).text["title"]
        ),
        f"{date.today().day} {date.today():%B %Y}",
        options.summary,
        apply_redaction(findings_view),
        list(filter(None, warnings)),
        key_metrics,
        list(map(apply_redaction, finding_views)),
        pinned,
        build_section(lambda spec: spec.report) if with_appendix or not pinned else [],
        build_section(lambda spec: spec.appendix) if with_appendix else [],
        links,
        apply_redaction(build_metadata_view(analysis, options.with_ids)),
    )


def _iter_pinned_views(analysis: Analysis) -> Iterator[PinnedView]:
    """Yield the pinned views, skipping invalid pins, which `describe_broken_pins` reports."""
    for pin in analysis.recipe.report.pins:
        try:
            yield PinnedView(pins.build_pinned_view(analysis, pin), pin.note)
        except ResultPendingError as error:
            yield PinnedView(View(title="A chart", lacks=[error]), pin.note)
        except InputError:
            continue


def format_table(table: pd.DataFrame) -> list[list[str]]:
    """Return the header row, followed by the data rows, as strings."""
    table = table.reset_index(drop=table.index.name is None)
    headings = [str(name)[:1].upper() + str(name)[1:].replace("_", " ") for name in table]
    cells = table.map(
        lambda cell: (
            ""
            if pd.isna(cell)
            else f"{cell:,.3g}"
            if isinstance(cell, float) and abs(cell) < 100
            else f"{cell:,.0f}"
            if isinstance(cell, int | float)
            else str(cell)
        )
    )
    return [headings, *cells.to_numpy().tolist()]
