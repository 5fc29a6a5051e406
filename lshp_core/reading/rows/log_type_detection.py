"""Detect a log's `kind`, and reject the rows that are not events in that kind of log."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from lshp_core.events import column_ops
from lshp_core.events.column_ops import EncodedColumn
from lshp_core.events.event_log import EventLog
from lshp_core.events.log_types import BASKETS, CASES, EVENTS, WEB
from lshp_core.reading.columns.column_aliases import find_filled_column
from lshp_core.reading.columns.layouts import LAYOUTS
from lshp_core.reading.formats.xes_html import XES
from lshp_core.reading.rows.rejected_rows import RejectedRows, RejectionReason
from lshp_core.reading.settings import ReadSettings
from lshp_core.reading.table import Table
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray
from lshp_core.text.durations import HOUR

_URL = r"(?:[A-Z]+ )?(?:/|https?://)"
_ASSET = (
    rf"(?i){_URL}[^?#]*\.(?:css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|bmp|xbm|woff2?|[ot]tf|eot)"
    r"(?:[?# ]|$)"
)
_LIFECYCLE_COLUMNS = (
    "lifecycle:transition event_lifecycle:transition lifecycle lifecycle_id registration_type"
)
_RESOURCE_COLUMNS = "org:resource event_org:resource resource resource_id org:group org:role"
_ORDER_COLUMNS = (
    "invoice invoiceno invoiceid order orderid orderno basket basketid receipt receiptid "
    "transactionid"
)
_MIN_MAJORITY_SHARE = 0.7
_SAMPLE_EVENTS = 200_000


def detect_kind_from_columns(
    table: Table, action: tuple[str, ...], settings: ReadSettings
) -> str | None:
    """Return the kind implied by `settings` or the columns, or None if it needs sorted events."""
    if settings.kind:
        return settings.kind
    layout_kind = LAYOUTS[table.layout].kind if table.layout else None
    if layout_kind == CASES:
        # Any log may use these column names, so require further evidence of a process.
        has_process_columns = (
            find_filled_column(table.data, f"{_LIFECYCLE_COLUMNS} {_RESOURCE_COLUMNS}") is not None
        )
        is_by_case = settings.user in (None, *table.suggested["user"])
        return CASES if is_by_case and (has_process_columns or table.description == XES) else None
    names = column_ops.sample_values(table.data[action[-1]]) if action else []
    has_urls = sum(bool(re.match(_URL, name)) for name in names) > len(names) / 2
    is_layout_action = action == table.suggested.get(
        "action"
    )  # xAPI object ids are URLs, but not pages.
    return WEB if layout_kind == WEB or (has_urls and not is_layout_action) else None


def detect_kind_from_events(log: EventLog, table: Table, settings: ReadSettings) -> str:
    """Return CASES, BASKETS or EVENTS, judging by the events of the log's first users."""
    sample = log.select_users(np.arange(np.searchsorted(log.user_offsets[:-1], _SAMPLE_EVENTS)))
    if table.layout and LAYOUTS[table.layout].kind == CASES and settings.user is None:
        first_action_counts = np.bincount(sample.action_codes[sample.user_offsets[:-1]])
        if first_action_counts.max() >= _MIN_MAJORITY_SHARE * len(sample.users):
            return CASES
    is_tied = (sample.gaps == 0) & (np.diff(sample.action_codes, prepend=-1) != 0)
    if is_tied.mean() < 0.5:
        return EVENTS
    # At a coarse time resolution every log consists mostly of ties.
    first, last = sample.session_offsets[:-1], sample.session_offsets[1:] - 1
    is_instantaneous = (sample.times[first] == sample.times[last])[last > first]
    has_instantaneous_sessions = is_instantaneous.mean() >= _MIN_MAJORITY_SHARE
    has_orders = find_filled_column(table.data, _ORDER_COLUMNS) is not None
    return BASKETS if has_orders or (has_instantaneous_sessions and log.tick < HOUR) else EVENTS


def apply_kind(log: EventLog, kind: str, settings: ReadSettings, span: int) -> EventLog:
    """Return `log` with `kind` set. A case is one session, unless `settings` define sessions.

    `span` is the duration of the full log in nanoseconds, even if `log` is one partition.
    """
    if kind == BASKETS and log.ties_spread:
        raise InputError(
            "The items of a basket have no order, so baskets take no row order.", "ties"
        )
    if kind == CASES and settings.session_gap is None and settings.session is None:
        gap = max(span, log.session_gap)
        return replace(log, kind=kind, opens_session=log.opens_user, session_gap=gap)
    return replace(log, kind=kind)


def reject_rows_by_kind(
    rejected_rows: RejectedRows, kind: str | None, actions: EncodedColumn
) -> None:
    table = rejected_rows.table
    # A tracker records only pages, even one that is named like a script.
    is_from_tracker = bool(table.layout and LAYOUTS[table.layout].page_views)
    if kind == WEB and not is_from_tracker:
        rejected_rows.reject_rows(
            actions.to_row_mask(actions.names.str.match(_ASSET)), RejectionReason.PAGE_ASSET
        )
    if (
        kind == CASES
        and (lifecycle := find_filled_column(table.data, _LIFECYCLE_COLUMNS)) is not None
    ):
        rejected_rows.reject_rows(
            _is_incomplete_transition(column_ops.encode_column(lifecycle), actions),
            RejectionReason.NOT_A_COMPLETION,
        )


def describe_kind(log: EventLog) -> str:
    """Describe how the log's kind affected its reading, or return "" if it did not."""
    dropped = log.origin.dropped if log.origin else {}
    asset_count, incomplete_count = (
        dropped.get(reason.label)
        for reason in (RejectionReason.PAGE_ASSET, RejectionReason.NOT_A_COMPLETION)
    )
    if log.kind == WEB and asset_count:
        return (
            f"Read as a web log, so {asset_count:,} requests for images, scripts, styles and fonts "
            "are set aside."
        )
    if log.kind == CASES:
        description = "Read as the cases of a process: each case is one user"
        description += " and one session." if log.n_sessions == len(log.users) else "."
        if incomplete_count:
            description += (
                " An activity counts when it is complete, so "
                f"{incomplete_count:,} other rows are set aside."
            )
        return description
    if log.kind == BASKETS:
        return (
            "Read as baskets: a user's rows with one timestamp are one basket, and have no order."
        )
    return ""


def _is_incomplete_transition(transitions: EncodedColumn, actions: EncodedColumn) -> BoolArray:
    """Flag transitions other than "complete", for activities that also have "complete" rows."""
    is_complete = transitions.to_row_mask(transitions.names.str.lower() == "complete")
    has_completion = pd.RangeIndex(len(actions.names)).isin(actions.codes[is_complete])
    return actions.to_row_mask(has_completion) & (transitions.codes >= 0) & ~is_complete
