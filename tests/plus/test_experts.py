"""The experts and features of LSHP+, compared with naive reference implementations."""

from collections import Counter
from itertools import pairwise
from math import exp, log, sqrt
from unittest import mock

import numpy as np
import pytest
from factories import generate_event_lists, make_log
from hypothesis import given
from numpy.testing import assert_allclose
from prediction import naive_scores
from prediction.naive_scores import get_histories, get_query_histories, to_dense

from lshp_core.plus import candidate_features
from lshp_core.plus.count_tables import StatisticsBuilder
from lshp_core.plus.experts import EXPERTS, ExpertContext
from lshp_core.prediction.queries import Cases
from lshp_core.prediction.temporal_features import compute_temporal_features
from lshp_core.text.durations import DAY, HOUR, MINUTE, SECOND

pytestmark = pytest.mark.kernels


def build_statistics(train):
    with mock.patch("lshp_core.plus.count_tables._encode_categories") as categories:
        categories.return_value = np.array([[0], [0], [1], [-1], [-1]])[: len(train.actions)]
        return StatisticsBuilder(train).build_statistics()


def get_actions(history):
    return [action for action, _, _ in history]


def is_new(history, index):
    return all(
        action != history[index][0] for action, time, _ in history if time < history[index][1]
    )


def count_successors(train, get_key, history, now, only_new=False):
    """Count the training actions that followed a history with the same key."""
    scores = Counter()
    for train_history in get_histories(train):
        for index, (action, time, _) in enumerate(train_history):
            previous = [event for event in train_history if event[1] < time]
            if (
                previous
                and get_key(previous, time) == get_key(history, now)
                and (is_new(train_history, index) or not only_new)
            ):
                scores[action] += 1
    return scores


def get_run_key(history, _):
    actions = get_actions(history)
    run = next((n for n in range(1, 4) if len(actions) <= n or actions[-n - 1] != actions[-1]), 4)
    return actions[-1], run, is_new(history, len(history) - run)


def get_gap_key(history, now):
    return history[-1][0], sum(
        now - history[-1][1] > MINUTE * edge for edge in (1 / 12, 1 / 4, 1, 3, 10, 30, 360, 2160)
    )


def score_near_recent(train, history, now):
    scores = Counter()
    for train_history in get_histories(train):
        for action, time, _ in train_history:
            previous = get_actions([event for event in train_history if event[1] < time])[::-1][:8]
            for weight, recent_action in zip(
                (1, 0.6, 0.4, 0.3), get_actions(history)[::-1], strict=False
            ):
                scores[action] += weight * sum(
                    1 / sqrt(d) for d, a in enumerate(previous, 1) if a == recent_action
                )
    return scores


def count_with_decay(actions, decay):
    scores = Counter()
    for lag, action in enumerate(actions):
        scores[action] += decay**lag
    return scores


def make_trend_scorer(window):
    def score_trend(train, history, now):
        stream = sorted(
            (event for events in get_histories(train) for event in events if event[1] < now),
            key=lambda e: e[1],
        )
        return count_with_decay(get_actions(stream)[::-1][:window], exp(-3 / window))

    return score_trend


def score_after_category(train, history, now):
    """Score by category: actions 0 and 1 share one, and action 2 has another."""
    categories = {0: 0, 1: 0, 2: 1}
    return (
        count_successors(train, lambda h, _: categories.get(h[-1][0]), history, now)
        if history[-1][0] in categories and history[-1][0] < len(train.actions)
        else {}
    )


def score_favourites(train, history, now):
    repeats = Counter(
        train_history[index][0]
        for train_history in get_histories(train)
        for index in range(len(train_history))
        if not is_new(train_history, index)
    )
    counts = train.events_per_action + 0.5
    stickiness = [
        (repeats[action] + 10 * (repeats.total() + 1) / counts.sum()) / (n + 10)
        for action, n in enumerate(counts)
    ]
    times = sorted({time for _, time, _ in history}, reverse=True)
    scores = Counter()
    for action, time, _ in history:
        scores[action] += (
            0.95 ** times.index(time)
            * (stickiness[action] if action < len(stickiness) else np.mean(stickiness)) ** 2
        )
    return scores


