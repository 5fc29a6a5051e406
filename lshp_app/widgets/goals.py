"""Inputs for the goal, which all pages share."""

import streamlit as st

from lshp_app import session
from lshp_app.widgets.inputs import build_name_options, render_bound_widget, render_name_select
from lshp_core.analysis.analysis import Analysis, with_executor
from lshp_core.analysis.executor import Executor
from lshp_core.goals.target import ACTION, LABEL
from lshp_core.paths.funnels import SESSION_WINDOW
from lshp_core.views.common import name_resolution
from lshp_core.views.goal import goal_selection

_WINDOWS = ("1h", "1d", "7d", "14d", "30d", "90d")


def render_goal_select(analysis: Analysis) -> None:
    help_text = (
        "An action, coming back, or a label. You can also type a pattern with *, or “plan = paid”."
    )
    target = goal_selection.resolve_goal(analysis).targets[0]
    # A callback cannot render a progress bar, so it computes its results synchronously.
    blocking_analysis = with_executor(analysis, Executor(analysis.executor.cache))
    render_bound_widget(
        st.selectbox,
        "Goal",
        "goal",
        target,
        lambda name: session.edit_analysis(
            {"goal": name and goal_selection.replace_first_target(blocking_analysis, name)}
        ),
        **build_name_options(goal_selection.list_goal_candidates(analysis), [target])
        | {"accept_new_options": True},
        help=help_text,
        width=280,
    )


def render_goal_options(analysis: Analysis) -> None:
    goal = goal_selection.resolve_goal(analysis)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_goal_select(analysis)
        first_target, *other_targets = goal.targets
        if goal.kind == ACTION:
            render_bound_widget(
                st.multiselect,
                "Or any of",
                "goal-others",
                other_targets,
                lambda targets: session.edit_analysis({"goal": (first_target, *targets)}),
                **build_name_options(name_resolution.list_step_actions(analysis), other_targets),
                placeholder="Nothing else",
                select_all=False,
                width=260,
            )
        windows = (SESSION_WINDOW, *_WINDOWS) if goal.kind == ACTION else _WINDOWS
        label = "From each user's first" if goal.kind == LABEL else "Within"
        render_name_select(
            analysis,
            "goal_options.within",
            label,
            goal.within,
            windows,
            accept_new_options=True,
            width=150,
        )
        if goal.kind == ACTION and (columns := goal_selection.list_property_columns(analysis)):
            value = analysis.recipe.goal_options.value
            render_name_select(
                analysis,
                "goal_options.value",
                "Value",
                value,
                columns,
                index=None,
                placeholder="The same each",
                width=180,
            )
