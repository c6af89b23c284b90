"""The uncertainty above which a fallible judge should give no verdict."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import special

from surescore._base.arrays import Floats
from surescore._base.checks import choice, fraction
from surescore.audit import _checks
from surescore.audit._level import Level
from surescore.audit._result import Audit

_CANDIDATES = 10


def abstention(
    uncertainty: Any,
    correct: Any,
    *,
    max_error: float = 0.1,
    confidence_level: float = 0.95,
    rule: str = "exact",
) -> Audit:
    """Find how uncertain a verdict may be, if those accepted are to err at most `max_error`.

    Parameters
    ----------
    uncertainty
        Any score that rises with doubt, such as the entropy of a preference.
    correct
        Whether each verdict matched its label.
    max_error
        The share of accepted verdicts that may be wrong.
    confidence_level
        The chance that the bound holds, for new items drawn like these, and the level of the
        intervals.
    rule
        "scope" takes SCOPE's rule (arXiv 2602.13110), with no guarantee but more accepted.

    Returns
    -------
    Audit
        Accept a new verdict whose uncertainty is at or below its ``estimate``, which may be
        infinite.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> doubt = rng.random(2000)
    >>> found = surescore.audit.abstention(doubt, rng.random(2000) > doubt / 2)
    >>> 0.1 < found.estimate < 0.4
    True
    """
    level = Level(confidence_level)
    doubt = _checks.numbers("uncertainty", uncertainty, least=1)
    wrong = 1 - _checks.binary("correct", correct, count=len(doubt), least=1)
    limit, order = fraction("max_error", max_error), np.argsort(doubt)
    doubt, errors = doubt[order], np.concatenate([[0], np.cumsum(wrong[order])])
    if choice("rule", rule, ("exact", "scope")) == "scope":
        threshold = _threshold_on_average(doubt, errors, limit)
        method = "SCOPE's rule: errors + 1 is at most max_error times the number accepted."
    else:
        threshold = _guaranteed_threshold(doubt, errors, limit, level.alpha)
        method = (
            f"Exact binomial tests of {_CANDIDATES} thresholds with Bonferroni's correction, so "
            f"the bound holds with probability {confidence_level:g}."
        )
    kept = int(np.searchsorted(doubt, threshold, side="right"))
    finding = f"No threshold is shown to keep the error within {limit:g}, so always abstain."
    if kept:
        finding = (
            f"Accept an uncertainty of at most {threshold!r}: {kept / len(doubt):.1%} of these."
        )
    return Audit(
        audit="abstention",
        finding=finding,
        statistic="uncertainty threshold",
        estimate=threshold,
        measures={
            "share accepted": level.share(kept, len(doubt)),
            "error among those accepted": level.share(errors[kept], kept),
        },
        method=method,
        n_items=len(doubt),
        confidence_level=level.confidence,
    )


def _threshold_on_average(doubt: Floats, errors: Floats, limit: float) -> float:
    """`doubt` is sorted, and ``errors[k]`` counts the errors among its first k."""
    exact, accepted = Fraction(str(limit)), np.searchsorted(doubt, doubt, side="right")
    # Over every threshold, since the condition is not monotone.
    counts = zip(doubt[::-1].tolist(), accepted[::-1].tolist(), strict=True)
    return next((at for at, count in counts if int(errors[count]) + 1 <= exact * count), -math.inf)


def _guaranteed_threshold(doubt: Floats, errors: Floats, limit: float, risk: float) -> float:
    level = risk / _CANDIDATES
    fewest = min(math.ceil(math.log(level) / math.log1p(-limit)), len(doubt))
    ranks = np.geomspace(fewest, len(doubt), _CANDIDATES).round().astype(int)
    # Given an order statistic, the items strictly below it are a random sample of all below it.
    edges = np.append(doubt, math.inf)[ranks]
    counts = np.searchsorted(doubt, edges)
    passed = edges[(counts > 0) & (special.bdtr(errors[counts], counts, limit) <= level)]
    if not len(passed):
        return -math.inf
    return math.inf if passed[-1] == math.inf else math.nextafter(passed[-1], -math.inf)
