import numpy as np
import pandas as pd
import pytest
from factories import make_frame, make_log

from lshp_core import Analysis, InputError, credit, read_log, simulate
from lshp_core.text.rich_text import as_text
from lshp_core.views.goal import attribution_views

pytestmark = pytest.mark.slow

ACTIONS = ["ad", "mail", "item", "cart", "idle", "buy"]
MU = np.array([4, 2, 2, 0.2, 4, 0.2]) / 1000
LINKS = {
    ("ad", "item"): 0.5,
    ("mail", "item"): 0.2,
    ("mail", "cart"): 0.3,
    ("item", "item"): 0.3,
    ("item", "cart"): 0.3,
    ("cart", "buy"): 0.6,
    ("idle", "idle"): 0.3,
}


# With habit > 0, the cross-session links double-count a small part of the habit term.
@pytest.mark.parametrize(("habit", "tolerance"), [(0, 0.03), (0.002, 0.05)])
def test_removal_effects_match_simulation_without_action(habit, tolerance):
    def simulate_log(removed_action=None):
        mask = np.array([action != removed_action for action in ACTIONS])
        links = np.array([[3 * LINKS.get((u, v), 0) for v in ACTIONS] for u in ACTIONS])
        # A user's first event is drawn regardless of the rates, so use long histories.
        return simulate(
            MU * mask, links * mask, np.full(6, habit), users=1500, days=240, actions=ACTIONS
        )

    def count_goals(log):
        return log.events_per_action[log.actions.get_loc("buy")]

    full_log = simulate_log()
    removal_effects = credit(full_log, "buy").set_index("action")["removal"]
    for action in ACTIONS[:-1]:
        assert removal_effects[action] == pytest.approx(
            1 - count_goals(simulate_log(action)) / count_goals(full_log), abs=tolerance
        )


def test_removal_effect_is_at_most_event_share_in_shuffled_log(shop):
    table = credit(shop.shuffled(), "Purchase")
    assert len(table) > 100 and (table["removal"] <= table["of_events"]).all()


@pytest.fixture(scope="module")
def campaigns():
    """Half of mail arrivals buy two days later, in a direct session. Ads have no effect."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(4000):
        for minute in rng.integers(80 * 1440, size=3):
            source = rng.choice(["mail", "ad", "direct", "direct", "direct"])
            rows.append((user, f"from {source}", minute, source, None))
            if source == "mail" and rng.random() < 0.5:
                minute += rng.exponential(2 * 1440) + 60
                rows += [
                    (user, "home", minute, "direct", None),
                    (user, "buy", minute + 1, None, 10 + user % 2 * 20),
                ]
    frame = make_frame([row[:3] for row in rows])
    frame[["source", "price"]] = pd.DataFrame([row[3:] for row in rows])
    return read_log(frame, action="action")


def test_attribution_crosses_sessions_by_action_channel_and_value(campaigns):
    by_action = credit(campaigns, "buy", value="price").set_index("action")
    assert by_action["removal"]["from mail"] > 0.8 > 0.02 > by_action["removal"]["from ad"]
    assert by_action["removal_value"]["from mail"] == pytest.approx(
        by_action["removal"]["from mail"], abs=0.02
    )
    channels = credit(campaigns, "buy", channel="source").set_index("action")
    assert channels["last_touch"]["direct"] == 1
    assert channels["removal"]["mail"] > 0.6 > 0.05 > channels["removal"]["ad"]
    with pytest.raises(InputError, match="“source” is read as text"):
        credit(campaigns, "buy", value="source")


def test_goal_chain_lists_causes_in_time_order(campaigns):
    events = campaigns.to_frame()
    user = (
        events.groupby("user")["action"]
        .agg(tuple)
        .tolist()
        .index(("from mail", "home", "buy", "from direct", "from direct"))
    )
    analysis = Analysis(campaigns)
    user_id = campaigns.users[user]
    text = as_text(attribution_views.describe_goal_chain(analysis, user_id, 2))
    assert (
        text.index("from mail (event 1)")
        < text.index("home (event 2)")
        < text.index("buy (event 3).")
    )
    assert attribution_views.describe_goal_chain(analysis, user_id, 1) == []


def test_rule_attribution_uses_only_touches_within_window():
    paths = {"u": "abg", "v": "bbag", "w": "ac", "x": "g"}
    events = [
        (user, action, 9000 + minute)
        for user, path in paths.items()
        for minute, action in enumerate(path)
    ]
    table = (
        credit(make_log([*events, ("u", "c", 0)]), "g", "1d").set_index("action").loc[["a", "b"]]
    )
    assert (3 * table[["first_touch", "last_touch", "linear"]]).to_numpy() == pytest.approx(
        np.array([[1, 1, 5 / 6], [1, 1, 7 / 6]])
    )
