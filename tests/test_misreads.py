"""A file is read as it was meant, or refused; no part of it vanishes without a word."""

import gzip
import io
import lzma
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import age_datasets
from age_datasets import DataOptions, InputError
from age_datasets.protocols import Protocol
from age_datasets.sources.layouts import list_source
from ordcon_jax.synthesis.views import folder_views
from ordcon_jax.training.presets import Situation, make_config, resolve
from support import UNALIGNED, edit_npz, labelled, save_noise, write_table


def load(source, **options):
    return age_datasets.load(source, landmarks="none", **options)


@pytest.mark.parametrize("closing", ["", '"'])
def test_a_stray_quote_swallows_no_rows(closing, tmp_path):
    rows = [("1.png", 5, '"blurred'), ("2.png", 6, ""), ("3.png", 7, f"6 ft 2{closing}")]
    with pytest.raises(InputError, match=r"line 2 .* check its quotes"):
        list_source(write_table(tmp_path / "own.csv", "file,age,note", rows), DataOptions())


def test_a_note_may_have_several_lines(tmp_path):
    rows = [("1.png", 5, '"first line\nsecond, too"'), ("2.png", 6, "")]
    source = write_table(tmp_path / "own.csv", "file,age,note", rows)
    assert [entry.age for entry in list_source(source, DataOptions()).entries] == [5, 6]


@pytest.mark.parametrize(
    ("name", "age"),
    [
        *[("age_9mo", 0.75), ("age 18 months", 1.5), ("age2y6m", 2.5), ("age_6wks", 0.115)],
        *[("age7,5", 7.5), ("age25_m", 25), ("age23-2", 23), ("age30 (1)", 30), ("age4yrs", 4)],
        *[("age9m", None), ("age20-25", None), ("age28_age40", None), ("image12", None)],
    ],
)
def test_an_age_in_a_name_is_in_years_or_unknown(name, age, tmp_path):
    (tmp_path / f"x_{name}.png").touch()
    (entry,) = list_source(tmp_path, DataOptions()).entries
    assert entry.age == (age and pytest.approx(age, abs=0.001))


