"""The `fit` function."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.checks import Rng, fraction, whole_number
from surescore._base.errors import InputError
from surescore._inference import StudyOptions
from surescore.scaling._catalogue import LAWS
from surescore.scaling._engine import FittedLaw
from surescore.scaling._law import Law, equation
from surescore.scaling._result import BacktestPoint, Fit, ParameterEstimate
from surescore.scaling._table import Columns, RunTable, one_row

RESAMPLES = (20, 10**6)
_BACKTEST_RESAMPLES = 500
_LOOSE_RATIO = 100


def fit(
    law: str | Law,
    table: Any,
    *,
    n_resamples: int = 4000,
    rng: Rng = 0,
    confidence_level: float = 0.95,
    fixed: Mapping[str, float] | None = None,
    holdout: float = 0.2,
    drop_highest: int = 0,
) -> Fit:
    """Fit a scaling law from many starts, with bootstrap intervals and a back-test.

    Parameters
    ----------
    law
        A name from the catalogue, or a `Law`.
    table
        A path, a frame, a mapping of columns or a list of records. If it has a column ``run``,
        whole runs are resampled. Rows with no output are not fitted.
    n_resamples, rng
        The number of resamples, and their seed.
    confidence_level
        The level of the intervals.
    fixed
        Parameters to hold at known values.
    holdout
        The share of the distinct scales, from the top, that the back-test predicts.
    drop_highest
        Leave out this many rows with the highest output, such as diverged runs.

    Returns
    -------
    Fit
        The parameters with their intervals, and the back-test.

    Examples
    --------
    >>> runs = {"x": ["70M", "160M", "410M", "1B", "2.8B"], "y": [3.62, 3.27, 2.95, 2.73, 2.52]}
    >>> round(surescore.scaling.fit("power", runs).parameters["alpha"].estimate, 1)
    0.3
    """
    if not isinstance(law, Law):
        if law not in LAWS:
            raise InputError(f"unknown law {law!r}; the names are {', '.join(LAWS)}")
        law = LAWS[law]
    options = StudyOptions.checked(confidence_level, n_resamples, rng, RESAMPLES)
    source = RunTable.of(table, *law.inputs, law.output)
    holdout, known = fraction("holdout", holdout, ends=True), one_row(fixed or {})
    output, trained = law._read_output(source), law._trained_on(source)
    inputs = trained._read_inputs(source)
    rows = np.flatnonzero(law._rows_to_fit(inputs, output))
    dropped = whole_number("drop_highest", drop_highest, low=0, high=len(rows))
    rows = np.sort(rows[np.argsort(output[rows], kind="stable")[: len(rows) - dropped]])
    runs, scales = law._runs(source), law._scale(source, inputs)

    def model_of(used: Any, law: Law, columns: Columns, count: int) -> FittedLaw:
        points = {name: column[used] for name, column in columns.items()}
        own_runs, own = None if runs is None else runs[used], replace(options, n_resamples=count)
        return FittedLaw(law, points, output[used], runs=own_runs, fixed=known, options=own)

    model = model_of(rows, trained, inputs, options.n_resamples)
    notes, backtest = model.notes, []
    if left_out := source.n_rows - len(rows):
        notes.add(f"Rows not fitted ({law._why_not_fitted}): {left_out:,}.")
    levels = np.unique(scales[rows][~np.isnan(scales[rows])])
    if holdout and len(levels):
        is_held = scales[rows] >= levels[-math.ceil(holdout * len(levels))]
        held, rest = rows[is_held], rows[~is_held]
        try:
            earlier = law._trained_on(source.take(rest))
            known_then = inputs if earlier is trained else earlier._read_inputs(source)
            smaller = model_of(
                rest, earlier, known_then, min(options.n_resamples, _BACKTEST_RESAMPLES)
            )
        except InputError:
            notes.add("There are too few points for a back-test, so nothing checks the law's form.")
        else:
            held = held[np.argsort(scales[held], kind="stable")]
            predictions = smaller.predict({name: x[held] for name, x in known_then.items()})
            backtest = [
                BacktestPoint(
                    scale=float(scales[row]), observed=float(output[row]), predicted=predicted
                )
                for row, predicted in zip(held, predictions, strict=True)
            ]
            notes.add(*_misses(backtest, smaller))
    return _describe(model, backtest, scales[rows], output[rows])


def _misses(backtest: list[BacktestPoint], model: FittedLaw) -> list[str]:
    if lost := sum(math.isnan(row.predicted.estimate) for row in backtest):
        return [
            f"The law extrapolates poorly: it is undefined at {lost} of {len(backtest)} "
            "held-out points."
        ]
    with np.errstate(all="ignore"):
        observed, low, high = (
            model.link(np.array(values))
            for values in zip(
                *((row.observed, row.predicted.low, row.predicted.high) for row in backtest),
                strict=True,
            )
        )
    missed = np.count_nonzero(np.maximum(low - observed, observed - high) > 2 * model.noise + 1e-9)
    message = f"The law extrapolates poorly: it misses {missed} of {len(backtest)} held-out points."
    return [message] if 2 * missed > len(backtest) else []


def _describe(
    model: FittedLaw, backtest: list[BacktestPoint], scales: Floats, observed: Floats
) -> Fit:
    law, values = model.law, model.values()
    parameters, unpinned = {}, []
    for name, bounds in model.parameters.items():
        (found,) = model.intervals(partial(_pick, name))
        low, high, error = found.low, found.high, float(values[name][1:].std(ddof=1))
        if name in model.unidentified:
            low, high, error = (
                max(bounds.low, 0) if bounds.log else bounds.low,
                bounds.high,
                math.inf,
            )
        at_bound = np.isclose([low, high], [bounds.low, bounds.high], rtol=1e-6, atol=0).any()
        # A multiplier's size depends on its input's units, so its exponent is judged instead.
        wide = (
            high > _LOOSE_RATIO * low and bounds.high < math.inf
            if bounds.log
            else high - low > 2 * abs(found.estimate)
        )
        if name in model.free and (at_bound or wide or name in model.unidentified):
            unpinned.append(name)
        parameters[name] = ParameterEstimate(found.estimate, low, high, standard_error=error)
    if model.freedom == 1:
        model.notes.add(
            "There is only one more point than free parameters, so the data barely show their "
            "noise, and the intervals are rough. Add points, or fix a parameter."
        )
    if unpinned:
        model.notes.add(f"The data do not pin down {', '.join(unpinned)}; extrapolate with care.")
    errors = [abs(row.predicted.estimate - row.observed) for row in backtest]
    error = float(np.mean(errors)) if errors else math.nan
    finding = f"The {law.name} law was fitted to {len(observed):,} points"
    if not model.converged:
        finding += ", but did not converge."
    elif errors and math.isnan(error):
        finding += ", but failed its back-test."
    elif errors:
        finding += (
            f". Fitted without the {len(errors):,} largest, its mean error on them is {error:.2g}."
        )
    else:
        finding += ", with no back-test."
    loss = "least squares" if model.delta == math.inf else f"a Huber loss (delta {model.delta:.2g})"
    conclusion = law._conclusion(
        {name: draws[1:, 0] for name, draws in values.items()}, model.inputs, model.options.alpha
    )
    return Fit(
        law=law.name,
        finding=f"{conclusion} {finding}".strip(),
        equation=equation(law, {name: one.estimate for name, one in parameters.items()}),
        parameters=parameters,
        derived={name: model.intervals(function)[0] for name, function in law.derived.items()},
        unpinned=tuple(unpinned),
        backtest=tuple(backtest),
        backtest_error=error,
        objective=model.objective,
        converged=model.converged,
        method=f"Fitted by {loss} on {law.residuals} residuals, from many starts. "
        f"Intervals come from resampling {model.resampled}.",
        confidence_level=model.options.confidence_level,
        n_items=len(observed),
        n_resamples=model.options.n_resamples,
        seed=model.options.seed,
        warnings=model.notes.warnings(),
        _model=model,
        _scales=scales,
        _observed=observed,
    )


def _pick(name: str, /, **values: Any) -> Any:
    return values[name]
