from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from factories import generate_event_lists, make_frame, make_log
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import naive_paths as naive

from lshp_core import Step, properties, read_log, retention
from lshp_core.paths import conversion, entry_exit
from lshp_core.paths.flows import compute_flow
from lshp_core.paths.funnel_kernels import NEVER
from lshp_core.paths.funnels import build_funnel
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.text.durations import MINUTE

pytestmark = pytest.mark.kernels

ACTION_SETS = st.lists(st.sets(st.sampled_from("abc"), min_size=1), min_size=2, max_size=4)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    generate_event_lists(actions="abc", max_length=8),
    ACTION_SETS,
    st.sampled_from(["1m", "3m", "30m", "4h", "visit"]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.randoms(),
)
def test_funnel_matches_exhaustive_search(
    events, action_sets, within, has_same_item, has_date_range, has_filter, random
):
    frame = make_frame([*events, *(("z", action, 9) for action in "abc" * 2)])
    frame["item"] = [*(random.choice("xy") for _ in events), *"xxxyyy"]
    log = read_log(frame, user="user", action="action", session_gap="30m", kind="events")
    steps = [
        Step(sorted(actions), ["item = x"] if has_filter and index == 1 else [])
        for index, actions in enumerate(action_sets)
    ]
    dates = ("2024-03-01 00:03", "2024-03-01 00:32") if has_date_range else (None, None)
    funnel = build_funnel(log, steps, within, "item" if has_same_item else None, *dates)
    attempts = funnel.find_attempts()

    def is_in_range(time):
        return (
            not has_date_range
            or pd.Timestamp(dates[0]).value <= time <= pd.Timestamp(dates[1]).value
        )

    window = 10**18 if within == "visit" else pd.Timedelta(within).value
    expected = {}
    edges = log.start + MINUTE * np.array([1, 10, 20, 29, 39])
    by_period = np.zeros((2, 4), int)
    for user, user_events in log.to_frame().join(properties(log)).groupby("user"):
        history = [
            (
                row.time.value,
                (row.item if has_same_item else "", row.session if within == "visit" else 0),
                {
                    k
                    for k, actions in enumerate(action_sets)
                    if row.action in actions and not (has_filter and k == 1 and row.item != "x")
                },
            )
            for row in user_events.itertuples()
        ]
        all_attempts = list(naive.enumerate_attempts(history, steps, window, is_in_range))
        for period, (since, until) in enumerate(pairwise(edges)):
            lengths = {len(attempt) for attempt in all_attempts if since <= attempt[0] < until}
            by_period[:, period] += bool(lengths), len(steps) in lengths
        last_session = user_events[user_events["session"] == user_events["session"].max()]["time"]
        if within == "visit":
            is_open = log.end - last_session.max().value < 30 * MINUTE and any(
                attempt[0] >= last_session.min().value for attempt in all_attempts
            )
        else:
            is_open = any(attempt[0] + window > log.end for attempt in all_attempts)
        if all_attempts:
            expected[user] = (
                naive.select_best_attempt(all_attempts),
                is_open and len(naive.select_best_attempt(all_attempts)) < len(steps),
            )
    assert funnel.count_by_period(edges).tolist() == by_period.tolist()
    assert expected == {
        log.users[user]: ([time for time in times if time != NEVER], is_open)
        for user, times, is_open in zip(
            attempts.users, attempts.times.T, attempts.is_open, strict=True
        )
    }
    assert (
        log.times[attempts.last_event]
        == attempts.times[attempts.depth - 1, np.arange(len(attempts.users))]
    ).all()
    reached = [
        sum(len(times) > step for times, _ in expected.values()) for step in range(len(steps))
    ]
    assert (
        funnel.count_users().tolist()
        == conversion.build_step_table(funnel, attempts)["users"].tolist()
        == reached
    )


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), max_size=12), st.integers(1, 3))
def test_kaplan_meier_matches_product_limit_formula(subjects, n_event_free):
    events, censored = (
        np.array([time for time, has_event in subjects if has_event == kind], np.int64)
        for kind in (True, False)
    )
    survival = 1.0
    for time, count in Counter(events.tolist()).items():
        survival *= 1 - count / (n_event_free + sum(other >= time for other, _ in subjects))
    assert conversion.estimate_kaplan_meier(
        events, censored, len(subjects) + n_event_free
    ) == pytest.approx(1 - survival)


