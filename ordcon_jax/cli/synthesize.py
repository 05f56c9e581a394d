"""`ordcon synthesize`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal

from age_datasets import DataOptions
from age_datasets.results import Json
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Output
from ordcon_jax.cli.process import training
from ordcon_jax.cli.train import read_request
from ordcon_jax.formatting import heading, number, percent
from ordcon_jax.settings import only
from ordcon_jax.synthesis.config import BY_GUIDE, GeneratorConfig
from ordcon_jax.training.engine.launch import Cluster


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    out: str
    """The folder for the generator, its checkpoints and ageing.png."""
    data: str | None = None
    """A folder, an archive or a CSV, with ages and people. Default: the synthetic drawn faces."""
    config: str | None = None
    """A TOML file of settings. Flags win. Every run writes its own as config.toml."""
    judge: Literal["pixels", "dlib"] = "pixels"
    """What measures age and identity in the generated faces. Use dlib for real ones."""
    output: Output
    reading: DataOptions
    settings: GeneratorConfig
    cluster: Cluster


def run(arguments: Sequence[str]) -> None:
    args, stated, _ = read_request(arguments, Arguments, "synthesize", undecided=BY_GUIDE)
    with training(args.cluster):
        from ordcon_jax.evaluation.data import Data
        from ordcon_jax.evaluation.generator import synthesize

        data = Data.open_for(args.out, args.data, only(DataOptions, stated))
        result = synthesize(data, args.out, args.judge, **only(GeneratorConfig, stated))
    show(result, args.output.json, _lines)


def _lines(result: Json) -> Iterator[str]:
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
