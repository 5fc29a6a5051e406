"""The MLP and its optimiser, compared with plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lshp_core.prediction import mlp

pytestmark = pytest.mark.kernels


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.05]))
def test_adam_steps_match_published_algorithm(seed, weight_decay):
    """Kingma and Ba (2015), with ε added before bias correction, and decoupled weight decay."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=5).astype(np.float32)
    moments = np.zeros((2, 5), np.float32)
    expected = weights.astype(float)
    first_moment = np.zeros(5)
    second_moment = np.zeros(5)
    for step in range(1, 31):
        gradients = rng.normal(size=5).astype(np.float32)
        learning_rate = rng.uniform(0.001, 0.1)
        first_moment = 0.9 * first_moment + 0.1 * gradients
        second_moment = 0.99 * second_moment + 0.01 * gradients**2
        corrected_root = (np.sqrt(second_moment) + 1e-3) / np.sqrt(1 - 0.99**step)
        update = first_moment / (1 - 0.9**step) / corrected_root + weight_decay * expected
        expected = expected - learning_rate * update
        mlp._apply_adam_step(weights, gradients, *moments, step, learning_rate, weight_decay)
        assert_allclose(weights, expected, atol=1e-5)


def test_network_learns_nonlinear_function():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(4000, 2)).astype(np.float32)
    targets = np.abs(inputs[:, :1]) + 3
    net = mlp.train_network(
        inputs,
        lambda out, rows: out - targets[rows],
        np.array([3.0]),
        mlp.TrainingSchedule(16, 30, 1000),
        0,
        lambda *_: None,
    )
    assert np.abs(net(inputs) - targets).mean() < 0.05


@given(st.integers(0, 10**6), st.integers(0, 5), st.integers(1, 40))
def test_forward_pass_matches_matrix_products(seed, n, width):
    rng = np.random.default_rng(seed)
    inputs, centre, hidden, output = (
        rng.normal(size=shape).astype(np.float32)
        for shape in ((n, 3), 3, (4, width), (width + 1, 2))
    )
    units = np.maximum(np.clip((inputs - centre) / 0.5, -6, 6) @ hidden[:-1] + hidden[-1], 0)
    actual = mlp.Network(centre, np.full(3, 0.5, np.float32), hidden, output)(inputs)
    assert_allclose(actual, units @ output[:-1] + output[-1], atol=1e-4)


@given(st.integers(0, 10**6))
def test_shared_rows_and_averaged_networks_match_dense_equivalents(seed):
    rng = np.random.default_rng(seed)
    per_row, shared, centre, *weights = (
        rng.normal(size=shape).astype(np.float32)
        for shape in ((7, 2), (3, 18), 20, (21, 4), (5, 1), (21, 3), (4, 1))
    )
    inputs = mlp.SharedRows(per_row, shared, rng.integers(3, size=7))
    rows = rng.integers(7, size=9)
    dense = np.hstack([per_row, shared[inputs.shared_row]])
    assert (inputs[rows] == dense[rows]).all() and (inputs[::2] == dense[::2]).all()
    nets = [mlp.Network(centre, np.abs(centre) + 1, *weights[k : k + 2]) for k in (0, 2)]
    expected = np.mean([net(dense)[:, 0] for net in nets], axis=0)
    assert_allclose(mlp.average_networks(nets).score(inputs), expected, atol=1e-4)
