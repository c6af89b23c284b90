import json
import subprocess
import sys

import numpy as np
import pytest

import surescore
from surescore import InputError, race
from surescore.cli import main
from tiny_models import save_tiny_model


def looking_up(scores, calls=None):
    def contestant(name, row):
        def score(items):
            if calls is not None:
                calls.extend((name, item) for item in items)
            return row[items]

        return score

    return {f"m{at}": contestant(f"m{at}", row) for at, row in enumerate(np.asarray(scores, float))}


def run(scores, calls=None, **options):
    return race(looking_up(scores, calls), range(len(scores[0])), **{"bounds": (0, 1)} | options)


def passes(rates, n, seed=0):
    return np.random.default_rng(seed).random((len(rates), n)) < np.array(rates)[:, None]


def test_the_best_wins_and_the_worst_leaves_first():
    calls, seen, scores = [], [], passes([0.6, 0.7, 0.2], 5000)
    result = run(scores, calls, progress=lambda *counts: seen.append(counts))
    assert (result.winner, [row.model for row in result.models]) == ("m1", ["m1", "m0", "m2"])
    assert result.models[2].n_items < 150 < result.n_items < 1500
    assert len(set(calls)) == len(calls) == result.n_scores == len(result.results) == seen[-1][0]
    assert result.saved == 1 - len(calls) / 15_000
    for row in result.models:
        own = [item for name, item in calls if name == row.model]
        assert row.estimate == pytest.approx(scores[int(row.model[1]), own].mean())
        assert (row.looks[-1].high < 0) == (row.beaten_by is not None)
    assert "m1 wins" in result.report().to_text()
    assert "come from a race" in surescore.compare(result.results).warnings[0]
    assert run(scores, higher_is_better=False).winner == "m2"


@pytest.mark.parametrize(("n_models", "bounds"), [(2, (0, 1)), (6, (0, 1)), (2, None)])
def test_equal_models_seldom_have_a_winner_or_lose_a_given_one(n_models, bounds):
    options = {"bounds": bounds, "batch_size": 50}
    found = [run(passes([0.5] * n_models, 500, seed), **options) for seed in range(60)]
    assert sum(one.winner is not None for one in found) <= 4
    assert sum(row.model == "m0" for one in found for row in one.models if row.beaten_by) <= 4


def test_clusters_are_drawn_whole_and_count_once():
    clusters = np.arange(1000) // 25
    for seed in range(10):
        calls, scores = [], passes([0.5, 0.5], 40, seed).repeat(25, axis=1)
        assert run(scores, calls, clusters=clusters, budget=1500).winner is None
        assert set(np.bincount([clusters[item] for _, item in calls])) == {0, 50}


def test_a_margin_or_a_budget_ends_a_close_race():
    scores = passes([0.5], 20_000).repeat(2, axis=0)
    close, poor = run(scores, margin=0.05), run(scores, budget=101)
    assert (close.winner, close.reason, poor.reason, poor.n_scores) == (
        None,
        "margin",
        "budget",
        100,
    )
    assert close.n_items < 300
    assert run(passes([0.8, 0.5], 2000), margin=0.05).winner == "m0"


def test_a_race_goes_on_from_its_file_and_pays_for_nothing_twice(tmp_path):
    scores, calls, path = passes([0.6, 0.7], 3000), [], tmp_path / "race.parquet"

    def fail_later(done, _):
        if done > 100:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(scores, calls, output=path, progress=fail_later)
    resumed = run(scores, calls, output=path)
    assert resumed.to_dict() == run(scores).to_dict()
    assert len(calls) == resumed.n_scores == len(surescore.read(path))
    with pytest.raises(InputError, match="other items or bounds"):
        run(scores[:, :100], output=path)


def test_failures_are_left_out_and_counted():
    scores = 1.0 * passes([0.8, 0.4], 1000)
    scores[0, ::3] = np.nan
    result = run(scores)
    assert result.winner == "m0"
    assert "missing scores, not counted as wrong: m0" in result.warnings[0]
    assert run([[np.nan] * 40, [1] * 40]).reason == "items"


