"""Read a database table or query as a stream of Arrow batches, over a read-only connection."""

import importlib
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from lshp_core.reading import sql
from lshp_core.reading.formats import postgresql
from lshp_core.reading.formats.dataframes import read_batches
from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.table import Table
from lshp_core.runtime.connections import Connection
from lshp_core.runtime.errors import InputError, NeedsChoice
from lshp_core.runtime.progress import Progress, ignore_progress

SQLITE, DUCKDB = "SQLite", "DuckDB"
POSTGRESQL = "PostgreSQL"
WAL_SUFFIX = "-wal"
_HEADER_BYTES = 20
_BATCH_ROWS = 100_000
_SYSTEM_SCHEMAS = "('information_schema', 'pg_catalog', 'INFORMATION_SCHEMA')"
_TABLES_QUERY = (
    "SELECT table_schema, table_name FROM information_schema.tables "
    f"WHERE table_schema NOT IN {_SYSTEM_SCHEMAS} ORDER BY 1, 2"
)
_SQLITE_TABLES_QUERY = (
    "SELECT 'main', name FROM sqlite_master "
    "WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%' ORDER BY name"
)


class _OpenDatabase(NamedTuple):
    engine: str
    run_query: Callable[[str], pa.RecordBatchReader]
    tables_query: str = _TABLES_QUERY


def detect_engine(header: bytes) -> str | None:
    """Return SQLITE or DUCKDB if a file's `header` has that engine's signature, else None."""
    if header.startswith(b"SQLite format 3"):
        return SQLITE
    return DUCKDB if header[8:12] == b"DUCK" else None


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _is_in_wal_mode(header: bytes) -> bool:
    """Return whether a SQLite file's format versions, at offsets 18 and 19, are both 2."""
    return detect_engine(header) == SQLITE and header[18:20] == b"\2\2"


def is_database(source: object) -> bool:
    """Return whether `source` is a database URL, an ADBC connection or a database file's path."""
    if isinstance(source, Path):
        with suppress(OSError):  # reported later, when the path is read as a file
            return source.is_file() and detect_engine(_read_header(source)) is not None
    return isinstance(source, Connection) or hasattr(source, "adbc_connection")


def read_database(
    source: Any, settings: ReadSettings, progress: Progress = ignore_progress
) -> Table:
    name = getattr(source, "name", "The database")
    progress(0, "Connecting")
    notes = _describe_missing_wal(source) if isinstance(source, Path) else ()
    with _open_database(source, name) as database:
        tables = {} if settings.query else _list_tables(database)
        selected_table = None if settings.query else _select_table(name, tables, settings.table)
        # Wrapping the query as a subquery restricts it to a SELECT.
        query = str(settings.query).strip().rstrip(";")
        from_clause = tables[selected_table] if selected_table else f"(\n{query}\n) AS log"
        description = f"the table “{selected_table}”" if selected_table else "a query"
        select = f"SELECT * FROM {from_clause}"
        if database.engine == POSTGRESQL:
            select = postgresql.cast_special_types(select, database.run_query)
        batches = database.run_query(select)
        table = read_batches(name, batches, f"{description} in {database.engine}", progress)
    alternatives = {"table": list(tables)} if len(tables) > 1 else {}
    return replace(table, alternatives=alternatives, notes=notes)


def read_database_bytes(name: str, data: bytes, wal: bytes | None, settings: ReadSettings) -> Table:
    """Read a copy of a database file. `wal` is SQLite's write-ahead log, if one was given."""
    name = Path(name).name
    if wal is None and _is_in_wal_mode(data) and not settings.keep_going:
        raise NeedsChoice(
            f"{name} is in WAL mode, so its newest rows may be in {name}{WAL_SUFFIX}, which was "
            "not given. If that file exists, give both together. Go on without it?",
            "keep_going",
        )
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / name).write_bytes(data)
        if wal is not None:
            path.with_name(name + WAL_SUFFIX).write_bytes(wal)
        return read_database(path, settings)


def _describe_missing_wal(path: Path) -> tuple[str, ...]:
    """SQLite deletes the write-ahead log on closing, so a missing one is not always a loss."""
    wal_path = Path(f"{path.resolve()}{WAL_SUFFIX}")
    if not _is_in_wal_mode(_read_header(path)) or wal_path.exists():
        return ()
    return (
        f"{path.name} is in WAL mode, and was read without {wal_path.name}. If it was copied "
        "while it was in use, its newest rows are missing.",
    )


