"""Intervals, against SciPy and against theory."""

import itertools
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import surescore
from surescore import InputError, SurescoreWarning, bootstrap
from surescore._base.native import core

RNG = np.random.default_rng(0)
X, Y = RNG.lognormal(size=60), RNG.normal(size=60)
TABLE = RNG.gamma(2, size=(3, 30, 2))


def mean_difference(a, b, axis):
    return a.mean(axis) - b.mean(axis)


def quartiles(x, axis):
    return np.quantile(x, [0.25, 0.75], axis=axis)


CALLS = [
    ((X,), np.mean, None, {}),
    (X[np.newaxis], np.std, None, {}),
    ([list(X)], np.median, None, {}),
    ((X, Y[:25]), mean_difference, None, {}),
    ((X, Y[:25]), mean_difference, "mean_difference", {}),
    ((X, Y), mean_difference, "mean_difference", {"paired": True}),
    ((X, Y), lambda x, y: np.corrcoef(x, y)[0, 1], "pearson", {"paired": True}),
    ((X, Y, X[:9]), lambda a, b, c: a.mean() * b.std() - c.max(), None, {"vectorized": False}),
    ((TABLE,), np.mean, None, {"axis": 1}),
    ((TABLE, X[:20, None]), mean_difference, None, {"axis": -2, "batch": 7}),
    ((TABLE,), quartiles, None, {"axis": 1}),
    ((X,), lambda x: (x.mean(), x.std()), None, {}),
    ((np.arange(60),), lambda rows: X[rows].mean(), None, {}),
    ((X,), np.var, None, {"alternative": "less", "confidence_level": 0.8}),
    ((X,), np.mean, None, {"alternative": "greater"}),
]


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
@pytest.mark.parametrize(("data", "function", "name", "options"), CALLS)
def test_scipy_draws_the_same_interval_from_our_resamples(data, function, name, options, method):
    ours = bootstrap(data, name or function, n_resamples=299, method=method, rng=1, **options)
    theirs = stats.bootstrap(
        data, function, n_resamples=0, method=method, bootstrap_result=ours, **options
    )
    np.testing.assert_allclose(ours.confidence_interval, theirs.confidence_interval, rtol=1e-9)
    np.testing.assert_allclose(ours.standard_error, theirs.standard_error)
    assert np.shape(ours.low) == np.shape(theirs.confidence_interval.low)


@pytest.mark.parametrize(
    ("data", "function", "name", "options"), [CALLS[i] for i in (0, 1, 2, 3, 4, 5)]
)
def test_distributions_agree_with_scipy(data, function, name, options):
    ours = bootstrap(data, name or function, n_resamples=20_000, rng=1, **options)
    theirs = stats.bootstrap(data, function, n_resamples=20_000, rng=2, **options)
    pair = (result.bootstrap_distribution.round(10) for result in (ours, theirs))
    assert stats.ks_2samp(*pair).pvalue > 1e-3
    assert ours.confidence_interval == pytest.approx(
        theirs.confidence_interval, abs=0.25 * ours.standard_error
    )


@pytest.mark.parametrize("clusters", [None, np.arange(60) % 11])
def test_studentized_statistics_use_the_cluster_robust_error(clusters):
    labels = np.arange(60) if clusters is None else clusters
    sums, sizes = np.bincount(labels, X), np.bincount(labels)

    def mean_and_error(units):
        mean = sums[units].sum() / sizes[units].sum()
        residuals = sums[units] - mean * sizes[units]
        return mean, residuals.std(ddof=1) * np.sqrt(len(units)) / sizes[units].sum()

    design = core.Design(0, np.array([0, len(sums)]), None, None, None)
    counts = core.resample_weights(design, (2, 0, 0, 199)).astype(int)
    means, errors = np.transpose(
        [mean_and_error(np.repeat(np.arange(len(sums)), c)) for c in counts]
    )
    t_values = (means - X.mean()) / errors
    result = bootstrap(X, method="studentized", clusters=clusters, n_resamples=199, rng=2)
    assert result.t_distribution == pytest.approx(t_values, abs=1e-6)
    margins = np.quantile(t_values, [0.975, 0.025]) * mean_and_error(np.arange(len(sums)))[1]
    assert result.confidence_interval == pytest.approx(X.mean() - margins)


def test_a_studentized_two_sample_interval_is_near_welchs():
    a, b = np.random.default_rng(3).normal(size=(2, 400)) * [[1], [3]]
    result = bootstrap((a, b[:200]), "mean_difference", method="studentized", rng=0)
    welch = stats.ttest_ind(a, b[:200], equal_var=False).confidence_interval()
    assert result.confidence_interval == pytest.approx(welch, abs=0.03)


