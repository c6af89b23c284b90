"""Permutation tests, against SciPy's exact ones."""

import numpy as np
import pytest
from scipy import stats

import surescore
from surescore import InputError, permutation_test
from surescore._base.native import core

RNG = np.random.default_rng(0)
X, Y, Z = RNG.normal(size=(3, 12)) + np.array([[0.8], [0], [0]])
TABLE = RNG.normal(size=(2, 5, 3))
LABELS = np.array([0, 1, 1, 0, 1])


def mean_difference(a, b, axis):
    return a.mean(axis) - b.mean(axis)


def pearson(x, y, axis):
    return stats.pearsonr(x, y, axis=axis).statistic


def spearman(x, y, axis):
    return pearson(stats.rankdata(x, axis=axis), stats.rankdata(y, axis=axis), axis)


def auc(labels, scores, axis):
    return ((stats.rankdata(scores, axis=axis) * labels).sum(axis) - 6) / 6


def spread_of_means(*samples, axis):
    return np.var([sample.mean(axis) for sample in samples], axis=0)


def kendall(x, y, axis):
    signs = [np.sign(v[..., None] - v[..., None, :]) for v in (x, y)]
    return (signs[0] * signs[1]).sum((-1, -2)) / 12


CALLS = [
    ("independent", (X[:7], Y[:4]), mean_difference, "mean_difference", {}),
    ("independent", (X[:4].round(), Y[:6].round()), mean_difference, "mean_difference", {}),
    ("independent", (TABLE, X[:4, None]), mean_difference, "mean_difference", {"axis": 1}),
    ("independent", (X[:3], Y[:2], Z[:3]), spread_of_means, None, {}),
    (
        "independent",
        (X[:5], Y[:4]),
        lambda a, b: np.median(a) - np.median(b),
        surescore.Difference("median"),
        {},
    ),
    ("samples", (X,), np.mean, "mean", {}),
    ("samples", (X[:8],), np.median, "median", {}),
    ("samples", (X, Y), mean_difference, "mean_difference", {}),
    (
        "samples",
        (TABLE, TABLE[::-1] + 1),
        mean_difference,
        "mean_difference",
        {"axis": -2, "batch": 3},
    ),
    ("samples", (X[:4], Y[:4], Z[:4]), spread_of_means, None, {}),
    ("pairings", (X[:5], Y[:5]), pearson, "pearson", {}),
    ("pairings", (X[:5].round(), Y[:5]), spearman, "spearman", {}),
    ("pairings", (LABELS, Y[:5]), auc, "auc", {}),
    ("pairings", (X[:4], Y[:4]), kendall, "kendall", {}),
    ("pairings", (X[:6],), lambda x: x @ Y[:6], None, {}),
]


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize(("kind", "data", "function", "name", "options"), CALLS)
def test_exact_tests_equal_scipys(kind, data, function, name, options, alternative):
    options = {
        "permutation_type": kind,
        "n_resamples": np.inf,
        "alternative": alternative,
        **options,
    }
    theirs = stats.permutation_test(data, function, **options)
    plain = permutation_test(data, function, **options)
    np.testing.assert_allclose(
        np.sort(plain.null_distribution, 0), np.sort(theirs.null_distribution, 0), atol=1e-12
    )
    for ours in (plain, permutation_test(data, name or function, **options)):
        assert ours.method == "exact"
        np.testing.assert_allclose(ours.statistic, theirs.statistic, atol=1e-12)
        np.testing.assert_allclose(ours.pvalue, theirs.pvalue)


def assert_uniform_over(exact, drawn):
    values, ways = np.unique(exact.round(9), return_counts=True)
    cells = np.searchsorted(values, drawn - 1e-8)
    np.testing.assert_allclose(values[cells], drawn, atol=1e-8)
    counts = np.bincount(cells, minlength=len(values))
    assert stats.chisquare(counts, ways / ways.sum() * len(drawn)).pvalue > 1e-3


DESIGNS = [
    ("independent", (X[:7], Y[:3]), "mean_difference", mean_difference, {}),
    ("independent", (X[:4], Y[:4]), "mean_difference", mean_difference, {}),
    (
        "independent",
        (X[:5], Y[:4]),
        "mean_difference",
        mean_difference,
        {"strata": (list("aabab"), list("bbaa"))},
    ),
    (
        "independent",
        (X[:7], Y[:5]),
        "mean_difference",
        mean_difference,
        {"clusters": (list("aabbbcd"), list("aabcc"))},
    ),
    ("samples", (X[:7], Y[:7]), "mean_difference", mean_difference, {}),
    ("samples", (X, Y), "mean_difference", mean_difference, {"clusters": list("aabbbcdeeeef")}),
    ("pairings", (X[:4], Y[:4]), "pearson", pearson, {}),
    ("pairings", (X[:5], Y[:5]), "spearman", spearman, {"strata": list("ababa")}),
]


