"""One added user must not change a verdict or a share, and must still appear in plain counts."""

import numpy as np
import pandas as pd
import pytest
from factories import START
from paths.steady_shop import simulate_steady_shop

from lshp_core import LSHP, Analysis, changes, credit, drivers, read_log
from lshp_core.events.user_weights import select_retained_events
from lshp_core.hawkes.group_comparison import by_date, compare_links
from lshp_core.paths.change_detection import find_changes
from lshp_core.paths.comparison_periods import build_comparison_periods
from lshp_core.paths.period_counts import MeasureInputs
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.stats.contribution_bounds import compute_bound, compute_quotas
from lshp_core.text.rich_text import as_text
from lshp_core.views.changes import change_views
from lshp_core.views.goal import driver_views

NOTE = "less weight to 1 user"
MODEL = {"beta_m": 10, "beta_s": 0.01, "eta": 1}


class InMemoryPartitions(Partitioned):
    """Partitions in one process. The value is a list with one element per partition."""

    @property
    def sample(self):
        return self._value[0]

    def map(self, function):
        return InMemoryPartitions(self.gather(function))

    def gather(self, function):
        return [function(value) for value in self._value]


def add_user(frame, actions, start, minutes):
    """Return the log of `frame` and a user who does `actions` cyclically at `minutes`."""
    times = start + pd.to_timedelta(np.round(60 * minutes), "s")
    events = {"user": "added", "action": np.resize(actions, len(minutes)), "time": times}
    return read_log(pd.concat([frame.astype({"user": str}), pd.DataFrame(events)]))


@pytest.fixture(scope="module")
def events():
    return simulate_steady_shop(0, arrivals=15).drop(columns="device")


@pytest.fixture(scope="module")
def baseline(events):
    return Analysis(read_log(events), model=MODEL)


@pytest.fixture(scope="module")
def with_monitor(events):
    log = add_user(events, ["Page 19", "Purchase"], START + pd.Timedelta(days=50), np.arange(3000))
    return Analysis(log, model=MODEL)


def test_quota_is_continuous_and_reaches_zero():
    counts = np.array([*[20] * 100, 60, 63, 150, 240, 10**9])
    assert compute_bound(counts) == 60
    assert compute_quotas(counts, 60)[-6:].tolist() == [20, 60, 59, 30, 0, 0]
    assert compute_quotas(counts[-19:], compute_bound(counts[-19:])).tolist() == [*counts[-19:]]


def test_log_without_outlier_is_not_modified(baseline):
    assert select_retained_events(baseline.log) is baseline.log


@pytest.mark.slow
def test_phone_shop_drivers_are_unchanged_by_added_user(shop):
    frame = shop.to_frame().drop(columns="session")
    expected = drivers(read_log(frame), "Purchase")
    for share, actions in (
        (0.03, ["Home", *["Out of stock"] * 2000, "Purchase"]),
        (0.1, np.random.default_rng(0).choice(shop.actions.drop("Purchase"), 5000)),
        (0.3, ["Home", "Out of stock", "Add to cart", "Purchase"]),
    ):
        minutes = np.arange(len(shop) * share / (1 - share))
        log = add_user(frame, actions, frame["time"].median().floor("s"), minutes)
        view = driver_views.build_drivers_view(Analysis(log, goal="Purchase"))
        columns = ["action", "verdict", "effect"]
        pd.testing.assert_frame_equal(
            *(table[columns].set_index("action") for table in (view.tables["drivers"], expected)),
            check_like=True,
        )
        assert NOTE in as_text(view.text["extent"])


@pytest.mark.slow
def test_user_below_event_bound_does_not_dominate_one_driver(shop):
    frame = shop.to_frame().drop(columns="session")
    actions = [*["Out of stock"] * 299, "Purchase"]
    log = add_user(frame, actions, frame["time"].median().floor("s"), np.arange(300))
    assert select_retained_events(log) is log
    row = drivers(log, "Purchase").set_index("action").loc["Out of stock"]
    assert row["verdict"] == "lowers" and row["effect"] < -0.07


