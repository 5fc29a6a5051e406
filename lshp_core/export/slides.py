"""The report as an editable PowerPoint deck."""

import io
from typing import Any

from pptx import Presentation
from pptx.dml.color import RGBColor
from pptx.enum.text import PP_ALIGN
from pptx.util import Inches, Pt

from lshp_core.analysis.analysis import Analysis
from lshp_core.export import pptx_charts
from lshp_core.export.report_model import ReportModel, build_report_model, format_table
from lshp_core.text.escaping import to_single_line, truncate_middle
from lshp_core.text.rich_text import Name, Sentence, as_text
from lshp_core.views.view import View

# In inches.
_WIDTH = 13.333
_HEIGHT = 7.5
_MARGIN = 0.6

_TITLE_ONLY_LAYOUT = 5  # an index into the default slide layouts
_TEXT_COLOUR = "1B2033"
_MUTED_COLOUR = "667089"
_ACCENT_COLOUR = "4655D4"
_MAX_TEXT_LENGTH = 280  # characters; a view's further sentences appear only in the speaker notes


def build_slides(analysis: Analysis) -> bytes:
    """Return the .pptx file: the findings, then the pinned charts or else the standard sections."""
    report = build_report_model(analysis, with_appendix=False)
    deck = Presentation()
    buffer = io.BytesIO()
    deck.slide_width, deck.slide_height = Inches(_WIDTH), Inches(_HEIGHT)
    deck.core_properties.title = report.title[:255]
    deck.core_properties.last_modified_by = "LSHP"
    deck.core_properties.comments = deck.core_properties.author = ""
    _add_title_slide(deck, report)
    for view, note in (
        *((section, "") for section in report.findings),
        *report.pinned,
        *((section, "") for section in report.answers if not section.lacks),
    ):
        _add_view_slides(deck, view, note)
    rows = [
        [name, as_text(value)]
        for name, value in report.about.text.items()
        if name not in ("Fit", "Notes")
    ]
    pptx_charts.add_table(
        _add_slide(deck, f"Appendix: {report.about.title.lower()}"),
        [["What", "Value"], *rows],
        (_MARGIN, 1.3, _WIDTH - 2 * _MARGIN, 5.5),
    )
    deck.save(buffer)
    return buffer.getvalue()


def _add_title_slide(deck: Any, report: ReportModel) -> None:
    slide = _add_slide(deck, report.title, font_size=40)
    width = _WIDTH - 2 * _MARGIN
    _add_text_box(
        slide,
        [[f"{report.today}. ", *report.totals.text["totals"]], list(report.warnings)],
        (_MARGIN, 1.4, width, 0.8),
        16,
        _MUTED_COLOUR,
    )
    _add_text_box(
        slide,
        [[line] for line in report.summary.splitlines()],
        (_MARGIN, 2.4, width, 2.2),
        24 if len(report.summary) < _MAX_TEXT_LENGTH else 15,
    )
    if report.key_metrics:
        top = 4.8 if report.summary else 3
        for index, metric in enumerate(report.key_metrics.metrics):
            left = _MARGIN + index * width / 4
            _add_text_box(slide, [[metric.title]], (left, top, width / 4, 0.4), 16, _MUTED_COLOUR)
            _add_text_box(
                slide,
                [[Name(metric.value)]],
                (left, top + 0.35, width / 4, 0.8),
                44,
                _ACCENT_COLOUR,
            )
            _add_text_box(
                slide,
                [[metric.delta]],
                (left, top + 1.15, width / 4, 0.4),
                16,
                _TEXT_COLOUR if metric.is_change else _MUTED_COLOUR,
            )
        _add_text_box(
            slide,
            [report.key_metrics.text["period"]],
            (_MARGIN, top + 1.7, width, 0.4),
            14,
            _MUTED_COLOUR,
        )


def _add_view_slides(deck: Any, view: View, note: str) -> None:
    slide = _add_slide(deck, view.title)
    width = _WIDTH - 2 * _MARGIN
    sentences: list[Sentence] = [
        *view.text.values(),
        [f"Left out: {error.message}" for error in view.lacks],
    ]
    lengths = [len(as_text(sentence)) for sentence in sentences]
    n_shown = max(
        1, sum(sum(lengths[: index + 1]) <= _MAX_TEXT_LENGTH for index in range(len(lengths)))
    )
    note_paragraphs: list[Sentence] = [[Name(note)]] if note else []
    _add_text_box(
        slide,
        [*note_paragraphs, *sentences[:n_shown]],
        (_MARGIN, 1.2, width, 1.4),
        18 if sum(lengths[:n_shown]) + len(note) < _MAX_TEXT_LENGTH else 14,
    )
    slide.notes_slide.notes_text_frame.text = "\n".join(
        to_single_line(as_text(sentence)) for sentence in sentences
    )
    box = _MARGIN, 2.75, width, 4.4
    for chart in list(view.charts.values())[:1]:
        if not pptx_charts.add_chart(slide, chart.figure, box):
            pptx_charts.add_table(slide, format_table(chart.data.iloc[:12, :6]), box)
    for name in view.shown_tables:
        pptx_charts.add_table(
            _add_slide(deck, view.title),
            format_table(view.tables[name].head(14)),
            (_MARGIN, 1.4, width, 5.5),
        )


def _add_slide(deck: Any, title: str, font_size: int = 30) -> Any:
    slide = deck.slides.add_slide(deck.slide_layouts[_TITLE_ONLY_LAYOUT])
    shape = slide.shapes.title
    shape.left, shape.top, shape.width, shape.height = pptx_charts.to_inches(
        (_MARGIN, 0.35, _WIDTH - 2 * _MARGIN, 0.9)
    )
    _fill_text_frame(
        shape.text_frame, [[Name(truncate_middle(title, 60))]], font_size, _TEXT_COLOUR
    )
    return slide


def _add_text_box(
    slide: Any,
    paragraphs: list[Sentence],
    box: pptx_charts.Box,
    font_size: int,
    colour: str = _TEXT_COLOUR,
) -> None:
    if paragraphs:
        _fill_text_frame(
            slide.shapes.add_textbox(*pptx_charts.to_inches(box)).text_frame,
            paragraphs,
            font_size,
            colour,
        )


def _fill_text_frame(frame: Any, paragraphs: list[Sentence], font_size: int, colour: str) -> None:
    frame.word_wrap = True
    for index, sentence in enumerate(paragraphs):
        paragraph = frame.add_paragraph() if index else frame.paragraphs[0]
        paragraph.alignment = PP_ALIGN.LEFT
        for part in sentence:
            run = paragraph.add_run()
            run.text = to_single_line(as_text([part]))
            run.font.bold = isinstance(part, Name)
            run.font.size = Pt(font_size)
            run.font.color.rgb = RGBColor.from_string(colour)
