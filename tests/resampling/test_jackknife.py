"""The default interval of a design, against formulas, refits and known truths."""

import numpy as np
import pytest
from scipy import signal, stats

from surescore import (
    F1,
    FunctionOfSums,
    InputError,
    Quantile,
    Regression,
    SurescoreWarning,
    permutation_test,
)
from surescore import bootstrap as run

RNG = np.random.default_rng(0)
HALF = RNG.normal(size=(4, 10))
EVEN = np.vstack([HALF, -HALF])  # Eight clusters with no skew.
CLUSTER = np.repeat(np.arange(8), 10)
UNEVEN = np.repeat(np.arange(12), [1, 2, 2, 3, 5, 6, 8, 9, 14, 20, 40, 90])


def bootstrap(*arguments, **options):
    return run(*arguments, **{"n_resamples": 99, "rng": 0} | options)


def ends(result):
    return np.array(result.confidence_interval)


@pytest.mark.parametrize("scale", [1, 1e-140, 1e140])
@pytest.mark.parametrize("alternative", ["two-sided", "less"])
def test_even_clusters_get_the_t_interval_of_their_means(scale, alternative):
    found = bootstrap(scale * EVEN.ravel(), clusters=CLUSTER, alternative=alternative)
    expected = stats.ttest_1samp(EVEN.mean(1), 0, alternative=alternative).confidence_interval()
    assert found.method == "jackknife"
    assert ends(found) / scale == pytest.approx(np.array(expected))


def test_a_total_is_not_taken_for_a_mean():
    total = bootstrap(5 + EVEN.ravel(), FunctionOfSums(lambda x: x), clusters=CLUSTER)
    mean = bootstrap(5 + EVEN.ravel(), clusters=CLUSTER)
    assert np.ptp(ends(total)) == pytest.approx(70 * np.ptp(ends(mean)))


def test_a_method_by_name_is_that_method_and_no_design_is_bca():
    assert bootstrap(EVEN.ravel()).method == "BCa"
    found = bootstrap(EVEN.ravel(), clusters=CLUSTER, method="percentile")
    assert ends(found) == pytest.approx(np.quantile(found.bootstrap_distribution, [0.025, 0.975]))
    data = np.ones(80), EVEN.ravel()
    assert bootstrap(data, Regression(), scheme="wild", method="BCa").method == "BCa"


def test_strata_of_two_get_the_survey_variance():
    gaps = np.tile([-1.0, 1.0], 40)
    found = bootstrap(np.arange(80) // 2 + gaps, strata=np.arange(80) // 2)
    assert found.high - found.estimate == pytest.approx(stats.t.ppf(0.975, 40) / 40**0.5)


def test_a_lone_stratum_widens_the_interval():
    alone = bootstrap([0, 1, 2, 3, 4, 5, 30.0], strata=list("aaaaaab"))
    assert alone.high - alone.low > 2 * 1.96 * 27.5 / 7 * 6 / 7


def covered(result, truth):
    return np.mean((result.low <= truth) & (truth <= result.high))


def clustered(cluster, count=1000):
    rng = np.random.default_rng(1)
    shared = rng.normal(size=(cluster.max() + 1, count))[cluster]
    return (shared + rng.normal(size=shared.shape)) / 2**0.5


@pytest.mark.filterwarnings("ignore::surescore.SurescoreWarning")
@pytest.mark.parametrize(
    ("statistic", "truth"),
    [("mean", 0), ("median", 0), ("std", 1), (lambda x, axis: x.mean(axis), 0)],
)
def test_few_uneven_clusters_cover(statistic, truth):
    found = bootstrap(clustered(UNEVEN, 400), statistic, clusters=UNEVEN, n_resamples=30)
    assert covered(found, truth) >= 0.93


def test_rare_passes_in_clusters_cover():
    found = bootstrap(clustered(CLUSTER) > stats.norm.isf(0.02), clusters=CLUSTER)
    assert covered(found, 0.02) >= 0.93
    assert found.low.min() == 0 < found.high.min()


def test_three_seeds_cover():
    seed, item = np.indices((3, 40)).reshape(2, -1)
    scores = clustered(seed) + np.random.default_rng(2).normal(size=(40, 1000))[item]
    assert covered(bootstrap(scores, clusters=item, crossed=seed), 0) >= 0.93


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_a_series_covers_at_little_cost(correlation):
    noise = np.random.default_rng(3).normal(size=(400, 1000))
    series = signal.lfilter([1], [1, -correlation], noise, axis=0)[200:]
    found = bootstrap(series, scheme="circular", block_length=10)
    assert covered(found, 0) >= 0.93
    assert (
        np.median(found.high - found.low) < (1.25 + correlation / 3) * 3.92 * found.estimate.std()
    )


def test_a_quantile_beyond_the_clusters_has_an_open_end():
    with pytest.warns(SurescoreWarning, match="too few independent"):
        found = bootstrap(np.repeat(np.arange(8.0), 10), Quantile(0.9), clusters=CLUSTER)
    assert found.low < found.estimate < found.high == np.inf


def test_one_treated_cluster_has_no_bounds():
    x = np.column_stack([np.ones(80), CLUSTER == 0])
    with pytest.warns(SurescoreWarning, match="In 1 of 2 columns, too few independent"):
        found = bootstrap((x, EVEN.ravel()), Regression(), scheme="wild", clusters=CLUSTER)
    assert np.isinf(ends(found)).tolist() == [[False, True]] * 2


def test_a_regression_on_ones_is_a_mean():
    y = clustered(UNEVEN, 1)[:, 0]
    fit = bootstrap((np.ones(len(y)), y), Regression(), scheme="wild", clusters=UNEVEN)
    assert np.ptp(ends(fit)) == pytest.approx(np.ptp(ends(bootstrap(y, clusters=UNEVEN))), rel=0.1)


@pytest.mark.filterwarnings("ignore::surescore.SurescoreWarning")
def test_fixed_effects_leave_the_slope_its_interval():
    x, y = clustered(UNEVEN, 2).T
    options = {"scheme": "wild", "clusters": UNEVEN}
    found = bootstrap((np.column_stack([x, np.eye(12)[UNEVEN]]), y), Regression(), **options)
    within = [one - (np.bincount(UNEVEN, one) / np.bincount(UNEVEN))[UNEVEN] for one in (x, y)]
    assert ends(found)[:, 0] == pytest.approx(
        ends(bootstrap(within, Regression(), **options)), abs=0.01
    )


@pytest.mark.parametrize(("negative", "positive"), [(-1, 1), (2, 1), (1, 2)])
def test_other_codes_for_two_classes(negative, positive):
    """F1 scores the class 1, and AUC the greater class, as in scikit-learn."""
    truth, scores = EVEN.ravel() > 0, EVEN.ravel() + EVEN.T.ravel()
    labels, guesses = (np.where(one, positive, negative) for one in (truth, scores > 0.5))
    hits = np.sum((labels == 1) & (guesses == 1))
    expected = 2 * hits / (np.sum(labels == 1) + np.sum(guesses == 1))
    assert bootstrap((labels, guesses), "f1").estimate == pytest.approx(expected)
    upper = labels == labels.max()
    area = stats.mannwhitneyu(scores[upper], scores[~upper]).statistic / 1600
    test = permutation_test((labels, scores), "auc", permutation_type="pairings", n_resamples=9)
    assert [bootstrap((labels, scores), "auc").estimate, test.statistic] == pytest.approx(
        [area] * 2
    )


def test_a_multi_label_matrix_is_refused():
    with pytest.raises(InputError, match="multi-label"):
        bootstrap((EVEN > 0, EVEN > 1), F1("macro"))
