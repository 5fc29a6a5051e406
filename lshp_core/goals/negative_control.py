"""Negative control for confounding: actions that only indicate a user's prior intent."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.goals.history_features import build_queries_before, get_context_codes
from lshp_core.goals.nuisance_models import estimate_transition_probabilities
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.stats.quantiles import find_weighted_median

_Z_THRESHOLD = 1.5
_MAX_STANDARD_ERROR = 0.05  # the largest standard error at which the excess is testable


class NegativeControlResult(NamedTuple):
    """Test results, each of shape (n_slots,)."""

    # The action's relative excess among converted users after the goal, or 0 if not significant.
    post_goal_excess: FloatArray
    # Whether users differ in preference for it, and there are too few post-goal events to test.
    is_unverified_preference: BoolArray


def run_negative_control(
    log: EventLog,
    pre_goal_events: IntArray,
    post_goal_events: IntArray,
    slots: IntArray,
    n_slots: int,
) -> NegativeControlResult:
    """Use `post_goal_events` as a negative control, since they cannot have caused the goal."""
    post_goal_events = _filter_common_support(log, pre_goal_events, post_goal_events)
    contexts = get_context_codes(build_queries_before(log, pre_goal_events), slots)
    actions = slots[log.action_codes[pre_goal_events]]
    transitions = estimate_transition_probabilities(contexts, actions, n_slots)
    counts = np.bincount(actions, minlength=n_slots)

    def count_by_user(events: IntArray, contexts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return observed and context-predicted action counts, each (n_users, n_slots)."""
        users = np.unique(log.user_codes[events], return_inverse=True)[1]
        observed, context_counts = (
            sparse.csr_array(
                (np.ones(len(events), np.float32), (users, codes)), (users[-1] + 1, width)
            )
            for codes, width in (
                (slots[log.action_codes[events]], n_slots),
                (contexts, len(transitions)),
            )
        )
        return observed.toarray(), context_counts @ transitions

    excess, error = (
        _estimate_excess(
            *count_by_user(
                post_goal_events,
                get_context_codes(build_queries_before(log, post_goal_events), slots),
            ),
            counts,
        )
        if len(post_goal_events)
        else (np.zeros(n_slots), np.full(n_slots, np.inf))
    )
    return NegativeControlResult(
        excess * (np.abs(excess) > _Z_THRESHOLD * error),
        _is_overdispersed(*count_by_user(pre_goal_events, contexts), counts)
        & (error > _MAX_STANDARD_ERROR),
    )


def _filter_common_support(
    log: EventLog, pre_goal_events: IntArray, post_goal_events: IntArray
) -> IntArray:
    """Keep post-goal events whose action and previous action also occur as such pre-goal.

    Navigation from a page such as an order confirmation carries no information on preferences.
    """
    previous_actions = np.where(log.opens_session, -1, np.roll(log.action_codes, 1))
    is_supported = [
        np.isin(codes[post_goal_events], codes[pre_goal_events])
        for codes in (log.action_codes, previous_actions)
    ]
    return post_goal_events[np.logical_and(*is_supported)]


def _estimate_excess(
    observed: FloatArray, expected: FloatArray, counts: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each action's observed/expected excess over the median, and its standard error."""
    ratios = observed.sum(axis=0) / expected.sum(axis=0)
    if not (median_ratio := ratios[find_weighted_median(ratios, counts)]):
        return np.zeros(len(counts)), np.full(len(counts), np.inf)
    totals = median_ratio * expected.sum(axis=0)
    variance = np.maximum(((observed - median_ratio * expected) ** 2).sum(axis=0), totals)
    return ratios / median_ratio - 1, np.sqrt(variance / totals**2 + 1 / np.maximum(counts, 1))


def _is_overdispersed(observed: FloatArray, expected: FloatArray, counts: IntArray) -> BoolArray:
    """Return whether each action's per-user counts are more overdispersed than the median's."""
    sampling_variance = observed - expected**2 / observed.sum(axis=1, keepdims=True)
    terms = (observed - expected) ** 2 - sampling_variance
    scale = (expected**2).sum(axis=0)
    dispersion = terms.sum(axis=0) / scale
    error = np.sqrt((terms**2).sum(axis=0)) / scale
    return dispersion - dispersion[find_weighted_median(dispersion, counts)] > _Z_THRESHOLD * error
