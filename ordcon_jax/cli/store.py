"""`ordcon store`."""

import dataclasses
from collections.abc import Iterator, Sequence

from age_datasets import InputError
from age_datasets.results import Json
from age_datasets.store.contents import list_items, remove_items
from age_datasets.store.place import Store
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Output, parse
from ordcon_jax.formatting import in_bytes


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    remove: tuple[str, ...] = ()
    """Names from the list, or sources. Whatever is needed later is prepared again."""
    keep_crops: bool = False
    """Remove only the features and the generated views that were computed from those crops."""
    output: Output


def run(arguments: Sequence[str]) -> None:
    args, store = parse(arguments, Arguments, "store"), Store.at()
    if args.keep_crops and not args.remove:
        raise InputError("`keep_crops` belongs to `remove`: name what to remove")
    removed = remove_items(store, args.remove, keep_crops=args.keep_crops)
    freed = sum(item.computed_bytes if args.keep_crops else item.bytes for item in removed)
    contents = {"store": str(store.root), "items": list_items(store), "freed_bytes": freed}
    show(contents, args.output.json, _lines)


def _lines(contents: Json) -> Iterator[str]:
    if contents["freed_bytes"]:
        yield f"Freed {in_bytes(contents['freed_bytes'])}"
    items = contents["items"]
    yield f"{contents['store']} holds {in_bytes(sum(item['bytes'] for item in items))} of ours"
    rows = [
        (
            item["name"],
            item["kind"],
            f"{item['images']:,}" if item["images"] else "",
            in_bytes(item["bytes"]),
            in_bytes(item["computed_bytes"]) if item["computed_bytes"] else "",
            ", ".join(item["sources"]) or item["place"],
        )
        for item in items
    ]
    if rows:
        yield from table([("name", "kind", "images", "size", "of it computed", "from"), *rows])
