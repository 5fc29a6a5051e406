"""PV-DM as Tagami et al. (2015) define it, and PV-DBOW.

In PV-DM, a user's vector and those of their preceding actions predict the next action. PV-DBOW is
the same model with an empty context.
"""

import numpy as np

from lshp_core.embeddings.negative_sampling import (
    Batch,
    Buffers,
    Network,
    Vectors,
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
from lshp_core.runtime.progress import Progress, ignore_progress


class ParagraphVectors:
    """One trained vector for each user, with `context_length` preceding actions as context."""

    def __init__(
        self, log: EventLog, settings: EmbedSettings, progress: Progress, context_length: int
    ) -> None:
        action_count = len(log.actions)
        self.settings = settings.suited_to(len(log), action_count)
        size = self.settings.size or 0
        rng = np.random.default_rng(settings.seed)
        # User vectors start at zero, which keeps users with few events near the origin. Their
        # output weights must then be random, or every gradient would be zero. With no context
        # to absorb that noise, as in PV-DBOW, they start small.
        scale = size**-0.5 if context_length else 0.02 * size**-0.5
        outputs = allocate_vectors(action_count, (context_length + 1) * size)
        outputs[:, -size:] = rng.normal(0, scale, (action_count, size))
        inputs = allocate_vectors(action_count + 1, size)
        inputs[:] = rng.uniform(-1 / size, 1 / size, inputs.shape)
        self.network = Network(inputs, outputs, build_noise_table(log))
        self.vectors = self._train_users(log, progress, is_frozen=False)

    def infer(self, log: EventLog) -> Vectors:
        """Return vectors for a log whose actions begin with those of the training log."""
        return self._train_users(log, ignore_progress, is_frozen=True)

    def _train_users(self, log: EventLog, progress: Progress, is_frozen: bool) -> Vectors:
        network = self.network
        sequences = build_sequences(log, len(network.outputs), self.settings.seed)
        vectors = allocate_vectors(len(log.users), network.inputs.shape[1])

        def run_batch(batch: Batch) -> None:
            buffers = allocate_buffers(network, self.settings.negatives)
            train_batch(network, sequences, vectors, batch, buffers, is_frozen)

        # With a frozen network, users are independent, so all cores give the same result.
        threads = None if is_frozen else self.settings.threads
        run_epochs(run_batch, log, self.settings, progress, threads)
        return vectors


@inner_kernel
def train_batch(
    network: Network,
    sequences: Sequences,
    user_vectors: Vectors,
    batch: Batch,
    buffers: Buffers,
    is_frozen: bool,
) -> None:
    """Take one gradient step for each event. `user_vectors` has shape (user_count, size)."""
    padding = len(network.outputs)
    state = seed_sampler(network, buffers, batch.seed)
    for user_index, user in enumerate(batch.users):
        learning_rate = get_learning_rate(batch, user_index)
        start = sequences.offsets[user]
        for event in range(start, sequences.offsets[user + 1]):
            for lag in range(len(buffers.context)):
                previous = event - lag - 1
                buffers.context[lag] = sequences.actions[previous] if previous >= start else padding
            state = draw_samples(network, buffers, sequences.actions[event], state)
            take_gradient_step(network, user_vectors[user], buffers, learning_rate, is_frozen)
