"""Training the generator against critics, as the GAN that the paper cites is trained."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ordcon_jax.losses.geometry import unit
from ordcon_jax.synthesis.config import Ageing
from ordcon_jax.synthesis.networks import Critic, Generator
from ordcon_jax.synthesis.task import GeneratorLoss, GeneratorTask
from ordcon_jax.training.engine.batches import local_slots
from ordcon_jax.training.engine.steps import Batch, Metrics, Variables
from ordcon_jax.training.examples import Examples, rows_by_label
from ordcon_jax.trunks.pixels import resize

_EMBEDDING_WIDTH = 64
_TRIPLET_MARGIN = 0.3


def _networks(width: int, groups: int) -> dict[str, nn.Module]:
    return {
        "generator": Generator(width),
        "discriminators": Critic(width, groups),
        "embedder": Critic(width, _EMBEDDING_WIDTH),
    }


class _Loss(GeneratorLoss):
    """Three networks step together, each on its own loss with the others held still.

    * The discriminators, one per age group on a shared trunk, accept real faces of their group,
      and reject generated faces and real ones of other groups.
    * The embedder learns identity from real triplets: a face, the same person, somebody else.
    * The generator must satisfy the target group's discriminator, and stay nearer to its source,
      for the embedder, than to somebody else of the target age.
    """

    def __call__(
        self, variables: Variables, batch: Batch, step: jax.Array
    ) -> tuple[Metrics, Variables]:
        config, learning = self.settings, variables["params"]
        still = jax.lax.stop_gradient(learning)

        def apply(name: str, params: Any, *inputs: jax.Array) -> Any:
            return _networks(config.width, len(self.group_ages))[name].apply(
                {"params": params[name]}, *inputs
            )

        def mean(values: jax.Array) -> jax.Array:
            return self.mean(values, batch)

        def verdict(scores: jax.Array, group: jax.Array) -> jax.Array:
            return (scores * jax.nn.one_hot(group, scores.shape[-1])).sum(-1)

        def triplet(anchor: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
            lead = (anchor * positive).sum(-1) - (anchor * negative).sum(-1)
            return mean(jax.nn.relu(_TRIPLET_MARGIN - lead) * batch["stranger"])

        source, mate, other = (
            resize(batch["faces"][:, role] / 127.5 - 1, config.image_size, config.image_size)
            for role in range(3)
        )
        own, target = batch["groups"][:, 0], batch["groups"][:, 2]
        change = apply("generator", learning, source, self.shares(own), self.shares(target))
        aged = source + change

        shown = jnp.concatenate([other, jax.lax.stop_gradient(aged), source])
        of_real, of_aged, of_source = jnp.split(apply("discriminators", learning, shown), 3)
        moves = own != target
        discriminators = mean(
            jax.nn.softplus(-verdict(of_real, target))
            + moves
            * (
                jax.nn.softplus(verdict(of_aged, target))
                + jax.nn.softplus(verdict(of_source, target))
            )
            / 2
        )
        embedded = unit(apply("embedder", learning, jnp.concatenate([source, mate, other])))
        anchor, positive, negative = jnp.split(embedded, 3)
        embedder = triplet(anchor, positive, negative)

        adversarial = mean(jax.nn.softplus(-verdict(apply("discriminators", still, aged), target)))
        anchor, negative = jax.lax.stop_gradient((anchor, negative))
        identity = triplet(unit(apply("embedder", still, aged)), anchor, negative)
        size = mean(jnp.abs(change).mean((1, 2, 3)))
        generator = adversarial + config.identity_weight * identity + config.change_weight * size
        return {
            "loss": generator + discriminators + embedder,
            "adversarial_loss": adversarial,
            "identity_loss": identity,
            "discriminator_loss": discriminators,
            "change": size,
        }, {}


class AdversarialTask(GeneratorTask):
    loss = _Loss

    def __init__(self, config: Ageing, seed: int, data: Examples) -> None:
        super().__init__(config, seed, data)
        self.of_group, self.of_person = rows_by_label(self.groups), rows_by_label(self.identities)
        self.networks = _networks(config.width, len(self.group_ages))

    def initialise(self) -> Variables:
        faces, ages = jnp.zeros((1, self.config.image_size, self.config.image_size, 3)), jnp.ones(1)

        def parameters(key: jax.Array) -> dict[str, Any]:
            keys = jax.random.split(key, len(self.networks))
            return {
                name: network.init(key, faces, *((ages, ages) if name == "generator" else ()))[
                    "params"
                ]
                for key, (name, network) in zip(keys, self.networks.items(), strict=True)
            }

        return {"params": jax.jit(parameters)(jax.random.key(self.seed))}

    def batch(self, step: int) -> Batch:
        """Each place holds a source face, a photo of its person, and a face of a target group."""
        size = self.config.batch_size
        rng = np.random.default_rng((self.seed, step))
        sources = rng.integers(len(self.data.train), size=size)
        mates = [rng.choice(self.of_person[person]) for person in self.identities[sources]]
        targets = [
            rng.choice(self.of_group[g]) for g in rng.integers(len(self.of_group), size=size)
        ]
        mirrored = rng.random((size, 3)) < 0.5
        place, real = (column[:, 0] for column in local_slots(size))
        chosen = np.stack([sources, mates, targets], -1)[place]
        faces = np.asarray(self.data.inputs[self.rows[chosen]])
        people = self.identities[chosen]
        return {
            "faces": np.where(mirrored[place][..., None, None, None], faces[..., ::-1, :], faces),
            "groups": self.groups[chosen],
            "stranger": people[..., 0] != people[..., 2],
            "real": real,
        }
