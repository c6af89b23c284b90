"""The core's kernels for a model's layers, on CPU tensors without gradients.

Each gives a token the same bits whatever else is in the pass, and on any number of threads.
"""

import contextlib
import ctypes
import functools
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from surescore._base.native import core
from surescore.logprobs._cpu import borrow, dense, view
from surescore.logprobs._matmul import uses_own_product

_DTYPES = (torch.float32, torch.bfloat16, torch.float16)


def takes(*tensors: Tensor) -> bool:
    """Say whether the kernels can stand in for torch on these tensors, and are the faster."""
    return (
        not torch.compiler.is_compiling()
        and not torch.is_grad_enabled()
        and tensors[0].dtype in _DTYPES
        and uses_own_product(tensors[0])
        and all(
            type(x) in (Tensor, nn.Parameter)
            and x.dtype == tensors[0].dtype
            and x.is_cpu
            and x.layout == torch.strided
            and x.numel()
            for x in tensors
        )
    )


def linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    width, depth = weight.shape
    out = input.new_empty(*input.shape[:-1], width)
    rows, sums = view(input).reshape(-1, depth), view(out).reshape(-1, width)
    added = None if bias is None else dense(bias.float())
    core.multiply(rows, borrow(weight), sums, False, added)
    return out


def activate(name: str, input: Tensor) -> Tensor:
    out = input.new_empty(input.shape)
    core.activate(name, dense(input), view(out))
    return out


def rms_norm(input: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    out = input.new_empty(input.shape)
    core.rms_norm(dense(input), dense(weight), epsilon, view(out))
    return out


def attend(
    table: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    """Take ``[1, head, node, depth]`` for each, and return ``[1, node, head, depth]``."""
    out = query.new_empty(1, query.shape[2], query.shape[1], value.shape[3])
    q, k, v = (borrow(x if x.stride(3) == 1 else x.contiguous())[0] for x in (query, key, value))
    scale = query.shape[3] ** -0.5 if scale is None else scale
    logits = None if sinks is None else borrow(sinks.float())
    core.attend(table.numpy(), q, k, v, scale, softcap or 0, logits, view(out))
    return out


@contextlib.contextmanager
def on_torch_threads() -> Iterator[None]:
    """Within the block, the core uses torch's threads, which would otherwise spin against it."""
    threads = torch.get_num_threads()
    before = core.exchange_openmp(_openmp_entry() if threads > 1 else 0, threads)
    try:
        yield
    finally:
        core.exchange_openmp(*before)


@functools.cache
def _openmp_entry() -> int:
    """Return the address of GOMP_parallel, or 0. torch loads its OpenMP for the whole process."""
    return ctypes.cast(getattr(ctypes.CDLL(None), "GOMP_parallel", 0), ctypes.c_void_p).value or 0
