"""Charts of forecasts, their calibration, and links between consecutive sessions."""

import pandas as pd
import plotly.graph_objects as go

from lshp_core.text.escaping import escape_chart_text, format_hover_text
from lshp_core.text.rich_text import format_count
from lshp_core.views.common import theme


def plot_next_actions(forecast: pd.DataFrame) -> go.Figure:
    reasons = [
        f"{probability:.{0 if probability >= 0.095 else 1}%}  {escape_chart_text(reason, 40)}"
        for probability, reason in forecast[["probability", "reason"]].to_numpy()
    ]
    hover_texts = [
        f"<b>{format_hover_text(action)}</b><br>{probability:.1%}; the model's reason for "
        f"{share:.0%} of that:<br>{format_hover_text(reason)}"
        for action, probability, reason, share in forecast[
            ["action", "probability", "reason", "reason_share"]
        ].to_numpy()
    ]
    axis = {"title": "Chance of being next", "tickformat": ".1~%"}
    return theme.plot_labelled_bars(
        forecast["action"], forecast["probability"], reasons, hover_texts, theme.TEAL, axis
    )


def plot_return_curve(curve: pd.DataFrame) -> go.Figure:
    line = go.Scatter(
        x=curve["days"],
        y=curve["chance"],
        line={"color": theme.TEAL, "width": 3},
        fill="tozeroy",
        fillcolor="rgba(20,163,160,0.12)",
        hovertemplate="%{y:.1%} within %{x:.1f} days<extra></extra>",
    )
    return theme.create_figure(
        line,
        314,
        xaxis_title="Days after the log's end",
        yaxis={"tickformat": ".0%", "range": [0, 1.02]},
    )


def plot_next_session_links(links: pd.DataFrame) -> go.Figure:
    texts = [
        f"{followed:,} of {sessions:,} sessions"
        for followed, sessions in links[["followed", "visits"]].to_numpy()
    ]
    hover_texts = [
        f"<b>{format_hover_text(source)}</b><br>{text}, by {users:,} users"
        for source, text, users in zip(links["source"], texts, links["users"], strict=True)
    ]
    axis = {
        "title": "Sessions followed by one that holds it (dashed: of all sessions)",
        "tickformat": ".1~%",
    }
    chart = theme.plot_labelled_bars(
        links["source"], links["rate"], texts, hover_texts, theme.AMBER, axis
    )
    return chart.add_vline(links["usual_rate"].iloc[0], line={"color": theme.GREY, "dash": "dash"})


def plot_reliability(calibration: pd.DataFrame, title: str) -> go.Figure:
    """Plot a reliability diagram on square-root axes, since most probabilities are small."""
    axis_max = min(1.15 * calibration[["predicted", "happened"]].max(axis=None) ** 0.5, 1.02)
    diagonal = go.Scatter(
        x=[0, axis_max],
        y=[0, axis_max],
        meta=theme.to_plain_values(x=[0, axis_max**2], y=[0, axis_max**2]),
        mode="lines",
        line={"color": theme.LINE, "dash": "dash"},
        name="Perfect",
        hoverinfo="skip",
    )
    lines = [
        go.Scatter(
            x=rows["predicted"] ** 0.5,
            y=rows["happened"] ** 0.5,
            meta=theme.to_plain_values(x=rows["predicted"], y=rows["happened"]),
            name=f"Within {format_count(days, 'day')}",
            mode="lines+markers",
            line_color=colour,
            customdata=rows[["predicted", "happened", "users"]],
            hovertemplate="%{customdata[0]:.1%} forecast; "
            "%{customdata[1]:.1%} of %{customdata[2]:,} came true",
        )
        for (days, rows), colour in zip(
            calibration.groupby("days"), theme.SERIES_COLOURS, strict=False
        )
    ]
    ticks = (0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1)
    axis = {
        "tickvals": [tick**0.5 for tick in ticks],
        "ticktext": [f"{tick:.0%}" for tick in ticks],
        "tickformat": ".0%",
        "range": [-0.02, axis_max],
    }
    return theme.create_figure(
        [diagonal, *lines],
        360,
        xaxis=axis | {"title": "Chance that was forecast"},
        yaxis=axis | {"title": title},
    )


def plot_totals(periods: pd.DataFrame, title: str) -> go.Figure:
    bars = go.Bar(
        x=list(range(len(periods))),
        y=periods["expected"],
        marker_color=theme.TEAL,
        error_y={
            "array": periods["high"] - periods["expected"],
            "arrayminus": periods["expected"] - periods["low"],
            "color": "#7C869C",
        },
        customdata=periods[["low", "high"]],
        hovertemplate="%{y:,.0f} (%{customdata[0]:,.0f} to %{customdata[1]:,.0f})<extra></extra>",
    )
    starts = [f"{start:%a} {start.day} {start:%b}" for start in periods["from"]]
    axis = theme.build_label_axis(starts) | {"title": f"From {periods['from'].iloc[0]:%H:%M} on"}
    return theme.create_figure(bars, 320, xaxis=axis, yaxis_title=title)
