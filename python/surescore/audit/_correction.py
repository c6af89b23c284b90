"""A judge's mean score, corrected by a few reference labels."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from surescore._base.arrays import Floats, Integers
from surescore._base.errors import InputError
from surescore._inference import group_members
from surescore._small_samples import (
    LEAST_P_VALUE,
    Influence,
    Spread,
    degrees_of_freedom,
    share_interval,
)
from surescore.audit import _checks
from surescore.audit._level import Level
from surescore.audit._result import Audit, headline
from surescore.resampling import adjust_p_values
from surescore.results import Estimate

_MOST_MODELS = 200
_METHOD = "Prediction-powered inference with a tuned weight, and a t interval."


class _Corrected(NamedTuple):
    """One model's score. `errors` is what each of the independent `units` adds to its error."""

    score: Estimate
    measures: dict[str, Any]
    n_labels: int
    variance: float
    freedom: float
    units: Integers
    errors: Floats


def corrected_score(
    verdicts: Any,
    labels: Any,
    *,
    models: Any = None,
    clusters: Any = None,
    confidence_level: float = 0.95,
) -> Audit:
    """Estimate true mean scores by prediction-powered inference (PPI++, arXiv 2311.01453).

    Parameters
    ----------
    verdicts
        The judge's score for every row.
    labels
        The reference score for a random subset of each model's rows, and NaN for the rest.
    models
        Whose answer each row is. Each model is corrected by its own labels, since a judge may be
        kinder to one of them.
    clusters
        A label for each row, such as its item's id. Rows that share one are not independent, which
        pairs the models on the items that they share.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.

    Returns
    -------
    Audit
        With several models, ``rows`` has each one's score and then each pair's difference, with
        p-values adjusted by Holm's method. The headline is the difference between the best two.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.random(3000) < 0.6
    >>> lenient = truth | (rng.random(3000) < 0.3)
    >>> labels = np.where(np.arange(3000) < 300, truth, np.nan)
    >>> found = surescore.audit.corrected_score(lenient, labels)
    >>> bool(found.low < 0.6 < found.high < lenient.mean())
    True
    """
    level = Level(confidence_level)
    judged = _checks.numbers("verdicts", verdicts)
    count = len(judged)
    reference = _checks.numbers("labels", labels, count=count, gaps=True)
    units = np.arange(count) if clusters is None else _checks.groups("clusters", clusters, count)[0]
    model, names = _checks.groups("models", np.zeros(count) if models is None else models, count)
    if len(names) > _MOST_MODELS:
        raise InputError(f"models has {len(names):,} names; the limit is {_MOST_MODELS}")
    found = {
        str(name): _correct(
            judged[at], reference[at], units[at], level, f" for {name}" * (len(names) > 1)
        )
        for name, at in zip(names, group_members(model), strict=True)
    }
    if len(found) > 1:
        return _between(found, count, level, is_paired=clusters is not None)
    (one,) = found.values()
    return Audit(
        audit="corrected_score",
        finding=f"The judge gives {judged.mean():.3g}; corrected by {one.n_labels:,} labels, "
        f"the score is {one.score.estimate:.3g}.",
        statistic="corrected mean score",
        **headline(one.score),
        measures=one.measures,
        method=_METHOD,
        n_items=count,
        confidence_level=level.confidence,
    )


