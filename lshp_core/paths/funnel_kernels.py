"""Funnel kernels: the depth that each run of events reaches, and the attempt that reaches it.

An attempt is a sequence of events that match the funnel's steps in order, within the window. Its
depth is the number of steps that it completes.
"""

from typing import NamedTuple

import numpy as np

from lshp_core.runtime.jit import IntArray, inner_kernel, kernel, run_in_parallel, split_by_work
from lshp_core.runtime.numba_internals import prefetch

NEVER = np.iinfo(np.int64).max
# In events. Times are read too sparsely for the hardware prefetcher.
_PREFETCH_DISTANCE = 256


class EventRuns(NamedTuple):
    """Time-ordered event sequences, delimited by `offsets`. An attempt lies within one run."""

    offsets: IntArray
    codes: IntArray
    step_masks: IntArray  # (n_codes,): bitmask of the steps that each code matches
    times: IntArray


class FunnelRule(NamedTuple):
    n_steps: int
    window: int
    since: int  # `since` and `until` are inclusive bounds on an attempt's start time
    until: int
    ties_in_any_order: bool


def compute_depths(runs: EventRuns, rule: FunnelRule) -> tuple[IntArray, IntArray]:
    """Return each run's maximum depth and, if incomplete, its latest attempt's start time."""
    n_runs = len(runs.offsets) - 1
    depth = np.empty(n_runs, np.int8)
    latest_starts = np.empty(n_runs, np.int64)
    run_in_parallel(
        lambda chunk: _fill_depths(runs, rule, depth, latest_starts, chunk.start, chunk.stop),
        split_by_work(runs.offsets, max_ranges=8),
    )
    return depth, latest_starts


def find_best_attempts(
    runs: EventRuns, rule: FunnelRule, run_indices: IntArray, depth: IntArray
) -> tuple[IntArray, IntArray]:
    """Find the earliest attempt that reaches `depth[run]` for each run in `run_indices`.

    Return the step times (n_steps, n_selected) and each attempt's last event (n_selected,).
    """
    times = np.full((rule.n_steps, len(run_indices)), NEVER)
    last_events = np.empty(len(run_indices), np.int64)
    run_in_parallel(
        lambda chunk: _fill_best_attempts(
            runs, rule, run_indices, depth, times, last_events, chunk.start, chunk.stop
        ),
        split_by_work(np.arange(len(run_indices) + 1), 10_000, max_ranges=8),
    )
    return times, last_events


@kernel
def _fill_depths(
    runs: EventRuns,
    rule: FunnelRule,
    depth: IntArray,
    latest_starts: IntArray,
    first_run: int,
    stop_run: int,
) -> None:
    """Fill `depth` and `latest_starts`, both (n_runs,), from `first_run` to `stop_run`."""
    matching_events, start_times, scratch = _allocate_buffers(
        runs.offsets[first_run : stop_run + 1], rule.n_steps
    )
    for run in range(first_run, stop_run):
        run_depth = _compute_run_depth(runs, rule, run, matching_events, start_times, scratch)
        depth[run] = run_depth
        latest_starts[run] = start_times[1] if run_depth else 0


@kernel
def count_conversions_by_period(
    runs: EventRuns, rule: FunnelRule, users: IntArray, edges: IntArray
) -> IntArray:
    """Count users with an attempt that starts in each period, and with one that also completes.

    `users` has shape (n_runs,), `edges` (n_periods + 1,), and the result (2, n_periods).
    """
    matching_events, start_times, scratch = _allocate_buffers(runs.offsets, rule.n_steps)
    counts = np.zeros((2, len(edges) - 1), np.int64)
    latest_user = np.full((2, len(edges) - 1), -1)
    periods_per_ns = (len(edges) - 1) / (edges[-1] - edges[0])
    for run, user in enumerate(users):
        first_time, last_time = runs.times[runs.offsets[run]], runs.times[runs.offsets[run + 1] - 1]
        # Periods have nearly equal lengths, so start at or just before the run's first period.
        for period in range(
            max(int((first_time - edges[0]) * periods_per_ns - 0.5), 0), len(edges) - 1
        ):
            if edges[period] > last_time:
                break
            since, until = max(edges[period], rule.since), min(edges[period + 1] - 1, rule.until)
            period_rule = FunnelRule(
                rule.n_steps, rule.window, since, until, rule.ties_in_any_order
            )
            depth = _compute_run_depth(
                runs, period_rule, run, matching_events, start_times, scratch
            )
            for row, min_depth in enumerate((1, rule.n_steps)):
                if depth >= min_depth and latest_user[row, period] != user:
                    counts[row, period] += 1
                    latest_user[row, period] = user
    return counts


