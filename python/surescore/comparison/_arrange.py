"""From rows of results to a panel, with a note on every row that was not simply used."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from surescore._arrays import Floats, Indices
from surescore._caching import cached_property
from surescore._errors import InputError
from surescore.comparison._notes import Notes, counted, listed
from surescore.comparison._panel import Panel
from surescore.comparison._rows import encode
from surescore.comparison._runs import runs_differ, seed_variances
from surescore.results import Metric

MAX_GRID_CELLS = 2**27
MAX_MAGNITUDE = 1e60  # Fourth powers of scores must stay finite.
_PAIRED = (
    "Each score uses the model's own items, and each difference the items that both models have"
)


@dataclass(frozen=True)
class Arrangement:
    """A panel, the names of its rows and columns, and where each row of `table` went."""

    models: list[str]
    items: list[str]
    panel: Panel
    table: pa.Table
    cell: Indices

    @property
    def model(self) -> Indices:
        return self.cell // len(self.items)

    @property
    def column(self) -> Indices:
        return self.cell % len(self.items)

    @cached_property
    def trials(self) -> tuple[Indices, Indices, Indices]:
        """Number each (model, item, variant): each row's number, and each one's cell and rows."""
        variant, variants = encode(self.table, "variant")
        stride = len(variants) + 1
        keys, trial = np.unique(self.cell * stride + variant + 1, return_inverse=True)
        return trial, keys // stride, np.bincount(trial)

    @cached_property
    def has_runs(self) -> bool:
        """Whether some item was attempted more than once under one variant."""
        is_labelled = "run" in self.table.column_names and len(self.table["run"].unique()) > 1
        return is_labelled and self._has_repeats and len(self.trials[1]) < len(self.cell)

    @cached_property
    def has_variants(self) -> bool:
        """Whether some model met an item under more than one variant."""
        return self._has_repeats and len(self.trials[1]) > int(self.panel.present.sum())

    @property
    def _has_repeats(self) -> bool:
        return bool(len(self.cell) > np.count_nonzero(self.panel.present))


def arrange(
    table: pa.Table, metric: Metric, *, seeds: bool, notes: Notes, if_lacking: str = _PAIRED
) -> Arrangement | None:
    """Arrange the rows of one benchmark and metric. Returns None if none of them has a score."""
    table = _drop_failures(table, notes)
    if not table.num_rows:
        return None
    model, models = encode(table, "model")
    item, items = encode(table, "item")
    if len(models) * len(items) > MAX_GRID_CELLS:
        raise InputError(
            f"{len(models):,} models by {len(items):,} items is past the limit of "
            f"{MAX_GRID_CELLS:,} cells. Do the models use the same item ids?"
        )
    totals, weights = terms(table, metric)
    if n_changed := np.count_nonzero(label_items(table, "item_hash", item, len(items))[1]):
        notes.add(
            f"the content of {counted(n_changed, 'item')} differs between rows with the same id, "
            "so the models may not have seen the same questions"
        )
    column, cluster_starts = _order_by_cluster(table, item, items, notes)

    shape = (len(models), len(items))
    cell = model * len(items) + column[item]
    counts = np.bincount(cell, minlength=shape[0] * shape[1])
    grids = [
        (np.bincount(cell, values, len(counts)) / np.maximum(counts, 1)).reshape(shape)
        for values in (totals, weights)
    ]
    if weightless := [models[index] for index in np.flatnonzero(grids[1].sum(axis=1) == 0)]:
        raise InputError(f"every weight of {listed(weightless)} is 0")

    run = encode(table, "run")[0]
    if counts.max() > 1:
        _note_repeats(table, cell, run, counts, notes)
        if not seeds and (uneven := runs_differ(model, run, cell, totals, weights)):
            notes.add(
                f"the runs of {listed([models[index] for index in uneven])} differ by more than "
                "chance. If they are training seeds, the intervals are too narrow: pass "
                "runs='seeds' (--runs seeds)"
            )
    variance = df = None
    if seeds:
        variance, df = seed_variances(model, run, totals, weights)
        if lone := [models[index] for index in np.flatnonzero(df == 0)]:
            notes.add(f"variation between seeds is left out for {listed(lone)}: only one run")
    panel = Panel(
        totals=grids[0],
        weights=grids[1],
        present=counts.reshape(shape) > 0,
        metric=metric,
        cluster_starts=cluster_starts,
        seed_variance=variance,
        seed_df=df,
        counts_outcomes=bool(np.all((totals == 0) | (totals == weights))),
    )
    _note_mismatches(panel, models, notes, if_lacking)
    return Arrangement(models, [items[index] for index in np.argsort(column)], panel, table, cell)


def _drop_failures(table: pa.Table, notes: Notes) -> pa.Table:
    if not table["score"].null_count:
        return table
    failures = table["model"].filter(table["score"].is_null()).value_counts().to_pylist()
    notes.add(
        f"left out {counted(table['score'].null_count, 'missing score')}, not counted as wrong: "
        + listed([f"{entry['values']} ({entry['counts']:,})" for entry in failures])
    )
    scored = table.filter(table["score"].is_valid())
    remaining = set(scored["model"].unique().to_pylist())
    if gone := [entry["values"] for entry in failures if entry["values"] not in remaining]:
        notes.add(f"left out {listed(gone)}: no score at all")
    return scored


def terms(table: pa.Table, metric: Metric) -> tuple[Floats, Floats]:
    """What each row adds to the numerator and to the denominator."""
    scores, weights = table["score"].to_numpy(), np.ones(table.num_rows)
    if "weight" in table.column_names and table["weight"].null_count < table.num_rows:
        weights = table["weight"].to_numpy()
    for name, values in (("score", scores), ("weight", weights)):
        if len(bad := np.flatnonzero(~(np.abs(values) <= MAX_MAGNITUDE))):
            row = table.slice(bad[0], 1).to_pylist()[0]
            raise InputError(
                f"cannot use {counted(len(bad), name)}: the first is "
                f"{'missing' if row[name] is None else row[name]}, "
                f"for model {row['model']!r} on item {row['item']!r}"
            )
    return (scores if metric.aggregate == "ratio" else scores * weights), weights


def label_items(table: pa.Table, name: str, item: Indices, n_items: int) -> tuple[Indices, Indices]:
    """Each item's label in a column (-1 if no row has one), and how many of its rows disagree."""
    codes = encode(table, name)[0]
    item, codes = item[codes >= 0], codes[codes >= 0]
    labels = np.full(n_items, -1, np.intp)
    labels[item] = codes
    return labels, np.bincount(item[labels[item] != codes], minlength=n_items)


