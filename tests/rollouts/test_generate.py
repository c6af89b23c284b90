"""`generate` is lossless: against plain decoding, by enumeration, and by a substitution test."""

import collections
import itertools
import runpy
import warnings

import numpy as np
import pytest
import torch
import transformers
from scipy import stats

import surescore
from surescore import InputError, SurescoreWarning
from surescore.rollouts import SuffixDrafter, generate
from surescore.scoring._generation._budget import Budget
from surescore.scoring._generation._sampling import Sampler
from tiny_models import EOS, VOCAB_SIZE, download, save_tiny_model, tiny_model, token_logprobs

PROMPTS = [[5, 6, 7], [8], list(range(10, 50)), [5, 6, 7], [9, EOS, 9]]
ARCHITECTURES = {
    "gpt2": {},
    "llama": {},
    "gpt_neox": {},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32},
    "mistral": {"sliding_window": 7},
    "gemma2": {"sliding_window": 7, "head_dim": 8, "attn_logit_softcapping": 1.0},
    "gpt_oss": {"sliding_window": 7, "head_dim": 8, "num_local_experts": 4},
}


@pytest.fixture
def every_draft(monkeypatch):
    """Verify each draft whole, so that no test depends on a timing."""
    monkeypatch.setattr(Budget, "lengths", lambda self, drafts, _: [*map(len, drafts)])


@torch.no_grad()
def plain_greedy(model, prompt, most, stops=(EOS,)):
    tokens = []
    while len(tokens) < most and not (tokens and tokens[-1] in stops):
        tokens.append(int(model(torch.tensor([prompt + tokens])).logits[0, -1].argmax()))
    return tokens


def half_right(prompts, rollouts):
    """A drafter whose rollouts have a wrong token here and there, even one that no model has."""
    drafter, rng = SuffixDrafter(), np.random.default_rng(0)
    for prompt, tokens in zip(prompts, rollouts, strict=True):
        wrong = rng.choice([3, 4, EOS, 10**6], len(tokens))
        drafter.add(prompt, np.where(rng.random(len(tokens)) < 0.2, wrong, tokens))
    return drafter


def check_greedy(model, most=20, tolerance=1e-4):
    expected = [plain_greedy(model, prompt, most) for prompt in PROMPTS]
    for drafter in (None, half_right(PROMPTS, expected)):
        out = generate(model, PROMPTS, drafter=drafter, max_new_tokens=most, temperature=0)
        assert out.tokens == expected
        for prompt, tokens, logprobs in zip(PROMPTS, out.tokens, out.logprobs, strict=True):
            assert logprobs == pytest.approx(token_logprobs(model, prompt, tokens), abs=tolerance)
    assert 0 < out.n_accepted < out.n_drafted


@pytest.mark.parametrize("kind", ARCHITECTURES)
@pytest.mark.usefixtures("every_draft")
def test_greedy_output_is_that_of_plain_decoding(kind):
    model = tiny_model(kind, **ARCHITECTURES[kind])
    model.set_attn_implementation("eager")
    check_greedy(model)


@pytest.mark.parametrize("kind", ["gpt2", "qwen2"])
@pytest.mark.usefixtures("every_draft")
def test_layers_that_are_large_enough_for_other_products(kind):
    threads = torch.get_num_threads()
    sizes = {"intermediate_size": 256, "num_key_value_heads": 4} if kind == "qwen2" else {}
    model = tiny_model(kind, hidden_size=256, num_hidden_layers=1, **sizes)
    check_greedy(model, most=10, tolerance=1e-3)
    exact = generate(model, PROMPTS, max_new_tokens=1, temperature=0).logprobs
    with torch.autocast("cpu", torch.bfloat16):
        rounded = [generate(model, PROMPTS, max_new_tokens=1, temperature=0).logprobs]
    rounded.append(generate(model.bfloat16(), PROMPTS, max_new_tokens=1, temperature=0).logprobs)
    assert np.allclose(rounded, exact, atol=0.3)
    assert torch.get_num_threads() == threads
    assert not any("forward" in vars(layer) for layer in model.modules())