def _list_tables(database: _OpenDatabase) -> dict[str, str]:
    """Return the quoted SQL identifier of each table, keyed by its display name."""
    rows = zip(
        *database.run_query(database.tables_query).read_all().to_pydict().values(), strict=True
    )
    return {
        table if schema.lower() in ("main", "public") else f"{schema}.{table}": ".".join(
            '"' + part.replace('"', '""') + '"' for part in (schema, table)
        )
        for schema, table in rows
    }


def _select_table(name: str, tables: dict[str, str], requested_table: str | None) -> str:
    if not tables:
        raise InputError(f"{name} has no table that can be read.")
    if requested_table is None:
        if len(tables) > 1:
            question = f"{name} has several tables. Which one holds the log?"
            raise NeedsChoice(question, "table", {table: table for table in tables})
        return next(iter(tables))
    for table, sql_name in sorted(tables.items(), key=lambda item: item[0] != requested_table):
        if requested_table.lower() in (table.lower(), sql_name.replace('"', "").lower()):
            return table
    raise InputError(
        f"{name} has no table {requested_table!r}. It has {', '.join(list(tables)[:40])}."
    )


@contextmanager
def _open_database(source: Any, name: str) -> Iterator[_OpenDatabase]:
    opener = _open_database_file if isinstance(source, Path) else _connect_to_server
    try:
        with opener(source) as database:
            yield database
    except Exception as error:
        # Each driver has its own exception types, all of which concern the URL or the SQL.
        is_driver_error = type(error).__module__.startswith(
            ("adbc", "sqlite3", "_duckdb", "duckdb", "pyarrow")
        )
        if not (is_driver_error or isinstance(error, OSError)):
            raise
        message = (
            source.redact_secrets(str(error)) if isinstance(source, Connection) else str(error)
        )
    else:
        return
    # Raise outside the handler, so that the unredacted driver error is not set as `__context__`.
    raise InputError(f"{name} cannot be read: {message.strip()[:400]}")


@contextmanager
def _open_database_file(path: Path) -> Iterator[_OpenDatabase]:
    if detect_engine(_read_header(path)) == DUCKDB:
        with sql.connect_duckdb(path, read_only=True) as duckdb_connection:
            duckdb_connection.execute("SET enable_progress_bar = false")
            yield _OpenDatabase(
                DUCKDB, lambda query: duckdb_connection.sql(query).to_arrow_reader(_BATCH_ROWS)
            )
    else:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        ) as sqlite_connection:
            yield _OpenDatabase(
                SQLITE,
                lambda query: _stream_as_text(sqlite_connection.execute(query)),
                _SQLITE_TABLES_QUERY,
            )


def _stream_as_text(cursor: sqlite3.Cursor) -> pa.RecordBatchReader:
    """Stream all columns as strings, because a SQLite column may mix types."""
    schema = pa.schema([(column[0], pa.string()) for column in cursor.description])

    def iter_batches() -> Iterator[pa.RecordBatch]:
        while rows := cursor.fetchmany(_BATCH_ROWS):
            columns = (
                [None if value is None else str(value) for value in column]
                for column in zip(*rows, strict=True)
            )
            yield pa.record_batch(list(columns), schema=schema)

    return pa.RecordBatchReader.from_batches(schema, iter_batches())


@contextmanager
def _connect_to_server(source: Any) -> Iterator[_OpenDatabase]:
    """Connect to a URL. An ADBC connection from the caller is neither configured nor closed."""
    if not isinstance(source, Connection):
        with source.cursor() as cursor:
            is_postgresql = source.adbc_get_info().get("vendor_name") == POSTGRESQL
            run_query = partial(_stream_query, cursor)
            yield (
                _OpenDatabase(POSTGRESQL, run_query, postgresql.TABLES_QUERY)
                if is_postgresql
                else _OpenDatabase("a database", run_query)
            )
        return
    if source.scheme not in ("postgresql", "postgres"):
        raise InputError(
            f"A database URL must start with postgresql://; got {source.scheme}://. Give SQLite "
            "or DuckDB as a file; for any other database, pass an ADBC connection in Python."
        )
    try:
        driver = importlib.import_module("adbc_driver_postgresql.dbapi")
    except ImportError:
        raise InputError(
            'PostgreSQL needs its driver. In a clone of LSHP, run: pip install ".[postgresql]"'
        ) from None
    url = "postgresql://" + source.url.partition("://")[2]
    with driver.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY")
        yield _OpenDatabase(POSTGRESQL, partial(_stream_query, cursor), postgresql.TABLES_QUERY)


def _stream_query(cursor: Any, query: str) -> pa.RecordBatchReader:
    cursor.execute(query)
    return cursor.fetch_record_batch()
