"""The user selector, the link to a user's journey, and the summary card of a user group."""

from typing import TYPE_CHECKING

import streamlit as st

from lshp_app import navigation, session
from lshp_app.widgets.inputs import render_name_select
from lshp_app.widgets.text import render_text
from lshp_core.analysis.analysis import Analysis
from lshp_core.text.escaping import escape_html, truncate_middle
from lshp_core.text.rich_text import format_count
from lshp_core.views.common import name_resolution

if TYPE_CHECKING:
    from lshp_core.views.user_map.map_views import GroupSummary

_MAX_LABELS = 3


def render_user_select(analysis: Analysis, user: str) -> None:
    render_name_select(
        analysis,
        "user",
        "User",
        user,
        name_resolution.list_users(analysis),
        accept_new_options=True,
    )


def render_journey_button(user: str, label: str, key: str) -> None:
    if st.button(label, key=key, icon=":material/route:", type="tertiary"):
        session.edit_analysis({"user": user})
        navigation.navigate_to("Journeys")


def render_group_card(description: GroupSummary) -> None:
    title, colour, card, *_ = description

    def format_rows(heading: tuple[str, str, str], cells: list[tuple[str, str, str]]) -> str:
        head = "".join(f"<th>{header}</th>" for header in heading)
        body = "".join(
            f"<tr><td>{escape_html(truncate_middle(name, 44))}</td>"
            f"<td>{first_value}</td><td>{second_value}</td></tr>"
            for name, first_value, second_value in cells
        )
        return f"<tr>{head}</tr>{body}" if cells else ""

    st.html(
        f'<p class="lshp-text lshp-card" style="border-color: {colour}">{escape_html(title)}</p>'
    )
    render_text(
        f"{format_count(card.users, 'user')} ({card.share:.0%}), typically with "
        f"{format_count(card.median_events, 'event')}",
        "muted",
    )
    actions = [
        (name, f"{user_share:.0%}", f"{lift:.1f}×")
        for name, user_share, lift in card.actions.to_numpy()
    ]
    labels = [
        (name, f"{rate:.0%}", f"{overall_rate:.0%}")
        for name, rate, overall_rate in card.labels.head(_MAX_LABELS).to_numpy()
    ]
    body = format_rows(("Typical action", "Did it", "Lift"), actions) + format_rows(
        ("Label", "Here", "All"), labels
    )
    st.html(f'<table class="lshp-table">{body}</table>')
