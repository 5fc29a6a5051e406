"""An ensemble of MLPs trained to predict the outcomes after sampled cutoffs of a log."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.prediction import mlp
from lshp_core.prediction.cutoff_sampling import Features, compute_cutoff_features, sample_cutoffs
from lshp_core.prediction.queries import Queries
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress
from lshp_core.text.durations import HOUR

BLOCK_SIZE = 8192
_MAX_CUTOFFS_PER_NETWORK = 40_000
_MAX_CUTOFFS_PER_EVENT = 20
_ACTION_SLOT_COUNT = 30
# Traffic drifts, so each network oversamples late cutoffs, by a factor of up to exp(bias).
_RECENCY_BIASES = (1.0, 3.0, 6.0, 10.0)
_SCHEDULE = mlp.TrainingSchedule(
    width=24, epochs=3, max_steps=400, min_steps=200, learning_rate=0.01, weight_decay=0.2
)

# Maps cutoffs to the gradient of the loss on their outcomes, and the initial outputs.
LossFactory = Callable[[Queries], tuple[mlp.Gradient, FloatArray]]


class Ensemble(NamedTuple):
    nets: list[mlp.Network]
    slots: IntArray  # (n_actions,): the action's feature slot, or -1 if it has none
    span: IntArray  # the start and end times of the training log

    def compute_features(self, queries: Queries, goal_mask: BoolArray) -> Features:
        """Compute the network inputs. Unseen actions must be coded after the training actions."""
        unseen_slots = np.full(len(queries.log.actions) - len(self.slots), -1)
        return compute_cutoff_features(
            queries, goal_mask, np.append(self.slots, unseen_slots), self.span
        )

    def predict_mean(
        self,
        queries: Queries,
        goal_mask: BoolArray,
        inverse_link: Callable[[FloatArray], FloatArray],
        progress: Progress = ignore_progress,
    ) -> FloatArray:
        def predict_block(block: slice) -> FloatArray:
            inputs = self.compute_features(queries[block], goal_mask).values
            return np.mean([inverse_link(net(inputs)) for net in self.nets], axis=0)

        return np.vstack(
            run_in_parallel(
                predict_block, queries.split_blocks(BLOCK_SIZE), progress, "Forecasting"
            )
        )


def train_ensemble(
    log: EventLog,
    goal_mask: BoolArray,
    build_loss: LossFactory,
    seed: int,
    progress: Progress = ignore_progress,
) -> Ensemble:
    """Train one network per recency bias.

    Feature slots go to the actions performed by the most users who have a goal event.
    """
    has_goal = np.logical_or.reduceat(goal_mask, log.user_offsets[:-1])
    frequent_actions = np.argsort(-(log.counts.sign().T @ has_goal.astype(float)), kind="stable")[
        :_ACTION_SLOT_COUNT
    ]
    slots = np.full(len(log.actions), -1)
    span = np.array([log.start, log.end])
    slots[frequent_actions] = np.arange(len(frequent_actions))

    def train_member(index: int) -> mlp.Network:
        rng = np.random.default_rng([seed, index])
        sample_size = min(_MAX_CUTOFFS_PER_NETWORK, _MAX_CUTOFFS_PER_EVENT * len(log))
        cutoffs = sample_cutoffs(log, sample_size, HOUR, _RECENCY_BIASES[index], rng)
        inputs = compute_cutoff_features(cutoffs, goal_mask, slots, span).values
        return mlp.train_network(
            inputs, *build_loss(cutoffs), _SCHEDULE, seed + index, ignore_progress
        )

    nets = run_in_parallel(
        train_member, range(len(_RECENCY_BIASES)), progress, "Learning from earlier dates"
    )
    return Ensemble(nets, slots, span)
