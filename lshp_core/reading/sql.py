"""Vectorised string functions over Arrow columns, evaluated by DuckDB."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    import duckdb

# Arrow batches are DuckDB's unit of parallel work.
_BATCH_ROWS = 100_000


def connect_duckdb(
    database: str | Path = ":memory:", read_only: bool = False
) -> duckdb.DuckDBPyConnection:
    """Connect with external access disabled, so that no query or view can read other files."""
    import duckdb

    config = {"enable_external_access": False, "autoinstall_known_extensions": False}
    return duckdb.connect(database, read_only=read_only, config=dict(config))


@cache
def _get_shared_connection() -> duckdb.DuckDBPyConnection:
    return connect_duckdb()


def evaluate_expression(
    expression: str, values: pa.ChunkedArray, **parameters: Any
) -> pa.ChunkedArray:
    """Evaluate the SQL `expression` on each of `values`, bound as `v`, preserving order.

    Pass user-supplied text only through `parameters`.
    """
    table = pa.table({"v": values})
    # A cursor is a separate connection, so the registered table is invisible to other threads.
    with _get_shared_connection().cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")
        cursor.register("cells", pa.Table.from_batches(table.to_batches(_BATCH_ROWS), table.schema))
        return cursor.sql(f"SELECT {expression} FROM cells", params=parameters).to_arrow_table()[0]