@pytest.mark.parametrize(("kind", "data", "name", "function", "design"), DESIGNS)
def test_random_arrangements_are_uniform(kind, data, name, function, design):
    def null(statistic, **options):
        return permutation_test(data, statistic, permutation_type=kind, **design, **options)

    exact = null(function).null_distribution
    assert null(name).p_value == pytest.approx(null(function).p_value)
    for statistic in (name, function):
        count = null(statistic).n_resamples - 1
        runs = [null(statistic, n_resamples=count, rng=seed) for seed in range(40)]
        assert_uniform_over(exact, np.concatenate([run.null_distribution for run in runs]))


def test_designs_count_their_arrangements():
    counts = [
        permutation_test(d, s, permutation_type=k, **o).n_resamples for k, d, s, _, o in DESIGNS
    ]
    assert counts == [120, 70, 10 * 6, 35, 128, 64, 24, 6 * 2]


@pytest.mark.parametrize("first", [3, 333, 500, 990])
def test_large_random_subsets_are_hypergeometric(first):
    marked = (np.arange(1000) % 3 == 0) * 1.0
    null = permutation_test(
        (marked[:first], marked[first:]), "mean_difference", n_resamples=50_000, rng=0
    )
    hits = (
        (null.null_distribution + 334 / (1000 - first)) / (1 / first + 1 / (1000 - first))
    ).round()
    support, counts = np.unique(hits, return_counts=True)
    gaps = np.cumsum(counts) / len(hits) - stats.hypergeom(1000, 334, first).cdf(support)
    assert np.abs(gaps).max() < 1.95 / np.sqrt(len(hits))


@pytest.mark.parametrize("columns", [1, 6])
def test_sign_flips_follow_the_bits_of_their_stream(isa, columns):
    data = np.random.default_rng(1).normal(size=(70_001, columns))
    null = permutation_test(
        data, "mean", permutation_type="samples", n_resamples=3, rng=5
    ).null_distribution
    for resample, row in enumerate(null):
        words = core.random_words(5, [0, 0, resample, 1], 600)
        bits = np.unpackbits(words.view(np.uint8), bitorder="little")[: len(data)]
        np.testing.assert_allclose(row, (1 - 2.0 * bits) @ data / len(data), atol=1e-14)


@pytest.mark.parametrize(
    ("kind", "name"),
    [("samples", "mean_difference"), ("independent", "mean_difference"), ("pairings", "spearman")],
)
def test_threads_and_instruction_sets_change_no_bit(set_threads, isa, kind, name):
    data = tuple(np.random.default_rng(2).normal(size=(2, 3001)))

    def null():
        return permutation_test(
            data, name, permutation_type=kind, n_resamples=1000, rng=3
        ).null_distribution

    set_threads(5)
    found = null()
    set_threads(1)
    core.force_isa("scalar")
    np.testing.assert_array_equal(found, null())


def test_ties_up_to_rounding_are_ties():
    data = ([0.1] * 4, [0.1, 0.1, 0.1, 0.9])
    assert (
        permutation_test(data, lambda a, b: abs(a.mean() - b.mean()), alternative="greater").pvalue
        == 1
    )
    assert permutation_test(data, "mean_difference").pvalue == 1


@pytest.mark.parametrize("statistic", ["mean_difference", mean_difference])
@pytest.mark.parametrize("kind", ["samples", "independent"])
def test_ties_at_a_statistic_of_zero(statistic, kind):
    a, b = np.array([1, 2, 7, 4, 6, 3]), np.array([3, 4, 2, 6, 5, 3])
    options = {"permutation_type": kind, "alternative": "less"}
    whole = stats.permutation_test((a, b), lambda a, b: a.sum() - b.sum(), **options)
    assert permutation_test((a / 10, b / 10), statistic, **options).pvalue == pytest.approx(
        whole.pvalue
    )


