"""Intervals by band of the true label, and `ordcon calibrate`. All data here is synthetic."""

import dataclasses
import json

import numpy as np
import onnxruntime
import pytest

import ordcon_jax
from ordcon_jax.inference.intervals import Intervals, Reading
from support import SMOKE, UNTRAINED, edit_npz, write_embeddings

pytestmark = pytest.mark.usefixtures("one_device")


def shrunken(rows, seed, spreads=False):
    """Mostly children, and estimates that pull the rare adults far down."""
    rng = np.random.default_rng(seed)
    ages = rng.exponential(15, rows).clip(0, 69).round()
    estimates = np.abs(2.2 * ages**0.7 + rng.normal(size=rows) * (0.5 + 0.1 * ages))
    return Reading(estimates, np.stack([1 + estimates / 6] * 2) if spreads else None), ages


def inside(intervals, reading, truth, coverage=0.9):
    low, high = intervals(reading, coverage)
    assert ((low <= reading.estimates) & (reading.estimates <= high)).all()
    return (low <= truth) & (truth <= high)


def by_decade(covered, ages):
    bands = np.minimum(ages // 10, 3).astype(int)
    return np.bincount(bands, covered) / np.bincount(bands)


@pytest.mark.parametrize("spreads", [False, True])
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_every_band_is_covered_where_one_factor_fails_the_old(coverage, spreads):
    known, (reading, ages) = shrunken(4000, 0, spreads), shrunken(8000, 1, spreads)
    banded, single = (Intervals.calibrate(*known, band_width=width) for width in (10, 1000))
    shares = by_decade(inside(banded, reading, ages, coverage), ages)
    assert coverage - 0.03 < shares.min() < shares.max() < coverage + 0.15
    assert by_decade(inside(single, reading, ages, coverage), ages)[3] < coverage - 0.1
    low, high = banded(reading, coverage)
    assert (high - low)[ages < 10].mean() < (high - low)[ages > 30].mean() / 2


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.97])
def test_a_few_old_rows_widen_their_band_and_do_not_vanish_among_the_young(coverage):
    reading, ages = shrunken(3000, 0, spreads=True)
    draws = (Intervals.calibrate(*shrunken(50, n, True), 0, 10, False) for n in range(1, 200))
    covered = np.mean([inside(one, reading, ages, coverage) for one in draws], 0)
    assert by_decade(covered, ages).min() > coverage - 0.035


def test_a_higher_coverage_never_narrows_an_interval():
    reading, _ = shrunken(50, 0)
    for seed in range(20):
        intervals = Intervals.calibrate(*shrunken(10 + 7 * seed, seed), band_width=10)
        widths = [np.subtract(*intervals(reading, c)[::-1]) for c in np.linspace(0.3, 0.9, 25)]
        assert (np.diff(widths, axis=0) >= 0).all()


def test_too_few_rows_give_the_whole_range(stored):
    model = ordcon_jax.load(stored / "format-1" / "age-run")
    few = Intervals.calibrate(Reading(np.arange(8.0)), np.zeros(8))
    answer = dataclasses.replace(model, intervals=few).predict(np.zeros((1, 128, 128, 3), np.uint8))
    assert (answer.low, answer.high) == (0, 130)


def test_intervals_follow_the_noise_of_each_row():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(2500, 2))
    is_noisy = columns[:, 1] > 0
    labels = columns[:, 0] + rng.normal(size=2500) * np.where(is_noisy, 0.6, 0.05)
    config = ordcon_jax.make_config(pretrain_steps=200, validations=1, adapter_width=32)
    _, low, high = ordcon_jax.fit(columns[:2000], labels[:2000], config=config).predict(columns)
    assert np.median((high - low)[is_noisy]) > 2 * np.median((high - low)[~is_noisy])


def other_people(path, seed, **changes):
    names = np.load(write_embeddings(path, seed=seed))["people"]
    return edit_npz(path, people=np.char.add(f"site {seed} ", np.char.add(names, " x")), **changes)


