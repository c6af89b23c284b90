"""What benchmarks have in common, from ``[benchmarks, models]`` in which higher is better."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.notes import Notes, counted
from surescore._inference import Arrays, Failure, Options, kernels, run_cells
from surescore.resampling import Workers
from surescore.results import Estimate
from surescore.sweeps._models import model_weights, summarised
from surescore.sweeps._result import Agreement, Component, Subset
from surescore.sweeps._subsets import as_subset, choose_benchmarks, find_subset

_LEAST_MODELS = 4
_MOST_COMPONENTS = 10


def agreements(
    table: Floats,
    names: Sequence[str],
    options: Options,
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


def _agree(table: Floats, options: Options, index: int) -> Arrays:
    """One benchmark against each later one: ``[others, correlations, estimate and ends]``."""
    weights, own, others = model_weights(table.shape[1], options), table[index], table[index + 1 :]
    values = np.vstack([kernels.correlations(own, other, weights) for other in others])
    ends = options.intervals(values[:, 0], values[:, 1:].T)
    counts, ends = np.isfinite(own + others).sum(axis=1), ends.reshape(-1, 3, 3)
    low, high = _by_fisher(ends[..., 0], np.maximum(counts, _LEAST_MODELS)[:, None], options)
    ends[..., 1], ends[..., 2] = np.fmin(ends[..., 1], low), np.fmax(ends[..., 2], high)
    return {"values": ends, "counts": counts}


def _by_fisher(values: Floats, n: Floats, options: Options) -> Floats:
    """Resamples of a few models vary too little, so these intervals are the least there are.

    The variances are Bonett and Wright's (2000). A perfect order is taken as one swap short.
    """
    one = np.ones(len(values))
    nearest = 1 - np.hstack([4 / (n * n - n), 12 / (n**3 - n), 1e-15 * one[:, None]])
    inside = values.clip(-nearest, nearest)
    sizes = np.column_stack([0.437 * one, 1 + inside[:, 1] ** 2 / 2, one])
    margin = options.z * np.sqrt(sizes / np.maximum(n - [4, 3, 3], 0.5))
    return np.asarray(np.tanh(np.arctanh(inside) + np.array([-margin, margin])))


def structure(
    table: Floats,
    names: Sequence[str],
    *,
    kept: Sequence[bool],
    are_shares: bool,
    target: float,
    options: Options,
    notes: Notes,
) -> tuple[tuple[Component, ...], Subset | None]:
    """Principal components and the smallest subset, from the models that have every benchmark.

    The subset is of the benchmarks that are `kept`, so that it agrees with the advice.
    """
    scores = table.T[~np.isnan(table).any(axis=0)]
    if len(scores) < min(_LEAST_MODELS, table.shape[1]):
        notes.add(
            f"no principal components or subset of benchmarks: they need {_LEAST_MODELS} models "
            f"with every benchmark, and found {len(scores)}"
        )
    elif len(scores) < table.shape[1]:
        notes.add(
            "principal components and the subset of benchmarks use only the "
            f"{counted(len(scores), 'model')} of {table.shape[1]:,} with every benchmark"
        )
    if len(scores) < _LEAST_MODELS or not np.ptp(scores, axis=0).any():
        return (), None
    scores = scores - scores.mean(axis=0)
    if not are_shares:
        notes.add("the benchmarks' scales differ, so each was standardised to combine them")
        scores /= np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), 1)
    choose, found = partial(choose_benchmarks, np.array(kept)), {}
    if any(kept):
        with np.errstate(invalid="ignore"):
            found = find_subset(scores, choose, None, target, options, sum(kept))
    return _components(scores, names, options), as_subset(found, names)


def _components(scores: Floats, names: Sequence[str], options: Options) -> tuple[Component, ...]:
    count = min(_MOST_COMPONENTS, len(names), len(scores) - 1)
    left, sizes, axes = np.linalg.svd(scores, full_matrices=False)
    rotated = left * sizes  # No wider than there are models.
    signs = np.where(axes.sum(axis=1) >= 0, 1, -1)
    rotated, axes = rotated * signs, axes * signs[:, None]
    shares, loadings = [], []
    for weights in model_weights(len(scores), options).T:
        drawn = (rotated - weights @ rotated / len(scores)) * np.sqrt(weights)[:, None]
        variances, turns = np.linalg.eigh(drawn.T @ drawn)
        variances, turns = variances[::-1].clip(0).cumsum(), turns[:, ::-1][:, :count].T
        shares.append(variances[:count] / (variances[-1] or np.nan))
        # A component's sign is arbitrary, so each is turned towards the observed one.
        loadings.append(np.where(turns.diagonal()[:, None] < 0, -turns, turns) @ axes)
    found = []
    for values, drawn_axes in zip(np.transpose(shares), np.swapaxes(loadings, 0, 1), strict=True):
        if cumulative := summarised(values, len(scores), options):
            ends = options.intervals(drawn_axes[0], drawn_axes[1:]).tolist()
            named = {name: Estimate(*one) for name, one in zip(names, ends, strict=True)}
            found.append(Component(cumulative=cumulative, loadings=named))
    return tuple(found)
