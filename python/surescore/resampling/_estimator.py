"""A statistic bound to its data and design, which is all that the bootstrap needs to know."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from surescore._base.arrays import Floats, Integers, Values
from surescore._base.errors import InputError
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws

_JACKKNIFE_ROWS = 1 << 15
# Up to this many units, a statistic with no closed form is recomputed without each in turn.
_MOST_DELETIONS = 1000
_GROUPS = 200


class Deletions(NamedTuple):
    """How the statistic changes, ``[rows, outputs]``, when each of some units is left out."""

    strata: Integers
    changes: Floats


class Estimator(ABC):
    """Values are ``[outputs]``, less `offset`, so that data far from 0 keeps its digits."""

    designs: Sequence[Design]  # One for each independent sample.
    offset: Floats
    estimate: Floats
    groups_jackknife = False  # Whether it deletes groups of units, for want of a closed form.

    @abstractmethod
    def resample(self, draws: Draws) -> Floats:
        """Return ``[draws.size, outputs]``."""

    @abstractmethod
    def jackknife(self, sample: int) -> Iterator[Deletions]:
        """Yield the deletions of one independent sample, in pieces of bounded size."""

    def item_weights(self, sample: int) -> Floats | None:
        """Return how much each item counts, ``[items, outputs]``, or None if all count alike."""
        return None

    def degrees_of_freedom(self, shares: Floats) -> Floats | None:
        """Return the jackknife's, unless the units' `shares` alone settle them."""
        return None

    def resample_with_errors(self, draws: Draws) -> tuple[Floats, Floats, Floats]:
        """Return the resampled values, their standard errors, and the estimate's."""
        raise InputError(
            "method='studentized' needs a smooth function of sums, such as a mean, a ratio, a "
            "variance or a correlation; use method='BCa' for this statistic"
        )


def deletions_in_order(design: Design, changes: Callable[[slice], Floats]) -> Iterator[Deletions]:
    """Delete every unit, given the changes for any slice of them."""
    for start in range(0, design.n_units, _JACKKNIFE_ROWS):
        units = np.arange(start, min(start + _JACKKNIFE_ROWS, design.n_units))
        strata = np.searchsorted(design.strata, units, side="right") - 1
        with np.errstate(all="ignore"):
            found = changes(slice(start, start + len(units)))
        yield Deletions(strata, found)


def needs_groups(design: Design) -> bool:
    return design.n_units > _MOST_DELETIONS


def deletions_by_recomputing(
    design: Design, changes: Callable[[Iterable[Values]], Floats], batch: int
) -> Iterator[Deletions]:
    """Delete every unit or, if they are many, every one of some random groups of them.

    `changes` takes the deletions in batches, as masks of the units that are kept. Third cumulants
    add, so groups estimate the same acceleration as single units do, in linear time.
    """
    strata = np.repeat(np.arange(design.n_strata), np.diff(design.strata))
    group = np.arange(design.n_units)
    if needs_groups(design):
        # Dealt out stratum by stratum, so that every group is a miniature of the sample.
        order = np.lexsort((np.random.default_rng(0).random(design.n_units), strata))
        group[order] = np.arange(design.n_units) % _GROUPS
        strata = np.zeros(_GROUPS, np.int64)
    left_out = np.arange(len(strata))[:, None]
    masks = (group != left_out[start : start + batch] for start in range(0, len(strata), batch))
    yield Deletions(strata, changes(masks))
