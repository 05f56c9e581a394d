"""Our DINOv2 beside `transformers`' own. The last line is tests/stored/dinov2_outputs.json.

python benchmarks/dinov2_outputs.py
"""

import json

import jax
import numpy as np
import torch
from transformers import Dinov2Model

from ordcon_jax.trunks import dinov2
from ordcon_jax.trunks.pixels import IMAGENET_MEAN, IMAGENET_STD


def pooled(network: Dinov2Model, images: torch.Tensor) -> torch.Tensor:
    tokens = network(images).last_hidden_state
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], -1)


def main() -> None:
    for trunk in (dinov2.BASE, dinov2.SMALL):
        source = trunk.checkpoint
        theirs = Dinov2Model.from_pretrained(source.repository, revision=source.revision).eval()
        ours = jax.jit(dinov2.VisionTransformer(trunk.layout).apply)
        variables = trunk.start({}, "pretrained", None)
        for sides in ((224, 224), (112, 112), (42, 70)):
            standard = np.float32(np.sin(np.arange(3 * np.prod(sides)) ** 1.1)).reshape(
                1, *sides, 3
            )
            expected = pooled(theirs, torch.from_numpy(standard).permute(0, 3, 1, 2)).detach()
            gaps = ours(variables, standard * IMAGENET_STD + IMAGENET_MEAN) - expected.numpy()
            print(f"{trunk.name} at {sides}: differs by up to {np.abs(gaps).max():.1e}")
    print(json.dumps([round(value, 6) for value in expected[0, ::12].tolist()]))


if __name__ == "__main__":
    main()
