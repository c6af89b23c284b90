"""How many products a head takes, how much it holds, and that no plan changes the answer."""

import math
import weakref
from functools import partial

import pytest
import torch

import oracles
import surescore
from oracles import ALL_TRANSFORMS, assert_matches, assert_same_gradients, random, random_targets
from surescore._base.native import core
from surescore.logprobs import _matmul, _plan
from surescore.logprobs._head import HeadPasses

ROWS, DEPTH, TOKENS = 96, 8, 128
ALL_LOGITS = 4 * ROWS * TOKENS


@pytest.fixture
def products(monkeypatch):
    """Return a function that counts the core's multiply-adds so far, in whole products."""
    counts = []

    def counted(real, x, w, *rest):
        counts.append(x.size * len(w))
        return real(x, w, *rest)

    for name in ("multiply", "summarise_head"):
        monkeypatch.setattr(core, name, partial(counted, getattr(core, name)))
    monkeypatch.setattr(_matmul, "has_own_product", lambda: True)
    return lambda: sum(counts) / (ROWS * DEPTH * TOKENS)


def head(trained, dtype=torch.float32, device="cpu", rows=ROWS):
    hidden = random(rows, DEPTH, dtype=dtype, device=device, grad=True)
    weight = random(TOKENS, DEPTH, dtype=dtype, device=device, grad=trained)
    return hidden, weight, torch.randint(TOKENS, (rows,), device=device)


OPS = {
    "mean": lambda *head, **options: surescore.linear_cross_entropy(*head, **options),
    "logprobs": lambda *head, **options: surescore.linear_logprobs(*head, **options).exp(),
    "stats": lambda *head, **options: surescore.linear_token_stats(*head, **options).logprob.exp(),
    "entropy": lambda *head, **options: surescore.linear_token_stats(*head, **options).entropy,
}


@pytest.mark.parametrize(
    ("op", "trained", "share", "expected"),
    [
        *((op, False, share, 2) for op in ("mean", "logprobs", "stats") for share in (0.25, 1)),
        ("entropy", False, 1, 2),
        ("entropy", False, 0.25, 4),
        ("mean", True, 1, 3),
        ("mean", True, 0.25, 3),
        ("mean", True, 0, 4),
        ("logprobs", True, 1, 3),
        ("logprobs", True, math.inf, 3),
        ("logprobs", True, 0.25, 3.75),
        ("logprobs", True, 0, 4),
    ],
)
def test_no_product_is_done_twice_without_need(products, op, trained, share, expected):
    OPS[op](*head(trained), memory_budget=share * ALL_LOGITS).sum().backward()
    assert products() == expected


@pytest.fixture
def room_for_16_rows_of_2000(monkeypatch):
    monkeypatch.setattr(_plan, "CPU", _plan.Sizes(16 * 4 * 2000, 16, 16, slab_logits=5 * 64))


@pytest.mark.usefixtures("room_for_16_rows_of_2000")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("rows", "depth"), [(5, 64), (40, 2)])  # Kept logits, and early sums.
def test_the_last_backward_pass_may_use_up_what_was_saved(rows, depth, dtype):
    inputs = [random(n, depth, dtype=dtype, grad=True) for n in (rows, 2000)]
    targets = torch.randint(2000, (rows,))
    loss = 3 * surescore.linear_cross_entropy(*inputs, targets)
    expected = 3 * oracles.cross_entropy(inputs[0].double() @ inputs[1].double().T, targets, "mean")
    retained = torch.autograd.grad(loss, inputs, retain_graph=True)
    last = torch.autograd.grad(loss, inputs)
    assert all(map(torch.equal, retained, last))
    assert_same_gradients(3 * surescore.linear_cross_entropy(*inputs, targets), expected, inputs)


@pytest.mark.usefixtures("room_for_16_rows_of_2000")
def test_kept_logits_are_freed_before_a_large_gradient_is_complete(monkeypatch):
    kept, is_held, new_strips, multiply = [], [], HeadPasses.new_strips, _matmul.multiply

    def watched_strips(head, rows):
        strips = new_strips(head, rows)
        kept.append(weakref.ref(strips[0].untyped_storage()))
        return strips

    def watched_product(*arguments, **options):
        is_held.append(kept[0]() is not None)
        multiply(*arguments, **options)

    monkeypatch.setattr(HeadPasses, "new_strips", watched_strips)
    monkeypatch.setattr(_matmul, "multiply", watched_product)
    inputs = [random(n, 64, grad=True) for n in (5, 2000)]
    surescore.linear_cross_entropy(*inputs, torch.randint(2000, (5,))).backward()
    assert is_held[0]
    assert not is_held[-3]


