"""Loss along a learning-rate schedule (arXiv 2408.11029)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from surescore._base.arrays import Floats
from surescore._base.errors import InputError
from surescore._inference import encode_labels
from surescore.scaling._law import EXPONENT, Law, Parameter, amplitude, floor
from surescore.scaling._table import Columns, RunTable

_MOST_STEPS, _MOST_STEPS_IN_ALL = 10**7, 10**8
_DECAY = 0.999


def annealing_areas(rates: Floats, decay: float = _DECAY) -> tuple[Floats, Floats]:
    """Return S1 and S2 after every step. Warm-up counts at the peak rate."""
    rates = np.where(np.arange(len(rates)) < rates.argmax(), rates.max(), rates)
    momentum = lfilter([1], [1, -decay], -np.diff(rates, prepend=rates[0]))
    return np.cumsum(rates), np.cumsum(momentum)


class _Annealing(Law):
    _why_not_fitted = "no output, dropped, or at step 0"

    def _read_inputs(self, table: RunTable) -> Columns:
        steps, rates = table.numbers("step", positive=False), table.numbers("lr", positive=False)
        table.refuse(
            (steps % 1 > 0) | (steps < 0) | (steps > _MOST_STEPS) | (rates < 0),
            f"step must be whole and from 0 to {_MOST_STEPS:,}, and lr must not be negative",
        )
        runs = encode_labels(self._runs(table))
        order = np.lexsort((steps, runs))
        schedules = np.split(order, np.flatnonzero(np.diff(runs[order])) + 1)
        if sum(steps[rows[-1]] for rows in schedules) > _MOST_STEPS_IN_ALL:
            raise InputError(f"the runs may have at most {_MOST_STEPS_IN_ALL:,} steps in all")
        areas = np.zeros((2, len(steps)))
        for rows in schedules:
            if (np.diff(steps[rows]) == 0).any() or not rates[rows].any():
                raise InputError("a run needs distinct steps and a positive lr; name runs in `run`")
            every = np.interp(np.arange(1, steps[rows[-1]] + 1), steps[rows], rates[rows])
            if len(begun := rows[steps[rows] > 0]):
                areas[:, begun] = np.array(annealing_areas(every))[:, steps[begun].astype(int) - 1]
        return {"S1": areas[0], "S2": areas[1]}

    def _rows_to_fit(self, inputs: Columns, output: Floats) -> NDArray[np.bool_]:
        return ~np.isnan(output) & (inputs["S1"] > 0)

    def _runs(self, table: RunTable) -> NDArray[Any]:
        return table.labels("run") if "run" in table else np.zeros(table.n_rows, int)

    def _scale(self, table: RunTable, inputs: Columns) -> Floats:
        return table.numbers("step", positive=False)


ANNEALING = _Annealing(
    name="annealing",
    formula=lambda S1, S2, L0, A, alpha, C: L0 + A / S1**alpha - C * S2,
    inputs=["S1", "S2"],
    output="loss",
    parameters=lambda data: {
        "L0": floor(data["loss"]),
        "A": amplitude(data["S1"], data["loss"]),
        "alpha": EXPONENT,
        "C": Parameter([0], low=0),
    },
)
