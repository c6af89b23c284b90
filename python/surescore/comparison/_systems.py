"""A system is a model under one variant. Two models are paired on the variants that they share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from surescore._base.arrays import Indices
from surescore._inference import Differences, estimate_differences
from surescore._panel import (
    Panel,
    encode,
    has_values,
    overlaps,
    regrouped,
    sum_by,
    terms,
    with_column,
)

_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Systems:
    """`panel` has a row for each system, and `whole` a row for each model.

    `row_of[model, variant]` is a system's row, or -1 if there is none.
    """

    panel: Panel
    variants: list[str | None]
    row_of: Indices
    whole: Panel

    @classmethod
    def of(cls, rows: pa.Table, whole: Panel, seeds: bool) -> Self:
        models = pa.array(whole.models)
        if has_values(rows, "variant"):
            rows = rows.filter(pc.and_(rows["score"].is_valid(), pc.is_in(rows["model"], models)))
        variant, variants = encode(rows, "variant")
        if len(variants) + (variant < 0).any() < 2:
            return cls(whole, [None], np.arange(len(models))[:, None], whole)
        row_of = np.full((len(models), len(variants) + 1), -1, np.intp)
        codes = pc.index_in(rows["model"], models).to_numpy() * np.intp(row_of.shape[1])
        codes += variant + 1
        # A variant with no weight has no score of its own.
        has_weight = sum_by(codes, terms(rows, whole.metric)[1])[codes] > 0
        table = with_column(rows, "model", pa.array(codes).cast(pa.string())).filter(has_weight)
        panel = regrouped(whole, table, seeds)
        row_of.flat[list(map(int, panel.models))] = np.arange(len(panel.models))
        return cls(panel, [None, *variants], row_of, whole)

    def shared_items(self, a: Indices, b: Indices) -> Indices:
        """Count the items that each pair of models met under the same variant."""
        has_weight = self.panel.weights > 0
        return np.array(
            [self._shared(has_weight, *pair)[1].any(0).sum() for pair in zip(a, b, strict=True)],
            np.intp,
        )

    def can_pair(self, first: Indices, second: Indices) -> NDArray[np.bool_]:
        """Say whether each pair of systems has an item in common."""
        has_weight = self.panel.weights > 0
        return np.asarray(overlaps(has_weight, has_weight, first, second) > 0)

    def differences(
        self, at: Indices, a: Indices, b: Indices, alpha: float
    ) -> Iterator[tuple[Indices, Differences]]:
        """Compare the pairs `at` on just the items and variants that both models have."""
        step = max(1, _BLOCK_CELLS // self.panel.totals.shape[1])
        for pairs in (at[start : start + step] for start in range(0, len(at), step)):
            first = 2 * np.arange(len(pairs))
            panel = self._paired(a[pairs], b[pairs])
            yield pairs, estimate_differences(panel, first, first + 1, alpha)

    def _shared(
        self, present: NDArray[np.bool_], a: int, b: int
    ) -> tuple[Indices, NDArray[np.bool_]]:
        rows = self.row_of[[a, b]]
        rows = rows[:, (rows >= 0).all(axis=0)]
        return rows, np.asarray(present[rows].all(axis=0))

    def _paired(self, a: Indices, b: Indices) -> Panel:
        """Return a panel with two rows for each pair, each a mean over their shared variants."""
        panel = self.panel
        grids = np.zeros((2, len(a), 2, panel.totals.shape[1]))
        seeds = np.zeros((2, len(a), 2))
        for index, pair in enumerate(zip(a, b, strict=True)):
            rows, is_shared = self._shared(panel.present, *pair)
            shares = is_shared / np.maximum(is_shared.sum(axis=0), 1)
            grids[:, index] = [
                (one[rows] * shares).sum(axis=1) for one in (panel.totals, panel.weights)
            ]
            if panel.seed_variance is not None and panel.seed_df is not None:
                seeds[:, index] = (
                    panel.seed_variance[rows].mean(axis=1),
                    panel.seed_df[rows].min(axis=1),
                )
        totals, weights = grids.reshape(2, 2 * len(a), -1)
        variance, df = (None, None) if panel.seed_df is None else seeds.reshape(2, -1)
        return replace(
            panel.without_rows(),
            totals=totals,
            weights=weights,
            present=weights > 0,
            is_binary=self.whole.scale.is_binary[np.column_stack([a, b]).ravel()],
            seed_variance=variance,
            seed_df=df,
        )
