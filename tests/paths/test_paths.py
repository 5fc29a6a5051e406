"""Funnel, flow and retention edge cases reported for other tools, and results on the samples."""

import numpy as np
import pandas as pd
import pytest
from factories import make_frame, make_log

from lshp_app.samples import SAMPLES
from lshp_core import (
    Analysis,
    InputError,
    attributes,
    flow,
    funnel,
    load,
    parse_segment,
    read_log,
    retention,
)
from lshp_core.analysis import shared_tasks
from lshp_core.text.rich_text import as_text
from lshp_core.views.common import name_resolution
from lshp_core.views.goal import goal_selection
from lshp_core.views.paths import funnel_views, retention_views
from lshp_core.views.paths.path_api import with_funnel_options

DAY = 1440
END_OF_LOG_EVENTS = [("bystander", "z", 60 * DAY)]
PURCHASE_STEPS = ["Add to cart", "Checkout", "Purchase"]


def count_step_users(events, steps, *rule, **options):
    return funnel(make_log([*events, *END_OF_LOG_EVENTS], kind="events"), steps, *rule, **options)[
        "users"
    ].tolist()


def test_tied_steps_convert_in_either_order():
    events = [("u", "b", 5), ("u", "a", 5)]
    assert count_step_users(events, ["a", "b"]) == count_step_users(events, ["b", "a"]) == [1, 1]
    in_order = make_log([*events, ("u", "z", 6)], ties="row-order")
    assert funnel(in_order, ["a", "b"])["users"].tolist() == [1, 0]
    assert funnel(in_order, ["b", "a"])["median_seconds"][1] == 0


def test_repeated_step_requires_distinct_events():
    assert count_step_users(
        [("once", "a", 0), ("twice", "a", 0), ("twice", "a", 1)], ["a", "a"]
    ) == [2, 1]
    assert count_step_users([("u", "a", 0), ("u", "b", 0)], ["a|b", "a", "*"]) == [1, 1, 0]


def test_open_windows_are_pending_and_rate_adjusts_for_censoring():
    rng = np.random.default_rng(0)
    events = []
    for user, start in enumerate(rng.uniform(0, 14 * DAY, 4000)):
        delay = rng.uniform(0, 7 * DAY)
        events.append((user, "a", start))
        if user % 2:
            events.append((user, "b", start + delay))
    analysis = with_funnel_options(
        Analysis(make_log([event for event in events if event[2] <= 14 * DAY])), ["a", "b"]
    )
    last = funnel(analysis).iloc[1]
    assert (
        last["users"] / 4000 < 0.4
        and last["pending"] > 1400
        and last["stopped"] == pytest.approx(1000, abs=60)
    )
    assert last["of_first_low"] < 0.5 < last["of_first_high"] and last["of_first"] == pytest.approx(
        0.5, abs=0.02
    )
    assert "may still do so. Allowing for" in as_text(
        funnel_views.build_funnel_view(analysis).text["outcome"]
    )
    assert len(funnel_views.build_funnel_over_time_view(analysis).tables["funnel-over-time"]) == 6


def test_date_range_filters_starts_without_truncating_conversions():
    events = [
        ("in", "a", DAY - 1),
        ("in", "b", 3 * DAY),
        ("late", "a", DAY),
        ("late", "b", DAY + 1),
    ]
    assert (
        count_step_users(events, ["a", "b"], until="2024-03-01")
        == [1, 1]
        == count_step_users(events, ["a", "b"], since="2024-03-02")
    )


def test_conversion_time_uses_attempt_within_window():
    events = [
        ("u", "b", 0),
        ("u", "a", 1),
        ("u", "a", 100),
        ("u", "a", 130),
        ("u", "b", 160),
        *END_OF_LOG_EVENTS,
    ]
    assert funnel(make_log(events), ["a", "b"], "1h")["p90_seconds"][1] == 3600


