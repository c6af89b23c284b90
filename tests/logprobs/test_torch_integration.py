"""The ops as torch sees them: opcheck, gradcheck, compilation, autocast and sharding."""

import pytest
import torch

import oracles
import surescore
from oracles import ALL_TRANSFORMS, assert_matches, random, random_targets
from ranks import run_two_ranks
from surescore.logprobs import _ops

# torch's compiler sets off its own deprecations.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def head(dtype=torch.float32, rows=4, device="cpu"):
    shapes = ((rows, 3), (6, 3), (6,))
    tensors = [random(*shape, dtype=dtype, device=device, grad=True) for shape in shapes]
    return *tensors, random_targets(6, rows, device=device)


def every_op(hidden, weight, bias, targets):
    logits, options = hidden @ weight.T, {"bias": bias, **ALL_TRANSFORMS}
    loss = {"label_smoothing": 0.1, "z_loss": 0.1, **options}
    logprobs = surescore.token_logprobs(logits, targets, **options)
    offsets = torch.arange(0, 5, 2, device=hidden.device)
    return (
        *surescore.token_stats(logits, targets, **options)[:3],
        *surescore.linear_token_stats(hidden, weight, targets, **options)[:3],
        surescore.linear_logprobs(hidden, weight, targets),
        surescore.cross_entropy(logits, targets, **loss),
        surescore.linear_cross_entropy(hidden, weight, targets, **loss),
        surescore.token_kl(logits, logits.flip(0) + bias, mask=targets >= 0, **ALL_TRANSFORMS),
        surescore.linear_logprobs(hidden, torch.ones_like(weight).tril(), targets),
        surescore.linear_kl(hidden, weight, hidden.flip(0), weight, bias_q=bias, reduction="mean"),
        surescore.linear_jsd(hidden, weight, hidden.flip(0), weight, mask=targets >= 0, beta=0.3),
        surescore.linear_top_k(hidden, weight, 2, **options).logprobs,
        surescore.linear_logprobs(hidden, weight, torch.stack([targets, targets.flip(0)], 1)),
        surescore.sequence_sums(logprobs, cu_seqlens=offsets),
        surescore.importance_ratios(logprobs, 0.5 * logprobs, level="sequence").ratio,
    )


def test_gradcheck():
    assert torch.autograd.gradcheck(every_op, head(torch.float64))


def operator_calls(device):
    hidden, weight, bias, targets = head(device=device)
    p, q = (random(4, 6, device=device, grad=True) for _ in range(2))
    none, trained, frozen = (None,) * 3, (hidden, weight, bias), (hidden, weight.detach(), None)

    def call(inputs, kind, *parameters, reduction="none", budget=-1, factors=None):
        settings = ([5.0, 0.2, 0.5, *parameters], [-100, 0, 6, int(kind == "summary"), 1, budget])
        needs_grad = [x is not None and x.requires_grad for x in inputs]
        return _ops._forward, (
            *inputs,
            targets,
            factors,
            needs_grad,
            kind,
            reduction,
            *settings,
            "",
            "",
        )

    factors = torch.rand(targets.shape, device=device)
    return [
        call((p, None, bias, *none), "summary"),
        call((*trained, *none), "summary", budget=0),
        call((p, None, None, q, None, None), "kl"),
        call((*frozen, *none), "cross_entropy", 0.1, 0.1, reduction="mean", factors=factors),
    ]


@pytest.mark.parametrize("number", range(4))
def test_opcheck(number):
    assert set(torch.library.opcheck(*operator_calls("cpu")[number]).values()) == {"SUCCESS"}


@pytest.mark.parametrize("number", range(3))
def test_opcheck_on_triton(triton_device, number):
    call = operator_calls(triton_device)[number]
    checks = ("test_schema", "test_faketensor")
    assert set(torch.library.opcheck(*call, test_utils=checks).values()) == {"SUCCESS"}


def assert_compiles(function, compiled, inputs):
    ours, eager = compiled(*inputs), function(*inputs)
    assert_matches(ours, eager)
    totals = [sum(output.sum() for output in outputs) for outputs in (ours, eager)]
    assert_matches(*(torch.autograd.grad(total, inputs[:3]) for total in totals))


def test_every_op_traces_as_one_graph_for_any_batch_length():
    compiled = torch.compile(every_op, fullgraph=True, backend="aot_eager")
    for rows in (4, 7):
        assert_compiles(every_op, compiled, head(rows=rows))


def test_the_default_compiler():
    def step(hidden, weight, bias, targets):
        return (surescore.linear_logprobs(hidden, weight, targets, bias=bias),)

    assert_compiles(step, torch.compile(step, fullgraph=True), head())


def test_autocast_rounds_the_operands_but_not_the_sums(device):
    hidden, weight, bias, targets = head(device=device)
    with torch.autocast(device, torch.bfloat16):
        loss = surescore.linear_cross_entropy(hidden, weight, targets, bias=bias)
        outputs = every_op(hidden, weight, bias, targets)
    logits = hidden.bfloat16().double() @ weight.bfloat16().double().T
    assert_matches(loss, oracles.cross_entropy(logits, targets, bias=bias))
    assert {output.dtype for output in outputs} == {torch.float32}
    loss.backward()
    assert weight.grad.dtype == torch.float32


@pytest.mark.parametrize("op", [surescore.linear_logprobs, surescore.linear_cross_entropy])
def test_second_derivatives_are_refused(op):
    hidden, weight, _, targets = head()

    def second_derivative():
        (slope,) = torch.autograd.grad(op(hidden, weight, targets).sum(), hidden, create_graph=True)
        (slope.square().sum() + hidden.sum()).backward()

    with pytest.raises(RuntimeError, match="no second derivative"):
        second_derivative()


def test_a_head_sharded_over_two_ranks(tmp_path):
    run_two_ranks("sharded_rank.py", tmp_path)


def test_forward_mode_is_refused_and_not_taken_as_zero():
    logits, targets = random(4, 6), random_targets(6, 4)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda x: surescore.cross_entropy(x, targets), (logits,), (logits,))
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        surescore.token_logprobs(forward_ad.make_dual(logits, logits), targets)


def test_a_temperature_for_each_row_is_refused_by_name():
    with pytest.raises(TypeError, match="temperature must be a number"):
        surescore.token_logprobs(random(4, 6), random_targets(6, 4), temperature=torch.ones(4))
