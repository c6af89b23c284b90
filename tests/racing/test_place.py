"""`place` and `race(history=)`, on simulated models whose true scores are known."""

import json

import numpy as np
import pytest
from scipy import special, stats

import surescore
from surescore import InputError
from surescore.cli._main import main
from surescore.racing._active import ActiveSample, _margin, mean_interval
from tiny_models import CORPUS, save_tiny_model

HARDNESS = np.random.default_rng(0).normal(0, 3, 400)


def simulated(skill, seed):
    return 1.0 * (np.random.default_rng(seed).random(400) < special.expit(skill - HARDNESS))


TABLE = np.array([simulated(skill, seed) for seed, skill in enumerate(np.linspace(-2, 2, 30))])
HISTORY = surescore.read({f"old {number}": row for number, row in enumerate(TABLE)})
NEW = simulated(1, 99)


def answering(scores, asked=None):
    def answer(ids):
        if asked is not None:
            asked.extend(ids)
        return [scores[int(one)] for one in ids]

    return answer


def test_the_margin_is_wilsons_for_scores_of_0_and_1():
    scores = 1.0 * (np.arange(40) < 9)
    wilson = stats.binomtest(9, 40).proportion_ci(method="wilson")
    assert 9 / 40 + _margin(scores - 9 / 40, 0, 0.05) == pytest.approx(wilson.high, abs=1e-4)


@pytest.mark.parametrize("width", [None, 0.2])
@pytest.mark.parametrize(
    "scores",
    [NEW, 1 - TABLE[-1], np.maximum(TABLE[0], HARDNESS > 4.5), np.full(400, 0.3)],
    ids=["alike", "opposite", "solves only the hardest", "partial credit"],
)
def test_it_is_unbiased_and_covers_whatever_the_model(scores, width):
    found = []
    for seed in range(150):
        sample = ActiveSample(TABLE, np.random.default_rng(seed), 0.05)
        while sample.width > width if width else sample.n_seen < 50:
            items = sample.draw(10)
            sample.learn(items, scores[items])
        found.append(sample.interval)
    estimates, lows, highs = np.transpose(found)
    assert abs(estimates.mean() - scores.mean()) < 3.5 * stats.sem(estimates)
    assert ((lows <= scores.mean()) & (scores.mean() <= highs)).mean() >= 0.91
    if scores is NEW and not width:
        assert estimates.var() < 0.6 * scores.var() * (1 / 50 - 1 / 400)


def test_the_mean_of_many_small_samples_is_covered():
    scores, n_covered = 1.0 * (HARDNESS < 5.5), 0
    for seed in range(20):
        samples = [ActiveSample(TABLE, one, 0.05) for one in np.random.default_rng(seed).spawn(20)]
        for sample in samples:
            items = sample.draw(5)
            sample.learn(items, scores[items])
        _, low, high = mean_interval(samples)
        n_covered += low <= scores.mean() <= high
    assert n_covered >= 18


def test_earlier_models_with_gaps_still_rank():
    gappy = np.where(np.eye(30, 400, dtype=bool), np.nan, TABLE)
    history = surescore.read({str(number): row for number, row in enumerate(gappy)})
    assert surescore.place(answering(np.zeros(400)), history).rank_low == 31


def test_it_asks_for_each_item_once_and_gives_the_possible_ranks():
    placed = surescore.place(answering(NEW, asked := []), HISTORY)
    assert placed.n_items == len(set(asked)) == len(asked) == len(placed.results) == 50
    means = TABLE.mean(axis=1)
    assert placed.rank_low == 1 + (means > placed.high).sum()
    assert placed.rank_high == 1 + (means > placed.low).sum()
    assert f"{placed.rank_low} to {placed.rank_high} of 31" in " ".join(
        placed.report().to_text().split()
    )
    narrow = surescore.place(answering(NEW), HISTORY, width=0.1)
    assert narrow.high - narrow.low <= 0.1
    assert 50 < narrow.n_items < 300
    whole = surescore.place(answering(NEW), HISTORY, n_items=1000)
    assert (whole.low, whole.high, whole.n_items) == pytest.approx((NEW.mean(), NEW.mean(), 400))


