"""The whole OrdCon objective (Eq. 17)."""

from typing import Literal

from ordcon_jax.losses.conventions import (
    PROXY_WEIGHT,
    TEMPERATURE,
    AxisName,
    Features,
    Labels,
    LabelValues,
    Mask,
    Number,
    Proxies,
    Scalar,
    Weights,
)
from ordcon_jax.losses.order import order_loss
from ordcon_jax.losses.proxy import soft_proxy_loss
from ordcon_jax.losses.sharding import on_any_mesh


@on_any_mesh
def ordcon_loss(
    features: Features,
    labels: Labels,
    proxies: Proxies,
    *,
    label_values: LabelValues | None = None,
    proxy_weight: Number = PROXY_WEIGHT,
    temperature: Number = TEMPERATURE,
    denominator: Literal["side", "batch"] = "side",
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
    block_size: int | None = None,
) -> Scalar:
    """`order_loss + proxy_weight * soft_proxy_loss`, with their arguments.

    Returns:
        A scalar, which can be negative.

    Example:
        >>> import jax
        >>> from ordcon_jax.losses import index_labels
        >>> labels, years = index_labels([3, 40, 18, 3])
        >>> features = jax.random.normal(jax.random.key(0), (4, 16))
        >>> proxies = jax.random.normal(jax.random.key(1), (len(years), 16))
        >>> ordcon_loss(features, labels, proxies, label_values=years).shape
        ()
    """
    order = order_loss(
        features,
        labels,
        proxies,
        temperature=temperature,
        denominator=denominator,
        weights=weights,
        where=where,
        axis_name=axis_name,
        block_size=block_size,
    )
    matching = soft_proxy_loss(
        features,
        labels,
        proxies,
        label_values=label_values,
        temperature=temperature,
        weights=weights,
        where=where,
        axis_name=axis_name,
    )
    return order + proxy_weight * matching
