"""NumPy arrays and torch tensors, handled alike and without importing torch."""

import sys
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union

import numpy as np
import numpy.typing as npt
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.intp]
Values: TypeAlias = NDArray[Any]

# An op returns the kind of array that it was given. torch is named only for type checkers.
Array = TypeVar("Array", NDArray[Any], "torch.Tensor")
ArrayLike: TypeAlias = Union[npt.ArrayLike, "torch.Tensor"]
# Inside, one body of code serves both kinds, whose stubs have too little in common to check it.
AnyArray: TypeAlias = Any


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def namespace(array: AnyArray) -> Any:
    """Return ``torch`` or ``numpy``, for the many functions that the two spell alike."""
    return sys.modules["torch"] if is_tensor(array) else np


def dtype_name(array: AnyArray) -> str:
    return str(array.dtype)[len("torch.") :] if is_tensor(array) else array.dtype.type.__name__


def is_integer(array: AnyArray) -> bool:
    if is_tensor(array):
        return dtype_name(array).startswith(("int", "uint"))
    return array.dtype.kind in "iu"


def cast(array: AnyArray, dtype: str, *, copy: bool = False) -> AnyArray:
    if is_tensor(array):
        wanted = getattr(sys.modules["torch"], dtype)
        return array if array.dtype == wanted and not copy else array.to(wanted, copy=copy)
    return array.astype(dtype, copy=copy)


def result_dtype(array: AnyArray) -> str:
    """Name the type that sums over `array` are computed and returned in."""
    return "float64" if dtype_name(array) == "float64" else "float32"


def is_observed() -> bool:
    """Say whether torch is compiling, tracing or transforming the code that is running."""
    torch = sys.modules["torch"]
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
    )


def divide(numerator: Any, denominator: Any) -> Floats:
    """Divide, giving 0 where the denominator is 0."""
    return np.asarray(numerator / np.where(denominator == 0, np.inf, denominator))


def to_numpy(values: Any) -> Values:
    if is_tensor(values):
        narrow = values.is_floating_point() and values.element_size() < 4
        values = (values.float() if narrow else values).numpy(force=True)
    elif isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values = np.ma.filled(
            values.astype(float if values.dtype.kind in "biuf" else object), np.nan
        )
    return np.asarray(values)
