"""The ageing generator, with either guide. All faces here are drawn."""

import dataclasses
import json

import jax
import numpy as np
import pytest
from PIL import Image

import age_datasets
import ordcon_jax
from age_datasets import Framing
from age_datasets.drawing import draw_face, write_drawn_set
from age_datasets.photos.cropping import ARCFACE, crop_face
from age_datasets.storage.files import as_path
from ordcon_jax.synthesis.ageing import Ager
from ordcon_jax.synthesis.config import GeneratorConfig
from ordcon_jax.synthesis.guided import change_weights
from ordcon_jax.synthesis.networks import Reshaper, age_curves
from ordcon_jax.training import frozen
from ordcon_jax.training.presets import Situation, make_config, resolve
from support import split_of

pytestmark = pytest.mark.usefixtures("one_device")

SMALL = ("--image-size", 32, "--width", 8, "--batch-size", 8, "--learning-rate", 0.003)
BRIEF = ("--task", "identity", "--pretrain-steps", 2, "--finetune-steps", 0, "--batch-size", 8)


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    write_drawn_set(source := tmp_path_factory.mktemp("thirty") / "drawn", people=30, photos_each=8)
    return "--data", source, "--validation-fraction", 0.42, "--age-group-years", 18


def assert_it_ages(result):
    assert result["age_shift"] > 0.3
    assert result["rank1"] > max(0.8 * result["real_rank1"], 3 * result["chance_rank1"])


@pytest.mark.long
def test_critics_teach_it_to_change_age_and_keep_the_person(split, cli, tmp_path):
    generator, options = tmp_path / "generator", ("--guide", "critics", "--steps", 300)
    assert_it_ages(cli.json("synthesize", *split, *SMALL, *options, "--out", generator))
    assert Image.open(generator / "ageing.png").size == (5 * 128, 6 * 128)

    command = ("train", *split, *BRIEF, "--preset", "smoke", "--views", "generator")
    command += ("--views-from", generator)
    assert "has seen people" in cli.error(*command, "--fold", 1, "--out", tmp_path / "leaky")
    cli.json(*command, "--out", tmp_path / "run")
    assert len(list(age_datasets.load(split[1]).folder.glob("views_*.npy"))) == 1


@pytest.mark.long
def test_a_frozen_trunk_teaches_it_too_and_takes_its_views(
    miniature, split, drawn, cli, tmp_path, monkeypatch
):
    generator, options = tmp_path / "generator", ("--steps", 60, "--exaggeration", 1)
    command = ("synthesize", *split, *SMALL, *options, "--extra-data", drawn, "--out", generator)
    assert_it_ages(cli.json(*command))
    faces, extra = age_datasets.load(split[1]), age_datasets.load(drawn)
    rows, lineage = split_of(generator), Ager.read(as_path(generator)).lineage
    is_trained_on = np.isin(extra.people, faces.people[rows["train"]])
    assert 0 < is_trained_on.sum() < len(extra)
    assert lineage.find_in(extra).images.tolist() == is_trained_on.tolist()

    passes, encode = [], frozen.encode
    monkeypatch.setattr(frozen, "encode", lambda *given: passes.append(1) or encode(*given))
    command = ("train", *split, *BRIEF, "--views", "generator", "--views-from", generator)
    for run in ("run", "again"):
        assert cli.json(*command, "--out", tmp_path / run)["backbone"] == "sface"
    assert len(passes) == 2  # the photos and their views, once each
    assert ordcon_jax.load(tmp_path / "run").framing == ARCFACE


def test_photos_get_sface_as_the_guide_and_a_stored_run_keeps_its_own():
    def guide(preset, inputs):
        config = make_config(preset, task="identity", views="generator")
        return GeneratorConfig.beside(resolve(config, Situation(inputs)).config, None).ageing.guide

    assert guide(None, "images") == "sface"
    assert guide(None, "drawn") == guide("paper", "images") == guide("smoke", "images") == "critics"
    assert GeneratorConfig.of({}, GeneratorConfig(), "sface") == GeneratorConfig()
    assert GeneratorConfig.of({"guide": "critics"}, None, "sface") == GeneratorConfig()


def test_neither_who_is_old_nor_their_source_counts_as_ageing():
    rng = np.random.default_rng(0)
    people = np.concatenate([np.arange(10).repeat(5), np.arange(10, 60)])
    sources = people >= 10
    shares = np.where(sources, 0.5, people / 20) + rng.uniform(0, 0.5, 100)
    slopes = rng.normal(size=(3, 4))
    values = np.array(age_curves(shares)) @ slopes + np.where(sources, -7, people)[:, None]
    np.testing.assert_allclose(change_weights(shares, people, sources) @ values, slopes, atol=0.01)


def test_a_change_lands_on_the_same_part_of_the_face_in_any_framing():
    one = np.ones(1, np.float32)
    shapes = jax.eval_shape(
        Reshaper(2, 32).init, jax.random.key(0), np.zeros((1, 112, 112, 3), np.float32), one, one
    )
    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes["params"])
    params["shading"][0, 19:23, 14:18] = -0.2  # about the tip of the nose
    ager = Ager(params, 2, 32, (10.0, 60.0), guide="sface")
    grey, eyes = Image.new("RGB", (192, 192), "grey"), draw_face(1, 10).eyes
    places = []
    for framing in (ARCFACE, Framing(), Framing(210, 0.26, 0.42)):
        crop = crop_face(grey, eyes, framing)
        same, aged = ager(crop, 10, np.array([10, 60]), framing)
        np.testing.assert_array_equal(same, crop)
        change = (crop.astype(float) - aged).sum((1, 2))
        row = (np.average(np.arange(framing.size), weights=change) + 0.5) / framing.size
        places.append((row - framing.eye_height) / framing.eye_distance)
    np.testing.assert_allclose(places, places[0], atol=0.01)
    whole = dataclasses.replace(Framing(), landmarks="none")
    crop = crop_face(grey, eyes, Framing())
    np.testing.assert_array_equal(ager(crop, 10, 60 * one, whole), ager(crop, 10, 60 * one))


def test_a_stored_guided_generator_gives_what_it_gave(stored):
    folder = stored / "format-2" / "guided-generator"
    crop = np.asarray(Image.open(stored / "format-1" / "drawn-crops.png"))[:128]
    aged = Ager.read(as_path(folder))(crop, 5, np.array([60.0]), Framing())
    change = (aged.astype(float) - crop).reshape(8, -1).mean(-1)
    np.testing.assert_allclose(change, json.loads((folder / "answer.json").read_text()), atol=0.02)
