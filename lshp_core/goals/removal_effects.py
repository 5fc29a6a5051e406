"""Removal effects from the branching structure of a Hawkes fit (Tao et al., 2025).

Each event's parent probabilities come from the fitted links, net of what action popularity alone
would explain. Propagating goals through this tree gives each action's removal effect.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.events.event_log import EventLog
from lshp_core.events.user_sampling import sample_users_by_content
from lshp_core.events.user_weights import mark_retained_events, mark_retained_subset
from lshp_core.hawkes.estimators import fit_hawkes
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.parameters import compute_total_rates
from lshp_core.hawkes.settings import FitSettings
from lshp_core.hawkes.tuning import DEFAULT_PSEUDO_COUNT
from lshp_core.numerics.csr import CsrMatrix, to_csr_matrix
from lshp_core.paths.funnel_kernels import NEVER
from lshp_core.runtime.jit import (
    BoolArray,
    FloatArray,
    IntArray,
    inner_kernel,
    kernel,
    run_in_parallel,
    split_by_work,
)
from lshp_core.stats.quantiles import find_weighted_median
from lshp_core.text.durations import MODEL_UNIT

MAX_ACTIONS = 200
_MAX_SLOW_ACTIONS = 100
_MAX_SLOW_EVENTS = 300_000
# Kernel indices: within a session, the same action across sessions, and other actions across
# sessions.
_FAST, _HABIT, _SLOW = range(3)
_MAX_CHAIN_LENGTH = 8
_MIN_PARENT_PROBABILITY = 0.05


class TreeLinks(NamedTuple):
    """Links among the actions that can lead to the goal. A slot is such an action's index."""

    weights: CsrMatrix  # row: target slot; column: kernel index * n_slots + source slot
    rates: FloatArray  # (3,): each kernel's decay rate, per nanosecond


class TreeEvents(NamedTuple):
    user_offsets: IntArray
    slots: IntArray  # -1 if the event's action has no slot
    times: IntArray
    opens_session: BoolArray
    session_start_times: IntArray
    intensities: FloatArray  # (n_events, 2): under the main fit and under the slow fit


class CauseTree(NamedTuple):
    """The branching structure of the events of users who reach the goal."""

    log: EventLog
    goal_mask: BoolArray
    actions: pd.Index  # (n_slots,)
    links: TreeLinks
    events: TreeEvents


def mark_attributed_events(log: EventLog, goal_mask: BoolArray) -> BoolArray:
    """Return a mask of each user's events until they exceed their quota of events or of goals."""
    is_retained = mark_retained_events(log)
    goal_events = np.flatnonzero(goal_mask)
    excess_goals = goal_events[~mark_retained_subset(log, goal_events)]
    users, first_indices = np.unique(log.user_codes[excess_goals], return_index=True)
    for user, event in zip(users, excess_goals[first_indices], strict=True):
        is_retained[event : log.user_offsets[user + 1]] = False
    return is_retained