@pytest.mark.parametrize(("resamples", "least"), [(1, 1 / 2), (999, 1 / 1000)])
def test_a_p_value_is_never_zero(resamples, least):
    data = (np.arange(100.0) + 1000, np.arange(100.0))
    assert (
        permutation_test(
            data, "mean_difference", n_resamples=resamples, alternative="greater", rng=0
        ).pvalue
        == least
    )


@pytest.mark.parametrize("kind", ["samples", "independent"])
def test_data_far_from_zero_gives_the_same_p_value(kind):
    far = 1e9 + 1e-3 * np.random.default_rng(3).normal(size=(2, 2000))
    found = [
        permutation_test(tuple(data), "mean_difference", permutation_type=kind, rng=0)
        for data in (far, far - 1e9)
    ]
    assert found[0].statistic == pytest.approx(found[1].statistic, rel=1e-6)
    assert found[0].p_value == pytest.approx(found[1].p_value, abs=2e-3)


def test_flipping_clusters_holds_the_level_where_flipping_items_does_not():
    rng, clusters = np.random.default_rng(4), np.repeat(np.arange(20), np.arange(1, 21))
    data = rng.normal(size=(20, 2000))[clusters] + rng.normal(size=(len(clusters), 2000))
    options = {"permutation_type": "samples", "n_resamples": 399, "rng": 0}
    assert (
        0.03
        < (permutation_test(data, "mean", clusters=clusters, **options).p_value <= 0.05).mean()
        < 0.065
    )
    assert (permutation_test(data, "mean", **options).p_value <= 0.05).mean() > 0.3


def test_the_difference_of_a_statistic_of_pairs_swaps_whole_pairs():
    def difference(labels_a, a, labels_b, b, axis):
        return auc(labels_a, a, axis) - auc(labels_b, b, axis)

    options = {"permutation_type": "samples"}
    ours = permutation_test((LABELS, X[:5], LABELS, Y[:5]), surescore.Difference("auc"), **options)
    theirs = stats.permutation_test(
        (X[:5], Y[:5]), lambda a, b, axis: difference(LABELS, a, LABELS, b, axis), **options
    )
    assert ours.p_value == pytest.approx(theirs.pvalue)


def test_published_spearman_check():
    data = ([1, 3, 2, 5, 4], [1, 2, 3, 4, 5])
    result = permutation_test(data, "spearman", permutation_type="pairings", alternative="greater")
    assert (result.statistic, result.p_value) == pytest.approx((0.8, 8 / 120))


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        (X, "mean", {}, "two or more samples"),
        ((X, Y), "pearson", {}, "needs permutation_type='pairings'"),
        ((X, 0 * Y), "pearson", {"permutation_type": "pairings"}, "a sample is constant"),
        ((X, Y), "pearson", {"permutation_type": "pairings", "clusters": X}, "takes no clusters"),
        ((X, Y[:5]), "mean_difference", {"permutation_type": "samples"}, "same length"),
        (
            (X, Y),
            "mean_difference",
            {"permutation_type": "paired"},
            "permutation_type must be one of",
        ),
        ((X, Y), "mean_difference", {"clusters": np.arange(12)}, "a tuple with labels for each"),
        ((X, [1, np.nan]), "mean_difference", {}, "1 NaN"),
        (
            (np.ones(10**5), X),
            "t",
            {"n_resamples": np.inf},
            "exact test would need more",
        ),
    ],
)
def test_bad_input(data, statistic, options, message):
    with pytest.raises(InputError, match=message):
        permutation_test(data, statistic, **options)


def test_values_are_never_swapped_with_their_weights():
    with pytest.raises(InputError, match="would swap the values and weights"):
        permutation_test((X**2, Y**2), "weighted_mean", permutation_type="samples")


def test_arrangements_with_one_class_in_a_sample_are_left_out():
    labels, scores = np.array([0, 0, 1, 0, 0, 1]), X[:6]

    def auc(items):
        positive = labels[items] == 1
        return (scores[items][positive, None] > scores[items][~positive]).mean()

    def difference(a, b):
        return auc(a) - auc(b) if labels[a].sum() == 1 else np.nan

    null = stats.permutation_test(([0, 1, 2], [3, 4, 5]), difference)
    defined = null.null_distribution[~np.isnan(null.null_distribution)]
    data = (labels[:3], scores[:3], labels[3:], scores[3:])
    with pytest.warns(surescore.SurescoreWarning, match="left out.*: 8"):
        result = permutation_test(data, surescore.Difference("auc"), alternative="less")
    assert result.p_value == pytest.approx(np.mean(defined <= null.statistic))
