"""Converting Plotly figures to editable PowerPoint charts and tables."""

import html
import re
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import (
    XL_CHART_TYPE,
    XL_LEGEND_POSITION,
    XL_MARKER_STYLE,
    XL_TICK_LABEL_POSITION,
)
from pptx.util import Inches, Pt

from lshp_core.text.durations import format_duration
from lshp_core.text.escaping import to_single_line
from lshp_core.views.common import theme

Box = tuple[float, float, float, float]  # left, top, width and height, in inches

_MAX_LABELLED_CATEGORIES = 14
_MAX_POINTS = 600
_MAX_HEATMAP_SIZE = 20
# Matches the dashboard's rounding. It uses ">=" because python-pptx does not escape "<".
_PERCENT_FORMAT = "[>=0.0995]0%;0.0%"


def to_inches(box: Box) -> list[Any]:
    return [Inches(length) for length in box]


def add_chart(slide: Any, figure: go.Figure, box: Box) -> bool:
    """Add `figure` to `slide`. Return False for an unsupported type, such as a Sankey."""
    heatmaps = [trace for trace in figure.data if trace.type == "heatmap"]
    nonempty_traces = [
        trace
        for trace in figure.data
        if trace.type != "heatmap" and trace.x is not None and pd.notna(np.array(trace.x)).any()
    ]
    bars = [trace for trace in nonempty_traces if trace.type == "bar"]
    lines = [trace for trace in nonempty_traces if trace.type == "scatter" and trace.mode != "text"]
    if heatmaps:
        _add_heatmap(slide, figure, heatmaps, box)
    elif any(trace.base is not None for trace in bars) or any(None in trace.x for trace in lines):
        return False
    elif bars:
        # Named marker traces on horizontal bars are converted to additional bar series.
        _add_bar_chart(
            slide,
            figure,
            bars,
            [trace for trace in lines if trace.name and bars[0].orientation == "h"],
            box,
        )
    elif lines:
        _add_line_chart(slide, figure, lines, box)
    return bool(heatmaps or bars or lines)


def add_table(slide: Any, rows: list[list[str]], box: Box) -> Any:
    left, top, width, height = box
    shape = slide.shapes.add_table(
        len(rows), len(rows[0]), *to_inches((left, top, width, min(height, 0.4 * len(rows))))
    )
    lengths = np.array([max(map(len, column)) for column in zip(*rows, strict=True)]).clip(12, 50)
    for column, length in zip(shape.table.columns, lengths, strict=True):
        column.width = Inches(width * length / lengths.sum())
    for row_index, row in enumerate(rows):
        for cell, text in zip(shape.table.rows[row_index].cells, row, strict=True):
            cell.text = to_single_line(text) or " "
            cell.margin_top = cell.margin_bottom = 0
            cell.text_frame.paragraphs[0].runs[0].font.size = Pt(
                13 if max(len(rows), len(row)) <= 14 else 8
            )
    return shape.table


