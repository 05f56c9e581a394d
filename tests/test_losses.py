"""Every loss against its definition, and the properties that all of them share."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from beartype import beartype
from jax.sharding import PartitionSpec as P
from jaxtyping import jaxtyped

from ordcon_jax import losses
from ordcon_jax.losses import rank
from support import assert_trees_close

CLASSES, WIDTH = 5, 6
YEARS = np.array([1.0, 2.0, 7.0, 20.0, 21.0])


@functools.cache
def typed(module, name):
    """The loss, checked against the shapes in its annotations on every call."""
    return jaxtyped(typechecker=beartype)(getattr(module, name))


def with_proxies(name, **fixed):
    return lambda z, y, c, module=losses, **options: typed(module, name)(
        z, y, c, **fixed, **options
    )


def without_proxies(name):
    return lambda z, y, c, module=losses, **options: typed(module, name)(z, y, **options)


def on_logits(name, outputs=CLASSES, **fixed):
    return lambda z, y, c, **options: typed(losses, name)(z @ c[:outputs].T, y, **fixed, **options)


WITH_REFERENCE = {
    "order": with_proxies("order_loss"),
    "order-batch": with_proxies("order_loss", denominator="batch"),
    "gol": with_proxies("geometric_order_loss"),
    "proxy": with_proxies("proxy_loss"),
    "soft-proxy": with_proxies("soft_proxy_loss", label_values=YEARS),
    "ordcon": with_proxies("ordcon_loss", label_values=YEARS),
    "multi-positive": without_proxies("multi_positive_loss"),
    "rank": without_proxies("rank_n_contrast_loss"),
}
CONTRASTIVE = WITH_REFERENCE | {
    "supcon": without_proxies("supcon_loss"),
    "simclr": lambda z, y, c, **options: typed(losses, "simclr_loss")(z, z * z, **options),
}
ALL = CONTRASTIVE | {
    "l1": lambda z, y, c, **options: typed(losses, "l1_loss")(z[:, 0], y, **options),
    "cross-entropy": on_logits("cross_entropy_loss"),
    "mean-variance": on_logits("mean_variance_loss", label_values=YEARS),
    "dldl": on_logits("dldl_loss", label_values=YEARS),
    "distribution": on_logits("label_distribution_loss", label_values=YEARS / 5),
    "or-cnn": on_logits("ordinal_regression_loss", CLASSES - 1),
    "div": without_proxies("divergence"),
    "align": lambda z, y, c, **options: typed(losses, "alignment")(z, z * z, **options),
}
WEIGHTED = [name for name in ALL if name not in ("div", "align")]
BLOCKED = ["order", "gol", "multi-positive", "rank"]


def batch(rows=12, seed=0, dtype=np.float32):
    rng = np.random.default_rng(seed)
    z, c = (rng.normal(size=(count, WIDTH)).astype(dtype) for count in (rows, CLASSES))
    return z, rng.integers(0, CLASSES, rows, dtype=np.int32), c


@functools.cache
def differentiated(name, **fixed):
    """`(z, y, c, where=..., ...) -> (value, (dz, dc))`, compiled."""
    return jax.jit(jax.value_and_grad(functools.partial(ALL[name], **fixed), (0, 2)))


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("module", [losses, losses.reference], ids=["fast", "reference"])
def test_check_values(module, float64):
    z = np.sin(np.arange(18).reshape(6, 3) ** 2)
    c = np.cos(np.arange(12).reshape(4, 3) ** 2)
    y, years = np.array([0, 1, 1, 2, 3, 3]), np.array([10, 11, 15, 40])
    values = [
        module.order_loss(z, y, c, temperature=0.5),
        module.soft_proxy_loss(z, y, c, label_values=years, temperature=0.5),
        module.proxy_loss(z, y, c, temperature=0.5),
        module.multi_positive_loss(z, y, temperature=0.5),
        module.rank_n_contrast_loss(z, y),
        module.ordcon_loss(z, y, c, label_values=years, temperature=0.5),
    ]
    expected = [1.3858398918, 1.0567996117, 1.5212489005, 2.0641347310, 1.1213730465]
    np.testing.assert_allclose(values, [*expected, expected[0] + 0.8 * expected[1]], atol=1e-9)


@pytest.mark.parametrize("name", WITH_REFERENCE)
def test_values_and_gradients_equal_the_direct_form(name, float64):
    for seed in range(4):
        z, y, c = batch(seed=seed, dtype=np.float64)
        z[1] = z[0] if seed == 3 else z[1]
        direct = differentiated(name, module=losses.reference)(z, y, c)
        assert_trees_close(differentiated(name)(z, y, c), direct, atol=1e-10)


@pytest.mark.parametrize("name", BLOCKED)
def test_blocks_change_nothing(name):
    arrays = batch()
    assert_trees_close(
        differentiated(name, block_size=5)(*arrays), differentiated(name)(*arrays), atol=1e-5
    )


def test_automatic_blocks_and_tiles_of_the_whole_gram_matrix_change_nothing():
    arrays = batch(rows=1043)
    whole = differentiated("order", block_size=1043)(*arrays)
    assert_trees_close(differentiated("order")(*arrays), whole, atol=1e-5)


def test_pooling_equal_labels_changes_nothing(float64, monkeypatch):
    """With few labels, too many for the pools, features too far apart for them, and padding."""
    monkeypatch.setattr(rank, "_FEWEST_ROWS_TO_POOL", 1)
    monkeypatch.setattr(rank, "_MOST_POOLS", 6)
    pooled = jax.jit(jax.value_and_grad(losses.rank_n_contrast_loss))
    direct = jax.jit(jax.value_and_grad(losses.reference.rank_n_contrast_loss))
    rng, real = np.random.default_rng(0), np.arange(23) < 19
    for distinct, scale in ((1, 1), (3, 1), (5, 12), (6, 1), (7, 1), (19, 1), (4, 900)):
        z, y = scale * rng.normal(size=(23, 3)), 1.0 + rng.permutation(23) % distinct
        z[3], y[:distinct] = z[2], 1 + np.arange(distinct)
        value, of_z = direct(z[real], y[real])
        expected = value, np.pad(of_z, ((0, 4), (0, 0)))
        assert_trees_close(pooled(z, y, where=real), expected, atol=1e-9)


@pytest.mark.parametrize("name", ALL)
def test_row_order_and_padding_change_nothing(name):
    z, y, c = batch()
    value, (of_z, of_c) = differentiated(name)(z, y, c)
    filler = np.nan if name in WITH_REFERENCE else 1e3  # the others are wrapped in arithmetic here
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(16)
        padded = np.concatenate([z, np.full((4, WIDTH), filler, z.dtype)])[order]
        labels = np.concatenate([y, [-7, 99, 0, 2]]).astype(np.int32)[order]
        result = differentiated(name)(padded, labels, c, where=order < 12)
        assert_trees_close(
            result, (value, (np.pad(of_z, ((0, 4), (0, 0)))[order], of_c)), atol=2e-5
        )


@pytest.mark.parametrize("name", [*WITH_REFERENCE, "div"])
def test_rotation_changes_nothing(name):
    for seed in range(3):
        z, y, c = batch(seed=seed)
        turn = np.float32(np.linalg.qr(np.random.default_rng(seed).normal(size=(WIDTH, WIDTH)))[0])
        turned = differentiated(name)(z @ turn, y, c @ turn)[0]
        assert turned == pytest.approx(float(differentiated(name)(z, y, c)[0]), abs=1e-4)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1000), (0.25, -300)])
def test_the_order_loss_ignores_scale_and_translation(scale, shift):
    z, y, c = batch()
    moved = differentiated("order")(scale * z + shift, y, c / scale - shift)[0]
    assert moved == pytest.approx(float(differentiated("order")(z, y, c)[0]), abs=1e-3)


def test_rank_n_contrast_keeps_its_accuracy_far_from_the_origin():
    z, y, c = batch()
    assert_trees_close(
        differentiated("rank")(z + 1000, y, c), differentiated("rank")(z, y, c), atol=1e-4
    )


@pytest.mark.parametrize("name", ALL)
def test_degenerate_batches_stay_finite(name):
    z, y, c = batch(16)
    everyone = np.ones(16, bool)
    cold = {"temperature": 0.01} if name in CONTRASTIVE else {}
    cases = {
        "duplicate rows": (np.tile(z[:2], (8, 1)), y, c, everyone),
        "zero vectors": (0 * z, y, 0 * c, everyone),
        "a single age": (z, 0 * y, c, everyone),
        "a single real row": (z, y, c, np.arange(16) == 3),
        "no positives": (z, np.arange(16, dtype=np.int32) % CLASSES, c, np.arange(16) < CLASSES),
        "all masked": (z, y, c, ~everyone),
    }
    for case, (*arrays, where) in cases.items():
        result = differentiated(name)(*arrays, where=where, **cold)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result)), case
    assert result[0] == 0


def test_a_single_row_and_a_single_proxy():
    z, y, c = batch(1)
    for name in ("order", "multi-positive", "rank"):
        value, (of_z, _) = differentiated(name)(z, 0 * y, c[:1])
        assert value == 0
        assert not of_z.any()


@pytest.mark.parametrize("name", ALL)
def test_devices_give_the_loss_and_gradient_of_the_whole_batch(name):
    z, y, c = batch(16)
    where = np.arange(16) > 4  # one device holds only padding
    options = {"block_size": 3} if name in BLOCKED else {}

    def weights(z):
        return {"weights": jax.lax.stop_gradient(abs(z[:, 0]))} if name in WEIGHTED else {}

    def local(z, y, c, where):
        return ALL[name](z, y, c, where=where, axis_name="batch", **weights(z), **options)

    expected = differentiated(name)(z, y, c, where=where, **weights(z))

    def on_device(z, y, c, where):
        value, (of_z, of_c) = jax.value_and_grad(local, (0, 2))(z, y, c, where)
        return value, of_z / 4, jax.lax.pmean(of_c, "batch")

    shards = (z.reshape(4, 4, -1), y.reshape(4, 4), c, where.reshape(4, 4))
    value, of_z, of_c = jax.device_get(
        jax.pmap(on_device, "batch", in_axes=(0, 0, None, 0))(*shards)
    )
    assert_trees_close((value[2], (of_z.reshape(z.shape), of_c[2])), expected, atol=2e-5)

    mesh, rows = jax.sharding.Mesh(jax.devices(), ("batch",)), P("batch")
    sharded = jax.shard_map(local, mesh=mesh, in_specs=(rows, rows, P(), rows), out_specs=P())
    assert_trees_close(
        jax.jit(jax.value_and_grad(sharded, (0, 2)))(z, y, c, where), expected, atol=2e-5
    )


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_give_the_weighted_mean_of_the_rows_own_terms(name):
    (z, y, c), everyone = batch(16), np.ones(16, bool)
    terms = (y[:, None] != y).sum(-1) if name == "gol" else np.ones(16)
    terms = (y[:, None] == y).sum(-1) > 1 if name in ("multi-positive", "supcon") else terms

    def loss(weights):
        return float(differentiated(name)(z, y, c, where=everyone, weights=jnp.float32(weights))[0])

    own, weights = np.array([loss(row) for row in np.eye(16)]), np.abs(z[:, 1]) / 100
    assert np.ptp(own) > 0.1
    assert loss(weights) == pytest.approx(np.average(own, weights=weights * terms), abs=1e-4)
    plain = differentiated(name)(z, y, c, where=everyone)[0]
    assert plain == pytest.approx(np.average(own, weights=terms), abs=1e-4)
    assert np.isnan(loss(-weights))


def test_a_learned_temperature_gets_its_gradient_in_blocks_on_many_devices():
    z, y, c = batch(16)

    def loss(z, y, temperature, **options):
        return losses.order_loss(z, y, c, temperature=temperature, **options)

    mesh, rows = jax.sharding.Mesh(jax.devices(), ("batch",)), P("batch")
    local = functools.partial(loss, axis_name="batch", block_size=2)
    sharded = jax.shard_map(local, mesh=mesh, in_specs=(rows, rows, P()), out_specs=P())
    expected = jax.grad(loss, 2)(z, y, 0.4)
    assert jax.jit(jax.grad(sharded, 2))(z, y, 0.4) == pytest.approx(float(expected), rel=1e-4)


@pytest.mark.parametrize("name", ALL)
def test_vmap_and_bfloat16(name):
    batches = [batch(seed=seed) for seed in (0, 1)]
    z, y, c = map(np.stack, zip(*batches, strict=True))
    loss = functools.partial(ALL[name], block_size=5) if name in BLOCKED else ALL[name]
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(loss)))(
        jnp.bfloat16(z), y, jnp.bfloat16(c)
    )
    assert (values.dtype, gradients.dtype) == (jnp.float32, jnp.bfloat16)
    np.testing.assert_allclose(
        values, [differentiated(name)(*one)[0] for one in batches], rtol=0.02, atol=0.02
    )


@pytest.mark.parametrize("name", ["order", "gol", "proxy", "soft-proxy", "dldl", "or-cnn"])
@pytest.mark.parametrize("label", [-1, CLASSES])
def test_a_label_outside_the_proxies_never_gives_a_number(name, label):
    z, y, c = batch()
    y[3] = label
    with pytest.raises(ValueError, match=f"from 0 to 4; row 3 has {label}"):
        ALL[name](z, y, c)
    value, (of_z, _) = differentiated(name)(z, y, c)
    assert np.isnan(value)
    assert np.isnan(of_z).any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda z, y, c: losses.order_loss(z, y + 0.0, c), TypeError, "must be integers"),
        (lambda z, y, c: losses.multi_positive_loss(z, y + 0.5), TypeError, "must be integers"),
        (lambda z, y, c: losses.multi_positive_loss(z, np.int64(y) << 32), ValueError, "32 bits"),
        (lambda z, y, c: losses.order_loss(z, y[:, None], c), ValueError, r"shape \(12,\)"),
        (lambda z, y, c: losses.order_loss(z[0], y, c), ValueError, "must be a matrix"),
        (lambda z, y, c: losses.proxy_loss(z, y, c[:, :2]), ValueError, "must match"),
        (lambda z, y, c: losses.proxy_loss(z, y, c, where=y), TypeError, "boolean"),
        (lambda z, y, c: losses.proxy_loss(z, y, c, temperature=0), ValueError, "positive"),
        (lambda z, y, c: losses.ordcon_loss(z, y, c, label_values=-YEARS), ValueError, "ascending"),
        (lambda z, y, c: losses.rank_n_contrast_loss(z, y * np.nan), ValueError, "finite"),
        (lambda z, y, c: losses.proxy_loss(z, y, c, weights=-1.0 * y), ValueError, "0 or more"),
        (lambda z, y, c: losses.l1_loss(z[:, :1], y), ValueError, r"shape \(N,\)"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(*batch())


@pytest.mark.parametrize("kind", ["fractions with ties", "unsigned"])
def test_rank_n_contrast_takes_any_ordered_numbers(kind):
    z, y, _ = batch(20)
    labels = (
        np.uint8(y * 50)
        if kind == "unsigned"
        else np.float32(y * 0.1 + (np.arange(20) > 14) * z[:, 0])
    )
    expected = losses.reference.rank_n_contrast_loss(z, labels)
    assert losses.rank_n_contrast_loss(z, labels) == pytest.approx(float(expected), abs=1e-5)


@pytest.mark.parametrize(("rows", "megabytes"), [(4096, 400), (32768, 3000)])
def test_temporaries_at_the_papers_width(rows, megabytes):
    shapes = [((rows, 2048), jnp.float32), ((rows,), jnp.int32), ((101, 2048), jnp.float32)]
    step = jax.jit(jax.value_and_grad(losses.ordcon_loss, (0, 2)))
    compiled = step.lower(*(jax.ShapeDtypeStruct(*shape) for shape in shapes)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes <= megabytes * 10**6


def test_pooled_labels_on_many_devices_give_the_whole_batchs_loss():
    z, y, _ = batch(rows=520)
    spread = functools.partial(losses.rank_n_contrast_loss, axis_name="devices")
    mesh = jax.sharding.Mesh(jax.devices(), ("devices",))
    ways = (
        jax.shard_map(spread, mesh=mesh, in_specs=P("devices"), out_specs=P()),
        lambda z, y: jax.vmap(spread, axis_name="devices")(z.reshape(4, 130, -1), y.reshape(4, -1))[
            0
        ],
    )
    expected = jax.jit(jax.value_and_grad(losses.rank_n_contrast_loss))(z, y)
    for way in ways:
        assert_trees_close(jax.jit(jax.value_and_grad(way))(z, y), expected, atol=1e-5)
