"""`ordcon identify`."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from age_datasets.results import Json, as_json
from ordcon_jax.cli.opening import Opening
from ordcon_jax.cli.output import show_each, table
from ordcon_jax.cli.parsing import Output, parse, positional
from ordcon_jax.cli.pictures import Drawing
from ordcon_jax.cli.predict import Finding
from ordcon_jax.formatting import box_text


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    model: str = positional()
    """An identity run, bundle or ONNX export, or a saved IFP model."""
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
    drawing: Drawing
    opening: Opening
    output: Output


def run(arguments: Sequence[str]) -> int:
    args = parse(arguments, Arguments, "identify")
    pictures = args.drawing.pictures(args.photos)
    answers = args.opening.matcher(args.model).identify_lazily(
        args.photos,
        args.gallery,
        top=args.top,
        false_accept_rate=args.false_accept_rate,
        person_column=args.person_column,
        **vars(args.finding),
    )
    rows: Iterable[Json] = (
        {key: value for key, value in as_json(answer).items() if value or key != "error"}
        for answer in answers
    )
    if pictures:
        rows = pictures.drawing(rows, _caption)
    return show_each(rows, args.output.json, _lines)


def _caption(answer: Json) -> str:
    return (
        f"{answer['person']} ({answer['matches'][0]['score']:.2f})"
        if answer["person"]
        else "nobody"
    )


def _lines(answers: list[Json], _: bool) -> Iterator[str]:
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
