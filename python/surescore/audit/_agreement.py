"""How well a judge agrees with reference labels."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Integers
from surescore._base.checks import Rng, choice
from surescore._base.errors import InputError
from surescore._inference import encode_labels, is_missing
from surescore.audit import _checks
from surescore.audit._level import Level
from surescore.audit._resampler import Resampler
from surescore.audit._result import Audit, headline
from surescore.resampling import FunctionOfSums
from surescore.results import Estimate

_MOST_CLASSES, _FEW_EVENTS = 100, 10
_KAPPAS = {None: "Cohen's kappa", "linear": "linear kappa", "quadratic": "quadratic kappa"}


def agreement(
    verdicts: Any,
    labels: Any,
    *more: Any,
    weights: str | None = None,
    clusters: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 9999,
    rng: Rng = 0,
) -> Audit:
    """Measure how far a judge agrees with reference labels, beyond chance.

    Parameters
    ----------
    verdicts, labels
        A class or a rating for each item. None or NaN is no rating.
    *more
        Other raters, for Krippendorff's alpha.
    weights
        ``"linear"`` or ``"quadratic"`` makes the headline a weighted kappa, in which a near miss
        counts less than a far one. By default it is Cohen's kappa, in which all misses are alike.
    clusters
        A label for each item. Items that share one, such as answers to one question, are
        left out together.
    confidence_level
        The level of the intervals.
    n_resamples, rng
        They have no effect, since the jackknife draws no resamples.

    Returns
    -------
    Audit
        Its ``measures`` have Krippendorff's alpha. If the ratings are numbers with three values or
        more, they also have the other kappas, and the ordinal and interval alphas.

    Examples
    --------
    >>> judge, people = [1, 2, 4, 5, 3, 3] * 10, [1, 3, 4, 4, 2, 3] * 10
    >>> round(surescore.audit.agreement(judge, people, weights="quadratic").estimate, 2)
    0.82
    """
    level = Level(confidence_level)
    codes, values = _encode([verdicts, labels, *more])
    if (
        weights is not None
        and choice("weights", weights, ("linear", "quadratic"))
        and values is None
    ):
        raise InputError("a weighted kappa needs ratings that are numbers, to put them in order")
    units = None if clusters is None else _checks.groups("clusters", clusters, len(codes))[0]
    is_pair = (codes[:, :2] >= 0).all(axis=1)
    both, classes = codes[is_pair, :2], codes.max(initial=0) + 1
    if len(both) < 2 or both.min() == both.max():
        raise InputError("kappa needs two items with both ratings, and two different classes")
    if classes > _MOST_CLASSES:
        raise InputError(
            f"the ratings have {classes:,} distinct values; the limit is {_MOST_CLASSES}"
        )
    if units is not None and len(np.unique(units[is_pair])) < 2:
        raise InputError("clusters must put the items with both ratings in at least two clusters")
    resampler = Resampler(level, n_resamples, rng)
    if left_out := len(codes) - len(both):
        resampler.notes.add(f"Items left out of kappa, for want of a rating: {left_out:,}.")
    if not set(both[:, 0]) & set(both[:, 1]):
        resampler.notes.add("The verdicts and labels share no class. Are they spelt alike?")
    counts = np.sum([_one_hot(column, classes) for column in codes.T], axis=0)
    is_rated = counts.sum(axis=1) > 1
    pair_units, rated_units = (None, None) if units is None else (units[is_pair], units[is_rated])
    unordered = 1 - np.eye(classes)
    kappas, alphas = {_KAPPAS[None]: unordered}, {"Krippendorff's alpha": unordered}
    if values is not None and (classes > 2 or weights):
        totals, order = counts[is_rated].sum(axis=0), np.argsort(values)
        ranks = (totals[order].cumsum() - totals[order] / 2)[np.argsort(order)]
        kappas |= {_KAPPAS["linear"]: _gaps(values), _KAPPAS["quadratic"]: _gaps(values) ** 2}
        alphas |= {"ordinal alpha": _gaps(ranks) ** 2, "interval alpha": _gaps(values) ** 2}
    same = 1.0 * (both[:, 0] == both[:, 1])
    measures = {
        "agreement": level.mean(same, (0, 1), pair_units),
        **{name: _kappa(both, costs, pair_units, resampler) for name, costs in kappas.items()},
        **{
            name: _alpha(counts[is_rated], costs, rated_units, resampler)
            for name, costs in alphas.items()
        },
    }
    kappa = measures.pop(statistic := _KAPPAS[weights])
    finding = (
        f"The judge matches {same.mean():.1%} of the labels, "
        f"for a {statistic if weights else 'kappa'} of {kappa.estimate:.2f}."
    )
    if not weights and (quadratic := measures.get(_KAPPAS["quadratic"])):
        finding += f" As ordered ratings, they have a quadratic kappa of {quadratic.estimate:.2f}."
    return Audit(
        audit="agreement",
        finding=finding,
        statistic=statistic,
        **headline(kappa),
        measures=measures,
        method="Cohen's kappa and the plain alpha take classes as unordered. Intervals are "
        f"from the jackknife of the {'items' if units is None else 'clusters'}, widened to "
        "Wilson's where events are few.",
        n_items=len(both),
        **resampler.record(),
    )


def _encode(raters: list[Any]) -> tuple[Integers, Floats | None]:
    """Return ``[items, raters]`` with -1 for no rating, and the classes' values if numeric."""
    if any(isinstance(one, str | Mapping) or not np.iterable(one) for one in raters):
        raise InputError("verdicts, labels and any other raters must each be a list of ratings")
    columns = [np.array(list(rater), object) for rater in raters]
    if len({column.shape for column in columns}) > 1 or columns[0].ndim != 1:
        raise InputError(
            f"every rater needs one entry for each item, got {[c.shape for c in columns]}"
        )
    table = np.column_stack(columns)
    rated, codes = ~is_missing(table), np.full(table.shape, -1)
    codes[rated] = encode_labels(table[rated])
    names = table[rated][np.unique(codes[rated], return_index=True)[1]]
    are_numbers = all(isinstance(one, Real | np.bool_) and abs(float(one)) < 1e300 for one in names)
    return codes, names.astype(float) if are_numbers else None


