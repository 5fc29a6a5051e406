import streamlit as st

from lshp_app import session
from lshp_app.widgets import exports, goals, model, page, pins
from lshp_app.widgets.inputs import render_recipe_input
from lshp_app.widgets.text import render_text, render_text_row
from lshp_core.analysis.analysis import Analysis
from lshp_core.export import report, workbook
from lshp_core.runtime.progress import Progress
from lshp_core.views.data import data_views
from lshp_core.views.share.pins import describe_broken_pins, find_pins_using_test_log

REPORT_PARTS = {
    "groups": "The two groups",
    "comparison": "The comparison of models",
    "forecasts": "Forecasts (workbook only)",
}


def write_report(analysis: Analysis, _: Progress) -> bytes:
    return report.render_report(analysis).encode()


def write_slides(analysis: Analysis, _: Progress) -> bytes:
    from lshp_core.export.slides import build_slides

    return build_slides(analysis)


def write_workbook(analysis: Analysis, progress: Progress) -> bytes:
    return workbook.build_workbook(workbook.build_sheets(analysis), progress)


analysis = page.start_page("Share")
workspace = session.get_displayed_workspace()
model.warn_if_unconverged(analysis)
with st.container(horizontal=True):
    render_recipe_input(analysis, "title", st.text_input, "Title", analysis.title)
    goals.render_goal_select(analysis)
placeholder = "What should the reader conclude, or do?"
render_recipe_input(
    analysis, "report.summary", st.text_area, "Your summary", placeholder=placeholder, height=100
)
pins.render_pin_editor(analysis)
pin_warnings = st.container()
st.subheader("Files", anchor=False)
with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
    st.caption("Also include", width="content")
    for part, label in REPORT_PARTS.items():
        render_recipe_input(
            analysis,
            f"report.{part}",
            st.checkbox,
            label,
            bool(getattr(analysis.recipe.report, part)),
        )
with st.container():
    assert workspace is not None
    for task, job in workspace.scheduler.jobs.items():
        if job.is_cancelled:
            row = render_text_row(
                f"{job.label} was cancelled. A file that needs it will say what it lacks."
            )
            row.button(
                "Start again",
                key=f"again-{id(job)}",
                on_click=workspace.scheduler.reset_job,
                args=(task,),
                width=130,
            )

report_column, tables_column, archive_column = st.columns(3, border=True)
with report_column:
    st.subheader("Report", anchor=False)
    st.caption(
        "Your summary, the findings and your pinned charts: as one HTML file that opens "
        "offline and prints to PDF, or as slides."
    )
    help_text = (
        "Otherwise ids, addresses, tokens, query values and rare values "
        "are replaced by placeholders."
    )
    render_recipe_input(analysis, "report.with_ids", st.toggle, "Keep users' ids", help=help_text)
    exports.render_export_button(
        analysis, "Download the report", "html", write_report, primary=True
    )
    exports.render_export_button(analysis, "Download the slides", "pptx", write_slides)
with tables_column:
    st.subheader("Tables", anchor=False)
    st.caption(
        "An Excel workbook of the findings, links, actions and users. It holds user ids, "
        "so that it joins back to your data."
    )
    exports.render_export_button(analysis, "Download the workbook", "xlsx", write_workbook)
with archive_column:
    st.subheader("Saved analysis", anchor=False)
    st.caption(
        "Drop it on the uploader to carry on. It holds "
        f"{data_views.describe_saved_log(analysis)}, with user ids "
        "and its other columns, the fit, and all your choices. The recipe is the choices alone, "
        "for `--recipe` on another export."
    )
    for pin_number in find_pins_using_test_log(analysis):
        render_text(
            f"It lacks the test log, which pinned chart {pin_number} will need again.", "warning"
        )
    exports.render_export_button(
        analysis, "Download the .lshp file", "lshp", lambda exported, _: exported.to_bytes()
    )
    exports.render_export_button(
        analysis,
        "Download the recipe",
        "json",
        lambda exported, _: exported.recipe.to_json().encode(),
    )
# Last, since it may have to compute the pinned charts.
for warning in describe_broken_pins(analysis):
    with pin_warnings:
        render_text(warning, "warning")
exports.send_pending_export(analysis)
