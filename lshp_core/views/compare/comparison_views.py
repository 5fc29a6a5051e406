"""Views that compare LSHP with heuristic baselines and neural networks."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import TEST_FILE
from lshp_core.analysis.tasks import Task
from lshp_core.baselines.neural.model_sizes import MAX_ACTIONS, estimate_training_seconds
from lshp_core.evaluation.comparison import Comparison
from lshp_core.evaluation.evaluator import ModelResult
from lshp_core.evaluation.model_registry import CUSTOM_LSHP_ID, ModelSpec, get_model_specs
from lshp_core.evaluation.settings import BY_TIME, BY_USER, CompareSettings
from lshp_core.evaluation.splits import MIN_SPLIT_USERS
from lshp_core.evaluation.tables import stack_tables
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.settings import FitSettings
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, scale_progress
from lshp_core.text.durations import SECOND, format_duration
from lshp_core.text.rich_text import format_count
from lshp_core.views.compare.charts import (
    METRIC_TITLES,
    plot_accuracy_curves,
    plot_leaderboard,
    plot_return_calibration,
)
from lshp_core.views.registry import Placement, register_resolver, register_view
from lshp_core.views.view import View, make_chart

_MODEL_SPECS = get_model_specs(FitSettings())
_NETWORK_MODELS = tuple(name for name, spec in _MODEL_SPECS.items() if spec.is_network)
_FAST_MODELS = tuple(
    name for name in _MODEL_SPECS if name not in (*_NETWORK_MODELS, CUSTOM_LSHP_ID)
)
_NOT_RUN_MESSAGE = "It has not been run to the end."


@dataclass(kw_only=True)
class ModelsView(View):
    """A snapshot of the results, so that its tables stay consistent while more models finish."""

    comparison: Comparison


def list_splits(analysis: Analysis) -> list[str]:
    has_enough_users = (
        len(analysis.get_result(shared_tasks.build_events_task).users) >= MIN_SPLIT_USERS
    )
    return [BY_USER, BY_TIME, TEST_FILE] if has_enough_users else [BY_TIME, TEST_FILE]


def resolve_split(analysis: Analysis) -> str:
    requested = analysis.recipe.comparison.split
    available = list_splits(analysis)
    return requested if requested in available else available[0]


def build_split_task(analysis: Analysis) -> Task[Comparison]:
    """Return a task for a `Comparison` that has its train/test split but no results."""
    recipe = analysis.recipe
    inputs = analysis.inputs
    test = None
    if recipe.comparison.split == TEST_FILE:
        if inputs.test is None:
            raise InputError("Give a test log with the same columns.", "test")
        test = shared_tasks.build_second_log_task(analysis, inputs.test)
    # BY_USER is the default, so an explicit BY_USER and an unset split share one cache key.
    by_time = recipe.comparison.split == BY_TIME
    return Task(
        _create_comparison,
        shared_tasks.build_events_task(analysis),
        by_time,
        recipe.model.seed,
        test,
        label="Holding events out",
    )


def estimate_network_cost(analysis: Analysis) -> tuple[str, bool]:
    """Return the networks' estimated training time and True, or their action limit and False."""
    train = analysis.get_result(build_split_task).evaluator.split.train
    if len(train.actions) > MAX_ACTIONS:
        return f"up to {MAX_ACTIONS:,} actions", False
    size = analysis.recipe.comparison.network_size
    seconds = sum(estimate_training_seconds(name, size, train) for name in _NETWORK_MODELS)
    return f"about {format_duration(float(f'{seconds:.1g}') * SECOND)}", True


def build_models_view(analysis: Analysis) -> ModelsView:
    """Return the results of the recipe's models. Unfinished models are marked as not run."""
    view = ModelsView(title="The models", comparison=analysis.get_result(build_split_task))
    batches = {"Comparing models": _FAST_MODELS, "Testing your settings": (CUSTOM_LSHP_ID,)}
    if analysis.recipe.comparison.with_networks:
        batches["Training the networks"] = _NETWORK_MODELS
    results: dict[str, ModelResult | None] = {}
    for label, batch in batches.items():
        results |= {name: analysis.find_result(partial(_build_model_task, name)) for name in batch}
        with view.suppress_part_errors():
            finished = analysis.get_result(
                partial(_build_batch_task, label, batch), in_background=True
            )
            results |= dict(zip(batch, finished, strict=True))
    view.comparison = view.comparison.with_results(
        {
            name: results[name] or ModelResult(spec.label, error=_NOT_RUN_MESSAGE)
            for name, spec in _MODEL_SPECS.items()
            if name in results
        }
    )
    if n_missing := list(results.values()).count(None):
        view.text["unfinished"] = [
            f"This is not final: {n_missing} of the {len(results)} models "
            f"{'has' if n_missing == 1 else 'have'} no result."
        ]
    for name, result in results.items():
        if result and result.error:
            view.text[name] = [f"{result.label} failed: {result.error}"]
    view.tables["models"] = view.comparison.models()
    return view


