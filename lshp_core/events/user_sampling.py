"""Random samples of users that depend on their events, and not on their ids."""

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import IntArray


def sample_users_by_content(
    log: EventLog, max_events: int, seed: int, min_users: int = 1
) -> IntArray:
    """Return user codes as `EventLog.sample_users` does, but ordered by a hash of their events.

    Renaming users does not change the sample, and adding one does not reorder the others.
    """
    first_events = log.user_offsets[:-1]
    start_times = log.times[first_events]
    terms = log.times - np.repeat(start_times - 1, log.events_per_user)
    terms *= log.action_codes + 1  # may overflow, which a checksum tolerates
    chronological_users = np.argsort(start_times, kind="stable")
    keys = pd.DataFrame({"checksum": np.add.reduceat(terms, first_events)[chronological_users]})
    # The duplicate index gives independent hashes to users with equal checksums.
    keys = keys.assign(duplicate_index=keys.groupby("checksum", sort=False).cumcount(), seed=seed)
    hashes = pd.util.hash_array(pd.util.hash_pandas_object(keys, index=False).to_numpy())
    users = chronological_users[np.argsort(hashes, kind="stable")]
    n_users = np.searchsorted(np.cumsum(log.events_per_user[users]), max_events, "right")
    return users[: max(int(n_users), min_users)]
