"""The label prediction experiment of Tagami et al. (2015)."""

from dataclasses import dataclass, replace

import pandas as pd

from lshp_core.analysis import embedding_tasks, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import ExperimentOptions
from lshp_core.analysis.tasks import Task
from lshp_core.embeddings.label_evaluation import Experiment, run_experiment, run_later_experiment
from lshp_core.embeddings.labels import binary_labels
from lshp_core.embeddings.representations import UserVectors
from lshp_core.embeddings.settings import METHODS
from lshp_core.runtime.progress import Progress
from lshp_core.text.rich_text import Name, Sentence, format_count
from lshp_core.views.common import name_resolution
from lshp_core.views.registry import register_resolver, register_view
from lshp_core.views.user_map.charts import plot_learning_curve
from lshp_core.views.view import View, make_chart

# The frequency rank of the default action to predict: common enough to learn, but not universal.
_DEFAULT_ACTION_RANK = 10


@dataclass(kw_only=True)
class ScoresView(View):
    verdicts: list[Sentence]
    is_best: pd.DataFrame  # for each cell of the table "cells"


@register_resolver("experiment")
def resolve_options(analysis: Analysis) -> ExperimentOptions:
    """Return the recipe's experiment options with their defaults filled in."""
    options = analysis.recipe.experiment
    attributes = analysis.get_result(shared_tasks.build_user_attributes_task)
    default_labels = (
        attributes.nunique().loc[lambda counts: counts > 1].sort_values(kind="stable").index[:1]
    )
    return replace(
        options,
        target=options.target or ("labels" if len(attributes.columns) else "later"),
        labels=tuple(default_labels) if options.labels is None else options.labels,
        action=name_resolution.map_action_to_group(
            analysis,
            options.action or name_resolution.list_actions(analysis)[:_DEFAULT_ACTION_RANK][-1],
        ),
    )


@register_view("experiment.scores", options=("map", "experiment"), code_columns=("method",))
def build_scores_view(analysis: Analysis) -> ScoresView:
    experiment = analysis.get_result(build_experiment_task, in_background=True)
    table = experiment.table
    auc_matrix = experiment.wide()
    cells = table.assign(
        method=table["method"].map(METHODS),
        cell=[
            f"{auc:.3f} ({low:.2f} to {high:.2f})"
            for auc, low, high in table[["auc", "auc_low", "auc_high"]].to_numpy()
        ],
    ).pivot_table("cell", "method", "label", "first", sort=False)
    method = (
        f"AUC over four folds of up to {format_count(table['users'].max(), 'user')}, with 95% "
        "intervals; 0.5 is chance."
    )
    return ScoresView(
        title="Can behaviour predict a label?",
        verdicts=[[Name(label), f": {verdict}"] for label, verdict in experiment.verdicts.items()],
        text={
            "method": [" ".join([method, *experiment.notes])],
            "curve": ["With fewer labels, for ", Name(table["label"][0])],
        },
        tables={"auc": table, "cells": cells.rename_axis("Representation")},
        charts={
            "auc-by-labels": make_chart(
                plot_learning_curve, experiment.curve.assign(label=table["label"][0])
            )
        },
        shown_tables=("cells",),
        is_best=pd.DataFrame(
            auc_matrix.eq(auc_matrix.max()).to_numpy(), cells.index, cells.columns
        ),
    )


def build_experiment_task(analysis: Analysis) -> Task[Experiment]:
    options = resolve_options(analysis)
    label = "Predicting the label"
    if options.target == "later":
        settings = analysis.recipe.map.vectors
        return Task(
            run_later_experiment,
            shared_tasks.build_events_task(analysis),
            options.action,
            options.cut,
            settings,
            label=label,
        )
    return Task(
        _run_label_experiment,
        embedding_tasks.build_vectors_task(
            shared_tasks.build_events_task(analysis), analysis.recipe.map
        ),
        shared_tasks.build_user_attributes_task(analysis),
        options.labels,
        label=label,
    )


def _run_label_experiment(
    vectors: UserVectors, attributes: pd.DataFrame, columns: tuple[str, ...], progress: Progress
) -> Experiment:
    return run_experiment(vectors, binary_labels(attributes, list(columns)), progress=progress)
