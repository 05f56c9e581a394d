"""The baselines, measures and helpers, against independent formulas."""

import itertools

import jax
import numpy as np
import optax
import pytest
from scipy import special, stats

from ordcon_jax import losses

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(size=(7, 4)).astype(np.float32)
LABELS = np.array([0, 3, 1, 1, 2, 3, 0])
YEARS = np.array([2.0, 3.0, 6.0, 10.0])
PROBABILITIES = special.softmax(LOGITS, -1)


def test_mean_variance():
    mean = PROBABILITIES @ YEARS
    variance = PROBABILITIES @ YEARS**2 - mean**2
    entropy = -np.log(PROBABILITIES[range(7), LABELS])
    expected = np.mean(entropy + 0.1 * (mean - YEARS[LABELS]) ** 2 + 0.05 * variance)
    assert losses.mean_variance_loss(LOGITS, LABELS, label_values=YEARS) == pytest.approx(
        expected, 1e-5
    )
    assert losses.cross_entropy_loss(LOGITS, LABELS) == pytest.approx(entropy.mean(), 1e-5)


def test_dldl():
    targets = stats.norm.pdf(YEARS, YEARS[LABELS, None], 2)
    expected = stats.entropy(targets, PROBABILITIES, axis=1) + abs(
        PROBABILITIES @ YEARS - YEARS[LABELS]
    )
    assert losses.dldl_loss(LOGITS, LABELS, label_values=YEARS) == pytest.approx(
        expected.mean(), 1e-5
    )


def test_ordinal_regression():
    above = np.float32(LABELS[:, None] > np.arange(4))
    expected = optax.sigmoid_binary_cross_entropy(LOGITS, above).sum(-1).mean()
    assert losses.ordinal_regression_loss(LOGITS, LABELS) == pytest.approx(float(expected), 1e-5)


def test_simclr_equals_optax():
    other = LOGITS[::-1] + LOGITS**2
    with jax.numpy_rank_promotion("allow"):
        expected = optax.losses.ntxent(
            np.concatenate([LOGITS, other]), np.tile(np.arange(7), 2), 0.1
        )
    assert losses.simclr_loss(LOGITS, other) == pytest.approx(float(expected), 1e-4)


def test_divergence_is_the_mean_cosine_of_progressive_pairs():
    def direction(vector):
        return vector / np.linalg.norm(vector)

    overall = direction(LOGITS[LABELS == 3].mean(0) - LOGITS[LABELS == 0].mean(0))
    pairs = [(i, j) for i, j in itertools.permutations(range(7), 2) if LABELS[i] < LABELS[j]]
    expected = np.mean([direction(LOGITS[j] - LOGITS[i]) @ overall for i, j in pairs])
    assert losses.divergence(LOGITS, YEARS[LABELS]) == pytest.approx(float(expected), abs=1e-5)


def test_reversal_passes_values_and_scales_gradients():
    def total(x, strength):
        return (losses.gradient_reversal(x, strength) ** 2).sum()

    strengths = np.float32([-1, 0, 0.25])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(total), (None, 0)))(LOGITS, strengths)
    np.testing.assert_allclose(values, (LOGITS**2).sum(), 1e-6)
    np.testing.assert_allclose(gradients, -strengths[:, None, None] * 2 * LOGITS, 1e-6)


def test_the_schedule_is_equation_26():
    for t in (0.0, 0.1, 0.7):
        expected = 2 / (1 + np.exp(-10 * t)) - 1
        assert losses.reversal_schedule(0.5 + t / 2) == pytest.approx(float(expected), abs=1e-6)
    assert losses.reversal_schedule(0.49) == -1


def test_index_labels():
    indices, values = losses.index_labels([7.5, -1, 7.5, 30])
    assert (indices.tolist(), values.tolist()) == ([1, 0, 1, 2], [-1, 7.5, 30])
    assert losses.index_labels([0.29, 0.3, 0.31], width=0.1)[0].tolist() == [0, 1, 1]
    indices, values = losses.index_labels(RNG.exponential(size=400), bins=8)
    assert np.bincount(indices).tolist() == [50] * 8
    assert (np.diff(values) > 0).all()
    with pytest.raises(ValueError, match="finite"):
        losses.index_labels([1, np.nan])
