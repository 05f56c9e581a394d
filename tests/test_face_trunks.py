"""SFace, the five-point framing, and users' ONNX files as trunks. All faces here are drawn."""

import dataclasses
import shutil

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image, ImageDraw
from skimage.transform import estimate_transform

import age_datasets
import ordcon_jax
from age_datasets import InputError
from age_datasets.drawing import draw_face, write_drawn_set
from age_datasets.photos.cropping import ARCFACE, crop_face
from age_datasets.photos.detection import find_faces
from ordcon_jax import make_config
from ordcon_jax.evaluation import crossval, fold
from ordcon_jax.training import frozen
from ordcon_jax.training.presets import Situation, resolve
from ordcon_jax.trunks import sface
from ordcon_jax.trunks.onnx_file import read_onnx
from support import UNTRAINED, save_face

pytestmark = pytest.mark.usefixtures("one_device")

# ArcFace's five places in a crop of 112 px.
PLACES = np.array([[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]])
IDENTITY = ("--task", "identity", "--validation-fraction", 0.7, "--false-accept-rate", 0.05)


@pytest.fixture(scope="module")
def crops():
    return np.stack([crop_face(*draw_face(person, 30), ARCFACE) for person in range(3)])


def test_five_points_are_fitted_by_least_squares():
    points = np.array([[150.0, 160], [230, 140], [215, 215], [185, 275], [245, 262]])
    fitted = estimate_transform("similarity", points, PLACES)(points)
    for point, expected in zip(points, fitted, strict=True):
        photo = Image.new("RGB", (400, 400))
        ImageDraw.Draw(photo).circle(tuple(point), 5, "white")
        weights = crop_face(photo, points, ARCFACE)[..., 0].astype(float)
        centre = (np.indices(weights.shape)[::-1] * weights).sum((1, 2)) / weights.sum()
        np.testing.assert_allclose(centre, expected, atol=0.25)


def test_without_a_mouth_the_eyes_alone_frame_a_face():
    photo, eyes = draw_face(1, 30)
    expected = crop_face(photo, eyes, dataclasses.replace(ARCFACE, align_by="eyes"))
    for rest in (np.zeros((0, 2)), np.full((3, 2), np.nan), eyes[[1, 1, 1]]):
        np.testing.assert_array_equal(crop_face(photo, np.vstack([eyes, rest]), ARCFACE), expected)


def test_the_store_and_a_probe_share_the_five_points(tmp_path):
    photo = Image.open(save_face(tmp_path / "Ann" / "1.jpg"))
    (face,) = find_faces(photo, "yunet")
    _, _, nose, left, right = face.points
    assert face.points[:2, 1].max() < nose[1] < min(left[1], right[1])
    assert left[0] < nose[0] < right[0]
    (stored,) = age_datasets.load(tmp_path).framed(ARCFACE).images
    np.testing.assert_array_equal(stored, crop_face(photo, face.points, ARCFACE))
    assert (stored != crop_face(photo, face.points[:2], ARCFACE)).any()


def test_sface_gives_onnx_runtimes_features(sface_file, crops):
    variables = sface.from_onnx(sface.SFACE.checkpoint.content())
    ours = jax.jit(sface.SFace().apply)(variables, np.float32(crops) / 255)
    theirs = read_onnx(str(sface_file), (), (), "rgb", False).extract(crops, ARCFACE)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert np.abs(theirs[0] - theirs[1]).max() > 0.1


def test_it_is_the_frozen_default_for_identity_in_photos():
    def chosen(situation=Situation(), **settings):  # noqa: B008
        config = resolve(make_config(task="identity", **settings), situation).config
        return config.network.backbone, config.pretraining.frozen_layers, config.framing == ARCFACE

    assert chosen() == chosen(views="real") == chosen(views="generator") == ("sface", "all", True)
    assert chosen(frozen_layers=12) == ("sface", 12, True)
    assert chosen(backbone="sface", weights="random") == ("sface", 0, True)
    assert chosen(weights="imagenet") == ("resnet18", 0, False)
    assert chosen(Situation("drawn")) == ("tiny", 0, False)


def test_the_default_embeds_once_has_baselines_and_exports(
    miniature, crops, cli, tmp_path, monkeypatch
):
    write_drawn_set(source := tmp_path / "drawn", people=15, photos_each=2)
    passes, encode = [], frozen.encode
    monkeypatch.setattr(frozen, "encode", lambda *given: passes.append(1) or encode(*given))
    options = *IDENTITY, "--protocol", "all", "--pretrain-steps", 3, "--finetune-steps", 0
    result = cli.json("train", "--data", source, *options, "--out", tmp_path / "run")
    assert (result["backbone"], len(passes)) == ("sface", 1)
    assert result["baselines"].keys() == {"untouched", "whitened"}

    model = ordcon_jax.load(tmp_path / "run")
    model.export(tmp_path / "model.onnx", "onnx")
    model.export(tmp_path / "model.stablehlo", "stablehlo")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(None, {"images": crops})
    np.testing.assert_allclose(exported, model.embed(crops, aligned=True), atol=1e-4)
    faces = age_datasets.load(source)
    rows = np.load(tmp_path / "run" / "scores.npz")
    direct = model.features_in(faces, np.array([rows["rows"][0], rows["model.nearest"][0]]))
    assert direct[0] @ direct[1] == pytest.approx(rows["model.likeness"][0], abs=1e-4)