@pytest.mark.usefixtures("every_draft")
def test_a_patched_model_with_an_adapter_is_left_ready_to_train():
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    settings = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, lora_dropout=0.5)
    model = peft.get_peft_model(tiny_model("llama"), settings).eval()
    expected = [plain_greedy(model, prompt, 8) for prompt in PROMPTS]
    surescore.patch(model).train()
    drafter = half_right(PROMPTS, expected)
    out = generate(model, PROMPTS, drafter=drafter, max_new_tokens=8, temperature=0)
    assert out.tokens == expected
    assert model.training
    assert model.config._attn_implementation == "sdpa"
    ids = torch.tensor(PROMPTS[:1])
    model(input_ids=ids, labels=ids, use_cache=False).loss.backward()


def warped(logits, temperature=1.0, top_k=None, top_p=1.0):
    """The oracle: transformers' own processors, in float64."""
    scores = logits.double() / temperature
    if top_k:
        scores = transformers.TopKLogitsWarper(top_k)(None, scores)
    return transformers.TopPLogitsWarper(top_p)(None, scores).log_softmax(-1)


@pytest.mark.parametrize(
    "options",
    [{}, {"temperature": 0.6}, {"top_k": 3}, {"temperature": 1.5, "top_k": 4, "top_p": 0.8}],
    ids=str,
)
@pytest.mark.usefixtures("every_draft")
def test_sampled_rollouts_have_the_enumerated_distribution(options):
    model, prompt, exact = tiny_model("llama", vocab_size=5), [2, 3], {}
    model.lm_head.weight.data *= 3
    every = torch.tensor([[*prompt, *one] for one in itertools.product(range(5), repeat=4)])
    with torch.no_grad():
        table = warped(model(every).logits[:, 1:-1].flatten(0, 1), **options).view(-1, 4, 5)
    for tokens, logprobs in zip(every[:, 2:].tolist(), table, strict=True):
        tokens = tokens[: [*tokens, EOS].index(EOS) + 1]
        exact[tuple(tokens)] = float(logprobs[range(len(tokens)), tokens].sum())

    drafter, counts, accepted, drafted = SuffixDrafter(), collections.Counter(), 0, 0
    for seed in range(6):
        out = generate(
            model, [prompt] * 1000, drafter=drafter, max_new_tokens=4, rng=seed, **options
        )
        counts.update(map(tuple, out.tokens))
        accepted, drafted = accepted + out.n_accepted, drafted + out.n_drafted
        expected = [exact[tuple(tokens)] for tokens in out.tokens]
        assert [*map(sum, out.logprobs)] == pytest.approx(expected, abs=1e-4)
    assert 1000 < accepted < drafted - 1000
    expected, found = 6000 * np.exp([*exact.values()]), np.array([counts[one] for one in exact])
    cells = np.where(expected < 5, expected.argmax(), np.arange(len(exact)))
    expected, found = (np.bincount(cells, one)[np.unique(cells)] for one in (expected, found))
    assert stats.chisquare(found, expected).pvalue > 1e-3


@pytest.mark.parametrize("options", [{"top_p": 0.3}, {"top_p": 0.99}, {"top_k": 700}], ids=str)
def test_cuts_in_a_large_vocabulary(options):
    logits = torch.randn(20, 6000, generator=torch.Generator().manual_seed(0))
    sampler = Sampler(0.8, options.get("top_k"), options.get("top_p", 1.0), seed=0)
    tokens, logprobs = zip(*sampler.draw(logits, [(row, 0) for row in range(20)]), strict=True)
    assert logprobs == pytest.approx(warped(logits, 0.8, **options)[range(20), tokens], abs=1e-4)


def test_a_seed_gives_the_same_rollouts_whatever_is_drafted():
    model, options = tiny_model(), {"max_new_tokens": 30, "temperature": 0.7}
    plain = generate(model, PROMPTS, **options)
    assert plain.tokens != generate(model, PROMPTS, **options).tokens
    options["rng"] = 0
    plain = generate(model, PROMPTS, **options)
    out = generate(model, PROMPTS, drafter=half_right(PROMPTS, plain.tokens), **options)
    assert (out.tokens, out.seed) == (plain.tokens, 0)
    assert out.n_accepted
    assert plain.tokens[0] != plain.tokens[3]


