from dataclasses import replace

import numpy as np
import pytest
from factories import make_log
from numpy.testing import assert_allclose

from lshp_core import LSHP, InputError, LSHPPlus, compare
from lshp_core.evaluation.model_registry import get_model_specs
from lshp_core.plus.next_session_links import find_next_session_links
from lshp_core.prediction.queries import Queries
from lshp_core.prediction.ranking import select_top_actions
from lshp_core.text.durations import DAY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def plus(shop):
    return LSHPPlus().fit(shop)


def test_plus_outperforms_non_neural_models_on_shop_log(shop):
    non_neural_models = [name for name, spec in get_model_specs().items() if not spec.is_network]
    result = compare(shop, models=non_neural_models)
    for _, rows in result.next_action(0.8).groupby("time_known"):
        assert len(rows) == 11 and rows.set_index("model")["map"].idxmax() == "lshp+"
    assert result.next_time().set_index("model")["rmse_minutes"].idxmin() == "lshp+"
    assert result.returns().query("days == 1").set_index("model")["brier"].idxmin() == "lshp+"


@pytest.mark.parametrize("user", ["shopper-0001", "shopper-1880"])
def test_probabilities_decompose_into_causes_and_sum_to_one(plus, shop, user):
    queries = Queries.from_last_events(shop, shop.user_offsets[[shop.get_user_code(user) + 1]] - 1)
    predictor = plus.fit_.predictor
    n = len(shop.actions)
    terms = predictor.compute_mixture(queries).compute_terms(
        predictor.background, np.zeros(n, int), np.arange(n)
    )
    actions, probabilities = select_top_actions(predictor.score(queries), predictor.background, n)
    assert_allclose(terms.sum(axis=1)[actions], probabilities, atol=1e-9)
    assert (
        terms.sum() == pytest.approx(1)
        and plus.forecast(shop, user, n)["probability"].sum() <= 1 + 1e-9
    )
    causes = plus.explain(shop, user)
    assert_allclose(
        causes.groupby("event")["share"].sum(),
        np.ones(shop.events_per_user[shop.get_user_code(user)]),
    )
    page = plus.explain(shop, user, slice(1, 2))
    assert_allclose(page["share"], causes.query("event == 1")["share"], atol=1e-5)


@pytest.mark.parametrize("model", [LSHPPlus, LSHP])
def test_predict_matches_single_user_forecasts(model, plus, shop):
    fitted = plus if model is LSHPPlus else LSHP(17, 0.005, 1).fit(shop)
    forecaster = fitted.forecaster(shop)
    table = fitted.predict(shop).set_index("user")
    assert table.eval("0 <= return_1d <= return_7d <= return_30d <= 1").all()
    for user in (*shop.users[:3], table["silent_days"].idxmin()):
        probabilities = forecaster.next_actions(user, 1000).set_index("action")["probability"]
        assert (probabilities.index[0], probabilities.iloc[0]) == (
            table["next_1"][user],
            pytest.approx(table["chance_1"][user], rel=1e-4),
        )
        assert forecaster.return_curve(user)["chance"].iloc[-1] == pytest.approx(
            table["return_30d"][user], abs=1e-5
        )


def test_return_forecasts_are_calibrated_and_decrease_with_idle_time(shop):
    cutoff = shop.end - 40 * DAY
    past = replace(shop.select_events(shop.times <= cutoff), end=cutoff)
    model = LSHPPlus().fit(past)
    table = model.predict(past).set_index("user")
    is_next_week = (shop.times > cutoff) & (shop.times <= cutoff + 7 * DAY)
    table["returned"] = table.index.isin(shop.users[shop.user_codes[is_next_week]])
    assert table["return_7d"].sum() == pytest.approx(table["returned"].sum(), rel=0.15)
    assert (
        table.query("silent_days > 30")["return_7d"].mean()
        < 0.02
        < 0.4
        < table.query("silent_days < 1")["return_7d"].mean()
    )


def test_what_if_returns_reason_label(plus, shop):
    best = plus.forecaster(shop).what_if(["Add to cart", "Checkout"]).iloc[0]
    assert (best["action"], best["reason"]) == ("Purchase", "seen after Checkout")
    with pytest.raises(InputError, match="no action 'Refund'"):
        plus.forecaster(shop).what_if(["Refund"])


def test_predict_handles_unseen_users_and_actions(plus):
    other = make_log([("new", "{Mystery}", 0), ("new", "Checkout", 1), ("other", "{Mystery}", 1)])
    table = plus.predict(other).set_index("user")
    assert table["next_1"]["new"] == "Purchase" and table.notna().all(axis=None)
    assert plus.forecast(other, "other", 1000)["probability"].sum() == pytest.approx(1)
    assert plus.explain(other, "new").groupby("event")["share"].sum().tolist() == pytest.approx(
        [1, 1]
    )


@pytest.mark.parametrize(
    "events",
    [
        [("u", "a", 0), ("u", "a", 1)],
        [("u", action, 700 * step) for step, action in enumerate("abcab")],
        [
            (f"u{n}", action, minute)
            for n in range(30)
            for minute in (0, 5, 4000)
            for action in "aabc"
        ],
    ],
)
def test_degenerate_logs_fit_and_omit_unsupported_horizons(events):
    log = make_log(events)
    table = LSHPPlus().fit(log).predict(log)
    assert table.notna().all(axis=None) and "return_7d" not in table


def test_forecasts_are_deterministic_for_a_seed(simulated_log):
    assert (
        LSHPPlus()
        .fit(simulated_log)
        .predict(simulated_log)
        .equals(LSHPPlus().fit(simulated_log).predict(simulated_log))
    )


def test_next_session_link_is_detected_where_lshp_has_no_link():
    rng = np.random.default_rng(0)
    first_actions = rng.choice(["lesson 1", "news", "forum"], 300)
    events = [(f"u{n}", first, n) for n, first in enumerate(first_actions)]
    events += [
        (f"u{n}", "lesson 2" if first == "lesson 1" else "mail", n + 1440)
        for n, first in enumerate(first_actions)
    ]
    log = make_log(events)
    links = find_next_session_links(log, "lesson 2")
    assert links[["source", "rate", "followed"]].to_numpy().tolist() == [
        ["lesson 1", 1, (first_actions == "lesson 1").sum()]
    ]
    assert LSHP().fit(log).A_.nnz == 0
