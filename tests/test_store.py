import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import age_datasets
from age_datasets import InputError
from support import finish, save_face, start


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


@pytest.mark.long
def test_a_killed_preparation_and_two_at_once_leave_a_whole_store(drawn, tmp_path):
    store = {"TFDS_DATA_DIR": str(tmp_path)}
    doomed = start("data", "synthetic", **store)
    while doomed.poll() is None and not list(tmp_path.glob("*/*/*incomplete*/unpacked")):
        time.sleep(0.02)
    doomed.kill()
    doomed.communicate()
    assert list(tmp_path.glob("*/*/*incomplete*"))

    rivals = [start("data", "synthetic", "--json", **store) for _ in range(2)]
    assert [finish(rival)["images"] for rival in rivals] == [720, 720]
    assert not list(tmp_path.glob("*/*/*incomplete*"))


def test_a_cut_store_does_not_pass_for_whole(drawn, tmp_path):
    source = shutil.copytree(drawn, tmp_path / "set")
    os.truncate(age_datasets.load(source).folder / "images.uint8", 1000)
    with pytest.raises(InputError, match=r"damaged.*: delete"):
        age_datasets.load(source)


def test_builders_are_ordinary_tfds_data_sets(drawn, tmp_path):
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
            "jax tensorflow gcsfs",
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
