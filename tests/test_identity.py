import dataclasses
import json

import jax
import numpy as np
import pytest
from PIL import Image

import age_datasets
import ordcon_jax
from age_datasets.drawing import write_drawn_set
from age_datasets.metrics.recognition import error_rates, unit_rows
from age_datasets.protocols import Protocol
from ordcon_jax.evaluation.identity_measures import view_alignment
from ordcon_jax.synthesis.views import folder_views, real_views
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.presets import Situation, make_config, resolve
from ordcon_jax.training.tasks.identity import IdentityTask
from support import assert_trees_close, save_face, write_embeddings

pytestmark = pytest.mark.usefixtures("one_device")

IDENTITY = ("--task", "identity", "--preset", "smoke")


def recipe_for(faces, inputs, **settings):
    return resolve(make_config("smoke", task="identity", **settings), Situation(inputs, len(faces)))


def task_on(faces, views=None, **settings):
    recipe, split = recipe_for(faces, "embeddings", **settings), Protocol(faces)[0]
    aged = views and views(faces, split.train, recipe)
    columns = faces.embeddings, faces.labels, faces.people
    return IdentityTask(recipe, Examples(*columns, split.train, split.validation, aged))


def test_reversal_flips_the_trunks_age_gradient_and_leaves_the_heads(embeddings):
    task = task_on(age_datasets.load(embeddings))
    variables, batch = task.initialise(), task.batch("pretrain", 0)

    def gradient(batch, step):
        def age_loss(params):
            return task.loss("pretrain")(variables | {"params": params}, batch, step)[0]["age_loss"]

        return jax.lax.pmean(jax.grad(age_loss)(variables["params"]), "devices")

    on_devices = jax.pmap(gradient, "devices", in_axes=(0, None), out_axes=None)
    before, after = (jax.device_get(on_devices(batch, step)) for step in (9, 12))
    trunk = before["encoder"].pop("trunk")
    assert np.abs(trunk["linear"]["kernel"]).max() > 1e-3
    strength = 2 / (1 + np.exp(-10 * 0.2)) - 1
    assert_trees_close(
        after["encoder"].pop("trunk"), jax.tree.map(lambda g: -strength * g, trunk), atol=1e-6
    )
    assert before["encoder"]["ordered"]["kernel"].any()
    assert before["proxies"].any()
    assert_trees_close(after, before, atol=1e-7)


def test_the_age_loss_reaches_the_identity_features_of_a_frozen_backbone(embeddings, cli, tmp_path):
    points, features = np.load(embeddings)["embeddings"], []
    for weight in (0, 1):
        run = tmp_path / str(weight)
        cli.json("train", "--data", embeddings, "--out", run, *IDENTITY, "--age-weight", weight)
        features.append(ordcon_jax.load(run).embed(points))
    assert np.abs(features[0] - features[1]).max() > 0.01


@pytest.mark.long
def test_training_learns_to_see_past_age_on_unseen_people(embeddings, cli, tmp_path):
    options = (
        "--feature-width",
        24,
        "--pretrain-steps",
        150,
        "--learning-rate",
        0.01,
        "--batch-size",
        64,
        "--validation-fraction",
        0.4,
    )
    result = cli.json(
        "crossval", "--data", embeddings, "--out", tmp_path, *IDENTITY, *options, "--views", "real"
    )
    untouched, whitened = (
        result["baselines"][name]["rank1_gap10"] for name in ("untouched", "whitened")
    )
    assert min(result["rank1_gap10"], whitened) > untouched + 0.2
    assert result["age_probe_mae"] > result["baselines"]["untouched"]["age_probe_mae"]
    assert result["cmc"][0] == result["rank1"] == result["by_age_gap"][0]["rank1"]
    assert result["far_at_threshold"] < 0.1

    fold, other = tmp_path / "fold-0", write_embeddings(tmp_path / "other.npz", seed=1)
    megaface = cli.json("eval", fold, "--distractors", other)["megaface"]
    assert (megaface["pairs"], megaface["distractors"]) == (6 * 8 * 7, 240)
    assert "untouched" in cli.text("eval", fold, "--data", other)
    assert cli.json("export", fold, "--format", "onnx", "--out", tmp_path / "onnx")[
        "note"
    ].startswith("The backbone is not")


@pytest.mark.parametrize(
    ("protocol", "probes", "overlap"), [("loio", 1, 1), ("lopo", 8, 0), ("morph-id-2", 7, 0)]
)
def test_the_papers_protocols(protocol, probes, overlap, embeddings, cli, tmp_path):
    result = cli.json(
        "train", "--data", embeddings, "--out", tmp_path, *IDENTITY, "--protocol", protocol
    )
    assert (result["images"], result["without_match"], result["overlap"]["person"]) == (
        probes,
        0,
        overlap,
    )


