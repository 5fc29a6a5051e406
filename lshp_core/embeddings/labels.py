"""Binary user labels, derived from attributes or from later actions."""

import numpy as np
import pandas as pd

from lshp_core.embeddings.settings import DEFAULT_CUTOFF_EVENTS
from lshp_core.events.attributes import bin_at_median, format_condition, parse_booleans
from lshp_core.events.event_log import EventLog
from lshp_core.runtime.errors import InputError

MAX_LABEL_VALUES = 6


def binary_labels(attributes: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Convert user attributes to binary labels.

    Args:
        attributes: A table indexed by user, such as `attributes(log)[0]`.
        columns: The attributes to convert.

    Returns:
        One nullable boolean column per two-valued attribute, and one per frequent value of others.
    """
    labels = {}
    for name in columns:
        if name not in attributes:
            available = ", ".join(attributes.columns) or "none: give a file of labels"
            raise InputError(f"There is no label {name!r}. The labels are {available}.", "labels")
        values = bin_at_median(attributes[name]).astype("str")
        if (booleans := parse_booleans(values)) is not None:
            labels[name] = booleans
            continue
        values_by_frequency = values.value_counts().index
        for value in (
            (
                [candidate for candidate in values_by_frequency if candidate.startswith("> ")]
                or values_by_frequency[1:]
            )
            if len(values_by_frequency) == 2
            else values_by_frequency[:MAX_LABEL_VALUES]
        ):
            labels[format_condition(name, value)] = (
                (values == value).astype("boolean").mask(values.isna())
            )
    return pd.DataFrame(labels, attributes.index)


def later_did(
    log: EventLog, action: str, n_events: int = DEFAULT_CUTOFF_EVENTS
) -> tuple[EventLog, pd.DataFrame]:
    """Label users by whether they do `action` after their first `n_events` events.

    The cutoff is the same for all users and independent of `action`, so neither the action nor a
    history's length leaks the label. Users who did `action` before the cutoff, or who have no
    events after it, are excluded.

    Args:
        log: As `read_log` returns it.
        action: The action to predict.
        n_events: The cutoff, in events per user.

    Returns:
        The log of events up to the cutoff, and the label indexed by user.
    """
    if action not in log.actions:
        raise InputError(f"The log has no action {action!r}.")
    if n_events < 1:
        raise InputError(f"n_events must be at least 1; got {n_events}.")
    starts = log.user_offsets[:-1]
    event_counts = log.events_per_user
    cutoff_times = np.repeat(
        log.times[starts + np.minimum(event_counts, n_events) - 1], event_counts
    )
    is_action = log.action_codes == log.actions.get_loc(action)
    is_early = log.times <= cutoff_times
    did_early, did_later, has_later_events = (
        np.logical_or.reduceat(mask, starts)
        for mask in (is_action & is_early, is_action & ~is_early, ~is_early)
    )
    is_eligible = has_later_events & ~did_early
    if not is_eligible.any():
        raise InputError(
            f"No user goes on after {n_events} events without having done {action!r}. Cut earlier."
        )
    early_log = log.select_events(is_early & np.repeat(is_eligible, event_counts))
    return early_log, pd.DataFrame(
        {f"later did {action}": did_later[is_eligible]}, early_log.users, dtype="boolean"
    )
