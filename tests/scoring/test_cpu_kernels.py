"""The core's attention, products and activations: against float64, and bit for bit in any batch."""

import copy
import functools
import math
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import surescore
from surescore._forest import _kernels
from surescore._forest._nodes import Forest
from surescore.logprobs._matmul import has_own_product
from surescore.scoring import _layers
from tiny_models import VOCAB_SIZE, column, tiny_model, token_logprobs

DTYPES = [torch.float32, torch.bfloat16, torch.float16]
on_the_core = pytest.mark.skipif(not has_own_product(), reason="torch has this CPU's products")


def random(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def assert_rounded(found, expected, slack=1e-5):
    """Allow float32 sums, and one rounding to the output's type."""
    rounding = torch.finfo(found.dtype).eps / 2
    torch.testing.assert_close(found.double(), expected, rtol=rounding + slack, atol=slack)


def branching_sequences():
    """They part before, at and after the edges of the kernel's blocks of 96 positions."""
    rng = np.random.default_rng(0)
    stem = rng.integers(2, VOCAB_SIZE, 200)
    cuts = [(200, 30), (0, 2), (0, 110), (5, 3), (90, 20), (96, 1), (97, 130), (190, 9)]
    return [np.append(stem[:kept], rng.integers(2, VOCAB_SIZE, new)) for kept, new in cuts]


def table_of(ends, positions, window):
    return torch.from_numpy(np.stack([ends, positions, np.maximum(positions - window + 1, 0)]))


def plain_attention(query, key, value, window, softcap, sinks):
    """One sequence in float64, as ``[token, head, depth]``."""
    query, key, value = (
        x[0].double().repeat_interleave(query.shape[1] // x.shape[1], 0)
        for x in (query, key, value)
    )
    scores = query @ key.mT / math.sqrt(query.shape[2])
    scores = (scores / softcap).tanh() * softcap if softcap else scores
    seen = torch.ones(scores.shape[1:], dtype=torch.bool).tril().triu(1 - window)
    weights = scores.exp() * seen
    mass = weights.sum(2, keepdim=True) + (0 if sinks is None else sinks.exp()[:, None, None])
    return (weights / mass @ value).transpose(0, 1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("heads", "key_heads", "depth", "value_depth", "window", "softcap", "has_sinks"),
    [
        (2, 2, 64, 64, 1000, None, False),
        (6, 2, 20, 7, 100, 2.0, False),
        (5, 1, 1, 50, 3, None, True),
    ],
)
def test_attention_over_a_forest_is_that_of_each_sequence_alone(
    dtype, heads, key_heads, depth, value_depth, window, softcap, has_sinks, isa
):
    forest = Forest.of(branching_sequences())
    shapes = [(heads, depth), (key_heads, depth), (key_heads, value_depth)]
    query, key, value = (
        random(1, len(forest), *shape, dtype=dtype, seed=seed).transpose(1, 2)
        for seed, shape in enumerate(shapes)
    )
    options = (None, softcap, random(heads) if has_sinks else None)
    table = table_of(forest.ends, forest.depths, window)
    found = _kernels.attend(table, query, key, value, *options)[0]
    for path in forest.paths:
        own = [x[:, :, path] for x in (query, key, value)]
        assert_rounded(found[path], plain_attention(*own, window, *options[1:]))
        chain = table_of(np.full(len(path), len(path)), np.arange(len(path)), window)
        assert torch.equal(found[path], _kernels.attend(chain, *own, *options)[0])
    later = _kernels.attend(table, query[:, :, 301:], key, value, *options)[0]
    assert torch.equal(later, found[301:])


def test_attention_with_huge_scores_and_masked_tokens(isa):
    query, key = torch.full((1, 1, 4, 1), 1e4), torch.tensor([math.nan, -9, 9, 8]).view(1, 1, 4, 1)
    table = torch.tensor([[4, 4, 4, 4], [-1, 1, 2, 3], [0, 0, 0, 0]])
    value = torch.tensor([1.0, 2, 3, 4]).view(1, 1, 4, 1)
    found = _kernels.attend(table, query, key, value, 1.0, None, None)
    assert found.flatten().tolist() == [0, 2, 3, 3]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_linear_layer(dtype, is_transposed, isa):
    x, bias = random(2, 35, 531, dtype=dtype), random(203, dtype=dtype, seed=1)
    weight = random(203, 531, dtype=dtype, seed=2) / 16
    weight = weight.T.contiguous().T if is_transposed else weight
    found = _kernels.linear(x, weight, bias)
    assert_rounded(found, F.linear(x.double(), weight.double(), bias.double()))
    assert torch.equal(found[1, 7], _kernels.linear(x[1, 7], weight, bias))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["silu", "gelu", "gelu_tanh"])
def test_an_activation(dtype, name, isa):
    exact = getattr(F, name, functools.partial(F.gelu, approximate="tanh"))
    x = torch.cat([torch.linspace(-12, 12, 10_001), torch.tensor([-6e4, -100, 0, 100, 6e4])])
    found = _kernels.activate(name, x := x.to(dtype))
    assert_rounded(found, exact(x.double()), slack=6e-7)
    assert torch.equal(found[5001:5004], _kernels.activate(name, x[5001:5004]))
    assert _kernels.activate(name, torch.tensor([math.nan], dtype=dtype)).isnan().all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_norm(dtype, isa):
    x, weight = random(2, 5, 75, dtype=dtype), random(75, dtype=dtype, seed=1)
    exact = F.rms_norm(x.double(), [75], weight.double(), 0.1)
    assert_rounded(_kernels.rms_norm(x, weight, 0.1), exact, torch.finfo(dtype).eps / 2 + 1e-6)


@pytest.mark.parametrize("name", [*sorted(_layers._RMS_NORMS), *_layers._ACTIVATIONS])
def test_a_replaced_layer_of_transformers_means_the_same(name):
    if name in _layers._ACTIVATIONS:
        layer = pkgutil.resolve_name(name)()
    else:
        family = name.removesuffix("RMSNorm").lower()
        layer = pkgutil.resolve_name(f"transformers.models.{family}.modeling_{family}:{name}")(
            9, 0.5
        )
        layer.weight.data = random(9)
    x = 3 * random(40, 9, seed=1)
    with torch.no_grad(), _layers.fast_layers(layer, but=None, is_decoding=False):
        assert "forward" in vars(layer)
        found = layer(x)
    assert_rounded(found, layer.double()(x.double()), slack=1e-6)


@pytest.fixture
def set_all_threads(set_threads):
    def set_both(count):
        set_threads(count)
        torch.set_num_threads(count)

    before = torch.get_num_threads()
    yield set_both
    torch.set_num_threads(before)


def logprobs_of(model, sequences, **options):
    items = [{"input_ids": one.tolist()} for one in sequences]
    results = surescore.score(model, items, per_token=True, **options)
    assert results.provenance[0]["model"]["shares_prefixes"]
    return column(results, "token_logprobs")


MODELS = {
    "gpt2": {},
    "gpt_neox": {},
    "llama": {},
    "qwen3": {"head_dim": 8},
    "gemma2": {"head_dim": 8, "sliding_window": 100, "attn_implementation": "eager"},
}


@on_the_core
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [*((kind, torch.float32) for kind in MODELS), *(("llama", dtype) for dtype in DTYPES[1:])],
)
def test_a_score_has_the_same_bits_alone_in_any_batch_and_on_any_threads(
    kind, dtype, set_all_threads
):
    model, sequences = tiny_model(kind, **MODELS[kind]).to(dtype), branching_sequences()
    set_all_threads(1)
    in_a_tree = logprobs_of(model, sequences)
    first = sequences[0].tolist()
    exact = token_logprobs(copy.deepcopy(model).double(), first[:1], first[1:])
    np.testing.assert_allclose(in_a_tree[0], exact, atol=2e-4 + 20 * torch.finfo(dtype).eps)
    assert logprobs_of(model, sequences[:3]) == in_a_tree[:3]  # Padded, since they share nothing.
    assert logprobs_of(model, sequences[1:2]) == in_a_tree[1:2]
    set_all_threads(3)
    assert logprobs_of(model, sequences[:1]) == in_a_tree[:1]
    assert logprobs_of(model, sequences[::-1], batch_tokens=173) == in_a_tree[::-1]


