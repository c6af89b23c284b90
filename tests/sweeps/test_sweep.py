"""The statistics of a sweep."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import surescore
from simulated import passes, results_of, suite, totals_of
from surescore._inference import StudyOptions
from surescore.sweeps._structure import _components


def row(results, **options):
    return surescore.sweep(results, **options).benchmarks[0]


def curves(runs):
    """From ``{(model, run): scores by step}``."""
    rows = [(*key, step, x) for key, scores in runs.items() for step, x in enumerate(scores)]
    columns = dict(zip(("model", "run", "step", "score"), zip(*rows, strict=True), strict=True))
    return surescore.Results(columns | {"item": ["all"] * len(rows)})


def test_quality_matches_paired_tests_and_the_true_reliability():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 0.1, (60, 1)) + rng.normal(size=300) + rng.normal(size=(60, 300))
    found = row(results_of(scores))
    a, b = np.triu_indices(60, 1)
    assert found.separability.estimate == np.mean(
        stats.ttest_rel(scores[a].T, scores[b].T)[1] < 0.05
    )
    assert found.separability.low < found.separability.estimate < found.separability.high
    alpha = 300 / 299 * (1 - scores.var(axis=0).sum() / scores.sum(axis=1).var())
    assert found.reliability.estimate == pytest.approx(alpha, abs=0.02)
    assert found.reliability.low < 0.01 / (0.01 + 1 / 300) < found.reliability.high
    assert found.detectable_difference.estimate == pytest.approx(2.8 * (2 / 300) ** 0.5, rel=0.02)
    assert found.saturation is None


def test_copies_of_an_item_in_one_cluster_count_once():
    scores = passes(np.random.default_rng(1), np.linspace(-1, 1, 10), 80)
    once = row(results_of(scores))
    copied = row(results_of(np.repeat(scores, 4, axis=1), cluster=np.repeat(np.arange(80), 4)))
    assert copied.separability.estimate == once.separability.estimate
    assert copied.saturation.estimate == once.saturation.estimate == scores.mean(axis=1).max()


def test_a_perfect_score_keeps_a_width_and_equal_models_are_not_told_apart():
    found = row(results_of(np.ones((5, 25))))
    luckiest_of_five = stats.binomtest(25, 25).proportion_ci(0.99, "wilson")
    assert (found.saturation.low, found.saturation.high) == pytest.approx(tuple(luckiest_of_five))
    assert (found.separability.estimate, found.reliability) == (0, None)


def test_constant_and_wrongly_keyed_items_are_found():
    scores = passes(np.random.default_rng(2), np.linspace(-3, 3, 60), 100)
    scores[:, 3], scores[:, 4], scores[:, 7] = 1, 0, ~scores[:, 7]
    found = row(results_of(scores))
    assert found.uninformative_items == ("q0003", "q0004")
    (suspect,) = found.suspect_items
    oracle = stats.pearsonr(scores[:, 7] * 1.0, np.delete(scores, 7, axis=1).mean(axis=1))
    assert suspect.item == "q0007"
    assert list(suspect.correlation.to_dict().values()) == pytest.approx(
        [oracle.statistic, *oracle.confidence_interval()]
    )


def beside_random_items(scores, rng, size=50):
    """Errors and taus on a third of the models, of a subset chosen on the rest and by chance."""
    held_out, known = np.split(rng.permutation(scores), [len(scores) // 3])
    subset = row(results_of(known), subset_size=size, n_resamples=20).subset
    assert (len(set(subset.names)), sum(subset.weights)) == (size, pytest.approx(1))
    chosen = held_out[:, [int(name[1:]) for name in subset.names]] @ subset.weights
    drawn = [rng.permutation(held_out.T)[:size].mean(0) for _ in range(10)]
    full = held_out.mean(1)
    found = [
        (np.abs(one - full).mean(), stats.kendalltau(one, full)[0]) for one in (chosen, *drawn)
    ]
    return found[0], np.mean(found[1:], 0), (subset.error.estimate, subset.random_error)


def test_a_subset_beats_random_items_on_new_models_by_as_much_as_it_says():
    rng = np.random.default_rng(0)
    chances = special.expit(rng.normal(size=(10, 60, 1)) + rng.normal(0, 2.5, (10, 1, 400)))
    found = [beside_random_items(1.0 * (rng.random(one.shape) < one), rng) for one in chances]
    ours, chance, claimed = np.mean(found, axis=0)
    assert ours[0] < 0.75 * chance[0]
    assert ours[1] > chance[1]
    assert claimed == pytest.approx([ours[0], chance[0]], rel=0.2)


def test_noise_needs_nearly_all_its_items_and_all_items_make_no_error():
    scores = np.random.default_rng(3).normal(size=(60, 200))
    assert len(row(results_of(scores)).subset.names) > 150
    whole = row(results_of(scores), subset_size=500).subset
    assert (len(whole.names), whole.error.estimate) == (200, pytest.approx(0))


def test_signal_to_noise():
    runs = {("a", 0): [0.4], ("b", 0): [0.49, 0.51], ("c", 0): [0.6], ("d", 0): [0.49]}
    found = row(curves(runs))
    assert (found.signal.estimate, found.noise.estimate) == pytest.approx((0.4, 0.02))
    assert found.signal_to_noise.estimate == pytest.approx(20)


def test_monotonicity_and_seed_noise():
    runs = {(m, seed): np.array([1, 3, 2, 4]) + 2 * seed for m in "ab" for seed in range(3)}
    found = row(curves(runs))
    assert (found.monotonicity.estimate, found.seed_noise.estimate) == pytest.approx((2 / 3, 2))
    metrics = {"loss": surescore.Metric(higher_is_better=False)}
    losses = surescore.Results(curves(runs).to_pandas(), metrics=metrics)
    assert row(losses).monotonicity.estimate == pytest.approx(-2 / 3)


def test_decision_accuracy():
    sizes = {"1b": [1, 2, 3, 4, 5], "7b": [1, 3, 2, 4, 5], "11b": [5, 4, 3, 2, 1]}
    runs = {
        (f"{r}-{size}", 0): [x] for size in sizes for r, x in zip("vwxyz", sizes[size], strict=True)
    }
    assert row(curves(runs), small="1b", large="7b").decision_accuracy.estimate == 0.9


@pytest.mark.parametrize(
    ("sizes", "accuracies", "expected"), [((90, 10), (0.5, 0.5), 0.469), ((50, 50), (0.9, 0.1), 1)]
)
def test_evenness(sizes, accuracies, expected):
    results = results_of([np.repeat(accuracies, sizes)] * 2, group=np.repeat(["x", "y"], sizes))
    assert row(results).evenness.estimate == pytest.approx(expected, abs=5e-4)


def test_agreement_matches_scipy_over_shared_models():
    rng = np.random.default_rng(4)
    table = np.round(rng.normal(size=(40, 1)) + rng.normal(size=(40, 3)) * [0.2, 0.2, 2], 1)
    table[:3, 0] = np.nan
    found = surescore.sweep(totals_of(table))
    for pair, columns in zip(found.agreement, itertools.combinations(range(3), 2), strict=True):
        x, y = table[np.isfinite(table[:, columns]).all(axis=1)][:, columns].T
        assert pair.n_models == len(x)
        assert [
            one.estimate for one in (pair.kendall, pair.spearman, pair.pearson)
        ] == pytest.approx(
            [f(x, y)[0] for f in (stats.kendalltau, stats.spearmanr, stats.pearsonr)]
        )
    ends = stats.pearsonr(x, y).confidence_interval()
    assert (pair.pearson.low, pair.pearson.high) == pytest.approx(ends, abs=0.1)
    assert found.benchmarks[0].closest == "b1"


def test_threads_change_nothing(set_threads):
    rng = np.random.default_rng(0)
    columns = np.indices((5, 16, 200)).reshape(3, -1).astype(str)
    table = dict(zip(("benchmark", "model", "item"), columns, strict=True))
    results = surescore.Results(table | {"score": rng.random(columns.shape[1])})
    sweeps = []
    for count in (1, 3):
        set_threads(count)
        sweeps.append(surescore.sweep(results, n_resamples=50).to_dict())
    assert sweeps[0] == sweeps[1]


def test_a_benchmark_that_fails_is_reported_and_the_others_finish():
    broken = results_of([[1, 1e200], [0, 1]], "broken")
    found = surescore.sweep(surescore.Results.concat([broken, suite()]), n_resamples=50)
    assert list(found.failures) == ["broken"]
    assert [one.benchmark for one in found.benchmarks if one.reliability] == ["b0", "b1", "b2"]


def test_the_real_leaderboard_has_the_published_components(shared_data):
    with pytest.warns(surescore.SurescoreWarning, match="wide table"):
        table = surescore.read(shared_data / "tables/base_llm_benchmark_eval.csv")
    found = surescore.sweep(table, n_resamples=100)
    shares = [one.cumulative.estimate for one in found.components[:3]]
    assert shares == pytest.approx([0.843, 0.943, 0.974], abs=5e-4)
    assert all(one.separability is None for one in found.benchmarks)
    assert any("need per-item scores" in note for note in found.warnings)
    assert len(found.subset.names) < 8


def test_real_items(shared_data):
    found = surescore.sweep(surescore.read(shared_data / "items"), n_resamples=100)
    rows = {one.benchmark: one for one in found.benchmarks}
    assert rows["mbpp"].saturation.estimate == pytest.approx(0.8942, abs=1e-4)
    assert (rows["humaneval"].n_models, rows["humaneval"].closest) == (49, "humaneval+")


def test_real_checkpoints(shared_data):
    with pytest.warns(surescore.SurescoreWarning, match="only a total"):
        results = surescore.read(shared_data / "lm-eval/pythia-zero-shot.tar.gz")
    found = surescore.sweep(results, metric="acc", small="70m", large="1.4b", n_resamples=20)
    rows = {one.benchmark: one for one in found.benchmarks}
    assert found.n_models == 8
    piqa = results.to_pandas().query("benchmark == 'piqa' and metric == 'acc'")
    parts = piqa.model.str.split("@step", expand=True)
    runs = piqa.assign(step=parts[1].astype(int)).groupby(parts[0])
    taus = [stats.kendalltau(run.step, run.score)[0] for _, run in runs]
    assert rows["piqa"].monotonicity.estimate == pytest.approx(np.mean(taus))
    assert rows["piqa"].signal_to_noise.estimate > rows["wsc"].signal_to_noise.estimate
    assert rows["piqa"].decision_accuracy is not None


def test_a_model_that_lacks_items_is_not_said_to_be_paired():
    scores = np.random.default_rng(0).random((3, 40)).round()
    scores[0, 20:] = np.nan
    warning = surescore.sweep(results_of(scores), n_resamples=20).warnings[0]
    assert "m000 lacks 20. Means are over each model's own items" in warning


def test_percentages_that_look_like_shares_are_named():
    table = totals_of([[0.2, 30], [0.5, 60], [0.9, 70]])
    for found in (surescore.sweep(table), surescore.rank(table, method="irt")):
        assert any("b0 were taken as out of 1" in warning for warning in found.warnings)


def test_loadings_cover_the_true_direction():
    direction, hits = np.array([0.8, 0.48, 0.36]), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        scores = 0.5 + 0.1 * rng.normal(size=(60, 1)) * direction + 0.02 * rng.normal(size=(60, 3))
        settings = StudyOptions(n_resamples=199, seed=seed, confidence_level=0.95)
        (first, *_) = _components(scores - scores.mean(axis=0), 1, list("abc"), settings)
        for found, truth in zip(first.loadings.values(), direction, strict=True):
            hits.append(found.low <= truth <= found.high)
            assert found.high - found.low < 0.2
    assert np.mean(hits) >= 0.85


def test_a_warning_says_when_no_model_has_every_benchmark():
    model, item = np.indices((4, 10)).reshape(2, -1)
    rows = {"model": model, "benchmark": model // 2, "item": item, "score": item % (model + 2)}
    found = surescore.sweep(surescore.Results(rows), n_resamples=100)
    assert found.components == ()
    assert any(one.startswith("no principal components") for one in found.warnings)


def board(columns):
    count = len(next(iter(columns.values())))
    with pytest.warns(surescore.SurescoreWarning, match="wide table"):
        results = surescore.read({"model": [f"m{i}" for i in range(count)], **columns})
    return surescore.sweep(results, leaderboard=True, n_resamples=50)


def test_advice_keeps_the_twin_that_most_models_ran_in_any_order_of_columns():
    rng = np.random.default_rng(0)
    ability, other = rng.uniform(0.1, 0.8, (2, 60))
    columns = {name: ability + 0.01 * rng.normal(size=60) for name in ("a", "b", "c")}
    columns["a"][30:] = np.nan
    columns |= {"quiz": other, "quiz_hard": other + 0.1 * rng.random(60) * (rng.random(60) < 0.5)}
    for names in (list(columns), list(columns)[::-1]):
        found = board({name: columns[name] for name in names})
        kept = {one.benchmark for one in found.benchmarks if one.advice == "keep"}
        assert kept == {"b", "quiz"}
        assert set(found.subset.names) <= kept


def test_each_kind_of_warning_comes_once_and_the_gravest_first():
    scores = np.random.default_rng(0).uniform(20, 90, (12, 30))
    scores[np.arange(12), np.arange(12)] = np.nan
    scores[-1, 20:] /= 100
    first, *others = board({f"task {chr(97 + i)}": row for i, row in enumerate(scores)}).warnings
    assert first.startswith("task l: ")
    assert "different scales" in first
    assert sum("Likewise for 11 others" in text for text in others) in (1, 2)
    assert len(others) < 6


def test_the_best_of_many_equal_models_is_not_taken_at_its_luck():
    found = row(results_of(np.random.default_rng(1).random((40, 100)) < 0.5)).saturation
    assert found.low <= 0.5 < found.estimate - 0.08
