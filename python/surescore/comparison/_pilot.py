"""The variances that a pilot's scores show."""

from dataclasses import dataclass

import numpy as np

from surescore._base.arrays import divide
from surescore._base.errors import InputError
from surescore._base.notes import listed
from surescore._inference import ratio_of
from surescore._panel import Benchmark, pivot, sum_by
from surescore._small_samples import Spread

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


def measure_noise(benchmark: Benchmark, baseline: str | None, correlation: float) -> Noise:
    _, name, metric, notes = benchmark
    if (panel := pivot(benchmark, paired=True)) is None or not panel.items:
        raise InputError("a pilot needs per-item scores")
    models = panel.models
    if baseline is not None and baseline not in models:
        raise InputError(f"the baseline {baseline!r} is not among the models: {listed(models)}")
    ratio = ratio_of(panel)
    spread, n_items = Spread.of(ratio), panel.totals.shape[1]
    if spread.n_units.min() < _FEW_UNITS:
        notes.add(f"with under {_FEW_UNITS} independent items, the pilot's variances are rough")
    if metric.transform == "exp":
        notes.add("differences are in the logarithm of the metric, so 0.01 is about 1%")

    within, n_runs = np.zeros(len(models)), np.ones(len(models))
    if panel.has_runs and np.array_equal(panel.weights, panel.present):
        cell, scores = panel.row_cell, panel.rows["score"].to_numpy()
        squares = sum_by(panel.row_model, (scores - panel.totals.ravel()[cell]) ** 2)
        own_items = panel.present.sum(axis=1)
        within = divide(squares, np.bincount(panel.row_model) - own_items)
        n_runs = own_items / sum_by(panel.row_model, 1 / np.bincount(cell)[cell] ** 2)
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
    return Noise(float(items), float(runs), basis, n_items, usual_runs, notes.subject, name)