def test_padded_rows_with_sinks_and_a_window():
    model = tiny_model("gpt_oss", head_dim=8, num_local_experts=4, sliding_window=20)
    for layer in model.model.layers:
        layer.self_attn.sinks.data = 3 * random(4)
    sequences = branching_sequences()[1:4]
    for tokens, found in zip(sequences, logprobs_of(model, sequences), strict=True):
        expected = token_logprobs(model, tokens[:1].tolist(), tokens[1:].tolist())
        np.testing.assert_allclose(found, expected, atol=2e-4)


@on_the_core
def test_a_model_is_left_as_it_was_even_after_an_error(monkeypatch):
    model, called = tiny_model("llama").train(), set()
    before = [set(vars(layer)) for layer in model.modules()]

    def watch(name, kernel, *arguments):
        called.add(name)
        return kernel(*arguments)

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    for name in (kernels := {"attend", "linear", "activate", "rms_norm"}):
        monkeypatch.setattr(_kernels, name, functools.partial(watch, name, getattr(_kernels, name)))
    with pytest.raises(KeyboardInterrupt):
        logprobs_of(model, branching_sequences(), progress=interrupt)
    assert called == kernels
    assert [set(vars(layer)) for layer in model.modules()] == before
    called.clear()
    with torch.no_grad():
        model(torch.tensor([[3, 4, 5]]))
    assert model.training
    assert not called


def assert_scored_as_it_runs(model):
    sequences = branching_sequences()[1:4]
    for tokens, found in zip(sequences, logprobs_of(model, sequences), strict=True):
        expected = token_logprobs(model, tokens[:1].tolist(), tokens[1:].tolist())
        np.testing.assert_allclose(found, expected, atol=2e-4)


def test_a_forward_that_was_replaced_on_its_class_is_run(monkeypatch):
    model = tiny_model("llama")
    norm = type(model.model.norm)
    usual = norm.forward
    monkeypatch.setattr(norm, "forward", functools.wraps(usual)(lambda *given: 2 * usual(*given)))
    assert_scored_as_it_runs(model)


def test_a_mode_of_the_callers_sees_the_layers():
    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            found = function(*args, **(kwargs or {}))
            return 2 * found if function is F.linear and len(args[1]) != VOCAB_SIZE else found

    model = tiny_model("llama")
    with Doubling():
        assert_scored_as_it_runs(model)


def test_threads_can_score_one_model():
    model, sequences = tiny_model("llama").train(), branching_sequences()[1:4]
    expected = logprobs_of(model, sequences)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: logprobs_of(model, sequences), range(6))) == [expected] * 6
    assert model.training


@pytest.mark.skipif("OpenMP" not in torch.__config__.parallel_info(), reason="torch has no OpenMP")
@on_the_core
def test_torchs_threads_are_found():
    assert _kernels._openmp_entry()
