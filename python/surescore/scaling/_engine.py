"""The fitting engine: a robust multi-start fit, and its bootstrap."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from surescore._base.arrays import Floats
from surescore._base.errors import InputError
from surescore._base.notes import Notes
from surescore._fitting import MOST_PARAMETERS, Solver
from surescore._inference import Draws, StudyOptions, encode_labels, kernels
from surescore.results import Estimate
from surescore.scaling._law import LINKS, Law
from surescore.scaling._table import Columns

_MOST_STARTS = 256
# With fewer points than this for each parameter, resampling them loses whole parts of the curve.
_POINTS_TO_RESAMPLE = 10
_POINTS_TO_BE_ROBUST = 4
_BATCH_VALUES = 1 << 21


class FittedLaw:
    """A law fitted to points. Row 0 of `draws` is the fit, and the rest are its resamples."""

    def __init__(
        self,
        law: Law,
        inputs: Columns,
        output: Floats,
        *,
        runs: NDArray[Any] | None,
        fixed: Mapping[str, float],
        options: StudyOptions,
    ) -> None:
        self.law, self.inputs, self.fixed, self.options = law, inputs, dict(fixed), options
        self.link, self.unlink = LINKS[law.residuals]
        self.notes = Notes()
        self._count_points(output)
        self._targets = self.link(output)
        self._bounds = np.array([p._internal([p.low, p.high]) for p in self.free.values()]).T
        self._solver = Solver(self._linked, len(output), self._bounds)
        optima = self._search()
        self._residuals = self._targets - self._linked(optima[0].tolist())
        self.noise = float(np.sqrt((self._residuals**2).sum() / self.freedom))
        self.unidentified = self._find_unidentified(optima[0])
        resamples = self._resample(optima, runs, options.n_resamples, options.alpha / 2)
        self.draws = np.vstack([optima[0], resamples])

    def values(self) -> dict[str, Any]:
        """Return every parameter as ``[draws, 1]``, so that it broadcasts over points."""
        ones = np.ones((len(self.draws), 1))
        return {
            name: value * ones for name, value in self._named(list(self.draws.T[..., None])).items()
        }

    def intervals(self, function: Callable[..., Any]) -> list[Estimate]:
        """`function` maps the parameters, by name, to ``[draws, any number]``."""
        with np.errstate(all="ignore"):
            table = np.asarray(function(**self.values()), float)
        # A resample in which the value is undefined counts against both ends.
        lows, highs = (
            np.where(np.isnan(table[1:]), worst, table[1:]) for worst in (-np.inf, np.inf)
        )
        ends = (
            np.quantile(lows, self.tail, axis=0, method="lower"),
            np.quantile(highs, 1 - self.tail, axis=0, method="higher"),
        )
        return [
            Estimate(*map(float, (at, min(low, at), max(high, at))))
            for at, low, high in zip(table[0], *ends, strict=True)
        ]

    def predict(self, inputs: Columns) -> list[Estimate]:
        count, step = len(next(iter(inputs.values()))), max(_BATCH_VALUES // len(self.draws), 1)
        pieces = (
            {name: column[i : i + step] for name, column in inputs.items()}
            for i in range(0, count, step)
        )
        return [
            value
            for piece in pieces
            for value in self.intervals(partial(self.law.formula, **piece))
        ]

    def fitted(self) -> Floats:
        return np.asarray(self.unlink(self._targets - self._residuals))

    def _count_points(self, output: Floats) -> None:
        law = self.law
        if len(output) < 2:
            raise InputError(f"the {law.name} law cannot be fitted to {len(output)} points")
        given = law.parameters
        self.parameters = dict(
            given(self.inputs | {law.output: output}) if callable(given) else given
        )
        if unknown := set(self.fixed) - set(self.parameters):
            raise InputError(
                f"there is no parameter {min(unknown)!r} to fix; "
                f"they are {', '.join(self.parameters)}"
            )
        self.free = {name: p for name, p in self.parameters.items() if name not in self.fixed}
        if not 1 <= len(self.free) <= MOST_PARAMETERS:
            raise InputError(f"a fit needs from 1 to {MOST_PARAMETERS} free parameters")
        distinct = len(np.unique(np.column_stack(list(self.inputs.values())), axis=0))
        self.freedom = len(output) - len(self.free)
        if self.freedom < 1 or distinct < len(self.free):
            raise InputError(
                f"{len(self.free)} free parameters need at least {len(self.free) + 1} points, at "
                f"{len(self.free)} different inputs; got {len(output)}, at {distinct}. Add points, "
                "or fix a parameter"
            )

    def _named(self, internal: Sequence[Any]) -> dict[str, Any]:
        free = {
            name: np.exp(x) if p.log else x
            for (name, p), x in zip(self.free.items(), internal, strict=True)
        }
        return {name: (free | self.fixed)[name] for name in self.parameters}

    def _linked(self, internal: Sequence[Any]) -> Any:
        with np.errstate(all="ignore"):
            return self.link(self.law.formula(**self.inputs, **self._named(internal)))

    def _search(self) -> Floats:
        """Return the best fit, then every other that is as good."""
        grids = [p._internal(p.starts) for p in self.free.values()]
        if math.prod(map(len, grids)) <= _MOST_STARTS:
            starts = np.array(list(itertools.product(*grids)))
        else:
            generator = np.random.default_rng(0)
            starts = np.column_stack([generator.choice(grid, _MOST_STARTS) for grid in grids])
        ones, self.delta = np.ones_like(self._targets), self.law.huber or math.inf
        robust = self.law.huber is None and len(ones) >= _POINTS_TO_BE_ROBUST * len(grids)
        for rounds_left in reversed(range(4 if robust else 1)):
            found = self._solver.fit(starts, self._targets, ones, self.delta)
            order = np.argsort(np.where(np.isfinite(found.objective), found.objective, np.inf))
            if not np.isfinite(found.objective[order[0]]):
                raise InputError(
                    f"the {self.law.name} law is undefined on this data at every start"
                )
            if rounds_left:
                starts = found.parameters
                typical = np.median(np.abs(self._targets - self._linked(starts[order[0]].tolist())))
                self.delta = max(
                    1.345 * 1.4826 * typical * math.sqrt(len(ones) / self.freedom), 1e-12
                )
        self.objective = float(found.objective[order[0]])
        as_good = order[found.objective[order] <= self.objective * (1 + 1e-4) + 1e-20]
        self.converged = bool(found.converged[as_good].any())
        if not self.converged:
            self.notes.add(
                "The fit did not converge, so neither it nor its intervals can be trusted."
            )
        return found.parameters[as_good]

    def _find_unidentified(self, best: Floats) -> list[str]:
        """Name the parameters that can move, alone or together, with no change in the fit."""
        steps = 1e-20j * np.eye(len(best))  # Complex steps give derivatives with no cancellation.
        slopes = (
            np.array([np.imag(self._linked((best + step).tolist())) for step in steps]).T * 1e20
        )
        sizes = np.linalg.norm(slopes := np.nan_to_num(slopes), axis=0)
        sizes[sizes <= 1e-9 * np.abs(self._targets).max()] = np.inf
        _, strengths, directions = np.linalg.svd(slopes / sizes, full_matrices=False)
        loose = np.linalg.norm(directions[strengths < 1e-7], axis=0) > 1e-3
        return [name for name, is_loose in zip(self.free, loose, strict=True) if is_loose]

    def _resample(
        self, optima: Floats, runs: NDArray[Any] | None, count: int, tail: float
    ) -> Floats:
        n = len(self._targets)
        unit = np.arange(n) if runs is None else encode_labels(runs)
        if unit.max() == 0:
            self.notes.add(
                "There is one run, so its points are taken as independent; "
                "the intervals may be too narrow."
            )
            unit = np.arange(n)
        units, self.tail = int(unit.max()) + 1, tail
        if units == n and n < _POINTS_TO_RESAMPLE * len(self.free):
            self.resampled, batches = "normal noise about the fit", self._simulated(count)
        else:
            self.resampled = f"{units:,} {'points' if units == n else 'runs'}"
            # Percentiles are too narrow with few units, by about this much (Hesterberg, 2015).
            freedom = max(units - len(self.free), units // 2, 1)
            self.tail = float(ndtr(stdtrit(freedom, tail) * math.sqrt(units / freedom)))
            batches = self._reweighted(unit, count)
            if units < 10:
                self.notes.add(f"With {units} runs to resample, the intervals may be too narrow.")
        kept, unsettled = [], 0
        for targets, weights in batches:
            # Starting from each equally good fit in turn lets a flat direction show in predictions.
            starts = np.resize(optima, (max(len(targets), len(weights)), optima.shape[1]))
            found = self._solver.fit(starts, targets, weights, self.delta)
            kept.append(found.parameters)
            unsettled += int(np.count_nonzero(~found.converged))
        if unsettled > 0.02 * count:
            self.notes.add(f"Resamples whose fit did not converge: {unsettled:,} of {count:,}.")
        return np.concatenate(kept)

    def _batches(self, count: int) -> Iterator[tuple[int, int]]:
        step = max(_BATCH_VALUES // len(self._targets), 16)
        return ((first, min(step, count - first)) for first in range(0, count, step))

    def _simulated(self, count: int) -> Iterator[tuple[Floats, Floats]]:
        """The noise's size is drawn too, which makes a linear law's intervals Student's t."""
        generator, n = np.random.default_rng(self.options.seed), len(self._targets)
        for _, size in self._batches(count):
            spread = self.noise * np.sqrt(
                self.freedom / generator.chisquare(self.freedom, (size, 1))
            )
            yield (
                self._targets - self._residuals + spread * generator.normal(size=(size, n)),
                np.ones((1, n)),
            )

    def _reweighted(self, unit: NDArray[np.int64], count: int) -> Iterator[tuple[Floats, Floats]]:
        for first, size in self._batches(count):
            draws = Draws(self.options.seed, 0, first, size)
            weights = kernels.resampled_weights(int(unit.max()) + 1, draws)
            yield self._targets[None], weights[:, unit]
