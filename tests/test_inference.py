"""Models in use, from the stored fixtures, which every later version must open."""

import csv
import dataclasses
import io
import json
import shutil

import jax
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from PIL import Image

import age_datasets
import ordcon_jax
from age_datasets import InputError
from age_datasets.drawing import draw_face
from ifp import FaceMatcher, IFPClassifier
from ordcon_jax.inference.onnx.operators import OPERATORS
from ordcon_jax.trunks import TRUNKS
from support import save_face


@pytest.fixture(scope="module")
def run(stored):
    return stored / "format-1" / "age-run"


@pytest.fixture(scope="module")
def model(run):
    return ordcon_jax.load(run)


def test_stored_models_give_what_they_gave(stored):
    folder = stored / "format-1"
    expected = json.loads((folder / "expected.json").read_text())
    crops = np.asarray(Image.open(folder / "drawn-crops.png")).reshape(2, 128, 128, 3)
    features = np.load(folder / "drawn-embeddings.npz")["embeddings"][:2] + 0.1
    ages = ordcon_jax.load(folder / "age-run").predict_age(crops, aligned=True)
    identity = ordcon_jax.load(folder / "identity-bundle").verify(*features)
    matcher = FaceMatcher.load(folder / "ifp-matcher.npz").verify(*crops, aligned=True)
    actual = {
        "ages": [[one.age, one.low, one.high] for one in ages],
        "identity": [identity.score, identity.threshold],
        "ifp_matcher": [matcher.score, matcher.threshold],
        "ifp_classifier": IFPClassifier.load(folder / "ifp-classifier.npz").margins(features)[
            :, :3
        ],
    }
    for name, values in actual.items():
        np.testing.assert_allclose(values, expected[name], atol=2e-3, err_msg=name)


def test_a_stored_unfinished_run_resumes_and_a_finished_one_is_scored(
    stored, run, drawn, cli, tmp_path
):
    folder = stored / "format-1"
    copy = shutil.copytree(folder / "unfinished-run", tmp_path / "run")
    config = json.loads((copy / "run.json").read_text())["config"]
    flags = [
        f"--{name}={value}" for name, value in config.items() if not isinstance(value, list | bool)
    ]
    result = cli.json("train", "--data", folder / "drawn-embeddings.npz", "--out", copy, *flags)
    assert 0 < result["resumed_from_step"] < config["pretrain_steps"]
    assert result["mae"] == pytest.approx(
        json.loads((folder / "expected.json").read_text())["resumed_mae"], abs=0.05
    )
    scored = cli.json("eval", run, "--data", drawn)
    assert scored["mae"] < scored["baseline_mae"] / 2


def test_every_form_of_a_photo_gets_the_same_age(model, tmp_path):
    photo, exif = draw_face(70, 40).photo, Image.Exif()
    exif[0x0112] = 6
    photo.save(tmp_path / "plain.png")
    photo.rotate(90).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    photo.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=95)
    photo.resize((8 * photo.width, 8 * photo.height)).save(tmp_path / "large.jpg", quality=95)
    reversed_in_memory = np.asarray(photo)[:, ::-1].copy()[:, ::-1]
    estimates = model.predict_age([tmp_path, photo, reversed_in_memory])
    ages = [estimate.age for estimate in estimates]
    assert len(ages) == 6
    assert np.ptp(ages) < 2
    assert all(one.low < one.age < one.high for one in estimates)
    assert model.predict_age(draw_face(70, 4).photo)[0].age < min(ages) - 15
    assert model.embed(tmp_path).shape == (4, model.architecture.ordered_width)


