"""Build an `EventLog` from the accepted rows: sort, clean and sessionize them."""

import numpy as np
import pandas as pd

from lshp_core.events import cleaning, column_ops, sessionization
from lshp_core.events.column_ops import EncodedColumn
from lshp_core.events.event_log import EventLog
from lshp_core.events.sessionization import SortedEvents
from lshp_core.numerics.index_ops import count_codes, gather_values
from lshp_core.reading.columns.role_assignment import Roles
from lshp_core.reading.rows.rejected_rows import RejectedRows, RejectionReason
from lshp_core.reading.rows.retries import reject_retries
from lshp_core.reading.rows.tie_order import order_ties
from lshp_core.reading.settings import DEFAULT_GAP, MAX_ACTIONS, ReadSettings
from lshp_core.reading.times.timestamps import Times, parse_time_setting
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import IntArray
from lshp_core.text.durations import DAY, HOUR, format_duration, parse_duration

# With fewer distinct times than this, all may be multiples of an hour by coincidence.
MIN_HOURLY_TIMES = 12


def build_log(
    rejected_rows: RejectedRows,
    roles: Roles,
    users: EncodedColumn,
    actions: EncodedColumn,
    times: Times,
    settings: ReadSettings,
    tick: int | None = None,
) -> tuple[EventLog, list[str]]:
    """Return the log, with no `origin` set, and notes on its time resolution.

    If the rows are one partition, pass the full log's time resolution as `tick`.
    """
    data = rejected_rows.table.data

    def sort_accepted_rows(tie_break: IntArray) -> SortedEvents:
        rows = rejected_rows.accepted_indices
        if not len(rows):
            rejected_rows.summarize_rejections().raise_if_all_rejected()
        return sessionization.sort_events(
            rows, users.codes, times.values, tie_break, len(users.names)
        )

    def apply_filter(
        before: SortedEvents, after: SortedEvents, reason: RejectionReason
    ) -> SortedEvents:
        is_removed = np.zeros(len(rejected_rows.reasons), np.bool_)
        is_removed[before.rows], is_removed[after.rows] = True, False
        rejected_rows.reject_rows(is_removed, reason)
        return after if len(after.rows) else sort_accepted_rows(actions.codes)

    if roles.event_id:
        # A retry shows the clock's resolution too, and a cluster infers that before it finds any.
        tick = tick or sessionization.infer_time_resolution(
            times.values[rejected_rows.accepted_indices]
        )
        reject_retries(rejected_rows, roles.event_id, users.codes, actions.codes, times.values)
    if settings.fold_rare:
        actions = cleaning.fold_rare_actions(
            actions, rejected_rows.accepted_indices, settings.fold_rare
        )
    # Break ties by action, so that the result is independent of row order.
    events = sort_accepted_rows(actions.codes)
    if settings.drop_duplicates:
        events = apply_filter(
            events, cleaning.drop_duplicate_events(events, actions.codes), RejectionReason.DUPLICATE
        )
    tick = tick or sessionization.infer_time_resolution(events.times)
    gap, notes = resolve_session_gap(events.times, tick, settings)
    sessions = column_ops.encode_column(data[roles.session]).codes + 1 if roles.session else None
    if settings.paper_filters:
        filtered = cleaning.apply_paper_filter(events, actions.codes, gap, sessions)
        events = apply_filter(events, filtered, RejectionReason.BELOW_THE_PAPER_FILTERS)

    # Sessionize on the logged times, before tied times are interpolated.
    opens_session = sessionization.mark_session_starts(events, gap, sessions)
    if roles.orders_ties:
        events = order_ties(events, [data[name] for name in roles.order], min(tick, gap))

    codes = gather_values(actions.codes, events.rows)
    is_used = count_codes(codes, len(actions.names)) > 0
    if is_used.sum() > MAX_ACTIONS:
        raise InputError(
            f"The log holds {is_used.sum():,} different actions, and the limit is {MAX_ACTIONS:,}. "
            "Choose another column, strip the ids from URLs, or fold rare actions into one.",
            "action",
            "clean_urls",
            "fold_rare",
        )
    has_events = np.diff(events.user_offsets) > 0
    log = EventLog(
        users=users.names[has_events],
        actions=actions.names[is_used],
        user_offsets=np.append(0, events.user_offsets[1:][has_events]),
        action_codes=codes if is_used.all() else (np.cumsum(is_used, dtype=np.int32) - 1)[codes],
        times=events.times,
        opens_session=opens_session,
        session_gap=gap,
        end=_resolve_end_time(int(events.times.max()), times.zone, settings),
        tick=tick,
        rows=events.rows,
        zone=times.zone,
        ties_spread=roles.orders_ties,
    )
    return log, notes


def resolve_session_gap(
    times: IntArray, tick: int, settings: ReadSettings
) -> tuple[int, list[str]]:
    """Return the session gap in nanoseconds, and notes if `tick` is too coarse for it.

    The default gap is widened to `tick`, the time resolution. An explicit gap is unchanged.
    """
    gap = parse_duration(settings.session_gap or DEFAULT_GAP, "session gap")
    if tick <= gap or tick < HOUR or (tick == HOUR and len(pd.unique(times)) < MIN_HOURLY_TIMES):
        return gap, []
    unit = "day" if tick == DAY else "hour"
    note = (
        f"The times are only exact to the {unit}, too coarse for a "
        f"pause that ends a session, {format_duration(gap)}. "
    )
    if settings.session_gap is not None:
        return gap, [
            note + f"Each {unit} is a session of its own; a gap of one {unit} would link them."
        ]
    return tick, [
        note + f"The gap is one {unit} instead, so a session is a run of consecutive {unit}s."
    ]


def _resolve_end_time(last_event_time: int, zone: str | None, settings: ReadSettings) -> int:
    end = (
        last_event_time
        if settings.end is None
        else parse_time_setting(settings.end, zone, "end", inclusive=True)
    )
    if end < last_event_time:
        raise InputError(
            f"end is {settings.end}, but the log has later events. Use until to exclude them."
        )
    return end
