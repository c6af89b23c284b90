"""Rankings from scores."""

import itertools

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit

import surescore
from simulated import by_name, results_of, suite, totals_of
from surescore._base.native import core
from surescore.resampling import _ranking as kernels
from surescore.resampling._draws import Draws

METHODS = ["plackett-luce", "borda", "copeland", "mean-win-rate", "swiss", "irt"]


def ratings(results, method, **options):
    return by_name(surescore.rank(results, method=method, n_resamples=20, **options))


def test_win_rate_gives_half_for_a_tie():
    table = totals_of([[3, 3], [2, 2], [2, 2], [1, 1]])
    assert ratings(table, "mean-win-rate").tolist() == [1, 0.5, 0.5, 0]
    assert ratings(table, "borda").tolist() == [6, 3, 3, 0]


def test_votes_with_gaps_match_their_definitions():
    rng = np.random.default_rng(0)
    table = np.where(rng.random((9, 7)) < 0.2, np.nan, rng.integers(5, size=(9, 7)))
    beaten = stats.rankdata(table, axis=0, nan_policy="omit") - 1
    rate = np.nanmean(beaten / (np.isfinite(table).sum(axis=0) - 1), axis=1)
    margins = np.nansum(np.sign(table[:, None] - table), axis=2)
    assert ratings(totals_of(table), "borda") == pytest.approx(np.nansum(beaten, axis=1))
    assert ratings(totals_of(table), "mean-win-rate") == pytest.approx(rate)
    assert ratings(totals_of(table), "copeland") == pytest.approx((np.sign(margins).sum(1) + 8) / 2)


def test_swiss_with_four_models_always_ranked_alike():
    one_round = results_of(np.repeat([[4], [3], [2], [1]], 2, axis=1))
    assert ratings(one_round, "swiss") == pytest.approx([1, 2 / 3, 1 / 3, 0], abs=0.005)
    assert ratings(totals_of([[4, 4], [3, 3], [2, 2], [1, 1]]), "swiss").tolist() == [2, 1, 1, 0]


def expected_points(table, points, alive, eliminated):
    """By enumeration of every order of the players, every coin and every elimination."""
    if not table.shape[1]:
        return points
    outcomes = {}
    for order in itertools.permutations(alive):
        after = points.copy()
        for level in set(points):
            group = [player for player in order if points[player] == level]
            for a, b in zip(group[::2], group[1::2], strict=False):
                after[a if table[a, 0] > table[b, 0] else b] += 1  # The order tosses the coin.
        lowest = [player for player in alive if after[player] == after[list(alive)].min()]
        exits = list(itertools.combinations(lowest, min(eliminated, len(lowest), len(alive) - 2)))
        for gone in exits:
            key = (tuple(after), tuple(player for player in alive if player not in gone))
            outcomes[key] = outcomes.get(key, 0) + 1 / len(exits)
    return sum(
        weight * expected_points(table[:, 1:], np.array(after), left, eliminated)
        for (after, left), weight in outcomes.items()
    ) / sum(outcomes.values())


def test_swiss_with_byes_ties_and_elimination_matches_enumeration():
    table = np.array([[5, 1, 2], [4, 4, 2], [4, 2, 5], [2, 5, 3], [1, 3, 4]])
    plain, harsh = (expected_points(table, np.zeros(5), tuple(range(5)), t) for t in (0, 2))
    found = surescore.rank(totals_of(table), method="swiss", n_resamples=20)
    assert by_name(found) == pytest.approx(plain, abs=0.01)
    slopes = [one.estimate for one in by_name(found, "sensitivity")]
    assert slopes == pytest.approx((harsh - plain) / 2, abs=0.01)
    assert 0 < found.simulation_error < 0.004


def test_every_instruction_set_plays_the_same_tournaments(isa):
    table = np.random.default_rng(0).integers(9, size=(1, 6, 37))
    job = (table, np.ones((3, 6)), 21, 2, Draws(0, 0, 0, 3))
    found = kernels.swiss_points(*job)
    core.force_isa("scalar")
    np.testing.assert_array_equal(found, kernels.swiss_points(*job))


