"""Count an event once, although its source holds several rows with the event's id."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lshp_core.events import column_ops
from lshp_core.events.interning import intern_strings
from lshp_core.reading.rows.rejected_rows import RejectedRows, RejectionReason
from lshp_core.runtime.jit import IntArray


def reject_retries(
    rejected_rows: RejectedRows, id_column: str, users: IntArray, actions: IntArray, times: IntArray
) -> None:
    """Of accepted rows with equal id, user and action, reject all but the earliest.

    Among equally early rows the one with most values stays, since a warehouse may hold an event
    both in a table of all events and, with its properties, in a table of its own.
    """
    data = rejected_rows.table.data
    codes, ids = intern_strings(column_ops.cast_to_large_string(data[id_column]).fill_null(""))
    is_null = np.asarray(pc.is_in(ids, pa.array(column_ops.NULL_LITERALS, ids.type)))
    is_repeated = (np.bincount(codes, minlength=len(ids)) > 1) & ~is_null
    rows = np.flatnonzero(is_repeated[codes] & (rejected_rows.reasons == 0))
    if not len(rows):
        return
    empty_counts = np.zeros(len(rows), np.int32)
    for column in data.columns:
        text = column_ops.cast_to_string(column_ops.take_rows(column, rows))
        empty_counts += pc.equal(text, "").fill_null(True).to_numpy()
    rows = rows[np.lexsort((empty_counts, times[rows]))]
    events = pd.DataFrame({"id": codes[rows], "user": users[rows], "action": actions[rows]})
    rejected_rows.reject_rows(rows[events.duplicated()], RejectionReason.REPEATED_EVENT_ID)
