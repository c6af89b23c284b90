"""What every compiled statistic provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Values
from surescore._base.errors import InputError
from surescore.resampling._design import Design
from surescore.resampling._estimator import Estimator
from surescore.resampling._samples import as_floats


class UndefinedError(InputError):
    """The data is valid, but the statistic has no value on it."""


class Compiled(ABC):
    """A statistic as the engine sees it."""

    name: str
    arguments: tuple[str, ...] = ("values",)  # The samples that it takes; empty for any number.
    always_paired = True
    swappable = True  # Whether its samples hold like things, so that they can change places.
    by_column = True  # Whether each output comes from one column alone.
    is_smooth = True  # Whether leaving out an item moves it about as its slope predicts.
    limits = (-np.inf, np.inf)

    @property
    def paired_samples(self) -> int:
        """How many samples in a row are on the same items, even if the call is not paired."""
        return len(self.arguments)

    def arrange(self, samples: list[Any], axis: int) -> list[Any]:
        """Return the samples, as the user gave them, in shapes that broadcast."""
        return samples

    def range_on(self, samples: Sequence[Values]) -> Floats:
        """Return the least and the greatest value that it can take, ``[2, columns or 1]``."""
        return np.array(self.limits, float)[:, None]

    def series(self, samples: Sequence[Values], paired: bool) -> Sequence[Values]:
        """Return the series whose dependence decides the length of blocks."""
        return samples

    @abstractmethod
    def bind(self, samples: Sequence[Values], designs: Sequence[Design]) -> Estimator:
        """Samples are ``[items, columns]``."""

    def evaluate(self, *samples: Values, axis: int = -1) -> Floats:
        """Compute the statistic itself, along the last axis. It is NaN where undefined."""
        tables = [sample.reshape(-1, sample.shape[axis]).T for sample in samples]
        return self._evaluate_columns(tables).reshape(samples[0].shape[:-1])

    def _evaluate_columns(self, tables: list[Values]) -> Floats:
        step = len(tables) if self.always_paired else self.paired_samples
        try:
            estimator = self.bind(tables, [Design.simple(len(table)) for table in tables[::step]])
        except UndefinedError:
            if (width := tables[0].shape[1]) == 1:
                return np.full(1, np.nan)
            columns = ([table[:, [column]] for table in tables] for column in range(width))
            return np.concatenate([self._evaluate_columns(column) for column in columns])
        return estimator.estimate + estimator.offset

    def floats(self, samples: Sequence[Values]) -> list[Floats]:
        return [as_floats(sample, self.name) for sample in samples]

    def binary(self, argument: str, values: Values) -> Floats:
        floats = as_floats(values, self.name)
        if count := np.count_nonzero((floats != 0) & (floats != 1)):
            raise InputError(f"{self.name}: {argument} must be 0 or 1, but {count:,} are not")
        return floats


class Statistic(ABC):
    """The base of the statistics that take parameters. It is not for users' subclasses.

    Examples
    --------
    >>> isinstance(surescore.Quantile(0.9), surescore.resampling.Statistic)
    True
    """

    @abstractmethod
    def _compiled(self, n_samples: int = 0) -> Compiled | None:
        """Return None if it is made of a callable. `n_samples` is 0 where it is not known."""


def pivot(values: Floats) -> Floats:
    """Return a typical value of each column, to centre it on.

    Being one of the values, it keeps whole numbers whole; being near the median, it does not let
    one outlier cost the rest their digits, as the mean would.
    """
    spaced = values[:: max(len(values) // 15, 1)].copy()
    spaced.sort(axis=0)
    return np.asarray(spaced[len(spaced) // 2])
