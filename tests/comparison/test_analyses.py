import itertools

import numpy as np
import pytest
from scipy import stats

from surescore import Battles, InputError, Metric, Results, compare, power


def grid(scores, axes="model item", *, metric=None, **extra):
    """Results from an array whose axes are named. Extra columns broadcast against it."""
    scores = np.asarray(scores, float)
    columns = dict(
        zip(axes.split(), np.indices(scores.shape).reshape(scores.ndim, -1), strict=True)
    )
    columns |= {name: np.broadcast_to(cells, scores.shape).ravel() for name, cells in extra.items()}
    return Results(columns | {"score": scores.ravel()}, metrics={"m": metric or Metric()})


def only(results, **options):
    return compare(results, **options).benchmarks[0]


def passes(*counts, n):
    return np.arange(n) < np.array(counts)[:, None]


def test_ranks_and_tiers_follow_the_tests():
    one = only(grid(passes(90, 85, 80, 20, n=100)))
    assert [(row.rank_low, row.rank_high) for row in one.models] == [(1, 2), (1, 3), (2, 3), (4, 4)]
    assert one.tiers == (("0", "1"), ("1", "2"), ("3",))


def test_equivalence_is_two_one_sided_t_tests():
    shifts = np.linspace(-3, 3, 400) + 0.05
    low, high = stats.ttest_1samp(shifts, 0).confidence_interval(0.9)
    for margin, expected in ((high + 1e-6, True), (high - 1e-6, False)):
        found = only(grid([5 + shifts, np.full(400, 5)]), margin=margin).pairs[0].equivalence
        assert (found.low, found.high) == pytest.approx((low, high))
        assert found.is_equivalent == expected


def test_negative_flips_are_over_all_items():
    [flips] = only(grid([[1, 1, 0, 0], [1, 0, 1, 0]]), baseline="0").flips
    assert (flips.gained, flips.lost, flips.negative_flip_rate.estimate) == (("2",), ("1",), 0.25)


def test_max_t_gains_on_holm_and_holds_its_level():
    rng = np.random.default_rng(0)
    results = grid(rng.normal(size=(8, 300)) + np.linspace(0, 0.4, 8)[:, None])
    holm, max_t = (only(results, adjustment=name).pairs for name in ("holm", "max-t"))
    assert all(b.p_value <= b.p_adjusted <= a.p_adjusted for a, b in zip(holm, max_t, strict=True))
    assert sum(b.p_adjusted < 0.9 * a.p_adjusted for a, b in zip(holm, max_t, strict=True)) > 5
    nulls = (grid(rng.random((5, 60)) < 0.7) for _ in range(200))
    found = (only(null, adjustment="max-t", n_resamples=499).pairs for null in nulls)
    assert np.mean([min(pair.p_adjusted for pair in pairs) <= 0.05 for pairs in found]) <= 0.06


def test_max_t_gives_way_on_few_items():
    result = compare(grid(passes(3, 5, 9, n=10)), adjustment="max-t")
    assert result.benchmarks[0].adjustment == "holm"
    assert "not max-T" in result.warnings[0]


def test_pass_at_k_and_its_relatives():
    [row] = only(grid([passes(6, 6, n=10)], "model item run"), k=4).attempts
    found = [one.estimate for one in (row.pass_at_k, row.pass_hat_k, row.g_pass_75, row.mg_pass)]
    assert found == pytest.approx([209 / 210, 1 / 14, 19 / 42, 11 / 42])


@pytest.mark.parametrize("best", [max, min])
def test_best_of_k_is_the_mean_over_subsets(best):
    scores = np.random.default_rng(0).normal(size=(1, 3, 5))
    metric = Metric(higher_is_better=best is max)
    rows = only(grid(scores, "model item run", metric=metric)).attempts
    assert [row.k for row in rows] == [1, 2, 3, 4, 5]
    for row in rows:
        subsets = [one for item in scores[0] for one in itertools.combinations(item, row.k)]
        assert row.best_of_k.estimate == pytest.approx(np.mean(list(map(best, subsets))))


def test_items_with_too_few_attempts_are_counted():
    result = compare(grid([[[1, 0, 1], [1, 1, np.nan]]], "model item run"), k=[3, 7])
    assert [(row.k, row.n_items) for row in result.benchmarks[0].attempts] == [(3, 1)]
    assert "fewer than 3 attempts" in " ".join(result.warnings)


def test_variance_is_traced_to_its_sources():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 2, (1, 3000, 1, 1)) + rng.normal(0, 1, (1, 3000, 3, 2))
    scores += rng.normal(0, 1, (1, 3000, 3, 1)) + np.array([[-1], [0], [1]])
    [row] = only(grid(scores, "model item variant run")).variance
    assert np.array([row.items, row.variants, row.runs]) * row.total == pytest.approx(
        [4, 2, 1], rel=0.08
    )


