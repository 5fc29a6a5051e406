"""Three architectures, each mapping a chunk of one lane's steps to one vector per step.

RTPP is Du et al.'s recurrent marked temporal point process (2016), NARM is Li et al.'s neural
attentive recommendation machine (2017), and SASRec is Kang and McAuley's self-attentive recommender
(2018).
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from lshp_core.baselines.neural.batching import STEPS, Steps
from lshp_core.baselines.neural.model_sizes import NARM, RTPP, SASREC, ModelSize
from lshp_core.runtime.jit import IntArray

Masks = tuple[jax.Array, jax.Array]  # dropout masks of the embeddings and the hidden states

_ATTENTION_WINDOW = 8  # the number of recent session states that NARM attends to
# SASRec's attention window, and its numbers of blocks and heads.
_WINDOW = 48
_BLOCKS = 2
_HEADS = 2


class Recommender(eqx.Module):
    """The base class. Tied input and output embeddings let it learn repeats of rare actions."""

    embedding: jax.Array  # the last row is for unknown actions
    bias: jax.Array

    def __init__(self, size: ModelSize, counts: IntArray, key: jax.Array) -> None:
        self.embedding = (
            (0.2 * jax.random.normal(key, (len(counts) + 1, size.embedding))).at[-1].set(0)
        )
        self.bias = jnp.asarray(np.log((counts + 0.1) / counts.sum()), jnp.float32)

    def create_initial_carry(self) -> Any:
        """Return the state that a lane carries into its first chunk."""
        raise NotImplementedError

    def __call__(self, carry: Any, steps: Steps, masks: Masks) -> tuple[Any, jax.Array]:
        raise NotImplementedError

    def compute_losses(self, vectors: jax.Array, steps: Steps) -> tuple[jax.Array, jax.Array]:
        """Return the summed negative log-likelihoods of actions (full softmax) and of times."""
        matrix = self.embedding[:-1]
        target = jnp.maximum(steps.target, 0).ravel()
        flat = vectors[..., : matrix.shape[1]].reshape(-1, matrix.shape[1])
        target_logits = (flat * matrix[target]).sum(-1) + self.bias[target]
        log_normaliser = jax.nn.logsumexp(flat @ matrix.T + self.bias, -1)
        return ((log_normaliser - target_logits) * (steps.target >= 0).ravel()).sum(), jnp.zeros(())


class Rtpp(Recommender):
    """RTPP. The last element of its output vector is the log hazard at a wait of zero."""

    cell: eqx.nn.LSTMCell
    output: eqx.nn.Linear
    timing: eqx.nn.Linear
    growth: jax.Array  # w in λ(τ) = exp(v·h + w τ + b)

    def __init__(self, size: ModelSize, counts: IntArray, key: jax.Array) -> None:
        keys = jax.random.split(key, 5)
        (embedding, hidden) = size
        super().__init__(size, counts, keys[0])
        cell = eqx.nn.LSTMCell(embedding + 2, hidden, key=keys[1])
        output = eqx.nn.Linear(hidden, embedding, False, key=keys[2])
        # Initialise the cell to moving averages of the embeddings, at several time scales.
        identity = jnp.eye(hidden, embedding)
        time_scales = jax.random.uniform(keys[3], (hidden,), minval=2, maxval=60)
        self.cell = eqx.tree_at(
            lambda layer: (layer.weight_ih, layer.weight_hh, layer.bias),
            cell,
            (
                (cell.weight_ih / 2).at[2 * hidden : 3 * hidden, :embedding].add(2 * identity),
                cell.weight_hh / 2,
                jnp.zeros(4 * hidden).at[hidden : 2 * hidden].set(jnp.log(time_scales)),
            ),
        )
        self.output = eqx.tree_at(
            lambda layer: layer.weight, output, 3 * identity.T + output.weight / 6
        )
        self.timing = eqx.nn.Linear(hidden, 1, key=keys[4])
        self.growth = jnp.float32(-0.5)

    def create_initial_carry(self) -> Any:
        return (jnp.zeros(self.cell.hidden_size),) * 2

    def __call__(self, carry: Any, steps: Steps, masks: Masks) -> tuple[Any, jax.Array]:
        inputs = jnp.column_stack(
            [self.embedding[steps.action] * masks[0], steps.gap, steps.opens_session]
        )
        carry, states = _scan_lstm(self.cell, carry, inputs, steps.opens_user)
        return carry, jnp.hstack(
            [jax.vmap(self.output)(states * masks[1]), jax.vmap(self.timing)(states)]
        )

    def compute_log_survival(self, log_hazard: jax.Array, waits: jax.Array) -> jax.Array:
        return -jnp.exp(log_hazard) * jnp.expm1(self.growth * waits) / self.growth

    def compute_losses(self, vectors: jax.Array, steps: Steps) -> tuple[jax.Array, jax.Array]:
        log_hazard = vectors[..., -1]
        waits = jnp.asarray(steps.wait)
        density = (log_hazard + self.growth * waits) * (
            steps.target >= 0
        ) + self.compute_log_survival(log_hazard, waits)
        return super().compute_losses(vectors, steps)[0], -(density * steps.is_timed).sum()


class Narm(Recommender):
    cell: eqx.nn.LSTMCell
    query: eqx.nn.Linear
    key: eqx.nn.Linear
    attention: eqx.nn.Linear
    bilinear: eqx.nn.Linear

    def __init__(self, size: ModelSize, counts: IntArray, key: jax.Array) -> None:
        keys = jax.random.split(key, 6)
        (embedding, hidden) = size
        super().__init__(size, counts, keys[0])
        cell = eqx.nn.LSTMCell(embedding, hidden, key=keys[1])
        forget_bias = jnp.zeros(4 * hidden).at[hidden : 2 * hidden].set(1)
        self.cell = eqx.tree_at(
            lambda layer: (layer.weight_ih, layer.bias), cell, (2 * cell.weight_ih, forget_bias)
        )
        shapes = (hidden, hidden), (hidden, hidden), (hidden, 1), (2 * hidden, embedding)
        self.query, self.key, self.attention, self.bilinear = (
            eqx.nn.Linear(*shape, False, key=layer_key)
            for shape, layer_key in zip(shapes, keys[2:], strict=True)
        )

    def create_initial_carry(self) -> Any:
        hidden = self.cell.hidden_size
        return (jnp.zeros(hidden),) * 2, jnp.zeros((_ATTENTION_WINDOW, hidden)), jnp.int32(0)

    def __call__(self, carry: Any, steps: Steps, masks: Masks) -> tuple[Any, jax.Array]:
        state, states = _scan_lstm(
            self.cell, carry[0], self.embedding[steps.action] * masks[0], steps.opens_session
        )
        window_states = jnp.vstack([carry[1], states])
        ages = _count_steps_since_reset(carry[2], steps.opens_session)
        queries = jax.vmap(self.query)(states)
        keys = jax.vmap(self.key)(window_states)
        local = jnp.zeros_like(states)
        for lag in range(_ATTENTION_WINDOW):
            window = slice(_ATTENTION_WINDOW - lag, _ATTENTION_WINDOW - lag + STEPS)
            weights = jax.vmap(self.attention)(jax.nn.sigmoid(queries + keys[window]))
            local += weights * (ages > lag)[:, None] * window_states[window]
        vectors = jax.vmap(self.bilinear)(jnp.hstack([states * masks[1], local * masks[1]]))
        return (state, window_states[-_ATTENTION_WINDOW:], ages[-1]), vectors


class _Block(eqx.Module):
    """Causal self-attention with a learnt relative position bias, and a feed-forward layer."""

    norms: tuple[eqx.nn.LayerNorm, eqx.nn.LayerNorm]
    projection: eqx.nn.Linear
    by_distance: jax.Array
    forward: eqx.nn.MLP

    def __init__(self, size: ModelSize, key: jax.Array) -> None:
        keys = jax.random.split(key)
        width = size.embedding
        self.norms = eqx.nn.LayerNorm(width), eqx.nn.LayerNorm(width)
        # Initialise the value projection to the identity, so attention averages recent actions.
        projection = eqx.nn.Linear(width, 3 * width, key=keys[0])
        initial_weight = (projection.weight / 2).at[2 * width :].set(jnp.eye(width))
        self.projection = eqx.tree_at(lambda layer: layer.weight, projection, initial_weight)
        self.by_distance = -jnp.outer(jnp.linspace(0.5, 2, _HEADS), jnp.log1p(jnp.arange(_WINDOW)))
        self.forward = eqx.nn.MLP(width, width, size.hidden, 1, key=keys[1])

    def __call__(
        self, past_cache: jax.Array, states: jax.Array, ages: jax.Array, mask: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Apply the block. `past_cache` holds the keys and values of earlier chunks."""
        projected = jax.vmap(self.projection)(jax.vmap(self.norms[0])(states)).reshape(
            STEPS, 3, _HEADS, -1
        )
        cache = jnp.concatenate([past_cache, projected[:, 1:]])
        distance = _WINDOW + np.arange(STEPS)[:, None] - np.arange(len(cache))
        is_visible = (distance >= 0) & (distance < jnp.minimum(ages, _WINDOW)[:, None])
        bias = self.by_distance[:, distance.clip(0, _WINDOW - 1)]
        attended = jax.nn.dot_product_attention(
            projected[:, 0], cache[:, 0], cache[:, 1], bias, is_visible[None]
        )
        states += attended.reshape(STEPS, -1) * mask
        return cache[-_WINDOW:], states + jax.vmap(self.forward)(
            jax.vmap(self.norms[1])(states)
        ) * mask[::-1]


