"""Calendar days, weeks starting on Monday, and months, in a log's time zone."""

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.reading.times.timezones import localize_times
from lshp_core.runtime.jit import IntArray
from lshp_core.text.durations import DAY

PERIODS = {"day": DAY, "week": 7 * DAY, "month": 30 * DAY}  # approximate lengths
_FREQUENCIES = {"day": "D", "week": "W-SUN", "month": "M"}


def compute_period_edges(log: EventLog, period: str, first: int, last: int) -> IntArray:
    """Return the edges of the calendar periods that cover the times `first` to `last`."""
    start, stop = log.to_timestamps([first, last]).tz_localize(None).to_period(_FREQUENCIES[period])
    midnights = pd.period_range(start, stop + 1).to_timestamp().as_unit("ns")
    local_times = midnights.astype(np.int64).to_numpy(copy=True)
    return localize_times(local_times, log.zone) if log.zone else local_times


def format_start_dates(log: EventLog, starts: IntArray) -> pd.Index:
    """Format the times `starts` as ISO dates in the log's time zone."""
    return log.to_timestamps(starts).strftime("%Y-%m-%d")
