"""Row accounting: every source row is either accepted or rejected for exactly one reason."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lshp_core.events import column_ops
from lshp_core.reading.table import Table
from lshp_core.runtime.errors import InputError, NeedsChoice
from lshp_core.runtime.jit import BoolArray, IntArray


class RejectionReason(IntEnum):
    USED = 0
    # Invalid source data
    MALFORMED_ROW = 1
    NO_TIME = 2
    UNREADABLE_TIME = 3
    PLACEHOLDER_DATE = 4
    NO_USER = 5
    NO_ACTION = 6
    # Not events in this kind of log
    PAGE_ASSET = 7
    NOT_A_COMPLETION = 8
    # Filters
    CRAWLER = 9
    FAILED_REQUEST = 10
    PING_OR_SCROLL = 11
    OUTSIDE_THE_DATE_RANGE = 12
    FILTERED_OUT = 13
    EXCLUDED_USER = 14
    EXCLUDED_ACTION = 15
    DUPLICATE = 16
    BELOW_THE_PAPER_FILTERS = 17
    IN_AN_EARLIER_EXPORT = 18
    # Expected in a valid export
    REPEATED_EVENT_ID = 19
    ANONYMOUS = 20

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ").replace("paper", "paper's")


# Valid exports often have rows without a user, whereas unparsable rows indicate wrong read options,
# so their threshold is lower.
_PARSE_FAILURES = (
    RejectionReason.MALFORMED_ROW,
    RejectionReason.UNREADABLE_TIME,
    RejectionReason.PLACEHOLDER_DATE,
)
_INVALID_ROW_REASONS = (
    *_PARSE_FAILURES,
    RejectionReason.NO_TIME,
    RejectionReason.NO_USER,
    RejectionReason.NO_ACTION,
)
MAX_UNPARSED_SHARE = 0.2
MAX_INVALID_SHARE = 0.4
_TOLERATED_ROW_COUNT = 3


class RejectionSummary(NamedTuple):
    """Totals of one `RejectedRows`, or of several partitions."""

    row_count: int
    dropped: dict[str, int]
    examples: dict[str, str]  # one example row per reason

    def format_reasons(self) -> str:
        return "; ".join(
            f"{reason}: {count:,}, such as {self.examples[reason][:100]!r}"
            for reason, count in self.dropped.items()
        )

    def raise_if_all_rejected(self) -> None:
        if sum(self.dropped.values()) == self.row_count:
            raise InputError(
                f"No events are left: every row was set aside ({self.format_reasons()})."
            )

    def raise_if_too_many_invalid(self) -> None:
        total = self.row_count
        invalid_count = sum(self.dropped.get(reason.label, 0) for reason in _INVALID_ROW_REASONS)
        if invalid_count <= _TOLERATED_ROW_COUNT or invalid_count == total:
            return
        unparsed_count = sum(self.dropped.get(reason.label, 0) for reason in _PARSE_FAILURES)
        if (
            unparsed_count > max(MAX_UNPARSED_SHARE * total, _TOLERATED_ROW_COUNT)
            or invalid_count > MAX_INVALID_SHARE * total
        ):
            raise NeedsChoice(
                f"{invalid_count:,} of the {total:,} rows ({invalid_count / total:.0%}) "
                f"would be set aside ({self.format_reasons()}). Check the columns and the "
                "time format. Go on without those rows?",
                "keep_going",
            )


class RejectedRows:
    """The `RejectionReason` of each row of `table`; 0 marks an accepted row."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.reasons = np.zeros(len(table), np.int8)

    def reject_rows(self, rows: BoolArray | IntArray, reason: RejectionReason) -> None:
        """Reject `rows`, a mask or indices. A row that is already rejected retains its reason."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        self.reasons[rows[self.reasons[rows] == 0]] = reason

    @property
    def accepted_indices(self) -> IntArray:
        rows = np.arange(len(self.reasons), dtype=np.int32)
        return rows[self.reasons == 0] if self.reasons.any() else rows

    @property
    def dropped(self) -> dict[str, int]:
        return self.count_dropped(slice(None))

    def count_dropped(self, rows: slice) -> dict[str, int]:
        """Count the rejected rows within the slice `rows`, by reason."""
        reasons = self.reasons[rows]
        counts = np.bincount(reasons[reasons > 0])
        return {
            RejectionReason(code).label: int(count) for code, count in enumerate(counts) if count
        }

    def to_frame(self, max_per_reason: int | None = None) -> pd.DataFrame:
        """Return the rejected source rows as text, at most `max_per_reason` for each reason."""
        rows = np.flatnonzero(self.reasons)
        if max_per_reason is not None:
            rows = rows[
                pd.Series(rows).groupby(self.reasons[rows]).cumcount().to_numpy() < max_per_reason
            ]
        data = self.table.data.drop_columns(list(self.table.derived))
        frame = pa.table(
            [
                column_ops.cast_to_string(column_ops.take_rows(column, rows))
                for column in data.columns
            ],
            data.column_names,
        ).to_pandas()
        labels = np.array([reason.label for reason in RejectionReason])
        frame.insert(0, "set aside because", labels[self.reasons[rows]], allow_duplicates=True)
        frame.insert(0, "data row", rows + 1, allow_duplicates=True)
        return pd.DataFrame(frame)

    def summarize_rejections(self) -> RejectionSummary:
        rows = (
            self.to_frame(max_per_reason=1).fillna("").to_numpy().tolist()
            if self.reasons.any()
            else []
        )
        return RejectionSummary(
            len(self.reasons), self.dropped, {row[1]: ", ".join(row[2:]) for row in rows}
        )
