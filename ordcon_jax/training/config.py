"""Everything that decides a run. Imports no JAX, so that `--help` is quick."""

import dataclasses
import math
from typing import Any, Literal, get_args, get_origin

from age_datasets import InputError
from age_datasets.options import ProtocolName

Task = Literal["age", "identity"]
Backbone = Literal["tiny", "resnet18", "resnet50", "dlib", "embeddings"]
ObjectiveName = Literal[
    "ordcon",
    "order",
    "hard-proxy",
    "soft-proxy",
    "order-hard-proxy",
    "supcon",
    "simclr",
    "rank-n-contrast",
    "gol",
    "l1",
    "mean-variance",
    "or-cnn",
    "dldl-v2",
]

FROZEN_BACKBONES = ("dlib", "embeddings")
# These leave the trained model as it is, so they may differ when a run is resumed.
OPERATIONAL_FIELDS = ("checkpoint_seconds", "log_every", "tensorboard")


@dataclasses.dataclass(frozen=True)
class Config:
    """The settings of one run. Each overrides the preset; the defaults are `small`'s for age."""

    task: Task = "age"
    """What to learn."""
    objective: ObjectiveName = "ordcon"
    """The loss on the age features."""
    backbone: Backbone = "resnet18"
    """A network to train, or frozen embeddings: dlib's, or your own from an .npz source."""
    weights: Literal["imagenet", "random"] = "imagenet"
    """What a ResNet starts from."""
    init_from: str | None = None
    """A run or bundle whose trunk and feature layers to start from."""
    protocol: ProtocolName | None = None
    """How the data is split. None takes its own split column if it has one, and otherwise kfold."""
    lists: tuple[str, ...] = ()
    """Published list files, or folders of them, for the protocols that take them."""
    fold: int = 0
    """Which fold of the protocol is held out."""
    validation_fraction: float = 0.15
    """The share of training people set aside to choose and calibrate the model."""
    seed: int = 0
    """Seeds the split, the initial weights, the batches and the augmentation."""

    image_size: int = 96
    """The side, in pixels, that the network resizes crops to."""
    feature_width: int = 128
    """The width of the age and identity features."""
    adapter_width: int = 0
    """The hidden width of the adapter on a frozen backbone; 0 keeps it linear."""

    temperature: float | None = None
    """The objective's temperature. None takes its default."""
    proxy_weight: float = 0.8
    """The weight of the proxy loss beside the order loss."""
    denominator: Literal["side", "batch"] = "side"
    """What the order loss's denominator sums over."""
    age_group_years: float = 1
    """The span of ages that share a proxy."""

    batch_size: int = 48
    """Images in a pre-training batch, over all devices."""
    augmentations: int = 1
    """Augmented views of each image in a pre-training batch."""
    pretrain_steps: int | None = None
    """The length of pre-training. Give this or the epochs."""
    pretrain_epochs: float | None = 25
    """The length of pre-training, in passes over the training images."""
    pretrain_step_limit: int | None = 1500
    """Keeps the preset short on a large set. Giving the steps or the epochs lifts it."""
    optimizer: Literal["adamw", "lars"] = "adamw"
    """The pre-training optimiser."""
    learning_rate: float | None = None
    """The peak rate. None takes 0.002 for AdamW, and 0.3 x batch / 256 for LARS."""
    weight_decay: float | None = None
    """None takes 0.05 for AdamW, and 1e-6 for LARS."""
    warmup_fraction: float = 0.1
    """The share of each stage over which the rate rises; a cosine then takes it to zero."""

    finetune_batch_size: int = 48
    """Images in a fine-tuning batch, over all devices."""
    finetune_steps: int | None = 30
    """The length of fine-tuning. Give this or the epochs."""
    finetune_epochs: float | None = None
    """The length of fine-tuning, in passes over the training images."""
    finetune_rate: float = 0.003
    """SGD's peak rate."""
    freeze_trunk: bool = False
    """Fine-tune the head alone."""
    readout: Literal["auto", "head", "prototypes"] = "auto"
    """How features become years; auto lets validation choose."""
    validations: int = 1
    """Validations in each stage. The best one gives the model."""

    photos_per_person: int = 4
    """Identity: how many of a person's photos a batch holds."""
    views: Literal["none", "real", "generator", "folder"] = "none"
    """Identity: where each face's views in the other age groups come from."""
    views_from: str | None = None
    """Identity: a folder of aged faces, or a `synthesize` run. None trains a generator here."""
    generator_steps: int = 1500
    """Identity: how long a generator is trained inside this run."""
    view_groups: Literal["all", "one"] = "all"
    """Identity: a view in every other age group, or in a random one as in CACon."""
    age_weight: float = 1.0
    """Identity: the weight of the age loss beside the identity loss."""
    identity_temperature: float = 0.1
    """Identity: the multi-positive loss's temperature."""
    reversal_start: float | None = 0.5
    """Identity: the share of pre-training after which the age gradient is reversed. None: never."""
    reversal_gamma: float = 10.0
    """Identity: how quickly the reversal reaches full strength."""
    false_accept_rate: float = 0.01
    """Identity: how often a stranger is accepted: per pair in verify, per search in identify."""

    crop_jitter: float = 0.15
    """How far a view's size and position vary, as a share of the crop."""
    colour_jitter: float = 0.4
    """How far brightness, contrast and saturation vary; hue varies a tenth as far."""
    grey_probability: float = 0.2
    """The share of views turned grey."""
    person_jitter: float = 0.0
    """Identity, frozen backbone: a shift of all of one person's embeddings, in their spreads."""

    chunk_size: int | None = None
    """Images that a device embeds at a time (gradient caching). None takes all at once."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The ResNet's arithmetic; auto is bfloat16 on GPUs and TPUs."""
    checkpoint_seconds: float = 120
    """Time between checkpoints."""
    log_every: int = 10
    """Steps between reads of the loss, which wait for the devices."""
    tensorboard: bool = False
    """Also write TensorBoard logs."""

    def check(self) -> None:
        """Raise `InputError` unless every setting is in range and fits the others."""
        check_ranges(self)
        for stage in ("pretrain", "finetune"):
            steps, epochs = getattr(self, f"{stage}_steps"), getattr(self, f"{stage}_epochs")
            if (steps is None) == (epochs is None):
                raise InputError(f"give either --{stage}-steps or --{stage}-epochs")
        if self.weights == "imagenet" and self.backbone not in ("resnet18", "resnet50"):
            raise InputError(f"{self.backbone} has no ImageNet weights: use --weights random")
        if self.objective == "simclr" and self.augmentations != 2:
            raise InputError("simclr compares two views of an image: use --augmentations 2")
        if self.task == "age" and self.views != "none":
            raise InputError("--views belongs to --task identity: drop one of them")
        if self.views == "folder" and not self.views_from:
            raise InputError("--views folder needs the folder: give it with --views-from")
        if self.views in ("none", "real") and self.views_from:
            raise InputError("--views-from needs its kind: add --views folder or --views generator")
        if self.views in ("generator", "folder") and self.backbone == "embeddings":
            raise InputError("aged images cannot go through your own backbone: use --views real")

    @property
    def frozen(self) -> bool:
        return self.backbone in FROZEN_BACKBONES


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


