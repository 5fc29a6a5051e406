"""Link and habit tests: kernels against reference implementations, and simulated logs."""

from itertools import permutations
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from factories import generate_event_lists, make_log
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

import lshp_core as lshp
from lshp_core.events import independent_units
from lshp_core.events.transitions import count_transitions, is_immediately_after
from lshp_core.hawkes import permutation_null
from lshp_core.hawkes.parameters import Parameters
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.stats.e_values import THETA_GRID, compute_grouped_log_evidence, to_p_values
from lshp_core.stats.multiple_testing import apply_benjamini_hochberg
from lshp_core.text.durations import MODEL_UNIT


def compute_naive_evidence(observed, expected):
    """Return the log evidence from one `observed` and one `expected` total per cluster."""
    if (np.array(observed) > 0).sum() < 3:
        return 0
    log_e_values = (
        np.log1p(np.outer(THETA_GRID, observed)) - np.log1p(np.outer(THETA_GRID, expected))
    ).sum(axis=1)
    return max(log_e_values.max(), 0)


def split_sessions(log):
    spans = zip(log.session_offsets, log.session_offsets[1:], strict=False)
    return [(log.user_codes[a], log.action_codes[a:b], log.times[a:b]) for a, b in spans]


def build_dense_links(log):
    return sparse.csc_array(np.full((len(log.actions),) * 2, 0.5))


@given(
    st.lists(st.tuples(st.integers(0, 2), *[st.sampled_from([0, 0.01, 1, 1e9])] * 2), max_size=150)
)
@pytest.mark.kernels
def test_log_evidence_is_maximum_log_e_value_over_theta(entries):
    hypotheses, observed, expected = np.array(entries, float).reshape(-1, 3).T
    naive = [
        compute_naive_evidence(observed[hypotheses == k], expected[hypotheses == k])
        for k in range(3)
    ]
    assert_allclose(
        compute_grouped_log_evidence(hypotheses, observed, expected, 3), naive, atol=1e-9
    )


@given(st.lists(st.floats(0.01, 20), min_size=1, max_size=30), st.integers(0, 100))
def test_benjamini_hochberg_matches_scipy_with_untested_hypotheses(evidence, untested):
    p = np.append(stats.norm.sf(np.sqrt(2 * np.array(evidence))), np.ones(untested))
    q = stats.false_discovery_control(p)[: len(evidence)]
    expected = (q <= 0.05) & (q.min() <= 0.001)
    assert (
        apply_benjamini_hochberg(to_p_values(np.array(evidence)), len(p)).tolist()
        == expected.tolist()
    )


