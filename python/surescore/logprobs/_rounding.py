"""Logits that are rounded at each step where a model in half precision would round them."""

import json
from functools import lru_cache
from typing import NamedTuple

from surescore._base.arrays import AnyArray, cast, result_dtype
from surescore.logprobs import _matmul
from surescore.logprobs._backends import empty, uses_core

_CPU_TILE, _DEVICE_TILE = 1 << 21, 1 << 25  # Each step makes a temporary of so many logits.


class Step(NamedTuple):
    """An instruction for a stack of logits, and the type of its result.

    "product" pushes the product of the next `number` columns of the hidden states and the weight,
    and "linear" adds the bias to that before it is rounded. "add" sums the top two. The others,
    "bias", "mul", "div", "tanh" and "cast", change the top one.
    """

    name: str
    dtype: str
    number: float = 0


class Rounding(NamedTuple):
    """Steps that round ``gain * u``, or with a cap, ``cap * tanh(gain * u / cap)``.

    ``u`` is the head's product plus its bias. As in torch, rounding has a derivative of 1.
    """

    steps: tuple[Step, ...]
    gain: float = 1.0
    cap: float = 0.0

    @property
    def dtype(self) -> str:
        return self.steps[-1].dtype

    def text(self) -> str:
        """Spell it in a type that an operator's schema allows."""
        return json.dumps(self)

    def write(self, hidden: AnyArray, weight: AnyArray, bias: AnyArray, out: AnyArray) -> None:
        if len(self.steps) == 1 and bias is None:
            _matmul.multiply(hidden, weight, out)
            return
        most = _CPU_TILE if uses_core(hidden) else _DEVICE_TILE
        width = max(most // max(len(hidden), 1) // 64, 1) * 64
        for start in range(0, len(weight), width):
            part = slice(start, start + width)
            out[:, part] = self._tile(hidden, weight[part], None if bias is None else bias[part])

    def carry_back(self, gradient: AnyArray, logits: AnyArray) -> None:
        """Turn the gradient at the rounded logits into the one at ``u``, in place."""
        if self.cap:
            ratio = cast(logits, "float32") / self.cap
            slope = ratio.square_().neg_().add_(1).clamp_(min=0).nan_to_num_(0)
            gradient.mul_(slope.mul_(self.gain))
        elif self.gain != 1:
            gradient.mul_(self.gain)

    def _tile(self, hidden: AnyArray, weight: AnyArray, bias: AnyArray) -> AnyArray:
        stack: list[AnyArray] = []
        column = 0
        for name, dtype, number in self.steps:
            if name in ("product", "linear"):
                columns = slice(column, column := column + int(number))
                written = dtype if name == "product" else result_dtype(hidden)
                top = empty(hidden, written, len(hidden), len(weight))
                _matmul.multiply(hidden[:, columns], weight[:, columns], top)
            else:
                top = stack.pop()
            match name:
                case "linear" | "bias":
                    top = top + bias
                case "add":
                    top = stack.pop() + top
                case "mul" | "div":
                    top = getattr(top, name + "_")(number)
                case "tanh":
                    top = top.tanh_()
            stack.append(cast(top, dtype))
        return stack.pop()


@lru_cache(maxsize=64)
def parse(text: str) -> Rounding | None:
    if not text:
        return None
    steps, gain, cap = json.loads(text)
    return Rounding(tuple(Step(*step) for step in steps), gain, cap)