class Sasrec(Recommender):
    blocks: list[_Block]
    norm: eqx.nn.LayerNorm

    def __init__(self, size: ModelSize, counts: IntArray, key: jax.Array) -> None:
        embedding_key, *keys = jax.random.split(key, _BLOCKS + 1)
        super().__init__(size, counts, embedding_key)
        self.blocks = [_Block(size, block_key) for block_key in keys]
        self.norm = eqx.nn.LayerNorm(size.embedding)

    def create_initial_carry(self) -> Any:
        return jnp.zeros(
            (_BLOCKS, _WINDOW, 2, _HEADS, self.embedding.shape[1] // _HEADS)
        ), jnp.int32(0)

    def __call__(self, carry: Any, steps: Steps, masks: Masks) -> tuple[Any, jax.Array]:
        width = self.embedding.shape[1]
        states = self.embedding[steps.action] * masks[0] * width**0.5
        ages = _count_steps_since_reset(carry[1], steps.opens_user)
        caches = []
        for block, past_cache in zip(self.blocks, carry[0], strict=True):
            cache, states = block(past_cache, states, ages, masks[1])
            caches.append(cache)
        return (jnp.stack(caches), ages[-1]), jax.vmap(self.norm)(states) / 2


ARCHITECTURES: dict[str, type[Recommender]] = {RTPP: Rtpp, NARM: Narm, SASREC: Sasrec}


def _scan_lstm(
    cell: eqx.nn.LSTMCell, state: Any, inputs: jax.Array, resets: Any
) -> tuple[Any, jax.Array]:
    def apply_cell(state: Any, step_input: tuple[jax.Array, jax.Array]) -> tuple[Any, jax.Array]:
        hidden, cell_state = cell(
            step_input[0], (state[0] * ~step_input[1], state[1] * ~step_input[1])
        )
        return (hidden, cell_state), hidden

    return jax.lax.scan(apply_cell, state, (inputs, resets))


def _count_steps_since_reset(carried_count: jax.Array, resets: Any) -> jax.Array:
    """Count the steps since the latest reset, including the current step."""
    positions = jnp.arange(STEPS)
    return positions + 1 - jax.lax.cummax(jnp.where(resets, positions, -carried_count))
