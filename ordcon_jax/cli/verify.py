"""`ordcon verify`."""

import dataclasses
from collections.abc import Iterator, Sequence

from tyro.conf import Positional

from ordcon_jax.cli.matchers import open_matcher
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Aligned, Json, parse
from ordcon_jax.formatting import Result, box_text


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
        f"The threshold, {answer['threshold']:.3f}, is set to accept at most "
        f"{100 * answer['false_accept_rate']:.3g}% of the pairs of different people."
    )
    for photo, box, faces in zip(
        ("first", "second"), answer["boxes"], answer["faces"], strict=True
    ):
        if faces > 1:
            yield f"The {photo} photo has {faces} faces; the one at {box_text(box)} was compared."
