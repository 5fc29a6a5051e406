"""Backtests of return, next-action and total forecasts on the public logs."""

import numpy as np

import lshp_core as lshp
from benchmarks.common import limit_cases, parse_logs_directory, print_table
from lshp_core.evaluation.backtest import LSHP_PLUS_LABEL
from lshp_core.evaluation.return_baselines import RECENCY_BASELINE, TREES_BASELINE
from lshp_core.prediction.aggregate_forecast import count_future_events
from lshp_core.prediction.queries import Queries
from lshp_core.text.durations import DAY

DAYS = {
    "deskdrop": 7,
    "foursquare_nyc": 7,
    "online_retail": 30,
    "moodle_edify": 7,
    "stepik_views": 7,
}


def evaluate_totals_coverage(log: lshp.EventLog) -> str:
    """Count the active-user intervals, over seven days and four weeks, that cover the outcome.

    The cutoff is the earlier of 30 days before the end and the 80th percentile of event times.
    """
    cutoff = min(int(np.quantile(log.times, 0.8)), log.end - 30 * DAY)
    table = lshp.totals(log.truncate_at(cutoff), "comes back")
    observed = (
        count_future_events(Queries.as_of(log, cutoff), np.ones(len(log), np.bool_)) > 0
    ).sum(axis=0)
    return f"{((table['low'] <= observed) & (observed <= table['high'])).sum()} of {len(table)}"


def main() -> None:
    directory = parse_logs_directory(__doc__)
    return_rows = {}
    next_action_rows = {}
    ratios = []
    for name, days in limit_cases(DAYS.items()):
        log = lshp.read_log(directory / f"{name}.csv.gz")
        tables = lshp.backtest(log)
        scores = tables["returns"].query(f"days == {days}")
        scores = scores.assign(error=(scores["expected"] / scores["happened"] - 1).abs())
        means = scores.groupby("model").mean(numeric_only=True)
        ratios.append(means["brier"][LSHP_PLUS_LABEL] / means["brier"][TREES_BASELINE])
        return_rows[f"{name}, {days} days"] = {
            f"Brier: {model}": f"{means['brier'][model]:.4f}"
            for model in (LSHP_PLUS_LABEL, TREES_BASELINE, RECENCY_BASELINE)
        } | {
            "expected, and came back": (
                f"{means['expected'][LSHP_PLUS_LABEL]:,.0f}, "
                f"{means['happened'][LSHP_PLUS_LABEL]:,.0f}"
            ),
            "out at one date, and the trees": (
                f"{means['error'][LSHP_PLUS_LABEL]:.0%}, {means['error'][TREES_BASELINE]:.0%}"
            ),
            "totals in range": evaluate_totals_coverage(log),
        }
        means = tables["guesses"].groupby("days").mean(numeric_only=True)
        next_action_rows[name] = {
            f"{column}, {population}": f"{means[column][horizon]:.1%}"
            for horizon, population in ((days, "back within the horizon"), (np.inf, "back at all"))
            for column in ("claimed", "right")
        }
    print_table("returns", return_rows)
    print(f"\nBrier score over the trees', geometric mean: {np.exp(np.log(ratios).mean()):.3f}")
    print_table("first guess", next_action_rows)


if __name__ == "__main__":
    main()
