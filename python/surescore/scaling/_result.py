"""What `fit` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from surescore._base.arrays import Floats
from surescore._base.records import Record
from surescore.results import Estimate, Study
from surescore.scaling._engine import FittedLaw
from surescore.scaling._layout import lay_out_fit
from surescore.scaling._table import RunTable


@dataclass(frozen=True, eq=False, kw_only=True)
class ParameterEstimate(Estimate):
    """A fitted parameter.

    Attributes
    ----------
    estimate, low, high
        Its value and interval.
    standard_error
        The standard deviation of its resampled values.

    Examples
    --------
    >>> fitted = surescore.scaling.fit("chinchilla", "runs.csv", n_resamples=200)
    >>> round(fitted.parameters["E"].estimate, 1)
    1.8
    """

    standard_error: float


@dataclass(frozen=True, eq=False, kw_only=True)
class BacktestPoint(Record):
    """A held-out point, and what a fit to the smaller scales predicts for it.

    Attributes
    ----------
    scale
        Its size, such as its compute.
    observed, predicted
        Its real output, and the prediction with its interval.

    Examples
    --------
    >>> fitted = surescore.scaling.fit("chinchilla", "runs.csv", n_resamples=200)
    >>> point = fitted.backtest[-1]
    >>> abs(point.predicted.estimate - point.observed) < 0.05
    True
    """

    scale: float
    observed: float
    predicted: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(Study):
    """A fitted law. Intervals are for the curve itself, assuming that the law's form is right.

    Attributes
    ----------
    law
        Its name.
    finding
        The answer in a sentence or two.
    equation
        The law with its fitted values, or None if its formula cannot be written out.
    parameters
        Each one's value, interval and standard error.
    derived
        Functions of the parameters, and the answers to any questions asked.
    unpinned
        The parameters that the data do not pin down.
    backtest
        The largest scales, as predicted by a fit to the rest.
    backtest_error
        Their mean absolute error, or NaN if they could not be predicted.
    objective
        The sum of the residuals' Huber losses.
    converged
        Whether the search found a minimum.
    method, confidence_level, n_resamples, seed
        How the intervals were made.
    n_items
        How many points were fitted.
    warnings
        What was left out, or needs care.

    Examples
    --------
    >>> fitted = surescore.scaling.fit("chinchilla", "runs.csv", n_resamples=200)
    >>> (loss,) = fitted.predict({"params": "70B", "tokens": "1.4T"})
    >>> round(loss.estimate, 1)
    1.9
    """

    _lay_out = lay_out_fit

    law: str
    finding: str
    equation: str | None = None
    parameters: Mapping[str, ParameterEstimate]
    derived: Mapping[str, Estimate]
    unpinned: tuple[str, ...]
    backtest: tuple[BacktestPoint, ...]
    backtest_error: float
    objective: float
    converged: bool
    method: str
    confidence_level: float
    n_items: int
    n_resamples: int
    seed: int
    warnings: tuple[str, ...]
    _model: FittedLaw = field(repr=False)
    _scales: Floats = field(repr=False)
    _observed: Floats = field(repr=False)

    def predict(self, table: Any) -> list[Estimate]:
        """Return the law's value and its interval at some points.

        Parameters
        ----------
        table
            Values of the law's inputs, in any form that `fit` takes, such as ``{"x": "7B"}``.

        Returns
        -------
        list of Estimate
            One for each row.
        """
        return self._model.predict(self._model.law._read_inputs(RunTable.of(table)))

    def __repr__(self) -> str:
        return self.report().to_text()
