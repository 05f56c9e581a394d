"""Work on many rows, shared among the hosts. Every host must make the same calls."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from age_datasets.storage.files import partial_name
from ordcon_jax.inference.batching import assembled, in_order
from ordcon_jax.inference.encoding import encoded_parts
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.models.encoder import Encoder
from ordcon_jax.training.engine import hosts, signals
from ordcon_jax.trunks.base import Variables


def shared_out(
    parts_of: Callable[[np.ndarray], Iterator[Any]], rows: np.ndarray
) -> Iterator[tuple[np.ndarray, Any]]:
    """All hosts' parts, each with its places in `rows`. A request to stop ends it on all."""
    count = jax.process_count()
    places = np.arange(-(-len(rows) // count) * count).reshape(count, -1)
    for own, part in in_order(parts_of(rows[places[jax.process_index()] % len(rows)])):
        stopping, parts = hosts.from_all((signals.is_stop_requested(), part))
        if stopping.any():
            raise signals.Stopped()
        real = places[:, own] < len(rows)
        yield places[:, own][real], jax.tree.map(lambda leaf, real=real: leaf[real], parts)


def encode(
    encoder: Encoder, variables: Variables, inputs: Inputs, rows: np.ndarray, method: str = "infer"
) -> Any:
    parts = shared_out(lambda own: encoded_parts(encoder, variables, inputs, own, method), rows)
    return assembled(parts, len(rows))


def writes_for_its_folder(folder: Path) -> bool:
    """True on just one of the hosts that see the same `folder`, which may be each host's own."""
    if jax.process_count() == 1:
        return True
    claim = folder / hosts.from_leader(partial_name("writer"))
    try:
        claim.touch(exist_ok=False)
        is_first = True
    except FileExistsError:
        is_first = False
    hosts.meet()
    if is_first:
        claim.unlink()
    return is_first