def score_time_of_day(train, history, now):
    scores = Counter()
    for lag, (action, time, _) in enumerate(history[::-1]):
        quarters = ((now - time) % DAY + HOUR // 8) // (HOUR // 4)
        weight = exp(-0.5 * (min(quarters, 96 - quarters) / 4 / 1.5) ** 2)
        scores[action] += 0.99**lag * weight * (weight >= 0.01 and now - time > 6 * HOUR)
    return scores


def exclude_seen_actions(reference):
    return lambda train, history, now: {
        a: s for a, s in reference(train, history, now).items() if a not in get_actions(history)
    }


def score_after_last(train, history, now):
    return naive_scores.score_first_order(train, history)


REFERENCE_SCORERS = {
    "last_again": lambda train, history, now: {history[-1][0]: 1},
    "two_back": lambda train, history, now: Counter(get_actions(history)[-2:-1]),
    "after_category": score_after_category,
    "most_done": lambda train, history, now: Counter(get_actions(history)),
    "favourites": score_favourites,
    "time_of_day": score_time_of_day,
    "own_succession": lambda train, history, now: count_with_decay(
        [after[0] for previous, after in pairwise(history) if previous[0] == history[-1][0]][::-1],
        0.9,
    ),
    "after_last": score_after_last,
    "after_last_two": lambda train, history, now: count_successors(
        train, lambda h, _: get_actions(h)[-2:], history, now
    ),
    "after_last_and_gap": lambda train, history, now: count_successors(
        train, get_gap_key, history, now
    ),
    "after_last_and_run": lambda train, history, now: count_successors(
        train, get_run_key, history, now
    ),
    "near_recent": score_near_recent,
    "new_near_recent": exclude_seen_actions(score_near_recent),
    "next_new": exclude_seen_actions(
        lambda train, history, now: count_successors(
            train,
            lambda h, _: [h[index][0] for index in range(len(h)) if is_new(h, index)][-1],
            history,
            now,
            only_new=True,
        )
    ),
    "trend_now": make_trend_scorer(20),
    "trend": make_trend_scorer(200),
    "trending_near_recent": lambda *arguments: {
        a: s * (0.02 + make_trend_scorer(200)(*arguments)[a])
        for a, s in exclude_seen_actions(score_near_recent)(*arguments).items()
    },
}


@pytest.mark.parametrize("name", EXPERTS)
@given(
    generate_event_lists(actions="abcde", max_length=12),
    generate_event_lists(users="uv", actions="abcz"),
)
def test_expert_matches_reference(name, train_events, test_events):
    train = make_log(train_events)
    test = make_log(test_events).with_actions(train.actions)
    queries = Cases.from_mask(test, test.has_history).queries
    n = len(test.actions)
    statistics = build_statistics(train)
    actual = to_dense(ExpertContext(statistics, queries)[name], n)
    for row, history, now in zip(actual, get_query_histories(queries), queries.now, strict=True):
        expected = np.array(
            [REFERENCE_SCORERS[name](train, history, now).get(action, 0) for action in range(n)],
            float,
        )
        assert_allclose(row / (row.sum() or 1), expected / (expected.sum() or 1), atol=1e-12)
    if not EXPERTS[name].uses_time:
        assert_allclose(
            to_dense(ExpertContext(statistics, queries.with_unknown_time())[name], n), actual
        )


@given(
    generate_event_lists(users="uvw", max_length=12),
    generate_event_lists(users="x", actions="abz", max_length=12),
)
def test_exclude_user_matches_statistics_of_other_users(other_events, user_events):
    log = make_log([*other_events, *user_events])
    is_other = log.users[log.user_codes] != "x"
    user_log = log.select_users([log.get_user_code("x")])
    builder = StatisticsBuilder(log, np.arange(len(log.actions))[:, None] % 2)
    queries = Cases.from_mask(user_log, user_log.has_history).queries
    n = len(log.actions)
    actual = ExpertContext(builder.build_statistics().exclude_user(user_log), queries)
    expected = ExpertContext(builder.build_statistics(is_other), queries)
    for name in ("near_recent", "next_new", *(name for name in EXPERTS if "after" in name)):
        assert_allclose(to_dense(actual[name], n), to_dense(expected[name], n), rtol=1e-5)
    streams = actual.statistics.stream, expected.statistics.stream
    assert Counter(zip(streams[0].times, streams[0].actions, strict=True)) == Counter(
        zip(streams[1].times, streams[1].actions, strict=True)
    )


@given(generate_event_lists(), generate_event_lists())
def test_trend_ignores_events_at_or_after_query_time(train_events, test_events):
    test = make_log(test_events).with_actions(
        make_log([("u", action, 0) for action in "abcd"]).actions
    )
    query = Cases.from_mask(test, test.has_history).queries[:1]
    assert query.now[0] == test.start + 3 * MINUTE
    changed = [
        (user, action if minute < 3 else "d", minute) for user, action, minute in train_events
    ]
    trends = []
    for events in (train_events, [*changed, ("late", "c", 3)]):
        train = make_log(events).with_actions(test.actions)
        context = ExpertContext(StatisticsBuilder(train).build_statistics(), query)
        trends.append([to_dense(context[name], 4) for name in ("trend_now", "trend")])
    assert_allclose(*trends)


@given(generate_event_lists(max_length=12))
def test_temporal_features_match_reference(events):
    def compute_moving_average(values, min_weight):
        mean = 0.0
        for count, value in enumerate(values, 1):
            mean += max(1 / count, min_weight) * (value - mean)
        return mean

    event_log = make_log(events)
    queries = Cases.from_mask(event_log, event_log.has_history).queries
    for row, history in zip(
        compute_temporal_features(queries), get_query_histories(queries), strict=True
    ):
        actions, times, sessions = map(np.array, zip(*history, strict=True))
        gaps = np.diff(times, prepend=times[0])
        opens = np.diff(sessions, prepend=0) > 0
        log_gaps = np.log1p(gaps / SECOND)
        starts = times[opens]
        is_repeat = np.diff(actions, prepend=-1) == 0
        new = [is_new(history, index) for index in range(len(history))]
        expected = [log(np.exp((starts - starts[-1]) / (days * DAY)).sum()) for days in (1, 7, 30)]
        expected += [log(len(starts)), log(len(history)), log((sessions == sessions[-1]).sum())]
        expected += [
            np.log1p((times[-1] - starts[-1]) / SECOND),
            np.log1p((times[-1] - times[0]) / HOUR),
            log_gaps[-1],
        ]
        expected += [
            compute_moving_average(log_gaps[~opens & (gaps > 0)], 0.1),
            log_gaps[opens][-1],
            compute_moving_average(log_gaps[opens][1:], 0.08),
        ]
        expected += [
            compute_moving_average(gaps[opens][1:] <= DAY, 0.08),
            log(len(is_repeat) - np.flatnonzero(~is_repeat)[-1]),
            new[-1],
        ]
        assert_allclose(
            row,
            [*expected, compute_moving_average(new, 0.08), compute_moving_average(is_repeat, 0.08)],
            atol=1e-5,
        )


@given(
    generate_event_lists(actions="abcde", max_length=12),
    generate_event_lists(users="uv", actions="abcz"),
)
def test_candidate_features_match_reference(train_events, test_events):
    train = make_log(train_events)
    test = make_log(test_events).with_actions(train.actions)
    statistics = build_statistics(train)
    queries = Cases.from_mask(test, test.has_history).queries
    categories = statistics.get_categories(test)[:, 0]
    query_indices, actions = np.indices((len(queries), len(test.actions))).reshape(2, -1)

    def compute_recency(age):
        return log(2000 * DAY / SECOND) - np.log1p(age / SECOND)

    for row, query, action in zip(
        candidate_features.compute_candidate_features(
            statistics, queries, query_indices, actions, np.zeros((0, len(actions)), "f")
        ),
        query_indices,
        actions,
        strict=True,
    ):
        past = np.arange(queries.start[query], queries.stop[query])[::-1]
        now = queries.now[query]
        past_actions = test.action_codes[past]
        times = test.times[past]
        timestamps_back = np.unique(-times, return_inverse=True)[1]
        sessions_back = (
            test.session_codes[past[0]]
            - test.session_codes[past]
            + queries.is_session_closed[query]
        )
        is_candidate = past_actions == action
        is_same_category = (categories[past_actions] == categories[action]) & (
            categories[action] >= 0
        )
        expected = np.zeros(11)
        expected[9:] = (
            (is_same_category & (timestamps_back == 0)).sum(),
            (is_same_category * 0.9 ** np.arange(len(past)))[:22].sum(),
        )
        if is_candidate.any():
            counts = (
                is_candidate,
                is_candidate & (sessions_back == 0),
                is_candidate * 0.8**sessions_back,
                is_candidate & test.opens_session[past],
                is_candidate[1:] & is_candidate[:-1],
            )
            expected[[0, 4, 5, 6, 8]] = [np.log1p(values.sum()) for values in counts]
            expected[[1, 2, 3, 7]] = (
                1 / (1 + timestamps_back[is_candidate][0]),
                compute_recency(now - times[is_candidate][0]),
                1 / (1 + sessions_back[is_candidate][0]),
                compute_recency(now - times[is_candidate][-1]),
            )
        assert_allclose(row[:11], expected, atol=1e-4)
        ages = np.sort(now - train.times[(train.action_codes == action) & (train.times < now)])
        counts = [
            np.log1p((ages <= window).sum()) for window in (*candidate_features._WINDOWS, np.inf)
        ]
        latest = [
            compute_recency(ages[lag - 1]) if 0 < lag <= len(ages) else 0
            for lag in (1, 3, 10, len(ages))
        ]
        assert_allclose(row[15:25], counts + latest, atol=1e-4)
        ages = now - train.times[train.times < now]
        traffic = [np.log1p((ages <= window).sum()) for window in candidate_features._WINDOWS]
        stickiness = statistics.stickiness[min(action, len(train.actions) - 1)]
        assert_allclose(row[25:], [*traffic, stickiness], atol=1e-4)
