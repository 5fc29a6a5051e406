"""Charts of flows, funnels and retention."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lshp_core.paths.flows import EXIT, OTHER, START
from lshp_core.text.escaping import build_chart_labels, format_hover_text
from lshp_core.text.rich_text import format_percent
from lshp_core.views.common import theme

_SPECIAL_NODE_COLOURS = {START: theme.PALE, OTHER: theme.GREY, EXIT: theme.AMBER}
_NODE_WIDTH = 0.09
_NODE_GAP = 0.04
_MIN_RIBBON_SHARE = 0.001
_RIBBON_X = np.linspace(0, 1, 12)
_RIBBON_SMOOTHSTEP = 3 * _RIBBON_X**2 - 2 * _RIBBON_X**3
_MAX_COHORTS = 26


def plot_sankey(steps: pd.DataFrame, transitions: pd.DataFrame) -> go.Figure:
    """Plot a Sankey diagram. The first trace holds the nodes, in the row order of `steps`.

    Nodes are bars because a click on `go.Sankey` emits no selection event.
    """
    rank = steps.groupby("step").cumcount()
    top = steps.groupby("step")["share"].cumsum() - steps["share"] + _NODE_GAP * rank
    top_actions = (
        steps[~steps["action"].isin(_SPECIAL_NODE_COLOURS)]
        .groupby("action")["visits"]
        .sum()
        .nlargest(len(theme.SERIES_COLOURS))
    )
    colours = (
        dict(zip(top_actions.index, theme.SERIES_COLOURS, strict=False)) | _SPECIAL_NODE_COLOURS
    )
    n_columns = steps["step"].nunique()
    nodes = go.Bar(
        x=steps["step"],
        y=steps["share"].clip(lower=0.004),
        base=top,
        width=_NODE_WIDTH,
        marker_color=[colours.get(action, theme.GREY) for action in steps["action"]],
        hovertext=[
            f"<b>{format_hover_text(row.action)}</b><br>"
            f"{row.visits:,} sessions ({format_percent(row.share)})"
            for row in steps.itertuples()
        ],
        hoverinfo="text",
        unselected_marker_opacity=1,
    )
    names = build_chart_labels(steps["action"], max(110 // n_columns - 5, 8))
    labels = go.Scatter(
        x=steps["step"] + _NODE_WIDTH / 2,
        y=top + steps["share"] / 2,
        text=[
            f" {name} <b>{_format_short_percent(share)}</b>"
            for name, share in zip(names, steps["share"], strict=True)
        ],
        mode="text",
        textposition="middle right",
        textfont_size=12,
        hoverinfo="skip",
    )
    tops = dict(zip(zip(steps["step"], steps["action"], strict=True), top, strict=True))
    ribbons = _build_ribbons(transitions, tops, steps["visits"][steps["step"] == 0].sum(), colours)
    columns = steps["step"].unique()
    return theme.create_figure(
        [nodes, *ribbons, labels],
        520,
        showlegend=False,
        hovermode="closest",
        xaxis={
            "tickvals": columns,
            "ticktext": [f"{step:+}" if step else "" for step in columns],
            "side": "top",
            "showgrid": False,
            "range": [columns.min() - 0.1, columns.max() + 0.95],
        },
        yaxis={"visible": False, "range": [(top + steps["share"]).max() + 0.03, -0.03]},
    )


def _build_ribbons(
    transitions: pd.DataFrame,
    tops: dict[tuple[int, str], float],
    total: int,
    colours: dict[str, str],
) -> list[go.Scatter]:
    """Return one trace per colour. A node's ribbons are stacked in their other nodes' order."""
    outgoing_offsets, incoming_offsets = dict(tops), dict(tops)
    outlines: dict[str, list[np.ndarray]] = {}
    for step, source, target, session_count in transitions.itertuples(index=False):
        share = session_count / total
        left = outgoing_offsets[step, source]
        right = incoming_offsets[step + 1, target]
        outgoing_offsets[step, source] = left + share
        incoming_offsets[step + 1, target] = right + share
        if share >= _MIN_RIBBON_SHARE:
            x, y = (
                step + _NODE_WIDTH / 2 + (1 - _NODE_WIDTH) * _RIBBON_X,
                left + (right - left) * _RIBBON_SMOOTHSTEP,
            )
            outline = np.array(
                [[*x, *x[::-1], np.nan], [*y, *(y[::-1] + share), np.nan]], np.float32
            )
            outlines.setdefault(colours.get(source, theme.GREY), []).append(outline)
    return [
        go.Scatter(
            x=x,
            y=y,
            mode="lines",
            line_width=0,
            fill="toself",
            fillcolor=colour,
            opacity=0.25,
            hoverinfo="skip",
        )
        for colour, (x, y) in (
            (colour, np.hstack(polygons)) for colour, polygons in outlines.items()
        )
    ]


def plot_funnel(steps: pd.DataFrame) -> go.Figure:
    """Plot each step's converted, pending and dropped users, which sum to the previous step's."""
    positions = list(range(len(steps)))
    series_styles = {
        "users": ("Reached it", theme.INDIGO),
        "pending": ("Pending", theme.AMBER),
        "stopped": ("Dropped off before it", theme.PALE),
    }
    bars = [
        go.Bar(
            x=steps[column],
            y=positions,
            orientation="h",
            name=name,
            marker_color=colour,
            hovertemplate="%{x:,}",
        )
        for column, (name, colour) in series_styles.items()
    ]
    texts = [
        f" <b>{row.users:,}</b>"
        + (
            f"<br> {format_percent(row.of_previous)} went on"
            if row.step > 1 and row.of_previous >= 0
            else ""
        )
        for row in steps.itertuples()
    ]
    bar_lengths = steps[list(series_styles)].sum(axis=1)
    labels = [
        f"{step}. {name}"
        for step, name in zip(steps["step"], build_chart_labels(steps["action"], 26), strict=True)
    ]
    chart = theme.create_figure(
        bars,
        90 + 42 * len(steps),
        barmode="stack",
        xaxis={"visible": False, "range": [0, max(bar_lengths.max(), 1)]},
        yaxis=theme.build_label_axis(labels) | {"range": [len(steps) - 0.5, -0.5]},
        showlegend=True,
    )
    return theme.with_right_labels(chart, texts)


def plot_funnels_by_group(table: pd.DataFrame) -> go.Figure:
    """Plot each group's conversion rate from the first step to every step."""
    steps = table.drop_duplicates("step")
    labels = [
        f"{step}. {name}"
        for step, name in zip(steps["step"], build_chart_labels(steps["action"], 18), strict=True)
    ]
    lines = _build_group_lines(table.assign(position=table["step"] - 1), "position", "of_first")
    return theme.create_figure(
        lines,
        340,
        xaxis=theme.build_label_axis(labels),
        yaxis=_build_share_axis("Of those who started"),
        showlegend=True,
    )