def test_an_outage_stops_the_race_and_its_items_are_tried_again(tmp_path):
    scores, calls, path = 1.0 * passes([0.9, 0.8], 5000), [], tmp_path / "race.parquet"
    rivals = looking_up(scores, calls)
    down = {"m0": lambda items: rivals["m0"](items) if len(calls) < 32 else [None] * len(items)}
    with pytest.raises(InputError, match=r"m0 failed on 9\d of its last 100"):
        race(rivals | down, range(5000), bounds=(0, 1), output=path)
    assert len(calls) < 150
    resumed = run(scores, calls, output=path)
    assert resumed.to_dict() == run(scores).to_dict()
    assert len(set(calls)) == len(calls) == len(surescore.read(path))
    assert (
        race(rivals | {"m0": lambda some: [1, *[None] * (len(some) - 1)]}, range(60))
        .models[0]
        .model
        == "m1"
    )


def test_a_killed_race_pays_again_for_no_more_than_a_batch(tmp_path):
    program = (
        "import os, sys, surescore\n"
        "def model(items): return [os._exit(9) if item == 7 else 1 for item in items]\n"
        "rivals = {'m0': lambda some: [print(i, flush=True) or 1 for i in some], 'm1': model}\n"
        "surescore.race(rivals, range(900), bounds=(0, 1), batch_size=200, output=sys.argv[1])"
    )
    path, calls = tmp_path / "race.parquet", []
    paid = subprocess.run([sys.executable, "-c", program, path], capture_output=True).stdout.split()
    run(np.ones((2, 900)), calls, output=path)
    assert len(paid) + sum(name == "m0" for name, _ in calls) == 900
    assert len(calls) <= 2 * (900 - len(paid)) + 200
    assert [one.name for one in tmp_path.iterdir()] == [path.name]


def test_a_second_race_cannot_use_the_file_meanwhile(tmp_path):
    scores, path = passes([0.9, 0.1], 100), tmp_path / "race.parquet"
    with pytest.raises(InputError, match="in use by another run"):
        run(scores, output=path, progress=lambda *_: run(scores, output=path))
    assert len(surescore.read(path)) == 32


def test_items_are_known_again_by_their_content(tmp_path):
    def go(order, shade, **options):
        items = [{"tags": set(order), "image": np.full((9, 9), shade), "of": object()}] * 20
        return race(dict.fromkeys("ab", lambda some: [1] * len(some)), items, **options)

    for order in ([0, 8], [8, 0]):  # These two sets print otherwise.
        go(order, 0.5, output=tmp_path / "race.parquet")
    with pytest.raises(InputError, match="other items"):
        go(order, 0.25, output=tmp_path / "race.parquet")
    loop = [[]] * 20
    loop[0].append(loop)  # Without a file, nothing looks into an item.
    assert race(dict.fromkeys("ab", lambda some: [1] * len(some)), loop).n_scores == 40


def test_a_metric_named_loss_is_won_by_the_lowest():
    scores = passes([0.8, 0.2], 500)
    assert run(scores, metric="loss").winner == "m1"
    assert run(scores, metric="loss", higher_is_better=True).winner == "m0"


def test_clusters_count_though_some_items_have_none():
    items = [{"cluster": at % 2} for at in range(200)] + [{}, {"cluster": np.nan}]
    rivals = {"a": lambda some: [1] * len(some), "b": lambda some: [0] * len(some)}
    result = race(rivals, items, bounds=(0, 1))
    assert result.winner is None
    assert set(result.results.to_arrow()["cluster"].to_pylist()) == {"0", "1", None}


@pytest.mark.parametrize("options", [{"progress": True}, {"clusters": 5}, {"metric": 3}])
def test_a_bad_option_is_named_before_any_item_is_paid_for(options):
    calls = []
    with pytest.raises(InputError, match=next(iter(options))):
        run(passes([0.5, 0.5], 50), calls, **options)
    assert not calls


