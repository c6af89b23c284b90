"""What each type of permutation test rearranges."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from surescore._base.arrays import Integers, Values
from surescore._base.caching import cached_property
from surescore._base.errors import InputError
from surescore.resampling import _labels
from surescore.resampling._samples import Samples
from surescore.resampling._shuffles import Shuffles


class Arrangement(ABC):
    n_items: int
    description: str

    @property
    @abstractmethod
    def shuffles(self) -> Shuffles: ...

    @abstractmethod
    def pools(self, samples: Sequence[Values]) -> list[Values]:
        """Return what each sample takes its items from."""

    @abstractmethod
    def items(self, orders: Integers) -> list[Values]:
        """Return what each sample takes from its pool, as `Vectorized.on_items` wants it."""


def _pooled(samples: Sequence[Values], block: int) -> list[Values]:
    pools = [np.concatenate(samples[i::block], axis=-1) for i in range(block)]
    return pools * (len(samples) // block)


def _codes(name: str, labels: Any, samples: Samples) -> Integers | None:
    if labels is None:
        return None
    n_items = samples.arrays[0].shape[-1]
    return _labels.encode(_labels.checked(name, labels, n_items, samples.kept[0]))


def _within(strata: Integers) -> str:
    return f" within {strata.max() + 1:,} strata" if strata.any() else ""


class Swaps(Arrangement):
    """Each item's values change sample, together with the rest of its cluster.

    One sample swaps with its own negation, which flips signs. Samples move in blocks of `block`.
    """

    def __init__(self, samples: Samples, clusters: Any, strata: Any, block: int) -> None:
        self.n_items, self._block = samples.arrays[0].shape[-1], block
        self.cluster = _codes("clusters", clusters, samples)
        _codes("strata", strata, samples)  # Checked, but a swap never leaves its stratum.
        self.n_units = self.n_items if self.cluster is None else int(self.cluster.max()) + 1
        self._systems = len(samples.arrays) // block
        self._sides = max(self._systems, 2)
        units = "items" if self.cluster is None else "clusters"
        self.description = f"the samples within each of {self.n_units:,} {units}"

    @cached_property
    def shuffles(self) -> Shuffles:
        return Shuffles(np.repeat(np.arange(self.n_units), self._sides))

    def pools(self, samples: Sequence[Values]) -> list[Values]:
        if len(samples) == 1:
            return [np.concatenate([samples[0] * np.int8(sign) for sign in (1, -1)], axis=-1)]
        return _pooled(samples, self._block)

    def items(self, orders: Integers) -> list[Values]:
        positions = orders.reshape(len(orders), self.n_units, self._sides)
        units = np.arange(self.n_items) if self.cluster is None else self.cluster
        shift = np.arange(self.n_items) - units * self._sides * self.n_items
        items: list[Values] = []
        for side in range(self._systems):
            sources = positions[..., side]
            if self.cluster is not None:
                sources = sources.take(self.cluster, axis=1)
            items += [sources * self.n_items + shift] * self._block
        return items


class Residuals(Swaps):
    """The residuals of a regression change sign, cluster by cluster."""

    def __init__(self, samples: Samples, clusters: Any, strata: Any) -> None:
        if strata is not None:
            raise InputError("a test of Regression takes no strata; make them columns of x")
        super().__init__(samples, clusters, None, 1)
        if self.n_units < 2:
            raise InputError("clusters has one distinct label, but a test needs at least two")
        units = "items" if self.cluster is None else "clusters"
        self.description = f"the signs of the residuals of {self.n_units:,} {units}"


class Pairings(Arrangement):
    """Each sample is shuffled on its own, within strata."""

    def __init__(self, samples: Samples, clusters: Any, strata: Any) -> None:
        if clusters is not None:
            raise InputError(
                "permutation_type='pairings' takes no clusters; "
                "pass them as strata to shuffle within each"
            )
        self.n_items, self._n_samples = samples.arrays[0].shape[-1], len(samples.arrays)
        stratum = _codes("strata", strata, samples)
        self.stratum = np.zeros(self.n_items, np.int64) if stratum is None else stratum
        self.description = f"the pairing of {self.n_items:,} items{_within(self.stratum)}"

    @cached_property
    def shuffles(self) -> Shuffles:
        shifts = np.arange(self._n_samples)[:, None] * (self.stratum.max() + 1)
        return Shuffles((self.stratum + shifts).ravel())

    def pools(self, samples: Sequence[Values]) -> list[Values]:
        return list(samples)

    def items(self, orders: Integers) -> list[Values]:
        parts = np.split(orders, self._n_samples, axis=1)
        return [part - number * self.n_items for number, part in enumerate(parts)]


class Partitions(Arrangement):
    """Items, or whole clusters, are pooled and dealt out again, in blocks of `block` samples."""

    def __init__(self, samples: Samples, clusters: Any, strata: Any, block: int) -> None:
        lengths = [sample.shape[-1] for sample in samples.arrays[::block]]
        if len(lengths) < 2:
            raise InputError(
                "permutation_type='independent' needs two or more samples to exchange items; "
                "use 'samples' to flip signs, or 'pairings' to test an association"
            )
        self.n_items, self._block = sum(lengths), block

        def checked(name: str, labels: Any) -> list[Values]:
            given = _labels.for_each_sample(name, labels, len(lengths))
            parts = zip(given, lengths, samples.kept[::block], strict=True)
            return [_labels.checked(name, *part) for part in parts]

        stratum = np.zeros(self.n_items, np.int64)
        if strata is not None:
            stratum = _labels.encode(np.concatenate(checked("strata", strata)))
        self.cluster: Integers | None = None
        self.sizes = lengths  # In units.
        if clusters is not None:  # Each sample's clusters are its own, whatever their labels.
            codes = [_labels.encode(labels) for labels in checked("clusters", clusters)]
            self.sizes = [int(code.max()) + 1 for code in codes]
            self.cluster = np.concatenate(codes) + np.repeat(
                np.cumsum([0, *self.sizes[:-1]]), lengths
            )
            stratum = _labels.enclosing(self.cluster, stratum)
        self.stratum, self.role = stratum, np.repeat(np.arange(len(lengths)), self.sizes)
        units = "items" if clusters is None else "clusters"
        self.description = f"{len(stratum):,} {units} among the samples{_within(stratum)}"

    @cached_property
    def shuffles(self) -> Shuffles:
        return Shuffles(self.stratum, self.role)

    def pools(self, samples: Sequence[Values]) -> list[Values]:
        return _pooled(samples, self._block)

    def items(self, orders: Integers) -> list[Values]:
        parts: list[Values]
        if self.cluster is None:
            parts = np.split(orders, np.cumsum(self.sizes)[:-1], axis=1)
        else:
            roles = np.empty_like(orders)
            np.put_along_axis(roles, orders, self.role, axis=1)
            roles = roles.take(self.cluster, axis=1)
            parts = [roles == number for number in range(len(self.sizes))]
        return [part for part in parts for _ in range(self._block)]
