"""One data-parallel training step, for any loss."""

import dataclasses
import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import serialization

from age_datasets import InputError

AXIS = "devices"
RATE = "learning_rate"

Variables = dict[str, Any]
Batch = dict[str, Any]
Metrics = dict[str, jax.Array]
State = dict[str, Any]  # "variables", "optimizer" and perhaps "average"
# (variables, one device's batch, step within the stage) -> the whole batch's metrics, with "loss",
# and the collections that changed
Loss = Callable[[Variables, Batch, jax.Array], tuple[Metrics, Variables]]

_MOST_COMPILED_STEPS = 16


@dataclasses.dataclass(frozen=True)
class Program:
    """What a step computes. Its parts compare by value and hold no data.

    Attributes:
        averaging: The decay of a moving average of the parameters, or 0 for none.
        is_exact: Matmuls and convolutions keep all of float32, which GPUs and TPUs otherwise cut.
        schedule: The optimiser's rate by step, for the log.
    """

    loss: Loss
    optimizer: Callable[[], optax.GradientTransformation]
    averaging: float = 0.0
    is_exact: bool = False
    schedule: optax.Schedule | None = None

    def first_state(self, variables: Variables) -> State:
        state = {"variables": variables, "optimizer": self.optimizer().init(variables["params"])}
        if self.averaging:
            state["average"] = jax.tree.map(jnp.copy, variables["params"])
        return state

    def result(self, state: State) -> Variables:
        return state["variables"] | ({"params": state["average"]} if self.averaging else {})


@functools.lru_cache(_MOST_COMPILED_STEPS)
def make_step(program: Program) -> Any:
    """`(state, batch, number) -> (state, metrics)`.

    Equal programs share one: compiling takes longer than a fold on a frozen trunk.
    """
    optimizer = program.optimizer()

    def step(state: State, batch: Batch, number: jax.Array) -> tuple[State, Metrics]:
        variables = state["variables"]

        def of_params(params: Any) -> tuple[jax.Array, tuple[Metrics, Variables]]:
            metrics, changed = program.loss(variables | {"params": params}, batch, number)
            return metrics["loss"], (metrics, changed)

        # A user's layers and losses may know nothing of the other devices.
        with jax.default_matmul_precision("highest") if program.is_exact else nullcontext():
            outcome = jax.grad(of_params, has_aux=True)(variables["params"])
        gradients, (metrics, changed) = jax.tree.map(_agreed, outcome)
        updates, moments = optimizer.update(gradients, state["optimizer"], variables["params"])
        params = optax.apply_updates(variables["params"], updates)
        following = {"variables": variables | changed | {"params": params}, "optimizer": moments}
        if program.averaging:
            # Early on it forgets faster, or it would keep the random start.
            share = jnp.maximum(1 - program.averaging, 9 / (number + 10))
            following["average"] = optax.incremental_update(params, state["average"], share)
        return following, metrics | ({RATE: program.schedule(number)} if program.schedule else {})

    spread = functools.partial(jax.pmap, step, AXIS, in_axes=(None, 0, None), out_axes=None)
    if jax.process_count() > 1:
        return spread(donate_argnums=0)
    # pmap never lets go of what it compiles, until a long search reaches Linux's limit on maps.
    # Compiled by jit, the step is freed with this function, and is quicker to call.
    whole, split = _sharding(), _sharding(AXIS)
    alone = spread()
    del alone.lower  # jit would take it for its own
    return jax.jit(alone, in_shardings=(whole, split, whole), out_shardings=whole, donate_argnums=0)


def _agreed(leaf: jax.Array) -> jax.Array:
    return (jax.lax.pmean if jnp.issubdtype(leaf.dtype, jnp.inexact) else jax.lax.pmax)(leaf, AXIS)


def require_finite(tree: Any, step: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        raise InputError(
            f"the loss or the weights became non-finite by step {step}; earlier checkpoints are "
            "kept: train again, into a new `out`, with a lower `learning_rate` or `finetune_rate`"
        )


def starting_state(program: Program, variables: Variables, saved: State | None = None) -> State:
    """On the devices, in buffers of its own, since each step overwrites them.

    It is placed as a step returns it; otherwise the second step would compile again.
    """

    def copied(tree: Any) -> Any:
        return jax.device_put(jax.device_get(tree), _sharding(), may_alias=False)

    if saved:
        shapes = jax.eval_shape(program.first_state, variables)
        return copied(serialization.from_state_dict(shapes, saved))
    return jax.device_put(program.first_state(copied(variables)), _sharding())


def _sharding(*axes: str) -> jax.sharding.NamedSharding:
    mesh = jax.sharding.Mesh(jax.local_devices(), (AXIS,))
    return jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes))


def embed_in_chunks(
    embed: Callable[[Any, Any], tuple[Any, Any]], state: Any, chunks: Any
) -> tuple[Any, Any]:
    """Gradient caching: `embed(state, chunk) -> (state, outputs)` over a leading axis.

    Only the outputs are kept for the loss. Its gradient then goes back through one chunk at a time,
    which is embedded again, so memory holds the activations of a single chunk.
    """
    if len(jax.tree.leaves(chunks)[0]) == 1:
        return embed(state, jax.tree.map(lambda leaf: leaf[0], chunks))

    @jax.checkpoint
    def one(state: Any, chunk: Any) -> tuple[Any, Any]:
        return embed(jax.lax.stop_gradient(state), chunk)

    state, outputs = jax.lax.scan(one, state, chunks)
    return state, jax.tree.map(lambda leaf: jnp.reshape(leaf, (-1, *leaf.shape[2:])), outputs)
