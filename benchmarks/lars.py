"""The `paper` recipe from random weights at a size for a CPU, beside AdamW on the same batches.

python benchmarks/lars.py SOURCE OUT [STEPS [ARM...]]
"""

import sys

import numpy as np

from ordcon_jax import make_config
from ordcon_jax.cli.process import keep_freed_memory
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import train

SMALLER = {"backbone": "tiny", "image_size": 32, "crop_size": 56, "batch_size": 512}
SHARED = SMALLER | {"chunk_size": 128, "protocol": "all", "validations": 2}
ARMS = {
    "paper": {},
    "bare-lars": {"least_lars_rate": 0, "proxy_rate": 1},
    "adamw": {"optimizer": "adamw", "learning_rate": 0.01},
}


def main(source: str, out: str, steps: str = "400", *arms: str) -> None:
    keep_freed_memory()
    data, lengths = Data.open(source), {"pretrain_steps": steps, "finetune_steps": int(steps) // 10}
    for arm in arms or ARMS:
        result = train(data, make_config("paper", **SHARED, **lengths, **ARMS[arm]), f"{out}/{arm}")
        share = np.divide(result["mae"], result["baseline_mae"])
        print(
            f"{arm}: validation MAE {result['mae']:.2f} at step {result['chosen_step']}, "
            f"{share:.0%} of the median's {result['baseline_mae']:.2f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
