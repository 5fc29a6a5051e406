"""Parsing of numbers and amounts of money, as people and spreadsheets write them."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.runtime.jit import FloatArray
from lshp_core.text.value_types import DECIMAL_COMMA, DECIMAL_POINT

_LOCALES = {DECIMAL_POINT: "en", DECIMAL_COMMA: "de"}
# These locales have symbols, such as "kr" and "zł", that English spells as currency codes.
_SYMBOL_LOCALES = ("en", "sv", "da", "pl", "cs", "hu", "ro", "ru", "uk", "bg", "id", "ms", "zh")

# Leading zeros ("007") or over 15 integer digits indicate an id, which is not a number.
_INTEGER = r"(?:0|[1-9]\d{0,14})"
_PLAIN_PATTERN = rf"[+-]?{_INTEGER}(?:\.\d+)?(?:[eE][+-]?\d{{1,2}})?"
_SPACES = "[ '’\xa0\u202f]"
_CURRENCY = r"[\pL\p{Sc}]{1,4}\.?"
_AMOUNT_PATTERN = (
    rf"^(?P<open>\()?(?P<sign>[-−+])? ?(?P<prefix>{_CURRENCY})?{_SPACES}?(?P<inner_sign>[-−(])?"
    rf"(?P<digits>[.,]?\d(?:(?:[.,]|{_SPACES})?\d)*(?:[eE][+-]?\d{{1,2}})?)(?P<last_sign>[-)])?"
    rf"{_SPACES}?(?P<suffix>{_CURRENCY})?(?P<close>\))?$"
)


class Amounts(NamedTuple):
    """One element for each parsed text."""

    numbers: FloatArray  # NaN where the text is not a number
    currencies: pd.Index  # an ISO 4217 code, or "" where the text names none


def parse_amounts(texts: pd.Index, number_format: str) -> Amounts:
    """Parse `texts` such as "1,234.50", "(12.00)" and "12 USD", in one `number_format`."""
    numbers = np.full(len(texts), np.nan)
    currencies = np.full(len(texts), "", object)
    # Most columns hold only plain numbers, which need no call to Babel for each value.
    is_plain = np.asarray(texts.str.fullmatch(_PLAIN_PATTERN))
    if number_format == DECIMAL_COMMA:
        is_plain = is_plain & ~np.asarray(texts.str.contains(".", regex=False))
    numbers[is_plain] = texts[is_plain].astype(float)

    indices = np.flatnonzero(~is_plain)
    matches = pc.extract_regex(pa.array(texts[indices], pa.large_string()), _AMOUNT_PATTERN)
    is_amount = pc.match_substring_regex(
        pc.struct_field(matches, "digits"), _build_digits_pattern(number_format)
    ).fill_null(False)
    # Ids such as "u123" match the pattern too, and must not reach the loop below.
    for name in ("prefix", "suffix"):
        affixes = pc.struct_field(matches, name)
        symbols = pc.unique(affixes.filter(is_amount)).to_pylist()
        valid_affixes = [symbol for symbol in symbols if not symbol or _find_currency(symbol)]
        is_amount = pc.and_(is_amount, pc.is_in(affixes, pa.array(valid_affixes, affixes.type)))
    for index, parts in zip(
        indices[np.asarray(is_amount)], matches.filter(is_amount).to_pylist(), strict=True
    ):
        numbers[index], currencies[index] = _parse_amount(parts, number_format)
    return Amounts(numbers, pd.Index(currencies, dtype=str))


def _build_digits_pattern(number_format: str) -> str:
    """Return a pattern of valid digit grouping, which includes India's groups of two."""
    decimal, group = (r"\.", ",") if number_format == DECIMAL_POINT else (",", r"\.")
    separator = f"(?:{group}|{_SPACES})"
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{separator}\d{{3}}){{1,4}}|(?:,\d\d){{1,4}}{group}\d{{3}})"
    fraction = rf"{decimal}\d+"
    return rf"^(?:(?:{_INTEGER}|{grouped})(?:{fraction})?|{fraction})(?:[eE][+-]?\d+)?$"


def _parse_amount(parts: dict[str, str], number_format: str) -> tuple[float, str]:
    """Return the number and the currency of a match of `_AMOUNT_PATTERN`, or NaN if invalid."""
    from babel.numbers import parse_decimal

    signs = "".join(parts[name] for name in ("open", "sign", "inner_sign", "last_sign", "close"))
    currencies = {_find_currency(parts[name]) for name in ("prefix", "suffix") if parts[name]}
    if signs not in ("", "+", "-", "−", "()") or len(currencies) > 1:
        return np.nan, ""
    digits = "".join(parts["digits"].split()).replace("'", "").replace("’", "")
    number = float(parse_decimal(digits, _LOCALES[number_format]))
    return number if signs in ("", "+") else -number, next(iter(currencies), None) or ""


def _find_currency(symbol: str) -> str | None:
    """Return the ISO 4217 code that `symbol` stands for, or None if it is not a currency."""
    return _load_currency_codes().get(symbol.removesuffix("."))


@cache
def _load_currency_codes() -> dict[str, str]:
    """Return currency codes by symbol and by code. The first locale to use a symbol defines it."""
    from babel import Locale
    from babel.numbers import list_currencies

    codes = {code: code for code in list_currencies()}
    codes |= {"US$": "USD", "usd": "USD", "eur": "EUR", "gbp": "GBP", "円": "JPY", "元": "CNY"}
    for locale in _SYMBOL_LOCALES:
        for code, symbol in Locale(locale).currency_symbols.items():
            if len(symbol) > 1 or not symbol.isalpha():  # a letter and digits make a code: "L12"
                codes.setdefault(symbol.removesuffix("."), code)
    return codes