@settings(max_examples=200)
@given(
    generate_event_lists(),
    st.sampled_from(["(start)", "(exit)", "a"]),
    st.integers(0, 3),
    st.integers(0, 3),
    st.integers(1, 4),
    st.booleans(),
    st.data(),
)
def test_flow_matches_naive_session_paths(
    events, anchor, before, after, width, collapses_repeats, data
):
    log = make_log(events)
    before = 0 if anchor == "(start)" else before
    after = 0 if anchor == "(exit)" else after
    paths = list(
        naive.enumerate_session_paths(log.to_frame(), anchor, before, after, collapses_repeats)
    )
    branch = [
        (column - before, paths[-1][column])
        for column in data.draw(st.sets(st.integers(0, before + after), max_size=2))
    ]
    paths = [
        path for path in paths if all(path[before + step] == action for step, action in branch)
    ]
    for column in range(before + 1 + after):
        counts = Counter(sorted(path[column] for path in paths if path[column] in log.actions))
        for path in paths:
            if path[column] in counts and path[column] not in dict(counts.most_common(width)):
                path[column] = "(other)"

    steps, transitions = compute_flow(
        Partitioned(log), anchor, before, after, width, collapses_repeats, branch
    )
    assert steps.set_index(["step", "action"])["visits"].to_dict() == Counter(
        step_action for path in paths for step_action in enumerate(path, -before)
    )
    assert transitions.set_index(["step", "source", "target"])["visits"].to_dict() == Counter(
        (step, *pair) for path in paths for step, pair in enumerate(pairwise(path), -before)
    )


@given(
    generate_event_lists(),
    st.sampled_from([("day", "D"), ("week", "W-SUN"), ("month", "M")]),
    st.sampled_from([None, "a"]),
    st.sampled_from([None, "America/Sao_Paulo", "Europe/Paris"]),
    st.sampled_from([1, 30]),
)
def test_retention_matches_naive_cohorts(events, period, action, zone, time_scale):
    frame = make_frame(
        [
            (user, event_action, time_scale * (time + 2000 * (user == "v")))
            for user, event_action, time in events
        ]
    )
    # Span the DST transition at which São Paulo skipped midnight.
    frame["time"] = (
        frame["time"] - pd.Timestamp("2024-03-01") + pd.Timestamp("2018-11-01")
    ).dt.tz_localize("UTC")
    log = read_log(frame, timezone=zone)
    expected = naive.enumerate_cohort_rows(
        log.to_frame(), period[1], action, log.to_timestamps([log.end + log.tick])[0]
    )
    table = retention(log, period[0], action)[["cohort", "period", "users", "returned"]]
    assert list(table.itertuples(index=False, name=None)) == list(expected)


@given(generate_event_lists(), st.sampled_from([0, 30, 500]))
def test_entries_exits_and_last_actions_match_pandas(events, minutes):
    log = make_log(events)
    frame = log.to_frame()
    sessions = frame.groupby(["user", "session"])["action"]
    table = entry_exit.count_entries_and_exits(Partitioned(log)).set_index("action")
    for name, actions in (
        ("entries", sessions.first()),
        ("exits", sessions.last()),
        ("one_event_visits", sessions.first()[sessions.size() == 1]),
    ):
        assert table[name][table[name] > 0].to_dict() == actions.value_counts().to_dict()

    last_times = frame.groupby("user")["time"].transform("max")
    inactive_events = frame[last_times <= frame["time"].max() - pd.Timedelta(minutes=minutes)]
    expected_last = (
        inactive_events[inactive_events["time"] == last_times[inactive_events.index]]
        .groupby("action")["user"]
        .nunique()
    )
    last_actions = entry_exit.count_last_actions(Partitioned(log), minutes * MINUTE).set_index(
        "action"
    )
    assert last_actions["last_seen"].to_dict() == expected_last.to_dict()
    assert (
        last_actions["users"].to_dict()
        == inactive_events.groupby("action")["user"].nunique()[expected_last.index].to_dict()
    )
