"""The sparse design matrix of the likelihood: per event, the decayed counts of its causes."""

from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes import decay_state
from lshp_core.hawkes.decay_state import (
    DecayState,
    advance_time,
    close_session,
    get_habit_count,
    record_event,
    start_user,
)
from lshp_core.hawkes.event_arrays import EventArrays, build_event_arrays, find_tie_end
from lshp_core.hawkes.settings import FitSettings, Hyperparameters
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import (
    BoolArray,
    FloatArray,
    IntArray,
    kernel,
    run_in_parallel,
    split_by_work,
)
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.runtime.resource_limits import check_memory

MAX_ENTRIES = 500_000_000
_ENTRY_BYTES = 12
_DENSITY_HINT = (
    "Shorten the session gap, exclude users who look like bots, or fold rare actions into one."
)


class RowLayout(NamedTuple):
    """The mapping from events to rows. Rows are grouped by target, which is the event's action."""

    target_offsets: IntArray
    row_of_event: IntArray  # shape (n_events,); -1 for an event without a row

    def get_row_events(self) -> IntArray:
        return _invert_row_index(self.row_of_event, int(self.target_offsets[-1]))


class DesignMatrix(NamedTuple):
    target_offsets: IntArray  # the rows of target v are target_offsets[v] to target_offsets[v + 1]
    entry_offsets: IntArray  # the entries of row i are entry_offsets[i] to entry_offsets[i + 1]
    sources: IntArray  # per entry: an earlier action of the session
    counts: FloatArray  # per entry: that action's decayed count
    habits: FloatArray  # per row: the decayed count of the target in earlier sessions

    def get_entry_rows(self) -> IntArray:
        sizes = np.diff(self.entry_offsets).astype(np.int64)
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def build_row_layout(event_arrays: EventArrays, event_mask: BoolArray) -> RowLayout:
    """Assign a row to each event in `event_mask`."""
    layout = RowLayout(
        np.zeros(event_arrays.n_actions + 1, np.int64), np.empty(len(event_mask), np.int32)
    )
    _assign_rows(event_arrays, event_mask, layout)
    return layout


def compute_entry_offsets(event_arrays: EventArrays, layout: RowLayout, beta_m: float) -> IntArray:
    offsets = np.zeros(layout.target_offsets[-1] + 1, np.uint64)
    horizon = decay_state.compute_horizon(beta_m)
    run_in_parallel(
        lambda users: _count_entries(
            event_arrays, layout, horizon, offsets, users.start, users.stop
        ),
        split_by_work(event_arrays.user_offsets),
    )
    return np.cumsum(offsets, out=offsets)


def build_design_matrix(
    event_arrays: EventArrays,
    layout: RowLayout,
    beta_m: float,
    beta_s: float | None,
    progress: Progress = ignore_progress,
) -> DesignMatrix:
    """Build the rows of `layout`. `beta_s` is None for a model without habit."""
    offsets = compute_entry_offsets(event_arrays, layout, beta_m)
    n_rows = len(offsets) - 1
    n_entries = int(offsets[-1])
    pairs = f"{n_entries:,} pairs of an event and an earlier action"
    if n_entries > MAX_ENTRIES:
        raise InputError(
            f"The sessions are too dense to fit: they hold {pairs}, and the limit is "
            f"{MAX_ENTRIES:,}. {_DENSITY_HINT}"
        )
    # Each target's entries are copied while it is solved.
    max_target_entries = int(np.diff(offsets[layout.target_offsets]).max())
    check_memory(_ENTRY_BYTES * (n_entries + max_target_entries), f"Fitting {pairs}", _DENSITY_HINT)
    rows = DesignMatrix(
        layout.target_offsets,
        offsets,
        np.empty(n_entries, np.uint32),
        np.empty(n_entries),
        np.zeros(n_rows),
    )

    def fill_user_range(users: range) -> None:
        state = decay_state.create_decay_state(event_arrays.n_actions, beta_m, beta_s or 0.0)
        _fill_rows(event_arrays, layout, state, rows, users.start, users.stop)

    run_in_parallel(
        fill_user_range,
        split_by_work(event_arrays.user_offsets),
        progress,
        "Tracing what preceded each event",
    )
    return rows


