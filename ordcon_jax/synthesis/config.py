"""The generator's settings. Imports no JAX."""

import dataclasses

from age_datasets import InputError
from age_datasets.options import ProtocolName
from ordcon_jax.training.config import Config, check_ranges

_SHARED = (
    *("protocol", "lists", "fold", "validation_fraction", "seed", "age_group_years"),
    *("checkpoint_seconds", "log_every", "tensorboard"),
)


@dataclasses.dataclass(frozen=True)
class GeneratorConfig:
    """The split's settings must be those of the identity run that will use the generator."""

    protocol: ProtocolName | None = None
    """How the data is split. None takes its own split column if it has one, and otherwise kfold."""
    lists: tuple[str, ...] = ()
    """Published list files, for the protocols that take them."""
    fold: int = 0
    """Which fold of the protocol is held out."""
    validation_fraction: float = 0.15
    """The share of training people that the generator never sees, and is measured on."""
    seed: int = 0
    """Seeds the split, the initial weights and the batches."""
    age_group_years: float = 6
    """The span of an age group."""
    steps: int = 1500
    """The length of training."""
    batch_size: int = 16
    """Faces aged in one step, over all devices."""
    image_size: int = 64
    """The side at which the change to a face is computed; a multiple of 16."""
    width: int = 16
    """Channels in each network's first layer."""
    learning_rate: float = 0.001
    """Adam's peak rate."""
    identity_weight: float = 1.0
    """The weight of the triplet loss that keeps the person."""
    change_weight: float = 3.0
    """The weight of the mean change to a pixel."""
    checkpoint_seconds: float = 120
    """Time between checkpoints."""
    log_every: int = 10
    """Steps between reads of the loss."""
    tensorboard: bool = False
    """Also write TensorBoard logs."""

    def check(self) -> None:
        check_ranges(self)
        if self.image_size % 16:
            raise InputError(f"--image-size must be a multiple of 16, not {self.image_size}")

    @classmethod
    def beside(cls, config: Config) -> "GeneratorConfig":
        """The generator that an identity run trains for itself."""
        shared = {name: getattr(config, name) for name in _SHARED}
        return cls(steps=config.generator_steps, **shared)
