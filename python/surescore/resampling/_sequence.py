"""Confidence sequences: intervals for a mean that hold at every look."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from surescore._base.arrays import Floats, to_numpy
from surescore._base.checks import Bounds, checked_bounds, fraction, whole_number
from surescore._base.errors import InputError
from surescore._base.native import core
from surescore._small_samples import asymptotic_margin

BETTING, ASYMPTOTIC = "betting", "asymptotic"


def betting_intervals(shares: Floats, alpha: float) -> Floats:
    """Return both ends for the mean of each row of values in [0, 1]. NaN is no value."""
    ledgers = core.record_values(np.zeros((len(shares), core.LEDGER_SIZE)), shares, 0)
    return core.betting_intervals(ledgers, alpha)


class ConfidenceSequence:
    """An interval for a mean that holds at every look, however you decide to stop.

    The values must come in random order. The state is about a kilobyte, whatever their number,
    and the interval does not depend on how they were split into batches.

    Parameters
    ----------
    bounds
        The least and the greatest possible value. The interval is then exact, by betting. If
        either end is None, or `bounds` is, it is asymptotic, and starts at 50 values.
    confidence_level
        The chance that the interval holds the mean at all looks together.
    population
        The number of items in all, if they are drawn without replacement and you want the mean of
        just those. The interval is then narrower, and closes at the last item. It needs bounds.

    Examples
    --------
    >>> sequence = surescore.ConfidenceSequence(bounds=(0, 1))
    >>> while sequence.low <= 0.5:
    ...     sequence = sequence.update([1, 1, 0, 1, 1, 0, 1, 1, 1, 0])
    >>> sequence.n_items, sequence.estimate
    (60, 0.7)
    """

    def __init__(
        self,
        bounds: Bounds | None = (0, 1),
        *,
        confidence_level: float = 0.95,
        population: int | None = None,
    ) -> None:
        least, most = checked_bounds(bounds) or (None, None)
        self._least = -math.inf if least is None else least
        self._most = math.inf if most is None else most
        self._alpha = 1 - fraction("confidence_level", confidence_level)
        self._population = 0 if population is None else whole_number("population", population)
        if self._population and self.method == ASYMPTOTIC:
            raise InputError("a population needs both bounds")
        self._ledger = np.zeros((1, core.LEDGER_SIZE))
        self._count, self._sum = 0, 0.0
        self._origin, self._powers = 0.0, np.zeros(3)  # Sums of powers, about the first value.
        self._ends: tuple[float, float] | None = None

    def update(self, values: ArrayLike) -> Self:
        """Add some values. If any is refused, none is added.

        Parameters
        ----------
        values
            One number, or a list, array or tensor of them.

        Returns
        -------
        ConfidenceSequence
            This sequence.
        """
        batch = self._checked(values)
        if not len(batch):
            return self
        if self.method == BETTING:
            shares = (batch - self._least) / (self._most - self._least)
            self._ledger = core.record_values(self._ledger, shares[None], self._population)
        else:
            self._origin = self._origin if self._count else float(batch[0])
            offsets = batch - self._origin
            squares = offsets * offsets
            self._powers = self._powers + np.array(
                [offsets.sum(), squares.sum(), squares @ offsets]
            )
        self._count += len(batch)
        self._sum += float(batch.sum())
        self._ends = None
        return self

    @property
    def method(self) -> str:
        """``"betting"``, which is exact, or ``"asymptotic"``."""
        return BETTING if math.isfinite(self._most - self._least) else ASYMPTOTIC

    @property
    def n_items(self) -> int:
        """How many values have been added."""
        return self._count

    @property
    def estimate(self) -> float:
        """Their mean, or NaN if there are none."""
        return self._sum / self._count if self._count else math.nan

    @property
    def low(self) -> float:
        """The lower end of the interval."""
        return self._interval()[0]

    @property
    def high(self) -> float:
        """The upper end of the interval."""
        return self._interval()[1]

    def __repr__(self) -> str:
        return (
            f"ConfidenceSequence(estimate={self.estimate:.6g}, low={self.low:.6g}, "
            f"high={self.high:.6g}, n_items={self._count}, method={self.method!r})"
        )

    def _checked(self, values: ArrayLike) -> Floats:
        try:
            batch = np.atleast_1d(to_numpy(values)).astype(float, copy=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"values must be numbers: {error}") from None
        if batch.ndim > 1:
            raise InputError(f"values must have one axis, not the shape {batch.shape}")
        is_good = (batch >= max(self._least, -1e60)) & (batch <= min(self._most, 1e60))
        if not is_good.all():
            at = int(is_good.argmin())
            raise InputError(
                f"values[{at}] is {batch[at]}, which is not a finite number within the bounds "
                f"({self._least:g}, {self._most:g})"
            )
        if 0 < self._population < self._count + len(batch):
            raise InputError(f"there are more values than the population of {self._population:,}")
        return batch

    def _interval(self) -> tuple[float, float]:
        if not self._count:
            return self._least, self._most
        if self._ends is None:
            limits = np.array([self._least, self._most])
            if self.method == BETTING:
                shares = core.betting_intervals(self._ledger, self._alpha)[:, 0]
                ends = self._least + (self._most - self._least) * shares
            else:
                first, second, third = self._powers
                shift = first / self._count
                squares, cubes = (
                    second - shift * first,
                    third - shift * (3 * second - 2 * shift * first),
                )
                size = abs(self.estimate)
                margin = asymptotic_margin(self._count, max(squares, 0), cubes, size, self._alpha)
                ends = self.estimate + np.array([-margin, margin])
            if self._population:  # The items left cannot move the mean past these.
                limits = (self._sum + (self._population - self._count) * limits) / self._population
            low, high = ends.clip(*limits).tolist()
            self._ends = min(low, self.estimate), max(high, self.estimate)
        return self._ends
