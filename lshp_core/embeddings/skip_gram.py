"""Skip-gram (Mikolov et al., 2013): an action's vector predicts the actions around it."""

import numpy as np

from lshp_core.embeddings.negative_sampling import (
    Batch,
    Buffers,
    Network,
    Vectors,
    advance_state,
    allocate_buffers,
    allocate_vectors,
    build_noise_table,
    draw_samples,
    get_learning_rate,
    run_epochs,
    seed_sampler,
    take_gradient_step,
)
from lshp_core.embeddings.sequences import Sequences, build_sequences
from lshp_core.embeddings.settings import EmbedSettings
from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import inner_kernel
from lshp_core.runtime.progress import Progress

# The events in all epochs. With no vector for each user to learn, it needs fewer than PV-DM.
TRAINING_EVENTS = 7e5


class SkipGram:
    """A user's vector is the mean of their actions' vectors."""

    def __init__(self, log: EventLog, settings: EmbedSettings, progress: Progress) -> None:
        action_count = len(log.actions)
        settings = settings.suited_to(len(log), action_count, TRAINING_EVENTS)
        size = settings.size or 0
        inputs = allocate_vectors(action_count + 1, size)
        inputs[:] = np.random.default_rng(settings.seed).uniform(-1 / size, 1 / size, inputs.shape)
        network = Network(inputs, allocate_vectors(action_count, size), build_noise_table(log))
        sequences = build_sequences(log, action_count, settings.seed)

        def run_batch(batch: Batch) -> None:
            buffers = allocate_buffers(network, settings.negatives)
            train_batch(network, sequences, batch, buffers, settings.window)

        run_epochs(run_batch, log, settings, progress, settings.threads)
        self.action_vectors = inputs[:action_count]
        self.vectors = self.infer(log)

    def infer(self, log: EventLog) -> Vectors:
        """Return vectors for a log whose actions begin with those of the training log."""
        return average_action_vectors(log, self.action_vectors)


def average_action_vectors(log: EventLog, action_vectors: Vectors) -> Vectors:
    """Return each user's mean over their events of `action_vectors`, shape (action_count, size)."""
    counts = log.counts[:, : len(action_vectors)]
    event_counts = np.maximum(counts.sum(axis=1), 1)
    return np.asarray(counts @ action_vectors / event_counts[:, None], np.float32)


@inner_kernel
def train_batch(
    network: Network, sequences: Sequences, batch: Batch, buffers: Buffers, window: int
) -> None:
    """Predict each event from each of its neighbours, within a radius drawn from 1 to `window`."""
    state = seed_sampler(network, buffers, batch.seed)
    for user_index, user in enumerate(batch.users):
        learning_rate = get_learning_rate(batch, user_index)
        start = sequences.offsets[user]
        stop = sequences.offsets[user + 1]
        for event in range(start, stop):
            state = advance_state(state)
            radius = 1 + int((state >> np.uint64(32)) * np.uint64(window) >> np.uint64(32))
            for neighbour in range(max(start, event - radius), min(stop, event + radius + 1)):
                if neighbour != event:
                    state = draw_samples(network, buffers, sequences.actions[event], state)
                    vector = network.inputs[sequences.actions[neighbour]]
                    take_gradient_step(network, vector, buffers, learning_rate, False)
