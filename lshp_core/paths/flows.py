"""Session flows: the actions at each step before and after an anchor."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import IntArray, inner_kernel, kernel, run_in_parallel, split_by_work
from lshp_core.runtime.partitioned import Partitioned

START, EXIT, OTHER = "(start)", "(exit)", "(other)"
_START_ANCHOR = -1
_EXIT_ANCHOR = -2
_ANY_CODE = -1


class Flow(NamedTuple):
    """Session counts by step. Step 0 is the anchor, and all steps have the same total."""

    steps: pd.DataFrame  # step, action, visits, share
    transitions: pd.DataFrame  # step, source, target, visits: from that step to the next


class _SessionArrays(NamedTuple):
    offsets: IntArray
    actions: IntArray
    n_actions: int  # also the code for a step outside the session


class _FlowQuery(NamedTuple):
    anchor: int  # an action code, _START_ANCHOR or _EXIT_ANCHOR
    before: int
    after: int
    collapses_repeats: bool
    required: IntArray  # (n_columns,): the code that a session must have, or _ANY_CODE


def compute_flow(
    logs: Partitioned[EventLog],
    anchor: str,
    before: int,
    after: int,
    width: int,
    collapses_repeats: bool = False,
    branch: Sequence[tuple[int, str]] = (),
) -> Flow:
    """Count sessions at each of `before` steps before `anchor` and `after` steps after it.

    `anchor` is START, EXIT or an action. Each step lists its `width` most frequent actions.
    `branch` selects the sessions that match all its (step, action) pairs.
    """
    log = logs.sample
    n_actions = len(log.actions)
    names = log.actions.append(pd.Index([EXIT], dtype=str))
    boundary_anchors = {START: _START_ANCHOR, EXIT: _EXIT_ANCHOR}
    before = 0 if anchor == START else before
    after = 0 if anchor == EXIT else after
    required = np.full(before + 1 + after, _ANY_CODE)
    for step, action in branch:
        if -before <= step <= after:
            required[before + step] = (
                n_actions if action in boundary_anchors else _get_action_code(log, action)
            )
    query = _FlowQuery(
        boundary_anchors[anchor] if anchor in boundary_anchors else _get_action_code(log, anchor),
        before,
        after,
        collapses_repeats,
        required,
    )

    def count_over_partitions(node_map: IntArray, n_nodes: int) -> IntArray:
        return logs.map_reduce(
            partial(_count_paths, query=query, node_map=node_map, n_nodes=n_nodes)
        )

    counts = count_over_partitions(np.empty((0, 0), np.int8), 0)
    # Nodes per column: the most frequent actions, then OTHER, then START or EXIT.
    top_actions = np.argsort(-counts[:, :n_actions], axis=1, kind="stable")[:, :width]
    columns = np.arange(len(counts))[:, None]
    n_top = top_actions.shape[1]
    node_map = np.full(counts.shape, n_top, np.int8)
    node_map[columns, top_actions] = np.arange(n_top)
    node_map[:, n_actions] = n_top + 1
    is_start_side = (columns < before) | ((columns == 0) & (anchor == START))
    labels = np.column_stack(
        [
            names.to_numpy(object)[top_actions],
            np.full(len(top_actions), OTHER),
            np.where(is_start_side, START, EXIT),
        ]
    )
    sizes = np.array(
        [
            np.bincount(*nodes_and_counts, n_top + 2)
            for nodes_and_counts in zip(node_map, counts, strict=True)
        ],
        np.int64,
    )
    transitions = count_over_partitions(node_map, n_top + 2).reshape(-1, n_top + 2, n_top + 2)
    column, node = np.nonzero(sizes)
    steps = {"step": column - before, "action": labels[column, node], "visits": sizes[column, node]}
    column, source, target = np.nonzero(transitions)
    return Flow(
        pd.DataFrame(steps)
        .astype({"action": str})
        .assign(share=lambda rows: rows["visits"] / max(sizes[0].sum(), 1)),
        pd.DataFrame(
            {
                "step": column - before,
                "source": labels[column, source],
                "target": labels[column + 1, target],
                "visits": transitions[column, source, target],
            }
        ).astype({"source": str, "target": str}),
    )


def _count_paths(log: EventLog, query: _FlowQuery, node_map: IntArray, n_nodes: int) -> IntArray:
    sessions = _SessionArrays(log.session_offsets, log.action_codes, len(log.actions))
    parts = run_in_parallel(
        lambda chunk: _count_session_paths(
            sessions, query, node_map, n_nodes, chunk.start, chunk.stop
        ),
        split_by_work(sessions.offsets, max_ranges=4),
    )
    return np.sum(parts, axis=0)


def _get_action_code(log: EventLog, action: str) -> int:
    if action not in log.actions:
        raise InputError(f"The log has no action “{action}”.")
    return int(log.actions.get_loc(action))


@kernel
def _count_session_paths(
    sessions: _SessionArrays,
    query: _FlowQuery,
    node_map: IntArray,
    n_nodes: int,
    first: int,
    stop: int,
) -> IntArray:
    """Count the paths of sessions `first` to `stop`, with one column per step.

    If `n_nodes` is 0, return counts by action code, of shape (n_columns, n_actions + 1). Otherwise
    map codes to nodes with `node_map`, which has that shape, and return counts of consecutive node
    pairs, of shape (n_columns, n_nodes**2).
    """
    n_columns = len(query.required)
    is_filtered = (query.required != _ANY_CODE).any()
    out = np.zeros((n_columns, n_nodes**2 if n_nodes else sessions.n_actions + 1), np.int64)
    path = np.empty(n_columns, np.uint32)
    for session in range(first, stop):
        if not _trace_session(sessions, query, session, path) or (
            is_filtered and not _is_on_branch(path, query.required)
        ):
            continue
        if n_nodes:
            node = np.int64(node_map[0, path[0]])
            for column in range(1, n_columns):
                next_node = np.int64(node_map[column, path[column]])
                out[column - 1, np.uint32(node * n_nodes + next_node)] += 1
                node = next_node
        else:
            for column in range(n_columns):
                out[column, path[column]] += 1
    return out


@inner_kernel
def _is_on_branch(path: IntArray, required: IntArray) -> bool:
    matches = True
    for column in range(len(path)):
        matches &= required[column] == _ANY_CODE or required[column] == path[column]
    return matches


@inner_kernel
def _trace_session(
    sessions: _SessionArrays, query: _FlowQuery, session: int, path: IntArray
) -> bool:
    """Write the session's codes to `path` (n_columns,). Return False if it lacks the anchor."""
    start, stop = sessions.offsets[session], sessions.offsets[session + 1]
    anchor = (
        start - 1
        if query.anchor == _START_ANCHOR
        else stop
        if query.anchor == _EXIT_ANCHOR
        else start
    )
    if query.anchor >= 0:
        while anchor < stop and sessions.actions[anchor] != query.anchor:
            anchor += 1
        if anchor == stop:
            return False
    path[query.before] = query.anchor if query.anchor >= 0 else sessions.n_actions
    _fill_path_side(sessions, query, path, anchor, start - 1, -1, query.before)
    _fill_path_side(sessions, query, path, anchor, stop, 1, query.after)
    return True


@inner_kernel
def _fill_path_side(
    sessions: _SessionArrays,
    query: _FlowQuery,
    path: IntArray,
    event: int,
    limit: int,
    direction: int,
    n_steps: int,
) -> None:
    """Fill `n_steps` columns on one side of the anchor, from events up to `limit` (exclusive)."""
    code = int(path[query.before])
    last = len(sessions.actions) - 1
    for step in range(1, n_steps + 1):
        event += direction
        while (
            query.collapses_repeats
            and (limit - event) * direction > 0
            and sessions.actions[event] == code
        ):
            event += direction
        # Load unconditionally, because a branch on the session's end is unpredictable.
        action = int(sessions.actions[np.uint64(min(max(event, 0), last))])
        code = action if (limit - event) * direction > 0 else sessions.n_actions
        path[np.uint32(query.before + step * direction)] = code
