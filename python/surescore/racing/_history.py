"""Earlier models' scores on the items that a new model is to meet."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Floats, Indices
from surescore._base.checks import Bounds
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._panel import Panel, benchmarks_of, pivot
from surescore.racing._contestants import ItemPool
from surescore.results import Metric, Results
from surescore.sweeps._predictor import Predictor

_LEAST_CHANCE = 0.5


def panels_of(
    history: Results, metric: str | None, bounds: Bounds | None, notes: Notes
) -> dict[str, Panel]:
    """Return the benchmarks that have a score for each item."""
    if not isinstance(history, Results):
        raise TypeError(f"history must be Results, from read, got {type(history).__name__}")
    found = map(pivot, benchmarks_of(history, metric, notes, bounds=bounds, leaderboard=False))
    panels = {one.benchmark: one for one in found if one is not None and one.has_items}
    if not panels:
        raise InputError("the history has only totals, and it needs a score for each item")
    return panels


def ends_of(metric: Metric) -> tuple[float, float]:
    low, high = metric.bounds or (None, None)
    if metric.aggregate != "mean" or metric.transform:
        raise InputError("a history helps only with a metric that is a plain mean over items")
    if low is None or high is None:
        raise InputError(
            "with a history, the scores need a least and a greatest value. "
            "Pass bounds=(low, high) (--bounds LOW HIGH)"
        )
    return low, high


def shares_on(panel: Panel, items: Sequence[str]) -> tuple[list[str], Floats]:
    """Return the models that met the items, and their scores from 0 to 1, with NaN for a gap."""
    low, high = ends_of(panel.metric)
    if np.ptp(panel.weights[panel.weights > 0]) > 0:
        raise InputError("the items of a history must have equal weights")
    column = {item: index for index, item in enumerate(panel.items)}
    if 2 * len(unknown := [item for item in items if item not in column]) > len(items):
        raise InputError(
            f"the history lacks most of the items, such as {listed(unknown[:3])}. "
            f"Its own are named like {listed(panel.items[:3])}"
        )
    padded = np.column_stack([panel.item_scores(), np.full(len(panel.models), np.nan)])
    shares = (padded[:, [column.get(item, -1) for item in items]] - low) / (high - low)
    has_any = ~np.isnan(shares).all(axis=1)
    return [name for name, has in zip(panel.models, has_any, strict=True) if has], shares[has_any]


class Thinning(NamedTuple):
    """Skips, at random, some of the items that the history predicts well.

    A race asks about all items like these, so it cannot favour some by drawing them first. Instead
    each counts as its prediction, plus its error over its chance if it was drawn. That is unbiased.
    """

    predictions: Floats
    chances: Floats
    is_drawn: NDArray[np.bool_]
    ends: tuple[float, float]

    @classmethod
    def of(cls, history: Results, pool: ItemPool, seed: int) -> "Thinning":
        panels = panels_of(history, None, pool.metric.bounds, Notes())
        panel = max(panels.values(), key=lambda one: len(set(one.items) & set(pool.items)))
        low, high = ends_of(panel.metric)
        predictor = Predictor(shares_on(panel, pool.items)[1])
        chances = (predictor.spread / np.quantile(predictor.spread, 0.6)).clip(_LEAST_CHANCE, 1)
        is_drawn = np.random.default_rng([seed, 1]).random(len(chances)) < chances
        return cls(low + (high - low) * predictor.scores, chances, is_drawn, (low, high))

    def terms(
        self, items: Indices, totals: Floats, weights: Floats, *, is_paired: bool
    ) -> tuple[Floats, Floats, Bounds]:
        """Return the totals and weights that stand for the items' own, and the totals' bounds."""
        (low, high), is_drawn = self.ends, self.is_drawn[items]
        seen = totals[weights > 0]
        if ((weights != 0) & (weights != 1)).any() or ((seen < low) | (seen > high)).any():
            raise InputError(
                f"with this history, each score must be unweighted and within {self.ends}"
            )
        weights, reach = np.where(is_drawn, weights, 1), (high - low) * (1 / self.chances.min() - 1)
        # Predictions cancel in a difference, where they would only widen the bounds.
        base = low if is_paired else self.predictions[items]
        totals = (base + is_drawn * (totals - base) / self.chances[items]) * weights
        return totals, weights, (low if is_paired else low - reach, high + reach)
