"""Which way a pairwise judge leans."""

from typing import Any, NamedTuple

import numpy as np

from surescore._base.arrays import Floats, Indices, Integers
from surescore._base.errors import InputError
from surescore._small_samples import LEAST_P_VALUE, Influence, Spread
from surescore.audit import _checks
from surescore.audit._level import UNDEFINED, Level
from surescore.audit._result import Audit, headline
from surescore.resampling import adjust_p_values
from surescore.results import Estimate


class _Stratum(NamedTuple):
    """Some `pairs`, with the judge's leaning on each and the extremes that one can take."""

    weight: float
    leanings: Floats
    extremes: tuple[float, float]
    pairs: Indices


def judge_bias(
    verdicts: Any,
    *,
    swapped: Any = None,
    labels: Any = None,
    length_a: Any = None,
    length_b: Any = None,
    own: Any = None,
    clusters: Any = None,
    confidence_level: float = 0.95,
) -> Audit:
    """Measure a pairwise judge's position, length and self-preference bias, as far as inputs allow.

    A bias is how much more often the judge favours that kind of answer than it should, so 0 is
    none.

    Parameters
    ----------
    verdicts
        The preference for answer A, shown first: 1, 0, 0.5 for a tie, or a probability.
    swapped
        The preference for the same answer A when it is shown second.
    labels
        The reference preference for A. Longer or own answers may really be better, so those biases
        are measured against it, as is position bias if there is no `swapped`.
    length_a, length_b
        The lengths of the two answers, in any unit.
    own
        1 where A is by the judge's own model, -1 where B is, and 0 for neither or both.
    clusters
        A label for each pair. Those that share one, such as pairs for one question, are not
        taken as independent.
    confidence_level
        The level of the intervals. The test is called significant at 1 less this.

    Returns
    -------
    Audit
        Its ``rows`` have each bias with its p-value, adjusted by Holm's method, and the headline is
        the clearest.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> first, second = rng.random(500) < 0.65, rng.random(500) < 0.35
    >>> surescore.audit.judge_bias(first, swapped=second).finding
    'The judge shows position bias.'
    """
    level = Level(confidence_level)
    first = _checks.probabilities("verdicts", verdicts)
    n, preference = len(first), first
    truth = None if labels is None else _checks.probabilities("labels", labels, count=n)
    units, everything = _checks.clusters(clusters, n), np.arange(n)
    leanings: dict[str, list[_Stratum]] = {}
    if swapped is not None:
        second = _checks.probabilities("swapped", swapped, count=n)
        leanings["position"] = [_Stratum(1.0, (first - second) / 2, (-0.5, 0.5), everything)]
        preference = (first + second) / 2
    elif truth is not None:
        # Within each label, or a merely noisy judge would seem to lean away from the commoner one.
        leanings["position"] = _balanced(first - truth, truth, everything)
    sides = {}
    if (length_a is None) != (length_b is None):
        raise InputError("length bias needs both length_a and length_b")
    if length_a is not None:
        sides["length"] = np.sign(
            _checks.numbers("length_a", length_a, count=n)
            - _checks.numbers("length_b", length_b, count=n)
        )
    if own is not None:
        sides["self-preference"] = _checks.numbers("own", own, count=n)
        if not np.isin(sides["self-preference"], (-1, 0, 1)).all():
            raise InputError("own must be 1, -1 or 0")
    if truth is None and (sides or not leanings):
        raise InputError("judge_bias needs labels, or for position bias alone, swapped verdicts")
    for name, side in sides.items():
        assert truth is not None
        # Seen from the longer or own answer's side.
        deserved = 0.5 + side * (truth - 0.5)
        leanings[name] = _balanced(side * (preference - truth), deserved, np.flatnonzero(side))

    tests = {name: _mean_test(strata, units, level) for name, strata in leanings.items()}
    adjusted = adjust_p_values([p_value for _, p_value in tests.values()]).tolist()
    counts = {name: sum(len(one.pairs) for one in strata) for name, strata in leanings.items()}
    rows: list[dict[str, Any]] = [
        {"bias": name, "items": counts[name], "size": size, "p_value": p_value}
        for (name, (size, _)), p_value in zip(tests.items(), adjusted, strict=True)
    ]
    clearest = min(rows, key=lambda row: row["p_value"])
    found = [row["bias"] for row in rows if row["p_value"] <= level.alpha]
    otherwise = "No bias is clear." if any(leanings.values()) else "No bias can be measured."
    return Audit(
        audit="judge_bias",
        finding=f"The judge shows {' and '.join(found)} bias." if found else otherwise,
        statistic=f"{clearest['bias']} bias",
        **headline(clearest["size"]),
        p_value=clearest["p_value"],
        rows=rows,
        method=f"Two-sided t tests{'' if units is None else ' over clusters'}. Errors for and "
        "against each kind of answer count equally.",
        n_items=n,
        confidence_level=level.confidence,
        warnings=tuple(
            f"The {name} bias cannot be measured: it needs labels on both sides of it."
            for name, (size, _) in tests.items()
            if size is UNDEFINED
        ),
    )


def _balanced(errors: Floats, deserved: Floats, pairs: Indices) -> list[_Stratum]:
    """Count the `pairs` that a kind of answer should win and should lose equally."""
    wins, losses, ties = (pairs[np.sign(deserved[pairs] - 0.5) == sign] for sign in (1, -1, 0))
    if min(len(wins), len(losses)) < 2:
        return []
    tied = len(ties) / len(pairs)
    strata = [
        _Stratum((1 - tied) / 2, errors[wins], (-1.0, 0.0), wins),
        _Stratum((1 - tied) / 2, errors[losses], (0.0, 1.0), losses),
    ]
    return [*strata, _Stratum(tied, errors[ties], (-0.5, 0.5), ties)] if tied else strata


def _mean_test(
    strata: list[_Stratum], clusters: Integers | None, level: Level
) -> tuple[Estimate, float]:
    """A small stratum may show no error, so each variance assumes one of either extreme."""
    if not strata:
        return UNDEFINED, 1.0
    first, *others = (
        Spread.normal(x.mean(), np.append(x, ends).var(ddof=1) / len(x), max(len(x) - 1, 1))
        * weight
        for weight, x, ends, _ in strata
    )
    spread = sum(others, first)
    if clusters is not None:
        spread = _over_clusters(spread, strata, clusters)
    return level.interval(spread), max(float(spread.p_value()), LEAST_P_VALUE)


def _over_clusters(independent: Spread, strata: list[_Stratum], clusters: Integers) -> Spread:
    """Leave out one cluster at a time, from all of the strata at once."""
    count = clusters.max() + 1
    (shares, influence), unseen = np.zeros((2, 1, count)), 0.0
    for weight, leanings, (low, high), pairs in strata:
        ratio = Influence.of_clusters(leanings, clusters[pairs], count)
        shares += weight * ratio.shares
        influence += weight * ratio.influence
        # The assumed errors are now whole clusters.
        unseen += (weight * (high - low) * (ratio.shares**2).sum()) ** 2 / 2
    found = Spread.of(Influence(np.zeros(1), shares, influence))
    variance = max(found.variance.item() + unseen, independent.variance.item())
    return Spread.normal(
        independent.estimate, variance, min(found.df.item(), independent.df.item())
    )
