"""Findings about a fit, limited to claims that a shuffled log would not produce."""

from typing import Any

import pandas as pd
import scipy

from lshp_core.analysis.options import AROUND
from lshp_core.events.transitions import is_at_session_start, is_immediately_after
from lshp_core.hawkes import attribution
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.link_tests import GOES_WITH
from lshp_core.stats.multiple_testing import GLOBAL_NULL_ALPHA
from lshp_core.text.rich_text import (
    Bold,
    Name,
    Sentence,
    format_count,
    format_percent,
    join_sentences,
)
from lshp_core.views.common.finding_charts import plot_contrast
from lshp_core.views.view import Chart, Finding, make_chart

# The share of an action's events that a predecessor must immediately precede to be reported.
_MIN_PREDECESSOR_SHARE = 0.1
_DESCRIPTIVE_IMPACT = 0.4  # the impact of a pattern that holds for all users


def build_fit_findings(fit: Fit, item_pairs: pd.DataFrame | None = None) -> list[Finding]:
    """Return the basket, link and habit findings of `fit`.

    `item_pairs` is the result of `bought_together` for a basket log, and otherwise None.
    """
    findings = [
        *([] if item_pairs is None else [_build_basket_finding(item_pairs)]),
        *_build_link_findings(fit),
    ]
    if fit.events.n_sessions > len(fit.events.users):  # otherwise no user has a second session
        findings.append(_build_habit_finding(fit))
    return [
        finding._replace(sentence=[*finding.sentence, *_describe_sampling(fit)])
        for finding in findings
    ]


def make_contrast_chart(shares: dict[str, float]) -> Chart:
    """Return a bar chart of `shares`: first the finding's share, then its baselines."""
    return make_chart(
        plot_contrast, pd.DataFrame({"of": list(shares), "share": list(shares.values())})
    )


def describe_verdicts(fit: Fit) -> str:
    """Describe the number of links with each verdict."""
    n_leads_to, n_goes_with, n_unproven = attribution.count_verdicts(fit).values()
    return (
        f"The fit has {format_count(n_leads_to + n_goes_with + n_unproven, 'link')}. Leads to "
        f"(the order matters): {n_leads_to:,}. Goes with (together more than popularity "
        f"explains): {n_goes_with:,}. Unproven (a shuffled log could give them): "
        f"{n_unproven:,}.{''.join(_describe_sampling(fit))}"
    )


def describe_activity_split(fit: Fit, action: str | None = None) -> Sentence:
    """Describe the causes that the model attributes all events to, or those of `action`."""
    split = attribution.compute_activity_split(fit, action)
    leads_to, goes_with, continuation, habit, unexplained = (
        Bold(f"{percent}%") for percent in split["percent"]
    )
    subject: Sentence = [] if action is None else [" of ", Name(action)]
    return [
        f"Of the {format_count(split['events'].sum(), 'event')}",
        *subject,
        ", the model puts ",
        leads_to,
        " down to an earlier action that leads there, ",
        goes_with,
        " to one that goes with them, and ",
        habit,
        " to habit. Another ",
        continuation,
        " is only the session going on, and it has no explanation for ",
        unexplained,
        ".",
    ]


def describe_goal_sources(fit: Fit, goal: str) -> Sentence:
    """Describe the actions that lead to `goal`, and how users reach the strongest of them."""
    sources = attribution.select_leading_links(fit, targets=[goal]).head(3)
    if not len(sources):
        return [
            "No other action is shown to lead to ",
            Name(goal),
            " within a session.",
            *_describe_session_entry(fit, goal),
            *_describe_sampling(fit),
        ]
    strongest, *others = sources.itertuples()
    sentence = _describe_link(strongest)
    if others:
        other_names = join_sentences([[Name(link.source)] for link in others])
        sentence += [" So do " if len(others) > 1 else " So does ", *other_names, "."]
    upstream = _describe_session_entry(fit, strongest.source) or _describe_predecessor(
        fit, strongest.source, goal
    )
    return [*sentence, *upstream, *_describe_sampling(fit)]


def _describe_link(link: Any) -> Sentence:
    return [
        Name(link.source),
        f" {link.verdict} ",
        Name(link.target),
        f", which came next {format_count(link.next_count, 'time')} out of {link.next_out_of:,} "
        f"({format_percent(link.next_rate)}), against {format_percent(link.usual_rate)} after "
        f"anything else, and for {link.next_users:,} of the "
        f"{format_count(link.source_users, 'user')} who did the first.",
    ]


def _describe_session_entry(fit: Fit, action: str) -> Sentence:
    """Describe `action` as an entry point, or return an empty sentence if it is not one.

    Over half of its events must start a session, at a significantly higher rate than other
    actions' events (one-sided binomial test with a Bonferroni correction).
    """
    log = fit.events
    is_action = log.action_codes == log.actions.get_loc(action)
    is_session_start = is_at_session_start(log)
    n_events = int(is_action.sum())
    n_starts = int(is_session_start[is_action].sum())
    if n_starts * 2 <= n_events or n_events == len(log):
        return []
    baseline_rate = is_session_start[~is_action].mean()
    if (
        scipy.stats.binom.sf(n_starts - 1, n_events, baseline_rate) * len(log.actions)
        > GLOBAL_NULL_ALPHA
    ):
        return []
    return [
        " Sessions start at ",
        Name(action),
        f": {format_percent(n_starts / n_events)} of its {format_count(n_events, 'event')} open "
        f"one, against {format_percent(baseline_rate)} of other events.",
    ]


