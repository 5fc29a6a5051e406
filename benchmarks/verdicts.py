"""Significant results on each public log and on its shuffles, and the link tests' run time."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.common import (
    LOGS,
    choose_size,
    measure_best_time,
    parse_logs_directory,
    print_table,
)
from benchmarks.wide.logs import Shape, write_simulated_log
from lshp_core import LSHP, EventLog, UserMap, UserVectors, read_log
from lshp_core.hawkes.attribution import count_verdicts
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.link_tests import GOES_WITH, LEADS_TO
from lshp_core.views.common.finding_text import build_fit_findings

SHUFFLES = choose_size(10, 1)


def time_link_tests(fit: Fit) -> float:
    """Time `evidence` on copies of `fit`, which do not have it cached."""
    return measure_best_time(3, lambda: replace(fit).evidence)[0]


def count_significant_results(log: EventLog) -> dict[str, int]:
    fit = LSHP().fit(log).fit_
    user_map = UserMap(UserVectors(log))
    return count_verdicts(fit) | {
        "habits": int(fit.evidence.habits["is_habit"].sum()),
        "headlines": sum(finding.chart is not None for finding in build_fit_findings(fit)),
        "kinds": len(user_map.cards) * user_map.has_kinds,
    }


def main() -> None:
    directory = parse_logs_directory(__doc__)
    rows = {}
    for name in LOGS:
        log = read_log(directory / f"{name}.csv.gz")
        observed = count_significant_results(log)
        shuffled = [count_significant_results(log.shuffled(seed)) for seed in range(SHUFFLES)]
        within_session_counts = [
            count_verdicts(LSHP().fit(log.shuffled(seed, within_sessions=True)).fit_)[LEADS_TO]
            for seed in range(SHUFFLES)
        ]
        rows[name] = {
            key: f"{count:,}" for key, count in observed.items() if key != "headlines"
        } | {
            "shuffled: links": str(
                max(counts[LEADS_TO] + counts[GOES_WITH] for counts in shuffled)
            ),
            **{
                key + " ": str(max(counts[key] for counts in shuffled))
                for key in ("habits", "headlines", "kinds")
            },
            "within sessions: leads to": str(max(within_session_counts)),
            "seconds": f"{time_link_tests(LSHP().fit(log).fit_):.2f}",
        }
    print_table(f"log (the most in {SHUFFLES} shuffles)", rows)

    rows = {}
    with tempfile.TemporaryDirectory() as temp_directory:
        for actions in (50, 5000):
            rows[f"{actions:,} actions"] = {}
            for users in choose_size([16_000, 160_000], [300]):
                log = read_log(
                    write_simulated_log(
                        Shape(users, 25, actions, 5), Path(temp_directory) / "log.csv"
                    )
                )
                seconds = time_link_tests(LSHP().fit(log).fit_)
                rows[f"{actions:,} actions"][f"{len(log):,} events"] = f"{seconds:.2f}"
    print_table("seconds, on a simulated log", rows)


if __name__ == "__main__":
    main()
