"""Log-wide inference of the year, the placeholder dates and the time zone.

The inference needs only `DailyCounts`. These are additive, so a log that is read in partitions gets
the same result.
"""

import contextlib
import re
import time
from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.times.parsed_times import (
    DEFAULT_YEAR,
    EARLIEST,
    LATEST,
    UNPARSED,
    ParsedTimes,
)
from lshp_core.runtime.errors import NeedsChoice
from lshp_core.runtime.jit import BoolArray, IntArray, kernel
from lshp_core.text.durations import DAY, SECOND

_FIRST_DAY, _LAST_DAY = EARLIEST // DAY, LATEST // DAY
_DAYS_PER_MONTH, _DAYS_PER_YEAR = 30, 366
# Sentinels for "no date": the minimum and maximum dates of common systems.
_SENTINELS = ("1900-01-01", "1904-01-01", "1970-01-01", "2038-01-19", "2099-12-31", "2190-01-01")
_DEFAULT_YEAR_FIRST_DAY = int(np.datetime64(str(DEFAULT_YEAR), "D").astype(np.int64))


class DailyCounts(NamedTuple):
    # One row per (`day` since 1970, `yearless`). `rows` is the row count, `unzoned` the count
    # without a time zone, and `earliest` and `latest` the range of time of day of the unzoned rows.
    days: pd.DataFrame
    has_offsets: bool
    is_calendar: bool


class TimeInterpretation(NamedTuple):
    # Indexed by day of DEFAULT_YEAR; UNPARSED for a day that the actual year lacks.
    year_shifts: IntArray | None
    placeholder_days: IntArray
    zone: str | None
    needs_localization: bool  # whether times without a time zone are local times in `zone`
    # no offset but UTC occurs, e.g. some times end in Z and the rest have no suffix
    is_all_utc: bool


def count_rows_by_day(parsed: ParsedTimes) -> DailyCounts:
    counts = np.zeros((2, _LAST_DAY - _FIRST_DAY + 1, 4), np.int64)
    _accumulate_daily_counts(
        parsed.times,
        parsed.broadcast_mask(parsed.yearless),
        parsed.broadcast_mask(parsed.zoned),
        counts,
    )
    yearless, day = np.nonzero(counts[..., 0])
    days = pd.DataFrame(counts[yearless, day], columns=["rows", "unzoned", "earliest", "latest"])
    days = days.assign(day=day + _FIRST_DAY, yearless=yearless > 0)
    return DailyCounts(days, parsed.has_offsets, parsed.is_calendar)


