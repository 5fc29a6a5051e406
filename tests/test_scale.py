"""Sampling, blocking and size limits, with thresholds lowered so that small logs reach them."""

import numpy as np
import pandas as pd
import pytest
from factories import generate_event_lists, make_log
from hypothesis import given
from hypothesis import strategies as st

import lshp_core as lshp
from lshp_core.analysis import storage
from lshp_core.baselines.neural import batching, model_sizes
from lshp_core.embeddings import label_evaluation
from lshp_core.evaluation import evaluator, splits
from lshp_core.export import workbook
from lshp_core.hawkes import design_matrix, diagnostics, tuning
from lshp_core.plus import estimator, training
from lshp_core.prediction import queries, transition_counts
from lshp_core.prediction.queries import Cases
from lshp_core.views.influence import influence_views

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]


@pytest.fixture(scope="module")
def long_session_log():
    rng = np.random.default_rng(0)
    return make_log([(f"u{k // 300}", f"a{rng.integers(80)}", k % 300 / 2) for k in range(6000)])


def test_query_blocks_cover_all_queries_and_respect_entry_limit(long_session_log, monkeypatch):
    all_queries = Cases.from_mask(long_session_log, long_session_log.has_history).queries
    assert len(all_queries.split_blocks()) == 6
    monkeypatch.setattr(queries, "_BLOCK_ENTRIES", 8192)
    blocks = all_queries.split_blocks()
    assert np.array_equal(np.r_[tuple(blocks)], np.arange(len(all_queries)))
    assert max(all_queries.entry_counts[block].sum() for block in blocks) <= 8192 + 80


def test_results_do_not_depend_on_block_size(long_session_log, monkeypatch):
    def compute_results():
        return model.explain(long_session_log, "u3"), lshp.compare(
            long_session_log, models=["sr"]
        ).next_action(0.5)["map"]

    model = lshp.LSHPPlus().fit(long_session_log)
    before = compute_results()
    monkeypatch.setattr(queries, "_BLOCK_ENTRIES", 2048)
    monkeypatch.setattr(transition_counts, "_QUERIES_PER_BLOCK", 299)
    after = compute_results()
    pd.testing.assert_frame_equal(before[0], after[0], rtol=1e-4)
    pd.testing.assert_series_equal(before[1], after[1])


def test_user_shares_do_not_depend_on_chunk_size(simulated_log, monkeypatch):
    log = simulated_log
    model = lshp.LSHP(3, 0.01, 1).fit(simulated_log)
    users = model.user_shares(log)
    monkeypatch.setattr(lshp.EventLog.iter_chunks, "__defaults__", (1000,))
    assert len(list(log.iter_chunks())) > 3
    pd.testing.assert_frame_equal(model.user_shares(log), users)