def _describe_predecessor(fit: Fit, action: str, goal: str) -> Sentence:
    log = fit.events
    is_action = log.action_codes == log.actions.get_loc(action)
    for source in attribution.select_leading_links(fit, targets=[action])["source"].head(3):
        share = is_immediately_after(log, log.actions.get_loc(source))[is_action].mean()
        if source != goal and share >= _MIN_PREDECESSOR_SHARE:
            return [
                " One step earlier, ",
                Name(source),
                " comes right before ",
                Name(action),
                f" in {format_percent(share)} of its {format_count(is_action.sum(), 'event')}.",
            ]
    return []


def _build_link_findings(fit: Fit) -> list[Finding]:
    links = attribution.select_leading_links(fit)
    if not len(links):
        empty_message = "No action is shown to lead to another within a session."
        return [Finding("What leads to what", [empty_message]), *_build_cooccurrence_findings(fit)]
    # The second link shares no action with the first, so that it is not redundant.
    endpoints = links.iloc[0][["source", "target"]]
    others = links[~links["source"].isin(endpoints) & ~links["target"].isin(endpoints)]
    return [
        _build_link_finding(heading, link, fit, weight)
        for heading, ranked, weight in (
            ("The strongest link", links, 1),
            ("Another strong link", others, 0.2),
        )
        for link in ranked.head(1).itertuples()
    ]


def _build_link_finding(heading: str, link: Any, fit: Fit, weight: float) -> Finding:
    shares = {"After the first": link.next_rate, "After anything else": link.usual_rate}
    impact = _DESCRIPTIVE_IMPACT * weight * link.next_users / len(fit.events.users)
    return Finding(
        heading,
        _describe_link(link),
        impact,
        make_contrast_chart(shares),
        recipe_changes=_build_focus_changes(link.target),
    )


def _build_focus_changes(action: str) -> dict[str, Any]:
    return {"influence": {"action": action, "selection": AROUND}}


def _build_cooccurrence_findings(fit: Fit) -> list[Finding]:
    links = attribution.build_link_table(fit, verdict=GOES_WITH, by="evidence")
    return [
        _build_link_finding("Seen together, in either order", link, fit, 0.3)
        for link in links.query("source != target and next_rate > usual_rate").head(1).itertuples()
    ]


def _build_basket_finding(item_pairs: pd.DataFrame) -> Finding:
    for pair in item_pairs.head(1).itertuples():
        rate = pair.baskets / pair.first_baskets
        baseline_rate = pair.second_baskets / pair.all_baskets
        sentence: Sentence = [
            f"Of the {format_count(pair.first_baskets, 'basket')} with ",
            Name(pair.first),
            f", {pair.baskets:,} ({format_percent(rate)}) also hold ",
            Name(pair.second),
            f", against {format_percent(baseline_rate)} of all {pair.all_baskets:,}: a lift of "
            f"{pair.lift:,.1f}.",
        ]
        return Finding(
            "Bought together",
            sentence,
            _DESCRIPTIVE_IMPACT * rate,
            make_contrast_chart({"Baskets with the first": rate, "All baskets": baseline_rate}),
        )
    return Finding(
        "Bought together",
        ["No two items are shown to share baskets more than their popularity explains."],
    )


def _build_habit_finding(fit: Fit) -> Finding:
    habits = fit.evidence.habits.query("is_habit")
    if not len(habits):
        return Finding(
            "Habits",
            ["No action is shown to be repeated in later sessions more than popularity explains."],
        )
    code = habits["evidence"].idxmax()
    users, repeats, later_events = habits.loc[code, ["users", "repeats", "later_events"]]
    rate = repeats / later_events
    baseline_rate = fit.events.events_per_action[code] / len(fit.events)
    sentence: Sentence = [
        f"The {format_count(users, 'user')} who did ",
        Name(fit.actions[code]),
        f" and returned spent {format_percent(rate)} of their "
        f"{format_count(later_events, 'event')} in later sessions on it, though it is "
        f"{format_percent(baseline_rate)} of all events.",
    ]
    impact = _DESCRIPTIVE_IMPACT * users / len(fit.events.users) / 2
    return Finding(
        "The clearest habit",
        sentence,
        impact,
        make_contrast_chart({"Their later events": rate, "All events": baseline_rate}),
        recipe_changes=_build_focus_changes(fit.actions[code]),
    )


def _describe_sampling(fit: Fit) -> list[str]:
    note = f" This is from a random {format_count(len(fit.events.users), 'user')}."
    return [] if fit.has_full_evidence else [note]
