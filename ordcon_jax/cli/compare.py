"""`ordcon compare`, and the table that `experiment` shares with it."""

import dataclasses
from collections.abc import Iterator, Sequence

from age_datasets.results import Json
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Output, parse, positional
from ordcon_jax.formatting import caveats, comparison_tables, heading


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    runs: tuple[str, ...] = positional()
    """Two or more folders of train, crossval or fit. Each is set against the first."""
    data: str | None = None
    """Where the runs' data lies now, if it has moved."""
    output: Output


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "compare")
    from ordcon_jax.experiments.comparison import compare_runs

    show(compare_runs(args.runs, args.data), args.output.json, comparison_lines)


def comparison_lines(result: Json) -> Iterator[str]:
    for part in filter(None, (result, result.get("other"))):
        yield heading(part)
        for rows in comparison_tables(part).values():
            yield from [*table(rows), ""]
        yield from caveats(part)
    yield "In brackets: 95% intervals over people, paired for the differences."
    if result["seeds"] == 1:
        yield "With one seed, they leave out the luck of training."
