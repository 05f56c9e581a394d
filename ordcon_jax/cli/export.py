"""`ordcon export`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal

import ordcon_jax
from age_datasets.results import Json
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Output, parse, positional


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    run: str = positional()
    """A run or a bundle."""
    out: str
    """A new folder for a bundle, or a new file for the other formats."""
    format: Literal["bundle", "stablehlo", "onnx"] = "bundle"
    """A bundle opens with ordcon_jax.load; the others run without this package."""
    output: Output


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "export")
    model = ordcon_jax.load(args.run)
    result = {
        "out": args.out,
        "format": args.format,
        "largest_difference": model.export(args.out, args.format),
        "note": model.trunk.missing_from_export(args.format),
    }
    show(result, args.output.json, _lines)


def _lines(result: Json) -> Iterator[str]:
    yield f"Wrote {result['out']}. It matches the Flax model to {result['largest_difference']:.1e}."
    if result["note"]:
        yield result["note"]
