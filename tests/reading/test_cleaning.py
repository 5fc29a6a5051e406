from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from factories import START, generate_event_lists, make_frame, make_log
from hypothesis import given

from lshp_core import InputError, NeedsChoice, describe, read_log
from lshp_core.events import quality, summary


def list_events(log):
    frame = log.to_frame()
    minutes = (frame["time"] - START).dt.total_seconds() / 60
    return list(zip(frame["user"], frame["action"], minutes, strict=True))


def count_sessions(events, user):
    return 1 + sum(
        later - earlier > 30
        for earlier, later in pairwise(
            sorted(time for event_user, _, time in events if event_user == user)
        )
    )


@given(generate_event_lists(max_length=60))
@pytest.mark.kernels
def test_order_and_sessions_match_naive_sort(events):
    log = make_log(events[::-1])
    assert list_events(log) == sorted(events, key=lambda event: (event[0], event[2], event[1]))
    assert list(log.sessions_per_user) == [count_sessions(events, user) for user in log.users]
    assert summary.compute_gap_histogram(log)["between"].sum() == log.n_sessions - len(log.users)
    assert summary.count_activity(log)[0][["events", "sessions"]].sum().tolist() == [
        len(log),
        log.n_sessions,
    ]


@given(generate_event_lists(users="uvwxyz", max_length=25))
def test_paper_filters_iterate_to_fixed_point(events):
    retained = events
    previous = None
    while retained != previous:
        previous = retained
        counts = Counter(action for _, action, _ in retained)
        if min(counts.values(), default=5) < 5:
            retained = [event for event in retained if counts[event[1]] >= 5]
        else:
            sizes = Counter(user for user, _, _ in retained)
            retained = [
                event
                for event in retained
                if sizes[event[0]] >= 5 and count_sessions(retained, event[0]) >= 2
            ]
    if retained:
        log = make_log(events, paper_filters=True)
        assert sorted(list_events(log)) == sorted(retained)
        assert sum(log.origin.rejected_rows.dropped.values()) == len(events) - len(retained)
    else:
        with pytest.raises(InputError, match="paper's filters"):
            make_log(events, paper_filters=True)


@pytest.mark.parametrize("newest_first", [False, True])
def test_row_order_interpolates_ties_within_time_resolution(newest_first):
    events = [
        ("u", "c", 0),
        ("u", "a", 0),
        ("u", "z", 1),
        ("u", "y", 1),
        ("u", "x", 1),
        ("u", "w", 1),
    ]
    log = make_log(events[::-1] if newest_first else events, ties="row-order")
    assert list_events(log) == events
    assert ((log.times - log.start) / 60e9).tolist() == [0, 0.5, 1, 1.25, 1.5, 1.75]
    assert (log.logged_times == make_log(events).times).all()


def test_equal_timestamps_share_session_despite_session_column():
    frame = make_frame([("u", "a", 0), ("u", "b", 1), ("u", "c", 1), ("u", "d", 2), ("u", "e", 3)])
    log = read_log(frame.assign(visit=[1, 2, 1, 2, 3]), session="visit")
    assert log.to_frame()["session"].tolist() == [1, 1, 1, 1, 2]


EVENTS = [
    ("u", "Video 1", 0),
    ("u", "Video 1", 0),
    ("u", "Video 2", 5),
    ("test-1", "Quiz [a]", 1500),
    ("v", "Quiz [a]", 3000),
]


@pytest.mark.parametrize(
    ("options", "actions", "dropped"),
    [
        ({}, {"Video 1": 2, "Video 2": 1, "Quiz [a]": 2}, {}),
        ({"drop_duplicates": True}, {"Video 1": 1, "Video 2": 1, "Quiz [a]": 2}, {"duplicate": 1}),
        (
            {"since": "2024-03-02", "until": "2024-03-02"},
            {"Quiz [a]": 1},
            {"outside the date range": 4},
        ),
        ({"exclude_actions": "Quiz [a]"}, {"Video 1": 2, "Video 2": 1}, {"excluded action": 2}),
        ({"exclude_users": ["test-*", "u"]}, {"Quiz [a]": 1}, {"excluded user": 4}),
        ({"merge_actions": {"Video *": "Videos"}}, {"Videos": 3, "Quiz [a]": 2}, {}),
        ({"fold_rare": 2}, {"Video 1": 2, "(rare actions)": 1, "Quiz [a]": 2}, {}),
    ],
)
def test_cleaning_options_give_expected_counts(options, actions, dropped):
    log = make_log(EVENTS, **options)
    assert dict(zip(log.actions, log.events_per_action, strict=True)) == actions
    assert log.origin.rejected_rows.dropped == dropped


