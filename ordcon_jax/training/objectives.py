"""The age objectives, by name. Each is a function of one batch's outputs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from ordcon_jax import losses
from ordcon_jax.losses.conventions import IDENTITY_TEMPERATURE, TEMPERATURE
from ordcon_jax.models.encoder import HeadKind
from ordcon_jax.training.config import Config, ObjectiveName

# The linear head counts in decades from the middle age, which keeps its weights near 1.
YEARS_PER_UNIT = 10.0


class AgeBatch(NamedTuple):
    """One row per view. The views of one image are adjacent, and share their `images` number."""

    features: jax.Array
    scores: jax.Array
    ages: jax.Array
    labels: jax.Array
    images: jax.Array
    proxies: jax.Array
    label_values: jax.Array
    config: Config
    temperature: float
    scope: dict[str, Any]  # `where` and `axis_name`


class Objective(NamedTuple):
    """`head` is what the loss trains; None where it trains features, and L1 follows."""

    loss: Callable[[AgeBatch], jax.Array]
    head: HeadKind | None = None
    temperature: float = TEMPERATURE
    proxies: bool = False


def _with_proxies(loss: Callable[..., jax.Array], batch: AgeBatch, **options: Any) -> jax.Array:
    arguments = (batch.features, batch.labels, batch.proxies)
    return loss(*arguments, temperature=batch.temperature, **batch.scope, **options)


def _order(batch: AgeBatch) -> jax.Array:
    return _with_proxies(losses.order_loss, batch, denominator=batch.config.denominator)


def _hard_proxy(batch: AgeBatch) -> jax.Array:
    return _with_proxies(losses.proxy_loss, batch)


def _soft_proxy(batch: AgeBatch) -> jax.Array:
    return _with_proxies(losses.soft_proxy_loss, batch, label_values=batch.label_values)


def _geometric_order(batch: AgeBatch) -> jax.Array:
    return _with_proxies(losses.geometric_order_loss, batch)


def _order_and(matching: Callable[[AgeBatch], jax.Array]) -> Objective:
    def objective(batch: AgeBatch) -> jax.Array:
        return _order(batch) + batch.config.proxy_weight * matching(batch)

    return Objective(objective, proxies=True)


def _by_pairs(loss: Callable[..., jax.Array], labels: str, temperature: float) -> Objective:
    def objective(batch: AgeBatch) -> jax.Array:
        arguments = (batch.features, getattr(batch, labels))
        return loss(*arguments, temperature=batch.temperature, **batch.scope)

    return Objective(objective, temperature=temperature)


def _by_distribution(loss: Callable[..., jax.Array]) -> Objective:
    def objective(batch: AgeBatch) -> jax.Array:
        return loss(batch.scores, batch.labels, label_values=batch.label_values, **batch.scope)

    return Objective(objective, head="expectation")


def _l1(batch: AgeBatch) -> jax.Array:
    targets = (batch.ages - middle_age(batch.label_values)) / YEARS_PER_UNIT
    return losses.l1_loss(batch.scores[:, 0], targets, **batch.scope)


def middle_age(label_values: Any) -> Any:
    return label_values[len(label_values) // 2]


OBJECTIVES: dict[ObjectiveName, Objective] = {
    "ordcon": _order_and(_soft_proxy),
    "order": Objective(_order, proxies=True),
    "hard-proxy": Objective(_hard_proxy, proxies=True),
    "soft-proxy": Objective(_soft_proxy, proxies=True),
    "order-hard-proxy": _order_and(_hard_proxy),
    "supcon": _by_pairs(losses.supcon_loss, "labels", IDENTITY_TEMPERATURE),
    "simclr": _by_pairs(losses.multi_positive_loss, "images", IDENTITY_TEMPERATURE),
    "rank-n-contrast": _by_pairs(losses.rank_n_contrast_loss, "ages", 2.0),
    "gol": Objective(_geometric_order, temperature=1.0, proxies=True),
    "l1": Objective(_l1, head="linear"),
    "mean-variance": _by_distribution(losses.mean_variance_loss),
    "or-cnn": Objective(
        lambda batch: losses.ordinal_regression_loss(batch.scores, batch.labels, **batch.scope),
        head="ranks",
    ),
    "dldl-v2": _by_distribution(losses.dldl_loss),
}
