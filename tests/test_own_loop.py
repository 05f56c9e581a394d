"""What users of the bare losses need around them: an index, first proxies and readouts."""

import inspect

import jax
import numpy as np
import pytest
from beartype import beartype
from jaxtyping import jaxtyped
from scipy import stats

import ordcon_jax
from ordcon_jax import losses

VALUES = np.array([1.0, 2.0, 7.0, 20.0, 21.0])
LOGITS = np.float32(np.random.default_rng(0).normal(0, 2, (50, 5)))
typed = jaxtyped(typechecker=beartype)


@pytest.mark.parametrize(
    ("grouping", "new", "expected"),
    [
        ({}, [31, 4, 20, -9, 99], [2, 0, 1, 0, 3]),
        ({"bins": 2}, [31, 4, 23, 25], [1, 0, 0, 1]),
        ({"width": 10}, [39.9, 9.9, 10, 41, 59], [2, 0, 1, 2, 3]),
    ],
)
def test_an_index_numbers_new_labels_as_it_did_the_old(grouping, new, expected):
    assert losses.LabelIndex.fit([4, 31, 17, 60], **grouping)(new).tolist() == expected


def test_an_index_takes_dates_in_any_unit():
    index = losses.LabelIndex.fit(np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"))
    assert index(np.array(["2020-12", "2020-02"], "datetime64[M]")).tolist() == [1, 0]


def test_readouts_equal_their_definitions():
    mass = np.asarray(jax.nn.softmax(LOGITS))
    np.testing.assert_allclose(
        typed(losses.expected_label)(LOGITS, VALUES), mass @ VALUES, rtol=1e-5
    )
    grades = typed(losses.median_label)(LOGITS, VALUES, interpolate=False)
    risks = mass @ np.abs(VALUES[:, None] - VALUES)
    np.testing.assert_array_equal(grades, VALUES[risks.argmin(-1)])
    places = [np.interp(0.5, [0, *row.cumsum()], np.arange(6) - 0.5) for row in mass]
    between = np.interp(places, np.arange(5), VALUES)
    np.testing.assert_allclose(typed(losses.median_label)(LOGITS, VALUES), between, rtol=1e-4)
    assert typed(losses.ranked_label)(np.float32([[1, 1, -1, -1]]), VALUES) == 7
    with pytest.raises(ValueError, match="subtract the first"):
        losses.expected_label(LOGITS, VALUES + 1.7e9)


def test_the_distribution_loss_is_the_cross_entropy_to_a_gaussian_over_the_groups():
    targets = np.random.default_rng(1).uniform(0, 22, 50)
    places = np.interp(targets, VALUES, np.arange(5))[:, None]
    mass = np.diff(stats.norm.cdf([-np.inf, 0.5, 1.5, 2.5, 3.5, np.inf], places, 0.7))
    expected = -(mass * jax.nn.log_softmax(LOGITS)).sum(-1).mean()
    for shift in (0, 1.7e9):
        loss = losses.label_distribution_loss(LOGITS, targets + shift, label_values=VALUES + shift)
        assert loss == pytest.approx(float(expected), rel=1e-5)


def test_mean_proxies_read_their_own_groups_back():
    labels = np.arange(50) % 5
    centres = typed(losses.random_proxies)(jax.random.key(0), 5, 16, spread=1.0)
    features = np.where(labels[:, None] == 4, np.nan, centres[labels])
    proxies = typed(losses.mean_proxies)(features, labels, 4, where=labels < 4)
    np.testing.assert_allclose(proxies, centres[:4], atol=1e-5)
    logits = typed(losses.proxy_logits)(features[:4], proxies)
    np.testing.assert_allclose(losses.expected_label(logits, VALUES[:4]), VALUES[:4], atol=1e-2)


@pytest.mark.parametrize("package", [ordcon_jax, losses], ids=["ordcon_jax", "losses"])
def test_every_public_function_says_what_it_returns(package):
    things = {name: getattr(package, name) for name in package.__all__}
    functions = {
        name: one for name, one in things.items() if callable(one) and not inspect.isclass(one)
    }
    assert len(functions) > 3
    assert not [name for name, function in functions.items() if "Returns:" not in function.__doc__]
