"""The fused head and the losses, on every back end."""

import math
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch

import oracles
import surescore
from oracles import (
    ALL_TRANSFORMS,
    DTYPES,
    assert_matches,
    assert_same_gradients,
    random,
    random_targets,
)
from surescore.logprobs._head import HeadPasses

pytestmark = pytest.mark.usefixtures("small_strips")


def head(device, dtype=torch.float32, vocabulary=150, depth=70, positions=(2, 5)):
    hidden = random(*positions, depth, dtype=dtype, device=device, grad=True)
    weight = random(vocabulary, depth, scale=0.3, dtype=dtype, device=device, grad=True)
    bias = random(vocabulary, dtype=dtype, device=device, grad=True)
    return hidden, weight, bias, random_targets(vocabulary, *positions, device=device)


def logits_of(hidden, weight):
    return hidden.double() @ weight.double().T


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("transforms", [{}, ALL_TRANSFORMS])
def test_values_and_per_token_gradients(device, budget, dtype, transforms):
    hidden, weight, bias, targets = head(device, dtype)
    targets[0, 0] = (logits_of(hidden, weight) + bias)[0, 0].argmax()
    options = {"bias": bias, **transforms}
    ours = surescore.linear_token_stats(hidden, weight, targets, memory_budget=budget, **options)
    expected = oracles.token_stats(logits_of(hidden, weight), targets, **options)
    assert_matches(ours, expected)
    assert ours.is_greedy[0, 0]
    assert_same_gradients(ours[:3], expected[:3], [hidden, weight, bias])


@pytest.mark.parametrize(("vocabulary", "depth", "rows"), [(1, 1, 1), (15, 10, 8), (70, 3, 130)])
def test_awkward_sizes(device, budget, vocabulary, depth, rows):
    hidden, weight, _, targets = head(device, torch.float32, vocabulary, depth, (rows,))
    weight = weight.detach().T.contiguous().T.requires_grad_()
    ours = surescore.linear_logprobs(hidden, weight, targets, memory_budget=budget)
    expected = oracles.token_stats(logits_of(hidden, weight), targets)[0]
    assert_matches(ours, expected)
    assert_same_gradients(ours, expected, [hidden, weight])


@pytest.mark.parametrize(
    ("reduction", "dtype"),
    [
        ("mean", torch.float32),
        ("mean", torch.bfloat16),
        ("sum", torch.float64),
        ("none", torch.float32),
    ],
)
@pytest.mark.parametrize(
    "options", [{}, {"label_smoothing": 0.1, "z_loss": 0.01, **ALL_TRANSFORMS}]
)
def test_losses(device, reduction, dtype, options):
    hidden, weight, bias, targets = head(device, dtype)
    options = {"reduction": reduction, "bias": bias, **options}
    ours = surescore.linear_cross_entropy(hidden, weight, targets, **options)
    expected = oracles.cross_entropy(logits_of(hidden, weight), targets, **options)
    assert_matches(ours, expected)
    assert_same_gradients(ours, expected, [hidden, weight, bias])

    logits = logits_of(hidden, weight).detach().to(dtype).requires_grad_()
    ours = surescore.cross_entropy(logits, targets, **options)
    expected = oracles.cross_entropy(logits, targets, **options)
    assert_matches(ours, expected)
    assert_same_gradients(ours, expected, [logits, bias])


def test_a_leading_zero_weight_does_not_erase_the_other_gradients(device):
    hidden, weight, bias, targets = head(device, vocabulary=15, depth=10, positions=(8,))
    factors, inputs = torch.arange(8.0, device=device), [hidden, weight, bias]
    ours = surescore.linear_cross_entropy(hidden, weight, targets, bias=bias, reduction="none")
    expected = oracles.cross_entropy(logits_of(hidden, weight), targets, "none", bias=bias)
    assert_same_gradients((ours * factors).sum(), (expected * factors).sum(), inputs)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("learned", [False, True])
def test_position_weights(device, reduction, learned):
    hidden, weight, bias, targets = head(device)
    live, options = targets != -100, {"bias": bias, "label_smoothing": 0.1, "z_loss": 0.01}
    factors = random(*targets.shape, device=device, grad=learned)
    losses = factors * oracles.cross_entropy(logits_of(hidden, weight), targets, "none", **options)
    expected = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / live.sum()}[reduction]
    options |= {"reduction": reduction, "position_weights": factors.where(live, math.nan)}
    ours = surescore.linear_cross_entropy(hidden, weight, targets, **options)
    assert_matches(ours, expected)
    assert_matches(surescore.cross_entropy(hidden @ weight.T, targets, **options), expected)
    assert_same_gradients(ours, expected, [hidden, weight, bias, *[factors] * learned])


