"""A whole training step beside the same network in PyTorch.

First the default recipe's DINOv2-small. Then a ResNet: on a CPU ResNet-18 at 128 px and batch 32,
and on a GPU the paper's ResNet-50. We compute in our default precision. PyTorch gets each of
its ways, in bfloat16 too, and has no augmentation or contrastive loss to compute.

python benchmarks/step_speed.py [dinov2 | resnet]
"""

import functools
import os
import sys
from collections.abc import Callable
from unittest import mock

import jax
import torch
from torch import nn
from transformers import Dinov2Model

from dinov2_outputs import pooled
from loss_speed import compiled, in_jax
from ordcon_jax import losses
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine.hosts import cpu_has_bfloat16
from ordcon_jax.training.presets import Situation, changed, make_config, resolve
from ordcon_jax.training.tasks.base import precision_of
from ordcon_jax.trunks import TRUNKS
from ordcon_jax.trunks.layers import convolution, pooling
from ordcon_jax.trunks.resnet import BlockPlan, Layer, block_plans
from steps import our_step
from timing import race

Step = Callable[[bool], float]  # whether in bfloat16, to the loss
TURNS = {"cpu": (7, 0.3), "cuda": (15, 0)}  # how many, and the pause before each


def conv_norm(channels: int, layer: Layer) -> list[nn.Module]:
    conv = nn.Conv2d(channels, layer.outputs, layer.size, layer.stride, layer.size // 2, bias=False)
    return [conv, nn.BatchNorm2d(layer.outputs)]


class TorchBlock(nn.Module):
    def __init__(self, channels: int, plan: BlockPlan) -> None:
        super().__init__()
        self.shortcut = nn.Sequential(
            *(conv_norm(channels, plan.shortcut) if plan.shortcut else ())
        )
        layers: list[nn.Module] = []
        for layer in plan.layers:
            layers += [*conv_norm(channels, layer), nn.ReLU(inplace=True)]
            channels = layer.outputs
        self.branch = nn.Sequential(*layers[:-1])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.branch(x) + self.shortcut(x))


def images_of(config: Config) -> int:
    return config.pretraining.batch_size * config.pretraining.augmentations


def resnet_step(
    config: Config, device: str, memory_format: torch.memory_format, *, compiles: bool = False
) -> Step:
    layout = TRUNKS[config.network.backbone].layout
    layers = [
        *conv_norm(3, Layer(layout.width, 7, 2)),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
    ]
    channels = layout.width
    for plan in block_plans(layout):
        layers.append(TorchBlock(channels, plan))
        channels = plan.layers[-1].outputs
    layers += [
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(channels, config.network.feature_width),
    ]
    network = nn.Sequential(*layers).to(device, memory_format=memory_format)
    forward = torch.compile(network.forward, disable=not compiles)
    return stepping(network, forward, config, device, memory_format)


def dinov2_step(config: Config, device: str, attention: str, *, compiles: bool = False) -> Step:
    repository = TRUNKS[config.network.backbone].checkpoint.repository
    trunk = Dinov2Model.from_pretrained(repository, attn_implementation=attention).train()
    for frozen in (trunk.embeddings, trunk.encoder.layer[: config.pretraining.frozen_layers - 1]):
        frozen.requires_grad_(False)
    layer = nn.Linear(2 * trunk.config.hidden_size, config.network.feature_width)
    network = nn.ModuleList([trunk, layer]).to(device)
    forward = torch.compile(lambda images: layer(pooled(trunk, images)), disable=not compiles)
    return stepping(network, forward, config, device, torch.contiguous_format)


def stepping(
    network: nn.Module,
    forward: Callable[[torch.Tensor], torch.Tensor],
    config: Config,
    device: str,
    memory_format: torch.memory_format,
) -> Step:
    learned = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(learned, fused=True)
    shape = (images_of(config), 3, *[config.network.image_size] * 2)
    images = torch.randn(shape, device=device).to(memory_format=memory_format)

    def take(narrow: bool) -> float:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=narrow):
            loss = forward(images).abs().mean()
        loss.backward()
        if config.pretraining.gradient_clip:
            nn.utils.clip_grad_norm_(learned, config.pretraining.gradient_clip, foreach=True)
        optimizer.step()
        return loss.item()

    return take


def in_each_precision(ways: dict[str, Step], device: str) -> dict[str, Callable[[], float]]:
    names = ["float32"] * (device == "cpu") + ["bfloat16"] * (device != "cpu" or cpu_has_bfloat16())
    return {
        f"PyTorch, {way}, {name}": functools.partial(step, name == "bfloat16")
        for name in names
        for way, step in ways.items()
    }


def ours(config: Config, device: str) -> dict[str, Callable[[], float]]:
    """In our default precision, and on a CPU in float32 too."""
    names = [precision_of(resolve(config, Situation())), *["float32"] * (device == "cpu")]
    return {f"ours, {n}": our_step(changed(config, precision=n)) for n in dict.fromkeys(names)}


def with_stock_gradients(config: Config) -> Callable[[], float]:
    def convolve(x: jax.Array, kernel: jax.Array, stride: int, _: object) -> jax.Array:
        return convolution.xla_convolve(x, kernel, stride)

    with (
        mock.patch("ordcon_jax.trunks.resnet.convolve", convolve),
        mock.patch("ordcon_jax.trunks.resnet.max_pool", pooling.xla_max_pool),
    ):
        step = our_step(config)
        step()
    return step


def dinov2(device: str) -> None:
    """Both get every patch of a 112 px image: about the tokens that the recipe leaves of 140 px."""
    config = make_config(
        image_size=112, patch_dropout=0, batch_size=512 if device == "cuda" else 32
    )
    ways = {
        "fused attention": dinov2_step(config, device, "sdpa"),
        "compiled": dinov2_step(config, device, "sdpa", compiles=True),
    }
    report(config, race(ours(config, device) | in_each_precision(ways, device), *TURNS[device]))


def resnet(device: str) -> None:
    if device == "cuda":
        config = make_config("paper", batch_size=512, chunk_size=None)  # one of eight GPUs' share
    else:
        config = make_config(backbone="resnet18", image_size=128, batch_size=32, weights="random")
    images = images_of(config)
    ways = {"channels last": resnet_step(config, device, torch.channels_last)}
    if device == "cuda":
        ways["compiled"] = resnet_step(config, device, torch.channels_last, compiles=True)
    else:
        ways["default format"] = resnet_step(config, device, torch.contiguous_format)
    rivals = ours(config, device) | in_each_precision(ways, device)
    if device == "cuda":
        rivals["our loss alone"] = in_jax(compiled(losses.ordcon_loss, images), images)
    else:
        rivals["ours with XLA's own gradients"] = with_stock_gradients(config)
    seconds = race(rivals, *TURNS[device])
    report(config, seconds)


def report(config: Config, seconds: dict[str, float]) -> None:
    best = min(time for name, time in seconds.items() if name.startswith("PyTorch"))
    print(f"{config.network.backbone}, JAX {jax.__version__}, PyTorch {torch.__version__}\n")
    print("| Step | Images/s | Against PyTorch's best |\n|---|---|---|")
    for name, time in seconds.items():
        print(f"| {name} | {images_of(config) / time:.1f} | {best / time:.2f} |")


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch shares the GPU
    torch.backends.cudnn.benchmark = True
    for name in sys.argv[1:] or ("dinov2", "resnet"):
        {"dinov2": dinov2, "resnet": resnet}[name](
            "cuda" if jax.default_backend() == "gpu" else "cpu"
        )
