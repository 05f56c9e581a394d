"""Everything that decides a run. Imports no JAX, so that `--help` is quick.

The defaults here are what a stored run gets for a setting that it lacks, so they never change.
What users get is decided in `presets`.
"""

import dataclasses
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt
from pydantic import AfterValidator, BeforeValidator, FiniteFloat

from age_datasets import Framing, InputError
from age_datasets.options import AlignBy, Fill, ProtocolName
from age_datasets.results import Json
from age_datasets.storage.files import as_path
from ordcon_jax.settings import (
    Count,
    Fraction,
    Natural,
    Positive,
    Rate,
    Share,
    Weight,
    WholePath,
    not_a_setting,
)

PresetName = Literal["smoke", "small", "accurate", "paper"]
# Age is an ordered label, so "age" is that task's other name.
TaskName = Annotated[
    Literal["age", "ordered", "identity"],
    AfterValidator(lambda name: name.replace("age", "ordered")),
]
Guide = Literal["critics", "sface"]
GUIDED_STEPS = 600
Side = Annotated[int, Gt(0), Le(2**10)]
_Epochs = Annotated[float, Ge(0), Le(10**6)]


def _is_onnx(backbone: object) -> bool:
    return str(backbone).lower().endswith(".onnx")


def _name_or_path(backbone: Any) -> Any:
    return str(as_path(backbone)) if _is_onnx(backbone) else backbone


@dataclasses.dataclass(frozen=True)
class Splitting:
    """Which rows are held out."""

    protocol: ProtocolName | None = None
    """How the data is split. None takes its own split column if it has one, and otherwise kfold."""
    lists: tuple[WholePath, ...] = ()
    """Published list files, or folders of them, for the protocols that take them."""
    fold: Natural = 0
    """Which fold of the protocol is held out."""
    validation_fraction: Fraction = 0.15
    """The share of training people set aside to choose and calibrate the model."""
    seed: Annotated[int, Ge(0), Lt(2**31)] = 0
    """Seeds the split, the initial weights, the batches and the augmentation."""
    label_fraction: Annotated[float, Gt(0), Le(1)] = 1.0
    """Learn and validate on this share of their people alone, to see what more data is worth."""
    withheld_labels: tuple[FiniteFloat, ...] = ()
    """The least and the greatest label of a range that is tested on, and never learned from."""


@dataclasses.dataclass(frozen=True)
class Extra:
    """More data to train on. None of it is tested on, chooses the model or calibrates it."""

    extra_data: tuple[WholePath, ...] = ()
    """Other sources with the same label. Held-out photos and people are left out of them."""
    extra_share: Fraction = 0.25
    """The share of each batch that comes from them."""


@dataclasses.dataclass(frozen=True)
class Cropping:
    """Where a face lies in its crop. The trunk chooses this."""

    eye_distance: Annotated[float, Ge(0.1), Le(0.6)] = 0.36
    """Between the eyes, as a share of the crop's side."""
    eye_height: Annotated[float, Ge(0.1), Le(0.9)] = 0.33
    """Of the eyes below the top, as a share of the crop's side."""
    crop_size: Annotated[int, Ge(16), Le(2**11)] | None = 128
    """The crop's side in pixels. None takes one and a half times the image size."""
    fill: Fill = "edge"
    """What stands where the crop leaves the photo: its border, repeated, grey or black."""
    align_by: AlignBy = "eyes"
    """five fits the nose and the mouth's corners too, as ArcFace's framing does."""


