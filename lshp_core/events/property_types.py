"""The type of a property, which is decided once from all the values of its column."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.events import column_ops
from lshp_core.events.column_ops import EncodedColumn
from lshp_core.runtime.errors import InputError, NeedsChoice
from lshp_core.runtime.jit import BoolArray, FloatArray
from lshp_core.text.numbers import Amounts, parse_amounts
from lshp_core.text.rich_text import format_count
from lshp_core.text.value_types import AMBIGUOUS, DECIMAL_COMMA, DECIMAL_POINT, TEXT

# A number column may hold a few words or errors, such as "free" and "#DIV/0!", or a very small
# share of any other text.
_MAX_UNREADABLE_VALUES = 3
_MAX_WORD_SHARE = 0.2
_MAX_TYPO_SHARE = 0.001
_VERSION_NAME = r"(?i)version|firmware|(?:^|[\W_])(?:ver|v|release|build)$"
_MEASURE_NAME = r"(?i)price|amount|revenue|value|total|cost|score|rating|duration|weight"
_MISSING_VALUES = column_ops.NULL_LIKE | {"#n/a", "--", "–", "—"}


class TypedColumn(NamedTuple):
    """A column with its type. Arrays have one element for each of `column.names`."""

    name: str
    column: EncodedColumn
    type: str  # a key of PROPERTY_TYPES, or AMBIGUOUS
    amounts: Amounts  # for text, the values that would be numbers
    is_missing: BoolArray

    @property
    def is_number(self) -> bool:
        return self.type in (DECIMAL_POINT, DECIMAL_COMMA)

    @property
    def is_unreadable(self) -> BoolArray:
        return np.isnan(self.amounts.numbers) & ~self.is_missing

    def select_rows(self, rows: np.ndarray) -> TypedColumn:
        """Return the cells at `rows`, a mask or indices, with the full column's type."""
        return self._replace(column=self.column._replace(codes=self.column.codes[rows]))

    def to_numbers(self) -> FloatArray:
        """Return each row's number, or NaN. Raise `InputError` unless the type is a number."""
        if self.type == AMBIGUOUS:
            raise self.build_question()
        if self.type == TEXT and not self.is_missing.all():
            examples = self.column.names[self.is_unreadable]
            cause = f", since it holds values such as “{examples[0][:40]}”" if len(examples) else ""
            raise InputError(
                f"“{self.name}” is read as text and not as numbers{cause}.", "property_types"
            )
        return np.append(self.amounts.numbers, np.nan)[self.column.codes]

    def build_question(self) -> NeedsChoice:
        """Return the question that resolves an ambiguous column."""
        example = next(value for value in self.column.names if re.search(r"\d[.,]\d{3}", value))
        readings = {
            number_format: parse_amounts(pd.Index([example]), number_format).numbers[0]
            for number_format in (DECIMAL_POINT, DECIMAL_COMMA)
        }
        return NeedsChoice(
            f"In “{self.name}”, is “{example}” {min(readings.values()):g} or "
            f"{max(readings.values()):g}? No value in the column settles it.",
            "property_types",
            {f"{self.name}={key}": f"{number:g}" for key, number in readings.items()},
        )

    def list_currencies(self) -> list[str]:
        return sorted(set(self.amounts.currencies[_count_values(self.column) > 0]) - {""})

    def count_empty(self) -> int:
        return int(
            (self.column.codes < 0).sum() + _count_values(self.column)[self.is_missing].sum()
        )

    def count_unreadable(self) -> int:
        return int(_count_values(self.column)[self.is_unreadable].sum())

    def describe_gaps(self) -> str:
        """Describe the cells that hold no number, or return "" if there are none."""
        counts = {"empty": self.count_empty(), "unreadable": self.count_unreadable()}
        parts = [
            f"{count:,} {'is' if count == 1 else 'are'} {state}"
            for state, count in counts.items()
            if count
        ]
        cells = format_count(len(self.column.codes), "cell")
        return f"Of {cells} in “{self.name}”, {' and '.join(parts)}." if parts else ""


def infer_column_type(
    name: str, column: EncodedColumn, declared_types: Mapping[str, str]
) -> TypedColumn:
    """Type `column` as `declared_types` has it under its lower-case `name`, or from its values."""
    is_missing = np.asarray(column.names.str.lower().isin(_MISSING_VALUES))
    declared_type = declared_types.get(name.lower())
    if declared_type not in (None, TEXT):
        amounts = parse_amounts(column.names, declared_type)
        return TypedColumn(name, column, declared_type, amounts, is_missing)

    counts = _count_values(column)
    point = parse_amounts(column.names, DECIMAL_POINT)
    typed = TypedColumn(name, column, DECIMAL_POINT, point, is_missing)
    if column.names.str.contains(r",|\d\.\d{3}(?:\D|$)").any():
        comma = parse_amounts(column.names, DECIMAL_COMMA)
        point_count, comma_count = (counts[~np.isnan(x.numbers)].sum() for x in (point, comma))
        if comma_count > point_count:
            typed = typed._replace(type=DECIMAL_COMMA, amounts=comma)
        elif comma_count == point_count and (np.abs(point.numbers - comma.numbers) > 0).any():
            typed = typed._replace(type=AMBIGUOUS)

    unreadable_share = counts[typed.is_unreadable].sum() / max(counts[~is_missing].sum(), 1)
    has_few_words = (
        typed.is_unreadable.sum() <= _MAX_UNREADABLE_VALUES
        and unreadable_share <= _MAX_WORD_SHARE
        and not column.names[typed.is_unreadable].str.contains(r"^[^#]*\d").any()
    )
    is_number = (has_few_words or unreadable_share <= _MAX_TYPO_SHARE) and not is_missing.all()
    if declared_type == TEXT or not is_number or _is_version(name, column.names, point.numbers):
        return typed._replace(type=TEXT)
    return typed


def parse_numbers(values: pd.Index) -> pd.Index:
    """Parse `values` as one column. The result is all NaN unless that is a column of numbers."""
    codes, names = pd.factorize(values)
    typed = infer_column_type("", EncodedColumn(codes, pd.Index(names, dtype=str)), {})
    return pd.Index(typed.to_numbers() if typed.is_number else np.full(len(values), np.nan))


def _count_values(column: EncodedColumn) -> np.ndarray:
    return np.bincount(column.codes + 1, minlength=len(column.names) + 1)[1:]


def _is_version(name: str, values: pd.Index, numbers: FloatArray) -> bool:
    """Return whether the dot separates parts, so that "1.10" differs from "1.1"."""
    if re.search(_VERSION_NAME, name):
        return bool(values.str.contains(".", regex=False).any())
    if re.search(_MEASURE_NAME, name) or not values.str.fullmatch(r"\d+\.(?:0|[1-9]\d*)").all():
        return False
    return bool(pd.Index(numbers).has_duplicates)