def test_ignored_positions_cost_no_arithmetic(products):
    hidden, weight, targets = head(trained=True)
    targets[::2] = -100
    surescore.linear_cross_entropy(hidden, weight, targets).backward()
    assert products() == 1.5


@pytest.mark.parametrize(
    ("reduction", "trained", "expected"), [("mean", True, 4), ("none", False, 3)]
)
def test_distillation_takes_the_products_of_eager_torch(products, reduction, trained, expected):
    teacher = [tensor.detach() for tensor in head(trained=False)[:2]]
    options = {"reduction": reduction, "memory_budget": ALL_LOGITS // 2}
    surescore.linear_kl(*teacher, *head(trained)[:2], **options).sum().backward()
    assert products() == expected


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_what_is_saved_for_the_backward_pass_fits_the_budget(share):
    hidden, weight, targets = head(trained=True)
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.nbytes), lambda x: x):
        surescore.linear_logprobs(hidden, weight, targets, memory_budget=share * ALL_LOGITS)
    table = 8 * 8 * ROWS
    assert sum(sizes) - hidden.nbytes - weight.nbytes - targets.nbytes - table == share * ALL_LOGITS


@pytest.mark.usefixtures("small_strips")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("outputs", [slice(0, 1), slice(0, 3)])
def test_a_frozen_head_under_any_upstream_gradient(device, dtype, outputs):
    hidden, weight, _ = head(False, dtype, device, rows=9)
    targets = random_targets(TOKENS, 9, device=device)
    ours = surescore.linear_token_stats(hidden, weight, targets, **ALL_TRANSFORMS)
    expected = oracles.token_stats(hidden.double() @ weight.double().T, targets, **ALL_TRANSFORMS)
    assert_matches(ours, expected)
    assert_same_gradients(ours[outputs], expected[outputs], [hidden])


@pytest.mark.usefixtures("small_strips")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_that_are_summed_in_the_forward_pass(device, dtype):
    hidden, weight, _ = head(True, dtype, device, rows=14)
    bias, targets = (
        random(TOKENS, device=device, grad=True),
        random_targets(TOKENS, 14, device=device),
    )
    factors = random(14, device=device)
    options = {"bias": bias, "label_smoothing": 0.1, "z_loss": 0.01, **ALL_TRANSFORMS}
    ours = surescore.linear_cross_entropy(
        hidden, weight, targets, position_weights=factors, **options
    )
    losses = oracles.cross_entropy(hidden.double() @ weight.double().T, targets, "none", **options)
    expected = (losses * factors).sum() / (targets != -100).sum()
    assert_matches(ours, expected)
    assert_same_gradients(ours, expected, [hidden, weight, bias])


@pytest.mark.usefixtures("small_strips")
@pytest.mark.parametrize(
    ("trained", "op"), [(False, "logprobs"), (True, "logprobs"), (True, "mean")]
)
def test_nan_at_ignored_positions_reaches_no_gradient(device, budget, trained, op):
    hidden, weight, targets = head(trained, device=device, rows=14)
    targets[3], hidden.data[3] = -100, math.nan
    result = OPS[op](hidden, weight, targets, memory_budget=budget)
    upstream = torch.ones_like(result)
    if result.ndim:
        upstream[3] = math.nan
    found = torch.autograd.grad(result, [hidden, weight][: 1 + trained], upstream)
    assert all(gradient.isfinite().all() for gradient in found)
    assert not found[0][3].any()


@pytest.fixture
def vendor_product(triton_device):
    """Half-precision products with float32 output: CUDA's, or a model of them on the CPU."""

    def addmm(sums, a, b, out_dtype, *, beta=1, alpha=1, out):
        assert (a.dtype, out.dtype, out_dtype) == (b.dtype, sums.dtype, torch.float32)
        return out.copy_(torch.addmm(sums, a.float(), b.float(), beta=beta, alpha=alpha))

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("addmm.dtype_out", addmm, "CPU")
        _matmul._has_float32_output.cache_clear()
        yield triton_device
    _matmul._has_float32_output.cache_clear()


