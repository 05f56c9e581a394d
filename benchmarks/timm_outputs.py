"""Print what timm's own ResNets compute on a fixed input, for tests/stored/timm_outputs.json.

Needs timm and PyTorch, and nothing of ours.
"""

import json

import numpy as np
import timm
import torch

if __name__ == "__main__":
    image = np.sin(np.arange(64 * 64 * 3) ** 1.1).astype(np.float32).reshape(1, 64, 64, 3)
    outputs = {}
    for backbone in ("resnet18", "resnet50"):
        model = timm.create_model(f"{backbone}.a1_in1k", pretrained=True, num_classes=0).eval()
        features = model(torch.from_numpy(image).permute(0, 3, 1, 2))
        outputs[backbone] = [round(total, 6) for total in features.reshape(32, -1).sum(-1).tolist()]
    print(json.dumps(outputs))
