from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from factories import make_frame, make_log
from numpy.testing import assert_allclose

from lshp_core import LSHP, Comparison, InputError, compare, read_log
from lshp_core.evaluation.evaluator import Evaluator
from lshp_core.evaluation.model_registry import ModelSpec, get_model_specs
from lshp_core.evaluation.settings import CompareSettings
from lshp_core.evaluation.splits import build_training_data, split_log
from lshp_core.evaluation.summary import describe_best_model
from lshp_core.evaluation.sweep import sweep_hyperparameters
from lshp_core.evaluation.tables import stack_tables
from lshp_core.prediction.metrics import compute_accuracy
from lshp_core.prediction.protocol import TimePredictor
from lshp_core.prediction.queries import Cases
from lshp_core.runtime.progress import ignore_progress
from lshp_core.stats.intervals import Bootstrap
from lshp_core.text.durations import DAY, MINUTE

pytestmark = pytest.mark.slow

NON_NEURAL_MODELS = [name for name, spec in get_model_specs().items() if not spec.is_network]


def generate_cycle_events(users, seed, start=0):
    """Generate sessions that step through a cycle of eight actions, one per minute."""
    rng = np.random.default_rng(seed)
    return [
        (f"u{user}", f"a{(first + step) % 8}", start + 2000 * session + user + step)
        for user in range(users)
        for session in range(3)
        for first in [rng.integers(8)]
        for step in range(8)
    ]


@pytest.fixture(scope="module")
def training():
    return build_training_data(make_log(generate_cycle_events(60, 0, start=-9000)), False, 0)


@pytest.mark.libraries
@pytest.mark.parametrize("name", get_model_specs())
def test_model_learns_cycle_without_future_leakage(name, training):
    model = get_model_specs()[name].train(training, ignore_progress)
    events = generate_cycle_events(12, 1)
    rng = np.random.default_rng(2)
    cutoff = 2010
    changed = [
        (u, a, t) if t <= cutoff else (u, f"a{rng.integers(9)}", t + rng.integers(3000))
        for u, a, t in events
    ]
    results = []
    for variant in (events, changed):
        log = make_log(variant).with_actions(training.log.actions)
        cases = Cases.from_mask(log, log.has_history)
        is_before_cutoff = log.times[cases.events] <= log.start + cutoff * MINUTE
        results.append(
            [
                compute_accuracy(model.rank_cases(query_cases)).map[is_before_cutoff]
                for query_cases in (cases, cases.with_unknown_time())
            ]
        )
        if isinstance(model, TimePredictor):
            survival = model.compute_log_survival(
                cases.queries.with_unknown_time(), np.array([MINUTE, DAY], float)
            )
            results[-1] += list(survival[cases.query_of_case][is_before_cutoff].T)
    assert_allclose(*results, rtol=1e-5)
    if name not in ("globalpop", "seqpop", "recent"):
        assert results[0][0].mean() > 0.8


def test_given_prefix_uses_integer_arithmetic_and_includes_ties():
    log = make_log(
        [("u", "a", step) for step in range(90)]
        + [("v", "a", minute) for minute in (0, 1, 2, 2, 3)]
    )
    is_case = split_log(make_log([("w", "a", 0)]), "user", 0, test=log).is_case(70)
    assert is_case[:90].sum() == 27 and is_case[90:].tolist() == [False] * 4 + [True]


def test_splits_are_disjoint(simulated_log):
    by_user, by_time = (split_log(simulated_log, by, 0) for by in ("user", "time"))
    assert len(by_user.test.users) == 80 and not by_user.test.users.isin(by_user.train.users).any()
    assert by_time.train.end == by_time.cutoff >= by_time.train.times.max()
    assert len(by_time.train) + by_time.is_case().sum() == len(simulated_log)
    tuning = build_training_data(by_user.train, False, 0)
    assert not tuning.validation.queries.log.users.isin(
        [*tuning.tuning_log.users, *by_user.test.users]
    ).any()


def test_tables_match_hand_computed_values():
    day = 1440
    train = make_log([("t", "a", minute) for minute in (0, 2, 6, 0.5 * day, 9 * day)])
    test = make_log(
        [
            ("u", action, minute)
            for action, minute in zip("aanaa", (0, 5, 6, 1.5 * day, 8.5 * day), strict=True)
        ]
    )
    result = compare(train, test, models=["recent"])
    assert result.next_action(0.1)["map"].tolist() == [0.75, 0.75]
    assert result.next_time(0.1)["rmse_minutes"].tolist() == pytest.approx([2])
    # The last session ends less than a day before the log's end, so it is censored.
    returns = result.returns().set_index("days")
    assert returns[["cases", "base_rate", "brier"]].to_numpy().tolist() == [
        [2, 0, 0.25],
        [2, 0.5, 0.25],
    ]
    kinds = result.breakdown(0.1).query("time_known").set_index("kind")
    assert kinds["cases"].to_dict() == {
        "session start": 2,
        "mid-session": 2,
        "repeat": 3,
        "new action": 1,
    }