@pytest.mark.parametrize("size", [2, 8, 64])
def test_a_full_bracket_has_binomial_points(size):
    rounds = size.bit_length() - 1
    table = np.random.default_rng(0).normal(size=(1, rounds, size))
    points = kernels.swiss_points(table, np.ones((1, rounds)), 1, 0, Draws(0, 0, 0, 1))[0]
    expected = size * stats.binom.pmf(np.arange(rounds + 1), rounds, 0.5)
    assert np.bincount(points.astype(int)) == pytest.approx(expected)


def test_benchmarks_set_the_order_of_rounds():
    table = np.array([[4, 1], [3, 2], [2, 4], [1, 3]])
    turned = ratings(totals_of(table), "swiss", benchmarks=["b1", "b0"])
    assert turned == pytest.approx(ratings(totals_of(table[:, ::-1]), "swiss"))
    assert turned != pytest.approx(ratings(totals_of(table), "swiss"), abs=0.05)


def test_plackett_luce_three_wins_to_one():
    first, second = ratings(results_of([[1, 1, 1, 0, 1], [0, 0, 0, 1, 1]]), "plackett-luce")
    assert (first - second, first + second) == pytest.approx((np.log(3), 0))


def test_plackett_luce_maximises_the_likelihood_of_sparse_orders():
    rng = np.random.default_rng(1)
    scores = np.linspace(1, -1, 6)[:, None] + rng.gumbel(size=(6, 60))
    scores[rng.random(scores.shape) < 0.4] = np.nan
    orders = [np.argsort(-one)[: np.isfinite(one).sum()] for one in scores.T]

    def loss(x):
        return sum(
            (np.logaddexp.accumulate(x[order][::-1]) - x[order][::-1]).sum() for order in orders
        )

    best = optimize.minimize(loss, np.zeros(6)).x
    assert ratings(results_of(scores), "plackett-luce") == pytest.approx(
        best - best.mean(), abs=1e-4
    )


def test_plackett_luce_does_not_order_ties():
    rng = np.random.default_rng(2)
    scores = rng.integers(4, size=(5, 80))
    found = ratings(results_of(np.vstack([scores, scores[0]])), "plackett-luce")
    assert found[0] == pytest.approx(found[-1], abs=1e-6)


@pytest.mark.parametrize("is_binary", [True, False])
def test_irt_recovers_known_parameters(is_binary):
    rng = np.random.default_rng(3)
    ability = stats.zscore(rng.normal(size=200))
    slope, difficulty = rng.lognormal(0, 0.35, 400), rng.normal(size=400)
    odds = slope * (ability[:, None] - difficulty)
    noisy = odds + rng.logistic(size=odds.shape) * (1 if is_binary else 0.4)
    scores = np.where(
        rng.random(odds.shape) < 0.1, np.nan, noisy > 0 if is_binary else expit(noisy)
    )
    found = surescore.rank(results_of(scores), method="irt", n_resamples=300)
    assert np.std(by_name(found) - ability) < (0.16 if is_binary else 0.06)
    assert np.mean((by_name(found, "low") < ability) & (ability < by_name(found, "high"))) > 0.88
    for name, truth in (("discrimination", slope), ("difficulty", difficulty)):
        fitted = [getattr(item, name) for item in found.items]
        assert stats.spearmanr([one.estimate for one in fitted], truth)[0] > 0.8
        assert (
            np.mean([one.low < x < one.high for one, x in zip(fitted, truth, strict=True)]) > 0.88
        )


def test_continuous_ability_is_the_least_squares_one_given_the_items():
    def ability(y, a, b):
        return (y + a * b) @ a / (a @ a)

    assert ability(np.zeros(2), np.array([1, 2]), np.array([0, 1])) == 0.8
    rng = np.random.default_rng(4)
    y = rng.normal(size=(30, 1)) * rng.uniform(0.5, 1.5, 50) + rng.normal(0, 0.1, (30, 50))
    found = surescore.rank(results_of((expit(y) - 0.001) / 0.998), method="irt", n_resamples=20)
    a, b = np.array([(i.discrimination.estimate, i.difficulty.estimate) for i in found.items]).T
    assert by_name(found) == pytest.approx(ability(y, a, b), abs=2e-3)


