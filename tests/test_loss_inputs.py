"""The losses on users' meshes, and on labels of any size and type."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from ordcon_jax import losses
from support import assert_trees_close
from test_losses import ALL, batch, differentiated

Z, Y, C = batch()


@pytest.mark.parametrize("name", [name for name in ALL if name not in ("order-batch", "supcon")])
@pytest.mark.parametrize("shape", [(4,), (2, 2)], ids=["rows", "rows-and-columns"])
def test_a_sharded_batch_under_plain_jit(name, shape):
    axes = ("data", "model")[: len(shape)]
    mesh = jax.make_mesh(shape, axes)
    # A product over a sharded width needs the caller's own choice, which these tests do not make.
    by_logits = name in ("cross-entropy", "mean-variance", "dldl", "or-cnn", "l1")
    specs = (P(*axes[: 1 if by_logits else 2]), P("data"), P())
    placed = [
        jax.device_put(a, NamedSharding(mesh, s)) for a, s in zip((Z, Y, C), specs, strict=True)
    ]
    with jax.set_mesh(mesh) if len(shape) == 2 else contextlib.nullcontext():
        actual = jax.jit(jax.value_and_grad(ALL[name], (0, 2)))(*placed)
    assert_trees_close(actual, differentiated(name)(Z, Y, C), atol=1e-5)


LARGE = {
    "nanoseconds": 1_700_000_000 * 10**9 + np.int64(Y) * 10**9,
    "around-2^31": 2**31 - 2 + np.int64(Y),
    "uint32": np.uint32(2**31 - 2) + np.uint32(Y),
    "uint64": np.uint64(2**63 - 2) + np.uint64(Y),
    "whole-range": np.int32((np.int64(Y) - 2) * 10**9),
    "seconds": 1.7e9 + Y / 4,
    "dates": np.datetime64("2020-01-01T00:00:00.000") + np.int64(Y) * np.timedelta64(1, "ms"),
}


@pytest.mark.parametrize("labels", LARGE)
@pytest.mark.parametrize("loss", [losses.rank_n_contrast_loss, losses.divergence])
def test_large_labels_count_by_their_gaps(loss, labels):
    assert loss(Z, LARGE[labels]) == pytest.approx(float(loss(Z, Y)), abs=1e-5)


@pytest.mark.parametrize(
    "labels", [name for name in LARGE if name not in ("dates", "nanoseconds", "uint64")]
)
def test_large_traced_labels_give_the_right_loss_or_nan(labels):
    loss = jax.jit(losses.rank_n_contrast_loss)(Z, LARGE[labels])
    assert (
        loss == pytest.approx(losses.rank_n_contrast_loss(Z, Y))
        if labels == "uint32"
        else np.isnan(loss)
    )


def test_labels_that_32_bits_cannot_tell_apart_are_refused():
    with pytest.raises(ValueError, match="subtract a fixed origin"):
        losses.rank_n_contrast_loss(Z, jnp.asarray(1.7e9 + Y))
    with pytest.raises(ValueError, match="32 bits"):
        losses.rank_n_contrast_loss(Z, np.append(np.arange(11), 10**18))


def test_large_targets_and_label_values_keep_their_digits():
    assert losses.l1_loss(np.full(12, 2.0**32), 2**32 + np.int64(Y)) == pytest.approx(Y.mean())
    assert losses.l1_loss(1.7e9 + Y + 0.25, 1.7e9 + Y) == pytest.approx(0.25)
    values = np.array([0, 1, 5, 6, 20])
    near, far = (
        losses.soft_proxy_loss(Z, Y, C, label_values=values + origin) for origin in (0, 1.7e9)
    )
    assert far == pytest.approx(near)
    assert len(set(losses.index_labels(2**60 + np.arange(3))[1])) == 3


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_narrow_labels_index_many_classes(dtype):
    proxies = np.float32(np.random.default_rng(0).normal(size=(300, Z.shape[1])))
    for loss in (
        lambda y: losses.ordcon_loss(Z, y, proxies),
        lambda y: losses.dldl_loss(Z @ proxies.T, y),
        lambda y: losses.cross_entropy_loss(Z @ proxies.T, y),
    ):
        assert loss(Y.astype(dtype)) == pytest.approx(loss(Y))


def test_text_labels_get_advice_that_works():
    names = np.array(["ann", "bo"])[Y % 2]
    for call in (losses.multi_positive_loss, losses.rank_n_contrast_loss):
        with pytest.raises(TypeError, match=r"numpy\.unique"):
            call(Z, names)
    with pytest.raises(ValueError, match="numbers in their order"):
        losses.index_labels(["low", "high"])


@pytest.mark.parametrize(
    ("labels", "bins", "sizes"),
    [
        ([0] * 40 + [1] * 60, 2, [40, 60]),
        ([0] * 90 + [*range(1, 11)], 3, [90, 5, 5]),
        ([*range(4)] + [4] * 96, 3, [3, 1, 96]),
        ([1, 1, 2], 9, [2, 1]),
    ],
)
def test_bins_survive_ties(labels, bins, sizes):
    assert np.bincount(losses.index_labels(labels, bins=bins)[0]).tolist() == sizes


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("width", [0.1, np.float32(0.1)])
def test_a_label_on_an_edge_is_in_the_group_that_it_starts(dtype, width):
    tenths = (np.arange(-20, 21) / 10).astype(dtype)
    assert losses.index_labels(tenths, width=width)[0].tolist() == [*range(41)]
    assert losses.index_labels(np.float32([9_999_999, 10_000_000]), width=10)[0].tolist() == [0, 1]
