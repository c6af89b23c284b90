import numpy as np
import pytest
from scipy import stats

from surescore import Battles, InputError, Metric, Results, compare
from surescore._inference._sign_flips import sign_flip_p_values


def table(scores, *, metric=None, **extra):
    """Results from {model: scores}. Each extra column is given for one model's items."""
    columns = {
        "model": [name for name, row in scores.items() for _ in row],
        "item": [index for row in scores.values() for index in range(len(row))],
        "score": [value for row in scores.values() for value in row],
    } | {name: list(cells) * len(scores) for name, cells in extra.items()}
    return Results(columns, metrics={"m": metric or Metric()})


@pytest.mark.parametrize(
    ("passes", "n", "low", "high"),
    [(7, 10, 0.3968, 0.8922), (0, 25, 0, 0.1332), (0, 5000, 0, 8e-4)],
)
def test_wilson_values(passes, n, low, high):
    score = compare(table({"a": [1] * passes + [0] * (n - passes)})).benchmarks[0].models[0]
    assert (score.low, score.high) == pytest.approx((low, high), abs=1e-4)


@pytest.mark.parametrize(("gained", "lost"), [(0, 0), (4, 0), (6, 0), (15, 6), (20, 3)])
def test_pass_fail_pairs_get_the_exact_test_and_an_interval_that_agrees(gained, lost):
    a, b = [1] * gained + [0] * lost + [1] * 20, [0] * gained + [1] * lost + [1] * 20
    pair = compare(table({"a": a, "b": b})).benchmarks[0].pairs[0]
    assert pair.p_value == pytest.approx(
        stats.binomtest(lost, gained + lost).pvalue if gained else 1
    )
    assert (pair.low > 0) == (pair.p_value <= 0.05)
    assert pair.low < pair.high


def test_symmetric_differences_get_the_paired_t_interval():
    shifts = np.linspace(-3, 3, 400) + 0.2
    pair = compare(table({"a": 5 + shifts, "b": np.full(400, 5.0)})).benchmarks[0].pairs[0]
    oracle = stats.ttest_1samp(shifts, 0)
    assert (pair.low, pair.high) == pytest.approx(oracle.confidence_interval())
    assert pair.p_value == pytest.approx(oracle.pvalue)


def test_perplexity_is_a_transformed_ratio():
    rng = np.random.default_rng(0)
    tokens = rng.integers(10, 200, 40)
    a = tokens * rng.normal(3, 0.3, 40)
    b = a + tokens * rng.normal(0.2, 0.05, 40)
    metric = Metric(higher_is_better=False, aggregate="ratio", transform="exp")
    one = compare(table({"b": b, "a": a}, metric=metric, weight=tokens)).benchmarks[0]
    expected = np.exp([a.sum() / tokens.sum(), b.sum() / tokens.sum()])
    assert [row.estimate for row in one.models] == pytest.approx(expected)
    assert one.pairs[0].estimate == pytest.approx(expected[0] - expected[1])
    assert one.pairs[0].low < one.pairs[0].estimate < one.pairs[0].high < 0


def test_gaps_are_counted():
    result = compare(table({"a": [1, 0, 1, 1], "b": [1, None, 0, 0]}, cluster=[1, 1, None, 2]))
    assert result.benchmarks[0].pairs[0].n_items == 3
    for phrase in ("1 missing score", "b lacks 1", "no cluster id on 1 item"):
        assert phrase in " ".join(result.warnings)


def test_duplicates_and_changed_content_are_counted():
    rows = {"model": list("aab"), "item": [1, 1, 1], "score": [1, 0, 1], "item_hash": list("xxy")}
    warnings = " ".join(compare(Results(rows)).warnings)
    assert "1 duplicate row" in warnings
    assert "content of 1 item" in warnings


