"""Systems unlike the one that runs the tests: a Mac, and file systems without locks."""

import errno
import fcntl
import os
import subprocess
import sys
import threading

import pytest

import age_datasets
import buckets
from age_datasets import InputError
from age_datasets.storage.locks import exclusive, in_turn
from support import SMOKE, contents, save_noise

WITHOUT_LINUX = """
import os, platform, sys
sys.modules["array_record"] = None
platform.libc_ver = lambda *_, **__: ("", "")
for name in [name for name in vars(os) if name.startswith("sched_")]:
    delattr(os, name)
from ordcon_jax.cli import main
raise SystemExit(main())
"""


@pytest.mark.long
def test_without_linuxs_modules_it_trains_and_then_compiles_nothing_again(drawn, tmp_path):
    environment = {name: text for name, text in os.environ.items() if "CACHE" not in name}
    environment |= {"HOME": str(tmp_path), "TFDS_DATA_DIR": str(tmp_path / "store")}
    environment |= {"XLA_FLAGS": os.environ["XLA_FLAGS"].replace("count=4", "count=1")}
    command = [sys.executable, "-c", WITHOUT_LINUX, "train", "--data", drawn, *SMOKE]
    command += ["--finetune-steps", "0", "--out"]
    for run in ("first", "second"):
        told = subprocess.run(
            [*command, tmp_path / run],
            env=environment | {"JAX_LOG_COMPILES": "1"},
            capture_output=True,
            text=True,
            check=True,
        ).stderr
        assert ("cache hit for 'jit_step'" in told) == (run == "second")


def test_tfds_names_the_package_that_it_lacks(drawn, tmp_path, monkeypatch):
    from age_datasets.builders import AgeFaces

    monkeypatch.setitem(sys.modules, "array_record", None)
    with pytest.raises(InputError, match="array-record"):
        AgeFaces(source=drawn, data_dir=tmp_path).download_and_prepare()


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)
    buckets.hurry(monkeypatch.setattr)


def test_without_flock_a_live_trainer_keeps_its_folder_and_a_killed_one_does_not(
    no_flock, embeddings, cli, tmp_path, at_step
):
    command = ("train", "--data", embeddings, *SMOKE, "--out", tmp_path)
    with exclusive(tmp_path):
        left = {path: path.read_bytes() for path in tmp_path.iterdir()}
        assert "another trainer" in cli.error(*command)
    assert not contents(tmp_path)
    for path, content in left.items():
        path.write_bytes(content)

    def take_over(_):
        for _ in range(3):  # a heartbeat may be on its way
            (tmp_path / ".lock.lease").write_text("another trainer")

    at_step("pretrain", 15, take_over)
    assert "lost its lease" in cli.error(*command)
    assert not list(tmp_path.glob("checkpoints/*"))
    assert cli.json(*command)["steps"] == 25


def test_without_flock_writers_take_turns_and_the_store_works(no_flock, tmp_path, monkeypatch):
    order = []

    def second():
        with in_turn(tmp_path / "turn"):
            order.append("second")

    with in_turn(tmp_path / "turn"):
        (rival := threading.Thread(target=second)).start()
        rival.join(1.5)
        order.append("first")
    rival.join()
    assert order == ["first", "second"]

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "store"))
    photos = save_noise(tmp_path / "photos" / "age3.png").parent
    assert len(age_datasets.load(photos, landmarks="none")) == 1
