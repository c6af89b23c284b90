"""A cache for sequences that grow, and a pass in which each brings its own number of tokens."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surescore._forest._attention import SoftmaxOptions, attend
from surescore._forest._models import Mask, Rule
from surescore._forest._nodes import Forest
from surescore.logprobs._deferring import eagerly

_CALL = {True: 2**10, False: 2**14}  # The cost of one more bucket in keys, on the CPU or elsewhere.


class _Bucket:
    """Each layer's keys and values for sequences of like length, as ``[slot, head, place, depth]``.

    Nothing is erased when a draft is rejected: the next pass writes over it.
    """

    def __init__(self, members: list[int], longest: int) -> None:
        self.members, self._longest = members, longest
        self.tensors: list[Tensor] = []

    def store(self, number: int, new: Tensor, slots: Tensor, places: Tensor, length: int) -> Tensor:
        """Put ``[1, head, token, depth]`` into the tensor of that number. Return `length` of it."""
        n_slots = len(self.members)
        if number == len(self.tensors):
            self.tensors.append(new.new_zeros(n_slots, new.shape[1], 0, new.shape[3]))
        held = self.tensors[number]
        if held.shape[2] < length:
            extra = min(length * 3 // 2 + 32, self._longest) - held.shape[2]
            held = self.tensors[number] = nn.functional.pad(held[:n_slots], (0, 0, 0, extra))
        held[slots, :, places] = new[0].transpose(0, 1)
        return held[:n_slots, :, :length]


class Cache:
    """Holds sequences that start at `lengths` and may grow to `longest`."""

    def __init__(
        self, lengths: Sequence[int], longest: Sequence[int], device: torch.device
    ) -> None:
        self.device, groups = device, []
        order, call = (
            sorted(range(len(lengths)), key=lambda n: -lengths[n]),
            _CALL[device.type == "cpu"],
        )
        top = math.inf
        for rank, number in enumerate(order):
            if top > 1.5 * lengths[number] and (top - lengths[number]) * (len(order) - rank) > call:
                groups.append([number])
                top = lengths[number]
            else:
                groups[-1].append(number)
        self.buckets = [_Bucket(group, max(longest[n] for n in group)) for group in groups]

    @property
    def members(self) -> list[int]:
        """The sequences that are held, in the order in which a `DecodingStep` takes them."""
        return [number for bucket in self.buckets for number in bucket.members]

    def absorb(self, other: "Cache", first: int) -> None:
        """Take over the sequences of `other`, and number them from `first`."""
        for bucket in other.buckets:
            bucket.members = [first + number for number in bucket.members]
        self.buckets += other.buckets

    def release(self, number: int, lengths: Mapping[int, int]) -> None:
        bucket = next(bucket for bucket in self.buckets if number in bucket.members)
        slot, last = bucket.members.index(number), bucket.members.pop()
        if last != number:
            bucket.members[slot] = last
            for held in bucket.tensors:
                held[slot, :, : lengths[last]] = held[len(bucket.members), :, : lengths[last]]
        self.buckets = [bucket for bucket in self.buckets if bucket.members]

    def filler(self, forest: Forest, start: int, stop: int) -> Callable[[int, Tensor], None]:
        """Return a `Span`'s store, which copies its nodes to every sequence that has them."""
        moves = []
        for bucket in self.buckets:
            paths = [forest.paths[number] for number in bucket.members]
            parts = [path[slice(*path.searchsorted([start, stop]))] for path in paths]
            if len(nodes := np.concatenate(parts)):
                slots = np.repeat(np.arange(len(parts)), [*map(len, parts)])
                arrays = (torch.from_numpy(x) for x in (nodes - start, slots, forest.depths[nodes]))
                moves.append((bucket, max(map(len, paths)), [x.to(self.device) for x in arrays]))

        def store(number: int, new: Tensor) -> None:
            for bucket, length, (nodes, slots, places) in moves:
                bucket.store(number, new[:, :, nodes], slots, places, length)

        return store


class _Grid:
    """Where a bucket's new tokens belong: `counts[s]` of them follow `starts[s]` in slot `s`."""

    def __init__(self, bucket: _Bucket, starts: Any, counts: Any, device: torch.device) -> None:
        is_real = np.arange(counts.max()) < counts[:, None]
        slots, offsets = np.nonzero(is_real)
        places = starts[slots] + offsets
        # Queries go in a grid of slots by columns, where a gap repeats the token before it.
        cells = np.maximum(is_real.cumsum() - 1, 0).reshape(is_real.shape)
        self.bucket, self.length = bucket, int(places.max()) + 1
        self.slots, self.offsets, self.places, self.cells = (
            torch.from_numpy(array).to(device) for array in (slots, offsets, places, cells)
        )

    def bias(self, rule: Rule, group: int, dtype: torch.dtype) -> Tensor:
        zero, keys = self.places.new_zeros(()), torch.arange(self.length, device=self.places.device)
        sees = rule(zero, zero, self.places[self.cells][:, None, :, None], keys)
        return torch.where(sees, 0, -math.inf).to(dtype).repeat(1, 1, group, 1)

    def attend(
        self, number: int, tensors: Sequence[Tensor], bias: Tensor, options: SoftmaxOptions
    ) -> Tensor:
        query, key, value = tensors
        keys = self.bucket.store(number, key, self.slots, self.places, self.length)
        values = self.bucket.store(number + 1, value, self.slots, self.places, self.length)
        n_slots, width = self.cells.shape
        # Heads that share their keys become more queries, so that each key is read once.
        queries = query[0].transpose(0, 1)[self.cells].transpose(1, 2)
        queries = queries.reshape(n_slots, key.shape[1], -1, query.shape[3])
        if options.sinks is not None:
            options = options._replace(sinks=options.sinks.repeat_interleave(width))
        mixed = attend(queries, keys, values, bias.to(query.device), options)
        return mixed.reshape(n_slots, query.shape[1], width, -1)[self.slots, :, self.offsets][None]


class DecodingStep:
    """A pass in which each of a cache's members adds a chunk of tokens after its first `starts`."""

    def __init__(
        self, cache: Cache, starts: Sequence[int], chunks: Sequence[Sequence[int]]
    ) -> None:
        cuts = np.cumsum([len(bucket.members) for bucket in cache.buckets])[:-1]
        parts = np.split(np.array(starts), cuts), np.split(np.array([*map(len, chunks)]), cuts)
        self._grids = [_Grid(*one, cache.device) for one in zip(cache.buckets, *parts, strict=True)]
        self._n_stored = 0  # By the order of the calls, since a model may run a layer twice.
        self.tokens = np.concatenate(chunks)
        self.positions = torch.cat([grid.places for grid in self._grids])
        self.length = max(len(self.tokens), *(grid.length for grid in self._grids))

    def mask(self, rule: Rule, device: torch.device) -> Mask:
        biases = functools.cache(lambda *kind: [grid.bias(rule, *kind) for grid in self._grids])
        return Mask(self._attend, biases)

    @eagerly
    def _attend(
        self, biases: Any, query: Tensor, key: Tensor, value: Tensor, options: SoftmaxOptions
    ) -> Tensor:
        sizes, number = [len(grid.places) for grid in self._grids], self._n_stored
        self._n_stored += 2
        tensors = zip(*(torch.split(x, sizes, 2) for x in (query, key, value)), strict=True)
        biases = biases(query.shape[1] // key.shape[1], query.dtype)
        parts = zip(self._grids, tensors, biases, strict=True)
        return torch.cat(
            [grid.attend(number, three, bias, options) for grid, three, bias in parts], 1
        )
