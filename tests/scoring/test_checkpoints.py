"""The forms in which people have models, several at once, and the distance from a reference."""

import json
import warnings

import numpy as np
import pytest
import torch
import transformers
from torch.utils._pytree import tree_map_only

import surescore
from surescore import InputError, Task
from surescore.cli import main
from surescore.scoring import _batcher
from tiny_models import (
    BOS,
    CORPUS,
    QUESTIONS,
    VOCAB_SIZE,
    column,
    encode,
    save_tiny_model,
    tiny_model,
    tiny_tokenizer,
    token_logprobs,
    write_gguf,
)


def assert_scores_as(results, *models):
    expected = [
        -token_logprobs(one, [BOS], encode(text)).sum() for one in models for text in CORPUS
    ]
    assert column(results, metric="loss") == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("adds_tokens", [False, True])
def test_an_adapters_folder_finds_its_base_and_tokenizer(tmp_path, adds_tokens):
    peft = pytest.importorskip("peft")
    base = transformers.AutoModelForCausalLM.from_pretrained(
        str(save_tiny_model(tmp_path / "base", "llama"))
    )
    if adds_tokens:
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "base")
        tokenizer.add_tokens(["<new>"])
        tokenizer.save_pretrained(tmp_path / "tuned")
        base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    config = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    model = peft.get_peft_model(base, config).eval()
    model.save_pretrained(tmp_path / "tuned", save_embedding_layers=adds_tokens)
    results = surescore.score(tmp_path / "tuned", CORPUS)
    assert_scores_as(results, model)
    assert set(column(results, "model")) == {str(tmp_path / "tuned")}

    settings = json.loads((path := tmp_path / "tuned/adapter_config.json").read_text())
    for change, message in [
        ({"target_modules": ["q_proj"]}, "missing adapter keys"),
        ({"base_model_name_or_path": "./gone"}, r"base model of the adapter.*\./gone"),
    ]:
        path.write_text(json.dumps(settings | change))
        with pytest.raises(InputError, match=message):
            surescore.score(tmp_path / "tuned", CORPUS)


def test_a_multimodal_checkpoint_is_scored_as_its_text_model(tmp_path):
    text = tiny_model("llama")
    vision = transformers.CLIPVisionConfig(
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        image_size=32,
    )
    config = transformers.LlavaConfig(vision_config=vision, text_config=text.config)
    model = transformers.LlavaForConditionalGeneration(config)
    model.model.language_model, model.lm_head = text.model, text.lm_head
    model.save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    results = surescore.score(tmp_path, CORPUS)
    assert_scores_as(results, text)
    found = results.provenance[0]
    assert (found["model"]["head"], found["settings"]["max_length"]) == ("fused", 256)


def test_a_gguf_file(tmp_path):
    pytest.importorskip("gguf")
    write_gguf(model := tiny_model("llama"), tiny_tokenizer(), tmp_path / "tiny.gguf")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        assert_scores_as(surescore.score(tmp_path / "tiny.gguf", CORPUS), model)


def test_options_reach_the_loading(tmp_path):
    save_tiny_model(tmp_path / "inner")
    options = {"subfolder": "inner", "layer_norm_epsilon": 0.1}
    results = surescore.score(tmp_path, CORPUS, model_kwargs=options)
    assert_scores_as(results, tiny_model(layer_norm_epsilon=0.1))


class Int8(torch.Tensor):
    """A weight that wraps integers and their scale, as torchao's do."""

    def __new__(cls, codes, scale):
        self = torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=scale.dtype)
        self.codes, self.scale = codes, scale
        return self

    def __tensor_flatten__(self):
        return ["codes", "scale"], None

    @classmethod
    def __torch_dispatch__(cls, op, types, args, kwargs=None):
        if op is torch.ops.aten.detach.default:
            return cls(args[0].codes, args[0].scale)
        return op(*tree_map_only(cls, lambda one: one.codes * one.scale, args), **kwargs or {})


def quantised(scale):
    model = tiny_model("llama")
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            weight = Int8((layer.weight / 0.01).to(torch.int8), torch.tensor(scale))
            layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    return model


def test_quantised_weights_are_scored_and_told_apart(tmp_path):
    options = {"tokenizer": tiny_tokenizer(), "output": tmp_path / "out", "batch_tokens": 4}

    def stop(done, total):
        if done > 0.9 * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        surescore.score(quantised(0.01), CORPUS, progress=stop, **options)
    with pytest.raises(InputError, match="differs from this one in its model weights"):
        surescore.score(quantised(0.02), CORPUS, **options)
    assert_scores_as(surescore.score(quantised(0.01), CORPUS, **options), quantised(0.01))


