"""Log-probabilities under top-k, top-p and a given support, against float64 torch."""

import math

import numpy as np
import pytest
import torch
import transformers

import surescore
from surescore import InputError

OPTIONS = {"logit_scale": 1.5, "softcap": 4.0, "temperature": 0.7}


def transformed(logits, bias, logit_scale=1.0, softcap=None, temperature=1.0):
    logits = (logits + bias) * logit_scale
    return (logits if softcap is None else softcap * (logits / softcap).tanh()) / temperature


def at(logprobs, targets):
    return logprobs.gather(-1, targets[..., None])[..., 0]


@pytest.mark.parametrize(("top_k", "top_p"), [(5, None), (None, 0.9), (400, 0.6), (0, 1.0)])
@pytest.mark.parametrize("options", [{}, {"temperature": 3.0}, OPTIONS], ids=str)
def test_the_cut_is_that_of_transformers(top_k, top_p, options):
    torch.manual_seed(0)
    logits = torch.randn(12, 900, dtype=torch.float64, requires_grad=True)
    bias = torch.randn(900, dtype=torch.float64) if options is OPTIONS else None
    scores = transformed(logits, 0 if bias is None else bias, **options)
    if top_k:
        scores = transformers.TopKLogitsWarper(top_k)(None, scores)
    if top_p:
        scores = transformers.TopPLogitsWarper(top_p)(None, scores)
    targets = torch.multinomial(scores.softmax(1), 1)[:, 0]
    expected = at(scores.log_softmax(1), targets)
    cut = {"top_k": top_k, "top_p": top_p, **options}
    found = surescore.token_logprobs(logits, targets, bias=bias, **cut)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), logits) for x in (found, expected)))
    arrays = logits.detach().numpy(), targets.numpy()
    stats = surescore.token_stats(*arrays, bias=None if bias is None else bias.numpy(), **cut)
    np.testing.assert_allclose(stats.logprob, expected.detach())
    np.testing.assert_allclose(stats.entropy, torch.special.entr(scores.detach().softmax(1)).sum(1))


@pytest.mark.parametrize("cut", [{"top_k": 2}, {"top_p": 0.5}], ids=str)
def test_ties_are_kept_and_a_target_outside_has_no_gradient(cut):
    logits = torch.tensor([[4.0, 2, 2, 1]] * 3).log().requires_grad_()
    found = surescore.token_logprobs(logits, torch.tensor([2, 3, -100]), **cut)
    assert found.tolist() == pytest.approx([math.log(2 / 8), -math.inf, 0])
    found.sum().backward()
    assert logits.grad[0].any()
    assert not logits.grad[1:].any()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("options", [{}, OPTIONS], ids=str)
def test_a_support_is_a_mask_on_the_whole_head(dtype, options, device):
    torch.manual_seed(0)
    head = [(torch.randn(*shape) / 2).to(dtype) for shape in ((3, 7, 16), (50, 16), (50,))]
    support = torch.randint(-1, 50, (3, 7, 20))  # With repeats and padding.
    support[..., 0] = targets = torch.randint(50, (3, 7))
    allowed = (support[..., None] == torch.arange(50)).any(2)
    factors = torch.randn(3, 7)
    factors[0, 0] = 0

    exact = [x.double().clone().requires_grad_() for x in head]
    logits = transformed(exact[0] @ exact[1].T, exact[2], **options)
    expected = at(logits.masked_fill(~allowed, -math.inf).log_softmax(-1), targets + 0) * factors
    head[0][0, 0], targets[0, 0] = math.nan, -100
    hidden, weight, bias = head = [x.to(device).requires_grad_() for x in head]
    given = {"bias": bias, "support": support.to(device), **options}
    found = surescore.linear_logprobs(hidden, weight, targets.to(device), **given).cpu() * factors
    torch.testing.assert_close(found.double(), expected, rtol=1e-5, atol=1e-5)
    gradients = torch.autograd.grad(found.sum(), head), torch.autograd.grad(expected.sum(), exact)
    for ours, theirs in zip(*gradients, strict=True):
        assert (ours.cpu() - theirs).norm() < 20 * torch.finfo(dtype).eps * theirs.norm()


def test_a_support_in_numpy_with_several_targets():
    weight = np.log([[1.0], [3.0], [5.0]])
    found = surescore.linear_logprobs(
        np.ones((2, 1)), weight, [[0, 1, 2], [0, -100, 2]], support=[[1, 0, 1], [-1, -1, -1]]
    )
    np.testing.assert_allclose(np.exp(found), [[0.25, 0.75, 0], [0, 1, 0]])


@pytest.mark.filterwarnings("ignore:.*should not be instantiated")
def test_they_compile_whole():
    def loss(hidden, weight, ids):
        cut = surescore.token_logprobs(hidden @ weight.T, ids[:, 0], top_k=30, top_p=0.99).exp()
        return (cut + surescore.linear_logprobs(hidden, weight, ids[:, 0], support=ids)).sum()

    torch.manual_seed(0)
    inputs = torch.randn(5, 4, requires_grad=True), torch.randn(40, 4), torch.randint(40, (5, 3))
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(
        *(torch.autograd.grad(f(*inputs), inputs[0]) for f in (compiled, loss))
    )


@pytest.mark.parametrize(
    ("cut", "error"),
    [({"top_k": -1}, InputError), ({"top_k": 0.5}, TypeError), ({"top_p": 0}, InputError)],
)
def test_a_bad_cut_is_named(cut, error):
    with pytest.raises(error, match=next(iter(cut))):
        surescore.token_logprobs(np.zeros((1, 3)), [0], **cut)


@pytest.mark.parametrize("support", [[[3]], [[-2]], [0], [[0], [1]], [[]]], ids=str)
def test_a_bad_support_is_named(support):
    with pytest.raises((InputError, TypeError), match="support"):
        surescore.linear_logprobs(np.ones((1, 2)), np.ones((3, 2)), [0], support=support)
