"""Model-free counts of transitions between actions.

An event transitions to action B if B occurs at the next timestamp of the same session, alone or
among tied events.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.numerics.csr import CsrMatrix, find_entry, to_csr_matrix
from lshp_core.runtime.jit import (
    BoolArray,
    FloatArray,
    IntArray,
    kernel,
    run_in_parallel,
    split_by_work,
)


class Transitions(NamedTuple):
    by_user: sparse.csr_array  # (n_users, n_links): source events followed directly by the target
    target_totals: FloatArray  # (n_actions,): events of any action followed directly by this one


class _EventArrays(NamedTuple):
    user_offsets: IntArray
    actions: IntArray
    times: IntArray
    opens_session: BoolArray


def count_transitions(log: EventLog, links: sparse.csc_array) -> Transitions:
    """Count each user's transitions along `links`.

    `links` is indexed [source, target] and has sorted indices. A link's number is its index among
    the stored entries.
    """
    events = _EventArrays(log.user_offsets, log.action_codes, log.times, log.opens_session)
    link_matrix = to_csr_matrix(links)
    parts = run_in_parallel(
        lambda users: _count_user_transitions(events, link_matrix, users.start, users.stop),
        split_by_work(log.user_offsets, 200_000),
    )
    transitions_per_user, link_indices, target_totals = zip(*parts, strict=True)
    offsets = np.append(0, np.cumsum(np.concatenate(transitions_per_user)))
    by_user = sparse.csr_array(
        (np.ones(offsets[-1]), np.concatenate(link_indices), offsets), (len(log.users), links.nnz)
    )
    by_user.sum_duplicates()
    return Transitions(by_user, np.sum(target_totals, axis=0))


def is_at_session_start(log: EventLog) -> BoolArray:
    """Return a mask of the events at their session's first timestamp."""
    return log.times == log.session_start_times


def is_immediately_after(log: EventLog, source: int) -> BoolArray:
    """Return a mask of events with action `source` at their session's previous timestamp."""
    timestamp_codes = np.cumsum(log.gaps != 0)
    has_source = np.zeros(timestamp_codes[-1] + 1, np.bool_)
    has_source[timestamp_codes[log.action_codes == source]] = True
    return has_source[timestamp_codes - 1] & ~is_at_session_start(log)


@kernel
def _count_user_transitions(
    events: _EventArrays, links: CsrMatrix, first_user: int, stop_user: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """List the transitions of users `first_user` to `stop_user` that are in `links`.

    Return the transition count per user (n_users,), the link index of each transition
    (n_transitions,), and the total per target over all sources (n_actions,).
    """
    transitions_per_user = np.zeros(stop_user - first_user, np.int64)
    target_totals = np.zeros(len(links.offsets) - 1)
    last_group_by_action = np.full(len(links.offsets) - 1, -1)
    link_indices = [np.int32(0) for _ in range(0)]
    for user in range(first_user, stop_user):
        previous_start = group_start = events.user_offsets[user]
        for event in range(group_start, events.user_offsets[user + 1]):
            if events.times[event] != events.times[group_start]:
                previous_start = event if events.opens_session[event] else group_start
                group_start = event
            target = events.actions[event]
            if last_group_by_action[target] == group_start:
                continue
            last_group_by_action[target] = group_start
            target_totals[target] += group_start - previous_start
            for earlier in range(previous_start, group_start):
                link = find_entry(links, target, events.actions[earlier])
                if link >= 0:
                    link_indices.append(np.int32(link))
                    transitions_per_user[user - first_user] += 1
    return transitions_per_user, np.array(link_indices), target_totals
