"""A whole training step beside the same ResNet in PyTorch.

On a CPU: ResNet-18, 128 px, batch 32. On a GPU: the paper's ResNet-50 step in bfloat16.
PyTorch gets its faster memory format, and has no augmentation or contrastive loss to compute.

python benchmarks/step_speed.py
"""

import os
from collections.abc import Callable
from unittest import mock

import jax
import torch
from torch import nn

from loss_speed import compiled, in_jax
from ordcon_jax import losses
from ordcon_jax.training.config import Config
from ordcon_jax.training.presets import make_config
from ordcon_jax.trunks import TRUNKS
from ordcon_jax.trunks.layers import convolution, pooling
from ordcon_jax.trunks.resnet import BlockPlan, Layer, block_plans
from steps import our_step
from timing import race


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


def torch_step(
    config: Config, device: str, memory_format: torch.memory_format
) -> Callable[[], float]:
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
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    shape = (images_of(config), 3, *[config.network.image_size] * 2)
    images = torch.randn(shape, device=device).to(memory_format=memory_format)

    def take() -> float:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = network(images).abs().mean()
        loss.backward()
        optimizer.step()
        return loss.item()

    return take


def with_stock_gradients(config: Config) -> Callable[[], float]:
    with (
        mock.patch("ordcon_jax.trunks.resnet.convolve", convolution.xla_convolve),
        mock.patch("ordcon_jax.trunks.resnet.max_pool", pooling.xla_max_pool),
    ):
        step = our_step(config)
        step()
    return step


def main() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch shares the GPU
    if on_gpu := jax.default_backend() == "gpu":
        torch.backends.cudnn.benchmark = True
        config = make_config("paper", batch_size=512, chunk_size=None)  # one of eight GPUs' share
    else:
        config = make_config(image_size=128, batch_size=32, weights="random")
    images, device = images_of(config), "cuda" if on_gpu else "cpu"
    rivals = {
        "ours": our_step(config),
        "PyTorch, channels last": torch_step(config, device, torch.channels_last),
        "PyTorch, default format": torch_step(config, device, torch.contiguous_format),
    }
    if on_gpu:
        rivals["the loss alone"] = in_jax(compiled(losses.ordcon_loss, images), images)
    else:
        rivals["ours with XLA's own gradients"] = with_stock_gradients(config)
    seconds = race(rivals, 11)
    if on_gpu:
        print(f"The loss takes {seconds.pop('the loss alone') / seconds['ours']:.1%} of the step")
    best = min(time for name, time in seconds.items() if name.startswith("PyTorch"))
    print(f"{config.network.backbone}, JAX {jax.__version__}, PyTorch {torch.__version__}\n")
    print("| Step | Images/s | Against PyTorch's best |\n|---|---|---|")
    for name, time in seconds.items():
        print(f"| {name} | {images / time:.0f} | {best / time:.2f} |")


if __name__ == "__main__":
    main()
