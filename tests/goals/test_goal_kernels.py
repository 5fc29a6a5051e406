import numpy as np
import pytest
from factories import generate_event_lists, make_log
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special

from lshp_core.goals import history_features, multi_touch, nuisance_models, removal_effects
from lshp_core.goals.outcomes import compute_outcomes
from lshp_core.goals.target import Target
from lshp_core.numerics.csr import to_csr_matrix
from lshp_core.prediction import cutoff_sampling
from lshp_core.prediction.horizon_hazard import compute_time_to_goal
from lshp_core.text.durations import DAY, HOUR, MINUTE

pytestmark = pytest.mark.kernels

SEEDS = st.integers(0, 10**6)


@given(generate_event_lists(), st.sampled_from([MINUTE, HOUR, DAY]))
def test_outcome_is_first_goal_within_observed_window(events, window):
    log = make_log(events)
    goal_mask = log.action_codes == 0
    expected = {}
    for event, time in enumerate(log.times):
        first_goal_time = log.times[goal_mask & (log.user_codes == log.user_codes[event])].min(
            initial=2**62
        )
        if time < first_goal_time and time + window <= log.end:
            expected[event] = first_goal_time - time <= window
    assert (
        dict(zip(*compute_outcomes(log, Target("action", "", goal_mask), window), strict=True))
        == expected
    )


@given(generate_event_lists())
def test_history_features_use_only_strictly_earlier_events(events):
    log = make_log(events)
    slots = np.minimum(np.arange(len(log.actions)), 2)
    n_slots = slots.max() + 1
    rows = history_features.build_history_features(
        history_features.build_queries_before(log, np.arange(len(log))), slots, []
    )
    for event, row in enumerate(rows):
        past = np.flatnonzero(
            (log.user_codes == log.user_codes[event]) & (log.times < log.times[event])
        )
        past_slots = slots[log.action_codes[past]]
        session_slots = past_slots[log.session_codes[past] == log.session_codes[event]][
            ::-1
        ].tolist()
        recency = [
            255 * 0.9 ** session_slots.index(slot) if slot in session_slots else 0
            for slot in range(n_slots)
        ]
        expected = [
            *40 * np.log1p(np.bincount(past_slots, minlength=n_slots)),
            *recency,
            *255 * np.bincount(past_slots[-1:], minlength=n_slots),
        ]
        assert_allclose(row[: 3 * n_slots], expected, atol=1.001)


@given(SEEDS)
def test_loss_gradient_matches_softmax_and_logistic(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(5, 4)).astype(np.float32)
    transitions = rng.random((2, 3), np.float32) + 0.1
    contexts = rng.integers(2, size=9)
    actions = rng.integers(3, size=9)
    reached = rng.random(9) < 0.5
    rows = rng.integers(9, size=5)
    action_gradient = (
        special.softmax(scores[:, :3] + np.log(transitions[contexts[rows]]), axis=1)
        - np.eye(3)[actions[rows]]
    )
    expected = np.column_stack([action_gradient, special.expit(scores[:, 3]) - reached[rows]])
    assert_allclose(
        nuisance_models._compute_loss_gradient(
            np.exp(scores), transitions, contexts, actions, reached, rows
        ),
        expected,
        atol=1e-5,
    )


@given(generate_event_lists(), SEEDS)
def test_removal_effects_match_explicit_parent_recursion(events, seed):
    log = make_log(events)
    rng = np.random.default_rng(seed)
    slots = np.array([0, 1, 2, -1])[log.action_codes]
    n_slots = 3
    weights = sparse.csc_array(
        rng.random((3 * n_slots, n_slots)) * (rng.random((3 * n_slots, n_slots)) < 0.7)
    )
    links = removal_effects.TreeLinks(
        to_csr_matrix(weights), 1 / np.array([9 * MINUTE, DAY, 5 * HOUR])
    )
    arrays = removal_effects.TreeEvents(
        log.user_offsets,
        slots,
        log.times,
        log.opens_session,
        log.session_start_times,
        12 + rng.random((len(log), 2)),
    )
    tree = removal_effects.CauseTree(log, slots == 0, range(n_slots), links, arrays)
    removal_probabilities = np.zeros((len(log), n_slots))
    values = np.column_stack([np.ones(len(log)), rng.random(len(log))])
    expected = np.zeros((2, n_slots))
    for event in np.flatnonzero(slots >= 0):
        removal_probabilities[event] = (
            removal_effects.compute_parent_probabilities(tree, event)
            @ removal_probabilities[log.user_offsets[log.user_codes[event]] : event]
        )
        expected += np.outer(values[event], removal_probabilities[event]) * tree.goal_mask[event]
        removal_probabilities[event, slots[event]] = 1
    assert_allclose(
        removal_effects.compute_removal_effects(tree, values[tree.goal_mask]), expected, atol=1e-5
    )


