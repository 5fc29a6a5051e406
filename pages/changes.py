from datetime import date

import streamlit as st

from lshp_app import session
from lshp_app.widgets import append_export, goals, key_metrics, page
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.inputs import render_bound_widget, render_name_select
from lshp_app.widgets.text import render_text, render_text_row
from lshp_core.views.changes import change_views

MAX_ROWS = 2000
number_column = st.column_config.NumberColumn
COLUMNS = {
    "measure": "Measure",
    "source": "After",
    "action": "Action",
    "before": number_column("Was", format="%,.3f"),
    "after": number_column("Is", format="%,.3f"),
    "began": "Began about",
    "segment": "Mostly among",
}

analysis = page.start_page("Changes")
options = analysis.recipe.changes
append_export.render_append_export(analysis)
with st.container(horizontal=True, vertical_alignment="bottom"):
    period_options = {
        "index": None,
        "placeholder": "A week",
        "accept_new_options": True,
        "width": 150,
    }
    render_name_select(
        analysis,
        "changes.period",
        "Period",
        options.period,
        ("1d", "7d", "14d", "28d"),
        **period_options,
    )
    render_bound_widget(
        st.date_input,
        "Either side of a date",
        "changes-at",
        options.at and date.fromisoformat(options.at),
        lambda new_date: session.edit_analysis({"changes.at": new_date and str(new_date)}),
        value=None,
        min_value="1900-01-01",
        max_value="2190-01-01",
        format="YYYY-MM-DD",
        width=190,
    )
    goals.render_goal_select(analysis)

key_metrics.render_key_metrics(change_views.build_key_metrics_view(analysis))
view = change_views.build_changes_view(analysis)
render_text(view.text["outcome"], "lead")
for name in view.charts:
    left, right = st.container(border=True).columns(2, gap="large", vertical_alignment="center")
    with left:
        render_text(view.text[name], "lead")
    with right:
        render_chart(view, name)
if len(table := view.tables["changes"]):
    render_table(table.head(MAX_ROWS), COLUMNS, placeholder="")
    with render_text_row(
        "The gravest first. Where a share spans several periods, a user counts once in each.",
        "muted",
    ):
        render_csv_download(table, "changes")