@pytest.mark.parametrize(
    ("statistic", "data", "options"),
    [
        ("mean", (5000,), {}),
        ("mean", (5000, 3), {}),
        ("mean", (2100, 21), {}),
        ("mean", (900,), {"strata": np.arange(900) % 50}),
        ("std", (900,), {"scheme": "poisson"}),
        ("iqm", (5000,), {}),
        ("median", (5000,), {}),
    ],
)
@pytest.mark.parametrize("isa", ["scalar"], indirect=True)
def test_threads_instruction_sets_and_splits_change_no_bit(
    set_threads, isa, statistic, data, options
):
    data = np.random.default_rng(4).normal(size=data)

    def draw(count, **more):
        return bootstrap(
            data, statistic, n_resamples=count, rng=7, method="basic", **options, **more
        )

    expected = draw(300).bootstrap_distribution
    for threads, name in zip((1, 2, 7, 3), itertools.cycle(core.supported_isas()), strict=False):
        set_threads(threads)
        core.force_isa(name)
        np.testing.assert_array_equal(draw(300).bootstrap_distribution, expected)
    extended = draw(199, bootstrap_result=draw(101)).bootstrap_distribution
    np.testing.assert_array_equal(extended[..., 101:], expected[..., 101:])
    np.testing.assert_allclose(extended, expected, rtol=1e-13)


def test_batch_changes_nothing():
    results = [
        bootstrap((X, Y), mean_difference, n_resamples=99, batch=b, rng=0) for b in (1, 10, None)
    ]
    assert len({result.confidence_interval for result in results}) == 1


@pytest.mark.parametrize(
    "make", [lambda: None, lambda: np.random.default_rng(0), lambda: np.random.RandomState(0)]
)
def test_the_recorded_seed_repeats_the_result(make):
    source = make()
    first, second = bootstrap(X, random_state=source), bootstrap(X, rng=source)
    assert first.seed != second.seed
    assert bootstrap(X, rng=first.seed).to_dict() == first.to_dict()


def test_kinds_in_and_out():
    expected = bootstrap(X, rng=0)
    assert bootstrap(pd.Series(X), rng=0).low == expected.low
    tensor = bootstrap(torch.tensor(X, requires_grad=True), rng=0)
    assert isinstance(tensor.low, torch.Tensor)
    assert json.dumps(tensor.to_dict()) == json.dumps(expected.to_dict())
    assert bootstrap(X > 1, rng=0).estimate == pytest.approx((X > 1).mean())


@pytest.mark.parametrize(
    "statistic", ["mean", "var", "std", "iqm", "median", "pearson", "weighted_mean"]
)
def test_data_far_from_zero_loses_no_digits(statistic):
    far = 1e9 + 1e-3 * np.random.default_rng(5).normal(size=(2, 500))

    def run(data):
        samples = {"pearson": tuple(data), "weighted_mean": (data[0], np.arange(500.0))}
        return bootstrap(samples.get(statistic, data[0]), statistic, rng=0)

    ours, near = run(far), run(far - 1e9)
    assert ours.standard_error == pytest.approx(near.standard_error, rel=1e-9)
    shift = 1e9 if ours.estimate > 1 else 0
    assert ours.low - shift == pytest.approx(near.low, rel=1e-9, abs=np.spacing(shift))


def test_one_outlier_does_not_cost_the_other_values_their_digits():
    means = bootstrap(np.append(X, 1e18), rng=0).bootstrap_distribution
    assert np.mean(means[means < 1e3]) == pytest.approx(X.mean(), rel=0.02)


@pytest.mark.parametrize(
    ("data", "statistic", "message"),
    [([0.1] * 35, "mean", "no width"), ([1, 2, 3, 3, 3, 4, 5], "median", "BCa is undefined")],
)
@pytest.mark.parametrize("compiled", [True, False])
def test_where_bca_is_undefined_one_warning_names_the_fallback(data, statistic, message, compiled):
    function = statistic if compiled else lambda x, axis: getattr(np, statistic)(x, axis)
    with pytest.warns(SurescoreWarning, match=message) as caught:
        result = bootstrap(data, function, rng=0)
    assert len(caught) == len(result.warnings) == 1
    assert result.method == "percentile"
    assert result.low <= result.estimate <= result.high


def test_resamples_without_a_value_are_counted():
    with pytest.warns(SurescoreWarning, match=r"statistic is NaN on them: \d+"):
        result = bootstrap(([0, 0, 1, 1, 0], [1, 3, 2, 5, 0]), "auc", rng=0)
    assert 0 <= result.low < result.high <= 1


