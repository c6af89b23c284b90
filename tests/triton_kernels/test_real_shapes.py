"""The shapes that people use, which select the vectorised kernels and pass 2^31 logits.

The interpreter gets the same tests at small sizes.
"""

import numpy as np
import pytest
import torch
from scipy import stats

import oracles
import surescore

VOCABULARIES = [50_257, 128_256, 151_936]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def _seeded_and_tidy():
    torch.manual_seed(0)
    yield
    torch.cuda.empty_cache()  # Other workers share the card.


def halves(*shape, scale, device):
    values = torch.randn(shape, dtype=torch.bfloat16, device=device)
    return values.mul_(scale).requires_grad_()


def large_logits(vocabulary, device):
    """Return logits, and the rows to check: the first, some between, and those past 2^31."""
    rows = 2**31 // vocabulary + 9
    if device == "cpu":
        rows, vocabulary = 3, vocabulary % 4096
    checked = sorted({*range(0, rows, 997), *range(max(rows - 12, 0), rows)})
    return halves(rows, vocabulary, scale=3, device=device), torch.tensor(checked, device=device)


def assert_rows_match(ours, expected, logits, few, checked):
    """`expected` comes from `few`, which are the checked rows of `logits`."""
    oracles.assert_matches(tuple(output[checked] for output in ours), expected)
    weights = [torch.randn_like(output) for output in ours]
    found = torch.autograd.grad(ours, logits, weights)[0][checked]
    wanted = torch.autograd.grad(expected, few, [w[checked].double() for w in weights])[0]
    torch.testing.assert_close(found, wanted, rtol=2**-6, atol=1e-6)


@pytest.mark.parametrize("vocabulary", VOCABULARIES)
@pytest.mark.parametrize("variant", ["plain", "stats", "softcap"])
def test_logits(triton_device, vocabulary, variant):
    logits, checked = large_logits(vocabulary, triton_device)
    targets = oracles.random_targets(logits.shape[1], len(logits), device=triton_device)
    few = logits.detach()[checked].requires_grad_()
    options = {"softcap": 30.0, "temperature": 0.7} if variant == "softcap" else {}
    if variant == "stats":
        ours = surescore.token_stats(logits, targets)[:3]
    else:
        ours = (surescore.token_logprobs(logits, targets, **options),)
    expected = oracles.token_stats(few, targets[checked], **options)[: len(ours)]
    assert_rows_match(ours, expected, logits, few, checked)


@pytest.mark.parametrize("vocabulary", VOCABULARIES[:2])
def test_divergence(triton_device, vocabulary):
    student, checked = large_logits(vocabulary, triton_device)
    teacher, few = student.detach().roll(1, 0), student.detach()[checked].requires_grad_()
    ours, expected = surescore.token_kl(teacher, student), oracles.token_kl(teacher[checked], few)
    assert_rows_match((ours,), (expected,), student, few, checked)


def test_shifted_logits_of_an_odd_vocabulary(triton_device):
    length, vocabulary = (129, 50_257) if triton_device == "cuda" else (3, 9001)
    logits = halves(2, length, vocabulary, scale=3, device=triton_device)
    targets = oracles.random_targets(vocabulary, 2, length, device=triton_device)[:, 1:]
    ours = surescore.cross_entropy(logits[:, :-1], targets)
    expected = oracles.cross_entropy(logits[:, :-1], targets)
    oracles.assert_matches(ours, expected)
    oracles.assert_same_gradients(ours, expected, [logits])


@pytest.mark.parametrize(("vocabulary", "depth"), [(50_257, 768), (128_256, 2048), (151_936, 896)])
@pytest.mark.parametrize("path", ["loss", "per token", "fused"])
def test_head(triton_device, vocabulary, depth, path):
    from surescore.logprobs import _gpu
    from surescore.logprobs._summary import LOGPROB, SummaryRequest, Transform

    rows = 2**31 // vocabulary + 9
    if triton_device == "cpu":
        rows, vocabulary, depth = 5, vocabulary % 300, 16
    hidden = halves(rows, depth, scale=1, device=triton_device)
    weight = halves(vocabulary, depth, scale=2 / depth**0.5, device=triton_device)
    targets = oracles.random_targets(vocabulary, rows, device=triton_device)
    # Every row is computed, but only these reach the loss, so that the oracle stays small.
    checked = sorted({*range(0, rows, 499), *range(max(rows - 12, 0), rows)})
    factors = torch.zeros(rows, device=triton_device)
    factors[checked] = torch.rand(len(checked), device=triton_device)
    exact = oracles.token_stats(hidden[checked].double() @ weight.double().T, targets[checked])[0]
    expected = (exact * factors[checked]).sum()

    if path == "fused":
        request = SummaryRequest(Transform(0.0, 0.0, 1.0), -100, 0, vocabulary, False, False)
        inputs = (hidden.detach(), weight.detach(), None, targets, request)
        summary = _gpu._summarise_head(*inputs)
        upstream = torch.zeros_like(summary)
        upstream[LOGPROB] = factors
        ours = summary[LOGPROB] @ factors
        found = _gpu.head_gradients(*inputs, summary, upstream, [True, True, False], 1 << 27)[:2]
    else:
        if path == "loss":
            options = {"reduction": "sum", "position_weights": factors}
            ours = -surescore.linear_cross_entropy(hidden, weight, targets, **options)
        else:
            ours = surescore.linear_logprobs(hidden, weight, targets) @ factors
        found = torch.autograd.grad(ours, [hidden, weight])
    torch.testing.assert_close(ours.double(), expected, rtol=1e-4, atol=0)  # The product rounds.
    for actual, wanted in zip(found, torch.autograd.grad(expected, [hidden, weight]), strict=True):
        scale = wanted.abs().max().item()
        torch.testing.assert_close(actual.to(wanted.dtype), wanted, rtol=2**-6, atol=2**-8 * scale)


