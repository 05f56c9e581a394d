"""`ordcon eval`."""

import dataclasses
from collections.abc import Sequence

from age_datasets import DataOptions
from age_datasets.options import DatasetName
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Output, parse, positional
from ordcon_jax.cli.process import training
from ordcon_jax.cli.results import result_lines
from ordcon_jax.training.engine.launch import Cluster


@dataclasses.dataclass(frozen=True)
class OtherSet:
    """How to read --data. It is aligned as the model's training data was."""

    dataset: DatasetName | None = None
    """The kind of that set. Recognised from its file names when left out."""
    person_column: str | None = None
    """The column or .npz key that names people, or none."""
    label: str | None = None
    """The column of the model's label, if that set names it otherwise."""
    drop_columns: tuple[str, ...] = ()
    """Columns of a table of numbers to pass over."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    run: str = positional()
    """A run, or a bundle together with --data."""
    data: str | None = None
    """Score all of this other set, in place of the run's held-out part."""
    reading: OtherSet
    pairs: str | None = None
    """Identity: a ten-fold list of `left right flag` lines, or `cacd-vs`."""
    distractors: str | None = None
    """Identity: a set of other people's faces, for the MegaFace protocol."""
    output: Output
    cluster: Cluster


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "eval")
    with training(args.cluster):
        from ordcon_jax.evaluation.evaluate import evaluate

        reading = DataOptions(**vars(args.reading))
        result = evaluate(
            args.run, args.data, reading, pairs=args.pairs, distractors=args.distractors
        )
    show(result, args.output.json, result_lines)
