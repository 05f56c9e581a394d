"""`ordcon experiment`."""

import dataclasses
from collections.abc import Sequence

from age_datasets import SYNTHETIC, DataOptions
from ordcon_jax.cli import train
from ordcon_jax.cli.compare import comparison_lines
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import positional
from ordcon_jax.cli.process import training
from ordcon_jax.settings import build, only
from ordcon_jax.training.config import Config
from ordcon_jax.training.presets import preset_reading


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments(train.Arguments):
    name: str = positional()
    """Any setting, such as objective or batch-size, with --values; or else a named experiment."""
    values: tuple[str, ...] = ()
    """The setting's values. Each is set against the first."""
    tune: bool = False
    """Let each value's validation choose among three temperatures or, with a head, rates."""
    out: str
    """The folder for all experiments; each gets its own inside it."""
    other: str | None = None
    """Train on all of this set, and only score on --data."""
    other_person_column: str | None = None
    """As --person-column, for that set."""
    seeds: int | None = None
    """How often each fold is trained. None takes the experiment's own number."""


def run(arguments: Sequence[str]) -> None:
    args, stated, _ = train.read_request(arguments, Arguments, "experiment")
    with training(args.cluster):
        from ordcon_jax.evaluation.data import Data
        from ordcon_jax.experiments.runner import run_experiment

        reading = build(DataOptions, preset_reading(args.preset) | only(DataOptions, stated))
        alike = DataOptions(
            None, reading.landmarks, person_column=args.other_person_column, label=reading.label
        )
        result = run_experiment(
            args.name,
            Data.open(args.data or SYNTHETIC, reading),
            args.out,
            Data.open(args.other, alike) if args.other else None,
            preset=args.preset,
            seeds=args.seeds,
            values=args.values,
            tune=args.tune,
            **only(Config, stated),
        )
    show(result, args.output.json, comparison_lines)
