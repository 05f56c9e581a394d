"""`ordcon report`."""

import dataclasses
from collections.abc import Sequence

from tyro.conf import Positional

from age_datasets import InputError
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Json, parse


@dataclasses.dataclass(frozen=True)
class Arguments:
    runs: Positional[tuple[str, ...]]
    """Folders of train, crossval or synthesize; or a model or JSON result of ordcon ifp."""
    out: str = "report.html"
    """The page. An earlier report there is replaced; any other file is left alone."""
    data: str | None = None
    """Where the runs' data lies now, if it has moved."""
    faces: bool = False
    """Also show faces from the data. The page may then be shared only as the data may."""
    json: Json = False


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "report")
    if not args.runs:
        raise InputError("there is nothing to report on: give one run or more")
    from ordcon_jax.report.page import write_report

    path = write_report(args.runs, args.out, source=args.data, show_faces=args.faces)
    show({"out": str(path)}, args.json, lambda result: [f"Wrote {result['out']}"])
