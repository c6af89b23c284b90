"""Whether a GPU's work goes to the Triton kernels, each of which is checked at its first use."""

import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from surescore._base.checks import choice
from surescore._base.errors import SurescoreWarning
from surescore._base.extras import require

SETTING = "SURESCORE_GPU_KERNELS"
_failures: dict[Any, str] = {}  # By device.
_passed: set[tuple[object, ...]] = set()


def is_gpu(device: Any) -> bool:
    """Say whether the Triton kernels are meant for a torch device. NumPy's is None."""
    if device is None:
        return False
    # CPU tensors count only to test the kernels, under Triton's interpreter.
    return device.type == "cuda" or os.environ.get("SURESCORE_TRITON_ON_CPU") == "1"


def uses_triton(device: Any, check: Callable[..., bool], *variant: object) -> bool:
    """Say whether a kernel may run. `check(device, *variant)` says whether it is right there."""
    if not is_gpu(device) or (setting := _setting()) == "plain":
        return False
    if setting == "auto" and device in _failures:
        return False
    if (key := (setting, device, check, *variant)) in _passed:
        return True
    if is_capturing(device):  # The check has to wait for its result, so it is left for later.
        return setting == "triton"
    try:
        require("gpu", "triton", purpose="A GPU kernel")
        if setting == "auto" and not check(device, *variant):
            kernel = check.__name__.removeprefix("_check_").replace("_", " ")
            raise ArithmeticError(f"the {kernel} kernel gave a wrong result")
    except Exception as error:  # Triton, its compiler and the driver each have errors of their own.
        fall_back(device, error)
        return False
    _passed.add(key)
    return True


def fall_back(device: Any, error: Exception) -> None:
    """Stop using the kernels on a device, unless they were forced or it only lacked memory."""
    if _setting() == "triton" or isinstance(error, sys.modules["torch"].OutOfMemoryError):
        raise error
    cause = f"{type(error).__name__}: {error}".strip()
    if _failures.setdefault(device, cause) is cause:
        message = (
            f"surescore's Triton kernels do not work on {device}, so slower code takes their "
            f"place. To choose that without this warning, set {SETTING}=plain. {cause}"
        )
        warnings.warn(message, SurescoreWarning, stacklevel=2)


def is_capturing(device: Any) -> bool:
    """Say whether a CUDA graph is being captured, during which the host cannot wait."""
    return device.type == "cuda" and bool(sys.modules["torch"].cuda.is_current_stream_capturing())


def describe_backend(device: Any) -> str:
    """Say what runs on a device, given the checks so far."""
    if (setting := _setting()) != "auto":
        return f"{setting}, set by {SETTING}"
    return f"plain, after {_failures[device]}" if device in _failures else "triton, checked"


def _setting() -> str:
    return choice(SETTING, os.environ.get(SETTING) or "auto", ("auto", "triton", "plain"))
