"""Views of the links between actions."""

import pandas as pd

from lshp_core.analysis import options, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.tasks import Task
from lshp_core.events.baskets import MAX_ITEMS, MAX_PAIRS, bought_together
from lshp_core.events.log_types import BASKETS
from lshp_core.events.user_weights import count_down_weighted_users, describe_down_weighting
from lshp_core.hawkes import attribution
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.link_tests import LEADS_TO, UNPROVEN
from lshp_core.plus.next_session_links import find_next_session_links
from lshp_core.text.rich_text import format_count
from lshp_core.views.common import finding_text, name_resolution
from lshp_core.views.fit.charts import plot_activity_split
from lshp_core.views.forecast.charts import plot_next_session_links
from lshp_core.views.influence.charts import plot_link_bars, plot_link_heatmap
from lshp_core.views.influence.network_charts import plot_network
from lshp_core.views.registry import FindingSource, Placement, register_resolver, register_view
from lshp_core.views.view import Finding, View, make_chart

MAX_WORKBOOK_LINKS = 100_000
_MAX_BARS = 10
_DEFAULT_PICKED_COUNT = 7


def build_item_pairs_task(analysis: Analysis) -> Task[pd.DataFrame]:
    return Task(bought_together, shared_tasks.build_events_task(analysis), label="Pairing items")


@register_view("influence.baskets", is_pinnable=False, workbook=Placement(110, "Bought together"))
def build_baskets_view(analysis: Analysis) -> View:
    """Return the item pairs that are bought together. The view is empty for a non-basket log."""
    view = View(title="What is bought together")
    if analysis.get_result(shared_tasks.build_events_task).kind == BASKETS:
        view.tables["bought-together"] = table = analysis.get_result(build_item_pairs_task)
        for n_baskets in table["all_baskets"].head(1):
            view.text["method"] = [
                f"Of {n_baskets:,} baskets. Lift is how many times likelier the second is in a "
                f"basket with the first than in any. Up to {MAX_PAIRS:,} pairs that beat shuffled "
                f"baskets, among the {MAX_ITEMS:,} commonest items; the clearest first."
            ]
    return view


def resolve_picked_actions(analysis: Analysis) -> list[str]:
    picked = analysis.recipe.influence.picked
    return (
        attribution.select_linked_actions(
            analysis.get_result(shared_tasks.build_fit_task), _DEFAULT_PICKED_COUNT
        )
        if picked is None
        else list(
            dict.fromkeys(
                name_resolution.map_action_to_group(analysis, action) for action in picked
            )
        )
    )


def _build_findings(analysis: Analysis) -> list[Finding]:
    item_pairs = (
        analysis.get_result(build_item_pairs_task)
        if analysis.get_result(shared_tasks.build_events_task).kind == BASKETS
        else None
    )
    return finding_text.build_fit_findings(
        analysis.get_result(shared_tasks.build_fit_task), item_pairs
    )


@register_view(
    "influence.chosen_links",
    options=("influence",),
    report=Placement(60, "What leads to what"),
    findings=FindingSource(40, _build_findings),
    code_columns=("verdict",),
)
def build_selected_links_view(analysis: Analysis) -> View:
    """Return the links among the actions that the recipe selects (the paper's Fig. 1)."""
    fit = analysis.get_result(shared_tasks.build_fit_task)
    influence_options = analysis.recipe.influence
    if influence_options.selection == options.PICKED:
        actions = [action for action in resolve_picked_actions(analysis) if action in fit.actions]
    elif influence_options.selection == options.AROUND:
        focus = name_resolution.validate_action(
            analysis, name_resolution.resolve_focus_action(analysis)
        )
        actions = attribution.select_adjacent_actions(fit, focus, influence_options.n_actions)
    elif influence_options.selection == options.FREQUENT:
        actions = attribution.select_frequent_actions(fit, influence_options.n_actions)
    else:
        actions = attribution.select_linked_actions(fit, influence_options.n_actions)
    actions = (
        attribution.order_by_linkage(fit, actions) if influence_options.groups_related else actions
    )
    links = _filter_links(
        attribution.build_link_table(fit, actions, actions, by="evidence"), influence_options
    )
    return build_link_charts_view(
        fit, links, actions, influence_options.unit, height=200 + 20 * min(len(actions), 40)
    )


def build_link_charts_view(
    fit: Fit,
    links: pd.DataFrame,
    actions: list[str],
    unit: str = "per_occurrence",
    label_width: int = 40,
    *,
    height: int,
) -> View:
    """Return `links` as a heatmap, and as a network if any link joins two distinct actions."""
    empty_message = (
        "The fit has no links at these settings. Hide fewer weak links, or allow longer pauses "
        "in a session."
    )
    verdicts = finding_text.describe_verdicts(fit) if fit.weights.links.nnz else empty_message
    view = View(title="What leads to what", text={"verdicts": [verdicts]})
    if actions:
        view.text["how"] = [
            f"{len(actions):,} of {format_count(len(fit.actions), 'action')}. Read along a row: "
            "the stronger the colour, the more of the column's action the model puts after that "
            "row's, in the same session. No link is proof of cause."
        ]
        view.charts["heatmap"] = make_chart(plot_link_heatmap, links, actions, unit, label_width)
    if (links["source"] != links["target"]).any():
        view.charts["network"] = make_chart(
            plot_network, links, attribution.get_event_counts(fit, actions), height
        )
    return view


@register_view("influence.one_action", options=("influence",), code_columns=("cause", "verdict"))
def build_action_view(analysis: Analysis) -> View:
    focus = name_resolution.validate_action(
        analysis, name_resolution.resolve_focus_action(analysis)
    )
    fit = analysis.get_result(shared_tasks.build_fit_task)
    view = View(title="One action")
    view.text["split"] = finding_text.describe_activity_split(fit, focus)
    split = attribution.compute_activity_split(fit, focus).assign(action=focus)
    view.charts["action-split"] = make_chart(plot_activity_split, split)
    for other_end, links, empty_message in (
        (
            "source",
            attribution.build_link_table(fit, targets=[focus], by="evidence"),
            "No action is shown to lead to it.",
        ),
        (
            "target",
            attribution.build_link_table(fit, sources=[focus], by="evidence"),
            "It is not shown to lead to anything.",
        ),
    ):
        if not (links["verdict"] == LEADS_TO).any():
            view.text[f"{other_end}s"] = [empty_message]
        if len(links):
            view.charts[f"{other_end}s"] = make_chart(
                plot_link_bars, links.head(_MAX_BARS), other_end
            )._replace(data=links)
    return view


@register_view("influence.earlier_visits", options=("influence",))
def build_previous_session_view(analysis: Analysis) -> View:
    focus = name_resolution.validate_action(
        analysis, name_resolution.resolve_focus_action(analysis)
    )
    links = analysis.get_result(_build_next_session_links_task)
    view = View(title="What comes one session earlier")
    if not len(links):
        view.text["reading"] = ["No action is shown to come a session before it unusually often."]
        return view
    view.text["reading"] = [
        "Of all sessions that held that action and not this one, including those after which the "
        "user has not come back."
    ]
    bars = make_chart(plot_next_session_links, links.head(_MAX_BARS))
    view.charts["later-visits"] = bars._replace(data=links.assign(target=focus))
    return view


def build_all_links_view(
    analysis: Analysis, max_links: int | None = None, verdict: str | None = None
) -> View:
    """Return links sorted by verdict and evidence, with intervals if `recipe.intervals` is set."""
    view = View(title="All links")
    fit = analysis.get_result(shared_tasks.build_fit_task)
    if analysis.recipe.intervals:
        with view.suppress_part_errors():
            fit = analysis.get_result(
                shared_tasks.build_fit_with_intervals_task, in_background=True
            )
    view.text["verdicts"] = [
        finding_text.describe_verdicts(fit),
        *describe_down_weighting(count_down_weighted_users(fit.events)),
    ]
    view.tables["links"] = attribution.build_link_table(
        fit, limit=max_links, verdict=verdict, by="evidence"
    )
    return view


@register_view("influence.found_links", is_pinnable=False)
def build_filtered_links_view(analysis: Analysis) -> View:
    """Return the links that pass the recipe's filters and match its search text."""
    view = build_all_links_view(analysis)
    influence_options = analysis.recipe.influence
    links = _filter_links(view.tables["links"], influence_options)
    if influence_options.search:
        matches_source, matches_target = (
            links[column].str.contains(influence_options.search, case=False, regex=False)
            for column in ("source", "target")
        )
        links = links[matches_source | matches_target]
    view.tables["links"] = links
    return view


@register_view("influence.all_links", is_pinnable=False, workbook=Placement(30, "Links"))
def build_workbook_links_view(analysis: Analysis) -> View:
    view = build_all_links_view(analysis, max_links=MAX_WORKBOOK_LINKS)
    if (
        link_count := analysis.get_result(shared_tasks.build_fit_task).weights.links.nnz
    ) > MAX_WORKBOOK_LINKS:
        view.notes["Links"] = (
            f"The {MAX_WORKBOOK_LINKS:,} of {link_count:,} with the clearest evidence."
        )
    return view


def build_leading_links_view(analysis: Analysis, max_links: int) -> View:
    """Return the top `max_links` "leads to" links between distinct actions, for headlines."""
    view = build_all_links_view(analysis, verdict=LEADS_TO)
    links = view.tables["links"]
    links = links[links["source"] != links["target"]].head(max_links)
    return View(
        title="The clearest links that lead somewhere", tables={"links": links}, lacks=view.lacks
    )


@register_view("influence.all_actions", is_pinnable=False, workbook=Placement(40, "Actions"))
def build_all_actions_view(analysis: Analysis) -> View:
    return View(
        title="All actions",
        tables={
            "actions": attribution.build_action_table(
                analysis.get_result(shared_tasks.build_fit_task)
            )
        },
    )


def _build_next_session_links_task(analysis: Analysis) -> Task[pd.DataFrame]:
    return Task(
        find_next_session_links,
        shared_tasks.build_events_task(analysis),
        name_resolution.resolve_focus_action(analysis),
        label="Counting sessions",
    )


def _filter_links(links: pd.DataFrame, influence_options: options.InfluenceOptions) -> pd.DataFrame:
    is_hidden = influence_options.hides_unproven & (links["verdict"] == UNPROVEN)
    return links[
        ~is_hidden & (influence_options.shows_repeats | (links["source"] != links["target"]))
    ]


@register_resolver("influence")
def _resolve_options(analysis: Analysis) -> dict[str, object]:
    is_picked = analysis.recipe.influence.selection == options.PICKED
    return {
        "action": name_resolution.resolve_focus_action(analysis),
        "picked": resolve_picked_actions(analysis) if is_picked else None,
    }
