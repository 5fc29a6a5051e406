"""The Overview's views: the top findings, the strongest links and the goal's sources."""

from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.executor import ResultPendingError
from lshp_core.hawkes import attribution
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import Name, Sentence, as_text, format_count
from lshp_core.views.common import finding_text, name_resolution
from lshp_core.views.goal import goal_selection
from lshp_core.views.influence import influence_views
from lshp_core.views.influence.charts import plot_link_bars
from lshp_core.views.influence.network_charts import plot_network
from lshp_core.views.registry import Placement, list_views, register_view
from lshp_core.views.view import Finding, View, make_chart

_MAX_ACTIONS = 12
_MAX_SOURCES = 6
_MAX_PATH_ACTIONS = 8
MAX_FINDINGS = 5
_FAST_FINDING_COUNT = 3


@dataclass(kw_only=True)
class FindingsView(View):
    findings: list[Finding]
    n_pending: int = 0  # the number of positions reserved for slow findings


@register_view(
    "overview.findings",
    is_pinnable=False,
    workbook=Placement(10, "Findings"),
    code_columns=("from", "measure"),
)
def findings(analysis: Analysis) -> FindingsView:
    """Return the findings with the highest impact.

    Fast sources fill the first positions, so that these do not move when slow sources finish.
    """
    log = analysis.get_result(shared_tasks.build_events_task)
    segment = analysis.recipe.applied_segment
    view = FindingsView(title="Findings", findings=[])
    segment_phrase: Sentence = [", in the segment ", Name(segment.name), ","] if segment else []
    view.text["totals"] = [
        "The sample of " if log.origin and log.origin.is_sample else "",
        Name(analysis.title),
        *segment_phrase,
        f" holds {format_count(len(log), 'event')} of {format_count(len(log.actions), 'action')}, "
        f"by {format_count(len(log.users), 'user')} in {format_count(log.n_sessions, 'session')}.",
    ]

    sources = [spec.findings for spec in list_views() if spec.findings]
    sources.sort(key=lambda source: source.order)

    def collect_findings(is_slow: bool) -> list[Finding]:
        """Collect from the slow or the fast sources, skipping any that raises `InputError`."""
        collected = []
        for source in sources:
            if source.is_slow == is_slow:
                with view.suppress_part_errors(), suppress(InputError):
                    collected += source.build(analysis)
        return collected

    fast = _sort_by_impact(collect_findings(is_slow=False))
    remaining = _sort_by_impact([*collect_findings(is_slow=True), *fast[_FAST_FINDING_COUNT:]])
    if any(
        isinstance(error, ResultPendingError) and not error.is_cancelled for error in view.lacks
    ):
        remaining = []
        view.n_pending = MAX_FINDINGS - _FAST_FINDING_COUNT
    view.findings = [*fast[:_FAST_FINDING_COUNT], *remaining][:MAX_FINDINGS]
    rows = [(finding.heading, as_text(finding.sentence)) for finding in view.findings]
    view.tables["findings"] = pd.DataFrame(rows, columns=["finding", "text"])
    return view


def _sort_by_impact(candidates: list[Finding]) -> list[Finding]:
    return sorted(candidates, key=lambda finding: -finding.impact)


@register_view("overview.clearest_links", options=("goal",), code_columns=("verdict",))
def build_top_links_view(analysis: Analysis) -> View:
    fit = analysis.get_result(shared_tasks.build_fit_task)
    actions = attribution.order_by_linkage(
        fit, attribution.select_linked_actions(fit, _MAX_ACTIONS)
    )
    links = attribution.build_link_table(fit, actions, actions, by="evidence")
    return influence_views.build_link_charts_view(fit, links, actions, label_width=26, height=480)


@register_view(
    "overview.ways_to_goal",
    options=("goal",),
    report=Placement(50, "The goal", goal_selection.has_action_goal),
    code_columns=("verdict",),
)
def build_goal_sources_view(analysis: Analysis) -> View:
    """Return the actions that lead to the goal. The view is empty for a non-action goal."""
    view = View(title="What leads to the goal")
    action = goal_selection.get_main_action(analysis)
    if action is None:
        return view
    fit = analysis.get_result(shared_tasks.build_fit_task)
    view.text["goal"] = finding_text.describe_goal_sources(
        fit, name_resolution.validate_action(analysis, action)
    )
    if len(sources := attribution.build_link_table(fit, targets=[action], by="evidence")):
        view.charts["goal-sources"] = make_chart(
            plot_link_bars, sources.head(_MAX_SOURCES), "source"
        )._replace(data=sources)
    if len(path := attribution.select_upstream_actions(fit, action, _MAX_PATH_ACTIONS)) > 1:
        steps = attribution.select_leading_links(fit, path, path)
        view.charts["goal-network"] = make_chart(
            plot_network, steps, attribution.get_event_counts(fit, path), 380
        )
    return view