@kernel
def _allocate_buffers(offsets: IntArray, n_steps: int) -> tuple[IntArray, IntArray, IntArray]:
    """Allocate the `matching_events`, `start_times` and `scratch` of `_compute_run_depth`."""
    matching_events = np.empty(np.diff(offsets).max() + 1, np.uint64)
    return matching_events, np.empty(n_steps + 1, np.int64), np.empty((3, n_steps), np.int64)


@inner_kernel
def _compute_run_depth(
    runs: EventRuns,
    rule: FunnelRule,
    run: int,
    matching_events: IntArray,
    start_times: IntArray,
    scratch: IntArray,
) -> int:
    """Return the maximum depth of `run`, by dynamic programming over its events.

    Of the attempts that have completed k steps, only the latest to start needs tracking.
    `start_times[k]`, of shape (n_steps + 1,), holds its start time. Step matches are unpredictable,
    so the common path does not branch on them.
    """
    n_matching = _collect_matching_events(runs, rule, run, matching_events)
    index = 0
    for n_completed in range(len(start_times)):
        start_times[n_completed] = -NEVER
    while index < n_matching:
        event = last_tied = matching_events[np.uint64(index)]
        time = runs.times[event]
        index = index + 1
        while (
            rule.ties_in_any_order
            and index < n_matching
            and runs.times[matching_events[np.uint64(index)]] == time
        ):
            last_tied = matching_events[index]
            index = index + 1
        start_times[0] = time if (rule.since <= time) & (time <= rule.until) else -NEVER
        min_start = max(time, 1 - NEVER + rule.window) - rule.window
        if last_tied == event:
            _advance_attempts(start_times, runs.step_masks[np.uint32(runs.codes[event])], min_start)
        else:
            _advance_attempts_tied(
                start_times,
                runs,
                int(np.int64(event)),
                int(np.int64(last_tied)) + 1,
                min_start,
                scratch,
            )
    depth = 0
    for n_completed in range(1, len(start_times)):
        depth += start_times[n_completed] > -NEVER
    return depth


@inner_kernel
def _collect_matching_events(
    runs: EventRuns, rule: FunnelRule, run: int, matching_events: IntArray
) -> int:
    """Write the run's events that match any step to `matching_events`, and return their count."""
    first = runs.offsets[run]
    stop = runs.offsets[run + 1]
    n_matching = 0
    if rule.since > -NEVER and (
        runs.times[stop - 1] < rule.since or runs.times[first] > rule.until
    ):
        return 0
    for event in range(np.uint64(first), np.uint64(stop)):
        matching_events[np.uint64(n_matching)] = event
        prefetch(runs.times, event + np.uint64(_PREFETCH_DISTANCE))
        n_matching += runs.step_masks[np.uint32(runs.codes[event])] != 0
    return n_matching


@inner_kernel
def _advance_attempts(start_times: IntArray, step_mask: int, min_start: int) -> None:
    """Update `start_times` for one event, which advances each attempt by at most one step."""
    start = start_times[0]
    for n_completed in range(1, len(start_times)):
        advances = (step_mask >> n_completed - 1) & (start >= min_start)
        previous_start = start_times[n_completed]
        start_times[n_completed] = start if advances else previous_start
        start = previous_start


