"""Charts and tables, with their pin and download buttons."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import streamlit as st

from lshp_app import session
from lshp_app.widgets import page
from lshp_core.text.escaping import to_csv_bytes
from lshp_core.views.share import pins
from lshp_core.views.view import View


def render_chart(
    view: View, name: str, on_points: Callable[[list[Any]], None] | None = None, **options: Any
) -> None:
    """Render the chart `name` if `view` has it. `on_points` receives the selected points."""
    if name not in view.charts:
        return
    chart = view.charts[name]
    file_name = options.pop("file_name", name)
    is_segmented = options.pop("is_segmented", True)
    config = {
        "displaylogo": False,
        "modeBarButtons": [["toImage", *options.pop("buttons", [])]],
        "toImageButtonOptions": {"filename": file_name, "scale": 2},
    }
    if on_points:
        options.setdefault("selection_mode", "points")
        options["on_select"] = lambda: on_points(st.session_state[file_name].selection.points)
    figure = chart.figure
    has_category_labels = figure.layout.xaxis.tickmode == "array"
    with st.container(gap=None, horizontal_alignment="right"):
        container = st.container(key=f"named-{file_name}" if has_category_labels else None)
        container.plotly_chart(figure, key=file_name, config=config, **options)
        with st.container(horizontal=True, horizontal_alignment="right"):
            if view.source:
                _render_pin_button(view, name, file_name)
            render_csv_download(chart.data, file_name, "Data", is_segmented)


def _render_pin_button(view: View, chart: str, key: str) -> None:
    if (analysis := page.get_current_analysis()) is None:
        return
    recipe = analysis.recipe
    toggled_pins = pins.toggle_pin(recipe.report.pins, pins.create_pin(analysis, view, chart))
    label, icon = (
        ("Pin", "keep") if len(toggled_pins) > len(recipe.report.pins) else ("Unpin", "keep_off")
    )
    st.button(
        label,
        key=f"pin-{key}",
        help="A pinned chart goes into the report and the slides.",
        on_click=session.edit_analysis,
        args=({"report.pins": toggled_pins},),
        type="tertiary",
        icon=f":material/{icon}:",
    )


def preload_frontend_modules() -> None:
    """Make the browser load the chart and table JavaScript while the user selects a file."""
    with st.container(key="preload", height=1, border=False):
        st.plotly_chart({"data": [{}]}, height=10)
        st.dataframe(pd.DataFrame([0]).style)


def render_table(table: pd.DataFrame, columns: dict[str, Any], **options: Any) -> None:
    """Render those of `columns` that `table` has, in the order of `columns`."""
    column_names = [name for name in columns if name in table]
    st.dataframe(table[column_names], hide_index=True, column_config=columns, **options)


def render_csv_download(
    data: pd.DataFrame | Callable[[], pd.DataFrame],
    name: str,
    label: str = "CSV",
    is_segmented: bool = True,
) -> None:
    """Render a CSV download button. `name` must not contain user input.

    If `is_segmented` is true and a segment is applied, the file gets a `segment` column.
    """
    workspace = session.get_displayed_workspace()
    segment = (
        workspace.analysis.recipe.segment
        if is_segmented and workspace and workspace.analysis
        else None
    )

    def build_csv() -> bytes:
        table = data() if callable(data) else data
        return to_csv_bytes(table if segment is None else table.assign(segment=segment))

    st.download_button(
        label,
        build_csv,
        f"{name}.csv",
        "text/csv",
        key=f"{name}-csv",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )
