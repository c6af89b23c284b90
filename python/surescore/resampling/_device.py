"""The data's GPU: whether its kernels work, and moving arrays to it."""

from typing import Any

import numpy as np

from surescore._base.arrays import AnyArray, is_tensor
from surescore._base.gpu import is_gpu, uses_triton
from surescore._base.native import core
from surescore.resampling._draws import Draws

# A pass over fewer values takes the host less time than a transfer and a launch.
_LEAST_PLACED_VALUES = 1 << 17
_CHECKED_DRAWS = Draws(1, 0, 0, 256)


def upload(array: AnyArray, device: Any) -> AnyArray:
    """Return a contiguous copy of a NumPy array on the device. A tensor is there already."""
    import torch

    if is_tensor(array):
        return array
    if array.dtype not in (np.float32, np.int64, np.bool_):
        array = array.astype(np.float64, copy=False)
    if min(array.strides) < 0:
        array = array.copy()
    return torch.tensor(array, device=device).contiguous()


def place(array: AnyArray, device: Any) -> AnyArray:
    """Upload an array if it is large and the device is a GPU."""
    large = is_gpu(device) and array.size >= _LEAST_PLACED_VALUES
    return upload(array, device) if large else array


def beside(other: AnyArray, array: AnyArray) -> AnyArray:
    """Return a NumPy array as the kind of array that `other` is."""
    return upload(array, other.device) if is_tensor(other) else array


def has_kernel(device: Any, name: str) -> bool:
    """Say whether a kernel may run on the device. If not, the CPU does its work."""
    return uses_triton(device, _CHECKS[name])


def _check_bootstrap(device: Any) -> bool:
    """The GPU makes draws of its own, so they are held to the law of a resampled sum."""
    from surescore.resampling import _gpu

    for strata in (np.array([0, 4096]), np.array([0, 64, 128])):
        n = strata[-1]
        trend = np.linspace(-1, 1, n) * np.sqrt(3 / n) * (len(strata) - 1)
        values = upload(np.column_stack([np.ones(n), *[trend] * 4]), device)
        few, many = (
            _gpu.GpuBootstrapSums(strata, columns)(_CHECKED_DRAWS).numpy(force=True)
            for columns in (values[:, :2], values)
        )
        z = few[:, 1]  # The sum of the trend is standard normal.
        is_normal = max(abs(z.mean()), abs(z.std() - 1)) < 4 / np.sqrt(len(z))
        if not (is_normal and (few[:, 0] == n).all() and np.allclose(few, many[:, :2])):
            return False
    return True


def _check_subsets(device: Any) -> bool:
    from surescore.resampling import _gpu

    values = np.random.default_rng(0).normal(size=(300, 2))
    return all(
        np.allclose(
            _gpu.subset_sums(upload(values, device), size, _CHECKED_DRAWS).numpy(force=True),
            core.subset_sums(values, size, _CHECKED_DRAWS),
        )
        for size in (None, 100)
    )


def _check_shuffles(device: Any) -> bool:
    from surescore.resampling import _gpu

    (x, y), strata = np.random.default_rng(0).normal(size=(2, 300, 1)), np.array([0, 300])
    found = _gpu.shuffled_products(strata, upload(x, device), upload(y, device), _CHECKED_DRAWS)
    plain = core.shuffled_products(strata, x[:, 0], y[:, 0], _CHECKED_DRAWS)
    return bool(np.allclose(found.numpy(force=True)[:, 0], plain))


def _check_max_t(device: Any) -> bool:
    from surescore.resampling import _gpu

    a, b = np.triu_indices(4, 1)
    deviations = np.random.default_rng(0).normal(size=(64, 4))
    arguments = (deviations, a, b, np.linspace(0.5, 1, len(a)), np.linspace(0.5, 2, len(a)))
    found = _gpu.max_t(*(upload(array, device) for array in arguments))
    pairs = zip(found, core.max_t(*arguments), strict=True)
    return all(np.allclose(ours.numpy(force=True), plain) for ours, plain in pairs)


_CHECKS = {
    "bootstrap": _check_bootstrap,
    "subsets": _check_subsets,
    "shuffles": _check_shuffles,
    "max-t": _check_max_t,
}