def plot_conversion_over_time(table: pd.DataFrame, period: str) -> go.Figure:
    line = go.Scatter(
        x=table["from"],
        y=table["rate"],
        mode="lines+markers",
        line_color=theme.INDIGO,
        error_y={
            "array": table["high"] - table["rate"],
            "arrayminus": table["rate"] - table["low"],
            "color": theme.LINE,
            "width": 0,
        },
        customdata=table[["finished", "started"]],
        hovertemplate="%{y:.1%}: %{customdata[0]:,} of %{customdata[1]:,}<extra></extra>",
    )
    return theme.create_figure(
        line,
        320,
        xaxis_title=f"The {period} of the first step",
        yaxis=_build_share_axis("Reached the last step"),
    )


def plot_action_shares(table: pd.DataFrame) -> go.Figure:
    """Plot `share` by `action`, labelled with the `users` column."""
    texts = [
        f"{users:,} ({format_percent(share)})"
        for users, share in zip(table["users"], table["share"], strict=True)
    ]
    hover_texts = [format_hover_text(action) for action in table["action"]]
    return theme.plot_labelled_bars(
        table["action"], table["share"], texts, hover_texts, theme.GREY, {"tickformat": ".0%"}
    )


def plot_retention_curves(table: pd.DataFrame, period: str) -> go.Figure:
    axis = {"title": f"{period.capitalize()}s after the first", "tickformat": "d"}
    return theme.create_figure(
        _build_group_lines(table, "period", "rate"),
        320,
        xaxis=axis,
        yaxis=_build_share_axis("Came back"),
    )


def plot_cohort_heatmap(cohorts: pd.DataFrame, period: str) -> go.Figure:
    """Plot the retention of the latest `_MAX_COHORTS` cohorts, from period 1."""
    latest = cohorts[cohorts["cohort"].isin(cohorts["cohort"].unique()[-_MAX_COHORTS:])]
    rates = latest[latest["period"].between(1, _MAX_COHORTS)].pivot_table(
        "rate", "cohort", "period"
    )
    sizes = latest.groupby("cohort")["users"].first()[rates.index]
    cells = go.Heatmap(
        z=rates.to_numpy(),
        x=rates.columns,
        text=rates.map(_format_short_percent, "ignore").fillna("").to_numpy(),
        texttemplate="%{text}",
        textfont_size=11,
        colorscale=[[0, "#EEF0FD"], [1, theme.INDIGO]],
        zmin=0,
        xgap=2,
        ygap=2,
        showscale=False,
        hoverongaps=False,
        hovertemplate="%{z:.1%}<extra></extra>",
    )
    labels = [f"{day} ({users:,})" for day, users in sizes.items()]
    return theme.create_figure(
        cells,
        80 + 26 * len(rates),
        xaxis={
            "title": f"{period.capitalize()}s after the first",
            "side": "top",
            "dtick": 1,
            "showgrid": False,
        },
        yaxis=theme.build_label_axis(labels) | {"autorange": "reversed"},
    )


def _build_group_lines(table: pd.DataFrame, x: str, y: str) -> list[go.Scatter]:
    groups = table.groupby("group", sort=False)
    return [
        go.Scatter(
            x=rows[x],
            y=rows[y],
            name=name,
            mode="lines+markers",
            line_color=colour,
            hovertemplate="%{y:.1%}",
        )
        for (_, rows), name, colour in zip(
            groups,
            build_chart_labels(table["group"].unique(), 40),
            theme.SERIES_COLOURS,
            strict=False,
        )
    ]


def _build_share_axis(title: str) -> dict[str, object]:
    return {"title": title, "tickformat": ".1~%", "rangemode": "tozero"}


def _format_short_percent(share: float) -> str:
    return "&lt;1%" if 0 < share < 0.005 else "&gt;99%" if 0.995 <= share < 1 else f"{share:.0%}"