def test_variants_spread_and_flip():
    scores = [passes(8, 4, n=10), passes(5, 6, n=10)[:, ::-1]]
    one = only(grid(scores, "model variant item"))
    assert [row.estimate for row in one.variants] == pytest.approx([0.8, 0.4, 0.5, 0.6])
    assert [(row.worst, row.best, row.ceiling) for row in one.variant_spreads] == [
        (0.4, 0.8, 0.8),
        (0.5, 0.6, 0.6),
    ]
    assert not one.rank_flips  # Ten items cannot show it.
    one = only(grid(np.tile(scores, 30), "model variant item"))
    assert [(row.a_leads, row.b_leads) for row in one.rank_flips] == [(1, 1)]


def test_a_gap_between_groups_matches_fisher_and_newcombe():
    scores = np.concatenate([np.arange(70) < 56, np.arange(80) < 48])
    [gap] = only(grid([scores], group=np.repeat(["a", "b"], [70, 80]))).group_gaps
    assert (gap.estimate, gap.low, gap.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)
    assert gap.p_value == pytest.approx(
        2 * stats.fisher_exact([[56, 14], [48, 32]], "greater").pvalue
    )


def test_gaps_between_clustered_groups_hold_their_level():
    rng = np.random.default_rng(0)
    scores = np.repeat(rng.normal(size=(600, 20)), 3, axis=1) + rng.normal(size=(600, 60))
    results = grid(scores, cluster=np.arange(60) // 3, group=np.arange(60) < 18)
    gaps = only(results, baseline="0", n_resamples=9).group_gaps
    assert 0.005 < np.mean([gap.p_value <= 0.05 for gap in gaps]) < 0.06


def test_shrinkage_brings_small_groups_nearer_the_truth():
    rng = np.random.default_rng(0)
    truth, group = rng.uniform(0.5, 0.8, 40), np.repeat(np.arange(40), [5, 40] * 20)
    rows = only(grid([rng.random(len(group)) < truth[group]], group=group)).groups
    errors = np.array(
        [np.array([row.estimate, row.shrunk]) - truth[int(row.group)] for row in rows]
    )
    raw, shrunk = (errors**2).mean(axis=0)
    assert shrunk < raw / 2


def test_cost_per_solved_item_and_the_frontier():
    rows = only(grid(passes(0, 100, 50, 160, n=200), cost=[[0.5], [1], [2], [4]])).costs
    assert [row.per_solved.estimate for row in rows] == pytest.approx([np.inf, 2, 8, 5])
    assert [row.on_frontier for row in rows] == [True, True, False, True]
    assert [row.frontier_probability for row in rows] == [1, 1, 0, 1]
    tied = only(grid([[0, 1] * 100, [1, 0] * 100], cost=[[1], [2]])).costs
    assert tied[1].frontier_probability == pytest.approx(0.47, abs=0.06)


def test_the_interval_is_for_the_average_that_is_reported():
    results = grid([[0, 1] * 505], benchmark=np.repeat(["small", "large"], [10, 1000]))
    equal, pooled = (
        compare(results, average=a).overall.models[0].mean for a in ("benchmarks", "items")
    )
    assert (equal.high - equal.low) / 3.92 == pytest.approx(0.085, abs=0.015)
    assert (pooled.high - pooled.low) / 3.92 == pytest.approx(0.016, abs=0.001)


@pytest.mark.parametrize("runs", ["attempts", "seeds"])
def test_a_copy_of_a_benchmark_adds_no_certainty(runs):
    rng = np.random.default_rng(0)
    scores = np.repeat(rng.normal(size=(1, 1, 8, 200)) + rng.normal(size=(8, 1)), 2, axis=1)
    result = compare(grid(scores, "model benchmark run item"), runs=runs)
    alone, mean = result.benchmarks[0].models[0], result.overall.models[0].mean
    assert mean.high - mean.low == pytest.approx(alone.high - alone.low, rel=0.12)


def test_summaries_across_benchmarks_match_their_definitions():
    scores = np.random.default_rng(0).normal(size=(3, 5, 4, 30))
    overall = compare(grid(scores, "model benchmark run item"), runs="seeds").overall
    runs = scores.mean(axis=3)
    for row in overall.models:
        own = runs[int(row.model)]
        assert row.mean.estimate == pytest.approx(own.mean())
        assert row.iqm.estimate == pytest.approx(np.sort(own.ravel())[5:15].mean())
        assert row.profile[20].estimate == pytest.approx((own > overall.thresholds[20]).mean())
    for row in overall.improvements:
        u = stats.mannwhitneyu(runs[int(row.a)], runs[int(row.b)], axis=1).statistic
        assert row.estimate == pytest.approx(u.mean() / 16)


def test_mean_win_rate_halves_ties():
    scores = np.repeat(passes(3, 2, 2, 1, n=5)[:, None], 2, axis=1)
    rows = compare(grid(scores, "model benchmark item")).overall.models
    assert [row.win_rate.estimate for row in rows] == [1, 0.5, 0.5, 0]


def test_the_win_rate_of_a_narrow_leader_covers():
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(20):
        scores = rng.normal(size=(2, 6, 60)) + np.array([0.4, 0])[:, None, None]
        rows.append(compare(grid(scores, "model benchmark item")).overall.models[0])
    assert sum(row.win_rate.high == 1 for row in rows) >= 18


def test_many_small_leads_may_all_be_wins():
    rng = np.random.default_rng(0)
    for _ in range(10):
        scores = rng.random((2, 10, 200)) < np.array([0.565, 0.535])[:, None, None]
        overall = compare(grid(scores, "model benchmark item"), n_resamples=499).overall
        assert {row.model: row.win_rate.high for row in overall.models}["0"] == 1


@pytest.mark.parametrize(("n_items", "low"), [(3, 0), (30, 1)])
def test_a_win_is_certain_only_on_enough_items(n_items, low):
    scores = np.repeat(passes(n_items, 0, n=n_items)[:, None], 2, axis=1)
    overall = compare(grid(scores, "model benchmark item")).overall
    assert overall.models[0].win_rate.low == overall.improvements[0].low == low


def test_the_mean_across_benchmarks_covers():
    rates = np.array([0.05, 0.5, 0.9, 0.97])[:, None]
    scores = np.random.default_rng(0).random((200, 4, 25)) < rates
    overall = compare(grid(scores, "model benchmark item"), baseline="0").overall
    assert np.mean([row.mean.low <= rates.mean() <= row.mean.high for row in overall.models]) > 0.93


def test_battles_give_win_rates_and_a_sign_test():
    winners = ["model_a"] * 15 + ["model_b"] * 5 + ["tie", None]
    result = compare(
        Battles(
            {
                "model_a": ["a"] * 20 + ["c"] * 2,
                "model_b": ["b"] * 20 + ["d"] * 2,
                "winner": winners,
            }
        )
    )
    one = result.benchmarks[0]
    assert {row.model: row.estimate for row in one.models} == {
        "a": 0.75,
        "b": 0.25,
        "c": 0.5,
        "d": 0.5,
    }
    assert one.pairs[0].p_value == pytest.approx(stats.binomtest(15, 20).pvalue, abs=0.02)
    for phrase in ("1 battle with no winner", "4 pairs of models that never met"):
        assert phrase in " ".join(result.warnings)


def test_power_gives_the_published_size():
    assert power(item_variance=1 / 9, difference=0.03).benchmarks[0].plans[0].items_needed == 969


def test_a_planned_study_has_the_power_asked_for():
    rng = np.random.default_rng(0)

    def draw(n_models, n):
        return rng.normal(size=(n_models, n, 1)) + rng.normal(0, 2, (n_models, n, 2))

    [found] = power(grid(draw(2, 5000), "model item run"), difference=0.4).benchmarks
    assert (found.item_variance, found.run_variance) == pytest.approx((2, 8), rel=0.12)
    a, b = draw(4000, found.plans[0].items_needed).mean(axis=2).reshape(2, 2000, -1)
    assert np.mean(stats.ttest_rel(a + 0.4, b, axis=1).pvalue < 0.05) == pytest.approx(
        0.8, abs=0.04
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"accuracy": 0.5}, {"accuracy": 70, "n_items": 9}, {"accuracy": 0.5, "difference": 0}],
)
def test_power_refuses_bad_assumptions(options):
    with pytest.raises(InputError):
        power(**options)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_all_pairs_at_once_equal_one_pair_at_a_time(offset):
    scores = np.random.default_rng(0).beta(2, 5, (6, 900))
    scores[1] = scores[0] * (1 - 1e-7)
    scores[2, 8:] = scores[0, 8:]
    results = grid(scores + offset)
    together = {(pair.a, pair.b): pair for pair in only(results).pairs}
    for baseline in "012345":
        for pair in only(results, baseline=baseline).pairs:
            if other := together.get((pair.a, pair.b)):
                expected = pytest.approx((pair.low, pair.high, pair.p_value), rel=1e-5)
                assert (other.low, other.high, other.p_value) == expected
