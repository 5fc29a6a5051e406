import multiprocessing

import numpy as np
import pandas as pd
import pytest
from factories import make_log
from sklearn.metrics import adjusted_rand_score

from lshp_core import (
    EmbedSettings,
    InputError,
    UserMap,
    UserVectors,
    attributes,
    binary_labels,
    later_did,
    read_log,
    run_experiment,
)
from lshp_core.embeddings import representations, user_map
from lshp_core.embeddings.label_evaluation import run_later_experiment
from lshp_core.embeddings.settings import INSTALLED_METHODS, METHODS
from lshp_core.stats.auc import DeLongComponents, compute_auc, compute_delong_components

FAST_METHODS = ["pv-dm", "skip-gram", "bin"]


@pytest.fixture
def method(request):
    if request.param not in INSTALLED_METHODS:
        pytest.importorskip("gensim")
    return request.param


def simulate_personas(n_users, seed, events_per_user=20):
    """Return events of three personas, each of which mostly does four actions unique to it."""
    rng = np.random.default_rng(seed)
    return [
        (f"u{user:03}", f"{'abc'[user % 3] if rng.random() < 0.7 else 'z'}{rng.integers(4)}", step)
        for user in range(n_users)
        for step in range(events_per_user)
    ]


@pytest.fixture(scope="module")
def vectors():
    return UserVectors(make_log(simulate_personas(300, 0)))


@pytest.mark.parametrize("method", METHODS, indirect=True)
def test_simulated_personas_are_recovered_for_trained_and_new_users(vectors, method):
    persona_map = UserMap(vectors, method, n_groups=3)
    assert adjusted_rand_score(np.arange(300) % 3, persona_map.groups) > 0.9
    new_log = make_log([*simulate_personas(30, 1), ("u000", "never seen", 99)])
    trained, inferred = (
        np.asarray(features.todense() if hasattr(features, "todense") else features)
        for features in (vectors.features(method), vectors.infer(new_log, method))
    )
    centres = np.array([trained[persona::3].mean(axis=0) for persona in range(3)])
    assert ((inferred - inferred.mean(axis=0)) @ (centres - centres.mean(axis=0)).T).argmax(
        axis=1
    ).tolist() == [0, 1, 2] * 10


def test_missing_gensim_disables_only_the_gensim_method(vectors, monkeypatch):
    assert set(INSTALLED_METHODS) >= set(METHODS) - {"pv-dm-gensim"}
    monkeypatch.setattr(representations, "INSTALLED_METHODS", ("pv-dm", "bin", "freq"))
    with pytest.raises(InputError, match=r"needs gensim.*environment\.yml"):
        vectors.features("pv-dm-gensim")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["skip-gram", "pv-dbow"])
def test_auc_is_no_worse_than_that_of_gensims_implementation(shop, method):
    pytest.importorskip("gensim")
    from embeddings.gensim_reference import GensimVectors

    log = shop.select_users(np.arange(2500))
    labels = binary_labels(attributes(log)[0], ["persona"])
    actual, expected = (
        run_experiment(implementation(log, epochs=10), labels, [method], labelled=()).table["auc"]
        for implementation in (UserVectors, GensimVectors)
    )
    assert actual.mean() > expected.mean() - 0.01 > 0.7


def test_group_count_is_inferred_and_names_use_typical_actions(vectors):
    persona_map = UserMap(vectors)
    assert len(persona_map.cards) == 3
    for group, card in enumerate(persona_map.cards):
        letter = "abc"[np.flatnonzero(persona_map.groups == group)[0] % 3]
        assert card.name.startswith(letter) and card.actions["lift"][0] == pytest.approx(3, abs=0.2)
    assert all(int(user[1:]) % 3 == 1 for user in persona_map.neighbours("u001")["user"])


@pytest.mark.slow
@pytest.mark.libraries
def test_layout_separates_personas_including_unsampled_users(vectors, monkeypatch):
    monkeypatch.setattr(user_map, "MAX_UMAP_USERS", 200)
    coordinates = UserMap(vectors).layout()
    distances = np.linalg.norm(coordinates[:, None] - coordinates, axis=2) + 1e9 * np.eye(300)
    assert (distances.argmin(axis=1) % 3 == np.arange(300) % 3).mean() > 0.97
    assert (UserMap(vectors).layout() == coordinates).all()