def test_several_models_and_tasks_load_once_and_resume(tmp_path, monkeypatch):
    models = {name: save_tiny_model(tmp_path / name, seed=n) for n, name in enumerate("ab")}
    tasks = [Task(QUESTIONS, name="quiz"), Task(CORPUS, name="prose")]
    alone = [surescore.score(models[name], task, name=name) for name in models for task in tasks]
    passes, forward = [], transformers.GPT2Model.forward

    def watched(self, *args, **kwargs):
        passes.append(self)
        return forward(self, *args, **kwargs)

    def stop(done, total):
        if len(set(passes)) == 2 and done:
            raise KeyboardInterrupt

    monkeypatch.setattr(transformers.GPT2Model, "forward", watched)
    surescore.score(models, tasks)
    assert len(set(passes)) == 2
    n_unbroken = len(passes)
    passes.clear()
    with pytest.raises(KeyboardInterrupt):
        surescore.score(models, tasks, output=tmp_path / "out", progress=stop)
    passes.clear()
    resumed = surescore.score(models, tasks, output=tmp_path / "out")
    assert len(passes) < n_unbroken
    assert resumed.to_arrow().equals(surescore.Results.concat(alone).to_arrow())
    with pytest.raises(InputError, match="two tasks are named 'task'"):
        surescore.score(models, [Task(CORPUS), Task(QUESTIONS)])


@torch.no_grad()
def divergence(reference, model, context, continuation):
    ids = torch.tensor([(context + continuation)[:-1]])
    p, q = (
        one(ids).logits[0, -len(continuation) :, :VOCAB_SIZE].double().log_softmax(-1)
        for one in (reference, model)
    )
    return float((p.exp() * (p - q)).sum()), int((p.argmax(1) == q.argmax(1)).sum())


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"rms_norm_eps": 0.01}),
        ("gemma2", {"head_dim": 8, "final_logit_softcapping": 2.0}),
        ("cohere", {"logit_scale": 0.25, "vocab_size": VOCAB_SIZE + 6}),
        ("phi", {}),
        ("mamba", {}),
    ],
)
def test_the_divergence_from_a_reference(kind, settings, monkeypatch):
    monkeypatch.setattr(_batcher, "_LOGITS_PER_STRIP", 7 * VOCAB_SIZE)
    model, reference = tiny_model("llama"), tiny_model(kind, **settings)
    options = {"tokenizer": tiny_tokenizer(), "reference": reference}
    documents = surescore.score(model, CORPUS, **options)
    assert_scores_as(documents, model, reference)
    assert column(documents, "weight", "kl") == [len(encode(text)) for text in CORPUS]
    by_choice = [
        [divergence(reference, model, encode(q["question"]), encode(f" {c}")) for c in q["choices"]]
        for q in QUESTIONS
    ]
    for results, expected in [
        (documents, [divergence(reference, model, [BOS], encode(text)) for text in CORPUS]),
        (surescore.score(model, QUESTIONS, **options), [np.sum(one, 0) for one in by_choice]),
    ]:
        found = [column(results, metric=name) for name in ("kl", "top_token_agreement")]
        np.testing.assert_allclose(np.transpose(found), expected, atol=1e-3)


def test_a_reference_with_other_tokens_is_refused(tmp_path):
    save_tiny_model(tmp_path / "a"), save_tiny_model(tmp_path / "b")
    settings = json.loads((path := tmp_path / "b/tokenizer.json").read_text())
    vocabulary = settings["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    path.write_text(json.dumps(settings))
    with pytest.raises(InputError, match="another tokenizer"):
        surescore.score(tmp_path / "a", CORPUS, reference=tmp_path / "b")


def test_the_command_takes_several_models_a_reference_and_a_subset(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny_model("a"), save_tiny_model("b", seed=1)
    (tmp_path / "prose.txt").write_text("\n\n".join(CORPUS))
    (tmp_path / "some.csv").write_text("benchmark,item,weight\nprose,2,0.75\nprose,0,0.25\n")
    flags = ["--reference", "a", "--subset", "some.csv", "--show", "--json"]
    assert main(["score", "a", "--bos", "b", "prose.txt", *flags]) == 0
    out, err = capsys.readouterr()
    found = {
        (one["metric"], row["model"]): row["estimate"]
        for one in json.loads(out)["benchmarks"]
        for row in one["models"]
    }
    whole = surescore.score("b", "prose.txt")
    nats, tokens = (np.dot(column(whole, a, "loss"), [1, 0, 3]) for a in ("score", "weight"))
    assert found["loss", "b"] == pytest.approx(nats / tokens)
    assert (found["kl", "a"], found["top_token_agreement", "a"]) == (pytest.approx(0, abs=1e-6), 1)
    assert f"⟦{CORPUS[2]}⟧" in err
    (tmp_path / "some.csv").write_text("benchmark,item,weight\nprose,7,1\n")
    assert main(["score", "a", "--task", "prose.txt", "--subset", "some.csv"]) == 2
    assert "1 item that prose lacks, such as '7'" in capsys.readouterr().err


def test_a_model_in_memory_fetches_its_tokenizer_once_and_not_for_token_ids(monkeypatch):
    fetched, model = [], tiny_model()
    model.name_or_path = "someone/model"
    monkeypatch.setattr(
        "surescore.scoring._hub.load_tokenizer",
        lambda source, **_: fetched.append(source) or tiny_tokenizer(),
    )
    surescore.score(model, [{"input_ids": [5, 6, 7]}])
    assert not fetched
    for tokenizer in [None, None, "someone/other", "someone/other"]:
        surescore.score(model, ["a cat"], tokenizer=tokenizer)
    assert fetched == ["someone/model", "someone/other"]
