"""Nothing in a bucket is lost, with the real clients against mocks on loopback."""

import errno
import gc
import itertools
import json
import shutil
import signal
import socket
import time

import numpy as np
import pytest
from etils import epath
from etils.epath import gpath

from age_datasets import InputError
from age_datasets.photos import alignment
from age_datasets.storage.files import as_path
from age_datasets.storage.locks import exclusive
from ordcon_jax.training.engine.checkpoints import open_checkpoints
from support import SMOKE, UNTRAINED, assert_trees_close, contents, start, weights

pytestmark = pytest.mark.usefixtures("one_device")

ARRAYS = {"w": np.arange(5.0)}


@pytest.fixture
def command(embeddings):
    return lambda out, *more: ("train", "--data", embeddings, *SMOKE, "--out", out, *more)


@pytest.fixture
def stopped(command, s3, cli, at_step):
    """A run in the bucket with two checkpoints, and work left."""
    at_step("finetune", 1, lambda _: signal.raise_signal(signal.SIGTERM))
    assert "to resume" in cli.error(*command(f"{s3.url}/run"))
    assert len(s3.steps("run")) == 2
    return s3.steps("run")


def test_a_save_deletes_only_our_own_older_checkpoints(s3):
    others = {f"run/checkpoints/{key}" for key in ("", "notes.txt", "best/arrays/a", "1/mine")}
    others.add("run/checkpoints/best/uploaded.json")
    for key in others:
        s3.put(key)
    checkpoints = open_checkpoints(epath.Path(s3.url, "run/checkpoints"))
    for step in (1, 2, 3):
        checkpoints.save(step, ARRAYS)
    assert s3.steps("run") == [2, 3]
    assert others <= s3.objects()
    assert s3.objects("run/checkpoints/1/") == {"run/checkpoints/1/mine"}


def test_a_local_save_spares_other_folders_and_a_peek_changes_nothing(tmp_path):
    others = [tmp_path / name for name in ("0/mine", "9.orbax-checkpoint-tmp/a", "2026/notes")]
    open_checkpoints(epath.Path(tmp_path)).save(1, ARRAYS)
    for path in others:
        path.parent.mkdir()
        path.write_text("in use")
    before = contents(tmp_path)
    assert open_checkpoints(epath.Path(tmp_path)).peek()["w"].tolist() == [0, 1, 2, 3, 4]
    assert contents(tmp_path) == before
    checkpoints = open_checkpoints(epath.Path(tmp_path))
    assert checkpoints.restore()[0] == 1
    for step in (2, 3):
        checkpoints.save(step, ARRAYS)
    assert all(path.exists() for path in others)
    assert not (tmp_path / "1").exists()


def test_an_outage_or_full_scratch_space_is_not_damage(stopped, command, s3, cli, monkeypatch):
    run, before = f"{s3.url}/run", s3.objects("run/checkpoints")
    s3.server.fails = lambda method, path: f"/{stopped[1]}/arrays/" in path
    assert "cannot reach" in cli.error(*command(run))
    s3.server.fails = None

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patches:
        patches.setattr(shutil, "copyfileobj", full)
        assert "No space left" in cli.error(*command(run))
    assert s3.objects("run/checkpoints") == before

    requests = itertools.count()
    s3.server.fails = lambda *_: next(requests) % 11 == 0
    assert cli.json(*command(run))["resumed_from_step"] == stopped[1]


def test_a_run_that_was_copied_into_a_bucket_resumes(command, at_step, s3, cli, tmp_path):
    at_step("finetune", 1, lambda _: signal.raise_signal(signal.SIGTERM))
    cli.error(*command(tmp_path / "run"))
    s3.put_folder("run", tmp_path / "run")
    assert cli.json(*command(f"{s3.url}/run", "--tensorboard"))["resumed_from_step"] > 20
    assert s3.objects("run/tensorboard/")


def test_a_name_is_never_a_pattern(s3):
    open_checkpoints(epath.Path(s3.url, "run1/checkpoints")).save(1, ARRAYS)
    before = s3.objects("run1/")
    checkpoints = open_checkpoints(epath.Path(s3.url, "run[1]/checkpoints"))
    for step in (1, 2, 3):
        checkpoints.save(step, ARRAYS)
    assert s3.objects("run1/") == before
    assert s3.steps("run[1]") == [2, 3]


def test_a_report_finds_the_folds_under_any_name(embeddings, cli, tmp_path):
    folds = tmp_path / "cv[1]*"
    cli.json("crossval", "--data", embeddings, *SMOKE, "--out", folds)
    cli.json("report", folds, "--out", tmp_path / "page.html")
    assert "cv[1]*, fold-0" in (tmp_path / "page.html").read_text()


def test_a_lease_keeps_others_out_until_its_holder_dies(s3):
    folder = epath.Path(s3.url, "run")
    with exclusive(folder), pytest.raises(InputError, match="another trainer"), exclusive(folder):
        pass
    s3.put("run/.lock", b"left by a trainer that was killed")
    with exclusive(folder):
        assert b"killed" not in s3.read("run/.lock")
    assert not s3.objects()


def test_a_clients_own_error_does_not_end_the_lease(s3, monkeypatch):
    import botocore.exceptions
    import s3fs

    original, failures = s3fs.S3FileSystem._call_s3, iter(range(20))

    async def call(self, *args, **kwargs):
        if next(failures, None) is not None:
            raise botocore.exceptions.EndpointConnectionError(endpoint_url="the mock")
        return await original(self, *args, **kwargs)

    with exclusive(epath.Path(s3.url, "run")):
        monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", call)
        first = s3.read("run/.lock")
        assert any(time.sleep(0.1) or s3.read("run/.lock") != first for _ in range(100))


