"""Least squares, resampled by pairs or by the wild cluster bootstrap."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from surescore._base.arrays import Floats, Integers, Values, divide, is_tensor, to_numpy
from surescore._base.caching import cached_property
from surescore._base.errors import InputError
from surescore._base.native import core
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._estimator import Deletions, Estimator, deletions_in_order
from surescore.resampling._labels import offsets
from surescore.resampling._statistics._base import Compiled, UndefinedError
from surescore.resampling._sums import BootstrapSums

_MOST_COLUMNS = 2000
# Up to this size, every item's products are tabled. Beyond it, each resample multiplies anew.
_MOST_PRODUCTS = 1 << 24
_LIGHT = 0.05  # A cluster with less leverage is left out by a series, which converges that fast.
_SINGULAR = 1e-10
_MOST_HEAVY = 32


class LeastSquares(Compiled):
    name, arguments, swappable, by_column = "Regression", ("x", "y"), False, False

    def arrange(self, samples: list[Any], axis: int) -> list[Any]:
        """The columns of x and the outcomes each get an axis of their own."""
        x, y = (one if is_tensor(one) else to_numpy(one) for one in samples)
        if x.ndim not in (1, 2) or y.ndim not in (1, 2):
            raise InputError(
                "Regression takes x as [items, columns] and y as [items] or [items, outcomes], "
                f"but got shapes {tuple(x.shape)} and {tuple(y.shape)}"
            )
        if x.ndim == y.ndim == 1:
            return [x, y]
        is_across = axis not in (0, -2)
        if x.ndim == 1 or y.ndim == 1 or y.shape[not is_across] == 1:
            widened = np.s_[None] if is_across else np.s_[:, None]
            return [one if one.ndim == 2 else one[widened] for one in (x, y)]
        x, y = (x.T, y.T) if is_across else (x, y)
        tables = [x[:, :, None], y[:, None]]
        for place in range({0: 0, -1: 2}.get(axis, 1)):  # The items move to `axis`.
            tables = [one.swapaxes(place, place + 1) for one in tables]
        return tables

    def bind(self, samples: Sequence[Values], designs: Sequence[Design]) -> Estimator:
        kind = _Wild if designs[0].scheme == "wild" else _Pairs
        return kind(self.fit(samples), designs[0])

    def series(self, samples: Sequence[Values], paired: bool) -> Sequence[Values]:
        fit = self.fit(samples)
        return [_flat(fit.scores() @ fit.back.T)]

    def evaluate(self, *samples: Values, axis: int = -1) -> Floats:
        x, y = samples
        values = np.full((len(x) * len(y), *x.shape[1:-1]), np.nan)
        for index in np.ndindex(x.shape[1:-1]):
            with contextlib.suppress(UndefinedError):
                values[:, *index] = _flat(self.fit([x[:, *index].T, y[:, *index].T]).coefficients)
        return values

    def fit(self, samples: Sequence[Values]) -> "LinearFit":
        x, y = self.floats(samples)
        if not x.shape[1] <= min(len(x) - 1, _MOST_COLUMNS):
            raise UndefinedError(
                f"Regression needs more items than columns, and at most {_MOST_COLUMNS:,} columns, "
                f"but x has {len(x):,} items and {x.shape[1]:,} columns"
            )
        basis, triangle = np.linalg.qr(x)
        dependent = np.abs(triangle.diagonal()) <= 1e-11 * np.abs(triangle).max(axis=0)
        if dependent.any():
            raise UndefinedError(
                f"Regression: column {dependent.argmax()} of x is zero, or is a combination of "
                "those before it, so its coefficient has no one value"
            )
        back, fitted = np.linalg.inv(triangle), basis.T @ y
        return LinearFit(basis, back, (back @ fitted).T, y - basis @ fitted)


class LinearFit(NamedTuple):
    """Work is done in an orthonormal basis of x, where the normal equations lose no digits."""

    basis: Floats
    back: Floats  # From coordinates in that basis to coefficients.
    coefficients: Floats  # [outcomes, columns]
    residuals: Floats  # [items, outcomes]

    def scores(self) -> Floats:
        """Return ``[items, outcomes, columns]``."""
        return self.basis[:, None] * self.residuals[..., None]

    def directions(self) -> tuple[Floats, Floats]:
        """Return the unit vector along which each coefficient is measured, and its scale."""
        largest = np.abs(self.back).max(axis=1, keepdims=True)
        lengths = np.linalg.norm(self.back / largest, axis=1, keepdims=True)
        return self.back / largest / lengths, (largest * lengths)[:, 0]


def _flat(values: Floats) -> Floats:
    """From ``[..., outcomes, columns]`` to the outputs, which run through the outcomes first."""
    return values.mT.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])


class Leverage:
    """How the units of a design pull on a fit, whatever its outcomes."""

    def __init__(self, fit: LinearFit, design: Design) -> None:
        self._basis, self._design, self.directions = fit.basis, design, fit.directions()[0]
        self._sizes = design.by_unit(np.vecdot(fit.basis, fit.basis))
        self._is_heavy = self._sizes > (_LIGHT if design.clustered else 1 - _SINGULAR)
        self._axes: dict[int, tuple[Floats, Floats, Floats]] = {}

    def without_each(self, vectors: Floats) -> Floats:
        """Multiply ``[units, any, columns]`` by ``(1 - B'B)^-1``, for each unit's rows B."""
        found, is_light = vectors.copy(), ~self._is_heavy
        if is_light.any():
            order, starts = self._members
            term, rows = vectors * is_light[:, None, None], self._basis[order, None]
            if not self._design.clustered:
                found += (
                    rows
                    * np.vecdot(rows, term)[..., None]
                    / (1 - self._sizes * is_light)[:, None, None]
                )
            rate = max(self._sizes[is_light].max(), 1e-11)
            for _ in range(math.ceil(math.log(1e-11, rate)) - 1 if self._design.clustered else 0):
                fitted = np.einsum("ijk,ijk->ij", rows, term.repeat(np.diff(starts), axis=0))
                term = np.add.reduceat(rows * fitted[..., None], starts[:-1])
                found += term
        for unit in np.flatnonzero(self._is_heavy).tolist():
            axes, _, odds = self._axes_of(unit)
            found[unit] += vectors[unit] @ axes.T * odds @ axes
        return found

    @cached_property
    def is_lost(self) -> Values:
        """``[units, columns]``: whether a coefficient needs the unit, as its fixed effect does."""
        found = np.zeros((len(self._sizes), len(self.directions)), bool)
        for unit in np.flatnonzero(self._is_heavy).tolist():
            axes, sizes, _ = self._axes_of(unit)
            found[unit] = np.abs(self.directions @ axes[sizes >= 1 - _SINGULAR].T).sum(1) > 1e-7
        return found

    def item_weights(self) -> Floats:
        """Partial leverage (MacKinnon, Nielsen and Webb, 2023)."""
        return np.asarray((self._basis @ self.directions.T) ** 2)

    def degrees_of_freedom(self, shares: Floats) -> Floats:
        """Bell and McCaffrey's (2002), for each coefficient.

        Units pull on each other's residuals through the fit. That matters only among the heaviest.
        """
        order = np.argsort(-shares.max(axis=0), kind="stable")
        count = int(np.clip(np.count_nonzero(shares.max(axis=0) > 0.01), 1, _MOST_HEAVY))
        heavy, light = order[:count], shares[:, order[count:]]
        parts, found = [self._axes_of(unit) for unit in heavy], []
        step, own = batch_size(len(heavy) * len(shares)), np.arange(len(heavy))
        for start in range(0, len(shares), step):
            directions = self.directions[start : start + step]
            pulls = np.stack([directions @ axes.T * odds @ axes for axes, _, odds in parts], 1)
            covariance = pulls @ pulls.mT
            covariance[:, own, own] = np.vecdot(pulls, directions[:, None])
            found.append([covariance[:, own, own].sum(axis=1), (covariance**2).sum(axis=(1, 2))])
        total, squares = np.hstack(found)
        df = divide((total + light.sum(axis=1)) ** 2, squares + np.vecdot(light, light))
        return np.asarray(np.minimum(df, shares.shape[1] - 1))

    @cached_property
    def _members(self) -> tuple[Integers, Integers]:
        units = self._design.unit_of_item
        units = np.arange(self._design.n_items) if units is None else units
        return np.argsort(units, kind="stable"), offsets(units)

    def _axes_of(self, unit: int) -> tuple[Floats, Floats, Floats]:
        """Return the axes of a unit's rows, its leverage on each, and the odds of that."""
        if unit not in self._axes:
            order, starts = self._members
            rows = self._basis[order[starts[unit] : starts[unit + 1]]]
            _, roots, axes = np.linalg.svd(rows, full_matrices=False)
            sizes = roots**2
            odds = sizes / np.where(sizes >= 1 - _SINGULAR, np.inf, 1 - sizes)
            self._axes[unit] = axes, sizes, odds
        return self._axes[unit]


def refit_with_signs(
    scores: Floats, weights: Floats, slopes: Floats, flip: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """Return how the fit moves for each pattern of signs, and the variance that each refit shows.

    `flip` sums ``[units, any]`` under each pattern. The variance adds up the square of each unit's
    `weights` times its score in the refit. That is linear in the signs, with the unit's `slopes`
    on the move, which spares the residuals. `scores` are ``[units, outcomes, columns]``.
    """

    def flipped(values: Floats) -> Floats:
        return flip(values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    own, moves = np.vecdot(scores, weights[:, None]), flipped(scores)
    if len(scores) <= scores.shape[2]:
        refitted = flipped(own[..., None] * np.eye(len(own))[:, None] - scores @ slopes.T)
        return moves, np.einsum("bmg,bmg->bm", refitted, refitted)
    # Their sum of squares is a quadratic in the move, which is shorter.
    pull = scores @ (slopes.T @ slopes) - 2 * own[..., None] * slopes[:, None]
    return moves, (own**2).sum(axis=0) + np.einsum("bmk,bmk->bm", flipped(pull), moves)


def with_random_signs(values: Floats, draws: Draws) -> Floats:
    return np.asarray(values.sum(axis=0) - 2 * core.subset_sums(values, None, draws))


class _Refitted(Estimator):
    def __init__(self, fit: LinearFit, design: Design) -> None:
        self.designs, self._design, self._fit = [design], design, fit
        self.offset, self.estimate = _flat(fit.coefficients), np.zeros(fit.coefficients.size)
        self._scores, self._n_outcomes = fit.scores(), len(fit.coefficients)

    @cached_property
    def _leverage(self) -> Leverage:
        return Leverage(self._fit, self._design)

    def item_weights(self, sample: int) -> Floats:
        return self._leverage.item_weights().repeat(self._n_outcomes, axis=1)

    def jackknife(self, sample: int) -> Iterator[Deletions]:
        """Without a unit, the fit moves by ``-(1 - B'B)^-1 B'e``, for its rows B of the basis."""
        moves = self._leverage.without_each(-self._design.by_unit(self._scores))
        changes = np.where(self._leverage.is_lost[:, None], np.nan, self._coefficients(moves))
        return deletions_in_order(self._design, _flat(changes).__getitem__)

    def degrees_of_freedom(self, shares: Floats) -> Floats:
        step = self._n_outcomes
        return self._leverage.degrees_of_freedom(shares[::step]).repeat(step)

    def _coefficients(self, coordinates: Floats) -> Floats:
        # Not by BLAS, whose rounding depends on how many rows it is given.
        coordinates = coordinates.reshape(-1, *self._fit.coefficients.shape)
        return np.asarray(np.einsum("bmk,jk->bmj", coordinates, self._fit.back))


class _Pairs(_Refitted):
    def __init__(self, fit: LinearFit, design: Design) -> None:
        super().__init__(fit, design)
        self._rows, self._columns = np.tril_indices(len(fit.back))
        self._width = len(self._rows) + len(self.estimate)
        self._is_tabled = design.n_items * len(self._rows) <= _MOST_PRODUCTS
        self._terms = self._scores.reshape(design.n_items, -1)

    def resample(self, draws: Draws) -> Floats:
        design = self._design
        if self._is_tabled:
            sums = BootstrapSums(design, design.by_slot(self._table))
            parts = draws.batches(batch_size(self._width))
            return np.concatenate([self._solve(sums(part)) for part in parts])
        slots = design.slots(np.arange(design.n_items))
        parts = draws.batches(batch_size(design.n_items))
        return self._refit(core.resample_weights(design.compiled, one)[:, slots] for one in parts)

    @cached_property
    def _table(self) -> Floats:
        basis = self._fit.basis
        products = [basis[:, [row]] * basis[:, : row + 1] for row in range(basis.shape[1])]
        return np.concatenate([*products, self._terms], axis=1)

    def _refit(self, batches: Iterable[Values]) -> Floats:
        def sums(weights: Values) -> Floats:
            drawn = np.flatnonzero(weights)
            rooted = self._fit.basis[drawn] * np.sqrt(weights[drawn, None], dtype=float)
            return np.append((rooted.T @ rooted)[self._rows, self._columns], weights @ self._terms)

        return np.concatenate([self._solve(sums(row)[None]) for rows in batches for row in rows])

    def _solve(self, sums: Floats) -> Floats:
        return _flat(self._coefficients(core.solve_normal_equations(sums, len(self._fit.back))))


class _Wild(_Refitted):
    """Each unit's residuals change sign at random (Cameron, Gelbach and Miller, 2008)."""

    def resample(self, draws: Draws) -> Floats:
        scores = self._design.by_unit(self._scores)
        return _flat(self._coefficients(with_random_signs(scores.reshape(len(scores), -1), draws)))

    def resample_with_errors(self, draws: Draws) -> tuple[Floats, Floats, Floats]:
        basis, by_unit = self._fit.basis, self._design.by_unit
        size = np.abs(self._scores).max(axis=(0, 2))  # These units keep squares in range.
        scores, errors, error = by_unit(divide(self._scores, size[:, None])), [], []
        for direction, scale in zip(*self._fit.directions(), strict=True):
            slopes = by_unit(basis * (basis @ direction)[:, None])
            flip = partial(with_random_signs, draws=draws)
            moves, variance = refit_with_signs(scores, direction[None], slopes, flip)
            errors.append(np.sqrt(np.maximum(variance, 0)) * scale * size)
            error.append(np.linalg.norm(scores @ direction, axis=0) * scale * size)
        return _flat(self._coefficients(moves * size[:, None])), np.hstack(errors), np.hstack(error)
