"""Run time of drivers (against DoubleML) and attribution, and the goal forecast's Brier score."""

import time
from functools import partial

import numpy as np

import lshp_core as lshp
from benchmarks.common import (
    IS_SMOKE_RUN,
    choose_size,
    limit_cases,
    measure_best_time,
    parse_logs_directory,
    print_table,
)
from lshp_core.evaluation.backtest import LSHP_PLUS_LABEL, backtest_probabilities
from lshp_core.evaluation.return_baselines import RECENCY_BASELINE, TREES_BASELINE
from lshp_core.goals.history_features import build_history_features, build_queries_before
from lshp_core.goals.outcomes import compute_outcomes
from lshp_core.goals.target import build_action_target
from lshp_core.text.durations import DAY
from tests.goals.shoppers import Scenario, simulate_shoppers

# For each log: the goal action's frequency rank, and the horizon in days.
GOALS = {
    "foursquare_nyc": (0, 7),
    "online_retail": (0, 30),
    "moodle_edify": (6, 7),
    "stepik_views": (40, 1),
}


def time_doubleml(log: lshp.EventLog) -> float:
    """Time one partially linear model per action, with LSHP's features and two folds as in LSHP."""
    from doubleml import DoubleMLData, DoubleMLPLR
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    events, reached = compute_outcomes(
        log, build_action_target(log, lshp.Step("Purchase")), 7 * DAY
    )
    histories = build_history_features(
        build_queries_before(log, events), np.arange(len(log.actions)), []
    ).astype(np.float32)
    start = time.perf_counter()
    for code in np.unique(log.action_codes[events]):
        data = DoubleMLData.from_arrays(
            histories, reached * 1.0, (log.action_codes[events] == code) * 1.0
        )
        DoubleMLPLR(
            data, HistGradientBoostingRegressor(), HistGradientBoostingClassifier(), n_folds=2
        ).fit()
    return time.perf_counter() - start


def time_goal_analyses(log: lshp.EventLog, goal: str) -> dict[str, str]:
    def time_attribution() -> float:
        analysis = lshp.Analysis(log)
        assert analysis.fit.converged
        return measure_best_time(1, partial(lshp.credit, analysis, goal))[0]

    seconds, drivers = measure_best_time(3, partial(lshp.drivers, log, goal))
    return {
        "events": f"{len(log):,}",
        "actions tested": str(len(drivers)),
        "drivers, s": f"{seconds:.2f}",
        "attribution after the fit, s": f"{min(time_attribution() for _ in range(3)):.2f}",
    }


def main() -> None:
    directory = parse_logs_directory(__doc__)
    logs = {name: lshp.read_log(directory / f"{name}.csv.gz") for name in limit_cases(GOALS)}
    goals = {
        name: log.actions[np.argsort(-log.events_per_action)[GOALS[name][0]]]
        for name, log in logs.items()
    }
    rows = {}
    for name, log in logs.items():
        days = GOALS[name][1]
        scores = backtest_probabilities(log, (log.actions == goals[name])[log.action_codes]).scores
        means = scores[scores["days"] == days].groupby("model").mean(numeric_only=True)
        rows[f"{name}, {days} d"] = {
            model: f"{means['brier'][model]:.5f}"
            for model in (LSHP_PLUS_LABEL, TREES_BASELINE, RECENCY_BASELINE)
        } | {column: f"{means[column][LSHP_PLUS_LABEL]:.0f}" for column in ("expected", "happened")}
    print_table("Brier score", rows)
    shop = simulate_shoppers(Scenario(), 7, choose_size(400_000, 10_000))[0]
    rows = {
        name: time_goal_analyses(logs[name], goals[name])
        for name in limit_cases(["foursquare_nyc", "online_retail"])
    }
    rows["simulated shop"] = time_goal_analyses(shop, "Purchase")
    rows["ten times that"] = time_goal_analyses(
        simulate_shoppers(Scenario(), 7, choose_size(4_000_000, 10_000))[0], "Purchase"
    )
    print_table("log", rows)
    if not IS_SMOKE_RUN:
        print(f"\nDoubleML on the simulated shop: {time_doubleml(shop):.0f} s")


if __name__ == "__main__":
    main()
