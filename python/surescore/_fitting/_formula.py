"""A formula, recorded for the core and bound to its points."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from surescore._base.arrays import Floats
from surescore._base.errors import InputError
from surescore._base.native import core

_PARAMETER, _COLUMN = 0, 1
_OPERATIONS: dict[Any, int] = {
    np.add: 2,
    np.subtract: 3,
    np.multiply: 4,
    np.divide: 5,
    np.exp: 6,
    np.log: 7,
}
_MOST_FACTORS = 16


def _power(base: Any, exponent: Any) -> Any:
    """A whole power is a product, so that its base may be negative."""
    if isinstance(exponent, Real) and exponent in range(-_MOST_FACTORS, _MOST_FACTORS + 1):
        product = math.prod([base] * abs(round(exponent)))
        return 1 / product if exponent < 0 else product
    return np.exp(exponent * np.log(base))


_REWRITES: dict[Any, Any] = {
    np.negative: lambda x: 0 - x,
    np.sqrt: lambda x: x**0.5,
    np.square: lambda x: x * x,
    np.power: _power,
}
_ALLOWED = "a formula may put its parameters through +, -, *, /, **, np.exp, np.log and np.sqrt"


class Tape:
    """Whatever involves no parameter stays a NumPy array, and is recorded as a column."""

    def __init__(self, n_points: int) -> None:
        self.n_points = n_points
        self.nodes: list[tuple[int, int, int]] = []
        self.columns: list[NDArray[np.float64]] = []

    def parameter(self, number: int) -> "Traced":
        return self.record(_PARAMETER, number, number)

    def record(self, operation: int, a: int, b: int) -> "Traced":
        self.nodes.append((operation, a, b))
        return Traced(self, len(self.nodes) - 1)

    def node_of(self, value: Any) -> int:
        if isinstance(value, Traced):
            return value.node
        self.columns.append(np.broadcast_to(np.asarray(value, float), self.n_points))
        return self.record(_COLUMN, len(self.columns) - 1, len(self.columns) - 1).node


class Traced(NDArrayOperatorsMixin):
    def __init__(self, tape: Tape, node: int) -> None:
        self.tape, self.node = tape, node

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if (
            method != "__call__"
            or options
            or not (function in _REWRITES or function in _OPERATIONS)
        ):
            raise InputError(f"{_ALLOWED}, and not in place; got np.{function.__name__}")
        if function in _REWRITES:
            return _REWRITES[function](*inputs)
        operands = [self.tape.node_of(value) for value in inputs]
        return self.tape.record(_OPERATIONS[function], operands[0], operands[-1])

    def __array_function__(self, function: Any, *_: Any) -> Any:
        raise InputError(f"{_ALLOWED}; got np.{function.__name__}")


MOST_PARAMETERS = 16


class Solutions(NamedTuple):
    parameters: Floats  # [fits, parameters]
    objective: Floats  # Not finite where the formula was undefined at the start.
    converged: NDArray[np.bool_]


class Solver:
    """`formula` maps parameters to a value at each point; `bounds` is ``[2, parameters]``."""

    def __init__(
        self, formula: Callable[[Sequence[Any]], Any], n_points: int, bounds: Floats
    ) -> None:
        tape = Tape(n_points)
        with np.errstate(all="ignore"):
            value = formula([tape.parameter(number) for number in range(bounds.shape[1])])
        if not isinstance(value, Traced):
            raise InputError("the formula does not depend on any free parameter")
        self._nodes = np.array(tape.nodes[: value.node + 1])
        self._columns, self._bounds = np.reshape(tape.columns, (-1, n_points)), bounds

    def fit(self, starts: Floats, targets: Floats, weights: Floats, delta: float) -> Solutions:
        """Minimise the weighted Huber loss. Each array is one row for all fits, or one for each."""
        rows = np.atleast_2d(starts, targets, weights)
        found = core.fit_many(self._nodes, self._columns, self._bounds, delta, *rows)
        return Solutions(found[:, :-2], found[:, -2], found[:, -1] > 0)