@pytest.mark.usefixtures("small_strips")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_the_vendors_half_precision_product(vendor_product, dtype, reduction):
    hidden, weight, targets = head(True, dtype, vendor_product, rows=14)
    assert _matmul.gradient_dtype(weight) == str(dtype).removeprefix("torch.")
    # Without a loss scale, float16 would round these gradients at the logits to 0.
    factors, scale = torch.full((14,), 1e-8, device=vendor_product), 1e8
    options = {"reduction": reduction, "position_weights": factors}
    ours = scale * surescore.linear_cross_entropy(hidden, weight, targets, **options)
    expected = oracles.cross_entropy(hidden.double() @ weight.double().T, targets, reduction)
    assert_matches(ours, expected)
    assert_same_gradients(ours, expected, [hidden, weight])
    assert surescore.linear_logprobs(hidden[:0], weight.detach(), targets[:0]).shape == (0,)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_neither_threads_nor_budget_nor_batch_change_a_bit(isa, set_threads, monkeypatch, dtype):
    monkeypatch.setattr(_matmul, "has_own_product", lambda: True)
    hidden, weight = (
        random(300, 270, dtype=dtype, grad=True),
        random(2100, 270, dtype=dtype, grad=True),
    )
    targets = torch.randint(2100, (300,))

    def results(threads, budget):
        set_threads(threads)
        stats = surescore.linear_token_stats(hidden, weight, targets, memory_budget=budget)
        return *stats, *torch.autograd.grad((stats.logprob * stats.entropy).sum(), [hidden, weight])

    first = results(1, None)
    for setting in ((3, 0), (7, 10**6)):
        assert all(map(torch.equal, results(*setting), first))
    alone = surescore.linear_token_stats(hidden[7:8], weight, targets[7:8])
    assert torch.equal(alone.logprob, first[0][7:8])


def test_more_positions_than_one_band_of_the_kernel(isa):
    hidden, weight, targets = head(trained=True, rows=1100)
    ours = surescore.linear_token_stats(hidden, weight, targets)
    expected = oracles.token_stats(hidden.double() @ weight.double().T, targets)
    assert_matches(ours, expected)
    assert_same_gradients(ours[:3], expected[:3], [hidden, weight])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_compiled_code_follows_the_plan_as_the_batch_grows(monkeypatch):
    monkeypatch.setattr(_plan, "LEAST_ROWS", 1)

    def loss(hidden, weight, targets):
        options = {"memory_budget": 4 * 4 * TOKENS}
        weighted = surescore.linear_logprobs(hidden, weight, targets, **options).exp().sum()
        return weighted + surescore.linear_cross_entropy(hidden, weight, targets, **options)

    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (3, 7, 20):
        inputs = head(trained=True, rows=rows)
        assert_matches(
            *(torch.autograd.grad(form(*inputs), inputs[:2]) for form in (compiled, loss))
        )


@pytest.mark.parametrize(
    ("value", "error"),
    [(-1, surescore.InputError), (math.nan, surescore.InputError), ("1GB", TypeError)],
)
def test_a_bad_budget_is_refused_by_name(value, error):
    with pytest.raises(error, match="memory_budget must be"):
        surescore.linear_logprobs(*head(trained=True), memory_budget=value)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_inputs_memory_can_still_be_freed_as_fsdp_does(dtype):
    hidden, weight, targets = head(True, dtype)
    bias = random(TOKENS, grad=True)
    surescore.linear_cross_entropy(hidden, weight, targets, bias=bias).backward()
    assert all(tensor.untyped_storage().resizable() for tensor in (hidden, weight, bias))


def test_no_positions_where_the_gradient_is_float16(monkeypatch):
    monkeypatch.setattr("surescore.logprobs._matmul.gradient_dtype", lambda _: "float16")
    hidden, weight = torch.ones(0, 8).half().requires_grad_(), torch.ones(9, 8).half()
    surescore.linear_logprobs(hidden, weight, torch.zeros(0, dtype=torch.int64)).sum().backward()
    assert hidden.grad.shape == (0, 8)
