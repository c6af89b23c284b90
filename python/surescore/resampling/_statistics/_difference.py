"""The difference of one statistic on two sets of samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Values
from surescore._base.errors import InputError
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws
from surescore.resampling._estimator import Deletions, Estimator
from surescore.resampling._statistics import _moments
from surescore.resampling._statistics._base import Compiled


class CompiledDifference(Compiled):
    always_paired = False

    def __init__(self, inner: Compiled, name: str | None = None, n_samples: int = 0) -> None:
        self.statistic, self.by_column = inner, inner.by_column
        self.is_smooth = inner.is_smooth
        self.name = name or f"the difference of {inner.name}"
        own = inner.arguments or ("counts",) * (n_samples // 2)
        self.arguments = tuple(f"{name}_{side}" for side in "ab" for name in own)

    @property
    def paired_samples(self) -> int:
        return len(self.arguments) // 2

    @property
    def of_means(self) -> bool:
        return isinstance(self.statistic, _moments.Mean)

    def range_on(self, samples: Sequence[Values]) -> Floats:
        if not self.of_means:
            return super().range_on(samples)
        span = np.diff(self.statistic.range_on(samples), axis=0)
        return np.vstack([-span, span])

    def arrange(self, samples: list[Any], axis: int) -> list[Any]:
        half, arrange = self.paired_samples, self.statistic.arrange
        first, second = arrange(samples[:half], axis), arrange(samples[half:], axis)
        if not self.by_column and _widths(first, axis) != _widths(second, axis):
            raise InputError(f"{self.name} needs the same columns on both sides")
        return first + second

    def series(self, samples: Sequence[Values], paired: bool) -> Sequence[Values]:
        half, series = self.paired_samples, self.statistic.series
        if paired and self.of_means:
            return [np.subtract(*self.floats(samples))]
        return [*series(samples[:half], True), *series(samples[half:], True)]

    def evaluate(self, *samples: Values, axis: int = -1) -> Floats:
        if self.by_column:
            return super().evaluate(*samples, axis=axis)
        half, evaluate = self.paired_samples, self.statistic.evaluate
        return evaluate(*samples[:half]) - evaluate(*samples[half:])

    def bind(self, samples: Sequence[Values], designs: Sequence[Design]) -> Estimator:
        paired, half = len(designs) == 1, self.paired_samples
        if paired and self.of_means:
            return _moments.PairedMeanDifference().bind(samples, designs)
        if paired:
            designs = [replace(designs[0], shared=True)] * 2
        first = self.statistic.bind(samples[:half], designs[:1])
        second = self.statistic.bind(samples[half:], designs[1:])
        return DifferenceEstimator(first, second, paired=paired)


def _widths(samples: list[Any], axis: int) -> list[list[int]]:
    return [np.delete(np.shape(one), axis % max(np.ndim(one), 1)).tolist() for one in samples]


class DifferenceEstimator(Estimator):
    def __init__(self, first: Estimator, second: Estimator, *, paired: bool) -> None:
        self._first, self._second, self._paired = first, second, paired
        self.designs = [*first.designs, *(() if paired else second.designs)]
        self.offset = first.offset - second.offset
        self.estimate = first.estimate - second.estimate
        self.groups_jackknife = first.groups_jackknife or second.groups_jackknife

    def resample(self, draws: Draws) -> Floats:
        return self._first.resample(draws) - self._second.resample(self._for_second(draws))

    def jackknife(self, sample: int) -> Iterator[Deletions]:
        if self._paired:
            pairs = zip(self._first.jackknife(0), self._second.jackknife(0), strict=True)
            return (Deletions(a.strata, a.changes - b.changes) for a, b in pairs)
        if sample == 0:
            return self._first.jackknife(0)
        return (Deletions(b.strata, -b.changes) for b in self._second.jackknife(0))

    def item_weights(self, sample: int) -> Floats | None:
        return (self._second if sample else self._first).item_weights(0)

    def resample_with_errors(self, draws: Draws) -> tuple[Floats, Floats, Floats]:
        if self._paired:
            raise InputError(
                "method='studentized' takes a paired difference only of means; "
                "write any other as one FunctionOfSums"
            )
        first = self._first.resample_with_errors(draws)
        second = self._second.resample_with_errors(self._for_second(draws))
        return first[0] - second[0], np.hypot(first[1], second[1]), np.hypot(first[2], second[2])

    def _for_second(self, draws: Draws) -> Draws:
        return draws if self._paired else draws._replace(sample=1)
