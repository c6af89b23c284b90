"""The choice of row kernels for an array: the compiled core, Triton, or plain torch ops."""

from functools import cache
from typing import Protocol

from surescore._base.arrays import AnyArray, is_tensor, namespace, result_dtype
from surescore._base.gpu import is_gpu
from surescore._base.native import core
from surescore.logprobs import _cpu, _plain
from surescore.logprobs._summary import SummaryRequest, Transform

_HUGE_PAGE = 2 << 20


class Backend(Protocol):
    """A gradient's `out` is contiguous, and may be of a narrower type than the logits."""

    def summarise(
        self,
        values: AnyArray,
        weight: AnyArray,
        bias: AnyArray,
        targets: AnyArray,
        request: SummaryRequest,
        /,
    ) -> AnyArray: ...

    def write_gradient(
        self,
        logits: AnyArray,
        bias: AnyArray,
        targets: AnyArray,
        request: SummaryRequest,
        summary: AnyArray,
        upstream: AnyArray,
        out: AnyArray,
        /,
    ) -> None: ...

    def divergence(
        self, p: AnyArray, q: AnyArray, kept: AnyArray, transform: Transform, /
    ) -> AnyArray: ...

    def write_divergence_gradients(
        self,
        p: AnyArray,
        q: AnyArray,
        kept: AnyArray,
        transform: Transform,
        table: AnyArray,
        upstream: AnyArray,
        out_p: AnyArray,
        out_q: AnyArray,
        /,
    ) -> None: ...


@cache
def _gpu_backend() -> Backend:
    from surescore.logprobs import _checked

    return _checked


def uses_core(array: AnyArray) -> bool:
    return not is_tensor(array) or (array.is_cpu and not is_gpu(array.device))


def backend_for(array: AnyArray) -> Backend:
    if uses_core(array):
        return _cpu
    return _gpu_backend() if is_gpu(array.device) else _plain


def table_dtype(array: AnyArray) -> str:
    """Name the type of the tables that the array's back end fills."""
    return "float64" if uses_core(array) else result_dtype(array)


def empty(like: AnyArray, dtype: str, *shape: int) -> AnyArray:
    """Return fresh memory of the same kind as `like`, and on its device."""
    xp = namespace(like)
    array = xp.empty(shape, dtype=getattr(xp, dtype), device=like.device)
    # Faulting it in 4 KiB at a time would cost more than computing a gradient to fill it.
    if array.nbytes > _HUGE_PAGE and is_tensor(array) and array.is_cpu:
        core.prefer_huge_pages(_cpu.view(array))
    return array
