"""Charts of a goal's drivers and attribution."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from lshp_core.goals.drivers import LOWERS, RAISES, UNPROVEN
from lshp_core.text.escaping import build_chart_labels, format_hover_text
from lshp_core.views.common import theme

METHOD_TITLES = {
    "removal": "Removal effect",
    "first_touch": "First touch",
    "last_touch": "Last touch",
    "linear": "Linear",
    "markov": "Markov",
}
_VERDICT_STYLES = {
    RAISES: ("Raises it", theme.TEAL),
    LOWERS: ("Lowers it", theme.RED),
    UNPROVEN: ("Unproven", theme.PALE),
}


def format_points(share: float) -> str:
    """Format a difference of probabilities in percentage points."""
    return f"{100 * share:z.1f}".replace("-", "−")


def format_effect(row: Any) -> str:
    return f"{format_points(row.effect)} ({format_points(row.low)} to {format_points(row.high)})"


def plot_effects(drivers: pd.DataFrame) -> go.Figure:
    """Plot each adjusted effect with its interval, and the unadjusted difference as a marker."""
    drivers = drivers.reset_index(drop=True)
    bars = [
        go.Bar(
            x=100 * rows["effect"],
            y=rows.index,
            orientation="h",
            name=_VERDICT_STYLES[verdict][0],
            marker_color=_VERDICT_STYLES[verdict][1],
            width=0.6,
            error_x={
                "array": 100 * (rows["high"] - rows["effect"]),
                "arrayminus": 100 * (rows["effect"] - rows["low"]),
                "color": "#7C869C",
                "thickness": 1.5,
                "width": 3,
            },
            hovertext=[
                f"<b>{format_hover_text(row.action)}</b><br>"
                f"{format_effect(row)} points<br>{row.users:,} users"
                for row in rows.itertuples()
            ],
            hoverinfo="text",
        )
        for verdict, rows in drivers.groupby("verdict", sort=False)
    ]
    unadjusted = go.Scatter(
        x=100 * drivers["plain"],
        y=drivers.index,
        mode="markers",
        name="Plain comparison",
        marker={"symbol": "diamond-open", "size": 9, "color": theme.AMBER, "line_width": 2},
        hovertemplate="%{x:+.1f} points",
    )
    return theme.create_figure(
        [*bars, unadjusted],
        110 + 32 * len(drivers),
        barmode="overlay",
        xaxis={
            "title": "Change in the goal's chance, in points",
            "zeroline": True,
            "zerolinecolor": theme.LINE,
        },
        yaxis=theme.build_label_axis(build_chart_labels(drivers["action"], 34))
        | {"range": [len(drivers) - 0.5, -0.5]},
    )


def plot_attribution(table: pd.DataFrame, suffix: str) -> go.Figure:
    """Plot the removal effect as bars and the other methods as markers.

    Each method's column is its name plus `suffix`.
    """
    positions = list(range(len(table)))
    hover_template = "%{x:.1%}"
    bars = go.Bar(
        x=table[f"removal{suffix}"],
        y=positions,
        orientation="h",
        name=METHOD_TITLES["removal"],
        marker_color=theme.INDIGO,
        width=0.6,
        opacity=0.75,
        hovertemplate=hover_template,
    )
    markers = [
        go.Scatter(
            x=table[method + suffix],
            y=positions,
            mode="markers",
            name=METHOD_TITLES[method],
            marker={"symbol": symbol, "size": 10, "color": colour},
            hovertemplate=hover_template,
        )
        for method, symbol, colour in zip(
            list(METHOD_TITLES)[1:],
            ("triangle-right", "triangle-left", "circle", "x"),
            (theme.TEAL, theme.AMBER, theme.GREY, theme.SERIES_COLOURS[2]),
            strict=True,
        )
    ]
    return theme.create_figure(
        [bars, *markers],
        110 + 34 * len(table),
        xaxis={
            "title": "Share of the goals' value" if suffix else "Share of the goals",
            "tickformat": ".1~%",
            "rangemode": "tozero",
        },
        yaxis=theme.build_label_axis(build_chart_labels(table["action"], 34))
        | {"range": [len(table) - 0.5, -0.5]},
    )
