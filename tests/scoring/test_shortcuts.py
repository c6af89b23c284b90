"""Sharing and padding give the score of each sequence run plainly by itself."""

import copy

import numpy as np
import pytest
import torch

import surescore
from tiny_models import (
    BOS,
    CORPUS,
    QUESTIONS,
    choice_logprobs,
    column,
    encode,
    tiny_model,
    tiny_tokenizer,
    token_logprobs,
)

WORDS = " ".join(CORPUS).split()
DOCUMENTS = [" ".join(WORDS[n : 2 * n]) for n in range(1, 14)]


def score(model, task, **options):
    return surescore.score(model, task, tokenizer=tiny_tokenizer(), per_token=True, **options)


def shortcuts(results):
    return tuple(results.provenance[0]["model"][key] for key in ("shares_prefixes", "pads_batches"))


def assert_questions_plain(model, **options):
    results = score(model, QUESTIONS, **options)
    for question, found in zip(QUESTIONS, column(results, "choice_logprobs"), strict=True):
        expected = choice_logprobs(model, question["question"], question["choices"])
        np.testing.assert_allclose(found, expected, rtol=0, atol=2e-4)
    return shortcuts(results)


def assert_documents_plain(model, *, tolerance=2e-4, **options):
    results = score(model, DOCUMENTS, **options)
    for text, found in zip(DOCUMENTS, column(results, "token_logprobs"), strict=True):
        expected = token_logprobs(copy.deepcopy(model), [BOS], encode(text))
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    return results


@pytest.mark.parametrize("target", ["v_proj", "lm_head"])
def test_an_activated_lora(target):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(
        target_modules=[target],
        init_lora_weights=False,
        task_type="CAUSAL_LM",
        alora_invocation_tokens=encode("?"),
    )
    model = peft.get_peft_model(tiny_model("llama"), config).eval()
    assert assert_questions_plain(model) == (False, False)


def test_long_rope_with_a_sliding_window():
    factors = {"short_factor": [1.0] * 4, "long_factor": [9.0] * 4, "rope_theta": 100.0}
    rope = {"rope_type": "longrope", "original_max_position_embeddings": 14, **factors}
    settings = {"original_max_position_embeddings": 14, "sliding_window": 6}
    results = assert_documents_plain(tiny_model("phi3", rope_parameters=rope, **settings))
    assert results.provenance[0]["model"]["pads_batches"]


@pytest.mark.parametrize("kind", ["linear", "dynamic", "yarn"])
def test_rope_scaling_extends_the_context(kind):
    rope = {"rope_type": kind, "factor": 4.0, "rope_theta": 100.0}
    model = tiny_model("llama", rope_parameters=rope, max_position_embeddings=12)
    results = assert_documents_plain(model)
    assert results.provenance[0]["settings"]["max_length"] == 48
    assert shortcuts(results) == (True, True)


def with_quirk(shift):
    """A model whose embeddings move by `shift(ids)`. No setting says so, and no probe shows it."""
    model = tiny_model("llama")
    model.model.embed_tokens.register_forward_hook(lambda _, ids, out: out + shift(ids[0]))
    return model


def after_a_question_mark(ids):
    return ((ids == encode("?")[0]).cumsum(1) > 0)[..., None] * torch.linspace(-1, 1, 32)


def test_a_model_that_goes_by_the_order_of_its_input_stops_sharing():
    assert assert_questions_plain(with_quirk(after_a_question_mark)) == (False, True)


def test_a_model_that_goes_by_the_width_of_its_batch_stops_padding():
    model = with_quirk(lambda ids: max(ids.shape[1] - 12, 0) * torch.linspace(-0.1, 0.1, 32))
    assert assert_questions_plain(model) == (False, False)
    assert shortcuts(assert_documents_plain(model)) == (False, False)


def test_work_that_a_failed_shortcut_saved_is_not_used(tmp_path):
    model, output = with_quirk(after_a_question_mark), tmp_path / "out.parquet"
    plain = [{"question": f"A {n} cat", "choices": ["a", "b"], "answer": 0} for n in range(20)]
    seen = []

    def stop_on_the_second_try(done, total):
        if len(set(seen)) > 1 and done > total / 2:
            raise KeyboardInterrupt
        seen.append(total)

    options = {"task": plain + QUESTIONS, "batch_tokens": 12}
    with pytest.raises(KeyboardInterrupt):
        score(model, output=output, progress=stop_on_the_second_try, **options)
    resumed = score(model, output=output, **options)
    assert resumed.to_arrow().equals(score(model, **options).to_arrow())
    assert shortcuts(resumed) == (False, True)


def test_in_half_precision_a_shortcut_is_held_to_the_models_own_rounding_noise():
    """Large logits, as real models have, must not excuse an error of a fraction of a nat."""

    def half(model):
        model.lm_head = torch.nn.Linear(32, model.config.vocab_size)
        with torch.no_grad():
            model.lm_head.weight.copy_(tiny_model("llama").lm_head.weight)
            model.lm_head.bias.fill_(200)
        return model.bfloat16()

    assert shortcuts(score(half(tiny_model("llama")), QUESTIONS)) == (True, True)
    quirky = half(with_quirk(lambda ids: after_a_question_mark(ids).bfloat16()))
    assert shortcuts(score(quirky, QUESTIONS)) == (False, True)
