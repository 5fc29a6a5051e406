"""A log as arrays for the kernels, with the sessions and end times that `FitSettings` imply."""

from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.settings import FitSettings
from lshp_core.runtime.jit import BoolArray, IntArray, inner_kernel


class EventArrays(NamedTuple):
    user_offsets: IntArray
    actions: IntArray
    times: IntArray
    opens_session: BoolArray
    n_actions: int
    ends: IntArray  # shape (n_users,): the end of each user's observation period
    session_timeout: int  # nanoseconds from a session's last event to its close


def build_event_arrays(log: EventLog, settings: FitSettings) -> EventArrays:
    if settings.likelihood == "paper":
        ends = log.times[log.user_offsets[1:] - 1]
        timeout = 0
    else:
        ends = np.full(len(log.users), log.end)
        timeout = log.session_gap if settings.sessions else log.end - log.start
    opens_session = log.opens_session if settings.sessions else log.opens_user
    return EventArrays(
        log.user_offsets,
        log.action_codes,
        log.times,
        opens_session,
        len(log.actions),
        ends,
        timeout,
    )


@inner_kernel
def find_tie_end(event_arrays: EventArrays, event: int, user_stop: int) -> int:
    """Return the index after the last event that has the same timestamp as `event`."""
    stop = event + 1
    while stop < user_stop and event_arrays.times[stop] == event_arrays.times[event]:
        stop += 1
    return stop
