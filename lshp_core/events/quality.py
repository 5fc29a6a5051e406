"""Data quality checks for issues that affect the fit: tied times, duplicates and bots."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.events import column_ops
from lshp_core.events.cleaning import mark_duplicates
from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import BASKETS
from lshp_core.text.durations import DAY, HOUR, SECOND, format_duration

_MIN_BOT_EVENTS = 100
_MIN_REPORTED_TIED_SHARE = 0.01


class QualityReport(NamedTuple):
    tied_share: float  # share of events tied with the same user's previous event
    duplicates: int  # events with the same user, action and time as another
    bots: pd.DataFrame  # columns: user, events, why

    def describe_issues(self, log: EventLog) -> dict[str, str]:
        """Return a message for each detected issue, keyed by the issue's name."""
        notes = {}
        if self.tied_share >= _MIN_REPORTED_TIED_SHARE and log.kind != BASKETS:
            effect = (
                f"They are read in the order of {_describe_tie_order(log)}."
                if log.ties_spread
                else (
                    "Such events do not count as leading to each other, "
                    "unless ties are read in row order."
                )
            )
            notes["ties"] = (
                f"{self.tied_share:.0%} of events share a timestamp with "
                f"the user's previous one. {effect}"
            )
        if self.duplicates:
            notes["duplicates"] = (
                f"{self.duplicates:,} "
                f"{'row repeats' if self.duplicates == 1 else 'rows repeat'} the user, "
                "action and time of another. All are kept."
            )
        if len(self.bots):
            bot_summary = (
                "1 user looks like a bot"
                if len(self.bots) == 1
                else f"{len(self.bots):,} users look like bots"
            )
            share = self.bots["events"].sum() / len(log)
            notes["bots"] = f"{bot_summary}, with {share:.1%} of all events. They are kept."
        return notes


def check_quality(log: EventLog) -> QualityReport:
    times = log.logged_times
    actions = log.action_codes
    is_tied = np.append(False, np.diff(times) == 0) & ~log.opens_user
    if log.ties_spread:
        actions = np.sort(np.cumsum(~is_tied) * len(log.actions) + actions)
    return QualityReport(
        float(is_tied.mean()),
        int(mark_duplicates(actions, times, log.opens_user).sum()),
        _detect_bots(log),
    )


def _describe_tie_order(log: EventLog) -> str:
    return ", ".join(log.origin.roles.order if log.origin else ()) or "the file's rows"


def _detect_bots(log: EventLog) -> pd.DataFrame:
    counts = log.events_per_user
    reasons = {}
    outlier_count = 10 * np.quantile(counts, 0.99 if len(counts) >= 100 else 0.9, method="lower")
    times = log.logged_times
    for user in np.flatnonzero(counts >= _MIN_BOT_EVENTS):
        gaps = np.diff(times[log.user_offsets[user] : log.user_offsets[user + 1]])
        gaps = gaps[gaps > 0]
        if log.users[user].lower() in column_ops.NULL_LIKE | {"0", "-1", "anonymous", "guest"} and (
            counts[user] >= outlier_count / 5
        ):
            reasons[user] = "the id may stand for everyone who is unknown"
        elif len(gaps) < _MIN_BOT_EVENTS - 1:
            continue
        elif counts[user] >= max(outlier_count, 500):
            reasons[user] = (
                f"{counts[user] / np.median(counts):,.0f} times the events of a typical user"
            )
        elif log.tick < HOUR:
            median_gap = np.median(gaps)
            active_durations = np.diff(
                np.cumsum(np.append(0, gaps * (gaps <= HOUR)))[
                    np.r_[0, np.flatnonzero(gaps > HOUR), -1]
                ]
            )
            if (
                median_gap > log.tick * (log.tick > SECOND)
                and (np.abs(gaps - median_gap) <= median_gap / 20).mean() > 0.9
            ):
                reasons[user] = f"acts every {format_duration(median_gap)}, like clockwork"
            elif active_durations.max() > 1.5 * DAY:
                reasons[user] = (
                    f"active for {format_duration(active_durations.max())} without an hour's break"
                )
    users = np.array(list(reasons), np.int64)
    frame = pd.DataFrame(
        {"user": log.users[users], "events": counts[users], "why": list(reasons.values())}
    )
    return frame.sort_values("events", ascending=False, ignore_index=True)
