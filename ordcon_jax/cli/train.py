"""`ordcon train`, and the arguments that `ordcon crossval` shares with it."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tyro.conf import OmitArgPrefixes

from age_datasets import SYNTHETIC, DataOptions
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Json, given, parse
from ordcon_jax.cli.results import result_lines
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine.launch import Cluster
from ordcon_jax.training.presets import PresetName, make_config


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    out: str
    """The folder for the run, local or remote."""
    data: str = SYNTHETIC
    """A folder, an archive, a CSV, an .npz of embeddings, or the synthetic drawn faces."""
    preset: PresetName = "small"
    """smoke takes seconds, small takes minutes on a CPU, and paper is the paper's recipe."""
    json: Json = False
    reading: OmitArgPrefixes[DataOptions]
    config: OmitArgPrefixes[Config]
    cluster: OmitArgPrefixes[Cluster]

    def resolve(self, arguments: Sequence[str]) -> Config:
        return make_config(self.preset, **self.overrides(arguments))

    def overrides(self, arguments: Sequence[str]) -> dict[str, Any]:
        overrides = given(arguments, self.config)
        if self.data.lower().endswith(".npz"):
            overrides.setdefault("backbone", "embeddings")
        elif self.data == SYNTHETIC and self.preset == "small":
            overrides.setdefault("backbone", "tiny")
        return overrides


@contextlib.contextmanager
def joined(cluster: Cluster) -> Iterator[None]:
    """Join the other hosts. Their C++ libraries print on stdout, which is kept for the result."""
    if cluster == Cluster():
        yield
        return
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        cluster.join()
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "train")
    config = args.resolve(arguments)
    with joined(args.cluster):
        from ordcon_jax.evaluation.data import Data
        from ordcon_jax.evaluation.fold import train

        result = train(Data.open_for(args.out, args.data, args.reading), config, args.out)
    show(result, args.json, result_lines)
