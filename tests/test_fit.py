"""`fit` on users' arrays. Most tests share one table's shape, and so one compiled step."""

import functools
import gc
import logging
import signal
import threading
import weakref

import jax
import numpy as np
import pandas
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import ordcon_jax
from ifp import IFPClassifier, RegionLBP
from ordcon_jax import InputError, Label, OrdConRegressor, fit, make_config
from ordcon_jax.training.engine.signals import Stopped
from support import assert_trees_close, contents, made_up_table

pytestmark = pytest.mark.usefixtures("one_device")

QUICK = make_config(pretrain_steps=120, validations=4, adapter_width=32, batch_size=64)
X, Y = made_up_table(400)
NEW_X, NEW_Y = made_up_table(2000, seed=1)
GRADES = np.digitize(Y, [-1.5, -0.5, 0.5, 1.5]) + 1


@pytest.fixture(scope="module")
def model():
    return fit(X, Y, config=QUICK)


@pytest.fixture(scope="module")
def graded():
    return fit(X, GRADES, config=QUICK)


def error(model, inputs=NEW_X):
    return np.abs(model.predict(inputs).value - NEW_Y).mean()


def test_a_table_is_learned_and_intervals_hold_at_any_coverage(model):
    assert error(model) < 0.4 * np.abs(NEW_Y - np.median(Y)).mean()
    for coverage in (0.5, 0.9):
        _, low, high = model.predict(NEW_X, coverage)
        assert -0.06 < np.mean((low <= NEW_Y) & (high >= NEW_Y)) - coverage < 0.15
    assert np.isinf(model.predict(NEW_X[:1], coverage=0.999).high)
    assert model.embed(NEW_X[:3]).shape == (3, 64)


@pytest.mark.parametrize(("factor", "shift"), [(1e4, -5e4), (86_400, 1.7e9), (1e-30, 0)])
def test_moved_and_scaled_labels_give_the_same_model(factor, shift, model, graded):
    for labels, plain in ((Y, model), (GRADES, graded)):
        moved = fit(X, factor * labels + shift, config=QUICK)
        assert_trees_close(moved.variables, plain.variables, rtol=0)
        back = (np.array(moved.predict(NEW_X)) - shift) / factor
        np.testing.assert_allclose(back, plain.predict(NEW_X), atol=1e-8)


def test_grades_come_back_exactly_and_dates_as_dates(graded):
    assert set(graded.predict(NEW_X).value) <= {1, 2, 3, 4, 5}
    start = np.datetime64("2020-01-01T00:00:00", "ns")
    answer = fit(X, start + GRADES * np.timedelta64(1, "D"), config=QUICK).predict(NEW_X)
    assert ((answer.value - start) / np.timedelta64(1, "D") == graded.predict(NEW_X).value).all()


def test_columns_on_any_scale_and_an_absurd_label_do_no_harm(model, tmp_path):
    factors, shifts = np.array([1e-9, 1e12, 1, 1]), np.array([0, 0, 1.7e9, -40])
    labels = np.where(np.arange(len(Y)) == 7, -9e9, Y)
    other = fit(X * factors + shifts, labels, config=QUICK)
    assert error(other, NEW_X * factors + shifts) < 1.25 * error(model)
    assert other.export(tmp_path / "wide.onnx", "onnx") < 1e-3


def test_any_container_gives_the_same_model(model, tmp_path):
    class ByIndex:
        def __len__(self):
            return len(X)

        def __getitem__(self, row):
            return X[range(len(X))[row]]

    np.save(tmp_path / "rows.npy", X)
    for inputs in (ByIndex(), np.load(tmp_path / "rows.npy", mmap_mode="r"), X.tolist()):
        assert_trees_close(fit(inputs, list(Y), config=QUICK).variables, model.variables, rtol=0)


def test_a_data_frames_columns_are_found_by_name(model):
    frame, new = (pandas.DataFrame(rows, columns=list("abcd")) for rows in (X, NEW_X))
    named = fit(frame, pandas.Series(Y, name="depth"), config=QUICK)
    assert named.label.name == "depth"
    shuffled = new[list("dcba")].assign(note="text")
    np.testing.assert_array_equal(named.predict(shuffled), model.predict(NEW_X))
    with pytest.raises(InputError, match="column b"):
        named.predict(new[list("acd")])


def test_images_keep_what_their_label_depends_on():
    rng = np.random.default_rng(0)
    places = rng.integers(0, 20, 200)
    images = rng.integers(0, 60, (200, 16, 24, 3), np.uint8)
    for image, place in zip(images, places, strict=True):
        image[:, place : place + 4] = 255
    config = make_config("smoke", image_size=16, pretrain_steps=60, learning_rate=0.02)
    answer = fit(images[:150], places[:150], config=config).predict(images[150:])
    assert np.abs(answer.value - places[150:]).mean() < 2  # mirrored, it could only guess


