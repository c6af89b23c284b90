"""A table of models by benchmarks with gaps, on the scale where a factor model suits it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.sparse import csgraph

from surescore._base.arrays import Floats

_EDGE = 0.01  # It keeps the logits of 0 and of full marks finite.


class Link(NamedTuple):
    """Takes each benchmark's share of its full mark to a logit, and standardises other scores."""

    is_share: Floats
    shift: Floats
    scale: Floats

    @classmethod
    def of(cls, table: Floats, ceilings: Sequence[float | None]) -> "Link":
        """`table` is ``[models, benchmarks]``, where higher is better and shares are at most 1."""
        is_share = np.array([bool(one) for one in ceilings]) & (np.nanmax(abs(table), axis=0) <= 1)
        spread = np.nanstd(table, axis=0)
        shift = np.where(is_share, -1.0 * (np.nanmin(table, axis=0) < 0), np.nanmean(table, axis=0))
        return cls(is_share, shift, np.where(is_share | (spread == 0), 1, spread))

    def forward(self, table: Floats) -> Floats:
        values = (table - self.shift) / self.scale
        logits = special.logit(_EDGE + (1 - 2 * _EDGE) * values.clip(0, 1))
        return np.where(self.is_share, logits, values)

    def back(self, values: Floats) -> Floats:
        shares = ((special.expit(values) - _EDGE) / (1 - 2 * _EDGE)).clip(0, 1)
        return np.where(self.is_share, shares, values) * self.scale + self.shift


def is_linked(is_known: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Say where some chain of shared models and benchmarks leads from a model to a benchmark."""
    edges = sparse.coo_array(is_known)
    _, parts = csgraph.connected_components(sparse.block_array([[None, edges], [edges.T, None]]))
    return np.asarray(parts[: len(is_known), None] == parts[len(is_known) :])


def conditional(covariance: Floats, is_known: NDArray[np.bool_]) -> Floats:
    """Return the covariance that is left once some benchmarks are known."""
    across = covariance[is_known]
    return np.asarray(covariance - across.T @ np.linalg.solve(across[:, is_known], across))


def gains(covariance: Floats, weights: Floats) -> Floats:
    """Return how much of the others' variance, times their `weights`, each benchmark explains."""
    own = covariance.diagonal()
    return np.asarray((covariance**2 @ weights - weights * own**2) / np.maximum(own, 1e-9))


def best_predictors(
    covariance: Floats, is_known: NDArray[np.bool_], count: int, allowed: Any = True
) -> list[int]:
    """Choose, one at a time, the benchmarks that best predict the other scores of their models.

    A benchmark counts only for the models that have run it, since only they show what it tells.
    """
    chosen: list[int] = []
    for _ in range(count):
        totals = np.zeros(len(covariance))
        for row in is_known:
            own = np.flatnonzero(row)
            left = conditional(covariance[np.ix_(own, own)], np.isin(own, chosen))
            totals[own] += gains(left, np.ones(len(own))) / max(len(own) - 1, 1)
        totals[chosen] = -np.inf
        chosen.append(int(np.where(allowed, totals, -np.inf).argmax()))
    return chosen
