"""DINOv2. But for the pretrained weights' own test, a miniature stands in for it."""

import hashlib
import json
import os

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import age_datasets
import ordcon_jax
from age_datasets import Framing, InputError
from age_datasets.drawing import draw_face
from age_datasets.hub import HubFile
from age_datasets.photos.cropping import crop_face
from ordcon_jax import make_config
from ordcon_jax.training import frozen
from ordcon_jax.training.presets import Situation, resolve
from ordcon_jax.training.tasks import base
from ordcon_jax.trunks import TRUNKS, dinov2
from ordcon_jax.trunks.layers.transformer import Block
from ordcon_jax.trunks.pixels import IMAGENET_MEAN, IMAGENET_STD
from support import assert_trees_close, weights

pytestmark = pytest.mark.usefixtures("one_device")

STEPS = ("--pretrain-steps", 4, "--batch-size", 8, "--image-size", 30, "--feature-width", 8)
STEPS += ("--precision", "float32")


@pytest.fixture(autouse=True, scope="module")
def miniature():
    def start(self, random, weights, sample):
        return random

    with pytest.MonkeyPatch.context() as patches:
        kind = type("Miniature", (dinov2.DinoTrunk,), {"start": start, "made_from": None})
        patches.setattr(dinov2, "BASE", kind("dinov2-base", dinov2.Layout(16, 2, 2), None))
        yield


def train(cli, data, out, *options):
    return cli.json(
        "train", "--data", data, "--backbone", "dinov2-base", *STEPS, *options, "--out", out
    )


def test_the_pretrained_weights_reproduce_transformers_outputs(stored):
    """The expected numbers come from `transformers` itself, by benchmarks/dinov2_outputs.py."""
    trunk = TRUNKS["dinov2-small"]
    try:
        variables = trunk.start({}, "pretrained", None)
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    standard = np.float32(np.sin(np.arange(42 * 70 * 3) ** 1.1)).reshape(1, 42, 70, 3)
    network = dinov2.VisionTransformer(trunk.layout)
    features = jax.jit(network.apply)(variables, standard * IMAGENET_STD + IMAGENET_MEAN)
    expected = json.loads((stored / "dinov2_outputs.json").read_text())
    np.testing.assert_allclose(features[0, ::12], expected, atol=1e-4)


def test_a_blocks_own_gradients_are_those_of_the_plain_formulas():
    rng, block = np.random.default_rng(0), Block(2, 5, np.dtype("float32"))
    x = np.float32(rng.normal(size=(15, 8)))
    shapes = jax.eval_shape(block.init, jax.random.key(0), x)["params"]
    params = jax.tree.map(lambda leaf: np.float32(rng.normal(size=leaf.shape) / 2), shapes)

    def plain(params, x):
        def layer(name, x):
            kind = nn.LayerNorm(1e-6) if "norm" in name else nn.Dense(len(params[name]["bias"]))
            return kind.apply({"params": params[name]}, x)

        roles = layer("roles", layer("norm1", x)).reshape(3, 5, 3, 2, 4)
        mixed = jax.nn.dot_product_attention(*roles.transpose(2, 0, 1, 3, 4)).reshape(15, 8)
        x += params["scale1"][None] * layer("output", mixed)
        hidden = nn.gelu(layer("mlp1", layer("norm2", x)), approximate=False)
        return x + params["scale2"][None] * layer("mlp2", hidden)

    def gradients(function):
        return jax.jit(jax.grad(lambda *given: (function(*given) * x[::-1]).sum(), (0, 1)))(
            params, x
        )

    expected = gradients(plain)
    for dtype, tolerance in (("float32", 1e-4), ("bfloat16", 0.5)):
        ours = block.clone(dtype=jax.numpy.dtype(dtype))
        got = gradients(lambda params, x, ours=ours: ours.apply({"params": params}, x))
        assert_trees_close(got, expected, atol=tolerance, rtol=tolerance / 10)


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_wide_trunks_train_in_bfloat16_on_a_cpu_that_has_it(has_bfloat16, monkeypatch):
    def precision(**settings):
        return base.precision_of(resolve(make_config(**settings), Situation()))

    monkeypatch.setattr(base, "cpu_has_bfloat16", lambda: has_bfloat16)
    assert precision() == precision(backbone="resnet18")
    assert (precision() == "bfloat16") == has_bfloat16
    assert precision(backbone="tiny") == precision(precision="float32") == "float32"


