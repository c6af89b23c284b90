"""Exact tests at any size, t statistics, max-T and average precision."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score

from surescore import InputError, SurescoreWarning, bootstrap, permutation_test

RNG = np.random.default_rng(0)
FLIPS = {"permutation_type": "samples", "n_resamples": np.inf}


def flipped_tail(values):
    chances = np.zeros(np.abs(values).sum() + 1)
    chances[0] = 1
    for step in np.abs(values[values != 0]):
        chances[step:] += chances[:-step].copy()
        chances /= 2
    return chances[values[values > 0].sum() :].sum()


@pytest.mark.parametrize(
    "values",
    [
        1000 * RNG.normal(0.3, 1, 200),
        1000 * RNG.normal(2.5, 1, 40),
        RNG.integers(-2, 4, 300),
        1000 * RNG.choice([-1, 1, 1], 40) + RNG.normal(0, 5, 40),
        np.append(RNG.normal(50, 100, 40), [9000, -9000]),
        np.append(np.random.default_rng(1).normal(1, 20, 2000), [30_000, -700, 2500]),
        300 * np.random.default_rng(2).standard_cauchy(150) + 200,
    ],
    ids=[
        "smooth",
        "extreme",
        "lattice",
        "near a lattice",
        "outliers",
        "outliers among many",
        "heavy",
    ],
)
def test_a_sign_flip_is_within_one_percent(values):
    values = np.rint(values).astype(int)
    for sign, alternative in ((1, "greater"), (-1, "less")):
        found = permutation_test((sign * 0.37 * values,), "mean", alternative=alternative, **FLIPS)
        assert found.p_value == pytest.approx(flipped_tail(values), rel=0.01, abs=0)


def dealt_tail(strata):
    """Count the ways to reach each sum, stratum by stratum. Values are whole and not negative."""
    chances, observed = np.ones(1), sum(a.sum() for a, _ in strata)
    for a, b in strata:
        ways = np.zeros((len(a) + 1, a.sum() + b.sum() + 1))
        ways[0, 0] = 1
        for value in np.append(a, b):
            ways[1:, value:] += ways[:-1, : ways.shape[1] - value].copy()
        chances = np.convolve(chances, ways[-1] / ways[-1].sum())
    return chances[observed:].sum(), chances[: observed + 1].sum()


@pytest.mark.parametrize(
    ("sizes", "scale", "shift", "outlier", "method"),
    [
        ([(60, 70), (80, 50)], 10, 3, 0, "saddlepoint"),
        ([(3, 4)] * 40 + [(2, 0)], 10, 4, 0, "convolution"),
        ([(20, 9), (5, 14), (1, 1)], 100, 200, 0, "convolution"),
        ([(25, 30)], 1000, 300, 30_000, "convolution"),
        ([(150, 1500)], 2, 0, 300, "convolution"),
    ],
)
def test_two_samples_in_strata_are_within_one_percent(sizes, scale, shift, outlier, method):
    rng = np.random.default_rng(0)
    strata = [[np.rint(rng.exponential(scale, n)).astype(int) for n in pair] for pair in sizes]
    strata = [(a + shift, b) for a, b in strata]
    strata[0][0][0] += outlier
    labels = tuple(np.repeat(np.arange(len(sizes)), side) for side in np.transpose(sizes))
    sides = zip(map(np.concatenate, zip(*strata, strict=True)), labels, strict=True)
    data = tuple(0.37 * values + math.pi * label for values, label in sides)
    greater, less = dealt_tail(strata)
    expected = {"greater": greater, "less": less, "two-sided": min(2 * greater, 2 * less, 1)}
    for alternative, p_value in expected.items():
        found = permutation_test(
            data, "mean_difference", strata=labels, n_resamples=np.inf, alternative=alternative
        )
        assert found.p_value == pytest.approx(p_value, rel=0.01, abs=0)
    assert found.method == method


@pytest.mark.parametrize(("n", "scale"), [(100, 8), (1000, 3), (6000, 1)])
@pytest.mark.parametrize("sign", [-1, 1])
def test_one_value_off_a_lattice_does_not_hide_it(n, scale, sign):
    values = np.rint(np.random.default_rng(0).normal(0, scale, n)).astype(int)
    values[:10] += np.diff(np.linspace(0, 1.9 * scale * n**0.5 - values.sum(), 11).round()).astype(
        int
    )
    data = (np.append(values, sign * 1e-3 * math.e),)
    found = permutation_test(data, "mean", alternative="greater", **FLIPS)
    expected = flipped_tail(np.append(3 * values, sign))
    assert found.p_value == pytest.approx(expected, rel=0.01)


def test_mostly_zeros_with_a_heavy_tail_are_within_reach():
    rng = np.random.default_rng(0)
    data = tuple(rng.lognormal(0, 2, (2, 30_000)) * (rng.random((2, 30_000)) < 0.05))
    found, drawn = (
        permutation_test(data, "mean_difference", n_resamples=n, rng=0) for n in (np.inf, 40_000)
    )
    assert found.p_value == pytest.approx(drawn.p_value, abs=0.015)


def test_float32_ties_are_ties():
    values = np.random.default_rng(0).integers(-3, 5, 300)
    found = permutation_test(((0.1 * values).astype("f"),), "mean", alternative="greater", **FLIPS)
    assert found.p_value == pytest.approx(flipped_tail(values), rel=0.01)


def test_what_cannot_be_held_to_one_percent_is_refused(monkeypatch):
    rng = np.random.default_rng(0)
    clusters = (np.repeat(np.arange(30), 1 + np.arange(30) % 2),) * 2
    data = tuple(rng.normal(size=(2, 45)))
    with pytest.raises(InputError, match="clusters of different sizes"):
        permutation_test(data, "mean_difference", clusters=clusters, n_resamples=np.inf)
    monkeypatch.setattr("surescore.resampling._exact._MOST_WORK", 1e7)
    with pytest.raises(InputError, match="close to a lattice"):
        permutation_test((rng.choice([-1, 1], 200) + rng.normal(0, 1e-6, 200),), "mean", **FLIPS)


def test_a_few_unequal_clusters_are_listed():
    values = np.random.default_rng(0).normal(size=36)
    cluster = np.repeat(np.arange(8), np.arange(1, 9))
    masks = [np.isin(cluster, first) for first in itertools.combinations(range(8), 5)]
    gaps = np.array([values[mask].mean() - values[~mask].mean() for mask in masks])
    data, clusters = (tuple(np.split(one, [15])) for one in (values, cluster))
    found = permutation_test(data, "mean_difference", clusters=clusters, n_resamples=np.inf)
    assert np.sort(found.null_distribution) == pytest.approx(np.sort(gaps))


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("statistic", ["t", "mean_difference"])
@pytest.mark.parametrize(
    ("size", "kind"), [(9, "samples"), (9, "independent"), (70, "independent")]
)
def test_counting_in_the_core_is_counting_the_distribution(alternative, statistic, size, kind):
    rng = np.random.default_rng(0)
    a, b = rng.integers(4, size=(9, 23)) * 0.1, rng.integers(4, size=(size, 23)) * 0.1
    a[:, :3] += 0.2
    a[:, 4], b[:, 4], a[0, 5] = 0.7, 0.1, np.nan
    options = {"permutation_type": kind, "alternative": alternative, "nan_policy": "propagate"}
    options |= {"adjustment": "max-t" if statistic == "t" else "bh", "n_resamples": 500, "rng": 0}
    kept, lean = (
        permutation_test((a, b), statistic, keep_distribution=x, **options) for x in (True, False)
    )
    np.testing.assert_array_equal([lean.p_value, lean.p_adjusted], [kept.p_value, kept.p_adjusted])


def test_the_logarithm_goes_on_past_a_float():
    found = permutation_test((1 + RNG.random(2000),), "mean", **FLIPS)
    assert found.log_p_value == pytest.approx(-1999 * math.log(2), abs=0.01)
    assert (found.method, found.null_distribution, found.p_value > 0) == ("convolution", None, True)


@pytest.mark.parametrize(
    ("n", "passes"), [(30, (25, 9)), (2000, (1100, 1000)), (2000, (1600, 400))]
)
def test_counts_give_fishers_test(n, passes):
    a, b = (np.arange(n) < count for count in passes)
    found = permutation_test((a, b), "mean_difference", n_resamples=np.inf, alternative="greater")
    expected = stats.hypergeom.logsf(passes[0] - 1, 2 * n, sum(passes), n)
    assert found.log_p_value == pytest.approx(expected, abs=0.01)


def test_a_rank_sum_gives_mann_and_whitneys_test():
    a, b = RNG.normal(1, 1, 40), RNG.normal(size=45)
    data = np.arange(85) < 40, np.append(a, b)
    found = permutation_test(data, "auc", permutation_type="pairings", n_resamples=np.inf)
    expected = stats.mannwhitneyu(a, b, method="exact").pvalue
    assert found.p_value == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("design", ["strata", "clusters"])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_designs_agree_with_listing(design, alternative, monkeypatch):
    a, b = RNG.normal(0.5, 1, (12, 3)), RNG.normal(size=(10, 3))
    options = {design: (np.arange(12) // 2, np.arange(10) // 2), "alternative": alternative}
    listed = permutation_test((a, b), "mean_difference", n_resamples=np.inf, **options)
    monkeypatch.setattr("surescore.resampling._permutation._MOST_LISTED", 0)
    found = permutation_test((a, b), "mean_difference", n_resamples=np.inf, **options)
    assert (listed.method, found.method) == ("exact", "convolution")
    assert found.p_value == pytest.approx(listed.p_value)


@pytest.mark.parametrize("size", [5, 7])
def test_t_is_welchs_or_the_paired_one(size):
    a, b = RNG.normal(size=(5, 2)), 3 * RNG.normal(size=(size, 2))

    def welch(a, b, axis):
        return stats.ttest_ind(a, b, axis=axis, equal_var=False).statistic

    def paired(a, b, axis):
        return stats.ttest_rel(a, b, axis=axis).statistic

    for data, statistic, kind in (((a, b), welch, "independent"), ((a, b[:5]), paired, "samples")):
        found = permutation_test(data, "t", permutation_type=kind)
        expected = stats.permutation_test(data, statistic, permutation_type=kind)
        assert found.statistic == pytest.approx(expected.statistic)
        assert found.p_value == pytest.approx(expected.pvalue)


def test_max_t_steps_down_with_or_without_the_distribution(monkeypatch):
    a, b = RNG.normal(size=(2, 15, 40))
    a[:, :5] += 2
    a[:, 39] = b[:, 39] = 1
    options = {"adjustment": "max-t", "n_resamples": 300, "rng": 0}
    monkeypatch.setattr("surescore.resampling._draws.BATCH_VALUES", 1000)
    with pytest.warns(SurescoreWarning, match="NaN on the data"):
        kept, lean = (
            permutation_test((a, b), "t", keep_distribution=x, **options) for x in (True, False)
        )
    seen, null = np.abs(kept.statistic[:39]), np.abs(kept.null_distribution[:, :39])
    raw = np.array([(1 + (null[:, seen <= one].max(1) >= one).sum()) / 301 for one in seen])
    expected = np.maximum([raw[seen >= one].max() for one in seen], kept.p_value[:39])
    assert lean.null_distribution is None
    assert lean.p_adjusted == pytest.approx([*expected, np.nan], nan_ok=True)
    assert np.flatnonzero(lean.p_adjusted < 0.05).tolist() == [0, 1, 2, 3, 4]


def test_max_t_needs_t():
    with pytest.raises(InputError, match="needs the statistic 't'"):
        permutation_test(([1, 2], [3, 4]), "mean_difference", adjustment="max-t")


def test_average_precision_is_scikit_learns_with_ties():
    labels = RNG.random(40) < 0.4
    data = labels, np.round(2 * (labels + RNG.normal(size=40)))
    options = {"clusters": np.arange(40), "method": "BCa", "n_resamples": 30, "rng": 0}
    expected = bootstrap(data, average_precision_score, paired=True, **options)
    found = bootstrap(data, "average_precision", **options)
    assert found.bootstrap_distribution == pytest.approx(expected.bootstrap_distribution)
    by_items, by_clusters = (
        bootstrap(data, "average_precision", method="jackknife", **design).confidence_interval
        for design in ({}, {"clusters": np.arange(40)})
    )
    assert by_items == pytest.approx(tuple(by_clusters))


@pytest.mark.parametrize(
    "table",
    [(3, 50, 1, 5000), (158, 159, 5, 7), (4, 11, 2, 126), (2, 1703, 53, 70), (1866, 2302, 3, 385)],
)
@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_passes_in_samples_of_very_different_sizes_give_fishers_test(table, alternative):
    a, n, b, m = table
    data = (np.arange(n) < a, np.arange(m) < b)
    found = permutation_test(data, "mean_difference", n_resamples=np.inf, alternative=alternative)
    expected = stats.fisher_exact([[a, n - a], [b, m - b]], alternative).pvalue
    assert found.p_value == pytest.approx(expected, rel=0.01, abs=0)
