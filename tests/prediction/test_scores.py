from functools import partial
from itertools import permutations

import numpy as np
import pytest
from factories import generate_event_lists, make_log
from hawkes.naive import NaiveHawkes
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from prediction import naive_scores
from prediction.naive_scores import get_query_histories, to_dense
from scipy import sparse

from lshp_core import LSHP, SparseHP
from lshp_core.baselines import count_models, vstan
from lshp_core.evaluation.splits import build_training_data
from lshp_core.hawkes import decay_state, simulation
from lshp_core.hawkes.predictor import HawkesPredictor
from lshp_core.numerics.csr import (
    compute_weighted_sum,
    gather_entries,
    multiply_csr,
    select_kth_largest,
    sum_rows,
    to_csr_matrix,
)
from lshp_core.prediction import survival
from lshp_core.prediction.metrics import compute_accuracy
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.prediction.ranking import Scores, rank_cases, rank_dense, select_top_actions
from lshp_core.prediction.transition_counts import WEIGHT_SCALE
from lshp_core.runtime.progress import ignore_progress
from lshp_core.stats.auc import compute_auc
from lshp_core.stats.intervals import Bootstrap
from lshp_core.text.durations import DAY, HOUR, MINUTE, MODEL_UNIT

pytestmark = pytest.mark.kernels

two_logs = st.tuples(
    generate_event_lists(max_length=14), generate_event_lists(actions="abcz", max_length=14)
)


def build_train_log_and_cases(logs):
    train = make_log(logs[0])
    test = make_log(logs[1]).with_actions(train.actions)
    return train, Cases.from_mask(test, test.has_history)


def as_array(scores, n):
    return [scores.get(action, 0) for action in range(n)]


@given(st.integers(0, 10**6))
def test_sparse_operations_match_dense(seed):
    rng = np.random.default_rng(seed)
    left, right, other = (rng.random((5, 5)) * (rng.random((5, 5)) < 0.4) for _ in range(3))
    rows = [to_csr_matrix(sparse.csr_array(matrix)) for matrix in (left, right, other)]
    assert_allclose(to_dense(multiply_csr(rows[0], rows[1], 5), 5), left @ right)
    assert_allclose(
        to_dense(compute_weighted_sum(rows[1:], left[:, :2], 5), 5),
        left[:, :1] * right + left[:, 1:2] * other,
    )
    assert_allclose(sum_rows(rows[0]), left.sum(axis=1))
    assert_allclose(
        gather_entries(rows[0], np.arange(5), np.arange(5, dtype=np.int32)), left.diagonal()
    )


@given(two_logs, st.integers(0, 10**6), st.sampled_from([0.0, 0.5, 1.0]))
def test_metrics_average_over_all_orders_of_ties(logs, seed, scale):
    (train, cases) = build_train_log_and_cases(logs)
    rng = np.random.default_rng(seed)
    n = len(train.actions)
    width = len(cases.queries.log.actions)
    background = rng.integers(1, 3, n).astype(float)
    extras = rng.choice([0.0, 0, 1, 2], (len(cases.queries), width))
    scores = Scores(to_csr_matrix(sparse.csr_array(extras)), np.full(len(extras), scale))
    actual = compute_accuracy(rank_cases(lambda _: scores, background, cases))

    totals = extras[:, :n] + scale * background
    for case, (query, action) in enumerate(zip(cases.query_of_case, cases.actions, strict=True)):
        orders = [
            sorted(order, key=lambda v, q=query: (-totals[q, v], -background[v]))
            for order in permutations(range(n))
        ]
        ranks = np.array([order.index(action) + 1 if action < n else np.inf for order in orders])
        assert [metric[case] for metric in actual] == pytest.approx(
            [(1 / ranks).mean(), (ranks == 1).mean(), (ranks <= 10).mean()]
        )
    dense_ranks = rank_dense((totals + 1e-6 * background)[cases.query_of_case], cases.actions)
    assert_allclose(
        compute_accuracy(type(rank_cases(lambda _: scores, background, cases))(*dense_ranks)),
        actual,
    )
    if n == width:
        assert_allclose(select_top_actions(scores, background, 2)[1], -np.sort(-totals)[:, :2])


def test_constant_scores_match_random_ranking():
    log = make_log([("u", f"a{step}", step) for step in range(40)])
    scores = compute_accuracy(
        count_models.train_global_pop(
            build_training_data(log, True, 0), ignore_progress
        ).rank_cases(Cases.from_mask(log, log.has_history))
    )
    assert_allclose(
        [metric.mean() for metric in scores],
        [sum(1 / rank for rank in range(1, 41)) / 40, 1 / 40, 10 / 40],
    )


def test_auc_counts_pairs():
    assert (
        compute_auc(np.array([0.1, 0.4, 0.4, 0.9]), np.array([False, False, True, True])) == 3.5 / 4
    )


def test_bootstrap_resamples_users_not_cases():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(100), 50)
    estimate = Bootstrap(100, 0).estimate_mean(rng.normal(size=100)[users], users)
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 / 10, rel=0.2)


