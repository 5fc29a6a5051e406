from functools import partial
from typing import Any

import streamlit as st

from lshp_app import session
from lshp_app.widgets import goals, model, page, users
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.inputs import (
    build_name_options,
    render_bound_widget,
    render_recipe_input,
    render_recipe_tabs,
)
from lshp_app.widgets.text import render_text, render_text_row
from lshp_core.analysis.options import HAWKES, PLUS
from lshp_core.text.rich_text import format_count
from lshp_core.views import contacts
from lshp_core.views.common import name_resolution
from lshp_core.views.forecast import aggregate_views, backtest_views, forecast_views

MAX_ROWS = 50_000
MAX_STEPS = 4
number_column = st.column_config.NumberColumn

analysis = page.start_page("Forecast")
page.add_to_report(analysis, "forecasts")
render_recipe_input(
    analysis,
    "forecast.model",
    st.segmented_control,
    "Model",
    options={PLUS: "LSHP+", HAWKES: "LSHP"},
    required=True,
    help="It ranks the actions. The chances of a return are LSHP+'s either way.",
)
with st.container():
    if analysis.recipe.forecast.model == HAWKES:
        model.warn_if_unconverged(analysis)
    render_text(forecast_views.describe_sampling(analysis), "muted")


def render_user_table(view: forecast_views.UserListView, **leading_columns: Any) -> None:
    [(name, table)] = view.tables.items()
    render_text(view.text.get("summary"), "lead")
    if not len(table):
        return
    columns: dict[str, Any] = {
        "user": "User",
        **leading_columns,
        **{name: name for name in view.attribute_columns},
        "sessions": "Sessions",
        "silent_days": number_column("Days silent", format="%.1f"),
    }
    for days in view.horizons:
        title = f"Back in {format_count(days, 'day')}"
        columns[f"return_{days}d"] = st.column_config.ProgressColumn(
            title, format="percent", min_value=0, max_value=1
        )
    columns |= {
        "next_1": "Likeliest next",
        "chance_1": number_column("Chance", format="percent"),
        "next_2": "Second",
        "next_3": "Third",
    }
    render_table(
        forecast_views.mask_unpredictable_actions(table.head(MAX_ROWS)).filter(columns).round(3),
        columns,
    )
    prefix = f"The first {MAX_ROWS:,} of " if len(table) > MAX_ROWS else ""
    with render_text_row([prefix, *view.text["extent"], " Click a heading to sort."], "muted"):
        render_csv_download(table, name)


def render_user_tab() -> None:
    with st.container(width=420):
        users.render_user_select(analysis, forecast_views.resolve_user(analysis))
    view = forecast_views.build_user_forecast_view(analysis)
    render_text(view.text["last"], "lead")
    left, right = st.columns([3, 2], gap="large")
    with left:
        st.subheader("What they will do next", anchor=False)
        render_text(view.text.get("unforeseeable"), "info")
        render_chart(view, "next-actions")
    with right:
        st.subheader("Chance that they come back", anchor=False)
        render_chart(view, "return-curve")
        render_text(view.text.get("return-curve"), "muted")


def render_all_users_tab() -> None:
    render_user_table(forecast_views.build_all_forecasts_view(analysis))


def render_churn_risk_tab() -> None:
    goals.render_goal_select(analysis)
    render_user_table(contacts.slipping(analysis), reason="Why", last_action="Last action")


def render_totals_tab() -> None:
    render_recipe_input(
        analysis,
        "forecast.total_days",
        st.segmented_control,
        "By",
        options={1: "Day", 7: "Week"},
        required=True,
    )
    view = aggregate_views.build_totals_forecast_view(analysis)
    render_text([*view.text["active users"], " ", *view.text.get("goals", [])], "lead")
    for column, name in zip(
        st.columns(len(view.charts) or 1, gap="large"), view.charts, strict=False
    ):
        with column:
            render_chart(view, name)
    render_text(view.text["method"], "muted")


def render_what_if_tab() -> None:
    steps: list[str | None] = [
        *forecast_views.resolve_what_if_steps(analysis),
        *[None] * MAX_STEPS,
    ]

    def set_step(index: int, action: str | None) -> None:
        session.edit_analysis(
            {"forecast.what_if": tuple(filter(None, [*steps[:index], action, *steps[index + 1 :]]))}
        )

    actions = name_resolution.list_actions(analysis)
    for index, column in enumerate(st.columns(MAX_STEPS)):
        label = "Then" if index else "A new user does"
        action_options = build_name_options(actions, [steps[index]])
        render_bound_widget(
            column.selectbox,
            label,
            f"what-if-step-{index}",
            steps[index],
            partial(set_step, index),
            index=None,
            **action_options,
        )
    view = forecast_views.build_what_if_view(analysis)
    render_text(view.text.get("goal"), "lead")
    render_chart(view, "what-if")


TABS = {
    "user": ("One user", render_user_tab),
    "everyone": ("Everyone", render_all_users_tab),
    "slipping": ("Churn risk", render_churn_risk_tab),
    "totals": ("Totals", render_totals_tab),
    "what-if": ("What if", render_what_if_tab),
}
selected_tab = analysis.recipe.forecast.question
titles = {name: title for name, (title, _) in TABS.items()}
with (
    render_recipe_tabs("forecast-tab", titles, selected_tab, "forecast.question"),
    page.render_section(),
):
    TABS[selected_tab][1]()

st.header("How far to trust this", anchor=False)
left, right = st.columns([2, 3], gap="large")
with left, page.render_section():
    return_backtest = backtest_views.build_return_backtest_view(analysis)
    render_text(return_backtest.text["record"])
    render_csv_download(return_backtest.tables["backtest"], "backtest", "Each date and horizon")
    with right:
        render_chart(return_backtest, "calibration")
    next_action_backtest = backtest_views.build_next_action_backtest_view(analysis)
    render_text(next_action_backtest.text["record"])
    render_csv_download(
        next_action_backtest.tables["backtest-guesses"], "backtest-guesses", "Each date and horizon"
    )
