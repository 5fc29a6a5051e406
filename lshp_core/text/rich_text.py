"""Sentences that separate template text from the untrusted names in a log."""

from collections.abc import Iterable
from typing import NamedTuple, SupportsFloat

from lshp_core.text.escaping import escape_html, truncate_middle


class Name(NamedTuple):
    """A user or action name, rendered in bold and never parsed as markup."""

    text: str


class Bold(Name):
    """Template text that is rendered in bold, like a `Name`."""


Sentence = list[str | Name]


def as_html(sentence: Sentence | str) -> str:
    parts = [sentence] if isinstance(sentence, str) else sentence
    return "".join(
        f"<b>{escape_html(truncate_middle(part.text, 160))}</b>"
        if isinstance(part, Name)
        else escape_html(part)
        for part in parts
    )


def as_text(sentence: Sentence) -> str:
    return "".join(part.text if isinstance(part, Name) else part for part in sentence)


def join_sentences(items: list[Sentence], conjunction: str = "and") -> Sentence:
    """Join `items` with commas, and with `conjunction` before the last."""
    joined: Sentence = []
    for index, item in enumerate(items):
        joined += [
            *([] if index == 0 else [f" {conjunction} " if index == len(items) - 1 else ", "]),
            *item,
        ]
    return joined


def round_percentages(shares: Iterable[float]) -> list[int]:
    """Round `shares` to integer percentages that preserve the total, by largest remainder."""
    exact = [100 * share for share in shares]
    rounded = [int(value) for value in exact]
    by_remainder = sorted(range(len(exact)), key=lambda index: rounded[index] - exact[index])
    for index in by_remainder[: round(sum(exact)) - sum(rounded)]:
        rounded[index] += 1
    return rounded


def format_count(count: SupportsFloat, noun: str) -> str:
    return f"{float(count):,.0f} {noun}{'' if round(float(count)) == 1 else 's'}"


def format_percent(share: float) -> str:
    """Format `share` as a percentage, with 0% and 100% only for exactly 0 and 1."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"