@dataclasses.dataclass(frozen=True)
class Network:
    """What is trained."""

    backbone: Annotated[str, BeforeValidator(_name_or_path)] = "resnet18"
    """The trunk: a network to train, an adapter on frozen embeddings, or a face model's .onnx."""
    weights: str = "imagenet"
    """What the trunk starts from: random, imagenet for a ResNet, or pretrained for the others."""
    init_from: WholePath | None = None
    """A run or bundle whose trunk and feature layers to start from."""
    image_size: Side | None = 96
    """The side, in pixels, that images are resized to. None keeps their size."""
    feature_width: Annotated[int, Gt(0), Le(2**14)] = 128
    """The width of the ordered and identity features."""
    adapter_width: Annotated[int, Ge(0), Le(2**14)] = 0
    """The hidden width of mlp, or of the adapter on embeddings, which 0 keeps linear."""
    chunk_size: Count | Literal["auto"] | None = None
    """Rows that a device embeds at a time (gradient caching). auto, the default, takes as many as
    fit, and None all at once."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The arithmetic of a ResNet or DINOv2 in training; auto is bfloat16 on GPUs and TPUs, and
    on a CPU that has it."""
    patch_dropout: Share = 0.0
    """The share of each training image's patches that DINOv2 is not shown, which saves time."""

    @property
    def is_onnx(self) -> bool:
        return _is_onnx(self.backbone)


@dataclasses.dataclass(frozen=True)
class Pixels:
    """How an ONNX file's network takes its pixels."""

    pixel_mean: tuple[FiniteFloat, ...] = ()
    """Taken from levels of 0 to 255: one number, or red's, green's and blue's. Left out, it is
    127.5, or 0 for a graph that begins by scaling its input."""
    pixel_std: tuple[Positive, ...] = ()
    """They are then divided by this. Left out, it is 127.5, or 1 for such a graph."""
    channel_order: Literal["rgb", "bgr"] = "rgb"
    """The order of the colours."""


@dataclasses.dataclass(frozen=True)
class Loss:
    """The loss on the ordered features."""

    objective: str = "ordcon"
    """Which loss."""
    temperature: Positive | None = None
    """The objective's temperature. None takes its own."""
    proxy_weight: Weight = 0.8
    """The weight of the proxy loss beside the order loss."""
    denominator: Literal["side", "batch"] = "side"
    """What the order loss's denominator sums over."""
    ordcon_weight: Weight = 1.0
    """In ordcon-distribution: the weight of OrdCon beside the label distribution."""
    smoothing: Positive = 0.015
    """The width of the label distribution's target, as a share of the number of groups."""
    smoothing_growth: Share = 0.0
    """What that width gains with each group, in groups. Age is plainer in a baby than an adult."""
    smooth_logits: bool = False
    """Make the label distribution of 16 smooth curves, which are narrowest at the lowest label."""
    l1_weight: Weight = 0.0
    """The weight of the error of the label distribution's mean."""
    age_group_years: Positive = 1.0
    """The span of ages that share a proxy."""
    label_groups: Annotated[int, Gt(1), Le(2**12)] = 48
    """The most proxies for a label other than age."""


@dataclasses.dataclass(frozen=True)
class Pretraining:
    """The first stage, which trains with the objective."""

    batch_size: Count = 48
    """Rows in a batch, over all devices."""
    augmentations: Side = 1
    """Augmented views of each row in a batch."""
    pretrain_steps: Natural | None = None
    """The stage's length. Give this or the epochs."""
    pretrain_epochs: _Epochs | None = 25.0
    """The stage's length, in passes over the training rows."""
    pretrain_step_limit: Count | None = 1500
    """Keeps the preset short on a large set. Giving the steps or the epochs lifts it."""
    optimizer: Literal["adamw", "lars"] = "adamw"
    """The optimiser."""
    learning_rate: Rate | None = None
    """The peak rate. None takes 0.002 for AdamW, and 0.3 x batch / 256 for LARS."""
    least_lars_rate: Weight = 0.0
    """A floor under that scaled rate, at which a small batch or a short run would stall."""
    weight_decay: Weight | None = None
    """None takes 0.05 for AdamW, and 1e-6 for LARS."""
    warmup_fraction: Share = 0.1
    """The share of each stage over which the rate rises; a cosine then takes it to zero."""
    frozen_layers: Natural | Literal["all"] = 0
    """How many of the trunk's first layers keep their parameters, in both stages. With all, its
    features are computed once, without augmentation, and an adapter learns from them."""
    trunk_rate: Positive = 1.0
    """The trunk's rate, as a share of the other layers'."""
    proxy_rate: Positive = 1.0
    """The proxies' rate, as a multiple of the other layers'."""
    gradient_clip: Positive | None = None
    """The longest that the gradient may be. None sets no limit."""
    layer_decay: Annotated[float, Gt(0), Le(1)] = 1.0
    """Each of the trunk's layers learns at this share of the next one's rate."""
    averaging: Share = 0.0
    """The decay of a moving average of the parameters, which is validated in their place."""


