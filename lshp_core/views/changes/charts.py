"""Chart of a metric per period."""

import pandas as pd
import plotly.graph_objects as go

from lshp_core.views.common import theme


def plot_metric_history(
    history: pd.DataFrame, n_after: int, is_share: bool, height: int = 190
) -> go.Figure:
    """Plot the `value` column against `from`, highlighting the last `n_after` periods."""
    colours = [theme.PALE] * (len(history) - n_after) + [theme.INDIGO] * min(n_after, len(history))
    days = pd.to_datetime(history["from"])
    number_format = ".1~%" if is_share else ",.0f"
    bars = go.Bar(
        x=[f"{day.day} {day:%b %y}" for day in days],
        y=history["value"],
        marker_color=colours,
        hovertemplate=f"From %{{x}}: %{{y:{number_format}}}<extra></extra>",
    )
    # Markers keep a period visible when its value is zero.
    markers = go.Scatter(
        x=bars.x[-n_after:],
        y=history["value"].tail(n_after),
        mode="markers",
        marker={"symbol": "line-ew", "size": 10, "line": {"color": theme.INDIGO, "width": 2}},
        hoverinfo="skip",
        cliponaxis=False,
    )
    return theme.create_figure(
        [bars, markers],
        height,
        showlegend=False,
        xaxis={"type": "category", "nticks": 4, "tickangle": 0, "showgrid": False},
        yaxis={"tickformat": number_format, "nticks": 4, "rangemode": "tozero"},
    )