@register_view(
    "comparison.next_action",
    options=("comparison",),
    appendix=Placement(
        40, "Against other models", lambda analysis: analysis.recipe.report.comparison
    ),
    code_columns=("model", "label"),
)
def build_next_action_view(analysis: Analysis, models: ModelsView | None = None) -> View:
    models = models or build_models_view(analysis)
    options = analysis.recipe.comparison
    comparison = models.comparison
    view = View(title="Against other models", text=dict(models.text), lacks=models.lacks)
    table = comparison.next_action(options.given)
    if not len(table) or not table["cases"].iloc[0]:
        view.text["verdict"] = ["There are no results to judge."]
        return view
    table = table[table["time_known"] == options.time_known]
    view.text["verdict"] = [comparison.verdict(options.given, options.time_known, options.metric)]
    view.text["method"] = [
        f"{format_count(table['cases'].iloc[0], 'prediction')} for "
        f"{comparison.evaluator.test_description}"
        + (f", given {options.given:.0%} of each history" if comparison.has_given else "")
        + f", with the next event's time {'known' if options.time_known else 'unknown'}. MAP is 1 "
        "when the true action is always ranked first, and 0.5 when it is always second. Whiskers "
        "are 95% intervals over users."
    ]
    view.charts["leaderboard"] = make_chart(
        plot_leaderboard, table, options.metric, METRIC_TITLES[options.metric]
    )
    return view


@register_view("comparison.strengths", options=("comparison",), code_columns=("model", "label"))
def build_strengths_view(analysis: Analysis, models: ModelsView | None = None) -> View:
    """Return accuracy by history length (the paper's Fig. 4 and 5) and by event type."""
    comparison = (models or build_models_view(analysis)).comparison
    options = analysis.recipe.comparison
    view = View(title="Where each model is strong")
    breakdown = comparison.breakdown(options.given)
    if not len(breakdown) or not breakdown["cases"].any():
        return view
    if comparison.has_given:
        view.charts["accuracy-by-history"] = make_chart(
            plot_accuracy_curves, comparison.curves(options.time_known), options.metric
        )
    breakdown = breakdown[
        (breakdown["time_known"] == options.time_known) & (breakdown["cases"] > 0)
    ]
    overall = (breakdown["map"] * breakdown["cases"]).groupby(breakdown["label"]).sum()
    breakdown = breakdown.assign(
        kind=breakdown["kind"].str.capitalize() + breakdown["cases"].map(" ({:,})".format)
    )
    pivoted = breakdown.pivot_table("map", "label", "kind", sort=False)
    view.tables["breakdown"] = pivoted.loc[overall.sort_values(ascending=False).index].rename_axis(
        "Model"
    )
    return view


@register_view("comparison.next_time", options=("comparison",), code_columns=("model", "label"))
def build_next_time_view(analysis: Analysis, models: ModelsView | None = None) -> View:
    """Return each model's error in predicting the next event's time (the paper's Fig. 6)."""
    table = (models or build_models_view(analysis)).comparison.next_time(
        analysis.recipe.comparison.given
    )
    view = View(title="When is the next event of a session?")
    if len(table):
        title = "Typical error in minutes (RMSE); lower is better"
        view.charts["next-time"] = make_chart(
            plot_leaderboard, table, "rmse_minutes", title, True, 2
        )
    else:
        view.text["nothing"] = ["No held-out event comes in the middle of a session."]
    return view


@dataclass(kw_only=True)
class ReturnsView(View):
    horizons: list[float]
    days: float | None


