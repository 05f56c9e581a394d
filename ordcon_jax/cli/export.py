"""`ordcon export`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from age_datasets.results import Json
from ordcon_jax.cli.opening import Opening
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Output, parse, positional

_NEEDS_DLIB = (
    "Like its model, it finds faces with dlib. For the light install, export it with "
    "--landmarks yunet."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    run: str = positional()
    """A run or a bundle."""
    out: str
    """A new file for ONNX and StableHLO, a new folder for a bundle, and either for safetensors."""
    format: Literal["bundle", "stablehlo", "onnx", "safetensors"] = "bundle"
    """ordcon_jax.load opens a bundle and, without JAX, ONNX. safetensors is the trunk alone, for
    timm or transformers."""
    opening: Opening
    output: Output


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "export")
    model = args.opening.model(args.run)
    result = {
        "out": args.out,
        "format": args.format,
        "largest_difference": model.export(args.out, args.format),
        "note": _note(model, args.format),
    }
    show(result, args.output.json, _lines)


def _note(model: Any, format: str) -> str | None:
    notes = [model.trunk.missing_from_export(format)]
    if format == "onnx" and model.framing and model.framing.landmarks in ("68", "5"):
        notes.append(_NEEDS_DLIB)
    return " ".join(filter(None, notes)) or None


def _lines(result: Json) -> Iterator[str]:
    yield f"Wrote {result['out']}. It matches the Flax model to {result['largest_difference']:.1e}."
    if result["note"]:
        yield result["note"]
