"""Users' own trunks, objectives and labels, from outside the package."""

import functools
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import ordcon_jax
from ordcon_jax import FlaxTrunk, Head, InputError, Label, Objective, fit, losses, make_config
from support import assert_trees_close, made_up_table, write_table

X, Y = made_up_table(300)
NEW_X, NEW_Y = made_up_table(300, seed=1)
BRIEF = {"validations": 1, "learning_rate": 0.01, "finetune_steps": 0, "batch_size": 50}


class Toy(nn.Module):
    activation: object = nn.gelu

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.8)(nn.Dense(32)(x))
        calls = self.variable("counts", "calls", lambda: jnp.zeros((), jnp.int32))
        if train:
            calls.value += 1
        return nn.Dropout(0.1, deterministic=not train)(self.activation(x))


def squared_error(outputs):
    errors = jnp.square(outputs.scores[:, 0] - outputs.targets / 15)
    return losses.l1_loss(errors, jnp.zeros_like(errors), **outputs.scope)


def test_a_registered_trunk_objective_and_label_train_save_reload_and_export(cli, tmp_path):
    head = Head("fifteens", lambda _: nn.Dense(1), lambda scores, _: 15 * scores[:, 0])
    ordcon_jax.register(FlaxTrunk("toy", Toy(), defaults=BRIEF | {"pretrain_steps": 150}))
    ordcon_jax.register(Objective("squared", squared_error, head, defaults={"readout": "head"}))
    ordcon_jax.register(Label("rent", "euros", low=0, curve="log", tolerance=10))
    rents, new_rents = 100 * np.exp(Y), 100 * np.exp(NEW_Y)
    table = write_table(tmp_path / "own.csv", "a,b,c,d,rent", np.column_stack([X, rents]))
    options = ("--label", "rent", "--backbone", "toy", "--objective", "squared")
    text = cli.text("train", "--data", table, *options, "--out", tmp_path / "run")
    assert "euros" in text
    assert "CS@10" in text

    ordcon_jax.load(tmp_path / "run").save(tmp_path / "bundle")
    model = ordcon_jax.load(tmp_path / "bundle")
    answer = model.predict(NEW_X)
    assert np.median(np.abs(np.log(answer.value / new_rents))) < 0.35
    assert (answer.low > 0).all()
    assert model.variables["counts"]["trunk"]["module"]["calls"] == 150
    assert model.variables["batch_stats"]["trunk"]["module"]["BatchNorm_0"]["mean"].any()

    for format in ("onnx", "stablehlo"):
        cli.json("export", tmp_path / "bundle", "--format", format, "--out", tmp_path / format)
    rows, names = NEW_X.astype(np.float32), ["value", "low", "high"]
    by_onnx = onnxruntime.InferenceSession(tmp_path / "onnx").run(names, {"inputs": rows})
    by_jax = jax.export.deserialize(bytearray((tmp_path / "stablehlo").read_bytes())).call(rows)
    np.testing.assert_allclose([by_onnx, [by_jax[name] for name in names]], [answer] * 2, rtol=1e-3)


def test_a_bare_module_must_be_given_again_and_be_the_same(tmp_path):
    config = make_config(pretrain_steps=30, **BRIEF)
    model = fit(X, Y, config=config, trunk=Toy(), objective="l1", out=tmp_path)
    np.testing.assert_array_equal(ordcon_jax.load(tmp_path, Toy()).predict(X), model.predict(X))
    for trunk, message in ((None, "your own Toy"), (Toy(nn.tanh), "same"), (nn.Dense(3), "same")):
        with pytest.raises(InputError, match=message):
            ordcon_jax.load(tmp_path, trunk)
    with pytest.raises(InputError, match="the trunk differs"):
        fit(X, Y, config=config, trunk=Toy(nn.tanh), objective="l1", out=tmp_path)


