"""The optimisers of the two stages. Equal ones share a compiled step, so each is a value."""

import dataclasses
from typing import Any

import jax
import optax

from ordcon_jax.training.config import Pretraining
from ordcon_jax.trunks.base import Trunk

# LARS shrinks the steps of kernels about a thousandfold and leaves other parameters the raw rate,
# which at a rate of 4.8 would wreck them.
_LARS_VECTOR_RATE = 0.025
_FINETUNE_GRADIENT_NORM = 5.0


@dataclasses.dataclass(frozen=True)
class WarmupCosine:
    peak: float
    steps: int
    warmup_fraction: float

    def __call__(self, step: Any) -> Any:
        warmup, steps = int(self.warmup_fraction * self.steps), max(self.steps, 1)
        first = self.peak / (warmup + 1)
        return optax.warmup_cosine_decay_schedule(first, self.peak, warmup, steps)(step)


@dataclasses.dataclass(frozen=True)
class PretrainingOptimizer:
    settings: Pretraining
    trunk: Trunk
    steps: int
    batch: int

    @property
    def schedule(self) -> WarmupCosine:
        peak = peak_rate(self.settings, self.batch)
        return WarmupCosine(peak, self.steps, self.settings.warmup_fraction)

    def __call__(self) -> optax.GradientTransformation:
        settings, lars = self.settings, self.settings.optimizer == "lars"
        rate = self.schedule
        decay = (1e-6 if lars else 0.05) if settings.weight_decay is None else settings.weight_decay
        optimizer = optax.adamw(rate, weight_decay=decay, mask=_is_matrix)
        if lars:
            optimizer = optax.chain(
                optax.lars(rate, decay, weight_decay_mask=_is_matrix, trust_ratio_mask=_is_matrix),
                optax.masked(optax.scale(_LARS_VECTOR_RATE), _is_vector),
            )
        if settings.gradient_clip:
            optimizer = optax.chain(optax.clip_by_global_norm(settings.gradient_clip), optimizer)
        if settings.proxy_rate != 1:
            quicker = optax.masked(optax.scale(settings.proxy_rate), _is_proxies)
            optimizer = optax.chain(optimizer, quicker)
        return _by_depth(optimizer, settings, self.trunk)


@dataclasses.dataclass(frozen=True)
class FinetuningOptimizer:
    settings: Pretraining
    trunk: Trunk
    steps: int
    rate: float

    @property
    def schedule(self) -> WarmupCosine:
        return WarmupCosine(self.rate, self.steps, self.settings.warmup_fraction)

    def __call__(self) -> optax.GradientTransformation:
        optimizer = optax.chain(
            optax.clip_by_global_norm(_FINETUNE_GRADIENT_NORM),
            optax.sgd(self.schedule, momentum=0.9),
        )
        return _by_depth(optimizer, self.settings, self.trunk)


def peak_rate(settings: Pretraining, batch: int) -> float:
    scaled = max(0.3 * batch / 256, settings.least_lars_rate)
    return settings.learning_rate or (scaled if settings.optimizer == "lars" else 2e-3)


def frozen_depth(settings: Pretraining) -> int:
    """A wholly frozen trunk is not in the loop, and the adapter in its place learns."""
    return 0 if settings.frozen_layers == "all" else settings.frozen_layers


def _by_depth(
    optimizer: optax.GradientTransformation, settings: Pretraining, trunk: Trunk
) -> optax.GradientTransformation:
    """Slow the trunk's layers by their depth, and stop the frozen ones."""
    if not settings.frozen_layers and settings.layer_decay == settings.trunk_rate == 1:
        return optimizer

    def slowed(updates: Any, _: Any) -> Any:
        layers = updates["encoder"].get("trunk", {})
        top = 1 + max(map(trunk.depth, layers), default=0)
        scaled = {}
        for name, layer in layers.items():
            share = settings.trunk_rate * settings.layer_decay ** (top - trunk.depth(name))
            is_frozen = trunk.depth(name) < frozen_depth(settings)
            scaled[name] = optax.tree.scale(0 if is_frozen else share, layer)
        return updates | {"encoder": updates["encoder"] | ({"trunk": scaled} if scaled else {})}

    return optax.chain(optimizer, optax.stateless(slowed))


def _is_proxies(params: Any) -> Any:
    return {name: name == "proxies" for name in params}


def _is_matrix(params: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _is_vector(params: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.ndim <= 1, params)
