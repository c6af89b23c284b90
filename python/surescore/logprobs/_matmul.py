"""The matrix products of a head: the core's own, or else the array library's."""

import platform
import sys
from functools import cache
from typing import Any

from surescore._base.arrays import AnyArray, cast, dtype_name, is_tensor, namespace, result_dtype
from surescore._base.native import core
from surescore.logprobs._backends import empty, uses_core
from surescore.logprobs._cpu import borrow, view

# Only Apple's own library can reach the matrix unit of its chips.
_IS_APPLE_SILICON = sys.platform == "darwin" and platform.machine() == "arm64"
_WIDENED_NUMBERS = 1 << 22


def has_own_product() -> bool:
    """Say whether the core's product is the fastest on this CPU."""
    return not _IS_APPLE_SILICON and core.active_isa() != "scalar"


def describe_kernel() -> str:
    """Say what multiplies a head on this CPU."""
    if not has_own_product():
        return "the product of torch or NumPy, in float32"
    return f"fused, {core.active_isa()}; bfloat16 runs on {core.bfloat16_instruction()}"


def uses_own_product(array: AnyArray) -> bool:
    return uses_core(array) and has_own_product()


def is_widened(array: AnyArray) -> bool:
    """Say whether a product must copy the array to float32 to leave its sums unrounded."""
    dtype = dtype_name(array)
    if dtype == result_dtype(array) or uses_own_product(array):
        return False
    if not is_tensor(array):
        return True
    if dtype == "float16" and namespace(array).backends.cuda.matmul.allow_fp16_accumulation:
        return True
    return not _has_float32_output(array.device, array.dtype)


@cache
def _has_float32_output(device: Any, dtype: Any) -> bool:
    torch = sys.modules["torch"]
    factor = torch.zeros((16, 16), dtype=dtype, device=device)
    sums = torch.zeros((16, 16), dtype=torch.float32, device=device)
    try:
        torch.addmm(sums, factor, factor, out_dtype=sums.dtype, out=sums)
    except RuntimeError:  # It depends on the device, its vendor and the release of torch.
        return False
    return True


def gradient_dtype(weight: AnyArray) -> str:
    """Name the type in which the gradient at the logits enters the two backward products."""
    dtype = dtype_name(weight)
    # The core widens float16 anyway, and small probabilities would underflow in it.
    if is_widened(weight) or (dtype == "float16" and uses_own_product(weight)):
        return "float32"
    return dtype


def by_position(hidden: AnyArray) -> AnyArray:
    """Lay ``[positions, depth]`` out as the backward products read and write it fastest."""
    return hidden.T.contiguous().T if uses_own_product(hidden) else hidden


def sums_for(grad_hidden: AnyArray) -> AnyArray:
    """Return where to sum the hidden states' gradient: in place, or in a faster layout."""
    if uses_own_product(grad_hidden):
        return empty(grad_hidden, dtype_name(grad_hidden), *grad_hidden.shape[::-1]).T
    return grad_hidden


def multiply(x: AnyArray, w: AnyArray, out: AnyArray, *, accumulate: bool = False) -> None:
    """Write ``x @ w.T`` to `out`, or add it there. Sums are in at least float32."""
    if uses_own_product(x):
        x, w, out = borrow(x), borrow(w), view(out)
        if out.strides[1] != out.itemsize:
            x, w, out = w, x, out.T
        core.multiply(x, w, out, accumulate)
    elif is_widened(x) or is_widened(w):
        x, step = cast(x, "float32"), max(_WIDENED_NUMBERS // w.shape[1], 1)
        for start in range(0, len(w), step):
            part = slice(start, start + step)
            multiply(x, cast(w[part], "float32"), out[:, part], accumulate=accumulate)
    elif out.itemsize < x.itemsize:
        out.copy_(namespace(x).mm(x, w.T, out=x.new_empty(out.shape)))
    elif is_tensor(x):
        wider = {} if out.dtype == x.dtype else {"out_dtype": out.dtype}
        namespace(x).addmm(out, x, w.T, beta=int(accumulate), out=out, **wider)
    else:
        namespace(x).matmul(x, w.T, out=out)  # NumPy has no gradients to accumulate.