def test_imputed_times_are_not_scored():
    log = make_log([("u", "a", minute) for minute in (0, 1, 1, 2, 3)], ties="row-order")
    assert Evaluator(
        split_log(make_log([("w", "a", 0)]), "user", 0, test=log), 0
    ).timed_cases.events.tolist() == [1, 4]


@pytest.mark.parametrize("split", ["user", "time"])
def test_compare_fills_all_tables(simulated_log, split):
    result = compare(
        simulated_log, models=NON_NEURAL_MODELS, split=split, yours=LSHP(3, 0.01, 1).settings
    )
    tables = result.tables()
    assert tables["models"]["error"].isna().all()
    assert len(tables["next_action"]) == 2 * len(NON_NEURAL_MODELS) * (9 if split == "user" else 1)
    assert tables["next_action"].eval("map_low <= map <= map_high").all()
    assert "sessionhp" in set(tables["next_time"]["model"]) - set(tables["return"]["model"])
    # The log is simulated from LSHP, so LSHP should rank best and be calibrated.
    scores = result.next_action(0.5).query("time_known").set_index("model")["map"]
    assert scores["lshp"] > scores[["fot", "recent", "seqpop", "sr", "vstan", "sessionhp"]].max()
    calibration = tables["calibration"].query("model == 'lshp'")
    assert (calibration["predicted"] - calibration["returned"]).abs().mean() < 0.06


@pytest.mark.parametrize("split", ["user", "time"])
def test_compare_handles_tiny_log_with_ties(split):
    frame = make_frame(
        [
            (user, action, 40 * step + user % 2 * (action == "b"))
            for user in range(6)
            for step in range(3)
            for action in "ab"
        ]
    )
    result = compare(read_log(frame), models=NON_NEURAL_MODELS, split=split)
    assert result.models()["error"].isna().all() and "may be chance" in result.verdict(0.3)
    assert len(stack_tables(result.tables())) > 20


def test_model_failure_does_not_affect_other_results(simulated_log):
    def raise_memory_error(training, progress):
        raise MemoryError

    result = Comparison(simulated_log, CompareSettings())
    result.run({"broken": ModelSpec("Broken", raise_memory_error), "fot": get_model_specs()["fot"]})
    assert result.results["broken"].error == "MemoryError" and set(
        result.next_action()["model"]
    ) == {"fot"}


@pytest.mark.parametrize(
    ("shifts", "expected"),
    [
        ({"lshp": 0.1, "fot": 0}, "lshp ranks .* best.* clearly ahead of fot"),
        ({"lshp": 0, "fot": 0.1}, "fot ranks .* best.* clearly ahead of lshp"),
        ({"lshp": 0.001, "fot": 0}, "though within noise of"),
        ({"lshp": 0, "fot": 0.1, "sr": 0.101}, "within noise of .*; lshp at .* is clearly behind"),
        ({"lshp": 0.1, "lshp-yours": 0.101, "fot": 0}, "lshp-yours ranks .* clearly ahead of fot"),
    ],
)
def test_summary_reports_best_model_and_significance(shifts, expected):
    rng = np.random.default_rng(0)
    users = np.arange(300)
    shared = rng.random(300)
    bootstrap = Bootstrap(300, 0)
    noises = {name: rng.normal(0, 0.1, 300) for name in shifts}
    model_scores = {
        name: (name, shared + shift + noises[name] - noises[name].mean())
        for name, shift in shifts.items()
    }
    assert (
        pd.Series(
            [
                describe_best_model(
                    model_scores, lambda values: bootstrap.estimate_mean(values, users), 300, "MAP"
                )
            ]
        )
        .str.contains(expected)
        .all()
    )


def test_sweep_peaks_near_true_decay(simulated_log):
    trials = sweep_hyperparameters(simulated_log, LSHP(3, 0.01, 1).fit(simulated_log).fit_)
    map_by_beta = trials.query("setting == 'beta_m'").set_index("value")["map"]
    assert (
        map_by_beta[3.0] > max(map_by_beta.iloc[0], map_by_beta.iloc[-1])
        and trials["is_current"].sum() == 3
    )


def test_invalid_arguments_raise_descriptive_errors(simulated_log):
    with pytest.raises(InputError, match="no model 'gru'"):
        compare(simulated_log, models=["gru"])
    with pytest.raises(InputError, match="Split by time"):
        compare(make_log([("u", "a", 0), ("u", "a", 1)]))
    with pytest.raises(InputError, match="fraction"):
        Comparison(simulated_log, replace(CompareSettings(), seed=1)).next_action(80)
