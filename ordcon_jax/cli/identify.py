"""`ordcon identify`."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

from age_datasets.results import Json
from ordcon_jax.cli.matchers import open_matcher
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Output, parse, positional
from ordcon_jax.cli.predict import Finding
from ordcon_jax.formatting import box_text


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    model: str = positional()
    """An identity run or bundle, or a saved IFP model."""
    photos: tuple[str, ...] = positional()
    """Photos, or folders of them."""
    gallery: str
    """The known people: a file of ordcon enrol, a folder per person, an archive or a CSV."""
    top: int = 5
    """How many people to list for each face."""
    false_accept_rate: float | None = None
    """How often a search may name a stranger. None takes the model's own."""
    person_column: str | None = None
    """The column or .npz key that names people, or none."""
    finding: Finding
    output: Output


def run(arguments: Sequence[str]) -> int:
    args = parse(arguments, Arguments, "identify")
    answers = open_matcher(args.model).identify(
        args.photos,
        args.gallery,
        top=args.top,
        false_accept_rate=args.false_accept_rate,
        person_column=args.person_column,
        **vars(args.finding),
    )
    rows = [dataclasses.asdict(answer) for answer in answers]
    show(
        [{k: v for k, v in row.items() if v or k != "error"} for row in rows],
        args.output.json,
        _lines,
    )
    return int(all(answer.error for answer in answers))


def _lines(answers: list[Json]) -> Iterator[str]:
    faces = Counter(answer["file"] for answer in answers)
    for answer in answers:
        which = f", face at {box_text(answer['box'])}" * (
            faces[answer["file"]] > 1 and bool(answer["box"])
        )
        yield f"{answer['file']}{which}: {answer.get('error') or answer['person'] or 'nobody'}"
        yield from table(
            [
                (
                    "",
                    match["person"],
                    f"{match['score']:.3f}",
                    "" if match["accepted"] else "below the threshold",
                )
                for match in answer["matches"]
            ]
        )