@inner_kernel
def _advance_attempts_tied(
    start_times: IntArray, runs: EventRuns, event: int, end: int, min_start: int, scratch: IntArray
) -> None:
    """Update `start_times` for tied events, deepest attempt first so that none advances twice."""
    n_steps = len(start_times) - 1
    for n_completed in range(n_steps - 1, -1, -1):
        if start_times[n_completed] >= min_start:
            for step in range(
                _count_matched_steps(runs, event, end, n_completed, n_steps, scratch)
            ):
                start_times[n_completed + 1 + step] = start_times[n_completed]


@kernel
def _fill_best_attempts(
    runs: EventRuns,
    rule: FunnelRule,
    run_indices: IntArray,
    depth: IntArray,
    times: IntArray,
    last_events: IntArray,
    first_index: int,
    stop_index: int,
) -> None:
    """Fill `times` (n_steps, n_selected) and `last_events` (n_selected,) by greedy matching."""
    scratch = np.empty((3, rule.n_steps), np.int64)
    for index in range(first_index, stop_index):
        run = run_indices[index]
        restart_event = runs.offsets[run]
        stop = runs.offsets[run + 1]
        target_depth = int(depth[run])
        min_start = rule.since
        while True:
            event = restart_event
            n_completed = 0
            time = 0
            while n_completed < target_depth:
                event, end = _find_next_match(runs, rule, event, stop, 1 << n_completed)
                time = runs.times[event]
                if n_completed or time >= min_start:
                    n_matched = _count_matched_steps(
                        runs, event, end, n_completed, target_depth, scratch
                    )
                    restart_event = restart_event if n_completed else end
                    for step in range(n_completed, n_completed + n_matched):
                        times[step, index] = time
                    n_completed += n_matched
                event = end
            if time - times[0, index] <= rule.window:
                last_events[index] = event - 1
                break
            # A later start cannot end earlier, so it must be within the window of this end time.
            min_start = time - rule.window


@inner_kernel
def _find_next_match(
    runs: EventRuns, rule: FunnelRule, first: int, stop: int, step_mask: int
) -> tuple[int, int]:
    """Return the index range of the next event that matches `step_mask`, including its ties."""
    event = first
    while event < stop and not runs.step_masks[np.uint32(runs.codes[np.uint64(event)])] & step_mask:
        event += 1
    end = event + 1
    if rule.ties_in_any_order and event < stop:
        time = runs.times[np.uint64(event)]
        while end < stop and runs.times[np.uint64(end)] == time:
            end += 1
        while event > first and runs.times[np.uint64(event - 1)] == time:
            event -= 1
    return event, end


@inner_kernel
def _count_matched_steps(
    runs: EventRuns, event: int, end: int, n_completed: int, n_steps: int, scratch: IntArray
) -> int:
    """Count the consecutive further steps that can be matched to distinct tied events."""
    step = n_completed
    while step < n_steps and _find_augmenting_path(runs, event, end, n_completed, step, scratch):
        step += 1
    return step - n_completed


@inner_kernel
def _find_augmenting_path(
    runs: EventRuns, first: int, end: int, first_step: int, new_step: int, scratch: IntArray
) -> bool:
    """Match `new_step` to an event, reassigning earlier steps to other events if necessary.

    This is the breadth-first search for an augmenting path in a bipartite matching. `scratch` has
    shape (3, n_steps), and its first row keeps the matching between calls.
    """
    matched_events = scratch[0]
    parent_steps = scratch[1]
    queue = scratch[2]
    queue[0] = new_step
    tail = 1
    visited_mask = 1 << new_step
    head = 0
    while head < tail:
        step = queue[head]
        head = head + 1
        for event in range(first, end):
            if not runs.step_masks[runs.codes[event]] >> step & 1:
                continue
            matched_step = first_step
            while matched_step < new_step and matched_events[matched_step] != event:
                matched_step += 1
            if matched_step == new_step:  # the event is unmatched, so augment along the path
                free_event = event
                while step != new_step:
                    matched_events[step], free_event = free_event, matched_events[step]
                    step = parent_steps[step]
                matched_events[new_step] = free_event
                return True
            if not visited_mask >> matched_step & 1:
                parent_steps[matched_step] = step
                queue[tail] = matched_step
                visited_mask = visited_mask | 1 << matched_step
                tail = tail + 1
    return False
