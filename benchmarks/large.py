"""`lshp fit` on large simulated logs, start-up included: on one machine, and on small clusters."""

import json
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import psutil
import pyarrow.csv
import pyarrow.parquet

from benchmarks.common import choose_size, limit_cases, measure_best_time, print_machine_info
from benchmarks.meter import run_lshp
from lshp_core.cluster.connection import start_local_cluster

FIT_FLAGS = ["--beta-m", "10", "--beta-s", "0.01", "--eta", "1", "--json"]
PART_EVENTS = choose_size(5_000_000, 500)  # events in each Parquet file
WORKER_GB = 1.1


def build_events_query(n_events: int, offset: int = 0) -> str:
    """Return SQL for `n_events` events: five per session, and four sessions per user.

    Half of all events are of a single action, and the rest are spread over 5,000.
    """
    return f"""
        SELECT 'customer-' || i // 20 AS user,
               CASE WHEN hash(i, 0) % 2 = 0 THEN 'scrolled the page'
               ELSE 'opened product page ' ||
                   (floor(5000 * pow(hash(i // 5) % 1000000 / 1e6, 3))
                    + hash(i, 1) % 4)::INT % 5000 END AS action,
               TIMESTAMP '2024-01-01'
                   + to_seconds(hash(i // 5, 2) % 30000000 + i % 5 * 60 + hash(i, 3) % 60) AS time
        FROM range({offset}, {offset + n_events}) r(i)
    """


def write_parts(directory: Path, parts: range) -> Path:
    for part in parts:
        duckdb.sql(
            f"COPY ({build_events_query(PART_EVENTS, PART_EVENTS * part)}) TO "
            f"'{directory}/{part}.parquet'"
        )
    return directory / "*.parquet"


def time_fit(title: str, *arguments: object) -> float:
    cost, output = run_lshp("fit", *arguments, *FIT_FLAGS)
    assert not cost.note, cost.note
    result = json.loads(output)
    print(
        f"{title}: {cost.seconds:.1f} s, {cost.megabytes / 1000:.2f} GB in the command's process; "
        f"objective {result['objective']:.4f}, gap {result['gap']:.3g}",
        flush=True,
    )
    return cost.seconds


def kill_worker(cluster: Any) -> None:
    psutil.Process(next(iter(cluster.workers.values())).pid).kill()


def main() -> None:
    print_machine_info()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        csv = Path(name) / "log.csv"
        duckdb.sql(f"COPY ({build_events_query(10_000)}) TO '{csv}'")
        run_lshp("fit", csv, *FIT_FLAGS)  # compiles the kernels
        duckdb.sql(f"COPY ({build_events_query(2 * PART_EVENTS)}) TO '{csv}'")
        seconds = time_fit("10 million, CSV", csv)
        baseline_seconds = measure_best_time(3, partial(pyarrow.csv.read_csv, csv))[0]
        print(f"That is {seconds / baseline_seconds:.1f} times pyarrow's {baseline_seconds:.2f} s")

        files = write_parts(directory, range(10))
        size = 10 * pyarrow.parquet.read_table(directory / "0.parquet").nbytes / 1e9
        time_fit(f"50 million, Parquet ({size:.1f} GB in Arrow)", files)
        with start_local_cluster(
            n_workers=2, memory_limit=f"{WORKER_GB}GB", silence_logs=50
        ) as cluster:
            address = "--scheduler", cluster.scheduler_address
            seconds = time_fit(f"The same on two workers of {WORKER_GB} GB", files, *address)
            threading.Timer(seconds / 2, kill_worker, [cluster]).start()
            time_fit("The same with a worker killed halfway", files, *address)
            for command in limit_cases(["funnel", "flow", "retention", "changes"]):
                cost, _ = run_lshp(command, files, *address)
                assert not cost.note, cost.note
                print(f"{command} on those workers: {cost.seconds:.0f} s", flush=True)
        time_fit("100 million, on the embedded cluster", write_parts(directory, range(10, 20)))


if __name__ == "__main__":
    main()
