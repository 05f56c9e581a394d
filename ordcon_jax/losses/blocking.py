"""Sums over all pairs of rows, a block of rows at a time, so that memory grows with N, not N^2."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ordcon_jax.losses.collectives import gather
from ordcon_jax.losses.conventions import AxisName
from ordcon_jax.losses.geometry import dot
from ordcon_jax.losses.gram import gram_gradient, gram_of

# (dot products [B, N], the block's anchors, every partner) -> the block's sum
PairTerm = Callable[[jax.Array, Any, Any], jax.Array]

# Up to here the whole Gram matrix is kept (64 MB in float32): its symmetry saves 1.4 matmuls.
WHOLE_GRAM_ROWS = 4096
_CPU_BLOCK_PAIRS = 2**19  # stays in the cache
_BLOCK_PAIRS = 2**24
_FEWEST_MATMUL_ROWS = 512  # below this, adding up the partners' gradients outweighs the matmul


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
        return _sum(_Blocks(from_gram, size, True), (everyone, anchors), partners)
    size = block_size or max(size, _FEWEST_MATMUL_ROWS)
    return _sum(_Blocks(from_features, size, False), (features, anchors), (everyone, partners))


class _Blocks(NamedTuple):
    """A function of a block of rows and of what all blocks share.

    Attributes:
        of_gram: It takes rows of the features' Gram matrix, in place of the features.
    """

    function: Callable[[Any, Any], jax.Array]
    size: int
    of_gram: bool

    def split(self, rows: Any) -> Any:
        count = len(rows[0])
        blocks = -(-count // self.size)
        size = -(-count // blocks)

        def of_leaf(leaf: jax.Array) -> jax.Array:
            padding = [(0, blocks * size - count)] + [(0, 0)] * (leaf.ndim - 1)
            return jnp.pad(leaf, padding).reshape(blocks, size, *leaf.shape[1:])

        return jax.tree.map(of_leaf, (gram_of(rows[0]), rows[1]) if self.of_gram else rows)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sum(how: _Blocks, rows: Any, shared: Any) -> jax.Array:
    return jax.lax.map(lambda block: how.function(block, shared), how.split(rows)).sum()


def _sum_jvp(how: _Blocks, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """The sum is a scalar, so each block's gradient is taken on the spot, and takes that block's
    place in memory: nothing is kept for a backward pass, and nothing is computed twice."""
    moving = jax.tree.map(
        lambda tangent: not isinstance(tangent, jax.custom_derivatives.SymbolicZero), tangents
    )

    def only_moving(tree: Any) -> Any:
        return jax.tree.map(lambda moves, leaf: leaf if moves else None, moving, tree)

    def with_moving(tree: Any, part: Any) -> Any:
        return jax.tree.map(lambda old, new: old if new is None else new, tree, part)

    rows, shared = primals
    blocks = how.split(rows)

    def block_at(place: Any, stored: Any) -> Any:
        take = functools.partial(jax.lax.dynamic_index_in_dim, index=place, keepdims=False)
        return jax.tree.map(take, with_moving(blocks, stored))

    def step(state: Any, place: jax.Array) -> tuple[Any, jax.Array]:
        block, stored, so_far = state
        value, (of_block, of_shared) = jax.value_and_grad(
            lambda part: how.function(*with_moving((block, shared), part))
        )(only_moving((block, shared)))
        put = functools.partial(jax.lax.dynamic_update_index_in_dim, index=place, axis=0)
        stored = jax.tree.map(put, stored, of_block)
        # Read only after writing, or XLA copies all the blocks to overwrite one.
        return (
            block_at(place + 1, stored),
            stored,
            jax.tree.map(jnp.add, so_far, of_shared),
        ), value

    stored, zeros = only_moving((blocks, jax.tree.map(jnp.zeros_like, shared)))
    start, places = (block_at(0, stored), stored, zeros), jnp.arange(len(blocks[0]))
    (_, of_blocks, of_shared), values = jax.lax.scan(step, start, places)
    of_first, of_anchors = jax.tree.map(
        lambda leaf: jax.lax.collapse(leaf, 0, 2)[: len(rows[0])], of_blocks
    )
    if how.of_gram and of_first is not None:
        of_first = gram_gradient(of_first, rows[0])
    products = jax.tree.map(
        lambda gradient, tangent: (gradient * tangent).sum(),
        ((of_first, of_anchors), of_shared),
        only_moving(tangents),
    )
    return values.sum(), sum(jax.tree.leaves(products))  # type: ignore[return-value]


_sum.defjvp(_sum_jvp, symbolic_zeros=True)
