"""Uploaders that append a later export to the log, or replace the log with it."""

import shlex

import streamlit as st

from lshp_app import session
from lshp_app.widgets.inputs import render_edit_button
from lshp_app.widgets.sources import render_uploader
from lshp_app.widgets.text import render_text_row
from lshp_core.analysis.analysis import Analysis
from lshp_core.reading.formats.decompression import format_title
from lshp_core.text.rich_text import Name, join_sentences


def render_append_export(analysis: Analysis) -> None:
    added = analysis.inputs.added
    with st.expander("Next week's export", icon=":material/update:", key="later-export"):
        left, right = st.columns(2)
        with left:
            label = "**Add it** to this log. Rows that overlap count once."
            render_uploader(
                label, "add", lambda files: session.edit_analysis({"added": (*added, *files)}), True
            )
        with right:
            label = "**Replace the log** with it. All your choices are kept."
            render_uploader(
                label, "replace", lambda files: session.edit_analysis({"source": files}), True
            )
        if added:
            with render_text_row(
                ["Added: ", *join_sentences([[Name(format_title([file]))] for file in added]), "."],
                "plain",
            ):
                render_edit_button("Remove the last", {"added": added[:-1]}, width=160)
        st.caption("To do the same on a schedule, download the .lshp file from Share, and run:")
        saved_filename = shlex.quote(f"{analysis.file_stem}.lshp")
        st.code(
            f"lshp fit {saved_filename} --add NEW.csv -o next.lshp\n"
            "lshp changes next.lshp\nlshp report next.lshp -o report.html",
            "sh",
        )
