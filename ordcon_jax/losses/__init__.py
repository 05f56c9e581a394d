"""Losses for ordered labels, as pure functions of arrays. They import only JAX.

Every loss returns a scalar, computes in float32 or wider, and takes:

* `weights`: `[N]` numbers, 0 or more, for a weighted mean over the rows' terms.
* `where`: `[N]` booleans. Rows marked False are padding and have no effect, whatever they hold.
* `axis_name`: under `pmap`, `shard_map` or `vmap`, each device passes its own rows and gets the
  loss of the whole batch. Under `pmap`, `pmean` of the gradients is the one-device gradient.
"""

from ordcon_jax.losses import reference
from ordcon_jax.losses.contrastive import multi_positive_loss, simclr_loss, supcon_loss
from ordcon_jax.losses.distribution import label_distribution_loss
from ordcon_jax.losses.initialisers import mean_proxies, random_proxies
from ordcon_jax.losses.labels import LabelIndex, index_labels
from ordcon_jax.losses.measures import alignment, divergence
from ordcon_jax.losses.ordcon import ordcon_loss
from ordcon_jax.losses.order import geometric_order_loss, order_loss
from ordcon_jax.losses.proxy import proxy_loss, soft_proxy_loss
from ordcon_jax.losses.rank import rank_n_contrast_loss
from ordcon_jax.losses.readouts import expected_label, median_label, proxy_logits, ranked_label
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
    "LabelIndex",
    "alignment",
    "cross_entropy_loss",
    "direction_vectors",
    "divergence",
    "dldl_loss",
    "expected_label",
    "geometric_order_loss",
    "gradient_reversal",
    "index_labels",
    "l1_loss",
    "label_distribution_loss",
    "mean_proxies",
    "mean_variance_loss",
    "median_label",
    "multi_positive_loss",
    "ordcon_loss",
    "order_loss",
    "ordinal_regression_loss",
    "proxy_logits",
    "proxy_loss",
    "random_proxies",
    "rank_n_contrast_loss",
    "ranked_label",
    "reference",
    "reversal_schedule",
    "simclr_loss",
    "soft_proxy_loss",
    "supcon_loss",
]
