"""Reading ten million CSV rows into an EventLog, against a plain pyarrow read of the file."""

import tempfile
from functools import partial
from pathlib import Path

import duckdb
import pyarrow.csv

from benchmarks.common import choose_size, measure_best_time, print_machine_info
from lshp_core import read_log

ROWS = choose_size(10_000_000, 10_000)
TIME_EXPRESSIONS = {
    "ISO": "strftime(t, '%Y-%m-%d %H:%M:%S')",
    "ISO with offset": "strftime(t, '%Y-%m-%dT%H:%M:%S.%g+01:00')",
    "epoch ms": "epoch_ms(t)",
    "day first": "strftime(t, '%d/%m/%Y %H:%M:%S')",
    "month first, AM/PM": "strftime(t, '%-m/%-d/%y %-I:%M:%S %p')",
    "month names": "strftime(t, '%d %b %Y %H:%M:%S')",
}


def write_csv(path: Path, time_expression: str) -> None:
    """Write a year of events in time order: 500,000 interleaved users and 5,000 skewed actions."""
    duckdb.sql(f"""
        COPY (
            SELECT 'u' || hash(i) % 500000 AS user,
                   'item ' || floor(5000 * pow(hash(i, 1) % 1000000 / 1e6, 3))::INT AS action,
                   {time_expression} AS time
            FROM (SELECT i, TIMESTAMP '2024-01-01' + to_seconds(i * {30_000_000 // ROWS}) AS t
                  FROM range({ROWS}) r(i))
        ) TO '{path}'
    """)


def main() -> None:
    print_machine_info()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "log.csv"
        for name, time_expression in TIME_EXPRESSIONS.items():
            write_csv(path, time_expression)
            baseline_seconds = measure_best_time(3, partial(pyarrow.csv.read_csv, path))[0]
            seconds, log = measure_best_time(3, partial(read_log, path))
            assert len(log) == ROWS
            print(
                f"{name:20} pyarrow {baseline_seconds:.2f} s, read_log {seconds:.2f} "
                f"s: {seconds / baseline_seconds:.1f} times",
                flush=True,
            )


if __name__ == "__main__":
    main()
