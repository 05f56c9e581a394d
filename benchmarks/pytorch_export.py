"""Does timm or transformers give a model's own trunk features from its safetensors export?

python benchmarks/pytorch_export.py RUN_OR_BUNDLE ...
"""

import sys
import tempfile

import numpy as np
import timm
import torch
import transformers

import ordcon_jax
from ordcon_jax.trunks import dinov2, resnet
from ordcon_jax.trunks.pixels import IMAGENET_MEAN, IMAGENET_STD


def compare(path: str) -> None:
    model = ordcon_jax.load(path)
    images = np.random.default_rng(0).random((2, *model.architecture.input_shape), np.float32)
    standard = torch.tensor((images - IMAGENET_MEAN) / IMAGENET_STD).float().permute(0, 3, 1, 2)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        model.export(folder, "safetensors")
        if isinstance(model.trunk, dinov2.DinoTrunk):
            ours = dinov2.VisionTransformer(model.trunk.layout)
            network, log = transformers.AutoModel.from_pretrained(folder, output_loading_info=True)
            assert not any(log.values()), log
            tokens = network(standard).last_hidden_state
            theirs = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], -1)
        else:
            ours = resnet.ResNet(model.trunk.layout)
            theirs = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()(standard)
    variables = {kind: tree["trunk"] for kind, tree in model.variables.items() if "trunk" in tree}
    gap = np.abs(ours.apply(variables, images) - theirs.numpy()).max() / theirs.abs().max().item()
    print(f"{model.trunk.name}: the features differ by {gap:.1e} of the largest")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        compare(path)