def test_a_loss_that_knows_no_devices_or_padding_sees_the_whole_batch():
    def plain(features, labels, proxies):
        return losses.proxy_loss(features, labels, proxies)

    config = make_config(pretrain_steps=5, adapter_width=8, **BRIEF)
    first, *others = (
        fit(X, Y, config=config, objective=objective).variables
        for objective in ("hard-proxy", plain, functools.partial(losses.proxy_loss))
    )
    for other in others:
        assert_trees_close(other, first, atol=1e-4)


def test_a_bound_module_starts_from_its_variables_and_can_stay_frozen():
    variables = jax.device_get(nn.Dense(8).init(jax.random.key(5), X))
    config = make_config(pretrain_steps=5, frozen_layers=1, **BRIEF)
    model = fit(X, Y, config=config, trunk=nn.Dense(8).bind(variables), objective="l1")
    assert_trees_close(model.variables["params"]["trunk"]["module"], variables["params"], rtol=1e-5)


@pytest.mark.parametrize(
    ("trunk", "message"),
    [
        (nn.Dropout(0.5, deterministic=False), "train argument"),
        (nn.Sequential([nn.BatchNorm(use_running_average=False)]), "train argument"),
        (nn.DenseGeneral((2, 3)), r"\[N, d\]"),
        (Toy, "instance"),
    ],
)
def test_a_trunk_that_could_not_answer_is_refused_before_training(trunk, message):
    trunk = nn.Sequential([trunk]) if isinstance(trunk, nn.Dropout) else trunk
    with pytest.raises(InputError, match=message):
        fit(X, Y, trunk=trunk)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(InputError, match="built-in"):
        ordcon_jax.register(Label("age"))


class Vision(nn.Module):
    @nn.compact
    def __call__(self, images):
        x = nn.GroupNorm(2)(nn.Conv(4, (3, 3), 2)(images))
        x = nn.avg_pool(nn.swish(x), (3, 3), padding="SAME")[:, 1:, ::2]
        x = nn.Conv(4, (3, 3), feature_group_count=4)(jnp.pad(x, ((0, 0), (1, 0), (0, 2), (0, 0))))
        x = x.reshape(x.shape[0], -1, 4)
        token = self.param("token", nn.initializers.ones, (1, 1, 4))
        x = jnp.concatenate([jnp.broadcast_to(token, (x.shape[0], 1, 4)), x], 1)
        x = nn.gelu(nn.LayerNorm()(x + nn.MultiHeadAttention(2)(x)), approximate=False)
        first, second = jnp.split(x, 2, -1)
        return jnp.stack([first[:, 0], nn.elu(second).max(1), nn.softplus(first).mean(1)]).sum(0)


class Tokens(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        return nn.leaky_relu(nn.Embed(5, 4)(tokens)).mean(1)


@pytest.mark.parametrize(
    ("trunk", "shape", "dtype"), [(Vision(), (40, 8, 10, 1), np.uint8), (Tokens(), (40, 6), int)]
)
def test_usual_layers_export_to_onnx(trunk, shape, dtype, tmp_path):
    inputs = np.random.default_rng(0).integers(0, 256 if dtype is np.uint8 else 5, shape, dtype)
    config = make_config(pretrain_steps=0, **BRIEF | {"readout": "head"})
    model = fit(inputs, Y[:40], config=config, trunk=trunk, objective="order")
    model.export(tmp_path / "own.onnx", "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "own.onnx")
    fed = {session.get_inputs()[0].name: inputs.astype(model.intake.dtype)}
    np.testing.assert_allclose(
        session.run(["value"], fed)[0], model.predict(inputs).value, atol=1e-3
    )


def test_a_layer_without_an_onnx_form_is_named(tmp_path):
    config = make_config(pretrain_steps=0, **BRIEF | {"readout": "head"})
    model = fit(X, Y, config=config, trunk=nn.Sequential([jnp.sort]), objective="order")
    with pytest.raises(InputError, match=r"no ONNX form of sort.*stablehlo"):
        model.export(tmp_path / "own.onnx", "onnx")
    assert not list(Path(tmp_path).iterdir())