def test_several_benchmarks_share_the_budget_and_resume(tmp_path):
    models, items = (x.ravel().astype(str).tolist() for x in np.indices(TABLE.shape))
    rows = {"model": models * 2, "item": items * 2}
    rows["benchmark"] = ["coin"] * TABLE.size + ["easy"] * TABLE.size
    coins = np.random.default_rng(1).integers(2, size=(31, 400))
    easy = np.tile(HARDNESS < 5, 30)
    history = surescore.Results(rows | {"score": 1.0 * np.append(coins[1:], easy)})
    asked = []
    given = {"coin": answering(coins[0], asked), "easy": answering(HARDNESS < 5, asked)}
    surescore.place(given, history, n_items=60, output=tmp_path / "placed.parquet", name="new")
    placed = surescore.place(
        given, history, n_items=200, output=tmp_path / "placed.parquet", name="new"
    )
    assert len(asked) == placed.n_items == len(surescore.read(tmp_path / "placed.parquet")) == 200
    assert placed.estimate == surescore.place(given, history, n_items=200).estimate
    assert placed.benchmarks[0].n_items > 1.3 * placed.benchmarks[1].n_items
    assert placed.low < (coins[0].mean() + easy.mean()) / 2 < placed.high
    with pytest.raises(InputError, match="needs a name"):
        surescore.place(given, history, output=tmp_path / "placed.parquet")
    with pytest.raises(InputError, match="mapping"):
        surescore.place(given["coin"], history)


@pytest.mark.parametrize(
    ("model", "history", "message"),
    [
        (answering(NEW * np.nan), HISTORY, "no score for the item"),
        (answering(NEW * 100), HISTORY, "bound"),
        (answering(NEW), surescore.read({"a": HARDNESS, "b": -HARDNESS}), "bounds="),
        ("some/model", HISTORY, "needs a task"),
    ],
)
def test_bad_input_is_named(model, history, message):
    with pytest.raises(InputError, match=message):
        surescore.place(model, history)


def test_a_real_model_from_the_command_line(tmp_path, capsys):
    task, history = tmp_path / "task.jsonl", tmp_path / "history.parquet"
    items = [
        {"question": CORPUS[0][:n] + "?", "choices": ["a", "b"], "answer": n % 2}
        for n in range(3, 33)
    ]
    task.write_text("\n".join(map(json.dumps, items)))
    models = [str(save_tiny_model(tmp_path / str(seed), seed=seed)) for seed in range(3)]
    rows = surescore.score(models, task, output=history).to_pandas()
    main(["place", models[0], str(task), "--history", str(history), "--n-items", "30", "--json"])
    placed = json.loads(capsys.readouterr().out)
    own = rows[(rows.model == models[0]) & (rows.metric == placed["metric"])]
    assert placed["estimate"] == pytest.approx(own.score.mean())
    assert len(placed["earlier"]) == 2


def test_a_race_with_a_history_skips_items_and_holds_its_level():
    items = [{"id": str(number)} for number in range(400)]

    def run(a, b, seed):
        functions = {
            name: lambda given, scores=scores: [scores[int(one["id"])] for one in given]
            for name, scores in (("a", a), ("b", b))
        }
        return surescore.race(functions, items, history=HISTORY, rng=seed, batch_size=100)

    assert run(simulated(3, 50), simulated(-1, 51), 0).winner == "a"
    # These two are equally good, but only on items that the history takes for hopeless.
    hopeless = np.random.default_rng(0).permutation(np.flatnonzero(HARDNESS > 2))[:80]
    a, b = (1.0 * np.isin(np.arange(400), half) for half in np.split(hopeless, 2))
    races = [run(a, b, seed) for seed in range(30)]
    assert sum(one.winner is not None for one in races) <= 2
    assert all(one.n_items < 380 for one in races)
    estimates = [row.estimate for one in races for row in one.models]
    assert np.mean(estimates) == pytest.approx(0.1, abs=0.01)
