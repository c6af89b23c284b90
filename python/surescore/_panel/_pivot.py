"""From rows of results to a panel, with a note on every row that was not simply used."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.arrays import Floats, Indices, divide
from surescore._base.errors import InputError
from surescore._base.notes import Notes, counted, listed
from surescore._panel._benchmarks import Benchmark
from surescore._panel._panel import Panel
from surescore._panel._repeats import on_common_variants, runs_differ, seed_variances
from surescore._panel._rows import encode, has_values, numbers, sum_by
from surescore._panel._scale import is_at_a_bound
from surescore.results import Metric
from surescore.results._columns import COUNTED_AS_WRONG, WHOLE_BENCHMARK

MAX_CELLS = 2**27
MAX_MAGNITUDE = 1e60  # Fourth powers of scores must stay finite.
_ROUNDING = 1e-5  # A score in single precision may pass its bound by this much.
_PAIRED = (
    "Each score uses the model's own items, and each difference the items that both models have"
)
_UNPAIRED = (
    "Means are over each model's own items, so easier ones can lift it; only rankings by "
    "plackett-luce and irt allow for that"
)


def pivot(
    benchmark: Benchmark, *, seeds: bool = False, paired: bool = False, every_variant: bool = False
) -> Panel | None:
    """Make a benchmark's panel, or return None if no row has a score.

    With `seeds`, runs are training seeds. `paired` says that the study tests on shared items.
    A study that asks for `every_variant` must itself pair the models on those that they share.
    """
    rows, notes = _drop_failures(benchmark.rows, benchmark.notes), benchmark.notes
    if not every_variant or pc.any(pc.equal(rows["item"], WHOLE_BENCHMARK)).as_py():
        rows = on_common_variants(rows, notes)
    is_total = pc.equal(rows["item"], WHOLE_BENCHMARK)
    totals = rows.filter(is_total)
    itemised = rows.filter(pc.invert(is_total)) if len(totals) else rows
    panel = _of_items(benchmark._replace(rows=itemised), seeds) if len(itemised) else None
    if panel is not None:
        _note_mismatches(panel, notes, _PAIRED if paired else _UNPAIRED)
        _note_scale(panel, notes)
        # A total adds nothing to its own items.
        totals = totals.filter(pc.invert(pc.is_in(totals["model"], pa.array(panel.models))))
    return _of_totals(benchmark._replace(rows=totals), panel) if len(totals) else panel


def regrouped(panel: Panel, rows: pa.Table, seeds: bool) -> Panel:
    """Pivot some of a panel's rows again. Whatever was worth a note has had one."""
    benchmark = Benchmark(rows, panel.metric_name, panel.metric, Notes(subject=panel.benchmark))
    found = pivot(benchmark, seeds=seeds, every_variant=True)
    assert found is not None
    return found


def _of_totals(benchmark: Benchmark, itemised: Panel | None) -> Panel:
    rows, name, metric, notes = benchmark
    model, models = encode(rows, "model")
    if len(models) < len(rows):
        notes.add("some models have several totals, which were averaged")
    columns = (
        *terms(rows, metric),
        *(numbers(rows, name) for name in ("stderr", "n_items", "cost")),
    )
    figures = np.array([sum_by(model, column) / np.bincount(model) for column in columns])
    if itemised is not None:
        notes.add("some models have only a total, so the others' items were summed too")
        sums = [grid.sum(axis=1) for grid in (itemised.totals, itemised.weights, itemised.present)]
        owner = itemised.row_model
        paid = sums[2] * sum_by(owner, numbers(itemised.rows, "cost")) / np.bincount(owner)
        figures = np.hstack([figures, [*sums[:2], np.full_like(paid, np.nan), sums[2], paid]])
        models += itemised.models
    order = sorted(range(len(models)), key=models.__getitem__)
    totals, weights, errors, sizes, costs = figures[:, order]
    if not weights.all():
        raise InputError(f"every weight of {models[order[np.argmin(weights)]]} is 0")
    return Panel(
        totals=totals[:, None],
        weights=weights[:, None],
        present=np.ones((len(models), 1), bool),
        metric=metric,
        benchmark=notes.subject,
        metric_name=name,
        models=sorted(models),
        errors=errors,
        sizes=sizes,
        costs=costs,
        itemised=itemised,
    )


