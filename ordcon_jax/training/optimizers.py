"""The optimisers of the two stages."""

from typing import Any

import jax
import optax

from ordcon_jax.training.config import Config

# LARS shrinks the steps of kernels about a thousandfold and leaves other parameters the raw rate,
# which at a rate of 4.8 would wreck them.
_LARS_VECTOR_RATE = 0.025
_FINETUNE_GRADIENT_NORM = 5.0


def pretraining_optimizer(config: Config, steps: int, batch: int) -> optax.GradientTransformation:
    lars = config.optimizer == "lars"
    schedule = warmup_cosine(peak_rate(config, batch), steps, config.warmup_fraction)
    decay = (1e-6 if lars else 0.05) if config.weight_decay is None else config.weight_decay
    if not lars:
        return optax.adamw(schedule, weight_decay=decay, mask=_is_matrix)
    return optax.chain(
        optax.lars(schedule, decay, weight_decay_mask=_is_matrix, trust_ratio_mask=_is_matrix),
        optax.masked(optax.scale(_LARS_VECTOR_RATE), _is_vector),
    )


def peak_rate(config: Config, batch: int) -> float:
    return config.learning_rate or (0.3 * batch / 256 if config.optimizer == "lars" else 2e-3)


def finetuning_optimizer(config: Config, steps: int) -> optax.GradientTransformation:
    schedule = warmup_cosine(config.finetune_rate, steps, config.warmup_fraction)
    return optax.chain(
        optax.clip_by_global_norm(_FINETUNE_GRADIENT_NORM), optax.sgd(schedule, momentum=0.9)
    )


def warmup_cosine(peak: float, steps: int, warmup_fraction: float) -> optax.Schedule:
    warmup = int(warmup_fraction * steps)
    return optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, max(steps, 1))


def _is_matrix(params: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _is_vector(params: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.ndim <= 1, params)
