"""Least squares, against refitting with NumPy."""

import itertools

import numpy as np
import pytest
from scipy import stats

from surescore import (
    Difference,
    InputError,
    Regression,
    SurescoreWarning,
    bootstrap,
    permutation_test,
)

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(60), RNG.normal(size=(60, 2))])
Y = X @ [1, 2, -3] + RNG.normal(size=60) * (1 + X[:, 1] ** 2)
CLUSTERS = RNG.permutation(60) % 6
FEW = {"n_resamples": 200, "rng": 0}


def fit(x, y):
    return np.linalg.lstsq(x, y)[0]


@pytest.mark.parametrize("is_tabled", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"clusters": np.arange(60)},
        {"clusters": CLUSTERS},
        {"scheme": "poisson"},
        {"scheme": "poisson", "strata": CLUSTERS},
        {"scheme": "stationary", "block_length": 3},
    ],
)
def test_pairs_are_refitted(options, is_tabled, monkeypatch):
    if not is_tabled:
        monkeypatch.setattr("surescore.resampling._statistics._regression._MOST_PRODUCTS", 0)
    options = options | {"method": "BCa"}
    found = bootstrap((X, Y), Regression(), **options, **FEW)
    expected = bootstrap(np.arange(60), lambda rows: fit(X[rows], Y[rows]), **options, **FEW)
    for name in ("estimate", "bootstrap_distribution", "low", "high"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-10)


def test_shapes_and_scales():
    plain = bootstrap((X, Y), Regression(), **FEW)
    for data, axis in (((X.T, Y), -1), ((X.tolist(), Y[:, None]), 0)):
        assert bootstrap(data, Regression(), axis=axis, **FEW).low == pytest.approx(plain.low)
    moved = bootstrap(((X + np.array([0, 1e6, 0])) * [1, 1, 1e-30], Y), Regression(), **FEW)
    assert moved.low[1:] == pytest.approx(plain.low[1:] * [1, 1e30])
    slope = bootstrap((X[:, 1], Y), Regression(), **FEW).estimate
    assert slope == pytest.approx(fit(X[:, 1:2], Y)[0])


@pytest.mark.parametrize("count", [3, 6])
def test_wild_resamples_are_the_refits_of_every_pattern_of_signs(count):
    clusters, options = CLUSTERS % count, {"scheme": "wild", "method": "studentized", "rng": 0}

    def fit_with_errors(y):
        coefficients = fit(X, y)
        scores = np.linalg.pinv(X) * (y - X @ coefficients) @ np.eye(count)[clusters]
        return coefficients, np.sqrt((scores**2).sum(axis=1))

    estimate, error = fit_with_errors(Y)
    refits = [
        fit_with_errors(X @ estimate + np.array(signs)[clusters] * (Y - X @ estimate))
        for signs in itertools.product([-1, 1], repeat=count)
    ]
    expected = np.array([[*values, *(values - estimate) / errors] for values, errors in refits])
    with pytest.warns(SurescoreWarning, match=f"only {2**count} patterns"):
        found = bootstrap((X, Y), Regression(), clusters=clusters, **options)
    drawn = np.vstack([found.bootstrap_distribution, found.t_distribution]).T
    distances = np.abs(drawn[:, None] - expected).max(axis=2)
    assert distances.min(axis=1).max() < 1e-9
    assert distances.min(axis=0).max() < 1e-9
    assert found.method == "studentized"
    assert found.low == pytest.approx(estimate - error * np.quantile(drawn[:, 3:], 0.975, axis=0))


@pytest.mark.parametrize(
    "options",
    [{}, {"clusters": CLUSTERS}, {"scheme": "wild", "method": "studentized"}],
)
@pytest.mark.parametrize("values", [1 << 20, 100])
def test_each_outcome_is_as_if_alone(options, values, monkeypatch):
    outcomes = np.column_stack([Y, 1e9 * Y[::-1], Y**2, np.sin(Y), Y > 0])
    alone = [bootstrap((X, y), Regression(), **options, **FEW) for y in outcomes.T]
    monkeypatch.setattr("surescore.resampling._draws.BATCH_VALUES", values)
    for axis in (0, -2, 1, -1):
        data = (X, outcomes) if axis % 2 == 0 else (X.T, outcomes.T)
        found = bootstrap(data, Regression(), axis=axis, **options, **FEW)
        assert found.estimate == pytest.approx(fit(X, outcomes))
        for name in ("low", "high", "bootstrap_distribution"):
            expected = np.stack([getattr(one, name) for one in alone], axis=1)
            np.testing.assert_allclose(getattr(found, name), expected, rtol=1e-7)