@pytest.mark.usefixtures("every_draft")
def test_rollouts_go_to_the_drafter_and_save_passes():
    model, drafter = tiny_model(), SuffixDrafter()
    options = {"drafter": drafter, "max_new_tokens": 34, "temperature": 0, "eos_token_id": []}
    first, again = (generate(model, PROMPTS, **options) for _ in range(2))
    assert (first.n_passes, again.n_passes, again.acceptance_rate) == (34, 2, 1)
    assert drafter.draft(PROMPTS[1], [], 34) == first.tokens[1]
    generate(model, PROMPTS[:1], keys=["name"], **options)
    assert drafter.draft("name", [], 34) == first.tokens[0]

    stops = [first.tokens[0][5], first.tokens[2][9]]
    stopped = generate(model, PROMPTS, **options | {"eos_token_id": stops})
    assert stopped.tokens == [plain_greedy(model, prompt, 34, stops) for prompt in PROMPTS]


def test_the_ends_of_the_context_and_of_the_input():
    model = tiny_model(max_position_embeddings=42)
    with pytest.warns(SurescoreWarning, match="at most 42 tokens: 1"):
        out = generate(model, PROMPTS, max_new_tokens=6, eos_token_id=[])
    assert [*map(len, out.tokens)] == [6, 6, 3, 6, 6]
    assert generate(model, []).tokens == []
    assert generate(model, torch.tensor([[4], [5]]), max_new_tokens=0).tokens == [[], []]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "gpt2"}, "loaded causal language model"),
        ({"prompts": "text"}, "prompts must be a list"),
        ({"prompts": [1, 2]}, r"prompts\[0\] must be a flat"),
        ({"prompts": [[1], []]}, r"prompts\[1\] is empty"),
        ({"prompts": [[VOCAB_SIZE]]}, "from 0 to 329"),
        ({"prompts": [[1] * 257]}, "limit is 256"),
        ({"keys": ["a"]}, "1 keys for 5 prompts"),
        ({"drafter": {}}, "SuffixDrafter"),
        ({"temperature": -1}, "temperature"),
        ({"top_k": -1}, "top_k"),
        ({"top_p": 1.5}, "top_p"),
        ({"eos_token_id": "</s>"}, "eos_token_id"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        generate(**{"model": tiny_model(), "prompts": PROMPTS} | arguments)


def test_models_that_cannot_be_verified_are_refused():
    peft = pytest.importorskip("peft")
    tuning = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    for model in (
        tiny_model("bloom"),
        tiny_model("mamba"),
        tiny_model("llama4_text", head_dim=8, intermediate_size_mlp=16, num_local_experts=2),
        peft.get_peft_model(tiny_model(), tuning),
    ):
        with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match="its own"):
            generate(model, PROMPTS)


@pytest.mark.parametrize("temperature", [0, 1])
def test_weights_that_have_diverged_are_reported(temperature):
    model = tiny_model()
    model.transformer.ln_f.bias.data[0] = torch.nan
    with pytest.raises(InputError, match="not finite"):
        generate(model, PROMPTS, temperature=temperature)


@pytest.mark.usefixtures("every_draft")
def test_the_substitution_test_cannot_tell_it_from_a_real_models_own_sampling():
    folder = download("distilbert/distilgpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    prompt = transformers.AutoTokenizer.from_pretrained(folder).encode("One, two,")
    ids, options = torch.tensor([prompt] * 64), {"temperature": 0.7, "top_k": 20, "top_p": 0.95}
    options["max_new_tokens"], drafter = 5, SuffixDrafter()
    torch.manual_seed(0)
    theirs = model.generate(ids, do_sample=True, pad_token_id=0, **options)[:, len(prompt) :]
    colder = generate(model, ids, drafter=drafter, rng=0, **options | {"temperature": 0.2})
    ours = generate(model, ids, drafter=drafter, rng=1, **options)
    assert ours.n_accepted > 20
    assert surescore.audit.substitution(theirs.tolist(), ours.tokens).p_value > 0.05
    assert surescore.audit.substitution(theirs.tolist(), colder.tokens).p_value < 0.01


@pytest.mark.filterwarnings("ignore:You are using 'rollout_func'")
@pytest.mark.usefixtures("every_draft")
def test_the_grpo_example_drafts_from_its_earlier_epochs(tmp_path, capsys, pytestconfig):
    pytest.importorskip("trl")
    example = runpy.run_path(str(pytestconfig.rootpath / "examples" / "grpo_rollouts.py"))
    first, second = example["main"](str(save_tiny_model(tmp_path)), 2, temperature=0.1).batches
    assert (len(first.tokens), len(second.tokens)) == (8, 8)
    assert second.n_accepted > first.n_accepted
    assert first.seed != second.seed
    assert len(capsys.readouterr().out.splitlines()) == 3
