"""lm-eval gives the same numbers with its own back end, with ours, and as `score` does."""

import json

import numpy as np
import pytest
import torch
import transformers

import surescore
from surescore import InputError, Task
from surescore.cli import main
from surescore.scoring import _named_task
from surescore.scoring._task import load_task
from tiny_models import (
    CORPUS,
    QUESTIONS,
    column,
    download,
    save_tiny_model,
    tiny_model,
    tiny_tokenizer,
)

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


PAIRS = [Instance("loglikelihood", {}, pair, 0) for pair in [("A cat", " purrs"), ("", "A dog")]]


def test_nan_is_an_error_and_no_accuracy():
    model = tiny_model()
    model.transformer.ln_f.weight.data[0] = torch.nan
    back_end = SurescoreLM(model, tokenizer=tiny_tokenizer())
    with pytest.raises(InputError, match="NaN on 2 of 2 requests"):
        back_end.loglikelihood(PAIRS)
    with pytest.raises(InputError, match="NaN"):
        back_end.loglikelihood_rolling([Instance("loglikelihood_rolling", {}, ("A cat",), 0)])


def test_the_arguments_of_the_hf_back_end(folder, tmp_path):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(
        target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False
    )
    base = transformers.AutoModelForCausalLM.from_pretrained(folder)
    peft.get_peft_model(base, config).save_pretrained(tmp_path)
    options = {"peft": str(tmp_path), "prefix_token_id": 7, "device": "cpu", "logits_cache": False}
    options |= {"enable_thinking": False, "max_length": 64}
    ours = SurescoreLM(folder, **options)
    expected = HFLM(folder, **options).loglikelihood(PAIRS)
    np.testing.assert_allclose(ours.loglikelihood(PAIRS), expected, atol=1e-4)
    settings = json.loads(json.dumps(ours.get_model_info()))["surescore"]
    assert (settings["name"], settings["max_length"]) == (str(tmp_path), 64)
    assert settings["chat_template_kwargs"] == {"enable_thinking": False}
    mixed = SurescoreLM(folder, mixed_precision_dtype="bfloat16", **options).loglikelihood(PAIRS)
    assert 1e-4 < np.abs(np.subtract(mixed, expected)).max() < 0.2


@pytest.fixture(autouse=True)
def without_lm_evals_own_tasks(monkeypatch):
    monkeypatch.setattr(_named_task, "_own_tasks", dict)  # Listing them takes many seconds.


