"""The SQL that is particular to PostgreSQL."""

from collections.abc import Callable

import pyarrow as pa

# information_schema omits materialized views.
TABLES_QUERY = """
    SELECT nspname::text, relname::text
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
        AND nspname NOT IN ('information_schema', 'pg_catalog')
        AND has_table_privilege(pg_class.oid, 'SELECT')
    ORDER BY 1, 2
"""
# The ADBC driver converts these correctly. It returns most other types in their binary form.
_NATIVE_TYPES = {
    "boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric", "text",
    "character", "character varying", "json", "jsonb", "date", "time without time zone",
    "timestamp with time zone", "timestamp without time zone",
}  # fmt: skip


def cast_special_types(select: str, run_query: Callable[[str], pa.RecordBatchReader]) -> str:
    """Return `select` with money as a number, and other special types as the server prints them."""
    names = run_query(f"{select} LIMIT 0").read_all().column_names
    aliases = [f"c{index}" for index in range(len(names))]  # `names` may repeat
    if not aliases:
        return select
    alias_list = ", ".join(aliases)
    type_list = ", ".join(f"pg_typeof({alias})::text AS {alias}" for alias in aliases)
    types = run_query(
        f"SELECT {type_list} FROM (SELECT 1) AS one_row "
        f"LEFT JOIN ({select} LIMIT 0) AS source ({alias_list}) ON true"
    ).read_all()
    expressions = [
        _build_cast(alias, types[alias][0].as_py()) + ' AS "' + name.replace('"', '""') + '"'
        for alias, name in zip(aliases, names, strict=True)
    ]
    return f"SELECT {', '.join(expressions)} FROM ({select}) AS source ({alias_list})"


def _build_cast(column: str, type_name: str) -> str:
    if type_name in _NATIVE_TYPES or type_name.endswith("[]"):
        return column
    if type_name == "money":
        return f"{column}::numeric::float8"
    # A cast to text would append "/32" to an inet.
    return f"NULLIF(format('%s', {column}), '')"
