"""Forecast tables for one user, for all users, and for a hypothetical session."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lshp_core.events.event_log import EventLog
from lshp_core.prediction.calibration import ProbabilityCalibrator
from lshp_core.prediction.horizon_hazard import HorizonHazardModel
from lshp_core.prediction.protocol import MixturePredictor
from lshp_core.prediction.queries import Queries
from lshp_core.prediction.ranking import select_top_actions
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import FloatArray, run_in_parallel
from lshp_core.runtime.partitioned import Partitioned
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress
from lshp_core.text.durations import DAY, MINUTE

HORIZONS = (1, 7, 30)
TOP_ACTION_COUNT = 3
_BLOCK_SIZE = 4096
MIN_FORESEEABLE_PROBABILITY = 0.05  # a next action below this probability is not displayed
# A horizon is supported if at least this count and fraction of sessions have that much follow-up.
_MIN_OBSERVED_SESSIONS = 20
_MIN_OBSERVED_FRACTION = 0.25


def compute_max_horizon(log: EventLog) -> float:
    """Return the longest horizon, in days, for which enough sessions have full follow-up."""
    follow_up = log.end - log.times[log.session_offsets[1:] - 1]
    min_count = max(_MIN_OBSERVED_SESSIONS, int(_MIN_OBSERVED_FRACTION * len(follow_up)))
    return (
        float(np.partition(follow_up, -min_count)[-min_count] / DAY)
        if len(follow_up) >= min_count
        else 0.0
    )


def get_supported_horizons(log: EventLog) -> list[int]:
    max_horizon = compute_max_horizon(log)
    return [days for days in HORIZONS if days <= max_horizon]


def get_default_horizon(horizons: list[int]) -> int:
    """Return 7 days if it is in `horizons`, and otherwise 1 day."""
    return horizons[:2][-1]


def build_hypothetical_session(log: EventLog, actions: Sequence[str]) -> EventLog:
    """Build a log of one new user who performs `actions` at the median gap, ending at `log.end`."""
    codes = log.actions.get_indexer(pd.Index(actions, dtype=str))
    if not len(codes):
        raise InputError("Give at least one action.")
    if (codes < 0).any():
        raise InputError(f"The log has no action {actions[codes.argmin()]!r}.")
    gaps = log.gaps[(log.gaps > 0) & ~log.opens_session][:100_000]
    median_gap = int(np.median(gaps)) if len(gaps) else min(MINUTE, log.session_gap)
    steps_back = np.arange(len(codes))[::-1]
    return replace(
        log,
        users=pd.Index(["what if"]),
        user_offsets=np.array([0, len(codes)]),
        action_codes=codes.astype(np.int32),
        times=log.end - median_gap * steps_back,
        opens_session=steps_back == steps_back[0],
        rows=steps_back,
    )


class ForecastModels(NamedTuple):
    """The fitted models that a `Forecaster` needs."""

    predictor: MixturePredictor  # predicts the next action
    claims: ProbabilityCalibrator  # calibrates its probabilities for idle users
    returns: HorizonHazardModel  # predicts whether a user returns
    actions: pd.Index
    longest_days: float


class Forecaster:
    """Forecasts for the users of a log as of its end. The log need not be the training log."""

    def __init__(self, models: ForecastModels, log: EventLog) -> None:
        self.predictor, self.claims, self.returns, self._actions, self.longest_days = models
        self.horizons = [days for days in HORIZONS if days <= self.longest_days]
        self._models = models
        self._input_log = log

    @cached_property
    def log(self) -> EventLog:
        """The log with the predictor's action codes. Single-user forecasts do not compute it."""
        return self._input_log.with_actions(self._actions)

    def _pad_background(self, log: EventLog) -> FloatArray:
        return np.append(self.predictor.background, np.zeros(len(log.actions) - len(self._actions)))

    def next_actions(self, user: object, n: int = 10) -> pd.DataFrame:
        """Return the `n` most probable next actions of `user`, each with its main reason."""
        return self._build_next_action_table(self._build_end_queries(self._select_user(user)), n)

    def return_curve(self, user: object) -> pd.DataFrame:
        """Return the probability that `user` has any event, against the horizon in days."""
        days = np.linspace(0, 1, 61) ** 2 * min(self.longest_days, max(HORIZONS))
        probabilities = self._predict_return_probabilities(
            self._build_end_queries(self._select_user(user)), days
        )[0]
        return pd.DataFrame({"days": days, "chance": probabilities})

    def what_if(self, actions: Sequence[str], n: int = 10) -> pd.DataFrame:
        """Return the `n` most probable next actions of a new user who just performed `actions`."""
        return self._build_next_action_table(
            self._build_end_queries(build_hypothetical_session(self.log, actions)), n
        )

    def everyone(self, progress: Progress = ignore_progress) -> pd.DataFrame:
        """Return each user's idle time, return probabilities and most probable next actions.

        `fading` is the decrease in the return probability at the default horizon since the user's
        last session closed.
        """
        log = self.log
        queries = self._build_end_queries(self.log)
        last_seen = log.logged_times[log.user_offsets[1:] - 1]
        table = pd.DataFrame(
            {
                "user": log.users,
                "events": log.events_per_user,
                "sessions": log.sessions_per_user,
                "last_seen": log.to_timestamps(last_seen),
                "silent_days": (log.logged_end - last_seen) / DAY,
            }
        )
        if self.horizons:
            probabilities = self._predict_return_probabilities(
                queries, self.horizons, scale_progress(progress, 0, 0.15)
            )
            table[[f"return_{days}d" for days in self.horizons]] = probabilities
            at_close = replace(
                queries, now=np.minimum(queries.now, queries.last_time + log.session_gap)
            )
            at_close_probabilities = self._predict_return_probabilities(
                at_close, [self.slipping_days], scale_progress(progress, 0.15, 0.3)
            )
            table["fading"] = np.maximum(
                at_close_probabilities[:, 0] - table[f"return_{self.slipping_days}d"], 0
            )

        actions, probabilities = _map_query_blocks(
            lambda block: select_top_actions(
                self.predictor.score(block), self._pad_background(log), TOP_ACTION_COUNT
            ),
            queries,
            scale_progress(progress, 0.3, 1),
        )
        probabilities *= self.claims.compute_factors(queries, probabilities[:, 0])[:, None]
        table["is_foreseeable"] = probabilities[:, 0] >= MIN_FORESEEABLE_PROBABILITY
        for index in range(actions.shape[1]):
            table[f"next_{index + 1}"] = log.actions[actions[:, index]]
            table[f"chance_{index + 1}"] = probabilities[:, index]
        return table

    def forecast_partitions(
        self, logs: Partitioned[EventLog], progress: Progress = ignore_progress
    ) -> pd.DataFrame:
        """Return the table of `everyone` for the users of all partitions of `logs`."""
        return logs.gather_user_rows(partial(_forecast_all_users, self._models), progress)

    @property
    def slipping_days(self) -> int:
        return get_default_horizon(self.horizons)

    def _predict_return_probabilities(
        self, queries: Queries, days: ArrayLike, progress: Progress = ignore_progress
    ) -> FloatArray:
        return self.returns.predict_probabilities(
            queries, np.ones(len(queries.log), np.bool_), days, progress
        )

    def _select_user(self, user: object) -> EventLog:
        return self._input_log.select_users(
            np.array([self._input_log.get_user_code(user)])
        ).with_actions(self._actions)

    @staticmethod
    def _build_end_queries(log: EventLog) -> Queries:
        return Queries.from_last_events(log, log.user_offsets[1:] - 1, log.end)

    def _build_next_action_table(self, query: Queries, n: int) -> pd.DataFrame:
        mixture = self.predictor.compute_mixture(query)
        action_names = query.log.actions
        (actions,), (probabilities,) = select_top_actions(
            mixture.compute_scores(len(action_names)), self._pad_background(query.log), n
        )
        actions = actions[probabilities > 0]
        probabilities = probabilities[probabilities > 0] * self.claims.compute_factors(
            query, probabilities[:1]
        )
        reasons, shares = self.predictor.compute_reason_shares(
            mixture.compute_terms(
                self.predictor.background, np.zeros(len(actions), np.int64), actions
            )
        )
        last_action = action_names[query.log.action_codes[-1]]
        main_reasons = [reasons[index].format(last_action) for index in shares.argmax(axis=1)]
        return pd.DataFrame(
            {
                "action": action_names[actions],
                "probability": probabilities,
                "reason": main_reasons,
                "reason_share": shares.max(axis=1),
            }
        )


def _forecast_all_users(models: ForecastModels, log: EventLog, progress: Progress) -> pd.DataFrame:
    return Forecaster(models, log).everyone(progress)


def _map_query_blocks(
    function: Callable[[Queries], tuple[Any, ...]], queries: Queries, progress: Progress
) -> list[Any]:
    """Apply `function` to blocks of queries, and return its arrays in the order of `queries`.

    Blocks group users by last event time, since those users look up the same trends.
    """
    time_order = np.argsort(queries.last_time)
    blocks = [np.sort(time_order[block]) for block in queries[time_order].split_blocks(_BLOCK_SIZE)]
    results = run_in_parallel(
        lambda users: function(queries[users]), blocks, progress, "Forecasting"
    )
    inverse_order = np.argsort(np.concatenate(blocks))
    return [np.concatenate(arrays)[inverse_order] for arrays in zip(*results, strict=True)]
