"""Network chart of the strongest links. Only "leads to" links are drawn as arrows."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lshp_core.hawkes.link_tests import GOES_WITH, LEADS_TO, UNPROVEN
from lshp_core.runtime.jit import FloatArray, IntArray
from lshp_core.text.escaping import build_chart_labels, format_hover_text
from lshp_core.views.common import theme

_NODE_COLOUR = "#6B7694"
_EDGES_PER_ACTION = 1.4
_ROW_HEIGHT = 26


def plot_network(links: pd.DataFrame, events: pd.Series, height: int = 520) -> go.Figure:
    """Plot the actions that index the counts in `events`. `links` must be sorted best first."""
    cross_links = links[links["source"] != links["target"]]
    n_actions = len(events)
    # Draw the strongest links overall, plus each action's strongest to avoid isolated nodes.
    is_strongest = (
        ~cross_links["source"].duplicated()
        & ~cross_links["source"].isin(cross_links["target"][:n_actions])
        | ~cross_links["target"].duplicated()
    )
    edges = cross_links[
        (np.arange(len(cross_links)) < _EDGES_PER_ACTION * n_actions) | is_strongest
    ]
    sources, targets = (events.index.get_indexer(edges[end]) for end in ("source", "target"))
    adjacency = np.zeros((n_actions, n_actions))
    adjacency[sources, targets] = 1
    left, right = _compute_ring_layout(adjacency)
    x, y = np.empty(n_actions), np.empty(n_actions)
    for side, sign in ((left, -1), (right, 1)):
        y[side] = np.arange(len(side))
        x[side] = sign * np.sqrt(1 - (1.8 * (y[side] + 0.5) / len(left) - 0.9) ** 2)
    sizes = 10 + 14 * np.sqrt(events.to_numpy() / events.max())
    strengths = np.sqrt(edges["events"].to_numpy() / edges["events"].max())
    is_directed = (edges["verdict"] == LEADS_TO).to_numpy()
    arrows = [
        {
            "x": x[target],
            "y": y[target],
            "ax": x[source],
            "ay": y[source],
            "axref": "x",
            "ayref": "y",
            "text": "",
            "arrowhead": 2,
            "arrowsize": 1.2 - 0.5 * strength,
            "arrowwidth": 0.8 + 4 * strength,
            "arrowcolor": f"rgba(88,104,232,{0.3 + 0.6 * strength:.2f})",
            "standoff": sizes[target] / 2 + 2,
            "startstandoff": sizes[source] / 2 + 2,
        }
        for source, target, strength in zip(
            sources[is_directed], targets[is_directed], strengths[is_directed], strict=True
        )
    ]
    endpoints = np.column_stack([sources, targets])
    lines = [
        _build_edge_trace(x, y, endpoints[edges["verdict"] == verdict], verdict, dash)
        for verdict, dash in ((GOES_WITH, "solid"), (UNPROVEN, "dot"))
    ]
    labels = np.array(build_chart_labels(events.index, 24))
    nodes = go.Scatter(
        x=x,
        y=y,
        mode="markers",
        marker={"size": sizes, "color": _NODE_COLOUR, "opacity": 1, "line_width": 0},
        customdata=events.index,
        hovertext=[
            f"<b>{format_hover_text(action)}</b><br>{count:,} events"
            for action, count in events.items()
        ],
        hoverinfo="text",
        showlegend=False,
        unselected_marker_opacity=1,
    )
    guides = go.Scatter(
        x=[coordinate for node_x in x for coordinate in (node_x, np.sign(node_x) * 1.2, None)],
        y=np.repeat(y, 3),
        mode="lines",
        line={"color": theme.LINE, "width": 0.5},
        hoverinfo="skip",
        showlegend=False,
    )
    chart = theme.create_figure(
        [_build_edge_trace(x, y, endpoints[:0], LEADS_TO, "solid"), *lines, guides, nodes],
        max(height, _ROW_HEIGHT * len(left)),
        legend={"y": 0, "yanchor": "top", "itemclick": False, "itemdoubleclick": False},
        showlegend=True,
        annotations=arrows,
        xaxis={"visible": False, "range": [-1.2, 1.2]},
        yaxis=theme.build_label_axis(labels[left].tolist()) | {"range": [len(left) - 0.5, -0.5]},
    )
    return theme.with_right_labels(chart, labels[right].tolist())


def _build_edge_trace(
    x: FloatArray, y: FloatArray, endpoints: IntArray, verdict: str, dash: str
) -> go.Scatter:
    """Return one trace of disjoint line segments, which has a legend entry even when empty."""
    xs, ys = (
        [None, *(coordinate for pair in endpoints for coordinate in (*axis[pair], None))]
        for axis in (x, y)
    )
    line = {"color": theme.VERDICT_COLOURS[verdict], "dash": dash, "width": 1.6}
    return go.Scatter(x=xs, y=ys, mode="lines", line=line, name=verdict, hoverinfo="skip")


def _compute_ring_layout(adjacency: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the node indices of the ring's left and right halves, from top to bottom.

    Nodes are ordered by their angle in a Kamada-Kawai layout, so linked nodes are adjacent. Labels
    lie outside the ring, so they overlap neither edges nor each other.
    """
    import networkx as nx

    coordinates = np.array(list(nx.kamada_kawai_layout(nx.Graph(adjacency + adjacency.T)).values()))
    order = np.argsort(np.arctan2(*coordinates.T), kind="stable")
    half = -(-len(order) // 2)
    return order[:half], order[half:][::-1]