def test_a_photo_without_a_face_gets_no_number_and_stops_nothing(
    run, model, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    pair = Image.new("RGB", (384, 192))
    for place in (0, 1):
        pair.paste(draw_face(2 + place, 30).photo, (192 * place, 0))
    pair.save("pair.png")
    Image.new("RGB", (200, 200), "green").save("lawn.png")
    save_face(tmp_path / "=1+1.jpg")
    photos = ("lawn.png", "=1+1.jpg", "absent.jpg", "pair.png")
    rows = cli.json("predict", run, *photos)
    assert rows[0] == {"file": "lawn.png", "error": "no face found"}
    assert [(row["file"], "age" in row) for row in rows[1:]] == [
        ("=1+1.jpg", True),
        ("absent.jpg", False),
        *[("pair.png", True)] * 2,
    ]
    assert len(cli.json("predict", run, *photos, "--no-every-face")) == 4
    table = list(csv.DictReader(io.StringIO(cli.text("predict", run, *photos, "--csv"))))
    assert (table[0]["age"], table[1]["file"]) == ("", "./=1+1.jpg")
    assert float(table[1]["age"]) == pytest.approx(rows[1]["age"], abs=0.01)
    with pytest.raises(InputError, match=r"lawn\.png: no face found"):
        model.embed("lawn.png")
    assert "uint8" in model.predict_age(np.zeros((99, 99, 3)))[0].error
    assert "--task identity" in cli.error("verify", run, *photos[1:3])


def test_a_bundle_is_whole_and_holds_nothing_about_any_face(run, model, drawn, cli, tmp_path):
    bundle = tmp_path / "bundle"
    cli.json("export", run, "--format", "bundle", "--out", bundle)
    images = age_datasets.load(drawn).images[:3]
    np.testing.assert_array_equal(
        ordcon_jax.load(bundle).predict(images).high, model.predict(images).high
    )
    assert {path.name for path in bundle.iterdir()} == {
        "README.md",
        "model.json",
        "model.safetensors",
    }
    assert ".jpg" not in (bundle / "model.json").read_text().lower()
    names = safetensors.numpy.load_file(bundle / "model.safetensors")
    assert {name.split("/")[0] for name in names} == {
        "encoder",
        "head",
        "label_values",
        "interval_factors",
    }
    card = (bundle / "README.md").read_text()
    assert all(
        text in card for text in ("apparent age", "no proof of age", "synthetic", "kfold", "Terms")
    )
    assert "already exists" in cli.error("export", run, "--out", bundle)
    with (bundle / "model.safetensors").open("r+b") as file:
        file.seek(-9, 2)
        file.write(b"oops")
    assert "damaged" in cli.error("predict", bundle, "a.jpg")


def test_exports_take_any_batch_and_hold_the_readout(run, model, drawn, cli, tmp_path):
    images = np.array(age_datasets.load(drawn).images[:3])
    for format in ("onnx", "stablehlo"):
        cli.json("export", run, "--format", format, "--out", tmp_path / format)
    (by_onnx,) = onnxruntime.InferenceSession(tmp_path / "onnx").run(["age"], {"images": images})
    by_stablehlo = jax.export.deserialize(bytearray((tmp_path / "stablehlo").read_bytes())).call(
        images
    )["age"]
    np.testing.assert_allclose(
        [by_onnx, by_stablehlo], [model.predict(images).value] * 2, atol=1e-3
    )


def test_onnx_covers_a_bottleneck_resnet(model, tmp_path):
    rng = np.random.default_rng(0)
    plan = dataclasses.replace(model.architecture, backbone="resnet50", input_shape=(32, 32, 3))
    other = dataclasses.replace(model, trunk=TRUNKS["resnet50"], architecture=plan)
    shapes = jax.eval_shape(
        lambda key: other.encoder.random_variables(key, "uint8"), jax.random.key(0)
    )

    def random(leaf):
        fan_in = np.prod(leaf.shape[:-1])
        return np.float32(
            rng.normal(size=leaf.shape) / fan_in**0.5
            if leaf.ndim > 1
            else rng.uniform(0.2, 0.6, leaf.shape)
        )

    other = dataclasses.replace(other, variables=jax.tree.map(random, shapes))
    assert other.export(tmp_path / "model.onnx", "onnx") < 1e-3


def test_a_wrong_export_is_not_written(model, tmp_path, monkeypatch):
    monkeypatch.setitem(OPERATORS, "rev", OPERATORS["stop_gradient"])
    with pytest.raises(InputError, match="differs from the Flax model"):
        model.export(tmp_path / "model.onnx", "onnx")
    assert not list(tmp_path.iterdir())
