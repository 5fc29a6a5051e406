"""Stochastic gradient ascent with negative sampling (Mikolov et al., 2013).

PV-DM, PV-DBOW and Skip-gram differ only in the vectors from which they predict an action.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lshp_core.embeddings.settings import EmbedSettings
from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import IntArray, inner_kernel, run_in_parallel, split_by_work
from lshp_core.runtime.numba_internals import prefetch
from lshp_core.runtime.progress import Progress, scale_progress

Vectors = NDArray[np.float32]

LEARNING_RATE = 0.05
NOISE_TABLE_BITS = 20
_FLOATS_PER_CACHE_LINE = 16
_MIN_ERROR = 0.0025  # as in word2vec, a smaller error updates nothing


class Network(NamedTuple):
    inputs: Vectors  # shape (action_count + 1, size); the last row pads a short context
    outputs: Vectors  # shape (action_count, (context_length + 1) * size)
    noise_table: IntArray  # shape (2**NOISE_TABLE_BITS,): actions, in proportion to count ** 0.75


class Batch(NamedTuple):
    """The users that one thread trains on, at a learning rate that decays linearly."""

    users: IntArray
    initial_rate: float
    final_rate: float
    seed: int


class Buffers(NamedTuple):
    """One thread's scratch arrays."""

    context: IntArray  # shape (context_length,): rows of `Network.inputs`
    samples: IntArray  # shape (negatives + 1,): the observed action, then the negative samples
    noise_indices: IntArray  # shape (negatives + 1,): prefetched indices for the next samples
    hidden: Vectors  # shape ((context_length + 1) * size,): the concatenated input vectors
    gradient: Vectors  # with respect to `hidden`, times the learning rate
    errors: Vectors  # shape (negatives + 1,): label minus predicted probability


def allocate_vectors(row_count: int, width: int) -> Vectors:
    """Return zeros aligned to a cache line, so that no SIMD load spans two lines."""
    buffer = np.zeros(row_count * width + _FLOATS_PER_CACHE_LINE, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % _FLOATS_PER_CACHE_LINE
    return buffer[start : start + row_count * width].reshape(-1, width)


def allocate_buffers(network: Network, negatives: int) -> Buffers:
    width = network.outputs.shape[1]
    context_length = width // network.inputs.shape[1] - 1
    hidden, gradient = allocate_vectors(2, width)
    return Buffers(
        context=np.empty(context_length, np.int64),
        samples=np.zeros(negatives + 1, np.int64),
        noise_indices=np.zeros(negatives + 1, np.int64),
        hidden=hidden,
        gradient=gradient,
        errors=np.empty(negatives + 1, np.float32),
    )


def build_noise_table(log: EventLog) -> IntArray:
    cumulative_weights = np.cumsum(log.events_per_action**0.75)
    length = 2**NOISE_TABLE_BITS
    quantiles = (np.arange(length) + 0.5) * cumulative_weights[-1] / length
    return np.searchsorted(cumulative_weights, quantiles).astype(np.int32)


def run_epochs(
    train_batch: Callable[[Batch], None],
    log: EventLog,
    settings: EmbedSettings,
    progress: Progress,
    threads: int | None,
) -> None:
    """Call `train_batch` on shuffled batches of users, while the learning rate decays to zero."""
    rng = np.random.default_rng(settings.seed)
    epochs = settings.epochs or 0
    for epoch in range(epochs):
        users = rng.permutation(len(log.users))
        ranges = split_by_work(np.append(0, np.cumsum(log.events_per_user[users])), max_ranges=1024)
        rates = LEARNING_RATE * (1 - np.linspace(epoch, epoch + 1, len(ranges) + 1) / epochs)
        batches = [
            Batch(
                users[user_range.start : user_range.stop],
                rates[index],
                rates[index + 1],
                int(rng.integers(2**62)),
            )
            for index, user_range in enumerate(ranges)
        ]
        epoch_progress = scale_progress(progress, epoch / epochs, (epoch + 1) / epochs)
        run_in_parallel(
            train_batch, batches, epoch_progress, "Learning user vectors", threads=threads
        )


@inner_kernel
def get_learning_rate(batch: Batch, user_index: int) -> float:
    decay = batch.final_rate - batch.initial_rate
    return batch.initial_rate + decay * user_index / len(batch.users)


@inner_kernel
def seed_sampler(network: Network, buffers: Buffers, seed: int) -> np.uint64:
    """Fill `buffers.noise_indices`, and return the generator's initial state."""
    for index in range(len(buffers.noise_indices)):
        buffers.noise_indices[index] = seed * index % len(network.noise_table)
    return np.uint64(seed)


@inner_kernel
def advance_state(state: np.uint64) -> np.uint64:
    """Return the next state of Knuth's 64-bit linear congruential generator."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@inner_kernel
def draw_samples(network: Network, buffers: Buffers, action: int, state: np.uint64) -> np.uint64:
    """Fill `buffers.samples` with `action` and its negative samples, and return the new state.

    Indices into the noise table are drawn one call early, so that their entries are prefetched.
    """
    buffers.samples[0] = action
    for index in range(1, len(buffers.samples)):
        state = advance_state(state)
        buffers.samples[index] = network.noise_table[buffers.noise_indices[index]]
        buffers.noise_indices[index] = state >> np.uint64(64 - NOISE_TABLE_BITS)
        prefetch(network.noise_table, buffers.noise_indices[index])
    return state


@inner_kernel
def take_gradient_step(
    network: Network, vector: Vectors, buffers: Buffers, learning_rate: float, is_frozen: bool
) -> None:
    """Ascend log σ(w·h) for the first of `buffers.samples`, plus log σ(−w·h) for the others.

    Args:
        network: Holds each sample's output weights w. It is updated unless `is_frozen`.
        vector: Shape (size,), updated in place. h concatenates the context's vectors and this one.
        buffers: With `context` and `samples` filled in.
        learning_rate: The step size.
        is_frozen: Whether only `vector` is updated.
    """
    context, samples, _, hidden, gradient, errors = buffers
    size = len(vector)
    for block in range(len(context) + 1):
        source = network.inputs[context[block]] if block < len(context) else vector
        hidden_block = hidden[block * size :]
        gradient_block = gradient[block * size :]
        for k in range(size):
            hidden_block[k] = source[k]
            gradient_block[k] = 0
    # The scores are independent, so computing them all first lets the processor pipeline them.
    for index, action in enumerate(samples):
        output = network.outputs[action]
        score = np.float32(0)
        for k in range(len(hidden)):
            score += output[k] * hidden[k]
        errors[index] = score
    for index, action in enumerate(samples):
        probability = np.float32(1) / (np.float32(1) + np.exp(-errors[index]))
        is_collision = index > 0 and action == samples[0]
        errors[index] = np.float32(0) if is_collision else np.float32(index == 0) - probability
    for index, action in enumerate(samples):
        if abs(errors[index]) < _MIN_ERROR:
            continue
        output = network.outputs[action]
        scale = np.float32(learning_rate) * errors[index]
        if is_frozen:
            for k in range(len(hidden)):
                gradient[k] += scale * output[k]
        else:
            for k in range(len(hidden)):
                weight = output[k]
                gradient[k] += scale * weight
                output[k] = weight + scale * hidden[k]
    for block in range(len(context) if is_frozen else 0, len(context) + 1):
        target = network.inputs[context[block]] if block < len(context) else vector
        gradient_block = gradient[block * size :]
        for k in range(size):
            target[k] += gradient_block[k]
