"""What the trainer asks of a trunk."""

import abc
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from age_datasets import Faces, Framing, InputError
from age_datasets.photos.cropping import ARCFACE
from age_datasets.results import Json

if TYPE_CHECKING:  # an ONNX export asks its trunk too, and runs without these
    import flax.linen as nn
    import jax

Variables = dict[str, Any]
Takes = Literal["images", "vectors", "anything"]
# Reads some of the training rows, as the trunk's module would get them.
Sample = Callable[[], np.ndarray]

ARCFACE_CROPPING = {
    "crop_size": ARCFACE.size,
    "eye_distance": ARCFACE.eye_distance,
    "eye_height": ARCFACE.eye_height,
    "align_by": ARCFACE.align_by,
    "fill": ARCFACE.fill,
}


@dataclasses.dataclass(frozen=True)
class Architecture:
    """What is needed, beside the trunk itself, to rebuild the network.

    Attributes:
        input_shape: Of one row, as the trunk's module gets it.
        takes_pixels: Rows are uint8 images, which the module gets resized and from 0 to 1.
        identity_width: 0 for a model without identity features.
        mirror: Average each image's features with its mirror image's.
        patch_dropout: The share of its patches that a transformer leaves out in training.
        frozen: The trunk was not trained, and an adapter follows it.
    """

    backbone: str
    input_shape: tuple[int, ...]
    takes_pixels: bool
    ordered_width: int
    identity_width: int = 0
    adapter_width: int = 0
    mirror: bool = True
    patch_dropout: float = 0.0
    frozen: bool = False


class PyTorchTrunk(NamedTuple):
    """A trunk's weights under timm's or transformers' names.

    Attributes:
        config: That library's `config.json`.
        read: Turns such tensors into the module's variables again.
    """

    tensors: dict[str, np.ndarray]
    config: Json
    read: Callable[[dict[str, np.ndarray]], Variables]


class Training(NamedTuple):
    """A trunk's module gets this in training, and otherwise None.

    Attributes:
        real: `[N]` booleans; False marks padding.
        keys: `[N]` random keys, which do not depend on the number of devices.
    """

    real: "jax.Array"
    keys: "jax.Array"


class Asked(NamedTuple):
    """What a default recipe may depend on.

    Attributes:
        rows: The size of the data.
        closeness: How much of its photos the faces fill, as `Faces` has it.
        learns: Whether the trunk starts from nothing, is fine-tuned, or stays as it is.
        may_take_longer: The preset is `accurate`.
    """

    task: str
    objective: str
    has_views: bool
    rows: int
    is_age: bool = True
    closeness: float = 0.0
    learns: Literal["afresh", "further", "nothing"] = "further"
    may_take_longer: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Trunk(abc.ABC):
    """A network from inputs to `[N, d]` features, with all that depends on which one it is.

    To use a Flax module as it is, see `FlaxTrunk`.

    Attributes:
        takes: What users give it: "images" are uint8 `[N, H, W, 3]`, and "vectors" `[N, d]`.
        scales_columns: Vectors are centred and scaled, column by column, before the device.
        is_adapter: Its module learns from the features of a network that is frozen already.
        is_best_frozen: Its pretrained weights stay as they are, unless `frozen_layers` is given.
        loads_every_variable: With pretrained weights, `start` needs no random ones.
    """

    name: str

    takes: ClassVar[Takes]
    scales_columns: ClassVar[bool] = False
    is_adapter: ClassVar[bool] = False
    is_best_frozen: ClassVar[bool] = False
    loads_every_variable: ClassVar[bool] = False

    @abc.abstractmethod
    def build(self, plan: Architecture, axis_name: str | None, dtype: Any) -> "nn.Module":
        """The module, which is called with a batch and a `Training` or None."""

    @property
    def pretrained(self) -> dict[str, str]:
        """The terms of each choice of `weights` beside "random". The first is the default."""
        return {}

    @property
    def terms(self) -> tuple[str, ...]:
        """Those that every model on it inherits."""
        return ()

    @property
    def needs(self) -> Json:
        """Settings that replace those of any preset."""
        return {} if self.pretrained else {"weights": "random"}

    @property
    def own_arrays(self) -> dict[str, np.ndarray]:
        """Of a network outside its module, which a bundle must carry."""
        return {}

    def with_arrays(self, arrays: dict[str, np.ndarray]) -> Self:
        """The trunk that gave these `own_arrays`."""
        return self

    @property
    def gains_from_bfloat16(self) -> bool:
        """On a CPU that has it. That takes wide matmuls, and layers that use nothing else of it."""
        return False

    def recipe(self, asked: Asked) -> Json:
        """The settings of the `small` and `accurate` presets."""
        return {}

    def cropping(self, asked: Asked) -> Json:
        """The settings of its framing under every preset, where that is not the standard one."""
        return {}

    def usable_side(self, side: int) -> int:
        """The nearest height or width of image that it can take."""
        return side

    def start(self, random: Variables, weights: str, sample: Sample) -> Variables:
        """The module's first variables, given those that its `init` drew."""
        return random

    def typical(self, variables: Variables, noise: np.ndarray) -> np.ndarray:
        """Standard scores as rows that a trained encoder on this trunk might get."""
        return noise

    def depth(self, layer: str) -> int:
        """Of one of the module's own children, from 0 at the input: for freezing and rate decay."""
        return 0

    def extract(self, inputs: Any, framing: Framing | None, kept_in: Path | None = None) -> Any:
        """What the module takes for these inputs. A frozen network is applied here, once.

        Args:
            kept_in: The inputs' file in the store, beside which the result may be kept.
        """
        return inputs

    def is_placeholder(self, rows: np.ndarray) -> np.ndarray:
        """`[N]`: which of the user's rows stand for a face that was not found."""
        return np.zeros(len(rows), bool)

    def inputs_in(self, faces: Faces) -> np.ndarray:
        """What `extract` gives for a whole set."""
        if faces.embeddings is None and self.takes == "vectors":
            raise InputError(
                f'`backbone="{self.name}"` takes an .npz of embeddings or a table of numbers, '
                "not images"
            )
        if faces.embeddings is not None and self.takes == "images":
            raise InputError(
                f"{self.name} takes images, and this source holds numbers: use "
                '`backbone="embeddings"` or `backbone="mlp"`'
            )
        return faces.images if faces.embeddings is None else faces.embeddings

    @property
    def made_from(self) -> str | None:
        """The hub's name for its pretrained weights."""
        return None

    def for_pytorch(self, variables: Variables) -> "PyTorchTrunk":
        """The module's variables, as the library that its weights came from has them."""
        raise InputError(
            f"neither timm nor transformers has a model like {self.name}: use "
            '`format="onnx"`, or train a ResNet or DINOv2'
        )

    def missing_from_export(self, format: str) -> str | None:
        """What an export cannot contain, if anything."""
        return None
