"""The generator's settings. Imports no JAX."""

import dataclasses
from typing import Annotated

from annotated_types import MultipleOf

from ordcon_jax.settings import Count, Positive, Rate
from ordcon_jax.training.config import Config, Operations, Side, Splitting


@dataclasses.dataclass(frozen=True)
class Ageing:
    """The generator and its training."""

    age_group_years: Positive = 6.0
    """The span of an age group."""
    steps: Count = 1500
    """The length of training."""
    batch_size: Count = 16
    """Faces aged in one step, over all devices."""
    image_size: Annotated[Side, MultipleOf(16)] = 64
    """The side at which the change to a face is computed; a multiple of 16."""
    width: Side = 16
    """Channels in each network's first layer."""
    learning_rate: Rate = 0.001
    """Adam's peak rate."""
    identity_weight: Positive = 1.0
    """The weight of the triplet loss that keeps the person."""
    change_weight: Positive = 3.0
    """The weight of the mean change to a pixel."""


@dataclasses.dataclass(frozen=True)
class GeneratorConfig:
    """Its split must be that of the identity run that will use the generator."""

    splitting: Splitting = Splitting()
    ageing: Ageing = Ageing()
    operations: Operations = Operations()

    @classmethod
    def beside(cls, config: Config) -> "GeneratorConfig":
        """The generator that an identity run trains for itself."""
        ageing = Ageing(config.loss.age_group_years, config.aged.generator_steps)
        return cls(config.splitting, ageing, config.operations)