def test_saved_predictions_do_not_become_labels(stored, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = [save_noise(Path(person, "age7.png")) for person in ("ann", "bo")]
    guesses = cli.text("predict", stored / "format-1/age-run", *photos, "--aligned", "--csv")
    Path("ages.csv").write_text(guesses)
    faces = load(tmp_path)
    assert (faces.ages.tolist(), faces.people.tolist()) == ([7, 7], ["ann", "bo"])


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members:
            archive.writestr(name, content)
    return path


@pytest.fixture
def noise(tmp_path):
    return lambda seed: save_noise(tmp_path / ".noise.png", seed).read_bytes()


def test_zip_names_as_other_systems_write_them(noise, tmp_path):
    windows = zipped(
        tmp_path / "a.zip", [("set\\ann\\1.png", noise(0)), ("set\\bo\\1.png", noise(1))]
    )
    assert load(windows).people.tolist() == ["ann", "bo"]
    members = [("Zo--.png", noise(0)), ("labels.csv", "file,person\nZoë.png,Zoë")]
    unflagged = zipped(tmp_path / "b.zip", members)
    unflagged.write_bytes(unflagged.read_bytes().replace(b"Zo--", "Zoë".encode()))
    assert load(unflagged).files.tolist() == ["Zoë.png"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_nothing_in_an_archive_goes_unreported(noise, tmp_path):
    wavelets = io.BytesIO()
    Image.open(io.BytesIO(noise(3))).save(wavelets, "JPEG2000")
    members = [
        ("a.png", noise(0)),
        ("a.png", noise(1)),
        ("b", noise(2)),
        ("c.jp2", wavelets.getvalue()),
    ]
    faces = load(zipped(tmp_path / "set.zip", members))
    assert faces.files.tolist() == ["a.png", "c.jp2"]
    assert [skipped.file for skipped in faces.skipped] == ["a.png", "b"]


@pytest.mark.parametrize("damage", ["checksum", "cut", "header", "xz"])
def test_a_damaged_tar_is_refused(damage, tmp_path):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for number in range(3):
            last = archive.offset
            archive.add(save_noise(tmp_path / f".{number}.png"), f"{number}.png")
    whole = content.getvalue()
    packed, squeezed = gzip.compress(whole), lzma.compress(whole)
    name, damaged = {
        "checksum": ("set.tar.gz", packed[:-8] + bytes(4) + packed[-4:]),
        "cut": ("set.tar", whole[:last]),
        "header": ("set.tar", whole[:last] + b"x" + whole[last + 1 :]),
        "xz": ("set.tar.xz", squeezed[:20000] + bytes(9) + squeezed[20009:]),
    }[damage]
    (tmp_path / name).write_bytes(damaged)
    with pytest.raises(InputError, match="cannot unpack"):
        load(tmp_path / name)


def test_no_image_stands_in_for_a_listed_one(tmp_path):
    files = ["ann/0.png", "ann/1.png", "bob/0.png", "cy/2.png", "di/3.png", "ed/4.png"]
    for file in files:
        save_noise(tmp_path / "set" / file)
    (tmp_path / "set/ann/0.png").write_text("unreadable")
    (tmp_path / "test.txt").write_text("ann/0.png\nann/1\nflo/4.png\nnot-there 33")
    (tmp_path / "train.txt").write_text("file age\nbob/0.png\ncy\\2 40\n3.PNG")
    faces = load(tmp_path / "set")
    (split,) = Protocol(faces, "lists", lists=[str(path) for path in tmp_path.glob("*.txt")])
    assert faces.files[split.test].tolist() == ["ann/1.png"]
    assert len(split.train) + len(split.validation) == 3
    assert split.note == "3 listed images are not in the data"


def test_latest_is_not_test(tmp_path):
    rows = [(f"{row}.jpg", "train" if row < 8 else "test") for row in range(10)]
    table = write_table(tmp_path / "labels_latest.csv", "file,split", rows)
    (split,) = Protocol(labelled(range(10)), "lists", lists=[str(table)])
    assert split.test.tolist() == [8, 9]


def test_a_link_does_not_rename_a_person(tmp_path):
    for person in ("Bo", "Zoe"):
        save_noise(tmp_path / person / "1.png")
    (tmp_path / "Current").symlink_to("Zoe")
    assert load(tmp_path).people.tolist() == ["Bo", "Zoe"]


def test_a_views_age_is_the_last_in_its_name(tmp_path):
    faces = labelled("ab", [28, 40], files=["x_age28.png", "y_age40.png"])
    save_noise(tmp_path / "x_age28_age40.png")
    config = make_config(task="identity", views="folder", views_from=str(tmp_path))
    views = folder_views(
        load(tmp_path, dataset="photos"), faces, np.arange(2), resolve(config, Situation())
    )
    assert views.rows.tolist() == [[-1, 0], [-1, -1]]


def test_embeddings_are_selected_as_images_are(embeddings, tmp_path):
    source = edit_npz(embeddings, tmp_path / "own.npz", ages=np.arange(240) % 4)
    (tmp_path / "keep.txt").write_text("P01\np2\n")
    faces = load(source, keep_people=str(tmp_path / "keep.txt"), one_per_age=True)
    assert faces.people.tolist() == ["p01"] * 4 + ["p02"] * 4
    assert len(faces.skipped) == 232


@pytest.mark.parametrize("filler", [0, np.nan, -1, np.arange(24.0)], ids=["0", "nan", "-1", "mean"])
def test_placeholders_are_left_out(filler, embeddings, tmp_path):
    points = np.load(embeddings)["embeddings"]
    points[::8] = filler
    faces = load(edit_npz(embeddings, tmp_path / "own.npz", embeddings=points))
    assert (len(faces), len(faces.skipped)) == (210, 30)
    assert len(Protocol(faces)[0].train) == 140


@pytest.mark.parametrize("protocol", ["kfold", "all"])
def test_a_split_far_from_the_one_asked_for_is_refused(protocol):
    people, digests = np.arange(400) // 8, np.arange(400)
    digests[8:376:8] = digests[1:369:8]  # each person shares a photo with the next
    for seed in range(4):
        with pytest.raises(InputError, match="far from the"):
            Protocol(
                labelled(people, digests=digests), protocol, seed=seed, validation_fraction=0.5
            )[0]


def test_a_change_to_alignment_prepares_the_data_again(tmp_path, cli):
    save_noise(tmp_path / "set" / "1.png")
    cli.json("data", tmp_path / "set", *UNALIGNED)
    package = shutil.copytree(Path(age_datasets.__file__).parent, tmp_path / "age_datasets")
    code = (package / "photos/cropping.py").read_text()
    (package / "photos/cropping.py").write_text(code.replace("LANCZOS", "NEAREST"))
    program = "import age_datasets as a; print(a.load('set', landmarks='none').images.sum())"
    total = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert int(total) != load(tmp_path / "set").images.sum()
