"""One bootstrap's resamples, drawn by many workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.errors import InputError
from surescore._base.gpu import is_gpu
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws
from surescore.resampling._estimator import Estimator
from surescore.resampling._workers import Arrays, Workers, spread

Bind = Callable[[Any, Sequence[Design]], Estimator]


@dataclass(frozen=True)
class SpreadResampler:
    """Resamples as ``bind(data, designs)`` does. Compiled objects cannot travel, so each part
    binds anew."""

    workers: Workers
    bind: Bind
    data: Any
    designs: Sequence[Design]

    def resample(self, draws: Draws) -> Floats:
        return self._spread(_values, draws)["values"]

    def resample_with_errors(self, draws: Draws) -> tuple[Floats, Floats, Floats]:
        found = self._spread(_values_and_errors, draws)
        return found["values"], found["errors"], found["error"][0]

    def _spread(self, function: Callable[..., Arrays], draws: Draws) -> Arrays:
        check_on_host(self.designs[0].device)
        uncompiled = [replace(design) for design in self.designs]
        return spread(self.workers, function, draws, self.bind, self.data, uncompiled)


def check_on_host(device: Any) -> None:
    if is_gpu(device):
        raise InputError("workers resample on their CPUs, so pass the data as NumPy arrays")


def _values(bind: Bind, data: Any, designs: Sequence[Design], draws: Draws) -> Arrays:
    return {"values": bind(data, designs).resample(draws)}


def _values_and_errors(bind: Bind, data: Any, designs: Sequence[Design], draws: Draws) -> Arrays:
    values, errors, error = bind(data, designs).resample_with_errors(draws)
    return {"values": values, "errors": errors, "error": np.atleast_2d(error)}
