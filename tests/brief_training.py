"""Smaller training budgets, for tests that use a model but do not check its accuracy.

`python tests/brief_training.py ARGUMENTS` runs `streamlit ARGUMENTS` with those budgets.
"""

import gc

import pytest

from lshp_core.plus import gating_network, reranking
from lshp_core.prediction import ensemble, hazard

MAX_STEPS = 20
BUDGETS = {
    "lshp_core.baselines.neural.training._MAX_EPOCHS": 1,
    "lshp_core.baselines.vstan._TUNING_QUERIES": 200,
    "lshp_core.embeddings.linear_probe._PENALTIES": (10.0, 1.0),
    "lshp_core.evaluation.return_baselines._MAX_ROWS": 300,
    "lshp_core.hawkes.bootstrap.MAX_RESAMPLES": 60,
    "lshp_core.plus.training._GATE_QUERIES": 2000,
    "lshp_core.plus.training._RERANKER_QUERIES": 1000,
    "lshp_core.prediction.calibration._CUTOFF_QUANTILES": (0.7, 0.9),
    "lshp_core.prediction.calibration._MAX_USERS_PER_CUTOFF": 100,
    "lshp_core.prediction.ensemble._MAX_CUTOFFS_PER_NETWORK": 2000,
    "lshp_core.prediction.ensemble._RECENCY_BIASES": (3.0,),
}


def shorten_training(monkeypatch):
    for module in (ensemble, gating_network, hazard, reranking):
        schedule = module._SCHEDULE._replace(min_steps=0, max_steps=MAX_STEPS)
        monkeypatch.setattr(module, "_SCHEDULE", schedule)
    for name, value in BUDGETS.items():
        monkeypatch.setattr(name, value)


if __name__ == "__main__":
    from streamlit.web import cli

    gc.set_threshold(50_000)
    patcher = pytest.MonkeyPatch()
    shorten_training(patcher)
    patcher.setattr("lshp_app.server.warmup.warm_up_kernels", lambda: None)
    patcher.setattr("lshp_app.server.warmup.schedule_umap_warmup", lambda: None)
    cli.main(prog_name="streamlit")
