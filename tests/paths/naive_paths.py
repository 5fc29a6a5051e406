"""Brute-force reference implementations of funnels, flows and retention."""

from collections import Counter
from itertools import groupby

import pandas as pd


def enumerate_attempts(events, steps, window, in_range=lambda time: True):
    """Yield the step times of each attempt. An event is a tuple (time, key, matched steps)."""

    def extend_attempt(indices):
        yield [events[index][0] for index in indices]
        start, key, _ = events[indices[0]]
        previous = events[indices[-1]][0]
        for index, (time, event_key, matched_steps) in enumerate(events):
            is_next = (
                index not in indices and event_key == key and previous <= time <= start + window
            )
            if is_next and len(indices) in matched_steps:
                yield from extend_attempt([*indices, index])

    for index, (time, _, matched_steps) in enumerate(events):
        if 0 in matched_steps and in_range(time):
            yield from extend_attempt([index])


def select_best_attempt(all_attempts):
    """Return the longest attempt, breaking ties by the earliest time at each step in turn."""
    return min(all_attempts, key=lambda times: (-len(times), times), default=[])


def enumerate_session_paths(frame, anchor, before, after, collapses_repeats):
    for _, session in frame.groupby(["user", "session"]):
        actions = session["action"].tolist()
        actions = [
            "(start)",
            *([action for action, _ in groupby(actions)] if collapses_repeats else actions),
            "(exit)",
        ]
        if anchor in actions:
            padded = ["(start)"] * before + actions + ["(exit)"] * after
            yield padded[actions.index(anchor) :][: before + 1 + after]


def enumerate_cohort_rows(frame, frequency, action, end):
    periods = frame["time"].dt.tz_localize(None).dt.to_period(frequency)
    first_periods = periods.groupby(frame["user"]).min()
    active = set(zip(frame["user"], periods, frame["action"], strict=True))
    for cohort, size in sorted(Counter(first_periods).items()):
        offset = 0
        while (cohort + offset + 1).start_time <= pd.Timestamp(end).tz_localize(None):
            returned_users = {
                user
                for user, period, event_action in active
                if period == cohort + offset
                and first_periods[user] == cohort
                and action in (None, event_action)
            }
            yield str(cohort.start_time.date()), offset, size, len(returned_users)
            offset += 1