def test_duplicates_are_dropped_after_merging_actions():
    log = make_log(
        [("u", "a1", 0), ("u", "a2", 0)], merge_actions={"a*": "a"}, drop_duplicates=True
    )
    assert describe(log)["duplicates"] == 0 and log.origin.dropped == {"duplicate": 1}


def test_patterns_match_raw_cleaned_and_merged_names():
    events = [("u", url, 0) for url in ("/p/1?a", "/p/2", "/q/7", "/r/8", "/s", "/t")]
    log = make_log(
        events,
        clean_urls=True,
        merge_actions={"/q/7": "Q", "/s": "S"},
        exclude_actions=["/p/1?a", "/r/{id}", "S"],
    )
    assert list(log.actions) == ["/p/{id}", "/t", "Q"] and len(log) == 3
    assert not log.origin.naming_notes


def test_unmatched_pattern_adds_note():
    log = make_log(EVENTS, exclude_actions="Vidoe 1", exclude_users="x*", merge_actions={"y": "z"})
    assert len(log) == len(EVENTS)
    assert sum("in the log matches" in note for note in describe(log)["notes"]) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"merge_actions": {"Video *": " "}}, "need a name"),
        ({"where": "colour = red"}, "no column 'colour'"),
        ({"where": "user"}, "A filter is"),
        ({"kind": "shop"}, "events or web"),
        ({"layout": "ga4"}, "no column event_name"),
        ({"since": "01/03/2024"}, "since must be a date"),
        ({"since": "2030-01-01"}, "No events are left"),
        ({"session_gap": "30"}, "with its unit"),
        ({"timezone": "Mars"}, "not a time zone"),
        ({"end": "2024-03-01"}, "later events"),
    ],
)
def test_invalid_options_raise_descriptive_error(options, message):
    with pytest.raises(InputError, match=message):
        make_log(EVENTS, **options)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/product/123?ref=mail#top", "/product/{id}"),
        ("https://shop.example/a/1/2/b/", "https://shop.example/a/{id}/{id}/b"),
        ("/o/3f2504e0-4f89-11d3-9a0c-0305e82c3301/v2", "/o/{id}/v2"),
        ("/#/cart/7", "/#/cart/{id}"),
        ("/", "/"),
        ("What is data? Part 1/2", "What is data? Part 1/2"),
    ],
)
def test_clean_urls_strips_queries_and_ids(url, expected):
    assert list(make_log([("u", url, 0)], clean_urls=True).actions) == [expected]


def test_many_invalid_rows_require_keep_going():
    data = ("user,action,time\n" + "u,a,2024-03-01 05:26\n" * 14 + "u,a,soon\n" * 6).encode()
    with pytest.raises(NeedsChoice, match=r"6 of the 20 rows.*unreadable time.*soon.*keep_going="):
        read_log(data)
    assert len(read_log(data, keep_going=True)) == 14


@pytest.mark.parametrize("ties", ["keep", "row-order"])
def test_ties_duplicates_and_bots_are_reported_but_retained(ties):
    rng = np.random.default_rng(0)
    regular_events = [
        (f"u{n}", "a", round(t * 60) / 60) for n in range(50) for t in rng.uniform(0, 9000, 20)
    ]
    bot_events = [("monitor", "ping", 5 * step) for step in range(150)]
    log = make_log(
        [*regular_events, *bot_events, ("u0", "b", regular_events[0][2]), regular_events[0]],
        ties=ties,
    )
    report = quality.check_quality(log)
    assert (report.duplicates, report.tied_share) == (1, 2 / 1152)
    assert report.bots["user"].tolist() == ["monitor"] and "every 5 min" in report.bots["why"][0]
    assert describe(log)["events"] == 1152


def test_paper_statistics_match_expected_means():
    table = summary.compute_paper_statistics(
        make_log([("u", "a", 0), ("u", "a", 1), ("u", "a", 60), ("v", "a", 0)])
    )
    assert table["mean"].tolist() == pytest.approx([2, 1.5, 4 / 3, 1 / 48, 1])
