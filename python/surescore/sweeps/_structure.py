"""The structure of a table of benchmarks: its principal components, and a subset of it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.errors import InputError
from surescore._base.notes import Notes, counted
from surescore._inference import StudyOptions
from surescore.results import Estimate
from surescore.sweeps._factors import check_size, fit_factors, is_too_large
from surescore.sweeps._models import model_weights, summarised
from surescore.sweeps._predictive_subset import most_predictive
from surescore.sweeps._result import Component, Subset
from surescore.sweeps._subsets import LEAST_MODELS, as_subset, choose_benchmarks, find_subset
from surescore.sweeps._table import Link, is_linked

_LEAST_MODELS = 4
_MOST_COMPONENTS = 10
_MOSTLY_WHOLE = 0.8  # With this share of whole rows, the others are left out rather than filled.
_MOST_PREDICTIVE = 5


class Structure:
    """`table` is ``[models, benchmarks]``, and higher is better. Many gaps are filled in.

    `size` is the number of benchmarks that the caller wants in the subset, if any.
    """

    def __init__(
        self,
        table: Floats,
        names: Sequence[str],
        ceilings: Sequence[float | None],
        size: int | None,
        options: StudyOptions,
        notes: Notes,
    ) -> None:
        self._table, self._names, self._size, self._options = table, names, size, options
        if size is not None:
            if size >= len(names) or len(table) < LEAST_MODELS:
                raise InputError(
                    f"n_benchmarks must be below the number of benchmarks, {len(names)}, and needs "
                    f"{LEAST_MODELS} models; there are {len(table)}"
                )
            check_size(table)
        is_known = ~np.isnan(table)
        is_sparse = is_known.all(axis=1).mean() < _MOSTLY_WHOLE and len(table) >= LEAST_MODELS
        is_sparse = is_sparse and is_linked(is_known).all() and not is_too_large(table)
        self._factors = None
        if size is not None or is_sparse:
            link = Link.of(table, ceilings)
            fit = fit_factors(link.forward(table), options.seed)
            self._factors = link, fit
        if is_sparse:
            notes.add(
                f"{1 - is_known.mean():.0%} of the scores are missing, so the principal components "
                "rest on predicted ones too"
            )
            tables = np.array([np.where(is_known, table, link.back(x)) for x in fit.imputations])
        else:
            tables = _whole_rows(table, notes)[None]
        self._n_tables = len(tables)
        self._scores = _centred(tables.reshape(-1, len(names)), ceilings, notes)

    def components(self) -> tuple[Component, ...]:
        if self._scores is None:
            return ()
        return _components(self._scores, self._n_tables, self._names, self._options)

    def subset(self, kept: Sequence[bool], target: float) -> Subset | None:
        """Without a size, a full table's subset is the smallest that keeps the ranking.

        It is then of the benchmarks that are `kept`, so that it agrees with the advice.
        """
        found, size, options = {}, self._size, self._options
        if self._factors is not None:
            if count := size or min(_MOST_PREDICTIVE, len(self._names) // 2, sum(kept)):
                allowed = size is not None or kept
                found = most_predictive(self._table, *self._factors, count, allowed, options)
        elif self._scores is not None and any(kept):
            choose = partial(choose_benchmarks, np.array(kept))
            with np.errstate(invalid="ignore"):
                found = find_subset(self._scores, choose, None, target, options, sum(kept))
        return as_subset(found, self._names)


def _whole_rows(table: Floats, notes: Notes) -> Floats:
    rows = table[~np.isnan(table).any(axis=1)]
    if len(rows) < min(_LEAST_MODELS, len(table)):
        notes.add(
            f"no principal components or subset of benchmarks: they need {_LEAST_MODELS} "
            f"models with every benchmark, or {LEAST_MODELS} in all, and found {len(rows)}"
        )
    elif len(rows) < len(table):
        notes.add(
            "principal components and the subset of benchmarks use only the "
            f"{counted(len(rows), 'model')} of {len(table):,} with every benchmark"
        )
    return np.asarray(rows)


def _centred(scores: Floats, ceilings: Sequence[float | None], notes: Notes) -> Floats | None:
    """Return None if there are too few models, or if they are all alike."""
    if len(scores) < _LEAST_MODELS or not np.ptp(scores, axis=0).any():
        return None
    scores = scores - scores.mean(axis=0)
    if not all(ceilings):
        notes.add("the benchmarks' scales differ, so each was standardised to combine them")
        scores /= np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), 1)
    return np.asarray(scores)


def _components(
    scores: Floats, n_tables: int, names: Sequence[str], options: StudyOptions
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
