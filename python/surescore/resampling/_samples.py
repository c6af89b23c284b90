"""From what users pass as `data` to arrays with the items on their last axis."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import AnyArray, Floats, Values, is_tensor, namespace, to_numpy
from surescore._base.checks import choice, whole_number
from surescore._base.errors import InputError

_MOST_ITEMS = 2**31 - 1
_MOST_SAMPLES = 2**15


@dataclass
class Samples:
    arrays: list[Values]  # Each is [*shape, its number of items].
    shape: tuple[int, ...]
    template: AnyArray  # The first tensor among the samples, if any: results are of its kind.
    kept: list[NDArray[np.bool_] | None]  # For each sample, the items left after omitting NaN.
    warnings: list[str] = field(default_factory=list)
    has_nan: NDArray[np.bool_] | None = None  # [*shape]: where NaN is to propagate.

    @property
    def device(self) -> Any:
        return None if self.template is None else self.template.device

    def columns(self) -> list[Values]:
        """Return each sample as ``[items, columns]``, with stand-ins in any column with NaN."""
        tables = [array.reshape(-1, array.shape[-1]).T for array in self.arrays]
        if self.has_nan is None:
            return tables
        stand_ins = [np.arange(len(table))[:, None] % 2 for table in tables]
        has_nan = self.has_nan.ravel()
        return [np.where(has_nan, *pair) for pair in zip(stand_ins, tables, strict=True)]

    def export(self, values: AnyArray) -> AnyArray:
        if is_tensor(values):
            return values
        if self.template is None:
            return values[()]
        return namespace(self.template).as_tensor(np.array(values), device=self.device)


def prepare(
    given: list[Any],
    *,
    axis: int,
    block: int,
    nan_policy: str,
    least_items: int = 2,
    expands: bool = True,
) -> Samples:
    """Broadcast the samples, as SciPy does, in every axis but `axis`.

    Each `block` samples in a row are paired: they are on the same items. Unless it `expands`
    them, samples keep their axes of length 1, and only `shape` is broadcast.
    """
    axis = whole_number("axis", axis, low=-64, high=64)
    nan_policy = choice("nan_policy", nan_policy, ("raise", "omit", "propagate"))
    arrays = [_as_sample(sample, number) for number, sample in enumerate(given)]
    ndim = max(array.ndim for array in arrays)
    if not -ndim <= axis < ndim:
        raise InputError(f"axis {axis} is out of range for data with {ndim} dimensions")
    order = [*(other for other in range(ndim) if other != axis % ndim), axis]
    arrays = [array[(None,) * (ndim - array.ndim)].transpose(order) for array in arrays]
    lengths = [array.shape[-1] for array in arrays]
    others = {array.shape[:-1] for array in arrays}
    try:
        shape = np.broadcast_shapes(*others) if len(others) > 1 else next(iter(others))
    except ValueError:
        shapes = ", ".join(str(np.shape(sample)) for sample in given)
        raise InputError(f"samples of shapes {shapes} do not broadcast apart from axis") from None
    if any(length != lengths[i - i % block] for i, length in enumerate(lengths)):
        raise InputError(f"paired samples must have the same length along axis, got {lengths}")
    if 0 in shape or max(lengths) > _MOST_ITEMS:
        raise InputError(f"data must have a column, and at most {_MOST_ITEMS:,} items")
    template = next((sample for sample in given if is_tensor(sample)), None)
    samples = Samples(arrays, shape, template, [None] * len(arrays))
    _apply_nan_policy(samples, nan_policy, block)
    if len(others) > 1 and expands:
        samples.arrays = [np.broadcast_to(one, shape + one.shape[-1:]) for one in samples.arrays]
    if (fewest := min(array.shape[-1] for array in samples.arrays)) < least_items:
        after = " once NaN is omitted" if samples.warnings else ""
        raise InputError(
            f"each sample needs at least {least_items} items along axis {axis}, "
            f"but one has {fewest}{after}"
        )
    return samples


def split(data: Any, axis: int | None) -> list[Any]:
    """Return the samples. A bare array, or a flat list of numbers, is one sample."""
    if isinstance(data, tuple | list):
        if not data:
            raise InputError("data must hold at least one sample")
        if not hasattr(data[0], "__len__") or getattr(data[0], "ndim", 1) == 0:
            return [data]
        if len(data) > _MOST_SAMPLES:
            raise InputError(f"data has {len(data):,} samples; pass a table as one array")
        return list(data)
    if axis == 0 and isinstance(data, np.ndarray) and data.ndim > 1 and len(data) == 1:
        return [data[0]]  # SciPy's other way to pass one sample: x[np.newaxis].
    return [data]


def as_floats(values: Values, statistic: str) -> Floats:
    """Return finite float64 values, without a copy if they are that already."""
    return real(values, statistic).astype(np.float64, copy=False)


def real(values: Values, statistic: str) -> Values:
    """Return `values`, once they are known to be real numbers whose squares stay finite."""
    if values.dtype.kind not in "biuf" and values.dtype.name != "bfloat16":
        raise TypeError(f"{statistic} needs real numbers, got data of type {values.dtype}")
    if values.dtype.kind not in "biu":
        if values.dtype.itemsize < 4:
            values = values.astype(np.float32)  # NumPy's own maximum of these is slow.
        if not max(float(values.max()), -float(values.min())) <= 1e150:
            count = np.count_nonzero(~(np.abs(values.astype(np.float64)) <= 1e150))
            raise InputError(f"{statistic}: {count:,} values are infinite or beyond 1e150")
    return values


def is_missing(values: Values) -> NDArray[np.bool_]:
    if values.dtype.kind == "O":
        return np.array([_is_null(value) for value in values.flat], bool).reshape(values.shape)
    return np.asarray(values != values)


def _is_null(value: object) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA
        return True


def _as_sample(sample: Any, number: int) -> Values:
    try:
        array = to_numpy(sample)
    except ValueError as error:
        raise InputError(f"sample {number} is not a rectangular array") from error
    if array.ndim == 0:
        raise InputError(f"data must be an array or a tuple of arrays, got {type(sample).__name__}")
    if array.dtype.kind == "O":  # Such as numbers with None among them.
        missing = is_missing(array)
        if all(isinstance(value, int | float | np.number | np.bool_) for value in array[~missing]):
            return np.where(missing, np.nan, array).astype(float)
    return array


def _apply_nan_policy(samples: Samples, policy: str, block: int) -> None:
    missing = [is_missing(array) for array in samples.arrays]
    count = sum(int(np.count_nonzero(mask)) for mask in missing)
    if not count:
        return
    if policy == "raise":
        total = sum(mask.size for mask in missing)
        raise InputError(
            f"data holds {count:,} NaN or missing values among {total:,}; "
            "pass nan_policy='omit' to leave those items out"
        )
    if policy == "propagate":
        samples.has_nan = np.zeros(samples.shape, bool)
        for mask in missing:
            samples.has_nan |= mask.any(axis=-1)
        return
    kept: list[Any] = [~mask.reshape(-1, mask.shape[-1]).any(axis=0) for mask in missing]
    kept = [np.logical_and.reduce(kept[i - i % block :][:block]) for i in range(len(kept))]
    dropped = sum(int(np.count_nonzero(~mask)) for mask in kept[::block])
    samples.arrays = [array[..., mask] for array, mask in zip(samples.arrays, kept, strict=True)]
    samples.kept = list(kept)
    samples.warnings.append(f"Items left out because they hold NaN: {dropped:,}.")
