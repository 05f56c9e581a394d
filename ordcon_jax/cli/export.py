"""`ordcon export`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal

from tyro.conf import Positional

import ordcon_jax
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Json, parse
from ordcon_jax.formatting import Result


@dataclasses.dataclass(frozen=True)
class Arguments:
    run: Positional[str]
    """A run or a bundle."""
    out: str
    """A new folder for a bundle, or a new file for the other formats."""
    format: Literal["bundle", "stablehlo", "onnx"] = "bundle"
    """A bundle opens with ordcon_jax.load; the others run without this package."""
    json: Json = False


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "export")
    from ordcon_jax.inference.export import export, missing_backbone

    model = ordcon_jax.load(args.run)
    result = {
        "out": args.out,
        "format": args.format,
        "largest_difference": export(model, args.format, args.out),
        "note": missing_backbone(model, args.format),
    }
    show(result, args.json, _lines)


def _lines(result: Result) -> Iterator[str]:
    yield f"Wrote {result['out']}. It matches the Flax model to {result['largest_difference']:.1e}."
    if result["note"]:
        yield result["note"]