def infer_time_interpretation(
    daily_counts: list[DailyCounts], column_name: str, settings: ReadSettings
) -> TimeInterpretation:
    """Infer from the `daily_counts` of all partitions. `column_name` is for error messages."""
    days = pd.concat([counts.days for counts in daily_counts], ignore_index=True)
    shifts = None
    if days["yearless"].any():
        shifts = _compute_year_shifts(np.unique(days["day"][days["yearless"]]), settings.year)
        shifted = apply_year_shifts(
            days["day"].to_numpy() * DAY, days["yearless"].to_numpy(), shifts
        )
        days = days.assign(day=shifted // DAY)[shifted != UNPARSED]
    is_calendar = any(counts.is_calendar for counts in daily_counts)
    placeholders = (
        _find_placeholder_days(days) if is_calendar and len(days) else np.empty(0, np.int64)
    )

    is_zoned = bool((days["rows"] > days["unzoned"]).any())
    is_all_utc = is_zoned and not any(counts.has_offsets for counts in daily_counts)
    naive_days = days[(days["unzoned"] > 0) & ~days["day"].isin(placeholders) & (not is_all_utc)]
    # Dates without a time of day are the same in every zone.
    has_clock = naive_days["earliest"].min() < naive_days["latest"].max()
    if settings.timezone and is_calendar and (is_zoned or has_clock):
        return TimeInterpretation(shifts, placeholders, settings.timezone, True, is_all_utc)
    if is_zoned and len(naive_days):
        raise NeedsChoice(
            f"Some times in “{column_name}” carry an offset from UTC and others do not. "
            "In which time zone are those without one?",
            "timezone",
        )
    return TimeInterpretation(shifts, placeholders, "UTC" if is_zoned else None, False, is_all_utc)


def apply_year_shifts(times: IntArray, yearless: BoolArray, shifts: IntArray) -> IntArray:
    rows = np.flatnonzero(yearless & (times != UNPARSED))
    shifted = times.copy()
    # Clip, because a UTC offset can move a time into the adjacent year.
    shift = shifts[np.clip(times[rows] // DAY - _DEFAULT_YEAR_FIRST_DAY, 0, len(shifts) - 1)]
    shifted[rows] = np.where(shift == UNPARSED, UNPARSED, times[rows] + shift)
    return shifted


def is_on_days(times: IntArray, days: IntArray) -> BoolArray:
    if not len(days):
        return np.zeros(len(times), np.bool_)
    return np.isin(np.clip(times // DAY, _FIRST_DAY, _LAST_DAY), days) & (times != UNPARSED)


def _compute_year_shifts(observed_days: IntArray, year: int | str | None) -> IntArray:
    """Return the shift in nanoseconds from each day of DEFAULT_YEAR to that day in `year`.

    For a range such as "2023-2024", the second year ends at the longest gap in `observed_days`.
    """
    match = re.fullmatch(r"\s*(19\d\d|20\d\d)(?:\s*[-/–]\s*(\d{4}))?\s*", str(year))
    if not match or (match[2] and int(match[2]) != int(match[1]) + 1):
        raise NeedsChoice(f"The year must be like 2024, or 2023-2024; got {year!r}.", "year")
    first_year, second_year = int(match[1]), int(match[2] or match[1])
    start_day = (
        observed_days[np.diff(observed_days).argmax() + 1]
        if len(observed_days) > 1
        else observed_days[0]
    )
    shifts = np.full(_DAYS_PER_YEAR, UNPARSED)
    for day_index in range(_DAYS_PER_YEAR):
        date = np.datetime64(_DEFAULT_YEAR_FIRST_DAY + day_index, "D").item()
        with contextlib.suppress(ValueError):  # 29 February
            actual_date = date.replace(
                year=first_year if _DEFAULT_YEAR_FIRST_DAY + day_index >= start_day else second_year
            )
            shifts[day_index] = (actual_date - date).days * DAY
    return shifts


def _find_placeholder_days(days: pd.DataFrame) -> IntArray:
    """Return the days that are sentinels for "unknown", or implausibly far from the others.

    The log is split into periods at gaps of over a year, so a long continuous log is one period.
    """
    day, row_counts = days["day"].to_numpy(), days["rows"].to_numpy()
    is_out_of_range = (day <= _FIRST_DAY + 1) | (day >= _LAST_DAY - 1)
    first_day = day.min()
    if day.max() - first_day < _DAYS_PER_YEAR:
        return day[is_out_of_range]
    month = (day - first_day) // _DAYS_PER_MONTH
    counts = np.bincount(month, row_counts * ~is_out_of_range)
    active_months = np.flatnonzero(counts)
    periods = (
        np.split(active_months, np.flatnonzero(np.diff(active_months) > 12) + 1)
        if len(active_months)
        else []
    )
    sentinels = (
        np.array(_SENTINELS, "datetime64[D]").astype(np.int64) - first_day
    ) // _DAYS_PER_MONTH
    sentinel_flags = [
        period[-1] - period[0] <= 1 and bool((np.abs(sentinels - period[0]) <= 1).any())
        for period in periods
    ]
    if all(sentinel_flags):
        return day[is_out_of_range]
    main_period = max(
        (
            period
            for period, is_sentinel in zip(periods, sentinel_flags, strict=True)
            if not is_sentinel
        ),
        key=lambda period: counts[period].sum(),
    )
    current_month = (int(time.time()) * SECOND // DAY - first_day) // _DAYS_PER_MONTH
    is_placeholder = np.zeros(len(counts), np.bool_)
    for period, is_sentinel in zip(periods, sentinel_flags, strict=True):
        distance = max(period[0] - main_period[-1], main_period[0] - period[-1])
        is_rare = counts[period].sum() <= max(0.01 * counts.sum(), min(2, 0.1 * counts.sum()))
        is_far = distance > max(120, 3 * (main_period[-1] - main_period[0]))
        is_placeholder[period] = (
            is_sentinel or (is_rare and is_far) or period[0] > current_month + 1 >= main_period[-1]
        )
    return day[is_out_of_range | is_placeholder[month]]


@kernel
def _accumulate_daily_counts(
    times: IntArray, yearless: BoolArray, zoned: BoolArray, out: IntArray
) -> None:
    """Accumulate per-day statistics of `times` in `out`.

    `times`, `yearless` and `zoned` have shape (n_rows,). `out` has shape (2, n_days, 4) and is
    indexed by the yearless flag and the day. Its last axis holds the row count, the count of rows
    without a time zone, and the minimum and maximum time of day of those rows.
    """
    for row, timestamp in enumerate(times):
        if timestamp == UNPARSED:
            continue
        day = min(max(timestamp // DAY, _FIRST_DAY), _LAST_DAY)
        yearless_index = int(yearless[row])
        day_index = day - _FIRST_DAY
        time_of_day = timestamp - day * DAY
        out[yearless_index, day_index, 0] += 1
        if not zoned[row]:
            is_first = out[yearless_index, day_index, 1] == 0
            out[yearless_index, day_index, 1] += 1
            out[yearless_index, day_index, 2] = (
                time_of_day if is_first else min(out[yearless_index, day_index, 2], time_of_day)
            )
            out[yearless_index, day_index, 3] = max(out[yearless_index, day_index, 3], time_of_day)
