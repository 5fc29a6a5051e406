"""A parsed time column, in nanoseconds since the Unix epoch."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events.column_ops import Column
from lshp_core.runtime.jit import BoolArray, IntArray

UNPARSED = np.iinfo(np.int64).min
# Times outside this range are clamped, and later rejected. Any difference of two times inside it
# fits in int64.
EARLIEST, LATEST = (int(np.datetime64(year, "ns").astype(np.int64)) for year in ("1900", "2190"))
DEFAULT_YEAR = 2000  # a leap year


class ParsedTimes(NamedTuple):
    times: IntArray  # UNPARSED where the cell is not a time
    description: str  # human-readable format
    zoned: BoolArray | bool = False  # rows known to be in UTC
    is_calendar: bool = True  # False for offsets from an unknown origin
    has_offsets: bool = False  # whether any row has a time zone other than UTC
    yearless: BoolArray | bool = False  # rows that have no year, parsed in DEFAULT_YEAR
    time_format: str | None = None  # the day/month order or the unit used, if one was needed
    example: tuple[int, str] | None = None  # index and source text of a parsed row
    remark: str = ""

    def broadcast_mask(self, mask: BoolArray | bool) -> BoolArray:
        return np.broadcast_to(mask, self.times.shape)


def to_nanoseconds(counts: Column, unit: int) -> IntArray:
    """Convert integer `counts` of `unit` nanoseconds to clamped times, and nulls to UNPARSED."""
    values = pc.fill_null(counts.cast(pa.int64()), UNPARSED).to_numpy()
    times = np.clip(values, EARLIEST // unit, LATEST // unit)
    times *= unit
    if counts.null_count:
        times[values == UNPARSED] = UNPARSED
    return np.asarray(times)
