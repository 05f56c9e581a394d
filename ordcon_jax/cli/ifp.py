"""`ordcon ifp`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal

import age_datasets
from age_datasets import DataOptions, InputError
from age_datasets.protocols import Protocol
from age_datasets.results import Json
from age_datasets.storage.files import as_path
from ifp import FaceMatcher
from ifp.evaluation import evaluate
from ifp.settings import Settings
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Output, parse
from ordcon_jax.formatting import caveats, heading, percent, with_interval


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    data: str
    """A folder, an archive, a CSV or an .npz of embeddings, with people."""
    protocol: Literal["kfold", "lopo", "lists"] | None = None
    """Five folds of people, the paper's fold per person, or the source's split column. None takes
    that column if there is one, and otherwise kfold."""
    out: str | None = None
    """Also train on all the data, and save a model for verify, identify and report here."""
    output: Output
    method: Settings
    reading: DataOptions


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "ifp")
    args.method.check()
    if args.out and as_path(args.out).exists():
        raise InputError(f"{args.out} already exists: choose another --out, or delete it")
    faces = age_datasets.load(args.data, **vars(args.reading))
    faces.require_people()
    protocol = Protocol(faces, args.protocol, seed=args.method.seed)
    matcher = FaceMatcher.fit(faces, args.method) if args.out else None
    result = evaluate(faces, args.method, protocol)
    if matcher and args.out:
        dataclasses.replace(matcher, measured=result.to_json()).save(args.out)
    show(result, args.output.json, _lines)


def _lines(result: Json) -> Iterator[str]:
    yield heading(result)
    yield (
        f"{result['features']}, {result['metric']}: {result['pairs']:,} pairs of a face and an "
        "individual"
    )
    curves = {"IFP": result["cmc"], "Nearest neighbour": result["nearest_neighbour_cmc"]}
    yield from table(
        [
            ("", "rank-1", "rank-5", "rank-10"),
            *(
                (name, *(percent(curve[rank - 1]) for rank in (1, 5, 10)))
                for name, curve in curves.items()
            ),
            ("Chance", percent(result["chance_rank1"]), "", ""),
        ]
    )
    if lead := result.get("rank1_less_nearest_neighbour"):
        own, paired = (with_interval(one, percent) for one in (result["rank1_interval"], lead))
        yield f"With 95% intervals over people: rank-1 {own}, less nearest neighbour's {paired}"
    rates = ", ".join(f"{key.upper()} {percent(result[key])}" for key in ("tpr", "tnr", "eer"))
    yield f"Balanced pair accuracy {percent(result['pair_accuracy'])}: {rates}"
    yield "Settings used: " + "; ".join(
        f"{name} in {n} folds" for name, n in result["chosen"].items()
    )
    yield from caveats(result)
