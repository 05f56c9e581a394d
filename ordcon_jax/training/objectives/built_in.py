"""Our own objectives. Each only hands a batch's outputs to the public losses."""

from collections.abc import Callable
from typing import Any

import jax

from ordcon_jax import losses
from ordcon_jax.losses.conventions import IDENTITY_TEMPERATURE
from ordcon_jax.models import heads
from ordcon_jax.training.objectives.base import Objective, Outputs

_OfOutputs = Callable[[Outputs], jax.Array]

_LEAST_SIGMA = 0.2  # groups; it leaves a grade 99% of its own mass
_HEAD_ALONE = {"readout": "head", "finetune_steps": 0}


def _with_proxies(loss: Callable[..., jax.Array], out: Outputs, **options: Any) -> jax.Array:
    arguments = (out.features, out.labels, out.proxies)
    return loss(*arguments, temperature=out.temperature, **out.scope, **options)


def _ordcon(out: Outputs) -> jax.Array:
    return _with_proxies(
        losses.ordcon_loss,
        out,
        label_values=out.label_values,
        proxy_weight=out.settings.proxy_weight,
        denominator=out.settings.denominator,
    )


def _order(out: Outputs) -> jax.Array:
    return _with_proxies(losses.order_loss, out, denominator=out.settings.denominator)


def _hard_proxy(out: Outputs) -> jax.Array:
    return _with_proxies(losses.proxy_loss, out)


def _soft_proxy(out: Outputs) -> jax.Array:
    return _with_proxies(losses.soft_proxy_loss, out, label_values=out.label_values)


def _order_and_hard_proxy(out: Outputs) -> jax.Array:
    return _order(out) + out.settings.proxy_weight * _hard_proxy(out)


def _geometric_order(out: Outputs) -> jax.Array:
    return _with_proxies(losses.geometric_order_loss, out)


def _by_pairs(loss: Callable[..., jax.Array], labels: str) -> _OfOutputs:
    return lambda out: loss(
        out.features, getattr(out, labels), temperature=out.temperature, **out.scope
    )


def _by_expectation(loss: Callable[..., jax.Array]) -> _OfOutputs:
    return lambda out: loss(out.scores, out.labels, label_values=out.label_values, **out.scope)


def _l1(out: Outputs) -> jax.Array:
    targets = (out.targets - heads.middle(out.label_values)) / heads.LINEAR_UNIT
    return losses.l1_loss(out.scores[:, 0], targets, **out.scope)


def _ranks(out: Outputs) -> jax.Array:
    return losses.ordinal_regression_loss(out.scores, out.labels, **out.scope)


def _distribution(out: Outputs) -> jax.Array:
    narrowest = max(out.settings.smoothing * len(out.label_values), _LEAST_SIGMA)
    sigma = narrowest + out.settings.smoothing_growth * out.labels
    spread = losses.label_distribution_loss(
        out.scores, out.targets, label_values=out.label_values, sigma=sigma, **out.scope
    )
    if not out.settings.l1_weight:
        return spread
    means = losses.expected_label(out.scores, out.label_values)
    return spread + out.settings.l1_weight * losses.l1_loss(means, out.targets, **out.scope)


def _ordcon_and_distribution(out: Outputs) -> jax.Array:
    return out.settings.ordcon_weight * _ordcon(out) + _distribution(out)


ORDCON = Objective("ordcon", _ordcon, proxies=True)
ORDER = Objective("order", _order, proxies=True)
HARD_PROXY = Objective("hard-proxy", _hard_proxy, proxies=True)
SOFT_PROXY = Objective("soft-proxy", _soft_proxy, proxies=True)
ORDER_HARD_PROXY = Objective("order-hard-proxy", _order_and_hard_proxy, proxies=True)
SUPCON = Objective(
    "supcon", _by_pairs(losses.supcon_loss, "labels"), temperature=IDENTITY_TEMPERATURE
)
SIMCLR = Objective(
    "simclr",
    _by_pairs(losses.multi_positive_loss, "sources"),
    temperature=IDENTITY_TEMPERATURE,
    needs={"augmentations": 2},
)
RANK_N_CONTRAST = Objective(
    "rank-n-contrast", _by_pairs(losses.rank_n_contrast_loss, "targets"), temperature=2.0
)
GOL = Objective("gol", _geometric_order, proxies=True, temperature=1.0)
L1 = Objective("l1", _l1, heads.LINEAR)
MEAN_VARIANCE = Objective(
    "mean-variance", _by_expectation(losses.mean_variance_loss), heads.EXPECTATION
)
OR_CNN = Objective("or-cnn", _ranks, heads.RANKS)
DLDL_V2 = Objective("dldl-v2", _by_expectation(losses.dldl_loss), heads.EXPECTATION)
DISTRIBUTION = Objective("distribution", _distribution, heads.MEDIAN, defaults=_HEAD_ALONE)
ORDCON_DISTRIBUTION = Objective(
    "ordcon-distribution",
    _ordcon_and_distribution,
    heads.MEDIAN,
    proxies=True,
    defaults=_HEAD_ALONE,
)
