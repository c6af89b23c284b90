"""Substitution, contamination and calibration: check values, false positives and power."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from surescore import InputError, SurescoreWarning, audit

FEW = {"n_resamples": 99}


def rejections(run, count):
    return np.mean(
        [run(np.random.default_rng(seed), seed).p_value <= 0.05 for seed in range(count)]
    )


def assert_size_and_power(make, effect, nulls=200):
    """`make(effect)` runs an audit on fresh data."""
    assert rejections(make(0), nulls) <= 0.05 + 2.5 * math.sqrt(0.05 * 0.95 / nulls)
    assert rejections(make(effect), 20) >= 0.85


def test_substitution_check_values():
    result = audit.substitution(["ab", "ab"], ["ac", "ac"])
    assert (result.estimate, result.p_value) == pytest.approx((1, 1 / 3))
    assert (
        audit.substitution([[1], [1], []], [[1, 2], [], [3]], length=1).estimate
        == audit.substitution(["a", "a", ""], ["a", "", "c"]).estimate
    )
    assert audit.substitution(["same"] * 30, ["same"] * 30).p_value == 1


def test_the_energy_distance_against_its_definition():
    a, b = np.random.default_rng(0).normal(size=(2, 7, 3))

    def mean_distance(pairs):
        return np.mean([np.linalg.norm(x - y) for x, y in pairs])

    within = sum(mean_distance(itertools.combinations(side, 2)) for side in (a, b[:5]))
    expected = 2 * mean_distance(itertools.product(a, b[:5])) - within
    assert audit.substitution_by_logprobs(a, b[:5]).estimate == pytest.approx(expected)


def test_substitution_with_prompts_in_unequal_shares():
    prompts = np.repeat([0, 1], [30, 10]), np.repeat([0, 1], [10, 30])

    def tokens(effect):
        def run(rng, seed):
            sides = [
                (rng.random((40, 8)) < 0.2 + shift) + 5 * prompt[:, None]
                for prompt, shift in zip(prompts, (0, effect), strict=True)
            ]
            return audit.substitution(*sides, prompts=prompts, rng=seed, **FEW)

        return run

    def logprobs(effect):
        def run(rng, seed):
            sides = [
                rng.normal(size=40) * scale - 9 * prompt
                for prompt, scale in zip(prompts, (1, 1 + effect), strict=True)
            ]
            return audit.substitution_by_logprobs(*sides, prompts=prompts, rng=seed, **FEW)

        return run

    assert_size_and_power(tokens, 0.25)
    assert_size_and_power(logprobs, 3)


def test_prompts_that_cannot_be_compared():
    result = audit.substitution(list("abc"), list("abc"), prompts=(list("ppq"), list("ppr")))
    assert result.n_items == 4
    assert "lacks two on each side: 2" in result.warnings[0]
    with pytest.raises(InputError, match="no prompt has two"):
        audit.substitution(list("ab"), list("ab"), prompts=(list("pq"), list("pq")))


def test_exchangeability_check_value():
    result = audit.exchangeability(list("hcaibgdfe"), lambda texts: [1, 0, 2, 0, 3, 0], shuffles=1)
    assert (result.estimate, result.p_value) == pytest.approx((2, 0.0371), abs=1e-4)


def test_size_and_power_of_exchangeability():
    def make(memory):
        def run(rng, seed):
            order = rng.permutation(60)
            bigrams = rng.normal(size=(60, 60))
            bigrams[order[:-1], order[1:]] += memory

            def log_likelihoods(texts):
                ids = np.array([text.split() for text in texts], int)
                return bigrams[ids[:, :-1], ids[:, 1:]].sum(axis=1)

            return audit.exchangeability(
                [f"{i:02}" for i in order], log_likelihoods, shards=12, shuffles=5, rng=seed
            )

        return run

    assert_size_and_power(make, 1)


def test_a_grouped_benchmark_is_noticed():
    examples = [
        f"{topic} question {n * 7 % 10}"
        for topic in ("sums", "maps", "kings", "cells")
        for n in range(10)
    ]
    with pytest.warns(SurescoreWarning, match="sorted or grouped"):
        assert audit.exchangeability(examples, lambda texts: [-1.1] * len(texts)).p_value == 1


def test_min_k_scores():
    rows = audit.min_k([[-1, -5, -2, -3, -4] * 2, [-7], -np.arange(100.0)], k=0.29).rows
    assert [row["score"] for row in rows] == [-5, -7, -85]


def test_size_and_power_of_min_k_and_the_holdout_gap():
    members = np.arange(40) % 2

    def min_k(effect):
        return lambda rng, seed: audit.min_k(
            -rng.exponential(size=(40, 20)) / (1 + effect * members[:, None]),
            members=members,
            rng=seed,
            **FEW,
        )

    def holdout(effect):
        return lambda rng, seed: audit.holdout_gap(
            rng.random(200) < 0.5 + effect, rng.random(80) < 0.5, rng=seed, **FEW
        )

    assert_size_and_power(min_k, 0.5, nulls=100)
    assert_size_and_power(holdout, 0.25)


def test_holdout_intervals():
    result = audit.holdout_gap(np.arange(70) < 56, np.arange(80) < 48)
    assert (result.low, result.high) == pytest.approx(
        (0.0524, 0.3339), abs=1e-4
    )  # Newcombe (1998).
    a, b = np.random.default_rng(0).normal(size=(2, 30))
    result = audit.holdout_gap(a, 3 * b[:9])
    low, high = stats.ttest_ind(a, 3 * b[:9], equal_var=False).confidence_interval()
    assert result.low <= low < high <= result.high < result.low + 1.3 * (high - low)


def test_calibration_by_hand():
    result = audit.calibration([1, 0, 1, 1], [0.9, 0.9, 0.3, 0.5], bins=2)
    assert result.estimate == pytest.approx((1.2 + 0.8) / 4)
    assert result.measures["Brier score"].estimate == pytest.approx((0.01 + 0.81 + 0.49 + 0.25) / 4)
    assert [(row["confidence"], row["accuracy"].estimate) for row in result.rows] == [
        (0.4, 1),
        (0.9, 0.5),
    ]
    assert "Reliability" in result.report().to_html()


def test_size_power_and_coverage_of_calibration():
    def make(excess):
        def run(rng, seed):
            confidence = rng.uniform(0.3, 1, 400)
            return audit.calibration(
                rng.random(400) < confidence - excess, confidence, rng=seed, **FEW
            )

        return run

    assert_size_and_power(make, 0.15)
    for excess in (0, 0.05, 0.2):
        results = [make(excess)(np.random.default_rng(seed), seed) for seed in range(60)]
        assert np.mean([result.low <= excess <= result.high for result in results]) > 0.88


def test_size_and_power_of_entropy_calibration():
    prompt, position = np.indices((30, 6)).reshape(2, -1)

    def make(drift):
        def run(rng, seed):
            entropy, loss = (
                3 + rng.normal(size=(2, 30))[:, prompt] * 0.3 + rng.normal(size=(2, 180))
            )
            loss[position > rng.integers(2, 9, 30)[prompt]] = np.nan
            return audit.entropy_calibration(
                prompt, position, entropy + drift * position, loss, rng=seed, **FEW
            )

        return run

    assert_size_and_power(make, 0.25, nulls=150)
    rows = make(1)(np.random.default_rng(0), 0).rows
    assert [row["gap"].estimate for row in rows] == pytest.approx(range(6), abs=0.9)


def test_a_small_spread_out_holdout_is_not_a_gap():
    rng = np.random.default_rng(0)
    found = [
        audit.holdout_gap(rng.normal(size=200), 3 * rng.normal(size=20), n_resamples=99).p_value
        for _ in range(200)
    ]
    assert np.mean(np.array(found) <= 0.05) <= 0.08


def test_perfect_separation_of_a_few_texts_is_not_certainty():
    result = audit.min_k(-np.arange(6.0)[:, None], members=[1, 1, 1, 0, 0, 0])
    assert result.low < 0.7 < result.estimate == 1


@pytest.mark.parametrize(
    ("stated", "accuracy"), [(0.9, 0.75), (0.99, 0.93), (0.99, 0.6), (0.5, 0.55)]
)
def test_the_calibration_errors_interval_covers_on_few_items(stated, accuracy):
    rng = np.random.default_rng(0)
    found = [
        audit.calibration(rng.random(30) < accuracy, [stated] * 30, n_resamples=199)
        for _ in range(60)
    ]
    assert np.mean([one.low <= abs(stated - accuracy) <= one.high for one in found]) >= 0.93


def test_constant_scores_keep_a_width():
    """No event in 50 items allows a share of 7.1% of them, by Wilson's bound."""
    unseen = stats.binomtest(0, 50).proportion_ci(method="wilson").high
    found = audit.calibration([1] * 50, [1.0] * 50, **FEW)
    brier = found.measures["Brier score"]
    assert (brier.low, brier.high) == pytest.approx((0, unseen))
    unseen = 1 - 0.0375 ** (1 / 50)  # Scores between the bounds get the allowance of `compare`.
    assert found.measures["confidence less accuracy"].high == pytest.approx(unseen)
    gap = audit.holdout_gap([0.5] * 50, [0.5] * 50, **FEW)
    assert (gap.low, gap.high) == pytest.approx((-unseen / 2**0.5, unseen / 2**0.5))
    assert found.warnings == gap.warnings == ()


def test_an_interval_with_no_width_is_named():
    gap = audit.holdout_gap([3.1] * 20, [2.7] * 30, **FEW)
    (warning,) = gap.warnings
    assert f"'{gap.statistic}' has no width" in warning
    (warning,) = audit.min_k([[-1.0, -2.0]] * 5, **FEW).warnings
    assert "'mean Min-K% score' has no width" in warning