def test_a_trainer_that_lost_its_lease_writes_nothing_more(command, at_step, s3, cli):
    then = {}

    def take_over(_):
        for _ in range(3):  # a heartbeat may be on its way
            s3.put("run/.lock", b"another trainer")
        then.update({key: s3.read(key) for key in s3.objects()})

    at_step("finetune", 0, take_over)
    assert "lost its lease" in cli.error(*command(f"{s3.url}/run"))
    assert {key: s3.read(key) for key in s3.objects()} == then


def test_a_mistyped_bucket_is_refused_and_an_empty_folder_is_used(command, s3, cli):
    assert "no bucket" in cli.error(*command(f"{s3.url}-typo/run"))
    assert f"{s3.name}-typo" not in [b["Name"] for b in s3.server.client.list_buckets()["Buckets"]]
    for key in ("run/", "run/checkpoints/", "bundle/"):
        s3.put(key)
    cli.json(*command(f"{s3.url}/run", *UNTRAINED))
    cli.json("export", f"{s3.url}/run", "--out", f"{s3.url}/bundle")
    assert "bundle/model.json" in s3.objects()


@pytest.fixture
def gcs(monkeypatch):
    import fsspec
    from gcp_storage_emulator.server import create_server

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Explicit and anonymous, so that the client looks for no credentials and no other service.
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    for scheme in ("gs", "gcs"):
        anonymous = {"token": "anon", "project": "tests"}
        monkeypatch.setitem(fsspec.config.conf, scheme, anonymous)
        monkeypatch.setenv(f"FSSPEC_{scheme.upper()}", json.dumps(anonymous))
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket="own")
    server.start()
    yield
    server.stop()


def test_google_storage_under_either_scheme_with_passing_errors(gcs, s3, command, cli, monkeypatch):
    import gcsfs.core

    original, calls = gcsfs.core.GCSFileSystem._call, itertools.count()

    async def call(self, *args, **kwargs):
        if next(calls) % 9 == 4:
            raise gcsfs.retry.HttpError({"code": 503, "message": "Busy"})
        return await original(self, *args, **kwargs)

    monkeypatch.setattr(gcsfs.core.GCSFileSystem, "_call", call)
    result = cli.json(*command("gcs://own/run[1]"))
    assert cli.json("eval", "gs://own/run[1]")["mae"] == result["mae"]
    assert open_checkpoints(epath.Path("gs://own/run[1]/checkpoints")).restore()[0] == 25


@pytest.mark.long
@pytest.mark.parametrize("service", ["s3", "gs"])
def test_the_whole_job_in_a_bucket(service, drawn, gcs, s3, cli, tmp_path, monkeypatch):
    """epath is told that TensorFlow is installed, so any use of that client fails."""
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: True)
    bucket = s3.url if service == "s3" else "gs://own"
    monkeypatch.setenv("TFDS_DATA_DIR", f"{bucket}/data")
    run = as_path(f"{bucket}/run")
    command = ("train", "--data", drawn, *SMOKE, "--out", run, "--tensorboard", "--crop-size", 48)
    command += ("--finetune-steps", 0, "--checkpoint-seconds", 0)
    killed = start(*command, module="faulty", FAULT="SIGKILL saved")
    killed.communicate(timeout=240)
    assert killed.returncode == -signal.SIGKILL

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    monkeypatch.delattr(alignment, "decode")
    result = cli.json(*command)
    assert result["resumed_from_step"] > 0
    assert all(b"pretrain/loss" in log.read_bytes() for log in (run / "tensorboard").iterdir())
    cli.json("export", run, "--out", f"{bucket}/bundle")
    assert_trees_close(weights(f"{bucket}/bundle"), weights(run), rtol=0)
    assert cli.json("eval", run)["mae"] == result["mae"]
    cli.json("report", run, "--out", run / "report.html")
    assert f"{result['mae']:.2f}" in (run / "report.html").read_text()
    (item,) = cli.json("store")["items"]
    assert item["bytes"] > 90 * 3 * (128**2 + 48**2)
    gc.collect()  # the commands above have left their maps of the crops to it
    assert not cli.json("store", "--remove", item["name"])["items"]


def test_other_schemes(embeddings, cli, tmp_path):
    options = ("train", "--data", embeddings.as_uri(), *UNTRAINED, "--out")
    cli.json(*options, (tmp_path / "my run").as_uri())
    assert (tmp_path / "my run" / "result.json").exists()
    assert "gs://BUCKET" in cli.error(*options, "nosuch://bucket/run")


@pytest.mark.parametrize("content", ['{"mae": 3}', "my notes", '{"experiment": "lopo"}'])
def test_an_experiment_overwrites_no_result_but_its_own(content, embeddings, cli, tmp_path):
    (tmp_path / "imagenet").mkdir()
    (tmp_path / "imagenet" / "result.json").write_text(content)
    before = contents(tmp_path)
    command = ("experiment", "imagenet", "--data", embeddings, *UNTRAINED, "--protocol", "all")
    assert "other than this experiment" in cli.error(*command, "--out", tmp_path)
    assert contents(tmp_path) == before
    (tmp_path / "imagenet" / "result.json").write_text(json.dumps({"experiment": "imagenet"}))
    assert cli.json(*command, "--out", tmp_path)["arms"]
