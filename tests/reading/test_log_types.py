"""Log type detection, and extra columns as event properties."""

from pathlib import Path

import numpy as np
import pytest
from factories import ACCESS_LOG, make_frame, make_log

from lshp_core import LSHP, InputError, attributes, bought_together, describe, properties, read_log
from lshp_core.reading.rows.web_filters import count_web_filter_matches
from lshp_core.text.durations import DAY, compute_half_life

LAYOUTS = Path(__file__).parent / "layouts"


def test_web_log_rejects_assets_unless_kind_is_events():
    log = read_log(ACCESS_LOG.encode(), drop_crawlers=False)
    assert (log.kind, list(log.actions)) == ("web", ["/gone", "/shop"])
    assert (
        log.origin.dropped == {"page asset": 20} and len(log.origin.rejected_rows.to_frame()) == 20
    )
    assert len(read_log(ACCESS_LOG.encode(), kind="events", drop_crawlers=False)) == 50


@pytest.mark.parametrize(
    ("source", "option", "row_count"),
    [
        (ACCESS_LOG.encode(), "drop_crawlers", 10),
        (ACCESS_LOG.encode(), "drop_failed", 10),
        (LAYOUTS / "ga4.jsonl", "drop_pings", 14),
    ],
)
def test_web_filter_counts_match_dropped_rows(source, option, row_count):
    settings = {"drop_crawlers": False, "drop_pings": False}
    log = read_log(source, **settings)
    assert (
        count_web_filter_matches(log)[option]
        == row_count
        == len(log) - len(read_log(source, **settings | {option: True}))
    )


def make_process_frame(common_start):
    rng = np.random.default_rng(0)
    events = []
    for case in range(300):
        steps = ["Admit", "Treat", "Release"] if common_start else rng.permutation(list("abc"))
        days = case + np.cumsum(rng.exponential(10, 3))
        events += [(case, step, round(1440 * day)) for step, day in zip(steps, days, strict=True)]
    return make_frame(events).set_axis(["Case ID", "Activity", "Timestamp"], axis=1)


def test_case_is_one_session_with_long_half_life():
    log = read_log(make_process_frame(common_start=True))
    assert (log.kind, log.n_sessions) == ("cases", 300)
    model = LSHP().fit(log)
    significant_links = model.links().query("verdict == 'leads to'")
    assert (
        sorted(significant_links["source"]) == ["Admit", "Treat"]
        and compute_half_life(model.beta_m_) > 3 * DAY
    )
    assert read_log(make_process_frame(True), kind="events").n_sessions > 850
    assert read_log(make_process_frame(True), session_gap="1d").n_sessions > 700


def test_process_column_names_alone_do_not_imply_cases():
    assert read_log(make_process_frame(common_start=False)).kind == "events"
    assert read_log(make_process_frame(common_start=False).assign(Resource="r")).kind == "cases"


def test_activity_without_completion_retains_rows():
    frame = make_process_frame(True).assign(
        lifecycle=lambda data: np.where(data["Activity"] == "Treat", "start", "COMPLETE")
    )
    assert len(read_log(frame)) == 900


def make_basket_events():
    item_sets = [["tea", "pot", "x"], ["jam", "bread", "x"], ["tea", "jam", "y"], ["y", "z", "w"]]
    return [(n % 150, item, 9999 * n + 1) for n in range(400) for item in item_sets[n % 4]]


def test_baskets_are_detected_and_paired_and_reject_row_order():
    log = make_log(make_basket_events())
    assert log.kind == "baskets" and not any("row order" in note for note in describe(log)["notes"])
    pairs = bought_together(log).set_index(["first", "second"])
    counts = ["baskets", "users", "first_baskets", "second_baskets", "all_baskets", "lift"]
    assert pairs.loc[("tea", "pot"), counts].tolist() == [100, 75, 200, 100, 400, 2]
    assert make_log(make_basket_events(), ties="row-order").kind == "events"
    with pytest.raises(InputError, match="no order"):
        make_log(make_basket_events(), ties="row-order", kind="baskets")


def test_coarse_resolution_does_not_imply_baskets():
    assert (
        make_log(
            [(user, item, time // 1440 * 1440) for user, item, time in make_basket_events()]
        ).kind
        == "events"
    )


SALES = b"""user;action;time;item;price;status;plan
v;buy;1709270764;007;2,5;200;free
u;view;1709270760;007;;200;pro
u;buy;1709270762;8;10;404;pro
v;view;1709270763;8;NULL;304;free"""


def test_properties_align_with_events():
    log = read_log(SALES)
    table = log.to_frame().join(properties(log))
    assert table["item"].tolist() == ["007", "8", "8", "007"] and table["item"].dtype == "category"
    assert table.groupby("user")["price"].sum().tolist() == [10, 2.5]
    assert properties(log.select_users(np.array([1])))["status"].tolist() == [304, 200]


@pytest.mark.parametrize(
    ("where", "expected_count"),
    [
        ("status = 200", 2),
        ("Status=200|304", 3),
        ("status != 2*", 2),
        ("price >= 2.5", 2),
        ("price = 10.0", 1),
        ("item = 7|8", 2),
        ("price = ", 1),
        (["plan = pro", "status < 400"], 1),
    ],
)
def test_where_filters_rows_by_any_column(where, expected_count):
    log = read_log(SALES, where=where)
    assert (len(log), log.origin.dropped) == (expected_count, {"filtered out": 4 - expected_count})


def test_only_near_constant_column_becomes_user_attribute():
    rng = np.random.default_rng(0)
    frame = make_frame([(n % 100, "ab"[n % 7 % 2], n) for n in range(3000)])
    columns = {
        "answer": rng.choice(["right", "wrong"], 3000),
        "status": np.where(rng.random(3000) < 0.96, 200, 500),
        "country": np.where(rng.random(3000) < 0.99, frame["user"] % 3, 9),
    }
    assert list(attributes(read_log(frame.assign(**columns)))[0]) == ["country"]
