from typing import Any

import streamlit as st

from lshp_app import navigation, session
from lshp_app.widgets import embedding, page, segments, users
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.inputs import render_bound_widget, render_edit_button, render_name_select
from lshp_app.widgets.text import render_text, render_view_errors
from lshp_core.analysis.options import BY_SELECTION
from lshp_core.views.common import name_resolution
from lshp_core.views.user_map import map_views

COLOURS = {
    "group": "Group",
    "activity": "Activity",
    "action": "Use of an action",
    "base": "Share that is not explained",
    "same-session": "Share that follows in a session",
    "habit": "Share that is habit",
}

analysis = page.start_page("User map")
options = analysis.recipe.map
colours: dict[tuple[str, str | None], str] = {
    (name, None): title for name, title in COLOURS.items()
}
colours |= {
    ("attribute", name): f"Label: {name}" for name in name_resolution.list_attributes(analysis)
}

with st.container(horizontal=True, vertical_alignment="bottom"):
    colour = options.colour, options.attribute if options.colour == "attribute" else None
    render_bound_widget(
        st.selectbox,
        "Colour by",
        "map-colour",
        colour if colour in colours else ("group", None),
        lambda new_colour: session.edit_analysis(
            {"map.colour": new_colour[0], "map.attribute": new_colour[1]}
        ),
        options=list(colours),
        format_func=colours.get,
        width=230,
    )
    if options.colour == "action":
        render_name_select(
            analysis,
            "map.action",
            "Action",
            map_views.resolve_colour_action(analysis),
            name_resolution.list_actions(analysis),
            width=300,
        )
    render_name_select(
        analysis,
        "map.sought",
        "Find a user",
        options.sought,
        name_resolution.list_users(analysis),
        index=None,
        width=230,
    )
    with st.popover("Vectors and groups", icon=":material/tune:", key="vectors"):
        embedding.render_embedding_settings(analysis)

view = map_views.build_user_map_view(analysis)


def select_users(points: list[Any]) -> None:
    if points:
        point_indices = ((point["curve_number"], point["point_index"]) for point in points)
        session.edit_analysis(
            {"map.selection": map_views.find_users_at_points(view, point_indices)}
        )


render_view_errors(view)
render_chart(
    view,
    "user-map",
    select_users,
    selection_mode=("lasso", "box"),
    buttons=["lasso2d", "zoom2d", "pan2d", "resetScale2d"],
)
render_text([*view.text["how"], " Draw round some users to describe them."], "muted")

with st.container():
    if selection := view.selection:
        with st.container(border=True):
            users.render_group_card(selection)
            with st.container(horizontal=True):
                if st.button("Compare their links", icon=":material/compare:", type="tertiary"):
                    session.edit_analysis({"groups.by": BY_SELECTION})
                    navigation.navigate_to("Groups")
                segments.render_segment_button(
                    analysis, selection.card.name, selection.users["user"], "selection-segment"
                )
                render_csv_download(selection.users, "selected-users", "These users")
                users.render_journey_button(
                    selection.typical_user, "A typical member's journey", "selection-journey"
                )
                render_edit_button(
                    "Clear", {"map.selection": ()}, icon=":material/close:", type="tertiary"
                )
    if "similar" in view.text:
        similar = view.tables["similar-users"]
        render_text(view.text["similar"])
        similarity = st.column_config.NumberColumn("Similarity", format="%.2f")
        render_table(
            similar,
            {"user": "User", "group": "Group", "events": "Events", "similarity": similarity},
        )
        render_csv_download(similar, "similar-users")
        users.render_journey_button(str(options.sought), "This user's journey", "sought-journey")

st.header(
    "Groups",
    anchor=False,
    help="Found in the vectors, not in the picture. Lift is an action's share of a group's "
    "activity, over its share of everyone's.",
)
with st.container():
    render_text(view.text.get("weak"), "info")
    for row_start in range(0, len(view.groups), 3):
        for column, (group_number, group) in zip(
            st.columns(3), list(enumerate(view.groups, 1))[row_start:], strict=False
        ):
            with column.container(border=True, height="stretch", gap="xsmall"):
                users.render_group_card(group)
                with st.container(horizontal=True):
                    render_csv_download(group.users, f"group-{group_number}", "Users")
                    users.render_journey_button(
                        group.typical_user, "A journey", f"journey-{group_number}"
                    )
                    segments.render_segment_button(
                        analysis, group.title, group.users["user"], f"segment-{group_number}"
                    )

st.header(
    "Can behaviour predict a label?",
    anchor=False,
    help="The experiment of Tagami et al. (2015), on your own labels.",
)
embedding.render_label_evaluation(analysis)
