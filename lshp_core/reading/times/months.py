"""Translate non-English month names in date strings."""

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops

# No name denotes different months in two of these locales.
_LANGUAGES = "de de_AT fr es ca pt it nl sv da nb fi pl ro hu tr el ru uk id"
_ENGLISH = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
_LEGACY_NAMES = {"mrz": "Mar"}  # still written by Windows and Excel
_FILLER_WORDS = {
    "de",
    "del",
    "à",
    "às",
    "a",
    "las",
    "um",
    "om",
    "alle",
    "kl",
    "er",
    "feira",
    "г",
    "р",
    "r",
}
_WORD = re.compile(r"([^\W\d_]+)\.?")


def translate_date(text: str) -> str:
    """Translate the month to English and remove the weekday, if `text` has a month name."""
    months, ignored_words = _load_locale_names()
    words = list(_WORD.finditer(text))
    # Take the last match: "mar" can mean March or Tuesday, and a weekday precedes the month.
    month = next((word for word in reversed(words) if word[1].lower() in months), None)
    if month is None:
        return text

    def translate_word(word: re.Match[str]) -> str:
        if word.start() == month.start():
            return months[word[1].lower()]
        return "" if word[1].lower() in ignored_words else word[0]

    return re.sub(" +", " ", _WORD.sub(translate_word, text)).lstrip(" ,-")


def translate_date_column(text: column_ops.Column) -> column_ops.Column:
    """Apply `translate_date` once per distinct date, splitting off the time of day first."""
    parts = pc.extract_regex(text, r"(?s)^(?P<date>.*?)(?P<clock>\d?\d[:h]\d\d[^\pL]*)?$")
    dates = pc.struct_field(parts, "date").combine_chunks().dictionary_encode()
    translated_dates = pa.array(map(translate_date, dates.dictionary.to_pylist()), text.type)
    clocks = pc.struct_field(parts, "clock")
    empty_separator = pa.scalar("", text.type)
    return pc.binary_join_element_wise(
        translated_dates.take(dates.indices), clocks, empty_separator
    )


@cache
def _load_locale_names() -> tuple[dict[str, str], set[str]]:
    from babel import Locale

    months = dict(_LEGACY_NAMES)
    ignored_words = set(_FILLER_WORDS)
    for locale in map(Locale.parse, _LANGUAGES.split()):
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for number, name in locale.months[context][width].items():
                    months[_WORD.findall(name)[-1].lower()] = _ENGLISH.split()[number - 1]
                for name in locale.days[context][width].values():
                    ignored_words.update(_WORD.findall(name.lower()))
    return months, ignored_words
