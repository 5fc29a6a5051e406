from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from factories import generate_event_lists, make_frame, make_log
from hawkes.naive import NaiveHawkes
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from lshp_core import (
    LSHP,
    Cancelled,
    ConvergenceWarning,
    InputError,
    SessionHP,
    SparseHP,
    StandardHP,
    read_log,
    simulate,
)
from lshp_core.hawkes import attribution, design_matrix
from lshp_core.hawkes.simulation import generate_random_weights
from lshp_core.numerics.coordinate_search import Axis, run_coordinate_search

PAPER = {"beta_m": 3, "beta_s": 0.01, "eta": 1}


def assert_same_fit(first, second):
    assert first.objective_ == second.objective_
    assert (
        (first.mu_ == second.mu_).all()
        and (first.B_ == second.B_).all()
        and (first.A_ != second.A_).nnz == 0
    )


@pytest.fixture(scope="module")
def truth_and_log():
    truth = generate_random_weights(10, seed=0)
    log = simulate(*truth, users=5800, days=30, seed=0)
    assert 190_000 < len(log) < 230_000
    return truth, log


def test_fit_recovers_simulated_weights_within_three_percent(truth_and_log):
    truth, log = truth_and_log
    model = LSHP(beta_m=3, beta_s=0.01, eta=0).fit(log)
    for actual, expected in zip((model.mu_, model.A_, model.B_), truth, strict=True):
        assert actual.sum() == pytest.approx(expected.sum(), rel=0.03)
    assert abs(model.A_ - truth.links).max() < 0.1


def test_auto_recovers_simulated_decay_rates(truth_and_log):
    model = LSHP().fit(truth_and_log[1])
    assert model.beta_m_ == pytest.approx(3, rel=0.1)
    assert model.beta_s_ == pytest.approx(0.01, rel=0.2)
    assert_same_fit(model, LSHP(model.beta_m_, model.beta_s_, model.eta_).fit(truth_and_log[1]))


def test_paper_likelihood_overestimates_link_weights(truth_and_log):
    truth, log = truth_and_log
    assert LSHP(**PAPER, likelihood="paper").fit(log).A_.sum() > 1.5 * truth.links.sum()


def test_auto_preserves_explicit_hyperparameters(simulated_log):
    model = LSHP(beta_m=7, eta=0).fit(simulated_log)
    assert (model.beta_m_, model.eta_) == (7, 0)


@given(generate_event_lists(), st.randoms(), st.integers(-(10**8), 10**8))
def test_fit_is_invariant_to_row_order_and_time_shift(events, random, seconds):
    shifted = make_frame(random.sample(events, len(events)))
    shifted["time"] += pd.Timedelta(seconds=seconds)
    assert_same_fit(LSHP().fit(make_log(events)), LSHP().fit(read_log(shifted, session_gap="30m")))


def test_tuning_is_invariant_to_row_order(simulated_log):
    frame = simulated_log.to_frame()
    assert_same_fit(
        LSHP().fit(read_log(frame)), LSHP().fit(read_log(frame.sample(frac=1, random_state=0)))
    )


def test_link_matrix_is_indexed_by_source_then_target():
    log = make_log(
        [(f"u{n}", action, 1000 * n + step) for n in range(9) for step, action in enumerate("ba")]
    )
    model = LSHP(**PAPER).fit(log)
    assert list(model.actions_) == ["a", "b"]
    assert sparse.issparse(model.A_) and model.A_[1, 0] > 0 and model.A_.nnz == 1
    link = model.links().iloc[0]
    assert (link["source"], link["target"]) == ("b", "a")
    assert link["events"] == pytest.approx(9, abs=0.01) and link["per_occurrence"] == pytest.approx(
        1, abs=0.01
    )


@pytest.mark.parametrize("model", [LSHP, SessionHP, SparseHP, StandardHP])
@pytest.mark.parametrize(
    "events",
    [
        [(f"u{n}", "a", n + step) for n in range(30) for step in (0, 2, 900)],
        [("u", action, 7 * step) for step, action in enumerate("abcab")],
        [(f"u{n}", "a", n) for n in range(40)] + [("v", "b", 0), ("v", "a", 1)],
        [("u", action, minute) for minute in (0, 5) for action in "aabc"],
    ],
    ids=["one action", "one user", "single events", "ties"],
)
def test_fit_converges_on_degenerate_logs(model, events):
    log = make_log(events)
    fitted = model().fit(log)
    assert fitted.converged_ and (fitted.mu_ > 0).all() and np.isfinite(fitted.objective_)
    assert attribution.compute_activity_split(fitted.fit_)["events"].sum() == pytest.approx(
        len(log)
    )


