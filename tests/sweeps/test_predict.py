"""Sparse tables of models by benchmarks, simulated so that the hidden scores are known."""

import numpy as np
import pytest
from scipy import special

import surescore
from surescore import InputError
from surescore.cli._main import main

RNG = np.random.default_rng(0)
KIND = np.arange(16) % 2  # Each benchmark needs one of two skills.
TRUTH = 100 * special.expit(
    RNG.normal(size=(60, 2))[:, KIND] + RNG.normal(size=16) + RNG.normal(0, 0.2, (60, 16))
)
IS_SHOWN = RNG.random(TRUTH.shape) < 0.55


def table(scores=TRUTH, is_shown=IS_SHOWN, **metric):
    models, benchmarks = (x.astype(str).tolist() for x in np.nonzero(is_shown))
    rows = {"model": models, "item": benchmarks, "score": scores[is_shown]}
    return surescore.Results(rows, metrics={"score": surescore.Metric(**metric)})


@pytest.mark.parametrize(
    ("scores", "metric"),
    [
        (TRUTH, {}),
        (100 - TRUTH, {"higher_is_better": False}),
        (1000 + 100 * special.logit(TRUTH / 100), {}),
    ],
    ids=["percentages", "error rates", "ratings"],
)
def test_the_gaps_are_predicted_and_covered(scores, metric):
    found = surescore.predict(table(scores, **metric), leaderboard=True).scores
    assert len(found) == (~IS_SHOWN).sum()
    truth = np.array([scores[int(one.model), int(one.benchmark)] for one in found])
    estimates, lows, highs = np.transpose([(one.estimate, one.low, one.high) for one in found])
    assert 0.92 < ((lows <= truth) & (truth <= highs)).mean() < 0.995
    by_column = np.median(abs(scores - np.median(scores, axis=0)))
    assert np.median(abs(estimates - truth)) < 0.35 * by_column


def test_the_next_benchmark_is_of_the_skill_that_is_unknown():
    is_shown = IS_SHOWN.copy()
    is_shown[0] = (KIND == 0) & (np.arange(16) < 10)
    found = surescore.predict(table(is_shown=is_shown), leaderboard=True)
    assert KIND[int(found.run_next["0"])] == 1


def test_a_sparse_sweep_finds_both_skills():
    found = surescore.sweep(table(), leaderboard=True, n_benchmarks=2, n_resamples=100)
    assert sorted(KIND[int(name)] for name in found.subset.names) == [0, 1]
    assert found.subset.error.estimate < found.subset.random_error
    variances = np.linalg.eigvalsh(np.cov(TRUTH.T))[::-1]
    two = found.components[1].cumulative
    assert two.low < variances[:2].sum() / variances.sum() < two.high
    with pytest.raises(InputError, match="n_benchmarks"):
        surescore.sweep(table(), leaderboard=True, n_benchmarks=16, n_resamples=100)


def test_the_command_marks_its_scores_as_predicted(tmp_path, capsys):
    table().write(tmp_path / "scores.parquet")
    assert main(["predict", str(tmp_path / "scores.parquet"), "--leaderboard"]) == 0
    assert "predicted, not measured" in capsys.readouterr().out


def test_nothing_is_predicted_across_groups_that_share_no_benchmark():
    is_linked = (np.arange(60) < 30)[:, None] == (np.arange(16) < 8)
    found = surescore.predict(table(is_shown=IS_SHOWN & is_linked), leaderboard=True)
    assert found.scores
    assert all(is_linked[int(one.model), int(one.benchmark)] for one in found.scores)


def test_too_little_to_learn_from_is_refused():
    with pytest.raises(InputError, match="too few"):
        surescore.predict(table(TRUTH[:4, :3], np.ones((4, 3), bool)), leaderboard=True)


def test_items_come_with_the_wrongly_keyed_first():
    chances = special.expit(np.linspace(-2, 2, 40)[:, None] - np.linspace(-2, 2, 100))
    scores = 1.0 * (np.random.default_rng(0).random(chances.shape) < chances)
    scores[:, 50], scores[:, 7] = 1 - scores[:, 50], 1
    results = surescore.read({str(number): row for number, row in enumerate(scores)})
    found = surescore.sweep(results, n_resamples=100)
    worst, *_, last = found.benchmarks[0].items
    rest = np.delete(scores, 50, axis=1).mean(axis=1)
    assert (worst.item, worst.mean) == ("50", pytest.approx(scores[:, 50].mean()))
    assert worst.discrimination == pytest.approx(np.corrcoef(scores[:, 50], rest)[0, 1])
    assert last.discrimination is None
    assert "Items worth reading" in found.report().to_text()
