"""`ordcon report`."""

import dataclasses
from collections.abc import Sequence

from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Output, parse, positional


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    runs: tuple[str, ...] = positional()
    """Folders of train, crossval, fit, experiment or synthesize; a model of ordcon ifp; or the JSON
    that ifp, experiment or compare printed."""
    out: str = "report.html"
    """The page. An earlier report there is replaced; any other file is left alone."""
    data: str | None = None
    """Where the runs' data lies now, if it has moved."""
    faces: bool = False
    """Also show faces from the data. The page may then be shared only as the data may."""
    output: Output


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "report")
    from ordcon_jax.report.page import write_report

    path = write_report(args.runs, args.out, source=args.data, show_faces=args.faces)
    show({"out": str(path)}, args.output.json, lambda result: [f"Wrote {result['out']}"])
