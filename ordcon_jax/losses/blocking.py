"""Sums over all pairs of rows, a block of rows at a time, so that memory grows with N, not N^2."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ordcon_jax.losses.collectives import gather
from ordcon_jax.losses.conventions import AxisName
from ordcon_jax.losses.geometry import dot

# (dot products [B, N], the block's anchors, every partner) -> the block's sum
PairTerm = Callable[[jax.Array, Any, Any], jax.Array]

# Up to here the whole Gram matrix is kept (64 MB in float32): its symmetry saves a matmul.
WHOLE_GRAM_ROWS = 4096
_CPU_BLOCK_PAIRS = 2**19  # stays in the cache
_BLOCK_PAIRS = 2**24
_STRIP = 16
_FEWEST_MATMUL_ROWS = (
    512  # below this, adding up the partners' gradients costs more than the matmul
)


def sum_over_pairs(
    term: PairTerm,
    features: jax.Array,
    anchors: Any,
    partners: Any,
    axis_name: AxisName,
    block_size: int | None,
    order: jax.Array | None = None,
) -> jax.Array:
    """Sum `term` over this device's rows, each against the whole batch.

    `anchors` has one entry per local row, and `term` must give 0 for an entry of zeros, which pads
    the last block. `partners` describes the gathered batch, and goes to every block whole; `order`
    lists the batch's rows as `partners` has them, if it has them rearranged.
    """
    if block_size is not None and block_size < 1:
        raise ValueError(f"block_size must be at least 1, not {block_size}")
    everyone = gather(features, axis_name)
    everyone = everyone if order is None else everyone[order]
    pairs = _CPU_BLOCK_PAIRS if jax.default_backend() == "cpu" else _BLOCK_PAIRS
    size = block_size or max(1, pairs // len(everyone))

    def from_gram(block: Any, partners: Any) -> jax.Array:
        return term(block[0], block[1], partners)

    def from_features(block: Any, shared: Any) -> jax.Array:
        return term(dot(block[0], shared[0]), block[1], shared[1])

    if axis_name is None and block_size is None and len(features) <= WHOLE_GRAM_ROWS:
        if order is not None:
            anchors = jax.tree.map(lambda leaf: leaf[order], anchors)
        return _sum_blocks(from_gram, size, (_gram(everyone), anchors), partners)
    size = block_size or max(size, _FEWEST_MATMUL_ROWS)
    return _sum_blocks(from_features, size, (features, anchors), (everyone, partners))


@jax.custom_jvp
def _gram(features: jax.Array) -> jax.Array:
    return dot(features, features)


@_gram.defjvp
def _gram_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    half = dot(tangents[0], primals[0])
    # Fused into the addition, the transpose misses the CPU's cache on every element.
    return _gram(primals[0]), half + _transposed(half)


def _sum_blocks(function: Callable[..., jax.Array], size: int, rows: Any, shared: Any) -> jax.Array:
    count = len(rows[0])
    blocks = -(-count // size)
    if blocks == 1:
        return function(rows, shared)
    size = -(-count // blocks)

    def split(leaf: jax.Array) -> jax.Array:
        padding = [(0, blocks * size - count)] + [(0, 0)] * (leaf.ndim - 1)
        return jnp.pad(leaf, padding).reshape(blocks, size, *leaf.shape[1:])

    return _scan_blocks(function, jax.tree.map(split, rows), shared)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _scan_blocks(function: Callable[..., jax.Array], blocks: Any, shared: Any) -> jax.Array:
    return jax.lax.map(lambda block: function(block, shared), blocks).sum()


def _scan_blocks_jvp(
    function: Callable[..., jax.Array], primals: Any, tangents: Any
) -> tuple[jax.Array, jax.Array]:
    """The sum is a scalar, so each block's gradient is taken on the spot: nothing is kept for a
    backward pass, and nothing is computed twice."""
    moving = jax.tree.map(
        lambda tangent: not isinstance(tangent, jax.custom_derivatives.SymbolicZero), tangents
    )

    def only_moving(tree: Any) -> Any:
        return jax.tree.map(lambda moves, leaf: leaf if moves else None, moving, tree)

    blocks, shared = primals

    def step(shared_gradient: Any, block: Any) -> tuple[Any, Any]:
        def of_moving(part: Any) -> jax.Array:
            whole = jax.tree.map(
                lambda old, new: old if new is None else new, (block, shared), part
            )
            return function(*whole)

        value, (of_block, of_shared) = jax.value_and_grad(of_moving)(only_moving((block, shared)))
        return jax.tree.map(jnp.add, shared_gradient, of_shared), (value, of_block)

    zeros = jax.tree.map(jnp.zeros_like, only_moving(primals)[1])
    of_shared, (values, of_blocks) = jax.lax.scan(step, zeros, blocks)
    products = jax.tree.map(
        lambda gradient, tangent: (gradient * tangent).sum(),
        (of_blocks, of_shared),
        only_moving(tangents),
    )
    return values.sum(), sum(jax.tree.leaves(products))  # type: ignore[return-value]


_scan_blocks.defjvp(_scan_blocks_jvp, symbolic_zeros=True)


def _transposed(square: jax.Array) -> jax.Array:
    """On a CPU, strip by strip: XLA's own transpose misses the cache on every element."""
    strips, remainder = divmod(len(square), _STRIP)
    if remainder or jax.default_backend() != "cpu":
        return square.T
    turned = jax.lax.map(jnp.transpose, square.reshape(strips, _STRIP, -1))
    return turned.swapaxes(0, 1).reshape(square.shape)
