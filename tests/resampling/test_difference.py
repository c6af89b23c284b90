"""`Difference` exchanges whole items, whatever its statistic."""

import numpy as np
import pytest
from scipy import stats

from surescore import (
    Difference,
    FunctionOfSums,
    InputError,
    SurescoreWarning,
    bootstrap,
    permutation_test,
)

RNG = np.random.default_rng(0)
MATCHED, LENGTH = RNG.integers(1, 9, 16), RNG.integers(10, 30, 16)
DATA = (MATCHED[:8], LENGTH[:8], MATCHED[8:], LENGTH[8:])


def log_precision(matched, length):
    return np.log(matched.sum() / length.sum())


def by_item(a, b):
    return log_precision(MATCHED[a], LENGTH[a]) - log_precision(MATCHED[b], LENGTH[b])


each_form = pytest.mark.parametrize(
    "statistic",
    [
        FunctionOfSums(lambda matched, length: np.log(matched / length)),
        log_precision,
        lambda matched, length, axis: np.log(matched.sum(axis) / length.sum(axis)),
    ],
)


@each_form
@pytest.mark.parametrize("kind", ["samples", "independent"])
def test_exact_tests_are_scipys_on_the_items_numbers(statistic, kind):
    n = 8 if kind == "samples" else 5
    items = (np.arange(n), 8 + np.arange(n))
    expected = stats.permutation_test(items, by_item, permutation_type=kind)
    data = tuple(column[:n] for column in DATA)
    found = permutation_test(data, Difference(statistic), permutation_type=kind)
    assert (found.statistic, found.p_value) == pytest.approx((expected.statistic, expected.pvalue))
    assert np.sort(found.null_distribution) == pytest.approx(np.sort(expected.null_distribution))


@each_form
def test_random_swaps_of_clusters(statistic):
    data = tuple(np.tile(column, 2) for column in DATA)
    options = {"permutation_type": "samples", "clusters": np.arange(16) % 12, "rng": 0}
    exact = permutation_test(data, Difference(log_precision), **options)
    found = permutation_test(data, Difference(statistic), n_resamples=2000, **options)
    assert (exact.method, found.method) == ("exact", "Monte Carlo")
    assert found.p_value == pytest.approx(exact.p_value, abs=0.06)


@each_form
@pytest.mark.parametrize("paired", [True, False])
def test_the_bootstrap_keeps_an_items_columns_together(statistic, paired):
    options = {"paired": paired, "scheme": "circular", "block_length": 1, "n_resamples": 300}
    options["method"] = "BCa"
    expected = bootstrap((np.arange(8), 8 + np.arange(8)), by_item, rng=0, **options)
    found = bootstrap(DATA, Difference(statistic), rng=0, **options)
    assert found.bootstrap_distribution == pytest.approx(expected.bootstrap_distribution)
    assert found.confidence_interval == pytest.approx(expected.confidence_interval)


@pytest.mark.parametrize("inner", ["mean_difference", Difference("mean")])
def test_a_difference_of_differences(inner):
    a, b, c, d = DATA
    found = permutation_test(DATA, Difference(inner), permutation_type="samples")
    expected = permutation_test((a - b, c - d), "mean_difference", permutation_type="samples")
    assert (found.statistic, found.p_value) == pytest.approx((expected.statistic, expected.p_value))


@pytest.mark.parametrize(
    "statistic",
    [
        FunctionOfSums(lambda a, b, c, d: a / b - c / d),
        lambda a, b, c, d: log_precision(a, b) - log_precision(c, d),
    ],
)
def test_mixing_unlike_columns_is_warned_of(statistic):
    with pytest.warns(SurescoreWarning, match="use Difference"):
        permutation_test(DATA, statistic, permutation_type="samples", n_resamples=20)


def test_a_test_of_many_like_samples_is_not():
    def spread(*samples):
        return np.var([sample.mean() for sample in samples])

    assert not permutation_test(DATA, spread, permutation_type="samples", n_resamples=20).warnings


def test_an_odd_number_of_samples():
    with pytest.raises(InputError, match="samples twice, but got 3"):
        bootstrap(DATA[:3], Difference(log_precision))
