"""Change detection: false positives on steady simulated logs, and recall of halved traffic."""

import pandas as pd

import lshp_core as lshp
from benchmarks.common import LOGS, limit_cases, parse_logs_directory, print_table
from tests.paths.steady_shop import simulate_steady_shop


def is_halving_detected(events: pd.DataFrame, time_quantile: float) -> bool:
    end = events["time"].quantile(time_quantile).normalize()
    events = events[events["time"] < end + pd.Timedelta("1h")]
    is_removed = (events["time"] >= end - pd.Timedelta("7D")) & (
        pd.factorize(events["user"])[0] % 2 == 0
    )
    changes = lshp.changes(lshp.read_log(events[~is_removed]))
    return bool(
        (
            changes["measure"].isin(["active users", "visits"])
            & (changes["after"] < changes["before"])
        ).any()
    )


def main() -> None:
    directory = parse_logs_directory(__doc__)
    seeds = limit_cases(range(200, 230))

    def count_unchanged_logs(days: float, daily_noise: float) -> str:
        logs = (
            lshp.read_log(simulate_steady_shop(seed, days, daily_noise=daily_noise))
            for seed in seeds
        )
        return f"{sum(lshp.changes(log).empty for log in logs)} of {len(seeds)}"

    steady_rows = {
        f"{daily_noise:.0%}": {
            f"{days} days": count_unchanged_logs(days, daily_noise) for days in (22.5, 84.4)
        }
        for daily_noise in (0, 0.05, 0.15)
    }
    print_table("no change, where daily arrivals vary by", steady_rows)
    halving_rows = {}
    for name in LOGS:
        events = lshp.read_log(directory / f"{name}.csv.gz").to_frame().drop(columns="session")
        n_detected = sum(
            is_halving_detected(events, time_quantile)
            for time_quantile in (0.3, 0.5, 0.65, 0.8, 0.95)
        )
        halving_rows[name] = {"halvings found": f"{n_detected} of 5"}
    print_table("log", halving_rows)


if __name__ == "__main__":
    main()
