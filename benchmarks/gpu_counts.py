"""Counts the work of each GPU path beside the least that is needed. It needs no GPU.

The GPU's code runs on CPU tensors whose pages are never touched, since no kernel, product or
other large op is carried out. So the shapes are real, and the results are junk.
"""

import math
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import surescore
from surescore.kernels.launch import Launcher
from surescore.logprobs import _inputs, _matmul, _ops

ROWS, DEPTH, TOKENS = 8192, 4096, 128_256
MOST = 1.1
_LARGE = 1 << 18  # Ops on more values than this are counted and skipped.
_WAITS = ("nonzero", "_local_scalar_dense", "masked_select", "equal")


@dataclass
class Counts:
    multiply_adds: float = 0
    moved: float = 0  # Bytes that are read or written.
    held: float = 0  # The peak of bytes that are neither inputs nor gradients.
    waits: float = 0


class Counting(TorchDispatchMode):
    def __init__(self, live_share: float) -> None:
        super().__init__()
        self.counts, self._live_share, self._alive = Counts(), live_share, {}
        self.timeline: list[dict[int, int]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        self.counts.waits += name in _WAITS
        if name in ("addmm", "mm"):
            a, b = args[name == "addmm" :][:2]
            self.counts.multiply_adds += a.numel() * b.shape[1]
        is_free = op.is_view or "empty" in name
        if is_free or all(x.numel() < _LARGE for x in tensors):
            result = op(*args, **kwargs)
        elif op._schema.is_mutable:
            result = kwargs.get("out", args[0])
        else:
            like = op(*(x.to("meta") if isinstance(x, Tensor) else x for x in args), **kwargs)
            result = torch.empty(like.shape, dtype=like.dtype)
        outputs = [x for x in tree_leaves(result) if isinstance(x, Tensor)]
        if not is_free:
            self.counts.moved += sum({id(x): x.nbytes for x in tensors + outputs}.values())
        if not (op.is_view or op._schema.is_mutable):
            for storage in (x.untyped_storage() for x in outputs):
                self._alive[key := len(self.timeline)] = storage.nbytes()
                storage.key = key
                weakref.finalize(storage, self._alive.pop, key)
                self.timeline.append(dict(self._alive))
        return result

    def launch(self, launcher: Launcher, grid: Any, arguments: Any, constants: Any) -> None:
        named = dict(zip(launcher.kernel.arg_names, arguments, strict=False))
        self.counts.moved += sum(x.nbytes for x in arguments if isinstance(x, Tensor))
        if "depth" in named:  # A product. Its kernel skips the positions that are ignored.
            rows = named.get("rows", ROWS * self._live_share)
            self.counts.multiply_adds += rows * named["width"] * named["depth"]


def count(op: Callable[..., Tensor], *inputs: Tensor, live_share: float = 1) -> Counts:
    counting = Counting(live_share)
    leaves = [x for x in inputs if x.requires_grad]
    with (
        mock.patch.dict(os.environ, SURESCORE_TRITON_ON_CPU="1", SURESCORE_GPU_KERNELS="triton"),
        mock.patch.object(Launcher, "run", lambda *given: counting.launch(*given)),
        mock.patch.object(_matmul, "_has_float32_output", return_value=True),
        mock.patch.object(_inputs, "is_observed", bool),  # The ops would take this for tracing.
        mock.patch.object(_ops, "is_observed", bool),
        counting,
    ):
        result = op(*inputs)
        gradients = torch.autograd.grad(result.sum(), leaves) if leaves else ()
    returned = {gradient.untyped_storage().key for gradient in gradients}
    held = (sum(alive[key] for key in alive.keys() - returned) for alive in counting.timeline)
    counting.counts.held = max(held)
    return counting.counts


class Case(NamedTuple):
    work: str
    found: Counts
    least: Counts  # NaN where the count does not set the pace.


def half(*shape: int, trained: bool = False) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, requires_grad=trained)


def on_logits(name: str, trained: bool) -> Case:
    """The logits are read once, and for a gradient they are read again and it is written."""
    is_pair = name == "token_kl"
    logits = half(ROWS, TOKENS, trained=trained)
    other = half(ROWS, TOKENS) if is_pair else torch.zeros(ROWS, dtype=torch.int64)
    passes = (1 + is_pair) * (1 + trained) + trained
    found = count(getattr(surescore, name), logits, other)
    work = f"`{name}`" + " with its gradient" * trained
    return Case(work, found, Counts(0, passes * logits.nbytes, math.nan, 0))


def on_head(name: str, trained: str, budget: int | None = None, live_share: float = 1) -> Case:
    """The least products are those that the budget allows, which makes some logits again."""
    hidden = half(ROWS, DEPTH, trained=trained != "forward")
    weight = half(TOKENS, DEPTH, trained=trained == "trained")
    rows, targets = round(ROWS * live_share), torch.zeros(ROWS, dtype=torch.int64)
    targets[rows:] = -100
    op = partial(getattr(surescore, name), memory_budget=budget)
    found = count(op, hidden, weight, targets, live_share=live_share)
    products, allowed = 1 + hidden.requires_grad + weight.requires_grad, budget or 1 << 30
    if trained == "trained" and name == "linear_cross_entropy" and budget is None:
        allowed += 2 * weight.nbytes  # The weight's gradient is summed in float32.
    elif trained == "trained":
        products += max(1 - allowed / (4 * rows * TOKENS), 0)
    # Beside the logits are the chosen hidden states, and the float32 sums of their gradient.
    allowed += rows * DEPTH * (2 * (live_share < 1) + 4 * hidden.requires_grad)
    work = f"`{name}`, {trained}" + f", {live_share:.0%} of positions have a target" * (rows < ROWS)
    work += f", budget of {budget >> 20} MiB" if budget else ""
    return Case(work, found, Counts(products * rows * DEPTH * TOKENS, math.nan, allowed, 1))


def cases() -> Iterator[Case]:
    for name in ("token_logprobs", "cross_entropy", "token_kl"):
        yield from (on_logits(name, trained) for trained in (False, True))
    yield on_head("linear_logprobs", "forward")
    yield on_head("linear_logprobs", "frozen")
    for name in ("linear_logprobs", "linear_cross_entropy"):
        yield on_head(name, "trained")
        yield on_head(name, "trained", live_share=1 / 16)
        yield on_head(name, "trained", budget=64 << 20)
    yield on_head("linear_logprobs", "trained", budget=8 << 20)


def ratios(case: Case) -> dict[str, float]:
    pairs = ((name, found, vars(case.least)[name]) for name, found in vars(case.found).items())
    return {
        name: found / least if least else math.inf if found else 1
        for name, found, least in pairs
        if not math.isnan(least)
    }


def main() -> None:
    print(f"{ROWS:,} positions x {DEPTH:,} x {TOKENS:,} tokens in bfloat16, with ours / least\n")
    print("| work | 10¹² multiply-adds | GB moved | GB held | waits |\n" + "|---" * 5 + "|")
    worst = 0.0
    for case in cases():
        found, cells = ratios(case), []
        for (name, value), unit in zip(vars(case.found).items(), (1e12, 1e9, 1e9, 1), strict=True):
            cells.append(
                f"{value / unit:.3g}" + (f" ({found[name]:.2f}x)" if name in found else "")
            )
        print(f"| {case.work} | {' | '.join(cells)} |", flush=True)
        worst = max(worst, *found.values())
    sys.exit(worst > MOST and f"A count is {worst:.2f} times the least, which misses {MOST}.")


if __name__ == "__main__":
    main()