def run_batched_tests(log, weights):
    """Run the permutation tests at β_m = 3, in several batches of links."""
    rows, layout = lshp.LSHP(3, 0.01, 1).fit(log).fit_.build_design_matrix(log)
    tester = permutation_null.LinkTester(
        log, rows, layout.get_row_events(), weights, len(log.users)
    )
    with mock.patch.object(permutation_null, "_LINKS_PER_BATCH", max(weights.links.nnz // 3, 1)):
        return permutation_null.run_permutation_tests(
            Partitioned(tester), weights.links, log.events_per_action
        )


@given(generate_event_lists(users="uvwxyz", max_length=14), st.booleans())
@pytest.mark.kernels
@pytest.mark.filterwarnings(
    "ignore:invalid value"
)  # unlike a fit, it has links with no event pairs
def test_permutation_tests_match_reference(events, by_user):
    log = make_log(events)
    beta = 3.0
    n = len(log.actions)
    weights = Parameters(np.full(n, 0.1), build_dense_links(log), np.zeros(n))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(independent_units, "MIN_USERS_AS_CLUSTERS", 0 if by_user else 99)
        actual = run_batched_tests(log, weights)

    sessions = split_sessions(log)
    observed, expected = np.zeros((2, len(sessions), n, n))
    weight = np.zeros(len(sessions))
    gain = np.zeros((n, n))
    for session_index, (user, actions, times) in enumerate(sessions):
        cluster = user if by_user else session_index
        gaps = (times - times[:, None]) / MODEL_UNIT
        w = np.exp(-beta * np.abs(gaps)) * (gaps > 0)
        weight[cluster] += w.sum()
        for i, j in permutations(range(len(actions)), 2):
            observed[cluster, actions[i], actions[j]] += w[i, j]
            expected[cluster, actions[i], actions[j]] += w.sum() / len(w) / (len(w) - 1)
        for j, target in enumerate(actions):
            terms = 0.5 * np.bincount(actions, w[:, j], n)
            shares = terms / (0.1 + terms.sum())
            gain[:, target] -= np.log(1 - shares) + shares
    counts = log.events_per_action
    probability = (np.outer(counts, counts) - np.diag(counts)) / len(log) / (len(log) - 1)

    for link, (u, v) in enumerate(zip(*weights.links.tocoo().coords, strict=True)):
        link_observed = observed[:, u, v]
        assert actual.order_log_evidence[link] == pytest.approx(
            compute_naive_evidence(link_observed, expected[:, u, v]), abs=1e-9
        )
        assert actual.likelihood_gain[link] == pytest.approx(gain[u, v], abs=1e-9)
        if probability[u, v]:
            assert actual.lift[link] == pytest.approx(
                link_observed.sum() / probability[u, v] / weight.sum()
            )
        # The denominator is interpolated from a table, with a small and conservative error.
        exact = compute_naive_evidence(link_observed, probability[u, v] * weight)
        assert exact - 0.03 <= actual.cooccurrence_log_evidence[link] <= exact + 1e-9


@pytest.mark.kernels
def test_binary_search_and_linear_scan_agree_on_large_sessions():
    rng = np.random.default_rng(0)
    log = make_log([(k // 200, f"a{rng.integers(60)}", k % 200) for k in range(6000)])
    sparse_links = sparse.csc_array(np.eye(60, k=1) + np.eye(60))
    dense_links = build_dense_links(log)
    searched, scanned = (
        run_batched_tests(log, Parameters(np.ones(60), links, np.zeros(60))).order_log_evidence
        for links in (sparse_links, dense_links)
    )
    assert searched.any()
    assert_allclose(searched, scanned.reshape(60, 60).T[sparse_links.tocoo().coords])


@given(generate_event_lists())
@pytest.mark.kernels
def test_transition_counts_match_reference(events):
    log = make_log(events)
    n = len(log.actions)
    counts = np.zeros((len(log.users), n, n))
    after_first = []
    for user, actions, times in split_sessions(log):
        for action, time in zip(actions, times, strict=True):
            for follower in set(actions[times == times[times > time].min(initial=2**62)]):
                counts[user, follower, action] += 1
            after_first.append(0 in actions[times == times[times < time].max(initial=-1)])
    transitions = count_transitions(log, build_dense_links(log))
    assert_allclose(transitions.by_user.toarray(), counts.reshape(len(counts), -1))
    assert_allclose(transitions.target_totals, counts.sum(axis=(0, 2)))
    assert is_immediately_after(log, 0).tolist() == after_first


@given(generate_event_lists(users="uvwxyz", max_length=14))
@pytest.mark.kernels
def test_habit_tests_match_reference(events):
    log = make_log(events)
    frame = log.to_frame()
    habits = lshp.LSHP(3, 0.01, 1).fit(log).fit_.evidence.habits
    for code, action in enumerate(log.actions):
        first = frame["user"].map(frame[frame["action"] == action].groupby("user")["session"].min())
        later = (frame["action"] == action)[frame["session"] > first].groupby(frame["user"])
        actual = habits.iloc[code]
        probability = (frame["action"] == action).mean()
        assert [actual["users"], actual["repeats"], actual["later_events"]] == [
            later.ngroups, later.sum().sum(), later.size().sum(),
        ]  # fmt: skip
        assert actual["evidence"] == pytest.approx(
            compute_naive_evidence(later.sum(), later.size() * probability)
        )


@pytest.mark.parametrize(("seed", "users", "days"), [(0, 2000, 60), (1, 5000, 20), (2, 300, 450)])
def test_verdicts_recover_simulated_links_with_few_false_positives(seed, users, days):
    rng = np.random.default_rng(seed)
    A = np.zeros((20, 20))
    for source in range(20):
        A[source, rng.choice(np.delete(np.arange(20), source), 2, False)] = rng.uniform(0.3, 1, 2)
    mu = rng.permutation(1 / np.arange(3, 23))
    log = lshp.simulate(0.004 * mu / mu.sum(), A, np.full(20, 0.002), users=users, days=days)
    leading = lshp.links(log).query("verdict == 'leads to'")
    is_true = A[tuple(log.actions.get_indexer(leading[end]) for end in ("source", "target"))] > 0
    assert 35_000 < len(log) < 55_000
    assert is_true.sum() >= 36 and (~is_true).sum() <= 2


def test_single_user_log_is_tested_with_sessions_as_clusters():
    steps = [
        ("me", step, 99 * n + k)
        for n in range(60)
        for k, step in enumerate("ab" if n % 2 else "cd")
    ]
    links = lshp.links(make_log(steps))
    assert links[["source", "verdict", "next_count", "next_users"]].to_numpy().tolist() == [
        ["a", "leads to", 30, 1],
        ["c", "leads to", 30, 1],
    ]


def test_symmetric_pair_gets_goes_with_verdict():
    pairs = ["ab", "ba", "cd", "dc"]
    log = make_log(
        [(n, step, 99 * n + k) for n in range(200) for k, step in enumerate(pairs[n % 4])]
    )
    links = lshp.links(log)
    assert set(links["verdict"]) == {"goes with"} and links["lift"].tolist() == pytest.approx(
        [4] * 4, 0.01
    )


def test_link_counts_match_pandas(shop):
    frame = shop.to_frame()
    links = lshp.links(shop).set_index(["source", "target"])
    frame["next"] = frame.groupby(["user", "session"])["action"].shift(-1)
    assert not shop.has_ties
    for source, target in links.index[::400]:
        source_rows, other_rows = (
            frame[(frame["action"] == source) == is_source] for is_source in (True, False)
        )
        transitions = source_rows[source_rows["next"] == target]
        expected = {
            "next_count": len(transitions),
            "next_out_of": len(source_rows),
            "next_users": transitions["user"].nunique(),
            "source_users": source_rows["user"].nunique(),
            "usual_rate": (other_rows["next"] == target).mean(),
        }
        assert links.loc[(source, target), list(expected)].to_dict() == pytest.approx(expected)
    assert links.loc[("Compare phones", "Search"), "verdict"] != "leads to"
    assert pd.Series(links["verdict"].unique()).tolist() == ["leads to", "goes with", "unproven"]
