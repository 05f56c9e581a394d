"""Real processes on loopback, and remote storage on a mock of S3."""

import socket
import time

import pytest

from age_datasets.storage.files import as_path
from support import assert_trees_close, finish, start, weights

OPTIONS = ("--preset", "smoke", "--optimizer", "lars", "--learning-rate", 2, "--log-every", 1)


def pod(arguments_of, environment_of=lambda host: {}, **options):
    """Two processes with two devices each."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = ("--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--hosts", 2, "--json")
    return [
        start(
            *arguments_of(host),
            *cluster,
            "--host-id",
            host,
            devices=2,
            **options,
            **environment_of(host),
        )
        for host in (0, 1)
    ]


@pytest.mark.long
def test_two_hosts_equal_one_and_resume_after_one_is_killed(drawn, cli, tmp_path):
    options = ("train", "--data", drawn, *OPTIONS, "--pretrain-steps", 12, "--finetune-steps", 0)
    run = tmp_path / "pod"
    hosts = pod(lambda _: (*options, "--out", run, "--checkpoint-seconds", 0))
    while hosts[0].poll() is None and not list(run.glob("checkpoints/[2-9]")):
        time.sleep(0.01)
    hosts[1].kill()
    time.sleep(1)
    hosts[0].kill()  # as a scheduler would; left alone it gives up after JAX's 100 seconds
    for host in hosts:
        host.communicate()

    hosts = pod(lambda _: (*options, "--out", run))
    alone = cli.json(*options, "--out", tmp_path / "alone")
    first, second = map(finish, hosts)
    assert first == second
    assert 2 <= first["resumed_from_step"] < 12
    assert first["mae"] == pytest.approx(alone["mae"], abs=0.01)
    assert_trees_close(weights(run), weights(tmp_path / "alone"), atol=1e-4)


@pytest.mark.long
def test_hosts_that_share_only_a_bucket(embeddings, s3, cli, tmp_path):
    run = as_path(f"{s3.url}/runs/first")
    options = (
        "train",
        "--data",
        embeddings,
        *OPTIONS,
        "--pretrain-steps",
        16,
        "--finetune-steps",
        0,
        "--checkpoint-seconds",
        1,
    )
    hosts = pod(lambda _: (*options, "--out", run), module="buckets")
    while hosts[0].poll() is None and not (run / "metrics.jsonl").exists():
        time.sleep(0.01)
    hosts[1].terminate()  # one host's pre-emption notice stops both at the same step
    stops = [host.communicate(timeout=300)[1].splitlines()[-1] for host in hosts]
    assert stops[0] == stops[1]
    assert "stopped at step" in stops[0]

    result, _ = map(finish, pod(lambda _: (*options, "--out", run), module="buckets"))
    assert f"step {result['resumed_from_step']}:" in stops[0]
    assert len(list((run / "checkpoints").iterdir())) == 2
    cli.json(*options, "--out", tmp_path / "alone")
    assert_trees_close(weights(run), weights(tmp_path / "alone"), atol=1e-4)
    assert cli.json("eval", run)["mae"] == pytest.approx(result["mae"], abs=1e-4)


def test_a_remote_store_is_mirrored_on_a_host_that_never_prepared_it(
    drawn, s3, tmp_path, monkeypatch
):
    from age_datasets import DataOptions, Framing, load
    from age_datasets.store import open_prepared, prepare

    local = load(drawn)
    monkeypatch.setenv("TFDS_DATA_DIR", f"{s3.url}/data")
    location = prepare(drawn, DataOptions())
    assert location.startswith(s3.url)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another host"))
    assert (open_prepared(location, drawn, DataOptions()).images == local.images).all()

    small = Framing(32, 0.26)
    cut = open_prepared(location, drawn, DataOptions()).framed(small).images
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a host without the photos"))
    assert (open_prepared(location, "absent", DataOptions()).framed(small).images == cut).all()


def test_unshared_storage_is_refused_at_the_start(embeddings, tmp_path):
    hosts = pod(
        lambda host: ("train", "--data", embeddings, *OPTIONS, "--out", tmp_path / f"disk{host}")
    )
    for host in hosts:
        assert "host 1 does not see what host 0 writes" in host.communicate(timeout=300)[1]
        assert host.returncode == 1
