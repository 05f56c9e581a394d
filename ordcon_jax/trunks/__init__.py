"""Trunks, by name. Each file holds one: its module, its weights and the input that it expects."""

from typing import TYPE_CHECKING

from ordcon_jax.registry import Registry

if TYPE_CHECKING:
    from ordcon_jax.trunks.base import Trunk

TRUNKS: "Registry[Trunk]" = Registry(
    "trunk",
    {
        "tiny": f"{__name__}.resnet:TINY",
        "resnet18": f"{__name__}.resnet:RESNET_18",
        "resnet50": f"{__name__}.resnet:RESNET_50",
        "dinov2-small": f"{__name__}.dinov2:SMALL",
        "dinov2-base": f"{__name__}.dinov2:BASE",
        "sface": f"{__name__}.sface:SFACE",
        "mlp": f"{__name__}.mlp:MLP",
        "dlib": f"{__name__}.dlib:DLIB",
        "onnx": f"{__name__}.onnx_file:ONNX",
        "embeddings": f"{__name__}.adapter:EMBEDDINGS",
    },
)
