import hashlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import age_datasets
from age_datasets import Framing, InputError
from age_datasets.photos import alignment
from age_datasets.sources.layouts import list_source
from support import contents, finish, save_face, save_noise, start, write_table

WIDE = Framing(160, 0.26, 0.42, fill="grey")


def test_an_edited_label_or_image_changes_the_next_result(tmp_path):
    photo, table = save_face(tmp_path / "a.bmp", format="BMP"), tmp_path / "labels.csv"
    table.write_text("file,age\na.bmp,30\n")
    first = age_datasets.load(table, landmarks="none")
    assert age_datasets.load(table, landmarks="none").folder == first.folder

    table.write_text("file,age\na.bmp,31\n")
    assert age_datasets.load(table, landmarks="none").ages.tolist() == [31]

    before = photo.stat()
    save_face(photo, person=2, format="BMP")  # the same size, and then the same time
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (age_datasets.load(table, landmarks="none").images != first.images).any()


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def decoded(monkeypatch):
    """The names of the photos that have been decoded."""
    names, read = [], alignment.decode
    monkeypatch.setattr(
        alignment,
        "decode",
        lambda path, **how: names.append(Path(path).name) or read(path, **how),
    )
    return names


@pytest.fixture
def photos(tmp_path):
    for number in range(12):
        save_noise(tmp_path / "photos" / f"{number:02}_age{number + 20}.png", number)
    (tmp_path / "photos" / "05_broken_age9.png").write_text("no photo")
    return tmp_path / "photos"


def load(source, **options):
    return age_datasets.load(source, landmarks="none", **options)


def size_of(folder):
    return sum(map(len, contents(folder).values()))


def test_a_moved_copied_packed_or_relabelled_source_is_not_aligned_again(photos, store, decoded):
    first = load(photos)
    wide = first.framed(WIDE).images
    assert len(decoded) == 13 + 12
    pixels = first.images.nbytes + wide.nbytes
    assert pixels < size_of(store) < 1.03 * pixels

    moved = photos.rename(photos.with_name("moved"))
    table = write_table(
        photos.with_name("labels.csv"),
        "file,age",
        [(f"moved/{path.name}", 70) for path in moved.iterdir()],
    )
    copy = shutil.copytree(moved, photos.with_name("copy"))
    for source in (moved, copy, shutil.make_archive(moved, "zip", moved), table):
        faces = load(source)
        np.testing.assert_array_equal(faces.images, first.images)
        np.testing.assert_array_equal(faces.framed(WIDE).images, wide)
        assert [skipped.reason for skipped in faces.skipped] == [first.skipped[0].reason]
    assert faces.ages.tolist() == [70] * 12
    assert len(decoded) == 13 + 12
    assert size_of(store) < 1.03 * pixels


def test_one_new_photo_costs_one_photos_work(photos, store, decoded, monkeypatch, tmp_path):
    load(photos).framed(WIDE)
    before, hashed, digest = size_of(store), [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: hashed.append(1) or digest(*given))
    decoded.clear()
    new = save_noise(photos / "06_new_age1.png")
    faces = load(photos)
    wide = faces.framed(WIDE)
    assert (decoded, hashed) == ([new.name] * 2, [1])
    assert size_of(store) < before * 13.1 / 12
    save_noise(photos / "07_newer_age1.png")
    faces = load(photos)
    wide = faces.framed(WIDE)
    assert hashed == [1, 1]

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "another store"))
    afresh = load(photos)
    np.testing.assert_array_equal(wide.images, afresh.framed(WIDE).images)
    for name in ("images", "ages", "files", "digests", "signatures", "skipped", "closeness"):
        np.testing.assert_array_equal(getattr(faces, name), getattr(afresh, name))


def test_crops_stay_while_they_are_open_or_may_be_needed_again(photos, store, decoded, cli):
    running = load(photos).framed(WIDE)
    save_noise(photos / "new_age1.png")
    load(photos)
    assert running.folder.exists()
    assert "has it open" in cli.error("store", "--remove", photos).replace(str(photos), "it")
    del running
    load(photos)
    assert len(cli.json("store")["items"]) == 1

    away = [path.rename(path.with_suffix(".txt")) for path in sorted(photos.iterdir())[:6]]
    assert len(load(photos)) == 7
    decoded.clear()
    for path in away:
        path.rename(path.with_suffix(".png"))
    assert (len(load(photos)), decoded) == (13, [])


def test_an_unchanged_folders_labels_are_not_read_again(store, tmp_path, monkeypatch):
    listings = []
    monkeypatch.setattr(
        "age_datasets.sources.source.list_source",
        lambda *given: listings.append(1) or list_source(*given),
    )
    table, outside = tmp_path / "set" / "labels.csv", save_noise(tmp_path / "outside.png")
    save_noise(tmp_path / "set" / "a.png")
    for age in (30, 31):
        table.write_text(f"file,age\na.png,{age}\n")
        assert [load(table.parent).ages[0] for _ in range(3)] == [age] * 3
    assert len(listings) == 2
    next(store.rglob("*.seen")).write_text("damaged")
    assert load(table.parent).ages[0] == 31

    table.write_text("file,age\na.png,30\n../outside.png,40\n")
    before = load(table.parent).hashes
    save_noise(outside, 7)
    assert (load(table.parent).hashes != before).sum() == 1


