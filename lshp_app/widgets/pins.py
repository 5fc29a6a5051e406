"""Editor for the order and notes of pinned charts."""

from dataclasses import replace
from functools import partial

import streamlit as st

from lshp_app import session
from lshp_app.widgets.inputs import render_bound_widget
from lshp_app.widgets.text import render_text
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import Pin


def render_pin_editor(analysis: Analysis) -> None:
    pins = analysis.recipe.report.pins

    def splice_pins(index: int, *new_pins: Pin, delete_count: int = 1) -> None:
        session.edit_analysis(
            {"report.pins": (*pins[:index], *new_pins, *pins[index + delete_count :])}
        )

    def set_note(index: int, note: str) -> None:
        splice_pins(index, replace(pins[index], note=note))

    st.subheader("Pinned charts", anchor=False)
    if not pins:
        render_text(
            "Click Pin under a chart on any page, and it follows the findings here, "
            "with your note.",
            "muted",
        )
    for index, pin in enumerate(pins):
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            with st.container(width=220):
                render_text(f"{index + 1}. {pin.chart.replace('-', ' ').capitalize()}")
            input_options = {"placeholder": "Your note", "label_visibility": "collapsed"}
            render_bound_widget(
                st.text_input,
                f"Note {index + 1}",
                f"note-{index}",
                pin.note,
                partial(set_note, index),
                **input_options,
            )
            move_up = partial(splice_pins, index - 1, pin, pins[index - 1], delete_count=2)
            st.button(
                "Up",
                key=f"pinned-{index}-up",
                type="tertiary",
                on_click=move_up,
                disabled=not index,
            )
            st.button(
                "Remove",
                key=f"pinned-{index}-remove",
                type="tertiary",
                on_click=splice_pins,
                args=(index,),
            )
