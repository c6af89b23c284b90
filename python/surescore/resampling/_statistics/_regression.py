"""Least squares, resampled by pairs or by the wild cluster bootstrap."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from surescore._base.arrays import Floats, Integers, Values, divide, to_numpy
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
        x, y = samples
        x_shape, y_shape = tuple(np.shape(x)), tuple(np.shape(y))
        across = 1 if axis in (0, -2) else 0
        if len(x_shape) == len(y_shape) == 1:
            return samples
        if len(x_shape) in (1, 2) and len(y_shape) == 2 and y_shape[across] == 1:
            return samples if len(x_shape) == 2 else [np.expand_dims(to_numpy(x), across), y]
        if len(x_shape) == 2 and len(y_shape) == 1:
            return [x, np.expand_dims(to_numpy(y), across)]
        raise InputError(
            "Regression takes x as [items, columns] and y as [items], "
            f"but got shapes {x_shape} and {y_shape}"
        )

    def bind(self, samples: Sequence[Values], designs: Sequence[Design]) -> Estimator:
        kind = _Wild if designs[0].scheme == "wild" else _Pairs
        return kind(self._fit(samples), designs[0])

    def series(self, samples: Sequence[Values], paired: bool) -> Sequence[Values]:
        fit = self._fit(samples)
        return [fit.basis @ fit.back.T * fit.residuals[:, None]]

    def evaluate(self, *samples: Values, axis: int = -1) -> Floats:
        x, y = samples
        values = np.full(x.shape[:-1], np.nan)
        for index in np.ndindex(x.shape[1:-1]):
            with contextlib.suppress(UndefinedError):
                values[:, *index] = self._fit([x[:, *index].T, y[:, *index].T]).coefficients
        return values

    def _fit(self, samples: Sequence[Values]) -> "_Fit":
        x, y = self.floats([samples[0], samples[1][:, 0]])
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
        back, fitted = np.linalg.inv(triangle), y @ basis
        return _Fit(basis, back, back @ fitted, y - basis @ fitted)


class _Fit(NamedTuple):
    """Work is done in an orthonormal basis of x, where the normal equations lose no digits."""

    basis: Floats
    back: Floats  # From coordinates in that basis to coefficients.
    coefficients: Floats
    residuals: Floats


class _Refitted(Estimator):
    def __init__(self, fit: _Fit, design: Design) -> None:
        self.designs, self._design, self._fit = [design], design, fit
        self.offset, self.estimate = fit.coefficients, np.zeros_like(fit.coefficients)
        self._scores = fit.basis * fit.residuals[:, None]

    def item_weights(self, sample: int) -> Floats:
        """Partial leverage (MacKinnon, Nielsen and Webb, 2023)."""
        return np.asarray((self._fit.basis @ self._directions.T) ** 2)

    def jackknife(self, sample: int) -> Iterator[Deletions]:
        """Without a unit, the fit moves by ``-(1 - B'B)^-1 B'e``, for its rows B of the basis."""
        design, (basis, back, *_) = self._design, self._fit
        leverage = design.by_unit(np.vecdot(basis, basis))
        moves = -design.by_unit(self._scores)
        is_heavy = leverage > (_LIGHT if design.clustered else 1 - _SINGULAR)
        if not design.clustered:
            moves /= np.where(is_heavy, 1, 1 - leverage)[:, None]
        elif not is_heavy.all():
            order, starts = self._members
            term, rows, sizes = moves * ~is_heavy[:, None], basis[order], np.diff(starts)
            rate = max(leverage[~is_heavy].max(), 1e-11)
            for _ in range(math.ceil(math.log(1e-11, rate)) - 1):
                fitted = np.einsum("ik,ik->i", rows, term.repeat(sizes, axis=0))
                term = np.add.reduceat(rows * fitted[:, None], starts[:-1])
                moves += term
        changes = moves @ back.T
        for unit in np.flatnonzero(is_heavy).tolist():
            axes, sizes, odds = self._axes_of(unit)
            changes[unit] += back @ (axes @ moves[unit] * odds @ axes)
            # A coefficient that only this unit determines, such as its fixed effect, is lost.
            reach = np.abs(self._directions @ axes[sizes >= 1 - _SINGULAR].T).sum(axis=1)
            changes[unit, reach > 1e-7] = np.nan
        return deletions_in_order(design, changes.__getitem__)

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
            directions = self._directions[start : start + step]
            pulls = np.stack([directions @ axes.T * odds @ axes for axes, _, odds in parts], 1)
            covariance = pulls @ pulls.mT
            covariance[:, own, own] = np.vecdot(pulls, directions[:, None])
            found.append([covariance[:, own, own].sum(axis=1), (covariance**2).sum(axis=(1, 2))])
        total, squares = np.hstack(found)
        df = divide((total + light.sum(axis=1)) ** 2, squares + np.vecdot(light, light))
        return np.asarray(np.minimum(df, shares.shape[1] - 1))

    @cached_property
    def _directions(self) -> Floats:
        """For each coefficient, the unit vector of the basis along which it is measured."""
        back = self._fit.back / np.abs(self._fit.back).max(axis=1, keepdims=True)
        return np.asarray(back / np.linalg.norm(back, axis=1, keepdims=True))

    @cached_property
    def _members(self) -> tuple[Integers, Integers]:
        units = self._design.unit_of_item
        units = np.arange(self._design.n_items) if units is None else units
        return np.argsort(units, kind="stable"), offsets(units)

    def _axes_of(self, unit: int) -> tuple[Floats, Floats, Floats]:
        """Return the axes of a unit's rows, its leverage on each, and the odds of that."""
        order, starts = self._members
        rows = self._fit.basis[order[starts[unit] : starts[unit + 1]]]
        _, roots, axes = np.linalg.svd(rows, full_matrices=False)
        sizes = roots**2
        return axes, sizes, sizes / np.where(sizes >= 1 - _SINGULAR, np.inf, 1 - sizes)

    def _coefficients(self, coordinates: Floats) -> Floats:
        # Not by BLAS, whose rounding depends on how many rows it is given.
        return np.asarray(np.einsum("bk,jk->bj", coordinates, self._fit.back))


class _Pairs(_Refitted):
    def __init__(self, fit: _Fit, design: Design) -> None:
        super().__init__(fit, design)
        self._rows, self._columns = np.tril_indices(len(fit.back))
        self._width = len(self._rows) + len(fit.back)
        self._is_tabled = design.n_items * self._width <= _MOST_PRODUCTS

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
        return np.concatenate([*products, self._scores], axis=1)

    def _refit(self, batches: Iterable[Values]) -> Floats:
        def sums(weights: Values) -> Floats:
            drawn = np.flatnonzero(weights)
            rooted = self._fit.basis[drawn] * np.sqrt(weights[drawn, None], dtype=float)
            return np.append((rooted.T @ rooted)[self._rows, self._columns], weights @ self._scores)

        return np.concatenate([self._solve(sums(row)[None]) for rows in batches for row in rows])

    def _solve(self, sums: Floats) -> Floats:
        return self._coefficients(core.solve_normal_equations(sums, len(self.estimate)))


class _Wild(_Refitted):
    """Each unit's residuals change sign at random (Cameron, Gelbach and Miller, 2008)."""

    def resample(self, draws: Draws) -> Floats:
        return self._coefficients(_with_random_signs(self._design.by_unit(self._scores), draws))

    def resample_with_errors(self, draws: Draws) -> tuple[Floats, Floats, Floats]:
        """Each unit's score in a refit is linear in the signs, which spares the residuals."""
        basis, by_unit = self._fit.basis, self._design.by_unit
        size = np.abs(self._scores).max() or 1.0  # These units keep squares in range.
        scores = by_unit(self._scores / size)
        moves = _with_random_signs(scores, draws)
        errors, error = np.empty_like(moves), np.empty_like(self.estimate)
        for column, back in enumerate(self._fit.back):
            scale = np.abs(back).max()
            own = scores @ (back / scale)
            slopes = by_unit(basis * (basis @ (back / scale))[:, None])
            if len(scores) <= len(back):
                refitted = _with_random_signs(np.diag(own) - scores @ slopes.T, draws)
                variance = np.vecdot(refitted, refitted)
            else:  # Their sum of squares is a quadratic in the move, which is shorter.
                pull = scores @ (slopes.T @ slopes) - 2 * own[:, None] * slopes
                variance = own @ own + (_with_random_signs(pull, draws) * moves).sum(axis=1)
            errors[:, column] = np.sqrt(np.maximum(variance, 0)) * scale * size
            error[column] = np.sqrt(own @ own) * scale * size
        return self._coefficients(moves * size), errors, error


def _with_random_signs(values: Floats, draws: Draws) -> Floats:
    return np.asarray(values.sum(axis=0) - 2 * core.subset_sums(values, None, draws))
