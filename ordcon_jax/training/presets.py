"""Where defaults are resolved, for every front of the trainer. docs/results.md gives the scores.

Later layers win: the label's defaults, the preset, the trunk's, the objective's, and what the user
stated. A run that is resumed has its stored settings in place of all but the last.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from age_datasets import InputError
from age_datasets.results import Json
from ordcon_jax.labels import AGE, Label
from ordcon_jax.settings import build, flat
from ordcon_jax.training.config import GUIDED_STEPS, Config, PresetName, Splitting
from ordcon_jax.training.objectives import OBJECTIVES
from ordcon_jax.trunks import TRUNKS

if TYPE_CHECKING:
    from ordcon_jax.training.objectives.base import Objective
    from ordcon_jax.trunks.base import Trunk

InputKind = Literal["images", "drawn", "embeddings", "table"]

_LENGTHS = (
    ("pretrain_steps", "pretrain_epochs", "pretrain_step_limit"),
    ("finetune_steps", "finetune_epochs"),
)

_PRESETS: dict[PresetName, Json] = {
    "smoke": {
        "backbone": "tiny",
        "weights": "random",
        "image_size": 32,
        "feature_width": 16,
        "batch_size": 16,
        "pretrain_steps": 20,
        "finetune_batch_size": 16,
        "finetune_steps": 5,
        "generator_steps": 5,
    },
    "small": {},
    "accurate": {},
    "paper": {
        # Section IV-B3.
        "objective": "ordcon",
        "backbone": "resnet50",
        "image_size": 128,
        "feature_width": 2048,
        "optimizer": "lars",
        "batch_size": 4096,
        "pretrain_epochs": 400,
        "finetune_batch_size": 512,
        "grey_probability": 0.0,
        # Left open by the paper, and our choice.
        "weights": "random",
        "augmentations": 2,
        "finetune_epochs": 30,
        "finetune_rate": 0.01,
        "least_lars_rate": 4.8,  # that of its whole batch, to which a small set does not stretch
        "proxy_rate": 10.0,
    },
}
# Each of the last three keeps the identity features from collapsing: docs/identity.md says how.
_IDENTITY = {"age_group_years": 6, "centre_features": True, "age_weight": 0.1, "colour_jitter": 0.2}
_BY_TASK: dict[tuple[PresetName, str], Json] = {
    ("smoke", "identity"): _IDENTITY,
    ("small", "identity"): _IDENTITY,
    ("accurate", "identity"): _IDENTITY,
    ("paper", "identity"): _IDENTITY
    | {
        "validations": 10,
        "pretrain_epochs": 1000,
        "views": "generator",
        "generator_steps": 50_000,
        "augmentations": 1,
    },
}
_TRUNKS_OWN = ("small", "accurate")  # the presets whose recipe the trunk gives
_BY_INPUTS: dict[str, Json] = {
    "embeddings": {"backbone": "embeddings"},
    "table": {"backbone": "mlp"},
}
# Format 1 did not store its preset. These settings, as it had them, tell one from another.
_FORMAT_1_MARKS: dict[PresetName, Json] = {
    "smoke": {"generator_steps": 5, "finetune_batch_size": 16},
    "small": {"generator_steps": 1500, "finetune_rate": 0.003},
    "paper": {"finetune_batch_size": 512, "finetune_rate": 0.01},
}


class Situation(NamedTuple):
    """What the defaults depend on.

    Attributes:
        rows: The size of the data.
        closeness: How much of their photos its faces fill, as `Faces` has it.
        inherited: The settings of the network in `init_from`, which this one must share.
    """

    inputs: InputKind = "images"
    rows: int = 1000
    label: Label = AGE
    closeness: float = 0.0
    inherited: Json | None = None


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A config that has met its data, with the things that it names."""

    config: Config
    trunk: "Trunk"
    objective: "Objective"
    label: Label

    def split_by(self, splitting: Splitting) -> "Recipe":
        return dataclasses.replace(
            self, config=dataclasses.replace(self.config, splitting=splitting)
        )


def preset_reading(preset: str | None) -> dict[str, Any]:
    """The `DataOptions` that go with it. The paper aligns with dlib."""
    return {"landmarks": "68"} if preset == "paper" else {}


def make_config(preset: PresetName | None = None, **settings: Any) -> Config:
    """A preset, with any settings replaced.

    Those that are not given are chosen again when training meets the data: a table gets an MLP,
    for example, and a run that is resumed keeps its own.

    Args:
        preset: "smoke" takes seconds, the default is "small", "accurate" spends more time on
            ages in photos, and "paper" is the paper's recipe.
        **settings: By the flat names that `ordcon train --help` lists.

    Returns:
        The config, as it would be for ages in photos.

    Example:
        >>> make_config("paper", pretrain_steps=10).pretraining.pretrain_epochs is None
        True
    """
    return _resolved(preset, settings, Situation(), None).config


def changed(config: Config, **settings: Any) -> Config:
    return make_config(config.preset, **layered([_stated(config), settings]))


