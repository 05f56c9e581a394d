"""Named configs. Each adapts to the task and the backbone; docs/results.md gives their scores."""

from collections.abc import Iterator
from typing import Any, Literal

from ordcon_jax.training.config import Config

PresetName = Literal["smoke", "small", "paper"]

_LENGTHS = (
    ("pretrain_steps", "pretrain_epochs", "pretrain_step_limit"),
    ("finetune_steps", "finetune_epochs"),
)

_SMOKE = {
    "backbone": "tiny",
    "weights": "random",
    "image_size": 32,
    "feature_width": 16,
    "batch_size": 16,
    "pretrain_steps": 20,
    "finetune_batch_size": 16,
    "finetune_steps": 5,
    "generator_steps": 5,
}

_SMALL_TINY = {"image_size": 64, "pretrain_steps": 1500, "learning_rate": 0.004}

# Each face brings a dozen views.
_SMALL_WITH_VIEWS = {"batch_size": 12, "photos_per_person": 2, "pretrain_steps": 120}

_SMALL_FROZEN_AGE = {
    "adapter_width": 256,
    "batch_size": 128,
    "pretrain_steps": 300,
    "finetune_batch_size": 128,
    "validations": 5,
}

_SMALL_FROZEN_IDENTITY = {
    "batch_size": 256,
    "photos_per_person": 8,
    "pretrain_steps": 100,
    "learning_rate": 0.001,
    "identity_temperature": 0.2,
    "age_weight": 0.3,
    "person_jitter": 1.5,
    "finetune_batch_size": 128,
    "finetune_steps": 20,
    "validations": 2,
}

_PAPER = {
    # Section IV-B3.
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
    "chunk_size": 32,
}

_PAPER_IDENTITY = {
    "pretrain_epochs": 1000,
    "views": "generator",
    "generator_steps": 50_000,
    "augmentations": 1,
    "chunk_size": 8,
}


def make_config(preset: PresetName = "small", **overrides: Any) -> Config:
    """A preset, with any of `Config`'s fields replaced.

    >>> make_config("paper", pretrain_steps=10).pretrain_epochs is None
    True
    """
    base: dict[str, Any] = {"smoke": _SMOKE, "small": {}, "paper": _PAPER}[preset]
    fields: dict[str, Any] = {}
    for layer in (base, *_adaptations(preset, Config(**(base | overrides))), overrides):
        fields |= _displaced_lengths(layer) | layer
    config = Config(**fields)
    config.check()
    return config


def _adaptations(preset: PresetName, asked: Config) -> Iterator[dict[str, Any]]:
    identity = asked.task == "identity"
    if asked.backbone == "tiny" or asked.frozen:
        yield {"weights": "random"}
    if identity:
        yield {"age_group_years": 6}
    if preset == "paper" and identity:
        yield _PAPER_IDENTITY
    if preset == "small":
        if asked.frozen:
            yield _SMALL_FROZEN_IDENTITY if identity else _SMALL_FROZEN_AGE
        elif asked.views != "none":
            yield _SMALL_WITH_VIEWS
        elif asked.backbone == "tiny":
            yield _SMALL_TINY
        elif asked.objective == "ordcon" and not identity:
            yield {"temperature": 0.15}
    if asked.objective == "simclr":
        yield {"augmentations": 2}


def _displaced_lengths(layer: dict[str, Any]) -> dict[str, None]:
    """A stage's length replaces any earlier one, in whichever unit that was given."""
    cleared: dict[str, None] = {}
    for names in _LENGTHS:
        if any(layer.get(name) is not None for name in names[:2]):
            cleared |= dict.fromkeys(names)
    return cleared
