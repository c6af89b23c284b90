"""What a law is: a formula, and bounds and starting points for its parameters."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from math import inf
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from surescore._base.arrays import Floats
from surescore._base.errors import InputError
from surescore.scaling._table import Columns, RunTable

# The scale on which residuals are measured, and the way back from it.
LINKS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "linear": (lambda y: y, lambda z: z),
    "log": (np.log, np.exp),
    "loglog": (lambda y: -np.log(-np.log(y)), lambda z: np.exp(-np.exp(-z))),
}


@dataclass(frozen=True)
class Parameter:
    """How a fit searches for one parameter of a `Law`.

    Parameters
    ----------
    starts
        Some likely values. Fits begin at combinations of all the parameters' starts.
    low, high
        The bounds of its value.
    log
        Whether it is positive and moves by ratios, as a multiplier does.

    Examples
    --------
    >>> exponent = surescore.scaling.Parameter([0.1, 0.5], low=0, high=2)
    """

    starts: Sequence[float]
    _: KW_ONLY
    low: float = -inf
    high: float = inf
    log: bool = False

    def __post_init__(self) -> None:
        if not len(self.starts) or not self.low < self.high or (self.log and min(self.starts) <= 0):
            raise InputError(
                f"a parameter needs a start, positive with log, and low < high: {self}"
            )

    def _internal(self, values: Any) -> Floats:
        return np.log(np.clip(values, 1e-100, 1e100)) if self.log else np.asarray(values, float)


@dataclass(frozen=True, kw_only=True)
class Law:
    """A scaling law of your own, for `fit`.

    Parameters
    ----------
    name
        What reports call it.
    formula
        Takes the inputs and the parameters by name. Parameters may go through arithmetic, ``**``,
        ``np.exp``, ``np.log`` and ``np.sqrt``.
    inputs
        The table's columns that it reads, which must be positive.
    output
        The column that it predicts.
    parameters
        A `Parameter` for each name, or a function of the columns that returns them.
    residuals
        Their scale: ``"log"``, ``"linear"``, or ``"loglog"`` for rare rates.
    huber
        Where their loss turns linear. By default, at 1.345 times their robust spread.
    derived
        Functions of the parameters, by name, to report with intervals.

    Examples
    --------
    >>> from surescore.scaling import Law, Parameter
    >>> parameters = {"A": Parameter([10], log=True), "alpha": Parameter([0.1, 0.5], low=0)}
    >>> law = Law(
    ...     name="pure power",
    ...     formula=lambda params, A, alpha: A / params**alpha,
    ...     inputs=["params"],
    ...     output="loss",
    ...     parameters=parameters,
    ... )
    >>> surescore.scaling.fit(law, "runs.csv", n_resamples=200).equation
    'loss = ... / params^...'
    """

    name: str
    formula: Callable[..., Any]
    inputs: Sequence[str]
    output: str
    parameters: Mapping[str, Parameter] | Callable[[Columns], Mapping[str, Parameter]]
    residuals: str = "log"
    huber: float | None = None
    derived: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.residuals not in LINKS or not (self.huber is None or self.huber > 0):
            raise InputError(f"residuals must be one of {', '.join(LINKS)}, and huber positive")

    # The catalogue's laws refine what follows.

    _why_not_fitted: ClassVar[str] = "no output, or dropped"

    def _read_inputs(self, table: RunTable) -> Columns:
        return {name: table.numbers(name) for name in self.inputs}

    def _read_output(self, table: RunTable) -> Floats:
        values = table.numbers(self.output, positive=self.residuals != "linear", gaps=True)
        if self.residuals == "loglog":
            table.refuse(values >= 1, f"{self.output} must be below 1")
        return values

    def _rows_to_fit(self, inputs: Columns, output: Floats) -> NDArray[np.bool_]:
        return ~np.isnan(output)

    def _runs(self, table: RunTable) -> NDArray[Any] | None:
        return table.labels("run") if "run" in table else None

    def _scale(self, table: RunTable, inputs: Columns) -> Floats:
        """How far each row is extrapolated: the back-test holds out the largest."""
        return inputs[self.inputs[0]]

    def _trained_on(self, table: RunTable) -> "Law":
        """Return the law with any preprocessing learnt from these rows alone."""
        return self

    def _line(self, scales: Floats, values: Mapping[str, Any]) -> tuple[str, Columns] | None:
        """Return the plot's axis, and the inputs along it."""
        return (self.inputs[0], {self.inputs[0]: scales}) if len(self.inputs) == 1 else None

    def _conclusion(self, draws: Mapping[str, Floats], inputs: Columns, alpha: float) -> str:
        """Answer the law's own question from the parameters' resamples, if it has one."""
        return ""


_SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(5)
# Each operator's sign, and how tightly it and its two operands bind.
_OPERATORS: dict[Any, tuple[str, int, int, int]] = {
    np.add: (" + ", _SUM, _SUM, _SUM),
    np.subtract: (" - ", _SUM, _SUM, _PRODUCT),
    np.multiply: (" * ", _PRODUCT, _PRODUCT, _POWER),
    np.divide: (" / ", _PRODUCT, _PRODUCT, _POWER),
    np.power: ("^", _POWER, _ATOM, _SIGNED),
}
_LONGEST = 500


class _Term(NDArrayOperatorsMixin):
    def __init__(self, text: str, binding: int = _ATOM) -> None:
        if len(text) > _LONGEST:
            raise ValueError("too long to read")
        self.text, self.binding = text, binding

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any) -> "_Term":
        terms = [
            one if isinstance(one, _Term) else _Term(f"{one:.4g}", _SIGNED if one < 0 else _ATOM)
            for one in inputs
        ]
        if function is np.negative:
            return _Term(f"-{terms[0].within(_POWER)}", _SIGNED)
        if function not in _OPERATORS:
            return _Term(f"{function.__name__}({', '.join(one.text for one in terms)})")
        sign, binding, left, right = _OPERATORS[function]
        return _Term(terms[0].within(left) + sign + terms[1].within(right), binding)

    def __bool__(self) -> bool:
        raise TypeError("a branch has no one equation")


def equation(law: Law, values: Mapping[str, float]) -> str | None:
    """Run the formula on names. That fails if it does more than arithmetic with its inputs."""
    terms = {name: _Term(f"{x:.4g}", _SIGNED if x < 0 else _ATOM) for name, x in values.items()}
    try:
        found = law.formula(**{name: _Term(name) for name in law.inputs}, **terms)
        return f"{law.output} = " + re.sub(r"(?<=\d)e\+0?", "e", found.text.replace("+ -", "- "))
    except Exception:
        return None


EXPONENT = Parameter((0.1, 0.3, 1), low=1e-4, high=5)


def amplitude(x: Floats, y: Floats) -> Parameter:
    """Start where ``A / x**alpha`` is about the size of y's range, for each start of alpha."""
    return Parameter(
        [(np.ptp(y) or y[0]) * x.min() ** alpha for alpha in EXPONENT.starts], log=True
    )


def floor(y: Floats) -> Parameter:
    return Parameter((0.3 * y.min(), 0.9 * y.min()), low=0, high=y.max())


def spread_over(x: Floats) -> Parameter:
    return Parameter(
        np.geomspace(x.min(), 3 * x.max(), 4).tolist(),
        low=x.min() / 1e4,
        high=x.max() * 1e4,
        log=True,
    )


def range_of(scores: Floats) -> dict[str, Any]:
    """Scores that all lie in [0, 1] are rates, and the curve stays there too."""
    return {"low": 0, "high": 1} if scores.min() >= 0 and scores.max() <= 1 else {}