def test_large_comparison_is_sampled_with_a_note(shop, monkeypatch):
    full = lshp.compare(shop, models=["sr"])
    monkeypatch.setattr(evaluator, "MAX_QUERIES", len(full.evaluator.cases.queries) // 3)
    monkeypatch.setattr(splits, "MAX_TUNING_EVENTS", 10_000)
    sampled = lshp.compare(shop, models=["sr"])

    assert "sampled" not in full.evaluator.test_description
    assert (
        f"{len(sampled.evaluator.cases):,} of {len(full.evaluator.cases):,} events"
        in sampled.evaluator.test_description
    )
    assert (
        "tuned on" in sampled.evaluator.test_description
        and len(sampled.evaluator.training.tuning_log) <= 10_000
    )
    estimate, exact = (comparison.next_action(0.1).iloc[0] for comparison in (sampled, full))
    assert estimate["map_low"] < exact["map"] < estimate["map_high"]


def test_lshp_plus_trains_on_a_sample_and_forecasts_all_users(simulated_log, monkeypatch):
    assert not lshp.LSHPPlus().fit(simulated_log).sampling_
    monkeypatch.setattr(training, "MAX_TRAINING_EVENTS", len(simulated_log) // 2)
    model = lshp.LSHPPlus().fit(simulated_log)
    assert "of the 400 users" in model.sampling_
    assert model.predict(simulated_log)["user"].tolist() == simulated_log.users.tolist()


def test_oversized_explanation_is_rejected_with_a_hint(long_session_log, monkeypatch):
    model = lshp.LSHPPlus().fit(long_session_log)
    monkeypatch.setattr(estimator, "_MAX_EXPLAIN_ENTRIES", 5000)
    with pytest.raises(lshp.InputError, match="Ask for a part"):
        model.explain(long_session_log, "u0")
    assert set(model.explain(long_session_log, "u0", slice(-10, None))["event"]) == set(
        range(290, 300)
    )


def test_auto_tuning_skips_decays_that_exceed_entry_limit(long_session_log, monkeypatch):
    for module in (design_matrix, tuning):
        monkeypatch.setattr(module, "MAX_ENTRIES", 300_000)
    with pytest.raises(lshp.InputError, match="too dense"):
        lshp.LSHP(3, 0.01, 1).fit(long_session_log)
    assert lshp.LSHP().fit(long_session_log).converged_


def test_fit_converges_with_nearly_collinear_columns():
    """There are too many columns for a Newton step, and coordinate descent converges slowly."""
    events = [
        (f"u{user}", action, minutes)
        for user in range(2000)
        for action, minutes in ((f"a{user}", 0), (f"b{user}", 0.5 if user else 2e-4), ("goal", 1))
    ]
    events += [
        (f"v{user}", action, minutes)
        for user in range(1500)
        for action, minutes in ((f"c{user}", 0), ("goal", 1))
    ]
    # Make the compensator of b0 slightly larger than that of a0.
    events += [("w", "b0", 9999 - 1.6e-3), ("u0", "end", 9999)]
    assert lshp.LSHP(3, 0.01, 1).fit(make_log(events)).converged_


def test_diagnostics_report_sampling(long_session_log, monkeypatch):
    fit = lshp.LSHP(3, 0.01, 1).fit(long_session_log).fit_
    assert "sample" not in lshp.diagnose(long_session_log, fit).readings["branching"]
    monkeypatch.setattr(diagnostics, "SAMPLE_EVENTS", 1000)
    assert "a sample of 1,000 events" in lshp.diagnose(long_session_log, fit).readings["branching"]


@given(generate_event_lists(max_length=30), st.integers(1, 9))
def test_batching_covers_events_once_and_resets_state_between_sequences(events, max_length):
    log = make_log(events)
    rng = np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "_MAX_SEQUENCE_LENGTH", max_length)
        lanes = batching.build_batch_grid(log, rng).reshape(-1, batching.LANES).T
        steps = batching.build_steps(log, len(log.actions), log.has_history, rng)
        assert 1 <= (batching.build_batch_grid(log, rng, max_events=1) >= 0).sum() <= max_length
    assert sorted(lanes[lanes >= 0]) == list(range(len(log)))
    is_jump = (np.diff(lanes, prepend=-2) != 1) & (lanes >= 0)
    assert steps.opens_user[lanes[is_jump]].all() and steps.opens_session[lanes[is_jump]].all()


def test_networks_reject_too_many_actions(long_session_log, monkeypatch):
    monkeypatch.setattr(model_sizes, "MAX_ACTIONS", 50)
    assert (
        "at most 50 actions"
        in lshp.compare(long_session_log, models=["narm"]).results["narm"].error
    )


def test_label_evaluation_samples_users_with_a_note(shop, monkeypatch):
    monkeypatch.setattr(label_evaluation, "MAX_USERS", 500)
    labels = lshp.binary_labels(lshp.attributes(shop)[0], ["bought"])
    result = lshp.run_experiment(lshp.UserVectors(shop), labels, ["bin"], labelled=())
    assert result.table["users"].tolist() == [500] and "a random 500 of" in result.notes[-1]


def test_refit_of_saved_sample_and_truncated_sheet_have_notes(simulated_log, monkeypatch):
    monkeypatch.setattr(storage, "MAX_SAVED_EVENTS", len(simulated_log) // 2)
    monkeypatch.setattr(influence_views, "MAX_WORKBOOK_LINKS", 3)
    model = lshp.LSHP(3, 0.01, 1)
    saved = lshp.load(lshp.Analysis(simulated_log, model=model.settings).to_bytes())
    assert "sample" not in saved.fit.tuning_note
    assert "the sample of users alone" in model.fit(saved.log).fit_.tuning_note
    tables = workbook.build_sheets(saved)
    assert len(tables["Links"]) == 3 and "The 3 of" in tables["About"]["value"].iloc[-1]
