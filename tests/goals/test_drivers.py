import numpy as np
import pandas as pd
import pytest
from factories import make_frame, make_log
from goals.shoppers import DRIVERS, SCENARIOS, Scenario, simulate_shoppers

from lshp_app.samples import SAMPLES
from lshp_core import Analysis, InputError, drivers
from lshp_core.goals import drivers as drivers_module
from lshp_core.text.rich_text import as_text
from lshp_core.views.goal import driver_views, goal_selection
from sample_data import online_course, phone_shop

pytestmark = pytest.mark.slow


def get_significant_verdicts(table):
    return dict(table.query("verdict != 'unproven'")[["action", "verdict"]].to_numpy())


@pytest.mark.parametrize(
    "scenario",
    [
        "plain",
        "only a strong decoy shows who is keen",
        "keen users like the levers too",
        "keener kinds of user like other pages",
    ],
)
def test_drivers_detect_exactly_the_simulated_effects(scenario):
    log, true_effects = simulate_shoppers(SCENARIOS[scenario], 0, reruns=4)
    table = drivers(log, "Purchase")
    assert get_significant_verdicts(table) == {
        "Reviews": "raises",
        "Wishlist": "raises",
        "Error": "lowers",
    }
    driver_rows = table.set_index("action").loc[DRIVERS]
    assert (
        (driver_rows["low"] - 0.005 < true_effects) & (true_effects < driver_rows["high"] + 0.005)
    ).all()
    assert table["at_stake"].abs().head(3).is_monotonic_decreasing
    assert not {"Cart", "Track order", "Purchase"} & set(table["action"])


def test_null_scenario_has_path_but_no_drivers():
    view = driver_views.build_drivers_view(
        Analysis(simulate_shoppers(Scenario(effect_scale=0.0), 0, 100_000)[0])
    )
    assert not get_significant_verdicts(view.tables["drivers"]) and view.tables["path"][
        "action"
    ].tolist() == ["Cart"]
    assert "No action is shown" in as_text(view.text["nothing"])
    assert "could have found an effect of" in as_text(view.text["power"])


def test_return_goal_detects_negative_driver_and_reports_sampling(monkeypatch):
    monkeypatch.setattr(drivers_module, "MAX_EVENTS", 150_000)
    view = driver_views.build_drivers_view(
        Analysis(simulate_shoppers(Scenario(), 1)[0], goal="Comes back")
    )
    assert get_significant_verdicts(view.tables["drivers"])["Error"] == "lowers"
    assert "from a random" in as_text(view.text["extent"])


def test_action_confounded_by_date_is_not_a_driver():
    rng = np.random.default_rng(0)
    events = []
    for user in range(6000):
        day = rng.integers(60)
        pages = [*"abcde", "news", "news"] if day % 10 == 3 else [*"abcde"]
        events += [(user, rng.choice(pages), day * 1440 + step) for step in range(4)]
        if rng.random() < (0.1 if day % 10 == 3 else 0.5):
            events.append((user, "buy", day * 1440 + 5))
    table = drivers(make_log(events), "buy", "1h").set_index("action")
    assert table["plain"]["news"] < -0.3 and set(table["verdict"]) == {"unproven"}


@pytest.mark.parametrize(
    ("sample", "generator"), list(zip(SAMPLES, (phone_shop, online_course), strict=True))
)
def test_sample_drivers_match_generator_constants(sample, generator):
    table = drivers(sample.create_analysis())
    assert get_significant_verdicts(table) == dict.fromkeys(
        generator.POSITIVE_DRIVERS, "raises"
    ) | {generator.NEGATIVE_DRIVER: "lowers"}
    assert table.set_index("action")["plain"][generator.DECOY] > 0


def test_latent_classes_adjust_for_unlabelled_personas():
    labelled = drivers(SAMPLES[0].create_analysis()).set_index("action")["effect"]
    table = drivers(
        Analysis(SAMPLES[0].create_analysis().log.to_frame()[["user", "action", "time"]])
    )
    expected = dict.fromkeys(phone_shop.POSITIVE_DRIVERS, "raises") | {
        phone_shop.NEGATIVE_DRIVER: "lowers"
    }
    assert get_significant_verdicts(table) == expected
    assert (table.set_index("action")["effect"] - labelled)[list(expected)].abs().max() < 0.015


def test_unadjusted_rates_match_pandas(shop):
    events = shop.to_frame()
    week = pd.Timedelta("7D")
    events["bought"] = events["user"].map(
        events.query("action == 'Purchase'").groupby("user")["time"].min()
    )
    events = events[
        ~(events["time"] >= events["bought"]) & (events["time"] + week <= events["time"].max())
    ]
    events["reached"] = events["bought"] - events["time"] <= week
    exposed = events.query("action == 'Out of stock'").groupby("user")["reached"].first()
    unexposed = events.groupby("user")["reached"].first().drop(exposed.index)
    row = drivers(shop, "Purchase").set_index("action").loc["Out of stock"]
    assert (row["users"], row["reached"]) == (len(exposed), exposed.sum())
    assert row["others_rate"] == pytest.approx(unexposed.mean())


def test_label_goal_excludes_leaking_attributes_and_actions(shop):
    assert "bought" not in Analysis(shop).get_result(driver_views.build_drivers_task).attributes
    table = drivers(shop, "BOUGHT = 1")
    assert (
        "Purchase" not in set(table["action"])
        and get_significant_verdicts(table)["Out of stock"] == "lowers"
    )
    with pytest.raises(InputError, match="Name a value, as in “persona = "):
        drivers(shop, "persona")


def test_goal_accepts_sets_and_patterns_and_is_unchanged_by_grouping(shop):
    def count_goal_events(**options):
        return (
            Analysis(shop, **options).get_result(goal_selection.build_target_task).goal_mask.sum()
        )

    counts = shop.to_frame()["action"].value_counts()
    assert (
        count_goal_events(goal="purchase|Checkout")
        == count_goal_events(goal=["Purchase", "Check*"])
        == counts[["Purchase", "Checkout"]].sum()
    )
    assert count_goal_events(group_by="category") == counts["Purchase"]
    with pytest.raises(InputError, match="The goal is “Refund”, but the log has no such action"):
        count_goal_events(goal="Refund")


def test_default_goal_excludes_images_and_most_frequent_action():
    frame = make_frame(
        [
            (user, action, minute)
            for user in "uv"
            for minute, action in enumerate(["a", "a", "/buy.png"])
        ]
    )
    assert goal_selection.resolve_goal(Analysis(frame, reading={"kind": "events"})).targets == (
        "(comes back)",
    )
    labels = pd.DataFrame({"user": ["u", "v"], "completed": ["yes", "no"]})
    assert goal_selection.resolve_goal(Analysis(frame, labels=labels)).targets == ("completed",)


@pytest.mark.parametrize(
    ("within", "message"), [("1m", "too few users"), ("99d", "Try a shorter window")]
)
def test_insufficient_data_raises_input_error(within, message):
    with pytest.raises(InputError, match=message):
        drivers(
            make_log(
                [
                    (user, action, user + minute)
                    for user in range(9)
                    for minute, action in enumerate("abg")
                ]
            ),
            "g",
            within,
        )
