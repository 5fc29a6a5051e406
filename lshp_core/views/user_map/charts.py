"""The user map, and the learning curves of the poster's experiment."""

import re

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lshp_core.embeddings.settings import COUNT_METHODS, METHODS
from lshp_core.runtime.jit import BoolArray, IntArray
from lshp_core.text.escaping import build_chart_labels, escape_chart_text
from lshp_core.views.common import theme

PALETTE = (theme.INDIGO, theme.AMBER, theme.TEAL, *theme.SERIES_COLOURS[2:11])
_COLOUR_SCALE = [
    [0, "rgba(152,161,179,0.45)"],
    [0.35, "#4AAEF0"],
    [0.7, theme.INDIGO],
    [1, "#C63CC0"],
]
_METHOD_COLOURS = dict(
    zip(
        METHODS,
        (theme.INDIGO, theme.TEAL, "#4AAEF0", "#63B54E", "#C65CC0", theme.AMBER, theme.RED),
        strict=True,
    )
)


def group_rows_by_trace(colour: pd.Series) -> list[tuple[object, IntArray]]:
    """Return (category, row indices) for each of the map's data traces, in drawing order.

    The category is None for a numeric `colour`, and for rows outside the top categories.
    """
    if colour.dtype.kind in "if":
        return [(None, np.argsort(colour.to_numpy(), kind="stable"))]  # Highest on top.
    top_categories = colour.value_counts().index[: len(PALETTE)].tolist()
    other_rows = np.flatnonzero(~colour.isin(top_categories))
    return [
        (None, other_rows),
        *((value, np.flatnonzero(colour == value)) for value in top_categories),
    ]


def plot_user_map(
    points: pd.DataFrame, colour: pd.Series, highlighted_rows: IntArray, is_selected: BoolArray
) -> go.Figure:
    """Plot `points` (columns x, y, user and group) by a numeric or categorical `colour`.

    `highlighted_rows[0]` is the user who was searched for, and the rest are nearest neighbours.
    """
    x, y = (points[axis].to_numpy(np.float32) for axis in "xy")
    hover_texts = (
        points["user"]
        .str.replace("&", "&amp;")
        .str.replace("<", "&lt;")
        .str.slice(0, 80)
        .to_numpy(object)
    )
    size = 8 if len(points) < 500 else 5

    def build_trace(rows: IntArray, **style: object) -> go.Scatter:
        unselected_style = {"marker": {"color": theme.GREY, "opacity": 0.12}}
        return go.Scatter(
            x=x[rows],
            y=y[rows],
            text=hover_texts[rows],
            mode="markers",
            hoverinfo="text",
            unselected=unselected_style,
            selectedpoints=np.flatnonzero(is_selected[rows]) if is_selected.any() else None,
            **style,
        )

    values, trace_rows = zip(*group_rows_by_trace(colour), strict=True)
    if colour.dtype.kind in "if":
        colour_bar = {
            "title": {"text": escape_chart_text(str(colour.name), 50), "side": "right"},
            "thickness": 12,
            "len": 0.7,
            "outlinewidth": 0,
        }
        scale = {
            "colorscale": _COLOUR_SCALE,
            "colorbar": colour_bar,
            "cmin": colour.min(),
            "cmax": colour.quantile(0.98) or colour.max(),
        }
        traces = [
            build_trace(
                trace_rows[0],
                showlegend=False,
                marker={"size": size, "color": colour.to_numpy(np.float32)[trace_rows[0]]} | scale,
            )
        ]
    else:
        styles = zip(
            trace_rows,
            ["Other or unknown", *build_chart_labels(values[1:], 44)],
            (theme.GREY, *PALETTE),
            strict=False,
        )
        traces = [
            build_trace(
                rows, name=name, marker={"size": size, "color": trace_colour, "opacity": 0.75}
            )
            for rows, name, trace_colour in styles
        ]
    if len(highlighted_rows):
        for rows, symbol, marker_size in (
            (highlighted_rows[1:], "circle-open", 11),
            (highlighted_rows[:1], "star", 20),
        ):
            traces.append(
                build_trace(
                    rows,
                    showlegend=False,
                    marker={
                        "symbol": symbol,
                        "size": marker_size,
                        "color": theme.RED,
                        "line_width": 2,
                    },
                )
            )

    hidden_axis = {"visible": False, "fixedrange": False}
    chart = theme.create_figure(
        traces,
        560,
        xaxis=hidden_axis,
        yaxis=hidden_axis,
        dragmode="lasso",
        legend_itemsizing="constant",
        showlegend=True,
    )
    chart.update_layout(legend={"y": 0, "yanchor": "top"})
    return chart.update_layout(annotations=_build_group_labels(points))


def _build_group_labels(points: pd.DataFrame) -> list[dict[str, object]]:
    """Return one annotation per group, at its densest point that overlaps no earlier label."""
    coordinates = points[["x", "y"]].to_numpy()
    min_spacing = np.ptp(coordinates, axis=0) * [0.06, 0.07]
    label_positions = np.empty((0, 2))
    labels = []
    for name, rows in points.groupby("group").indices.items():
        sample = coordinates[rows[:: len(rows) // 300 + 1]]
        spread = np.quantile(np.linalg.norm(sample[:, None] - sample, axis=2), 0.3, axis=1)
        overlaps = (np.abs(sample[:, None] - label_positions) < min_spacing).all(axis=2).any(axis=1)
        position = sample[np.lexsort((spread, overlaps))[0]]
        label_positions = np.vstack([label_positions, position])
        text = escape_chart_text(re.split(r"\W", name)[0], 12)
        style = {
            "bgcolor": "rgba(27,32,51,0.72)",
            "font": {"color": "white", "size": 14},
            "borderpad": 2,
        }
        labels.append(
            {"x": position[0], "y": position[1], "text": text, "showarrow": False} | style
        )
    return labels


def plot_learning_curve(curve: pd.DataFrame) -> go.Figure:
    lines = [
        go.Scatter(
            x=rows["labelled"],
            y=rows["auc"],
            name=METHODS[method],
            mode="lines+markers",
            hovertemplate="%{y:.3f} with %{x:,}",
            line={
                "color": _METHOD_COLOURS[method],
                "dash": "dot" if method in COUNT_METHODS else "solid",
            },
        )
        for method, rows in curve.groupby("method", sort=False)
    ]
    return theme.create_figure(
        lines,
        360,
        xaxis={
            "title": "Labelled users to learn from",
            "type": "log",
            "tickvals": curve["labelled"].unique(),
            "tickformat": ",",
        },
        yaxis_title="AUC (0.5 is chance)",
        legend={"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top"},
    )
