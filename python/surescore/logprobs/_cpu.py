"""The compiled core's kernels, on NumPy arrays and CPU tensors alike."""

import numpy as np

from surescore._base.arrays import AnyArray, dtype_name, is_tensor, namespace
from surescore._base.native import core
from surescore.logprobs._summary import SummaryRequest, Transform


def view(array: AnyArray) -> AnyArray:
    """Return a NumPy view. The core takes bfloat16, which NumPy lacks, as int16."""
    if not is_tensor(array):
        is_bfloat16 = array is not None and dtype_name(array) == "bfloat16"
        return array.view(np.int16) if is_bfloat16 else array
    return _as_numpy_type(array).numpy(force=True)


def borrow(array: AnyArray) -> AnyArray:
    """Return a view for reading a caller's tensor. After `view`, FSDP could not free it."""
    return np.from_dlpack(_as_numpy_type(array).resolve_neg()) if is_tensor(array) else view(array)


def _as_numpy_type(tensor: AnyArray) -> AnyArray:
    torch, tensor = namespace(tensor), tensor.detach()
    return tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor


def summarise(
    values: AnyArray,
    weight: AnyArray,
    bias: AnyArray,
    targets: AnyArray,
    request: SummaryRequest,
    kept: AnyArray = None,
) -> AnyArray:
    """With a weight, `values` are hidden states, and their logits are also written to `kept`."""
    settings = (view(targets), dense(bias), *request)
    if weight is None:
        return _like(core.summarise(borrow(values), *settings), values)
    return _like(core.summarise_head(borrow(values), borrow(weight), *settings, view(kept)), values)


def write_gradient(
    logits: AnyArray,
    bias: AnyArray,
    targets: AnyArray,
    request: SummaryRequest,
    summary: AnyArray,
    upstream: AnyArray,
    out: AnyArray,
) -> None:
    settings = (request.transform, request.ignore_index, request.first_token, request.vocabulary)
    tables = (view(summary), view(upstream))
    core.summary_gradient(borrow(logits), view(targets), dense(bias), *settings, *tables, view(out))


def divergence(p: AnyArray, q: AnyArray, kept: AnyArray, transform: Transform) -> AnyArray:
    return _like(core.divergence(borrow(p), borrow(q), view(kept), transform), p)


def write_divergence_gradients(
    p: AnyArray,
    q: AnyArray,
    kept: AnyArray,
    transform: Transform,
    table: AnyArray,
    upstream: AnyArray,
    out_p: AnyArray,
    out_q: AnyArray,
) -> None:
    outputs = (view(out_p), view(out_q))
    core.divergence_gradient(
        borrow(p), borrow(q), view(kept), transform, view(table), view(upstream), *outputs
    )


def dense(array: AnyArray) -> AnyArray:
    """Borrow an array, or copy it if it is strided or, as when mapped from a file, unaligned."""
    return None if array is None else np.require(borrow(array), requirements=["C", "A"])


def _like(table: AnyArray, values: AnyArray) -> AnyArray:
    return namespace(values).from_numpy(table) if is_tensor(values) else table
