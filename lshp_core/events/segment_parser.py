"""Parser for segment expressions. docs/analysis.md describes the syntax."""

import re
from collections.abc import Iterable

from lshp_core.events.attributes import attributes
from lshp_core.events.event_log import EventLog
from lshp_core.events.properties import COMPARISON_PATTERN
from lshp_core.events.segments import (
    ACTION,
    ATTRIBUTE,
    DATE_WORDS,
    FIRST_DATE,
    GROUP,
    USER,
    Condition,
    Segment,
    has_subject,
    make_segment_error,
    match_users,
)
from lshp_core.runtime.jit import BoolArray
from lshp_core.text.rich_text import as_text

_QUOTED = r'"[^"]*"'
_DID = re.compile(r"\s*(did not|didn't|never did|did)\s+(.+)", re.IGNORECASE | re.DOTALL)
_IN_GROUP = re.compile(r"\s*(not\s+)?in\s+group\s+(.+)", re.IGNORECASE)
_FIRST_SEEN = re.compile(r"\s*first[ _](?:seen|date)\s*([<>]=?|=|[a-z]+)\s*(.+)", re.IGNORECASE)


def in_segment(log: EventLog, segment: Segment | str) -> BoolArray:
    """Find the users in a segment.

    Args:
        log: The event log, including any labels that the segment tests.
        segment: A `Segment`, or an expression such as "device = phone and did Purchase".

    Returns:
        A boolean mask over `log.users`, as accepted by `by_users`.
    """
    conditions = (parse_segment(segment) if isinstance(segment, str) else segment).conditions
    return match_users(
        log, conditions, attributes(log)[0] if has_subject(conditions, ATTRIBUTE) else None
    )


def parse_segment(text: str, known: Iterable[Segment] = ()) -> Segment:
    """Parse a segment expression.

    Args:
        text: Conditions joined by "and", such as "device = phone and did not Purchase".
        known: Segments that `text` may refer to by name, alone or as one of its conditions.

    Returns:
        The known segment named `text`, or a new segment named after `text`, without any user ids.
    """
    segments_by_name = {segment.name.casefold(): segment for segment in known}
    if text.strip().casefold() in segments_by_name:
        return segments_by_name[text.strip().casefold()]
    # An "and" not followed by a condition is part of a name, as in "did Terms and conditions".
    conditions: list[Condition] = []
    pending = ""
    for clause in reversed(_split_outside_quotes(text, r"\s+and\s+")):
        pending = clause + pending
        if segment := segments_by_name.get(pending.strip().casefold()):
            conditions = [*segment.conditions, *conditions]
            pending = ""
        elif _is_condition(clause):
            conditions = [_parse_condition(pending), *conditions]
            pending = ""
        else:
            pending = f" and {pending}"
    if pending:
        names = ", ".join(f"“{known_segment.name}”" for known_segment in segments_by_name.values())
        raise make_segment_error(
            f"“{text}” is not a segment. Write conditions such as device = phone, did Purchase, "
            "did not Purchase or first seen before 2025-03-01, joined by “and”."
            + (f" Or name one of {names}." if names else "")
        )
    # Segment names appear in reports, which must not contain user ids.
    description = as_text(Segment(text, tuple(conditions)).sentence)
    return Segment(
        description if has_subject(conditions, USER) else text.strip(), tuple(conditions)
    )


def _is_condition(text: str) -> bool:
    return any(
        pattern.fullmatch(text) for pattern in (_DID, _IN_GROUP, _FIRST_SEEN, COMPARISON_PATTERN)
    )


def _parse_condition(text: str) -> Condition:
    if match := _DID.fullmatch(text):
        return Condition(
            ACTION, "=" if match[1].lower() == "did" else "!=", _parse_values(match[2])
        )
    if match := _IN_GROUP.fullmatch(text):
        return Condition(GROUP, "!=" if match[1] else "=", _parse_values(match[2]))
    if match := _FIRST_SEEN.fullmatch(text):
        operators_by_word = {word: operator for operator, word in DATE_WORDS.items()} | {
            "since": ">="
        }
        return Condition(
            FIRST_DATE, operators_by_word.get(match[1].lower(), match[1]), _parse_values(match[2])
        )
    name, operator, values = COMPARISON_PATTERN.fullmatch(text).groups()  # type: ignore[union-attr]
    operator = "=" if operator == "==" else operator
    if name.lower() == USER:
        return Condition(USER, operator, _parse_values(values))
    return Condition(ATTRIBUTE, operator, _parse_values(values), _strip_quotes(name))


def _parse_values(text: str) -> tuple[str, ...]:
    return tuple(map(_strip_quotes, _split_outside_quotes(text, r"\|")))


def _strip_quotes(text: str) -> str:
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip(), flags=re.DOTALL)


def _split_outside_quotes(text: str, separator: str) -> list[str]:
    """Split `text` at each match of the regex `separator` outside double quotes."""
    pieces = []
    start = 0
    for match in re.finditer(f"{_QUOTED}|({separator})", text, re.IGNORECASE):
        if match[1]:
            pieces.append(text[start : match.start()])
            start = match.end()
    return [*pieces, text[start:]]
