from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from factories import generate_event_lists, make_log
from hawkes.naive import NaiveHawkes
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from lshp_core import FitSettings
from lshp_core.hawkes import newton, problem
from lshp_core.hawkes.engine import Likelihood
from lshp_core.hawkes.estimators import HawkesModel
from lshp_core.hawkes.settings import Hyperparameters

pytestmark = pytest.mark.kernels

TOLERANCES = {"rtol": 1e-9, "atol": 1e-12}
OBJECTIVE_TOLERANCE = 1e-4  # nats


@st.composite
def generate_fit_settings(draw, **fixed):
    sessions, habit = draw(
        st.sampled_from([(True, True), (True, True), (True, False), (False, False)])
    )
    return FitSettings(
        beta_m=draw(st.sampled_from([0.05, 3.0, 100.0])),
        beta_s=draw(st.sampled_from([1e-4, 0.01, 2.0])),
        eta=draw(st.sampled_from([0.0, 0.1, 5.0])),
        likelihood=draw(st.sampled_from(["exact", "paper"])),
        sessions=sessions,
        habit=habit,
        **fixed,
    )


def build_naive_model(log, settings):
    return NaiveHawkes(log, settings, settings.beta_m, settings.beta_s)


@given(generate_event_lists(), generate_fit_settings())
def test_design_matrix_and_exposure_match_reference(events, settings):
    log = make_log(events)
    naive = build_naive_model(log, settings)
    likelihood = Likelihood(log, settings)
    rows, exposure = likelihood.get_terms(Hyperparameters(settings.beta_m, settings.beta_s, 0.0))

    row_indices = likelihood.layout.row_of_event[likelihood.layout.row_of_event >= 0]
    assert sorted(row_indices) == list(range(len(naive.build_rows())))
    for row, (target, counts, habit) in zip(row_indices, naive.build_rows(), strict=True):
        assert rows.target_offsets[target] <= row < rows.target_offsets[target + 1]
        entries = slice(rows.entry_offsets[row], rows.entry_offsets[row + 1])
        assert_allclose(
            np.bincount(rows.sources[entries], rows.counts[entries], naive.n), counts, **TOLERANCES
        )
        assert_allclose(rows.habits[row], habit, **TOLERANCES)
    for actual, expected in zip(exposure, naive.compute_exposure(), strict=True):
        assert_allclose(actual, expected, **TOLERANCES)


@pytest.mark.parametrize("solver", ["coordinate", "admm"])
@given(generate_event_lists(), st.data())
def test_solvers_match_slsqp_optimum(solver, events, data):
    log = make_log(events)
    settings = data.draw(generate_fit_settings(solver=solver))
    model = HawkesModel(settings).fit(log)
    naive = build_naive_model(log, settings)
    weights = model.mu_, model.A_.toarray(), model.B_

    assert model.converged_
    assert model.objective_ == pytest.approx(
        naive.compute_objective(*weights, settings.eta), abs=1e-8
    )
    assert model.log_likelihood(log) == pytest.approx(
        naive.compute_log_likelihood(*weights), abs=1e-8
    )
    assert model.objective_ == pytest.approx(
        naive.find_optimum(settings.eta), abs=OBJECTIVE_TOLERANCE
    )


@pytest.mark.filterwarnings("ignore::lshp_core.runtime.errors.ConvergenceWarning")
@given(generate_event_lists(), generate_fit_settings(max_iterations=0))
def test_duality_gap_bounds_distance_to_optimum(events, settings):
    log = make_log(events)
    model = HawkesModel(settings).fit(log)
    assert (
        model.objective_ - build_naive_model(log, settings).find_optimum(settings.eta)
        <= model.gap_ + 1e-9
    )


