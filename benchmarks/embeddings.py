"""PV-DM, Skip-gram and PV-DBOW against gensim, and every representation's AUC at its defaults."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.common import (
    IS_SMOKE_RUN,
    limit_cases,
    measure_best_time,
    parse_logs_directory,
    print_table,
)
from lshp_core import (
    EmbedSettings,
    EventLog,
    UserVectors,
    attributes,
    binary_labels,
    read_log,
    run_experiment,
)

LABELS = {"stepik_first2days": "completed", "deskdrop": "in_brazil", "online_retail": "is_uk"}
SETTINGS = {
    "pv-dm": EmbedSettings(size=64, window=5, negatives=5, epochs=10),
    "skip-gram": EmbedSettings(),
    "pv-dbow": EmbedSettings(),
}
# On deskdrop, one seed's AUC has a standard deviation of about 0.01.
SEED_COUNTS = {"pv-dm": 1, "skip-gram": 8, "pv-dbow": 8}


def measure_method(
    implementation: type[UserVectors], log: EventLog, labels: pd.DataFrame, method: str
) -> tuple[float, float]:
    """Return the shortest training time in seconds, and the mean AUC, over the seeds."""
    implementation(log, epochs=1).features(method)  # loads its code
    durations = []
    aucs = []
    for seed in limit_cases(range(SEED_COUNTS[method])):
        vectors = implementation(log, replace(SETTINGS[method], seed=seed))
        durations.append(measure_best_time(1, partial(vectors.features, method))[0])
        aucs.append(run_experiment(vectors, labels, [method], labelled=()).table["auc"].item())
    return min(durations), float(np.mean(aucs))


def main() -> None:
    directory = parse_logs_directory(__doc__)
    comparison: dict[str, dict[str, str]] = defaultdict(dict)
    defaults: dict[str, dict[str, str]] = defaultdict(dict)
    for name, label in limit_cases(LABELS.items()):
        log = read_log(directory / f"{name}.csv.gz", labels=directory / f"{name}.labels.csv")
        labels = binary_labels(attributes(log)[0], [label])
        for method in SETTINGS:
            seconds, auc = measure_method(UserVectors, log, labels, method)
            comparison[method][name] = f"{seconds:.2f} s, AUC {auc:.3f}"
            if IS_SMOKE_RUN:
                continue
            from tests.embeddings.gensim_reference import GensimVectors

            peer_seconds, peer_auc = measure_method(GensimVectors, log, labels, method)
            comparison[f"gensim's {method}"][name] = (
                f"{peer_seconds / seconds:.1f} times as long, AUC {peer_auc:.3f}"
            )

        curve = run_experiment(UserVectors(log), labels, labelled=[100]).curve
        for method, rows in curve.groupby("method", sort=False):
            defaults[method][f"{name}, `{label}`"] = " / ".join(
                f"{auc:.3f}" for auc in rows["auc"][::-1]
            )
    print_table("equal settings", comparison)
    print_table("AUC with all labels / with 100", defaults)


if __name__ == "__main__":
    main()
