"""Inputs for the model's hyperparameters and solver options."""

from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from lshp_app import session
from lshp_app.widgets.inputs import render_bound_widget, render_edit_button
from lshp_app.widgets.text import render_text
from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.hawkes.settings import LIKELIHOODS, MAX_BETA, MAX_ETA, MIN_BETA, SOLVERS
from lshp_core.text.durations import DAY, HOUR, MINUTE, SECOND, compute_decay_rate
from lshp_core.views.fit.model_views import SETTING_TITLES, format_setting

_MAX_HALF_LIFE_IN_SESSION_GAPS = 4


class HyperparameterControl(NamedTuple):
    symbol: str
    help: str
    slider_values: list[float]  # left to right


def _build_decay_rates(*half_lives: tuple[int, tuple[float, ...]]) -> list[float]:
    return [compute_decay_rate(unit * amount) for unit, amounts in half_lives for amount in amounts]


CONTROLS = {
    "beta_m": HyperparameterControl(
        "β_m",
        "The half-life of an action's weight within its session. The paper's β_m of 3 is 7 minutes.",
        _build_decay_rates(
            (SECOND, (2, 5, 10, 20, 30, 45)),
            (MINUTE, (1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 45)),
            (HOUR, (1, 2, 4, 12)),
            (DAY, (1, 2, 4, 7, 14, 30, 60, 120, 365)),
        ),
    ),
    "beta_s": HyperparameterControl(
        "β_s",
        "The half-life of an action's weight on itself in later sessions. "
        "The paper's β_s of 0.01 is 35 hours.",
        _build_decay_rates(
            (HOUR, (0.5, 1, 2, 4, 8, 12, 24, 35)), (DAY, (2, 3, 5, 7, 14, 30, 60, 120, 365))
        ),
    ),
    "eta": HyperparameterControl(
        "η",
        "A penalty on every link's weight. The higher it is, the fewer links the fit has.",
        [0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 10_000],
    ),
}


def set_model_option(analysis: Analysis, name: str, value: Any) -> None:
    """Set the option `name`, and fix "auto" hyperparameters at their values so only it changes."""
    fit = analysis.find_result(shared_tasks.build_fit_task)
    workspace = session.get_displayed_workspace()
    automatic = workspace.latest.recipe.model.automatic if workspace and workspace.latest else []
    tuned_values = (
        {parameter: getattr(fit.hyper, parameter) for parameter in automatic} if fit else {}
    )
    session.edit_analysis({"model": tuned_values | {name: value}})


def warn_if_unconverged(analysis: Analysis) -> None:
    with st.container():
        render_text(analysis.get_result(shared_tasks.build_fit_task).warning, "warning")


def render_hyperparameter_slider(analysis: Analysis, name: str) -> None:
    control = CONTROLS[name]
    value = getattr(analysis.get_result(shared_tasks.build_fit_task).hyper, name)
    log = analysis.get_result(shared_tasks.build_events_task)
    format_value = partial(format_setting, log, name)
    # A within-session half-life far above the session gap is not useful.
    min_rate = (
        compute_decay_rate(max(_MAX_HALF_LIFE_IN_SESSION_GAPS * log.session_gap, 12 * HOUR))
        if name == "beta_m"
        else 0
    )
    allowed_values = [
        slider_value for slider_value in control.slider_values if slider_value >= min_rate
    ]
    # The current value replaces any slider value with the same label.
    values_by_label = {
        format_value(slider_value): slider_value for slider_value in [*allowed_values, value]
    }
    labels = sorted(values_by_label, key=values_by_label.__getitem__, reverse=name != "eta")
    render_bound_widget(
        st.select_slider,
        SETTING_TITLES[name],
        f"{name}-slider",
        format_value(value),
        lambda label: set_model_option(analysis, name, float(f"{values_by_label[label]:.4g}")),
        options=labels,
        help=control.help,
    )


def render_hyperparameter_input(analysis: Analysis, name: str) -> None:
    value = getattr(analysis.get_result(shared_tasks.build_fit_task).hyper, name)
    min_value, max_value = (0.0, MAX_ETA) if name == "eta" else (MIN_BETA, MAX_BETA)
    render_bound_widget(
        st.number_input,
        f"{CONTROLS[name].symbol}, as in the paper",
        f"{name}-number",
        value,
        partial(set_model_option, analysis, name),
        min_value=min_value,
        max_value=max_value,
        step=float(f"{value / 5 or 0.1:.0e}"),
        format="%g",
    )


def render_auto_tune_button(analysis: Analysis, **options: Any) -> None:
    render_edit_button(
        "Choose automatically",
        {"model": dict.fromkeys(CONTROLS, "auto")},
        icon=":material/auto_awesome:",
        disabled=len(analysis.recipe.model.automatic) == len(CONTROLS),
        **options,
    )


def render_advanced_options(analysis: Analysis) -> None:
    settings = analysis.recipe.model
    likelihood_column, solver_column, iterations_column = st.columns(3)
    with likelihood_column:
        render_bound_widget(
            st.radio,
            "Likelihood",
            "likelihood",
            settings.likelihood,
            partial(set_model_option, analysis, "likelihood"),
            options=LIKELIHOODS,
            format_func={"exact": "Exact", "paper": "As in the paper"}.get,
            help=(
                "The paper's never counts the silence that ends a "
                "session, so it overstates influence."
            ),
        )
    with solver_column:
        render_bound_widget(
            st.radio,
            "Solver",
            "solver",
            settings.solver,
            partial(set_model_option, analysis, "solver"),
            options=SOLVERS,
            format_func={"coordinate": "Coordinate descent", "admm": "ADMM, as in the paper"}.get,
            help="Both reach the same optimum. ADMM is slower.",
        )
    with iterations_column:
        render_bound_widget(
            st.number_input,
            "Most iterations",
            "max_iterations",
            settings.max_iterations,
            partial(set_model_option, analysis, "max_iterations"),
            min_value=1,
            max_value=10**6,
            value=None,
            placeholder=f"{settings.iteration_limit:,}",
        )


def render_model_sidebar(analysis: Analysis) -> None:
    """Render the hyperparameter sliders in the sidebar, for pages that display the fit."""
    warn_if_unconverged(analysis)
    with st.sidebar:
        for name in CONTROLS:
            render_hyperparameter_slider(analysis, name)
        render_auto_tune_button(analysis, type="tertiary")
