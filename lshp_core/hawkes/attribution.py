"""Attribution of a fit's events to causes, and selection of links and actions."""

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.link_tests import GOES_WITH, LEADS_TO, UNPROVEN, VERDICTS
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.text.rich_text import round_percentages

BASE, SAME_SESSION, HABIT = CAUSES = ("base", "same-session", "habit")
SESSION_CONTINUATION = "visit going on"
UNEXPLAINED = "unexplained"
# The causes, regrouped by their statistical evidence.
ACTIVITY_CATEGORIES = (LEADS_TO, GOES_WITH, SESSION_CONTINUATION, HABIT, UNEXPLAINED)
RANKINGS = ("events", "evidence")


def build_action_table(fit: Fit) -> pd.DataFrame:
    """Return one row per action, with its attributed events by cause and its weights."""
    base, links, habit = fit.attributed
    return pd.DataFrame(
        {
            "action": fit.actions,
            "events": fit.events_per_action,
            BASE: base,
            SAME_SESSION: links.sum(axis=0),
            HABIT: habit,
            "mu": fit.weights.base,
            "B": fit.weights.habit,
            "is_habit": fit.evidence.habits["is_habit"],
        }
    )


def compute_activity_split(fit: Fit, action: str | None = None) -> pd.DataFrame:
    """Return the events and share of each of `ACTIVITY_CATEGORIES`, for `action` or for all.

    A proven link or habit retains the fraction 1 − 1 / lift of its attributed events, which is the
    part that popularity does not explain.
    """
    (base, by_link, habit), (link_evidence, habits, _) = fit.attributed, fit.evidence
    is_selected = np.ones(len(base), np.bool_)
    if action is not None:
        is_selected = np.arange(len(base)) == get_action_codes(fit, [action])[0]
    session_events = by_link.data * np.repeat(is_selected, np.diff(by_link.indptr))

    def sum_excess_events(events: FloatArray, table: pd.DataFrame, is_proven: pd.Series) -> float:
        return float((events[is_proven] * (1 - 1 / table["lift"][is_proven])).sum())

    leads_to, goes_with = (
        sum_excess_events(session_events, link_evidence, link_evidence["verdict"] == verdict)
        for verdict in (LEADS_TO, GOES_WITH)
    )
    repeats = sum_excess_events(habit * is_selected, habits, habits["is_habit"])
    unexplained = (base + habit)[is_selected].sum() - repeats
    events = np.array(
        [leads_to, goes_with, session_events.sum() - leads_to - goes_with, repeats, unexplained]
    ).clip(0)
    shares = events / (events.sum() or 1)  # a user sample may have no event of `action`
    return pd.DataFrame(
        {
            "cause": ACTIVITY_CATEGORIES,
            "events": events,
            "share": shares,
            "percent": round_percentages(shares),
        }
    )


def build_link_table(
    fit: Fit,
    sources: list[str] | None = None,
    targets: list[str] | None = None,
    limit: int | None = None,
    verdict: str | None = None,
    by: str = "events",
) -> pd.DataFrame:
    """Return the links with verdicts, lifts and raw counts. docs/evidence.md lists the columns.

    `by="events"` ranks by attributed events, and `by="evidence"` by verdict and then by the
    evidence against popularity. If `fit` has intervals, `low` and `high` bound `per_occurrence`.
    """
    if by not in RANKINGS:
        raise InputError(f"by must be {' or '.join(map(repr, RANKINGS))}; got {by!r}.")
    attributed = fit.attributed.links.tocoo()
    link_evidence = fit.evidence.links
    link_mask = np.full(
        attributed.nnz, True if verdict is None else link_evidence["verdict"] == verdict
    )
    for names, codes in ((sources, attributed.row), (targets, attributed.col)):
        if names is not None:
            link_mask &= np.isin(codes, get_action_codes(fit, names))
    order = _rank_links(fit, link_mask, by)[:limit]
    source = attributed.row[order]
    target = attributed.col[order]
    events = attributed.data[order]
    link_evidence = link_evidence.iloc[order].reset_index(drop=True)
    table = pd.DataFrame(
        {
            "source": fit.actions[source],
            "target": fit.actions[target],
            "events": events,
            "per_occurrence": events / fit.events_per_action[source],
            "share_of_target": events / fit.events_per_action[target],
            "source_events": fit.events_per_action[source],
            "target_events": fit.events_per_action[target],
            "A": fit.weights.links.data[order],
        },
        copy=False,
    ).join(link_evidence.assign(verdict=pd.Index(VERDICTS)[link_evidence["verdict"].cat.codes]))
    if fit.intervals is not None:
        table["A_low"], table["A_high"] = fit.intervals[:, order]
        for bound in ("low", "high"):
            table[bound] = table[f"A_{bound}"] / table["A"] * table["per_occurrence"]
    return table


