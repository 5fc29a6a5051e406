"""Colours and layout shared by all charts.

Backgrounds are transparent and fills are mid-tones, so one figure suits light and dark themes.
"""

import math
from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

from lshp_core.hawkes.attribution import HABIT, SESSION_CONTINUATION, UNEXPLAINED
from lshp_core.hawkes.link_tests import GOES_WITH, LEADS_TO, UNPROVEN
from lshp_core.text.durations import DAY, HOUR, MINUTE, SECOND, YEAR
from lshp_core.text.escaping import build_chart_labels

INDIGO = "#5868E8"
TEAL = "#14A3A0"
AMBER = "#EE9528"
GREY = "#98A1B3"
RED = "#DE5263"
FAINT = "rgba(135,145,170,0.10)"
LINE = "rgba(135,145,170,0.55)"
PALE = "#C9CFDF"

VERDICT_COLOURS = {LEADS_TO: INDIGO, GOES_WITH: TEAL, UNPROVEN: GREY}
CAUSE_STYLES = {
    LEADS_TO: ("An earlier action leads to it", INDIGO),
    GOES_WITH: ("Goes with an earlier action", TEAL),
    SESSION_CONTINUATION: ("Only the session going on", PALE),
    HABIT: ("Habit", AMBER),
    UNEXPLAINED: ("Not explained", GREY),
}

# Excludes amber and grey, which are reserved for habit and the base rate.
SERIES_COLOURS = (
    INDIGO, TEAL, "#C65CC0", "#4AAEF0", "#63B54E", "#8E63D9",
    "#E56F93", "#2F7FA8", "#A3B83B", "#A9A4F5", "#3C8E68", "#63D0C2",
)  # fmt: skip

_TIME_TICKS = {
    "10 ms": SECOND // 100, "1 s": SECOND, "10 s": 10 * SECOND, "1 min": MINUTE,
    "10 min": 10 * MINUTE, "1 hour": HOUR, "1 day": DAY, "1 week": 7 * DAY,
    "2 months": 61 * DAY, "2 years": 2 * YEAR,
}  # fmt: skip


def create_figure(traces: Any, height: int, **layout: Any) -> go.Figure:
    axis = {
        "automargin": True,
        "fixedrange": True,
        "zeroline": False,
        "gridcolor": "rgba(135,145,170,0.18)",
        "tickfont": {"size": 13},
    }
    defaults = {
        "margin": {"l": 4, "r": 12, "t": 12, "b": 4},
        "font": {"size": 13},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"align": "left"},
        "xaxis": axis,
        "yaxis": axis,
    }
    # Merge the dicts here: `update_layout` is several times slower than the Figure constructor.
    layout |= {name: default | layout.get(name, {}) for name, default in defaults.items()}
    transparent = "rgba(0,0,0,0)"
    return go.Figure(
        traces,
        {"height": height, "paper_bgcolor": transparent, "plot_bgcolor": transparent} | layout,
    )


def to_plain_values(**values_by_axis: Iterable[float]) -> dict[str, list[float]]:
    """Return the `meta` of a transformed or clipped trace: the raw values, which slides plot."""
    return {axis: list(map(float, values)) for axis, values in values_by_axis.items()}


def build_legend_entry(name: str, **marker: Any) -> go.Bar:
    """Return an empty trace that adds a colour or pattern to the legend."""
    return go.Bar(x=[None], y=[None], name=name, marker=marker, showlegend=True)


def plot_labelled_bars(
    names: Iterable[str],
    values: Any,
    texts: list[str],
    hover_texts: list[str],
    colour: str | list[str],
    axis: dict[str, Any],
) -> go.Figure:
    """Plot horizontal bars with `names` on the left and `texts` on the right."""
    labels = build_chart_labels(names, 30)
    bars = go.Bar(
        x=values,
        y=list(range(len(labels))),
        orientation="h",
        marker_color=colour,
        hovertext=hover_texts,
        hoverinfo="text",
    )
    row_count = max(len(labels), 3)
    chart = create_figure(
        bars,
        90 + 28 * row_count,
        xaxis=axis
        | {"range": [0, (max(values) or 1) * 1.02], "tickvals": _compute_round_ticks(max(values))},
        yaxis=build_label_axis(labels) | {"range": [row_count - 0.5, -0.5]},
    )
    return with_right_labels(chart, texts)


def with_right_labels(chart: go.Figure, labels: list[str]) -> go.Figure:
    """Add one label per row as ticks of a second y axis, whose automargin prevents clipping."""
    axis = {
        "overlaying": "y",
        "tickfont_size": 13,
        "side": "right",
        "range": chart.layout.yaxis.range,
        "automargin": True,
        "fixedrange": True,
        "zeroline": False,
    }
    chart.add_scatter(x=[None], y=[None], yaxis="y2", showlegend=False)
    return chart.update_layout(
        yaxis2=build_label_axis(labels) | axis, showlegend=bool(chart.layout.showlegend)
    )


def _compute_round_ticks(max_value: float) -> list[float]:
    power = 10 ** math.floor(math.log10(max_value or 1))
    step = next(step for step in (power / 2, power, 2 * power, 5 * power) if max_value / step <= 4)
    return [
        step * count
        for count in range(int(max_value / step) + 2)
        if count * step <= max(max_value, 1)
    ]


def build_label_axis(labels: list[str]) -> dict[str, Any]:
    """Return an axis with `labels` at positions 0, 1, 2, and so on.

    A category axis would convert numeric ids to numbers and merge duplicate labels.
    """
    return {
        "tickmode": "array",
        "tickvals": list(range(len(labels))),
        "ticktext": labels,
        "showgrid": False,
    }


def build_log_time_axis() -> dict[str, Any]:
    """Return the ticks of an axis whose values are log10 of a duration in nanoseconds."""
    return {
        "tickvals": [math.log10(duration) for duration in _TIME_TICKS.values()],
        "ticktext": list(_TIME_TICKS),
    }
