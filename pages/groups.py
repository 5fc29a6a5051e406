from datetime import date
from typing import Any

import streamlit as st

from lshp_app import navigation, session
from lshp_app.widgets import model, page, segments
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.inputs import render_bound_widget, render_name_select
from lshp_app.widgets.text import render_text
from lshp_core.analysis.options import BY_ATTRIBUTE, BY_DATE, BY_SEGMENTS, BY_SELECTION
from lshp_core.views.groups import group_views

SPLIT_TITLES = {
    BY_SEGMENTS: "Two segments",
    BY_DATE: "Before and after a date",
    BY_SELECTION: "The selection on the user map",
}
SECOND_GROUP_OPTIONS = {"index": None, "placeholder": "All the others", "width": 240}

analysis = page.start_page("Groups")
model.render_model_sidebar(analysis)
page.add_to_report(analysis, "groups")
options = group_views.resolve_options(analysis)
recipe = analysis.recipe
attributes = dict.fromkeys(
    [*group_views.list_comparable_attributes(analysis), *filter(None, [options.attribute])]
)
splits: dict[tuple[Any, str | None], str] = {
    (BY_ATTRIBUTE, name): f"Label: {name}" for name in attributes
}
splits |= {(by, None): title for by, title in SPLIT_TITLES.items()}

with st.container(horizontal=True, vertical_alignment="bottom"):
    split = options.by, options.attribute if options.by == BY_ATTRIBUTE else None
    render_bound_widget(
        st.selectbox,
        "Compare by",
        "groups-by",
        split if split in splits else None,
        lambda new_value: session.edit_analysis(
            {"groups.by": new_value[0], "groups.attribute": new_value[1]}
        ),
        options=list(splits),
        format_func=splits.get,
        width=300,
    )
    if options.by == BY_ATTRIBUTE:
        values = group_views.list_attribute_values(analysis, options.attribute or "")
        render_name_select(
            analysis, "groups.first", "These users", options.first, values, width=240
        )
        other_values = [value for value in values if value != options.first]
        render_name_select(
            analysis,
            "groups.second",
            "against",
            options.second,
            other_values,
            **SECOND_GROUP_OPTIONS,
        )
    elif options.by == BY_SEGMENTS:
        segment_names = [segment.name for segment in recipe.segments]
        render_name_select(
            analysis,
            "groups.first_segment",
            "These users",
            options.first_segment,
            segment_names,
            width=240,
        )
        render_name_select(
            analysis,
            "groups.second_segment",
            "against",
            options.second_segment,
            segment_names,
            **SECOND_GROUP_OPTIONS,
        )
        st.button("New segment", on_click=segments.open_dialog)
    elif options.by == BY_DATE:
        day = date.fromisoformat(str(options.date)[:10])
        (first, _, last) = group_views.get_date_range(analysis)
        limits = {
            "min_value": min(first, day),
            "max_value": max(last, day),
            "format": "YYYY-MM-DD",
            "width": 200,
        }
        render_bound_widget(
            st.date_input,
            "Date",
            "groups-date",
            day,
            lambda new_value: session.edit_analysis({"groups.date": new_value and str(new_value)}),
            **limits,
        )
    elif not recipe.map.selection:
        navigation.render_page_link("User map", "Draw round some users on the map first")
        page.stop_page()

view = group_views.differences(analysis)
number_column = st.column_config.NumberColumn
text_column = st.column_config.TextColumn


def render_differences(name: str, **columns: Any) -> None:
    differences = view.tables[name].query("differs")
    if len(differences):
        sides = {side: differences[f"{side}_side"].iloc[0] for side in ("first", "second")}
        columns |= {side: number_column(title, format="percent") for side, title in sides.items()}
        for side, title in sides.items():
            columns |= {
                f"{side}_events": number_column(f"{title}: times", format="%,d"),
                f"{side}_out_of": number_column("out of", format="%,d"),
                f"{side}_users": number_column("by users", format="%,d"),
            }
        render_table(differences, columns)
        render_csv_download(differences, name, is_segmented=is_segmented)


is_segmented = "scope" not in view.text
render_text(view.text.get("scope"), "info")
render_text(view.text["who"], "lead")
st.subheader("What they do next", anchor=False)
render_text(view.text["links"], "lead")
render_chart(view, "difference-heatmap", is_segmented=is_segmented)
render_text(view.text.get("how"), "muted")
render_differences(
    "differences", source=text_column("After this action"), target=text_column("this one came next")
)
st.subheader("What they do at all", anchor=False)
render_text(view.text["actions"], "lead")
render_differences("popularity", action=text_column("Action, as a share of all events"))