@pytest.mark.parametrize(
    ("rival", "items", "message"),
    [
        (lambda items: dict.fromkeys(items, 1), range(99), "b must return a list.*not a dict"),
        (lambda items: [1], range(99), "b was given 16 items"),
        (lambda items: ["yes"] * len(items), range(99), "b must return a number"),
        (lambda items: [2] * len(items), range(99), "past the upper bound of 1.*model 'b'"),
        (len, [], "no items"),
        (len, "questions.jsonl", "a list of items"),
        (len, [{"id": 1}] * 2, "two items have the id"),
        ("a/model", ["some text"], "a is a function among models"),
    ],
)
def test_bad_input(rival, items, message):
    with pytest.raises(InputError, match=message):
        race({"a": lambda items: [1] * len(items), "b": rival}, items, bounds=(0, 1))


def counting_model(steps):
    import torch

    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Embedding(256, 16), torch.nn.Linear(16, 256))
    ids, optimizer = (
        torch.tensor(list(" ".join(TEXTS).encode())),
        torch.optim.Adam(module.parameters(), 0.05),
    )
    for _ in range(steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(ids[:-1]), ids[1:]).backward()
        optimizer.step()
    return surescore.ModuleAdapter(
        module, encode=lambda text: list(text.encode()), start_token=0, max_length=64
    )


TEXTS = [f"{n} and one make {n + 1}" for n in range(400)]


def test_models_race_on_the_scores_that_score_gives():
    models = {"new": counting_model(10), "old": counting_model(0)}
    result = race(models, TEXTS)
    assert (result.winner, result.method, result.n_items) == ("new", "asymptotic", 64)
    keys = ["model", "item", "metric"]
    raced = result.results.to_pandas().set_index(keys).score
    whole = surescore.score(models, TEXTS).to_pandas().set_index(keys).score
    np.testing.assert_allclose(raced, whole[raced.index], rtol=1e-5)


def test_an_evaluator_stops_early_only_for_a_worse_checkpoint(tmp_path):
    options = {"stop_early": True, "output": tmp_path / "steps.parquet"}
    surescore.Evaluator(TEXTS, **options).evaluate(counting_model(5), 1)
    worse = surescore.Evaluator(TEXTS, **options).evaluate(counting_model(0), 2)
    assert (worse.stopped_early, worse.n_items, worse.is_best) == (True, 64, False)
    better = surescore.Evaluator(TEXTS, **options).evaluate(counting_model(10), 3)
    assert (better.stopped_early, better.is_best, better.from_best.step) == (False, True, 1)
    whole = surescore.Evaluator(TEXTS).evaluate(counting_model(10), 3)
    assert better.estimate == pytest.approx(whole.estimate)


def test_the_command_resumes_and_notices_another_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        save_tiny_model(name, seed=seed)
    rows = ({"question": text, "choices": ["yes", "no"], "answer": 0} for text in TEXTS)
    (tmp_path / "task.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = ["race", "a", "b", "task.jsonl", "-o", "race.parquet", "--json", "--budget"]
    for budget in (20, 30):
        assert main([*command, str(budget)]) == 0
        found = json.loads(capsys.readouterr().out)
        assert (found["method"], found["n_scores"]) == ("betting", budget)
    save_tiny_model("b", seed=5)
    assert main([*command, "40"]) == 2
    assert "another model named 'b'" in capsys.readouterr().err


def test_passes_and_failures_need_no_bounds():
    found = race(looking_up([np.ones(500), np.zeros(500)], []), range(500))
    assert (found.method, found.reason, found.n_items < 50) == ("betting", "winner", True)


def test_scores_that_have_not_varied_are_no_certainty():
    scores = [np.full(300, -0.1), np.full(300, -0.11)]
    assert race(looking_up(scores, []), range(300)).winner is None


def test_a_score_outside_the_inferred_bounds_ends_the_betting():
    scores = np.random.default_rng(0).random((2, 300))
    scores[:, 7] = -5
    found = race(looking_up(scores, []), range(300))
    assert found.method == "asymptotic"
