"""Table of the item pairs that are bought together."""

import streamlit as st

from lshp_app.widgets import page
from lshp_app.widgets.charts import render_csv_download, render_table
from lshp_app.widgets.text import render_text_row
from lshp_core.analysis.analysis import Analysis
from lshp_core.views.influence import influence_views

_number_column = st.column_config.NumberColumn
_COLUMNS = {
    "first": st.column_config.TextColumn("This item", width="medium"),
    "second": st.column_config.TextColumn("with this one", width="medium"),
    "baskets": _number_column("Baskets with both", format="%,d"),
    "users": _number_column("Users", format="%,d"),
    "first_baskets": _number_column("With the first", format="%,d"),
    "second_baskets": _number_column("With the second", format="%,d"),
    "lift": _number_column("Lift", format="%,.1f"),
}


def render_item_pairs(analysis: Analysis, max_rows: int) -> None:
    with page.render_section():
        view = influence_views.build_baskets_view(analysis)
        if view.text:
            pairs = view.tables["bought-together"]
            st.header(view.title, anchor=False)
            render_table(pairs.head(max_rows), _COLUMNS)
            with render_text_row(view.text["method"], "muted"):
                render_csv_download(pairs, "bought-together")
