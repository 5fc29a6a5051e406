"""Charts of the event log's activity and inter-event gaps."""

import math

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lshp_core.text.durations import format_duration
from lshp_core.views.common import theme


def plot_activity(activity: pd.DataFrame, period: str) -> go.Figure:
    bars = go.Bar(
        x=activity["time"],
        y=activity["events"],
        customdata=activity["sessions"],
        marker={"color": theme.INDIGO, "line_width": 0},
        hovertemplate="%{x}<br>%{y:,} events in %{customdata:,} sessions<extra></extra>",
    )
    return theme.create_figure(bars, 300, bargap=0.1, yaxis_title=f"Events per {period}")


def plot_gap_histogram(gaps: pd.DataFrame, session_gap: int | None) -> go.Figure:
    """Plot a histogram of inter-event gaps, with a line at `session_gap` unless it is None."""
    ranges = [
        f"{format_duration(low)} to {format_duration(high)}"
        for low, high in gaps[["low", "high"]].to_numpy()
    ]
    bars = [
        go.Bar(
            x=np.log10(gaps["low"] * gaps["high"]) / 2,
            y=gaps[column],
            name=name,
            marker_color=colour,
            customdata=ranges,
            hovertemplate="%{y:,} gaps of %{customdata}<extra></extra>",
        )
        for column, name, colour in (
            ("within", "Inside a session", theme.INDIGO),
            ("between", "Between sessions", theme.AMBER),
        )
    ]
    chart = theme.create_figure(
        bars,
        300,
        barmode="stack",
        bargap=0.08,
        xaxis=theme.build_log_time_axis(),
        yaxis_title="Gaps",
    )
    if session_gap is not None:
        chart.add_vline(
            math.log10(session_gap),
            line={"color": theme.GREY, "dash": "dash", "width": 2},
            annotation_text=f" session cut: {format_duration(session_gap)}",
        )
    return chart