def _correct(
    judged: Floats, reference: Floats, units: Integers, level: Level, whose: str
) -> _Corrected:
    known = ~np.isnan(reference)
    truth, seen, unseen = reference[known], judged[known], judged[~known]
    n, n_units = len(truth), len(np.unique(units[known]))
    if n_units < 3 or len(unseen) < 2:
        raise InputError(
            f"PPI needs 3 labelled items and 2 unlabelled, got {n_units} and {len(unseen)}{whose}"
        )
    scatter = (1 + n / len(unseen)) * judged.var(ddof=1)
    trust = float(np.clip(np.cov(truth, seen)[0, 1] / scatter, 0, 1)) if scatter else 0.0
    residuals, is_binary = truth - trust * seen, np.isin(truth, (0, 1)).all()
    # A small sample often holds few of the judge's errors, or none. One of each kind is assumed,
    # as in Agresti and Coull's interval, or the interval would be too narrow.
    assumed = [1 - trust * judged.min(), -trust * judged.max()] if is_binary else []
    variance = np.append(residuals, assumed).var(ddof=1) / n
    variance += trust**2 * unseen.var(ddof=1) / len(unseen)
    errors = np.empty(len(judged))
    errors[known] = (residuals - residuals.mean()) / n
    errors[~known] = trust * (unseen - unseen.mean()) / len(unseen)
    distinct, unit = np.unique(units, return_inverse=True)
    summed = np.asarray(np.bincount(unit, errors), float)
    variance += max(float(summed @ summed - errors @ errors), 0) * n_units / (n_units - 1)
    # Uneven clusters count for fewer, among the labelled rows and among all of them.
    estimate, labelled = trust * unseen.mean() + residuals.mean(), np.bincount(unit[known])
    shares = np.bincount(unit) / len(unit)
    whole = Spread.of(Influence(np.array([estimate]), shares[None], (summed / (1 - shares))[None]))
    freedom = min(n_units - 2, whole.df.item(), degrees_of_freedom(labelled[None] / n).item())
    variance = max(variance, whole.variance.item())
    spread = replace(whole, variance=np.array([variance]), df=np.array([freedom]))
    score = level.interval(spread.of_binary_scores(bool(is_binary)))
    if is_binary:
        low, high = share_interval(spread, level.alpha, len(judged))[:, 0]
        ends = np.clip([score.estimate, min(score.low, low), max(score.high, high)], 0, 1)
        score = Estimate(*ends.tolist())
    measures = {
        "the judge alone": float(judged.mean()),
        "the labels alone": level.mean(truth, (0, 1) if is_binary else None, units[known]),
        "weight on the judge": trust,
    }
    return _Corrected(score, measures, n, variance, freedom, distinct, summed)


def _between(found: dict[str, _Corrected], n_rows: int, level: Level, *, is_paired: bool) -> Audit:
    names = sorted(found, key=lambda name: -found[name].score.estimate)
    pairs = list(itertools.combinations(names, 2))
    gaps, p_values = zip(*(_difference(found[a], found[b], level) for a, b in pairs), strict=True)
    adjusted = adjust_p_values(p_values).tolist()

    def row(a: str, b: str | None, score: Estimate, p_value: float | None) -> dict[str, Any]:
        alone = found[a].measures["the judge alone"] - (
            found[b].measures["the judge alone"] if b else 0
        )
        return {
            "model": a,
            "versus": b,
            "corrected": score,
            "judge alone": alone,
            "p_value": p_value,
        }

    a, b = pairs[0]
    claim = level.verdict(
        adjusted[0], f"{a} is better than {b}", f"{a} and {b} cannot be told apart"
    )
    return Audit(
        audit="corrected_score",
        finding=f"Corrected by the labels, {claim}: they score {found[a].score.estimate:.3g} and "
        f"{found[b].score.estimate:.3g}.",
        statistic=f"corrected difference, {a} less {b}",
        **headline(gaps[0]),
        p_value=adjusted[0],
        rows=[row(name, None, found[name].score, None) for name in names]
        + [row(*pair, gap, p) for pair, gap, p in zip(pairs, gaps, adjusted, strict=True)],
        method=f"{_METHOD} Each model has its own weight and labels, and differences "
        + ("are paired on shared items." if is_paired else "take the rows as independent."),
        n_items=n_rows,
        confidence_level=level.confidence,
    )


def _difference(a: _Corrected, b: _Corrected, level: Level) -> tuple[Estimate, float]:
    _, in_a, in_b = np.intersect1d(a.units, b.units, assume_unique=True, return_indices=True)
    shared = float(a.errors[in_a] @ b.errors[in_b])
    gap, variance = a.score.estimate - b.score.estimate, a.variance + b.variance - 2 * shared
    spread = Spread.normal(gap, max(variance, 0), min(a.freedom, b.freedom))
    return level.interval(spread), max(float(spread.p_value()), LEAST_P_VALUE)
