"""Simulated shoppers with known effects.

A true effect is estimated by rerunning each occurrence of an action twice: unchanged, and with a
neutral page substituted.
"""

from typing import NamedTuple

import numba
import numpy as np
import pandas as pd

from lshp_core import read_log

NAMED_ACTIONS = ["Cart", "Reviews", "Wishlist", "Error", "Decoy", "Track order", "Purchase"]
CART, REVIEWS, WISHLIST, ERROR, DECOY, TRACK, PURCHASE, IDLE = range(8)
ACTIONS = np.array([*NAMED_ACTIONS, *(f"Page {number}" for number in range(20))])
DRIVERS = ["Reviews", "Wishlist", "Error"]
N_ACTIONS = len(ACTIONS)
DAYS = 90.0
WINDOW = 7.0


class Scenario(NamedTuple):
    effect_scale: float = 1.0  # 0 disables all drivers
    decoy_preference: float = 3.0  # decoy rate multiplier at maximum intent
    intent_retention: float = 1.0  # effect of intent on session length and return rate
    driver_preference: float = 1.0  # positive drivers' rate multiplier at maximum intent
    user_preference_sd: float = 0.0  # SD of each user's log preference for each page
    transition_sd: float = 0.0  # SD of the log transition weights between pages
    has_cart: bool = True  # if False, a purchase can follow any action
    continues_after_purchase: bool = True
    drift: float = 0.0  # growth of the goal rate and of one page's popularity over the log
    class_preference_sd: float = 0.0  # SD of log page preferences of four intent classes


SCENARIOS = {
    "plain": Scenario(),
    "weak levers": Scenario(effect_scale=0.45),
    "only a strong decoy shows who is keen": Scenario(intent_retention=0.0, decoy_preference=8.0),
    "users leave once they buy": Scenario(continues_after_purchase=False),
    "keen users like the levers too": Scenario(driver_preference=2.0),
    "every user has tastes": Scenario(user_preference_sd=0.7),
    "pages link to pages, with drift": Scenario(transition_sd=1.0, drift=1.0, has_cart=False),
    "keener kinds of user like other pages": Scenario(class_preference_sd=1.0),
}


@numba.njit(nogil=True)
def _simulate_user(scenario, rng, weights, transitions, intent, state, action, end_time, events):
    """Simulate one user from `action` until `end_time`, and return the first purchase time.

    A negative `action` is sampled from row -action - 1 of `transitions`. `state` holds the time in
    days, the session's review boost, the wishlist boost, and the purchase flag.
    """
    now, review_boost, wishlist_boost, has_bought = state
    first_purchase = np.inf
    while now < end_time:
        if action < 0:
            action_weights = weights * transitions[-action - 1]
            action_weights[IDLE] *= 1 + 3 * scenario.drift * now / DAYS
            action_weights[TRACK] *= has_bought
            action_weights[CART] *= (
                (0.4 + 1.6 * intent)
                * review_boost
                * (1 + 0.6 * wishlist_boost)
                * (1 + scenario.drift * now / DAYS)
            )
            action = np.searchsorted(np.cumsum(action_weights), rng.random() * action_weights.sum())
            if action == CART and not scenario.has_cart:
                action = PURCHASE if rng.random() < 0.5 else IDLE + 1
        if events is not None:
            events.append((action, now, review_boost, wishlist_boost, has_bought))
        if action == PURCHASE:
            first_purchase = min(first_purchase, now)
            has_bought = 1.0
            review_boost = 1.0
        review_boost = 1 + 2 * scenario.effect_scale if action == REVIEWS else review_boost
        wishlist_boost = scenario.effect_scale if action == WISHLIST else wishlist_boost
        now += (5 + rng.exponential(60)) / 86_400
        if rng.random() < 0.3 * scenario.effect_scale * (action == ERROR) or (
            has_bought and not scenario.continues_after_purchase
        ):
            break
        if action == CART and rng.random() < 0.5:
            action = PURCHASE
        elif rng.random() < 0.82 + 0.06 * scenario.intent_retention * (intent - 0.4):
            action = -2 - action
        elif (
            rng.random()
            < 0.55 + 0.25 * scenario.intent_retention * (intent - 0.4) + 0.15 * wishlist_boost
        ):
            now = now + 0.1 + rng.exponential(2.0)
            review_boost = 1.0
            action = -1
        else:
            break
    return first_purchase