@register_view("comparison.returns", options=("comparison",), code_columns=("model", "label"))
def build_returns_view(analysis: Analysis, models: ModelsView | None = None) -> ReturnsView:
    """Return each model's scores for predicting a user's return (the paper's Table 2)."""
    comparison = (models or build_models_view(analysis)).comparison
    requested_days = analysis.recipe.comparison.return_days
    table = comparison.returns()
    horizons = table["days"].unique().tolist() if len(table) else []
    days = requested_days if requested_days in horizons else next(iter(horizons), None)
    view = ReturnsView(title="Will the user come back?", horizons=horizons, days=days)
    if days is None:
        view.text["reading"] = [
            "The log is too short, or its sessions too long, to tell who returns within a day or two."
        ]
        return view
    view.resolved_options = {"comparison": {"return_days": days}}
    view.tables["returns"] = table = table[table["days"] == days].sort_values("brier")
    view.text["reading"] = [
        f"{table['base_rate'].iloc[0]:.0%} of {format_count(table['cases'].iloc[0], 'session')} were "
        "followed by a return: the base rate, which precision has to beat."
    ]
    calibration = comparison.calibration()
    view.charts["calibration"] = make_chart(
        plot_return_calibration, calibration[calibration["days"] == days]
    )
    return view


@register_view(
    "comparison.all_results",
    is_pinnable=False,
    workbook=Placement(
        130, "Compare", lambda analysis: analysis.recipe.report.comparison, sheet_prefix="Compare"
    ),
)
def build_all_results_view(analysis: Analysis, models: ModelsView | None = None) -> View:
    """Return the next-action table at every γ, and the other tables at the recipe's γ."""
    models = models or build_models_view(analysis)
    tables = models.comparison.tables(analysis.recipe.comparison.given)
    tables["next_action"] = models.comparison.next_action()
    return View(title="Compare", tables=tables, lacks=models.lacks)


def stack_result_tables(analysis: Analysis, models: ModelsView) -> pd.DataFrame:
    return stack_tables(build_all_results_view(analysis, models).tables)


def _create_comparison(
    log: EventLog, by_time: bool, seed: int, test: EventLog | None
) -> Comparison:
    by_time = by_time or (test is None and len(log.users) < MIN_SPLIT_USERS)
    return Comparison(log, CompareSettings(BY_TIME if by_time else BY_USER, seed=seed), test)


def _build_model_task(name: str, analysis: Analysis) -> Task[ModelResult]:
    """Return the task that evaluates model `name`.

    Each model type has its own function, and so its own cache. Repeated refits therefore cannot
    evict the networks' results.
    """
    split = build_split_task(analysis)
    label = _MODEL_SPECS[name].label
    if name == CUSTOM_LSHP_ID:
        return Task(
            _evaluate_current_settings, split, shared_tasks.build_fit_task(analysis), label=label
        )
    if name in _NETWORK_MODELS:
        size = analysis.recipe.comparison.network_size
        return Task(
            _evaluate_network, split, name, size, label=label, cache_size=8 * len(_NETWORK_MODELS)
        )
    return Task(_evaluate_fast_model, split, name, label=label, cache_size=3 * len(_FAST_MODELS))


def _build_batch_task(
    label: str, batch: tuple[str, ...], analysis: Analysis
) -> Task[tuple[ModelResult, ...]]:
    return Task(
        _gather_results,
        *(_build_model_task(name, analysis) for name in batch),
        label=label,
        cache_size=9,
    )


def _gather_results(*results: ModelResult) -> tuple[ModelResult, ...]:
    return results


def _evaluate_model(comparison: Comparison, spec: ModelSpec, progress: Progress) -> ModelResult:
    return comparison.evaluator.evaluate_model(spec, scale_progress(progress, 0, 1, spec.label))


def _evaluate_fast_model(comparison: Comparison, name: str, progress: Progress) -> ModelResult:
    return _evaluate_model(comparison, get_model_specs()[name], progress)


def _evaluate_current_settings(comparison: Comparison, fit: Fit, progress: Progress) -> ModelResult:
    spec = get_model_specs(fit.resolved_settings)[CUSTOM_LSHP_ID]
    return _evaluate_model(comparison, spec, progress)


def _evaluate_network(
    comparison: Comparison, name: str, size: str, progress: Progress
) -> ModelResult:
    return _evaluate_model(comparison, get_model_specs(network_preset=size)[name], progress)


@register_resolver("comparison")
def _resolve_options(analysis: Analysis) -> dict[str, object]:
    return {"split": resolve_split(analysis)}