def test_a_run_keeps_groups_apart_resumes_and_repeats(at_step, tmp_path):
    groups = np.arange(len(X)) // 10
    whole = fit(X, Y, groups, QUICK, out=tmp_path / "whole")
    held = pandas.read_csv(tmp_path / "whole" / "predictions.csv")
    assert set(np.bincount(groups[held["row"]])) == {0, 10}
    np.testing.assert_allclose(held["predicted_label"], whole.predict(X[held["row"]]).value)

    at_step("pretrain", 50, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Stopped):
        fit(X, Y, groups, QUICK, out=tmp_path / "cut")
    resumed = fit(X, Y, groups, out=tmp_path / "cut")
    repeated = fit(X, Y, groups, tmp_path / "whole" / "config.toml")
    for other in (resumed, repeated, ordcon_jax.load(tmp_path / "cut")):
        np.testing.assert_array_equal(other.predict(NEW_X), whole.predict(NEW_X))

    before = contents(tmp_path)
    for changes, message in (
        ({"labels": -Y}, "differs in its labels"),
        ({"inputs": X[::-1]}, "differs in its inputs"),
        ({"config": make_config("paper")}, "`preset` was small"),
    ):
        with pytest.raises(InputError, match=message):
            fit(**{"inputs": X, "labels": Y, "groups": groups, "out": tmp_path / "cut"} | changes)
    assert contents(tmp_path) == before


def test_validation_ends_training(at_step):
    late = []
    at_step("pretrain", 110, late.append)
    noise = np.random.default_rng(0).permutation(Y)
    fit(X, noise, config=make_config(**QUICK.stated | {"validations": 12, "patience": 2}))
    assert not late


def with_cell(array, value):
    array = array.astype(float)
    array[(3, 2)[: array.ndim]] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": with_cell(X, np.nan)}, "row 3 of `inputs` has NaN in column 2"),
        ({"inputs": with_cell(X, np.inf)}, "infinity"),
        ({"labels": with_cell(Y, np.nan)}, "row 3 has NaN"),
        ({"labels": np.ones(400)}, "one label value"),
        ({"labels": ["low", "high"] * 200}, "must be numbers"),
        ({"inputs": X[:9], "labels": Y[:9]}, "too few rows"),
        ({"inputs": X[:0], "labels": []}, "too few rows"),
        ({"labels": Y[1:]}, "400 rows and `labels` 399"),
        ({"groups": [1, 2]}, "400 rows and `groups` 2"),
        ({"groups": [None] * 400}, "no group"),
        ({"groups": np.zeros(400)}, "one group"),
        ({"inputs": X[:, 0]}, r"\[N, d\] numbers"),
        ({"inputs": np.zeros((400, 8, 8, 3))}, "uint8 images"),
        ({"label": Label("depth", low=0)}, "every depth must be from 0"),
        ({"trunk": "resnet18"}, "resnet18 takes"),
        ({"trunk": "resnet"}, "no trunk 'resnet'"),
        ({"objective": lambda: 0}, "as ordcon_loss does"),
        ({"config": {"batch_size": 8}}, "make_config"),
    ],
)
def test_bad_input_gets_a_clear_error_and_leaves_nothing(changes, message, tmp_path):
    with pytest.raises(InputError, match=message) as refusal:
        fit(**{"inputs": X, "labels": Y, "out": tmp_path / "run"} | changes)
    assert "--" not in str(refusal.value)
    assert not contents(tmp_path)


def test_predict_and_save_refuse_what_would_go_wrong(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for call, message in (
        (functools.partial(model.predict, X[:, :3]), r"shape \[4\]"),
        (functools.partial(model.predict, with_cell(X, np.nan)), "NaN"),
        (functools.partial(model.predict, X, 90), "`coverage` must be"),
        (functools.partial(model.predict_age, X), "not age"),
        (functools.partial(model.save, tmp_path), "already exists"),
    ):
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("writes", [False, True])
def test_the_process_is_left_alone(writes, tmp_path, monkeypatch, capfd, caplog):
    def state():
        numbers = (signal.SIGINT, signal.SIGTERM)
        logs = logging.root.handlers[:], logging.root.level, logging.root.manager.disable
        return logs, [*map(signal.getsignal, numbers)], np.random.get_state()[1].tolist()  # noqa: NPY002

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jax, "clear_caches", None)
    monkeypatch.setattr("ctypes.CDLL", None)
    inputs, before, threads = X.copy(), state(), threading.active_count()
    fit(inputs, Y, config=QUICK, out="run" if writes else None)
    alive = weakref.ref(inputs)
    del inputs
    gc.collect()
    assert alive() is None
    assert (state(), capfd.readouterr()) == (before, ("", ""))
    assert writes or (threading.active_count() <= threads and not list(tmp_path.iterdir()))
    with caplog.at_level(logging.INFO, "ordcon_jax"):
        fit(X, Y, config=QUICK)
    assert "validation" in caplog.text


def test_the_regressor_works_in_a_pipeline_and_in_cross_validation():
    pipeline = make_pipeline(FunctionTransformer(np.negative), OrdConRegressor(QUICK))
    inputs, labels = made_up_table(800)
    assert cross_val_score(pipeline, inputs, labels, cv=2).min() > 0.8


@pytest.mark.parametrize(
    "estimator",
    [
        IFPClassifier(random_state=None),
        OrdConRegressor(
            make_config(pretrain_steps=40, validations=1, adapter_width=16, learning_rate=0.02),
            objective="l1",
        ),
    ],
    ids=["ifp", "ordcon"],
)
@pytest.mark.filterwarnings("ignore:No SVM can be trained")
@pytest.mark.long
def test_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_ifps_extractors_take_keywords():
    crops = np.zeros((1, 32, 32, 3), np.uint8)
    assert len(RegionLBP().fit(X=crops, y=None).transform(X=crops)) == 1