def _one_hot(codes: Integers, classes: int) -> Floats:
    return np.asarray(codes[:, None] == np.arange(classes), float)


def _gaps(values: Floats) -> Floats:
    return np.asarray(np.abs(values[:, None] - values) / np.ptp(values))


def _kappa(both: Integers, costs: Floats, units: Integers | None, resampler: Resampler) -> Estimate:
    """`costs` says, from 0 to 1, how far each pair of classes disagrees."""

    def by_chance(margins: Floats) -> Floats:
        first, second = np.split(margins, 2)
        return np.asarray((first * np.tensordot(costs, second, 1)).sum(axis=0) / first.sum(axis=0))

    margins = np.hstack([_one_hot(column, len(costs)) for column in both.T])
    return _beyond_chance(costs[*both.T], margins, len(both), by_chance, units, resampler)


def _alpha(counts: Floats, costs: Floats, units: Integers | None, resampler: Resampler) -> Estimate:
    def by_chance(totals: Floats) -> Floats:
        pairs = (totals * np.tensordot(costs, totals, 1)).sum(axis=0)
        return np.asarray(pairs / (totals.sum(axis=0) - 1))

    observed = np.vecdot(counts @ costs, counts) / (counts.sum(axis=1) - 1)
    return _beyond_chance(observed, counts, counts.sum(), by_chance, units, resampler)


def _beyond_chance(
    observed: Floats,
    counts: Floats,
    n_ratings: float,
    by_chance: Any,
    units: Integers | None,
    resampler: Resampler,
) -> Estimate:
    """Estimate one less the summed disagreement over that which the summed `counts` predict."""
    statistic = FunctionOfSums(lambda total, *sums: 1 - total / by_chance(np.array(sums)))
    found = resampler.interval([observed, *counts.T], statistic, clusters=units)
    low, high, n = found.low, found.high, len(observed)
    disagreement, chance = (
        observed.sum() / n_ratings,
        float(by_chance(counts.sum(axis=0)) / n_ratings),
    )
    n_misses = int(np.count_nonzero(observed))
    if units is not None:
        n, n_misses = len(np.unique(units)), len(np.unique(units[observed > 0]))
    # The jackknife knows nothing of disagreements, or rare agreements, that the sample lacks.
    if min(n_misses, abs(found.estimate) * n * max(chance, n_misses / n)) < _FEW_EVENTS:
        bounds = resampler.level.share(disagreement * n, n)
        low, high = min(low, 1 - bounds.high / chance), max(high, 1 - bounds.low / chance)
    return Estimate(found.estimate, float(max(low, -1)), float(min(high, 1)))
