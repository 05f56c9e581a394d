import json
import os

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from age_datasets import InputError
from ordcon_jax.training.augmentation import augment
from ordcon_jax.training.config import Augmentation
from ordcon_jax.trunks import TRUNKS
from ordcon_jax.trunks.layers import convolution, pooling
from ordcon_jax.trunks.layers.normalisation import BatchNorm
from ordcon_jax.trunks.pixels import IMAGENET_MEAN, IMAGENET_STD, resampling_matrix
from ordcon_jax.trunks.resnet import ResNet
from support import assert_trees_close

RNG = np.random.default_rng(0)


def value_and_gradients(function, *arrays):
    def probed(*arrays):
        output = function(*arrays)
        return (output * jnp.sin(jnp.arange(output.size)).reshape(output.shape)).sum()

    return jax.jit(jax.value_and_grad(probed, range(len(arrays))))(*arrays)


@pytest.mark.parametrize(
    ("side", "size", "stride"),
    [
        (2, 3, 1),
        (2, 3, 2),
        (3, 3, 1),
        (8, 3, 1),
        (18, 3, 1),
        (7, 3, 2),
        (8, 3, 2),
        (19, 3, 2),
        (20, 7, 2),
        (6, 1, 1),
        (7, 1, 2),
    ],
)
def test_the_cpu_convolution_has_xlas_gradients(side, size, stride):
    x, kernel = (
        np.float32(RNG.normal(size=(2, side, side + 1, 3))),
        np.float32(RNG.normal(size=(size, size, 3, 5))),
    )
    ours, stock = (
        value_and_gradients(
            lambda x, kernel, function=function: function(x, kernel, stride), x, kernel
        )
        for function in (convolution.convolve, convolution.xla_convolve)
    )
    assert_trees_close(ours, stock, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("side", "size", "stride"), [(7, 3, 1), (2, 3, 1), (7, 3, 2), (6, 1, 1), (6, 1, 2)]
)
def test_the_convolution_in_bfloat16_is_exact_on_small_whole_numbers(side, size, stride):
    def whole(*shape):
        return np.float32(RNG.integers(-3, 4, shape))

    def everything(convolve):
        y, pull = jax.vjp(convolve, x, kernel)
        return y, pull(jnp.sign(y))

    x, kernel = whole(2, side, side + 1, 16), whole(size, size, 16, 24)
    ours = jax.jit(everything, static_argnums=0)(
        lambda x, kernel: convolution.convolve(x, kernel, stride, jnp.bfloat16)
    )
    assert_trees_close(
        ours, everything(lambda x, k: convolution.xla_convolve(x, k, stride)), atol=0
    )


def test_the_cpu_pool_has_xlas_gradient_even_with_ties():
    x = np.float32(RNG.integers(-3, 1, (2, 8, 6, 3)))
    ours, stock = (
        value_and_gradients(pool, x) for pool in (pooling.max_pool, pooling.xla_max_pool)
    )
    assert_trees_close(ours, stock, atol=1e-5)


def test_accelerators_get_no_cpu_trick(monkeypatch):
    def program():
        def layer(x):
            return pooling.max_pool(convolution.convolve(x, jnp.ones((3, 3, 2, 2)), 1))

        return str(jax.make_jaxpr(layer)(jnp.ones((1, 8, 8, 2))))

    assert "custom_vjp" in program()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert "custom_vjp" not in program()


def test_batch_norm_on_unevenly_padded_devices_equals_flaxs_on_the_real_rows():
    x, real = np.float32(RNG.normal(3, 2, (8, 2, 2, 3))), np.arange(8) < 5
    flax_norm = nn.BatchNorm(use_running_average=False, momentum=0.9)
    variables = flax_norm.init(jax.random.key(0), x)
    expected, statistics = flax_norm.apply(variables, x[real], mutable=["batch_stats"])

    def on_device(x, real):
        return BatchNorm("devices").apply(variables, x, real, mutable=["batch_stats"])

    outputs, ours = jax.device_get(
        jax.pmap(on_device, "devices")(x.reshape(4, 2, 2, 2, 3), real.reshape(4, 2))
    )
    np.testing.assert_allclose(outputs.reshape(x.shape)[real], expected, atol=1e-5)
    assert_trees_close(jax.tree.map(lambda leaf: leaf[3], ours), statistics, atol=1e-5)


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50"])
def test_imported_weights_reproduce_timms_outputs(backbone, stored):
    """The expected numbers come from timm itself, by benchmarks/timm_outputs.py."""
    trunk = TRUNKS[backbone]
    try:
        variables = trunk.start({}, "imagenet", None)
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    standard = np.float32(np.sin(np.arange(64 * 64 * 3) ** 1.1)).reshape(1, 64, 64, 3)
    image = standard * IMAGENET_STD + IMAGENET_MEAN
    features = np.asarray(jax.jit(ResNet(trunk.layout).apply)(variables, image))
    expected = json.loads((stored / "timm_outputs.json").read_text())[backbone]
    assert np.ptp(expected) > 0.1
    np.testing.assert_allclose(features.reshape(32, -1).sum(-1), expected, rtol=1e-4, atol=1e-4)


def test_resampling_keeps_mirrors_and_shrinks():
    np.testing.assert_allclose(resampling_matrix(6, 6), np.eye(6), atol=1e-6)
    np.testing.assert_allclose(resampling_matrix(6, 6, span=-1.0), np.eye(6)[::-1], atol=1e-6)
    ramp = np.asarray(resampling_matrix(16, 8)) @ np.arange(16)
    np.testing.assert_allclose(ramp[1:-1], np.arange(2.5, 14, 2), atol=1e-5)


def test_augmentation_varies_and_without_jitter_only_flips():
    crop, keys = (
        RNG.integers(0, 256, (16, 16, 3), np.uint8),
        jax.random.split(jax.random.key(0), 12),
    )

    def views(**settings):
        config = Augmentation(**settings)
        return np.asarray(jax.jit(jax.vmap(lambda key: augment(key, crop, (16, 16), config)))(keys))

    varied = views()
    assert len(np.unique(varied.mean((1, 2, 3)))) == 12
    assert 0 <= varied.min() < varied.max() <= 1
    plain = views(crop_jitter=0, colour_jitter=0, grey_probability=0) * 255
    same, flipped = (np.abs(plain - image).max((1, 2, 3)) < 0.01 for image in (crop, crop[:, ::-1]))
    assert (same ^ flipped).all()
    assert 0 < same.sum() < 12
