"""Training of the neural baselines with early stopping, and their `Predictor` interface."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from lshp_core.baselines.neural import batching
from lshp_core.baselines.neural.batching import LANES, STEPS, Steps
from lshp_core.baselines.neural.model_sizes import EPOCH_EVENTS, RTPP, get_model_size
from lshp_core.baselines.neural.networks import ARCHITECTURES, Recommender, Rtpp
from lshp_core.events.event_log import EventLog
from lshp_core.prediction.protocol import TrainingData
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.prediction.ranking import Ranks, rank_dense
from lshp_core.runtime.jit import FloatArray, IntArray
from lshp_core.runtime.progress import Progress, ignore_progress

_LEARNING_RATE = 0.005
_DROPOUT = (0.15, 0.25)
_MAX_EPOCHS = 60
_EXPECTED_EPOCHS = 14
_MAX_PLATEAUS = 3
_MIN_RELATIVE_IMPROVEMENT = 0.003
_TIME_WEIGHT = 0.3
# Between validations, so that training on a small log does not stop before it has begun to learn.
_MIN_STEPS_PER_EPOCH = 30
_SCORES_PER_BLOCK = 2**22

_optimiser = optax.chain(
    optax.clip_by_global_norm(1.0), optax.scale_by_adam(), optax.add_decayed_weights(0.02)
)


def _create_batch_carry(model: Recommender) -> Any:
    return jax.tree.map(
        lambda leaf: jnp.broadcast_to(leaf, (LANES, *leaf.shape)), model.create_initial_carry()
    )


def _run_forward(
    model: Recommender, carry: Any, steps: Steps, masks: Any = (1, 1)
) -> tuple[Any, jax.Array]:
    """Run `model` over all lanes. `masks` are the input and output dropout masks for training."""
    masks = tuple(
        jnp.broadcast_to(mask, (STEPS, LANES, *(jnp.shape(mask)[2:] or (1,)))) for mask in masks
    )
    return jax.vmap(model.__call__, (0, 1, 1), (0, 1))(carry, steps, masks)


@eqx.filter_jit
def _train_step(
    state: tuple[Recommender, Any], carry: Any, steps: Steps, masks: Any, learning_rate: np.float32
) -> tuple[tuple[Recommender, Any], Any]:
    def compute_loss(model: Recommender) -> tuple[jax.Array, Any]:
        next_carry, vectors = _run_forward(model, carry, steps, masks)
        action_loss, time_loss = model.compute_losses(vectors, steps)
        return (action_loss + _TIME_WEIGHT * time_loss) / (LANES * STEPS), next_carry

    model, optimiser_state = state
    gradients, next_carry = eqx.filter_grad(compute_loss, has_aux=True)(model)  # type: ignore[no-untyped-call]
    updates, optimiser_state = _optimiser.update(
        gradients, optimiser_state, eqx.filter(model, eqx.is_array)
    )
    return (
        eqx.apply_updates(model, jax.tree.map(lambda leaf: -learning_rate * leaf, updates)),
        optimiser_state,
    ), next_carry


_encode = eqx.filter_jit(_run_forward)


@eqx.filter_jit
def _compute_action_loss(model: Recommender, vectors: jax.Array, steps: Steps) -> jax.Array:
    return model.compute_losses(vectors, steps)[0]


class NeuralPredictor:
    uses_time: ClassVar[bool] = False

    def __init__(self, model: Recommender, summary: str = "") -> None:
        self.model = model
        self.summary = summary
        self.n_actions = len(model.bias)
        self._encoded: tuple[EventLog, FloatArray] | None = None

    def encode_chunks(self, grid: IntArray, steps: Steps) -> Any:
        """Yield each chunk's event indices, its steps, and the output vector after each step."""
        carry = _create_batch_carry(self.model)
        for events in grid:
            chunk = batching.gather_chunk(steps, events)
            carry, vectors = _encode(self.model, carry, chunk)
            yield events, chunk, vectors

    def encode_queries(self, queries: Queries) -> FloatArray:
        log = queries.log
        encoded = self._encoded
        if encoded is None or encoded[0] is not log:
            steps = batching.build_steps(
                log, self.n_actions, log.has_history, np.random.default_rng(0)
            )
            by_event = np.empty(
                (len(log) + 1, self.model.embedding.shape[1] + isinstance(self.model, Rtpp)),
                np.float32,
            )
            for events, _, vectors in self.encode_chunks(batching.build_batch_grid(log), steps):
                by_event[events] = vectors
            self._encoded = encoded = log, by_event
        return encoded[1][queries.stop - 1] * (queries.stop > queries.start)[:, None]

    def rank_cases(self, cases: Cases, progress: Progress = ignore_progress) -> Ranks:
        vectors = self.encode_queries(cases.queries)
        block_size = max(_SCORES_PER_BLOCK // self.n_actions, 1)
        matrix = np.asarray(self.model.embedding[:-1]).T
        bias = np.asarray(self.model.bias)
        ranks: list[IntArray] = [np.empty((2, 0), np.int64)]
        for first in range(0, len(cases), block_size):
            progress(first / len(cases), "Ranking")
            block = slice(first, first + block_size)
            ranks.append(
                rank_dense(
                    vectors[cases.query_of_case[block], : len(matrix)] @ matrix + bias,
                    cases.actions[block],
                )
            )
        return Ranks(*np.hstack(ranks))


class TimedNeuralPredictor(NeuralPredictor):
    def compute_log_survival(self, queries: Queries, delays: FloatArray) -> FloatArray:
        assert isinstance(self.model, Rtpp)
        log_hazard = jnp.asarray(self.encode_queries(queries)[:, -1:])
        return np.asarray(
            self.model.compute_log_survival(log_hazard, jnp.asarray(batching.to_log_scale(delays))),
            float,
        )


def train_neural_predictor(
    kind: str, preset: str, training: TrainingData, progress: Progress
) -> NeuralPredictor:
    """Train a network. On a validation plateau, restore the best weights and reduce the rate."""
    log = training.train_log
    rng = np.random.default_rng(training.seed)
    size = get_model_size(kind, preset, len(log.actions))
    n_actions = len(log.actions)
    held_out = (
        training.validation if len(training.validation) else Cases.from_mask(log, log.has_history)
    )
    validation_log = held_out.queries.log
    target_mask = np.zeros(len(held_out.queries.log), np.bool_)
    target_mask[held_out.events] = True
    validation_steps = batching.build_steps(validation_log, n_actions, target_mask, rng)
    validation_grid = batching.build_batch_grid(
        validation_log, np.random.default_rng(training.seed), EPOCH_EVENTS / 2
    )
    # Dropout masks are precomputed, since drawing them would take longer than a training step.
    masks = [
        tuple(
            jax.device_put(
                np.float32(rng.random((STEPS, LANES, width)) > dropout_rate)
                / np.float32(1 - dropout_rate)
            )
            for width, dropout_rate in zip(size, _DROPOUT, strict=True)
        )
        for _ in range(64)
    ]
    model = ARCHITECTURES[kind](size, log.events_per_action, jax.random.key(training.seed))
    best = state = model, _optimiser.init(eqx.filter(model, eqx.is_array))
    best_loss = np.inf
    n_plateaus = 0
    learning_rate = _LEARNING_RATE * (64 / size.hidden) ** 0.5
    for epoch in range(1, _MAX_EPOCHS + 1):
        n_steps = 0
        while n_steps < _MIN_STEPS_PER_EPOCH:
            steps = batching.build_steps(log, n_actions, log.has_history, rng)
            carry = _create_batch_carry(model)
            for events in batching.build_batch_grid(log, rng, EPOCH_EVENTS):
                progress(epoch / (epoch + _EXPECTED_EPOCHS / 2), f"Training, epoch {epoch}")
                state, carry = _train_step(
                    state,
                    carry,
                    batching.gather_chunk(steps, events),
                    masks[rng.integers(len(masks))],
                    np.float32(learning_rate),
                )
                n_steps += 1
        encoded_chunks = NeuralPredictor(state[0]).encode_chunks(validation_grid, validation_steps)
        loss = sum(
            float(_compute_action_loss(state[0], vectors, chunk))
            for _, chunk, vectors in encoded_chunks
        )
        if not loss < best_loss * (1 - _MIN_RELATIVE_IMPROVEMENT):
            n_plateaus = n_plateaus + 1
            learning_rate = learning_rate / 3
        if loss < best_loss:
            best = state
            best_loss = loss
        if n_plateaus == _MAX_PLATEAUS:
            break
        state = best
    summary = f"embedding {size.embedding}, hidden {size.hidden}, {epoch} epochs"
    if len(log) > EPOCH_EVENTS:
        summary += f" of {EPOCH_EVENTS:,} random events"
    return (TimedNeuralPredictor if kind == RTPP else NeuralPredictor)(best[0], summary)
