"""Per-event attribution: each term's share of the event's rate (the paper's Fig. 2)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.attribution import BASE, CAUSES, HABIT, SAME_SESSION
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.link_tests import GOES_WITH, LEADS_TO, UNPROVEN
from lshp_core.hawkes.parameters import Parameters, compute_link_keys, compute_rates
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.text.rich_text import Name, Sentence, join_sentences, round_percentages

_VERDICT_PHRASES = {LEADS_TO: "leads to it", GOES_WITH: "goes with it"}
_SOURCELESS_PHRASES = {
    (SAME_SESSION, UNPROVEN): "the session going on",
    (HABIT, HABIT): "habit from earlier sessions",
    (HABIT, UNPROVEN): "a repeat that may be chance",
    (BASE, ""): "nothing that it can name",
}


def explain_events(
    fit: Fit, log: EventLog, user: object, events: slice = slice(None)
) -> pd.DataFrame:
    """Return one row per event of `user` and cause. Unseen actions are attributed to base.

    `verdict` holds the link's verdict, or "habit" or "unproven" for a repeat.
    """
    user_log = log.select_users(np.array([log.get_user_code(user)]))
    event_mask = np.zeros(len(user_log), np.bool_)
    event_mask[events] = True
    rows, layout = fit.build_design_matrix(user_log, event_mask)
    terms = np.empty(len(rows.counts))
    rates = compute_rates(rows, fit.align_weights(log), terms)
    rates.base[rates.base == 0] = 1.0

    event_of_row = layout.get_row_events()
    row_indices = np.arange(len(event_of_row))
    row_of_entry = rows.get_entry_rows()
    causes = pd.concat(
        pd.DataFrame(
            {
                "event": event_of_row[row],
                "cause": cause,
                "source": pd.array(source, dtype="str"),
                "share": term / rates.total[row],
            }
        )[term > 0]
        for cause, row, source, term in (
            (BASE, row_indices, [None] * len(row_indices), rates.base),
            (SAME_SESSION, row_of_entry, log.actions[rows.sources], terms),
            (HABIT, row_indices, log.actions[user_log.action_codes[event_of_row]], rates.habit),
        )
    )
    table = user_log.join_causes(causes)
    return table.assign(verdict=_get_verdicts(fit, table))


def _get_verdicts(fit: Fit, causes: pd.DataFrame) -> pd.Series:
    source, target = (fit.actions.get_indexer(causes[column]) for column in ("source", "action"))
    is_link, is_repeat = ((causes["cause"] == cause).to_numpy() for cause in (SAME_SESSION, HABIT))
    keys = (target * len(fit.actions) + source)[is_link]
    links, habits, _ = fit.evidence
    verdicts = np.full(len(causes), None)
    verdicts[is_link] = links["verdict"].iloc[
        np.searchsorted(compute_link_keys(fit.weights.links), keys)
    ]
    verdicts[is_repeat] = np.where(habits["is_habit"].iloc[target[is_repeat]], HABIT, UNPROVEN)
    return pd.Series(verdicts, dtype="str")


def compute_user_shares(
    fit: Fit, log: EventLog, progress: Progress = ignore_progress
) -> pd.DataFrame:
    weights = fit.align_weights(log)
    tables = [_compute_chunk_shares(fit, weights, chunk) for chunk in _iter_chunks(log, progress)]
    return pd.concat(tables, ignore_index=True)


def _compute_chunk_shares(fit: Fit, weights: Parameters, log: EventLog) -> pd.DataFrame:
    rows, (_, row_of_event) = fit.build_design_matrix(log)
    rates = compute_rates(rows, weights)
    rates.base[rates.base == 0] = 1.0
    total = rates.total
    starts = log.user_offsets[:-1]
    shares = {
        cause: np.add.reduceat((rate / total)[row_of_event], starts) / log.events_per_user
        for cause, rate in zip(CAUSES, rates, strict=True)
    }
    counts = {"user": log.users, "events": log.events_per_user, "sessions": log.sessions_per_user}
    return pd.DataFrame(counts | shares)


def select_example_users(shares: pd.DataFrame) -> dict[str, str]:
    """Return example user ids by selection reason. `shares` is from `compute_user_shares`."""
    readable = shares[shares["events"].between(15, 50) & (shares["sessions"] > 1)]
    candidates = readable if len(readable) else shares
    scores = {
        "A bit of everything": candidates[list(CAUSES)].min(axis=1),
        "Long sessions": candidates[SAME_SESSION],
        "Many repeats": candidates[HABIT],
        "Least explained": candidates[BASE],
        "Most active": shares["events"],
    }
    examples: dict[str, str] = {}
    for reason, score in scores.items():
        user = str(shares["user"][score.idxmax()])
        if user not in examples.values() and score.max() > 0:
            examples[reason] = user
    return examples


def _iter_chunks(log: EventLog, progress: Progress) -> Iterator[EventLog]:
    n_processed = 0
    for chunk in log.iter_chunks():
        progress(n_processed / len(log), "Explaining each event")
        n_processed += len(chunk)
        yield chunk


def describe_event(causes: pd.DataFrame) -> Sentence:
    """Summarise one event's rows of an LSHP or LSHP+ explanation."""
    event = causes.iloc[0]
    prefix: Sentence = [
        Name(event["action"]),
        f", on {event['time'].day} {event['time']:%B %Y at %H:%M}: ",
    ]
    if event["cause"] == BASE and event["share"] > 0.995:
        return [
            *prefix,
            "the model has no explanation. It looks only at earlier actions of the same session, "
            "and at the same action in earlier sessions.",
        ]
    reasons = pd.Series([tuple(_describe_cause(row)) for _, row in causes.iterrows()], causes.index)
    shares = causes["share"].groupby(reasons, sort=False).sum().nlargest(4)
    top_shares = shares[shares >= 0.005]
    *percents, remainder = round_percentages([*top_shares, 1 - top_shares.sum()])
    parts: list[Sentence] = [
        [f"{percent}% to ", *reason]
        for reason, percent in zip(top_shares.index, percents, strict=True)
    ]
    if remainder:
        parts.append([f"{remainder}% to smaller causes"])
    return [*prefix, "the model gives ", *join_sentences(parts), "."]


def _describe_cause(cause: pd.Series) -> Sentence:
    if "verdict" not in cause:  # an LSHP+ cause, which is already a text label
        has_source = isinstance(cause["source"], str)
        source_name: Sentence = [" ", Name(cause["source"])] if has_source else []
        return [f"“{cause['cause']}", *source_name, "”"]
    if cause["verdict"] in _VERDICT_PHRASES:
        return [Name(cause["source"]), f" (which {_VERDICT_PHRASES[cause['verdict']]})"]
    return [_SOURCELESS_PHRASES[cause["cause"], "" if cause["cause"] == BASE else cause["verdict"]]]