@given(generate_event_lists(), generate_fit_settings(), st.integers(0, 10**6))
def test_duality_gap_near_optimum_is_a_bound_and_matches_formula(events, settings, seed):
    log = make_log(events)
    rng = np.random.default_rng(seed)
    likelihood = Likelihood(log, replace(settings, tolerance=1e-12))
    hyper = Hyperparameters(settings.beta_m, settings.beta_s, settings.eta)
    rows, exposure = likelihood.get_terms(hyper)
    optimum = likelihood.maximise_weights(hyper)
    value = gaps = 0.0
    for target in range(len(log.actions)):
        subproblem = problem.build_problem(
            rows, target, exposure, hyper.eta, np.zeros(len(log.actions), np.uint32)
        )
        point = problem.create_initial_point(subproblem)
        links = optimum.weights.links.toarray()[:, target]
        base_and_habit = optimum.weights.base[target], optimum.weights.habit[target]
        point.w[:] = np.append(base_and_habit, links[subproblem.source[2 : len(point.w)]])
        point.w[:] *= 1 + rng.normal(0, 1e-3, len(point.w))
        gap = problem.evaluate_point(subproblem, point)
        ratio = point.g / subproblem.cost
        column_weights = [
            subproblem.row_weights[subproblem.row[a:b]].sum()
            for a, b in pairwise(subproblem.offsets)
        ]
        slack = min(subproblem.n * np.log(ratio.max()), column_weights @ np.maximum(ratio - 1, 0))
        assert gap == pytest.approx(subproblem.cost @ point.w - subproblem.n + slack, abs=1e-9)
        value = value + problem.compute_objective(subproblem, point.w, point.rate)
        gaps = gaps + gap
    assert value - optimum.objective <= gaps + 1e-9


@given(generate_event_lists(), generate_fit_settings())
def test_shares_match_rate_terms_and_sum_to_attributed_events(events, settings):
    log = make_log(events)
    model = HawkesModel(settings).fit(log)
    mu = model.mu_
    A = model.A_.toarray()
    B = model.B_
    n = len(log.actions)
    rows = iter(build_naive_model(log, settings).build_rows(with_first=True))
    totals = np.zeros((n + 2, n))
    by_user = []

    for user in log.users:
        event_shares = []
        for _, causes in model.explain(log, user).groupby("event"):
            target, counts, habit = next(rows)
            terms = np.array([*(counts * A[:, target]), mu[target], B[target] * habit])
            actual = np.zeros(n + 2)
            for cause, source, share in causes[["cause", "source", "share"]].to_numpy():
                actual[{"base": n, "habit": n + 1}.get(cause) or log.actions.get_loc(source)] = (
                    share
                )
            assert set(causes["action"]) == {log.actions[target]}
            assert_allclose(actual, terms / terms.sum(), atol=1e-9)
            totals[:, target] += actual
            event_shares.append([actual[n], actual[:n].sum(), actual[n + 1]])
        by_user.append(np.mean(event_shares, axis=0))

    assert next(rows, None) is None
    base, links, habits = model.fit_.attributed
    assert_allclose(np.vstack([links.toarray(), base, habits]), totals, atol=1e-8)
    assert_allclose(model.user_shares(log)[["base", "same-session", "habit"]], by_user, atol=1e-9)


@given(generate_event_lists(), generate_fit_settings())
def test_warm_start_reaches_cold_start_optimum(events, settings):
    likelihood = Likelihood(make_log(events), settings)
    hyper = Hyperparameters(settings.beta_m, settings.beta_s, settings.eta)
    warm = likelihood.maximise_weights(
        hyper, likelihood.maximise_weights(Hyperparameters(20.0, 0.3, 2.0))
    )
    assert warm.converged
    assert warm.objective == pytest.approx(
        likelihood.maximise_weights(hyper).objective, abs=OBJECTIVE_TOLERANCE
    )


@given(st.integers(0, 10**6), st.integers(1, 8))
def test_bounded_newton_step_minimises_quadratic_over_free_variables(seed, size):
    rng = np.random.default_rng(seed)
    x = rng.random((size + 3, size))
    hessian = x.T @ x
    descent = rng.normal(size=size)
    weights = rng.random(size)
    step = newton.find_bounded_minimum(np.tril(hessian), descent.copy(), weights)

    assert (weights + step >= -1e-12).all()
    bounds = [(-w, -w) if w + s == 0 else (None, None) for w, s in zip(weights, step, strict=True)]
    optimum = optimize.minimize(
        lambda d: d @ hessian @ d / 2 - descent @ d, step * 0, bounds=bounds, tol=1e-13
    )
    assert step @ hessian @ step / 2 - descent @ step == pytest.approx(optimum.fun, abs=1e-6)


def test_fit_converges_quickly_with_nearly_collinear_columns():
    rng = np.random.default_rng(0)
    events = [
        (f"u{user}", f"item {item}", 500 * session + step + item * rng.random() * 1e-3)
        for user in range(30)
        for session in range(3)
        for step in (0, 2)
        for item in rng.choice(25, 20, replace=False)
    ]
    fit = HawkesModel(FitSettings(0.1, 0.01, 0)).fit(make_log(events)).fit_
    assert fit.converged
    assert len(fit.gaps) < 40
