"""Training the generator to move a frozen SFace's activations as real ageing moves them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from age_datasets.progress import track
from ordcon_jax.synthesis.networks import Reshaper, age_curves
from ordcon_jax.synthesis.task import GeneratorLoss, GeneratorTask
from ordcon_jax.training.engine.batches import local_slots
from ordcon_jax.training.engine.steps import Batch, Metrics, Variables
from ordcon_jax.training.examples import rows_by_label
from ordcon_jax.trunks.pixels import window
from ordcon_jax.trunks.sface import SFACE, SFace

# The share of the loss of each of SFace's layers. With its features alone, the generator learns
# patterns that only SFace takes for age.
_LAYERS = {"block2": 0.75, "block4": 0.75, "block7": 0.75, "block10": 0.75, "features": 1.0}
_AGE_WEIGHT = 6.0
_JITTER = 0.03
_MOST_OF_A_GROUP = 150  # from the source, and as many from the extra data
_BATCH = 16


def _activations(sface: Variables, faces: jax.Array) -> dict[str, jax.Array]:
    """Of faces from -1 to 1, a row each."""
    _, kept = SFace().apply(
        sface,
        (faces + 1) / 2,
        capture_intermediates=lambda layer, _: layer.name in _LAYERS,
        mutable="intermediates",
    )
    layers: Any = kept["intermediates"]
    return {name: layers[name]["__call__"][0].reshape(len(faces), -1) for name in layers}


class _Loss(GeneratorLoss):
    """An aged face's activations should be its source's, plus what those years add on average.

    Any miss across that direction is a change of the person, and a miss along it the wrong age.
    """

    def __call__(
        self, variables: Variables, batch: Batch, step: jax.Array
    ) -> tuple[Metrics, Variables]:
        settings, constants = self.settings, variables["constants"]
        faces, (own, target) = batch["faces"] / 127.5 - 1, self.shares(batch["groups"].T)
        aged: Any = Reshaper(settings.width, settings.image_size).apply(
            {"params": variables["params"]["generator"]}, faces, own, target
        )
        zoom, down, across = batch["jitter"][0]
        before, after = (
            _activations(
                constants["sface"],
                window(shown, faces.shape[1], 1 + zoom, 0.5 + down, 0.5 + across),
            )
            for shown in (faces, aged)
        )
        years = settings.exaggeration * (age_curves(target) - age_curves(own))
        identity = age = jnp.zeros(len(faces))
        for name, rows in before.items():
            wanted = years @ constants["ageing"][name]
            miss = after[name] - rows - wanted
            along = jnp.square((miss * wanted).sum(-1)) / (jnp.square(wanted).sum(-1) + 1e-6)
            weight = _LAYERS[name] / (rows.var(-1) * miss.shape[-1])
            identity += weight * (jnp.square(miss).sum(-1) - along)
            age += weight * along
        identity, age = self.mean(identity, batch), self.mean(age, batch)
        total = settings.identity_weight * identity + _AGE_WEIGHT * age
        return {"loss": total, "identity_loss": identity, "age_loss": age}, {}


class GuidedTask(GeneratorTask):
    loss = _Loss

    def initialise(self) -> Variables:
        sface = SFACE.start({}, "pretrained", lambda: self.data.inputs[self.rows[:1]])
        network = Reshaper(self.config.width, self.config.image_size)
        face, age = np.zeros((1, *self.data.inputs.shape[1:]), np.float32), np.ones(1, np.float32)
        drawn = jax.jit(network.init)(jax.random.key(self.seed), face, age, age)
        return {
            "params": {"generator": drawn["params"]},
            "constants": {"sface": sface, "ageing": self._ageing(jax.device_put(sface))},
        }

    def batch(self, step: int) -> Batch:
        size, rng = self.config.batch_size, np.random.default_rng((self.seed, step))
        sources = rng.integers(len(self.data.train), size=size)
        groups = np.stack([self.groups[sources], rng.integers(len(self.group_ages), size=size)], -1)
        mirrored, jitter = rng.random(size) < 0.5, _JITTER * rng.uniform(-1, 1, 3) * [1, 0.5, 0.5]
        place, real = (column[:, 0] for column in local_slots(size))
        faces = np.asarray(self.data.inputs[self.rows[sources[place]]])
        return {
            "faces": np.where(mirrored[place][..., None, None, None], faces[..., ::-1, :], faces),
            "groups": groups[place].astype(np.int32),
            "jitter": np.broadcast_to(jitter.astype(np.float32), (*place.shape, 3)),
            "real": real,
        }

    def _ageing(self, sface: Variables) -> dict[str, np.ndarray]:
        """For each layer, `[curves, activations]`: their regression on `age_curves`."""
        rng, is_extra = np.random.default_rng(self.seed), np.isin(self.rows, self.data.extra)
        cells = rows_by_label(2 * self.groups + is_extra)
        places = np.sort(np.concatenate([rng.permutation(own)[:_MOST_OF_A_GROUP] for own in cells]))
        shares = self.data.labels[self.rows[places]] / self.group_ages[-1]
        weights = change_weights(shares, self.identities[places], is_extra[places])
        weights = np.pad(weights, ((0, 0), (0, -len(places) % _BATCH))).astype(np.float32)
        batches, sums = np.resize(self.rows[places], (weights.shape[1] // _BATCH, _BATCH)), None
        for number, rows in enumerate(track(batches, "Measuring ageing", len(batches))):
            own = weights[:, number * _BATCH : (number + 1) * _BATCH]
            part = jax.device_get(_weighted(sface, self.data.inputs[rows], own))
            sums = jax.tree.map(np.add, sums, part) if sums else part
        assert sums is not None
        return sums


@jax.jit
def _weighted(sface: Variables, crops: jax.Array, weights: jax.Array) -> dict[str, jax.Array]:
    with jax.default_matmul_precision("highest"):
        layers = _activations(sface, crops / 127.5 - 1)
        return {name: weights @ rows for name, rows in layers.items()}


def change_weights(shares: np.ndarray, people: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """`[curves, N]`: times any `[N, d]` values, their least-squares slopes on `age_curves`.

    Somebody seen at several ages is compared with themselves, and anybody else with their source,
    so that neither who is old nor which set holds them counts as ageing.
    """
    people = np.unique(people, return_inverse=True)[1]
    has_aged = np.array([np.ptp(shares[own]) > 0 for own in rows_by_label(people)])[people]
    units = np.unique(np.where(has_aged, people, -1 - sources), return_inverse=True)[1]
    curves = np.array(age_curves(shares), np.float64)
    for own in rows_by_label(units):
        curves[own] -= curves[own].mean(0)
    return np.linalg.pinv(curves, 1e-4)