def build_cause_tree(log: EventLog, fit: Fit, goal_mask: BoolArray, window: int) -> CauseTree:
    """Build the tree from a refit, at the β of `fit`, to the events of `mark_attributed_events`.

    Cross-session links come from a fit to collapsed sessions.
    """
    is_retained = mark_attributed_events(log, goal_mask)
    training_log = log if is_retained.all() else log.select_events(is_retained)
    fit = fit_hawkes(training_log, _get_refit_settings(fit))
    session_log, collapsed_indices = _collapse_sessions(
        log, goal_mask, training_log.events_per_action
    )
    is_session_event_retained = np.zeros(len(session_log), np.bool_)
    is_session_event_retained[collapsed_indices[is_retained]] = True
    slow_log = session_log.select_events(is_session_event_retained)
    slow_fit = None
    if window != NEVER and slow_log.has_history.any():
        settings = FitSettings(2 * MODEL_UNIT / window, 1, 0, sessions=False, habit=False)
        users = np.sort(sample_users_by_content(slow_log, _MAX_SLOW_EVENTS, 0))
        slow_fit = fit_hawkes(slow_log.select_users(users), settings)
    n_actions = len(log.actions)
    kernels = [
        _subtract_popularity(fit),
        sparse.diags_array(fit.weights.habit * (window != NEVER)),
        sparse.csc_array((n_actions, n_actions))
        if slow_fit is None
        else _subtract_popularity(slow_fit)[:n_actions, :n_actions],
    ]
    kernels[_SLOW] = kernels[_SLOW] - sparse.diags_array(kernels[_SLOW].diagonal())
    codes = _find_upstream_actions(
        sum(kernels), np.bincount(log.action_codes[goal_mask], minlength=n_actions)
    )
    weights = sparse.vstack(
        [sparse.csr_array(matrix)[codes][:, codes] for matrix in kernels], "csc"
    )
    weights.eliminate_zeros()
    slots = np.full(n_actions, -1)
    slots[codes] = np.arange(len(codes))

    is_converted = np.logical_or.reduceat(goal_mask, log.user_offsets[:-1])
    event_mask = is_converted[log.user_codes]
    converted_log = log.select_users(np.flatnonzero(is_converted))
    intensities = np.full((len(converted_log), 2), np.inf)
    intensities[:, 0] = _compute_intensities(fit, log, event_mask)[event_mask]
    if slow_fit is not None:
        intensities[:, 1] = _compute_intensities(
            slow_fit, session_log, is_converted[session_log.user_codes]
        )[collapsed_indices[event_mask]]
    betas = fit.hyper.beta_m, fit.hyper.beta_s, slow_fit.hyper.beta_m if slow_fit else 0.0
    return CauseTree(
        converted_log,
        goal_mask[event_mask],
        log.actions[codes],
        TreeLinks(to_csr_matrix(weights), np.array(betas) / MODEL_UNIT),
        TreeEvents(
            converted_log.user_offsets,
            slots[converted_log.action_codes],
            converted_log.times,
            converted_log.opens_session,
            converted_log.session_start_times,
            intensities,
        ),
    )


def compute_removal_effects(tree: CauseTree, values: FloatArray) -> FloatArray:
    """Return the value lost by removing each action, of shape (n_columns, n_slots).

    `values` has shape (n_goal_events, n_columns), and its first column is all ones.
    """
    event_values = np.zeros((len(tree.goal_mask), values.shape[1]))
    event_values[tree.goal_mask] = values
    partial_sums = run_in_parallel(
        lambda users: _propagate_removal(
            tree.events, tree.links, event_values, users.start, users.stop
        ),
        split_by_work(tree.events.user_offsets, 10_000, max_ranges=8),
    )
    return np.sum(partial_sums, axis=0)


def compute_parent_probabilities(tree: CauseTree, event: int) -> FloatArray:
    """Return the probability that each of the user's earlier events is the parent of `event`."""
    events = tree.events
    n_slots = len(tree.actions)
    earlier = slice(events.user_offsets[tree.log.user_codes[event]], event)
    slots = events.slots[earlier]
    times = events.times[earlier]
    session_starts = events.session_start_times[earlier]
    weights = np.zeros(3 * n_slots)
    target = events.slots[event]
    entries = slice(*tree.links.weights.offsets[target : target + 2])
    weights[tree.links.weights.indices[entries]] = tree.links.weights.values[entries]
    ages = np.array(
        [events.times[event] - times] * 2 + [events.session_start_times[event] - session_starts]
    )
    is_same_session = session_starts == events.session_start_times[event]
    terms = (
        weights.reshape(3, n_slots)[:, slots]
        * np.exp(-tree.links.rates[:, None] * ages)
        * (slots >= 0)
    )
    terms *= [is_same_session & (ages[_FAST] > 0), ~is_same_session, ~is_same_session]
    terms[_SLOW] *= (
        ~pd.DataFrame({"slot": slots, "session": session_starts}).duplicated().to_numpy()
    )
    shares = terms[:_SLOW].sum(axis=0) / events.intensities[event, 0]
    return shares + (1 - shares.sum()) * terms[_SLOW] / events.intensities[event, 1]


