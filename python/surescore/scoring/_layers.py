"""Running a model's linear layers, activations and norms on the core's kernels.

The choice follows from the CPU and not from a timing, so that a run gives the same bits each time.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from surescore._base.arrays import is_observed
from surescore._forest import _kernels

# Classes go by name, since a plain torch module is scored without transformers.
_CONV_1D = "transformers.pytorch_utils.Conv1D"  # GPT-2's linear layer, with a transposed weight.
_LARGEST_HEAP_BLOCK = 31 << 20
_LEAST_FLOAT32_ROWS, _LEAST_HALF_ROWS = 2, 4  # With fewer, torch is the faster.
_ACTIVATIONS = {
    "transformers.activations.SiLUActivation": "silu",
    "transformers.activations.GELUActivation": "gelu",
    "transformers.activations.GELUTanh": "gelu_tanh",
    "transformers.activations.NewGELUActivation": "gelu_tanh",
    "transformers.activations.FastGELUActivation": "gelu_tanh",
}
# The norms of transformers that are copies of Llama's.
_RMS_NORMS = {
    f"{family}RMSNorm"
    for family in ("Granite", "Llama", "Mistral", "Phi3", "Qwen2", "Qwen3", "SmolLM3")
}
# On any device, these take one pass over memory where GPT-2's own activation takes eight.
_IN_TORCH: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
}


@contextlib.contextmanager
def fast_layers(module: nn.Module, *, but: nn.Module | None, is_decoding: bool) -> Iterator[None]:
    """Within the block, unaltered layers run on the core.

    Only decoding leaves its smallest products to torch, since a score must not depend on its batch.
    """
    # Once glibc has freed a block this large, it keeps the memory of one layer's activations for
    # the next. Until then, page faults take a tenth of a pass. The block itself is never touched.
    torch.empty(_LARGEST_HEAP_BLOCK, dtype=torch.uint8, device="cpu")
    spared = set(but.modules()) if but is not None else set()
    with _kernels.on_torch_threads(), contextlib.ExitStack() as undo:
        for layer in () if _is_intercepted() else module.modules():
            is_free = layer not in spared and _has_original_forward(layer)
            if is_free and (forward := _fast_forward(layer, is_decoding)):
                vars(layer)["forward"] = forward
                undo.callback(vars(layer).pop, "forward")
        yield


def _is_intercepted() -> bool:
    """Say whether a mode of the caller's, such as fake quantisation, must see every torch call."""
    modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    return is_observed() or any(type(mode).__name__ != "DeviceContext" for mode in modes)


def _has_original_forward(layer: nn.Module) -> bool:
    """Say whether nobody has replaced the forward, either on the layer or on its class."""
    # Unlike its __module__, a function's globals are not copied by functools.wraps.
    home = getattr(type(layer).forward, "__globals__", {}).get("__name__")
    return "forward" not in vars(layer) and home == type(layer).__module__


def _fast_forward(layer: Any, is_decoding: bool) -> Callable[[Tensor], Tensor] | None:
    kind = type(layer)
    name = f"{kind.__module__}.{kind.__name__}"
    if kind is nn.Linear or name == _CONV_1D:
        least_rows = 1
        if is_decoding and layer.weight.dtype == torch.float32:
            least_rows = _LEAST_FLOAT32_ROWS
        elif is_decoding and kind is nn.Linear:
            least_rows = _LEAST_HALF_ROWS
        return functools.partial(_linear, layer, least_rows) if layer.weight.is_cpu else None
    if kind.__name__ in _RMS_NORMS and name.startswith("transformers.models."):
        return functools.partial(_rms_norm, layer)
    if kind is nn.SiLU and not layer.inplace:
        return functools.partial(_activate, "silu")
    if kind is nn.GELU:
        return functools.partial(_activate, "gelu_tanh" if layer.approximate == "tanh" else "gelu")
    return functools.partial(_activate, _ACTIVATIONS[name]) if name in _ACTIVATIONS else None


def _linear(layer: Any, least_rows: int, input: Tensor) -> Tensor:
    weight, bias = layer.weight, layer.bias
    if _kernels.takes(input, weight) and not torch.is_autocast_enabled("cpu"):
        weight = weight if type(layer) is nn.Linear else weight.T
        if input.shape[-1] == weight.shape[1] and input.numel() >= least_rows * weight.shape[1]:
            return _kernels.linear(input, weight, bias)
    usual: Tensor = type(layer).forward(layer, input)
    return usual


def _rms_norm(layer: Any, hidden_states: Tensor) -> Tensor:
    weight = layer.weight
    if _kernels.takes(hidden_states, weight) and hidden_states.shape[-1:] == weight.shape:
        return _kernels.rms_norm(hidden_states, weight, layer.variance_epsilon)
    usual: Tensor = type(layer).forward(layer, hidden_states)
    return usual


def _activate(name: str, input: Tensor) -> Tensor:
    return _kernels.activate(name, input) if _kernels.takes(input) else _IN_TORCH[name](input)
