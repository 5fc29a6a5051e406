"""Charts of the model comparison. Each model has a fixed colour."""

from collections.abc import Callable

import pandas as pd
import plotly.graph_objects as go

from lshp_core.views.common import theme

METRIC_TITLES = {
    "map": "Rank of the true action (MAP)",
    "p_at_1": "Right on the first guess (P@1)",
    "hit_at_10": "Right within ten guesses",
}

_LSHP_COLOURS = {
    "lshp": theme.INDIGO,
    "lshp-yours": "#A9A4F5",
    "lshp-eq8": "#A9A4F5",
    "lshp+": theme.TEAL,
}
_MODEL_COLOURS = _LSHP_COLOURS | {
    "fot": theme.AMBER, "sr": "#C9A227", "recent": "#E56F93", "seqpop": theme.RED,
    "vstan": "#63B54E", "sessionhp": "#4AAEF0", "sparsehp": "#2F7FA8", "standardhp": "#8FB8CF",
    "rtpp": "#C65CC0", "narm": "#8E63D9", "sasrec": "#3C8E68",
}  # fmt: skip


def plot_leaderboard(
    table: pd.DataFrame, metric: str, title: str, lower_is_better: bool = False, digits: int = 3
) -> go.Figure:
    """Plot one bar of `metric` per model, best first, with its 95% interval."""
    table = table.sort_values(metric, ascending=lower_is_better)
    scores, low, high = (table[metric + suffix] for suffix in ("", "_low", "_high"))
    positions = list(range(len(table)))
    bars = go.Bar(
        x=scores,
        y=positions,
        orientation="h",
        marker_color=[
            _LSHP_COLOURS.get(model, "rgba(152,161,179,0.7)") for model in table["model"]
        ],
        error_x={
            "array": high - scores,
            "arrayminus": scores - low,
            "color": "#7C869C",
            "thickness": 1.5,
            "width": 3,
        },
        customdata=table[[f"{metric}_low", f"{metric}_high"]],
        hovertemplate=(
            "%{x:.3f} (95% interval %{customdata[0]:.3f} to %{customdata[1]:.3f})<extra></extra>"
        ),
    )
    score_labels = go.Scatter(
        x=high,
        y=positions,
        mode="text",
        text=[f"  {score:.{digits}f}" for score in scores],
        textposition="middle right",
        hoverinfo="skip",
    )
    return theme.create_figure(
        [bars, score_labels],
        80 + 28 * len(table),
        showlegend=False,
        xaxis={"title": title, "range": [0, 1.18 * high.max() or 1]},
        yaxis=theme.build_label_axis(table["label"].tolist()) | {"range": [len(table) - 0.5, -0.5]},
    )


def plot_accuracy_curves(curves: pd.DataFrame, metric: str) -> go.Figure:
    """Plot `metric` against the share of history given (the paper's Fig. 4 and 5)."""
    order = curves.groupby("model")[metric].mean().sort_values(ascending=False).index
    return theme.create_figure(
        [_build_model_line(curves[curves["model"] == model], "given", metric) for model in order],
        420,
        xaxis={"title": "Share of each history given (γ)", "tickformat": ".0%"},
        yaxis_title=METRIC_TITLES[metric],
        legend={"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top"},
    )


def plot_return_calibration(calibration: pd.DataFrame) -> go.Figure:
    diagonal = go.Scatter(
        x=[0, 1],
        y=[0, 1],
        mode="lines",
        line={"color": theme.LINE, "dash": "dash"},
        name="Perfect",
        hoverinfo="skip",
    )
    lines = [
        _build_model_line(model_rows, "predicted", "returned")
        for _, model_rows in calibration.groupby("model", sort=False)
    ]
    axis = {"tickformat": ".0%", "range": [-0.02, 1.02]}
    return theme.create_figure(
        [diagonal, *lines],
        380,
        xaxis=axis | {"title": "Predicted chance of a return"},
        yaxis=axis | {"title": "Share who returned"},
        legend={"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top"},
    )


def plot_parameter_sweep(
    trials: pd.DataFrame, title: str, format_value: Callable[[float], str], all_trials: pd.DataFrame
) -> go.Figure:
    """Plot one panel of the paper's Fig. 3, with the y range of `all_trials`.

    The current setting has a larger marker.
    """
    lines = [
        go.Scatter(
            x=list(range(len(trials))),
            y=trials[metric],
            name=name,
            mode="lines+markers",
            line_color=colour,
            marker={
                "size": [15 if is_current else 9 for is_current in trials["is_current"]],
                "opacity": 1,
            },
            customdata=trials["value"],
            hovertemplate="%{y:.3f} at %{customdata:g}",
        )
        for metric, name, colour in (("map", "MAP", theme.INDIGO), ("p_at_1", "P@1", theme.TEAL))
    ]
    low, high = all_trials["p_at_1"].min(), all_trials["map"].max()
    return theme.create_figure(
        lines,
        300,
        xaxis=theme.build_label_axis([format_value(value) for value in trials["value"]])
        | {"title": title, "tickangle": -45},
        yaxis_range=[low - 0.1 * (high - low) - 0.005, high + 0.1 * (high - low) + 0.005],
    )


def _build_model_line(rows: pd.DataFrame, x: str, y: str) -> go.Scatter:
    model = rows["model"].iloc[0]
    return go.Scatter(
        x=rows[x],
        y=rows[y],
        name=rows["label"].iloc[0],
        mode="lines+markers",
        line={
            "color": _MODEL_COLOURS.get(model, theme.GREY),
            "width": 3.5 if model in _LSHP_COLOURS else 1.6,
        },
        marker_size=7 if model in _LSHP_COLOURS or len(rows) == 1 else 4,
        hovertemplate="%{y:.3f}",
        hoverlabel_namelength=-1,
    )
