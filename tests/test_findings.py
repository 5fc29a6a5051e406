"""Text of findings, checked on logs with known statistics."""

import numpy as np
import pytest
from factories import make_log

import lshp_core as lshp
from lshp_core import Analysis
from lshp_core.events.summary import compute_gap_histogram
from lshp_core.hawkes import attribution, explanation
from lshp_core.plus.next_session_links import find_next_session_links
from lshp_core.text.rich_text import as_text, format_percent
from lshp_core.views import contacts
from lshp_core.views.common.finding_text import (
    build_fit_findings,
    describe_activity_split,
    describe_goal_sources,
)
from lshp_core.views.goal import goal_selection


def make_session_log(*patterns, user_count=100):
    """Return a log with `user_count` users per pattern, a string of one session's actions."""
    return make_log(
        [
            (f"{pattern}{n}", action, 99 * n + step)
            for pattern in patterns
            for n in range(user_count)
            for step, action in enumerate(pattern)
        ]
    )


def test_shop_findings_describe_its_funnel_with_counts(shop):
    fit = lshp.LSHP().fit(shop).fit_
    assert as_text(build_fit_findings(fit)[0].sentence) == (
        "Add to cart leads to Checkout, which came next 992 times out of 2,526 (39%), against "
        "0.9% after anything else, and for 911 of the 1,970 users who did the first."
    )
    assert goal_selection.get_main_action(Analysis(shop)) == "Purchase"
    text = as_text(describe_goal_sources(fit, "Purchase"))
    assert text.startswith("Checkout leads to Purchase, which came next 1,157 times out of 1,775")
    assert text.endswith("Add to cart comes right before Checkout in 56% of its 1,775 events.")


def test_session_start_action_is_not_attributed_to_a_rare_source():
    events = [
        (n, a, 99 * n + k) for n in range(400) for k, a in enumerate("xg" if n % 20 else "yxg")
    ]
    text = as_text(describe_goal_sources(lshp.LSHP().fit(make_log(events)).fit_, "g"))
    assert "Sessions start at x: 95% of its 400 events open one" in text and "earlier" not in text


def test_activity_split_discounts_popularity_and_sums_to_event_count():
    fit = lshp.LSHP().fit(make_session_log("ab", "cd")).fit_
    split = attribution.compute_activity_split(fit).set_index("cause")["events"]
    assert split.sum() == pytest.approx(400)
    # Half of all pairs are a → b, where shuffling gives a sixteenth: a lift of 8.
    assert split["leads to"] == pytest.approx(200 * 7 / 8, rel=0.01)
    assert "puts 0% down to an earlier action" in as_text(describe_activity_split(fit, "a"))


def test_next_session_link_counts_users_who_never_returned():
    events = [(n, "trial" if n < 200 else "news", n) for n in range(400)]
    events += [(n, "renew", n + 7 * 1440) for n in range(82)]
    log = make_log([*events, *((n, "mail", n + 7 * 1440) for n in range(200, 260))])
    links = find_next_session_links(log, "renew")
    assert links[["source", "visits", "followed", "users"]].to_numpy().tolist() == [
        ["trial", 200, 82, 82]
    ]
    text = as_text(
        explanation.describe_event(lshp.LSHP().fit(log).explain(log, 0).query("event == 1"))
    )
    assert "It looks only at earlier actions of the same session" in text


def test_event_description_names_only_proven_sources():
    log = make_session_log("ab", "cd")
    for variant, expected_text in (
        (log, "to a (which leads to it)"),
        (log.shuffled(), "to the session going on"),
    ):
        causes = lshp.LSHP().fit(variant).explain(variant, "ab7").query("event == 1")
        assert expected_text in as_text(explanation.describe_event(causes))


def test_ties_ordered_by_row_are_reported_with_original_times():
    events = [(n, action, 99 * n + k // 3) for n in range(40) for k, action in enumerate("abcdef")]
    tied = make_log(events)
    log = make_log(events, ties="row-order")
    model = lshp.LSHP().fit(log)
    assert set(model.explain(log, 3)["time"]) == set(tied.to_frame().query("user == '3'")["time"])
    assert compute_gap_histogram(log).equals(compute_gap_histogram(tied))
    assert model.predict(log)["silent_days"].equals(
        lshp.LSHP().fit(tied).predict(tied)["silent_days"]
    )
    assert "the median is under 1 min" in lshp.diagnose(log, model.fit_).readings["gaps"]


def test_lshp_and_lshp_plus_forecast_the_same_returns():
    """Every user churns after the second day, which a Hawkes process cannot model."""
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 60 * 1440, 600)
    log = make_log(
        [
            (n, "ab"[k % 2], start + offset)
            for n, start in enumerate(starts)
            for k, offset in enumerate((0, 2, 1440))
        ]
    )
    hawkes_returns, plus_returns = (
        model.fit(log).predict(log)["return_7d"] for model in (lshp.LSHP(), lshp.LSHPPlus())
    )
    np.testing.assert_allclose(hawkes_returns, plus_returns, atol=1e-6)
    assert hawkes_returns.sum() < 30


def test_churn_view_reports_that_a_log_is_too_short():
    log = make_log([(n, action, n + k) for n in range(30) for k, action in enumerate("ab")])
    assert "too short, so it cannot tell" in as_text(
        contacts.slipping(Analysis(log)).text["summary"]
    )


def test_format_percent_never_rounds_to_0_or_100():
    shares = 0, 1e-5, 0.004, 0.25, 0.997, 1
    assert list(map(format_percent, shares)) == [
        "0%",
        "under 0.1%",
        "0.4%",
        "25%",
        "over 99%",
        "100%",
    ]
