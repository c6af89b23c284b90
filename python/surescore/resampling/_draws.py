"""Which resamples to draw."""

from collections.abc import Iterator
from typing import NamedTuple

# How many numbers a temporary array may hold.
BATCH_VALUES = 1 << 20


class Draws(NamedTuple):
    """Resamples ``first`` to ``first + size``, for one of a call's independent samples."""

    seed: int
    sample: int
    first: int
    size: int

    def batches(self, most: int) -> Iterator["Draws"]:
        for start in range(0, self.size, most):
            yield self._replace(first=self.first + start, size=min(most, self.size - start))


def batch_size(values_per_resample: int) -> int:
    return max(BATCH_VALUES // max(values_per_resample, 1), 1)
