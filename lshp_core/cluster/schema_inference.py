"""Inferring one schema for all splits, so that they are parsed as a single process would."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lshp_core.cluster.file_splits import FileSplit, read_split, read_split_if_table
from lshp_core.events import column_ops
from lshp_core.events.properties import parse_filter, read_typed_column
from lshp_core.reading.columns.layout_detection import apply_layout, with_layout
from lshp_core.reading.columns.role_assignment import Roles, assign_roles
from lshp_core.reading.formats.multi_file import concatenate_tables, select_log_tables
from lshp_core.reading.rows import identity_resolution, log_type_detection
from lshp_core.reading.rows.identity_resolution import Owners
from lshp_core.reading.rows.row_parsing import find_owners
from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.table import Table
from lshp_core.reading.times.time_inference import (
    DailyCounts,
    TimeInterpretation,
    count_rows_by_day,
    infer_time_interpretation,
)
from lshp_core.reading.times.timestamps import parse_times
from lshp_core.runtime.errors import InputError
from lshp_core.text.value_types import AMBIGUOUS

SAMPLED_SPLITS = 16
_SAMPLED_ROWS = 5000
_MAX_LISTED_COLUMNS = 8


class InferredSchema(NamedTuple):
    """The layout, column roles and time format, inferred from a sample of rows."""

    source_header: Table  # the file's columns, with no rows
    layout_header: Table  # the same, plus the columns that the layout derives
    roles: Roles
    kind: str | None
    settings: ReadSettings

    def read_split(self, split: FileSplit) -> Table:
        """Read `split`, with its columns aligned to the log's columns and names."""
        return self.align_columns(read_split(split, self.settings))

    def align_columns(self, table: Table) -> Table:
        aligned = concatenate_tables([self.source_header, table])
        if self.layout_header.layout:
            aligned = concatenate_tables(
                [self.layout_header, apply_layout(aligned, self.layout_header.layout)]
            )
        return replace(aligned, name=table.name, notes=table.notes)

    @property
    def notes(self) -> tuple[str, ...]:
        used_columns = self.roles.list_used_columns(self.layout_header)
        unused_columns = [
            f"“{name}”" for name in self.layout_header.columns if name not in used_columns
        ]
        if not unused_columns:
            return tuple(self.roles.notes)
        column_list = ", ".join(unused_columns[:_MAX_LISTED_COLUMNS])
        if len(unused_columns) > _MAX_LISTED_COLUMNS:
            column_list += " or the rest"
        note = (
            "A fit on a cluster keeps only the user, the action and the time, "
            f"and not {column_list}."
        )
        return (*self.roles.notes, note)


class SplitScan(NamedTuple):
    """One split's contribution to the `GlobalReadContext`."""

    daily_counts: DailyCounts | None = None  # None if the split has no rows of the log
    time_format: str | None = None
    owners: Owners = Owners()
    skipped_file: str | None = None  # the file's name, if it is not part of the log


class GlobalReadContext(NamedTuple):
    """The parsing decisions that depend on every split."""

    time_interpretation: TimeInterpretation
    owners: Owners
    skipped_files: list[str]


def sample_split(split: FileSplit, settings: ReadSettings) -> Table | None:
    table = read_split_if_table(split, settings)
    if table is None or not len(table):
        return None
    rows = np.setdiff1d(column_ops.sample_indices(len(table), _SAMPLED_ROWS), table.malformed)
    data = pa.table(
        [column_ops.take_rows(column, rows) for column in table.data.columns], table.columns
    )
    return replace(table, data=data, malformed=table.malformed[:0])


def infer_schema(
    splits: list[FileSplit], samples: list[Table | None], settings: ReadSettings
) -> InferredSchema:
    explicit_tables, directory_tables = (
        [
            table
            for split, table in zip(splits, samples, strict=True)
            if table and split.is_in_directory == is_in_directory
        ]
        for is_in_directory in (False, True)
    )
    log_tables = explicit_tables + (
        select_log_tables(directory_tables, explicit_tables) if directory_tables else []
    )
    if not log_tables:
        raise InputError("The log is empty: it has no rows of events.")
    sample = replace(concatenate_tables(log_tables), description=log_tables[0].description)
    layout_sample = with_layout(sample, settings.layout)
    roles = assign_roles(layout_sample, settings)
    time_format = settings.time_format or parse_times(layout_sample, roles, settings).time_format
    source_header, layout_header = (
        replace(table, data=table.data.schema.empty_table()) for table in (sample, layout_sample)
    )
    return InferredSchema(
        source_header,
        layout_header,
        roles,
        log_type_detection.detect_kind_from_columns(layout_sample, roles.action, settings),
        replace(
            settings,
            time_format=time_format,
            property_types=_infer_filter_types(layout_sample, settings),
        ),
    )


def _infer_filter_types(sample: Table, settings: ReadSettings) -> list[str]:
    """Return `settings.property_types`, with a type for each filtered column of `sample`."""
    types = list(settings.property_types)
    for name, _, _ in map(parse_filter, settings.where):
        typed = read_typed_column(sample.data, name, settings.declared_types)
        if typed.type != AMBIGUOUS and not typed.is_missing.all():
            types.append(f"{typed.name}={typed.type}")
    return types


def scan_split(split: FileSplit, schema: InferredSchema) -> SplitScan:
    table = read_split_if_table(split, schema.settings)
    if table is not None and not len(table):
        return SplitScan()
    if table is None or (
        split.is_in_directory and not select_log_tables([table], [schema.source_header])
    ):
        return SplitScan(skipped_file=split.path.name)
    table = schema.align_columns(table)
    parsed = parse_times(table, schema.roles, schema.settings)
    return SplitScan(
        count_rows_by_day(parsed), parsed.time_format, find_owners(table, schema.roles)
    )


def combine_scans(scans: list[SplitScan], schema: InferredSchema) -> GlobalReadContext:
    daily_counts, time_formats, owners, _ = map(
        list, zip(*(scan for scan in scans if scan.daily_counts), strict=True)
    )
    # A split infers its own time format only if the sample contained no time in that format.
    if len(set(time_formats) - {None}) > 1:
        raise InputError(
            "The parts of the log were not all read with the same time format. Give the format.",
            "time_format",
        )
    return GlobalReadContext(
        infer_time_interpretation(daily_counts, " + ".join(schema.roles.time), schema.settings),
        identity_resolution.merge_owners(owners),
        list(dict.fromkeys(scan.skipped_file for scan in scans if scan.skipped_file)),
    )
