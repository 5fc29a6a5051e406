"""Charts that summarise a fit."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lshp_core.hawkes.link_tests import LEADS_TO
from lshp_core.views.common import theme

_MAX_POINTS = 400


def plot_activity_split(split: pd.DataFrame) -> go.Figure:
    """Plot the result of `compute_activity_split` as one stacked bar."""
    bars = [
        go.Bar(
            x=[share],
            y=[0],
            orientation="h",
            name=theme.CAUSE_STYLES[cause][0],
            marker_color=theme.CAUSE_STYLES[cause][1],
            text=f"{percent}%" if share >= 0.03 else "",
            textposition="inside",
            insidetextanchor="middle",
            textfont={"color": "white" if cause == LEADS_TO else "#1B2033", "size": 15},
            hovertemplate=f"{events:,.0f} events ({share:.1%})",
        )
        for cause, events, share, percent in split[
            ["cause", "events", "share", "percent"]
        ].to_numpy()
    ]
    hidden_axis = {"visible": False}
    return theme.create_figure(
        bars,
        120,
        barmode="stack",
        bargap=0.05,
        xaxis=hidden_axis | {"range": [0, 1]},
        yaxis=hidden_axis,
    )


def plot_convergence(gaps: pd.DataFrame, tolerance: float) -> go.Figure:
    sampled = gaps.iloc[np.unique(np.geomspace(1, len(gaps), _MAX_POINTS).round().astype(int)) - 1]
    line = go.Scatter(
        x=sampled["iteration"],
        y=sampled["gap"].clip(lower=tolerance / 1000),
        meta=theme.to_plain_values(y=sampled["gap"]),
        customdata=sampled["gap"],
        mode="lines+markers" if len(sampled) < 40 else "lines",
        line_color=theme.INDIGO,
        hovertemplate="Iteration %{x:,}: within %{customdata:.3g} nats<extra></extra>",
    )
    chart = theme.create_figure(
        line,
        280,
        xaxis={"title": "Iteration", "type": "log" if len(gaps) > 100 else "linear"},
        yaxis={
            "title": "Distance to the optimum (nats)",
            "type": "log",
            "exponentformat": "power",
            "nticks": 6,
        },
    )
    chart.add_hline(tolerance, line={"color": theme.GREY, "dash": "dash"})
    return chart.add_annotation(
        text="close enough",
        x=0,
        xref="paper",
        y=math.log10(tolerance),
        yanchor="bottom",
        showarrow=False,
    )


def compute_decay_curves(short_half_life: float, long_half_life: float) -> pd.DataFrame:
    """Return the fraction of an action's weight that remains after each `delay`, in nanoseconds."""
    half_lives = {"same_session": short_half_life, "habit": long_half_life}
    delays = np.geomspace(min(half_lives.values()) / 50, max(half_lives.values()) * 12, 120)
    weights = {name: 0.5 ** (delays / half_life) for name, half_life in half_lives.items()}
    return pd.DataFrame({"delay": delays} | weights)


def plot_decay_curves(curves: pd.DataFrame, format_duration: Callable[[float], str]) -> go.Figure:
    """Plot the result of `compute_decay_curves`."""
    lines = [
        go.Scatter(
            x=np.log10(curves["delay"]),
            y=curves[column],
            name=name,
            line={"color": colour, "width": 3},
            customdata=[format_duration(delay) for delay in curves["delay"]],
            hovertemplate="%{y:.0%} left after %{customdata}<extra></extra>",
        )
        for column, name, colour in (
            ("same_session", "In the same session", theme.INDIGO),
            ("habit", "Habit across sessions", theme.AMBER),
        )
    ]
    return theme.create_figure(
        lines,
        280,
        xaxis=theme.build_log_time_axis() | {"title": "Time since the action"},
        yaxis={"title": "Weight left", "tickformat": ".0%"},
    )
