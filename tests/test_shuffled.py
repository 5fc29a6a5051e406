"""Negative controls: a shuffled log yields no claims. Add each new kind of finding to CLAIMS."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pytest
from factories import make_log

import lshp_core as lshp
from lshp_core.hawkes import attribution
from lshp_core.hawkes.simulation import generate_random_weights
from lshp_core.plus.next_session_links import find_next_session_links
from lshp_core.text.rich_text import as_text
from lshp_core.views.common.finding_text import build_fit_findings, describe_goal_sources

pytestmark = pytest.mark.slow


class Results:
    def __init__(self, log):
        self.log = log
        self.model = lshp.LSHP().fit(log)
        self.fit = self.model.fit_
        self.frequent_actions = attribution.select_frequent_actions(self.fit, 20)

    @cached_property
    def differences(self):
        """The link comparison by device if known, else by activity level, else by period."""
        log = self.log
        labels = lshp.attributes(self.log)[0]
        if "device" in labels:
            groups = lshp.by_users(log, (labels["device"] == "desktop").to_numpy())
        elif len(log.users) >= 20:
            groups = lshp.by_users(log, log.events_per_user > np.median(log.events_per_user))
        else:
            groups = lshp.by_date(log, log.to_timestamps([int(np.median(log.times))])[0].date())
        return lshp.compare_links(log, self.fit, groups)

    @property
    def goal(self):
        return "Purchase" if "Purchase" in self.log.actions else self.frequent_actions[-1]

    def count_drivers(self, goal):
        with suppress(lshp.InputError):  # Raised if there are too few users.
            return (lshp.drivers(self.log, goal)["verdict"] != "unproven").sum()
        return 0

    def count_goals_with(self, phrase):
        return sum(
            phrase in as_text(describe_goal_sources(self.fit, goal))
            for goal in self.frequent_actions
        )


# Each function counts the claims of one kind.
CLAIMS = {
    "links": lambda results: (results.model.links()["verdict"] != "unproven").sum(),
    "headlines": lambda results: sum(
        finding.chart is not None for finding in build_fit_findings(results.fit)
    ),
    "habits": lambda results: results.model.attributed_events()["is_habit"].sum(),
    "explained share": lambda results: attribution.compute_activity_split(results.fit)["percent"][
        [0, 1, 3]
    ].sum(),
    "goal sources": lambda results: results.count_goals_with(" leads to "),
    "session starts": lambda results: results.count_goals_with("Sessions start"),
    "drivers": lambda results: results.count_drivers(results.goal),
    "drivers of a return": lambda results: results.count_drivers("comes back"),
    "credit": lambda results: lshp.credit(results.log, results.goal)["removal"].sum(),
    "next-session links": lambda results: sum(
        len(find_next_session_links(results.log, action)) for action in results.frequent_actions
    ),
    "differing links": lambda results: len(results.differences.found),
    "differing actions": lambda results: len(results.differences.found_actions),
    "user clusters": lambda results: len(lshp.UserMap(lshp.UserVectors(results.log)).cards) - 1,
}


@pytest.fixture(scope="module")
def logs(shop):
    return {
        "shop": shop,
        "sparse": lshp.simulate(*generate_random_weights(1500), users=1500, days=30),
        "few users": lshp.simulate(*generate_random_weights(6), users=12, days=600),
    }


@pytest.fixture(scope="module", params=["shop", "sparse", "few users"])
def shuffled(request, logs):
    return Results(logs[request.param].shuffled())


@pytest.fixture(scope="module")
def unshuffled(shop):
    return Results(shop)


@pytest.mark.parametrize("claim", CLAIMS)
def test_claim_is_absent_for_shuffled_log(shuffled, claim):
    assert CLAIMS[claim](shuffled) == 0


@pytest.mark.parametrize("claim", CLAIMS)
def test_claim_is_present_for_unshuffled_shop(unshuffled, claim):
    assert CLAIMS[claim](unshuffled) > 0


@pytest.mark.parametrize("name", ["shop", "sparse", "few users"])
def test_no_link_leads_to_after_shuffling_within_sessions(logs, name):
    verdicts = set(lshp.links(logs[name].shuffled(within_sessions=True))["verdict"])
    assert "leads to" not in verdicts and "goes with" in verdicts


def test_shuffled_baskets_have_no_associated_items():
    """Basket sizes vary widely, which by itself gives every pair a lift above 1."""
    rng = np.random.default_rng(0)
    events = []
    for n in range(1500):
        planted_pair = ["tea", "pot"] if n % 9 == 0 else []
        items = {*rng.integers(200, size=rng.choice([2, 4, 60])), *planted_pair}
        events += [(n % 500, item, 999 * n) for item in items]
    log = make_log([(user, str(item), time) for user, item, time in events])
    assert lshp.bought_together(log)[["first", "second"]].stack().sort_values().tolist() == [
        "pot",
        "tea",
    ]
    assert not len(lshp.bought_together(log.shuffled()))


def test_forced_groups_on_shuffled_log_carry_a_warning(simulated_log):
    user_map = lshp.UserMap(lshp.UserVectors(simulated_log.shuffled()), n_groups=3)
    assert len(user_map.cards) == 3 and not user_map.has_kinds and "shuffled log" in user_map.note
