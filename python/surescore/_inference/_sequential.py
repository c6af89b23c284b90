"""Intervals for scores and their differences that hold however often one looks.

`totals` and `weights` are ``[models, units]``, with the units so far in their random order. A unit
that a model lacks has no weight. `heaviest` is the most weight that any unit could have.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from surescore._base.arrays import Floats, Indices, Values, divide
from surescore._base.errors import InputError
from surescore._small_samples import asymptotic_margin, unseen_share
from surescore.resampling._sequence import betting_intervals
from surescore.results import Metric

# Each look reads all the scores so far, so looks thin out. That wastes at most this share.
_GROWTH = 0.03


@dataclass(frozen=True)
class Schedule:
    """The items in a random order that keeps each cluster whole, and where each unit ends."""

    order: Indices
    ends: Indices

    @classmethod
    def of(cls, n_items: int, clusters: Sequence[Any] | None, seed: int) -> Self:
        if not n_items:
            raise InputError("there are no items")
        if clusters is not None and len(clusters) != n_items:
            raise InputError(f"there are {len(clusters):,} clusters' labels for {n_items:,} items")
        unit, codes = np.arange(n_items), dict[Any, int]()
        if clusters is not None:  # An item with no label stands alone.
            labels = [at if one is None else str(one) for at, one in enumerate(clusters)]
            unit = np.array([codes.setdefault(label, len(codes)) for label in labels])
        turn = np.random.default_rng(seed).permutation(unit.max() + 1)[unit]
        return cls(np.argsort(turn, kind="stable"), np.append(0, np.bincount(turn).cumsum()))

    @property
    def n_units(self) -> int:
        return len(self.ends) - 1

    @property
    def heaviest(self) -> int:
        return int(np.diff(self.ends).max())

    def items(self, first_unit: int, last_unit: int) -> Indices:
        return self.order[self.ends[first_unit] : self.ends[last_unit]]

    def next_look(self, done: int, least: int, most: float = np.inf) -> int:
        """Return how many units will be done after a batch of `least` to `most` more items."""
        start = int(self.ends[done])
        wanted = np.searchsorted(self.ends, start + max(least, _GROWTH * start))
        return int(min(wanted, np.searchsorted(self.ends, start + most, "right") - 1))


@dataclass(frozen=True)
class Sequential:
    """The rule by which a race, or an evaluation that stops early, drops a model.

    Attributes:
        metric: As the scores so far have settled it.
        is_weighted: Weights that are not known beforehand rule out betting.
    """

    metric: Metric
    heaviest: float
    is_weighted: bool

    @property
    def bets(self) -> bool:
        return math.isfinite(self._span) and not self.is_weighted

    def scores(self, totals: Floats, weights: Floats, alpha: float) -> Floats:
        """Return each model's estimate and both ends, as ``[3, models]``."""
        low, high = self.ends
        if not self.bets:
            means, influence = _linearised(totals, weights)
            found = self._asymptotic(means, influence, weights > 0, abs(means), alpha)
            return found.clip(low, high)
        middle, reach = (low + high) / 2, (high - low) / 2
        return middle + _by_betting(totals - middle * weights, weights, reach, self.heaviest, alpha)

    def leads(self, totals: Floats, weights: Floats, alpha: float) -> Floats:
        """Return each row's lead over each column on their shared units, ``[3, models, models]``.

        A model is clearly behind where the last is negative.
        """
        found = np.zeros((3, len(totals), len(totals)))
        for a in range(len(totals) - 1):
            others = slice(a + 1, None)
            shared = (weights[a] > 0) & (weights[others] > 0)
            if self.bets:
                shared &= weights[a] == weights[others]  # Or their totals would differ by its size.
                differences = (totals[a] - totals[others]) * shared
                gaps = _by_betting(
                    differences, weights[a] * shared, self._span, self.heaviest, alpha
                )
            else:
                (x, of_x), (y, of_y) = (
                    _linearised(totals[i] * shared, weights[i] * shared) for i in (a, others)
                )
                gaps = self._asymptotic(x - y, of_x - of_y, shared, abs(x) + abs(y), alpha)
            found[:, a, others], found[:, others, a] = gaps, -gaps[[0, 2, 1]]
        return found if self.metric.higher_is_better else found.swapaxes(1, 2)

    @property
    def ends(self) -> tuple[float, float]:
        low, high = self.metric.bounds or (None, None)
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def _span(self) -> float:
        return self.ends[1] - self.ends[0]

    def _asymptotic(
        self, estimate: Floats, influence: Floats, present: Values, size: Floats, alpha: float
    ) -> Floats:
        n = present.sum(axis=1)
        squares, cubes = (((n[:, None] * influence) ** power).sum(axis=1) for power in (2, 3))
        margin = asymptotic_margin(n, squares, cubes, size, alpha)
        if math.isfinite(self._span):
            margin = np.maximum(margin, self._span * unseen_share(np.maximum(n, 1), alpha))
        return np.array([estimate, estimate - margin, estimate + margin])


def _linearised(totals: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each row's ratio of sums, and what each unit adds to its error."""
    total_weight = weights.sum(axis=1, keepdims=True)
    means = divide(totals.sum(axis=1, keepdims=True), total_weight)
    return means[:, 0], divide(totals - means * weights, total_weight)


def _by_betting(
    totals: Floats, weights: Floats, reach: float, heaviest: float, alpha: float
) -> Floats:
    """Each total is within `reach` times its weight of zero.

    The bets are on the mean total of a unit, which has the sign of the mean over items.
    """
    shares = np.where(weights > 0, (totals / (reach * heaviest) + 1) / 2, np.nan)
    ends = (2 * betting_intervals(shares, alpha) - 1) * reach * heaviest
    total_weight, n = weights.sum(axis=1), np.count_nonzero(weights, axis=1)
    ends = ends / np.where(n > 0, divide(total_weight, n), heaviest)
    return np.vstack([divide(totals.sum(axis=1), total_weight), ends.clip(-reach, reach)])
