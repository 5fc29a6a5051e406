"""Optional cleaning of a log: renaming actions and filtering events."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lshp_core.events.column_ops import EncodedColumn
from lshp_core.events.sessionization import SortedEvents, mark_session_starts, mark_user_starts
from lshp_core.runtime.jit import BoolArray, IntArray

RARE_ACTION_NAME = "(rare actions)"
PAPER_MIN_EVENTS_PER_ACTION = 5
PAPER_MIN_EVENTS_PER_USER = 5
PAPER_MIN_SESSIONS_PER_USER = 2

_ID_SEGMENT = (
    r"/(?:\d+|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{16,})(/|$|\.[a-z]+$)"
)


def normalize_urls(actions: pd.Index) -> pd.Index:
    """Normalize /product/123?ref=mail to /product/{id}. Names that are not URLs are unchanged."""
    cleaned = actions.str.replace(r"\?.*|#(?:[^/].*)?$", "", regex=True)
    for _ in range(2):  # adjacent ids share a slash, so one pass replaces only alternate ids
        cleaned = cleaned.str.replace(_ID_SEGMENT, r"/{id}\1", regex=True)
    cleaned = cleaned.str.replace(r"([^/\s])/$", r"\1", regex=True)
    is_url = actions.str.contains(r"(?:^|\s)(?:/|https?://|[\w-]+(?:\.[\w-]+)+/)|^\S+\?\S+=")
    return pd.Index(cleaned.where(is_url, actions), dtype=str)


def match_patterns(names: pd.Index, patterns: Sequence[str]) -> BoolArray:
    """Return a mask of the `names` that match any of `patterns`, where * is a wildcard."""
    matched = np.asarray(names.isin(patterns))
    for pattern in set(patterns).difference(names[matched]):
        if "*" in pattern:
            expression = "(?s)" + ".*".join(map(re.escape, pattern.split("*")))
            matched = matched | np.asarray(names.str.fullmatch(expression))
    return matched


def resolve_spelling(values: Sequence[str], names: pd.Index) -> list[str]:
    """Replace each value that is not in `names` with any that differ in case or in a final "/"."""
    resolved = []
    for value in values:
        if value in names:
            resolved.append(value)
            continue
        keys = names.str.lower().str.removesuffix("/")
        resolved += names[keys == value.lower().removesuffix("/")].tolist() or [value]
    return resolved


def find_unmatched_patterns(name_lists: Sequence[pd.Index], patterns: Sequence[str]) -> list[str]:
    """Return the `patterns` that match no name in any of `name_lists`."""
    return [
        pattern
        for pattern in patterns
        if not any(
            pattern in names or match_patterns(names, [pattern]).any() for names in name_lists
        )
    ]


def apply_merges(
    raw_names: pd.Index, cleaned_names: pd.Index, merges: Mapping[str, str]
) -> pd.Index:
    """Apply `merges` to `cleaned_names`. A pattern may match the raw or the cleaned name."""
    names = cleaned_names
    for pattern, name in reversed(list(merges.items())):  # the first pattern takes precedence
        names = names.where(
            ~(match_patterns(raw_names, [pattern]) | match_patterns(cleaned_names, [pattern])),
            name.strip(),
        )
    return names


def fold_rare_actions(actions: EncodedColumn, rows: IntArray, min_events: int) -> EncodedColumn:
    """Rename actions with fewer than `min_events` events in `rows` to RARE_ACTION_NAME."""
    counts = np.bincount(actions.codes[rows], minlength=len(actions.names))
    return actions.with_names(actions.names.where(counts >= min_events, RARE_ACTION_NAME))


def mark_duplicates(actions: IntArray, times: IntArray, is_user_start: BoolArray) -> BoolArray:
    """Mark events equal to their predecessor. They must be sorted by user, time and action."""
    return np.append(False, (np.diff(times) == 0) & (np.diff(actions) == 0)) & ~is_user_start


def filter_events(events: SortedEvents, mask: BoolArray) -> SortedEvents:
    offsets = np.append(0, np.cumsum(mask))[events.user_offsets]
    return SortedEvents(offsets, events.times[mask], events.rows[mask])


def drop_duplicate_events(events: SortedEvents, actions: IntArray) -> SortedEvents:
    return filter_events(
        events, ~mark_duplicates(actions[events.rows], events.times, mark_user_starts(events))
    )


def apply_paper_filter(
    events: SortedEvents, actions: IntArray, gap: int, sessions: IntArray | None
) -> SortedEvents:
    """Drop rare actions and low-activity users alternately, until neither remains."""
    while len(events.rows):
        codes = actions[events.rows]
        events_per_user = np.diff(events.user_offsets)
        mask = (np.bincount(codes) >= PAPER_MIN_EVENTS_PER_ACTION)[codes]
        if mask.all():
            cumulative_sessions = np.append(
                0, np.cumsum(mark_session_starts(events, gap, sessions))
            )
            n_sessions = np.diff(cumulative_sessions[events.user_offsets])
            mask = np.repeat(
                (events_per_user >= PAPER_MIN_EVENTS_PER_USER)
                & (n_sessions >= PAPER_MIN_SESSIONS_PER_USER),
                events_per_user,
            )
            if mask.all():
                break
        events = filter_events(events, mask)
    return events