def test_it_trains_with_its_statistics_held(miniature):
    images = np.random.default_rng(0).integers(256, size=(24, 112, 112, 3), dtype=np.uint8)
    settings = {"backbone": "sface", "frozen_layers": 3, "batch_size": 4, "finetune_steps": 0}
    start, trained = (
        ordcon_jax.fit(
            images, np.arange(24), config=make_config("smoke", pretrain_steps=steps, **settings)
        ).variables
        for steps in (0, 2)
    )
    moved = jax.tree.map(lambda a, b: bool((a != b).any()), trained, start)
    layers = {name for name, own in moved["params"]["trunk"].items() if any(jax.tree.leaves(own))}
    assert layers == {"block2", "features"}
    assert not any(jax.tree.leaves(moved["constants"]["trunk"]))


def write_onnx(path, shape, seed=0, first=()):
    """Features that are a random projection of the pixels."""
    weights = np.float32(np.random.default_rng(seed).normal(size=(3 * 16 * 16, 8)))
    nodes = [
        helper.make_node(*(first or ("Identity", ["pixels"])), ["same"]),
        helper.make_node("Flatten", ["same"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["features"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sizes)]
        for name, sizes in (("pixels", shape), ("features", [shape[0], 8]))
    ]
    constants = {"weights": weights, "half": np.float32(0.5)}
    graph = helper.make_graph(
        nodes, "own", *ends, [numpy_helper.from_array(np.array(a), n) for n, a in constants.items()]
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    return weights


@pytest.mark.parametrize("shape", [["n", 3, 16, 16], [1, 3, 16, 16], [2, 16, 16, 3]])
def test_an_onnx_trunk_gets_pixels_as_stated(shape, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype=np.uint8)
    file = tmp_path / "own.onnx"

    def check(pixels, **settings):
        config = make_config(task="identity", backbone=file, **{"mirror": False} | settings)
        recipe = resolve(config, Situation())
        assert recipe.config.framing == dataclasses.replace(ARCFACE, size=16)
        laid = np.moveaxis(pixels, 3, 1) if shape[1] == 3 else pixels
        features = recipe.trunk.extract(images, None)
        np.testing.assert_allclose(features, laid.reshape(3, -1) @ weights, 1e-4, 1e-2)

    weights = write_onnx(file, shape)
    check(images / 127.5 - 1)
    check((images / 2 + images[:, :, ::-1] / 2) / 127.5 - 1, mirror=True)
    stated = {"pixel_mean": (1, 2, 3), "pixel_std": (50,), "channel_order": "bgr"}
    check(((images - np.arange(1, 4)) / 50)[..., ::-1], **stated)
    weights = write_onnx(file, shape, 1, ("Mul", ["pixels", "half"]))
    check(images / 2)


def test_a_run_on_an_onnx_trunk_carries_it(drawn, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_onnx("own.onnx", ["n", 3, 16, 16])
    train = "train", "--data", drawn, *UNTRAINED, *IDENTITY, "--protocol", "all", "--backbone"
    result = cli.json(*train, "own.onnx", "--out", "run")
    assert (result["backbone"], len(result["baselines"])) == ("own.onnx", 2)
    assert str(tmp_path) not in (tmp_path / "run" / "model" / "model.json").read_text()
    model, photos = ordcon_jax.load("run"), [save_face(tmp_path / f"{n}.jpg", n) for n in (1, 2)]
    write_onnx("own.onnx", ["n", 3, 16, 16], 1)
    assert "trunk" in cli.error(*train, "own.onnx", "--out", "run")
    model.save("bundle")
    shutil.rmtree("run")
    assert ordcon_jax.load("bundle").verify(*photos) == model.verify(*photos)
    other = dataclasses.replace(model, trunk=read_onnx("own.onnx", (), (), "rgb", True))
    with pytest.raises(InputError, match="another model"):
        other.identify(photos, model.enrol({"Ann": photos[0]}))

    (tmp_path / "text.onnx").write_text("no model")
    write_onnx("flat.onnx", ["n", 768])
    for options, cause in [
        (["gone.onnx"], "does not exist"),
        (["text.onnx"], "ONNX model"),
        (["flat.onnx"], "square RGB"),
        (["onnx"], "file"),
        (["own.onnx", "--crop-size", 32], "--crop-size 16"),
        (["own.onnx", "--pixel-std", 1, 2], "one number or three"),
        (["tiny", "--pixel-std", 1], "ONNX"),
    ]:
        assert cause in cli.error(*train, *options, "--out", "new")


def test_many_folds_keep_one_copy_of_the_trunk_and_share_extra_features(
    miniature, drawn, cli, tmp_path, monkeypatch
):
    write_drawn_set(source := tmp_path / "drawn", people=10, photos_each=3)
    monkeypatch.setattr(crossval, "_MOST_COPIES_OF_A_TRUNK", 4)
    passes, encode = [], frozen.encode
    monkeypatch.setattr(frozen, "encode", lambda *given: passes.append(1) or encode(*given))
    options = "--backbone", "sface", "--frozen-layers", "all", "--extra-data", drawn, *UNTRAINED
    command = "crossval", "--data", source, *options, "--out", tmp_path / "run"
    result = cli.json(*command)
    assert len(passes) <= 2
    assert [path.parent.name for path in tmp_path.glob("run/*/model")] == ["fold-0"]
    with monkeypatch.context() as patches:
        patches.setattr(fold, "train_model", None)
        assert cli.json(*command)["mae"] == result["mae"]
    last = tmp_path / "run" / "fold-4"
    assert cli.json("train", "--out", last)["mae"] == result["folds"][4]["mae"]
    assert ordcon_jax.load(last).architecture.frozen