@pytest.mark.parametrize("groups", ["all", "one"])
def test_real_views_are_the_same_person_in_other_groups(groups, embeddings):
    faces = age_datasets.load(embeddings)
    batch = task_on(faces, real_views, view_groups=groups).batch("pretrain", 3)
    views = {"all": 8, "one": 2}[groups]
    inputs = batch["inputs"].reshape(16, views, -1)
    real, labels = (batch[name].reshape(16, views) for name in ("real", "labels"))
    assert real[:, 1:].any(-1).all()
    for face, shown, label in zip(inputs, real, labels, strict=True):
        rows = np.abs(face[shown][:, None] - faces.embeddings).sum(-1).argmin(-1)
        assert len(set(faces.people[rows])) == 1
        assert (faces.ages[rows] // 6).tolist() == label[shown].tolist()
        assert len(set(label)) == views


def test_a_folder_of_views_serves_only_training_people(drawn, tmp_path):
    faces = age_datasets.load(drawn)
    split = Protocol(faces)[0]
    for row in (split.train[5], split.test[0]):
        save_face(tmp_path / faces.files[row].replace(".JPG", "_age40.jpg"))
    config = recipe_for(faces, "images", views="folder", views_from=str(tmp_path))
    views = folder_views(age_datasets.load(tmp_path, dataset="photos"), faces, split.train, config)
    assert np.argwhere(views.rows >= 0).tolist() == [[5, 6]]


def test_align_is_the_distance_between_two_augmented_views(stored, drawn):
    model = ordcon_jax.load(stored / "format-1" / "age-run")
    params = model.variables["params"] | {"identity": model.variables["params"]["ordered"]}
    model = dataclasses.replace(
        model,
        architecture=dataclasses.replace(model.architecture, identity_width=128),
        variables=model.variables | {"params": params},
    )
    crops, rows = model.read_set(age_datasets.load(drawn)), np.arange(32)
    features = unit_rows(model.encode(crops, rows)["identity"])
    between_faces = np.square(features - np.roll(features, 7, 0)).sum(-1).mean()
    assert 1e-3 < view_alignment(model, crops, rows) < between_faces / 3


@pytest.mark.long
def test_verify_identify_and_pairs_with_dlib(cli, tmp_path):
    source, run = tmp_path / "drawn", tmp_path / "run"
    write_drawn_set(source, people=10, photos_each=3)
    cli.json(
        "train",
        "--data",
        source,
        "--out",
        run,
        *IDENTITY,
        "--backbone",
        "dlib",
        "--feature-width",
        128,
    )
    gallery = [
        save_face(tmp_path / "gallery" / name / "1.jpg", person)
        for person, name in enumerate("ab", 41)
    ]
    again, stranger = (
        save_face(tmp_path / "again.jpg", 41, shot=1),
        save_face(tmp_path / "stranger.jpg", 50, 5),
    )
    Image.new("RGB", (99, 99)).save(tmp_path / "blank.png")

    same, different = (cli.json("verify", run, gallery[0], photo) for photo in (again, stranger))
    assert (same["same"], different["same"]) == (True, False)
    assert "no face found" in cli.error("verify", run, again, tmp_path / "blank.png")
    command = (
        "identify",
        run,
        "--gallery",
        tmp_path / "gallery",
        again,
        stranger,
        tmp_path / "blank.png",
    )
    known, unknown, blank = cli.json(*command)
    assert (known["person"], unknown["person"], blank["error"]) == ("a", None, "no face found")
    assert known["matches"][0]["score"] == pytest.approx(same["score"], abs=1e-4)
    assert "stranger.jpg: nobody" in cli.text(*command)
    assert "--task age" in cli.error("predict", run, again)

    names = sorted(path.name for path in (source / "images").iterdir())
    pairs = [
        f"{names[row]} {names[row + step]} {int(step == 1)}"
        for row in range(0, 30, 3)
        for step in (1, -1)
    ]
    (tmp_path / "pairs.txt").write_text("\n".join(pairs))
    scored = cli.json("eval", run, "--pairs", tmp_path / "pairs.txt")
    assert (scored["pairs"], scored["missing_pairs"]) == (20, 0)
    faces = age_datasets.load(source)
    features = ordcon_jax.load(run).embed(faces.images, aligned=True)
    same, other = ((features[::3] * np.roll(features, -step, 0)[::3]).sum(-1) for step in (1, -1))
    assert scored["eer"] == pytest.approx(error_rates(same, other).eer)
    assert scored["tar_at_far"]["0.1"] == np.mean(same > np.sort(other)[-2])
    assert (
        json.loads((run / "model" / "model.json").read_text())["threshold"]["false_accept_rate"]
        == 0.01
    )
