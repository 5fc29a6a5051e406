"""Every model on each public split: next-action, next-time and return scores, and run time."""

import time
from collections import defaultdict
from functools import partial

import numpy as np

from benchmarks.common import (
    IS_SMOKE_RUN,
    SPLITS,
    choose_size,
    measure_best_time,
    parse_logs_directory,
    print_table,
    read_split,
)
from lshp_core import EventLog, LSHPPlus, compare, read_log
from lshp_core.evaluation.model_registry import LSHP_PLUS_ID, get_model_specs
from lshp_core.plus.estimator import fit_first_stage


def run_first_stage_forecast(log: EventLog) -> None:
    LSHPPlus.from_fit(fit_first_stage(log, 0), 0).predict(log)


def main() -> None:
    directory = parse_logs_directory(__doc__)
    specs = get_model_specs()
    if IS_SMOKE_RUN:  # compiling the networks with JAX would dominate the run time
        specs = {name: model for name, model in specs.items() if not model.is_network}
    fast_models = [name for name, spec in specs.items() if not spec.is_network]
    compare(*read_split(directory, "moodle_edify"), models=fast_models)  # loads the kernels
    tables: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    map_ratios = defaultdict(list)
    for split in SPLITS:
        train, test = read_split(directory, split)
        start = time.perf_counter()
        result = compare(train, test, models=fast_models)
        result.tables()
        speed = tables["seconds"]
        speed["all but the networks, tuned, at all γ"][split] = f"{time.perf_counter() - start:.1f}"
        result.run({name: spec for name, spec in specs.items() if spec.is_network})

        maps = result.next_action(0.8).pivot(index="model", columns="time_known", values="map")
        for name in specs:
            map_texts = dict.fromkeys(
                f"{maps[time_known][name]:.3f}" for time_known in (True, False)
            )
            tables["MAP"][name][split] = " / ".join(
                map_texts if result.results[name].uses_time else list(map_texts)[:1]
            )
        for time_known in (True, False):
            map_ratios[time_known].append(
                maps[time_known][LSHP_PLUS_ID] / maps[time_known].drop(LSHP_PLUS_ID).max()
            )
        for row in result.next_time().itertuples():
            tables["RMSE in minutes"][row.model][split] = f"{row.rmse_minutes:.2f}"
        for row in result.returns().query("days == 1").itertuples():
            tables["Brier score"][row.model][split] = f"{row.brier:.3f}"

        baseline_seconds = result.results[choose_size("sasrec", "vstan")].fit_seconds
        plus_seconds = measure_best_time(1, partial(LSHPPlus().fit, train))[0]
        speed["training LSHP+, all of it"][split] = f"{plus_seconds:.1f}"
        speed["training SASRec"][split] = f"{baseline_seconds:.1f}"
        speed["SASRec over LSHP+"][split] = f"{baseline_seconds / plus_seconds:.1f} times"
        speed["the first forecast, for everyone"][split] = (
            f"{measure_best_time(2, partial(run_first_stage_forecast, train))[0]:.1f}"
        )
        model = LSHPPlus().fit(train)
        user_seconds = [
            measure_best_time(2, partial(model.forecast, test, user))[0] for user in test.users[:50]
        ]
        speed["one user's forecast, slowest of 50"][split] = f"{max(user_seconds):.4f}"
    baskets = compare(
        read_log(directory / "online_retail.csv.gz"), models=["lshp", "seqpop", LSHP_PLUS_ID]
    )
    print(
        baskets.next_action(0.8).pivot(index="model", columns="time_known", values="map").round(4)
    )
    for title, rows in tables.items():
        print_table(title, rows)
    for time_known, ratios in map_ratios.items():
        print(
            f"LSHP+ over the best other model, time known {time_known}: "
            f"{np.exp(np.log(ratios).mean()) - 1:+.1%}"
        )


if __name__ == "__main__":
    main()
