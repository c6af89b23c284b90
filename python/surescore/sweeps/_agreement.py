"""How far benchmarks agree, from ``[benchmarks, models]`` in which higher is better."""

from collections.abc import Sequence

import numpy as np

from surescore._base.arrays import Floats
from surescore._inference import Arrays, Failure, StudyOptions, kernels, run_cells
from surescore.resampling import Workers
from surescore.results import Estimate
from surescore.sweeps._models import model_weights
from surescore.sweeps._result import Agreement

_LEAST_MODELS = 4


def agreements(
    table: Floats,
    names: Sequence[str],
    options: StudyOptions,
    workers: Workers | None,
    failures: dict[str, str],
) -> tuple[Agreement, ...]:
    cells = [(index,) for index in range(len(names) - 1)]
    pairs = []
    for a, found in enumerate(run_cells(workers, _agree, cells, table, options)):
        if isinstance(found, Failure):
            failures[f"agreement with {names[a]}"] = found.reason
            continue
        for b, count, values in zip(names[a + 1 :], found["counts"], found["values"], strict=True):
            if count >= _LEAST_MODELS and np.isfinite(values).all():
                tau, rho, r = (Estimate(*one) for one in values.tolist())
                pairs.append(
                    Agreement(
                        a=names[a], b=b, n_models=int(count), kendall=tau, spearman=rho, pearson=r
                    )
                )
    return tuple(pairs)


def _agree(table: Floats, options: StudyOptions, index: int) -> Arrays:
    """One benchmark against each later one: ``[others, correlations, estimate and ends]``."""
    weights, own, others = model_weights(table.shape[1], options), table[index], table[index + 1 :]
    values = np.vstack([kernels.correlations(own, other, weights) for other in others])
    ends = options.intervals(values[:, 0], values[:, 1:].T)
    counts, ends = np.isfinite(own + others).sum(axis=1), ends.reshape(-1, 3, 3)
    low, high = _by_fisher(ends[..., 0], np.maximum(counts, _LEAST_MODELS)[:, None], options)
    ends[..., 1], ends[..., 2] = np.fmin(ends[..., 1], low), np.fmax(ends[..., 2], high)
    return {"values": ends, "counts": counts}


def _by_fisher(values: Floats, n: Floats, options: StudyOptions) -> Floats:
    """Resamples of a few models vary too little, so these intervals are the least there are.

    The variances are Bonett and Wright's (2000). A perfect order is taken as one swap short.
    """
    one = np.ones(len(values))
    nearest = 1 - np.hstack([4 / (n * n - n), 12 / (n**3 - n), 1e-15 * one[:, None]])
    inside = values.clip(-nearest, nearest)
    sizes = np.column_stack([0.437 * one, 1 + inside[:, 1] ** 2 / 2, one])
    margin = options.z * np.sqrt(sizes / np.maximum(n - [4, 3, 3], 0.5))
    return np.asarray(np.tanh(np.arctanh(inside) + np.array([-margin, margin])))
