"""The `paper` recipe from random weights at a size for a CPU, beside AdamW on the same batches.

python benchmarks/lars.py SOURCE OUT
"""

import sys

from ordcon_jax import make_config
from ordcon_jax.cli.process import keep_freed_memory
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import train
from printing import print_table

SMALLER = {"backbone": "tiny", "image_size": 32, "crop_size": 56, "batch_size": 512}
SHARED = SMALLER | {"chunk_size": 128, "protocol": "all", "validations": 2}
LENGTHS = {"pretrain_steps": 400, "finetune_steps": 40}
ARMS = {
    "paper": ("LARS, as the preset has it", {}),
    "bare-lars": (
        "LARS at the batch's own scaled rate of 0.6, with the proxies at that rate",
        {"least_lars_rate": 0, "proxy_rate": 1},
    ),
    "adamw": (
        "AdamW at 0.01, with the proxies at ten times that",
        {"optimizer": "adamw", "learning_rate": 0.01},
    ),
}


def main(source: str, out: str) -> None:
    keep_freed_memory()
    data, rows = Data.open(source), []
    for arm, (title, own) in ARMS.items():
        result = train(data, make_config("paper", **SHARED, **LENGTHS, **own), f"{out}/{arm}")
        rows.append([title, f"{result['mae']:.2f}"])
    rows.append(["The training median", f"{result['baseline_mae']:.2f}"])
    print_table(["Optimiser", "Validation MAE"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
