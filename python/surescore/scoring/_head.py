"""Three ways from a forward pass to the scores of chosen tokens, and the probe that picks one.

The faster two catch the hidden states on their way into the model's output layer, so all that a
model does before that layer is its own, whatever its architecture.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import ClassVar

import torch
from torch import Tensor, nn

from surescore.logprobs._deferred import DeferredLogits
from surescore.logprobs._deferring import Deferring

# Runs the model on a batch, and returns the logits.
Forward = Callable[[], Tensor]
# Rows, and positions counted from the end: a model may put virtual tokens before ours.
Places = tuple[Tensor, Tensor]


class Head:
    """Takes the model's own logits, at every position."""

    name: ClassVar[str] = "all logits"

    def logits(self, forward: Forward, places: Places) -> Tensor:
        return _select(forward(), places)


class SelectiveHead(Head):
    """Takes the model's own logits, but lets only scored positions into the output layer."""

    name = "scored logits"

    def __init__(self, layer: nn.Module) -> None:
        self._layer = layer

    def logits(self, forward: Forward, places: Places) -> Tensor:
        with _rewriting_input(self._layer, lambda hidden: _select(hidden, places)[None]):
            return forward()[0]


class FusedHead(SelectiveHead):
    """Defers those logits, so that `token_stats` works from the hidden states and stores none."""

    name = "fused"

    def logits(self, forward: Forward, places: Places) -> Tensor:
        with Deferring(self._layer, keep=False, rounded=False):
            return super().logits(forward, places)


def choose_head(
    forward: Forward,
    places: Places,
    own: Tensor,
    *,
    layer: nn.Module | None,
    is_sharded: bool,
    tolerance: float,
) -> Head:
    """Return the fastest head that reproduces the model's `own` logits at `places`."""
    if layer is None:
        return Head()
    selective = SelectiveHead(layer)
    if not reproduces(lambda: selective.logits(forward, places), own, tolerance):
        return Head()
    if is_sharded or type(layer) is not nn.Linear:  # Fusing these would copy weights in each batch.
        return selective
    fused = FusedHead(layer)
    logits = fused.logits(forward, places)
    return fused if isinstance(logits, DeferredLogits) and logits.operands() else selective


def reproduces(attempt: Callable[[], Tensor], expected: Tensor, tolerance: float) -> bool:
    """Tell whether `attempt` runs and gives the `expected` logits, relative to their size."""
    try:
        found = attempt().to(expected.device, torch.float64)
    except Exception:  # A model can refuse a shortcut in any way. The plain path is then taken.
        return False
    expected = expected.double()
    most = tolerance * size_of(expected)
    return found.shape == expected.shape and torch.allclose(found, expected, 0, most)


def size_of(logits: Tensor) -> float:
    """Return the largest magnitude, leaving out the logits that mask a token."""
    return float(logits.where(logits.abs() < 1e4, 0).abs().max())


def _select(batch: Tensor, places: Places) -> Tensor:
    rows, positions = places
    return batch[rows.to(batch.device), positions.to(batch.device)]


@contextlib.contextmanager
def _rewriting_input(layer: nn.Module, rewrite: Callable[[Tensor], Tensor]) -> Iterator[None]:
    with layer.register_forward_pre_hook(lambda _, inputs: (rewrite(inputs[0]), *inputs[1:])):
        yield
