"""The generator's settings. Imports no JAX."""

import dataclasses
from typing import Annotated

from annotated_types import MultipleOf

from age_datasets import Framing
from age_datasets.photos.cropping import ARCFACE
from age_datasets.results import Json
from ordcon_jax.settings import Count, Positive, Rate, WholePath, build, flat
from ordcon_jax.training.config import GUIDED_STEPS, Config, Guide, Operations, Side, Splitting

# The defaults in `Ageing` are what a stored run gets for a setting that it lacks.
_RECIPES: dict[Guide, Json] = {
    "critics": {},
    "sface": {"steps": GUIDED_STEPS, "batch_size": 4, "learning_rate": 0.003, "exaggeration": 1.6},
}
BY_GUIDE = ("guide", *_RECIPES["sface"])


def framing_of(guide: Guide) -> Framing:
    return ARCFACE if guide == "sface" else Framing()


@dataclasses.dataclass(frozen=True)
class Ageing:
    """The generator and its training."""

    guide: Guide = "critics"
    """What it learns from: a frozen SFace, the default for photos, or critics that learn beside
    it, as in the paper's GAN."""
    extra_data: tuple[WholePath, ...] = ()
    """More sources that show what each age looks like. They need no people."""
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
    """The weight of the loss that keeps the person."""
    change_weight: Positive = 3.0
    """With critics: the weight of the mean change to a pixel."""
    exaggeration: Positive = 1.0
    """With SFace: the change to aim for, as a multiple of what real ageing does on average."""


@dataclasses.dataclass(frozen=True)
class GeneratorConfig:
    """Its split must be that of the identity run that will use the generator."""

    splitting: Splitting = Splitting()
    ageing: Ageing = Ageing()
    operations: Operations = Operations()

    @classmethod
    def of(cls, stated: Json, stored: "GeneratorConfig | None", guide: Guide) -> "GeneratorConfig":
        """What is not stated comes from the stored run, or else from the guide's recipe."""
        guide = build(cls, {"guide": guide} | stated).ageing.guide
        return build(cls, (flat(stored) if stored else _RECIPES[guide] | {"guide": guide}) | stated)

    @classmethod
    def beside(cls, config: Config, stored: "GeneratorConfig | None") -> "GeneratorConfig":
        """The generator that an identity run trains for itself."""
        aged, years = config.aged, config.loss.age_group_years
        stated = {"age_group_years": years, "steps": aged.generator_steps}
        stated |= flat(config.splitting) | flat(config.operations)
        return cls.of(stated, stored, aged.generator_guide)
