"""A photo gets the right answer or none, however it comes."""

import io
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import age_datasets
import ordcon_jax
from age_datasets import InputError
from age_datasets.drawing import draw_face
from support import save_face


@pytest.fixture(scope="module")
def model(stored):
    return ordcon_jax.load(stored / "format-1" / "age-run")


@pytest.fixture(scope="module")
def photos():
    return [draw_face(person, age).photo for person, age in ((70, 40), (2, 30), (3, 55), (5, 12))]


def ages(model, photos, **options):
    return [estimate.age for estimate in model.predict_age(photos, **options)]


def test_threads_can_share_a_model(model, photos):
    alone = [ages(model, photo) for photo in photos]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda photo: ages(model, photo), photos * 6)) == alone * 6


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_the_upright_face_is_found_without_an_exif_tag(degrees, model, photos):
    wide = [Image.new("RGB", (300, 200), photo.getpixel((0, 0))) for photo in photos]
    for canvas, photo in zip(wide, photos, strict=True):
        canvas.paste(photo, (100, 0))
    turned = [canvas.rotate(degrees, expand=True) for canvas in wide]
    assert ages(model, turned) == pytest.approx(ages(model, wide), abs=1)


@pytest.mark.parametrize("aligned", [False, True])
def test_a_dark_or_washed_out_photo_is_corrected_or_refused(aligned, model, photos, drawn):
    photos = age_datasets.load(drawn).images[:6] if aligned else np.array(photos)
    usual = ages(model, photos, aligned=aligned)
    assert ages(model, (photos / 10).round().astype(np.uint8), aligned=aligned) == pytest.approx(
        usual, abs=5
    )
    assert ages(model, photos // 3 + 170, aligned=aligned) == pytest.approx(usual, abs=7)
    for hopeless in (photos // 40, np.clip(photos * 4.0, 0, 255).astype(np.uint8)):
        assert set(ages(model, hopeless, aligned=aligned)) == {None}


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("u2", 1023), ("u2", 4095), ("i4", 255), ("i4", 65535), ("f4", 1), ("f4", 255)],
)
def test_deep_images_are_scaled_to_the_bits_that_they_use(dtype, white, model, photos, tmp_path):
    grey = photos[0].convert("L")
    Image.fromarray((np.asarray(grey) / 255 * white).astype(dtype)).save(tmp_path / "deep.tif")
    assert ages(model, tmp_path / "deep.tif") == pytest.approx(ages(model, grey), abs=0.5)


@pytest.fixture(scope="module")
def group():
    """One near face, and seven far ones."""
    photo = Image.new("RGB", (2000, 1200), (150, 150, 150))
    photo.paste(draw_face(2, 30).photo.resize((900, 900)), (550, 0))
    for place in range(7):
        photo.paste(draw_face(41 + place, 30).photo, (30 + 280 * place, 950))
    return photo


def test_every_face_of_a_group_gets_a_row_and_a_box(model, group, stored, cli, tmp_path):
    near, *far = (estimate.box for estimate in model.predict_age(group))
    assert near[2] - near[0] > 300
    assert sorted((box[0] - 30) // 280 for box in far) == [*range(7)]

    group.save(tmp_path / "group.jpg", quality=95)
    matcher = stored / "format-1" / "ifp-matcher.npz"
    known = [
        save_face(tmp_path / "gallery" / name / "1.jpg", who) for name, who in (("a", 2), ("b", 43))
    ]
    rows = cli.json("identify", matcher, tmp_path / "group.jpg", "--gallery", tmp_path / "gallery")
    assert len({tuple(row["box"]) for row in rows}) == 8
    assert (
        cli.json("verify", matcher, known[0], tmp_path / "group.jpg")["boxes"][1] == rows[0]["box"]
    )
    assert "second photo has 8 faces" in cli.text(
        "verify", matcher, known[0], tmp_path / "group.jpg"
    )


def test_a_mistyped_exif_tag_costs_nothing(model, photos, tmp_path):
    # The orientation is sound, and the resolution is text where a fraction belongs.
    tags = struct.pack("<HHII", 0x112, 3, 1, 6) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72\0\0")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    photos[0].rotate(90).save(tmp_path / "age40.jpg", exif=exif, quality=95)
    faces = age_datasets.load(tmp_path, landmarks="none")
    upright = np.asarray(photos[0].resize((128, 128)), int)
    assert np.abs(faces.images[0] - upright).mean() < 4


def test_bytes_and_open_files_are_photos(model, photos):
    content = io.BytesIO()
    photos[0].save(content, "PNG")
    forms = [content, content.getvalue(), bytearray(content.getvalue())]
    assert [ages(model, form) for form in forms] == [ages(model, photos[0])] * 3
    assert len(model.embed(forms)) == 3


def test_embed_names_every_photo_without_a_face(model, photos, tmp_path):
    Image.new("RGB", (99, 99), "green").save(tmp_path / "lawn.png")
    blank = np.zeros((99, 99, 3), np.uint8)
    with pytest.raises(InputError, match=r"photo 1: no face found; .*lawn\.png: no face found"):
        model.embed([photos[0], blank, Image.open(tmp_path / "lawn.png")])
