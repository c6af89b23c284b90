"""The difference of two estimators."""

from collections.abc import Iterator

import numpy as np

from surescore._arrays import Floats
from surescore._errors import InputError
from surescore.resampling._draws import Draws
from surescore.resampling._estimator import Deletions, Estimator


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