def test_nan_policies():
    table = np.column_stack([X, Y])
    table[[3, 5], 0] = np.nan
    with pytest.raises(InputError, match="2 NaN or missing values among 120"):
        bootstrap(table)
    with pytest.warns(SurescoreWarning, match="hold NaN: 2"):
        omitted = bootstrap(table, nan_policy="omit", clusters=np.arange(60) // 2, rng=0)
    assert omitted.n_items == 58
    assert omitted.estimate == pytest.approx(np.delete(table, [3, 5], axis=0).mean(axis=0))
    spread = bootstrap(table, nan_policy="propagate", rng=0)
    assert np.isnan(spread.low[0])
    assert spread.low[1] == pytest.approx(bootstrap(Y, rng=0).low)


def test_a_statistic_of_your_own_may_handle_nan():
    gappy = np.where(np.arange(60) % 7, X, np.nan)
    found, expected = (test((gappy,), np.nanmean, rng=0) for test in (bootstrap, stats.bootstrap))
    assert found.standard_error == pytest.approx(expected.standard_error, rel=0.05)
    with pytest.warns(SurescoreWarning, match="passed to your statistic"):
        bootstrap(gappy, lambda x, axis: (x > np.median(X)).mean(axis), rng=0)
    for statistic, options in ((np.sum, {}), (np.nanmean, {"nan_policy": "raise"})):
        with pytest.raises(InputError, match="9 NaN"):
            bootstrap(gappy, statistic, **options)


def test_the_rows_of_an_array_are_the_samples_of_a_function_that_needs_several():
    found = bootstrap(np.array([X, Y]), lambda a, b, axis: (a - b).mean(axis), paired=True)
    assert found.estimate == pytest.approx((X - Y).mean())


def peak_bytes(call):
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def test_memory_is_bounded_for_any_callable_and_bca_is_not_quadratic():
    data, calls = np.random.default_rng(6).exponential(size=200_000), []

    def variance(values):
        calls.append(len(values))
        return np.var(values)

    result, peak = peak_bytes(lambda: bootstrap(data, variance, n_resamples=99, rng=0))
    assert peak < 25 * data.nbytes
    assert len(calls) == 1 + 99 + 200
    assert result.method == "BCa (grouped jackknife)"
    assert result.confidence_interval == pytest.approx(
        bootstrap(data, "var", n_resamples=999, rng=0).confidence_interval, abs=0.006
    )


def test_a_mean_of_millions_needs_no_copy():
    data = np.random.default_rng(7).normal(size=4_000_000)
    result, peak = peak_bytes(lambda: bootstrap(data, n_resamples=20, rng=0))
    assert peak < data.nbytes / 2
    assert result.standard_error == pytest.approx(1 / 2000, rel=0.5)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((), {}, "at least one sample"),
        (np.array([]), {}, "at least 2 items"),
        ([1.0], {}, "at least 2 items"),
        (3.0, {}, "data must be an array"),
        ([1, None, 2], {}, "1 NaN or missing"),
        (np.ma.masked_greater([1, 2, 9], 5), {}, "1 NaN or missing"),
        ([1, np.inf, 2], {}, "1 values are infinite"),
        (np.zeros((5, 0)), {}, "must have a column"),
        ((X, Y), {}, r"mean takes data=\(values\)"),
        ((X, Y[:5]), {"statistic": "ratio"}, "same length"),
        ((X, 0 * X), {"statistic": "ratio"}, "denominator is 0"),
        ((X, Y), {"statistic": "weighted_mean"}, "weights are negative"),
        ((X, Y), {"statistic": "auc"}, "labels must be two classes"),
        ((X, Y), {"statistic": "mcc"}, "must be classes"),
        ((TABLE, np.ones((3, 4, 2))), {"statistic": "mean_difference"}, "do not broadcast"),
        (X, {"statistic": "mode"}, "unknown statistic 'mode'"),
        (X, {"statistic": lambda x, axis: x.mean()}, "must reduce that axis"),
        (X, {"statistic": "median", "method": "studentized"}, "smooth function of sums"),
        (X, {"axis": 1}, "axis 1 is out of range"),
        (X, {"n_resamples": 0}, "n_resamples must be"),
        (X, {"n_resamples": 1.5}, "n_resamples must be"),
        (X, {"n_resamples": 10**12}, "n_resamples must be"),
        (np.ones((3, 1000)), {"n_resamples": 10**8}, "pass the limit"),
        (X, {"confidence_level": 95}, "confidence_level must be between 0 and 1"),
        (X, {"method": "normal"}, "method must be one of"),
        (X, {"paired": "yes"}, "paired must be True or False"),
        (X, {"rng": -1}, "rng must be"),
        (X, {"bootstrap_result": 3}, "has no bootstrap_distribution"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(InputError, match=message):
        bootstrap(data, **options)


def test_text_is_not_a_number():
    with pytest.raises(TypeError, match="mean needs real numbers"):
        bootstrap(np.array(["1", "2"]))


def test_statistics_check_their_parameters():
    for make in (
        surescore.Quantile,
        surescore.TrimmedMean,
        surescore.CalibrationError,
        surescore.F1,
    ):
        with pytest.raises(InputError, match=make.__name__):
            make(1.5)
