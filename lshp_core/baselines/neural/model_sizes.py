"""Sizes of the neural baselines, and estimates of their training time."""

from typing import NamedTuple

from lshp_core.events.event_log import EventLog
from lshp_core.runtime.errors import InputError

RTPP = "rtpp"
NARM = "narm"
SASREC = "sasrec"

# The paper has one size for its 71 videos and one for its 4,602 products.
_LARGE_MODEL_MIN_ACTIONS = 1000
# Every step scores every action, so training time grows with their number.
MAX_ACTIONS = 20_000
EPOCH_EVENTS = 500_000  # on a larger log, each epoch uses a new sample of users


class ModelSize(NamedTuple):
    embedding: int
    hidden: int


def get_model_size(kind: str, preset: str, n_actions: int) -> ModelSize:
    if preset == "laptop" or kind == SASREC:  # the paper has no SASRec
        return ModelSize(96, 96) if kind == RTPP else ModelSize(64, 64)
    small, large = {
        RTPP: (ModelSize(30, 200), ModelSize(50, 300)),
        NARM: (ModelSize(32, 256), ModelSize(64, 512)),
    }[kind]
    return large if n_actions >= _LARGE_MODEL_MIN_ACTIONS else small


def check_action_count(log: EventLog) -> None:
    if len(log.actions) > MAX_ACTIONS:
        raise InputError(
            f"The networks take at most {MAX_ACTIONS:,} actions, and this log has "
            f"{len(log.actions):,}. Fold rare actions into one."
        )


def estimate_training_seconds(kind: str, preset: str, log: EventLog) -> float:
    """Estimate the time on two cores, from the multiplications in a typical number of epochs."""
    embedding, hidden = get_model_size(kind, preset, len(log.actions))
    recurrent = 4 * hidden * (embedding + hidden) + (60 * hidden + 2 * hidden**2) * (kind == NARM)
    recurrent *= 1 + (kind == SASREC)
    output = len(log.actions) * embedding
    return 3 + min(len(log), EPOCH_EVENTS) * (1.5e-9 * recurrent + 3.5e-10 * output)
