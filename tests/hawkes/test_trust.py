"""Intervals, goodness of fit, and differences between groups, on simulated logs."""

import numpy as np
import pandas as pd
import pytest
from factories import make_log
from scipy import sparse, stats

from lshp_core import (
    LSHP,
    InputError,
    by_date,
    by_users,
    compare_links,
    diagnose,
    read_log,
    simulate,
)
from lshp_core.hawkes.diagnostics import compute_branching_ratio, compute_rescaled_waits
from lshp_core.hawkes.simulation import generate_random_weights


@pytest.mark.slow
def test_bootstrap_intervals_have_95_percent_coverage():
    covered = []
    false_positive_rates = []
    for seed in range(4):
        truth = generate_random_weights(30, seed)
        log = simulate(*truth, users=400, days=20, seed=seed)
        links = LSHP(3, 0.01, 0).fit(log).add_intervals(log).links()
        true_weights = truth.links.toarray()[
            tuple(log.actions.get_indexer(links[end]) for end in ("source", "target"))
        ]
        is_large = true_weights * links["source_events"] / 3 >= 30
        covered += ((links["A_low"] <= true_weights) & (true_weights <= links["A_high"]))[
            is_large
        ].tolist()
        false_positive_rates.append(
            (links["low"][true_weights == 0] > 0).sum() / (900 - truth.links.nnz)
        )
    assert len(covered) > 180 and 0.90 <= np.mean(covered) <= 0.98
    assert max(false_positive_rates) < 0.025


def test_single_user_link_is_unproven_and_its_interval_includes_zero():
    multi_user_events = [
        (f"u{n}", action, 99 * n + step) for n in range(30) for step, action in enumerate("ab")
    ]
    single_user_events = [
        ("loner", action, 99 * n + step) for n in range(50) for step, action in enumerate("xy")
    ]
    log = make_log(multi_user_events + single_user_events)
    links = LSHP(3, 0.01, 0).fit(log).add_intervals(log).links().set_index("source")
    assert links["verdict"].to_dict() == {"a": "leads to", "x": "unproven"}
    assert (links["low"] > 0).to_dict() == {"a": True, "x": False}
    with pytest.raises(InputError, match="at least 10 users"):
        LSHP().fit(make_log(single_user_events)).add_intervals(make_log(single_user_events))


def test_diagnostics_accept_correct_model_and_reject_misspecified_model(simulated_log):
    correct, misspecified = (LSHP(beta, 0.01, 0).fit(simulated_log).fit_ for beta in (3, 0.05))
    assert stats.kstest(compute_rescaled_waits(simulated_log, correct), "uniform").pvalue > 0.01
    readings = diagnose(simulated_log, correct).readings
    assert (
        all(" well" in readings[name] for name in ("rescaling", "sessions", "gaps"))
        and "dies out" in readings["branching"]
    )
    assert " well" not in diagnose(simulated_log, misspecified).readings["rescaling"]


def test_branching_ratio_equals_spectral_radius(simulated_log):
    fit = LSHP(3, 0.01, 0).fit(simulated_log).fit_
    offspring = fit.weights.links.toarray() * (1 - np.exp(-3)) / 3 + np.diag(
        fit.weights.habit * np.exp(-0.01) / 0.01
    )
    assert compute_branching_ratio(fit, simulated_log.session_gap)[0] == pytest.approx(
        np.abs(np.linalg.eigvals(offspring)).max(), rel=1e-4
    )


def test_diagnostics_report_supercritical_fit(simulated_log):
    readings = diagnose(
        simulated_log, LSHP(3, 0.01, 0, likelihood="paper").fit(simulated_log).fit_
    ).readings
    assert "without end" in readings["branching"] and "ran away" in readings["sessions"]


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_random_groups_yield_no_findings(shop, share):
    fit = LSHP(17, 0.005, 1).fit(shop).fit_
    rng = np.random.default_rng(0)
    results = [
        compare_links(shop, fit, by_users(shop, rng.random(len(shop.users)) < share))
        for _ in range(8)
    ]
    assert all(len(result.links) > 30 and not len(result.found) for result in results)
    assert all(len(result.actions) > 100 and not len(result.found_actions) for result in results)


@pytest.mark.parametrize("by", ["users", "date"])
def test_compare_links_detects_only_the_injected_difference(by):
    truth = generate_random_weights(12, 0)
    source = int(truth.base.argmax())
    target = next(v for v in range(12) if v != source and truth.links[source, v] == 0)
    stronger = truth.links + sparse.csc_array(([0.3], ([source], [target])), (12, 12))
    old, new = (
        simulate(truth.base, links, truth.habit, users=500, seed=seed).to_frame()
        for seed, links in enumerate((truth.links, stronger))
    )
    if by == "users":
        log = read_log(pd.concat([old, new.assign(user="new " + new["user"])]))
        sides = by_users(log, ~log.users.str.startswith("new"))
    else:
        log = read_log(pd.concat([old, new.assign(time=new["time"] + pd.Timedelta(days=31))]))
        sides = by_date(log, "2025-02-01")
    fit = LSHP(3, 0.01, 0).fit(log).fit_
    significant = compare_links(log, fit, sides).found
    assert significant[["source", "target"]].to_numpy().tolist() == [
        [log.actions[source], log.actions[target]]
    ]
    assert significant["difference"].iloc[0] == pytest.approx(-0.1, abs=0.03)


def test_popularity_difference_is_reported_for_actions_not_links():
    frame = simulate(*generate_random_weights(20), users=4000).to_frame()
    rng = np.random.default_rng(0)
    names = np.array(sorted(set(frame["action"])))
    probabilities = 1 / np.arange(3, 23)
    swapped = probabilities[[9, *range(1, 9), 0, *range(10, 20)]]
    first_actions, second_actions = (
        rng.choice(names, len(frame), p=p / p.sum()) for p in (probabilities, swapped)
    )
    log = read_log(
        frame.assign(action=np.where(frame["user"] < "u2000", first_actions, second_actions))
    )
    result = compare_links(log, LSHP().fit(log).fit_, by_users(log, log.users < "u2000"))
    assert len(result.links) > 300 and not len(result.found)
    assert sorted(result.found_actions["action"]) == [names[0], names[9]]


def test_compare_links_reports_transition_rates_not_follow_ons():
    """The second group has a lower a → b rate, but more follow-ons because it repeats b."""
    events = []
    for n in range(400):
        steps = "ab" if n < 200 else "abbb" if n % 4 else "a"
        events += [(f"u{n:03}", step, 99 * n + k) for k, step in enumerate(steps)]
    events += [(f"u{n:03}", "c", 99 * n + 50) for n in range(400)]
    log = make_log(events)
    result = compare_links(log, LSHP(3, 0.01, 0).fit(log).fit_, by_users(log, np.arange(200)))
    link = result.links.set_index(["source", "target"]).loc["a", "b"]
    assert link[["first", "second", "second_users", "second_out_of_users"]].tolist() == [
        1,
        0.75,
        150,
        200,
    ]
