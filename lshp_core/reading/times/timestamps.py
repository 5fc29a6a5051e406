"""Parse a time column of any type or format, and convert it to a single time zone."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.reading.columns.role_assignment import Roles
from lshp_core.reading.settings import Moment, ReadSettings
from lshp_core.reading.table import Table
from lshp_core.reading.times.date_formats import MIDNIGHT, NUMBER, infer_date_format
from lshp_core.reading.times.dates import read_dates
from lshp_core.reading.times.export_times import parse_exports
from lshp_core.reading.times.numeric_times import DAY_COUNTS, read_numeric_times
from lshp_core.reading.times.parsed_times import UNPARSED, ParsedTimes, to_nanoseconds
from lshp_core.reading.times.time_inference import (
    TimeInterpretation,
    apply_year_shifts,
    count_rows_by_day,
    infer_time_interpretation,
    is_on_days,
)
from lshp_core.reading.times.timezones import localize_times
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, IntArray
from lshp_core.text.durations import UNITS, get_unit_duration


class Times(NamedTuple):
    values: IntArray
    is_placeholder: BoolArray
    zone: str | None
    description: str


def read_times(
    table: Table,
    roles: Roles,
    settings: ReadSettings,
    interpretation: TimeInterpretation | None = None,
) -> Times:
    """Parse the time columns, and apply the year, the placeholder dates and the time zone.

    If `table` is one partition, pass the full log's `interpretation`.
    """
    parsed = parse_times(table, roles, settings)
    interpretation = interpretation or infer_time_interpretation(
        [count_rows_by_day(parsed)], " + ".join(roles.time), settings
    )
    times = parsed.times
    description = parsed.description
    zone = interpretation.zone
    if interpretation.year_shifts is not None:
        times = apply_year_shifts(
            times, parsed.broadcast_mask(parsed.yearless), interpretation.year_shifts
        )
    if parsed.example and times[parsed.example[0]] != UNPARSED:
        example_time = pd.Timestamp(times[parsed.example[0]])
        description += f": “{parsed.example[1]}” is {example_time.day} {example_time:%B %Y, %H:%M}"
    is_placeholder = is_on_days(times, interpretation.placeholder_days)
    if zone and interpretation.needs_localization and not interpretation.is_all_utc:
        naive_rows = np.flatnonzero(
            (times != UNPARSED) & ~is_placeholder & ~parsed.broadcast_mask(parsed.zoned)
        )
        times[naive_rows] = localize_times(
            times[naive_rows], zone, lambda: _get_user_codes(table, roles)[naive_rows]
        )
    zone_suffix = f", shown in {zone}" if zone else ""
    return Times(times, is_placeholder, zone, description + parsed.remark + zone_suffix)


def parse_times(table: Table, roles: Roles, settings: ReadSettings) -> ParsedTimes:
    """Parse each row's time, without the log-wide adjustments of `TimeInterpretation`."""

    def parse_column(column: column_ops.Column, time_format: str | None) -> ParsedTimes:
        return _parse_time_column(
            column, " + ".join(roles.time), replace(settings, time_format=time_format)
        )

    if table.exports:
        bounds = sorted({0, *table.exports, len(table)})
        columns = [
            _combine_date_and_time(table.data[start:stop], roles.time)
            for start, stop in pairwise(bounds)
        ]
        parsed = parse_exports(columns, parse_column, settings.time_format, table.date_order)
    else:
        parsed = parse_column(_combine_date_and_time(table.data, roles.time), settings.time_format)
    if roles.is_local:
        return parsed._replace(zoned=False, remark=", on the site's own clock")
    return parsed._replace(zoned=True) if roles.is_utc and parsed.is_calendar else parsed


def parse_time_setting(
    value: Moment, zone: str | None, setting_name: str, inclusive: bool = False
) -> int:
    """Parse a date or time setting to nanoseconds.

    With `inclusive`, a date without a time of day maps to its last nanosecond.
    """
    text = str(value).strip()
    date_format = infer_date_format(text)
    try:
        if date_format is None or date_format.ambiguous_field_count or not date_format.has_year:
            raise ValueError(text)
        timestamps = pd.DatetimeIndex([pd.Timestamp(text)]).as_unit("ns")
    except ValueError:
        raise InputError(
            f"{setting_name} must be a date such as 2024-03-01 or 2024-03-01 14:30; got {value!r}."
        ) from None
    is_end_of_day = inclusive and not date_format.has_clock
    timestamps += pd.Timedelta(days=int(is_end_of_day))
    nanoseconds = timestamps.astype(np.int64).to_numpy()
    utc_times = localize_times(nanoseconds, zone) if zone and timestamps.tz is None else nanoseconds
    return int(utc_times[0]) - is_end_of_day


def _get_user_codes(table: Table, roles: Roles) -> IntArray:
    return (
        column_ops.encode_column(table.data[roles.user]).codes
        if roles.user
        else np.zeros(len(table), int)
    )


def _combine_date_and_time(data: pa.Table, names: tuple[str, ...]) -> column_ops.Column:
    if len(names) == 1:
        return data[names[0]]
    date, clock = (
        pc.utf8_trim_whitespace(column_ops.cast_to_string(data[name])).cast(pa.string())
        for name in names
    )
    if not any(map(infer_date_format, column_ops.sample_values(date, 20))):
        date, clock = clock, date
    if any(":" in value for value in column_ops.sample_values(date)):
        date = pc.replace_substring_regex(date, MIDNIGHT, "")
    # A missing time of day gives a missing time, not midnight.
    return pc.if_else(pc.equal(clock, ""), "", pc.binary_join_element_wise(date, clock, " "))


def _parse_time_column(
    column: column_ops.Column, column_name: str, settings: ReadSettings
) -> ParsedTimes:
    data_type = column.type
    if pa.types.is_timestamp(data_type):
        return ParsedTimes(
            to_nanoseconds(column, UNITS[data_type.unit]),
            "stored as times",
            data_type.tz is not None,
        )
    if pa.types.is_duration(data_type):
        description = "durations, shown as if counted from 1 January 1970"
        return ParsedTimes(
            to_nanoseconds(column, UNITS[data_type.unit]), description, is_calendar=False
        )

    time_format = settings.time_format
    values = [value for value in column_ops.sample_values(column) if value]
    if time_format and (time_format.lower() in DAY_COUNTS or get_unit_duration(time_format)):
        return read_numeric_times(column, column_name, values, time_format.lower())
    numbers = [value for value in values if NUMBER.fullmatch(value)]
    are_dates = sum(map(bool, map(infer_date_format, numbers))) > 0.9 * len(numbers)  # 20240301
    if len(numbers) > len(values) / 2 and not are_dates and "%" not in (time_format or ""):
        return read_numeric_times(column, column_name, numbers, None)
    return read_dates(column_ops.cast_to_string(column), column_name, time_format, settings.year)
