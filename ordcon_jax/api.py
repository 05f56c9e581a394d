"""Opening models, and adding the user's own parts."""

import os
from typing import TYPE_CHECKING, Any, TypeVar

from age_datasets import InputError
from age_datasets.options import Detectors
from age_datasets.storage.files import as_path, is_file
from ordcon_jax.inference import published
from ordcon_jax.inference.model import Model
from ordcon_jax.inference.onnx.models import read_export
from ordcon_jax.labels import LABELS, Label
from ordcon_jax.trunks import TRUNKS
from ordcon_jax.trunks.base import Trunk

if TYPE_CHECKING:
    from ordcon_jax.training.objectives.base import Objective

Part = TypeVar("Part", Trunk, "Objective", Label)


def load(
    path: str | os.PathLike[str],
    trunk: Any = None,
    *,
    landmarks: Detectors | None = None,
    revision: str | None = None,
) -> Model:
    """Open a finished run, a bundle or an ONNX export, local or remote. An export needs no JAX.

    Args:
        trunk: The module that `fit` was given, if it was your own and is not registered. An export
            holds its own.
        landmarks: What finds the faces in photos, in place of the model's own detector.
        revision: A commit, tag or branch. `path` is then a name on the Hugging Face hub:
            `owner/repository`, and any folder or `.onnx` file in it.

    Returns:
        An `OrderedModel` or an `IdentityModel`.
    """
    path = path if revision is None else published.download(os.fspath(path), revision)
    if is_file(path):
        model: Model = read_export(as_path(path).read_bytes(), path)
    elif as_path(path).exists():
        from ordcon_jax.inference.bundle import read_bundle
        from ordcon_jax.trunks.own import as_trunk

        model = read_bundle(path, as_trunk(trunk))
    else:
        raise InputError(
            f"{path} is neither a run nor a bundle nor an export: check the path or, for a name on "
            "the hub, give its `revision`"
        )
    return model.found_by(landmarks) if landmarks else model


def register(part: Part) -> Part:
    """Make a `Trunk`, an `Objective` or a `Label` known by its name, to settings and to `load`.

    Returns:
        The same part.
    """
    from ordcon_jax.training.objectives import OBJECTIVES
    from ordcon_jax.training.objectives.base import Objective

    if isinstance(part, Trunk):
        TRUNKS.add(part.name, part)
    elif isinstance(part, Objective):
        OBJECTIVES.add(part.name, part)
        part.register_heads()
    elif isinstance(part, Label):
        LABELS.add(part.name, part)
    else:
        raise InputError(
            "register takes a Trunk, an Objective or a Label: wrap a module in FlaxTrunk"
        )
    return part
