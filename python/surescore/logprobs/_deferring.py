"""Makes a model's output layer return deferred logits."""

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from surescore.logprobs import _deferred
from surescore.logprobs._deferred import Outcome

_Function = TypeVar("_Function")
_disable: Any = functools.partial(
    torch.compiler.disable,
    reason="surescore.patch runs the output layer outside the graph, so fullgraph must be False",
)
eagerly: Callable[[_Function], _Function] = _disable()
# As `eagerly`, but the functions that it calls are still compiled.
between_graphs: Callable[[_Function], _Function] = _disable(recursive=False)

_lock = threading.Lock()
_contexts: dict[tuple[int, int], "Deferring"] = {}  # By thread and layer.
_copies: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()  # By original.


@dataclass
class _StandIn:
    """What a layer's forward was, while some threads are deferring it."""

    own: Any
    forward: Any
    n_threads: int = 0


class Deferring:
    """A context in which `layer` defers each of its products onto the vocabulary, in this thread.

    Within another such context, it does nothing, and gives None for its outcome.

    Parameters
    ----------
    layer
        The output layer: any kind of module that has a weight.
    keep
        Whether the logits may be read after an optimiser's step, which costs a copy of the weights.
    rounded
        Whether half-precision logits are rounded as the model rounds them, or left in float32.
    at_once
        Whether to compute the logits after all.
    """

    @eagerly
    def __init__(
        self, layer: nn.Module, *, keep: bool, rounded: bool, at_once: bool = False
    ) -> None:
        self.layer, self.keep, self.rounded, self.at_once = layer, keep, rounded, at_once
        self.outcome = Outcome()
        self.copies: list[Tensor] = []

    @eagerly
    def __enter__(self) -> Outcome | None:
        layer = self.layer
        if _contexts.setdefault(_key(layer), self) is not self:
            return None
        with _lock:
            own = vars(layer).get("forward")
            if getattr(own, "func", None) is not _run:
                vars(layer)["forward"] = functools.partial(
                    _run, layer, _StandIn(own, layer.forward)
                )
            self._stand_in = vars(layer)["forward"].args[1]
            self._stand_in.n_threads += 1
        return self.outcome

    @eagerly
    def __exit__(self, *error: object) -> None:
        if _contexts[_key(self.layer)] is not self:
            return
        del _contexts[_key(self.layer)]
        with _lock:
            self._stand_in.n_threads -= 1
            if not self._stand_in.n_threads:
                del vars(self.layer)["forward"]
                if self._stand_in.own is not None:
                    vars(self.layer)["forward"] = self._stand_in.own
        self.outcome.is_sealed = self.keep
        for guard in self.outcome.guards if self.keep else ():
            if not any(guard.tensor is copy for copy in self.copies):
                guard.seal()


@eagerly
def is_transformed() -> bool:
    """Say whether torch is exporting, tracing or transforming code, and so needs real logits."""
    return bool(
        torch.compiler.is_exporting()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def _key(layer: nn.Module) -> tuple[int, int]:
    return threading.get_ident(), id(layer)


@eagerly
def _run(layer: nn.Module, stand_in: _StandIn, /, *args: Any, **kwargs: Any) -> Any:
    context = _contexts.get(_key(layer))
    with _Interception(context) if context else nullcontext():
        return stand_in.forward(*args, **kwargs)


class _Interception(TorchFunctionMode):
    def __init__(self, context: Deferring) -> None:
        self._context, self._grad_enabled = context, torch.is_grad_enabled()

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.linear and (logits := self._linear(*args, **kwargs)) is not None:
            return logits
        return func(*args, **kwargs)

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
        context = self._context
        tensors = [input, weight] if bias is None else [input, weight, bias]
        own = getattr(context.layer, "weight", None)
        if not (
            all(
                (is_transformed() or is_plain(tensor)) and tensor.device == input.device
                for tensor in tensors
            )
            and isinstance(own, Tensor)
            and weight.shape == (len(own), input.shape[-1])
            and (bias is None or bias.shape == weight.shape[:1])
            # Otherwise this is inside an autograd.Function, which has a backward of its own.
            and torch.is_grad_enabled() == self._grad_enabled
        ):
            return None
        device, dtype = input.device.type, input.dtype
        if torch.is_autocast_enabled(device) and torch.float64 not in (dtype, weight.dtype):
            dtype = torch.get_autocast_dtype(device)
        elif any(tensor.dtype != dtype for tensor in tensors):
            return None
        context.outcome.is_linear = True
        wide = torch.promote_types(dtype, torch.float32)
        outcome = None if context.at_once else context.outcome
        hidden, weight = input.to(dtype), self._hold(weight, dtype)
        bias = None if bias is None else self._hold(bias, dtype)
        with torch.autocast(device, enabled=False):
            if is_transformed():
                return F.linear(
                    hidden.to(wide), weight.to(wide), None if bias is None else bias.to(wide)
                )
            if (
                context.rounded
                and bias is not None
                and hidden.ndim > 2
                and not hidden.is_contiguous()
            ):
                return _deferred.linear(hidden, weight, None, dtype, outcome) + bias  # As torch.
            return _deferred.linear(
                hidden, weight, bias, dtype if context.rounded else wide, outcome
            )

    def _hold(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        """Return a weight as `dtype`, and as a copy if it may well change before it is read."""
        context, layers = self._context, list(self._context.layer.modules())
        # FSDP frees the weights when the layer returns, and an adapter may be merged into them.
        is_lent = any(hasattr(layer, "_is_fsdp_managed_module") for layer in layers)
        may_change = context.keep and (tensor.requires_grad or len(layers) > 1)
        if context.at_once or not (is_lent or may_change or tensor.dtype != dtype):
            return tensor.to(dtype)
        if torch.is_grad_enabled():
            copy = tensor.to(dtype, copy=True)
        else:  # The outputs of many passes may be kept in a list, and can share one copy.
            copy = tensor.to(dtype)
            earlier = _copies.get(id(tensor))
            if earlier is not None and _are_same(earlier, copy):
                copy = earlier
            elif copy is tensor:
                copy = tensor.clone()
            _copies[id(tensor)] = copy
        context.copies.append(copy)
        return copy


def _are_same(a: Tensor, b: Tensor) -> bool:
    return (a.dtype, a.device, a.is_inference()) == (
        b.dtype,
        b.device,
        torch.is_inference_mode_enabled(),
    ) and a.equal(b)


def is_plain(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and not hasattr(tensor, "ds_id")  # DeepSpeed's ZeRO stage 3.
        and not tensor.is_nested
        and tensor.layout == torch.strided
        and tensor.is_floating_point()
        and tensor.device.type in ("cpu", "cuda", "mps", "xpu")
    )
