"""How a model's logits follow from its hidden states, in a form that the fused ops can run."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import torch
from torch import Tensor

from surescore.logprobs._rounding import Rounding, Step

aten = torch.ops.aten
_Times = Callable[[Tensor, float], Tensor]


class Term(NamedTuple):
    """``factor * hidden @ weight.T``, or with no hidden states, a bias of ``factor * weight``."""

    hidden: Tensor | None
    weight: Tensor
    factor: float = 1.0


class Operands(NamedTuple):
    """The arguments of a ``linear_`` op, and the text of the `Rounding` before its scale."""

    hidden: Tensor
    weight: Tensor
    bias: Tensor | None
    logit_scale: float
    softcap: float | None
    rounding: str = ""


class Recipe(NamedTuple):
    """Logits of ``scale * u`` or ``scale * tanh(slope * u)``, where ``u`` sums the terms.

    `steps` are the operations that the model wrote to get there. `replayed` are those of them that
    must be run as written if any of them rounds: all but the last scaling and capping in float32.
    """

    terms: tuple[Term, ...]
    steps: tuple[Step, ...]
    replayed: Rounding
    rows: Tensor | None = None  # The flat position that each row comes from, if they have moved.
    scale: float = 1.0
    slope: float | None = None

    @classmethod
    def of_linear(
        cls, hidden: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype
    ) -> "Recipe":
        terms = (Term(hidden, weight), *([] if bias is None else [Term(None, bias)]))
        step = Step("product" if bias is None else "linear", _name(dtype), weight.shape[1])
        return cls(terms, (step,), Rounding((step,)))

    def operands(self, *, as_steps: bool = False) -> Operands | None:
        """Return None if no op has these logits. With `as_steps`, there is no scale and no cap."""
        rounding = self._replayed_whole() if as_steps else self.replayed
        is_rounded = any(step.dtype in ("bfloat16", "float16") for step in rounding.steps)
        if not is_rounded and (not as_steps or (self.scale, self.slope) == (1, None)):
            hidden, weight, bias = self._joined(_times, lambda weight, _: weight)
            if self.slope is None:
                return Operands(hidden, weight, bias, self.scale, None)
            if bias is not None:  # The fused ops keep a token of -inf masked, where tanh does not.
                bias = bias.clamp(min=torch.finfo(bias.dtype).min)
            return Operands(hidden, weight, bias, self.slope * self.scale, self.scale)
        has_float64 = any(term.weight.dtype == torch.float64 for term in self.terms)
        if sum(term.hidden is None for term in self.terms) > 1 or (is_rounded and has_float64):
            return None
        # The steps apply each term's factor to its values, but not to its gradient.
        hidden, weight, bias = self._joined(_times_in_backward, _times_in_backward)
        if self.slope is None or rounding.cap:
            scale = self.scale / (rounding.cap or rounding.gain)
            return Operands(hidden, weight, bias, scale, None, rounding.text())
        scale = self.slope * self.scale / rounding.gain
        return Operands(hidden, weight, bias, scale, self.scale, rounding.text())

    def _joined(self, times: _Times, times_weight: _Times) -> tuple[Tensor, Tensor, Tensor | None]:
        products = [
            (times(hidden, factor), times_weight(weight, factor))
            for hidden, weight, factor in self.terms
            if hidden is not None
        ]
        # A sum of products, such as a head and its LoRA, is one product of wider operands.
        hidden, weight = (
            torch.cat(parts, -1) if len(parts) > 1 else parts[0]
            for parts in zip(*products, strict=True)
        )
        if self.rows is not None:
            hidden = hidden.reshape(-1, hidden.shape[-1])[self.rows]
        biases = [times(t.weight, t.factor).flatten() for t in self.terms if t.hidden is None]
        return hidden, weight, sum(biases[1:], biases[0]) if biases else None

    def _replayed_whole(self) -> Rounding:
        steps = self.steps
        while steps[-1][:2] == ("cast", "float32") and steps[-2].dtype != "float64":
            steps = steps[:-1]  # The kernels widen what they read.
        if self.slope is None:
            return Rounding(steps, self.scale)
        return Rounding(steps, self.scale * self.slope, self.scale)

    def _then(self, name: str, dtype: torch.dtype, number: float = 0) -> "Recipe":
        after = self._replace(steps=(*self.steps, Step(name, _name(dtype), number)))
        is_replayed = dtype.itemsize < 4 or name in ("add", "bias")
        return after._replace(replayed=after._replayed_whole()) if is_replayed else after

    def detach(self) -> "Recipe":
        terms = (Term(h if h is None else h.detach(), w.detach(), f) for h, w, f in self.terms)
        return self._replace(terms=tuple(terms))

    def after(
        self, op: Any, logits: Tensor, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "Recipe | None":
        """Return the recipe of ``op(logits, *args, **kwargs)``, or None if it has none.

        Among `args`, other deferred logits are given as their recipes.
        """
        last, dtype = logits.ndim - 1, logits.dtype
        match op, args:
            case aten.alias.default | aten.clone.default, _:
                return self
            case aten.detach.default, _:
                return self.detach()
            case aten._to_copy.default, _ if _is_cast(logits, **kwargs):
                target = kwargs.get("dtype") or dtype
                return self if target == dtype else self._then("cast", target)
            case aten.mul.Tensor, [int(factor) | float(factor)] if 0 < factor < inf:
                return self._replace(scale=self.scale * factor)._then("mul", dtype, factor)
            case aten.div.Tensor, [int(divisor) | float(divisor)] if 0 < divisor < inf:
                return self._replace(scale=self.scale / divisor)._then("div", dtype, divisor)
            case aten.tanh.default, _ if self.slope is None:
                return self._replace(scale=1.0, slope=self.scale)._then("tanh", dtype)
            case aten.add.Tensor, [other] if not kwargs:
                return self._plus(logits, other)
            case aten.view.default | aten._unsafe_view.default, [shape] if (
                shape and logits.shape[-1] == shape[-1]
            ):
                return self._moved(logits, lambda rows: rows.reshape(shape[:-1]))
            case aten.slice.Tensor, [axis, start, end] if start == 0 and end >= logits.shape[axis]:
                return self
            case aten.slice.Tensor | aten.select.int, [axis, *rest] if axis % logits.ndim < last:
                return self._moved(logits, lambda rows: op(rows, axis % logits.ndim, *rest))
            case aten.index.Tensor, [indices] if _count_axes(indices) <= last:
                return self._moved(logits, lambda rows: op(rows, indices))
        return None

    def _plus(self, logits: Tensor, other: object) -> "Recipe | None":
        if isinstance(other, Tensor) and _is_bias(logits, other) and self.slope is None:
            biased = self._replace(terms=(*self.terms, Term(None, other, 1 / self.scale)))
            return biased._then("bias", torch.result_type(logits, other))
        if not isinstance(other, Recipe) or not all(
            one.slope is None and one.rows is None for one in (self, other)
        ):
            return None
        terms = (
            t._replace(factor=t.factor * one.scale) for one in (self, other) for t in one.terms
        )
        dtype = torch.promote_types(logits.dtype, getattr(torch, other.steps[-1].dtype))
        return Recipe(tuple(terms), self.steps + other.steps, self.replayed)._then("add", dtype)

    def _moved(self, logits: Tensor, move: Callable[[Tensor], Tensor]) -> "Recipe":
        rows, shape = self.rows, logits.shape[:-1]
        if rows is None:
            rows = torch.arange(shape.numel(), device=logits.device).view(shape)
        return self._replace(rows=move(rows))


def _times(tensor: Tensor, factor: float) -> Tensor:
    return tensor if factor == 1 else tensor * factor


def _times_in_backward(tensor: Tensor, factor: float) -> Tensor:
    if factor != 1 and tensor.requires_grad and torch.is_grad_enabled():
        tensor = tensor.view_as(tensor)
        tensor.register_hook(lambda gradient: gradient * factor)  # type: ignore[no-untyped-call]
    return tensor


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _is_cast(logits: Tensor, dtype: Any = None, device: Any = None, **_: object) -> bool:
    # The fused ops work in float32, unless the head itself is float64.
    is_covered = dtype in (None, logits.dtype, torch.float32, torch.bfloat16, torch.float16)
    return is_covered and device in (None, logits.device)


def _is_bias(logits: Tensor, other: Tensor) -> bool:
    is_row = other.shape[-1:] == logits.shape[-1:] == (other.numel(),) and other.ndim <= logits.ndim
    return is_row and other.is_floating_point() and other.dtype.itemsize <= logits.dtype.itemsize


def _count_axes(indices: Sequence[Tensor | None]) -> int:
    masks = (torch.bool, torch.uint8)
    return sum(i.ndim if i is not None and i.dtype in masks else 1 for i in indices)
