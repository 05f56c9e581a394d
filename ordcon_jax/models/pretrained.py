"""ImageNet weights from timm, in the layout of our ResNets."""

from typing import Any

import huggingface_hub
import numpy as np
import safetensors.numpy
from flax import traverse_util

from age_datasets import InputError
from age_datasets.errors import parsing
from ordcon_jax.trunks.resnet import LAYOUTS, block_plans

REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}


def imagenet_tensors(backbone: str) -> dict[str, np.ndarray]:
    """timm's own tensors, from the Hugging Face cache or else the hub."""
    repository = REPOSITORIES[backbone]
    path = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
    if not isinstance(path, str):
        try:
            path = huggingface_hub.hf_hub_download(repository, "model.safetensors")
        except Exception as error:  # the hub's HTTP client has errors of its own
            raise InputError(
                f"cannot download {repository} ({type(error).__name__}): connect to "
                "huggingface.co once, or train with --weights random"
            ) from None
    with parsing(path, "delete it, and it will be downloaded again"):
        return safetensors.numpy.load_file(path)


def imagenet_variables(backbone: str) -> dict[str, Any]:
    """The `params` and `batch_stats` of a `ResNet`."""
    tensors = imagenet_tensors(backbone)
    sources = {"stem": ("conv1", "bn1")}
    for plan in block_plans(LAYOUTS[backbone]):
        block = plan.name.replace("stage", "layer").replace("_", ".")
        for number in range(1, len(plan.layers) + 1):
            sources[f"{plan.name}/conv{number}"] = (f"{block}.conv{number}", f"{block}.bn{number}")
        if plan.shortcut:
            sources[f"{plan.name}/shortcut"] = (f"{block}.downsample.0", f"{block}.downsample.1")
    flat = {}
    for ours, (conv, norm) in sources.items():
        flat[f"params/{ours}/kernel"] = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
        flat[f"params/{ours}/norm/scale"] = tensors[f"{norm}.weight"]
        flat[f"params/{ours}/norm/bias"] = tensors[f"{norm}.bias"]
        flat[f"batch_stats/{ours}/norm/mean"] = tensors[f"{norm}.running_mean"]
        flat[f"batch_stats/{ours}/norm/var"] = tensors[f"{norm}.running_var"]
    return traverse_util.unflatten_dict(flat, sep="/")
