"""Goodness-of-fit charts."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lshp_core.views.common import theme

_SERIES = (
    ("real", "In the log", theme.INDIGO),
    ("simulated", "Simulated from the model", theme.AMBER),
)
_PERCENT_AXIS = {"tickformat": ".0%"}


def plot_time_rescaling(rescaling: pd.DataFrame) -> go.Figure:
    lines = [
        go.Scatter(
            x=rescaling["expected"],
            y=rescaling["observed"],
            name="Rescaled waits",
            line={"color": theme.INDIGO, "width": 3},
        ),
        go.Scatter(
            x=[0, 1],
            y=[0, 1],
            name="A perfect fit",
            mode="lines",
            line={"color": theme.LINE, "dash": "dash"},
        ),
    ]
    return theme.create_figure(
        lines,
        290,
        xaxis=_PERCENT_AXIS | {"title": "Expected share of waits"},
        yaxis=_PERCENT_AXIS | {"title": "Observed"},
    )


def plot_session_lengths(sessions: pd.DataFrame) -> go.Figure:
    bars = [
        go.Bar(x=sessions["length"], y=sessions[column], name=name, marker_color=colour)
        for column, name, colour in _SERIES
    ]
    return theme.create_figure(
        bars, 290, xaxis={"title": "Events in a session", "type": "category"}, yaxis=_PERCENT_AXIS
    )


def plot_gap_distribution(gaps: pd.DataFrame) -> go.Figure:
    lines = [
        go.Scatter(
            x=np.log10(gaps["gap"]),
            y=gaps[column],
            name=name,
            line={"color": colour, "width": 3},
            hovertemplate="%{y:.0%}",
        )
        for column, name, colour in _SERIES
    ]
    return theme.create_figure(
        lines,
        290,
        xaxis=theme.build_log_time_axis() | {"title": "Gaps of at most"},
        yaxis=_PERCENT_AXIS,
    )
