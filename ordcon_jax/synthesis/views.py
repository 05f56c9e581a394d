"""The interchangeable sources of a training face's views in the other age groups."""

import contextlib
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from age_datasets import Faces, InputError
from age_datasets.errors import Damaged, parsing, require
from age_datasets.progress import log
from age_datasets.protocols.file_index import FileIndex
from age_datasets.sources.labels import ages_in_name
from age_datasets.sources.layouts.folders import folders_of
from age_datasets.storage.files import whole_or_nothing
from ordcon_jax.losses import index_labels
from ordcon_jax.losses.labels import spans_of
from ordcon_jax.synthesis.ageing import Ager
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.sharing import shared_out, writes_for_its_folder
from ordcon_jax.training.examples import AgedViews, rows_by_label
from ordcon_jax.training.presets import Recipe

# The original's own name may hold an age too, so the view's is the last.
_VIEW_NAME = re.compile(
    r"(?P<original>.+)[ _-](?P<age>age[ _-]?\d.*)(?P<suffix>\.\w+)", re.IGNORECASE
)


def real_views(faces: Faces, train: np.ndarray, recipe: Recipe) -> AgedViews:
    """A photo of the same person from each age group, where there is one."""
    groups, group_ages = index_labels(faces.labels[train], width=recipe.config.loss.age_group_years)
    rng = np.random.default_rng(recipe.config.splitting.seed)
    rows = np.full((len(train), len(group_ages)), -1)
    for own in rows_by_label(np.unique(faces.people[train], return_inverse=True)[1]):
        for group in np.unique(groups[own]):
            rows[own, group] = rng.choice(train[own[groups[own] == group]], len(own))
    return AgedViews(recipe.trunk.inputs_in(faces), rows, faces.folder)


def folder_views(views: Faces, faces: Faces, train: np.ndarray, recipe: Recipe) -> AgedViews:
    """Images named `<original>_age<years>.jpg`. Those of people outside training are ignored."""
    width = recipe.config.loss.age_group_years
    group_ages = index_labels(faces.labels[train], width=width)[1]
    group_at = {span: group for group, span in enumerate(spans_of(group_ages, width).tolist())}
    place_of = {row: place for place, row in enumerate(train.tolist())}
    originals = FileIndex(faces)
    rows = np.full((len(train), len(group_ages)), -1)
    files = views.files.tolist()
    for view, (file, folder) in enumerate(zip(files, folders_of(files), strict=True)):
        name = _VIEW_NAME.fullmatch(file.rpartition("/")[2])
        age = ages_in_name(name["age"])[0] if name else None
        if not name or age is None:
            raise InputError(f"{file} ends in no clear age: name each view like photo_age40.jpg")
        original = originals.find(f"{folder}/{name['original']}{name['suffix']}")
        (span,) = spans_of(np.array([age]), width)
        if original in place_of and span in group_at:
            rows[place_of[original], group_at[span]] = view
    if (rows < 0).all():
        raise InputError(
            f"no image in {recipe.config.aged.views_from} is a view of a training face: name "
            f"each after its original, like {Path(faces.files[train[0]]).stem}_age40.jpg"
        )
    log.info(
        f"Using {(rows >= 0).sum()} of {len(views)} views; {len(views.skipped)} more were unusable"
    )
    return AgedViews(recipe.trunk.inputs_in(views), rows, views.folder)


def generated_views(ager: Ager, faces: Faces, train: np.ndarray, recipe: Recipe) -> AgedViews:
    """One generated view in every other group, computed once and kept beside the prepared data."""
    groups, group_ages = index_labels(faces.labels[train], width=recipe.config.loss.age_group_years)
    others = groups[:, None] != np.arange(len(group_ages))[None, :]
    rows = np.where(others, others.cumsum().reshape(others.shape) - 1, -1)
    decisive = train.tobytes(), groups.tobytes(), group_ages.tobytes(), ager.fingerprint.encode()
    assert faces.folder is not None
    path = faces.folder / f"views_{hashlib.sha256(b''.join(decisive)).hexdigest()[:16]}.npy"
    shape = (int(others.sum()), *faces.images.shape[1:])
    if not hosts.from_all(_mapped(path, shape) is not None).all():
        ages = group_ages[groups]
        targets = np.broadcast_to(group_ages, others.shape)[others].reshape(len(train), -1)
        parts = shared_out(
            lambda at: ager.in_parts(faces, train[at], ages[at], targets[at]), np.arange(len(train))
        )
        _write(path, shape, parts, writes_for_its_folder(faces.folder))
    (derived := path.with_suffix("")).mkdir(exist_ok=True)
    crops = np.load(path, mmap_mode="r")
    return AgedViews(recipe.trunk.extract(crops, faces.framing, path), rows, derived)


def _write(
    path: Path, shape: tuple[int, ...], parts: Iterable[tuple[np.ndarray, np.ndarray]], writes: bool
) -> None:
    """By plain writes, since a map's pages would fill the memory. All hosts take every part."""
    with contextlib.ExitStack() as held:
        if writes:
            partial = held.enter_context(whole_or_nothing(path))
            start = np.lib.format.open_memmap(partial, "w+", np.uint8, shape).offset
            file = held.enter_context(partial.open("r+b"))
        for places, aged in parts:
            for place, views in zip(places, aged, strict=True) if writes else ():
                file.seek(start + place * views.nbytes)
                file.write(views.tobytes())
        hosts.on_each(held.close)


def _mapped(path: Path, shape: tuple[int, ...]) -> np.ndarray | None:
    """None if the file is missing or cut."""
    with contextlib.suppress(Damaged), parsing(path):
        crops = np.load(path, mmap_mode="r")
        require(crops.shape == shape and crops.dtype == np.uint8)
        return crops
    return None
