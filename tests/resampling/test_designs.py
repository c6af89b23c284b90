"""Each design's spread against its closed form."""

import numpy as np
import pytest

from surescore import InputError, SurescoreWarning, TrimmedMean, bootstrap

RNG = np.random.default_rng(0)
ITEMS, RUNS = 150, 5
SCORES = (
    RNG.normal(size=(ITEMS, 1)) * 0.3 + np.linspace(0.1, 0.9, RUNS) + RNG.normal(size=(ITEMS, RUNS))
)
ITEM, RUN = (labels.ravel() for labels in np.indices(SCORES.shape))
N = SCORES.size
ITEM_VARIANCE, RUN_VARIANCE = SCORES.mean(1).var() / ITEMS, SCORES.mean(0).var() / RUNS
INTERACTION = (SCORES - SCORES.mean(0) - SCORES.mean(1, keepdims=True)).var() / N

DESIGNS = [
    ({}, SCORES.var() / N, "750 items"),
    ({"clusters": ITEM}, ITEM_VARIANCE, "150 clusters"),
    ({"strata": ITEM}, SCORES.var(1).mean() / N, "750 items within 150 strata"),
    ({"strata": RUN}, SCORES.var(0).mean() / N, "750 items within 5 strata"),
    (
        {"clusters": ITEM, "strata": ITEM % 2},
        SCORES.mean(1).reshape(-1, 2).var(0).mean() / ITEMS,
        "150 clusters within 2 strata",
    ),
    (
        {"clusters": ITEM, "within_clusters": True},
        ITEM_VARIANCE + SCORES.var(1).mean() / N,
        "150 clusters, then the items within them",
    ),
    (
        {"clusters": ITEM, "crossed": RUN},
        ITEM_VARIANCE + RUN_VARIANCE + INTERACTION,
        "150 clusters, crossed with 5 levels",
    ),
    ({"scheme": "poisson"}, SCORES.var() / N, "750 items, by Poisson weights"),
    (
        {"scheme": "bayesian", "clusters": RUN},
        RUN_VARIANCE * RUNS / (RUNS + 1),
        "5 clusters, by Bayesian weights",
    ),
]


def average(values, axis, weights=None):
    return np.average(values, axis, weights)


@pytest.mark.parametrize(("statistic", "resamples"), [("mean", 20_000), (average, 2000)])
@pytest.mark.parametrize(("design", "variance", "description"), DESIGNS)
def test_standard_errors(design, variance, description, statistic, resamples):
    order = np.random.default_rng(1).permutation(N)
    design = {key: value[order] if np.ndim(value) else value for key, value in design.items()}
    result = bootstrap(SCORES.ravel()[order], statistic, n_resamples=resamples, rng=0, **design)
    assert result.standard_error == pytest.approx(np.sqrt(variance), rel=3 / np.sqrt(resamples))
    assert result.low < SCORES.mean() < result.high
    assert result.resampled == description


def test_any_labels_name_the_same_clusters():
    expected = bootstrap(SCORES.ravel(), clusters=ITEM, rng=0).confidence_interval
    for labels in ([f"q{item:03}" for item in ITEM], ITEM * 0.5):
        assert bootstrap(SCORES.ravel(), clusters=labels, rng=0).confidence_interval == expected


def test_independent_samples_have_their_own_clusters():
    a, b = SCORES[:100].ravel(), SCORES[100:].ravel()
    result = bootstrap((a, b), "mean_difference", clusters=(ITEM[:500], ITEM[500:]), rng=0)
    variance = SCORES[:100].mean(1).var() / 100 + SCORES[100:].mean(1).var() / 50
    assert result.standard_error == pytest.approx(np.sqrt(variance), rel=0.03)


def test_many_clusters_get_a_grouped_jackknife_with_the_same_skew():
    data = np.random.default_rng(2).lognormal(sigma=2, size=2400)
    options = {"clusters": np.arange(2400) // 2, "method": "BCa", "rng": 0}
    grouped, exact = bootstrap(data, TrimmedMean(0), **options), bootstrap(data, **options)
    assert (grouped.method, exact.method) == ("BCa (grouped jackknife)", "BCa")
    assert grouped.confidence_interval == pytest.approx(exact.confidence_interval, rel=0.01)


def test_strata_that_cannot_vary_are_counted():
    with pytest.warns(SurescoreWarning, match="Strata with one item.*: 2"):
        bootstrap(np.arange(8.0), strata=list("aaaaaabc"), method="BCa", rng=0)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (
            {"clusters": np.where(ITEM < 10, np.nan, ITEM)},
            "clusters is missing for 50 of 750 items",
        ),
        ({"clusters": ["a", "b", np.nan] * 250}, "missing for 250"),
        ({"strata": ["a", None] * 375}, "strata is missing for 375"),
        ({"clusters": ITEM[:9]}, "one label for each of 750 items"),
        ({"clusters": 0 * ITEM}, "one distinct label"),
        ({"clusters": ITEM, "strata": RUN}, "150 span several"),
        ({"crossed": RUN}, "need clusters"),
        ({"clusters": ITEM, "within_clusters": True, "scheme": "poisson"}, "cannot be combined"),
        ({"strata": RUN, "method": "studentized"}, "not with strata"),
        ({"scheme": "bayesian", "statistic": np.max}, "needs a `weights` argument"),
    ],
)
def test_bad_designs(design, message):
    with pytest.raises(InputError, match=message):
        bootstrap(SCORES.ravel(), **design)
