"""What a bootstrap resamples, and how.

Units (items, or clusters of them) are drawn within strata. The core gives a resample as a weight
for each slot: the units themselves, or the items if the design has two levels or two factors.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Floats, Integers, Values
from surescore._base.caching import cached_property
from surescore._base.errors import InputError
from surescore._base.native import core
from surescore.resampling import _labels
from surescore.resampling._samples import Samples

_WEIGHTS = ("multinomial", "bayesian", "poisson")
BLOCKS = ("moving", "circular", "stationary")
SCHEMES = (*_WEIGHTS, *BLOCKS, "wild")

_LEAST_WILD_UNITS = 10


@dataclass(frozen=True, eq=False)
class Design:
    n_items: int
    strata: Integers  # Offsets, in units.
    scheme: str = "multinomial"
    unit_of_item: Integers | None = None  # None if item i is unit i.
    clustered: bool = False
    two_level: bool = False
    level_of_item: Integers | None = None  # Of a crossed factor.
    shared: bool = False  # Several estimators need the same draws, which rules out shortcuts.
    device: Any = None
    block_length: float | None = None

    @classmethod
    def simple(cls, n_items: int) -> "Design":
        return cls(n_items, np.array([0, n_items]))

    @classmethod
    def of_clusters(cls, cluster: Integers) -> "Design":
        strata = np.array([0, cluster.max() + 1])
        return cls(len(cluster), strata, unit_of_item=cluster, clustered=True)

    @property
    def is_plain(self) -> bool:
        """Whether the items are one independent sample, and nothing else is known of them."""
        return self.scheme in _WEIGHTS and self.unit_of_item is None

    @property
    def n_units(self) -> int:
        return int(self.strata[-1])

    @property
    def n_strata(self) -> int:
        return len(self.strata) - 1

    @property
    def one_level(self) -> bool:
        return not self.two_level and self.level_of_item is None

    @property
    def draws_units_plainly(self) -> bool:
        """Whether a resample is n uniform draws from all n units."""
        return self.scheme == "multinomial" and self.one_level and self.n_strata == 1

    @property
    def keeps_item_count(self) -> bool:
        return self.scheme != "poisson" and not self.clustered

    @cached_property
    def slot_of_item(self) -> Integers | None:
        """None if item i is slot i."""
        if self.one_level or self.unit_of_item is None:
            return self.unit_of_item
        return _ranks(self.unit_of_item) if self.two_level else None

    def slots(self, items: Integers) -> Integers:
        return items if self.slot_of_item is None else self.slot_of_item[items]

    def by_slot(self, values: Values) -> Values:
        return values if self.slot_of_item is None else _labels.sum_by(self.slot_of_item, values)

    def by_unit(self, values: Values) -> Values:
        return values if self.unit_of_item is None else _labels.sum_by(self.unit_of_item, values)

    def slot_weights(self, unit_weights: Floats) -> Floats:
        if self.one_level or self.unit_of_item is None:
            return unit_weights
        return self.by_slot(unit_weights[self.unit_of_item])

    @cached_property
    def compiled(self) -> core.Design:
        if self.block_length is not None:
            return core.block_design(BLOCKS.index(self.scheme), self.n_items, self.block_length)
        members = crossed = None
        if self.unit_of_item is not None and self.two_level:
            members = _labels.offsets(self.unit_of_item)
        if self.unit_of_item is not None and self.level_of_item is not None:
            crossed = (self.unit_of_item, self.level_of_item)
        return core.Design(_WEIGHTS.index(self.scheme), self.strata, None, members, crossed)

    def in_whole_blocks(self) -> "Design":
        """Return a design whose clusters are blocks end to end, for the jackknife of a series."""
        count = max(int(self.n_items / (self.block_length or 1)), 2)
        return Design.of_clusters(np.arange(self.n_items) * count // self.n_items)

    def describe(self) -> str:
        text = f"{self.n_units:,} {'clusters' if self.clustered else 'items'}"
        if self.block_length is not None:
            return f"{text}, in {self.scheme} blocks of length {round(self.block_length, 1):g}"
        if self.scheme == "wild":
            return f"the signs of the residuals of {text}"
        if self.n_strata > 1:
            text += f" within {self.n_strata:,} strata"
        if self.two_level:
            text += ", then the items within them"
        if self.level_of_item is not None:
            text += f", crossed with {self.level_of_item.max() + 1:,} levels"
        return text if self.scheme == "multinomial" else f"{text}, by {self.scheme.title()} weights"

    def cautions(self) -> list[str]:
        """What is wrong with an interval that is read from the resamples."""
        if self.scheme == "wild" and self.n_units < _LEAST_WILD_UNITS:
            return [f"The signs have only {2**self.n_units} patterns, so the interval is rough."]
        lone = self.n_strata > 1 and np.count_nonzero(np.diff(self.strata) == 1)
        if not lone or self.scheme == "poisson":
            return []
        unit = "cluster" if self.clustered else "item"
        return [f"Strata with one {unit}, whose variation the interval leaves out: {lone:,}."]


def build_all(
    samples: Samples, block: int, labels: dict[str, Any], *, two_level: bool, scheme: str
) -> list[Design]:
    """Return a design for each `block` paired samples."""
    if scheme not in _WEIGHTS:
        for name, value in labels.items():
            if value is not None and (name, scheme) != ("clusters", "wild"):
                raise InputError(f"scheme={scheme!r} cannot be combined with {name}")
    firsts = range(0, len(samples.arrays), block)
    given = {name: value for name, value in labels.items() if value is not None}
    split = {name: _labels.for_each_sample(name, given[name], len(firsts)) for name in given}
    return [
        build(
            samples.arrays[first].shape[-1],
            samples.kept[first],
            **{name: split[name][first // block] for name in split},
            two_level=two_level,
            scheme=scheme,
            device=samples.device,
        )
        for first in firsts
    ]


def build(
    n_items: int,
    kept: NDArray[np.bool_] | None,
    *,
    clusters: Any = None,
    strata: Any = None,
    crossed: Any = None,
    two_level: bool = False,
    scheme: str = "multinomial",
    device: Any = None,
) -> Design:
    def codes(name: str, labels: Any) -> Integers | None:
        return (
            None if labels is None else _labels.encode(_labels.checked(name, labels, n_items, kept))
        )

    cluster, stratum = codes("clusters", clusters), codes("strata", strata)
    level = codes("crossed", crossed)
    if cluster is None and (two_level or level is not None):
        raise InputError("within_clusters and crossed both need clusters")
    if two_level and (level is not None or scheme != "multinomial"):
        raise InputError("within_clusters cannot be combined with crossed or with another scheme")
    for name, labels in (("clusters", cluster), ("crossed", level)):
        if labels is not None and labels.max() == 0:
            raise InputError(f"{name} has one distinct label, but resampling needs at least two")
    design = Design(
        n_items,
        np.array([0, n_items if cluster is None else cluster.max() + 1]),
        scheme,
        unit_of_item=cluster,
        clustered=cluster is not None,
        two_level=two_level,
        level_of_item=level,
        device=device,
    )
    if stratum is None:
        return design
    stratum_of_unit = stratum if cluster is None else _labels.enclosing(cluster, stratum)
    place = _ranks(stratum_of_unit)
    unit_of_item = place if cluster is None else place[cluster]
    return replace(design, strata=_labels.offsets(stratum_of_unit), unit_of_item=unit_of_item)


def _ranks(codes: Integers) -> Integers:
    """Return each element's place in a stable sort."""
    places = np.empty_like(codes)
    places[np.argsort(codes, kind="stable")] = np.arange(len(codes))
    return places
