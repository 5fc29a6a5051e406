"""Event properties: a log's extra columns, used to filter events, track items and sum values."""

import operator
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from lshp_core.events import column_ops
from lshp_core.events.cleaning import match_patterns
from lshp_core.events.column_ops import EncodedColumn
from lshp_core.events.event_log import EventLog
from lshp_core.events.property_types import TypedColumn, infer_column_type
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray
from lshp_core.text.numbers import parse_amounts
from lshp_core.text.value_types import DECIMAL_COMMA, DECIMAL_POINT, TEXT

COMPARISON_PATTERN = re.compile(r"\s*(.+?)\s*(<=|>=|!=|==?|<|>)\s*(.*?)\s*", re.DOTALL)
ORDERING_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def get_property_names(log: EventLog) -> list[str]:
    return log.origin.properties.column_names if log.origin else []


def get_declared_types(log: EventLog) -> dict[str, str]:
    return log.origin.settings.declared_types if log.origin else {}


def resolve_column_name(name: str, column_names: Sequence[str]) -> str:
    """Return the column that `name` means, in any letter case and without a nested prefix."""
    if name in column_names:
        return name
    lowercase_name = name.lower()
    matches = [text for text in column_names if text.lower() == lowercase_name] or [
        text for text in column_names if text.lower().endswith(f".{lowercase_name}")
    ]
    if len(matches) != 1:
        raise InputError(
            f"There is no column {name!r}. The columns are "
            f"{', '.join((matches or column_names)[:40]) or 'the user, the action and the time'}."
        )
    return matches[0]


def encode_property(log: EventLog, name: str) -> EncodedColumn:
    """Encode property `name` with one code per event. Encoding is deferred until this call."""
    name = resolve_column_name(name, get_property_names(log))
    assert log.origin is not None
    column = column_ops.encode_column(log.origin.properties[name])
    return column._replace(codes=column.codes[log.rows])


def read_typed_property(log: EventLog, name: str) -> TypedColumn:
    """Return property `name` of each event, with the type of the source's full column."""
    data = log.origin.properties if log.origin else pa.table({})
    return read_typed_column(data, name, get_declared_types(log)).select_rows(log.rows)


def read_typed_column(data: pa.Table, name: str, declared_types: Mapping[str, str]) -> TypedColumn:
    name = resolve_column_name(name, data.column_names)
    short_name = name.lower().rpartition(".")[2]
    declared_type = declared_types.get(name.lower()) or declared_types.get(short_name)
    if pa.types.is_floating(data[name].type) and declared_type in (None, DECIMAL_COMMA):
        declared_type = DECIMAL_POINT  # the source holds numbers, so it has no other spelling
    types = {name.lower(): declared_type} if declared_type else {}
    return infer_column_type(name, column_ops.encode_column(data[name]), types)


def properties(log: EventLog, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the log's extra columns.

    Args:
        log: The event log, as returned by `read_log`.
        names: The properties to return. Defaults to all.

    Returns:
        One row per row of `log.to_frame()`. A column of numbers, or of money in one currency, is
        numeric, with NaN for empty and unreadable cells. Any other column is categorical.
    """
    columns = {}
    for name in get_property_names(log) if names is None else names:
        typed = read_typed_property(log, name)
        columns[name] = (
            typed.to_numbers()
            if typed.is_number and len(typed.list_currencies()) <= 1
            else pd.Categorical.from_codes(*typed.column).remove_unused_categories()
        )
    return pd.DataFrame(columns, pd.RangeIndex(len(log)))


def build_type_table(log: EventLog) -> pd.DataFrame:
    """Return each property's type and currencies, and its counts of empty and unreadable cells."""
    rows = []
    for name in get_property_names(log):
        typed = read_typed_property(log, name)
        is_text = typed.type == TEXT
        currencies = "" if is_text else ", ".join(typed.list_currencies())
        unreadable_count = 0 if is_text else typed.count_unreadable()
        rows.append((name, typed.type, currencies, typed.count_empty(), unreadable_count))
    return pd.DataFrame(rows, columns=["property", "type", "currency", "empty", "unreadable"])


def parse_filter(condition: str) -> tuple[str, str, list[str]]:
    """Return the column, the comparator and the operands of `condition`.

    Examples are "status = 200|304", "url != /admin/*" and "price >= 5".
    """
    parsed = COMPARISON_PATTERN.fullmatch(condition)
    if parsed is None:
        raise InputError(
            f"A filter is a column, =, !=, <, <=, > or >=, and a value; got {condition!r}."
        )
    comparator = parsed[2]
    operand = parsed[3].strip("\"'")
    operands = [operand] if comparator in ORDERING_OPERATORS else operand.split("|")
    return parsed[1].strip("\"'"), comparator, [text.strip() for text in operands]


def evaluate_filter(data: pa.Table, condition: str, declared_types: Mapping[str, str]) -> BoolArray:
    """Return a mask of the rows of `data` that satisfy `condition`."""
    name, comparator, operands = parse_filter(condition)
    return compare_column(read_typed_column(data, name, declared_types), comparator, operands)


def compare_column(typed: TypedColumn, comparator: str, operands: Sequence[str]) -> BoolArray:
    """Return a mask of the rows that satisfy `comparator` with `operands`, where * is any text."""
    numbers = _parse_operands(operands, typed.type)
    if comparator in ORDERING_OPERATORS:
        if np.isnan(numbers[0]):
            raise InputError(f"{comparator} compares numbers, and {operands[0]!r} is not one.")
        return ORDERING_OPERATORS[comparator](typed.to_numbers(), numbers[0])
    column = typed.column
    is_match = match_patterns(column.names, operands)
    if typed.is_number:
        is_match = is_match | np.isin(typed.amounts.numbers, numbers)
    is_equal = column.to_row_mask(is_match) | ((column.codes < 0) & ("" in operands))
    return is_equal != (comparator == "!=")


def _parse_operands(operands: Sequence[str], column_type: str) -> np.ndarray:
    """Parse `operands` in the column's number format, or else in the other one."""
    point, comma = (
        parse_amounts(pd.Index(operands, dtype=str), number_format).numbers
        for number_format in (DECIMAL_POINT, DECIMAL_COMMA)
    )
    preferred, fallback = (comma, point) if column_type == DECIMAL_COMMA else (point, comma)
    return np.where(np.isnan(preferred), fallback, preferred)
