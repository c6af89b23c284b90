"""The default interval of a design: a t interval from the jackknife of its independent units.

Resamples of a few clusters, small strata or a short series vary much less than new data would.
Arrays are ``[outputs, units]``, and ends are ``[2, outputs]``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from surescore._base.arrays import Floats, Values, divide
from surescore._small_samples import (
    MOST_STRETCHES,
    Influence,
    Spread,
    difference_of_shares,
    margins_of_difference,
    quantile_interval,
    share_interval,
    spread_of_series,
)
from surescore.resampling._design import Design
from surescore.resampling._estimator import Estimator
from surescore.resampling._spread import Bind
from surescore.resampling._statistics import Compiled, CompiledDifference, Mean, OrderQuantile


@dataclass(frozen=True)
class Jackknife:
    """A statistic on its data. `errors` and `lost` are what its resamples showed.

    Attributes:
        errors: The resamples' standard deviations, or None if they are of another statistic.
        lost: The share of the resamples on which the statistic was NaN.
    """

    compiled: Compiled | None
    bind: Bind
    data: Sequence[Values]
    estimator: Estimator
    errors: Floats | None = None
    lost: float = 0.0

    def ends(self, alpha: float) -> Floats:
        compiled, designs = self.compiled, self.estimator.designs
        if isinstance(compiled, OrderQuantile):
            return self._of_quantile(compiled, alpha)
        if (
            isinstance(compiled, CompiledDifference)
            and len(designs) > 1
            and (compiled.is_smooth or isinstance(compiled.statistic, OrderQuantile))
        ):
            return self._of_two_samples(compiled, alpha)
        spread, unit = self._spread()
        estimate = self.estimator.estimate + self.estimator.offset
        ends = estimate + unit * np.array(spread.interval(alpha))
        if compiled is not None:
            ends = self._in_range(compiled, ends, replace(spread * unit, estimate=estimate), alpha)
        return ends

    def _in_range(self, compiled: Compiled, ends: Floats, spread: Spread, alpha: float) -> Floats:
        """Near a limit, a sample varies too little, so a score interval is the least there is."""
        least, most = compiled.range_on(self.data)
        if not (is_bounded := np.isfinite(most - least)).any():
            if np.isfinite(least).all():  # A spread's own error grows with it.
                reach = spread.critical(alpha) * divide(np.sqrt(spread.variance), spread.estimate)
                ends[1] = np.maximum(ends[1], spread.estimate * np.exp(reach))
            return np.asarray(ends.clip(least, most))
        n_items, inner = len(self.data[0]), getattr(compiled, "statistic", compiled)
        if isinstance(inner, Mean):
            outcomes = spread.of_binary_scores()
            ends = np.where(is_bounded, outcomes.interval(alpha), ends)
        if isinstance(compiled, CompiledDifference):
            changed = np.mean(self.data[0] != self.data[1], axis=0)
            floor = np.array(difference_of_shares(spread, changed, alpha, n_items)[:2])
        else:
            start, span = np.where(is_bounded, least, 0), np.where(is_bounded, most - least, 1)
            shares = replace(spread * (1 / span), estimate=(spread.estimate - start) / span)
            floor = start + span * share_interval(
                shares, alpha, n_items if isinstance(inner, Mean) else np.inf
            )
        widest = [np.minimum(ends[0], floor[0]), np.maximum(ends[1], floor[1])]
        return np.asarray(np.where(is_bounded, widest, ends).clip(least, most))

    def _of_quantile(self, compiled: OrderQuantile, alpha: float) -> Floats:
        (values,) = compiled.floats(self.data)
        below = 1.0 * (values <= self.estimator.estimate + self.estimator.offset)
        share = _of(Mean(), [below], self.estimator.designs)
        spread, unit = share._spread()
        spread = replace(spread * unit, estimate=below.mean(axis=0))
        return quantile_interval(values, compiled.probability, spread, alpha)

    def _of_two_samples(self, compiled: CompiledDifference, alpha: float) -> Floats:
        half, margins = compiled.paired_samples, []
        for data, design in zip(
            (self.data[:half], self.data[half:]), self.estimator.designs, strict=True
        ):
            side = _of(compiled.statistic, data, [design])
            margins.append(abs(side.ends(alpha) - side.estimator.estimate - side.estimator.offset))
        down, up = margins_of_difference(*margins)
        return np.asarray(self.estimator.estimate + self.estimator.offset + np.array([-down, up]))

    def _spread(self) -> tuple[Spread, Floats]:
        """Return it about zero, and the units in which it keeps cubes in range."""
        designs = self.estimator.designs
        factors = [self._factors(sample) for sample in range(len(designs))]
        largest = np.max([abs(one.influence).max(1) for own in factors for one in own], axis=0)
        unit = np.ldexp(1.0, np.frexp(largest)[1])
        spreads = [
            _of_design(design, [replace(x, influence=x.influence / unit[:, None]) for x in own])
            for design, own in zip(designs, factors, strict=True)
        ]
        spread = sum(spreads[1:], spreads[0])
        if not (self.compiled and self.compiled.is_smooth) and self.errors is not None:
            spread = self._steadied(spread, (self.errors / unit) ** 2, factors)
        is_lost = np.isnan(largest)  # Without some unit, there is no estimate at all.
        known = {name: np.where(is_lost, 0, getattr(spread, name)) for name in _UNKNOWN_IF_LOST}
        known["skewness"] = known["skewness"].clip(-1, 1)
        return replace(spread, **known), unit

    def _steadied(
        self, spread: Spread, resampled: Floats, factors: list[list[Influence]]
    ) -> Spread:
        """The jackknife of a rough statistic, such as a median, is mostly noise.

        So it may only choose between the least and the most that resamples could understate.
        """
        ranges = map(_understatement, self.estimator.designs, factors)
        least, most = (np.max(one) for one in zip(*ranges, strict=True))
        variance = np.fmax(np.fmin(spread.variance, most * resampled), least * resampled)
        df = spread.df
        if self.lost:  # It is undefined without the few units that carry it. This counts those.
            n = min(design.n_units for design in self.estimator.designs)
            df = np.minimum(df, max(n * (1 - self.lost ** (1 / n)) - 1, 1))
        return replace(spread, variance=variance, df=df)

    def _factors(self, sample: int) -> list[Influence]:
        """Return the influence of the units, and if they are crossed, of the levels and cells."""
        design = self.estimator.designs[sample]

        def grouped(labels: Values) -> Influence:
            designs = list(self.estimator.designs)
            designs[sample] = Design.of_clusters(labels)
            designs = [replace(one, scheme="multinomial", block_length=None) for one in designs]
            return _influence(self.bind(self.data, designs), sample)

        if design.block_length is not None:
            n = design.n_items
            return [grouped(np.arange(n) * min(n, MOST_STRETCHES) // n)]
        found = [_influence(self.estimator, sample)]
        if design.level_of_item is not None and design.unit_of_item is not None:
            found.append(grouped(design.level_of_item))
            if self.compiled and self.compiled.is_smooth:
                cells = design.level_of_item * design.n_units + design.unit_of_item
                found.append(grouped(np.unique(cells, return_inverse=True)[1]))
        return found


_UNKNOWN_IF_LOST = ("variance", "df", "skewness")


def _of(compiled: Compiled, data: Sequence[Values], designs: Sequence[Design]) -> Jackknife:
    return Jackknife(compiled, compiled.bind, data, compiled.bind(data, designs))


def _influence(estimator: Estimator, sample: int) -> Influence:
    design = estimator.designs[sample]
    changes = np.concatenate([one.changes for one in estimator.jackknife(sample)]).T
    if (count := changes.shape[1]) < design.n_units:  # Groups of them, which are all alike.
        shares = np.full((1, count), 1 / count)
    else:
        weights = estimator.item_weights(sample)
        weights = design.by_unit(np.ones((design.n_items, 1)) if weights is None else weights).T
        shares = np.where(weights.any(axis=1, keepdims=True), weights, 1.0)
        shares /= shares.sum(axis=1, keepdims=True)
    # A total falls without any unit, and only how unequally counts. For a ratio this is zero.
    centre = np.vecdot(changes, 1 - shares) / (count - 1)
    df = estimator.degrees_of_freedom(np.where(np.isnan(centre[:, None]), 0, shares))
    return Influence(np.zeros(len(changes)), shares, centre[:, None] - changes, df)


def _of_design(design: Design, factors: list[Influence]) -> Spread:
    units = factors[0]
    if design.block_length is not None:
        return spread_of_series(units.estimate, units.influence)
    is_stratified = design.n_strata > 1 and units.influence.shape[1] == design.n_units
    spread = Spread.of_strata(units, design.strata) if is_stratified else Spread.of(units)
    if len(factors) == 1:
        return spread
    many, few = sorted((spread, Spread.of(factors[1])), key=lambda one: -one.n_units.min())
    if len(factors) > 2:  # Both factors' jackknives count the noise within a cell.
        many = replace(many, variance=np.maximum(many.variance - Spread.of(factors[2]).variance, 0))
    return few + many


def _understatement(design: Design, factors: list[Influence]) -> tuple[float, float]:
    """Return the least and the most by which the variance of a mean exceeds its resamples'."""
    sizes = np.diff(design.strata)
    if design.block_length is not None:
        return 1.0, np.inf
    bessel = (sizes + (design.scheme == "bayesian")) / np.maximum(sizes - 1, 1)
    heaviest = max(one.shares.max() for one in factors)
    most = bessel.max() / (1 - heaviest) ** 2 if sizes.min() > 1 else np.inf
    return float(np.average(bessel, weights=sizes)), float(most)
