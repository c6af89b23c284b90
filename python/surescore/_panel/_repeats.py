"""A model's repeats: the variation between its runs, and the variants that models share."""

import numpy as np
import pyarrow as pa
from scipy import special

from surescore._base.arrays import Floats, Indices, divide
from surescore._base.notes import Notes, listed
from surescore._panel._rows import encode, has_values, sum_by

_FALSE_ALARMS = 0.001


def run_scores(
    model: Indices, run: Indices, totals: Floats, weights: Floats
) -> tuple[Floats, Indices]:
    """The score of each run of each model, and the model that it belongs to."""
    group, owner = _group_runs(model, run)
    return divide(sum_by(group, totals), sum_by(group, weights)), owner


def seed_variances(
    model: Indices, run: Indices, totals: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """For each model, the variance of the mean of its runs' scores, and its degrees of freedom."""
    scores, owner = run_scores(model, run, totals, weights)
    n_runs = sum_by(owner, np.ones(len(owner)))
    deviations = scores - (sum_by(owner, scores) / n_runs)[owner]
    return divide(sum_by(owner, deviations**2), n_runs * (n_runs - 1)), n_runs - 1


def runs_differ(
    model: Indices, run: Indices, cell: Indices, totals: Floats, weights: Floats
) -> list[int]:
    """Find the models whose runs are too far apart to be repeated attempts at the same items."""
    group, owner = _group_runs(model, run)
    residuals = totals - weights * divide(sum_by(cell, totals), sum_by(cell, weights))[cell]
    n_runs = sum_by(owner, np.ones(len(owner)))
    # A chi-square statistic: each run's total residual against what independent rows would give.
    between = sum_by(owner, sum_by(group, residuals) ** 2)
    statistic = (n_runs - 1) * divide(between, sum_by(model, residuals**2))
    p_values = special.chdtrc(np.maximum(n_runs - 1, 1), statistic)
    return [int(index) for index in np.flatnonzero(p_values < _FALSE_ALARMS / len(n_runs))]


def _group_runs(model: Indices, run: Indices) -> tuple[Indices, Indices]:
    """Number the (model, run) pairs. Returns each row's number, and each number's model."""
    stride = run.max() + 2
    keys, group = np.unique(model * stride + run + 1, return_inverse=True)
    return group, keys // stride


def on_common_variants(rows: pa.Table, notes: Notes) -> pa.Table:
    """Keep the variants that every model was run under, if there are any."""
    if not has_values(rows, "variant"):
        return rows
    (model, models), (variant, names) = encode(rows, "model"), encode(rows, "variant")
    variant, names = variant + 1, ["(none)", *names]
    counts = np.bincount(np.unique(variant * len(models) + model) // len(models))
    is_common = counts == len(models)
    if not (partial := [names[i] for i in np.flatnonzero(~is_common & (counts > 0))]):
        return rows
    if not is_common.any():
        notes.add(
            "no variant was run with every model, so their means include the variants' effects"
        )
        return rows
    notes.add(f"left out the variants that only some models were run under: {listed(partial)}")
    return rows.filter(is_common[variant])
