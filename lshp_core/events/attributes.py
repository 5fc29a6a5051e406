"""User and action attributes, from event properties and from label files."""

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import encode_property, get_property_names
from lshp_core.events.property_types import parse_numbers
from lshp_core.runtime.jit import IntArray

# A property is an attribute if at least _MIN_CONSISTENCY of each entity's repeat events have its
# mode, and its exception rate is at most _MAX_RELATIVE_EXCEPTIONS of the global mode's.
_MIN_CONSISTENCY = 0.9
_MAX_RELATIVE_EXCEPTIONS = 0.25
_MAX_UNBINNED_VALUES = 12
_TRUE_VALUES = {"1", "1.0", "true", "yes", "y", "t"}
_FALSE_VALUES = {"0", "0.0", "false", "no", "n", "f"}


def attributes(log: EventLog) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Collect user and action attributes: labels, and properties that are constant per entity.

    Args:
        log: The event log, as returned by `read_log`.

    Returns:
        A table indexed by user and a table indexed by action. A property is included if its value
        is nearly constant for each user, or for each action.
    """
    by_user = pd.DataFrame(index=log.users.rename("user"))
    by_action = pd.DataFrame(index=log.actions.rename("action"))
    if log.origin is None:
        return by_user, by_action
    for name in get_property_names(log):
        codes, values = encode_property(log, name)
        if codes.max() < 0:
            continue
        counts = np.bincount(codes[codes >= 0])
        min_consistency = max(
            _MIN_CONSISTENCY, 1 - _MAX_RELATIVE_EXCEPTIONS * (1 - counts.max() / counts.sum())
        )
        for frame, entity_codes in ((by_user, log.user_codes), (by_action, log.action_codes)):
            modes, consistency = _compute_modes(entity_codes, len(frame), codes)
            if consistency >= min_consistency:
                frame[name] = values.take(modes, fill_value=np.nan)
    return join_labels(by_user, log.origin.user_labels), join_labels(
        by_action, log.origin.action_labels
    )


def join_labels(frame: pd.DataFrame, labels: pd.DataFrame | None) -> pd.DataFrame:
    """Join `labels` to `frame` by index, replacing columns of the same name."""
    return (
        frame
        if labels is None
        else frame.drop(columns=labels.columns, errors="ignore").join(labels)
    )


def parse_booleans(attribute: pd.Series) -> pd.Series | None:
    """Convert `attribute` to nullable booleans, or return None if any value is not boolean."""
    lowered = attribute.astype("str").str.lower()
    if not lowered.dropna().isin(_TRUE_VALUES | _FALSE_VALUES).all():
        return None
    return lowered.isin(_TRUE_VALUES).astype("boolean").mask(lowered.isna())


def bin_at_median(attribute: pd.Series) -> pd.Series:
    """Split a high-cardinality numeric attribute at its median. Return others unchanged."""
    codes, values = pd.factorize(attribute)
    numbers = (
        parse_numbers(pd.Index(values, dtype="str")) if len(values) > _MAX_UNBINNED_VALUES else None
    )
    if numbers is None or numbers.isna().any():
        return attribute
    row_numbers = np.append(numbers, np.nan)[codes]
    threshold = min(np.nanquantile(row_numbers, 0.5, method="lower"), np.sort(numbers)[-2])
    return pd.Series(
        np.where(row_numbers > threshold, f"> {threshold:g}", f"≤ {threshold:g}"),
        attribute.index,
        "str",
    ).mask(codes < 0)


def format_condition(name: object, value: object) -> str:
    """Format "name = value", omitting "=" if `value` is a bin from `bin_at_median`."""
    return f"{name} {value}" if str(value).startswith(("> ", "≤ ")) else f"{name} = {value}"


def _compute_modes(
    entity_codes: IntArray, n_entities: int, values: IntArray
) -> tuple[IntArray, float]:
    """Return each entity's most frequent value (-1 if it has none), and the consistency.

    The consistency is the share of events, excluding one per entity, that have the entity's mode.
    """
    has_value = values >= 0
    n_values = int(values.max()) + 1
    pairs, counts = np.unique(
        entity_codes[has_value].astype(np.int64) * n_values + values[has_value], return_counts=True
    )
    pairs, counts = (array[np.argsort(counts, kind="stable")] for array in (pairs, counts))
    modes = np.full(n_entities, -1)
    mode_counts = np.zeros(n_entities, np.int64)
    # `pairs` is sorted by count, so the last write for an entity is its mode.
    modes[pairs // n_values] = pairs % n_values
    mode_counts[pairs // n_values] = counts
    n_repeat_events = has_value.sum() - np.count_nonzero(mode_counts)
    return modes, float(1 - (has_value.sum() - mode_counts.sum()) / np.maximum(n_repeat_events, 1))