@pytest.fixture(scope="module")
def definitions(tmp_path_factory):
    """Tasks in the shapes of MMLU, WinoGrande, ARC, LAMBADA and WikiText, on local files."""
    folder = tmp_path_factory.mktemp("definitions")

    def define(name, records, metrics=("acc",), **config):
        (data := folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
        files = {"data_files": {"test": str(data)}, "cache_dir": str(folder / "cache")}
        config |= {"task": name, "dataset_path": "json", "dataset_kwargs": files}
        config |= {"test_split": "test", "metric_list": [{"metric": one} for one in metrics]}
        (folder / f"{name}.yaml").write_text(json.dumps(CHOICE_TASK | config))

    define(
        "pets", QUESTIONS[:4], ("acc", "acc_norm"), description="On pets.\n", fewshot_split="test"
    )
    define("homes", QUESTIONS[3:], fewshot_split="test", num_fewshot=1)
    blanks = [{"n": n % 2, "starts": [f"{n} cats", f"{n} dogs"], "end": "bark"} for n in range(4)]
    define(
        "blanks",
        blanks,
        ("acc", "brier_score"),
        doc_to_text="n",
        doc_to_choice="starts",
        doc_to_target="end",
        fewshot_split="test",
    )
    turned = [
        q | {"choices": q["choices"][::-1], "answer": len(q["choices"]) - 1 - q["answer"]}
        for q in QUESTIONS[:3]
    ]
    define("twice", QUESTIONS[:3] + turned)
    define("first", QUESTIONS, fewshot_split="test", fewshot_config={"sampler": "first_n"})
    keyed = [
        q | {"keys": list(keys), "key": keys[q["answer"]]}
        for q, keys in zip(QUESTIONS, ["ABCD", "1234"] * 3, strict=True)
    ]
    define(
        "keyed", keyed, ("acc", "mcc"), doc_to_target="{{keys.index(key)}}", doc_to_choice="choices"
    )
    texts = [{"text": text, "end": " house"} for text in CORPUS]
    plain = {"doc_to_choice": None, "output_type": "loglikelihood"}
    define("ends", texts, ("perplexity", "acc"), doc_to_text="text", doc_to_target="end", **plain)
    plain |= {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": "text"}
    define("prose", texts, ("word_perplexity", "bits_per_byte"), **plain)
    plain |= {"output_type": "generate_until", "doc_to_text": "text", "doc_to_target": "end"}
    first = {"function": "take_first"}
    letter = {"function": "regex", "regex_pattern": "([a-z])", "fallback": "a"}
    plain["filter_list"] = [
        {"name": "whole", "filter": [first]},
        {"name": "letter", "filter": [letter, first]},
    ]
    plain["generation_kwargs"] = {"until": ["th", "</s>"], "max_gen_toks": 8}
    essays = [{"text": one["question"], "end": end} for one in QUESTIONS for end in "ast"]
    define("essays", essays, ("exact_match",), **plain)
    for name, by_size in (("subjects", True), ("evenly", False)):
        scores = [{"metric": "acc", "weight_by_size": by_size}]
        group = {"group": name, "task": ["pets", "homes"], "aggregate_metric_list": scores}
        (folder / f"{name}.yaml").write_text(json.dumps(group))
    return folder


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:keyed. left out mcc")
@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["subjects", "blanks", "keyed", "ends", "prose"], {}),
        (["evenly", "blanks"], {"shots": 2, "chat": True, "system": "Be brief."}),
    ],
)
def test_benchmarks_by_name_match_lm_eval(folder, definitions, names, options):
    run = lm_eval.simple_evaluate(
        HFLM(folder, device="cpu"),
        tasks=names,
        task_manager=TaskManager(include_path=definitions, include_defaults=False),
        num_fewshot=options.get("shots"),
        apply_chat_template=options.get("chat", False),
        system_instruction=options.get("system"),
        bootstrap_iters=0,
    )
    for name in names:
        task = Task(name, include_path=definitions, **options)
        results = surescore.score(folder, task, per_token=True)
        expected = {
            key.removesuffix(",none"): value
            for key, value in run["results"][name].items()
            if key.endswith(",none") and "stderr" not in key and "mcc" not in key
        }
        assert {one: estimate(results, one) for one in expected} == pytest.approx(
            expected, rel=1e-4
        )
        leaves = list(dict.fromkeys(column(results, "group"))) if name == names[0] else [name]
        samples = [sample for leaf in leaves for sample in run["samples"][leaf]]
        assert column(results, "item_hash") == [sample["doc_hash"] for sample in samples]
        if task.kind == "multiple_choice":
            theirs = [answer[0] for sample in samples for answer in sample["filtered_resps"]]
            ours = np.concatenate(column(results, "choice_logprobs"))
            np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("name", ["twice", "first"])
def test_a_named_benchmark_never_shows_an_item_its_own_answer(definitions, name):
    named = load_task(Task(name, include_path=definitions, shots=3))
    for item in named.items():
        context = named.arguments(item, None)[0][0]
        assert context.count(item.values["question"]) == 1
        assert sum(context.count(one["question"]) for one in QUESTIONS) == 4


def test_the_command_takes_benchmarks_by_name(folder, definitions, tmp_path, capsys):
    command = ["score", folder, "--include-path", str(definitions), "--limit", "3", "--task"]
    assert main([*command, f"subjects,{definitions}/ends.yaml", "-o", str(tmp_path / "out")]) == 0
    out = capsys.readouterr().out
    assert "on subjects, 6 items" in out
    assert "on ends, 3 items" in out
    saved = surescore.read(tmp_path / "out").to_arrow()
    assert set(saved["group"].to_pylist()) == {"pets", "homes", None}
    for flags, message in [
        (["essays", "--grader", "exact"], "has its own fields and prompt"),
        (["no_such_task"], "neither a file nor a task"),
        (["pets", "--letters"], "has its own fields and prompt"),
    ]:
        assert main([*command, *flags]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:.*were cut off")
@pytest.mark.parametrize("chat", [False, True])
def test_written_answers_match_lm_eval(folder, definitions, chat):
    runs = [
        lm_eval.simple_evaluate(
            back_end(folder, device="cpu"),
            tasks=["essays"],
            task_manager=TaskManager(include_path=definitions, include_defaults=False),
            apply_chat_template=chat,
            bootstrap_iters=0,
        )
        for back_end in (HFLM, SurescoreLM)
    ]
    theirs, ours = ([one["resps"][0][0] for one in run["samples"]["essays"]] for run in runs)
    assert ours == theirs
    results = surescore.score(folder, Task("essays", include_path=definitions, chat=chat))
    assert column(results, "response") == theirs[:18]
    assert list(results.metrics) == ["exact_match,whole", "exact_match,letter"]
    scores = [one["exact_match"] for one in runs[0]["samples"]["essays"]]
    assert results.to_arrow()["score"].to_pylist() == scores
    assert any(scores)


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