@pytest.mark.parametrize("clusters", [CLUSTERS % 3, np.minimum(CLUSTERS, 4), None])
def test_a_coefficient_is_tested_on_the_refits_without_it(clusters):
    x, outcomes = (one[: 6 if clusters is None else 60] for one in (X, np.c_[Y, Y[::-1]]))
    units = np.arange(6) if clusters is None else clusters

    def with_errors(y):
        moves = [fit(x[units != unit], y[units != unit]) - fit(x, y) for unit in np.unique(units)]
        return fit(x, y), np.linalg.norm(moves, axis=0)

    found = permutation_test((x, outcomes), Regression(), clusters=clusters)
    estimate, error = with_errors(outcomes)
    assert (found.statistic, found.method) == (pytest.approx(estimate), "exact")
    for column in range(3):
        others = np.delete(x, column, axis=1)
        residuals = outcomes - others @ fit(others, outcomes)
        patterns = np.array(list(itertools.product([1, -1], repeat=units.max() + 1)))[:, units]
        t = np.array([np.divide(*with_errors(s[:, None] * residuals))[column] for s in patterns])
        drawn = np.sort(found.null_distribution[:, column], axis=0)
        np.testing.assert_allclose(drawn, np.sort(t, axis=0) * error[column], 1e-6)
        assert (found.p_value[column] >= (abs(t) >= abs(t[0]) - 1e-9).mean(axis=0)).all()


@pytest.mark.parametrize("treated", [[0, 1], [9, 10, 11], [0, 2, 4, 6, 8, 10]])
def test_the_test_holds_its_size_with_few_and_uneven_clusters(treated):
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(12), [200] + [10] * 11)
    x = np.column_stack([np.ones(310), np.isin(clusters, treated), rng.normal(size=310)])
    noise = rng.normal(size=(12, 2000))[clusters] + rng.normal(size=(310, 2000))
    y = 2 * x[:, [2]] + noise * (1 + x[:, [1]])
    found = permutation_test((x, y), Regression(), clusters=clusters, **FEW)
    rejected = (found.p_value <= 0.05).mean(axis=1)
    assert rejected[:2].max() < 0.06
    assert rejected[2] > 0.8


def test_with_many_items_the_test_is_the_t_test_and_max_t_finds_the_effects():
    rng = np.random.default_rng(0)
    x, y = np.column_stack([np.ones(1000), rng.normal(size=1000)]), rng.normal(size=(1000, 20))
    y[:, :2] += 0.3 * x[:, [1]]
    options = {"adjustment": "max-t", "keep_distribution": False, "n_resamples": 2000, "rng": 0}
    found = permutation_test((x, y), Regression(), **options)
    expected = [stats.linregress(x[:, 1], one).pvalue for one in y.T]
    assert found.p_value[1] == pytest.approx(expected, abs=0.06)
    assert np.argwhere(found.p_adjusted < 0.05).tolist() == [[1, 0], [1, 1]]


def test_a_coefficient_of_one_cluster_is_not_tested():
    with pytest.warns(SurescoreWarning, match="rest on one cluster"):
        found = permutation_test((np.c_[X, CLUSTERS == 0], Y), Regression(), clusters=CLUSTERS)
    assert found.p_value[2:].tolist() == [2 / 64, 1]


def test_resamples_that_lose_a_column_are_left_out():
    rare = np.column_stack([X, np.arange(60) < 2])
    with pytest.warns(SurescoreWarning, match="statistic is NaN on them"):
        found = bootstrap((rare, Y), Regression(), rng=0)
    assert np.isnan(found.bootstrap_distribution[0]).mean() == pytest.approx(0.131, abs=0.015)


def test_differences_and_permutations():
    data, difference = (X, Y, X, Y[::-1]), fit(X, Y) - fit(X, Y[::-1])
    found = bootstrap(data, Difference(Regression()), paired=True, **FEW)
    assert found.estimate == pytest.approx(difference)
    swapped = permutation_test(data, Difference(Regression()), permutation_type="samples", **FEW)
    expected = permutation_test(
        (Y, Y[::-1]), lambda a, b: fit(X, a) - fit(X, b), permutation_type="samples", **FEW
    )
    np.testing.assert_allclose(swapped.null_distribution, expected.null_distribution, atol=1e-10)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((np.column_stack([X, X[:, 1] * 2]), Y), {}, "column 3 of x"),
        ((X[:3], Y[:3]), {}, "more items than columns"),
        ((X, X[..., None]), {}, r"y as \[items\]"),
        ((X, Y[1:]), {}, "same length"),
        ((X, Y * np.nan), {"nan_policy": "propagate"}, "'raise' or 'omit'"),
        ((X, Y), {"scheme": "wild", "strata": CLUSTERS}, "cannot be combined with strata"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(InputError, match=message):
        bootstrap(data, Regression(), **options)


def test_only_a_regression_has_residuals():
    with pytest.raises(InputError, match="needs Regression"):
        bootstrap(Y, scheme="wild")
