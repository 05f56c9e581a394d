"""`ordcon verify`."""

import dataclasses
from collections.abc import Iterator, Sequence

from tyro.conf import Positional

from ordcon_jax.cli.matchers import open_matcher
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Aligned, Json, parse
from ordcon_jax.formatting import Result, percent


@dataclasses.dataclass(frozen=True)
class Arguments:
    model: Positional[str]
    """An identity run or bundle, or a saved IFP model."""
    first: Positional[str]
    """A photo."""
    second: Positional[str]
    """Another photo."""
    aligned: Aligned = False
    json: Json = False


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "verify")
    answer = open_matcher(args.model).verify(args.first, args.second, aligned=args.aligned)
    show(dataclasses.asdict(answer), args.json, _lines)


def _lines(answer: Result) -> Iterator[str]:
    yield f"{'Same person' if answer['same'] else 'No match'}: score {answer['score']:.3f}"
    yield (
        f"The threshold, {answer['threshold']:.3f}, accepted "
        f"{percent(answer['false_accept_rate'])} "
        "of the pairs of different validation people."
    )
