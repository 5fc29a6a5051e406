"""Batching for recurrent networks: user sequences are concatenated into parallel lanes."""

import heapq
from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.text.durations import MINUTE

LANES = 32
STEPS = 16
_MAX_SEQUENCE_LENGTH = 8192


class Steps(NamedTuple):
    """Network inputs and targets, of shape (n_events,) or, for one chunk, (STEPS, LANES)."""

    action: IntArray  # n_actions for an unknown action
    gap: FloatArray  # since the previous event, transformed by `to_log_scale`
    opens_user: BoolArray
    opens_session: BoolArray
    target: IntArray  # the next action, or -1 if there is no training target
    wait: FloatArray  # until the next event, or the log's end
    is_timed: BoolArray


def to_log_scale(delays: FloatArray | IntArray) -> FloatArray:
    """Transform delays to a log scale, since one exponential cannot fit seconds and months."""
    return np.log1p(delays / (MINUTE / 6)) / 4


def split_sequences(log: EventLog) -> IntArray:
    """Return the offsets of user sequences, splitting very long ones to balance the lanes."""
    index_in_user = np.arange(len(log)) - log.user_offsets[log.user_codes]
    return np.append(np.flatnonzero(index_in_user % _MAX_SEQUENCE_LENGTH == 0), len(log))


def build_steps(
    log: EventLog, n_actions: int, target_mask: BoolArray, rng: np.random.Generator
) -> Steps:
    """Build the steps. Each target is a random `target_mask` event at the user's next timestamp."""
    timestamp_starts = np.flatnonzero(log.gaps != 0)
    sampled_events = timestamp_starts + rng.integers(np.diff(timestamp_starts, append=len(log)))
    is_target = target_mask[timestamp_starts] & ~log.opens_user[timestamp_starts]
    target = np.full(len(log), -1, np.int32)
    wait = np.zeros(len(log), np.float32)
    next_actions = log.action_codes[sampled_events[is_target]]
    target[timestamp_starts[is_target] - 1] = np.where(next_actions < n_actions, next_actions, -1)
    wait[timestamp_starts[is_target] - 1] = to_log_scale(log.gaps[timestamp_starts[is_target]])
    last_events = log.user_offsets[1:] - 1
    wait[last_events] = to_log_scale(log.end - log.times[last_events])
    gap = to_log_scale(np.maximum(log.gaps, 0)).astype(np.float32)
    is_timed = (target >= 0) | np.roll(log.opens_user, -1)
    resets = np.zeros(len(log), np.bool_)
    resets[split_sequences(log)[:-1]] = True
    return Steps(
        np.minimum(log.action_codes, n_actions),
        gap,
        resets,
        log.opens_session | resets,
        target,
        wait,
        is_timed,
    )


def build_batch_grid(
    log: EventLog, rng: np.random.Generator | None = None, max_events: float = np.inf
) -> IntArray:
    """Return the event index at each [chunk, step, lane], or -1 for padding.

    Each sequence is appended to the shortest lane. With `rng` their order is random. Sequences are
    added until `max_events` is reached.
    """
    offsets = split_sequences(log)
    order = rng.permutation(len(offsets) - 1) if rng else np.arange(len(offsets) - 1)
    sizes = np.diff(offsets)[order]
    starts = np.cumsum(sizes) - sizes
    order, sizes, starts = (array[starts < max_events] for array in (order, sizes, starts))
    lanes = [(0, lane) for lane in range(LANES)]
    grid_starts = []
    for size in sizes.tolist():
        length, lane = lanes[0]
        grid_starts.append(length * LANES + lane)
        heapq.heapreplace(lanes, (length + size, lane))
    step = np.arange(sizes.sum()) - np.repeat(starts, sizes)
    grid = np.full(-(-max(lanes)[0] // STEPS) * STEPS * LANES, -1)
    grid[np.repeat(grid_starts, sizes) + step * LANES] = np.repeat(offsets[order], sizes) + step
    return grid.reshape(-1, STEPS, LANES)


def gather_chunk(steps: Steps, events: IntArray) -> Steps:
    chunk = Steps._make(field[events] for field in steps)
    return chunk._replace(
        target=np.where(events >= 0, chunk.target, -1), is_timed=chunk.is_timed & (events >= 0)
    )
