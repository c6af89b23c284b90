"""The evaluator for training loops."""

import copy
import json
import logging
import math
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

import surescore
from surescore import Evaluator, InputError, ModuleAdapter, SurescoreWarning, Task
from tiny_models import BOS, CORPUS, QUESTIONS, column, encode, tiny_model, tiny_tokenizer

WORDS = " ".join(CORPUS).split()
TEXTS = [" ".join(WORDS[start : start + 6]) for start in range(0, len(WORDS) - 6, 2)]


def train(model, steps):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    ids = torch.tensor([encode(" ".join(CORPUS))])
    for _ in range(steps):
        model(ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


UNTRAINED = tiny_model("llama")
TRAINED = train(copy.deepcopy(UNTRAINED), 8)


def bits_per_byte(model):
    results = surescore.score(model, TEXTS, tokenizer=tiny_tokenizer())
    return sum(column(results)) / sum(column(results, "weight"))


def test_each_checkpoint_is_compared_with_the_best_before_it(caplog):
    evaluator = Evaluator(TEXTS, tokenizer=tiny_tokenizer())
    with caplog.at_level(logging.INFO, "surescore"):
        first, better, worse, same = (
            evaluator.evaluate(model, step)
            for step, model in enumerate([UNTRAINED, TRAINED, UNTRAINED, TRAINED])
        )
    gain = bits_per_byte(UNTRAINED) - bits_per_byte(TRAINED)
    assert first.low < first.estimate == pytest.approx(bits_per_byte(UNTRAINED))
    assert first.from_best is None
    assert [found.is_best for found in (first, better, worse, same)] == [True, True, False, False]
    assert [found.from_best.step for found in (better, worse, same)] == [0, 1, 1]
    assert better.from_best.estimate == pytest.approx(-gain)
    assert better.from_best.high < 0 < worse.from_best.low
    assert worse.from_best.estimate == pytest.approx(gain)
    assert (same.from_best.estimate, same.from_best.p_value) == (0, 1)
    assert caplog.messages == [str(found) for found in (first, better, worse, same)]
    assert json.loads(json.dumps(better.to_dict()))["from_best"]["step"] == 0
    assert sorted(set(column(evaluator.results, "step"))) == [0, 1, 2, 3]


def test_higher_is_better_for_a_log_probability():
    records = [{"context": text[:8], "continuation": text[8:]} for text in TEXTS]
    evaluator = Evaluator(records, tokenizer=tiny_tokenizer(), metric="logprob")
    evaluator.evaluate(UNTRAINED, 0)
    found = evaluator.evaluate(TRAINED, 1)
    assert found.is_best
    assert found.from_best.low > 0


def test_it_tokenises_once():
    seen = []
    adapter = ModuleAdapter(
        UNTRAINED, encode=lambda t: seen.append(t) or encode(t), start_token=BOS, max_length=64
    )
    evaluator = Evaluator(TEXTS)
    for step in range(3):
        evaluator.evaluate(adapter, step)
    assert seen == TEXTS


def test_training_goes_exactly_as_it_would_without_it():
    def run(evaluator):
        model = tiny_model("gpt2").train()
        model.transformer.h[1].eval()
        model.register_forward_pre_hook(make_noise)
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        for step in range(2):
            if evaluator:
                evaluator.evaluate(model, step)
            train(model, 1)
        return model.lm_head.weight.tolist(), draw()

    def make_noise(*_):
        draw()

    def draw():
        return random.random(), np.random.rand(), torch.rand(()).item()  # noqa: NPY002

    assert run(Evaluator(QUESTIONS, tokenizer=tiny_tokenizer())) == run(None)


def test_a_restarted_run_remembers_its_best(tmp_path):
    options = {"tokenizer": tiny_tokenizer(), "output": tmp_path / "history.parquet"}
    evaluator = Evaluator(TEXTS, **options)
    for step, model in [(10, UNTRAINED), (20, TRAINED), (30, UNTRAINED), (40, UNTRAINED)]:
        evaluator.evaluate(model, step)
    assert Evaluator(TEXTS, **options).evaluate(UNTRAINED, 30).from_best.step == 20
    assert sorted(set(column(surescore.read(options["output"]), "step"))) == [10, 20, 30, 40]
    with pytest.raises(InputError, match="another task"):
        Evaluator(TEXTS[1:], **options).evaluate(UNTRAINED, 50)
    surescore.score(UNTRAINED, TEXTS, **options)
    with pytest.raises(InputError, match="an Evaluator did not write it"):
        Evaluator(TEXTS, **options)


def estimates(source):
    return {
        row.model: row.estimate
        for row in surescore.compare(surescore.read(source)).benchmarks[0].models
    }


def test_a_repeated_step_is_kept_and_the_newest_is_compared(tmp_path):
    options = {"tokenizer": tiny_tokenizer(), "output": tmp_path / "steps.parquet", "name": "a"}
    for model in (TRAINED, TRAINED, UNTRAINED):
        last = Evaluator(TEXTS, **options).evaluate(model, 0)
    rows = surescore.read(options["output"]).to_arrow()
    assert rows["earlier_attempt"].to_pylist() == np.repeat([1, 2, None], len(rows) // 3).tolist()
    assert estimates(options["output"]) == {"a step 0": pytest.approx(last.estimate)}
    assert Evaluator(TEXTS, **options).evaluate(UNTRAINED, 1).from_best.estimate == 0
    assert [path.name for path in tmp_path.iterdir()] == ["steps.parquet"]


def test_runs_stay_apart_in_their_own_files_or_by_name_in_one(tmp_path):
    paths = [tmp_path / run / "eval" / "held.parquet" for run in ("run1", "run2")]
    for path in paths:
        path.parent.mkdir(parents=True)
        Evaluator(TEXTS, tokenizer=tiny_tokenizer(), output=path).evaluate(UNTRAINED, 5)
    with pytest.warns(SurescoreWarning, match="kept apart"):
        assert set(estimates(paths)) == {"run1/eval/held step 5", "run2/eval/held step 5"}
    options = {"tokenizer": tiny_tokenizer(), "output": paths[0]}
    first, second, twin = (Evaluator(TEXTS, name=name, **options) for name in "aba")
    assert [one.evaluate(TRAINED, 6).from_best for one in (first, second)] == [None, None]
    with pytest.raises(InputError, match="another run named 'a'"):
        twin.evaluate(UNTRAINED, 6)
    assert set(estimates(paths[0])) == {"eval/held step 5", "a step 6", "b step 6"}


def test_a_checkpoint_outlasts_a_failed_write(tmp_path, monkeypatch):
    options = {"tokenizer": tiny_tokenizer(), "output": tmp_path / "steps.parquet"}
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patched.setattr(surescore.Results, "write", lambda *_: 1 / 0)
        Evaluator(TEXTS, **options).evaluate(TRAINED, 1)
    assert Evaluator(TEXTS, **options).evaluate(UNTRAINED, 2).from_best.step == 1
    assert set(column(surescore.read(options["output"]), "step")) == {1, 2}


def test_a_diverged_checkpoint_is_reported_and_is_never_the_best():
    diverged = copy.deepcopy(UNTRAINED)
    diverged.model.norm.weight.data[0] = torch.nan
    evaluator = Evaluator(TEXTS, tokenizer=tiny_tokenizer())
    with pytest.warns(SurescoreWarning, match="have no score"):
        found = evaluator.evaluate(diverged, 0)
    assert math.isnan(found.estimate)
    assert not found.is_best
    assert evaluator.evaluate(UNTRAINED, 1).is_best


def test_bad_options_are_refused_before_training_starts():
    with pytest.raises(InputError, match="no metric 'acc'"):
        Evaluator(TEXTS, metric="acc")
    with pytest.raises(InputError, match="confidence_level must be"):
        Evaluator(TEXTS, confidence_level=95)


RANK = """
import json, sys, torch, surescore
from torch import distributed
from torch.distributed.fsdp import fully_shard
from tiny_models import QUESTIONS, tiny_model, tiny_tokenizer

rank, folder = int(sys.argv[1]), sys.argv[2]
distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
model, tokens = tiny_model("llama"), []
model.model.embed_tokens.register_forward_pre_hook(lambda _, ids: tokens.append(ids[0].numel()))
task = surescore.Task(QUESTIONS, variants=6)
evaluator = surescore.Evaluator(
    task, tokenizer=tiny_tokenizer(), metric="logprob", batch_tokens=8, output=f"{folder}/out"
)
replicated = torch.nn.parallel.DistributedDataParallel(model)
report = {"replicated": evaluator.evaluate(replicated, 0).estimate}
report["tokens shared"], tokens[:] = sum(tokens), []
mesh = distributed.init_device_mesh("cpu", (2,))
for part in (*model.model.layers, model):
    fully_shard(part, mesh=mesh)
report["sharded"] = evaluator.evaluate(model, 1).estimate
report["tokens alone"] = sum(tokens)
ids = torch.tensor([[5, 6, 7]])
model(input_ids=ids, labels=ids).loss.backward()
report["trains"] = all(weight.grad is not None for weight in model.parameters())
print(json.dumps(report))
distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_ranks_share_the_work_and_agree(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "tests"), prepend=":")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    commands = [[sys.executable, "-c", RANK, str(rank), tmp_path] for rank in range(2)]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    try:
        reports = [json.loads(rank.communicate(timeout=180)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    alone = surescore.score(
        UNTRAINED, surescore.Task(QUESTIONS, variants=6), tokenizer=tiny_tokenizer()
    )
    expected = pytest.approx(np.mean(column(alone, metric="logprob")), abs=1e-4)
    for report in reports:
        assert report["replicated"] == reports[0]["replicated"] == expected
        assert report["sharded"] == expected
        assert report["tokens shared"] < 0.8 * report["tokens alone"]
        assert report["trains"]
    assert set(column(surescore.read(tmp_path / "out"), "step")) == {0, 1}


def test_a_checkpoint_that_fails_on_some_items_is_not_the_best():
    broken = copy.deepcopy(TRAINED)
    broken.model.embed_tokens.weight.data[encode("é")[0]] = math.nan
    evaluator = Evaluator([*TEXTS, "été"], tokenizer=tiny_tokenizer())
    first = evaluator.evaluate(UNTRAINED, 0)
    with pytest.warns(SurescoreWarning, match="no score"):
        second = evaluator.evaluate(broken, 1)
    assert second.estimate < first.estimate
    assert not second.is_best
    assert evaluator.evaluate(TRAINED, 2).from_best.step == 0


@pytest.mark.filterwarnings("ignore:.*were cut off")
def test_several_tasks_and_a_reference_show_forgetting(tmp_path):
    base, tokenizer = tiny_model(), tiny_tokenizer()
    said = Task(
        [{"question": text} for text in TEXTS], grader=length, max_new_tokens=4, name="said"
    )
    old = Task([f"{n}:{n * 7919}#@{n * n}" for n in range(20)], name="old")
    tasks, model = [Task(TEXTS, name="new"), old, said], copy.deepcopy(base)
    options = {"tokenizer": tokenizer, "output": tmp_path / "out", "name": "a", "reference": base}
    evaluator = Evaluator(tasks, metric="loss", **options)
    first = evaluator.evaluate(model, 0)
    assert (first.from_reference.estimate, first.kl.estimate) == pytest.approx((0, 0), abs=1e-5)
    found = evaluator.evaluate(train(model, 20), 1)
    assert found.from_reference.high < 0 < found.others[0].from_reference.low
    assert [one.is_best for one in (found, found.others[0])] == [True, False]
    assert {"new_loss", "old_loss_from_reference", "said_score", "said_kl"} <= set(found.to_logs())
    alone = surescore.score(model, said, tokenizer=tokenizer)
    assert column(evaluator.results, "response", "score")[-len(TEXTS) :] == column(
        alone, "response"
    )

    again = Evaluator(tasks, metric="loss", **options).evaluate(model, 1)
    assert again.to_logs() == pytest.approx(found.to_logs())
    stored = surescore.read(tmp_path / "out")
    assert set(column(stored, "earlier_attempt")) == {None, 1}
    judged = surescore.compare(stored, baseline="a reference", margin={"old": 0.01})
    assert ("a step 1", "old") in judged.verdict.failed
    assert [one.n_responses for one in judged.benchmarks[2].responses] == [len(TEXTS)] * 3


def length(response, item):
    return len(response)


def test_a_reference_that_is_being_trained_is_refused():
    model = tiny_model()
    evaluator = Evaluator(TEXTS, tokenizer=tiny_tokenizer(), reference=model)
    evaluator.evaluate(model, 0)
    with pytest.raises(InputError, match="the reference's weights have changed"):
        evaluator.evaluate(train(model, 1), 1)
