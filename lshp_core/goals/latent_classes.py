"""Latent class model of users' action choices, to adjust for unobserved user types."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse

from lshp_core.events.column_ops import sample_indices
from lshp_core.events.event_log import EventLog
from lshp_core.goals.history_features import build_queries_before, encode_context, get_context_codes
from lshp_core.goals.nuisance_models import estimate_transition_probabilities
from lshp_core.runtime.jit import FloatArray, IntArray

_N_CLASSES = 8
_EM_ITERATIONS = 60
_REFINEMENT_ITERATIONS = 8
_MAX_TRAINING_USERS = 20_000
_PRIOR_EVENTS = 2.0


class ChoiceCounts(NamedTuple):
    """Sufficient statistics for P(action | context, class) ∝ `baseline` * class preference."""

    baseline: FloatArray  # (n_contexts, n_actions)
    actions: sparse.csr_array  # (n_users, n_actions): counts of actions
    contexts: sparse.csr_array  # (n_users, n_contexts): counts of contexts

    @classmethod
    def from_events(
        cls, users: IntArray, contexts: IntArray, actions: IntArray, shape: tuple[int, int]
    ) -> ChoiceCounts:
        baseline = estimate_transition_probabilities(contexts, actions, shape[1]).astype(float)
        action_counts, context_counts = (
            sparse.csr_array((np.ones(len(users)), (users, codes)), (shape[0], width))
            for codes, width in ((actions, shape[1]), (contexts, len(baseline)))
        )
        return cls(baseline, action_counts, context_counts)

    def select_users(self, users: IntArray) -> ChoiceCounts:
        return ChoiceCounts(self.baseline, self.actions[users], self.contexts[users])

    def compute_log_ratios(self, preferences: FloatArray) -> FloatArray:
        """Return log-likelihood ratios against `baseline`, of shape (n_users, n_classes)."""
        return self.actions @ np.log(preferences) - self.contexts @ np.log(
            self.baseline @ preferences
        )

    def update_preferences(self, preferences: FloatArray, membership: FloatArray) -> FloatArray:
        """Update `preferences` (n_actions, n_classes) by one step of iterative scaling."""
        expected = self.baseline.T @ (self.contexts.T @ membership / (self.baseline @ preferences))
        return (self.actions.T @ membership + _PRIOR_EVENTS) / (expected + _PRIOR_EVENTS)


def sample_latent_classes(
    log: EventLog, events: IntArray, slots: IntArray, path: IntArray, seed: int
) -> list[FloatArray]:
    """Fit classes by EM, and return a one-hot class per user, or [] if AIC rejects them.

    Each class is sampled from the posterior. Using the posterior itself would leak the actions that
    the network must predict, whereas a sample behaves like a label fixed in advance.
    """
    rng = np.random.default_rng(seed)
    exit_slot = int(slots.max()) + 1
    codes, users = np.unique(log.user_codes[events], return_inverse=True)
    contexts = get_context_codes(build_queries_before(log, events), slots)
    actions = slots[log.action_codes[events]]
    shape = (len(codes), exit_slot + 1)
    training_users = sample_indices(len(codes), _MAX_TRAINING_USERS)

    # Exclude path steps and exits: classes fitted to them would absorb the drivers' effects.
    is_off_path = ~np.isin(log.action_codes[events], path)
    off_path_counts = ChoiceCounts.from_events(
        users[is_off_path], contexts[is_off_path], actions[is_off_path], shape
    ).select_users(training_users)
    preferences: FloatArray = rng.lognormal(0, 0.5, (shape[1], _N_CLASSES))
    class_priors = np.full(_N_CLASSES, 1 / _N_CLASSES)
    for _ in range(_EM_ITERATIONS):
        membership = scipy.special.softmax(
            off_path_counts.compute_log_ratios(preferences) + np.log(class_priors), axis=1
        )
        class_priors = (membership.sum(axis=0) + 1) / (len(training_users) + _N_CLASSES)
        preferences = off_path_counts.update_preferences(preferences, membership)
    # Reject the mixture by AIC if its log-likelihood gain is less than its parameter count.
    if (
        scipy.special.logsumexp(
            off_path_counts.compute_log_ratios(preferences), axis=1, b=class_priors
        ).sum()
        < preferences.size
    ):
        return []

    # With the training memberships fixed, path steps and exits also inform class assignment.
    is_last = events == log.user_offsets[codes + 1][users] - 1
    full_counts = ChoiceCounts.from_events(
        np.append(users, users[is_last]),
        np.append(contexts, encode_context(actions[is_last], is_session_closed=False)),
        np.append(actions, np.full(is_last.sum(), exit_slot)),
        shape,
    )
    training_counts = full_counts.select_users(training_users)
    for _ in range(_REFINEMENT_ITERATIONS):
        preferences = training_counts.update_preferences(preferences, membership)
    log_posterior = full_counts.compute_log_ratios(preferences) + np.log(class_priors)
    one_hot = np.zeros((len(log.users), _N_CLASSES), np.float32)
    one_hot[codes, np.argmax(log_posterior + rng.gumbel(size=log_posterior.shape), axis=1)] = 1
    return [one_hot]
