"""What benchmarks have in common, from ``[benchmarks, models]`` in which higher is better."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.errors import InputError
from surescore._base.notes import Notes, counted
from surescore._inference import Arrays, Failure, Options, kernels, run_cells
from surescore.resampling import Workers
from surescore.results import Estimate
from surescore.sweeps._factors import check_size, fit_factors, is_too_large
from surescore.sweeps._models import model_weights, summarised
from surescore.sweeps._predictive_subset import most_predictive
from surescore.sweeps._result import Agreement, Component, Subset
from surescore.sweeps._subsets import LEAST_MODELS, as_subset, choose_benchmarks, find_subset
from surescore.sweeps._table import Link, is_linked

_LEAST_MODELS = 4
_MOST_COMPONENTS = 10
_MOSTLY_WHOLE = 0.8  # With this share of whole rows, the others are left out rather than filled.
_MOST_PREDICTIVE = 5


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
    ceilings: Sequence[float | None],
    size: int | None,
    target: float,
    options: Options,
    notes: Notes,
) -> tuple[tuple[Component, ...], Subset | None]:
    """Return the principal components, and a subset of the benchmarks.

    Without a `size`, a full table's subset is the smallest that keeps the ranking. It is of the
    benchmarks that are `kept`, so that it agrees with the advice.
    """
    table, found = table.T, {}
    is_whole = ~np.isnan(table).any(axis=1)
    is_sparse = is_whole.mean() < _MOSTLY_WHOLE and len(table) >= LEAST_MODELS
    is_sparse = is_sparse and is_linked(~np.isnan(table)).all()
    if size is not None and (size >= len(names) or len(table) < LEAST_MODELS):
        raise InputError(
            f"n_benchmarks must be below the number of benchmarks, {len(names)}, and needs "
            f"{LEAST_MODELS} models; there are {len(table)}"
        )
    if size is not None:
        check_size(table)
    if uses_factors := size is not None or (is_sparse and not is_too_large(table)):
        link = Link.of(table, ceilings)
        fit = fit_factors(link.forward(table), options.seed)
        if count := size or min(_MOST_PREDICTIVE, len(names) // 2, sum(kept)):
            found = most_predictive(table, link, fit, count, size is not None or kept, options)
    if uses_factors and is_sparse:
        notes.add(
            f"{np.isnan(table).mean():.0%} of the scores are missing, so the principal components "
            "rest on predicted ones too"
        )
        tables = np.array([np.where(np.isnan(table), link.back(x), table) for x in fit.imputations])
    else:
        tables = table[None, is_whole]
        if is_whole.sum() < min(_LEAST_MODELS, len(table)):
            notes.add(
                f"no principal components or subset of benchmarks: they need {_LEAST_MODELS} "
                f"models with every benchmark, or {LEAST_MODELS} in all, and found {is_whole.sum()}"
            )
        elif not is_whole.all():
            notes.add(
                "principal components and the subset of benchmarks use only the "
                f"{counted(int(is_whole.sum()), 'model')} of {len(table):,} with every benchmark"
            )
    scores = tables.reshape(-1, len(names))
    if len(scores) < _LEAST_MODELS or not np.ptp(scores, axis=0).any():
        return (), as_subset(found, names)
    scores = scores - scores.mean(axis=0)
    if not all(ceilings):
        notes.add("the benchmarks' scales differ, so each was standardised to combine them")
        scores /= np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), 1)
    if any(kept) and not uses_factors:
        choose = partial(choose_benchmarks, np.array(kept))
        with np.errstate(invalid="ignore"):
            found = find_subset(scores, choose, None, target, options, sum(kept))
    return _components(scores, len(tables), names, options), as_subset(found, names)


def _components(
    scores: Floats, n_tables: int, names: Sequence[str], options: Options
) -> tuple[Component, ...]:
    """`scores` stacks imputations of one table. Each resample takes one, and the estimate all."""
    n_models = len(scores) // n_tables
    count = min(_MOST_COMPONENTS, len(names), n_models - 1)
    left, sizes, axes = np.linalg.svd(scores, full_matrices=False)
    rotated = left * sizes  # No wider than there are models.
    signs = np.where(axes.sum(axis=1) >= 0, 1, -1)
    rotated, axes = rotated * signs, axes * signs[:, None]
    shares, loadings = [], []
    tables = rotated.reshape(n_tables, n_models, -1)
    for number, weights in enumerate(model_weights(n_models, options).T):
        one = tables[number % n_tables]
        drawn = (one - weights @ one / n_models) * np.sqrt(weights)[:, None] if number else rotated
        variances, turns = np.linalg.eigh(drawn.T @ drawn)
        variances, turns = variances[::-1].clip(0).cumsum(), turns[:, ::-1][:, :count].T
        shares.append(variances[:count] / (variances[-1] or np.nan))
        # A component's sign is arbitrary, so each is turned towards the observed one.
        loadings.append(np.where(turns.diagonal()[:, None] < 0, -turns, turns) @ axes)
    found = []
    for values, drawn_axes in zip(np.transpose(shares), np.swapaxes(loadings, 0, 1), strict=True):
        if cumulative := summarised(values, n_models, options):
            ends = options.intervals(drawn_axes[0], drawn_axes[1:]).tolist()
            named = {name: Estimate(*one) for name, one in zip(names, ends, strict=True)}
            found.append(Component(cumulative=cumulative, loadings=named))
    return tuple(found)
