"""How far each loss and its gradient, on the default device, lie from the same in float64.

The small batch is set against the equations as they are written. The large one, which those could
not hold, is set against the loss itself.

python benchmarks/loss_accuracy.py
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ordcon_jax import losses
from printing import print_table

WIDTH, PROXIES, SMALL, LARGE = 2048, 101, 128, 4096
WITH_PROXIES = "ordcon_loss", "order_loss", "geometric_order_loss", "proxy_loss", "soft_proxy_loss"
NAMES = (*WITH_PROXIES, "multi_positive_loss", "rank_n_contrast_loss")


def drawn(rows: int, is_ordered: bool) -> tuple[np.ndarray, ...]:
    """Ordered features lie along a curve far from the origin, where their differences cancel."""
    rng = np.random.default_rng(0)
    z, c = (rng.standard_normal((count, WIDTH), np.float32) for count in (rows, PROXIES))
    y = rng.integers(PROXIES, size=rows, dtype=np.int32)
    if is_ordered:
        curve = 3 + 0.1 * c.cumsum(0)
        z, c = curve[y] + 0.05 * z, curve
    return z, y, c


def differentiated(module: Any, name: str) -> Callable[..., Any]:
    loss = getattr(module, name)
    taken = 3 if name in WITH_PROXIES else 2
    return jax.jit(jax.value_and_grad(lambda *arrays: loss(*arrays[:taken]), (0, 2)))


def error(found: Any, exact: Any) -> float:
    ours, theirs = (
        np.concatenate([np.ravel(leaf).astype(np.float64) for leaf in jax.tree.leaves(tree)])
        for tree in (found, exact)
    )
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def row(name: str) -> list[str]:
    ours, cells = differentiated(losses, name), [f"`{name}`"]
    exact = {SMALL: differentiated(losses.reference, name), LARGE: ours}
    for rows, is_ordered, dtype in (
        (SMALL, False, np.float32),
        (LARGE, False, np.float32),
        (LARGE, True, np.float32),
        (LARGE, True, jnp.bfloat16),
    ):
        z, y, c = drawn(rows, is_ordered)
        z = z.astype(dtype)
        with jax.enable_x64():
            wanted = exact[rows](z.astype(np.float64), y, c.astype(np.float64))
        cells.append("; ".join(f"{e:.0e}" for e in map(error, ours(z, y, c), wanted)))
    return cells


if __name__ == "__main__":
    titles = f"N = {SMALL}", f"N = {LARGE:,}", "Ordered features", "Those in bfloat16"
    with ThreadPoolExecutor(4) as compiling:
        print_table(["Relative error of value; gradient", *titles], compiling.map(row, NAMES))
