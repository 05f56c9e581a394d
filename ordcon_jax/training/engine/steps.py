"""One data-parallel training step, for any loss."""

import ctypes
import platform
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ordcon_jax.models.encoder import Variables

AXIS = "devices"

Batch = dict[str, Any]
Metrics = dict[str, jax.Array]
State = dict[str, Any]  # "variables" and "optimizer"
# (variables, one device's batch, step within the stage) -> the whole batch's metrics, with "loss",
# and the collections that changed
Loss = Callable[[Variables, Batch, jax.Array], tuple[Metrics, Variables]]
Step = Callable[[State, Batch, np.int32], tuple[State, Metrics]]

_MOST_SHARED_STEPS = 16
_shared_steps: dict[Hashable, Step] = {}


def make_step(loss: Loss, optimizer: optax.GradientTransformation) -> Step:
    def step(state: State, batch: Batch, number: jax.Array) -> tuple[State, Metrics]:
        variables = state["variables"]

        def of_params(params: Any) -> tuple[jax.Array, tuple[Metrics, Variables]]:
            metrics, changed = loss(variables | {"params": params}, batch, number)
            return metrics["loss"], (metrics, changed)

        gradients, (metrics, changed) = jax.grad(of_params, has_aux=True)(variables["params"])
        gradients = jax.lax.pmean(gradients, AXIS)
        updates, optimizer_state = optimizer.update(
            gradients, state["optimizer"], variables["params"]
        )
        params = optax.apply_updates(variables["params"], updates)
        variables = variables | changed | {"params": params}
        return {"variables": variables, "optimizer": optimizer_state}, metrics

    return jax.pmap(step, AXIS, in_axes=(None, 0, None), out_axes=None, donate_argnums=0)


def shared_step(program: Hashable, loss: Loss, optimizer: optax.GradientTransformation) -> Step:
    """One step for all equal programs: compiling takes longer than a fold on a frozen backbone."""
    program = program or object()
    if program not in _shared_steps:
        if len(_shared_steps) >= _MOST_SHARED_STEPS:
            # JAX keeps compiled code mapped, until a long experiment reaches Linux's limit on maps.
            _shared_steps.clear()
            jax.clear_caches()
        _shared_steps[program] = make_step(loss, optimizer)
    return _shared_steps[program]


def replicate(state: State) -> State:
    """Place the state as a step returns it; otherwise the second step would compile again."""
    mesh = jax.sharding.Mesh(jax.local_devices(), (AXIS,))
    return jax.device_put(state, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec()))


def embed_in_chunks(
    embed: Callable[[Any, Any], tuple[Any, Any]], statistics: Any, chunks: Any
) -> tuple[Any, Any]:
    """Gradient caching: `embed(statistics, chunk) -> (statistics, rows)` over a leading axis.

    Only the rows are kept for the loss. Its gradient then goes back through one chunk at a time,
    which is embedded again, so memory holds the activations of a single chunk.
    """
    if len(jax.tree.leaves(chunks)[0]) == 1:
        return embed(statistics, jax.tree.map(lambda leaf: leaf[0], chunks))

    @jax.checkpoint
    def one(statistics: Any, chunk: Any) -> tuple[Any, Any]:
        return embed(jax.lax.stop_gradient(statistics), chunk)

    statistics, rows = jax.lax.scan(one, statistics, chunks)
    return statistics, jax.tree.map(lambda leaf: jnp.reshape(leaf, (-1, *leaf.shape[2:])), rows)


def keep_freed_memory() -> None:
    """Stop glibc handing a CPU step's scratch memory back, to fault it in again on the next."""
    if jax.default_backend() == "cpu" and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