@pytest.mark.parametrize("method", METHODS)
def test_lower_is_better_turns_the_ranking_round(method):
    table = suite().to_pandas()
    errors = surescore.Results(
        table.assign(score=1 - table.score),
        metrics={"error": surescore.Metric(higher_is_better=False)},
    )
    options = {"n_tournaments": 500}
    assert ratings(errors, method, **options) == pytest.approx(ratings(suite(), method, **options))


@pytest.mark.parametrize("method", METHODS)
def test_the_real_leaderboard(method, shared_data):
    with pytest.warns(surescore.SurescoreWarning, match="wide table"):
        table = surescore.read(shared_data / "tables/base_llm_benchmark_eval.csv")
    found = surescore.rank(table, method=method, n_resamples=20, n_tournaments=500)
    assert (found.resampled, found.n_items) == ("benchmarks", 8)
    assert len(found.models) == (124 if method == "swiss" else 148)
    assert "Qwen/Qwen2-72B" in [one.model for one in found.models[:5]]
    assert all(one.rank_low <= one.rank <= one.rank_high for one in found.models)


@pytest.mark.parametrize("method", ["irt", "mean-win-rate"])
def test_models_with_nothing_in_common_are_named(method):
    table = np.kron([[1, np.nan], [np.nan, 1]], [[0.2, 0.4], [0.6, 0.3]])
    with pytest.raises(surescore.InputError, match=r"\(m000, m001\), \(m002, m003\)"):
        surescore.rank(totals_of(table), method=method)


def test_weighted_correlations_match_scipy_on_repeated_points():
    rng = np.random.default_rng(5)
    x, y = rng.integers(8, size=(2, 30)) + np.array([[1e6], [0]])
    x[3] = np.nan
    weights = rng.integers(3, size=(30, 11))
    for counts, found in zip(weights.T, kernels.correlations(x, y, weights).T, strict=True):
        pair = [np.repeat(one, counts * np.isfinite(x)) for one in (x, y)]
        expected = [f(*pair)[0] for f in (stats.kendalltau, stats.spearmanr, stats.pearsonr)]
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("n_models", [2, 6, 20])
def test_irt_does_not_part_equal_models(n_models):
    parted = []
    for seed in range(8):
        scores = np.random.default_rng(seed).random((n_models, 120)) < 0.5
        found = surescore.rank(results_of(scores), method="irt", n_resamples=100)
        parted += [(one.rank_low, one.rank_high) != (1, n_models) for one in found.models]
    assert np.mean(parted) <= 0.13


def test_irt_still_parts_a_few_different_models():
    scores = np.random.default_rng(0).random((3, 400)) < [[0.8], [0.5], [0.2]]
    found = surescore.rank(results_of(scores), method="irt", n_resamples=100)
    assert [(one.rank_low, one.rank_high) for one in found.models] == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize("method", ["borda", "copeland", "mean-win-rate"])
def test_votes_that_all_tie_are_not_passed_off_as_certain(method):
    ranking = surescore.rank(totals_of(np.ones((3, 25))), method=method, n_resamples=20)
    assert any("no width" in note for note in ranking.warnings)


@pytest.mark.parametrize("seed", range(3))
def test_swiss_ranks_ignore_simulation_noise(seed):
    options = {"method": "swiss", "n_tournaments": 5000, "n_resamples": 20, "rng": seed}
    twins = surescore.rank(totals_of([[3] * 3, [2] * 3, [2] * 3, [1] * 3]), **options).models
    assert [one.rank for one in twins] == [1, 2, 2, 4]
    assert twins[1].estimate == twins[2].estimate
    # A coin settles the first round, and then the two never meet again.
    rivals = surescore.rank(totals_of([[5, 2], [5, 1]]), **options).models
    assert [one.rank for one in rivals] == [1, 1]


def test_models_that_ran_harder_benchmarks_are_not_ranked_lower():
    table = (
        0.2 + 0.03 * np.arange(20.0)[:, None] + np.random.default_rng(0).normal(0, 0.01, (20, 20))
    )
    table[:10, 12:] = table[10:, :8] = np.nan
    found = surescore.rank(totals_of(table), n_resamples=20)
    assert found.method == "plackett-luce"
    assert by_name(found)[10:].min() > by_name(found)[:9].max()