@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 3), min_size=1, max_size=5), st.booleans()),
        min_size=1,
        max_size=6,
    )
)
def test_markov_attribution_matches_loss_from_removing_states(paths):
    transitions = np.zeros((5, 6))  # row 4 is the start; columns 4 and 5 are the goal and the exit
    for path, converts in paths:
        np.add.at(transitions, ([4, *path], [*path, 5 - converts]), 1)
    probabilities = transitions / np.maximum(transitions.sum(axis=1, keepdims=True), 1)

    def compute_conversion_rate(removed_state=None):
        remaining = probabilities[:, :5] * (np.arange(5) != removed_state)
        return remaining[4, :4] @ np.linalg.solve(np.eye(4) - remaining[:4, :4], remaining[:4, 4])

    losses = np.array(
        [compute_conversion_rate() - compute_conversion_rate(state) for state in range(4)]
    )
    actions = np.concatenate([path for path, _ in paths])
    is_path_start = np.concatenate([np.arange(len(path)) == 0 for path, _ in paths])
    assert_allclose(
        multi_touch._compute_markov_attribution(actions, is_path_start, transitions[None, :4, 4])[
            0
        ],
        losses / (losses.sum() or 1) * transitions[:, 4].sum(),
        atol=1e-9,
    )


@given(generate_event_lists(), SEEDS)
def test_cutoff_features_and_time_to_goal_match_naive_computation(events, seed):
    log = make_log(events)
    queries = cutoff_sampling.sample_cutoffs(log, 30, MINUTE, 2.0, np.random.default_rng(seed))
    goal_mask = log.action_codes == 0
    slots = np.array([0, -1, 1, -1])[: len(log.actions)]
    features, feature_slots = cutoff_sampling.compute_cutoff_features(
        queries, goal_mask, slots, np.array([log.start, log.end])
    )
    for user, now, row, time_to_goal in zip(
        queries.users, queries.now, features, compute_time_to_goal(queries, goal_mask), strict=True
    ):
        user_mask = log.user_codes == user
        past = np.flatnonzero(user_mask & (log.times <= now))
        assert now + MINUTE <= log.end and time_to_goal == (
            log.times[user_mask & goal_mask & (log.times > now)] - now
        ).astype(float).min(initial=np.inf)
        session_starts, goal_session_starts = (
            np.unique(log.session_start_times[values]) for values in (past, past[goal_mask[past]])
        )
        decayed_counts = [
            np.log1p(5 * np.exp((values - now) / time_constant).sum())
            for values in (session_starts, goal_session_starts)
            for time_constant in cutoff_sampling._TIME_CONSTANTS
        ]
        goal_recency = (
            [1, 1 / np.log(3 + (now - log.times[past[goal_mask[past]]].max()) / HOUR)]
            if len(goal_session_starts)
            else [0, 0]
        )
        assert_allclose(
            row[:13],
            [*decayed_counts, np.log1p(len(goal_session_starts)), *goal_recency],
            atol=1e-5,
        )
        for slot in range(slots.max() + 1):
            slot_events = past[slots[log.action_codes[past]] == slot]
            count = np.log1p(np.exp((log.times[slot_events] - now) / (7 * DAY)).sum())
            assert_allclose(
                row[feature_slots == slot],
                [count, (past[-1] + 1 - slot_events[-1]) ** -0.5 if len(slot_events) else 0],
                atol=1e-5,
            )
