"""The row kernels on logits that lie anywhere in memory."""

import math

import numpy as np
import pytest
import torch

import oracles
import surescore
from surescore.logprobs._summary import LOGPROB, SummaryRequest, Transform


@pytest.fixture(autouse=True)
def vector_accesses(triton_device, monkeypatch):
    """Make the interpreter fault as a GPU does, on a vector that is not aligned as promised."""
    from triton.runtime.interpreter import InterpreterBuilder

    def checked(access, mask_at):
        def run(self, *arguments):
            pointers = arguments[0]
            if "tt.divisibility" in pointers.attr:
                size = pointers.get_element_ty().primitive_bitwidth // 8
                addresses = pointers.data.reshape(-1, 16 // size)
                wanted = np.broadcast_to(arguments[mask_at].data, pointers.data.shape)
                wanted = wanted.reshape(addresses.shape)
                assert (wanted == wanted[:, :1]).all()
                assert not (addresses[wanted[:, 0], 0] % 16).any()
            return access(self, *arguments)

        return run

    for name, mask_at in (("create_masked_load", 1), ("create_masked_store", 2)):
        access = getattr(InterpreterBuilder, name)
        monkeypatch.setattr(InterpreterBuilder, name, checked(access, mask_at))


def placed(shape, offset, dtype, device):
    """Return a leaf, and logits within it that have NaN on both sides."""
    size = math.prod(shape)
    leaf = oracles.random(size + 16, scale=3, dtype=dtype, device=device)
    leaf[:offset] = leaf[offset + size :] = math.nan
    return leaf.requires_grad_(), leaf[offset : offset + size].view(shape)


@pytest.mark.parametrize(
    ("width", "offset", "dtype"),
    [
        (3, 1, torch.bfloat16),
        (23, 0, torch.bfloat16),
        (24, 3, torch.float16),
        (21, 2, torch.float32),
        (19, 1, torch.float64),
    ],
)
def test_rows_that_start_at_every_address(triton_device, width, offset, dtype):
    leaf, logits = placed((2, 5, width), offset, dtype, triton_device)
    logits, targets = logits[:, 1:], (torch.arange(8, device=triton_device) * 3 % width).view(2, 4)
    ours, expected = surescore.token_stats(logits, targets), oracles.token_stats(logits, targets)
    oracles.assert_matches(ours, expected)
    oracles.assert_same_gradients(sum(ours[:3]), sum(expected[:3]), [leaf])


@pytest.mark.parametrize(("offset", "dtype"), [(1, torch.bfloat16), (2, torch.float32)])
def test_two_arrays_in_and_out_of_phase(triton_device, offset, dtype):
    leaf_p, p = placed((3, 21), 1, torch.bfloat16, triton_device)
    leaf_q, q = placed((3, 21), offset, dtype, triton_device)
    ours, expected = surescore.token_kl(p, q), oracles.token_kl(p, q)
    oracles.assert_matches(ours, expected)
    oracles.assert_same_gradients(ours, expected, [leaf_p, leaf_q])


def test_the_first_maximum_is_greedy_in_every_vector_and_edge(triton_device):
    # Row i has a maximum at each of the places from i on. The rows start at different addresses.
    places = torch.tensor([0, 9, 10, 2100, 4200, 6300, 8300, 8400, 8402], device=triton_device)
    logits = torch.zeros(8, 8403, dtype=torch.bfloat16, device=triton_device)
    logits[:, places] = torch.ones_like(logits[:, places]).triu()
    assert surescore.token_stats(logits, places[:-1]).is_greedy.all()
    assert not surescore.token_stats(logits, places[1:]).is_greedy.any()


@pytest.mark.parametrize("out_dtype", [None, torch.bfloat16])
def test_a_gradient_overwrites_padded_logits_or_fills_narrower_rows(triton_device, out_dtype):
    from surescore.logprobs import _gpu

    padded = oracles.random(4, 48, device=triton_device)
    logits, targets = padded[:, :37], oracles.random_targets(37, 4, device=triton_device)
    exact = logits.double().requires_grad_()
    oracles.token_stats(exact, targets)[0].sum().backward()
    buffer = padded if out_dtype is None else padded.new_ones((4, 43), dtype=out_dtype)
    padding = buffer[:, 37:].clone()

    request = SummaryRequest(Transform(0.0, 0.0, 1.0), -100, 0, 37, False, False)
    summary = _gpu.summarise(logits, None, None, targets, request)
    upstream = torch.zeros_like(summary)
    upstream[LOGPROB] = 1
    _gpu.write_gradient(logits, None, targets, request, summary, upstream, buffer[:, :37])
    torch.testing.assert_close(buffer[:, :37], exact.grad.to(buffer.dtype))
    assert torch.equal(buffer[:, 37:], padding)
