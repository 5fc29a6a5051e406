"""Read any source (files, a DataFrame, an Arrow stream or a database) into one `Table`."""

import os
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, Protocol, cast

import pandas as pd
import pyarrow as pa

from lshp_core.reading.columns.role_assignment import is_event_log
from lshp_core.reading.formats import (
    access_logs,
    databases,
    dataframes,
    json_reader,
    multi_file,
    parquet,
    xes_html,
)
from lshp_core.reading.formats.decoding import decode_text
from lshp_core.reading.formats.decompression import File, Member, is_workbook, unpack_files
from lshp_core.reading.formats.delimited import read_delimited
from lshp_core.reading.formats.unpivot import unpivot_events
from lshp_core.reading.formats.workbooks import read_sheets
from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.table import Table
from lshp_core.runtime.connections import Connection, is_url
from lshp_core.runtime.errors import InputError, NeedsChoice
from lshp_core.runtime.progress import Progress, ignore_progress


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Location = File | Connection
type Source = Location | Sequence[Location] | pd.DataFrame | ArrowStream | Table

ALL_SHEETS = "all"


def read_table(
    source: Source, settings: ReadSettings, progress: Progress = ignore_progress
) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return dataframes.read_frame(source)
    if hasattr(source, "__arrow_c_stream__"):
        batches = pa.RecordBatchReader.from_stream(source)
        return dataframes.read_batches("The table", batches, "an Arrow table", progress)
    locations = _normalize_sources(source)
    if len(locations) == 1 and databases.is_database(locations[0]):
        return databases.read_database(locations[0], settings, progress)
    if any(isinstance(location, Connection) for location in locations):
        raise InputError(f"A database must be the only source; got {len(locations)} sources.")
    progress(0.0, "Opening the file")
    return _read_members(unpack_files(cast(list[File], locations)), settings, progress)


def get_locations(source: Source) -> tuple[Location, ...]:
    """Return the paths or URL that can be read again, or () for a table or a stream."""
    is_in_process = isinstance(source, Table | pd.DataFrame) or any(
        hasattr(source, name) for name in ("__arrow_c_stream__", "adbc_connection", "seek")
    )
    return () if is_in_process else tuple(_normalize_sources(source))


def _normalize_sources(source: Any) -> list[Any]:
    return [
        _normalize_source(location)
        for location in (source if isinstance(source, list | tuple) else [source])
    ]


def _normalize_source(source: Any) -> Any:
    if is_url(source):
        return Connection(source)
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


def _read_members(members: list[Member], settings: ReadSettings, progress: Progress) -> Table:
    tables: list[Table] = []
    discovered_tables: list[Table] = []
    failures = []
    members_by_path = {(member.directory, member.name): member for member in members}
    for index, member in enumerate(members):
        progress(index / len(members), "Reading rows")
        if _is_sqlite_sidecar(member, members_by_path):
            continue
        wal = members_by_path.get((member.directory, member.name + databases.WAL_SUFFIX))
        try:
            unpivoted = map(unpivot_events, _read_member(member, wal, settings))
            member_tables = [
                multi_file.with_path_columns(table, member.directory) for table in unpivoted
            ]
        except NeedsChoice:
            raise
        except InputError as error:
            if not (member.from_archive and multi_file.is_skippable_file(member.name)):
                raise
            failures.append((member.name, error))
        else:
            (discovered_tables if member.from_archive else tables).extend(member_tables)
    if not (tables or discovered_tables):
        raise failures[0][1] if failures else InputError("There is no file to read: it is empty.")

    # An archive may also contain unrelated files, such as a README or a user table.
    tables += multi_file.select_log_tables(discovered_tables, tables)
    skipped = [name for name, _ in failures] + [
        table.name for table in discovered_tables if len(table) and table not in tables
    ]
    table = multi_file.concatenate_tables([table for table in tables if len(table)] or tables[:1])
    return replace(table, notes=(*table.notes, *multi_file.describe_skipped_files(skipped)))


def _is_sqlite_sidecar(member: Member, members_by_path: dict[tuple[PurePath, str], Member]) -> bool:
    database_name, separator, suffix = member.name.rpartition("-")
    is_sidecar = separator + suffix in (databases.WAL_SUFFIX, "-shm")
    return is_sidecar and (member.directory, database_name) in members_by_path


def _read_member(member: Member, wal: Member | None, settings: ReadSettings) -> list[Table]:
    """Return the tables of `member`. `wal` is its write-ahead log, if it is a SQLite database."""
    name, data = member.name, member.data
    if not data:
        return [Table(name, pa.table({}), "an empty file")]
    if data.startswith(b"PAR1"):
        return [parquet.read_parquet(name, data)]
    if databases.detect_engine(data):
        return [databases.read_database_bytes(name, data, wal and wal.data, settings)]
    if xes_html.is_xes(data):
        return [xes_html.read_xes(name, data)]
    try:
        if is_workbook(data):
            return _choose_sheets(name, read_sheets(name, data), settings.sheet)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{name} is not a readable workbook ({error}).") from None
    text, encoding, notes = decode_text(name, data, settings.encoding)
    return [replace(table, notes=notes) for table in _read_text(name, text, encoding, settings)]


def _read_text(name: str, text: bytes, encoding: str, settings: ReadSettings) -> list[Table]:
    if re.match(rb'\s*((\[\s*){0,2}\{\s*"|\[\s*\[)', text):
        return [json_reader.read_json(name, text)]
    if xes_html.is_html(text):
        return [xes_html.read_html(name, text)]
    if settings.separator is None and access_logs.is_w3c_log(text):
        return access_logs.read_w3c_log(name, text)
    if settings.separator is None and access_logs.is_access_log(text):
        return [access_logs.read_access_log(name, text)]
    return [read_delimited(name, text, encoding, settings.separator)]


def _choose_sheets(name: str, sheets: dict[str, Table], requested_sheet: str | None) -> list[Table]:
    logs = {sheet: table for sheet, table in sheets.items() if is_event_log(table)}
    if requested_sheet not in (None, ALL_SHEETS, *sheets):
        raise InputError(
            f"{name} has no sheet {requested_sheet!r}. Its sheets are {', '.join(sheets)}."
        )
    if len(logs) > 1 and requested_sheet is None:
        choices = {sheet: f"{sheet} ({len(table):,} rows)" for sheet, table in logs.items()}
        question = f"Several sheets of {name} hold a log. Which one should be read?"
        raise NeedsChoice(question, "sheet", choices | {ALL_SHEETS: "All of them, as one log"})
    selected = [sheets[requested_sheet]] if requested_sheet in sheets else list(logs.values())
    alternatives = {"sheet": [*sheets, ALL_SHEETS]} if len(sheets) > 1 else {}
    return [
        replace(table, alternatives=alternatives)
        for table in selected or sorted(sheets.values(), key=len)[-1:]
    ]
