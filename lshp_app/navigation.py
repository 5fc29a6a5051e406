"""Page definitions, page links and the sidebar menu."""

from itertools import groupby

import streamlit as st

from lshp_app import session
from lshp_app.paths import RESOURCE_ROOT
from lshp_core.views.features import list_features

PAGES = {feature.title: feature for feature in list_features()}
_DEFAULT_PAGE_TITLE = "Overview"


def build_page(title: str, is_root: bool = False) -> st.Page:
    stem = PAGES[title].id
    icon = f":material/{PAGES[title].icon}:"
    url_path = "start" if is_root else stem
    return st.Page(
        RESOURCE_ROOT / "pages" / f"{stem}.py",
        title=title,
        icon=icon,
        url_path=url_path,
        default=is_root,
    )


def get_current_page() -> st.Page:
    """Register the pages and return the requested one.

    The default page is also registered under a non-root URL, because a link to the root keeps the
    current path.
    """
    return st.navigation(
        [build_page(_DEFAULT_PAGE_TITLE, is_root=True), *map(build_page, PAGES)], position="hidden"
    )


def render_page_link(title: str, label: str | None = None) -> None:
    st.page_link(build_page(title), label=label, query_params=session.get_link_params())


def navigate_to(title: str) -> None:
    st.switch_page(build_page(title), query_params=session.get_link_params())


def render_menu(is_at_root: bool) -> None:
    """Render the menu. Streamlit's built-in menu would drop the analysis id from its links."""
    with st.sidebar.container(key="menu"):
        for section, titles in groupby(PAGES, lambda title: PAGES[title].section):
            if section:
                st.html(f'<p class="lshp-text lshp-section">{section}</p>')
            for title in titles:
                st.page_link(
                    build_page(title, is_at_root and title == _DEFAULT_PAGE_TITLE),
                    query_params=session.get_link_params(),
                    width="stretch",
                )


def render_heading(title: str) -> None:
    st.title(title, anchor=False)
    st.caption(PAGES[title].question)
