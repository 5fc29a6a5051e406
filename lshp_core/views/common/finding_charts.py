"""The compact chart shown under a finding."""

import pandas as pd
import plotly.graph_objects as go

from lshp_core.text.rich_text import format_percent
from lshp_core.views.common import theme

HEIGHT = 110


def plot_contrast(table: pd.DataFrame) -> go.Figure:
    """Plot `share` by the labels in `of`. Row 0 is the finding, and the others are baselines."""
    colours = [theme.INDIGO, *[theme.PALE] * (len(table) - 1)]
    chart = theme.plot_labelled_bars(
        table["of"],
        table["share"],
        list(map(format_percent, table["share"])),
        list(table["of"]),
        colours,
        {"visible": False},
    )
    return chart.update_layout(height=HEIGHT).update_yaxes(range=[len(table) - 0.5, -0.5])
