"""The core's product for the linear layers of a decoding pass, where that is the fastest.

With AVX2, it multiplies a few dozen rows in half of torch's time. But torch's idle threads would
spin against it, so the rest of such a pass runs on one thread. That pays only on a few cores.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surescore._base.threads import instruction_set
from surescore.logprobs._cpu import borrow, view
from surescore.logprobs._matmul import multiply
from surescore.scoring._linear import LEAST_WEIGHTS, plain_layers

_MOST_THREADS = 4
_LEAST_SHARE = 0.9  # Of the weights. Experts and quantised layers need torch's threads.
_LEAST_ROWS = {torch.float32: 2, torch.bfloat16: 5, torch.float16: 5}  # With fewer, torch wins.


class Products:
    def __init__(self, module: nn.Module) -> None:
        plain = plain_layers(module)
        self._layers = dict(one for one in plain if one[0].weight.numel() >= LEAST_WEIGHTS)
        ours = {layer.weight for layer in self._layers}
        tables = {layer.weight for layer in module.modules() if isinstance(layer, nn.Embedding)}
        others = sum(weight.numel() for weight in {*module.parameters()} - ours - tables)
        held, dtypes = sum(weight.numel() for weight in ours), {weight.dtype for weight in ours}
        pays = (
            instruction_set() == "avx2"
            and torch.get_num_threads() <= _MOST_THREADS
            and held > _LEAST_SHARE * (held + others)
            and dtypes <= _LEAST_ROWS.keys()
        )
        self._least_rows = max(map(_LEAST_ROWS.__getitem__, dtypes)) if pays else None

    @functools.cached_property
    def _forwards(self) -> list[Callable[[Tensor], Tensor]]:
        return [_forward_of(*one) for one in self._layers.items()]

    @contextlib.contextmanager
    def for_rows(self, rows: int) -> Iterator[None]:
        if self._least_rows is None or rows < self._least_rows:
            yield
            return
        threads = torch.get_num_threads()
        before = [vars(layer).get("forward") for layer in self._layers]
        try:
            torch.set_num_threads(1)
            for layer, ours in zip(self._layers, self._forwards, strict=True):
                vars(layer)["forward"] = ours
            yield
        finally:
            torch.set_num_threads(threads)
            for layer, forward in zip(self._layers, before, strict=True):
                vars(layer).pop("forward", None)
                if forward is not None:
                    vars(layer)["forward"] = forward


def _forward_of(layer: Any, is_transposed: bool) -> Callable[[Tensor], Tensor]:
    """A pass makes hundreds of small products, so the weight is converted only once."""
    weight = borrow(layer.weight.T if is_transposed else layer.weight)
    bias, dtype, (width, depth) = layer.bias, layer.weight.dtype, weight.shape

    def forward(input: Tensor) -> Tensor:
        rows = view(input if input.dtype == dtype else input.to(dtype)).reshape(-1, depth)
        sums = np.empty((len(rows), width), np.float32)
        multiply(rows, weight, sums)
        out = torch.from_numpy(sums.reshape(*input.shape[:-1], width))
        if bias is not None:
            out += bias
        wanted = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else dtype
        return out if wanted == torch.float32 else out.to(wanted)

    return forward
