"""The variances that a pilot's scores show."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from surescore._errors import InputError
from surescore.comparison._arrange import arrange
from surescore.comparison._jackknife import Ratio, Spread, divide
from surescore.comparison._notes import Notes, listed
from surescore.comparison._published import has_published
from surescore.comparison._rows import sum_by
from surescore.results import Metric

_FEW_UNITS = 30


@dataclass(frozen=True)
class Noise:
    items: float
    runs: float
    basis: str
    n_items: int | None = None
    n_runs: int = 1
    benchmark: str = ""
    metric: str | None = None


def measure_noise(
    rows: pa.Table,
    name: str,
    metric: Metric,
    baseline: str | None,
    correlation: float,
    notes: Notes,
) -> Noise:
    arranged = None if has_published(rows) else arrange(rows, metric, seeds=False, notes=notes)
    if arranged is None:
        raise InputError("a pilot needs per-item scores")
    panel, models = arranged.panel, arranged.models
    if baseline is not None and baseline not in models:
        raise InputError(f"the baseline {baseline!r} is not among the models: {listed(models)}")
    ratio = Ratio.of_panel(panel)
    spread, n_items = Spread.of(ratio), panel.totals.shape[1]
    if spread.n_units.min() < _FEW_UNITS:
        notes.add(f"with under {_FEW_UNITS} independent items, the pilot's variances are rough")
    if metric.transform == "exp":
        notes.add("differences are in the logarithm of the metric, so 0.01 is about 1%")

    within, n_runs = np.zeros(len(models)), np.ones(len(models))
    if arranged.has_runs and np.array_equal(panel.weights, panel.present):
        cell, scores = arranged.cell, arranged.table["score"].to_numpy()
        squares = sum_by(arranged.model, (scores - panel.totals.ravel()[cell]) ** 2)
        own_items = panel.present.sum(axis=1)
        within = divide(squares, np.bincount(arranged.model) - own_items)
        n_runs = own_items / sum_by(arranged.model, 1 / np.bincount(cell)[cell] ** 2)
    if len(models) == 1:
        items = 2 * max(n_items * spread.variance[0] - within[0] / n_runs[0], 0) * (1 - correlation)
        runs = 2 * within[0]
        basis = f"{models[0]} and a model like it, with a correlation of {correlation:g}"
    else:
        a, b = np.triu_indices(len(models), 1)
        if baseline is not None:
            with_baseline = (a == models.index(baseline)) | (b == models.index(baseline))
            a, b = a[with_baseline], b[with_baseline]
        # Each model's variance is scaled to the whole benchmark, in case it lacks some items.
        influence = ratio.influence * np.sqrt(panel.present.sum(axis=1, keepdims=True))
        products = influence @ influence.T * (1 - 1 / influence.shape[1])
        totals = products[a, a] + products[b, b] - 2 * products[a, b]
        middle = np.argsort(totals, kind="stable")[len(totals) // 2]
        pair = [a[middle], b[middle]]
        items = max(totals[middle] - (within / n_runs)[pair].sum(), 0)
        runs = within[pair].sum()
        basis = f"{models[pair[0]]} and {models[pair[1]]}" + ", the median pair" * (len(a) > 1)
    if items + runs <= 1e-14 * n_items * spread.variance.max():
        raise InputError("the pilot's differences do not vary, so it cannot say what is needed")
    usual_runs = round(float(np.median(n_runs)))
    return Noise(float(items), float(runs), basis, n_items, usual_runs, notes.benchmark, name)
