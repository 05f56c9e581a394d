"""Galleries, for both kinds of matcher. All faces and embeddings here are synthetic."""

import dataclasses
import itertools
import json
import shutil
import stat
import threading

import numpy as np
import pytest
from PIL import Image

import age_datasets
import ordcon_jax
from age_datasets import InputError
from age_datasets.drawing import draw_face
from age_datasets.matching import gallery_file
from age_datasets.matching.gallery import Gallery
from age_datasets.matching.search_threshold import Strangers
from age_datasets.photos import alignment
from ifp import FaceMatcher
from ifp.settings import Settings
from ordcon_jax.cli import main
from ordcon_jax.cli.opening import Opening
from support import UNTRAINED, contents, population, save_face, save_noise, start
from test_damage import survives

pytestmark = pytest.mark.usefixtures("one_device")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, (points, owners) = tmp_path_factory.mktemp("vectors"), population(80, 8, 0)
    np.savez(folder / "own.npz", embeddings=points, people=owners, ages=np.arange(640) % 48)
    options = "--task", "identity", "--feature-width", 24, "--protocol", "all", *UNTRAINED
    command = "train", "--data", folder / "own.npz", "--out", folder / "run", *options
    assert not main([*map(str, command)])
    return folder / "run"


@pytest.fixture(scope="module")
def model(run):
    return ordcon_jax.load(run)


@pytest.fixture(scope="module")
def ifp_file(drawn, tmp_path_factory):
    path = tmp_path_factory.mktemp("ifp") / "ifp.npz"
    FaceMatcher.fit(age_datasets.load(drawn), Settings(statistics="min", gamma=0.05)).save(path)
    return path


@pytest.fixture(scope="module", params=["ordcon", "ifp"])
def on_photos(request, drawn, ifp_file, tmp_path_factory):
    if request.param == "ifp":
        return ifp_file
    run = tmp_path_factory.mktemp("photos") / "run"
    options = "--task", "identity", "--validation-fraction", 0.7, "--protocol", "all", *UNTRAINED
    assert not main([*map(str, ("train", "--data", drawn, "--out", run, *options))])
    return run


@pytest.fixture
def aligned(monkeypatch):
    """The files in which a face is looked for."""
    files, align = [], alignment._align
    monkeypatch.setattr(
        alignment, "_align", lambda entry, **how: files.append(entry.file) or align(entry, **how)
    )
    return files


def named(people, each=3, seed=1, prefix="p"):
    points, _ = population(people, each, seed)
    return {f"{prefix}{n}": rows for n, rows in enumerate(np.split(points, people))}


def write_people(folder, **people):
    for name, person in people.items():
        for age in (20, 30):
            save_face(folder / name / f"{age}.jpg", person, age)
    return folder


def test_the_command_adds_lists_and_removes(on_photos, aligned, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "store"))
    folder, file = write_people(tmp_path / "people", Ann=41, Bo=42), tmp_path / "new" / "known"
    enrol = "enrol", on_photos, "--gallery", file
    assert cli.json(*enrol, folder)["people"] == {"Ann": 2, "Bo": 2}
    aligned.clear()
    save_face(folder / "Bo" / "40.jpg", 42, 40)
    Image.new("RGB", (64, 64)).save(folder / "Bo" / "blank.png")
    result = cli.json(*enrol, folder)
    assert (result["added"], aligned) == (1, ["Bo/40.jpg", "Bo/blank.png"])
    assert result["skipped"] == [{"file": "Bo/blank.png", "reason": "no face found"}]
    assert not (tmp_path / "store").exists()

    probe = save_face(tmp_path / "probe.jpg", 41, 25)
    by_file, by_folder = (
        cli.json("identify", on_photos, probe, "--gallery", known) for known in (file, folder)
    )
    assert {match["person"] for match in by_file[0]["matches"]} == {"Ann", "Bo"}
    assert by_file[0]["matches"] == [pytest.approx(m, abs=1e-5) for m in by_folder[0]["matches"]]

    again = folder / "Ann" / "20.jpg"
    assert cli.json(*enrol, probe, again, "--person", "ANN")["people"] == {"Ann": 3, "Bo": 3}
    assert "--person" in cli.error(*enrol, probe)
    assert "Cy is not in the gallery" in cli.error(*enrol, "--remove", "Bo", "Cy")
    assert "Removed Bo" in cli.text(*enrol, "--remove", "bo")
    assert cli.text(*enrol).split()[-2:] == ["Ann", "3"]
    cli.json(*enrol, "--remove", "Ann")
    assert "empty" in cli.error("identify", on_photos, probe, "--gallery", file)


