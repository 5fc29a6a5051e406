import sqlite3
import traceback
from contextlib import closing

import duckdb
import pytest
from adbc_driver_postgresql import dbapi
from commands import run_lshp, run_lshp_json

from lshp_app.server.uploads import Upload
from lshp_core import Analysis, InputError, NeedsChoice, describe, properties, read_log

SETUP = [
    'CREATE TABLE "the ""events""" (user_id TEXT, action TEXT, time BIGINT)',
    '''INSERT INTO "the ""events""" VALUES ('008', 'a', 1709270760), ('8', 'b', 1709270761)''',
    "CREATE TABLE plans (user_id TEXT, plan TEXT)",
]


@pytest.fixture(params=["sqlite", "duckdb"])
def path(request, tmp_path):
    path = tmp_path / "shop #1.db"
    with closing(
        sqlite3.connect(path) if request.param == "sqlite" else duckdb.connect(path)
    ) as db:
        for statement in SETUP:
            db.execute(statement)
        db.commit()
    return path


def test_database_file_is_read_by_table_query_or_bytes(path):
    with pytest.raises(NeedsChoice, match="table='plans'"):
        read_log(path)
    for source in (path, path.read_bytes()):
        assert list(read_log(source, table='The "Events"').users) == ["008", "8"]
    assert len(read_log(path, query='''SELECT * FROM "the ""events""" WHERE action = 'a';''')) == 1
    with pytest.raises(InputError, match="has no table 'orders'"):
        read_log(path, table="orders")


@pytest.mark.parametrize(
    "query", ["DROP TABLE plans", "SELECT 1) AS a; DROP TABLE plans; SELECT (1", "SELEC"]
)
def test_query_cannot_modify_database_file(path, query):
    original_bytes = path.read_bytes()
    with pytest.raises(InputError, match="cannot be read"):
        read_log(path, query=query)
    assert path.read_bytes() == original_bytes


def test_duckdb_view_cannot_read_external_files(tmp_path):
    (external_file := tmp_path / "other.csv").write_text("user,action,time\nu,a,1709270760")
    with duckdb.connect(tmp_path / "a.db") as db:
        db.execute(f"CREATE VIEW events AS FROM '{external_file}'")
    with pytest.raises(InputError, match="cannot be read"):
        read_log(tmp_path / "a.db")


def test_postgresql_types_are_converted(postgresql):
    log = read_log(postgresql.url, table="events")
    summary = describe(log)
    assert (summary["events"], summary["first"], summary["timezone"]) == (
        40,
        "2024-03-01T00:01:00",
        "UTC",
    )
    assert "cfcd2084-95d5-65ef-66e7-dff9f98764da" in log.users
    assert properties(log)["price"].sum() == 410
    assert len(read_log(postgresql.url, table="sales.recent")) == 10
    with dbapi.connect(postgresql.url) as connection:
        assert len(read_log(connection, query="SELECT * FROM events LIMIT 7")) == 7


def test_postgresql_connection_is_read_only(postgresql):
    with pytest.raises(InputError, match="read-only"):
        read_log(postgresql.url, query="SELECT *, nextval('counter') FROM events")


@pytest.mark.parametrize("password", ["wrong-secret", "wrong%zzsecret"])
def test_connection_error_omits_password(postgresql, password):
    with pytest.raises(InputError) as exc_info:
        read_log(postgresql.url.replace(postgresql.password, password), table="events")
    assert "secret" not in "".join(traceback.format_exception(exc_info.value))


@pytest.mark.slow
def test_commands_read_database_without_exposing_password(postgresql, tmp_path):
    assert (
        run_lshp_json("inspect", postgresql.url, "--query", "SELECT * FROM events")["events"] == 40
    )
    process = run_lshp("fit", postgresql.url, "--table", "events", "-o", tmp_path / "a.lshp")
    saved_text = (tmp_path / "a.lshp").read_bytes().decode(errors="ignore")
    assert (
        "lshp.json" in saved_text
        and postgresql.password not in saved_text + process.stdout + process.stderr
    )


def test_postgresql_special_types_and_materialized_view_are_read(postgresql):
    postgresql.execute(
        "CREATE MATERIALIZED VIEW sales.typed AS SELECT 'u' AS user_id, 'a' AS action, now() AS time,"
        " 12.5::numeric::money AS price, '192.0.2.1'::inet AS address, interval '90 min' AS length"
    )
    try:
        row = properties(read_log(postgresql.url, table="sales.typed")).iloc[0]
    finally:
        postgresql.execute("DROP MATERIALIZED VIEW sales.typed")
    assert row.tolist() == [12.5, "192.0.2.1", "01:30:00"]


def test_sqlite_julian_days_are_read(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.execute(
            "CREATE TABLE events AS SELECT 'u' AS user, 'a' AS action,"
            " julianday('2025-03-01 10:00:07.250') AS time"
        )
    assert describe(read_log(tmp_path / "a.db"))["first"] == "2025-03-01T10:00:07.250000"


def test_sqlite_upload_takes_its_write_ahead_log_or_asks(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db", autocommit=True)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE events AS SELECT 'u' AS user, 'a' AS action, 1.7e9 AS time")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        database.execute("INSERT INTO events VALUES ('u', 'b', 1.7e9 + 1)")
        main_file, wal = (
            Upload(name, (tmp_path / name).read_bytes()) for name in ("app.db", "app.db-wal")
        )
        assert len(read_log(tmp_path)) == len(read_log(tmp_path / "app.db")) == 2
    assert len(read_log([wal, main_file])) == 2
    with pytest.raises(NeedsChoice, match=r"app\.db-wal"):
        read_log(main_file)
    log = Analysis(main_file, reading={"keep_going": True}).log
    assert len(log) == 1
    assert "without app.db-wal" in describe(log)["notes"][0]
