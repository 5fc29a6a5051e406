"""Charts of links: the heatmap of the paper's Fig. 1, and one action's links."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from lshp_core.hawkes.link_tests import GOES_WITH, LEADS_TO, UNPROVEN, VERDICTS
from lshp_core.text.escaping import build_chart_labels, escape_chart_text, format_hover_text
from lshp_core.text.rich_text import format_count, format_percent
from lshp_core.views.common import theme

UNITS = {
    "per_occurrence": "Follow-ons per occurrence",
    "events": "Events explained",
    "A": "Raw weight (A)",
}
_VERDICT_SYMBOLS = {LEADS_TO: "→", GOES_WITH: "·", UNPROVEN: ""}
_MAX_ACTIONS_WITH_SYMBOLS = 30


def _compute_saturation_point(values: np.ndarray) -> float:
    """Return the value at which the colour saturates, as a fraction of the maximum.

    It is the upper quartile of the row maxima, so that one outlier does not fade the other cells.
    """
    row_maxima = values.max(axis=1, initial=0)[values.any(axis=1)]
    if not len(row_maxima):
        return 0.7
    return float(np.clip(np.quantile(row_maxima, 0.75) / values.max(), 0.02, 0.7))


def _build_colour_scale(colour: str, saturation_point: float) -> list[tuple[float, str]]:
    red, green, blue = hex_to_rgb(colour)
    tints = [
        (position, f"rgba({red},{green},{blue},{alpha})")
        for position, alpha in ((1e-9, 0.25), (saturation_point / 6, 0.5))
    ]
    dark = f"rgb({red * 0.6:.0f},{green * 0.6:.0f},{blue * 0.75:.0f})"
    return [(0.0, theme.FAINT), *tints, (saturation_point, colour), (1.0, dark)]


def plot_link_heatmap(
    links: pd.DataFrame, actions: list[str], unit: str = "per_occurrence", label_width: int = 40
) -> go.Figure:
    """Plot sources as rows and targets as columns, with one trace and colour per verdict."""
    n_actions = len(actions)
    values = _build_action_matrix(links, actions, links[unit], 0.0)
    verdicts = _build_action_matrix(links, actions, links["verdict"], UNPROVEN)
    saturation_point = _compute_saturation_point(values)
    top_verdict = min(verdicts.flat, key=VERDICTS.index)
    layers = [
        go.Heatmap(
            name=verdict,
            z=np.where(verdicts == verdict, values, np.nan),
            hoverinfo="skip",
            # Symbols distinguish the verdicts for colour-blind readers.
            text=np.where(
                (verdicts == verdict) & (n_actions <= _MAX_ACTIONS_WITH_SYMBOLS),
                _VERDICT_SYMBOLS[verdict],
                "",
            ),
            texttemplate="%{text}" if n_actions <= _MAX_ACTIONS_WITH_SYMBOLS else None,
            textfont={"color": "white", "size": 13},
            colorscale=_build_colour_scale(colour, saturation_point),
            zmin=0,
            zmax=values.max(initial=0) or 1,
            xgap=2 if n_actions <= 40 else 1,
            ygap=2 if n_actions <= 40 else 1,
            showscale=verdict == top_verdict,
            colorbar={
                "title": {"text": UNITS[unit], "side": "right"},
                "thickness": 12,
                "len": 0.75,
                "outlinewidth": 0,
            },
        )
        for verdict, colour in theme.VERDICT_COLOURS.items()
    ]
    legend_entries = [
        theme.build_legend_entry(f"{_VERDICT_SYMBOLS[verdict]} {verdict}".strip(), color=colour)
        for verdict, colour in theme.VERDICT_COLOURS.items()
    ]
    # Heatmap cells are not selectable, so each link gets a transparent marker.
    action_index = pd.Index(actions, dtype=str)
    points = go.Scatter(
        x=action_index.get_indexer(links["target"]),
        y=action_index.get_indexer(links["source"]),
        mode="markers",
        marker={"symbol": "square", "size": 18, "color": "rgba(0,0,0,0)"},
        customdata=links["target"],
        hovertext=[_format_link_hover(link) for link in links.to_dict("records")],
        hoverinfo="text",
        showlegend=False,
    )
    return plot_action_matrix(
        [*layers, *legend_entries, points], actions, label_width
    ).update_layout(legend={"y": 0, "yanchor": "top", "itemclick": False, "itemdoubleclick": False})


def plot_action_matrix(cells: Any, actions: list[str], label_width: int = 40) -> go.Figure:
    n_actions = len(actions)
    font = {"tickfont_size": 13 if n_actions <= 30 else 11 if n_actions <= 50 else 9}
    column_labels = build_chart_labels(actions, min(label_width, 30))
    header_height = 75 + 5 * min(max(map(len, actions), default=0), 30)
    return theme.create_figure(
        cells,
        header_height
        + max(n_actions * (24 if n_actions <= 25 else 18 if n_actions <= 50 else 12), 200),
        xaxis=theme.build_label_axis(column_labels)
        | font
        | {
            "range": [-0.5, n_actions - 0.5],
            "side": "top",
            "tickangle": -45,
            "title": "…this one follows",
        }
        # Otherwise Plotly hides a rotated last label that overflows, and adds no margin for it.
        | {"ticklabeloverflow": "allow"},
        yaxis=theme.build_label_axis(build_chart_labels(actions, label_width))
        | font
        | {"range": [n_actions - 0.5, -0.5], "title": "After this action…"},
    )


def plot_link_bars(links: pd.DataFrame, label_column: str) -> go.Figure:
    """Plot the observed rates of one action's links. `label_column` is "source" or "target"."""
    texts = [
        f"{link.next_count:,} of {link.next_out_of:,}: {link.verdict}"
        for link in links.itertuples()
    ]
    hover_texts = [_format_link_hover(link) for link in links.to_dict("records")]
    title = "How often it came next"
    if label_column == "source":
        title += " after each"
    colours = [theme.VERDICT_COLOURS[verdict] for verdict in links["verdict"]]
    axis = {"title": title, "tickformat": ".1~%"}
    return theme.plot_labelled_bars(
        links[label_column], links["next_rate"], texts, hover_texts, colours, axis
    )