def test_a_folder_leaves_one_file_of_features_in_the_store(
    ifp_file, aligned, tmp_path, monkeypatch
):
    monkeypatch.setenv("TFDS_DATA_DIR", str(store := tmp_path / "store"))
    matcher, folder = FaceMatcher.load(ifp_file), write_people(tmp_path / "people", Ann=41, Bob=42)
    probe = save_face(tmp_path / "probe.jpg", 42, 25)

    def candidates():
        aligned.clear()
        return {match.person for match in matcher.identify(probe, folder)[0].matches}

    assert (candidates(), len(aligned)) == ({"Ann", "Bob"}, 4)
    (folder / "Bob").rename(folder / "Robert")
    save_face(folder / "Cy" / "1.jpg", 43)
    assert (candidates(), aligned) == ({"Ann", "Robert", "Cy"}, ["Cy/1.jpg"])
    shutil.rmtree(folder / "Robert")
    assert (candidates(), aligned) == ({"Ann", "Cy"}, [])
    ((file, kept),) = (item for item in contents(store).items() if item[1])
    assert b"Robert" not in kept
    file.write_bytes(kept[:-1])
    assert candidates() == {"Ann", "Cy"}


def test_a_mapping_takes_photos_in_any_form(ifp_file, tmp_path):
    matcher, folder = FaceMatcher.load(ifp_file), write_people(tmp_path / "people", Ann=41, Bo=42)
    young, old = sorted((folder / "Ann").iterdir())
    probe = save_face(tmp_path / "probe.jpg", 41, 25)
    expected = matcher.identify(probe, matcher.enrol(folder))
    with old.open("rb") as opened:
        for own in ([young.read_bytes(), opened], [Image.open(young), np.array(Image.open(old))]):
            assert matcher.identify(probe, {"Ann": own, "Bo": folder / "Bo"}) == expected
    gallery = matcher.enrol({"Ann": [young, tmp_path / "gone.jpg"]})
    assert [one.reason for one in gallery.skipped] == ["no such file"]
    for wrong, cause in [
        ({"Cy": old, "Di": []}, "Di has no photos"),
        ({"Cy": None}, "Cy has no photos"),
        ({" ": old}, "no name"),
        ({"Cy": b"text"}, "not a readable image"),
        ([old], "name nobody"),
        ({}, "no usable photo"),
    ]:
        with pytest.raises(InputError, match=cause):
            gallery.add(wrong)
    assert gallery.people == {"Ann": 1}


@pytest.mark.parametrize(
    ("files", "people"),
    [
        (["Ann/1.png", "Ann/2.png"], ["Ann"]),
        (["Ann/18_Birthday_0001.png"], ["Ann"]),
        (["images/ann.png"], ["images/ann.png"]),
        (["a-1.png", "a1.png"], ["a-1.png", "a1.png"]),
    ],
)
def test_whom_a_source_without_several_folders_names(files, people, ifp_file, tmp_path):
    for file in files:
        save_noise(tmp_path / file)
    assert list(FaceMatcher.load(ifp_file).enrol(tmp_path, aligned=True).people) == people


def test_two_nameless_photos_do_not_become_one_person(ifp_file, tmp_path):
    first, second = (save_noise(tmp_path / name / "1.png").parent for name in "ab")
    gallery = FaceMatcher.load(ifp_file).enrol(first, aligned=True).add(first, aligned=True)
    with pytest.raises(InputError, match="names nobody"):
        gallery.add(second, aligned=True)


def test_a_resized_copy_under_another_name_is_no_stranger(ifp_file, tmp_path):
    matcher, folder = FaceMatcher.load(ifp_file), write_people(tmp_path, Ann=41, Bo=42)
    with Image.open(folder / "Ann" / "20.jpg") as photo:
        photo.resize((photo.width + 9, photo.height + 9)).save(folder / "Bo" / "copy.png")
    members = matcher.enrol(folder)._members
    assert len({face.digest for own in members.values() for face in own.values()}) == 4


def test_nothing_is_left_of_somebody_removed(model, tmp_path):
    people, file, link = named(30), tmp_path / "gallery", tmp_path / "link"
    model.enrol(people).save(never := tmp_path / "never")
    model.enrol({"Gone": population(1, 4, 9)[0]}).add(people).save(file)
    link.symlink_to(file)
    shutil.copy(file, tmp_path / ".gallery.0123abcd.partial")
    model.enrol(link).remove("gone").save(link)
    assert file.read_bytes() == never.read_bytes()
    assert not any(b"Gone" in content for content in contents(tmp_path).values())


