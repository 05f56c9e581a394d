"""What the two ways of training a generator share. Each is one stage of the shared loop."""

import abc
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax

from age_datasets import InputError
from ordcon_jax.losses import index_labels
from ordcon_jax.synthesis.config import Ageing
from ordcon_jax.training.engine.loop import Stage
from ordcon_jax.training.engine.steps import AXIS, Batch, Metrics, Program, Variables
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.optimizers import WarmupCosine


@dataclasses.dataclass(frozen=True)
class GeneratorLoss(abc.ABC):
    settings: Ageing
    group_ages: tuple[float, ...]

    @abc.abstractmethod
    def __call__(
        self, variables: Variables, batch: Batch, step: jax.Array
    ) -> tuple[Metrics, Variables]: ...

    @property
    def schedule(self) -> WarmupCosine:
        return WarmupCosine(self.settings.learning_rate, self.settings.steps, 0.05)

    def optimizer(self) -> optax.GradientTransformation:
        return optax.adam(self.schedule, b1=0.5, b2=0.99)

    def shares(self, groups: jax.Array) -> jax.Array:
        """Their ages, as shares of the oldest group's."""
        return jnp.asarray(np.divide(self.group_ages, self.group_ages[-1]), jnp.float32)[groups]

    def mean(self, values: jax.Array, batch: Batch) -> jax.Array:
        return jax.lax.psum((values * batch["real"]).sum(), AXIS) / self.settings.batch_size


class GeneratorTask(abc.ABC):
    """The source's own faces are aged. Extra ones only show what each age looks like.

    Attributes:
        rows: The training rows, and after them the extra ones that lie within their ages.
        groups: The age group of each.
        identities: Their people's numbers.
    """

    loss: type[GeneratorLoss]

    def __init__(self, config: Ageing, seed: int, data: Examples) -> None:
        self.config, self.seed, self.data = config, seed, data
        own, others = data.labels[data.train], data.labels[data.extra]
        groups, self.group_ages = index_labels(own, width=config.age_group_years)
        if len(self.group_ages) < 2:
            raise InputError("the generator needs two age groups: lower `age_group_years`")
        within = (own.min() <= others) & (others <= own.max())
        nearest = np.abs(others[within, None] - self.group_ages).argmin(-1)
        self.rows = np.concatenate([data.train, data.extra[within]])
        self.groups = np.concatenate([groups, nearest], dtype=np.int32)
        self.identities = np.unique(data.groups[self.rows], return_inverse=True)[1]

    def stages(self) -> list[Stage]:
        loss = self.loss(self.config, tuple(self.group_ages.tolist()))
        program = Program(loss, loss.optimizer, schedule=loss.schedule)
        return [Stage("generator", self.config.steps, program, self.batch, self.config.batch_size)]

    @abc.abstractmethod
    def initialise(self) -> Variables:
        """The generator's parameters are `["params"]["generator"]`."""

    @abc.abstractmethod
    def batch(self, step: int) -> Batch: ...