def trace_cause_chain(tree: CauseTree, user: str, event_index: int) -> pd.DataFrame:
    """Follow the most probable parents back from a goal event, and list them in time order."""
    first = int(tree.log.user_offsets[tree.log.get_user_code(user)])
    events = [first + event_index]
    shares = [np.nan]
    while (
        len(events) < _MAX_CHAIN_LENGTH
        and (probabilities := compute_parent_probabilities(tree, events[0])).max(initial=0)
        >= _MIN_PARENT_PROBABILITY
    ):
        events.insert(0, first + int(probabilities.argmax()))
        shares.insert(0, float(probabilities.max()))
    return pd.DataFrame(
        {
            "event": np.array(events) - first,
            "action": tree.log.actions[tree.log.action_codes[events]],
            "time": tree.log.to_timestamps(tree.log.logged_times[events]),
            "share": shares,
        }
    )


def _get_refit_settings(fit: Fit) -> FitSettings:
    """Return the resolved settings of `fit`, with an automatic η replaced by a fixed pseudo-count.

    The held-out likelihood is nearly flat in η, so its tuned value is noisy. Removal effects are
    not flat in it: a larger η moves weight from the links of rare actions to those of common ones.
    """
    if "eta" not in fit.settings.automatic:
        return fit.resolved_settings
    return replace(fit.resolved_settings, eta=DEFAULT_PSEUDO_COUNT / fit.hyper.beta_m)


def _collapse_sessions(
    log: EventLog, goal_mask: BoolArray, events_per_action: IntArray
) -> tuple[EventLog, IntArray]:
    """Collapse each session to its distinct actions, all timed at the session's start.

    Rare actions are pooled under the last action code. Also return each original event's index in
    the collapsed log.
    """
    n_actions = len(log.actions)
    is_common = np.zeros(n_actions, np.bool_)
    is_common[np.argsort(-events_per_action, kind="stable")[:_MAX_SLOW_ACTIONS]] = True
    is_common[log.action_codes[goal_mask]] = True
    pooled_codes = np.where(is_common, np.arange(n_actions), n_actions).astype(np.int32)[
        log.action_codes
    ]
    collapsed_indices, keys = pd.factorize(
        log.session_codes.astype(np.int64) * (n_actions + 1) + pooled_codes
    )
    first_indices = np.flatnonzero(np.diff(np.maximum.accumulate(collapsed_indices), prepend=-1))
    session_log = replace(
        log,
        actions=pd.RangeIndex(n_actions + 1),
        user_offsets=np.append(collapsed_indices[log.user_offsets[:-1]], len(keys)),
        action_codes=pooled_codes[first_indices],
        times=log.session_start_times[first_indices],
        opens_session=log.opens_session[first_indices],
        rows=first_indices,
        origin=None,
    )
    return session_log, collapsed_indices


def _subtract_popularity(fit: Fit) -> sparse.csc_array:
    """Return the order-dependent links, minus the weight explained by target popularity."""
    links = fit.weights.links.tocoo()
    popularity = fit.events_per_action / fit.events_per_action.sum()
    pair_weights = popularity[links.row] * popularity[links.col]
    ratios = np.append(links.data / popularity[links.col], 0)
    median_ratio = ratios[
        find_weighted_median(ratios, np.append(pair_weights, max(1 - pair_weights.sum(), 0)))
    ]
    # A self-link has no order to test, and only passes attribution to earlier events.
    is_retained = fit.evidence.is_ordered | (links.row == links.col)
    weights = np.maximum(links.data - median_ratio * popularity[links.col], 0) * is_retained
    return sparse.csc_array((weights, links.coords), links.shape)


def _find_upstream_actions(links: sparse.csc_array, goal_counts: IntArray) -> IntArray:
    """Return the goal's actions and their ancestors in breadth-first order, up to MAX_ACTIONS."""
    codes = np.flatnonzero(goal_counts)[np.argsort(-goal_counts[goal_counts > 0], kind="stable")]
    frontier = goal_counts.astype(float)
    while len(codes) < MAX_ACTIONS and frontier.any():
        frontier = links @ (frontier / frontier.sum())
        frontier[codes] = 0
        codes = np.append(codes, np.argsort(-frontier, kind="stable")[: np.count_nonzero(frontier)])
    return codes[:MAX_ACTIONS]


def _compute_intensities(fit: Fit, log: EventLog, mask: BoolArray) -> FloatArray:
    """Return each event's intensity under `fit`. Only the values within `mask` are valid."""
    rows, layout = fit.build_design_matrix(log, mask)
    totals = compute_total_rates(rows, fit.weights)
    return np.where(totals > 0, totals, np.inf)[layout.row_of_event]


