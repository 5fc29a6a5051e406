import io
import json
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import clone

from lshp_core import (
    LSHP,
    Analysis,
    InputError,
    LSHPPlus,
    Recipe,
    SessionHP,
    SparseHP,
    StandardHP,
    attributes,
    load,
    parse_segment,
    properties,
    read_recipe,
    save,
)
from lshp_core.analysis import shared_tasks

FORMAT_1 = Path(__file__).parents[1] / "released" / "format-1.lshp"
OPTIONS = {
    "title": "Ünïcode",
    "reading": {
        "exclude_actions": ["action 7"],
        "merge_actions": {"action 6": "six"},
        "since": "2025-01-02",
    },
    "model": {"beta_m": 4, "eta": 0.5},
    "segments": [parse_segment("did action 1 and first seen before 2025-01-15")],
    "goal": "action 2",
    "user": "u007",
    "influence": {"picked": ["action 1", "six"]},
    "map": {"vectors": {"size": 8}, "selection": ["u001", "u002"]},
    "comparison": {"given": 0.2, "with_networks": True},
}


def test_recipe_round_trips_through_json_and_saved_file(simulated_csv, tmp_path):
    analysis = Analysis(simulated_csv, **OPTIONS, segment="did action 3")
    assert Recipe.from_json(analysis.recipe.to_json()) == analysis.recipe
    analysis.save(tmp_path / "a.lshp")
    loaded = load(tmp_path / "a.lshp")
    assert loaded.recipe == analysis.recipe == read_recipe(tmp_path / "a.lshp")
    assert (
        loaded.log.digest == analysis.log.digest and loaded.fit.objective == analysis.fit.objective
    )
    assert len(loaded.edit(segment=None).log) > len(loaded.log)


def test_recipe_applies_to_another_export(simulated_log, simulated_csv):
    recipe = Analysis(simulated_csv, **OPTIONS).recipe
    export = simulated_log.to_frame().drop(columns="session").query("user > 'u100'")[::-1]
    analysis = Analysis(export, recipe)
    assert "six" in analysis.log.actions and "action 7" not in analysis.log.actions
    assert analysis.fit.hyper.beta_m == 4 and analysis.log.start >= pd.Timestamp("2025-01-02").value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "cannot be read"),
        ("{", "cannot be read"),
        ('{"gaol": "x"}', "at gaol"),
        ('{"model": {"eta": -1}}', "η"),
        ('{"reading": {"timezone": "Mars"}}', "not a time zone"),
        ('{"map": {"method": "magic"}}', "method must be pv-dm"),
        ('{"segment": "buyers"}', "not a segment"),
        ('{"segments": [{"name": "x", "conditions": []}]}', "needs a name and a condition"),
    ],
)
def test_invalid_recipe_error_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        Recipe.from_json(text)


def test_edit_retains_unaffected_cached_results(simulated_csv):
    analysis = Analysis(simulated_csv)
    fit = analysis.fit
    plus = analysis.get_result(shared_tasks.build_plus_task)
    labelled = analysis.edit(
        goal="action 1", labels=pd.DataFrame({"user": ["u007"], "plan": ["pro"]})
    )
    assert labelled.fit is fit and "plan" in attributes(labelled.log)[0]
    refitted = labelled.edit(model={"eta": 30})
    assert (
        refitted.fit is not fit
        and refitted.get_result(shared_tasks.build_plus_task) is plus
        and analysis.fit is fit
    )
    assert (
        analysis.edit(reading={"until": date(2025, 1, 9)}).find_result(shared_tasks.build_plus_task)
        is None
    )