@dataclasses.dataclass(frozen=True)
class Finetuning:
    """The second stage, which trains a head by SGD."""

    finetune_batch_size: Count = 48
    """Rows in a batch, over all devices."""
    finetune_steps: Natural | None = 30
    """The stage's length. Give this or the epochs."""
    finetune_epochs: _Epochs | None = None
    """The stage's length, in passes over the training rows."""
    finetune_rate: Rate = 0.003
    """The peak rate."""
    freeze_trunk: bool = False
    """Fine-tune the head alone."""


@dataclasses.dataclass(frozen=True)
class Selection:
    """What validation chooses."""

    readout: Literal["auto", "head", "prototypes"] = "auto"
    """How features become estimates; auto lets validation choose."""
    validations: Annotated[int, Gt(0), Le(10**6)] = 1
    """Validations in each stage. The best one gives the model."""
    patience: Count | None = None
    """End a stage after this many validations without a better one. None never does."""


@dataclasses.dataclass(frozen=True)
class Identity:
    """The identity task."""

    photos_per_person: Count = 4
    """How many of a person's photos a batch holds."""
    age_weight: Weight = 1.0
    """The weight of the age loss beside the identity loss."""
    centre_features: bool = False
    """Take the batch's mean from the identity features, so that they cannot all become alike."""
    identity_temperature: Positive = 0.1
    """The multi-positive loss's temperature."""
    reversal_start: Share | None = 0.5
    """The share of pre-training after which the age gradient is reversed. None: never."""
    reversal_gamma: Positive = 10.0
    """How quickly the reversal reaches full strength."""
    false_accept_rate: Fraction = 0.01
    """How often a stranger is accepted: per pair in verify, per search in identify."""
    person_jitter: Weight = 0.0
    """On embeddings: a shift of all of one person's, in their spreads."""


@dataclasses.dataclass(frozen=True)
class Views:
    """The identity task's views of each face in the other age groups."""

    views: Literal["none", "real", "generator", "folder"] = "none"
    """Where they come from."""
    views_from: WholePath | None = None
    """A folder of aged faces, or a run of synthesize. None trains a generator here."""
    generator_steps: Count = 1500
    """How long a generator is trained inside this run."""
    generator_guide: Guide = "critics"
    """What that generator learns from: a frozen SFace, or critics that learn beside it."""
    view_groups: Literal["all", "one"] = "all"
    """A view in every other age group, or in a random one as in CACon."""


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """How images vary in training."""

    crop_jitter: Share = 0.15
    """How far a view's size and position vary, as a share of the image."""
    colour_jitter: Share = 0.4
    """How far brightness, contrast and saturation vary; hue varies a tenth as far."""
    grey_probability: Share = 0.2
    """The share of views turned grey."""
    tight_probability: Share = 0.0
    """The share of views of a widely framed face that show a tight crop alone, on grey."""
    mirror: bool = True
    """Mirror half of the views, and average each answer with its mirror image's."""


@dataclasses.dataclass(frozen=True)
class Operations:
    """These leave the model as it is, so they may change when a run is resumed."""

    checkpoint_seconds: Annotated[FiniteFloat, Ge(0)] = 120.0
    """Time between checkpoints."""
    log_every: Count = 10
    """Steps between lines of the log."""
    tensorboard: bool = False
    """Also write TensorBoard logs."""


