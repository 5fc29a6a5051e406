"""The sidebar's Undo and Redo buttons."""

from functools import partial

import streamlit as st

from lshp_app import session
from lshp_app.server.workspace import Workspace


def render_buttons(workspace: Workspace) -> None:
    with st.container(horizontal=True):
        for label, offset in (("Undo", -1), ("Redo", 1)):
            st.button(
                label,
                key=label.lower(),
                icon=f":material/{label.lower()}:",
                type="tertiary",
                disabled=not workspace.history.can_step(offset),
                on_click=session.try_change,
                args=(partial(workspace.navigate_history, offset),),
            )
