"""Goal drivers: actions that raise or lower the goal's probability among comparable users."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.events.user_weights import (
    count_down_weighted_users,
    mark_retained_events,
    mark_retained_subset,
)
from lshp_core.goals.history_features import (
    build_history_features,
    build_queries_before,
    encode_attributes,
    get_context_codes,
)
from lshp_core.goals.latent_classes import sample_latent_classes
from lshp_core.goals.negative_control import run_negative_control
from lshp_core.goals.nuisance_models import N_FOLDS, fit_nuisance_models
from lshp_core.goals.outcomes import Outcomes, compute_outcomes, find_path_steps
from lshp_core.goals.partialling_out import assign_time_strata, estimate_effects
from lshp_core.goals.target import ACTION, Target, is_before_first_goal
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress
from lshp_core.runtime.thread_limits import single_threaded_blas
from lshp_core.stats.intervals import Z_95
from lshp_core.stats.multiple_testing import GLOBAL_NULL_ALPHA, apply_benjamini_hochberg

RAISES, LOWERS, UNPROVEN = VERDICTS = ("raises", "lowers", "unproven")
MAX_EVENTS = 500_000
MAX_ACTIONS = 100
MIN_USERS = 30
# Effects below both this absolute size and this share of the base rate can result from small
# unobserved differences in intent.
_MIN_EFFECT = 0.02
_MIN_RELATIVE_EFFECT = 0.1
_MAX_PATH_STEPS = 20
_FALSE_DISCOVERY_RATE = 0.01  # stricter than for links, because users act on drivers
_POWER_Z = 0.84  # for a power of 80%


class Drivers(NamedTuple):
    effects: pd.DataFrame  # docs/goal.md lists the columns
    path: pd.DataFrame
    users: int  # users with at least one eligible event before the goal
    reached: int
    sampled: int | None  # users in the estimation sample; None if all were used
    untested: int  # actions with fewer than MIN_USERS users, or beyond the top MAX_ACTIONS
    attributes: list[str]  # the user attributes that were adjusted for
    down_weighted: int  # users with events that the estimates omit


class _ActionSlots(NamedTuple):
    """One slot per tested action and per leading path step. All other actions share one slot."""

    tested: IntArray
    path: IntArray
    slot_actions: IntArray  # the action of each slot, except the shared slot
    action_slots: IntArray

    @classmethod
    def from_actions(cls, log: EventLog, tested: IntArray, path: IntArray) -> _ActionSlots:
        slot_actions = np.append(tested, path[:_MAX_PATH_STEPS])
        slots = np.full(len(log.actions), len(slot_actions))
        slots[slot_actions] = np.arange(len(slot_actions))
        return cls(tested, path, slot_actions, slots)


@single_threaded_blas  # makes rounding independent of the process's other BLAS work
def find_drivers(
    log: EventLog,
    target: Target,
    window: int,
    by_user: pd.DataFrame,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Drivers:
    progress(0, "Finding what followed each event")
    outcomes = compute_outcomes(log, target, window)
    unadjusted = _compute_unadjusted_rates(log, outcomes)
    path = find_path_steps(log, target)
    _check_sample_size(log.user_codes[outcomes.events], outcomes.reached)
    # Candidate drivers are compared with each other. Path steps are used only as covariates.
    is_candidate = ~log.actions.isin(path.index)
    is_retained = _mark_retained_by_action(log)
    is_candidate_event = (is_candidate[log.action_codes] & is_retained)[outcomes.events]
    sample = _sample_outcomes(
        log, Outcomes._make(array[is_candidate_event] for array in outcomes), seed
    )
    users_per_action = _build_incidence_matrix(log, sample.events).sum(axis=0)
    tested = np.argsort(-users_per_action, kind="stable")[:MAX_ACTIONS]
    tested = tested[users_per_action[tested] >= MIN_USERS]
    if not len(tested) or np.count_nonzero(users_per_action) < 2:
        raise InputError(
            f"Too few actions before the goal have {MIN_USERS} users to be compared, besides its "
            "path. Try grouping the actions."
        )
    attributes = encode_attributes(by_user, target.mark_converted_users(log))
    is_sampled = np.isin(log.user_codes[outcomes.events], log.user_codes[sample.events])
    is_sampled &= is_retained[outcomes.events]
    slots = _ActionSlots.from_actions(log, tested, np.flatnonzero(~is_candidate))
    progress(0.1, "Telling kinds of user apart")
    latent_classes = sample_latent_classes(
        log, outcomes.events[is_sampled], slots.action_slots, slots.path, seed
    )
    post_goal_events = _sample_post_goal_events(log, target, is_retained, seed)
    user_features = [*attributes.values(), *latent_classes]
    effects = _build_effect_table(
        log, sample, post_goal_events, slots, user_features, seed, progress
    )
    table = effects.join(unadjusted.iloc[tested].reset_index(drop=True))
    table.insert(5, "at_stake", table["effect"] * table["users"])
    is_significant = table["verdict"] != UNPROVEN
    order = np.lexsort(
        [-np.where(is_significant, table["at_stake"].abs(), table["users"]), ~is_significant]
    )
    path_table = (
        unadjusted.set_axis(log.actions)
        .loc[path.index]
        .assign(of_goals=path)
        .reset_index(names="action")
    )
    return Drivers(
        table.iloc[order].reset_index(drop=True),
        path_table.sort_values("users", ascending=False, ignore_index=True),
        *_count_users(log.user_codes[outcomes.events], outcomes.reached),
        _count_users(log.user_codes[sample.events], sample.reached)[0]
        if len(sample.events) < is_candidate_event.sum()
        else None,
        int((unadjusted["users"] > 0)[is_candidate].sum()) - len(tested),
        list(attributes),
        count_down_weighted_users(log, is_retained),
    )


def _mark_retained_by_action(log: EventLog) -> BoolArray:
    """Return a mask of events within their user's quotas, both overall and for their action.

    Each effect is estimated from one action's events, which a user can dominate with few in total.
    """
    is_retained = mark_retained_events(log)
    users_per_action = np.bincount(log.counts.indices, minlength=len(log.actions))
    events = np.argsort(log.action_codes, kind="stable")
    offsets = np.append(0, np.cumsum(log.events_per_action))
    for action in np.argsort(-users_per_action, kind="stable")[: MAX_ACTIONS + _MAX_PATH_STEPS]:
        action_events = events[offsets[action] : offsets[action + 1]]
        is_retained[action_events] &= mark_retained_subset(log, action_events)
    return is_retained


def _build_effect_table(
    log: EventLog,
    sample: Outcomes,
    post_goal_events: IntArray,
    slot_layout: _ActionSlots,
    user_features: list[FloatArray],
    seed: int,
    progress: Progress,
) -> pd.DataFrame:
    """Return the effect, interval and verdict of each tested action."""
    tested, path, slot_actions, slots = slot_layout
    n_tested = len(slot_layout.tested)
    queries = build_queries_before(log, sample.events)
    actions = slots[log.action_codes[sample.events]]
    users = np.cumsum(np.diff(queries.users, prepend=-1) > 0) - 1
    folds = (np.random.default_rng(seed).permutation(users[-1] + 1) % N_FOLDS)[users]
    training_progress = scale_progress(progress, 0.15, 0.85, "Learning what users would have done")
    predictions = fit_nuisance_models(
        build_history_features(queries, slots, user_features),
        get_context_codes(queries, slots),
        actions,
        sample.reached,
        folds,
        len(slot_actions) + 1,
        seed,
        training_progress,
    )
    strata = [
        assign_time_strata(log.to_local_times(queries.now)),
        _get_path_positions(log, path)[sample.events],
    ]
    progress(0.85, "Comparing like with like")
    effect, error, reference_actions = (
        array[:n_tested]
        for array in estimate_effects(predictions, actions, sample.reached, users, strata)
    )
    post_goal_events = post_goal_events[~np.isin(log.action_codes[post_goal_events], path)]
    post_goal_excess, is_unverified = (
        array[:n_tested]
        for array in run_negative_control(
            log, sample.events, post_goal_events, slots, len(slot_actions) + 1
        )
    )

    rate = sample.reached.mean()
    adjusted_effect = effect - (rate * post_goal_excess).clip(
        np.minimum(effect, 0), np.maximum(effect, 0)
    )
    min_effect = min(_MIN_EFFECT, _MIN_RELATIVE_EFFECT * min(rate, 1 - rate)) * (1 + is_unverified)
    z = adjusted_effect / np.maximum(error, 1e-9)
    n_tests = 2 * n_tested  # one per sign
    is_significant = apply_benjamini_hochberg(
        scipy.special.ndtr(-np.abs(z)), n_tests, _FALSE_DISCOVERY_RATE
    ) & (np.abs(effect) >= min_effect)
    critical_effect = np.maximum(
        -scipy.special.ndtri(GLOBAL_NULL_ALPHA / n_tests) * error, min_effect
    )
    return pd.DataFrame(
        {
            "action": log.actions[tested],
            "effect": effect.clip(-1, 1),
            "low": (np.minimum(effect, adjusted_effect) - Z_95 * error).clip(-1, 1),
            "high": (np.maximum(effect, adjusted_effect) + Z_95 * error).clip(-1, 1),
            "verdict": np.where(is_significant, np.where(effect > 0, RAISES, LOWERS), UNPROVEN),
            "detectable": critical_effect + _POWER_Z * error,
            "against": pd.Series(log.actions[slot_actions]).reindex(reference_actions).to_numpy(),
        }
    )


def _get_path_positions(log: EventLog, path: IntArray) -> IntArray:
    """Return the 1-based index in `path` of each event's latest step in its session, or 0."""
    latest = np.maximum.accumulate(
        np.arange(len(log)) * (np.isin(log.action_codes, path) | log.opens_session)
    )
    return pd.Index(path).get_indexer(log.action_codes[latest]) + 1