@dataclasses.dataclass(frozen=True)
class Rehearsal:
    """A dry run. These are no settings of the run itself."""

    dry_run: bool = False
    """Make the run's checks, and print its settings, memory and time. Nothing is trained."""
    plan_devices: Annotated[int, Gt(0), Le(2**16)] | None = None
    """Plan for this many devices, of the kind that is here."""
    plan_memory: Annotated[float, Ge(1e-6), Le(10**6)] | None = None
    """Plan for devices with this many GB each."""
    plan_images: Annotated[int, Ge(100), Le(10**7)] | None = None
    """Plan for a source of this size, which is otherwise like the one given."""

    def check(self) -> None:
        if self != Rehearsal(self.dry_run) and not self.dry_run:
            raise InputError(
                "`plan_devices`, `plan_memory` and `plan_images` need `dry_run`: add it"
            )


@dataclasses.dataclass(frozen=True)
class Config:
    """The settings of one run. Make one with `make_config`.

    Attributes:
        preset: The preset that was named, if one was.
        stated: The settings that were given. The others are chosen again once the data is known.
    """

    task: TaskName = "ordered"
    """What to learn: an ordered label, such as age, or identity."""
    splitting: Splitting = Splitting()
    extra: Extra = Extra()
    cropping: Cropping = Cropping()
    network: Network = Network()
    pixels: Pixels = Pixels()
    loss: Loss = Loss()
    pretraining: Pretraining = Pretraining()
    finetuning: Finetuning = Finetuning()
    selection: Selection = Selection()
    identity: Identity = Identity()
    aged: Views = Views()
    augmentation: Augmentation = Augmentation()
    operations: Operations = Operations()
    preset: PresetName | None = not_a_setting(default=None)
    stated: Json = not_a_setting(default_factory=dict)

    @property
    def lengths(self) -> dict[str, tuple[int, int | None, float | None, int | None]]:
        """Each stage's batch size, steps, epochs and limit of steps."""
        one, two = self.pretraining, self.finetuning
        limit = one.pretrain_step_limit
        return {
            "pretrain": (one.batch_size, one.pretrain_steps, one.pretrain_epochs, limit),
            "finetune": (two.finetune_batch_size, two.finetune_steps, two.finetune_epochs, None),
        }

    @property
    def framing(self) -> Framing:
        """The source adds its landmarks."""
        crop, side = self.cropping, self.network.image_size
        size = crop.crop_size or (3 * side // 2 if side else Framing().size)
        return Framing(
            size, crop.eye_distance, crop.eye_height, fill=crop.fill, align_by=crop.align_by
        )

    def check(self) -> None:
        """Raise `InputError` unless the settings fit each other."""
        aged = self.aged
        for stage, (_, steps, epochs, _) in self.lengths.items():
            if (steps is None) == (epochs is None):
                raise InputError(f"give either `{stage}_steps` or `{stage}_epochs`")
        if (span := self.splitting.withheld_labels) and (len(span) != 2 or span[0] > span[1]):
            raise InputError("`withheld_labels` takes two numbers, the lower one first")
        if span and self.extra.extra_data:
            raise InputError("`extra_data` would teach the `withheld_labels`: drop one of them")
        if self.pixels != Pixels() and not self.network.is_onnx:
            raise InputError(
                "`pixel_mean`, `pixel_std` and `channel_order` are for an ONNX file: drop them"
            )
        for name in ("pixel_mean", "pixel_std"):
            if len(getattr(self.pixels, name)) not in (0, 1, 3):
                raise InputError(f"`{name}` takes one number or three")
        if self.task != "identity" and aged.views != "none":
            raise InputError('`views` belongs to `task="identity"`: drop one of them')
        if aged.views != "none" and self.extra.extra_data:
            raise InputError("`views` are made for one source alone: drop them, or `extra_data`")
        if aged.views == "folder" and not aged.views_from:
            raise InputError('`views="folder"` needs the folder: give it with `views_from`')
        if aged.views in ("none", "real") and aged.views_from:
            raise InputError(
                '`views_from` needs its kind: add `views="folder"` or `views="generator"`'
            )
