"""Losses for ordered labels, as pure functions of arrays. They import only JAX.

Every loss returns a scalar, computes in float32 or wider, and takes:

* `where`: `[N]` booleans. Rows marked False are padding and have no effect, whatever they hold.
* `axis_name`: under `pmap`, `shard_map` or `vmap`, each device passes its own rows and gets the
  loss of the whole batch. Under `pmap`, `pmean` of the gradients is the one-device gradient.
"""

from ordcon_jax.losses import reference
from ordcon_jax.losses.contrastive import multi_positive_loss, simclr_loss, supcon_loss
from ordcon_jax.losses.labels import index_labels
from ordcon_jax.losses.measures import alignment, divergence
from ordcon_jax.losses.ordcon import ordcon_loss
from ordcon_jax.losses.order import geometric_order_loss, order_loss
from ordcon_jax.losses.proxy import proxy_loss, soft_proxy_loss
from ordcon_jax.losses.rank import rank_n_contrast_loss
from ordcon_jax.losses.reference import direction_vectors
from ordcon_jax.losses.regression import (
    cross_entropy_loss,
    dldl_loss,
    l1_loss,
    mean_variance_loss,
    ordinal_regression_loss,
)
from ordcon_jax.losses.reversal import gradient_reversal, reversal_schedule

__all__ = [
    "alignment",
    "cross_entropy_loss",
    "direction_vectors",
    "divergence",
    "dldl_loss",
    "geometric_order_loss",
    "gradient_reversal",
    "index_labels",
    "l1_loss",
    "mean_variance_loss",
    "multi_positive_loss",
    "ordcon_loss",
    "order_loss",
    "ordinal_regression_loss",
    "proxy_loss",
    "rank_n_contrast_loss",
    "reference",
    "reversal_schedule",
    "simclr_loss",
    "soft_proxy_loss",
    "supcon_loss",
]
