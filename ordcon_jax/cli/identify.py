"""`ordcon identify`."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

from age_datasets import Framing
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
    """The known people: a folder per person, an archive or a CSV."""
    top: int = 5
    """How many people to list for each face."""
    person_column: str | None = None
    """The column or .npz key that names people, or none."""
    finding: Finding
    output: Output


def run(arguments: Sequence[str]) -> int:
    args = parse(arguments, Arguments, "identify")
    matcher = open_matcher(args.model)
    from age_datasets.matching.matches import open_gallery

    gallery = open_gallery(args.gallery, matcher.framing or Framing(), args.person_column)
    answers = matcher.identify(args.photos, gallery, top=args.top, **vars(args.finding))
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
