"""Chart of the causes of one user's events (the paper's Fig. 2)."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lshp_core.hawkes.attribution import BASE, HABIT, SAME_SESSION
from lshp_core.hawkes.link_tests import GOES_WITH, LEADS_TO, UNPROVEN
from lshp_core.plus import reason_labels
from lshp_core.text.escaping import build_chart_labels, format_hover_text
from lshp_core.views.common import theme

_OTHER_COLOUR = "#7C86C4"
_UNPROVEN_REPEAT_COLOUR = "#F7DDB9"
_HATCHING = {"fillmode": "overlay", "fgcolor": "white", "fgopacity": 0.9, "size": 7}
_CAUSE_STYLES = {
    BASE: ("Not explained (base)", theme.GREY),
    reason_labels.POPULAR: ("Popular", theme.GREY),
    HABIT: ("Habit", theme.AMBER),
    reason_labels.USER_TRANSITION: ("Their own routine", "#C9A227"),
    reason_labels.REPEAT: ("The same again", "#E56F93"),
    reason_labels.BACKTRACK: ("Went back to it", "#C65CC0"),
    reason_labels.TRANSITION: ("Usually follows the last action", theme.INDIGO),
    reason_labels.RELATED: ("Goes with recent actions", "#4AAEF0"),
    reason_labels.NEXT_STEP: ("The next thing not yet done", theme.TEAL),
    reason_labels.TRENDING: ("Trending", "#63B54E"),
}


def plot_journey(
    causes: pd.DataFrame, selected: int | None = None, with_times: bool = True
) -> go.Figure:
    """Plot one stacked bar per event. Unproven causes are pale, and "goes with" is hatched."""
    # Explanations from LSHP+ have no verdicts.
    causes = causes if "verdict" in causes else causes.assign(verdict="")
    events = causes.drop_duplicates("event")
    series = _split_into_series(causes)
    first_event = int(events["event"].min())
    bars = [
        go.Bar(
            x=rows["event"] - first_event,
            y=rows["share"],
            name=name,
            marker={
                "color": colour,
                "line": {"width": 0.5, "color": "rgba(255,255,255,0.5)"},
                "pattern": _HATCHING | {"shape": np.where(rows["verdict"] == GOES_WITH, "/", "")},
            },
            unselected={"marker": {"opacity": 1}},
            hovertext=[
                _format_cause_hover(row, name, with_times) for row in rows.to_dict("records")
            ],
            hoverinfo="text",
        )
        for rows, name, colour in series
        if len(rows)
    ]
    if (causes["verdict"] == GOES_WITH).any():
        pattern = _HATCHING | {"shape": "/"}
        bars.append(
            theme.build_legend_entry("Hatched: only goes with", color=theme.GREY, pattern=pattern)
        )
    ticks = theme.build_label_axis(build_chart_labels(events["action"], 28))
    chart = theme.create_figure(
        bars,
        520,
        barmode="stack",
        bargap=0.22,
        margin_t=44,
        xaxis=ticks | {"tickangle": -45, "range": [-0.5, max(len(events), 8) - 0.5]},
        yaxis={"tickformat": ".0%", "range": [0, 1.02], "title": "Share in the model"},
        legend={"orientation": "v", "x": 1.01, "y": 1, "yanchor": "top", "traceorder": "reversed"},
    )
    _mark_sessions(chart, events, first_event, with_times)
    if selected is not None:
        position = selected - first_event
        chart.add_shape(
            type="rect",
            x0=position - 0.46,
            x1=position + 0.46,
            y0=0,
            y1=1.01,
            line={"color": theme.RED, "width": 2.5},
        )
    return chart


def _split_into_series(causes: pd.DataFrame) -> list[tuple[pd.DataFrame, str, str]]:
    """Return (rows, name, colour) for each cause type and each of the top source actions."""
    is_unproven = causes["verdict"] == UNPROVEN
    unproven = causes[is_unproven]
    causes = causes[~is_unproven]
    series = [
        (causes[causes["cause"] == cause], name, colour)
        for cause, (name, colour) in _CAUSE_STYLES.items()
    ]
    series += [
        (unproven[unproven["cause"] == HABIT], "A repeat (unproven)", _UNPROVEN_REPEAT_COLOUR),
        (unproven[unproven["cause"] == SAME_SESSION], "Session going on (unproven)", theme.PALE),
    ]
    by_source = causes[causes["cause"] == SAME_SESSION]
    top_sources = (
        by_source.groupby("source")["share"].sum().nlargest(len(theme.SERIES_COLOURS)).index
    )
    ordered_sources = [source for source in by_source["source"].unique() if source in top_sources]
    for source, label, colour in zip(
        ordered_sources, build_chart_labels(ordered_sources, 30), theme.SERIES_COLOURS, strict=False
    ):
        series.append((by_source[by_source["source"] == source], f"After {label}", colour))
    return [
        *series,
        (by_source[~by_source["source"].isin(top_sources)], "After other actions", _OTHER_COLOUR),
    ]


def _mark_sessions(
    chart: go.Figure, events: pd.DataFrame, first_event: int, with_times: bool
) -> None:
    shapes = []
    labels = []
    for _, session in events.groupby("session"):
        start = session["event"].iloc[0] - first_event - 0.5
        session_number = session["session"].iloc[0]
        start_time = session["time"].iloc[0]
        width_fraction = len(session) / max(len(events), 8)
        text = (
            f"S{session_number}<br>{start_time.day} {start_time:%b}"
            if width_fraction > 0.05
            else f"S{session_number}<br> "
        )
        if width_fraction > 0.15:
            text = f"Session {session_number}<br>{start_time.day} {start_time:%b %Y, %H:%M}"
        text = text if with_times else text.partition("<br>")[0]
        shapes.append(
            {
                "type": "line",
                "x0": start,
                "x1": start,
                "yref": "paper",
                "y0": 0,
                "y1": 1.1,
                "line": {"color": theme.LINE, "dash": "dot", "width": 1.5},
            }
        )
        labels.append(
            {
                "x": start,
                "y": 1,
                "yref": "paper",
                "xanchor": "left",
                "yanchor": "bottom",
                "align": "left",
                "text": text,
                "showarrow": False,
                "font_size": 11,
            }
        )
    chart.update_layout(shapes=shapes, annotations=labels)


def _format_cause_hover(row: dict[Hashable, Any], name: str, with_times: bool) -> str:
    reason = name.lower()
    if isinstance(row["source"], str) and row["cause"] != HABIT:
        relation = "after" if row["cause"] == SAME_SESSION else row["cause"]
        reason = f"{relation} {format_hover_text(row['source'])}"
    if row["cause"] == SAME_SESSION:
        is_proven = row["verdict"] in (LEADS_TO, GOES_WITH)
        reason += f", which {row['verdict']} it" if is_proven else ", by an unproven link"
    time_line = f"{row['time']:%Y-%m-%d %H:%M:%S}<br>" if with_times else ""
    return f"<b>{format_hover_text(row['action'])}</b><br>{time_line}{row['share']:.0%} {reason}"
