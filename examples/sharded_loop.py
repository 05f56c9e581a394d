"""The OrdCon loss in your own training loop, with the batch shared among all devices.

    python examples/sharded_loop.py

To try several devices on a CPU, set JAX_NUM_CPU_DEVICES=4. The data is made up.
"""

import flax.linen as nn
import jax
import numpy as np
import optax
from jax.sharding import PartitionSpec as P

from ordcon_jax import losses

rng = np.random.default_rng(0)
ripeness = rng.uniform(0, 10, 1200)
readings = np.sin(ripeness[:, None] * rng.normal(0, 0.3, 8)) + rng.normal(0, 0.1, (1200, 8))
train, test = np.arange(1000), np.arange(1000, 1200)
index = losses.LabelIndex.fit(ripeness[train], bins=16)

encoder = nn.Sequential([nn.Dense(32), nn.relu, nn.Dense(16)])
optimizer = optax.adam(0.01)
params = {
    "encoder": encoder.init(jax.random.key(0), readings[:1]),
    "proxies": losses.random_proxies(jax.random.key(1), len(index.values), 16),
}
mesh = jax.make_mesh((jax.device_count(),), ("batch",))


@jax.shard_map(mesh=mesh, in_specs=(P(), P("batch"), P("batch")), out_specs=P())
def loss(params: dict, rows: jax.Array, labels: jax.Array) -> jax.Array:
    """Each device gives its own rows, and gets the loss of the whole batch."""
    features = encoder.apply(params["encoder"], rows)
    return losses.ordcon_loss(
        features, labels, params["proxies"], label_values=index.values, axis_name="batch"
    )


@jax.jit
def step(params: dict, state: optax.OptState, rows: jax.Array, labels: jax.Array) -> tuple:
    updates, state = optimizer.update(jax.grad(loss)(params, rows, labels), state)
    return optax.apply_updates(params, updates), state


with jax.set_mesh(mesh):
    params, state = jax.device_put((params, optimizer.init(params)), P())
    for _ in range(150):
        chosen = rng.choice(train, 32 * mesh.size)
        batch = jax.device_put((readings[chosen], index(ripeness[chosen])), P("batch"))
        params, state = jax.block_until_ready(step(params, state, *batch))

features = encoder.apply(jax.device_get(params["encoder"]), readings)
prototypes = losses.mean_proxies(features[train], index(ripeness[train]), len(index.values))
estimates = losses.median_label(losses.proxy_logits(features[test], prototypes), index.values)
print(f"MAE {np.abs(estimates - ripeness[test]).mean():.2f} on {mesh.size} devices")