def test_saved_analysis_accepts_labels_but_rejects_reading_options(shop, tmp_path):
    save(tmp_path / "a.lshp", shop, LSHP(17, 0.005, 1).fit(shop))
    labels = pd.DataFrame({"user": shop.users, "tier": np.resize(["gold", "tin"], len(shop.users))})
    Analysis(tmp_path / "a.lshp", labels=labels).save(tmp_path / "b.lshp")
    loaded = load(tmp_path / "b.lshp")
    assert {"tier", "persona", "device"} <= set(attributes(loaded.log)[0])
    assert properties(loaded.log).equals(properties(shop))
    assert loaded.edit(segment="tier = gold").log.users.equals(shop.users[::2])
    with pytest.raises(InputError, match="read already"):
        loaded.edit(reading={"session_gap": "2h"})
    with pytest.raises(InputError, match="read already"):
        Analysis(tmp_path / "a.lshp", Recipe().edit(reading={"fold_rare": 5}))


def test_format_1_gains_a_recipe_and_round_trips_in_latest_format():
    old = load(FORMAT_1)
    new = load(old.to_bytes())
    assert old.recipe.intervals and old.recipe.model.beta_m == 3 and new.recipe == old.recipe
    pd.testing.assert_frame_equal(new.model.links(), old.model.links())
    assert "low" in new.model.links() and new.title == old.title


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator", [LSHPPlus(seed=3), LSHP(3, 0.01, 1), SessionHP(3, 1)], ids=repr
)
def test_loaded_model_reproduces_predictions_without_training(
    estimator, simulated_log, tmp_path, monkeypatch
):
    model = clone(estimator).fit(simulated_log)
    shuffled_log = simulated_log.shuffled()
    save(tmp_path / "model.lshp", simulated_log, model)
    for training_function in (
        "lshp_core.plus.estimator.train_first_stage",
        "lshp_core.plus.estimator.train_second_stage",
        "lshp_core.analysis.shared_tasks.fit_hawkes",
    ):
        monkeypatch.setattr(training_function, None)
    loaded = load(tmp_path / "model.lshp")
    pd.testing.assert_frame_equal(loaded.predict(), model.predict(simulated_log))
    pd.testing.assert_frame_equal(loaded.model.predict(shuffled_log), model.predict(shuffled_log))
    pd.testing.assert_frame_equal(
        loaded.model.explain(simulated_log, "u007"), model.explain(simulated_log, "u007")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "corrupt_array"),
    [
        ("statistics/stream/actions", lambda codes: codes + 10**6),
        ("statistics/tables/last/table/indices", lambda codes: codes + 10**6),
        ("statistics/tables/last/table/offsets", lambda offsets: offsets * 2),
        ("statistics/tables/last/keys", lambda keys: keys[::-1]),
        ("statistics/stickiness", lambda values: values[1:]),
        ("gate/hidden", lambda weights: weights[2:]),
        ("returns/slots", lambda slots: slots + 10**6),
        ("returns/slots", lambda slots: slots.astype(object)),  # an object array needs pickle
    ],
)
def test_saved_plus_with_invalid_array_is_rejected(simulated_log, tmp_path, name, corrupt_array):
    save(tmp_path / "a.lshp", simulated_log, LSHPPlus().fit(simulated_log))
    original = zipfile.ZipFile(tmp_path / "a.lshp")
    buffer = io.BytesIO()
    arrays = dict(np.load(io.BytesIO(original.read("plus.npz"))))
    np.savez(buffer, **arrays | {name: corrupt_array(arrays[name])})
    with zipfile.ZipFile(tmp_path / "b.lshp", "w") as corrupted:
        for member in original.namelist():
            corrupted.writestr(
                member, buffer.getvalue() if member == "plus.npz" else original.read(member)
            )
    assert json.loads(original.read("lshp.json"))["version"] == 3
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "b.lshp")


@pytest.mark.parametrize(
    "estimator",
    [
        LSHP(3, eta=2, solver="admm"),
        SessionHP(4),
        SparseHP(eta=1, seed=5),
        StandardHP(2.5),
        LSHPPlus(7),
    ],
    ids=repr,
)
def test_estimators_clone_without_their_fit(estimator, simulated_log):
    cloned = clone(estimator.fit(simulated_log.sample_log(500, 0)))
    assert type(cloned) is type(estimator) and cloned.get_params() == estimator.get_params()
    assert not hasattr(cloned, "fit_") and cloned.set_params(seed=9).get_params()["seed"] == 9