def _sample_outcomes(log: EventLog, outcomes: Outcomes, seed: int) -> Outcomes:
    """Sample users up to MAX_EVENTS, capping each user's events so that none dominates."""
    if len(outcomes.events) <= MAX_EVENTS:
        return outcomes
    users = log.user_codes[outcomes.events]
    is_within_cap = outcomes.events - log.user_offsets[users] < MAX_EVENTS // (10 * MIN_USERS)
    order = np.random.default_rng(seed).permutation(len(log.users))
    is_sampled = np.empty(len(order), np.bool_)
    is_sampled[order] = (
        np.cumsum(np.bincount(users[is_within_cap], minlength=len(order))[order]) <= MAX_EVENTS
    )
    return Outcomes._make(array[is_sampled[users] & is_within_cap] for array in outcomes)


def _sample_post_goal_events(
    log: EventLog, target: Target, is_retained: BoolArray, seed: int
) -> IntArray:
    """Sample events after the goal. None for a return or label, which they may still cause."""
    events = np.flatnonzero(
        ~is_before_first_goal(log, target)
        & ~target.goal_mask
        & is_retained
        & (target.kind == ACTION)
    )
    return _sample_outcomes(log, Outcomes(events, target.goal_mask[events]), seed).events


def _count_users(users: IntArray, reached: BoolArray) -> tuple[int, int]:
    """Return the number of users, and the number who reach the goal after any event."""
    return int(np.bincount(users).astype(bool).sum()), int(
        np.bincount(users, reached).astype(bool).sum()
    )


