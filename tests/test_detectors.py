"""What both detectors must do. All faces here are drawn, but for those of the real data."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

import age_datasets
import ordcon_jax
from age_datasets import DataOptions, Framing, InputError, hub
from age_datasets.drawing import draw_face
from age_datasets.photos import yunet
from age_datasets.photos.decoding import read_photo
from age_datasets.photos.detection import find_faces
from age_datasets.photos.probes import find_probes
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import train
from support import save_face


def with_faces(size, places, side):
    """A photo, and where its eyes are. A face is about half as wide as `side`."""
    photo, eyes = Image.new("RGB", size, "#8a9ba8"), []
    for person, place in enumerate(places):
        face = draw_face(person, 30 + person)
        photo.paste(face.photo.resize((side, side), Image.Resampling.LANCZOS), place)
        eyes.append((face.eyes + 0.5) * side / face.photo.width - 0.5 + place)
    return photo, np.array(eyes)


def misses(faces, eyes):
    """From each true pair of eyes to the nearest that was found, in eye distances."""
    found = np.array([face.points[:2] for face in faces])
    gaps = np.linalg.norm(eyes[:, None] - found, axis=-1).mean(-1).min(-1)
    return gaps / np.linalg.norm(eyes[:, 1] - eyes[:, 0], axis=-1)


@pytest.mark.parametrize("landmarks", ["yunet", "68"])
def test_nine_small_faces_in_a_large_photo_are_all_found(landmarks):
    places = [(x, y) for x in (30, 1900, 3790) for y in (20, 1400, 2800)]
    photo, eyes = with_faces((4000, 3000), places, 190)
    faces = find_faces(photo, landmarks)
    assert len(faces) == 9
    assert misses(faces, eyes).max() < 0.15
    assert all(80 < face.box[2] - face.box[0] < 140 for face in faces)


def test_faces_of_the_stated_size_are_found_beside_a_large_one():
    photo, eyes = with_faces((2000, 1200), [(x, 40) for x in range(100, 1900, 450)], 80)
    photo.paste(draw_face(9, 30).photo.resize((800, 800)), (600, 300))
    large, *small = find_faces(photo, "yunet")
    assert large.box[2] - large.box[0] > 300
    assert len(small) == 4
    assert misses(small, eyes).max() < 0.2


@pytest.mark.parametrize("degrees", [0, 25, -50, 90, 180, 270])
@pytest.mark.parametrize(("side", "margin"), [(100, 0), (1500, 0), (640, 200)])
def test_yunet_finds_the_eyes_at_any_size_and_turn(degrees, side, margin):
    photo, eyes = with_faces((side, side), [(margin, margin)], side - 2 * margin)
    turned = photo.rotate(degrees, Image.Resampling.BICUBIC, fillcolor=photo.getpixel((0, 0)))
    middle = (side - 1) / 2
    places = (eyes - middle) @ [1, 1j] * np.exp(-1j * np.radians(degrees))
    faces = find_faces(turned, "yunet")
    assert len(faces) == 1
    assert misses(faces, np.stack([places.real, places.imag], -1) + middle) < 0.1


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_photo_gives_the_upright_ones_points(degrees):
    photo, middle = with_faces((400, 400), [(20, 70)], 300)[0], 199.5 + 199.5j
    upright, turned = (
        find_faces(one, "yunet")[0].points @ [1, 1j] - middle
        for one in (photo, photo.rotate(degrees))
    )
    np.testing.assert_allclose(turned * np.exp(1j * np.radians(degrees)), upright, atol=0.5)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (300, 300)])
def test_noise_of_any_shape_has_no_face(size):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    (probe,) = find_probes(noise, Framing())
    assert probe.error == "no face found"


def test_yunets_points_lie_where_dlibs_do(real_data):
    with zipfile.ZipFile(real_data / "FGNET.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.upper().endswith(".JPG"))[1::25]
        photos = [read_photo(io.BytesIO(archive.read(name))) for name in names]
    ours, theirs = (
        np.array([find_faces(one, by, every_face=False)[0].points @ [1, 1j] for one in photos])
        for by in ("yunet", "68")
    )
    offsets = (ours - theirs) / (theirs[:, 1:2] - theirs[:, :1])
    assert np.abs(offsets[:, :2].mean(0)).max() < 0.025
    assert np.median(np.abs(offsets[:, :2])) < 0.05


def test_a_model_works_with_either_detector(stored):
    photos = [draw_face(person, 10 + person).photo for person in range(0, 60, 8)]
    by_dlib, by_yunet = (
        np.array([one.age for one in model.predict_age(photos)])
        for by in (None, "yunet")
        if (model := ordcon_jax.load(stored / "format-1" / "age-run", landmarks=by))
    )
    assert 0 < np.abs(by_dlib - by_yunet).mean() < 2


def test_yunet_is_the_default_and_dlib_the_papers(drawn, cli, tmp_path, monkeypatch):
    asked = []

    def load(source, options):
        asked.append(options.framing.landmarks)
        raise InputError("far enough")

    monkeypatch.setattr("ordcon_jax.evaluation.data.Data.open", load)
    paper = "--preset", "paper"
    for command in (("train",), ("experiment", "baselines")):
        for options in ((), paper, (*paper, "--landmarks", "yunet")):
            cli.error(*command, "--data", drawn, "--out", tmp_path, *options)
    assert asked == ["yunet", "68", "yunet"] * 2


def test_a_run_keeps_its_detector_unless_another_is_stated(one_device, drawn, tmp_path):
    def trained(**options):
        config = ordcon_jax.make_config("smoke", pretrain_steps=0, finetune_steps=0)
        return train(Data.open(drawn, DataOptions(**options)), config, tmp_path)

    assert trained(landmarks="68")["mae"] == trained()["mae"]
    assert ordcon_jax.load(tmp_path).framing.landmarks == "68"
    with pytest.raises(InputError, match="landmarks"):
        trained(landmarks="yunet")


def test_a_missing_detector_is_one_error_that_names_the_cure(cli, stored, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.delenv(hub.MODELS_VARIABLE)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    yunet.session.cache_clear()
    photo = save_face(tmp_path / "new" / "1.jpg", 88, 33)
    for command in (("predict", stored / "exports/age.onnx", photo), ("data", photo.parent)):
        assert "--landmarks 68" in cli.error(*command)
    assert len(age_datasets.load("synthetic")) == 720  # the demo needs no detector
