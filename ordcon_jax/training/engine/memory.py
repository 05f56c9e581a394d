"""The memory that a device has and that a step needs, and the largest chunk that fits."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import psutil

from age_datasets.errors import is_out_of_memory
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.steps import Batch, Program, Variables, make_step, starting_state

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# A CPU's memory also holds the data, the checkpoints' copies and other programs.
_CPU_SHARE, ACCELERATOR_SHARE = 0.5, 0.85


def device_bytes() -> float:
    """Of the smallest device of any host. CPU devices divide their machine's."""
    if not (own := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")):
        own = psutil.virtual_memory().total
        for limit in _CONTAINER_LIMITS:
            with contextlib.suppress(OSError, ValueError):  # it says "max" where there is none
                own = min(own, int(Path(limit).read_text()))
        own /= jax.local_device_count()
    return float(hosts.from_all(np.float32(own)).min())


def share_for_a_step() -> float:
    return _CPU_SHARE if jax.default_backend() == "cpu" else ACCELERATOR_SHARE


def step_bytes(program: Program, variables: Variables, batch: Batch) -> float:
    """On each device, by the compiled step, which training then uses. `variables` may be shapes.

    Infinite if the compiler itself runs out, as those of GPUs and TPUs can.
    """
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), variables)
    try:
        state = starting_state(program, zeros)
        used = make_step(program).lower(state, batch, np.int32(0)).compile().memory_analysis()
        passed = used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes
        own = passed + used.temp_size_in_bytes
    except (RuntimeError, ValueError) as error:
        if not is_out_of_memory(error):
            raise
        own = math.inf
    return float(hosts.from_all(np.float32(own)).max())


def fewest_chunks(needs: Callable[[int], float], rows: int, room: float) -> int:
    """Into which a device's `rows` must be cut to need no more than `room`; at most, one a row.

    Each try compiles a step, so it aims by the line through the last two.
    """
    fits, fails, size = 0, rows + 1, rows  # sizes of a chunk
    last = (0, 0.0)
    while size > fits:
        needed = needs(-(-rows // size))
        fits, fails = (size, fails) if needed <= room else (fits, size)
        slope = (needed - last[1]) / (size - last[0])
        aim = size + (room - needed) / slope if 0 < slope < math.inf else (fits + fails) / 2
        # The whole batch is embedded only once, so it does not lie on the chunks' line.
        last = (size, needed) if size < rows and needed < math.inf else last
        wanted = min(max(int(aim), 1), fails - 1)
        size = wanted and -(-rows // -(-rows // wanted))
    return -(-rows // max(fits, 1))