def _add_bar_chart(
    slide: Any, figure: go.Figure, bars: list[Any], markers: list[Any], box: Box
) -> None:
    is_horizontal = bars[0].orientation == "h"
    category_axis, value_axis = ("y", "x") if is_horizontal else ("x", "y")
    traces = [*bars, *markers]
    is_stacked = figure.layout.barmode == "stack"
    values = pd.concat(
        [_sum_bar_lengths(trace[value_axis], trace[category_axis]) for trace in traces], axis=1
    )
    tick_labels = figure.layout[f"{category_axis}axis"].ticktext
    values = values.sort_index() if tick_labels else values
    colours = [trace.marker.color for trace in traces]
    titles = [_sanitize_label(trace.name or "Value") for trace in traces]
    if figure.layout.barmode == "overlay":  # merge the bars: one per category, coloured by trace
        bar_values = values.iloc[:, : len(bars)]
        colours = [
            [colours[index] for index in bar_values.notna().to_numpy().argmax(axis=1)],
            *colours[len(bars) :],
        ]
        values = pd.concat([bar_values.sum(axis=1), values.iloc[:, len(bars) :]], axis=1)
        titles = ["Effect", *titles[len(bars) :]]
    is_percentage = _is_percentage(figure, value_axis, values)
    data = CategoryChartData(
        _PERCENT_FORMAT
        if is_percentage
        else "#,##0"
        if values.abs().max(axis=None) >= 100
        else "0.0##"
        if values.abs().max(axis=None) < 1
        else "0.0"
    )
    data.categories = [
        _sanitize_label(label)
        for label in _get_category_labels(figure.layout[f"{category_axis}axis"], values.index)
    ]
    for title, (_, column) in zip(titles, values.items(), strict=True):
        data.add_series(title, [None if np.isnan(value) else value for value in column])
    chart_type = XL_CHART_TYPE[
        ("BAR" if is_horizontal else "COLUMN") + ("_STACKED" if is_stacked else "_CLUSTERED")
    ]
    chart = _add_chart_shape(slide, chart_type, data, box, figure, (category_axis, value_axis))
    chart.category_axis.reverse_order = is_horizontal
    chart.category_axis.tick_label_position = XL_TICK_LABEL_POSITION.LOW
    chart.plots[0].gap_width = 50
    is_labelled = len(values) <= _MAX_LABELLED_CATEGORIES
    for index, (series, colour) in enumerate(zip(chart.series, colours, strict=True)):
        series.invert_if_negative = False
        if index == 0 and is_labelled:
            series.data_labels.show_value = True
        _set_fill_colour(
            series.format.fill, colour if isinstance(colour, str | None) else colour[0]
        )
        for point_index, point_colour in enumerate(
            () if isinstance(colour, str | None) else colour
        ):
            _set_fill_colour(series.points[point_index].format.fill, point_colour)


def _sum_bar_lengths(lengths: Any, positions: Any) -> pd.Series:
    """Sum `lengths` by position, because a trace can stack several bars at one position."""
    return pd.Series(lengths, positions, float).groupby(level=0, sort=False).sum(min_count=1)


def _get_category_labels(axis: Any, positions: pd.Index) -> list[Any]:
    """Return a label per position. Custom ticks are category names or log10 durations."""
    if axis.tickmode == "array":
        return [axis.ticktext[position] for position in positions]
    return [format_duration(10**position) if axis.ticktext else position for position in positions]


def _add_line_chart(slide: Any, figure: go.Figure, traces: list[Any], box: Box) -> None:
    x_axis = figure.layout.xaxis
    number_format = _PERCENT_FORMAT if "%" in (figure.layout.yaxis.tickformat or "") else "General"
    has_non_numeric_x = np.asarray(traces[0].x).dtype.kind not in "iuf"
    if has_non_numeric_x or (x_axis.ticktext and not traces[0].meta):
        data = CategoryChartData(number_format)
        chart_type = XL_CHART_TYPE.LINE_MARKERS
        values = pd.concat([pd.Series(trace.y, trace.x, float) for trace in traces], axis=1)
        data.categories = [
            _sanitize_label(label) for label in _get_category_labels(x_axis, values.index)
        ]
        for trace, (_, column) in zip(traces, values.items(), strict=True):
            data.add_series(
                _sanitize_label(trace.name or "Value"), [None if np.isnan(y) else y for y in column]
            )
    else:
        data = XyChartData(number_format)
        chart_type = XL_CHART_TYPE.XY_SCATTER_LINES
        stride = sum(len(trace.x) for trace in traces) // (3 * _MAX_POINTS) + 1
        for trace in traces:
            series = data.add_series(_sanitize_label(trace.name or "Value"))
            points = pd.DataFrame({"x": trace.x, "y": trace.y} | (trace.meta or {}), dtype=float)
            for x, y in points.dropna()[::stride].to_numpy():
                series.add_data_point(x, y)
    chart = _add_chart_shape(slide, chart_type, data, box, figure, ("x", "y"))
    for series, trace in zip(chart.series, traces, strict=True):
        colour = trace.line.color or trace.marker.color
        series.smooth = False
        series.marker.style = XL_MARKER_STYLE.CIRCLE
        series.marker.size = 4
        _set_fill_colour(series.marker.format.fill, colour)
        series.marker.format.line.fill.background()
        if trace.mode == "markers":
            series.format.line.fill.background()
        else:
            _set_fill_colour(series.format.line.fill, colour)


