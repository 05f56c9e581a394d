"""A run's metrics, as JSON Lines and, if asked, for TensorBoard."""

import json
import time
from typing import Any

from age_datasets import InputError
from age_datasets.files import write_whole
from ordcon_jax.training import hosts
from ordcon_jax.training.run import Run

_SECONDS_BETWEEN_WRITES = 5


class MetricsLog:
    """Only the leader writes. The file is rewritten whole, because object stores cannot append."""

    def __init__(self, run: Run, resumed_from: int, tensorboard: bool) -> None:
        self._path = run.metrics_file
        saved = self._path.read_text().splitlines() if self._path.exists() else []
        # Steps after the checkpoint are about to be taken again.
        self._lines = [line for line in saved if json.loads(line)["step"] <= resumed_from]
        self._written = time.monotonic()
        self._board = _open_board(run, resumed_from) if tensorboard and hosts.is_leader() else None

    def add(self, step: int, stage: str, values: dict[str, float]) -> None:
        self._lines.append(json.dumps({"step": step, "stage": stage, **values}))
        if self._board:
            for name, value in values.items():
                self._board.add_scalar(f"{stage}/{name}", value, step)
        if time.monotonic() - self._written > _SECONDS_BETWEEN_WRITES:
            self.write()

    def write(self) -> None:
        if hosts.is_leader():
            write_whole(self._path, "".join(f"{line}\n" for line in self._lines).encode())
        self._written = time.monotonic()

    def close(self) -> None:
        if self._board:
            self._board.close()


def _open_board(run: Run, resumed_from: int) -> Any:
    try:
        from tensorboardX import SummaryWriter
    except ImportError:
        raise InputError(
            "--tensorboard needs ordcon-jax's [tensorboard] extra: install it"
        ) from None
    return SummaryWriter(str(run.folder / "tensorboard"), purge_step=resumed_from + 1)
