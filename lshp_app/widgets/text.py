"""Rendering of text as escaped HTML. Never pass names from the log to Streamlit as Markdown."""

from collections.abc import Iterable
from typing import Any, Literal

import streamlit as st

from lshp_app import session
from lshp_core.analysis.executor import ResultPendingError
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import Sentence, as_html
from lshp_core.views.view import Notice, View

TextStyle = Literal["plain", "lead", "muted", "info", "warning", "error", "toast"]

# Notice code -> label of the button that applies its remedy.
_REMEDY_LABELS = {
    "undo_layout": "Guess the columns",
    "undo_kind": "Read as plain events",
    "undo_drop_crawlers": "Keep crawlers",
    "undo_drop_pings": "Keep pings and scrolls",
    "undo_drop_retries": "Keep repeated ids",
    "drop_crawlers": "Drop crawlers",
    "drop_failed": "Drop failed requests",
    "drop_pings": "Drop pings and scrolls",
    "ties": "Use row order",
    "spread_ties": "Keep them tied",
    "duplicates": "Drop them",
    "bots": "Exclude them",
}


def render_text(sentence: Sentence | str | None, style: TextStyle = "plain") -> None:
    if sentence:
        role = ' role="alert"' if style in ("warning", "error", "toast") else ""
        st.html(f'<p class="lshp-text lshp-{style}"{role}>{as_html(sentence)}</p>')


def render_error(error: InputError | ResultPendingError) -> None:
    if isinstance(error, ResultPendingError):
        render_text(error.message, "muted")
    elif "property_types" in error.settings:
        render_text(f"{error.message} Choose its type on Data, under Properties.", "warning")
    else:
        render_text(error.message, "warning")


def render_view_errors(view: View) -> None:
    """Render `view.lacks`, except pending or cancelled results, which the status bar reports."""
    with st.container():
        for error in view.lacks:
            if not isinstance(error, ResultPendingError):
                render_error(error)


def render_text_row(sentence: Sentence | str, style: TextStyle = "info") -> Any:
    """Render `sentence` in a horizontal container, and return it for a button or link to follow."""
    row = st.container(horizontal=True, vertical_alignment="center", wrap=False)
    with row:
        render_text(sentence, style)
    return row


def render_notices(notices: Iterable[Notice]) -> None:
    with st.container():
        for notice in notices:
            row = render_text_row(notice.text)
            if notice.remedy:
                row.button(
                    _REMEDY_LABELS[notice.code],
                    on_click=session.edit_analysis,
                    args=({"reading": notice.remedy},),
                    width=190,
                )
