"""Parse numeric times: Unix epochs, counts of days, and offsets in a given unit."""

import re
import time
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.reading import sql
from lshp_core.reading.times.date_formats import NUMBER
from lshp_core.reading.times.parsed_times import (
    EARLIEST,
    LATEST,
    UNPARSED,
    ParsedTimes,
    to_nanoseconds,
)
from lshp_core.runtime.errors import InputError, NeedsChoice
from lshp_core.runtime.jit import FloatArray
from lshp_core.text.durations import DAY, SECOND, get_unit_duration

EXCEL = "excel"
JULIAN = "julian"
UNIT_CHOICES = ("seconds", "milliseconds", "minutes", "hours", "days")

_EPOCH_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_EPOCH_SECONDS = (3.2e8, 4.1e9)  # 1980 to 2100


class _DayCount(NamedTuple):
    """A time format that counts days from an origin."""

    epoch: float  # its value at the start of 1970
    plausible_range: tuple[float, float]
    resolution: int  # in nanoseconds; finer digits are rounding errors
    description: str


DAY_COUNTS = {
    # From 2000 to 2040
    EXCEL: _DayCount(
        25_569, (36_526, 51_136), SECOND, "a spreadsheet's count of days, to the second"
    ),
    # From 1970 to 2100, as SQLite's julianday() writes them
    JULIAN: _DayCount(2_440_587.5, (2_440_587, 2_488_070), 10**6, "Julian days"),
}


def _parse_floats(values: list[str]) -> FloatArray:
    return np.array([float(value.replace(",", ".")) for value in values if NUMBER.fullmatch(value)])


def infer_epoch_unit(values: list[str], strict: bool = False) -> str | None:
    """Return the epoch unit in which most `values` are plausible dates, or None.

    `strict` tightens the range and the required share, to exclude long numeric ids.
    """
    numbers = _parse_floats(values)
    numbers = numbers[np.abs(numbers) > 1]  # 0 and -1 are sentinels for "unknown"
    if len(numbers) <= len(values) / 2:
        return None
    min_seconds, max_seconds = (6.3e8, time.time() + 3.2e7) if strict else _EPOCH_SECONDS
    for power, unit in enumerate(_EPOCH_UNITS):
        seconds = numbers / 1000**power
        # Values that start near zero are relative offsets, however large their maximum.
        has_small_values = ((seconds > min_seconds / 100) & (seconds < min_seconds)).mean() > 0.02
        if ((seconds >= min_seconds) & (seconds <= max_seconds)).mean() > (
            0.9 if strict else 0.5
        ) and not has_small_values:
            return unit
    return None


def infer_day_count_format(values: list[str]) -> str | None:
    """Return the key of DAY_COUNTS in which nearly all `values` are plausible times, or None."""
    numbers = _parse_floats(values)
    if not any(re.search(r"[.,]\d{4}", value) for value in values):  # a time of day
        return None
    for name, day_count in DAY_COUNTS.items():
        low, high = day_count.plausible_range
        if ((numbers >= low) & (numbers <= high)).sum() > 0.9 * len(values):
            return name
    return None


def read_numeric_times(
    column: column_ops.Column, column_name: str, values: list[str], unit: str | None
) -> ParsedTimes:
    """Parse a numeric time column. `values` is a sample of it; a `unit` of None is inferred."""
    rounded = [value for value in values if re.fullmatch(r"\d[.,]\d{1,5}E\+\d\d", value)]
    if len(rounded) > len(values) / 2:
        raise InputError(
            f"A spreadsheet has rounded the times in “{column_name}” to values such as "
            f"{rounded[0]}, and their detail is lost. Use the file as it was exported."
        )
    epoch_unit = infer_epoch_unit(values)
    unit = unit or epoch_unit or infer_day_count_format(values)
    if unit is None:
        raise NeedsChoice(
            f"The times in “{column_name}” are plain numbers, such as {values[-1]}. "
            "What is their unit?",
            "time_format",
            {unit: unit.capitalize() for unit in UNIT_CHOICES} | {EXCEL: "A spreadsheet's dates"},
        )
    unit_duration = get_unit_duration(unit) or DAY
    numbers = _as_numbers(column)
    if day_count := DAY_COUNTS.get(unit):
        unit_duration = day_count.resolution
        numbers = pc.round(pc.multiply(pc.subtract(numbers, day_count.epoch), DAY / unit_duration))
    if pa.types.is_integer(numbers.type):
        times = to_nanoseconds(numbers, unit_duration)
    else:
        floats = numbers.to_numpy()
        # A float64 epoch has a precision of about 0.25 µs, so round to microseconds.
        step = 1000 if epoch_unit or day_count or unit_duration > SECOND else 1
        with np.errstate(over="ignore"):
            steps = np.round(
                np.clip(
                    np.nan_to_num(floats) * (unit_duration / step), EARLIEST / step, LATEST / step
                )
            )
        times = np.where(np.isfinite(floats), steps.astype(np.int64) * step, UNPARSED)

    if day_count:
        return ParsedTimes(times, day_count.description, time_format=unit)
    if epoch_unit and get_unit_duration(epoch_unit) == unit_duration:
        return ParsedTimes(times, f"{epoch_unit} since 1970", zoned=True, time_format=unit)
    if (
        (times >= LATEST - unit_duration)
        | ((times <= EARLIEST + unit_duration) & (times != UNPARSED))
    ).any():
        raise InputError(
            f"As {unit}, the numbers in “{column_name}” span centuries. Check their unit."
        )
    return ParsedTimes(
        times,
        f"plain {unit}, shown as if counted from 1 January 1970",
        is_calendar=False,
        time_format=unit,
    )


def _as_numbers(column: column_ops.Column) -> column_ops.Column:
    """Cast `column` to numbers, with null for non-numeric text.

    Use integers if all values are integers, because floats would round nanoseconds.
    """
    if pa.types.is_floating(column.type) or pa.types.is_signed_integer(column.type):
        return column
    text = column_ops.cast_to_string(column)
    try:
        return text.cast(pa.int64())
    except pa.ArrowInvalid:
        if any(
            pc.any(pc.match_substring(text, decimal_separator)).as_py()
            for decimal_separator in ".,"
        ):
            return sql.evaluate_expression("try_cast(replace(v, ',', '.') AS DOUBLE)", text)
        return sql.evaluate_expression("try_cast(v AS BIGINT)", text)
