from functools import partial

import streamlit as st

from lshp_app.widgets import goals, page, segments, users
from lshp_app.widgets.charts import render_chart, render_csv_download, render_table
from lshp_app.widgets.inputs import render_name_select, render_recipe_input, render_recipe_tabs
from lshp_app.widgets.text import render_text, render_text_row
from lshp_core.text.rich_text import format_count
from lshp_core.views.goal import attribution_views, driver_views, goal_forecast, goal_selection
from lshp_core.views.goal.charts import METHOD_TITLES

MAX_ROWS = 5000
number_column = st.column_config.NumberColumn
percent_column = partial(number_column, format="percent")
integer_column = partial(number_column, format="%,.0f")

analysis = page.start_page("Goal")
options = analysis.recipe.goal_options
goals.render_goal_options(analysis)


def render_drivers_tab() -> None:
    view = driver_views.build_drivers_view(analysis)
    for name in [key for key in view.text if key in ("raises", "lowers", "nothing")]:
        render_text(view.text[name], "lead")
    render_text(view.text.get("path"))
    render_chart(view, "drivers")
    render_text(view.text["caution"], "info")
    columns = {
        "action": "Action",
        "verdict": "Verdict",
        "points": st.column_config.TextColumn("Effect, in points", help="With its 95% interval."),
        "users": integer_column("Users"),
        "at_stake": integer_column("Goals at stake", help="The effect times the users."),
        "value_at_stake": integer_column("Value at stake"),
        "rate": percent_column("Conversion rate"),
        "others_rate": percent_column("Other users did"),
    }
    render_table(driver_views.format_effects(view.tables["drivers"]), columns)
    render_text([*view.text["extent"], " ", *view.text["power"]], "muted")
    render_text(view.text.get("values"), "muted")


def render_attribution_tab() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if columns := goal_selection.list_property_columns(analysis):
            help_text = "A column that holds the channel, such as utm_source."
            render_name_select(
                analysis,
                "goal_options.channel",
                "Attribute to",
                options.channel,
                columns,
                index=None,
                placeholder="Actions",
                help=help_text,
                width=240,
            )
        if options.value:
            render_recipe_input(
                analysis, "goal_options.of_value", st.toggle, "As shares of the value"
            )
    view = attribution_views.build_attribution_view(analysis)
    render_text(view.text["outcome"], "lead")
    render_text(view.text.get("path"))
    render_text(view.text.get("values"), "muted")
    render_chart(view, "credit")
    suffix = "_value" if options.value and options.of_value else ""
    titles = {method + suffix: percent_column(title) for method, title in METHOD_TITLES.items()}
    column_config = {
        "action": "Channel" if options.channel else "Action",
        **titles,
        "of_events": percent_column("Of all events"),
        "on_path": "Path",
    }
    render_table(view.tables["credit"].head(MAX_ROWS).round(3), column_config)
    render_text(view.text["method"], "muted")


def render_goal_forecast_tab() -> None:
    view = goal_forecast.build_goal_forecast_view(analysis)
    table = view.tables["about-to"]
    render_text(view.text["outcome"], "lead")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_recipe_input(
            analysis,
            "goal_options.n_likeliest",
            st.number_input,
            "The likeliest",
            min_value=1,
            max_value=10**6,
            step=50,
            width=150,
        )
        segments.render_segment_button(
            analysis,
            f"The likeliest {len(view.top_users):,}",
            view.top_users,
            "about-to-segment",
        )
        users.render_journey_button(
            table["user"].iloc[0], "The first one's journey", "about-to-journey"
        )
    probability_columns = {
        f"goal_{days}d": st.column_config.ProgressColumn(
            f"Within {format_count(days, 'day')}", format="percent", min_value=0, max_value=1
        )
        for days in view.horizons
    }
    columns = {
        "user": "User",
        **probability_columns,
        "reason_1": "Main reason",
        "reason_2": "Second reason",
        "goals_so_far": integer_column("Goals so far"),
        "silent_days": number_column("Days silent", format="%.1f"),
    }
    render_table(table.head(MAX_ROWS).round(3), columns)
    with render_text_row(view.text["reasons"], "muted"):
        render_csv_download(table, "about-to", "All users")
    st.subheader("How far to trust this", anchor=False)
    backtest = goal_forecast.build_goal_backtest_view(analysis)
    render_text(backtest.text["record"])
    render_chart(backtest, "calibration")


TABS = {
    "drivers": ("Drivers", render_drivers_tab),
    "credit": ("Attribution", render_attribution_tab),
    "prospects": ("Likely to convert", render_goal_forecast_tab),
}
titles = {name: title for name, (title, _) in TABS.items()}
with (
    render_recipe_tabs("goal-tab", titles, options.question, "goal_options.question"),
    page.render_section(),
):
    TABS[options.question][1]()
