"""One benchmark's scores as a grid of models by items."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surescore._arrays import Floats, Indices
from surescore._caching import cached_property
from surescore.results import Metric


@dataclass(frozen=True, kw_only=True)
class Panel:
    """Every aggregate is ``totals.sum(1) / weights.sum(1)``; a plain mean has weights of one.

    Attributes:
        totals: [models, items], averaged over an item's runs. 0 where there is no score.
        weights: Likewise.
        present: Where there is a score.
        metric: What the scores mean.
        cluster_starts: The first column of each cluster, or None if items are independent.
        seed_variance: For each model, what its training seeds add to the variance of its score.
        seed_df: The degrees of freedom of `seed_variance`.
        counts_outcomes: Whether the totals add up passes, or wins and ties.
    """

    totals: Floats
    weights: Floats
    present: NDArray[np.bool_]
    metric: Metric
    cluster_starts: Indices | None = None
    seed_variance: Floats | None = None
    seed_df: Floats | None = None
    counts_outcomes: bool = False

    @cached_property
    def ceiling(self) -> float | None:
        """The full mark, if scores are shares of one: all within [0, 1], or all 0 or 100."""
        if self.metric.aggregate != "mean" or self.metric.transform is not None:
            return None
        if np.all((self.totals >= 0) & (self.totals <= self.weights)):
            return 1.0
        return 100.0 if self._all_zero_or(100.0) else None

    @cached_property
    def is_pass_fail(self) -> bool:
        return self.ceiling is not None and self._all_zero_or(self.ceiling)

    @cached_property
    def is_binomial(self) -> bool:
        """Whether each score is a count of independent, equally weighted passes."""
        return (
            self.is_pass_fail
            and self.cluster_starts is None
            and self.seed_variance is None
            and np.array_equal(self.weights, self.present)
        )

    def sum_clusters(self, values: Floats) -> Floats:
        """Reduce [rows, items] to [rows, independent units]."""
        if self.cluster_starts is None:
            return values
        return np.add.reduceat(values, self.cluster_starts, axis=1)

    def of_values(self, values: NDArray[Any], present: NDArray[np.bool_]) -> "Panel":
        """A panel of other values for these items, to be averaged plainly."""
        weights = present.astype(float)
        return Panel(
            totals=values * weights,
            weights=weights,
            present=present,
            metric=Metric(),
            cluster_starts=self.cluster_starts,
            counts_outcomes=self.counts_outcomes,
        )

    def select(self, rows: Indices, columns: NDArray[np.bool_]) -> "Panel":
        """Some models on some items, without the variation between seeds."""
        starts = self.cluster_starts
        if starts is not None:
            cluster = np.searchsorted(starts, np.flatnonzero(columns), side="right")
            starts = np.flatnonzero(np.diff(cluster, prepend=0))
        cells = np.ix_(rows, np.flatnonzero(columns))
        return Panel(
            totals=self.totals[cells],
            weights=self.weights[cells],
            present=self.present[cells],
            metric=self.metric,
            cluster_starts=starts,
            counts_outcomes=self.counts_outcomes,
        )

    def _all_zero_or(self, mark: float) -> bool:
        return bool(np.all((self.totals == 0) | (self.totals == mark * self.weights)))
