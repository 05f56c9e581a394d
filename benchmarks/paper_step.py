"""One real `paper` step on this machine: ResNet-50, 4,096 images in two views, gradient caching.

python benchmarks/paper_step.py
"""

import resource
import time

from ordcon_jax.training.presets import make_config
from printing import print_table
from steps import our_step

if __name__ == "__main__":
    step = our_step(make_config("paper", chunk_size=32))
    start = time.perf_counter()
    loss = step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 10**9
    figures = f"{time.perf_counter() - start:.0f}", f"{peak:.1f}", f"{loss:.3f}"
    print_table(["Seconds, with compiling", "Peak memory, GB", "Loss"], [figures])
