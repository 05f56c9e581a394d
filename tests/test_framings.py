"""Crops in the framing that a trunk asks for."""

import dataclasses
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import age_datasets
from age_datasets import Framing, InputError
from age_datasets.photos import alignment
from age_datasets.photos.cropping import crop_face
from age_datasets.photos.probes import find_probes
from age_datasets.photos.warping import GREY
from ordcon_jax.training.augmentation import augment
from ordcon_jax.training.config import Augmentation
from support import save_face

WIDE = Framing(168, 0.26, 0.42, fill="grey")


def test_the_store_serves_a_framing_as_predict_cuts_it_without_seeking_faces(tmp_path, monkeypatch):
    (folder := tmp_path / "photos").mkdir()
    (folder / "0_age1.jpg").write_text("no photo")
    for person in (1, 2):
        save_face(folder / f"{person}_age30.jpg", person)
    faces = age_datasets.load(shutil.make_archive(tmp_path / "photos", "zip", folder))
    monkeypatch.delattr(alignment, "find_faces")
    wide = faces.framed(WIDE)
    expected = [probe.crop for probe in find_probes([folder / f for f in faces.files], WIDE)]
    np.testing.assert_array_equal(wide.images, expected)
    assert wide.folder != faces.folder == wide.framed(Framing()).folder  # descriptors lie there
    np.testing.assert_array_equal(wide.framed(Framing()).images, faces.images)

    with open(wide.images.filename, "r+b") as file:  # noqa: PTH123
        file.truncate(10)
    np.testing.assert_array_equal(faces.framed(WIDE).images, expected)
    monkeypatch.delattr(alignment, "crop_again")
    last = dataclasses.replace(faces, hashes=faces.hashes[1:], files=faces.files[1:])
    np.testing.assert_array_equal(last.framed(WIDE).images, expected[1:])


def test_a_large_crop_has_detail_that_the_standard_one_lacks(tmp_path):
    stripes = np.tile(np.uint8([40, 40, 220, 220]), (512, 128))
    Image.fromarray(stripes).save(tmp_path / "age3.png")
    faces = age_datasets.load(tmp_path, landmarks="none")
    assert faces.images[0, :, 8:-8].std() < 10
    assert faces.framed(Framing(512)).images[0].std() > 80

    Image.fromarray(stripes.T).save(tmp_path / "age3.png")
    with pytest.raises(InputError, match="has changed"):
        faces.framed(Framing(256))


def test_a_tight_photo_lies_on_grey_as_augmentation_shows_loose_ones():
    rng = np.random.default_rng(0)
    photo = Image.fromarray(rng.choice(np.uint8([0, 255]), (50, 50, 1)).repeat(3, -1)).resize(
        (200, 200), 0
    )
    tight = crop_face(photo, np.array([[62.0, 58], [138, 58]]), WIDE)
    assert (tight[:30] == GREY).all()
    assert (tight[:, :20] == GREY).all()

    how = Augmentation(0, 0, 0, tight_probability=0.5, mirror=False)
    keys, white = jax.random.split(jax.random.key(0), 64), np.full_like(tight, 255)
    views = jax.vmap(lambda key: augment(key, white, (168, 168), how, WIDE))(keys)
    shown = np.asarray(views > 0.99).mean((1, 2, 3))
    assert 20 < (shown == 1).sum() < 44
    assert shown.min() == pytest.approx((tight != GREY).mean(), abs=0.08)
    assert (np.asarray(views)[:, 45:140, 35:133] > 0.99).all()
