"""Views of the model's hyperparameters, convergence and diagnostics."""

from functools import partial

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.evaluation.sweep import sweep_hyperparameters
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes import attribution
from lshp_core.hawkes.diagnostics import Diagnostics, diagnose
from lshp_core.hawkes.tuning import MAX_TUNING_EVENTS
from lshp_core.text.durations import compute_half_life
from lshp_core.text.rich_text import format_count
from lshp_core.views.common import finding_text
from lshp_core.views.compare.charts import plot_parameter_sweep
from lshp_core.views.fit.charts import (
    compute_decay_curves,
    plot_activity_split,
    plot_convergence,
    plot_decay_curves,
)
from lshp_core.views.fit.diagnostic_charts import (
    plot_gap_distribution,
    plot_session_lengths,
    plot_time_rescaling,
)
from lshp_core.views.registry import Placement, register_view
from lshp_core.views.view import View, make_chart

SETTING_TITLES = {
    "beta_m": "How long a modelled effect lasts (β_m)",
    "beta_s": "Habit across sessions (β_s)",
    "eta": "Hide weak links (η)",
}


def format_setting(log: EventLog, name: str, value: float) -> str:
    """Format η as a number, and a β as its half-life."""
    if name == "eta":
        return f"{value:g}"
    half_life = compute_half_life(value)
    # Half-lives below the timestamp resolution all format identically, so append β.
    suffix = f" (β {value:.3g})" if log.is_below_resolution(half_life) else ""
    return log.format_duration(half_life) + suffix


@register_view("model.settings")
def build_settings_view(analysis: Analysis) -> View:
    fit = analysis.get_result(shared_tasks.build_fit_task)
    log = analysis.get_result(shared_tasks.build_events_task)
    outcome = "Converged" if fit.converged else "Did not converge"
    view = View(title="The settings")
    view.text["tuning"] = [
        f"{fit.tuning_note} The fit has {format_count(fit.weights.links.nnz, 'link')}."
    ]
    view.text["convergence"] = [
        f"{outcome}: the objective, {fit.objective:,.1f}, is proven to be "
        f"within {fit.gap:.2g} of the best possible."
    ]
    curves = compute_decay_curves(
        compute_half_life(fit.hyper.beta_m), compute_half_life(fit.hyper.beta_s)
    )
    view.charts["decay"] = make_chart(
        plot_decay_curves, curves.assign(**fit.hyper._asdict()), log.format_duration
    )
    gaps = pd.DataFrame({"iteration": range(1, len(fit.gaps) + 1), "gap": fit.gaps})
    gap_tolerance = fit.settings.tolerance * fit.events_per_action.sum()
    view.charts["convergence"] = make_chart(plot_convergence, gaps, gap_tolerance)
    return view


@register_view(
    "model.activity_split",
    appendix=Placement(20, "Where activity comes from"),
    code_columns=("cause",),
)
def build_activity_split_view(analysis: Analysis) -> View:
    fit = analysis.get_result(shared_tasks.build_fit_task)
    return View(
        title="Where all activity comes from",
        text={"split": finding_text.describe_activity_split(fit)},
        charts={
            "activity-split": make_chart(
                plot_activity_split, attribution.compute_activity_split(fit)
            )
        },
    )


def build_diagnostics_task(analysis: Analysis) -> Task[Diagnostics]:
    return Task(
        diagnose,
        shared_tasks.build_events_task(analysis),
        shared_tasks.build_fit_task(analysis),
        label="Checking the fit",
    )


@register_view(
    "model.checks", appendix=Placement(50, "Does the model fit?"), code_columns=("length",)
)
def build_diagnostics_view(analysis: Analysis) -> View:
    diagnostics = analysis.get_result(build_diagnostics_task)
    return View(
        title="Does the model fit?",
        text={
            name: [interpretation]
            for name, interpretation in diagnostics.readings.items()
            if name != "branching"
        },
        charts={
            "rescaling": make_chart(plot_time_rescaling, diagnostics.rescaling),
            "sessions": make_chart(plot_session_lengths, diagnostics.sessions),
            "gaps": make_chart(plot_gap_distribution, diagnostics.gaps),
        },
    )


def describe_branching(analysis: Analysis) -> str:
    return analysis.get_result(build_diagnostics_task).readings["branching"]


def build_sweep_task(analysis: Analysis) -> Task[pd.DataFrame]:
    return Task(
        sweep_hyperparameters,
        shared_tasks.build_events_task(analysis),
        shared_tasks.build_fit_task(analysis),
        label="Trying other settings",
    )


@register_view("model.other_settings")
def build_sweep_view(analysis: Analysis) -> View:
    """Return accuracy as a function of each hyperparameter (the paper's Fig. 3)."""
    log = analysis.get_result(shared_tasks.build_events_task)
    table = analysis.get_result(build_sweep_task)
    view = View(title="Accuracy at other settings")
    method = "How well the next action is ranked for held-out users, with one setting changed."
    if len(log) > MAX_TUNING_EVENTS:
        method += f" It uses a sample of at most {MAX_TUNING_EVENTS:,} events."
    view.text["method"] = [method]
    for name, title in SETTING_TITLES.items():
        trials = table[table["setting"] == name]
        view.charts[name] = make_chart(
            plot_parameter_sweep, trials, title, partial(format_setting, log, name), table
        )
    return view
