"""`ordcon eval`."""

import dataclasses
from collections.abc import Sequence

from tyro.conf import Positional

from age_datasets import DataOptions
from age_datasets.options import DatasetName
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Json, PersonColumn, parse
from ordcon_jax.cli.results import result_lines


@dataclasses.dataclass(frozen=True)
class Arguments:
    run: Positional[str]
    """A run, or a bundle together with --data."""
    data: str | None = None
    """Score all of this other set, in place of the run's held-out part."""
    dataset: DatasetName | None = None
    """The kind of that set. Recognised from its file names when left out."""
    person_column: PersonColumn = None
    pairs: str | None = None
    """Identity: a ten-fold list of `left right flag` lines, or `cacd-vs`."""
    distractors: str | None = None
    """Identity: a set of other people's faces, for the MegaFace protocol."""
    json: Json = False


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "eval")
    from ordcon_jax.evaluation.evaluate import evaluate

    result = evaluate(
        args.run,
        args.data,
        DataOptions(args.dataset, person_column=args.person_column),
        pairs=args.pairs,
        distractors=args.distractors,
    )
    show(result, args.json, result_lines)
