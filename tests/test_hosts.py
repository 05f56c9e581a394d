"""Real processes on loopback, and remote storage on a mock of S3."""

import dataclasses
import itertools
import signal
import socket

import numpy as np
import pytest

from age_datasets.protocols.lineage import Lineage
from age_datasets.storage.files import as_path
from ordcon_jax.synthesis.ageing import Ager
from support import SMOKE, assert_trees_close, finish, start, weights


def pod(arguments_of, hosts=2, environment_of=lambda host: {}, faults=None):
    """Processes with a device each. `faults` are by host, as `faulty` reads them."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [
        start(
            *arguments_of(host),
            *("--coordinator", address, "--hosts", hosts, "--host-id", host, "--json"),
            module="faulty",
            FAULT=(faults or {}).get(host, ""),
            **environment_of(host),
        )
        for host in range(hosts)
    ]


def endings(hosts):
    """Each one's status and last line. Left to JAX, they would take five minutes."""
    lines = [host.communicate(timeout=240)[1].splitlines() or [""] for host in hosts]
    return [(host.returncode, own[-1]) for host, own in zip(hosts, lines, strict=True)]


@pytest.mark.long
def test_four_hosts_equal_four_devices_through_a_stop_a_kill_and_a_failing_bucket(
    embeddings, s3, cli, tmp_path
):
    options = ("train", "--data", embeddings, *SMOKE, "--optimizer", "lars", "--learning-rate", 2)
    options += ("--chunk-size", 2, "--finetune-steps", 0, "--log-every", 1000)
    run, requests = as_path(f"{s3.url}/run"), itertools.count()
    s3.server.fails = lambda *_: next(requests) % 20 == 0

    def launch(faults=None):
        return pod(lambda _: (*options, "--out", run, "--checkpoint-seconds", 0), 4, faults=faults)

    stops = endings(launch({2: "SIGTERM 6"}))
    saved = s3.steps("run")[-1]
    assert saved <= 6 + 2
    assert set(stops) == {(130, f"ordcon: stopped at step {saved}: run the same command to resume")}

    statuses = [status for status, _ in endings(launch({1: "SIGKILL 16"}))]
    assert statuses[1] == -signal.SIGKILL
    assert all(statuses)

    hosts = launch()
    alone = cli.json(*options, "--out", tmp_path / "alone")
    first, *others = map(finish, hosts)
    assert others == [first] * 3
    assert saved <= first["resumed_from_step"] <= 16
    assert first["mae"] == pytest.approx(alone["mae"], abs=0.01)
    assert_trees_close(weights(run), weights(tmp_path / "alone"), atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize(
    ("host", "fault", "status", "message"),
    [
        (1, "error 5", 1, "ZeroDivisionError: a fault of this host's"),
        (0, "SIGTERM scoring", 130, "stopped: run the same command to resume"),
    ],
)
def test_what_ends_one_host_ends_all_with_its_message(
    host, fault, status, message, embeddings, tmp_path
):
    command = ("train", "--data", embeddings, *SMOKE, "--finetune-steps", 0, "--out", tmp_path)
    ends = endings(pod(lambda _: command, faults={host: fault}))
    assert ends[host] == (status, f"ordcon: {message}")
    assert ends[1 - host] == (status, f"ordcon: host {host}: {message}")
    assert (tmp_path / "run.json").exists() == (tmp_path / "checkpoints").exists()


@pytest.mark.long
def test_hosts_that_share_only_a_bucket_divide_the_views_and_the_features(
    drawn, stored, s3, cli, tmp_path
):
    ager = Ager.read(as_path(stored / "format-2/guided-generator"))
    dataclasses.replace(ager, lineage=Lineage()).write(as_path(tmp_path))
    options = ("train", "--data", drawn, *SMOKE, "--task", "identity", "--frozen-layers", "all")
    options += ("--views", "generator", "--views-from", tmp_path)
    options += ("--age-group-years", 30, "--finetune-steps", 0, "--false-accept-rate", 0.1)
    hosts = pod(
        lambda _: (*options, "--out", f"{s3.url}/run"),
        environment_of=lambda host: {
            "TFDS_DATA_DIR": f"{s3.url}/data",
            "XDG_CACHE_HOME": str(tmp_path / "hosts" / str(host)),
        },
    )
    alone = cli.json(*options, "--out", tmp_path / "alone")
    assert [finish(host)["rank1"] for host in hosts] == [alone["rank1"]] * 2
    assert_trees_close(weights(f"{s3.url}/run"), weights(tmp_path / "alone"), atol=1e-3)
    first, second = tmp_path.glob("hosts/*/**/views_*.npy")
    np.testing.assert_array_equal(np.load(first), np.load(second))
    assert len(list(tmp_path.glob("hosts/*/**/features-*.npy"))) == 4
    scorers = pod(lambda _: ("eval", tmp_path / "alone"))
    assert [finish(host)["eer"] for host in scorers] == pytest.approx([alone["eer"]] * 2)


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


@pytest.mark.long
def test_unshared_storage_is_refused_at_the_start(embeddings, tmp_path):
    hosts = pod(
        lambda host: ("train", "--data", embeddings, *SMOKE, "--out", tmp_path / f"disk{host}")
    )
    for host in hosts:
        assert "host 1 does not see what host 0 writes" in host.communicate(timeout=300)[1]
        assert host.returncode == 1
