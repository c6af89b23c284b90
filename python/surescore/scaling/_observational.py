"""Observational laws: a score as a function of the principal components of public benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.checks import whole_number
from surescore._base.errors import InputError
from surescore.scaling._catalogue import sigmoid
from surescore.scaling._fit import fit
from surescore.scaling._law import Law, Parameter
from surescore.scaling._result import Fit
from surescore.scaling._table import Columns, RunTable

_IMPUTING_ROUNDS = 200


def _rates(table: RunTable, name: str) -> Floats:
    values = table.numbers(name, positive=False, gaps=True)
    table.refuse((values < 0) | (values > 1), f"{name} must be a rate in [0, 1]")
    return values


class Components:
    """A centred, unstandardised PCA, after gaps are filled from the first component."""

    def __init__(self, scores: Floats) -> None:
        gaps = np.isnan(scores)
        if gaps.all(axis=0).any():
            raise InputError("every benchmark needs a score for some model")
        filled = np.where(gaps, np.nanmean(scores, axis=0), scores)
        for _ in range(_IMPUTING_ROUNDS if gaps.any() else 1):
            self._mean = filled.mean(axis=0)
            _, strengths, axes = np.linalg.svd(filled - self._mean, full_matrices=False)
            self._axes = axes * np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
            filled = self._fill(scores)
        self.explained = np.cumsum(strengths**2) / max((strengths**2).sum(), 1e-300)

    def project(self, scores: Floats) -> Floats:
        return np.asarray((self._fill(scores) - self._mean) @ self._axes.T)

    def _fill(self, scores: Floats) -> Floats:
        loadings = np.where(np.isnan(scores), 0, self._axes[0])
        along = (np.nan_to_num(scores - self._mean) * loadings).sum(axis=1)
        level = along / np.maximum((loadings**2).sum(axis=1), 1e-12)
        return np.where(
            np.isnan(scores), np.clip(self._mean + np.outer(level, self._axes[0]), 0, 1), scores
        )


@dataclass(frozen=True, kw_only=True)
class _Observational(Law):
    benchmarks: Sequence[str]
    components: Components | None = None

    def _scores(self, table: RunTable) -> Floats:
        scores = np.column_stack([_rates(table, name) for name in self.benchmarks])
        table.refuse(np.isnan(scores).all(axis=1), "there is no score on any benchmark")
        return scores

    def _trained_on(self, table: RunTable) -> Law:
        if table.n_rows <= len(self.inputs):
            raise InputError(f"{len(self.inputs)} components need more than {table.n_rows} models")
        return replace(self, components=Components(self._scores(table)))

    def _read_inputs(self, table: RunTable) -> Columns:
        assert self.components is not None
        return dict(zip(self.inputs, self.components.project(self._scores(table)).T, strict=False))

    def _read_output(self, table: RunTable) -> Floats:
        return _rates(table, self.output)

    def _scale(self, table: RunTable, inputs: Columns) -> Floats:
        return table.numbers("compute", gaps=True) if "compute" in table else inputs["S1"]

    def _line(self, scales: Floats, values: Any) -> None:
        return None

    def _conclusion(self, draws: Any, inputs: Columns, alpha: float) -> str:
        assert self.components is not None
        share = self.components.explained[len(self.inputs) - 1]
        return f"The components hold {share:.1%} of the benchmarks' variance."


def observational(
    table: Any, *, target: str, benchmarks: Sequence[str], components: int = 3, **options: Any
) -> Fit:
    """Fit ``target = b + (1 - b) * sigmoid(w . S + c)`` over models (arXiv 2405.10938).

    Parameters
    ----------
    table
        A path, a frame, a mapping of columns or a list of records, with a row for each model.
    target
        The column to predict.
    benchmarks
        The columns to predict it from, which are rates and may have gaps.
    components
        How many of their principal components make up S.
    **options
        Those of `fit`.

    Returns
    -------
    Fit
        Its back-test holds out the largest ``compute``, or without that column the highest first
        component, and learns its own components.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> rates = 1 / (1 + np.exp(-rng.normal(size=40) - rng.normal(0, 0.1, (3, 40))))
    >>> table = dict(zip(["maths", "code", "agent"], rates))
    >>> inputs = {"target": "agent", "benchmarks": ["maths", "code"], "components": 1}
    >>> surescore.scaling.observational(table, **inputs, n_resamples=200).converged
    True
    """
    if isinstance(benchmarks, str) or target in benchmarks:
        raise InputError("benchmarks must be a list of columns, without the target")
    numbers = range(
        1, 1 + whole_number("components", components, low=1, high=min(len(benchmarks), 14))
    )

    def formula(b: Any, c: Any, **named: Any) -> Any:
        return b + (1 - b) * sigmoid(sum((named[f"w{k}"] * named[f"S{k}"] for k in numbers), c))

    weights = {f"w{k}": Parameter([0]) for k in numbers}
    law = _Observational(
        name="observational",
        formula=formula,
        inputs=[f"S{k}" for k in numbers],
        output=target,
        parameters={
            "b": Parameter((0.01, 0.15), low=0, high=0.2),
            "c": Parameter((-2, 0)),
            **weights,
        },
        residuals="linear",
        benchmarks=list(benchmarks),
    )
    return fit(law, RunTable.of(table, target, *benchmarks), **options)
