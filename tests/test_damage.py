"""A damaged file of ours gives the right answer or one line, and so does an absurd number."""

import io
import json
import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest

import age_datasets
import ordcon_jax
from age_datasets import InputError
from age_datasets.photos.descriptors import stored_descriptors
from ifp import FaceMatcher, IFPClassifier
from ordcon_jax.cli import main
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.report.subjects import read_subjects
from ordcon_jax.synthesis.ageing import Ager
from ordcon_jax.training.engine.run import Run
from support import SMOKE, TINY_GENERATOR, UNALIGNED, UNTRAINED, contents, save_face, save_noise


def mutations(path, count):
    """Cut and changed bytes and, for JSON and `.npz`, edits that leave the syntax sound."""
    whole, rng = path.read_bytes(), np.random.default_rng(zlib.crc32(path.name.encode()))
    yield from (b"", whole[:-1], *(whole[:length] for length in rng.integers(len(whole), size=2)))
    for place in rng.integers(len(whole), size=count):
        yield whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :]
    for _ in range(count if path.suffix in (".json", ".npz") else 0):
        yield (_edited_json if path.suffix == ".json" else _edited_npz)(whole, rng)


def _edited_json(whole, rng):
    saved = inner = json.loads(whole)
    while (
        isinstance(inner[key := rng.choice(list(inner))], dict)
        and inner[key]
        and rng.random() < 0.7
    ):
        inner = inner[key]
    inner[key] = [None, "text", -1, [], {}, [[1]], 1e300][rng.integers(7)]
    if rng.random() < 0.3:
        del inner[key]
    return json.dumps(saved).encode()


def _edited_npz(whole, rng):
    arrays, content = dict(np.load(io.BytesIO(whole))), io.BytesIO()
    old = arrays.pop(key := rng.choice(list(arrays)))
    if key == "header" and rng.random() < 0.8:
        arrays[key] = np.array(_edited_json(str(old), rng).decode())
    elif rng.random() < 0.7:
        arrays[key] = [np.ravel(old)[:1], np.array("text"), np.zeros((0, 2))][rng.integers(3)]
    np.savez(content, **arrays)
    return content.getvalue()


def survives(path, read, count=20, *, exactly=True):
    """With `exactly`, whatever is not refused must give the undamaged file's answer."""
    whole, expected, refusals = path.read_bytes(), read(), 0
    for content in list(mutations(path, count)):
        path.write_bytes(content)
        try:
            answer = read()
        except InputError:
            refusals += 1
        else:
            if exactly:
                np.testing.assert_equal(answer, expected)
    path.write_bytes(whole)
    return refusals


@pytest.fixture(scope="module")
def runs(embeddings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for task in ("age", "identity"):
        options = ("--task", task, "--validation-fraction", "0.4", "--out", str(folder / task))
        assert not main(["train", "--data", str(embeddings), *SMOKE, *options])
    return folder


@pytest.mark.parametrize("task", ["age", "identity"])
@pytest.mark.parametrize("name", ["model/model.json", "model/model.safetensors"])
def test_a_model(task, name, runs, embeddings, tmp_path):
    run, points = shutil.copytree(runs / task, tmp_path / "run"), np.load(embeddings)["embeddings"]

    def read():
        model = ordcon_jax.load(run)
        return model.embed(points[:3]), model.predict(
            points[:3]
        ) if model.task == "ordered" else model.threshold.score

    assert survives(run / name, read)


@pytest.mark.parametrize("name", ["identity-bundle/model.json", "misread/photos-run/split.json"])
def test_a_model_without_a_checksum(name, stored, cli, tmp_path):
    path = shutil.copytree(stored / "format-1" / name.rpartition("/")[0], tmp_path / "model")

    def read():
        model = ordcon_jax.load(path)
        model.encode(Inputs(np.ones((1, *model.intake.shape), np.float32), model.intake))

    assert survives(path / name.rpartition("/")[2], read, 40, exactly=False)


@pytest.mark.parametrize("task", ["age", "identity"])
@pytest.mark.parametrize(
    "name", ["run.json", "split.json", "result.json", "scores.npz", "metrics.jsonl"]
)
def test_a_run(task, name, runs, embeddings, cli, tmp_path):
    run = shutil.copytree(runs / task, tmp_path / "run")
    shutil.rmtree(run / "checkpoints")
    train = ("train", "--data", embeddings, *SMOKE, "--task", task, "--validation-fraction", 0.4)

    def read():
        if name != "metrics.jsonl":
            command = (
                ("eval", run) if name in ("split.json", "run.json") else (*train, "--out", run)
            )
            cli._run(command)  # a refusal is one line; anything else is raised
        return [len(subject.logs()) for subject in read_subjects([str(run)], None)]

    survives(run / name, read, 8, exactly=False)


@pytest.mark.parametrize("name", ["model/model.safetensors", "scores.npz", "result.json"])
def test_a_finished_run_with_a_cut_file_is_finished_again(name, runs, embeddings, cli, tmp_path):
    run = shutil.copytree(runs / "age", tmp_path / "run")
    whole = (run / name).read_bytes()
    (run / name).write_bytes(b"")
    (run / "metrics.jsonl").write_bytes((run / "metrics.jsonl").read_bytes()[:-9])
    cli.json("train", "--data", embeddings, *SMOKE, "--validation-fraction", 0.4, "--out", run)
    assert (run / name).read_bytes() == whole
    cli.json("report", run, "--out", tmp_path / "page.html")


def test_ifp_files(stored, drawn, cli, tmp_path):
    folder = shutil.copytree(stored / "format-1", tmp_path / "stored")
    crops, points = age_datasets.load(drawn).images[:2], np.load(folder / "drawn-embeddings.npz")
    matcher, classifier = folder / "ifp-matcher.npz", folder / "ifp-classifier.npz"
    verify = lambda: FaceMatcher.load(matcher).verify(*crops, aligned=True)  # noqa: E731
    assert survives(matcher, verify, 40, exactly=False)
    predict = lambda: IFPClassifier.load(classifier).predict(points["embeddings"][:2])  # noqa: E731
    assert survives(classifier, predict, 40, exactly=False)
    result = tmp_path / "result.json"
    result.write_text(
        cli.text("ifp", "--data", drawn, "--features", "raw", "--gamma", 0.01, "--json")
    )
    assert survives(result, lambda: read_subjects([str(result)], None), 40, exactly=False)


def test_embeddings(embeddings, tmp_path):
    source = shutil.copy(embeddings, tmp_path / "own.npz")
    assert survives(source, lambda: age_datasets.load(source), 40, exactly=False)


def test_a_generator(drawn, cli, tmp_path):
    cli.json("synthesize", "--data", drawn, *UNALIGNED, *TINY_GENERATOR, "--out", tmp_path)
    for name in ("generator.json", "generator.safetensors"):
        assert survives(tmp_path / name, lambda: Ager.read(Run(tmp_path).folder).fingerprint)


def test_the_store_and_its_descriptors(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "store"))
    photos = save_face(tmp_path / "photos" / "age30.jpg").parent
    faces = age_datasets.load(photos)
    stored_descriptors(faces)
    assert not survives(faces.folder / "dlib_descriptors.npy", lambda: stored_descriptors(faces), 8)
    (index,) = tmp_path.glob("store/*/sources/*.json")
    assert survives(index, lambda: age_datasets.load(photos).ages)
    assert survives(faces.folder / "found.bin", lambda: age_datasets.load(photos).signatures)


