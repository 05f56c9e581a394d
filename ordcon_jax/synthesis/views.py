"""The interchangeable sources of a training face's views in the other age groups."""

import hashlib
import re
from pathlib import Path

import filelock
import numpy as np

from age_datasets import Faces, InputError
from age_datasets.descriptors import describe
from age_datasets.progress import say, track
from age_datasets.protocols.lists import FileIndex
from ordcon_jax.inference.model import backbone_inputs
from ordcon_jax.losses import index_labels
from ordcon_jax.synthesis.ageing import Ager
from ordcon_jax.training.config import Config
from ordcon_jax.training.data import AgedViews, rows_by_label

_AGE_SUFFIX = re.compile(r"[ _-]age[ _-]?[\d.]+(?=\.\w+$)", re.IGNORECASE)


def real_views(faces: Faces, train: np.ndarray, config: Config) -> AgedViews:
    """A photo of the same person from each age group, where there is one."""
    groups, group_ages = index_labels(faces.ages[train], width=config.age_group_years)
    rng = np.random.default_rng(config.seed)
    rows = np.full((len(train), len(group_ages)), -1)
    for own in rows_by_label(np.unique(faces.people[train], return_inverse=True)[1]):
        for group in np.unique(groups[own]):
            rows[own, group] = rng.choice(train[own[groups[own] == group]], len(own))
    return AgedViews(backbone_inputs(config.backbone, faces), rows)


def folder_views(views: Faces, faces: Faces, train: np.ndarray, config: Config) -> AgedViews:
    """Images named `<original>_age<years>.jpg`. Those of people outside training are ignored."""
    width = config.age_group_years
    group_ages = index_labels(faces.ages[train], width=width)[1]
    group_at = {age // width: group for group, age in enumerate(group_ages.tolist())}
    place_of = {row: place for place, row in enumerate(train.tolist())}
    originals = FileIndex(faces.files.tolist())
    rows = np.full((len(train), len(group_ages)), -1)
    for view, (file, age) in enumerate(zip(views.files, views.ages.tolist(), strict=True)):
        original = originals.find(_AGE_SUFFIX.sub("", file))
        if original in place_of and age // width in group_at:
            rows[place_of[original], group_at[age // width]] = view
    if (rows < 0).all():
        raise InputError(
            f"no image in {config.views_from} is a view of a training face: name each after its "
            f"original, like {Path(faces.files[train[0]]).stem}_age40.jpg"
        )
    say(f"Using {(rows >= 0).sum()} of {len(views)} views; {len(views.skipped)} more were unusable")
    return AgedViews(backbone_inputs(config.backbone, views), rows)


def generated_views(ager: Ager, faces: Faces, train: np.ndarray, config: Config) -> AgedViews:
    """One generated view in every other group, computed once and kept beside the prepared data."""
    groups, group_ages = index_labels(faces.ages[train], width=config.age_group_years)
    others = groups[:, None] != np.arange(len(group_ages))[None, :]
    rows = np.where(others, others.cumsum().reshape(others.shape) - 1, -1)
    key = hashlib.sha256(train.tobytes() + group_ages.tobytes() + ager.fingerprint.encode())
    assert faces.folder is not None
    path = faces.folder / f"views_{key.hexdigest()[:16]}.npy"
    partial = path.with_suffix(".partial.npy")
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            shape = (int(others.sum()), *faces.images.shape[1:])
            crops = np.lib.format.open_memmap(partial, "w+", np.uint8, shape)
            for place, row in enumerate(track(train, "Ageing", len(train))):
                targets = group_ages[others[place]]
                aged = ager(faces.images[row], group_ages[groups[place]], targets)
                crops[rows[place, others[place]]] = aged
            crops.flush()
            partial.replace(path)
        if config.backbone == "dlib":
            crops, path = np.load(path, mmap_mode="r"), path.with_suffix(".dlib.npy")
            if not path.exists():
                np.save(partial, describe(crops, faces.framing))
                partial.replace(path)
    return AgedViews(np.load(path, mmap_mode="r"), rows)