def test_position_weights_may_be_a_mask_and_must_match_the_targets():
    logits, targets = np.zeros((3, 4), np.float32), [0, 1, 2]
    loss = surescore.cross_entropy(logits, targets, position_weights=[True, False, True])
    assert loss == pytest.approx(2 / 3 * math.log(4))
    with pytest.raises(surescore.InputError, match=r"position_weights must have shape \(3,\)"):
        surescore.cross_entropy(logits, targets, position_weights=np.ones(4))


def test_a_large_bias_never_makes_the_loss_negative(device):
    hidden, weight, bias, _ = head(device, vocabulary=11, depth=8, positions=(11,))
    targets, bias = torch.arange(11, device=device), 10 * bias
    losses = surescore.linear_cross_entropy(hidden, weight, targets, bias=bias, reduction="none")
    assert_matches(
        losses, oracles.cross_entropy(logits_of(hidden, weight), targets, "none", bias=bias)
    )
    assert (losses >= 0).all()


def test_masked_tiles_ties_and_broken_rows(device, budget):
    hidden, weight, _, _ = head(device, vocabulary=2000, depth=4, positions=(6,))
    hidden, weight = hidden.detach().round(), weight.detach()
    bias = torch.zeros(2000, device=device)
    bias[:1000] = -math.inf
    hidden[:3], hidden[5, 0] = 0, math.nan  # Three rows tie on every unmasked token.
    targets = torch.tensor([1000, 1001, 1920, 5, 1400, 1400], device=device)
    stats = partial(surescore.linear_token_stats, hidden, weight, targets, memory_budget=budget)
    ours = stats(bias=bias)
    assert_matches(ours, oracles.token_stats(logits_of(hidden, weight), targets, bias=bias))
    assert ours.is_greedy[:3].tolist() == [True, False, False]
    assert all(values.isnan().all() for values in stats(bias=bias - math.inf)[:3])


@pytest.mark.parametrize("rows", [0, 4])
def test_the_mean_over_no_positions_is_zero_with_zero_gradients(device, rows):
    hidden, weight, bias, targets = head(device, vocabulary=9, depth=3, positions=(rows,))
    targets[:] = -100
    for loss in (
        surescore.linear_cross_entropy(hidden, weight, targets, bias=bias),
        surescore.cross_entropy(hidden @ weight.T, targets, bias=bias),
    ):
        assert loss.item() == 0
        assert not any(grad.any() for grad in torch.autograd.grad(loss, [hidden, weight, bias]))


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_tied_weights_and_gradient_accumulation(device, reduction):
    _, weight, _, _ = head(device, vocabulary=20, depth=6)
    twin = weight.detach().double().requires_grad_()
    for tokens in torch.randint(20, (2, 7), device=device):
        inputs, targets = tokens[:-1], tokens[1:]
        loss = surescore.linear_cross_entropy(weight[inputs], weight, targets, reduction=reduction)
        loss.sum().backward(retain_graph=True)
        loss.sum().backward()
        (2 * oracles.cross_entropy(twin[inputs] @ twin.T, targets, reduction)).sum().backward()
    assert_matches(weight.grad, twin.grad)


def test_numpy_heads():
    hidden, weight, bias, targets = (tensor.detach() for tensor in head("cpu", torch.float16))
    arrays = [tensor.numpy() for tensor in (hidden, weight, targets)]
    loss = surescore.linear_cross_entropy(*arrays, bias=bias.numpy(), label_smoothing=0.2)
    expected = oracles.cross_entropy(
        logits_of(hidden, weight), targets, bias=bias, label_smoothing=0.2
    )
    assert loss.dtype == np.float32
    assert loss == pytest.approx(expected.item(), rel=1e-6)


def test_ignored_positions_cost_no_products(device):
    hidden = torch.ones(64, 16, device=device, requires_grad=True)
    weight = torch.ones(64, 16, device=device, requires_grad=True)
    targets = torch.tensor([-100] * 60 + [1] * 4, device=device)
    with mock.patch.object(
        HeadPasses, "__init__", autospec=True, side_effect=HeadPasses.__init__
    ) as made:
        surescore.linear_cross_entropy(hidden, weight, targets).backward()
    assert {len(call.args[0]._keys) for call in made.call_args_list} == {4}
