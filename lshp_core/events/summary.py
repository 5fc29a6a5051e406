"""Descriptive statistics of a log: the paper's Table 1, activity over time, and gaps."""

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.text.durations import DAY, HOUR, MINUTE, MODEL_UNIT, SECOND

_PERIODS = {
    "second": SECOND,
    "minute": MINUTE,
    "hour": HOUR,
    "day": DAY,
    "week": 7 * DAY,
    "30 days": 30 * DAY,
}
_MAX_PERIODS = 400
_BINS_PER_DECADE = 6


def compute_paper_statistics(log: EventLog) -> pd.DataFrame:
    """Compute the paper's Table 1.

    The paper's "sequences" are users, its "items" are actions, and its "clicks" are events.
    """
    spans = log.logged_times[log.user_offsets[1:] - 1] - log.logged_times[log.user_offsets[:-1]]
    distributions = {
        "Events per user": log.events_per_user,
        "Sessions per user": log.sessions_per_user,
        "Events per session": np.diff(log.session_offsets),
        "First to last event, in days": spans / DAY,
        "The same in the paper's half-hours": spans / MODEL_UNIT,
    }
    return pd.DataFrame(
        [
            (name, values.mean(), values.std(), np.median(values))
            for name, values in distributions.items()
        ],
        columns=["statistic", "mean", "sd", "median"],
    )


def count_activity(log: EventLog) -> tuple[pd.DataFrame, str]:
    """Return event and session counts per period, and the name of the period length."""
    times = log.local_times
    first = int(times.min())
    span = int(times.max()) - first
    candidate_periods = (
        item for item in _PERIODS.items() if item[1] >= log.tick and span <= _MAX_PERIODS * item[1]
    )
    name, length = next(candidate_periods, ("30 days", 30 * DAY))
    first -= (first - 4 * DAY) % length  # 1970 began on a Thursday, and weeks begin on Monday
    period = (times - first) // length
    events = np.bincount(period)
    frame = {
        "time": pd.to_datetime(first + length * np.arange(len(events))),
        "events": events,
        "sessions": np.bincount(period[log.opens_session], minlength=len(events)),
    }
    return pd.DataFrame(frame), name


def compute_gap_histogram(log: EventLog) -> pd.DataFrame:
    """Count inter-event gaps in logarithmic bins, within sessions and between sessions."""
    gaps = np.diff(log.logged_times, prepend=log.start)
    is_positive = (gaps > 0) & ~log.opens_user
    # One bin edge equals the session gap, so that no bin spans that threshold.
    bins = np.ceil(np.log10(gaps[is_positive] / log.session_gap) * _BINS_PER_DECADE - 1e-9).astype(
        int
    )
    min_bin = bins.min(initial=0)
    is_between_sessions = log.opens_session[is_positive]
    n_bins = bins.max(initial=0) - min_bin + 1
    edges = log.session_gap * 10.0 ** ((min_bin - 1 + np.arange(n_bins + 1)) / _BINS_PER_DECADE)
    return pd.DataFrame(
        {
            "low": edges[:-1],
            "high": edges[1:],
            "within": np.bincount(bins[~is_between_sessions] - min_bin, minlength=n_bins),
            "between": np.bincount(bins[is_between_sessions] - min_bin, minlength=n_bins),
        }
    )