def test_it_is_the_default_for_photos_and_chooses_its_framing():
    def chosen(situation=Situation(), preset=None, **settings):  # noqa: B008
        config = resolve(make_config(preset, **settings), situation).config
        return config.network.backbone, config.loss.objective, config.framing.eye_distance

    assert chosen() == ("dinov2-small", "ordcon-distribution", 0.33)
    assert chosen(Situation(closeness=0.39))[2] == 0.38
    assert chosen(objective="ordcon") == ("dinov2-small", "ordcon", 0.33)
    assert chosen(Situation("drawn")) == ("tiny", "ordcon", 0.36)
    assert chosen(preset="accurate") == chosen()
    sizes = (make_config(preset).network.image_size for preset in ("small", "accurate"))
    assert next(sizes) < next(sizes)
    assert chosen(preset="paper") == ("resnet50", "ordcon", 0.36)
    for settings in ({"backbone": "resnet18"}, {"weights": "imagenet"}):
        assert chosen(**settings) == ("resnet18", "ordcon", 0.36)
        assert make_config(**settings).framing == Framing()
    assert make_config(backbone="dinov2-small", weights="random").pretraining.frozen_layers == 0


def test_a_trained_model_keeps_its_framing_its_first_layers_and_exports(drawn, cli, tmp_path):
    run, options = tmp_path / "run", ("--frozen-layers", 2, "--patch-dropout", 0.5)
    result = train(cli, drawn, run, *options)
    train(cli, drawn, tmp_path / "chunked", *options, "--chunk-size", 3)
    train(cli, drawn, tmp_path / "start", *options, "--pretrain-steps", 0)
    trained, chunked, start = (
        weights(tmp_path / name)["params"]["trunk"] for name in ("run", "chunked", "start")
    )
    moved = jax.tree.map(lambda a, b: bool((a != b).any()), trained, start)
    assert {name for name, own in moved.items() if any(jax.tree.leaves(own))} == {"block1", "norm"}
    assert_trees_close(trained["block1"]["mlp1"], chunked["block1"]["mlp1"], atol=2e-6)

    model = ordcon_jax.load(run)
    assert (model.framing, model.architecture.input_shape) == (
        Framing(45, 0.33, 0.38, fill="grey"),
        (28, 28, 3),
    )
    assert cli.json("eval", run)["mae"] == pytest.approx(result["mae"])
    for format in ("onnx", "stablehlo"):
        assert model.export(tmp_path / format, format) < 1e-3

    standard = crop_face(*draw_face(3, 30), Framing())[None]
    own = crop_face(*draw_face(3, 30), model.framing)[None]
    read = model.read(standard)[np.zeros(1, int)]
    assert np.abs(read.astype(int) - own)[:, 12:38, 10:35].mean() < 4
    assert model.predict_age(standard, aligned=True)[0].age == pytest.approx(
        model.predict(standard).value[0], abs=1e-3
    )

    child = "train", "--data", drawn, "--init-from", run, "--image-size", 42, "--pretrain-steps", 0
    cli.json(*child, "--out", tmp_path / "child")
    assert_trees_close(weights(tmp_path / "child"), model.variables, rtol=0)


def test_a_frozen_trunk_runs_once_and_is_in_the_export(drawn, cli, tmp_path, monkeypatch):
    options = "--frozen-layers", "all", "--pretrain-steps", 20
    result = train(cli, drawn, tmp_path / "run", *options)
    model, faces = ordcon_jax.load(tmp_path / "run"), age_datasets.load(drawn)
    rows = json.loads((tmp_path / "run" / "split.json").read_text())["rows"]["validation"]
    answers = model.predict(faces.framed(model.framing).images[rows]).value
    error = np.abs(answers - faces.ages[rows]).mean()
    assert error == pytest.approx(result["validation"]["mae_head"], abs=1e-3)
    assert model.variables["params"]["adapter"]["linear"]["kernel"].any()
    assert model.export(tmp_path / "model.onnx", "onnx") < 1e-3

    monkeypatch.delattr(frozen, "encode")
    train(cli, drawn, tmp_path / "other", *options, "--fold", 1, "--pretrain-steps", 0)
    assert_trees_close(
        *(weights(tmp_path / name)["params"]["trunk"] for name in ("run", "other")), rtol=0
    )


def test_weights_come_from_the_users_folder_if_they_are_the_right_ones(tmp_path, monkeypatch):
    content = safetensors.numpy.save({"weight": np.arange(3)})
    (tmp_path / "maker" / "net").mkdir(parents=True)
    (tmp_path / "maker" / "net" / "model.safetensors").write_bytes(content)
    monkeypatch.setenv("ORDCON_MODELS", str(tmp_path))
    monkeypatch.delattr(HubFile, "_downloaded")
    right = HubFile("maker/net", "main", hashlib.sha256(content).hexdigest())
    assert right.tensors()["weight"].tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="replace it"):
        right._replace(sha256="other").tensors()


def test_a_bundle_of_format_3_answers_as_it_did(stored):
    folder = stored / "format-3"
    model = ordcon_jax.load(folder / "miniature-bundle")
    crops = np.asarray(Image.open(stored / "format-1" / "drawn-crops.png")).reshape(2, 128, 128, 3)
    expected = json.loads((folder / "answers.json").read_text())
    assert len(model.intervals.edges) > 1
    np.testing.assert_allclose(model.predict(crops, 0.8), expected, atol=0.05)