def test_a_photo_that_changes_under_the_aligner_is_not_kept(photos, store, monkeypatch):
    photo, read = photos / "00_age20.png", alignment.decode
    original = photo.read_bytes()

    def replacing(path, **how):
        return read(save_noise(photo, 99) if path == str(photo) else path, **how)

    with monkeypatch.context() as patches:
        patches.setattr(alignment, "decode", replacing)
        with pytest.raises(InputError, match="changed while"):
            load(photos)
    photo.write_bytes(original)
    assert load(photos).hashes[0] == alignment._hash(read(photo).as_stored)


def test_the_command_lists_and_removes_ours_alone(photos, drawn, store, cli):
    theirs = [store / "mnist/3.0.1/data", store / "morph/their_config/1.0.0/data"]
    for path in [*theirs, store / "age_faces/0123456789abcdef/2.0.0/images.uint8"]:
        path.parent.mkdir(parents=True)
        path.write_bytes(b"1234")
    (load(photos).framed(WIDE).folder / "features.npy").write_bytes(bytes(1000))
    load(drawn)
    items = {item["images"]: item for item in cli.json("store")["items"]}
    assert items.keys() == {12, 90, None}
    assert (items[12]["sources"], items[12]["computed_bytes"]) == ([str(photos)], 1000)
    assert sum(item["bytes"] for item in items.values()) == pytest.approx(size_of(store), rel=0.01)
    assert f"{items[90]['name']}  crops" in cli.text("store")

    before = contents(store)
    assert "holds no mnist" in cli.error("store", "--remove", photos, "mnist")
    assert contents(store) == before
    assert cli.json("store", "--remove", photos, "--keep-crops")["freed_bytes"] == 1000
    assert size_of(store) == sum(map(len, before.values())) - 1000
    assert not cli.json("store", "--remove", photos, items[90]["name"], items[None]["name"])[
        "items"
    ]
    assert {path for path, content in contents(store).items() if content} == {*theirs}


@pytest.mark.long
def test_a_killed_preparation_and_two_at_once_leave_a_whole_store(store, cli):
    doomed = start("data", "synthetic")
    while doomed.poll() is None and not list(store.glob("*/*/*/unpacked")):
        time.sleep(0.02)
    doomed.kill()
    doomed.communicate()
    assert [item["kind"] for item in cli.json("store")["items"]] == ["unfinished"]

    rivals = [start("data", "synthetic", "--json") for _ in range(2)]
    assert [finish(rival)["images"] for rival in rivals] == [720, 720]
    assert [item["kind"] for item in cli.json("store")["items"]] == ["crops"]


def test_a_cut_store_does_not_pass_for_whole(photos, store):
    folder = load(photos).folder
    os.truncate(folder / "images.uint8", 1000)
    with pytest.raises(InputError, match=r"damaged.*: delete that folder"):
        load(photos)
    shutil.rmtree(folder)
    assert len(load(photos).images) == 12


def test_builders_are_ordinary_tfds_data_sets(drawn, tmp_path):
    pytest.importorskip("array_record")
    import tensorflow_datasets as tfds

    import age_datasets.builders

    records = tfds.data_source(
        "fgnet", split="train", data_dir=tmp_path, builder_kwargs={"source": drawn}
    )
    faces = age_datasets.load(drawn)
    assert len(records) == len(faces)
    record = records[17]
    np.testing.assert_array_equal(record["image"], faces.images[17])
    assert record["age"] == faces.ages[17]
    assert (record["person"].decode(), record["file"].decode()) == (
        faces.people[17],
        faces.files[17],
    )
    assert {"fgnet", "morph", "agedb", "cacd", "utkface", "drawn_faces", "age_faces"} <= set(
        tfds.list_builders(with_community_datasets=False)
    )


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "import ifp.evaluation, age_datasets; age_datasets.load(sys.argv[1])",
            "jax tensorflow tensorflow_datasets gcsfs",
        ),
        ("from ordcon_jax import losses", "flax tensorflow_datasets dlib age_datasets"),
        ("import ordcon_jax.training.tasks.ordered", "tensorflow_datasets dlib"),
        ("import ordcon_jax.cli.train", "jax sklearn"),
    ],
)
def test_what_gets_imported(code, absent, drawn, tmp_path):
    program = f"import sys; {code}; print(*sys.modules)"
    environment = os.environ | {"TFDS_DATA_DIR": str(tmp_path)}
    loaded = subprocess.check_output(
        [sys.executable, "-c", program, drawn], env=environment, text=True
    )
    assert not set(loaded.split()) & set(absent.split())