def count_verdicts(fit: Fit) -> dict[str, int]:
    return fit.evidence.links["verdict"].value_counts(sort=False).to_dict()


def select_leading_links(
    fit: Fit, sources: list[str] | None = None, targets: list[str] | None = None
) -> pd.DataFrame:
    """Return the "leads to" links between distinct actions, by evidence, for use in headlines."""
    table = build_link_table(fit, sources, targets, verdict=LEADS_TO, by="evidence")
    return table[table["source"] != table["target"]]


def _rank_links(fit: Fit, link_mask: BoolArray, by: str) -> IntArray:
    """Return the indices of the links in `link_mask`, in rank order."""
    indices = np.flatnonzero(link_mask)
    link_evidence = fit.evidence.links
    keys = [-fit.attributed.links.data[indices]]
    if by == "evidence":
        verdicts = link_evidence["verdict"].cat.codes.to_numpy()[indices]
        # The evidence of unproven links is noise, so it does not affect their rank.
        is_proven = verdicts != VERDICTS.index(UNPROVEN)
        keys += [-link_evidence["evidence"].to_numpy()[indices] * is_proven, verdicts]
    return indices[np.lexsort(keys)]


def get_event_counts(fit: Fit, actions: list[str]) -> pd.Series:
    return pd.Series(
        fit.events_per_action[get_action_codes(fit, actions)], pd.Index(actions, dtype=str)
    )


def list_link_actions(ranked_links: pd.DataFrame, n: int) -> list[str]:
    """Return the first `n` distinct sources and targets of `ranked_links`."""
    actions = ranked_links[["source", "target"]].head(50 * n).to_numpy().ravel()
    return pd.unique(actions)[:n].tolist()


def get_action_codes(fit: Fit, actions: list[str]) -> IntArray:
    codes = fit.actions.get_indexer(pd.Index(actions, dtype=str))
    if (codes < 0).any():
        raise InputError(f"The log has no action {actions[int(codes.argmin())]!r}.")
    return codes


def select_frequent_actions(fit: Fit, n: int | None = None) -> list[str]:
    return fit.actions[np.argsort(-fit.events_per_action, kind="stable")[:n]].tolist()


def select_linked_actions(fit: Fit, n: int) -> list[str]:
    """Return `n` actions: those of the strongest links by evidence, then the most frequent.

    Self-links are ignored.
    """
    links = fit.attributed.links.tocoo()
    strongest = _rank_links(fit, links.row != links.col, "evidence")
    endpoints = np.column_stack([links.row[strongest], links.col[strongest]]).ravel()
    candidates = np.append(endpoints, np.argsort(-fit.events_per_action, kind="stable"))
    return fit.actions[pd.unique(candidates)[:n]].tolist()


def select_adjacent_actions(fit: Fit, action: str, n: int) -> list[str]:
    """Return `action` and the actions linked to or from it, by evidence, up to `n` in total."""
    code = get_action_codes(fit, [action])[0]
    links = fit.attributed.links.tocoo()
    ranked = _rank_links(fit, (links.row == code) != (links.col == code), "evidence")
    adjacent = links.row[ranked] + links.col[ranked] - code
    return fit.actions[pd.unique(np.append(code, adjacent))[:n]].tolist()


def select_upstream_actions(fit: Fit, goal: str, n: int) -> list[str]:
    """Return `goal` and the actions that lead to most of its events, directly or transitively."""
    events = fit.attributed.links.copy()
    selected = [int(get_action_codes(fit, [goal])[0])]
    events.data *= (fit.evidence.links["verdict"] == LEADS_TO).to_numpy()
    attribution = np.zeros(len(fit.actions))
    weight = 1.0
    while len(selected) < n:
        share = events[:, selected[-1:]].toarray().ravel() / (
            fit.events_per_action[selected[-1]] or 1
        )
        attribution += weight * share
        attribution[selected] = 0
        if not (weight := attribution.max()):
            break
        selected.append(int(attribution.argmax()))
    return fit.actions[selected].tolist()


def order_by_linkage(fit: Fit, actions: list[str]) -> list[str]:
    """Order `actions` by hierarchical clustering, so that linked actions are adjacent.

    The order is oriented so that most attributed events go from earlier to later actions.
    """
    if len(actions) < 3:
        return actions
    codes = get_action_codes(fit, actions)
    events = sparse.csr_array(fit.attributed.links[:, codes])[codes, :].toarray()
    scale = np.sqrt(fit.events_per_action[codes])
    affinity = (events + events.T) / np.outer(scale, scale)
    distances = -np.log(affinity[np.triu_indices(len(codes), 1)] / 2 + 1e-6).clip(max=0)
    hierarchy = scipy.cluster.hierarchy
    order = hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
    ordered = events[np.ix_(order, order)]
    if np.tril(ordered).sum() > np.triu(ordered).sum():
        order = order[::-1]
    return [actions[index] for index in order]