@numba.njit(nogil=True)
def _simulate_users(scenario, rng, n_events, reruns):
    popularity = np.append(np.array([0.8, 0.9, 0.7, 0.8, 0.6, 3.0, 0.0]), 0.5 + rng.random(20))
    transitions = np.exp(scenario.transition_sd * rng.standard_normal((N_ACTIONS + 1, N_ACTIONS)))
    transitions[:, CART] = 1
    transitions /= np.exp(scenario.transition_sd**2 / 2)
    class_preferences = np.ones((4, N_ACTIONS))
    if scenario.class_preference_sd:
        class_preferences[:, IDLE:] = np.exp(
            scenario.class_preference_sd * rng.standard_normal((4, N_ACTIONS - IDLE))
        )
        for preferences in class_preferences:
            preferences[IDLE:] /= preferences[IDLE:].mean()
    events = [(0, 0.0, 0.0, 0.0, 0.0)][:0]
    user_offsets = [0]
    effect_totals = np.zeros((2, N_ACTIONS))
    while len(events) < n_events:
        intent = rng.beta(1.0, 1.5)
        weights = popularity * np.exp(
            scenario.user_preference_sd
            * rng.standard_normal(N_ACTIONS)
            * (np.arange(N_ACTIONS) != CART)
        )
        weights *= class_preferences[int(4 * intent)]
        weights[DECOY] *= 1 + (scenario.decoy_preference - 1) * intent
        weights[REVIEWS : WISHLIST + 1] *= 1 + (scenario.driver_preference - 1) * intent
        _simulate_user(
            scenario,
            rng,
            weights,
            transitions,
            intent,
            (rng.random() * DAYS, 1.0, 0.0, 0.0),
            -1,
            DAYS,
            events,
        )
        for action, now, review_boost, wishlist_boost, has_bought in events[user_offsets[-1] :]:
            if REVIEWS <= action <= ERROR and not has_bought and now + WINDOW <= DAYS:
                for _ in range(reruns):
                    for sign, forced_action in ((1, action), (-1, IDLE + rng.integers(0, 20))):
                        state = now, review_boost, wishlist_boost, has_bought
                        purchase_time = _simulate_user(
                            scenario,
                            rng,
                            weights,
                            transitions,
                            intent,
                            state,
                            forced_action,
                            now + WINDOW,
                            None,
                        )
                        effect_totals[0, action] += sign * np.isfinite(purchase_time)
                    effect_totals[1, action] += 1
        user_offsets.append(len(events))
    actions = np.array([event[0] for event in events])
    days = np.array([event[1] for event in events])
    return actions, days, np.array(user_offsets), effect_totals


def simulate_shoppers(scenario, seed, n_events=300_000, reruns=0):
    """Return the log and, if `reruns` > 0, each driver's true effect on purchase within 7 days."""
    actions, days, user_offsets, (gains, runs) = _simulate_users(
        scenario, np.random.default_rng(seed), n_events, reruns
    )
    frame = {
        "user": np.repeat(np.arange(len(user_offsets) - 1), np.diff(user_offsets)),
        "action": pd.Categorical.from_codes(actions, ACTIONS),
        "time": pd.Timestamp("2025-01-01") + pd.to_timedelta(np.round(days * 86_400), "s"),
    }
    return read_log(pd.DataFrame(frame)), pd.Series(gains / np.maximum(runs, 1), ACTIONS)[DRIVERS]