def test_attribution_is_unchanged_by_monitor(baseline, with_monitor):
    expected, actual = (
        credit(analysis, "Purchase").set_index("action") for analysis in (baseline, with_monitor)
    )
    event_count = with_monitor.log.events_per_action[with_monitor.log.actions.get_loc("Page 19")]
    assert actual["of_events"]["Page 19"] == event_count / len(with_monitor.log)
    pd.testing.assert_frame_equal(
        *(table.drop(columns="of_events") for table in (actual, expected)), check_like=True
    )


def test_attribution_bounds_goals_per_user(events):
    log = add_user(events, ["Page 19", *["Purchase"] * 9], START, np.arange(140))
    assert select_retained_events(log) is log
    table = credit(Analysis(log, model=MODEL), "Purchase").set_index("action")
    expected = credit(Analysis(read_log(events), model=MODEL), "Purchase").set_index("action")
    assert table["removal"]["Cart"] == pytest.approx(expected["removal"]["Cart"], abs=0.01)


def test_attribution_is_empty_if_only_an_outlier_reaches_the_goal(events):
    log = add_user(events, ["Page 19", "Ping"], START, np.arange(3000))
    assert credit(Analysis(log, model=MODEL), "Ping").empty


def test_removal_effects_are_invariant_to_user_ids(events):
    renamed = events.assign(user=np.random.default_rng(0).permutation(10_000)[events["user"]])
    pd.testing.assert_frame_equal(
        *(credit(read_log(frame), "Purchase").set_index("action") for frame in (events, renamed)),
        atol=1e-4,
        check_like=True,
    )


def test_link_verdicts_are_unchanged_by_monitor_and_counts_include_it(baseline, with_monitor):
    expected, actual = (
        LSHP.from_fit(analysis.fit).links().set_index(["source", "target"])
        for analysis in (baseline, with_monitor)
    )
    assert set(actual.query("verdict != 'unproven'").index) == set(
        expected.query("verdict != 'unproven'").index
    )
    assert actual["next_count"]["Page 19", "Purchase"] == 1500


def test_group_rates_are_unchanged_by_monitor_and_counts_include_it(baseline, with_monitor):
    expected, actual = (
        compare_links(analysis.log, analysis.fit, by_date(analysis.log, "2024-04-10"))
        for analysis in (baseline, with_monitor)
    )
    columns = ["action", "first", "second", "q"]
    pd.testing.assert_frame_equal(actual.actions[columns], expected.actions[columns])
    assert (actual.actions["second_out_of"] == expected.actions["second_out_of"] + 3000).all()
    assert NOTE in as_text(actual.summary()[0]) and NOTE not in as_text(expected.summary()[0])


@pytest.mark.parametrize("events_per_session", [1, 10])
def test_sessions_of_one_user_are_counted_but_are_no_change(events, baseline, events_per_session):
    minutes = np.add.outer(60 * np.arange(140), np.arange(events_per_session)).ravel()
    log = add_user(events, ["Page 0"], START + pd.Timedelta(days=77), minutes)
    analysis = Analysis(log)
    view = change_views.build_changes_view(analysis)
    assert view.tables["changes"].empty and changes(baseline).empty
    assert NOTE in as_text(view.text["outcome"])
    expected, actual = (
        change_views.build_key_metrics_view(source).metrics for source in (baseline, analysis)
    )
    assert [actual[k].trend[-1] - expected[k].trend[-1] for k in range(3)] == [1, 1, 140]


def test_changes_with_outlier_are_independent_of_partitioning(events):
    is_lost = (events["time"] >= START + pd.Timedelta(days=77)) & (events["user"] % 4 > 0)
    log = add_user(events[~is_lost], ["Page 0"], START + pd.Timedelta(days=70), 40 * np.arange(500))
    periods = build_comparison_periods(log, log.start, None, None)
    is_added = log.users == "added"
    expected, actual = (
        find_changes(
            InMemoryPartitions([MeasureInputs(part, None, None, None, {}) for part in parts]),
            periods,
        )
        for parts in ([log], [log.select_users(np.flatnonzero(m)) for m in (~is_added, is_added)])
    )
    pd.testing.assert_frame_equal(actual.detected, expected.detected)
    assert actual.down_weighted == expected.down_weighted == 1
    sessions = actual.detected.set_index("measure").loc["visits"]
    assert sessions["after"] < sessions["before"]