def _check_sample_size(users: IntArray, reached: BoolArray) -> None:
    if not len(users):
        raise InputError(
            "The log covers the window of no event before the goal. Try a shorter window.", "within"
        )
    n_users, n_reached = _count_users(users, reached)
    n_missed = _count_users(users, ~reached)[1]
    if min(n_reached, n_missed) < MIN_USERS:
        raise InputError(
            f"There are too few users to compare. Of the {n_users:,} with an event whose window "
            f"the log covers, {n_reached:,} reached the goal in such a window and {n_missed:,} "
            f"missed it; {MIN_USERS} of each are needed."
        )


def _build_incidence_matrix(log: EventLog, events: IntArray) -> sparse.csr_array:
    """Return an (n_users, n_actions) matrix with 1 for each pair that occurs in `events`."""
    coordinates = log.user_codes[events], log.action_codes[events]
    return sparse.csr_array(
        (np.ones(len(events)), coordinates), (len(log.users), len(log.actions))
    ).sign()


def _compute_unadjusted_rates(log: EventLog, outcomes: Outcomes) -> pd.DataFrame:
    """Compare the goal rates of users who did and did not do each action, without adjustment.

    The rate is measured from the action's first occurrence, or for other users from their first
    event.
    """
    users = log.user_codes[outcomes.events]
    actions = log.action_codes[outcomes.events]
    n_actions = len(log.actions)
    is_first = log.is_first_occurrence[outcomes.events]
    is_user_start = np.diff(users, prepend=-1) > 0
    is_first[is_first] = ~pd.Index(
        users[is_first].astype(np.int64) * n_actions + actions[is_first]
    ).duplicated()
    reached_from_start = outcomes.reached[is_user_start][np.cumsum(is_user_start) - 1]
    n_users, n_reached, n_reached_from_start = (
        np.bincount(actions[is_first & mask], minlength=n_actions)
        for mask in (True, outcomes.reached, reached_from_start)
    )
    table = pd.DataFrame({"users": n_users, "reached": n_reached})
    table["rate"] = table["reached"] / table["users"]
    table["others_rate"] = (outcomes.reached[is_user_start].sum() - n_reached_from_start) / (
        is_user_start.sum() - table["users"]
    )
    return table.assign(plain=table["rate"] - table["others_rate"])