def _add_heatmap(slide: Any, figure: go.Figure, layers: list[Any], box: Box) -> None:
    """Add the heatmap `layers` as a table with coloured cells."""
    grids = np.array(
        [np.array(layer.z, float)[:_MAX_HEATMAP_SIZE, :_MAX_HEATMAP_SIZE] for layer in layers]
    )
    values = np.nansum(grids, axis=0)
    layer_indices = np.isfinite(grids).argmax(axis=0)
    row_labels = [_sanitize_label(label) for label in figure.layout.yaxis.ticktext[: len(values)]]
    is_square = layers[0].x is None
    column_labels = range(1, values.shape[1] + 1) if is_square else layers[0].x[: values.shape[1]]
    number_format = (
        "{:.2f}"
        if is_square and np.abs(values).max() < 10
        else "{:,.0f}"
        if is_square
        else "{:.0%}"
    )
    rows = [
        [
            f"{row_number}. {name}" if is_square else name,
            *(number_format.format(cell) if cell else "" for cell in row),
        ]
        for row_number, (name, row) in enumerate(zip(row_labels, values, strict=True), 1)
    ]
    table = add_table(
        slide,
        [["After this, that follows" if is_square else "", *map(str, column_labels)], *rows],
        box,
    )
    for (row, column), value in np.ndenumerate(values):
        colour = (
            theme.AMBER
            if value < 0
            else theme.VERDICT_COLOURS.get(layers[layer_indices[row, column]].name, theme.INDIGO)
        )
        _set_fill_colour(
            table.cell(row + 1, column + 1).fill,
            colour,
            0.75 * np.sqrt(abs(value) / (np.abs(values).max() or 1)),
        )


def _add_chart_shape(
    slide: Any, chart_type: Any, data: Any, box: Box, figure: go.Figure, axes: tuple[str, str]
) -> Any:
    chart = slide.shapes.add_chart(chart_type, *to_inches(box), data).chart
    chart.font.size = Pt(14)
    chart.has_title = False
    chart.has_legend = len(data) > 1
    chart.value_axis.tick_labels.number_format = (
        "0%" if data.number_format == _PERCENT_FORMAT else "General"
    )
    if chart.has_legend:
        chart.legend.position = XL_LEGEND_POSITION.TOP
        chart.legend.include_in_layout = False
    for axis, name in zip((chart.category_axis, chart.value_axis), axes, strict=True):
        plotly_axis = figure.layout[f"{name}axis"]
        axis.visible = plotly_axis.visible is not False
        axis.has_major_gridlines = False
        if plotly_axis.title.text:
            axis.axis_title.text_frame.text = plotly_axis.title.text
            axis.axis_title.text_frame.paragraphs[0].runs[0].font.size = Pt(13)
        if "%" in (plotly_axis.tickformat or ""):
            axis.tick_labels.number_format = "0%"
    if min(value or 0 for series in chart.series for value in series.values) >= 0:
        chart.value_axis.minimum_scale = 0
    return chart


def _is_percentage(figure: go.Figure, axis: str, values: pd.DataFrame) -> bool:
    plotly_axis = figure.layout[f"{axis}axis"]
    return "%" in (plotly_axis.tickformat or "") or (
        plotly_axis.visible is False and values.max(axis=None) <= 1
    )


def _set_fill_colour(fill: Any, colour: object, opacity: float = 1) -> None:
    hex_colour = colour if isinstance(colour, str) and colour.startswith("#") else theme.GREY
    fill.solid()
    fill.fore_color.rgb = RGBColor(
        *(round(255 + opacity * (channel - 255)) for channel in bytes.fromhex(hex_colour[1:]))
    )


def _sanitize_label(label: object) -> str:
    """Strip HTML and escape formulas and links, which python-pptx writes to a sheet unescaped."""
    text = to_single_line(html.unescape(re.sub("<[^>]*>", "", str(label))))
    return (
        f"\u200b{text}"
        if text.startswith(("=", "{=")) or "://" in text or ":" in text[:9]
        else text
    )
