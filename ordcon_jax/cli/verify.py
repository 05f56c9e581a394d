"""`ordcon verify`."""

import dataclasses
from collections.abc import Iterator, Sequence

from age_datasets.results import Json
from ordcon_jax.cli.opening import Opening
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Output, parse, positional
from ordcon_jax.formatting import box_text


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    model: str = positional()
    """An identity run, bundle or ONNX export, or a saved IFP model."""
    first: str = positional()
    """A photo."""
    second: str = positional()
    """Another photo."""
    aligned: bool = False
    """The photos are already crops in the model's framing."""
    false_accept_rate: float | None = None
    """How often two strangers may pass. None takes the model's own."""
    opening: Opening
    output: Output


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "verify")
    answer = args.opening.matcher(args.model).verify(
        args.first, args.second, aligned=args.aligned, false_accept_rate=args.false_accept_rate
    )
    show(answer, args.output.json, _lines)


def _lines(answer: Json) -> Iterator[str]:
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
