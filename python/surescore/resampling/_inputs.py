"""The data and the statistic, as `bootstrap` and `permutation_test` both take them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surescore._base.errors import InputError
from surescore.resampling import _samples
from surescore.resampling._callables import Vectorized, needs_several_samples
from surescore.resampling._statistics import Compiled, Difference, resolve


class _Default(str):
    """Equal to its text, but told apart from the same text passed on purpose."""


RAISE_UNLESS_HANDLED: str = _Default("raise")


@dataclass(frozen=True)
class StatisticInputs:
    given: list[Any]
    axis: int
    compiled: Compiled | None
    function: Vectorized  # What to call if there is no compiled statistic.
    block: int  # How many samples in a row belong to one system, and so always move together.

    @classmethod
    def of(
        cls, data: Any, statistic: Any, axis: int, vectorized: bool | None, batch: int | None
    ) -> "StatisticInputs":
        if isinstance(data, np.ndarray) and data.ndim > 1 and needs_several_samples(statistic):
            data = tuple(data)  # As in SciPy.
        given = _samples.split(data, axis)
        is_difference = isinstance(statistic, Difference)
        if is_difference and len(given) % 2:
            raise InputError(
                f"Difference takes its statistic's samples twice, but got {len(given)} in all. "
                "Columns go in one array, not a tuple or list."
            )
        compiled = resolve(statistic, len(given))
        if compiled is not None:
            given = compiled.arrange(given, axis)
        elif is_difference:
            statistic = statistic.statistic
        function = Vectorized.of(statistic, vectorized, batch, is_difference)
        return cls(given, axis, compiled, function, len(given) // 2 if is_difference else 1)

    def prepare(self, block: int, nan_policy: str) -> _samples.Samples:
        def prepared(policy: str) -> _samples.Samples:
            expands = self.compiled is None or self.compiled.by_column
            return _samples.prepare(
                self.given, axis=self.axis, block=block, nan_policy=policy, expands=expands
            )

        if self.compiled is not None or nan_policy is not RAISE_UNLESS_HANDLED:
            samples = prepared(nan_policy)
            if samples.has_nan is not None and self.compiled and not self.compiled.by_column:
                raise InputError(f"{self.compiled.name} takes nan_policy='raise' or 'omit'")
            return samples
        samples = prepared("propagate")
        if samples.has_nan is None:
            return samples
        if np.isnan(self.function([array.copy() for array in samples.arrays])).any():
            return prepared("raise")
        if not getattr(self.function.function, "__name__", "").startswith("nan"):
            samples.warnings.append(
                "The data holds NaN, which was passed to your statistic. If it is meant to get "
                "NaN, pass nan_policy='propagate'."
            )
        return samples