@pytest.mark.parametrize("form", ["zip", "gztar", "bztar", "xztar"])
def test_an_archive(form, tmp_path):
    for number in range(2):
        save_noise(tmp_path / "set" / f"age{number}.png")
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", form, tmp_path / "set")
    assert survives(archive, lambda: age_datasets.load(archive, landmarks="none").digests, 6)


@pytest.mark.parametrize(
    "options",
    [
        ("--pretrain-epochs", "1e308"),
        ("--finetune-epochs", "1e300"),
        ("--pretrain-steps", 10**20),
        ("--feature-width", 4_000_000_000),
        ("--adapter-width", 10**9),
        ("--augmentations", 10**9),
        ("--validations", 10**12),
        ("--age-group-years", "1e-320"),
    ],
    ids=lambda options: options[0],
)
def test_an_absurd_number_is_refused_and_blocks_nothing(options, embeddings, cli, tmp_path):
    assert options[0] in cli.error("train", "--data", embeddings, *options, "--out", tmp_path)
    assert not contents(tmp_path)


def test_any_failure_before_the_first_save_frees_the_folder(embeddings, at_step, cli, tmp_path):
    at_step("pretrain", 0, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cli.json("train", "--data", embeddings, *SMOKE, "--out", tmp_path)
    assert cli.json("train", "--data", embeddings, *UNTRAINED, "--out", tmp_path)


def test_ifp_refuses_a_negative_seed(embeddings, cli):
    assert "--seed" in cli.error(
        "ifp", "--data", embeddings, "--features", "embeddings", "--seed", -1
    )


def peak_megabytes(code, *arguments):
    status = "print([l.split()[1] for l in open('/proc/self/status') if 'VmHWM' in l][0])"
    printed = subprocess.check_output(
        [sys.executable, "-c", f"{code}\n{status}", *map(str, arguments)]
    )
    return int(printed.split()[-1]) / 1000


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_small_for_a_huge_table_and_for_many_people(tmp_path):
    (tmp_path / "huge.csv").write_text(
        "file,age\n" + "".join(f"{n}.jpg,5\n" for n in range(2 * 10**6))
    )
    refused = "import sys; from ordcon_jax.cli import main; assert main(['data', sys.argv[1]]) == 1"
    assert peak_megabytes(refused, tmp_path / "huge.csv") < 500
    vote = """
import numpy as np
from ifp import IFPClassifier
rng, people = np.random.default_rng(0), np.arange(500) // 2
points = rng.normal(size=(250, 32))[people] + rng.normal(size=(500, 32)) / 3
model = IFPClassifier(statistics="min", gamma=0.1).fit(points, people)
assert model.match(points[np.arange(3000) % 500] + 0.01).diagonal()[0]
"""
    assert peak_megabytes(vote) < 500
