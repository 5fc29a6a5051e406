"""Per-user probabilities of reaching a goal, with the model's top reasons."""

from functools import partial

import numpy as np
import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.goals.target import LABEL, Target
from lshp_core.prediction.forecasts import build_hypothetical_session, get_supported_horizons
from lshp_core.prediction.hazard import MAX_TRAINING_EVENTS
from lshp_core.prediction.horizon_hazard import HorizonHazardModel, train_horizon_model
from lshp_core.prediction.queries import Queries
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import FloatArray
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.text.durations import DAY

MIN_GOALS = 20


def train_goal_model(
    log: EventLog, target: Target, seed: int = 0, progress: Progress = ignore_progress
) -> HorizonHazardModel:
    if target.kind == LABEL:
        raise InputError(
            "A label has no date, so it cannot be forecast. Choose an action, or coming back.",
            "goal",
        )
    if not get_supported_horizons(log):
        raise InputError("The log is too short to forecast a goal.")
    if (n_goals := np.count_nonzero(target.goal_mask & log.has_history)) < MIN_GOALS:
        raise InputError(
            f"{MIN_GOALS} goals after a user's first event are needed to learn from; "
            f"there are {n_goals}."
        )
    return train_horizon_model(
        *log.sample_with_mask(target.goal_mask, MAX_TRAINING_EVENTS, seed), seed, progress
    )


def predict_goal_probabilities(
    goals: Partitioned[tuple[EventLog, Target]],
    model: HorizonHazardModel,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Return each user's goal probabilities as of the log's end."""
    return goals.gather_user_rows(
        partial(_predict_partition, model, get_supported_horizons(goals.sample[0])), progress
    )


def _predict_partition(
    model: HorizonHazardModel,
    horizons: list[int],
    goal: tuple[EventLog, Target],
    progress: Progress,
) -> pd.DataFrame:
    log, target = goal
    queries = Queries.as_of(log, log.end)
    last_events = log.user_offsets[1:] - 1
    table = pd.DataFrame({"user": log.users})
    table[[f"goal_{days}d" for days in horizons]] = model.predict_probabilities(
        queries, target.goal_mask, horizons, progress
    )
    table[["reason_1", "reason_2"]] = model.get_top_reasons(queries, target.goal_mask)
    return table.assign(
        goals_so_far=np.add.reduceat(target.goal_mask, log.user_offsets[:-1], dtype=np.int64),
        last_action=log.actions[log.action_codes[last_events]],
        silent_days=(log.logged_end - log.logged_times[last_events]) / DAY,
    )


def predict_after_steps(
    log: EventLog, target: Target, model: HorizonHazardModel, steps: list[str], days: int
) -> FloatArray:
    """Return the probability of the goal within `days`, after each of a new user's `steps`."""
    session_log = build_hypothetical_session(log, steps)
    is_goal = (
        np.bincount(log.action_codes, target.goal_mask, len(log.actions)) == log.events_per_action
    )
    queries = Queries.from_last_events(session_log, np.arange(len(session_log)))
    return model.predict_probabilities(queries, is_goal[session_log.action_codes], [days])[:, 0]