_MAY_BE_ZERO = (
    *("fold", "seed", "adapter_width", "proxy_weight", "weight_decay", "warmup_fraction"),
    *("pretrain_steps", "pretrain_epochs", "finetune_steps", "finetune_epochs"),
    *("crop_jitter", "colour_jitter", "grey_probability", "checkpoint_seconds"),
    *("age_weight", "reversal_start", "person_jitter"),
)
_BELOW = {
    "seed": 2**31,
    "validation_fraction": 1,
    "warmup_fraction": 1,
    "reversal_start": 1,
    "false_accept_rate": 1,
    "crop_jitter": 1,
    "colour_jitter": 1,
    "grey_probability": 1,
}
# Far above any sensible value, and below those that overflow or exhaust a machine.
_AT_MOST = {
    **dict.fromkeys(("feature_width", "adapter_width"), 2**14),
    **dict.fromkeys(("image_size", "width", "augmentations"), 2**10),
    **dict.fromkeys(("pretrain_epochs", "finetune_epochs", "validations"), 10**6),
}
MOST_STEPS = 10**9
_SMALLEST = 1e-30
_UNLIMITED = ("seed", "checkpoint_seconds", "learning_rate", "finetune_rate")


def check_ranges(config: Any) -> None:
    for field in dataclasses.fields(config):
        _check_field(field, getattr(config, field.name))


def _check_field(field: dataclasses.Field[Any], value: Any) -> None:
    name = field.name
    if get_origin(field.type) is Literal and value not in get_args(field.type):
        raise InputError(f"{flag(name)} must be one of {', '.join(get_args(field.type))}")
    if isinstance(value, int | float) and not isinstance(value, bool):
        limit = _BELOW.get(name, math.inf)
        if not (_SMALLEST <= value < limit or (value == 0 and name in _MAY_BE_ZERO)):
            lowest = "0 or more" if name in _MAY_BE_ZERO else "above 0"
            highest = f" and below {limit}" if name in _BELOW else ""
            raise InputError(f"{flag(name)} must be {lowest}{highest}, not {value}")
        if value > (most := _AT_MOST.get(name, math.inf if name in _UNLIMITED else MOST_STEPS)):
            raise InputError(f"{flag(name)} must be at most {most:,}, not {value}")