@pytest.mark.parametrize(
    ("train_model", "reference", "unit"),
    [
        (count_models.train_seq_pop, naive_scores.score_seq_pop, 1),
        (count_models.train_recent, naive_scores.score_recent, 1),
        (count_models.train_first_order, naive_scores.score_first_order, WEIGHT_SCALE**2),
        (count_models.train_sequential_rules, naive_scores.score_sequential_rules, WEIGHT_SCALE**2),
    ],
)
@given(two_logs)
def test_count_models_match_reference(train_model, reference, unit, logs):
    train, cases = build_train_log_and_cases(logs)
    n = len(cases.queries.log.actions)
    model = train_model(build_training_data(train, False, 0), ignore_progress)
    expected = [
        as_array(reference(train, history), n) for history in get_query_histories(cases.queries)
    ]
    assert_allclose(to_dense(model.score(cases.queries).rows, n) / unit, expected)


@given(two_logs, st.sampled_from([1.0, 3.0]))
def test_vstan_matches_reference(logs, padding):
    train, cases = build_train_log_and_cases(logs)
    n = len(cases.queries.log.actions)
    hyper = vstan.VstanHyperparameters(padding=padding, age_days=2.0, idf=0.5)
    model = vstan.VSTAN(train, vstan.index_sessions(train, anchor_first=False), hyper)
    expected = [
        as_array(naive_scores.score_vstan(train, history, hyper), n)
        for history in get_query_histories(cases.queries)
    ]
    assert_allclose(to_dense(model.score(cases.queries).rows, n), expected)


@given(st.lists(st.floats(0, 9), max_size=20), st.integers(1, 8))
def test_select_kth_largest_matches_sorting(values, k):
    assert select_kth_largest(np.array(values), k, np.empty(20)) == sorted(values + [0] * k)[-k]


def build_predictor(model):
    return HawkesPredictor(model.settings, model.fit_.hyper, model.fit_.weights)


@given(
    generate_event_lists(max_length=14),
    st.sampled_from([partial(LSHP, 3, 0.01, 0), partial(SparseHP, 0.05, 0)]),
)
def test_hawkes_scores_equal_intensities_at_known_time(events, estimator):
    log = make_log(events)
    model = estimator().fit(log)
    cases = Cases.from_mask(log, log.has_history)
    n = len(log.actions)
    naive = NaiveHawkes(log, model.settings, model.beta_m_, model.beta_s_)
    scores = build_predictor(model).score(cases.queries)
    flat = [(events, event) for events in naive.users for event in events]
    for actual, stop in zip(
        to_dense(scores.rows, n) + scores.scale[:, None] * model.mu_,
        cases.queries.stop,
        strict=True,
    ):
        history, (_, time, session) = flat[stop]
        causes = [
            naive.compute_decayed_counts(history, action, time, session) for action in range(n)
        ]
        expected = [
            model.mu_[v] + counts @ model.A_.toarray()[:, v] + model.B_[v] * habit
            for v, (counts, habit) in enumerate(causes)
        ]
        assert_allclose(actual, expected, rtol=1e-9)


def test_hawkes_predictions_match_simulation():
    weights = simulation.generate_random_weights(4, seed=3)
    weights = weights._replace(habit=weights.habit * 2)
    log = make_log(
        [
            ("u", action, minute)
            for action, minute in zip("abcdab", (0, 4, 900, 2000, 2003, 2004), strict=True)
        ]
    )
    settings = LSHP(3, 0.01, 0).settings
    runs = 12_000
    predictor = HawkesPredictor(
        settings, type(LSHP(3, 0.01, 0).fit(log).fit_.hyper)(3, 0.01, 0), weights
    )

    state = decay_state.create_decay_state(4, 3, 0.01)
    rng = np.random.default_rng(0)
    for action, time, opens in zip(log.action_codes, log.times, log.opens_session, strict=True):
        if opens:
            decay_state.close_session(state)
        decay_state.advance_time(state, time)
        decay_state.record_event(state, action)
    process = simulation.build_process(weights, log.session_gap)
    draws = []
    for _ in range(runs):
        copy = decay_state.DecayState(
            *(field.copy() if isinstance(field, np.ndarray) else field for field in state)
        )
        draws.append(
            (
                simulation.draw_next_event(process, copy, log.end + 9000 * DAY, rng),
                copy.cursor["now"][0] - log.end,
            )
        )
    actions, waits = np.array(draws).T

    query = Queries.from_last_events(log, np.array([5]))
    scores = predictor.score(query)
    probabilities = to_dense(scores.rows, 4)[0] + scores.scale[0] * weights.base
    assert probabilities.sum() == pytest.approx(1, abs=1e-3)
    assert_allclose(probabilities, np.bincount(actions) / runs, atol=0.012)
    in_session = waits <= MODEL_UNIT
    assert survival.predict_mean_wait(predictor, query)[0] == pytest.approx(
        waits[in_session].mean(), abs=0.25 * MINUTE
    )
    returns = survival.predict_return_probabilities(
        predictor, query, np.array([DAY, 2 * DAY]), MODEL_UNIT
    )[0]
    assert_allclose(
        returns, [(waits[~in_session] <= days * DAY).mean() for days in (1, 2)], atol=0.025
    )
    later = survival.predict_return_probabilities(
        predictor, Queries.from_last_events(log, np.array([5]), log.end + 5 * HOUR), np.array([DAY])
    )
    assert later[0, 0] == pytest.approx((waits[waits > 5 * HOUR] <= 29 * HOUR).mean(), abs=0.025)
