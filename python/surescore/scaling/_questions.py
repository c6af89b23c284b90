"""Questions that are answered from a fit."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.notes import Notes
from surescore.results import Estimate
from surescore.scaling._catalogue import optimal_split, power_law
from surescore.scaling._engine import FittedLaw
from surescore.scaling._fit import fit
from surescore.scaling._result import Fit
from surescore.scaling._table import RunTable, one_row

_STAGES = ("members", "params", "tokens")


def _model_of(fitted: Fit, law: str) -> FittedLaw:
    if not isinstance(fitted, Fit) or fitted.law.removesuffix("-hull") != law:
        raise InputError(f"this question needs a fit of the {law} law")
    return fitted._model


def compute_optimal(fitted: Fit, compute: float | str) -> dict[str, Estimate]:
    """Split a budget of compute between a model's size and its tokens.

    Parameters
    ----------
    fitted
        A fit of the ``"chinchilla"`` law.
    compute
        The budget, in operations. Training takes 6 for each parameter and token.

    Returns
    -------
    dict
        The best ``params`` and ``tokens``, and their ``loss``, each with its interval.

    Examples
    --------
    >>> fitted = surescore.scaling.fit("chinchilla", "runs.csv", n_resamples=200)
    >>> best = surescore.scaling.compute_optimal(fitted, 6e22)
    >>> round(best["params"].estimate * best["tokens"].estimate / 1e22, 6)
    1.0
    """
    model, budget = (
        _model_of(fitted, "chinchilla"),
        RunTable({"compute": compute}).numbers("compute")[0],
    )

    def best(**values: Any) -> Floats:
        split = optimal_split(budget, **values)
        return np.hstack([*split.values(), model.law.formula(**split, **values)])

    _warn_if_loose(fitted, "The optimal split")
    return dict(zip(("params", "tokens", "loss"), model.intervals(best), strict=True))


def least_gap(fitted: Fit, *, params: float | str, tokens: float | str, loss: float) -> Estimate:
    """Return the least gap at which a model of this size can reach `loss`, on a fairness frontier.

    A less discriminatory alternative exists if a model's own gap is above it.

    Parameters
    ----------
    fitted
        A fit of the ``"fairness"`` or ``"fairness-hull"`` law.
    params, tokens
        The size of the model and of its training.
    loss
        The loss that it must reach.

    Returns
    -------
    Estimate
        The gap, which is infinite where the frontier never reaches that loss.

    Examples
    --------
    >>> fitted = surescore.scaling.fit("fairness", "frontier.csv", n_resamples=50, holdout=0)
    >>> gap = surescore.scaling.least_gap(fitted, params="1M", tokens="1M", loss=1.5)
    >>> 0 < gap.estimate < 0.3
    True
    """
    model, given = (
        _model_of(fitted, "fairness"),
        RunTable({"params": params, "tokens": tokens, "loss": loss}),
    )
    size = {name: given.numbers(name) for name in ("params", "tokens")}
    wanted = given.numbers("loss", positive=False)

    def first_reached(**values: Any) -> Floats:
        def at(gap: Floats) -> Any:
            return model.law.formula(**size, gap=gap, **values)

        # The curve is convex: bisect for the first gap at which it is low enough or has turned up.
        low, high = np.maximum(values["C7"] - 1 + 1e-9, 0), values["C7"] - 1e-8
        for _ in range(50):
            middle = (low + high) / 2
            past = (at(middle) <= wanted) | (at(middle + 1e-9) > at(middle))
            low, high = np.where(past, low, middle), np.where(past, middle, high)
        return np.where(at(high) <= wanted, high.round(12), np.inf)

    found = model.intervals(first_reached)[0]
    _warn_if_loose(fitted, "The least gap")
    if found.high == np.inf:
        fits = (
            "The fitted frontier" if found.estimate == np.inf else "In some resamples, the frontier"
        )
        message = f"{fits} never reaches a loss of {wanted[0]:g}, so the least gap is infinite."
        warnings.warn(message, SurescoreWarning, stacklevel=2)
    return found


def _warn_if_loose(fitted: Fit, what: str) -> None:
    if fitted.unpinned:
        message = f"{what} rests on {', '.join(fitted.unpinned)}, which the data do not pin down."
        warnings.warn(message, SurescoreWarning, stacklevel=3)


def answer(
    fitted: Fit,
    *,
    predict: Sequence[Mapping[str, float | str]] = (),
    budgets: Sequence[float | str] = (),
    contested: Sequence[Mapping[str, float | str]] = (),
) -> Fit:
    """Return the fit with the answers to some questions added to ``derived`` and to its report.

    Parameters
    ----------
    fitted
        What `fit` returned.
    predict
        Points to predict, each with a value for every input of the law.
    budgets
        Operations to split between params and tokens, as `compute_optimal` does.
    contested
        Models, each with its ``params``, ``tokens``, ``loss`` and ``gap``. The finding says that a
        less discriminatory alternative exists if the whole interval from `least_gap` is below the
        model's own gap.

    Returns
    -------
    Fit
        A copy of `fitted`, with the answers.

    Examples
    --------
    >>> fitted = surescore.scaling.fit("chinchilla", "runs.csv", n_resamples=200)
    >>> answered = surescore.scaling.answer(fitted, budgets=[1e23])
    >>> len(answered.derived) - len(fitted.derived)
    3
    """
    for name, given in {"predict": predict, "budgets": budgets, "contested": contested}.items():
        if isinstance(given, str | Mapping) or not np.iterable(given):
            raise InputError(f"{name} must be a list, got {given!r}")
    if len(predict) and fitted.law == "annealing":
        raise InputError("a schedule is not one point; give it to Fit.predict in Python")
    derived, finding = dict(fitted.derived), fitted.finding
    for point in map(one_row, predict):
        (derived[f"prediction at {_spelt(point)}"],) = fitted.predict(point)
    for budget in budgets:
        best = compute_optimal(fitted, budget)
        derived |= {f"optimal {name} at {budget}": value for name, value in best.items()}
    for model in map(one_row, contested):
        if set(model) != {"params", "tokens", "loss", "gap"}:
            raise InputError("a contested model needs params, tokens, loss and gap")
        least = least_gap(fitted, **{name: model[name] for name in ("params", "tokens", "loss")})
        derived[f"least gap for {_spelt(model)}"] = least
        exists = "exists" if least.high < model["gap"] else "is not shown to exist"
        finding = f"For {_spelt(model)}, a less discriminatory alternative {exists}. {finding}"
    return replace(fitted, derived=derived, finding=finding)


def _spelt(point: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in point.items())


def limits(table: Any, stages: Sequence[str] = _STAGES, **options: Any) -> Fit:
    """Take the limit of ``loss`` in each of several columns in turn (arXiv 2509.14786).

    Each stage fits a power law within every setting of the later ones, and passes on its asymptote.

    Parameters
    ----------
    table
        A path, a frame, a mapping of columns or a list of records, with a column ``loss``.
    stages
        The columns, in order. Of the default ones, those that the table has are used.
    **options
        Those of `fit`, for the last stage.

    Returns
    -------
    Fit
        The last stage's fit, whose ``E`` is the overall limit. Its scatter carries the earlier
        stages' errors.

    Examples
    --------
    >>> params, tokens = 10.0 ** (np.indices((6, 6)).reshape(2, -1) / 2 + [[7], [9]])
    >>> loss = 1.8 + 400 / params**0.3 + 900 / tokens**0.3
    >>> table = {"params": params, "tokens": tokens, "loss": loss}
    >>> round(surescore.scaling.limits(table, n_resamples=200).parameters["E"].estimate, 2)
    1.8
    """
    if isinstance(stages, str) or not stages or len(set(stages)) < len(stages):
        raise InputError(f"stages must be a list of different columns, got {stages!r}")
    if options.get("drop_highest"):
        raise InputError("drop_highest would drop whole limits; leave the runs out of the table")
    shared = {name: options[name] for name in ("rng", "confidence_level") if name in options}
    source, notes, found = RunTable.of(table, *stages, "loss"), Notes(), {}
    if stages is _STAGES:
        stages = [name for name in stages if name in source] or stages
    for number, stage in enumerate(stages[:-1]):
        later = stages[number + 1 :]
        settings, group = np.unique(
            np.column_stack([source.numbers(name) for name in later]), axis=0, return_inverse=True
        )
        asymptotes = []
        for index, setting in enumerate(settings):
            where = _spelt(dict(zip(later, setting, strict=True)))
            with notes.about(f"the limit in {stage} at {where}").naming_errors():
                part = fit(
                    power_law(stage, "loss"),
                    source.take(group == index),
                    n_resamples=500,
                    holdout=0,
                    **shared,
                )
            asymptotes.append(part.parameters["E"].estimate)
            found[f"limit in {stage} at {where}"] = part.parameters["E"]
            if part._model.freedom == 1:
                notes.add(f"A limit in {stage} rests on only one more point than parameters.")
            if "E" in part.unpinned or not part.converged:
                notes.add(f"The limit in {stage} at {where} is not pinned down.")
            if asymptotes[-1] == 0:
                raise InputError(f"at {where}, the loss shows no limit above 0 in {stage}")
        source = RunTable({**dict(zip(later, settings.T, strict=True)), "loss": asymptotes})
    last = fit(power_law(stages[-1], "loss"), source, **options)
    limit = last.parameters["E"].estimate
    finding = f"In the limit of {', then '.join(stages)}, the loss is {limit:.4g}."
    notes.add(*last.warnings)
    return replace(
        last, finding=f"{finding} {last.finding}", derived=found, warnings=notes.warnings()
    )
