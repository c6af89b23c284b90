"""Runs a fused function in place of another library's, if the two agree on a small batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from surescore.logprobs import _deferred
from surescore.logprobs._deferred import DeferredLogits, Outcome

_SIDE = 8  # Every dimension of the small batch is at most this long.


class CheckedSubstitute:
    """Remembers, for each form of call, whether `fused` computes what `own` does."""

    def __init__(self, own: Callable[..., Any], fused: Callable[..., Any]) -> None:
        self._own, self._fused = own, fused
        self._verdicts: dict[object, bool] = {}

    def holds(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        leaves = tree_leaves((args, kwargs))
        form = (*kwargs, *(_form(leaf) for leaf in leaves))
        if form not in self._verdicts:
            generator = torch.Generator().manual_seed(0)
            with torch.no_grad():
                args, kwargs = tree_map_only(Tensor, lambda x: _small(x, generator), (args, kwargs))
                self._verdicts[form] = self._agree(args, kwargs)
        return self._verdicts[form]

    def _agree(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        try:
            found = self._fused(*args, **kwargs)
        except TypeError:  # The other library's function has gained an argument.
            return False
        expected = self._own(*args, **kwargs)
        if found is None:  # It has declined, as it will again.
            return True
        found, expected = tree_leaves(found), tree_leaves(expected)
        return len(found) == len(expected) and all(map(_are_close, found, expected))


def _form(leaf: object) -> object:
    if isinstance(leaf, Tensor):
        return type(leaf), leaf.dtype, leaf.ndim, torch.is_autocast_enabled(leaf.device.type)
    return leaf if isinstance(leaf, str | bool) else type(leaf)


def _small(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """Make a small tensor like this one. Its floats are so short that their sums are exact."""
    shape = [min(size, _SIDE) for size in tensor.shape]

    def floats(*shape: int) -> Tensor:
        values = torch.randint(-31, 32, shape, generator=generator, device="cpu") / 32
        return values.to(tensor.device, tensor.dtype)

    if not shape:
        return tensor
    if isinstance(tensor, DeferredLogits):
        hidden, weight = floats(*shape[:-1], _SIDE), floats(shape[-1], _SIDE)
        return _deferred.linear(hidden, weight, None, tensor.dtype, Outcome())
    if tensor.is_floating_point():
        return floats(*shape)
    values = torch.unique(tensor)  # Ids, masks and padding keep their meaning.
    picks = torch.randint(len(values), shape, generator=generator, device="cpu")
    picks.view(-1)[-1] = 0
    picked: Tensor = values[picks.to(values.device)]
    return picked if tensor.dtype == torch.bool else picked.where(picked < 0, picked % _SIDE)


def _are_close(found: Any, expected: Any) -> bool:
    if not (isinstance(found, Tensor) and isinstance(expected, Tensor)):
        return found is expected
    tolerance = 3e-2 if expected.is_floating_point() and expected.itemsize < 4 else 1e-4
    return found.shape == expected.shape and torch.allclose(
        found.float(), expected.float(), tolerance, tolerance, equal_nan=True
    )
