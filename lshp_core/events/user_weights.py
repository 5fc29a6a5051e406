"""Selection of the events that estimates use, so that no single user dominates one."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import BoolArray, IntArray
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.stats.contribution_bounds import compute_bound, compute_quotas, select_largest_counts
from lshp_core.text.rich_text import format_count


def mark_retained_events(log: EventLog, bound: float | None = None) -> BoolArray:
    """Return a mask of each user's earliest events, up to the user's quota under `bound`.

    `bound` defaults to that of `log`. For a partition, pass that of the full log.
    """
    return _mark_within_quotas(log.events_per_user, bound)


def mark_retained_subset(log: EventLog, events: IntArray) -> BoolArray:
    """Return a mask over the sorted `events`, such as one action's, under their own bound."""
    return _mark_within_quotas(np.unique(log.user_codes[events], return_counts=True)[1])


def select_retained_events(log: EventLog, bound: float | None = None) -> EventLog:
    """Return the log of `mark_retained_events`, which is `log` if no user exceeds the bound."""
    is_retained = mark_retained_events(log, bound)
    is_retained[0] |= not is_retained.any()  # a partition of only outliers must not become empty
    return log if is_retained.all() else log.select_events(is_retained)


def compute_event_bound[Value](
    partitions: Partitioned[Value], get_counts: Callable[[Value], IntArray]
) -> float:
    """Return the full log's bound, where `get_counts` gives a partition's events per user."""
    select_counts = partial(_select_largest_event_counts, get_counts=get_counts)
    return compute_bound(np.concatenate(partitions.gather(select_counts)))


def count_down_weighted_users(log: EventLog, is_retained: BoolArray | None = None) -> int:
    """Count the users with an event outside `is_retained`, by default `mark_retained_events`."""
    is_retained = mark_retained_events(log) if is_retained is None else is_retained
    return len(np.unique(log.user_codes[~is_retained]))


def describe_down_weighting(user_count: int) -> list[str]:
    """Return a sentence with a leading space to append to a view's text, or [] for 0 users."""
    if not user_count:
        return []
    return [
        f" The estimates give less weight to {format_count(user_count, 'user')} with far more "
        "activity than the others."
    ]


def _select_largest_event_counts[Value](
    partition: Value, get_counts: Callable[[Value], IntArray]
) -> IntArray:
    return select_largest_counts(get_counts(partition))


def _mark_within_quotas(counts: IntArray, bound: float | None = None) -> BoolArray:
    """Return a mask over consecutive runs of length `counts`, true for each run's quota."""
    quotas = compute_quotas(counts, compute_bound(counts) if bound is None else bound)
    run_lengths = np.column_stack([quotas, counts - quotas]).ravel()
    return np.repeat(np.tile([True, False], len(counts)), run_lengths)
