"""`ordcon synthesize`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal

from tyro.conf import OmitArgPrefixes

from age_datasets import SYNTHETIC, DataOptions
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Json, parse
from ordcon_jax.cli.train import joined
from ordcon_jax.formatting import Result, heading, number, percent
from ordcon_jax.synthesis.config import GeneratorConfig
from ordcon_jax.training.engine.launch import Cluster


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    out: str
    """The folder for the generator, its checkpoints and ageing.png."""
    data: str = SYNTHETIC
    """A folder, an archive or a CSV, with ages and people."""
    judge: Literal["pixels", "dlib"] = "pixels"
    """What measures age and identity in the generated faces. Use dlib for real ones."""
    json: Json = False
    reading: OmitArgPrefixes[DataOptions]
    config: OmitArgPrefixes[GeneratorConfig]
    cluster: OmitArgPrefixes[Cluster]


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "synthesize")
    args.config.check()
    with joined(args.cluster):
        from ordcon_jax.evaluation.data import Data
        from ordcon_jax.evaluation.generator import synthesize

        data = Data.open_for(args.out, args.data, args.reading)
        result = synthesize(data, args.config, args.out, args.judge)
    show(result, args.json, _lines)


def _lines(result: Result) -> Iterator[str]:
    yield heading(result | {"evaluated_on": "validation"})
    yield from table(
        [
            (f"Judged by {result['judge']}", "generated", "real", "no effect or chance"),
            (
                "Years seen per year",
                number(result["age_shift"]),
                number(result["real_age_shift"]),
                "0",
            ),
            ("Rank-1", *(percent(result[key]) for key in ("rank1", "real_rank1", "chance_rank1"))),
        ]
    )