def _order_by_cluster(
    table: pa.Table, item: Indices, items: list[str], notes: Notes
) -> tuple[Indices, Indices | None]:
    """Give each item a column, with each cluster in one stretch, and find where those start."""
    cluster, conflicts = label_items(table, "cluster", item, len(items))
    if conflicts.any():
        torn = [items[index] for index in np.flatnonzero(conflicts)]
        raise InputError(
            f"an item must be in one cluster, but these are in several: {listed(torn)}"
        )
    loose = np.flatnonzero(cluster < 0)
    if 0 < len(loose) < len(items):
        notes.add(f"no cluster id on {counted(len(loose), 'item')}; each is its own cluster")
    cluster[loose] = cluster.max() + 1 + np.arange(len(loose))
    order = np.argsort(cluster, kind="stable")
    starts = np.flatnonzero(np.diff(cluster[order], prepend=-1))
    return np.argsort(order), (starts if len(starts) < len(items) else None)


def _note_repeats(
    table: pa.Table, cell: Indices, run: Indices, counts: Indices, notes: Notes
) -> None:
    variant, variants = encode(table, "variant")
    keys = pa.table({"cell": cell, "run": run, "variant": variant})
    n_distinct = keys.group_by(keys.column_names).aggregate([]).num_rows
    if n_distinct < len(cell):
        notes.add(
            f"found {counted(len(cell) - n_distinct, 'duplicate row')} (same model, item and run), "
            "and averaged them within their items"
        )
    if n_distinct > np.count_nonzero(counts):
        kind = "runs and variants" if len(variants) > 1 else "runs"
        notes.add(
            f"averaged repeated {kind} (up to {counts.max():,} of an item) within each item, "
            "so that every item counts once"
        )


def _note_mismatches(panel: Panel, models: list[str], notes: Notes, if_lacking: str) -> None:
    n_items = panel.present.shape[1]
    lacking = n_items - panel.present.sum(axis=1)
    if lacking.any():
        names = [f"{models[index]} lacks {lacking[index]:,}" for index in np.flatnonzero(lacking)]
        notes.add(f"of {counted(n_items, 'item')}, {listed(names)}. {if_lacking}")
    unequal = panel.present & ~np.isclose(panel.weights, panel.weights.max(axis=0), atol=0)
    if n_unequal := np.count_nonzero(unequal.any(axis=0)):
        notes.add(
            f"the models have different weights on {counted(n_unequal, 'item')}. "
            "Scores per token cannot be compared across tokenizers; scores per byte can"
        )
