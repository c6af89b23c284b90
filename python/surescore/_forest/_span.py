"""A pass over a run of a forest's nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.masking_utils import causal_mask_function

from surescore._base.arrays import Indices
from surescore._forest._attention import SoftmaxOptions, attend_for_scores, attend_forest
from surescore._forest._models import Mask, Rule
from surescore._forest._nodes import Forest, keys_of
from surescore.logprobs._deferring import eagerly

# The keys and values of the ancestors of a pass's first node. They are in the order of the calls,
# since a model may run one layer several times.
Past = list[Tensor]
_CHECKED_QUERIES = 64


class Whole:
    """All the nodes at once, which may have gradients. No node sees one that `is_masked`."""

    def __init__(self, ends: Indices, places: Indices, is_masked: Any = False) -> None:
        self._ends, self._places, self._is_masked = ends, places, is_masked

    @eagerly
    def mask(self, rule: Rule, device: torch.device) -> Mask:
        if (window_starts := _window_starts(rule, int(self._places.max()) + 1, device)) is None:
            return Mask(_refuse, None)  # Some models make a mask that no layer uses.
        table = np.stack(
            [self._ends, np.where(self._is_masked, -1, self._places), window_starts[self._places]]
        )
        return Mask(attend_forest, torch.from_numpy(table))


class Rows:
    """A batch of sequences of one length, which share nothing."""

    def __init__(self, length: int) -> None:
        self._chain = Whole(np.full(length, length), np.arange(length))

    def mask(self, rule: Rule, device: torch.device) -> Mask:
        mask = self._chain.mask(rule, device)
        return mask if mask.layout is None else mask._replace(attend=self._attend)

    @eagerly
    def _attend(
        self, table: Tensor, query: Tensor, key: Tensor, value: Tensor, options: SoftmaxOptions
    ) -> Tensor:
        # The rows become more heads of one sequence.
        if options.sinks is not None:
            options = options._replace(sinks=options.sinks.flatten().repeat(len(query)))
        q, k, v = (x.flatten(0, 1)[None] for x in (query, key, value))
        mixed = attend_for_scores(table, q, k, v, options)[0]
        return torch.unflatten(mixed, 1, query.shape[:2]).transpose(0, 1).contiguous()


class Span:
    """The nodes from `start` to `stop`. It fills `future` with the past of the next span.

    `store` is given each layer's keys and then its values, with the number of the tensor.
    """

    def __init__(
        self,
        forest: Forest,
        start: int,
        stop: int,
        past: Past | None,
        store: Callable[[int, Tensor], None] | None = None,
    ) -> None:
        keys = keys_of(forest.ends, start, stop)
        ends = forest.ends[keys]
        self._whole = Whole(np.minimum(ends, stop) - stop + len(keys), forest.depths[keys])
        self._needed = torch.from_numpy(np.flatnonzero(ends > stop))
        self._past, self._store = past, store
        self.tokens, self.positions = forest.values[start:stop], forest.depths[start:stop]
        self.length = len(keys)
        self.future: Past = []

    def mask(self, rule: Rule, device: torch.device) -> Mask:
        mask = self._whole.mask(rule, device)
        return mask if mask.layout is None else mask._replace(attend=self._attend)

    @eagerly
    def _attend(
        self, table: Tensor, query: Tensor, key: Tensor, value: Tensor, options: SoftmaxOptions
    ) -> Tensor:
        return attend_for_scores(table, query, self._joined(key), self._joined(value), options)

    def _joined(self, new: Tensor) -> Tensor:
        number = len(self.future)
        if self._store is not None:
            self._store(number, new)
        joined = torch.cat([self._past[number], new], 2) if self._past else new
        self._needed = self._needed.to(new.device)
        self.future.append(joined[:, :, self._needed])
        return joined


def _refuse(*_: object) -> Tensor:
    raise NotImplementedError("this model's mask is not a causal window, so no token can be shared")


def _window_starts(rule: Any, length: int, device: torch.device) -> Indices | None:
    """Return the first place that each place sees, as under a sliding window or in chunks."""
    if rule is causal_mask_function:
        return np.zeros(length, np.int64)
    places = torch.arange(length, device=device)
    zero, low, high = places.new_zeros(()), torch.zeros_like(places), places
    for _ in range(length.bit_length()):
        middle = (low + high) // 2
        sees = rule(zero, zero, places, middle)
        low, high = low.where(sees, middle + 1), middle.where(sees, high)
    some = places.flip(0)[:: length // _CHECKED_QUERIES + 1, None]
    if not (rule(zero, zero, some, places) == ((high[some] <= places) & (places <= some))).all():
        return None
    return high.cpu().numpy()