@kernel
def _propagate_removal(
    events: TreeEvents, links: TreeLinks, values: FloatArray, first_user: int, stop_user: int
) -> FloatArray:
    """Propagate removal probabilities forward in time, and sum `values` weighted by them.

    Removing an action removes its own events and, recursively, their children. `traces` has shape
    (3 * n_slots, n_slots + 1). For each kernel and source action, it holds the exponentially
    decayed sum of its events' removal probabilities, and in the last column the decayed event
    count. `values` has shape (n_events, n_columns), and the result (n_columns, n_slots).
    """
    n_slots = len(links.weights.offsets) - 1
    traces = np.zeros((3 * n_slots, n_slots + 1))
    trace_times = np.zeros(3 * n_slots, np.int64)
    probabilities = np.empty(
        (np.diff(events.user_offsets[first_user : stop_user + 1]).max(), n_slots + 1), np.float32
    )
    totals = np.zeros((values.shape[1], n_slots))
    sums = np.empty((2, n_slots + 1))
    for user in range(first_user, stop_user):
        first, stop = events.user_offsets[user], events.user_offsets[user + 1]
        trace_times[:] = -NEVER
        session_start = first
        next_fast_event = first
        for event in range(first, stop):
            if events.opens_session[event]:
                for earlier in range(session_start, event):
                    _update_trace(
                        traces,
                        trace_times,
                        links,
                        _HABIT,
                        events.slots[earlier],
                        events.times[earlier],
                        probabilities[earlier - first],
                    )
                    _update_trace(
                        traces,
                        trace_times,
                        links,
                        _SLOW,
                        events.slots[earlier],
                        events.session_start_times[earlier],
                        probabilities[earlier - first],
                    )
                trace_times[:n_slots] = -NEVER
                session_start = event
                next_fast_event = event
            while events.times[next_fast_event] < events.times[event]:
                _update_trace(
                    traces,
                    trace_times,
                    links,
                    _FAST,
                    events.slots[next_fast_event],
                    events.times[next_fast_event],
                    probabilities[next_fast_event - first],
                )
                next_fast_event += 1
            slot = events.slots[event]
            if slot < 0:
                continue
            sums[:] = 0
            for entry in range(links.weights.offsets[slot], links.weights.offsets[slot + 1]):
                source = np.int64(links.weights.indices[entry])
                if trace_times[source] > -NEVER:
                    is_slow = int(source // n_slots == _SLOW)
                    age = (events.session_start_times if is_slow else events.times)[
                        event
                    ] - trace_times[source]
                    share = (
                        links.weights.values[entry]
                        * math.exp(-links.rates[source // n_slots] * age)
                        / events.intensities[event, is_slow]
                    )
                    for k in range(n_slots + 1):
                        sums[is_slow, k] += share * traces[source, k]
            event_probabilities = probabilities[event - first]
            for k in range(n_slots):
                event_probabilities[k] = sums[0, k] + (1 - sums[0, n_slots]) * sums[1, k]
            for column in range(values.shape[1] * (values[event, 0] != 0)):
                totals[column] += values[event, column] * event_probabilities[:n_slots]
            event_probabilities[slot] = event_probabilities[n_slots] = 1
    return totals


@inner_kernel
def _update_trace(
    traces: FloatArray,
    trace_times: IntArray,
    links: TreeLinks,
    kernel_index: int,
    slot: int,
    time: int,
    probabilities: FloatArray,
) -> None:
    """Decay the trace of (`kernel_index`, `slot`) to `time`, and add `probabilities` to it."""
    row = kernel_index * (len(traces) // 3) + slot
    # The slow kernel counts each action once per session.
    if slot < 0 or (kernel_index == _SLOW and trace_times[row] == time):
        return
    decay = (
        math.exp(links.rates[kernel_index] * (trace_times[row] - time))
        if trace_times[row] > -NEVER
        else 0.0
    )
    for k in range(len(probabilities)):
        traces[row, k] = decay * traces[row, k] + probabilities[k]
    trace_times[row] = time
