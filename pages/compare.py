from typing import Any

import streamlit as st

from lshp_app.widgets import model, page, read_options
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.inputs import render_recipe_input
from lshp_app.widgets.text import render_text
from lshp_core.analysis.options import TEST_FILE
from lshp_core.evaluation.settings import BY_TIME, BY_USER, GIVEN_PERCENTS
from lshp_core.text.rich_text import format_count
from lshp_core.views.compare import comparison_views
from lshp_core.views.compare.charts import METRIC_TITLES

SPLITS = {
    BY_USER: "A fifth of the users",
    BY_TIME: "The last fifth of events",
    TEST_FILE: "A second file",
}
NETWORK_SIZES = {"laptop": "Laptop size", "paper": "The paper's size"}
number_column = st.column_config.NumberColumn

analysis = page.start_page("Compare")
page.add_to_report(analysis, "comparison")
model.warn_if_unconverged(analysis)
options = analysis.recipe.comparison
split = comparison_views.resolve_split(analysis)

with st.container(horizontal=True, vertical_alignment="bottom"):
    splits = {name: SPLITS[name] for name in comparison_views.list_splits(analysis)}
    render_recipe_input(
        analysis, "comparison.split", st.selectbox, "Test on", split, options=splits, width=210
    )
    render_recipe_input(
        analysis, "comparison.metric", st.selectbox, "Score", options=METRIC_TITLES, width=270
    )
    given_fractions = sorted({options.given, *(percent / 100 for percent in GIVEN_PERCENTS)})
    render_recipe_input(
        analysis,
        "comparison.given",
        st.selectbox,
        "History given (γ)",
        options={given: f"{given:.0%}" for given in given_fractions},
        disabled=split == BY_TIME,
        width=140,
        help="Each test user's first events are given, and the rest are predicted one by one.",
    )
    render_recipe_input(
        analysis,
        "comparison.time_known",
        st.toggle,
        "The next event's time is known",
        help=(
            "As in the paper. It tells a model whether a new session has begun, "
            "which a live forecast cannot know."
        ),
    )
with st.container():
    if split == TEST_FILE:
        read_options.render_auxiliary_uploader(
            analysis, "test", "A test log with the same columns", "Remove the test log"
        )
        if analysis.inputs.test is None:
            page.stop_page()
with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
    cost, is_possible = comparison_views.estimate_network_cost(analysis)
    render_recipe_input(
        analysis,
        "comparison.with_networks",
        st.toggle,
        f"Add the neural networks ({cost})",
        disabled=not (is_possible or options.with_networks),
    )
    render_recipe_input(
        analysis,
        "comparison.network_size",
        st.selectbox,
        "Size",
        options=NETWORK_SIZES,
        label_visibility="collapsed",
        width=170,
    )

models = comparison_views.build_models_view(analysis)
with st.container():
    for name, sentence in models.text.items():
        render_text(sentence, "info" if name == "unfinished" else "warning")

with st.container():
    view = comparison_views.build_next_action_view(analysis, models)
    render_text(view.text["verdict"], "lead")
    render_chart(view, "leaderboard")
    render_text(view.text.get("method"), "muted")
with st.container():
    view = comparison_views.build_strengths_view(analysis, models)
    if view.charts:
        st.subheader("With more or less history (Fig. 4 and 5)", anchor=False)
        render_chart(view, "accuracy-by-history")
    for scores in view.tables.values():
        st.subheader("Where each model is strong (MAP)", anchor=False)
        progress_column = st.column_config.ProgressColumn(format="%.3f", min_value=0, max_value=1)
        st.dataframe(scores, column_config=dict.fromkeys(scores, progress_column), height="content")
with st.container():
    view = comparison_views.build_next_time_view(analysis, models)
    st.subheader(f"{view.title} (Fig. 6)", anchor=False)
    render_chart(view, "next-time")
    render_text(view.text.get("nothing"), "muted")
with st.container():
    returns = comparison_views.build_returns_view(analysis, models)
    st.subheader(f"{returns.title} (Table 2)", anchor=False)
    if horizons := {days: format_count(days, "day") for days in returns.horizons}:
        render_recipe_input(
            analysis,
            "comparison.return_days",
            st.segmented_control,
            "Within",
            returns.days,
            options=horizons,
            required=True,
        )
    render_text(returns.text["reading"], "muted")
    columns: dict[str, Any] = {
        "label": "Model",
        "brier": number_column("Error (Brier score)", format="%.3f", help="Lower is better."),
        "auc": number_column("Tells them apart (AUC)", format="%.3f", help="0.5 is chance."),
        "precision": number_column("Right when it says yes (precision)", format="%.3f"),
    }
    for table in returns.tables.values():
        render_table(table, columns, placeholder="never says yes")
    render_chart(returns, "calibration")

st.subheader("Settings and time taken", anchor=False)
columns = {
    "label": "Model",
    "seconds": number_column("Seconds", format="%.1f"),
    "settings": "Settings, tuned on training users",
}
render_table(models.tables["models"], columns, height="content")
render_csv_download(
    lambda: comparison_views.stack_result_tables(analysis, models),
    "comparison",
    "Download all results",
)