def test_dropoff_user_list_matches_count_and_segment(shop):
    analysis = with_funnel_options(Analysis(shop), PURCHASE_STEPS, by="device")
    table = funnel_views.build_funnel_view(analysis).tables["funnel"]
    for step in (2, 3):
        dropoff_view = funnel_views.build_dropoff_view(analysis.edit(funnel={"focus": step}))
        dropoff_users = dropoff_view.tables["stopped-users"]["user"]
        assert (
            dropoff_users.is_unique
            and len(dropoff_users)
            == table["stopped"][step - 1]
            == dropoff_view.charts["instead"].data["users"].sum()
        )
        segment_funnel = funnel(
            analysis.edit(funnel={"by": None}), segment=f"user = {'|'.join(dropoff_users)}"
        )
        assert segment_funnel["users"][step - 2 : step].tolist() == [len(dropoff_users), 0]
    assert funnel(analysis).groupby("step")["users"].sum().tolist() == table["users"].tolist()


def test_flow_and_funnel_counts_agree_for_equivalent_query():
    rng = np.random.default_rng(0)
    log = make_log(
        [
            (user, action, k)
            for user in range(300)
            for k, action in enumerate("xabc"[rng.integers(2) : rng.integers(2, 5)])
        ]
    )
    steps = flow(log, after="a").set_index(["step", "action"])["visits"]
    assert funnel(log, list("abc"), "visit")["users"].tolist() == [
        steps[0, "a"],
        steps[1, "b"],
        steps[2, "c"],
    ]
    assert steps.groupby("step").sum().nunique() == 1


def test_invalid_funnel_and_flow_options_are_reported(shop):
    with pytest.raises(InputError, match="None of the 6,000 users"):
        funnel(shop, PURCHASE_STEPS, segment="did Purchase and did not Checkout")
    with pytest.raises(InputError, match="Step 2 is “Chekout”, but the log has no such action"):
        funnel(shop, ["Add to cart", "Chekout"])
    with pytest.raises(InputError, match="from 2 to 20 steps"):
        funnel(shop, ["Checkout"])
    with pytest.raises(InputError, match="window must be"):
        funnel(shop, PURCHASE_STEPS, "7")
    with pytest.raises(InputError, match="no action “Chekout”"):
        flow(shop, after="Chekout")
    long_window_view = funnel_views.build_funnel_view(
        with_funnel_options(Analysis(shop), PURCHASE_STEPS, within="52w")
    )
    assert (
        "is longer than the log" in as_text(long_window_view.text["window"])
        and not long_window_view.tables["funnel"]["stopped"].any()
    )
    empty_view = funnel_views.build_funnel_view(
        with_funnel_options(Analysis(shop, segment="did not Add to cart"), PURCHASE_STEPS)
    )
    assert "No user starts" in as_text(empty_view.text["outcome"])


def test_steps_support_patterns_filters_and_same_item():
    events = [
        ("u", "view", 0),
        ("u", "buy", 1),
        ("v", "view", 0),
        ("v", "buy", 1),
        *END_OF_LOG_EVENTS,
    ]
    frame = make_frame(events).assign(
        item=["hat", "hat", "hat", "mug", "hat"], price=[5, 5, 5, 9, 0]
    )
    separate_log, combined_log = (
        read_log(frame, user="user", action=action) for action in ("action", "action+item")
    )
    assert funnel(separate_log, ["VIEW", "buy where price > 6"])["users"].tolist() == [2, 1]
    assert funnel(separate_log, ["view", "buy"], same="item")["users"].tolist() == [2, 1]
    assert funnel(combined_log, ["view: *", "buy: *"])["users"].tolist() == [2, 2]
    assert funnel(combined_log, ["view: *", "buy: *"], same="item")["users"].tolist() == [2, 1]
    assert Analysis(combined_log, group_by="type").log.actions.tolist() == ["buy", "view", "z"]


