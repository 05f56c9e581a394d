"""Running a function over many rows, on all of this host's devices, with flat memory."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from age_datasets.progress import track
from age_datasets.threads import prefetched

# (what all rows share, a batch) -> a tree with a row for each. Equal ones share a compiled program.
OfBatch = Callable[[Any, Any], Any]

_ROWS = "rows"


def in_batches(
    function: OfBatch,
    shared: Any,
    read: Callable[[np.ndarray], Any],
    rows: np.ndarray,
    size: int,
    title: str,
) -> Iterator[Any]:
    """`function(shared, read(rows))`, a part at a time. Each device takes `size` rows of a part."""
    devices = jax.local_devices()[: None if len(rows) > size else 1]
    mesh, size = Mesh(devices, (_ROWS,)) if len(devices) > 1 else None, size * len(devices)
    shared = jax.device_put(shared, NamedSharding(mesh, PartitionSpec()) if mesh else devices[0])
    batches, earlier = np.resize(rows, (-(-len(rows) // size), size)), None
    for batch in track(prefetched(read, batches), title, len(batches)):
        earlier, finished = compiled(function, mesh, shared, batch.result()), earlier
        if finished is not None:
            yield jax.device_get(finished)
    yield jax.tree.map(lambda leaf: np.asarray(leaf)[: size - batches.size + len(rows)], earlier)


@functools.partial(jax.jit, static_argnums=(0, 1))
def compiled(function: OfBatch, mesh: Mesh | None, shared: Any, batch: Any) -> Any:
    if mesh:
        whole, split = PartitionSpec(), PartitionSpec(_ROWS)
        function = jax.shard_map(
            function, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False
        )
    return function(shared, batch)


def in_order(parts: Iterable[Any]) -> Iterator[tuple[np.ndarray, Any]]:
    """Each part with its rows' places among all."""
    end = 0
    for part in parts:
        start, end = end, end + len(jax.tree.leaves(part)[0])
        yield np.arange(start, end), part


def assembled(placed: Iterable[tuple[np.ndarray, Any]], count: int) -> Any:
    whole = None
    for places, part in placed:
        if whole is None:
            whole = jax.tree.map(lambda leaf: np.empty((count, *leaf.shape[1:]), leaf.dtype), part)
        for target, leaf in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
            target[places] = leaf
    return whole