@pytest.mark.parametrize(("n_lost", "noise"), [(0, 0), (7, 0), (30, 0), (30, 1e-7)])
def test_signs_are_flipped_exactly_whatever_the_seed(n_lost, noise):
    # With noise the sums are too close to tell apart, and count as tied.
    gaps = np.where(np.arange(80) < n_lost, -1, 1) + np.random.default_rng(0).normal(0, noise, 80)
    (flipped,) = sign_flip_p_values(gaps[None])
    exact = stats.binomtest(n_lost, 80).pvalue
    assert flipped == pytest.approx(exact, rel=0.01, abs=0)
    results = table({"a": 3.5 + gaps, "b": np.full(80, 3.5)})
    first, second = (compare(results, rng=seed).benchmarks[0].pairs[0] for seed in (0, 1))
    assert first.p_value == second.p_value >= 0.99 * flipped


def test_variation_between_seeds():
    means = np.linspace(0.1, 0.9, 5)
    scores = np.random.default_rng(0).random((5, 150)) < means[:, None]
    run, item = np.indices(scores.shape).reshape(2, -1)
    results = Results({"model": ["a"] * 750, "item": item, "run": run, "score": scores.ravel()})
    assert "--runs seeds" in " ".join(compare(results).warnings)
    score = compare(results, runs="seeds").benchmarks[0].models[0]
    assert score.high - score.low > 0.7


@pytest.mark.parametrize(
    "options", [{"baseline": "z"}, {"metric": "z"}, {"confidence_level": 95}, {"rng": -1}]
)
def test_bad_options(options):
    with pytest.raises(InputError):
        compare(table({"a": [1, 0]}), **options)


def test_an_infinite_score_is_named():
    with pytest.raises(InputError, match="-inf, for model 'a' on item '1'"):
        compare(table({"a": [1, -np.inf]}))


def test_a_perplexity_that_overflows_is_compared_by_its_log():
    metric = Metric(higher_is_better=False, transform="exp")
    found = compare(table({"a": [800, 900, 700], "b": [2, 3, 4]}, metric=metric))
    assert (found.benchmarks[0].metric, found.benchmarks[0].pairs[0].estimate) == ("log m", -797)
    assert "its log is compared" in found.warnings[0]


@pytest.mark.parametrize("scores", [[1, 130], [3], [1, 130, 2], [1, 2, 260, 1, 3, 2, 2, 130]])
def test_an_end_that_overflows_is_infinite_and_never_nan(scores):
    metric = Metric(higher_is_better=False, transform="exp")
    found = compare(table({"a": scores, "b": [one / 2 for one in scores]}, metric=metric))
    pair = found.benchmarks[0].pairs[0]
    assert pair.low <= pair.estimate <= pair.high


def test_an_interval_stays_within_a_known_metrics_range():
    rows = {"model": ["a"] * 3, "item": [0, 1, 2], "score": [-0.1, -0.2, -5]}
    ends = [
        compare(Results(rows, metrics={name: Metric()})).benchmarks[0].models[0].high
        for name in ("logprob", "margin")
    ]
    assert ends[0] == 0 < ends[1]


def test_constant_scores_keep_a_width_or_get_a_warning():
    ties = Battles({"model_a": ["x"] * 400, "model_b": ["y"] * 400, "winner": ["tie"] * 400})
    wilson = stats.binomtest(200, 400).proportion_ci(method="wilson")
    # A share of 0.8% at either bound is missed by 400 items 3.75% of the time.
    unseen = 0.5 + np.array([-0.5, 0.5]) * (1 - 0.0375 ** (1 / 400))
    for results, ends in ((ties, [*wilson]), (table({"x": [0.5] * 400, "y": [0.5] * 400}), unseen)):
        (found,) = compare(results).benchmarks
        assert [found.models[0].low, found.models[0].high] == pytest.approx(ends, abs=1e-3)
        assert found.pairs[0].low < 0 < found.pairs[0].high
    (warning,) = compare(table({"x": [2, 5, 900] * 9, "y": [2, 5, 900] * 9})).warnings
    assert "the difference in 1 pair has no width" in warning
