import numpy as np
import pandas as pd
import pytest
from commands import run_lshp_json
from factories import generate_event_lists, make_frame, make_log
from hypothesis import given

from lshp_app.samples import SAMPLES
from lshp_core import Analysis, InputError, backtest, compare, read_log, totals
from lshp_core.prediction.aggregate_forecast import PERIODS, count_future_events
from lshp_core.prediction.calibration import compute_hit_fraction, select_returning_users
from lshp_core.prediction.queries import Queries
from lshp_core.text.durations import DAY
from lshp_core.text.rich_text import as_text
from lshp_core.views import contacts
from lshp_core.views.forecast import forecast_views


@given(generate_event_lists())
def test_outcomes_after_cutoff_match_pandas(events):
    log = make_log(events)
    cutoff = int(np.median(log.times))
    goal_mask = log.action_codes == 0
    queries = Queries.as_of(log, cutoff)
    later = pd.DataFrame(
        {"user": log.user_codes, "hit": goal_mask, "days": (log.times - cutoff) / DAY}
    ).query("days > 0")
    expected = [
        [
            later.query(f"user == {user} and {start} < days <= {stop}")["hit"].sum()
            for start, stop in PERIODS[[0, 1, 7]]
        ]
        for user in queries.users
    ]
    assert count_future_events(queries, goal_mask)[:, [0, 1, 7]].tolist() == expected
    returning = select_returning_users(queries)
    next_events = later[later["days"] == later.groupby("user")["days"].transform("min")]
    assert (
        dict(
            zip(
                returning.users,
                compute_hit_fraction(returning, np.zeros(len(returning))),
                strict=True,
            )
        )
        == next_events[next_events["user"].isin(queries.users)]
        .groupby("user")["hit"]
        .mean()
        .to_dict()
    )


@pytest.fixture(scope="module")
def news():
    """Simulated readers: each story is read on one day only, and 4% of users are very active."""
    rng = np.random.default_rng(0)
    events = []
    for user in range(1500):
        for minute in rng.uniform(0, 100 * 1440, 150 if user < 60 else 4):
            events += [
                (user, f"story {minute // 1440}-{rng.geometric(0.5)}", minute + step)
                for step in range(2)
            ]
    return make_log(events)


@pytest.mark.slow
def test_forecasts_for_idle_news_readers_are_calibrated(news):
    tables = backtest(news)
    all_returns = tables["guesses"].query("days == inf")[["claimed", "right"]].mean()
    assert all_returns["claimed"] == pytest.approx(all_returns["right"], abs=0.02)
    returns = (
        tables["returns"]
        .query("days == 7")
        .groupby("model")[["expected", "happened", "brier"]]
        .mean()
    )
    assert returns["expected"]["LSHP+"] == pytest.approx(returns["happened"]["LSHP+"], rel=0.1)
    assert returns["brier"]["LSHP+"] < min(
        1.02 * returns["brier"]["Boosted trees"], returns["brier"]["Days silent"]
    )
    view = forecast_views.build_all_forecasts_view(Analysis(news))
    assert "no next action has a chance of 5%" in as_text(view.text["summary"])
    assert (
        forecast_views.mask_unpredictable_actions(view.tables["forecasts"])["next_1"]
        == "(cannot be foreseen)"
    ).mean() > 0.8


@pytest.mark.slow
def test_total_intervals_contain_actual_values(shop):
    cutoff = shop.end - 30 * DAY
    past = shop.truncate_at(cutoff)
    events = shop.to_frame()
    weeks = totals(past, "Purchase").query("days == 7").groupby("measure").first()
    week = events[
        events["user"].isin(past.users) & (shop.times > cutoff) & (shop.times <= cutoff + 7 * DAY)
    ]
    for measure, actual in (
        ("active users", week["user"].nunique()),
        ("goals", (week["action"] == "Purchase").sum()),
    ):
        assert weeks["low"][measure] <= actual <= weeks["high"][measure]
    assert weeks["high"]["active users"] < 2 * weeks["low"]["active users"]


@pytest.mark.slow
@pytest.mark.brief_training
def test_contact_list_excludes_converted_users_and_applies_segment():
    course = SAMPLES[1].create_analysis().edit(segment="paid = 1")
    view = contacts.slipping(course)
    table = view.tables["slipping-away"]
    assert len(table) and set(table["completed"]) == {"0"} and set(table["paid"]) == {"1"}
    assert "who have reached the goal, completed" in as_text(view.text["summary"])
    last_actions = course.log.to_frame().groupby("user")["action"].last()
    assert table["last_action"].tolist() == last_actions[table["user"]].tolist()
    assert table["reason"].str.startswith("Silent for").all() and table["sessions"].min() >= 3


@pytest.mark.slow
def test_categories_improve_prediction_after_rare_actions():
    rng = np.random.default_rng(0)
    events = []
    for user in range(3000):
        category = rng.integers(20)
        events += [
            (user, f"item {category}-{rng.integers(40)}", user),
            (user, f"guide {category}-{rng.geometric(0.3)}", user + 1),
        ]
    frame = make_frame(events)
    frame["category"] = frame["action"].str.extract(r"(\w+ \d+)")
    map_with_category, map_without_category = (
        compare(read_log(variant, action="action"), models=["lshp+"]).next_action(0.5)["map"].min()
        for variant in (frame, frame.drop(columns="category"))
    )
    assert map_with_category > map_without_category + 0.02


@pytest.mark.slow
@pytest.mark.brief_training
def test_cli_backtest_and_totals_match_python_api(simulated_csv):
    log = read_log(simulated_csv)
    output = run_lshp_json("predict", simulated_csv, "--backtest", "--totals")
    assert [row["brier"] for row in output["returns"]] == pytest.approx(
        backtest(log)["returns"]["brier"].tolist()
    )
    assert [row["high"] for row in output["totals"]] == pytest.approx(totals(log)["high"].tolist())
    assert "first guess" in output["summary"]["guesses"]


def test_backtest_rejects_short_log():
    with pytest.raises(InputError, match="too short to test"):
        backtest(
            make_log(
                [
                    (user, action, user + minute)
                    for user in range(30)
                    for minute, action in enumerate("ab")
                ]
            )
        )
