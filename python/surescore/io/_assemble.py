"""From the runs of every harness to one table."""

import dataclasses
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from surescore._base.errors import InputError
from surescore._base.files import to_column
from surescore.io._run import Run, Score, warn
from surescore.io._settings import grouped, keep_apart
from surescore.results import Metric, Results
from surescore.results._columns import COUNTS, PART_OF, fits
from surescore.results._metric import merged

_MAX_ITEMS, _COUNTS_TYPE = 1_000_000, pa.list_(pa.float64())


def assemble(formats: Mapping[Run, str], given: Mapping[str, Metric]) -> Results:
    """`formats` names each run's format, and `given` has the user's definitions of metrics."""
    runs = _without_retries(list(formats), only_unfinished=True)  # A retry may change settings.
    keep_apart(runs)
    runs = _without_copies(_without_retries(runs, only_unfinished=False))
    for same in grouped(runs, lambda run: run.benchmark):
        _add_unlisted(same)
    _drop_zero_costs(runs)
    for repeats in grouped(runs, lambda run: (run.model, run.benchmark, run.variant)):
        seen: dict[str, set[str]] = {}
        for number, run in enumerate(repeats if len(repeats) > 1 else (), 1):
            items = {row.item for rows in run.scores.values() for row in rows}
            # Files with no item in common are slices of one run.
            slices = (label for label, known in seen.items() if known.isdisjoint(items))
            run.label = next(slices, run.label or f"run {number}")
            seen.setdefault(run.label, set()).update(items)
    metrics = _define_metrics(runs)
    if "ter" in metrics and not any(run.has_items("ter") for run in runs):
        # Totals are no ratio in stored results either, which these must be able to join.
        metrics["ter"] = dataclasses.replace(metrics["ter"], aggregate="mean")
        for row in (row for run in runs for row in run.scores.get("ter", ())):
            row.weight = None
    table = _table(runs)
    for name, metric in metrics.items():
        if metric.bounds and not fits(table, name, metric, metric.bounds):
            metrics[name] = dataclasses.replace(metric, bounds=None)
    sources = dict.fromkeys((run.source, formats[run]) for run in runs)
    provenance = [{"file": Path(source).name, "format": name} for source, name in sources]
    return Results(table, metrics={**metrics, **given}, provenance=provenance)


def _without_retries(runs: list[Run], *, only_unfinished: bool) -> list[Run]:
    kept = []
    for logs in grouped(runs, lambda run: (run.model, run.retry[0]) if run.retry else run):
        last = max(logs, key=lambda run: (run.is_finished, run.retry and run.retry[1]))
        kept += [run for run in logs if run is last or (only_unfinished and run.is_finished)]
        if others := [run.source for run in logs if run not in kept[-len(logs) :]]:
            warn(f"{last.source} is the same run as {', '.join(others)}, so it alone is used")
    return kept


def _without_copies(runs: list[Run]) -> list[Run]:
    """Files with one run's id and the same scores are copies, not further attempts."""
    copies: dict[Run, Run] = {}
    for first, *rest in grouped(runs, attrgetter("model", "benchmark", "variant", "label")):
        copies |= {run: first for run in rest if run.label and run.scores == first.scores}
    if copies:
        copy, first = next(iter(copies.items()))
        warn(f"copies of a run count once, such as {first.source} and {copy.source}")
    return [run for run in runs if run not in copies]


def _add_unlisted(runs: list[Run]) -> None:
    """Items that no file names had the same result for every model, so any names will pair them."""
    if not any(run.unlisted for run in runs):
        return
    lists = (run.scores[name] for run in runs for name in filter(run.has_items, run.scores))
    known = {row.item for rows in lists for row in rows}
    known.update(*(run.mentioned for run in runs))
    for run in runs:
        if run.unlisted is None:
            continue
        items, score = run.unlisted
        if isinstance(items, int):
            if not max(len(known), 1) <= items <= _MAX_ITEMS:
                raise InputError(
                    f"{run.source}: the files name {len(known):,} instances of {run.benchmark}, so "
                    f"its size must be from that to {_MAX_ITEMS:,}, not {items:,}"
                )
            items = sorted(known) + [f"(unlisted {i + 1})" for i in range(items - len(known))]
        elif strays := known.difference(items):
            raise InputError(f"{min(strays)!r} is not among the benchmark's {len(items):,} items")
        [metric] = run.metrics
        listed = {row.item: row for row in run.scores.get(metric, ())}
        cost = next((row.cost for row in listed.values()), None)
        run.scores[metric] = [listed.get(item) or Score(item, score, cost=cost) for item in items]


def _drop_zero_costs(runs: list[Run]) -> None:
    """A harness writes 0 for a model whose price it does not know, which would be the cheapest."""
    unpriced = []
    for run in runs:
        rows = [row for rows in run.scores.values() for row in rows if row.cost is not None]
        if rows and not any(row.cost for row in rows):
            unpriced.append(run)
            for row in rows:
                row.cost = None
    if unpriced:
        warn(f"a run whose every cost is 0 has no known cost, such as {unpriced[0].source}")


def _define_metrics(runs: list[Run]) -> dict[str, Metric]:
    """Where one name has two meanings, the later takes its benchmark's name as well."""
    metrics: dict[str, Metric] = {}
    for same in grouped(runs, lambda run: run.benchmark):
        # A harness writes "higher" by default, and "lower" only on purpose.
        lower = {name for run in same for name in run.scores if _is_lower(run.metric(name))}
        for run in same:
            scores = {}
            for name, rows in run.scores.items():
                own = run.metric(name)
                if name in lower and not _is_lower(own):
                    own = dataclasses.replace(own, higher_is_better=False, direction_assumed=False)
                label = name
                while (both := merged(metrics.get(label, own), own)) is None:
                    label += f",{run.benchmark}"
                if label != name:
                    warn(f"{run.benchmark}: {name!r} means something else here, so it is {label!r}")
                metrics[label], scores[label] = both, rows
            run.scores = scores
    return metrics


def _is_lower(metric: Metric) -> bool:
    return not (metric.higher_is_better or metric.direction_assumed)


def _table(runs: list[Run]) -> pa.Table:
    parts = [(run, name, rows) for run in runs for name, rows in run.scores.items()]
    owner = np.repeat(np.arange(len(parts)), [len(rows) for _, _, rows in parts])
    shared: dict[str, list[Any]] = {
        "model": [run.model for run, _, _ in parts],
        "benchmark": [run.benchmark for run, _, _ in parts],
        "metric": [name for _, name, _ in parts],
        "variant": [run.variant for run, _, _ in parts],
        PART_OF: [run.part_of and run.part_of.benchmark for run, _, _ in parts],
    }
    columns = {name: to_column(cells).take(owner) for name, cells in shared.items()}
    rows = [row for _, _, rows in parts for row in rows]
    for field in dataclasses.fields(Score):
        cells: list[Any] = list(map(attrgetter(field.name), rows))
        if field.name == "run":
            cells = [_run(run.label, row.run) for run, _, rows in parts for row in rows]
        is_counts = field.name == COUNTS
        columns[field.name] = pa.array(cells, _COUNTS_TYPE) if is_counts else to_column(cells)
    used = [name for name, one in columns.items() if one.null_count < len(rows) or name == "score"]
    return pa.table(columns).select(used)


def _run(label: str | None, attempt: object) -> str | None:
    if attempt is None:
        return label
    return str(attempt) if label is None else f"{label}/{attempt}"
