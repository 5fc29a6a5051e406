"""The sidebar's input for grouping actions."""

import streamlit as st

from lshp_app.widgets.inputs import render_recipe_input
from lshp_core.analysis.analysis import Analysis
from lshp_core.events.grouping import EVENT_TYPE, URL_DIRECTORY
from lshp_core.views.common import name_resolution

_TITLES = {URL_DIRECTORY: "URL folder", EVENT_TYPE: "Event type"}


def render_grouping_select(analysis: Analysis) -> None:
    """Render the select box if any grouping is available or applied."""
    groupings = [
        *name_resolution.list_groupings(analysis),
        *filter(None, [analysis.recipe.group_by]),
    ]
    if titles := {grouping: _TITLES.get(grouping, grouping) for grouping in groupings}:
        render_recipe_input(
            analysis,
            "group_by",
            st.selectbox,
            "Group actions by",
            options=titles,
            index=None,
            placeholder="None",
        )
