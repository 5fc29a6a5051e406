import streamlit as st

from lshp_app import session
from lshp_app.widgets import append_export, page, read_options
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.cleaning import render_cleaning_options
from lshp_app.widgets.property_types import render_property_types
from lshp_app.widgets.text import render_notices, render_text
from lshp_core.views.data import data_views

analysis = page.start_page("Data")
totals = data_views.build_totals_view(analysis)
with st.container(horizontal=True):
    for label, total in totals.counts.items():
        st.metric(label, f"{total:,}", border=True)
render_text(totals.text["period"], "muted")

with page.render_section():
    warnings_view = data_views.build_warnings_view(analysis)
    render_notices(warnings_view.notices)
    if len(bots := warnings_view.tables["bots"]):
        with st.expander("Users who look like bots"):
            st.dataframe(bots, hide_index=True)
            render_csv_download(bots, "bots", is_segmented=False)
    if totals.dropped_counts and totals.rejected_rows:
        reasons = ", ".join(
            f"{reason} ({count:,})" for reason, count in totals.dropped_counts.items()
        )
        with st.expander(f"Rows set aside: {reasons}"):
            st.dataframe(
                totals.rejected_rows.to_frame(max_per_reason=5), hide_index=True, placeholder=""
            )
            render_csv_download(
                totals.rejected_rows.to_frame,
                "rows-set-aside",
                "Download them all",
                is_segmented=False,
            )

append_export.render_append_export(analysis)
if analysis.inputs.is_read:
    render_text(
        "This is a saved analysis. To read or clean the log differently, open the original file.",
        "muted",
    )
else:
    # The inputs show the applied settings. A rejected change is reported and reverts them.
    form = read_options.ReadOptionsForm(analysis, "data", session.edit_analysis)
    st.subheader("Columns and sessions", anchor=False)
    read_options.render_column_selects(form)
    read_options.render_session_options(form, analysis.log)
    # Rendered lazily, because its option lists are long.
    cleaning = st.expander(
        "Clean the log", icon=":material/cleaning_services:", key="cleaning", on_change="rerun"
    )
    if cleaning.open:
        with cleaning:
            render_cleaning_options(form, analysis.log)
    with st.expander("Times, encoding and layout", icon=":material/schedule:"):
        read_options.render_format_options(form)
with page.render_section():
    render_property_types(analysis)
with st.expander("Labels and names", icon=":material/label:"), page.render_section():
    left, right = st.columns(2)
    with left:
        read_options.render_auxiliary_uploader(
            analysis, "labels", "Labels by user id", "Remove the labels"
        )
    if not analysis.inputs.is_read:
        with right:
            read_options.render_auxiliary_uploader(
                analysis, "names", "Names by action id", "Remove the names"
            )
    for sentence in data_views.build_lookup_files_view(analysis).text.values():
        render_text(sentence)

activity = data_views.build_activity_view(analysis)
sessions = data_views.build_sessions_view(analysis)
left, right = st.columns(2, gap="large")
with left:
    st.subheader(activity.title, anchor=False)
    render_chart(activity, "activity")
with right:
    st.subheader(
        "Gaps between a user's events",
        anchor=False,
        help="A good session cut falls in the dip between two humps.",
    )
    render_chart(sessions, "gaps")
st.subheader("Users and sessions (the paper's Table 1)", anchor=False)
number_column = st.column_config.NumberColumn
render_table(
    sessions.tables["statistics"],
    {
        "statistic": "",
        "mean": number_column("Mean", format="%,.2f"),
        "sd": number_column("Standard deviation", format="%,.2f"),
        "median": number_column("Median", format="%,.1f"),
    },
)
render_csv_download(sessions.tables["statistics"], "statistics")
