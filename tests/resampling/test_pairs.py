import numpy as np
import pytest
from scipy import stats

from surescore import InputError, SurescoreWarning, adjust_p_values, all_pairs, bootstrap

RNG = np.random.default_rng(0)
SCORES = RNG.normal(size=(400, 1)) + RNG.normal(size=(400, 6)) + np.linspace(0, 0.3, 6)


def test_each_pair_is_a_paired_t_test():
    result = all_pairs(SCORES + 1e6, rng=0)
    expected = stats.ttest_rel(SCORES[:, result.a], SCORES[:, result.b])
    assert len(result.a) == 15
    np.testing.assert_allclose(result.p_value, expected.pvalue, rtol=1e-7)
    np.testing.assert_allclose((result.low, result.high), expected.confidence_interval(), atol=1e-9)


def test_equally_correlated_models_give_tukeys_intervals():
    scores = np.random.default_rng(1).normal(size=(5000, 8))
    result = all_pairs(scores, rng=0)
    critical = (result.simultaneous_high - result.estimate) / result.standard_error
    assert critical == pytest.approx(
        stats.studentized_range.ppf(0.95, 8, 5000) / np.sqrt(2), rel=0.02
    )


def test_step_down_p_values_against_a_plain_loop():
    result = all_pairs(SCORES, n_resamples=2000, rng=0)
    moved = result.model_distribution - SCORES.mean(0)[:, None]
    spread = (SCORES[:, result.a] - SCORES[:, result.b]).std(0) / 20
    t_values = np.abs(moved[result.a] - moved[result.b]) / spread[:, None]
    holm, previous = adjust_p_values(result.p_value), 0
    for pair in np.argsort(result.p_value):
        maxima = t_values[result.p_value >= result.p_value[pair]].max(0)
        count = (maxima >= stats.norm.isf(result.p_value[pair] / 2)).sum()
        previous = max(previous, (count + 1) / 2001)
        assert result.p_adjusted[pair] == pytest.approx(
            np.clip(previous, result.p_value[pair], holm[pair])
        )


def test_the_family_wise_error_is_held_with_clusters():
    rng, clusters = np.random.default_rng(2), np.arange(120) % 30
    misses = rejections = 0
    for seed in range(600):
        scores = rng.normal(size=(30, 5))[clusters] + rng.normal(size=(120, 5))
        result = all_pairs(scores, clusters=clusters, n_resamples=499, rng=seed)
        misses += ((result.simultaneous_low > 0) | (result.simultaneous_high < 0)).any()
        rejections += (result.p_adjusted <= 0.05).any()
    assert 0.025 < misses / 600 < 0.075
    assert 0.025 < rejections / 600 < 0.075


@pytest.mark.parametrize("shape", [(400,), (400, 6)])
def test_ratios_with_strata_and_a_baseline(shape):
    weights, strata = np.random.default_rng(3).uniform(1, 9, shape), np.arange(400) % 4
    table = np.broadcast_to(weights.reshape(400, -1), SCORES.shape)
    scores = (SCORES + strata[:, None] * np.arange(6)) * table
    result = all_pairs(scores, weights=weights, strata=strata, baseline=2, rng=0)
    ratios = bootstrap((scores, table), "ratio", strata=strata, rng=1)
    assert (result.a.tolist(), set(result.b)) == ([0, 1, 3, 4, 5], {2})
    assert result.estimate == pytest.approx(ratios.estimate[result.a] - ratios.estimate[2])
    differences = ratios.bootstrap_distribution[result.a] - ratios.bootstrap_distribution[2]
    assert result.standard_error == pytest.approx(differences.std(1), rel=0.04)


def test_identical_and_nearly_identical_models():
    scores = np.column_stack([SCORES[:, 0], SCORES[:, 0], SCORES[:, 0] + 1e-9 * SCORES[:, 1]])
    with pytest.warns(SurescoreWarning, match="never varies.*: 1"):
        result = all_pairs(scores, rng=0)
    assert result.p_adjusted[0] == 1
    assert result.standard_error[1] == pytest.approx(1e-9 * stats.sem(SCORES[:, 1]), rel=1e-4)


def test_holm_and_benjamini_hochberg():
    p_values = np.array([[0.01, 0.04], [np.nan, 0.03], [0.005, 0.9]])
    holm = [[0.04, 0.09], [np.nan, 0.09], [0.025, 0.9]]
    np.testing.assert_allclose(adjust_p_values(p_values), holm)
    many = np.random.default_rng(4).random(50) ** 3
    np.testing.assert_allclose(
        adjust_p_values(many, method="bh"), stats.false_discovery_control(many)
    )
    with pytest.raises(InputError, match=r"lie in \[0, 1\]"):
        adjust_p_values([1.5])


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (SCORES[:, 0], {}, r"must be \[items, models\]"),
        (SCORES, {"baseline": 6}, "baseline must be"),
        (SCORES, {"weights": -np.ones(400)}, "must not be negative"),
        (SCORES, {"strata": np.arange(400)}, "every stratum has one unit"),
    ],
)
def test_bad_input(scores, options, message):
    with pytest.raises(InputError, match=message):
        all_pairs(scores, **options)


@pytest.mark.parametrize("n_items", [2, 6])
def test_a_difference_that_never_varies_is_no_surer_than_its_signs(n_items):
    with pytest.warns(SurescoreWarning, match="never varies"):
        result = all_pairs(np.tile([2.0, 0.0], (n_items, 1)), rng=0)
    expected = stats.binomtest(n_items, n_items).pvalue
    assert (result.p_value[0], result.p_adjusted[0]) == pytest.approx((expected, expected))


@pytest.mark.parametrize("adjustment", ["holm", "bh"])
def test_other_adjustments(adjustment):
    result = all_pairs(SCORES, adjustment=adjustment, n_resamples=9, rng=0)
    assert result.p_adjusted == pytest.approx(adjust_p_values(result.p_value, method=adjustment))
    expected = stats.ttest_rel(SCORES[:, result.a], SCORES[:, result.b])
    assert result.simultaneous_low == pytest.approx(expected.confidence_interval(1 - 0.05 / 15).low)


@pytest.mark.parametrize("kind", ["few items", "passes", "uneven clusters"])
def test_simultaneous_intervals_cover_small_samples(kind):
    rng, truth, covered = np.random.default_rng(5), np.zeros(5), []
    clusters = np.arange(20).repeat(100 // np.arange(1, 21)) if kind == "uneven clusters" else None
    for _ in range(300):
        scores = rng.normal(size=(5, 5)) if clusters is None else rng.normal(size=(20, 5))[clusters]
        if kind == "passes":
            truth = np.linspace(0.6, 0.95, 5)
            scores = rng.random((10, 5)) < truth
        found = all_pairs(scores, clusters=clusters, n_resamples=99, rng=0)
        misses = np.abs(found.estimate - truth[found.a] + truth[found.b])
        covered.append((misses <= found.simultaneous_high - found.estimate).all())
    assert np.mean(covered) > 0.93