def test_a_new_file_is_private_and_an_old_one_keeps_its_mode(model, tmp_path):
    (gallery := model.enrol(named(2))).save(file := tmp_path / "gallery")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.chmod(0o640)
    gallery.remove("p0").save(file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o640


def test_a_gallery_serves_only_its_own_model(model, ifp_file, stored, cli, tmp_path):
    (gallery := model.enrol(named(3))).save(file := tmp_path / "gallery")
    params = model.variables["params"]
    layer = params["identity"] | {"bias": params["identity"]["bias"] + 1e-3}
    variables = model.variables | {"params": params | {"identity": layer}}
    for other in (dataclasses.replace(model, variables=variables), FaceMatcher.load(ifp_file)):
        for known in (file, gallery):
            with pytest.raises(InputError, match="another model"):
                other.identify(np.ones(24), known)
            with pytest.raises(InputError, match="another model"):
                other.enrol(known)
    model.save(tmp_path / "bundle")
    stricter = dataclasses.replace(model.threshold, score=2.0)
    same = dataclasses.replace(ordcon_jax.load(tmp_path / "bundle"), threshold=stricter)
    probe = named(3)["p0"][0]
    assert [one.identify(probe, file)[0].person for one in (model, same)] == ["p0", None]
    age_run = stored / "format-1" / "age-run"
    assert "--task identity" in cli.error("enrol", age_run, "--gallery", file)


def test_saving_never_loses_what_a_file_holds(model, tmp_path, monkeypatch):
    (notes := tmp_path / "notes.txt").write_text("mine")
    model.enrol(named(3)).save(file := tmp_path / "gallery")
    model.enrol(named(3)).save(file)
    before = notes.read_bytes(), file.read_bytes()
    for path, cause in ((notes, "not a gallery"), (tmp_path, "not a gallery"), (file, "lacks")):
        with pytest.raises(InputError, match=cause):
            model.enrol(named(2, seed=5)).save(path)
    with pytest.raises(InputError, match="bucket"):
        model.enrol(named(2)).save("s3://bucket/gallery")

    def full(descriptor):
        raise OSError("no space left")

    gallery = model.enrol(file).remove("p0")
    with monkeypatch.context() as patches:
        patches.setattr("os.fsync", full)
        with pytest.raises(OSError, match="no space"):
            gallery.save(file)
    assert (notes.read_bytes(), file.read_bytes()) == before
    gallery.save(file)
    assert list(model.enrol(file).people) == ["p1", "p2"]


def test_a_stale_writer_keeps_the_others_changes(model, tmp_path):
    people, new = named(3), named(3, 1, seed=7)
    model.enrol(people).save(file := tmp_path / "gallery")
    first, second = model.enrol(file), model.enrol(file)
    first.remove("p0").add({"Ann": new["p0"], "p1": new["p1"]}).save(file)
    second.remove("p1").add({"ann": new["p2"]}).save(file)
    assert second.people == model.enrol(file).people == {"Ann": 2, "p2": 3}


def test_writers_at_once_lose_nobody(model, tmp_path, monkeypatch):
    file, together = tmp_path / "gallery", threading.Barrier(4)
    galleries = [Gallery.open(model, file) for _ in range(4)]
    read = gallery_file.read_gallery

    def slowly(*arguments):
        answer = read(*arguments)
        threading.Event().wait(0.02)
        return answer

    def write(number):
        for turn in range(3):
            galleries[number].add(named(1, seed=10 * number + turn, prefix=f"w{number}t{turn}n"))
            together.wait(30)
            galleries[number].save(file)

    monkeypatch.setattr("age_datasets.matching.gallery.read_gallery", slowly)
    threads = [threading.Thread(target=write, args=(number,)) for number in range(4)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert len(model.enrol(file)) == 12


def test_two_commands_at_once_make_one_gallery(ifp_file, tmp_path):
    options = "--gallery", tmp_path / "gallery", "--aligned", "--person"
    processes = [
        start("enrol", ifp_file, save_noise(tmp_path / f"{name}.png"), *options, name)
        for name in ("Ann", "Bo")
    ]
    for process in processes:
        assert (process.communicate(timeout=200)[1], process.returncode) == ("", 0)
    assert list(FaceMatcher.load(ifp_file).enrol(tmp_path / "gallery").people) == ["Ann", "Bo"]


def test_a_damaged_gallery_is_refused(model, tmp_path):
    people = named(12) | {"caf\udce9": population(1, 1, 3)[0]}
    model.enrol(people).save(file := tmp_path / "gallery")
    assert list(model.enrol(file).people) == sorted(people)
    assert survives(file, lambda: model.identify(people["p0"], file)) == 24


def test_the_rate_holds_as_a_saved_gallery_grows_and_can_be_changed(model, tmp_path):
    people, file = list(named(2000, 2).items()), tmp_path / "gallery"
    strangers, gallery = population(1000, 1, 2)[0], model.enrol()

    def rate(**asked):
        return np.mean([one.person is not None for one in model.identify(strangers, file, **asked)])

    for first, last in ((0, 5), (5, 100), (100, 2000)):
        gallery.add(dict(people[first:last])).save(file)
        assert rate() <= 0.03
    assert rate(false_accept_rate=0.001) <= 0.004 < rate()
    assert 0.05 < rate(false_accept_rate=0.1) < 0.15


def test_calibrating_a_large_gallery_scores_few_of_its_photos():
    asked = []

    def score(rows):
        asked.append(len(rows))
        return np.random.default_rng(0).random((len(rows), 50), np.float32)

    Strangers.among(np.arange(50_000) // 1000, np.arange(50_000), score, False)
    assert asked == [200]


def test_verify_and_calibrate_take_a_rate(run, model, cli, tmp_path):
    points, owners = population(300, 1, 4)
    scores = (features := model.embed(points)) @ features.T
    for rate in (0.001, 0.1):
        answer = model.verify(points[0], points[1], false_accept_rate=rate)
        assert answer.false_accept_rate == rate
        assert rate / 10 < np.mean(scores[np.triu_indices(300, 1)] > answer.threshold) < 1.5 * rate
    for wrong in (0, 1, 5, float("nan")):
        with pytest.raises(InputError, match="false_accept_rate"):
            model.verify(points[0], points[1], false_accept_rate=wrong)
    np.savez(tmp_path / "new.npz", embeddings=points, people=[f"new {one}" for one in owners])
    options = "--data", tmp_path / "new.npz", "--false-accept-rate", 0.0005
    result = cli.json("calibrate", run, *options, "--out", tmp_path / "out")
    assert 0.0001 < result["after"]["false_accept_rate"] <= 0.0005
    assert ordcon_jax.load(tmp_path / "out").threshold.false_accept_rate == 0.0005


def test_stored_galleries_give_their_answers(stored):
    folder = stored / "galleries"
    for name, expected in json.loads((folder / "answers.json").read_text()).items():
        matcher = Opening().matcher(str(stored / "format-1" / expected["model"]))
        rows = np.load(stored / "format-1" / "drawn-embeddings.npz")["embeddings"]
        probe = np.array(draw_face(41, 25).photo) if matcher.framing else rows[0]
        (answer,) = matcher.identify(probe, folder / name, top=3, aligned=True)
        matches = [dataclasses.asdict(match) for match in answer.matches]
        assert matches == [pytest.approx(match, abs=1e-3) for match in expected["matches"]]


def test_calibrate_takes_an_ifp_model_and_keeps_its_galleries(ifp_file, cli, tmp_path):
    def sample(name, people, ages):
        for person, age in itertools.product(range(people), ages):
            save_face(tmp_path / name / f"person{person}" / f"{age}.jpg", 60 + person, age)
        return "--data", tmp_path / name, "--false-accept-rate", 0.1, "--out", tmp_path / "new.npz"

    assert "10 people" in cli.error("calibrate", ifp_file, *sample("few", 3, (20, 30)))
    assert "several of each" in cli.error("calibrate", ifp_file, *sample("singles", 10, (20,)))
    options = sample("enough", 10, (10, 30, 50))
    result = cli.json("calibrate", ifp_file, *options)
    assert 0.01 < result["after"]["false_accept_rate"] <= 0.1
    old, new = map(FaceMatcher.load, (ifp_file, tmp_path / "new.npz"))
    assert new.for_photo.score == result["after"]["threshold"] != old.for_photo.score
    assert new.for_person.score != old.for_person.score
    assert (new.for_person.false_accept_rate, new.fingerprint) == (0.1, old.fingerprint)
    assert "already exists" in cli.error("calibrate", ifp_file, *options)
