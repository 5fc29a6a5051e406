"""The table of the properties' types, and the control that corrects one."""

import streamlit as st

from lshp_app import session
from lshp_app.widgets.charts import render_table
from lshp_app.widgets.inputs import render_bound_widget
from lshp_core.analysis.analysis import Analysis
from lshp_core.text.value_types import AMBIGUOUS, PROPERTY_TYPES
from lshp_core.views.data.property_views import TYPE_TITLES, build_properties_view

_COLUMNS = {
    "property": "Property",
    "type": "Type",
    "currency": "Currency",
    "empty": st.column_config.NumberColumn("Empty cells", format="%,d"),
    "unreadable": st.column_config.NumberColumn(
        "Unreadable cells", format="%,d", help="Cells of a number column that hold other text."
    ),
}


def render_property_types(analysis: Analysis) -> None:
    table = build_properties_view(analysis).tables["properties"]
    if not len(table):
        return
    st.subheader("Properties", anchor=False)
    render_table(table.assign(type=table["type"].map(TYPE_TITLES)), _COLUMNS)
    types = dict(zip(table["property"], table["type"], strict=True))
    ambiguous_index = next(
        (index for index, name in enumerate(types) if types[name] == AMBIGUOUS), 0
    )
    with st.container(horizontal=True):
        name = st.selectbox("Property", types, ambiguous_index, key="typed-property", width=320)

        def set_type(column_type: str | None) -> None:
            declared = analysis.recipe.reading.property_types
            if column_type:
                session.edit_analysis(
                    {"reading.property_types": (*declared, f"{name}={column_type}")}
                )

        render_bound_widget(
            st.selectbox,
            "Read it as",
            f"property-type-{name}",
            types[name] if types[name] in PROPERTY_TYPES else None,
            set_type,
            options=PROPERTY_TYPES,
            format_func=PROPERTY_TYPES.__getitem__,
            index=None,
            width=260,
        )
