"""Block bootstraps, against their exact moments."""

import numpy as np
import pytest
from scipy import signal

from surescore import InputError, SurescoreWarning, bootstrap

SCHEMES = ("moving", "circular", "stationary")


def autoregressive(n, weight, seed=0):
    return signal.lfilter([1], [1, -weight], np.random.default_rng(seed).normal(size=n))


X = autoregressive(120, 0.7)


def exact_moments(x, scheme, length):
    """The mean and the variance of the resampled mean."""
    n = len(x)
    if scheme == "stationary":  # Lemma 1 of Politis and Romano (1994), with circular covariances.
        lags, centred = np.arange(1, n), x - x.mean()
        covariances = np.array([centred @ np.roll(centred, lag) for lag in lags]) / n
        kept = (1 - lags / n) * (1 - 1 / length) ** lags
        return x.mean(), (x.var() + 2 * kept @ covariances) / n
    starts = range(n if scheme == "circular" else n - length + 1)
    sums = np.array([np.roll(x, -start)[:length].sum() for start in starts])
    return sums.mean() / length, sums.var() / (n * length)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("length", [1, 8, 60])
def test_the_mean_has_its_exact_moments(scheme, length):
    found = bootstrap(X, scheme=scheme, block_length=length, n_resamples=100_000, rng=0)
    mean, variance = exact_moments(X, scheme, length)
    assert found.bootstrap_distribution.mean() == pytest.approx(mean, abs=0.015 * variance**0.5)
    assert found.standard_error**2 == pytest.approx(variance, rel=0.02)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("name", ["mean", "median", "var"])
def test_sums_weights_and_indices_give_the_same_resamples(scheme, name):
    options = {"scheme": scheme, "block_length": 7, "n_resamples": 300, "method": "BCa", "rng": 0}
    for data in (X, np.column_stack([X, X**2])):
        found = bootstrap(data, name, **options)
        expected = bootstrap(data, lambda x, axis: getattr(np, name)(x, axis), **options)
        np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution)
        np.testing.assert_allclose(found.confidence_interval, expected.confidence_interval)


def test_a_callable_sees_each_block_in_order():
    options = {"scheme": "circular", "block_length": 10, "method": "basic"}
    found = bootstrap(np.arange(100), lambda x: np.sum(np.diff(x) % 100 == 1), **options)
    assert found.bootstrap_distribution.min() == 90


@pytest.mark.parametrize(("scheme", "factor"), [("stationary", 1), ("circular", 1.5)])
def test_the_automatic_length_nears_the_best_one(scheme, factor):
    n, weight = 100_000, 0.5
    best = (factor * (2 * weight / (1 - weight**2)) ** 2 * n) ** (1 / 3)
    found = bootstrap(autoregressive(n, weight), scheme=scheme, n_resamples=50, method="basic")
    assert found.block_length == pytest.approx(best, rel=0.12)
    assert f"{scheme} blocks of length" in found.resampled


def test_a_trend_is_warned_of_unless_a_paired_difference_removes_it():
    curve = np.linspace(30, 0, 120) ** 2
    with pytest.warns(SurescoreWarning, match="trend"):
        bootstrap(np.linspace(3, 0, 2000), scheme="stationary", rng=0)
    paired = bootstrap((curve + X, curve), "mean_difference", paired=True, scheme="moving", rng=0)
    assert paired.block_length == bootstrap(X, scheme="moving").block_length


@pytest.mark.parametrize("n", [2, 3, 10])
def test_a_constant_or_tiny_series(n):
    with pytest.warns(SurescoreWarning, match="no width"):
        assert bootstrap(np.full(n, 2), scheme="stationary").low == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block_length": 5}, "block_length needs scheme"),
        ({"scheme": "moving", "block_length": 2.5}, "whole number from 1 to 119"),
        ({"scheme": "stationary", "block_length": 120}, "below 120"),
        ({"scheme": "stationary", "block_length": np.nan}, "block_length must be"),
        ({"scheme": "circular", "clusters": np.arange(120) // 2}, "cannot be combined"),
        ({"scheme": "circular", "method": "studentized"}, "another scheme"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        bootstrap(X, **options)
