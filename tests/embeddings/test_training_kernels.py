"""The kernels of PV-DM, PV-DBOW and Skip-gram, compared with NumPy reference implementations."""

import numpy as np
import pytest
from factories import make_log
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special

from lshp_core.embeddings import negative_sampling, paragraph_vectors, skip_gram
from lshp_core.embeddings.negative_sampling import NOISE_TABLE_BITS, Batch, Network
from lshp_core.embeddings.sequences import Sequences

# The generator's multiplication overflows by design.
pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:overflow")]

ACTION_COUNT = 5
SIZE = 3
NEGATIVES = 2
NOISE_TABLE = np.random.default_rng(0).integers(ACTION_COUNT, size=2**NOISE_TABLE_BITS, dtype="i4")
HISTORIES = st.lists(st.lists(st.integers(0, ACTION_COUNT - 1), max_size=6), min_size=1, max_size=3)


class ReferenceSampler:
    def __init__(self, seed):
        self.state = seed
        self.indices = [seed * index % len(NOISE_TABLE) for index in range(1, NEGATIVES + 1)]

    def draw_bits(self, bit_count):
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
        return self.state >> (64 - bit_count)

    def draw_negatives(self):
        negatives = NOISE_TABLE[self.indices]
        self.indices = [self.draw_bits(NOISE_TABLE_BITS) for _ in self.indices]
        return negatives


def make_network(seed, context_length):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(0, 0.3, (ACTION_COUNT + 1, SIZE))
    outputs = rng.normal(0, 0.3, (ACTION_COUNT, (context_length + 1) * SIZE))
    return Network(inputs.astype(np.float32), outputs.astype(np.float32), NOISE_TABLE)


def make_sequences(histories):
    actions = np.array([action for history in histories for action in history], np.int32)
    return Sequences(np.cumsum([0, *map(len, histories)]), actions)


def make_batch(histories, seed):
    """Return a batch with the users in reverse order, and each one's learning rate."""
    users = np.arange(len(histories))[::-1].copy()
    learning_rates = np.linspace(0.1, 0.05, len(users), endpoint=False)
    return Batch(users, 0.1, 0.05, seed), learning_rates


def take_reference_step(network, vector, context, action, sampler, learning_rate, is_frozen=False):
    hidden = np.concatenate([*network.inputs[context], vector])
    samples = [action, *(sample for sample in sampler.draw_negatives() if sample != action)]
    errors = (np.arange(len(samples)) == 0) - special.expit(network.outputs[samples] @ hidden)
    gradient = np.zeros(len(hidden))
    for sample, error in zip(samples, errors, strict=True):
        gradient += learning_rate * error * network.outputs[sample]
        if not is_frozen:
            network.outputs[sample] += learning_rate * error * hidden
    *context_gradients, vector_gradient = gradient.reshape(-1, SIZE)
    vector += vector_gradient
    if not is_frozen:
        np.add.at(network.inputs, context, np.reshape(context_gradients, (-1, SIZE)))


@given(st.integers(0, 10**6))
def test_update_equals_gradient_of_pv_dm_objective(seed):
    context = [1, 1, 5]
    samples = [2, 0, 4]
    shapes = [(ACTION_COUNT + 1, SIZE), (ACTION_COUNT, 4 * SIZE), (SIZE,)]
    offsets = np.cumsum([np.prod(shape) for shape in shapes])

    def unpack_parameters(flat):
        return list(map(np.reshape, np.split(flat, offsets[:-1]), shapes, strict=True))

    def compute_objective(flat):
        inputs, outputs, user = unpack_parameters(flat)
        scores = outputs[samples] @ np.concatenate([*inputs[context], user])
        return special.log_expit(scores[0]) + special.log_expit(-scores[1:]).sum()

    before = np.random.default_rng(seed).normal(0, 0.5, offsets[-1]).astype(np.float32)
    after = before.copy()
    inputs, outputs, user = unpack_parameters(after)
    network = Network(inputs, outputs, NOISE_TABLE)
    buffers = negative_sampling.allocate_buffers(network, NEGATIVES)
    buffers.context[:] = context
    buffers.samples[:] = samples
    negative_sampling.take_gradient_step(network, user, buffers, 0.1, False)
    expected = optimize.approx_fprime(before.astype(float), compute_objective)
    assert_allclose((after - before) / 0.1, expected, atol=1e-4)


@given(HISTORIES, st.integers(0, 10**6), st.integers(0, 3), st.booleans())
def test_paragraph_vectors_predict_events_from_preceding_actions(
    histories, seed, context_length, is_frozen
):
    actual = make_network(seed, context_length)
    expected = make_network(seed, context_length)
    actual_vectors = np.zeros((len(histories), SIZE), np.float32)
    expected_vectors = actual_vectors.copy()
    batch, learning_rates = make_batch(histories, seed)
    buffers = negative_sampling.allocate_buffers(actual, NEGATIVES)
    paragraph_vectors.train_batch(
        actual, make_sequences(histories), actual_vectors, batch, buffers, is_frozen
    )

    sampler = ReferenceSampler(seed)
    for user, learning_rate in zip(batch.users, learning_rates, strict=True):
        context = np.full(context_length, ACTION_COUNT)
        for action in histories[user]:
            take_reference_step(
                expected, expected_vectors[user], context, action, sampler, learning_rate, is_frozen
            )
            context = np.append(action, context)[:context_length]
    assert_allclose(actual_vectors, expected_vectors, atol=1e-5)
    assert_allclose(actual.inputs, expected.inputs, atol=1e-5)
    assert_allclose(actual.outputs, expected.outputs, atol=1e-5)


@given(HISTORIES, st.integers(0, 10**6), st.integers(1, 4))
def test_skip_gram_predicts_events_from_all_neighbours(histories, seed, window):
    actual = make_network(seed, 0)
    expected = make_network(seed, 0)
    batch, learning_rates = make_batch(histories, seed)
    buffers = negative_sampling.allocate_buffers(actual, NEGATIVES)
    skip_gram.train_batch(actual, make_sequences(histories), batch, buffers, window)

    sampler = ReferenceSampler(seed)
    no_context = np.empty(0, int)
    for user, learning_rate in zip(batch.users, learning_rates, strict=True):
        for index, action in enumerate(histories[user]):
            radius = 1 + sampler.draw_bits(32) * window // 2**32
            for neighbour_index, neighbour in enumerate(histories[user]):
                if 0 < abs(neighbour_index - index) <= radius:
                    vector = expected.inputs[neighbour]
                    take_reference_step(
                        expected, vector, no_context, action, sampler, learning_rate
                    )
    assert_allclose(actual.inputs, expected.inputs, atol=1e-5)
    assert_allclose(actual.outputs, expected.outputs, atol=1e-5)


def test_noise_table_is_proportional_to_counts_to_the_power_three_quarters():
    log = make_log(
        [("u", action, minute) for minute, action in enumerate("a" * 81 + "b" * 16 + "c")]
    )
    shares = np.bincount(negative_sampling.build_noise_table(log)) / 2**NOISE_TABLE_BITS
    assert_allclose(shares, np.array([27, 8, 1]) / 36, atol=1e-5)