def build_log_design_matrix(
    log: EventLog,
    settings: FitSettings,
    hyper: Hyperparameters,
    event_mask: BoolArray | None = None,
) -> tuple[DesignMatrix, RowLayout]:
    """Build the design matrix and layout for the events in `event_mask`, by default all."""
    event_arrays = build_event_arrays(log, settings)
    layout = build_row_layout(
        event_arrays, np.ones(len(log), np.bool_) if event_mask is None else event_mask
    )
    beta_s = hyper.beta_s if settings.habit else None
    return build_design_matrix(event_arrays, layout, hyper.beta_m, beta_s), layout


def split_targets(rows: DesignMatrix, targets: range | None = None) -> list[range]:
    """Split `targets`, by default all, into ranges of about equal work."""
    first = targets.start if targets else 0
    offsets = rows.target_offsets[first : targets.stop + 1 if targets else None]
    work = rows.entry_offsets[offsets].astype(np.int64) + offsets
    return [range(first + part.start, first + part.stop) for part in split_by_work(work - work[0])]


@kernel
def _invert_row_index(row_of_event: IntArray, n_rows: int) -> IntArray:
    events = np.empty(n_rows, np.int32)
    for event, row in enumerate(row_of_event):
        if row >= 0:
            events[row] = event
    return events


@kernel
def _assign_rows(event_arrays: EventArrays, event_mask: BoolArray, layout: RowLayout) -> None:
    """Fill `layout` by a counting sort of the events in `event_mask` on their action."""
    offsets, row_of_event = layout
    for event, action in enumerate(event_arrays.actions):
        row_of_event[event] = offsets[action + 1] if event_mask[event] else -1
        offsets[action + 1] += event_mask[event]
    for action in range(event_arrays.n_actions):
        offsets[action + 1] += offsets[action]
    for event, action in enumerate(event_arrays.actions):
        if row_of_event[event] >= 0:
            row_of_event[event] += offsets[action]


@kernel
def _count_entries(
    event_arrays: EventArrays,
    layout: RowLayout,
    horizon: int,
    sizes: IntArray,
    first_user: int,
    stop_user: int,
) -> None:
    """Write the entry count of row i to `sizes[i + 1]`; `sizes` has shape (n_rows + 1,).

    A sliding window counts the distinct actions, in time linear in the events at any row density.
    """
    window_counts = np.zeros(event_arrays.n_actions, np.int64)
    actions, times = event_arrays.actions, event_arrays.times
    oldest = event = event_arrays.user_offsets[first_user]
    n_distinct = 0
    for user in range(first_user, stop_user):
        user_stop = event_arrays.user_offsets[user + 1]
        while event < user_stop:
            while oldest < event and (
                event_arrays.opens_session[event] or times[event] - times[oldest] > horizon
            ):
                window_counts[actions[oldest]] -= 1
                n_distinct -= window_counts[actions[oldest]] == 0
                oldest += 1
            stop = find_tie_end(event_arrays, event, user_stop)
            size = n_distinct
            for tied in range(event, stop):
                if layout.row_of_event[tied] >= 0:
                    sizes[layout.row_of_event[tied] + 1] = size
                n_distinct += window_counts[actions[tied]] == 0
                window_counts[actions[tied]] += 1
            event = stop


@kernel
def _fill_rows(
    event_arrays: EventArrays,
    layout: RowLayout,
    state: DecayState,
    rows: DesignMatrix,
    first_user: int,
    stop_user: int,
) -> None:
    for user in range(first_user, stop_user):
        start_user(state)
        event, user_stop = event_arrays.user_offsets[user], event_arrays.user_offsets[user + 1]
        while event < user_stop:
            if event_arrays.opens_session[event]:
                close_session(state)
            advance_time(state, event_arrays.times[event])
            stop = find_tie_end(event_arrays, event, user_stop)
            for tied in range(event, stop):
                row = layout.row_of_event[tied]
                if row < 0:
                    continue
                if state.long_rate > 0:
                    rows.habits[row] = get_habit_count(state, event_arrays.actions[tied])
                first = np.int64(rows.entry_offsets[row])
                for index in range(state.cursor[0].n_recent):
                    source = state.recent_actions[index]
                    rows.sources[first + index] = source
                    rows.counts[first + index] = state.traces[source].recent
            for tied in range(event, stop):
                record_event(state, event_arrays.actions[tied])
            event = stop
