"""Warm-up: runs the main pipeline on a tiny log, so that its kernels are loaded before use."""

import gc
import threading
from functools import cache

import numpy as np
import scipy.cluster
import scipy.stats  # noqa: F401 (the server preloads what the CLI imports lazily)

from lshp_app.samples import SAMPLES
from lshp_core import Recipe, flow, funnel, read_log, retention
from lshp_core.embeddings.user_map import warm_up_umap
from lshp_core.hawkes import attribution, explanation
from lshp_core.hawkes.estimators import fit_hawkes
from lshp_core.hawkes.settings import FitSettings
from lshp_core.views.fit.charts import plot_activity_split
from lshp_core.views.overview import summary

# Lets the first charts render before UMAP starts to compile.
_UMAP_DELAY_SECONDS = 3


@cache
def schedule_umap_warmup() -> None:
    """Compile UMAP in a subprocess. Call this once a log is open, so that startup is not slowed."""
    timer = threading.Timer(_UMAP_DELAY_SECONDS, warm_up_umap)
    timer.daemon = True
    timer.start()


def warm_up_kernels() -> None:
    rng = np.random.default_rng(0)
    rows = (
        f"{user},{action},2025-01-01 {hour:02}:{minute:02}"
        for user, action, hour, minute in rng.integers([20, 3, 3, 60], size=(600, 4))
    )
    log = read_log("\n".join(["user,action,time", *rows]).encode())
    fit = fit_hawkes(log, FitSettings())
    explanation.compute_user_shares(fit, log)
    for analyse_paths in (funnel, flow, retention):
        analyse_paths(log)
    for sample in SAMPLES[:1]:  # the first sample covers every Overview section
        analysis = sample.create_analysis()
        summary.build_top_links_view(analysis).charts["network"].figure.to_json()
        summary.findings(analysis)
    Recipe.from_json("{}")  # used when a stored analysis is opened
    plot_activity_split(attribution.compute_activity_split(fit)).to_json()
    # Without the freeze, each collection spends 0.25 s traversing the libraries' objects.
    gc.collect()
    gc.freeze()
