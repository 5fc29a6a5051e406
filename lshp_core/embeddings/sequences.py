"""Users' actions as the token sequences that every embedding is trained on."""

from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import IntArray


class Sequences(NamedTuple):
    offsets: IntArray  # shape (user_count + 1,): each user's first index in `actions`
    actions: IntArray  # shape (event_count,)


def build_sequences(log: EventLog, action_count: int, seed: int) -> Sequences:
    """Return each user's action codes below `action_count`, with tied events in random order."""
    actions = np.array(log.action_codes)
    if log.has_ties:
        jitter = np.random.default_rng(seed).random(len(log))
        actions = actions[np.argsort(np.cumsum(log.gaps != 0) + jitter, kind="stable")]
    is_known = actions < action_count
    return Sequences(np.append(0, np.cumsum(is_known))[log.user_offsets], actions[is_known])