def resolve(
    config: Config,
    situation: Situation,
    stored: Config | None = None,
    trunk: "Trunk | None" = None,
    objective: "Objective | None" = None,
) -> Recipe:
    """`stored` is that of a run to resume. A `trunk` or `objective` need not be registered."""
    preset = config.preset or (stored.preset if stored else "small")
    recipe = _resolved(preset, _stated(config), situation, stored, trunk, objective)
    config, label = recipe.config, situation.label
    if config.task == "identity" and label != AGE:
        raise InputError('the identity task learns to ignore age: use `label="age"`')
    if config.aged.views in ("generator", "folder") and situation.inputs in _BY_INPUTS:
        raise InputError('aged images cannot go through your own backbone: use `views="real"`')
    return recipe


def layered(layers: Iterable[Mapping[str, Any]]) -> Json:
    """Later layers win. A stage's length replaces any earlier one, in whichever unit that was."""
    settings: Json = {}
    for layer in layers:
        for names in _LENGTHS:
            if any(layer.get(name) is not None for name in names[:2]):
                settings |= dict.fromkeys(names)
        settings |= layer
    return settings


def _stated(config: Config) -> Json:
    """What `make_config` was given, and any setting that has been replaced since."""
    made = flat(make_config(config.preset, **config.stated))
    return config.stated | {name: v for name, v in flat(config).items() if v != made[name]}


def _resolved(
    preset: PresetName | None,
    given: Json,
    situation: Situation,
    stored: Config | None,
    trunk: "Trunk | None" = None,
    objective: "Objective | None" = None,
) -> Recipe:
    if preset not in (None, *get_args(PresetName)):
        raise InputError(f"`preset` must be smoke, small, accurate or paper, not {preset}")
    stated = {name: v for name, v in flat(build(Config, given)).items() if name in given}
    stated |= {"backbone": trunk.name} if trunk else {}
    stated |= {"objective": objective.name} if objective else {}
    if stored:
        marks = _FORMAT_1_MARKS.get(preset, {}) if preset and not stored.preset else {}
        layers = [flat(stored), marks]
    else:
        layers = _defaults(preset or "small", stated, situation, trunk, objective)
    config = build(Config, layered([*layers, stated]))
    config.check()
    trunk = trunk or _trunk_of(config)
    objective = objective or OBJECTIVES[config.loss.objective]
    if config.network.weights not in (choices := [*trunk.pretrained, "random"]):
        raise InputError(
            f'{trunk.name} has no {config.network.weights} weights: use `weights="{choices[0]}"`'
        )
    for name, value in objective.needs.items():
        if flat(config)[name] != value:
            raise InputError(f"{objective.name} needs `{name}={value}`")
    config = dataclasses.replace(config, preset=preset, stated=stated)
    return Recipe(config, trunk, objective, situation.label)


def _defaults(
    preset: PresetName,
    stated: Json,
    situation: Situation,
    trunk: "Trunk | None",
    objective: "Objective | None",
) -> list[Json]:
    from ordcon_jax.trunks.base import Asked

    def so_far() -> Config:
        return build(Config, layered([*layers, stated]))

    layers = [{"chunk_size": "auto"}, situation.label.defaults]
    layers += [_PRESETS[preset], _BY_INPUTS.get(situation.inputs, {})]
    layers.append(_BY_TASK.get((preset, so_far().task), {}))
    if preset in _TRUNKS_OWN:
        layers += [_default_trunk(so_far(), stated, situation), situation.inherited or {}]
        if so_far().aged.views == "generator" and situation.inputs == "images":
            layers.append({"generator_guide": "sface", "generator_steps": GUIDED_STEPS})
    asked = so_far()
    trunk = trunk or _trunk_of(asked)
    layers[:0] = [{"weights": next(iter(trunk.pretrained), "random")}]
    layers.append(trunk.needs)
    asked = so_far()
    is_random = asked.network.weights == "random" and not asked.network.init_from
    if preset in _TRUNKS_OWN and trunk.is_best_frozen and not (is_random or situation.inherited):
        layers.append({"frozen_layers": "all"})
        asked = so_far()
    learning: Any = "afresh" if is_random else "further"
    about = Asked(
        asked.task,
        asked.loss.objective,
        asked.aged.views != "none",
        situation.rows,
        situation.label == AGE,
        situation.closeness,
        "nothing" if asked.pretraining.frozen_layers == "all" else learning,
        preset == "accurate",
    )
    layers.append(trunk.cropping(about))
    if preset in _TRUNKS_OWN:
        adapter = TRUNKS["embeddings"].recipe(about) if about.learns == "nothing" else {}
        layers += [trunk.recipe(about), adapter, situation.inherited or {}]
    objective = objective or OBJECTIVES[so_far().loss.objective]
    return [*layers, objective.defaults, objective.needs]


def _trunk_of(config: Config) -> "Trunk":
    if not config.network.is_onnx:
        return TRUNKS[config.network.backbone]
    from ordcon_jax.trunks.onnx_file import read_onnx

    mean, std, order = dataclasses.astuple(config.pixels)
    return read_onnx(config.network.backbone, mean, std, order, config.augmentation.mirror)


def _default_trunk(asked: Config, stated: Json, situation: Situation) -> Json:
    if situation.inputs == "drawn":  # so the demo downloads nothing
        return {"backbone": "tiny"}
    # A ResNet has the ImageNet weights, and learns more from nothing than a transformer does.
    if stated.get("weights") in ("imagenet", "random") or situation.inputs != "images":
        return {}
    return {"backbone": "sface" if asked.task == "identity" else "dinov2-small"}
