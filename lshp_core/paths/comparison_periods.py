"""Selection of complete periods with matching weekdays, in the log's time zone."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.paths.periods import compute_period_edges, format_start_dates
from lshp_core.reading.times.timestamps import parse_time_setting
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import IntArray
from lshp_core.text.durations import DAY, format_duration, parse_duration

_WEEK_DAYS = 7
_MONTH_DAYS = 28
_MAX_PERIODS = 60
_MAX_AFTER_PERIODS = 4
_MAX_DAYS = 5000


class ComparisonPeriods(NamedTuple):
    """Periods of `days` days. Every `stride`-th one, counting from the last, is compared."""

    midnights: IntArray  # from the first period's start to the last one's end
    dates: pd.Index  # `midnights` as ISO dates
    days: int
    stride: int
    n_after: int | None  # the number of periods after the date `at`, if it is given

    @property
    def edges(self) -> IntArray:
        return self.midnights[:: self.days]

    @property
    def compared(self) -> IntArray:
        return np.arange(len(self.edges) - 2, -1, -self.stride)[::-1]

    @property
    def compared_dates(self) -> pd.Index:
        """The start dates of the compared periods."""
        return self.dates[:: self.days][self.compared]


def build_comparison_periods(
    log: EventLog, start: int, period: str | None, at: str | None
) -> ComparisonPeriods:
    """Build periods of length `period`, aligned to the date `at` or else to the log's end.

    `start` is the start of the full log. An incomplete first or last day is excluded.
    """
    midnights = compute_period_edges(
        log, "day", max(start, log.logged_end - _MAX_DAYS * DAY), log.logged_end
    )
    midnights = midnights[(midnights > start - log.tick) & (midnights <= log.logged_end + log.tick)]
    n_days = len(midnights) - 1
    length = (
        parse_duration(period, "period")
        if period
        else DAY * (_WEEK_DAYS if n_days >= 2 * _WEEK_DAYS else 1)
    )
    days = length // DAY
    if length % DAY:
        raise InputError(
            f"A period is a whole number of days, such as 1d or 7d; got {period!r}.", "period"
        )
    # For periods of _MONTH_DAYS or more, differences in weekday composition are negligible.
    stride = 1 if days >= _MONTH_DAYS else int(np.lcm(days, _WEEK_DAYS)) // days
    end = n_days
    n_after = None
    if at is not None:
        split_day = int(np.searchsorted(midnights, parse_time_setting(at, log.zone, "The date")))
        n_after = min((n_days - split_day) // days, _MAX_AFTER_PERIODS if stride == 1 else 1)
        end = split_day + n_after * days
        if n_after < 1 or split_day < days:
            first, last = log.to_timestamps([start, log.logged_end])
            raise InputError(
                f"The log runs from {first:%Y-%m-%d} to {last:%Y-%m-%d}, so it lacks a whole "
                f"{format_duration(days * DAY)} on each side of {pd.Timestamp(at):%Y-%m-%d}.",
                "at",
            )
    n_periods = min(end // days, _MAX_PERIODS * stride)
    if n_periods < 2:
        raise InputError(
            f"The log has fewer than two whole periods of {format_duration(days * DAY)} "
            "to compare.",
            "period",
        )
    if n_periods <= stride:
        raise InputError(
            f"The log is too short to compare a period of {format_duration(days * DAY)} with the "
            "same weekdays before it.",
            "period",
        )
    midnights = midnights[end - n_periods * days : end + 1]
    return ComparisonPeriods(midnights, format_start_dates(log, midnights), days, stride, n_after)