def test_simpler_models_have_zero_habit_weights(simulated_log):
    assert LSHP(**PAPER).fit(simulated_log).B_.any()
    for model in (SessionHP(3, 1), SparseHP(3, 1), StandardHP(3)):
        assert not model.fit(simulated_log).B_.any()
    assert SparseHP(3, 50).fit(simulated_log).A_.nnz < StandardHP(3).fit(simulated_log).A_.nnz


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"beta_m": 0}, "beta_m.*positive"),
        ({"beta_s": -1}, "beta_s.*positive"),
        ({"beta_m": float("nan")}, "beta_m"),
        ({"beta_m": "fast"}, "beta_m"),
        ({"eta": -0.1}, "eta.*zero or"),
        ({"solver": "sgd"}, "solver"),
        ({"likelihood": "rough"}, "likelihood"),
    ],
)
def test_invalid_setting_error_names_the_parameter(options, cause):
    with pytest.raises(InputError, match=cause):
        LSHP(**options)


def test_fit_rejects_log_with_one_timestamp_per_user():
    with pytest.raises(InputError, match="two distinct timestamps"):
        LSHP().fit(make_log([("u", "a", 0), ("u", "b", 0), ("v", "a", 9)]))


def test_fit_rejects_design_matrix_over_entry_limit():
    n = round((2 * design_matrix.MAX_ENTRIES) ** 0.5) + 10
    log = make_log([("bot", f"page {step}", step / 6000) for step in range(n)])
    with pytest.raises(InputError, match="too dense"):
        LSHP(**PAPER).fit(log)


def test_fit_warns_at_iteration_limit(simulated_log):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = LSHP(**PAPER, solver="admm", max_iterations=2).fit(simulated_log)
    assert not model.converged_ and model.gap_ > 1


def test_admm_reports_exact_zeros(simulated_log):
    by_admm, by_coordinates = (
        LSHP(3, 0.01, 100, solver=solver).fit(simulated_log) for solver in ("admm", "coordinate")
    )
    assert by_admm.objective_ == pytest.approx(
        by_coordinates.objective_, abs=by_admm.gap_ + by_coordinates.gap_
    )
    assert by_admm.A_.nnz < 64 * 0.8


def test_progress_is_monotonic_and_cancellation_leaves_model_unfitted(simulated_log):
    fractions = []
    LSHP().fit(simulated_log, lambda fraction, message: fractions.append(fraction))
    assert fractions == sorted(fractions) and 0 <= fractions[0] < fractions[-1] <= 1

    def cancel_midway(fraction, message):
        if fraction > 0.2:
            raise Cancelled

    model = LSHP()
    with pytest.raises(Cancelled):
        model.fit(simulated_log, cancel_midway)
    assert not hasattr(model, "mu_")


def test_concurrent_fits_are_identical(simulated_log):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: LSHP().fit(simulated_log), range(4))
    for other in others:
        assert_same_fit(first, other)


def test_scoring_and_explanation_align_actions_by_name():
    model = LSHP(**PAPER).fit(
        make_log([(f"u{n}", a, 99 * n + k) for n in range(9) for k, a in enumerate("bc")])
    )
    other = make_log([("x", "b", 0), ("x", "a", 1), ("x", "c", 2)])
    shares = model.explain(other, "x").groupby("event").first()
    assert (
        shares["cause"].tolist() == ["base", "base", "same-session"] and shares["source"][2] == "b"
    )
    padded = np.pad(model.mu_, (1, 0)), np.pad(model.A_.toarray(), (1, 0)), np.pad(model.B_, (1, 0))
    assert model.log_likelihood(other) == pytest.approx(
        NaiveHawkes(other, model.settings, 3, 0.01).compute_log_likelihood(*padded)
    )
    with pytest.raises(InputError, match="no user 'y'"):
        model.explain(other, "y")


@pytest.mark.kernels
def test_simulate_is_deterministic_and_validates_weights():
    first, repeated, other = (
        simulate(*generate_random_weights(3), users=20, seed=seed) for seed in (1, 1, 2)
    )
    assert first.digest == repeated.digest != other.digest
    with pytest.raises(InputError, match="not negative"):
        simulate([0.1], [[-1]], [0])


def test_coordinate_search_finds_maximum_and_ignores_flat_axis():
    best = run_coordinate_search(
        lambda point: -(np.log(point["x"] / 40) ** 2),
        {"x": Axis(1, 0.1, 1000), "flat": Axis(2, 0.1, 10)},
    )
    assert best == {"x": pytest.approx(40, rel=0.08), "flat": 2}


def test_order_by_linkage_makes_linked_actions_adjacent():
    chains = ("adg", "beh", "cfi")
    events = [
        (f"{chain}{n}", a, 99 * n + k)
        for chain in chains
        for n in range(9)
        for k, a in enumerate(chain)
    ]
    fit = LSHP(**PAPER).fit(make_log(events)).fit_
    order = "".join(attribution.order_by_linkage(fit, list("abcdefghi")))
    assert {"".join(sorted(order[k : k + 3])) for k in (0, 3, 6)} == set(chains)
    assert set(attribution.select_adjacent_actions(fit, "d", 9)) == set("adg")