def _of_items(benchmark: Benchmark, seeds: bool) -> Panel:
    table, name, metric, notes = benchmark
    model, models = encode(table, "model")
    item, items = encode(table, "item")
    if len(models) * len(items) > MAX_CELLS:
        raise InputError(
            f"{len(models):,} models by {len(items):,} items is past the limit of "
            f"{MAX_CELLS:,} cells. Do the models use the same item ids?"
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
    outcomes = None
    if counts.max() > 1:
        is_between = ~is_at_a_bound(divide(totals, weights), metric) & (weights > 0)
        outcomes = sum_by(model, is_between) == 0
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
            notes.add(
                f"only one run of {listed(lone)}. Such a score leaves out the variation between "
                "seeds. A difference borrows it from the other model, and is not significant if "
                "that has one run too"
            )
    has_groups = has_values(table, "group")
    return Panel(
        totals=grids[0],
        weights=grids[1],
        present=counts.reshape(shape) > 0,
        metric=metric,
        benchmark=notes.subject,
        metric_name=name,
        models=models,
        items=[items[index] for index in np.argsort(column)],
        cluster_starts=cluster_starts,
        groups=label_items(table, "group", column[item], len(items))[0] if has_groups else None,
        seed_variance=variance,
        seed_df=df,
        is_binary=outcomes,
        rows=table,
        row_cell=cell,
    )


def _drop_failures(table: pa.Table, notes: Notes) -> pa.Table:
    def by_model(entries: list[dict[str, Any]]) -> str:
        return listed([f"{entry['values']} ({entry['counts']:,})" for entry in entries])

    marks = table[COUNTED_AS_WRONG] if has_values(table, COUNTED_AS_WRONG) else pa.array([])
    if marks.type == pa.bool_() and len(wrong := table["model"].filter(marks)):
        notes.add(
            f"{counted(len(wrong), 'item')} did not run or got no score, and counted as wrong: "
            f"{by_model(wrong.value_counts().to_pylist())}. --failures omit leaves them out"
        )
    if not table["score"].null_count:
        return table
    failures = table["model"].filter(table["score"].is_null()).value_counts().to_pylist()
    notes.add(
        f"left out {counted(table['score'].null_count, 'missing score')}, not counted as wrong: "
        + by_model(failures)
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
    with np.errstate(all="ignore"):
        totals = scores if metric.aggregate == "ratio" else scores * weights
    faults = [
        (name, "", ~(np.abs(values) <= MAX_MAGNITUDE))
        for name, values in (("score", scores), ("weight", weights))
    ]
    for end, side, sign in zip(metric.bounds or (), ("lower", "upper"), (-1, 1), strict=False):
        if end is not None:
            beyond = sign * (totals - end * weights) > _ROUNDING * weights * max(abs(end), 1)
            faults.append(("score", f" past the {side} bound of {end:g}", beyond))
    for name, where, is_bad in faults:
        if len(bad := np.flatnonzero(is_bad)):
            row = table.slice(bad[0], 1).to_pylist()[0]
            raise InputError(
                f"cannot use {counted(len(bad), name)}{where}: the first is "
                f"{'missing' if row[name] is None else row[name]}, "
                f"for model {row['model']!r} on item {row['item']!r}"
            )
    return totals, weights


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


def _note_scale(panel: Panel, notes: Notes) -> None:
    """Shares, and passes and failures, are too plain to be worth a warning."""
    guessed = panel.metric.bounds if panel.metric.bounds_inferred else None
    if guessed and guessed[1] != 1 and not panel.scale.is_binary.all():
        notes.add(
            f"the scores look like a scale from {guessed[0]:g} to {guessed[1]:g}, so the intervals "
            "allow for unseen scores at its ends. To set it, pass bounds=(low, high) "
            "(--bounds LOW HIGH)"
        )


def _note_mismatches(panel: Panel, notes: Notes, if_lacking: str) -> None:
    models, n_items = panel.models, len(panel.items)
    lacking = n_items - panel.present.sum(axis=1)
    if lacking.any():
        names = [
            f"{models[index]} lacks {lacking[index]:,}"
            for index in np.flatnonzero(lacking).tolist()
        ]
        notes.add(f"of {counted(n_items, 'item')}, {listed(names)}. {if_lacking}")
    unequal = panel.present & ~np.isclose(panel.weights, panel.weights.max(axis=0), atol=0)
    if n_unequal := np.count_nonzero(unequal.any(axis=0)):
        notes.add(
            f"the models have different weights on {counted(n_unequal, 'item')}. "
            "Scores per token cannot be compared across tokenizers; scores per byte can"
        )
