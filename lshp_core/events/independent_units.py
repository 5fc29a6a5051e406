"""The clusters of sessions that hypothesis tests treat as independent."""

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import IntArray

MIN_USERS_AS_CLUSTERS = 20


def assign_session_clusters(log: EventLog, total_user_count: int) -> IntArray:
    """Return each session's cluster: its user, or itself if the full log has few users."""
    if total_user_count < MIN_USERS_AS_CLUSTERS:
        return np.arange(log.n_sessions, dtype=np.int32)
    return np.repeat(np.arange(len(log.users), dtype=np.int32), log.sessions_per_user)
