"""Parse date strings. A column may mix formats, but has a single day/month order."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.reading import sql
from lshp_core.reading.times.date_formats import (
    DAY_FIRST,
    MONTH_FIRST,
    ORDERS,
    YEAR_FIRST,
    DateFormat,
    infer_date_format,
)
from lshp_core.reading.times.months import translate_date_column
from lshp_core.reading.times.parsed_times import (
    DEFAULT_YEAR,
    EARLIEST,
    UNPARSED,
    ParsedTimes,
    to_nanoseconds,
)
from lshp_core.runtime.errors import InputError, NeedsChoice
from lshp_core.runtime.jit import BoolArray, IntArray, run_in_parallel, split_into_slices
from lshp_core.text.durations import DAY, SECOND

_MAX_FORMATS = 40
_SAMPLE_SIZE = 1000
_MIN_YEAR_FIRST_ODDS = 1000
_ISO = re.compile(r"%Y-%m-%d[ T]%H:%M(:%S(\.%[fn])?)?(Z|%z)?")


def read_dates(
    text: column_ops.Column, column_name: str, time_format: str | None, year: int | str | None
) -> ParsedTimes:
    """Parse a column of date strings.

    `time_format` is a strptime format, one of ORDERS, or None to infer it.
    """
    values = [value for value in column_ops.sample_values(text) if value]
    date_formats = _rank_formats_by_frequency(values)
    if time_format not in (None, *ORDERS):
        date_formats = [_build_explicit_format(str(time_format))]
    if not date_formats:
        raise InputError(
            f"The times in “{column_name}” cannot be read: "
            f"{', '.join(map(repr, values[:3])) or 'it is empty'}. "
            "Choose another column, or give their format, such as %d/%m/%Y %H:%M.",
            "time",
            "time_format",
        )
    primary_format = date_formats[0]
    example = next(
        (value for value in values if infer_date_format(value) == primary_format),
        (values or [""])[0],
    )
    if not primary_format.has_year and year is None:
        raise NeedsChoice(
            f"The year is missing from the times in “{column_name}”, such as "
            f"{example!r}. Which year is it? "
            "For a log that runs over New Year, give both, as in 2023-2024.",
            "year",
        )
    parser = _DateParser(text, date_formats, discover=time_format in (None, *ORDERS))
    order = time_format if time_format in ORDERS else None
    times, zoned, order = parser.parse_column(order, column_name)
    example_rows = np.flatnonzero(times[:_SAMPLE_SIZE] != UNPARSED)[:1].tolist()
    has_order = any(date_format.ambiguous_field_count for date_format in parser.date_formats)
    zones = sorted(
        {
            date_format.zone
            for date_format in parser.date_formats
            if date_format.zone and date_format.offset is None
        }
    )
    return ParsedTimes(
        times,
        f"{order} dates" if has_order else "dates",
        zoned,
        has_offsets=any(
            date_format.zone not in ("Z", "UTC")
            for date_format in parser.date_formats
            if date_format.offset is not None
        ),
        yearless=parser.yearless,
        time_format=order if has_order else None,
        example=(example_rows[0], parser.get_cell(example_rows[0])) if example_rows else None,
        remark=f" (the zone {zones[0]} is not converted)" if zones else "",
    )


def _rank_formats_by_frequency(values: list[str]) -> list[DateFormat]:
    return [
        date_format
        for date_format, _ in Counter(filter(None, map(infer_date_format, values))).most_common()
    ]


def _build_explicit_format(time_format: str) -> DateFormat:
    if "%" not in time_format:
        raise InputError(
            f"time_format={time_format!r} is not a time format. Give "
            f"{', '.join(ORDERS)}, a unit such as seconds "
            "or ms, or a pattern such as %d/%m/%Y %H:%M."
        )
    return DateFormat(time_format, offset=0 if re.search("%[zZ]", time_format) else None)


class _DateParser:
    """Parses a column in one pass per format, each over the rows that are still unparsed."""

    def __init__(
        self, text: column_ops.Column, date_formats: list[DateFormat], discover: bool
    ) -> None:
        self.text = text
        self.date_formats = date_formats
        self.discover = discover
        self.yearless = np.zeros(len(text), np.bool_)

    def parse_column(self, order: str | None, column_name: str) -> tuple[IntArray, BoolArray, str]:
        """Return the times, a mask of those with a time zone, and the day/month order."""
        if order is not None:
            return *self._parse_with_order(order), order
        if any(date_format.ambiguous_field_count for date_format in self.date_formats):
            sample_parser = _DateParser(
                column_ops.take_rows(
                    self.text, column_ops.sample_indices(len(self.text), _SAMPLE_SIZE)
                ),
                self.date_formats,
                True,
            )
            if self.date_formats[0].ambiguous_field_count == 3 and sample_parser._is_year_first(
                column_name
            ):
                return self.parse_column(YEAR_FIRST, column_name)
            day_first_rows, month_first_rows = sample_parser._classify_rows_by_order()[:2]
            if (
                min(len(day_first_rows), len(month_first_rows)) == 0
                and len(day_first_rows) + len(month_first_rows) >= 20
            ):
                return self.parse_column(
                    DAY_FIRST if len(day_first_rows) else MONTH_FIRST, column_name
                )
        else:
            result = self._parse_with_order(DAY_FIRST)
            if not any(date_format.ambiguous_field_count for date_format in self.date_formats):
                return *result, DAY_FIRST
        return self.parse_column(self._infer_order(column_name), column_name)

    def _is_year_first(self, column_name: str) -> bool:
        """Decide by a likelihood ratio whether a two-digit year is the first field.

        In the wrong order, 24/03/14 to 24/03/27 spread over many years. If dates are uniform within
        the log's span, each one contributes the ratio of the two spans to the odds.
        """
        times_by_order = {order: self._parse_with_order(order)[0] for order in ORDERS}
        days = {
            order: np.unique(times[times != UNPARSED] // DAY)
            for order, times in times_by_order.items()
        }
        alternative_order = max((DAY_FIRST, MONTH_FIRST), key=lambda order: len(days[order]))
        year_first_days, alternative_days = days[YEAR_FIRST], days[alternative_order]
        if len(year_first_days) < 0.95 * len(alternative_days) or not len(alternative_days):
            return len(year_first_days) > len(alternative_days)
        spans = [
            np.ptp(np.quantile(candidate_days, [0.02, 0.98], method="nearest")) + 1
            for candidate_days in (year_first_days, alternative_days)
        ]
        log_odds = len(year_first_days) * np.log(spans[1] / spans[0])
        # Monthly dates are not uniform: read year first, 15/01/20 to 15/12/24 would resemble a few
        # days of each month.
        is_uniform = spans[0] < 62 or len(set(pd.to_datetime(year_first_days * DAY).day)) >= 10
        if log_odds <= 0 or (is_uniform and log_odds > np.log(_MIN_YEAR_FIRST_ODDS)):
            return bool(log_odds > 0)
        row = int(
            np.flatnonzero(
                (times_by_order[YEAR_FIRST] != UNPARSED)
                & (times_by_order[alternative_order] != UNPARSED)
            )[0]
        )
        raise NeedsChoice(
            f"Does the year come first or last in “{column_name}”? Its dates, such as "
            f"{self.get_cell(row)!r}, can be read either way.",
            "time_format",
            {
                order: f"{order.replace('-', ' ').capitalize()}: "
                f"{pd.Timestamp(times[row]):%d %B %Y}"
                for order, times in times_by_order.items()
                if times[row] != UNPARSED
            },
        )

    def _classify_rows_by_order(self) -> tuple[IntArray, IntArray, IntArray]:
        """Return the indices of day-first-only, month-first-only and ambiguous rows."""
        day_first_times, month_first_times = (
            self._parse_with_order(order)[0] for order in (DAY_FIRST, MONTH_FIRST)
        )
        # Ignore placeholders such as 31/12/9999, whose format often differs from that of the data.
        placeholder_start = np.datetime64("2099", "ns").astype(np.int64)
        is_plausible = np.maximum(day_first_times, month_first_times) < placeholder_start
        is_day_first = (day_first_times > EARLIEST) & is_plausible
        is_month_first = (month_first_times > EARLIEST) & is_plausible
        is_ambiguous = is_day_first & is_month_first & (day_first_times != month_first_times)
        return (
            np.flatnonzero(is_day_first & ~is_month_first),
            np.flatnonzero(is_month_first & ~is_day_first),
            np.flatnonzero(is_ambiguous),
        )

    def _infer_order(self, column_name: str) -> str:
        day_first_rows, month_first_rows, ambiguous_rows = self._classify_rows_by_order()
        minority_count, majority_count = sorted((len(day_first_rows), len(month_first_rows)))
        if minority_count > majority_count / 20:
            raise InputError(
                f"The dates in “{column_name}” mix two orders: "
                f"{self.get_cell(day_first_rows[0])!r} has the day first "
                f"and {self.get_cell(month_first_rows[0])!r} the month, so the "
                "others could be either. Export "
                "them in one format."
            )
        # One unambiguous row among thousands may be a typo, so it does not determine the order.
        if len(ambiguous_rows) and majority_count <= len(ambiguous_rows) / 1000:
            example = self.get_cell(ambiguous_rows[0])
            dates_by_order = {
                order: pd.Timestamp(self._parse_with_order(order)[0][ambiguous_rows[0]])
                for order in (DAY_FIRST, MONTH_FIRST)
            }
            raise NeedsChoice(
                f"Does the day or the month come first in “{column_name}”? Its "
                f"dates, such as {example!r}, "
                "can be read either way.",
                "time_format",
                {
                    order: (
                        f"{order.replace('-', ' ').capitalize()}: {example} is {date.day} {date:%B}"
                    )
                    for order, date in dates_by_order.items()
                },
            )
        return MONTH_FIRST if len(month_first_rows) > len(day_first_rows) else DAY_FIRST

    def get_cell(self, row: int) -> str:
        return str(self.text[int(row)].as_py()).strip()

    def _parse_with_order(self, order: str) -> tuple[IntArray, BoolArray]:
        primary_format = self.date_formats[0]
        times = _parse_with_format(self.text, primary_format, order)
        zoned = np.full(len(times), primary_format.offset is not None)
        self.yearless[:] = not primary_format.has_year
        rows = np.flatnonzero(times == UNPARSED)
        tried_count = 1
        remaining_text = pc.utf8_trim_whitespace(column_ops.take_rows(self.text, rows))
        while len(rows):
            is_unparsed = pc.fill_null(
                pc.match_substring_regex(remaining_text, r"\d"), False
            ).to_numpy() & (times[rows] == UNPARSED)
            rows, remaining_text = rows[is_unparsed], remaining_text.filter(is_unparsed)
            if tried_count == len(self.date_formats) and self.discover:
                discovered_formats = _rank_formats_by_frequency(
                    column_ops.sample_values(remaining_text)
                )
                self.date_formats += [
                    candidate
                    for candidate in discovered_formats
                    if candidate not in self.date_formats
                    and candidate.has_year >= primary_format.has_year
                ]
            if tried_count == min(len(self.date_formats), _MAX_FORMATS):
                break
            date_format = self.date_formats[tried_count]
            tried_count += 1
            if date_format.has_year >= primary_format.has_year:
                times[rows] = _parse_with_format(remaining_text, date_format, order)
                zoned[rows] = date_format.offset is not None
                self.yearless[rows] = not date_format.has_year
        return times, zoned & (times != UNPARSED)


def _parse_with_format(text: column_ops.Column, date_format: DateFormat, order: str) -> IntArray:
    """Parse `text` to nanoseconds, with Arrow for ISO 8601 and with DuckDB otherwise.

    Arrow is several times faster, but fails on a slice that contains any invalid value.
    """
    if date_format.offset or date_format.rewrites or not _ISO.fullmatch(date_format.template):
        return _parse_with_strptime(text, date_format, order)
    times = np.empty(len(text), np.int64)
    zone = None if date_format.offset is None else "UTC"
    suffix = "Z" if date_format.zone else ""

    def parse_slice(part: slice) -> None:
        part_text = text[part]
        with suppress(pa.ArrowInvalid):
            if not suffix or pc.all(pc.ends_with(part_text, suffix)).as_py():
                times[part] = to_nanoseconds(part_text.cast(pa.timestamp("ns", zone)), 1)
                return
        times[part] = _parse_with_strptime(part_text, date_format, order)

    run_in_parallel(parse_slice, split_into_slices(len(text)))
    return times


def _parse_with_strptime(text: column_ops.Column, date_format: DateFormat, order: str) -> IntArray:
    import duckdb

    value = "v"
    pattern = date_format.to_pattern(order)
    text = translate_date_column(text) if date_format.is_translated else text
    parameters: dict[str, str] = {}
    for index, (old, new) in enumerate(date_format.rewrites):
        value = f"replace({value}, $old{index}, $new{index})"
        parameters |= {f"old{index}": old, f"new{index}": new}
    if not date_format.has_year:
        value = f"'{DEFAULT_YEAR} ' || {value}"
        pattern = "%Y " + pattern
    unit = "ns" if "%n" in pattern else "us"
    try:
        counts = sql.evaluate_expression(
            f"epoch_{unit}(try_strptime({value}, $pattern))", text, pattern=pattern, **parameters
        )
    except duckdb.Error as error:
        raise InputError(f"The time format {pattern!r} cannot be used ({error}).") from None
    times = to_nanoseconds(counts, 1 if unit == "ns" else 1000)
    if len(clamped_rows := np.flatnonzero(times == EARLIEST)):
        # %Y also parses "24", as the year 24. Leave such rows unparsed for a format with %y.
        times[
            clamped_rows[
                ~pc.match_substring_regex(
                    column_ops.take_rows(text, clamped_rows), r"\d{4}"
                ).to_numpy()
            ]
        ] = UNPARSED
    if date_format.offset:
        times[times != UNPARSED] -= date_format.offset * SECOND
    return times
