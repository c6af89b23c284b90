"""Each benchmark's scores as arrays, whether it has items or only totals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._arrays import Floats, Integers
from surescore._errors import InputError
from surescore.comparison._shared import (
    Notes,
    arrange,
    encode,
    has_values,
    label_items,
    listed,
    name_checkpoints,
    sum_by,
    terms,
)
from surescore.ranking._rows import metric_rows
from surescore.results import Metric, Results
from surescore.results._shared import WHOLE_BENCHMARK

_IF_LACKING = (
    "Means are over each model's own items, so easier ones can lift it; only rankings by "
    "plackett-luce and irt allow for that"
)


@dataclass(frozen=True, kw_only=True)
class Board:
    """One benchmark. A model's score is ``totals.sum(1) / weights.sum(1)``, then any transform.

    Attributes:
        items: Empty if there are only totals, which are then the one column.
        weights: 0 where there is no score.
        starts: The first column of each cluster, or None if items are independent.
        groups: Each item's subdomain, or -1.
        errors: The standard errors that came with totals.
    """

    name: str
    metric_name: str
    metric: Metric
    models: Sequence[str]
    items: Sequence[str]
    totals: Floats
    weights: Floats
    starts: Integers | None = None
    groups: Integers | None = None
    errors: Floats | None = None

    @property
    def sign(self) -> int:
        return 1 if self.metric.higher_is_better else -1

    @property
    def means(self) -> Floats:
        return np.asarray(self.totals.sum(axis=1) / self.weights.sum(axis=1))

    @property
    def n_units(self) -> int:
        return self.totals.shape[1] if self.starts is None else len(self.starts)

    def item_scores(self) -> Floats:
        """Return ``[models, items]``, with NaN for a gap."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(self.weights > 0, self.totals / self.weights, np.nan)

    def unit_of_item(self) -> Integers:
        columns = np.arange(self.totals.shape[1])
        return (
            columns if self.starts is None else np.searchsorted(self.starts, columns, "right") - 1
        )

    def by_unit(self, values: Floats) -> Floats:
        """From ``[models, items]`` to ``[units, models]``."""
        summed = values if self.starts is None else np.add.reduceat(values, self.starts, axis=1)
        return np.ascontiguousarray(summed.T)

    def terms(self) -> Floats:
        """Return ``[units, columns]``: the totals, then the weights, once if all models agree."""
        is_shared = (self.weights == self.weights[0]).all()
        weights = self.weights[:1] if is_shared else self.weights
        return np.hstack([self.by_unit(self.totals), self.by_unit(weights)])

    def means_from(self, sums: Floats) -> Floats:
        """From sums of `terms` to each model's mean."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return sums[:, : len(self.models)] / sums[:, len(self.models) :]

    def ceiling(self) -> float | None:
        """The full mark, if the scores look like shares or percentages."""
        if self.metric.aggregate != "mean" or self.metric.transform or self.totals.min() < 0:
            return None
        if (self.totals <= self.weights).all():
            return 1.0
        is_percentage = self.sign > 0 and 10 < np.nanmax(self.item_scores()) <= 100
        return 100.0 if is_percentage else None


def mixed_scales(ceilings: Mapping[str, float | None]) -> list[str]:
    """A hard benchmark's percentages look like shares, which is worth a warning."""
    shares = [name for name, ceiling in ceilings.items() if ceiling == 1]
    if not shares or 100 not in ceilings.values():
        return []
    return [
        f"the scores of {listed(shares)} were taken as out of 1, and others as out of 100. If all "
        "are percentages, divide them by 100"
    ]


def boards_of(
    results: Results, metric: str | None, leaderboard: bool | None, warnings: list[str]
) -> list[Board]:
    boards = []
    for benchmark, name, rows in metric_rows(results, metric, leaderboard, warnings):
        notes = Notes(warnings, benchmark)
        with notes.naming_errors():
            board = board_of(name_checkpoints(rows), name, results.metrics[name], notes)
        boards += [board] if board else []
    if not boards:
        raise InputError("there are no scores to rank")
    return boards


def board_of(rows: pa.Table, name: str, metric: Metric, notes: Notes) -> Board | None:
    """Returns None if no row has a score."""
    is_total = pc.equal(rows["item"], WHOLE_BENCHMARK)
    if pc.any(is_total).as_py():
        itemised = pc.and_not(rows["score"].is_valid(), is_total)
        is_spare = pc.and_(is_total, pc.is_in(rows["model"], rows["model"].filter(itemised)))
        rows = rows.filter(pc.invert(is_spare))  # A total adds nothing to its own items.
        if pc.any(pc.equal(rows["item"], WHOLE_BENCHMARK)).as_py():
            if pc.any(itemised).as_py():
                notes.add("some models have only a total, so the others' items were summed too")
            return _from_totals(rows, name, metric, notes)
    found = arrange(rows, metric, seeds=False, notes=notes, if_lacking=_IF_LACKING)
    if found is None:
        return None
    has_groups = has_values(rows, "group")
    size = len(found.items)
    return Board(
        name=notes.benchmark,
        metric_name=name,
        metric=metric,
        models=found.models,
        items=found.items if size > 1 else (),
        totals=found.panel.totals,
        weights=found.panel.weights,
        starts=found.panel.cluster_starts,
        groups=label_items(found.table, "group", found.column, size)[0] if has_groups else None,
    )


def table_of_scores(columns: Sequence[tuple[Sequence[str], Floats]]) -> tuple[list[str], Floats]:
    """Join benchmarks' models and scores as ``[..., benchmarks, models]``, with NaN for a gap."""
    models = sorted(set().union(*(names for names, _ in columns)))
    place = {model: index for index, model in enumerate(models)}
    table = np.full((*columns[0][1].shape[:-1], len(columns), len(models)), np.nan)
    for index, (names, scores) in enumerate(columns):
        table[..., index, [place[name] for name in names]] = scores
    return models, table


def _from_totals(rows: pa.Table, name: str, metric: Metric, notes: Notes) -> Board | None:
    rows = rows.filter(rows["score"].is_valid())
    if not rows.num_rows:
        notes.add("left out: no score at all")
        return None
    model, models = encode(rows, "model")
    totals, weights = (sum_by(model, values) for values in terms(rows, metric))
    if not weights.all():
        raise InputError(f"the weight of {models[int(np.argmin(weights))]} is 0")
    errors = None
    if len(models) < rows.num_rows:
        notes.add("some models have several rows, which were averaged")
    elif "stderr" in rows.column_names and pa.types.is_floating(rows["stderr"].type):
        stated = sum_by(model, rows["stderr"].to_numpy())
        # The error of a perplexity is stated after its transform.
        errors = stated / np.exp(totals / weights) if metric.transform else stated
    return Board(
        name=notes.benchmark,
        metric_name=name,
        metric=metric,
        models=models,
        items=(),
        totals=totals[:, None],
        weights=weights[:, None],
        errors=errors if errors is not None and np.isfinite(errors).all() else None,
    )
