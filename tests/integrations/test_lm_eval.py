"""lm-eval gives the same numbers with its own back end, with ours, and as `score` does."""

import numpy as np
import pytest

import surescore
from tiny_models import CORPUS, QUESTIONS, download, save_tiny_model

lm_eval = pytest.importorskip("lm_eval")

import datasets  # noqa: E402
from lm_eval.api.instance import Instance  # noqa: E402
from lm_eval.models.huggingface import HFLM  # noqa: E402
from lm_eval.tasks import TaskManager  # noqa: E402

from surescore.integrations.lm_eval import SurescoreLM  # noqa: E402

CHOICE_TASK = {
    "output_type": "multiple_choice",
    "doc_to_text": "Question: {{question}}\nAnswer:",
    "doc_to_choice": "choices",
    "doc_to_target": "answer",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("model")))


def evaluate(back_end, model, records, config, metrics, *, max_length=None, **options):
    task = config | {
        "task": "local",
        "custom_dataset": lambda **_: {"test": datasets.Dataset.from_list(records)},
        "test_split": "test",
        "metric_list": [{"metric": name} for name in metrics],
    }
    run = lm_eval.simple_evaluate(
        back_end,
        {"pretrained": model, "dtype": "float32", "max_length": max_length},
        tasks=[task],
        task_manager=TaskManager(include_defaults=False),
        device="cpu",
        batch_size=4,
        bootstrap_iters=0,
        **options,
    )
    answers = [answer for sample in run["samples"]["local"] for answer in sample["filtered_resps"]]
    return {name: run["results"]["local"][f"{name},none"] for name in metrics}, np.array(answers)


def both_back_ends(*arguments, tolerance=1e-3, **options):
    expected, answers = evaluate("hf", *arguments, **options)
    found, our_answers = evaluate("surescore", *arguments, **options)
    np.testing.assert_allclose(our_answers, answers, rtol=0, atol=tolerance)
    assert found == pytest.approx(expected, rel=1e-4)
    return expected


def estimate(results, metric):
    return surescore.compare(results, metric=metric).benchmarks[0].models[0].estimate


def test_multiple_choice(folder):
    ours = {"acc": "acc", "acc_norm": "acc_norm", "acc_bytes": "acc_bytes"}
    ours |= {"acc_mutual_info": "acc_pmi"}
    expected = both_back_ends(folder, QUESTIONS, CHOICE_TASK, ours)
    task = surescore.Task(QUESTIONS, template="Question: {question}\nAnswer:", pmi=True)
    results = surescore.score(folder, task)
    assert {name: estimate(results, ours[name]) for name in ours} == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"apply_chat_template": True}], ids=["plain", "chat"])
def test_few_shot(folder, options):
    both_back_ends(folder, QUESTIONS, CHOICE_TASK, ["acc"], num_fewshot=2, **options)


def test_continuations_with_truncation(folder):
    records = [{"context": text[:-9], "continuation": " house"} for text in CORPUS]
    config = {"output_type": "loglikelihood", "doc_to_text": "context"}
    config |= {"doc_to_target": "continuation"}
    with pytest.warns(surescore.SurescoreWarning, match="lost the"):  # noqa: PT031
        expected = both_back_ends(folder, records, config, ["acc", "perplexity"], max_length=12)
        results = surescore.score(folder, records, max_length=12)
    assert {name: estimate(results, name) for name in expected} == pytest.approx(expected, rel=1e-4)


def test_rolling_perplexity(folder):
    records = [{"text": text} for text in CORPUS]
    config = {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": "text"}
    metrics = ["bits_per_byte", "word_perplexity", "byte_perplexity"]
    expected = both_back_ends(folder, records, config, metrics, max_length=8)
    results = surescore.score(folder, records, max_length=8)
    assert {name: estimate(results, name) for name in metrics} == pytest.approx(expected, rel=1e-4)


def test_generation_is_refused(folder):
    with pytest.raises(NotImplementedError, match="--model hf"):
        SurescoreLM(folder).generate_until([])


@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "EleutherAI/pythia-70m",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "google/flan-t5-small",
    ],
)
def test_real_models(name):
    path = download(name)
    pairs = [("Question: Which animal barks?\nAnswer:", f" {c}") for c in ("a dog", "a cat", "it")]
    pairs += [("The capital of France is ", "Paris"), ("Line one\n", "line two, café")]
    theirs = HFLM(path, device="cpu", dtype="float32", batch_size=8)
    ours = SurescoreLM(theirs.model, tokenizer=theirs.tokenizer)
    requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
    # Pythia's logits are near 1,000, where float32 itself resolves only 1e-4.
    tolerance = 5e-3 if "pythia" in name else 1e-3
    np.testing.assert_allclose(
        ours.loglikelihood(requests), theirs.loglikelihood(requests), rtol=0, atol=tolerance
    )
    description = ours.get_model_info()["surescore"]
    assert (description["head"], description["shares_prefixes"]) == ("fused", "t5" not in name)