def test_funnel_flow_and_retention_do_not_fit_model(shop, monkeypatch):
    monkeypatch.setattr(shared_tasks, "fit_hawkes", None)
    assert all(
        len(analyze(shop, segment="device = mobile")) for analyze in (funnel, flow, retention)
    )


def test_shop_default_funnel_ends_in_purchase_and_detects_mobile_dropoff(shop):
    analysis = Analysis(shop, funnel={"focus": 4})
    assert funnel(analysis)["action"].tolist() == ["Any action", *PURCHASE_STEPS]
    table = funnel_views.build_dropoff_view(analysis).tables["with-stopping"]
    assert ("device", "mobile") in zip(table["attribute"], table["value"], strict=True)
    assert "newsletter" not in set(table["attribute"])


def test_course_default_funnel_follows_most_common_order():
    steps = funnel(SAMPLES[1].create_analysis())["action"]
    assert steps[0] == "1.1 Welcome" and len(steps) == 12 and steps[:9].is_monotonic_increasing


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_attributes_are_not_associated_with_dropoff(shop, seed):
    labels = (
        attributes(shop)[0]
        .sample(frac=1, random_state=seed)
        .set_axis(shop.users)
        .reset_index(names="user")
    )
    analysis = with_funnel_options(
        Analysis(shop, labels=labels), PURCHASE_STEPS, focus=2 + seed % 2
    )
    assert not len(funnel_views.build_dropoff_view(analysis).tables["with-stopping"])


def test_retention_excludes_incomplete_periods_and_explains_first_cohort(shop):
    table = retention(shop, "week")
    frame = shop.to_frame()
    last_day = pd.to_datetime(table["cohort"]) + pd.to_timedelta(7 * table["period"] + 7, unit="D")
    assert last_day.max() <= frame["time"].max() < last_day.max() + pd.Timedelta(days=7)
    by_segment = Analysis(
        shop, segments=[parse_segment("did Purchase")], retention={"by": "(segments)"}
    )
    view = retention_views.build_retention_view(by_segment)
    assert "older than the log" in as_text(view.text["method"])
    segment_view = retention_views.build_retention_view(Analysis(shop, segment="did Purchase"))
    assert (
        view.charts["retention-curves"]
        .data["rate"]
        .equals(segment_view.charts["retention-curves"].data["rate"])
    )


def test_grouping_applies_to_all_views_and_preserves_options(shop):
    ungrouped = with_funnel_options(Analysis(shop), PURCHASE_STEPS)
    grouped = ungrouped.edit(group_by="Category")
    by_category = attributes(shop)[1]["category"][shop.to_frame()["action"]].value_counts()
    assert (
        dict(zip(grouped.fit.actions, grouped.fit.events_per_action, strict=True))
        == by_category.to_dict()
    )
    assert goal_selection.get_main_action(grouped) == "Buying" and funnel(grouped).equals(
        funnel(ungrouped)
    )
    assert funnel(grouped, ["Accessories", "Purchase"])["users"][1] > 0
    assert len(grouped.edit(segment="did Purchase").log) == len(
        ungrouped.edit(segment="did Purchase").log
    )
    saved = load(grouped.to_bytes())
    assert (
        saved.fit.objective == grouped.fit.objective
        and saved.edit(group_by=None).log.digest == shop.digest
    )
    assert name_resolution.list_groupings(ungrouped) == ["category"]


def test_urls_are_grouped_by_directory():
    pages = [
        "/",
        "/shop",
        "/shop/hat?x=1",
        "https://example.org/shop/a/b",
        "/about",
        "GET /help/faq",
        "Sign up",
    ]
    log = make_log([("u", page, k) for k, page in enumerate(pages)])
    grouped = Analysis(log, group_by="folder").log
    assert grouped.to_frame()["action"].tolist() == [
        "/",
        "/shop/",
        "/shop/",
        "/shop/",
        "/about",
        "/help/",
        "Sign up",
    ]
    with pytest.raises(InputError, match="only by folder, type"):
        Analysis(log, group_by="colour").get_result(shared_tasks.build_log_task)
