"""Provenance of a log: its source and the settings that it was read with."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd
import pyarrow as pa

from lshp_core.reading.columns.role_assignment import Roles
from lshp_core.reading.rows.deduplication import ExportRows
from lshp_core.reading.rows.rejected_rows import RejectedRows
from lshp_core.reading.settings import ReadSettings

NOT_IN_THE_SAMPLE = "not in the sample of users"
NOT_IN_THE_SEGMENT = "not in the segment"


@dataclass(frozen=True, eq=False)
class Origin:
    settings: ReadSettings
    roles: Roles
    description: str  # human-readable source format
    layout: str | None  # key in LAYOUTS, if a layout was detected
    time_reading: str
    rows_read: int
    dropped: dict[str, int]
    notes: tuple[str, ...]
    naming_notes: tuple[str, ...]  # notes that quote file names or values, which may identify users
    joins: tuple[str, ...]  # one note per joined lookup file
    rejected_rows: RejectedRows | None  # holds the source rows, so a saved analysis omits it
    all_actions: pd.Index  # action names before exclusion, merging and folding
    properties: pa.Table  # columns without a role, indexed by `EventLog.rows`
    # Labels from lookup files, indexed by user and by action.
    user_labels: pd.DataFrame | None
    action_labels: pd.DataFrame | None
    sample_note: str = ""
    exports: tuple[ExportRows, ...] = ()  # row counts of the exports appended in this read

    @property
    def is_sample(self) -> bool:
        return NOT_IN_THE_SAMPLE in self.dropped

    @property
    def rejected_counts(self) -> dict[str, int]:
        """Rejected row counts by reason, excluding rows omitted by a sample or a segment."""
        selection_reasons = NOT_IN_THE_SAMPLE, NOT_IN_THE_SEGMENT
        return {
            reason: count
            for reason, count in self.dropped.items()
            if reason not in selection_reasons
        }

    def with_sample(
        self, user_count: int, total_user_count: int, excluded_event_count: int
    ) -> Self:
        note = (
            f"What is kept of the log is a random {user_count:,} of its {total_user_count:,} "
            "users. Whatever is about single users, or is computed anew, comes from them."
        )
        return replace(
            self,
            dropped=self.dropped | {NOT_IN_THE_SAMPLE: excluded_event_count},
            sample_note=note,
        )

    def with_segment(self, excluded_event_count: int) -> Self:
        return replace(self, dropped=self.dropped | {NOT_IN_THE_SEGMENT: excluded_event_count})
