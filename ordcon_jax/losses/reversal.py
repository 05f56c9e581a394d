"""Gradient reversal (Eq. 22) and its schedule (Eq. 26)."""

from typing import Any

import jax
import jax.numpy as jnp

from ordcon_jax.losses.conventions import Number, Scalar


@jax.custom_jvp
def gradient_reversal(x: Any, strength: Number) -> Any:
    """Return `x`, and multiply its gradient by `-strength`.

    Returns:
        The input, unchanged.

    Example:
        >>> float(jax.grad(lambda x: 3 * gradient_reversal(x, 0.5))(1.0))
        -1.5
    """
    return x


@gradient_reversal.defjvp
def _reverse(primals: Any, tangents: Any) -> tuple[Any, Any]:
    x, strength = primals
    return x, jax.tree.map(lambda leaf: jnp.asarray(-strength * leaf, leaf.dtype), tangents[0])


def reversal_schedule(progress: Number, *, start: float = 0.5, gamma: float = 10.0) -> Scalar:
    """The `strength` for `gradient_reversal` when `progress`, from 0 to 1, of training is done.

    Before `start` it is -1, which lets the gradient through unchanged. From there it is
    `2 / (1 + exp(-gamma * t)) - 1`, with `t` running from 0 at `start` to 1 at the end.

    Returns:
        A scalar strength for `gradient_reversal`.

    Example:
        >>> [round(float(reversal_schedule(done)), 3) for done in (0.25, 0.5, 0.6, 1.0)]
        [-1.0, 0.0, 0.762, 1.0]
    """
    if not 0 <= start < 1:
        raise ValueError(f"start must be at least 0 and below 1, not {start}")
    t = (progress - start) / (1 - start)
    return jnp.where(t < 0, -1.0, jnp.tanh(gamma * t / 2))
