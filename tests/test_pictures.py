"""Drawing answers on photos, and giving them as they come. All faces here are drawn."""

import itertools
import json

import numpy as np
import pytest
from PIL import Image

import ordcon_jax
from age_datasets.drawing import draw_face
from ordcon_jax.cli import output
from support import contents, save_face


@pytest.fixture(scope="module")
def age(stored):
    return stored / "exports" / "age.onnx"


def is_yellow(pixels):
    return np.abs(np.asarray(pixels, int) - [255, 212, 0]).max(-1) < 90


def test_each_face_is_boxed_on_an_upright_copy_without_its_tags(age, cli, tmp_path):
    pair, exif = Image.new("RGB", (768, 384)), Image.Exif()
    for place in (0, 1):
        pair.paste(draw_face(2 + place, 30).photo.resize((384, 384)), (384 * place, 0))
    exif[0x0112], exif[0x010F] = 6, "a camera"
    pair.rotate(90, expand=True).save(tmp_path / "pair.jpg", exif=exif, quality=95)
    rows = cli.json("predict", age, tmp_path / "pair.jpg", "--draw", tmp_path / "out")
    assert [row["picture"] for row in rows] == [str(tmp_path / "out" / "pair.jpg")] * 2
    picture = Image.open(rows[0]["picture"])
    assert (picture.size, dict(picture.getexif())) == (pair.size, {})
    marked = is_yellow(picture) & ~is_yellow(pair)
    for left, top, right, bottom in (row["box"] for row in rows):
        assert marked[top + 1, left:right].mean() > 0.9
        assert not marked[top + 9 : bottom - 9, left + 9 : right - 9].any()
        assert 0.3 < marked[bottom + 4 : bottom + 20, left : left + 80].mean() < 0.97


def test_no_photo_or_picture_is_overwritten(age, cli, tmp_path):
    for name in ("a.jpg", "a.png", "inner/a.jpg"):
        save_face(tmp_path / "photos" / name)
    (tmp_path / "photos" / "broken.jpg").write_text("no image")
    before = contents(tmp_path / "photos")
    assert "empty" in cli.error("predict", age, tmp_path / "photos", "--draw", tmp_path / "photos")
    rows = cli.json("predict", age, tmp_path / "photos", "--draw", tmp_path / "out")
    names = [row.get("picture", "").removeprefix(f"{tmp_path}/out/") for row in rows]
    assert names == ["a.jpg", "a-2.jpg", "", "inner/a.jpg"]
    assert contents(tmp_path / "photos") == before


def test_identify_draws_too(stored, cli, tmp_path):
    photo = save_face(tmp_path / "people" / "Zoë" / "1.jpg")
    options = "--gallery", tmp_path / "people", "--draw", tmp_path / "out"
    (row,) = cli.json("identify", stored / "exports" / "identity.onnx", photo, *options)
    assert is_yellow(Image.open(row["picture"])).sum() > is_yellow(Image.open(photo)).sum() + 300


def test_an_endless_stream_is_answered_as_it_comes(stored, age):
    def endless():
        for count in itertools.count():
            assert count < 200
            yield crop

    crop = np.asarray(draw_face(1, 30).photo.resize((128, 128)))
    assert next(ordcon_jax.load(age).predict_lazily(endless(), aligned=True)).value
    who = ordcon_jax.load(stored / "exports" / "identity.onnx")
    gallery = who.enrol({"Ann": [crop]}, aligned=True)
    assert next(who.identify_lazily(endless(), gallery, aligned=True)).matches[0].person == "Ann"


def test_output_in_parts_is_one_list_or_table(age, cli, tmp_path, monkeypatch):
    for person in range(5):
        save_face(tmp_path / f"{person}.jpg", person)
    forms = [("predict", age, tmp_path, form) for form in ("--json", "--csv")]
    whole = [cli.text(*form) for form in forms]
    monkeypatch.setattr(output, "_ROWS_AT_A_TIME", 2)
    assert [cli.text(*form) for form in forms] == whole
    assert len(json.loads(whole[0])) == len(whole[1].splitlines()) - 1 == 5
