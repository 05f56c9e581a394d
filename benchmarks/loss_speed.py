"""Each loss, value and gradient, beside a matmul, its direct form and its fastest peer.

python benchmarks/loss_speed.py [large] [small] [direct]
"""

import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from pytorch_metric_learning import losses as pml

from ordcon_jax import losses
from timing import race

WIDTH, PROXIES = 2048, 101
LARGE, MEDIUM, SMALL, HUGE = 4096, 512, 128, 32768
USUAL = (32, 128, 512)
GPU_ROUNDS = 51

Loss = Callable[[Any, Any, Any], Any]  # features, labels, proxies


def of(module: Any, name: str, proxies: bool) -> Loss:
    loss = getattr(module, name)
    return loss if proxies else lambda z, y, c: loss(z, y)


def on_logits(name: str, outputs: int = PROXIES) -> Loss:
    return lambda z, y, c: getattr(losses, name)(z @ c[:outputs].T, y)


def pair_ids(rows: int) -> np.ndarray:
    return np.tile(np.arange(rows // 2), 2)


WITH_PROXIES = (
    "ordcon_loss",
    "order_loss",
    "geometric_order_loss",
    "proxy_loss",
    "soft_proxy_loss",
)
WITH_DIRECT = (*WITH_PROXIES, "multi_positive_loss", "rank_n_contrast_loss")
OURS: dict[str, Loss] = {
    **{name: of(losses, name, name in WITH_PROXIES) for name in (*WITH_DIRECT, "supcon_loss")},
    "simclr_loss": lambda z, y, c: losses.simclr_loss(*jnp.split(z, 2)),
    "mean_variance_loss": on_logits("mean_variance_loss"),
    "dldl_loss": on_logits("dldl_loss"),
    "ordinal_regression_loss": on_logits("ordinal_regression_loss", PROXIES - 1),
    "l1_loss": lambda z, y, c: losses.l1_loss(z @ c[0], y),
}


def arrays(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    z, c = (rng.standard_normal((count, WIDTH), np.float32) for count in (rows, PROXIES))
    return z, rng.integers(PROXIES, size=rows, dtype=np.int32), c


def compiled(loss: Loss, rows: int) -> Any:
    shapes = [((rows, WIDTH), jnp.float32), ((rows,), jnp.int32), ((PROXIES, WIDTH), jnp.float32)]
    step = jax.jit(jax.value_and_grad(loss, (0, 2)))
    return step.lower(*(jax.ShapeDtypeStruct(*shape) for shape in shapes)).compile()


def in_jax(program: Any, rows: int) -> Callable[[], object]:
    inputs = jax.device_put(arrays(rows))
    return lambda: jax.block_until_ready(program(*inputs))


def in_torch(loss: Any, rows: int, paired: bool = False) -> Callable[[], object]:
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    z, y, _ = arrays(rows)
    features = torch.tensor(z, device=device, requires_grad=True)
    labels = torch.tensor(pair_ids(rows) if paired else y, device=device).long()
    loss = loss.to(device)
    return lambda: torch.autograd.grad(loss(features, labels), [features, *loss.parameters()])[0][
        0, 0
    ].item()


def in_optax(loss: Loss, rows: int) -> Callable[[], object]:
    return in_jax(compiled(loss, rows), rows)


PEERS: dict[str, dict[str, Callable[[int], Callable[[], object]]]] = {
    "supcon_loss": {"PML SupConLoss": lambda rows: in_torch(pml.SupConLoss(0.1), rows)},
    "multi_positive_loss": {"PML SupConLoss": lambda rows: in_torch(pml.SupConLoss(0.1), rows)},
    "simclr_loss": {
        # NTXentLoss needs memory cubic in N; with one positive SupConLoss is the same function.
        "PML SupConLoss": lambda rows: in_torch(pml.SupConLoss(0.1), rows, paired=True),
        "optax ntxent": lambda rows: in_optax(
            lambda z, y, c: optax.losses.ntxent(z, pair_ids(rows), 0.1), rows
        ),
    },
    "proxy_loss": {
        "PML ProxyNCALoss": lambda rows: in_torch(pml.ProxyNCALoss(PROXIES, WIDTH), rows)
    },
    "ordinal_regression_loss": {
        "optax sigmoid BCE": lambda rows: in_optax(
            lambda z, y, c: (
                optax.sigmoid_binary_cross_entropy(
                    z @ c[1:].T, y[:, None] > jnp.arange(PROXIES - 1)
                )
                .sum(-1)
                .mean()
            ),
            rows,
        )
    },
}


def megabytes(program: Any) -> int:
    return program.memory_analysis().temp_size_in_bytes // 10**6


def large() -> None:
    z = jnp.asarray(arrays(LARGE)[0])
    product = functools.partial(jax.jit(functools.partial(jnp.matmul, precision="highest")), z, z.T)
    print(f"\n| Loss, N = {LARGE} | Seconds | Matmuls | Temporaries, MB | Against peers |")
    print("|---|---|---|---|---|")
    for name, loss in OURS.items():
        program = compiled(loss, LARGE)
        peers = {peer: build(LARGE) for peer, build in PEERS.get(name, {}).items()}
        rivals = {"ours": in_jax(program, LARGE), "matmul": lambda: product().block_until_ready()}
        rounds = 7 if name == "ordcon_loss" else 3
        seconds = race(rivals | peers, GPU_ROUNDS if jax.default_backend() == "gpu" else rounds)
        ours = seconds["ours"]
        leads = ", ".join(f"{seconds[peer] / ours:.1f}x {peer}" for peer in peers) or "-"
        cost = f"{ours:.3g} | {ours / seconds['matmul']:.2f} | {megabytes(program)}"
        print(f"| {name} | {cost} | {leads} |", flush=True)
    print(f"\nOrdCon, N = {HUGE}: {megabytes(compiled(losses.ordcon_loss, HUGE))} MB")


def small() -> None:
    """Compiling includes tracing, and finds nothing cached."""
    print(f"\n| Loss | Compiles in, s | {' | '.join(f'N = {rows}: ms' for rows in USUAL)} |")
    print("|---|---|" + "---|" * len(USUAL))
    for name, loss in OURS.items():
        cells, slowest = [], 0.0
        for rows in USUAL:
            jax.clear_caches()
            start = time.perf_counter()
            program = compiled(loss, rows)
            slowest = max(slowest, time.perf_counter() - start)
            rivals = {peer: build(rows) for peer, build in PEERS.get(name, {}).items()}
            # One after the other: at these sizes, a rival's spinning threads would be timed too.
            ours, *peers = (
                race({"": rival}, 101)[""] for rival in (in_jax(program, rows), *rivals.values())
            )
            cells.append(f"{1000 * ours:.2f}" + (f" ({min(peers) / ours:.1f}x)" if peers else ""))
        print(f"| `{name}` | {slowest:.1f} | {' | '.join(cells)} |", flush=True)


def direct() -> None:
    """Ours all go first: after a direct form, freeing its gigabytes slows whatever comes next."""
    cases = [*((name, SMALL) for name in WITH_DIRECT), ("rank_n_contrast_loss", MEDIUM)]

    def seconds(module: Any, name: str, rows: int, rounds: int) -> float:
        program = compiled(of(module, name, name in WITH_PROXIES), rows)
        return race({name: in_jax(program, rows)}, rounds)[name]

    ours = [seconds(losses, *case, rounds=9) for case in cases]
    print("\n| Loss | N | Milliseconds | Against the direct form |\n|---|---|---|---|")
    for (name, rows), own in zip(cases, ours, strict=True):
        lead = seconds(losses.reference, name, rows, rounds=1 if rows == MEDIUM else 3) / own
        print(f"| {name} | {rows} | {1000 * own:.1f} | {lead:.1f}x |", flush=True)


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch shares the GPU
    print(
        f"JAX {jax.__version__} on {jax.devices()[0].device_kind}; d = {WIDTH}, {PROXIES} proxies"
    )
    for part in sys.argv[1:] or ["large", "small", "direct"]:
        {"large": large, "small": small, "direct": direct}[part]()
