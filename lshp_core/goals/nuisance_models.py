"""Nuisance models: the probabilities of the next action and of the goal, given the history.

Both are cross-fitted by user, so that no prediction is trained on that user's own outcome.
"""

from typing import NamedTuple

import numpy as np
import scipy

from lshp_core.prediction import mlp
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, kernel, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress

N_FOLDS = 2
_BLOCK_SIZE = 4096
_PRIOR_EVENTS = 5
_SCHEDULE = mlp.TrainingSchedule(
    width=24,
    epochs=4,
    max_steps=2400,
    min_steps=400,
    learning_rate=0.003,
    weight_decay=1.0,
    has_skip_connections=True,
)


class NuisancePredictions(NamedTuple):
    """Out-of-fold probabilities for each event."""

    actions: FloatArray  # (n_events, n_actions)
    goal: FloatArray


def estimate_transition_probabilities(
    contexts: IntArray, actions: IntArray, n_actions: int
) -> FloatArray:
    """Return P(action | context) from smoothed counts, of shape (n_contexts, n_actions)."""
    counts = np.bincount(
        contexts * n_actions + actions, minlength=2 * (n_actions + 1) * n_actions
    ).reshape(-1, n_actions)
    popularity = (counts.sum(axis=0) + 0.5) / (counts.sum() + 0.5 * n_actions)
    return _normalize_rows(counts + _PRIOR_EVENTS * popularity).astype(np.float32)


def fit_nuisance_models(
    histories: IntArray,
    contexts: IntArray,
    actions: IntArray,
    reached: BoolArray,
    folds: IntArray,
    n_actions: int,
    seed: int,
    progress: Progress,
) -> NuisancePredictions:
    """Cross-fit a network that corrects the count-based transition probabilities."""
    action_probabilities = np.empty((len(actions), n_actions), np.float32)
    goal_probabilities = np.empty(len(actions))

    def fit_fold(fold: int) -> None:
        held_out_rows = np.flatnonzero(folds == fold)
        train_rows = np.flatnonzero(folds != fold)
        transitions = estimate_transition_probabilities(
            contexts[train_rows], actions[train_rows], n_actions
        )

        def compute_gradient(scores: FloatArray, rows: IntArray) -> FloatArray:
            odds = np.exp(np.clip(scores, -20, 20))
            return _compute_loss_gradient(
                odds, transitions, contexts, actions, reached, train_rows[rows]
            )

        initial_biases = np.append(
            np.zeros(n_actions),
            scipy.special.logit((reached[train_rows].sum() + 1) / (len(train_rows) + 2)),
        )
        network = mlp.train_network(
            histories[train_rows],
            compute_gradient,
            initial_biases,
            _SCHEDULE,
            seed,
            progress if fold else ignore_progress,
        )
        for start in range(0, len(held_out_rows), _BLOCK_SIZE):
            rows = held_out_rows[start : start + _BLOCK_SIZE]
            scores = np.clip(network(histories[rows]), -20, 20)
            action_probabilities[rows] = _normalize_rows(
                np.exp(scores[:, :-1]) * transitions[contexts[rows]]
            )
            goal_probabilities[rows] = scipy.special.expit(scores[:, -1])

    run_in_parallel(fit_fold, range(N_FOLDS))
    return NuisancePredictions(action_probabilities, goal_probabilities)


def _normalize_rows(rows: FloatArray) -> FloatArray:
    return rows / rows.sum(axis=1, keepdims=True)


@kernel
def _compute_loss_gradient(
    odds: FloatArray,
    transitions: FloatArray,
    contexts: IntArray,
    actions: IntArray,
    reached: BoolArray,
    rows: IntArray,
) -> FloatArray:
    """Overwrite `odds` with the log-loss gradient, and return it.

    `odds` holds exp(scores), of shape (len(rows), n_actions + 1): a softmax over the actions, then
    a logistic output for the goal. `transitions` has shape (n_contexts, n_actions).
    """
    n_actions = transitions.shape[1]
    for index, row in enumerate(rows):
        total = np.float32(0)
        for k in range(n_actions):
            odds[index, k] *= transitions[contexts[row], k]
            total += odds[index, k]
        for k in range(n_actions):
            odds[index, k] /= total
        odds[index, actions[row]] -= 1
        odds[index, n_actions] = (
            odds[index, n_actions] / (1 + odds[index, n_actions]) - reached[row]
        )
    return odds
