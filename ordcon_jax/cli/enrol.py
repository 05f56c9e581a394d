"""`ordcon enrol`."""

import dataclasses
from collections.abc import Iterator, Sequence

from age_datasets import InputError
from age_datasets.results import Json
from age_datasets.storage.files import as_path
from ordcon_jax.cli.opening import Opening
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Output, parse, positional

_SKIPPED_SHOWN = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    model: str = positional()
    """An identity run, bundle or ONNX export, or a saved IFP model."""
    sources: tuple[str, ...] = positional(default=())
    """Each a folder per person, an archive, a CSV, an .npz or another gallery. With none, and
    nobody to remove, the gallery's people are listed."""
    gallery: str
    """The gallery's file, which is made if it is missing."""
    person: str | None = None
    """Whose they all are. The sources are then photos, or folders of them."""
    remove: tuple[str, ...] = ()
    """People to forget, before any are added."""
    person_column: str | None = None
    """The column or .npz key that names people, or none."""
    aligned: bool = False
    """The photos are already crops in the model's framing."""
    opening: Opening
    output: Output


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "enrol")
    from age_datasets.matching.gallery import Gallery
    from age_datasets.matching.gallery_file import writable

    if args.person is not None and not args.sources:
        raise InputError(f"there are no photos of {args.person}: give them after the model")
    if not args.sources and not as_path(args.gallery).exists():
        raise InputError(f"{args.gallery} does not exist: check the path, or give people to enrol")
    file = writable(args.gallery) if args.sources or args.remove else None
    gallery = Gallery.open(args.opening.matcher(args.model), args.gallery)
    before = gallery.people
    for person in dict.fromkeys(args.remove):
        gallery.remove(person)
    kept, skipped = gallery.people, []
    for source in args.sources if args.person is None else [args.sources]:
        gallery.add(
            source, person=args.person, person_column=args.person_column, aligned=args.aligned
        )
        skipped += [one._asdict() for one in gallery.skipped]
    added = sum(gallery.people.values()) - sum(kept.values())
    if file:
        gallery.save(file)
    result = {"gallery": args.gallery, "people": gallery.people, "added": added}
    result |= {"removed": sorted(before.keys() - kept.keys()), "skipped": skipped}
    show(result, args.output.json, _changes if file else _listing)


def _size(result: Json) -> str:
    people = result["people"]
    return f"{result['gallery']}: people {len(people):,}, photos {sum(people.values()):,}"


def _listing(result: Json) -> Iterator[str]:
    yield _size(result)
    yield from table([("", name, f"{count:,}") for name, count in result["people"].items()])


def _changes(result: Json) -> Iterator[str]:
    yield from (f"Removed {name}" for name in result["removed"])
    yield f"{_size(result)}; {result['added']:,} added, {len(result['skipped']):,} left out"
    yield from table([("", *one.values()) for one in result["skipped"][:_SKIPPED_SHOWN]])
