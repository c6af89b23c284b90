"""A t interval from the jackknife that holds with few, unequal clusters and with skewed scores.

Everything is in closed form, with one estimate in each row and one independent unit (a cluster, or
an item) in each column.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from surescore._base.arrays import Floats, Integers, divide

# A sample that misses the long tail understates its own skewness, just when the interval needs it
# most. This many times Cornish and Fisher's term covers lognormal scores from 15 items.
_SKEW_ALLOWANCE = 3.0
# Pass/fail scores have no tail to miss, and their interval is at least a score interval anyway.
_PASS_FAIL_ALLOWANCE = 1.0
# With fewer degrees of freedom the t quantile is large already, and that term, which grows as its
# square, would be mostly noise. So the term fades out.
_DF_FOR_SKEW = 7
# Cochran's rule: a normal interval needs 25 times the squared skewness in units.
_RISKY_SKEWNESS = 25**-0.5


@dataclass(frozen=True)
class Influence:
    """An estimate, each unit's share of the weight, and how far leaving it out lowers the estimate.

    `of` finds them for a ratio of sums. The units of any other statistic are taken to act alike.
    """

    estimate: Floats
    shares: Floats
    influence: Floats
    df: Floats | None = None  # For a regression, whose units have no scores of their own.

    @classmethod
    def of(cls, totals: Floats, weights: Floats) -> "Influence":
        weight = weights.sum(axis=1, keepdims=True)
        estimate = totals.sum(axis=1, keepdims=True) / weight
        rest = weight - weights
        rest[rest <= 0] = np.inf
        return cls(estimate[:, 0], weights / weight, (totals - estimate * weights) / rest)

    @classmethod
    def of_clusters(cls, scores: Floats, clusters: Integers, count: int = 0) -> "Influence":
        """For one mean. The clusters are numbered from 0, and there are at least `count`."""
        sums = [np.bincount(clusters, values, count) for values in (scores, None)]
        return cls.of(*np.array(sums, float)[:, None])

    def __sub__(self, other: "Influence") -> "Influence":
        shares = np.maximum(self.shares, other.shares)
        shares /= shares.sum(axis=1, keepdims=True)
        return Influence(self.estimate - other.estimate, shares, self.influence - other.influence)


@dataclass(frozen=True)
class Spread:
    """The sampling distribution of an estimate.

    Attributes:
        variance: The delete-one jackknife's.
        df: Degrees of freedom: units less one, or fewer if they are unequal. 0 for a single unit.
        skewness: Of the estimate, not of the scores.
        n_units: Kish's effective number of units.
        allowance: How many times over the interval allows for that skewness.
    """

    estimate: Floats
    variance: Floats
    df: Floats
    skewness: Floats
    n_units: Floats
    allowance: Floats | float = _SKEW_ALLOWANCE

    @classmethod
    def of(cls, ratio: Influence) -> "Spread":
        count = np.count_nonzero(ratio.shares, axis=1)
        n_units = 1 / np.vecdot(ratio.shares, ratio.shares)
        # Skewness is judged from the units' own scores, so one large cluster cannot mimic a tail.
        residuals = divide(ratio.influence * (1 - ratio.shares), ratio.shares)
        squares = ratio.shares * residuals**2
        skewness = divide(np.vecdot(squares, residuals), squares.sum(axis=1) ** 1.5 * n_units**0.5)
        variance, df = np.vecdot(ratio.influence, ratio.influence), ratio.df
        if df is None:
            df = degrees_of_freedom(ratio.shares)
        else:
            skewness = divide((ratio.influence**3).sum(axis=1), variance**1.5)
        return cls(
            estimate=ratio.estimate,
            variance=variance * (count - 1) / count,
            df=np.where(count > 1, df, 0),
            skewness=skewness,
            n_units=n_units,
        )

    @classmethod
    def of_strata(cls, ratio: Influence, offsets: Integers) -> "Spread":
        """For units that were drawn within strata, which `offsets` divide.

        A unit that is alone in its stratum is compared with the whole, which overstates its noise.
        """
        starts, sizes, count = offsets[:-1], np.diff(offsets), offsets[-1]

        def totals(values: Floats) -> Floats:
            return np.add.reduceat(values, starts, axis=1)

        centres = totals(ratio.influence) / sizes * (sizes > 1)
        errors = ratio.influence - np.repeat(centres, sizes, axis=1)
        errors *= (count - 1) / count
        squares, bessel, weights = errors**2, sizes / np.maximum(sizes - 1, 1), totals(ratio.shares)
        variances = totals(squares) * bessel
        variance, third = variances.sum(axis=1), totals(squares * errors) @ (bessel**3)
        own = _match(divide(ratio.shares, np.repeat(weights, sizes, axis=1)), totals)
        # Satterthwaite's rule, for strata that vary as they were seen to, and for like ones.
        seen, alike = (
            divide(parts.sum(axis=1) ** 2, (parts**2 / np.maximum(own, 1)).sum(axis=1))
            for parts in (variances, weights)
        )
        return cls(
            estimate=ratio.estimate,
            variance=variance,
            df=np.where(variance > 0, np.minimum(seen, alike), alike),
            skewness=divide(third, variance**1.5),
            n_units=1 / np.vecdot(ratio.shares, ratio.shares),
        )

    @classmethod
    def normal(cls, estimate: Any, variance: Any, df: Any) -> "Spread":
        """For an estimate whose variance has a formula, and whose errors are symmetric."""
        estimate, variance, df = (np.asarray(one, float) for one in (estimate, variance, df))
        return cls(estimate, variance, df, np.zeros_like(estimate), df + 1)

    def of_binary_scores(self, where: NDArray[np.bool_] | bool = True) -> "Spread":
        """Mark the estimates that are means of passes and failures, which need less allowance."""
        return replace(self, allowance=np.where(where, _PASS_FAIL_ALLOWANCE, self.allowance))

    @property
    def is_skewed(self) -> NDArray[np.bool_]:
        """Whether a tail is too long for so few units, by more than chance."""
        chance = 3 * np.sqrt(6 / (self.n_units * (self.n_units + 6)))  # Three standard errors.
        return np.asarray(np.abs(self.skewness) > np.maximum(_RISKY_SKEWNESS, chance))

    def __add__(self, other: "Spread") -> "Spread":
        """Add an estimate whose errors are independent of these.

        A t quantile is nearly linear in 1 / df, so averaging that by variance gives Cochran and
        Cox's critical value. Satterthwaite's rule covers too little with three seeds.
        """
        total = self.variance + other.variance
        own = np.where(total > 0, divide(self.variance, total), 1)
        pooled = divide(self.df * other.df, own * other.df + (1 - own) * self.df)
        return replace(
            self,
            estimate=self.estimate + other.estimate,
            variance=total,
            df=np.where(other.variance > 0, pooled, self.df),
            skewness=self.skewness * own**1.5 + other.skewness * (1 - own) ** 1.5,
        )

    def __mul__(self, factor: Any) -> "Spread":
        return replace(
            self,
            estimate=self.estimate * factor,
            variance=self.variance * factor**2,
            skewness=self.skewness * np.sign(factor),
        )

    def plus(self, variance: Any, df: Any) -> "Spread":
        """Add an independent source of variance."""
        return self + Spread.normal(0, variance, df)

    def critical(self, alpha: float) -> Floats:
        return np.asarray(-special.stdtrit(np.maximum(self.df, 1), alpha / 2))

    def margin(self, alpha: float) -> Floats:
        """That of the plain t interval."""
        return np.asarray(self.critical(alpha) * np.sqrt(self.variance))

    def tail(self, statistic: Floats) -> Floats:
        """The two-sided p-value of a t statistic."""
        p_value = 2 * special.stdtr(np.maximum(self.df, 1), -np.abs(statistic))
        return np.where(self.df > 0, p_value, 1.0)

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        """The t interval, with the Cornish-Fisher term added on the side of the long tail."""
        critical, error = self.critical(alpha), np.sqrt(self.variance)
        stretch = self._bend * (2 * critical**2 + 1)
        low = self.estimate - error * (critical + np.maximum(-stretch, 0))
        high = self.estimate + error * (critical + np.maximum(stretch, 0))
        return np.where(self.df > 0, low, -np.inf), np.where(self.df > 0, high, np.inf)

    def p_value(self) -> Floats:
        """The alpha at which `interval` just reaches zero."""
        bend = np.maximum(-np.sign(self.estimate) * self._bend, 0)
        t = np.maximum(divide(np.abs(self.estimate), np.sqrt(self.variance)) - bend, 0)
        p_value = self.tail(2 * t / (1 + np.sqrt(1 + 8 * bend * t)))
        is_certain = (self.variance == 0) & (self.estimate != 0) & (self.df > 0)
        return np.where(is_certain, 0.0, p_value)

    @property
    def _bend(self) -> Floats:
        fading = np.minimum(self.df / _DF_FOR_SKEW, 1) ** 2
        return np.asarray(self.allowance * self.skewness * fading / 6)


def degrees_of_freedom(shares: Floats) -> Floats:
    """Bell and McCaffrey's (2002) match of the variance's distribution to a chi-square."""
    return _match(shares, lambda values: values.sum(axis=1))


def _match(shares: Floats, total: Any) -> Floats:
    odds = divide(shares, 1 - shares)
    squares = odds**2
    diagonal = total(squares)
    # The cross terms are the square of a sum less its diagonal.
    return divide(total(odds) ** 2, diagonal + np.maximum(diagonal**2 - total(squares**2), 0))


def widening(alpha: float, n_units: Any, df: Any = None) -> Any:
    """Return how much too narrow a bootstrap of so few units is (Hesterberg, 2015).

    That is Bessel's factor, times the ratio of a t quantile to a normal one. One unit gives 0.
    """
    t = special.stdtrit(np.maximum(n_units - 1 if df is None else df, 1), alpha / 2)
    return np.sqrt(divide(n_units, n_units - 1)) * t / special.ndtri(alpha / 2)


MOST_STRETCHES = 64
# More terms would narrow a 95% interval by 10% at most, and would miss slow drifts.
_MOST_TERMS = 12
_MOST_CORRELATION = 0.98


def spread_of_series(estimate: Floats, influence: Floats) -> Spread:
    """`influence` says how far leaving out each of some equal stretches lowers each estimate.

    The slowest cosine waves in it are nearly independent, and each varies about as the estimate
    does, so their mean square gives a t statistic (Lazarus, Lewis and Stock, 2021). A correlation
    that lasts weakens all but the slowest. They are made up for that, as in an autoregression.
    """
    count = influence.shape[1]
    errors = (influence - influence.mean(axis=1, keepdims=True)) * (count - 1) / count
    waves = np.arange(1, max(min(count // 3, _MOST_TERMS), 1) + 1)
    squares = count * fft.dct(errors, norm="ortho")[:, waves] ** 2
    memory = _memory(errors)
    if count >= MOST_STRETCHES // 2:  # Noise can hide a slow drift from close neighbours.
        coarse = np.add.reduceat(errors, np.arange(count // 3) * count // (count // 3), axis=1)
        memory = np.maximum(memory, 3 * _memory(coarse))
    squares *= 1 + (2 * memory[:, None] * np.sin(np.pi * waves / (2 * count))) ** 2
    is_used = (2 * memory[:, None] * waves <= count) | (waves == 1)
    df = is_used.sum(axis=1)
    spread = Spread.normal(estimate, (squares * is_used).sum(axis=1) / df, df)
    skewness = divide((errors**3).sum(axis=1), np.vecdot(errors, errors) ** 1.5)
    return replace(spread, skewness=skewness)


def _memory(errors: Floats) -> Floats:
    """About how many steps a correlation lasts, from that of neighbours less Kendall's bias."""
    seen = divide(np.vecdot(errors[:, 1:], errors[:, :-1]), np.vecdot(errors, errors))
    correlation = np.clip(seen + (1 + 3 * seen) / errors.shape[1], 0, _MOST_CORRELATION)
    return np.asarray(np.sqrt(correlation) / (1 - correlation))


LEAST_P_VALUE = 1e-300  # Tails underflow, and a p-value is never 0.


def log10_t_tail(t: float, freedom: float) -> float:
    """Return log10 P(T >= t), even where that probability underflows."""
    if (tail := special.stdtr(freedom, -t)) > 1e-280:
        return math.log10(tail)
    # The tail is half an incomplete beta function, whose series is all but geometric out here.
    a, log_x = freedom / 2, -math.log1p(t * t / freedom)
    log_tail = (
        a * log_x + 0.5 * math.log(-math.expm1(log_x)) - math.log(2 * a) - special.betaln(a, 0.5)
    )
    return float(log_tail - math.log1p(-math.exp(log_x) * (a + 0.5) / (a + 1))) / math.log(10)
