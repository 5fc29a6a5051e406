"""Embedding settings, and the label-prediction experiment of Tagami et al. (2015)."""

import streamlit as st

from lshp_app import navigation
from lshp_app.widgets.charts import render_chart, render_csv_download
from lshp_app.widgets.inputs import render_edit_button, render_name_select, render_recipe_input
from lshp_app.widgets.text import render_text, render_text_row
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import MAX_CUTOFF_EVENTS
from lshp_core.embeddings.settings import (
    LIMITS,
    MAX_GROUPS,
    METHODS,
    POSTER_SETTINGS,
    EmbedSettings,
)
from lshp_core.views.common import name_resolution
from lshp_core.views.user_map import experiment_views, map_views

_SETTING_LABELS = {
    "size": "Dimensions",
    "window": "Actions looked back at",
    "negatives": "Negative samples",
    "epochs": "Epochs",
    "seed": "Seed",
}
_TARGET_TITLES = {"labels": "A label", "later": "Whether they later do an action"}
_BEST_CELL_STYLE = "background-color: rgba(88,104,232,0.18)"


def render_embedding_settings(analysis: Analysis) -> None:
    render_recipe_input(analysis, "map.method", st.selectbox, "Representation", options=METHODS)
    group_count_options = {
        "min_value": 2,
        "max_value": MAX_GROUPS,
        "value": None,
        "placeholder": "Automatic",
    }
    render_recipe_input(analysis, "map.n_groups", st.number_input, "Groups", **group_count_options)
    settings = map_views.resolve_embed_settings(analysis)
    for name, label in _SETTING_LABELS.items():
        min_value, max_value = LIMITS[name]
        render_recipe_input(
            analysis,
            f"map.vectors.{name}",
            st.number_input,
            label,
            getattr(settings, name),
            min_value=min_value,
            max_value=max_value,
        )
    with st.container(horizontal=True):
        for label, preset in (
            ("Suit this log", EmbedSettings()),
            ("The poster's", POSTER_SETTINGS),
        ):
            render_edit_button(
                label, {"map.vectors": preset}, disabled=preset == analysis.recipe.map.vectors
            )


def render_label_evaluation(analysis: Analysis) -> None:
    options = experiment_views.resolve_options(analysis)
    labels = name_resolution.list_attributes(analysis)
    targets = {
        name: title
        for name, title in _TARGET_TITLES.items()
        if labels or name in ("later", options.target)
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_recipe_input(
            analysis,
            "experiment.target",
            st.selectbox,
            "Predict",
            options.target,
            options=targets,
            width=290,
        )
        if options.target == "labels":
            label_options = list(dict.fromkeys([*labels, *(options.labels or ())]))
            render_recipe_input(
                analysis,
                "experiment.labels",
                st.multiselect,
                "Labels",
                options.labels,
                options=label_options,
            )
        else:
            render_name_select(
                analysis,
                "experiment.action",
                "Action to predict",
                options.action,
                name_resolution.list_actions(analysis),
            )
            render_recipe_input(
                analysis,
                "experiment.cut",
                st.number_input,
                "from their first events",
                min_value=1,
                max_value=MAX_CUTOFF_EVENTS,
                width=180,
            )
        # Run stores the resolved options, so that labels added later do not change them.
        is_empty = options.target == "labels" and not options.labels
        render_edit_button(
            "Run",
            {"experiment": vars(options) | {"is_wanted": True}},
            type="primary",
            disabled=is_empty or options.is_wanted,
        )
    if not labels:
        navigation.render_page_link("Data", "Add a file of labels on the Data page")
    if options.is_wanted:
        _render_scores(experiment_views.build_scores_view(analysis))


def _render_scores(view: experiment_views.ScoresView) -> None:
    for verdict in view.verdicts:
        render_text(verdict)
    cell_styles = view.is_best.map(lambda is_best: _BEST_CELL_STYLE if is_best else "")
    st.dataframe(
        view.tables["cells"].style.apply(lambda _: cell_styles, axis=None), height="content"
    )
    with render_text_row(view.text["method"], "muted"):
        render_csv_download(view.tables["auc"], "auc")
    render_text(view.text["curve"])
    render_chart(view, "auc-by-labels")