def _format_link_hover(link: dict[Hashable, Any]) -> str:
    relation = "then (unproven)" if link["verdict"] == UNPROVEN else link["verdict"]
    interval = f" (95% interval {link['low']:.3g} to {link['high']:.3g})" if "low" in link else ""
    return (
        f"<b>{format_hover_text(link['source'])}</b><br>"
        f"{relation} <b>{format_hover_text(link['target'])}</b><br>"
        f"Next {link['next_count']:,} of {link['next_out_of']:,} times "
        f"({format_percent(link['next_rate'])}), for {format_count(link['next_users'], 'user')}<br>"
        f"After anything else: {format_percent(link['usual_rate'])}. Lift: {link['lift']:,.1f}<br>"
        f"In the model: {link['events']:,.1f} of its {link['target_events']:,} events<br>"
        f"{link['per_occurrence']:.3g} follow-ons per occurrence{interval}"
    )


def plot_difference_heatmap(
    links: pd.DataFrame, actions: list[str], names: tuple[str, str]
) -> go.Figure:
    """Plot the difference between two groups' rates, with a dot where it is significant.

    Cells are indigo where the first group's rate is higher, and amber where the second's is.
    """
    visible_links = links[links["source"].isin(actions) & links["target"].isin(actions)]
    first, second = (escape_chart_text(name, 30) for name in names)
    hover_texts = [
        f"<b>{format_hover_text(link.source)}</b><br>"
        f"then <b>{format_hover_text(link.target)}</b><br>"
        f"{first}: {format_percent(link.first)} "
        f"({link.first_events:,} of {link.first_out_of:,})<br>"
        f"{second}: {format_percent(link.second)} "
        f"({link.second_events:,} of {link.second_out_of:,})<br>"
        f"{'A clear difference' if link.differs else 'Within noise, or down to popularity'}"
        for link in visible_links.itertuples()
    ]
    values = _build_action_matrix(visible_links, actions, visible_links["difference"], 0.0)
    max_difference = np.abs(visible_links["difference"]).to_numpy().max(initial=1e-9)
    cells = go.Heatmap(
        z=values,
        zmin=-max_difference,
        zmax=max_difference,
        xgap=2,
        ygap=2,
        colorscale=[
            [0, theme.AMBER],
            [0.499, "rgba(238,149,40,0.1)"],
            [0.5, theme.FAINT],
            [0.501, "rgba(88,104,232,0.1)"],
            [1, theme.INDIGO],
        ],
        text=_build_action_matrix(
            visible_links, actions, np.where(visible_links["differs"], "●", ""), ""
        ),
        texttemplate="%{text}",
        textfont={"color": theme.RED, "size": 11},
        hovertext=_build_action_matrix(
            visible_links, actions, hover_texts, "Too few events to test"
        ),
        hoverinfo="text",
        colorbar={
            "thickness": 12,
            "len": 0.6,
            "outlinewidth": 0,
            "tickvals": [-max_difference, 0, max_difference],
            "ticktext": [
                f"{100 * max_difference:.2g} points more for<br>{second}",
                "the same",
                f"{100 * max_difference:.2g} points more for<br>{first}",
            ],
        },
    )
    return plot_action_matrix(cells, actions)


def _build_action_matrix(
    links: pd.DataFrame, actions: list[str], values: Any, fill_value: float | str
) -> np.ndarray:
    action_index = pd.Index(actions, dtype=str)
    matrix = np.full(
        (len(actions), len(actions)), fill_value, object if isinstance(fill_value, str) else float
    )
    matrix[action_index.get_indexer(links["source"]), action_index.get_indexer(links["target"])] = (
        values
    )
    return matrix
