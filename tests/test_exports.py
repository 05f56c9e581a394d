"""Exports beside the models that they came from. All faces here are drawn."""

import functools
import http.server
import json
import threading

import huggingface_hub
import jax
import numpy as np
import onnx
import pytest
import safetensors.numpy

import ordcon_jax
from age_datasets import InputError
from age_datasets.drawing import draw_face
from ordcon_jax import make_config
from ordcon_jax.trunks import TRUNKS, dinov2
from support import UNTRAINED, made_up_table, save_face
from test_face_trunks import IDENTITY, write_onnx

pytestmark = pytest.mark.usefixtures("one_device")


@pytest.fixture(scope="module")
def run(stored):
    return stored / "format-1" / "age-run"


@pytest.fixture(scope="module")
def export(stored):
    return stored / "exports" / "age.onnx"


@pytest.fixture(scope="module")
def photos():
    return [draw_face(person, age).photo for person, age in ((70, 40), (71, 8), (72, 60))]


@pytest.fixture
def small_dinov2(monkeypatch):
    untrained = {"start": lambda _, random, *rest: random, "made_from": None}
    kind = type("Miniature", (dinov2.DinoTrunk,), untrained)
    monkeypatch.setattr(dinov2, "BASE", kind("dinov2-base", dinov2.Layout(16, 2, 2), None))


def exported(model, folder):
    model.export(folder / "model.onnx", "onnx")
    return ordcon_jax.load(folder / "model.onnx")


@pytest.mark.parametrize("landmarks", ["68", "yunet"])
def test_an_age_export_answers_as_its_model_does(landmarks, run, photos, tmp_path):
    model = ordcon_jax.load(run, landmarks=landmarks)
    export = exported(model, tmp_path)
    assert (export.framing, export.card, export.details) == (
        model.framing,
        model.card,
        model.details,
    )
    given = [*photos, np.zeros((80, 80, 3), np.uint8)]
    for ours, theirs in zip(export.predict_age(given), model.predict_age(given), strict=True):
        assert (ours.box, ours.error) == (theirs.box, theirs.error)
        numbers = [np.array([one.age, one.low, one.high], float) for one in (ours, theirs)]
        np.testing.assert_allclose(*numbers, atol=1e-3)
    np.testing.assert_allclose(export.embed(photos), model.embed(photos), atol=1e-4)


@pytest.mark.parametrize(
    "trunk",
    [("sface",), ("dinov2-base", "--image-size", 28), ("own.onnx",), ("dlib",)],
    ids=lambda trunk: trunk[0],
)
def test_an_identity_export_has_its_models_answers_and_galleries(
    trunk, miniature, small_dinov2, photos, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_onnx("own.onnx", ["n", 3, 16, 16])
    for person in range(15):
        for age in (20, 30):
            save_face(tmp_path / "people" / f"p{person}" / f"age{age}.jpg", person, age)
    options = *UNTRAINED, *IDENTITY, "--protocol", "all", "--backbone", *trunk
    cli.json("train", "--data", "people", *options, "--out", "run")
    model = ordcon_jax.load("run")
    export = exported(model, tmp_path)
    model.export("model.stablehlo", "stablehlo")
    (tmp_path / "own.onnx").unlink()

    ours, theirs = export.embed(photos), model.embed(photos)
    assert (ours * theirs).sum(-1).min() > 0.9999
    assert np.abs(ours - theirs).max() < np.abs(theirs[0] - theirs[1]).max() / 100
    assert vars(export.verify(*photos[:2]))["threshold"] == model.verify(*photos[:2]).threshold
    model.enrol("people").save("known")
    by_export, by_model = (one.identify(photos[0], "known")[0].matches for one in (export, model))
    assert [vars(one) for one in by_export] == [pytest.approx(vars(m), abs=1e-3) for m in by_model]


def test_a_tables_export_takes_its_rows_and_keeps_its_grades(tmp_path):
    inputs, labels = made_up_table(120)
    grades = 0.1 * np.digitize(labels, [-1, 0, 1])
    config = make_config("smoke", pretrain_steps=5, finetune_steps=0)
    model = ordcon_jax.fit(inputs + 1e9, grades, config=config)
    ours, theirs = exported(model, tmp_path).predict(inputs + 1e9), model.predict(inputs + 1e9)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    on_grade = np.isin(theirs, grades)
    assert on_grade.any()
    np.testing.assert_array_equal(np.array(ours)[on_grade], np.array(theirs)[on_grade])


def test_what_an_export_cannot_do_is_refused(export, drawn, cli, tmp_path):
    with pytest.raises(InputError, match=r"coverage=0\.9"):
        ordcon_jax.load(export).predict(np.zeros((1, 128, 128, 3), np.uint8), 0.8)
    with pytest.raises(InputError, match="takes uint8 rows"):
        ordcon_jax.load(export).predict(np.zeros((1, 50, 50, 3), np.uint8))
    out = "--out", tmp_path / "new"
    for command in (("export", export, *out), ("calibrate", export, "--data", drawn, *out)):
        assert "bundle" in cli.error(*command)
    assert "bundle" in cli.error("eval", export, "--data", drawn)
    assert "--task identity" in cli.error("verify", export, "a.jpg", "b.jpg")


def test_a_damaged_edited_or_foreign_file_is_refused(export, cli, tmp_path):
    whole = export.read_bytes()
    write_onnx(tmp_path / "foreign.onnx", [1, 3, 16, 16])
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for content in (whole[:-1], b"", flipped, (tmp_path / "foreign.onnx").read_bytes()):
        (tmp_path / "bad.onnx").write_bytes(content)
        assert "ordcon export" in cli.error("predict", tmp_path / "bad.onnx", "a.jpg")


def test_other_programs_can_read_the_metadata(export):
    onnx.checker.check_model(graph := onnx.load(export))
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    assert json.loads(metadata["preprocessing"]) == vars(ordcon_jax.load(export).framing)
    assert json.loads(metadata["calibration"])["coverage"] == 0.9
    card = huggingface_hub.ModelCard(metadata["model_card"])
    assert (card.data.library_name, card.data.tags) == ("ordcon-jax", ["ordcon", "age-estimation"])


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "dinov2-small"])
def test_a_trunk_goes_back_to_its_makers_names_and_values(name):
    trunk = TRUNKS[name]
    file = getattr(trunk, "imagenet", None) or trunk.checkpoint
    makers = {key: one for key, one in file.tensors().items() if not key.startswith("fc.")}
    ours = trunk.for_pytorch(trunk.start({}, "pretrained", None)).tensors
    assert jax.tree.map(np.shape, ours) == jax.tree.map(np.shape, makers)
    for tensors in (ours, makers):  # only their sum has any effect
        if (token := tensors.pop("embeddings.cls_token", None)) is not None:
            positions = tensors["embeddings.position_embeddings"] = tensors[
                "embeddings.position_embeddings"
            ].copy()
            positions[:, :1] += token
    for key in makers:
        if not key.endswith(("num_batches_tracked", "mask_token")):
            np.testing.assert_allclose(ours[key], makers[key], atol=1e-6, err_msg=key)


