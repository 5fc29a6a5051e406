"""Reading a million GA4 events against DuckDB, and ten million PostgreSQL rows against ADBC."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import duckdb
from adbc_driver_postgresql import dbapi

from benchmarks.common import choose_size, measure_best_time, print_machine_info
from lshp_core import EventLog, read_log
from tests import postgres

GA4_EVENTS = choose_size(1_000_000, 1000)
DATABASE_ROWS = choose_size(10_000_000, 1000)


def format_ga4_parameter(key: str, text: str = "NULL", number: str = "NULL") -> str:
    typed = f"string_value: {text}::VARCHAR, int_value: {number}::BIGINT, float_value: NULL::DOUBLE"
    return f"{{key: '{key}', value: {{{typed}, double_value: NULL::DOUBLE}}}}"


_PAGE_URL = "('https://shop.example/p/' || hash(i) % 2000 || '?ref=' || i % 7)"
# Simulated events with the schema of the BigQuery export.
_GA4_QUERY = f"""
    SELECT '20240314' AS event_date, 1710406800000000 + i * 2500000 AS event_timestamp,
        ['page_view', 'page_view', 'scroll', 'add_to_cart'][1 + i % 4] AS event_name,
        [{format_ga4_parameter("page_location", _PAGE_URL)},
         {format_ga4_parameter("page_title", "('Page ' || hash(i) % 2000)")},
         {format_ga4_parameter("page_referrer", "'https://shop.example/'")},
         {format_ga4_parameter("ga_session_id", number="(1710400000 + i // 9)")},
         {format_ga4_parameter("ga_session_number", number="(i % 5)")},
         {format_ga4_parameter("engagement_time_msec", number="(i % 9000)")}] AS event_params,
        CASE WHEN i % 11 = 0 THEN 'u' || hash(i // 9) % 100000 END AS user_id,
        hash(i // 9) % 100000 || '.1710400000' AS user_pseudo_id,
        1710400000000000 AS user_first_touch_timestamp,
        {{category: 'mobile', operating_system: 'iOS', web_info: {{browser: 'Safari'}}}} AS device,
        {{country: 'France', city: 'Lyon'}} AS geo,
        {{name: '(direct)', medium: '(none)', source: '(direct)'}} AS traffic_source,
        '123' AS stream_id, 'WEB' AS platform
    FROM range({GA4_EVENTS}) r(i)
"""
_CREATE_EVENTS_SQL = f"""
    CREATE UNLOGGED TABLE events AS
    SELECT 'u' || (i * 7919) % 500000 AS user_id, 'item ' || (i * 104729) % 5000 AS action,
        timestamptz '2024-01-01 00:00Z' + i * interval '3 s' AS time
    FROM generate_series(1::bigint, {DATABASE_ROWS}) i
"""


def compare_readers(
    title: str,
    rows: int,
    read_baseline: Callable[[], object],
    read_with_lshp: Callable[[], EventLog],
) -> None:
    baseline_seconds = measure_best_time(3, read_baseline)[0]
    seconds, log = measure_best_time(3, read_with_lshp)
    assert log.origin is not None and log.origin.rows_read == rows
    print(
        f"{title:24} bare {baseline_seconds:.2f} s, read_log {seconds:.2f} s: "
        f"{seconds / baseline_seconds:.1f} times",
        flush=True,
    )


def compare_ga4(path: Path) -> None:
    duckdb.sql(f"COPY ({_GA4_QUERY}) TO '{path}'")
    compare_readers(
        f"GA4, {path.suffix}",
        GA4_EVENTS,
        lambda: duckdb.sql(f"FROM '{path}'").to_arrow_table(),
        lambda: read_log(path),
    )


def main() -> None:
    print_machine_info()
    with tempfile.TemporaryDirectory() as directory:
        for name in ("ga4.jsonl", "ga4.parquet"):
            compare_ga4(Path(directory) / name)
    with postgres.run_server() as server:
        server.execute(_CREATE_EVENTS_SQL)

        def read_baseline() -> object:
            with dbapi.connect(server.url) as connection, connection.cursor() as cursor:
                cursor.execute("SELECT * FROM events")
                return cursor.fetch_arrow_table()

        compare_readers(
            "PostgreSQL", DATABASE_ROWS, read_baseline, lambda: read_log(server.url, table="events")
        )


if __name__ == "__main__":
    main()
