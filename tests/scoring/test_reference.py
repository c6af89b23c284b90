"""What a reference adds: its own scores, each token's KL, DPO's accuracy, and a gate."""

import numpy as np
import pytest
import torch

import surescore
from surescore import Task
from surescore.cli import main
from tiny_models import (
    CORPUS,
    QUESTIONS,
    column,
    encode,
    save_tiny_model,
    tiny_model,
    tiny_tokenizer,
    token_logprobs,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*were cut off")

MODEL, BASE = tiny_model("llama"), tiny_model("llama", seed=1)
PAIRS = [
    {"prompt": one["question"], "chosen": " " + one["choices"][0], "rejected": one["choices"][1]}
    for one in QUESTIONS
]


def score(task, model=MODEL, **options):
    return surescore.score(model, task, tokenizer=tiny_tokenizer(), **options)


def leads(model, ask=lambda text: text, say=lambda text: " " + text.strip()):
    def total(one, role):
        return token_logprobs(model, encode(ask(one["prompt"])), encode(say(one[role]))).sum()

    return np.array([total(one, "chosen") - total(one, "rejected") for one in PAIRS])


@torch.no_grad()
def divergences(tokens, first):
    ids = torch.tensor([tokens[:-1]])
    p, q = (one(ids).logits[0, first - 1 :].double().log_softmax(1) for one in (BASE, MODEL))
    return (p.exp() * (p - q)).sum(1).numpy()


def test_preference_pairs_give_an_accuracy_and_with_a_reference_dpos():
    own, theirs = leads(MODEL), leads(BASE)
    assert column(score(PAIRS), metric="preference_acc") == list(own > 0)
    results = score(PAIRS, reference=BASE)
    assert column(results, metric="preference_acc") == [*(own > theirs), *[0.5] * 6]
    assert column(results, metric="margin")[:6] == pytest.approx(own - theirs, abs=1e-3)
    assert column(results, metric="likelihood_acc") == [*(own > 0), *(theirs > 0)]


@pytest.mark.parametrize("form", ["texts", "messages", "implicit"])
def test_pairs_of_conversations(form):
    def convert(one):
        asked = [{"role": "user", "content": one["prompt"]}]
        said = {key: [{"role": "assistant", "content": one[key]}] for key in ("chosen", "rejected")}
        whole = {key: asked + turns for key, turns in said.items()}
        return {"texts": one, "messages": {"prompt": asked, **said}, "implicit": whole}[form]

    results = score(Task(list(map(convert, PAIRS)), chat=form == "texts"))
    expected = leads(MODEL, "<s>[user]\n{}</s>[assistant]\n".format, "{}</s>".format)
    assert column(results, metric="margin") == pytest.approx(expected, abs=1e-3)


def test_the_references_own_scores_are_kept_once():
    results = score(QUESTIONS, {"a": MODEL, "b": MODEL}, reference=BASE)
    assert column(results, "model") == ["a"] * 6 + ["b"] * 6 + ["LlamaForCausalLM"] * 6
    alone = column(score(QUESTIONS, BASE), metric="logprob")
    assert column(results, metric="logprob")[12:] == pytest.approx(alone, abs=1e-3)
    assert len(surescore.compare(results, baseline="LlamaForCausalLM").benchmarks[0].flips) == 2
    assert column(score(QUESTIONS, reference=BASE), "model")[-1] == "LlamaForCausalLM (reference)"
    assert len(column(score(QUESTIONS, {"a": MODEL, "base": BASE}, reference=BASE))) == 12


def test_each_tokens_divergence_and_its_tail():
    results = score(CORPUS * 2, reference=BASE, per_token=True)
    expected = np.concatenate([divergences([0, *encode(text)], 1) for text in CORPUS * 2])
    assert np.concatenate(column(results, "token_kl", "kl")) == pytest.approx(expected, abs=1e-4)
    found = surescore.compare(results)
    (tail,) = found.benchmarks[0].divergences
    ranked = np.sort(expected)
    assert tail.maximum == pytest.approx(ranked[-1], abs=1e-4)
    assert tail.percentile_99 == pytest.approx(ranked[-1 - len(ranked) // 100], abs=1e-4)
    assert "99th percentile" in found.report().to_text()


def test_written_answers_diverge_along_the_references_responses():
    task = Task([{"question": "Who slept?", "answer": "a"}], grader="exact", max_new_tokens=6)
    results = score(task, reference=BASE, per_token=True)
    assert column(results, "response") == [
        column(score(task, one), "response")[0] for one in (MODEL, BASE)
    ]
    prompt = encode("Who slept?")
    expected = divergences(prompt + column(results, "token_ids")[1], len(prompt))
    assert column(results, "token_kl", "kl")[0] == pytest.approx(expected, abs=1e-4)


def test_one_command_says_whether_a_model_may_ship(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_tiny_model("base"), save_tiny_model("far", seed=1)
    (tmp_path / "prose.txt").write_text("\n\n".join(f"{n}. {CORPUS[n % 3]}" for n in range(30)))
    flags = ["prose.txt", "--reference", "base", "--limit", "kl=0.01", "--limit", "24"]
    assert main(["score", "base", *flags, "--dtype", "float16", "--margin", "0.1"]) == 0
    assert "gate passed" in capsys.readouterr().err
    assert main(["score", "base", *flags, "--dtype", "float16", "--strict-gate"]) == 0
    assert main(["score", "far", *flags]) == 3
    assert main(["score", "far", "prose.txt", "--limit", "kl=0.01"]) == 2
    assert "need --reference" in capsys.readouterr().err
