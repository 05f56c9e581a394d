"""`ordcon calibrate`."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from age_datasets import DataOptions
from age_datasets.results import Json
from ordcon_jax.cli.eval import OtherSet
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Output, parse, positional
from ordcon_jax.formatting import caveats, percent, quantity, rows_of

_FIGURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "coverage": ("Inside the 90% interval", percent),
    "interval_width": ("Its mean width", quantity),
    "threshold": ("Threshold", quantity),
    "false_accept_rate": ("Strangers accepted", percent),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    model: str = positional()
    """A run, a bundle or a saved IFP model."""
    data: str
    """A labelled sample of the data that it will see, with nobody whom it was trained on."""
    out: str
    """A new folder for the calibrated bundle, or a new file for IFP."""
    false_accept_rate: float | None = None
    """For an identity or IFP model: the rate to calibrate for. None keeps its own."""
    reading: OtherSet
    output: Output


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "calibrate")
    from ordcon_jax.evaluation.calibrate import calibrate

    reading = DataOptions(**vars(args.reading))
    result = calibrate(args.model, args.data, args.out, reading, args.false_accept_rate)
    show(result, args.output.json, _lines)


def _lines(result: Json) -> Iterator[str]:
    yield (
        f"Wrote {result['out']}, calibrated on {result['images']:,} {rows_of(result)}; "
        f"{result['skipped']:,} left out of the set"
    )
    rows = [
        (title, style(result["before"][key]), style(result["after"][key]))
        for key, (title, style) in _FIGURES.items()
        if key in result["after"]
    ]
    yield from table([("On that sample", "Before", "After"), *rows])
    yield from caveats(result)
