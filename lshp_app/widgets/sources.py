"""Log sources: the uploader, the configured databases and the samples."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from lshp_app import session
from lshp_app.samples import SAMPLES
from lshp_app.server.uploads import Upload
from lshp_app.streamlit_internals import take_uploads
from lshp_core.analysis.analysis import Analysis
from lshp_core.runtime.connections import get_configured_connections


def render_log_sources() -> None:
    upload_column, *sample_columns = st.columns([2, 1, 1], border=True)
    with upload_column:
        render_uploader(
            "**Your log**: one row per event, with a user, an action and a time",
            "upload",
            lambda files: session.open_new_analysis(Analysis(files)),
            accept_multiple_files=True,
        )
        st.caption(
            "CSV, Excel, Parquet, JSON, XES, an access log, SQLite or DuckDB; plain, gzip or "
            "zip. Several files make one log. Or a saved .lshp."
        )
        with st.container(horizontal=True):
            for connection in get_configured_connections():
                st.button(
                    connection.name,
                    icon=":material/database:",
                    on_click=_open_analysis,
                    args=(partial(Analysis, connection),),
                )
    for column, sample in zip(sample_columns, SAMPLES, strict=True):
        with column:
            st.badge("Simulated sample", color="gray")
            st.caption(sample.description)
            st.button(
                sample.title,
                icon=sample.icon,
                width="stretch",
                on_click=_open_analysis,
                args=(sample.create_analysis,),
            )


def render_uploader(
    label: str,
    name: str,
    on_upload: Callable[[list[Upload]], None],
    accept_multiple_files: bool = False,
) -> None:
    """Render an uploader that resets after each upload, so that files do not accumulate."""
    key = f"{name}-{st.session_state.setdefault('uploads', 0)}"

    def handle_upload() -> None:
        if files := take_uploads(st.session_state[key]):
            st.session_state["uploads"] += 1
            session.try_change(lambda: on_upload(files))

    st.file_uploader(
        label, key=key, on_change=handle_upload, accept_multiple_files=accept_multiple_files
    )


def _open_analysis(create_analysis: Callable[[], Analysis]) -> None:
    session.open_new_analysis(create_analysis())