@pytest.mark.slow
def test_layout_runs_in_a_pool_worker(vectors):
    persona_map = UserMap(vectors)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert (pool.apply_async(persona_map.layout).get(600) == persona_map.layout()).all()


@pytest.mark.parametrize("method", ["pv-dm+skip-gram", "pv-dbow", "pv-dm-gensim"], indirect=True)
def test_same_seed_gives_same_vectors(method):
    log = make_log(simulate_personas(30, 0))
    first, same_seed, other_seed = (UserVectors(log, seed=seed, epochs=2) for seed in (1, 1, 2))
    assert (first.features(method) == same_seed.features(method)).all() and (
        first.infer(log, method) == same_seed.infer(log, method)
    ).all()
    assert (first.features(method) != other_seed.features(method)).any()


@pytest.mark.parametrize("method", ["pv-dm", "pv-dbow", "pv-dm-gensim"], indirect=True)
def test_long_histories_are_not_truncated(method):
    """Two users differ only after their first 10,000 events."""
    long_histories = [
        (f"x{tail}", f"{'z' if step < 10_000 else tail}{step % 4}", step)
        for tail in "ab"
        for step in range(14_000)
    ]
    vectors = UserVectors(
        make_log(simulate_personas(30, 0, events_per_user=200) + long_histories), epochs=3
    ).features(method)
    persona_direction = vectors[0:30:3].mean(axis=0) - vectors[1:30:3].mean(axis=0)
    difference = vectors[30] - vectors[31]
    assert persona_direction @ difference > 0.3 * np.linalg.norm(
        persona_direction
    ) * np.linalg.norm(difference)


def test_delong_components_average_to_auc():
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(9, size=200).astype(float), rng.random(200) < 0.3
    estimate = DeLongComponents(compute_delong_components(scores, labels), labels).estimate_auc()
    assert (
        estimate.value == pytest.approx(compute_auc(scores, labels))
        and estimate.low < 0.5 < estimate.high
    )


def test_dependent_label_is_predicted_and_independent_label_is_not(shop):
    log = shop.select_users(np.arange(2500))
    labels = binary_labels(attributes(log)[0], ["newsletter", "persona", "bought"])[
        ["newsletter", "persona = researcher", "bought"]
    ]
    result = run_experiment(UserVectors(log, epochs=8), labels, FAST_METHODS, labelled=[100])
    assert (
        result.wide()["newsletter"].between(0.45, 0.55).all()
        and "chance" in result.verdicts["newsletter"]
    )
    assert (result.wide()["persona = researcher"] > 0.8).all()
    assert "“Purchase” gives this label away" in result.verdicts["bought"]
    assert f"{(log.events_per_user < 5).sum()} users with under 5 events" in result.notes[0]
    assert result.curve.groupby("method").size().eq(2).all()


@pytest.mark.slow
def test_randomly_injected_action_is_not_predictable(shop):
    frame = shop.select_users(np.arange(4000)).to_frame()
    rng = np.random.default_rng(0)
    anchor_events = frame.groupby("user").sample(1, random_state=0).sample(frac=0.5, random_state=0)
    injected = anchor_events.assign(
        action="X",
        time=anchor_events["time"] + pd.to_timedelta(rng.integers(1, 3, len(anchor_events)), "s"),
    )
    log = read_log(pd.concat([frame, injected]))
    early_log, _ = later_did(log, "X", 5)
    assert "X" not in early_log.drop_unused_actions().actions and set(
        early_log.events_per_user
    ) == {5}
    result = run_later_experiment(log, "X", 5, EmbedSettings(epochs=5))
    assert result.table["auc"].between(0.44, 0.56).all()


def test_invalid_logs_labels_and_settings_raise_input_error(vectors):
    with pytest.raises(InputError, match=r"at least 10 users.* 3 users"):
        UserVectors(make_log(simulate_personas(3, 0)))
    constant_attribute = pd.DataFrame({"paid": "yes"}, vectors.log.users)
    with pytest.raises(InputError, match="only one class"):
        run_experiment(vectors, binary_labels(constant_attribute, ["paid"]))
    with pytest.raises(InputError, match="no label 'plan'"):
        binary_labels(constant_attribute, ["plan"])
    with pytest.raises(InputError, match="window"):
        EmbedSettings(window=0)
