"""Page scaffolding: the heading, the current analysis, and sections that fail independently."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NoReturn

import streamlit as st

from lshp_app import navigation, session
from lshp_app.widgets import recent_analyses, sources
from lshp_app.widgets.text import render_error, render_text
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.executor import ResultPendingError
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import Name
from lshp_core.views.common import segments
from lshp_core.views.data import data_views

_current_analysis: ContextVar[Analysis | None] = ContextVar("analysis", default=None)


class _StopPage(Exception):
    """Ends a page. Unlike `st.stop`, it lets the layout render the status bar afterwards."""


def run_page(page: st.Page, analysis: Analysis | None) -> None:
    token = _current_analysis.set(analysis)
    try:
        page.run()
    except (InputError, ResultPendingError) as error:
        render_error(error)
    except _StopPage:
        pass
    finally:
        _current_analysis.reset(token)


def stop_page() -> NoReturn:
    raise _StopPage


def get_current_analysis() -> Analysis | None:
    return _current_analysis.get()


def start_page(title: str) -> Analysis:
    """Render the heading and return the analysis. If none is open, show the uploader and stop."""
    navigation.render_heading(title)
    analysis = get_current_analysis()
    if analysis is None:
        render_text("No log is open yet. Drop one here, or try a sample.", "info")
        sources.render_log_sources()
        recent_analyses.render_recent_analyses()
        stop_page()
    with st.container():
        if segment := analysis.recipe.applied_segment:
            size = segments.build_segment_size_view(analysis, segment.conditions).text["size"]
            render_text(["Only the segment ", Name(segment.name), ": ", *size], "info")
        if note := data_views.describe_sample(analysis, navigation.PAGES[title].sample_subject):
            render_text(note, "info")
    return analysis


def add_to_report(analysis: Analysis, part: str) -> None:
    """Include the viewed `part` in exports, unless the user has set that option."""
    if getattr(analysis.recipe.report, part) is None:
        session.edit_analysis({f"report.{part}": True})


@contextmanager
def render_section() -> Iterator[None]:
    """Open a container that renders an input or pending-result error instead of raising it."""
    with st.container():
        try:
            yield
        except (InputError, ResultPendingError) as error:
            render_error(error)