def test_calibrate_mends_the_intervals_for_another_source(embeddings, cli, tmp_path):
    run, out = tmp_path / "run", tmp_path / "calibrated"
    cli.json("train", "--data", embeddings, *SMOKE, "--objective", "distribution", "--out", run)
    sample, unseen = (other_people(tmp_path / f"{seed}.npz", seed) for seed in (1, 2))
    for path in (sample, unseen):  # people there are older than they look
        edit_npz(path, ages=np.load(path)["ages"] + 40)
    result = cli.json("calibrate", run, "--data", sample, "--out", out)
    before, after = (cli.json("eval", model, "--data", unseen) for model in (run, out))
    assert max(before["coverage"], result["before"]["coverage"]) < 0.6
    assert after["coverage"] > 0.85
    assert after["mae"] == before["mae"]
    assert "fitted afterwards to 240" in (out / "README.md").read_text()
    assert "every image" in cli.error("eval", out, "--data", sample)

    rows, model = np.float32(np.load(unseen)["embeddings"]), ordcon_jax.load(out)
    model.export(tmp_path / "model.onnx", "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    exported = session.run(["age", "low", "high"], {"embeddings": rows})
    np.testing.assert_allclose(exported, model.predict(rows), atol=1e-2)

    def refusal(data, to=tmp_path / "new"):
        return cli.error("calibrate", run, "--data", data, "--out", to)

    own = dict(np.load(embeddings))
    renamed = edit_npz(embeddings, tmp_path / "renamed.npz", people=np.char.add("x", own["people"]))
    retaken = edit_npz(embeddings, tmp_path / "retaken.npz", embeddings=own["embeddings"] + 1e-2)
    edit_npz(retaken, **{k: np.concatenate([np.load(retaken)[k], v[-1:]]) for k, v in own.items()})
    for data in (embeddings, renamed, retaken):
        assert "was trained on" in refusal(data)
    few = edit_npz(sample, tmp_path / "few.npz", **{k: v[:8] for k, v in np.load(sample).items()})
    assert "9 distinct rows or more" in refusal(few)
    assert "already exists" in refusal(sample, out)
    assert not (tmp_path / "new").exists()


def test_calibrate_gives_a_first_release_model_every_coverage(stored, cli, tmp_path):
    folder, out = stored / "format-1", tmp_path / "out"
    rows = np.load(folder / "drawn-embeddings.npz")["embeddings"][:40]
    np.savez(tmp_path / "new.npz", embeddings=rows + 0.1, ages=np.arange(40))
    cli.json("calibrate", folder / "or-cnn-bundle", "--data", tmp_path / "new.npz", "--out", out)
    half, most = (ordcon_jax.load(out).predict(rows, coverage) for coverage in (0.5, 0.9))
    assert (half.high - half.low).mean() < (most.high - most.low).mean()
    assert json.loads((out / "model.json").read_text())["format_version"] == 3


def test_calibrate_moves_a_threshold_to_people_who_look_more_alike(embeddings, cli, tmp_path):
    run, out = tmp_path / "run", tmp_path / "calibrated"
    options = "--task", "identity", "--validation-fraction", 0.45
    cli.json("train", "--data", embeddings, *UNTRAINED, *options, "--out", run)
    sample = other_people(tmp_path / "sample.npz", 1)
    edit_npz(sample, embeddings=np.load(sample)["embeddings"] + 10)
    result = cli.json("calibrate", run, "--data", sample, "--out", out)
    assert result["after"]["false_accept_rate"] <= 0.01 < result["before"]["false_accept_rate"]
    assert ordcon_jax.load(out).threshold.score == result["after"]["threshold"]


def test_a_few_freak_labels_do_not_stretch_every_interval_over_the_whole_range():
    rng = np.random.default_rng(0)
    estimates = rng.normal(size=2000)
    labels = estimates + rng.normal(size=2000) / 2
    labels[:30] = rng.choice([-9.0, 9.0], 30)
    low, high = Intervals.calibrate(Reading(estimates), labels)(Reading(estimates))
    assert np.median(high - low) < 3
