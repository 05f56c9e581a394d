"""`ordcon identify`."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

from tyro.conf import Positional

from age_datasets import InputError
from ordcon_jax.cli.matchers import open_matcher
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Aligned, EveryFace, Json, PersonColumn, parse
from ordcon_jax.formatting import Result, box_text


@dataclasses.dataclass(frozen=True)
class Arguments:
    model: Positional[str]
    """An identity run or bundle, or a saved IFP model."""
    photos: Positional[tuple[str, ...]]
    """Photos, or folders of them."""
    gallery: str
    """The known people: a folder per person, an archive or a CSV."""
    top: int = 5
    """How many people to list for each face."""
    person_column: PersonColumn = None
    every_face: EveryFace = True
    aligned: Aligned = False
    json: Json = False


def run(arguments: Sequence[str]) -> int:
    args = parse(arguments, Arguments, "identify")
    if not args.photos:
        raise InputError("no photos were given: name them after the model")
    matcher = open_matcher(args.model)
    from age_datasets.matching.matches import open_gallery

    gallery = open_gallery(args.gallery, matcher.framing, args.person_column)
    answers = matcher.identify(
        args.photos, gallery, top=args.top, aligned=args.aligned, every_face=args.every_face
    )
    rows = [dataclasses.asdict(answer) for answer in answers]
    show([{k: v for k, v in row.items() if v or k != "error"} for row in rows], args.json, _lines)
    return int(all(answer.error for answer in answers))


def _lines(answers: list[Result]) -> Iterator[str]:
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
