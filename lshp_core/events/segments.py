"""Segments: sets of users defined by conditions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from lshp_core.events import column_ops
from lshp_core.events.cleaning import match_patterns, resolve_spelling
from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import ORDERING_OPERATORS, compare_column, get_declared_types
from lshp_core.events.property_types import infer_column_type
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray
from lshp_core.text.durations import DAY
from lshp_core.text.rich_text import Name, Sentence, as_text, format_count, join_sentences

ATTRIBUTE, ACTION, FIRST_DATE, GROUP, USER = "attribute", "action", "first_date", "group", "user"
_EQUALITY_OPERATORS = ("=", "!=")
_OPERATORS = {
    ATTRIBUTE: (*_EQUALITY_OPERATORS, *ORDERING_OPERATORS),
    FIRST_DATE: ("=", *ORDERING_OPERATORS),
    **dict.fromkeys((ACTION, GROUP, USER), _EQUALITY_OPERATORS),
}
DATE_WORDS = {"<": "before", ">=": "from", "=": "on", "<=": "until", ">": "after"}
_MAX_LISTED_VALUES = 3


@dataclass(frozen=True)
class Condition:
    """A predicate on a user.

    Args:
        subject: "attribute", "action", "first_date", "group" or "user".
        operator: = or !=. For an attribute or a date, also <, <=, > or >=.
        values: Alternatives, of which any one may match. Dates are in ISO format.
        attribute: The attribute's name, if `subject` is "attribute".
    """

    subject: str
    operator: str
    values: tuple[str, ...]
    attribute: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(self.values))
        if self.operator not in _OPERATORS.get(self.subject, ()):
            raise make_segment_error(f"A segment cannot test {self.subject} by {self.operator}.")
        if not self.values or (self.operator in ORDERING_OPERATORS and len(self.values) > 1):
            raise make_segment_error(
                f"The operator {self.operator} takes one value; got {len(self.values)}."
            )
        if self.subject == FIRST_DATE:
            _parse_day_number("|".join(self.values))

    @property
    def sentence(self) -> Sentence:
        """A readable description of the condition."""
        is_negated = self.operator == "!="
        negation = "not " if is_negated else ""
        if self.subject == USER:
            return [f"{negation}among {format_count(len(self.values), 'chosen user')}"]
        names: list[Sentence] = [[Name(value)] for value in self.values[:_MAX_LISTED_VALUES]]
        if n_omitted := len(self.values) - len(names):
            names.append([format_count(n_omitted, "other")])
        prefixes = {
            ATTRIBUTE: f"{self.attribute} {self.operator} ",
            ACTION: "never did " if is_negated else "did ",
            FIRST_DATE: f"first seen {DATE_WORDS.get(self.operator)} ",
            GROUP: f"{negation}in group ",
        }
        return [prefixes[self.subject], *join_sentences(names, "or")]


@dataclass(frozen=True)
class Segment:
    """The users who satisfy all of `conditions`.

    Args:
        name: The display name.
        conditions: At least one `Condition`.
    """

    name: str
    conditions: tuple[Condition, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "conditions", tuple(self.conditions))
        if not (self.name.strip() and self.conditions):
            raise make_segment_error(
                f"A segment needs a name and a condition; got the name {self.name!r} and "
                f"{format_count(len(self.conditions), 'condition')}."
            )

    @property
    def sentence(self) -> Sentence:
        """A readable description of the conditions."""
        return join_sentences([condition.sentence for condition in self.conditions])


def has_subject(conditions: Iterable[Condition], subject: str) -> bool:
    return any(condition.subject == subject for condition in conditions)


def match_users(
    log: EventLog,
    conditions: Sequence[Condition],
    by_user: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
) -> BoolArray:
    """Return a mask of the users who satisfy all `conditions`, or raise if there are none.

    Attribute conditions need the table `by_user`. Group conditions need `groups`, each user's
    cluster letter on the user map.
    """
    mask = np.logical_and.reduce(
        [_evaluate_condition(log, condition, by_user, groups) for condition in conditions]
    )
    if not mask.any():
        description = as_text(join_sentences([condition.sentence for condition in conditions]))
        raise make_segment_error(
            f"None of the {format_count(len(log.users), 'user')} is in “{description}”."
        )
    return mask


def _evaluate_condition(
    log: EventLog, condition: Condition, by_user: pd.DataFrame | None, groups: pd.Series | None
) -> BoolArray:
    subject = condition.subject
    operator = condition.operator
    values = condition.values
    if subject == USER:
        return log.users.isin(values) != (operator == "!=")
    if subject == FIRST_DATE:
        days = log.to_local_times(log.times[log.user_offsets[:-1]]) // DAY
        return ORDERING_OPERATORS.get(operator, np.equal)(days, _parse_day_number(values[0]))
    if subject == ACTION:
        action_mask = match_patterns(log.actions, resolve_spelling(values, log.actions))
        if not action_mask.any():
            raise make_segment_error(f"The log has no action “{values[0]}”.")
        has_action = np.logical_or.reduceat(action_mask[log.action_codes], log.user_offsets[:-1])
        return has_action != (operator == "!=")
    series = groups if subject == GROUP else _get_attribute(by_user, condition.attribute)
    if series is None:
        raise make_segment_error(
            "Only an Analysis, which has the map's settings, can tell a user's group."
        )
    column = column_ops.encode_column(pa.chunked_array([pa.array(series.astype("str"))]))
    typed = infer_column_type(str(series.name), column, get_declared_types(log))
    resolved_values = resolve_spelling(values, column.names)
    if operator in _EQUALITY_OPERATORS and not compare_column(typed, "=", resolved_values).any():
        examples = ", ".join(f"“{value}”" for value in series.value_counts().index[:8])
        raise make_segment_error(
            f"No user has the {series.name} “{values[0]}”. Its values include {examples}."
        )
    return compare_column(typed, operator, resolved_values)


def _get_attribute(by_user: pd.DataFrame | None, name: str) -> pd.Series:
    assert by_user is not None
    column_name = resolve_spelling([name], by_user.columns.astype(str))[0]
    if column_name not in by_user:
        available = ", ".join(by_user.columns) or "none: give a file of labels"
        raise make_segment_error(f"Users have no attribute “{name}”. They have {available}.")
    return by_user[column_name]


def _parse_day_number(text: str) -> int:
    """Parse an ISO date as days since 1970-01-01."""
    try:
        return (date.fromisoformat(text) - date(1970, 1, 1)).days
    except ValueError:
        raise make_segment_error(
            f"A first date is written like 2025-03-01; got “{text}”."
        ) from None


def make_segment_error(message: str) -> InputError:
    return InputError(message, "segment")
