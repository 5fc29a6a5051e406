"""Screenshots on the landing page, shown while no log is open."""

from pathlib import Path

import streamlit as st

_ASSETS_DIRECTORY = Path(__file__).parents[1] / "assets"
_SCREENSHOT_CAPTIONS = {
    "funnel": (
        "Where do people drop off?",
        "Funnels, flows and retention, drawn before you type anything.",
    ),
    "drivers": (
        "What moves the goal?",
        "Each action's effect, against users who were otherwise alike.",
    ),
    "changes": ("What changed?", "Add next week's export, and see only what is beyond noise."),
    "influence": (
        "What leads to what?",
        "Every link is checked against chance. Send it all as a report or slides.",
    ),
}


def render_screenshots() -> None:
    st.subheader("What you get", anchor=False)
    for row in (list(_SCREENSHOT_CAPTIONS)[:2], list(_SCREENSHOT_CAPTIONS)[2:]):
        for column, name in zip(st.columns(2, border=True), row, strict=True):
            question, answer = _SCREENSHOT_CAPTIONS[name]
            column.markdown(f"**{question}** {answer}")
            column.image(_ASSETS_DIRECTORY / f"{name}.png", width="stretch")
    st.caption("The pictures are of simulated logs. Your own never leaves this server.")
