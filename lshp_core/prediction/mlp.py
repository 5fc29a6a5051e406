"""A multilayer perceptron with one ReLU hidden layer, trained by Adam.

It is written in NumPy because starting a framework would take longer than the training.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray, kernel, split_into_slices
from lshp_core.runtime.numba_internals import prefetch
from lshp_core.runtime.progress import Progress
from lshp_core.runtime.thread_limits import single_threaded_blas

# Maps (outputs, row indices) to the gradient of those rows' summed loss with respect to outputs.
Gradient = Callable[[FloatArray, IntArray], FloatArray]

_BATCH_SIZE = 256
_ROWS_IN_CACHE = 1000
_FLOATS_PER_CACHE_LINE = 16


@dataclass(frozen=True, eq=False)
class SharedRows:
    """A matrix whose last columns are shared by many rows, and are stored and multiplied once."""

    per_row: FloatArray
    shared: FloatArray
    shared_row: IntArray  # (n_rows,): indices into `shared`

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.per_row), self.per_row.shape[1] + self.shared.shape[1]

    def __getitem__(self, rows: IntArray | slice) -> FloatArray:
        indices = np.arange(*rows.indices(len(self.per_row))) if isinstance(rows, slice) else rows
        return _gather_rows(self.per_row, self.shared, self.shared_row, indices)


class Network(NamedTuple):
    centre: FloatArray
    scale: FloatArray
    hidden: FloatArray  # the last row of each layer is its bias
    output: FloatArray  # with skip connections, the inputs' rows follow the hidden units'

    def __call__(self, inputs: FloatArray | IntArray) -> FloatArray:
        self._check_input_count(inputs.shape[1])
        standardised = _standardise_inputs(
            np.require(inputs, requirements="C"), self.centre, self.scale
        )
        units = np.maximum(_apply_layer(standardised, self.hidden), 0)
        return _apply_layer(
            np.hstack([units, standardised]) if self.has_skip_connections else units, self.output
        )

    def score(self, inputs: SharedRows) -> FloatArray:
        """Compute the single output of a network without skip connections."""
        self._check_input_count(inputs.shape[1])
        n_per_row = inputs.per_row.shape[1]
        shared = _apply_layer(
            _standardise_inputs(inputs.shared, self.centre[n_per_row:], self.scale[n_per_row:]),
            self.hidden[n_per_row:],
        )
        out = np.empty(len(inputs.per_row), np.float32)
        weights = self.output[:, 0].copy()
        for block in split_into_slices(len(out), _ROWS_IN_CACHE):
            per_row = (
                _standardise_inputs(
                    inputs.per_row[block], self.centre[:n_per_row], self.scale[:n_per_row]
                )
                @ self.hidden[:n_per_row]
            )
            out[block] = _compute_output(per_row, shared, inputs.shared_row[block], weights)
        return out

    def _check_input_count(self, n_inputs: int) -> None:
        if n_inputs != len(self.centre):  # kernels do not check bounds
            raise InputError(
                f"The saved model is damaged: a network has {len(self.centre)} inputs, "
                f"but there are {n_inputs} features."
            )

    @property
    def has_skip_connections(self) -> bool:
        return len(self.output) > self.hidden.shape[1] + 1

    def compute_contributions(self, inputs: FloatArray, output_index: int) -> FloatArray:
        """Attribute one output to the inputs, as gradient times standardised input."""
        standardised = _standardise_inputs(inputs, self.centre, self.scale)
        width = self.hidden.shape[1]
        is_active = _apply_layer(standardised, self.hidden) > 0
        slopes = (is_active * self.output[:width, output_index]) @ self.hidden[:-1].T
        return standardised * (
            slopes + self.output[width:-1, output_index] if self.has_skip_connections else slopes
        )


def average_networks(nets: Sequence[Network]) -> Network:
    """Merge `nets` into one network that returns the mean of their outputs.

    They must have been trained on the same inputs, without skip connections.
    """
    outputs = [net.output / len(nets) for net in nets]
    output = np.vstack([*(layer[:-1] for layer in outputs), sum(layer[-1] for layer in outputs)])
    return nets[0]._replace(hidden=np.hstack([net.hidden for net in nets]), output=output)


class TrainingSchedule(NamedTuple):
    width: int
    epochs: float
    max_steps: int
    min_steps: int = 0
    learning_rate: float = 0.012
    weight_decay: float = 0.05
    has_skip_connections: bool = False  # whether inputs also connect directly to the outputs


def build_logistic_loss(outcomes: BoolArray, is_observed: BoolArray) -> tuple[Gradient, FloatArray]:
    """Return the gradient of the logistic loss, and the base log odds as initial outputs."""
    base_log_odds = scipy.special.logit(
        ((outcomes & is_observed).sum(axis=0) + 0.02) / (is_observed.sum(axis=0) + 1)
    )
    return (
        lambda scores, rows: (scipy.special.expit(scores) - outcomes[rows]) * is_observed[rows],
        base_log_odds,
    )


@single_threaded_blas
def train_network(
    inputs: FloatArray | IntArray | SharedRows,
    gradient: Gradient,
    initial_output: FloatArray,
    schedule: TrainingSchedule,
    seed: int,
    progress: Progress,
) -> Network:
    """Train a network by minibatch Adam, starting from the constant `initial_output`.

    Output weights are initialised to zero, so a small data set changes the output little.
    """
    rng = np.random.default_rng(seed)
    (n_rows, n_inputs) = inputs.shape
    width = schedule.width
    sample = (
        inputs[:: n_rows // 5000 + 1].astype(np.float32)
        if n_rows
        else np.zeros((1, n_inputs), np.float32)
    )
    centre = sample.mean(axis=0)
    scale = np.maximum(sample.std(axis=0), 0.05)
    n_hidden = (n_inputs + 1) * width
    n_units = width + n_inputs * schedule.has_skip_connections + 1
    weights, gradients, first_moment, second_moment = np.zeros(
        (4, n_hidden + n_units * len(initial_output)), np.float32
    )
    (hidden, output), (hidden_gradient, output_gradient) = (
        (flat[:n_hidden].reshape(-1, width), flat[n_hidden:].reshape(-1, len(initial_output)))
        for flat in (weights, gradients)
    )
    hidden[:-1] = rng.normal(0, n_inputs**-0.5, (n_inputs, width))
    # One buffer holds the hidden units, the inputs and a bias column; each layer reads a slice.
    activations = np.ones((_BATCH_SIZE, width + n_inputs + 1), np.float32)
    units = activations if schedule.has_skip_connections else activations[:, -width - 1 :].copy()
    batch = activations[:, width:]
    n_steps = int(
        np.clip(
            np.ceil(schedule.epochs * n_rows / _BATCH_SIZE),
            schedule.min_steps * (n_rows > 0),
            schedule.max_steps,
        )
    )
    row_order = (
        rng.permuted(np.resize(np.arange(n_rows), n_steps * _BATCH_SIZE))
        if n_steps * _BATCH_SIZE >= n_rows
        else rng.permutation(n_rows)
    )
    for step in range(n_steps):
        if step % 100 == 0:
            progress(step / n_steps, "Learning")
        rows = row_order[step * _BATCH_SIZE : (step + 1) * _BATCH_SIZE]
        batch[:, :-1] = _standardise_inputs(inputs[rows], centre, scale)
        np.maximum(batch @ hidden, 0, out=units[:, :width])
        score_gradient = gradient(units @ output + initial_output.astype(np.float32), rows)
        np.matmul(units.T, score_gradient, out=output_gradient)
        np.matmul(
            batch.T,
            _mask_inactive_units(np.dot(score_gradient, output[:width].T), units),
            out=hidden_gradient,
        )
        learning_rate = schedule.learning_rate * min((step + 1) / 20, 1 - step / n_steps)
        _apply_adam_step(
            weights,
            gradients,
            first_moment,
            second_moment,
            step + 1,
            learning_rate,
            schedule.weight_decay,
        )
    output[-1] += initial_output
    return Network(centre, scale, hidden.copy(), output.copy())


@kernel
def _standardise_inputs(
    inputs: FloatArray | IntArray, centre: FloatArray, scale: FloatArray
) -> FloatArray:
    """Return (inputs - centre) / scale clipped to [-6, 6], as float32 (n_rows, n_inputs)."""
    out = np.empty(inputs.shape, np.float32)
    factor = np.float32(1) / scale
    for row in range(len(out)):
        for k in range(len(centre)):
            value = (np.float32(inputs[row, k]) - centre[k]) * factor[k]
            out[row, k] = min(max(value, np.float32(-6)), np.float32(6))
    return out


@kernel
def _gather_rows(
    per_row: FloatArray, shared: FloatArray, shared_row: IntArray, rows: IntArray
) -> FloatArray:
    """Return the `rows` of `per_row`, each concatenated with its row of `shared`.

    All rows are prefetched first, since random access is bound by memory latency.
    """
    n_per_row = per_row.shape[1]
    n_shared = shared.shape[1]
    out = np.empty((len(rows), n_per_row + n_shared), np.float32)
    shared_rows = shared_row[rows]
    for index, row in enumerate(rows):
        for k in range(0, n_per_row + _FLOATS_PER_CACHE_LINE - 1, _FLOATS_PER_CACHE_LINE):
            prefetch(per_row[row], k)
        for k in range(0, n_shared + _FLOATS_PER_CACHE_LINE - 1, _FLOATS_PER_CACHE_LINE):
            prefetch(shared[shared_rows[index]], k)
    for index, row in enumerate(rows):
        for k in range(n_per_row):
            out[index, k] = per_row[row, k]
        for k in range(n_shared):
            out[index, n_per_row + k] = shared[shared_rows[index], k]
    return out


def _apply_layer(inputs: FloatArray, weights: FloatArray) -> FloatArray:
    out = inputs @ weights[:-1]
    out += weights[-1]
    return out


@kernel
def _compute_output(
    per_row: FloatArray, shared: FloatArray, shared_row: IntArray, weights: FloatArray
) -> FloatArray:
    """Apply ReLU and the output layer to the sums of two parts of the pre-activations.

    `per_row` has shape (n_rows, width), `shared` (n_shared, width), `shared_row` (n_rows,) and
    `weights` (width + 1,), with the bias last.
    """
    out = np.empty(len(per_row), np.float32)
    for row, shared_index in enumerate(shared_row):
        total = weights[-1]
        for unit in range(per_row.shape[1]):
            total += (
                max(per_row[row, unit] + shared[shared_index, unit], np.float32(0)) * weights[unit]
            )
        out[row] = total
    return out


@kernel
def _mask_inactive_units(gradients: FloatArray, units: FloatArray) -> FloatArray:
    """Backpropagate `gradients`, shape (batch_size, width), through ReLU in place."""
    for row in range(len(gradients)):
        for unit in range(gradients.shape[1]):
            gradients[row, unit] *= units[row, unit] > 0
    return gradients


@kernel
def _apply_adam_step(
    weights: FloatArray,
    gradients: FloatArray,
    first_moment: FloatArray,
    second_moment: FloatArray,
    step: int,
    learning_rate: float,
    weight_decay: float,
) -> None:
    """Apply one Adam step with decoupled weight decay in place. Arrays have shape (n_weights,)."""
    step_size = np.float32(learning_rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    for k in range(len(weights)):
        first_moment[k] += np.float32(0.1) * (gradients[k] - first_moment[k])
        second_moment[k] += np.float32(0.01) * (
            gradients[k] * gradients[k] + np.float32(1e-12) - second_moment[k]
        )
        weights[k] -= (
            step_size * first_moment[k] / (np.sqrt(second_moment[k]) + np.float32(1e-3))
            + np.float32(learning_rate * weight_decay) * weights[k]
        )