@needs_gpu
@pytest.mark.parametrize("op", ["logits", "divergence", "head", "head per token"])
def test_a_captured_graph_replays_on_new_data(op):
    def fresh():
        shapes = {"logits": (64, 50_257), "hidden": (64, 256), "weight": (50_257, 256)}
        data = {name: halves(*shape, scale=0.3, device="cuda") for name, shape in shapes.items()}
        targets = torch.randint(50_257, (64,), device="cuda")
        return data | {"targets": targets.masked_fill(torch.rand(64, device="cuda") < 0.3, -100)}

    def step(logits, hidden, weight, targets):
        if op == "logits":
            loss = surescore.cross_entropy(logits, targets)
        elif op == "divergence":
            loss = surescore.token_kl(logits.detach().roll(1, 0), logits).sum()
        elif op == "head":
            loss = surescore.linear_cross_entropy(hidden, weight, targets)
        else:
            loss = surescore.linear_logprobs(hidden, weight, targets).sum()
        leaves = [hidden, weight] if op.startswith("head") else [logits]
        return loss.detach(), *torch.autograd.grad(loss, leaves)

    static, stream, graph = fresh(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step(**static)  # Compiles the kernels, which cannot happen during a capture.
    with torch.cuda.graph(graph, stream=stream):
        captured = step(**static)
    for data in (fresh(), fresh()):
        for name, tensor in data.items():
            static[name].detach().copy_(tensor.detach())
        graph.replay()
        for replayed, direct in zip(captured, step(**data), strict=True):
            scale = direct.abs().max().item()
            share = 2**-6 if direct.ndim else 1e-5
            torch.testing.assert_close(replayed, direct, rtol=share, atol=share * scale)


@needs_gpu
@pytest.mark.parametrize(("items", "columns"), [(10**6, 1), (100_003, 3), (10_000, 100)])
def test_a_large_bootstrap_has_the_normal_law(items, columns):
    values = torch.rand(items, columns, device="cuda", dtype=torch.float64)
    values += torch.linspace(0, 3, items, device="cuda")[:, None]  # Shows an uneven draw.
    means = surescore.bootstrap(values, n_resamples=10_000, rng=0).bootstrap_distribution
    errors = values.std(0, correction=0) / items**0.5
    z = ((means.T - values.mean(0)) / errors).cpu().numpy()
    assert stats.kstest(z[:, 0], "norm").pvalue > 1e-4
    np.testing.assert_allclose(z.std(axis=0), 1, atol=0.04)


@needs_gpu
@pytest.mark.parametrize("kind", ["samples", "independent"])
def test_a_large_permutation_test_agrees_with_the_cpu(kind):
    a, b = np.random.default_rng(0).normal(size=(2, 300_001))
    data = (a, b if kind == "samples" else b[:100_000])
    options = {"permutation_type": kind, "n_resamples": 2000, "rng": 0}
    tensors = tuple(torch.tensor(values, device="cuda") for values in data)
    ours = surescore.permutation_test(tensors, "mean_difference", **options)
    expected = surescore.permutation_test(data, "mean_difference", **options)
    np.testing.assert_allclose(ours.null_distribution.cpu(), expected.null_distribution, atol=1e-12)


@needs_gpu
def test_all_pairs_of_many_models_agree_with_the_cpu():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(10_000, 300)) + np.linspace(0, 0.1, 300)
    ours = surescore.all_pairs(torch.tensor(scores, device="cuda"), rng=0)
    expected = surescore.all_pairs(scores, rng=0)
    np.testing.assert_allclose(ours.standard_error.cpu(), expected.standard_error)
    np.testing.assert_allclose(ours.p_value.cpu(), expected.p_value, rtol=1e-6)
    # The draws differ, so these agree to within Monte Carlo error.
    np.testing.assert_allclose(ours.p_adjusted.cpu(), expected.p_adjusted, atol=0.04)
