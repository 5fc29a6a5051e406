import numpy as np
import pandas as pd
import pytest
from factories import START, generate_event_lists, make_frame, make_log
from hypothesis import given
from hypothesis import strategies as st

from lshp_core import (
    LSHP,
    Analysis,
    InputError,
    attributes,
    describe,
    in_segment,
    links,
    parse_segment,
    read_log,
)
from lshp_core.views.groups import group_views
from lshp_core.views.user_map import map_views


@pytest.fixture(scope="module")
def labelled_log():
    events = [
        ("ann", "Terms and conditions", 0),
        ("ann", "Buy", 1),
        ("bo", "a|b", 1439),
        ("cy", "Buy now", 1440),
        ("007", "Buy", 3000),
    ]
    labels = pd.DataFrame(
        {
            "user": ["ann", "bo", "cy"],
            "Plan": ["Pro", "free", "R and D"],
            "spend": ["12.5", "3", ""],
        }
    )
    return read_log(make_frame(events), labels=labels)


@pytest.mark.parametrize(
    ("text", "users"),
    [
        ("Plan = Pro", "ann"),
        ("plan=pro|FREE", "ann bo"),
        ("Plan != Pro", "007 bo cy"),
        ("Plan = R and D", "cy"),
        ("spend >= 3 AND spend < 12.5", "bo"),
        ("did buy", "007 ann"),
        ("did Buy*", "007 ann cy"),
        ("did not Buy|Buy now", "bo"),
        ("never did Buy and did 'Buy now'", "cy"),
        ('did "a|b"', "bo"),
        ("did Terms and conditions and did Buy", "ann"),
        ("first seen before 2024-03-02", "ann bo"),
        ("first seen on 2024-03-02", "cy"),
        ("first date >= 2024-03-02 and first seen until 2024-03-03", "007 cy"),
        ("user = 007|bo|gone", "007 bo"),
    ],
)
def test_condition_selects_expected_users(labelled_log, text, users):
    assert labelled_log.users[in_segment(labelled_log, text)].tolist() == users.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("buyers", "is not a segment"),
        ("", "is not a segment"),
        ("colour = red", "no attribute “colour”. They have Plan, spend"),
        ("Plan != Gold", "No user has the Plan “Gold”. Its values include “Pro”"),
        ("did not Sell", "no action “Sell”"),
        ("did Buy and did not Buy", "None of the 4 users"),
        ("first seen before March", "written like 2025-03-01"),
        ("first seen around 2024-03-01", "cannot test"),
        ("spend > much", "compares numbers"),
    ],
)
def test_invalid_segment_error_names_the_cause(labelled_log, text, message):
    with pytest.raises(InputError, match=message):
        in_segment(labelled_log, text)


def test_first_seen_date_uses_log_timezone():
    frame = pd.DataFrame(
        {"user": ["a", "b"], "action": "x", "time": ["2024-03-01T14:59Z", "2024-03-01T15:00Z"]}
    )
    assert in_segment(
        read_log(frame, timezone="Asia/Tokyo"), "first seen on 2024-03-02"
    ).tolist() == [False, True]


@given(generate_event_lists(), st.sampled_from("abcd"), st.sampled_from("abcd"), st.integers(0, 1))
def test_members_match_pandas(events, required, excluded, days):
    events = [(user, action, time + 1440 * (user == "v")) for user, action, time in events]
    frame = make_frame(events)
    day = START + pd.Timedelta(days=days)
    by_user = frame.groupby("user")
    expected = by_user["action"].agg(
        lambda actions: required in set(actions) and excluded not in set(actions)
    ) & (by_user["time"].min() >= day)
    text = f"did {required} and did not {excluded} and first seen from {day.date()}"
    if expected.any() and excluded in set(frame["action"]):
        assert in_segment(make_log(events), text).tolist() == expected.tolist()
    else:
        with pytest.raises(InputError):
            in_segment(make_log(events), text)


def test_segment_is_refitted_with_full_log_hyperparameters(shop):
    unfiltered = Analysis(shop)
    filtered = unfiltered.edit(segment="device = desktop and did Add to cart")
    frame = shop.to_frame()
    desktop_users = attributes(shop)[0].query("device == 'desktop'").index
    frame = frame[
        frame["user"].isin(
            desktop_users.intersection(frame.query("action == 'Add to cart'")["user"])
        )
    ]
    pd.testing.assert_frame_equal(filtered.log.to_frame(), frame.reset_index(drop=True))

    segment_log = read_log(
        frame.drop(columns="session"), end=shop.to_timestamps([shop.end])[0].to_pydatetime()
    )
    expected = LSHP(*unfiltered.fit.hyper).fit(segment_log)
    assert filtered.fit.hyper == unfiltered.fit.hyper and filtered.fit.objective == pytest.approx(
        expected.objective_
    )
    assert len(links(shop, segment=filtered.recipe.segment)) == len(expected.links())
    summary = describe(filtered.log)
    assert summary["rows_read"] == summary["events"] + sum(summary["dropped"].values())


@pytest.mark.slow
def test_map_group_is_usable_as_segment(shop):
    unfiltered = Analysis(shop)
    is_in_group_b = unfiltered.get_result(map_views.build_map_task).groups == 1
    assert unfiltered.edit(segment="in group B").log.users.equals(shop.users[is_in_group_b])


def test_overlapping_segments_are_compared(shop):
    desktop = parse_segment("device = desktop")
    analysis = Analysis(shop, segments=[desktop], segment="did Purchase")
    options = {
        "by": "segments",
        "first_segment": desktop.name,
        "second_segment": f"{desktop.name} and did Checkout",
    }
    table = (
        group_views.differences(analysis.edit(groups=options))
        .tables["popularity"]
        .set_index("action")
    )
    frame = shop.to_frame()
    for side in ("first", "second"):
        side_events = frame[
            frame["user"].isin(shop.users[in_segment(shop, options[f"{side}_segment"])])
        ]
        assert np.isclose(table[side]["Checkout"], (side_events["action"] == "Checkout").mean())
        assert set(table[f"{side}_side"]) == {options[f"{side}_segment"]}


def test_segment_name_omits_user_ids():
    assert parse_segment("user = 17|23 and did Buy").name == "among 2 chosen users and did Buy"
