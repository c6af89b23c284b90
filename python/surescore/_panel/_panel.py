"""One benchmark's scores as a grid of models by items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from surescore._base.arrays import Floats, Indices
from surescore._base.caching import cached_property
from surescore._base.notes import Notes, listed
from surescore._panel._rows import encode, has_values
from surescore._panel._scale import Scale, is_at_a_bound
from surescore.results import Metric


@dataclass(frozen=True, kw_only=True)
class Panel:
    """A model's score is ``totals.sum(1) / weights.sum(1)``, then any transform of the metric.

    A *unit* is what counts as independent: a cluster, or else an item.

    Attributes:
        totals: ``[models, items]``, averaged over an item's runs. 0 where there is no score.
        weights: Likewise. A plain mean has weights of one.
        present: Where there is a score.
        items: Empty if some model has only a published total. Totals are then the one column.
        cluster_starts: The first column of each cluster, or None if items are independent.
        groups: Each item's group, or -1.
        seed_variance: For each model, what its training seeds add to the variance of its score.
        seed_df: The degrees of freedom of `seed_variance`.
        is_binary: For each model, whether every score was at one bound or the other, if the
            grid cannot show it because it holds averages.
        rows: The rows of results behind the grid.
        row_cell: The flat place in the grid of each of those rows.
        errors: For published totals, their standard errors, or NaN.
        sizes: For published totals, their numbers of items, or NaN.
        costs: For published totals, what each whole run cost, or NaN.
        itemised: For published totals, the panel of the models that do have items.
    """

    totals: Floats
    weights: Floats
    present: NDArray[np.bool_]
    metric: Metric
    benchmark: str = ""
    metric_name: str = ""
    models: Sequence[str] = ()
    items: Sequence[str] = ()
    cluster_starts: Indices | None = None
    groups: Indices | None = None
    seed_variance: Floats | None = None
    seed_df: Floats | None = None
    is_binary: NDArray[np.bool_] | None = None
    rows: pa.Table = None
    row_cell: Any = None
    errors: Floats | None = None
    sizes: Floats | None = None
    costs: Floats | None = None
    itemised: "Panel | None" = None

    @property
    def sign(self) -> int:
        return 1 if self.metric.higher_is_better else -1

    @cached_property
    def means(self) -> Floats:
        return np.asarray(self.totals.sum(axis=1) / self.weights.sum(axis=1))

    @property
    def n_units(self) -> int:
        return self.totals.shape[1] if self.cluster_starts is None else len(self.cluster_starts)

    @property
    def n_items(self) -> Indices:
        """For each model, how many items its score rests on, or 0 if a total does not say."""
        counts = self.present.sum(axis=1) if self.sizes is None else np.nan_to_num(self.sizes)
        return np.asarray(counts, np.intp)

    @property
    def has_items(self) -> bool:
        return len(self.items) > 1

    def item_scores(self) -> Floats:
        """Return ``[models, items]``, with NaN for a gap."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(self.weights > 0, self.totals / self.weights, np.nan)

    def unit_of_item(self) -> Indices:
        columns, starts = np.arange(self.totals.shape[1]), self.cluster_starts
        return columns if starts is None else np.searchsorted(starts, columns, "right") - 1

    def sum_clusters(self, values: Floats) -> Floats:
        """Reduce ``[rows, items]`` to ``[rows, units]``."""
        if self.cluster_starts is None:
            return values
        return np.add.reduceat(values, self.cluster_starts, axis=1)

    @cached_property
    def scale(self) -> Scale:
        outcomes = self._is_at_bounds if self.is_binary is None else self.is_binary
        return Scale.of(self.metric, outcomes)

    @cached_property
    def _is_at_bounds(self) -> NDArray[np.bool_]:
        is_at = is_at_a_bound(self.item_scores(), self.metric)
        return np.asarray((is_at | (self.weights == 0)).all(axis=1))

    @cached_property
    def is_pass_fail(self) -> bool:
        return self.metric.ceiling is not None and bool(self._is_at_bounds.all())

    @cached_property
    def is_two_valued(self) -> NDArray[np.bool_]:
        """For each model, whether every item's score is at one bound or the other."""
        return np.asarray(self.scale.is_binary & self._is_at_bounds)

    @cached_property
    def is_binomial(self) -> NDArray[np.bool_]:
        """For each model, whether its score counts independent, equally weighted passes."""
        is_plain = self.cluster_starts is None and self.seed_variance is None
        return np.asarray(
            is_plain & self.is_two_valued & (self.weights == self.present).all(axis=1)
        )

    @property
    def row_model(self) -> Indices:
        return np.asarray(self.row_cell // len(self.items))

    @property
    def row_item(self) -> Indices:
        return np.asarray(self.row_cell % len(self.items))

    @cached_property
    def trials(self) -> tuple[Indices, Indices, Indices]:
        """Number each (model, item, variant): each row's number, and each one's cell and rows."""
        variant, variants = encode(self.rows, "variant")
        stride = len(variants) + 1
        keys, trial = np.unique(self.row_cell * stride + variant + 1, return_inverse=True)
        return trial, keys // stride, np.bincount(trial)

    @cached_property
    def has_runs(self) -> bool:
        """Whether some item was attempted more than once under one variant."""
        is_labelled = "run" in self.rows.column_names and len(self.rows["run"].unique()) > 1
        return is_labelled and self._has_repeats and len(self.trials[1]) < len(self.rows)

    @cached_property
    def has_variants(self) -> bool:
        """Whether some model met an item under more than one variant."""
        return self._has_repeats and len(self.trials[1]) > int(self.present.sum())

    @cached_property
    def has_unequal_variants(self) -> bool:
        """Whether two models met some item under different sets of variants."""
        if self.rows is None or not has_values(self.rows, "variant"):
            return False
        variant, variants = encode(self.rows, "variant")
        stride = len(variants) + 1
        n_seen = np.bincount(np.unique(self.row_item * stride + variant + 1) // stride)
        return bool(len(self.trials[1]) < n_seen @ self.present.sum(axis=0))

    @property
    def _has_repeats(self) -> bool:
        return bool(len(self.rows) > np.count_nonzero(self.present))

    def without_rows(self) -> "Panel":
        """Return the grid alone, which is all that a worker needs to be sent."""
        return replace(self, rows=None, row_cell=None, itemised=None)

    def of_values(
        self, values: NDArray[Any], present: NDArray[np.bool_], metric: Metric, outcomes: Any
    ) -> "Panel":
        """Return a panel of other values for these items, to be averaged plainly."""
        weights = present.astype(float)
        return Panel(
            totals=values * weights,
            weights=weights,
            present=present,
            metric=metric,
            cluster_starts=self.cluster_starts,
            is_binary=np.broadcast_to(outcomes, len(values)),
        )

    def select(self, models: Indices, items: NDArray[np.bool_]) -> "Panel":
        """Return some models on some items, without names or the variation between seeds."""
        starts = self.cluster_starts
        if starts is not None:
            starts = np.flatnonzero(np.diff(self.unit_of_item()[items], prepend=-1))
        cells = np.ix_(models, np.flatnonzero(items))
        return Panel(
            totals=self.totals[cells],
            weights=self.weights[cells],
            present=self.present[cells],
            metric=self.metric,
            metric_name=self.metric_name,
            cluster_starts=starts,
            is_binary=self.scale.is_binary[models],
        )


def table_of_scores(columns: Sequence[tuple[Sequence[str], Floats]]) -> tuple[list[str], Floats]:
    """Join benchmarks' models and scores as ``[..., benchmarks, models]``, with NaN for a gap."""
    models = sorted(set().union(*(names for names, _ in columns)))
    place = {model: index for index, model in enumerate(models)}
    table = np.full((*columns[0][1].shape[:-1], len(columns), len(models)), np.nan)
    for index, (names, scores) in enumerate(columns):
        table[..., index, [place[name] for name in names]] = scores
    return models, table


def mixed_scales(ceilings: Mapping[str, float | None], notes: Notes) -> None:
    """A hard benchmark's percentages look like shares, which is worth a warning."""
    shares = [name for name, ceiling in ceilings.items() if ceiling == 1]
    if shares and 100 in ceilings.values():
        notes.add(
            f"the scores of {listed(shares)} were taken as out of 1, and others as out of 100. If "
            "all are percentages, divide them by 100"
        )
