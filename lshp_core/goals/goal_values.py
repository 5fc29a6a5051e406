"""The value of each goal event, from one property."""

import re
from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import encode_property, get_property_names, read_typed_property
from lshp_core.goals.target import Target
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, FloatArray
from lshp_core.text.rich_text import format_count

_CURRENCY_COLUMN = r"(?i)(?:^|[\W_])currency(?:[\W_]?code)?$"
# Such a column is converted already, as GA4's event_value_in_usd is.
_CONVERTED_COLUMN = r"(?i)(?:^|[\W_])(?:usd|eur|gbp)(?:$|[\W_])"


class GoalValues(NamedTuple):
    values: FloatArray  # shape (n_goal_events,); never negative, so that shares lie in [0, 1]
    note: str  # on the events that count as 0, or ""


def get_goal_values(log: EventLog, target: Target, name: str) -> GoalValues:
    """Return property `name` of each goal event. Missing values and refunds count as 0."""
    typed = read_typed_property(log, name).select_rows(target.goal_mask)
    values = typed.to_numbers()
    is_positive = values > 0
    if not is_positive.any():
        raise InputError(
            f"None of the goal's events has a positive number in “{typed.name}”.", "value"
        )
    currencies = typed.list_currencies()
    if len(currencies) <= 1 and not re.search(_CONVERTED_COLUMN, typed.name):
        currencies = _list_currency_column_values(log, target.goal_mask, is_positive)
    if len(currencies) > 1:
        raise InputError(
            f"The goal's values in “{typed.name}” are in {len(currencies)} currencies "
            f"({', '.join(currencies[:6])}), which cannot be added up. Limit the goal to one "
            "with a filter, or choose a column of converted values.",
            "value",
        )
    notes = [typed.describe_gaps()]
    if (is_refund := values < 0).any():
        notes.append(
            f"Negative values, such as refunds, are left out: "
            f"{format_count(is_refund.sum(), 'event')} with {values[is_refund].sum():,.2f} in all."
        )
    return GoalValues(np.where(is_positive, values, 0), " ".join(filter(None, notes)))


def _list_currency_column_values(
    log: EventLog, goal_mask: BoolArray, has_value: BoolArray
) -> list[str]:
    """Return the distinct values of the first currency column that valued goal events fill."""
    for name in get_property_names(log):
        if re.search(_CURRENCY_COLUMN, name):
            codes, names = encode_property(log, name)
            used_codes = np.unique(codes[goal_mask][has_value])
            if currencies := sorted(set(names[used_codes[used_codes >= 0]].str.upper())):
                return currencies
    return []
