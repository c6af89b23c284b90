"""Argument checks. Each error names the function, what it needs and what it got."""

import operator
import sys
from math import inf
from numbers import Real

import numpy as np

from surescore._base.arrays import AnyArray, cast, dtype_name, is_integer, is_tensor, namespace
from surescore._base.errors import InputError
from surescore.logprobs._shard import is_dtensor
from surescore.logprobs._summary import Transform

_FLOAT_TYPES = ("float32", "bfloat16", "float16", "float64")
_MOST_BYTES = 1 << 60
_WIDEST_SCALE = 1e30  # Beyond it, a scale or its inverse would not survive in float32.


def number(op: str, name: str, value: float, *, low: float, high: float = inf) -> float:
    if not isinstance(value, float | int | Real):
        raise TypeError(f"{op}: {name} must be a number, got {type(value).__name__}")
    if not low <= value <= high or value == inf:
        expected = f"at least {low:g}" if high == inf else f"from {low:g} to {high:g}"
        raise InputError(f"{op}: {name} must be {expected}, got {value}")
    return float(value)


def transform(op: str, logit_scale: float, softcap: float | None, temperature: float) -> Transform:
    def positive(name: str, value: float) -> float:
        return number(op, name, value, low=1 / _WIDEST_SCALE, high=_WIDEST_SCALE)

    logit_scale = positive("logit_scale", logit_scale)
    temperature = positive("temperature", temperature)
    if softcap is None:
        return Transform(0.0, 0.0, positive("logit_scale / temperature", logit_scale / temperature))
    cap = positive("softcap", softcap)
    return Transform(cap, positive("logit_scale / softcap", logit_scale / cap), 1 / temperature)


def ignore_index(op: str, value: int) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{op}: ignore_index must be an integer, got {type(value).__name__}")
    if not -(2**63) <= value < 2**63:
        raise InputError(f"{op}: ignore_index must fit in 64 bits, got {value}")
    return operator.index(value)


def memory_budget(op: str, value: float | None) -> int | None:
    if value is None:
        return None
    is_unlimited = isinstance(value, int | float) and value >= _MOST_BYTES
    return _MOST_BYTES if is_unlimited else int(number(op, "memory_budget", value, low=0))


def reduction(op: str, value: str) -> None:
    if value not in ("mean", "sum", "none"):
        raise InputError(f"{op}: reduction must be 'mean', 'sum' or 'none', got {value!r}")


def array(op: str, name: str, value: AnyArray, like: AnyArray = None) -> AnyArray:
    """Return `value` as an array of the same kind as `like`, which sets the device too."""
    if not is_tensor(value):
        try:
            converted = np.asarray(value)
        except ValueError as error:
            raise InputError(f"{op}: {name} is not a rectangular array") from error
        if converted.dtype.kind in "OSU":
            raise TypeError(f"{op}: {name} must hold numbers, got {converted.dtype}")
        converted = converted.astype(converted.dtype.newbyteorder("="), copy=False)
        if not is_tensor(like):
            return converted
        return namespace(like).tensor(converted.copy(), device=like.device)
    if is_dtensor(value):
        raise InputError(
            f"{op}: {name} is a DTensor, which only a linear_ op's hidden states, weight and bias "
            "may be. Pass this rank's part, and for logits that are split by vocabulary, "
            "shard=surescore.VocabShard(...)"
        )
    if value.is_nested or value.layout != namespace(value).strided:
        raise InputError(f"{op}: {name} must be a dense tensor, got layout {value.layout}")
    if like is not None and not is_tensor(like):
        raise TypeError(f"{op}: {name} is a tensor, but the first argument is a NumPy array")
    if like is not None and value.device != like.device:
        raise InputError(
            f"{op}: {name} is on {value.device}, but the first argument is on {like.device}"
        )
    return value


def floats(op: str, name: str, value: AnyArray, like: AnyArray = None) -> AnyArray:
    value = array(op, name, value, like)
    if dtype_name(value) not in _FLOAT_TYPES:
        raise TypeError(f"{op}: {name} must be one of {', '.join(_FLOAT_TYPES)}; got {value.dtype}")
    return value


def in_forward_mode(tensor: AnyArray) -> bool:
    return bool(namespace(tensor).autograd.forward_ad._current_level >= 0)


def refuse_second_derivative() -> None:
    if sys.modules["torch"].is_grad_enabled():  # In a backward pass, only under create_graph.
        raise RuntimeError(
            "surescore's ops have no second derivative, so create_graph must be off. "
            "A patched model has one again after surescore.unpatch"
        )


def vectors(op: str, name: str, value: AnyArray, like: AnyArray = None) -> AnyArray:
    value = floats(op, name, value, like)
    if is_tensor(value) and in_forward_mode(value):  # torch would take the tangent to be 0.
        raise NotImplementedError(f"{op} has no forward-mode derivative, so it cannot run in a jvp")
    if value.ndim == 0 or value.shape[-1] == 0:
        raise InputError(f"{op}: {name} needs a last axis that is not empty, got {_shape(value)}")
    return value


def shape(op: str, name: str, value: AnyArray, expected: tuple[int, ...], reason: str) -> None:
    if value.shape != expected:
        raise InputError(
            f"{op}: {name} must have shape {tuple(expected)}, {reason}; got {_shape(value)}"
        )


def integers(op: str, name: str, value: AnyArray, like: AnyArray) -> AnyArray:
    value = array(op, name, value, like)
    if not is_integer(value) and 0 not in value.shape:
        raise TypeError(f"{op}: {name} must be integers, got {value.dtype}")
    return cast(value, "int64")


def targets(op: str, value: AnyArray, inputs: AnyArray) -> AnyArray:
    value = integers(op, "targets", value, inputs)
    shape(op, "targets", value, inputs.shape[:-1], "one for each position")
    return value


def mask(op: str, value: AnyArray, like: AnyArray, positions: tuple[int, ...]) -> AnyArray:
    """Return a boolean array that is true at the positions that count."""
    if value is None:
        xp = namespace(like)
        return xp.ones(positions, dtype=xp.bool, device=like.device)
    value = array(op, "mask", value, like)
    shape(op, "mask", value, positions, "one for each position")
    return value != 0


def head(op: str, weight: AnyArray, hidden: AnyArray) -> AnyArray:
    weight = floats(op, "weight", weight, hidden)
    if weight.ndim != 2 or weight.shape[0] == 0 or weight.shape[1] != hidden.shape[-1]:
        raise InputError(
            f"{op}: weight must be [vocabulary, {hidden.shape[-1]}] to match hidden, got "
            f"{_shape(weight)}. Gather a weight that FSDP1 or ZeRO has flattened first."
        )
    return weight


def _shape(value: AnyArray) -> tuple[int, ...]:
    return tuple(value.shape)