def test_the_export_for_pytorch_is_a_folder_or_a_file(small_dinov2, run, stored, cli, tmp_path):
    bundle, options = stored / "format-3" / "miniature-bundle", ("--format", "safetensors", "--out")
    for out in ("folder", "lone.safetensors"):
        cli.json("export", bundle, *options, tmp_path / out)
    files = {path.name: path.read_bytes() for path in (tmp_path / "folder").iterdir()}
    assert files.keys() == {"README.md", "config.json", "model.safetensors"}
    assert json.loads(files["config.json"])["hidden_size"] == 16
    tensors = safetensors.numpy.load_file(tmp_path / "lone.safetensors")
    assert tensors.keys() == safetensors.numpy.load(files["model.safetensors"]).keys()
    assert tensors["encoder.layer.1.attention.attention.key.weight"].shape == (16, 16)
    assert "--format onnx" in cli.error("export", run, *options, tmp_path / "tiny")


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves its `files` as the repository maker/ages, whose tag v1 is the commit below."""

    COMMIT = "a1" * 20

    def do_HEAD(self):
        name, _, rest = self.path.partition("/resolve/")
        revision, _, file = rest.partition("/")
        known = name == "/maker/ages" and revision in ("v1", self.COMMIT)
        content = self.server.files.get(file, b"") if known else b""
        self.server.asked.append((revision, file))
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", self.COMMIT)
        self.send_header("ETag", f'"{hash(content):x}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def test_a_name_on_the_hub_opens_at_its_revision(run, export, photos, cli, tmp_path, monkeypatch):
    (model := ordcon_jax.load(run, landmarks="yunet")).save(tmp_path / "bundle")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.files = {path.name: path.read_bytes() for path in (tmp_path / "bundle").iterdir()}
        hub.files["light/age.onnx"], hub.asked = export.read_bytes(), []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        local = {"endpoint": f"http://127.0.0.1:{hub.server_port}", "cache_dir": tmp_path / "hub"}
        download = functools.partial(huggingface_hub.hf_hub_download, **local, token=False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        expected = pytest.approx(model.predict_age(photos[0])[0].age, abs=1e-3)
        assert (
            ordcon_jax.load("maker/ages", revision="v1").predict_age(photos[0])[0].age == expected
        )
        assert (Hub.COMMIT, "model.safetensors") in hub.asked
        assert ("v1", "model.safetensors") not in hub.asked
        photos[0].save(photo := tmp_path / "a.png")
        name = "maker/ages/light/age.onnx"
        assert cli.json("predict", name, photo, "--revision", "v1")[0]["age"] == expected
        assert "cannot download" in cli.error("predict", name, photo, "--revision", "v2")
        hub.asked.clear()
        assert "--revision" in cli.error("predict", name, photo)
        assert not hub.asked
        hub.shutdown()
