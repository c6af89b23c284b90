"""The one answer that a comparison's sentences, pages and exit status all give."""

from dataclasses import dataclass
from typing import Literal

from surescore._base.records import Record

Status = Literal["worse", "no worse", "undecided"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Check(Record):
    """One model on one benchmark, against the baseline or against a limit.

    Attributes
    ----------
    model, benchmark, metric
        What was checked. The benchmark is None for a mean across benchmarks.
    status
        ``"worse"`` if a loss is clear and its estimate is past the margin, or a score is past its
        limit. ``"no worse"`` if the interval rules that out, and ``"better"`` if a gain is clear.
        Otherwise it is ``"undecided"``, or ``"not judged"`` if the data cannot support a check.
    baseline_score, score
        The two models' scores, where they have them.
    estimate, low, high
        The change from the baseline, or with a limit the score, and its interval.
    margin, limit
        The loss that is tolerated, or else the worst score that is.
    p_adjusted
        That of the change, after allowing for all the other checks.
    is_clear_loss
        Whether that test shows a loss, however small.
    possible_loss
        The greatest loss, or distance past the limit, that the interval leaves open.
    items_needed
        If it is undecided, about how many items in all would decide it at the same estimate.
    reason
        Why it was not judged, or else what few scores it lacks.

    Examples
    --------
    >>> results = surescore.read({"old": [1] * 100, "new": [1] * 80 + [0] * 20})
    >>> (check,) = surescore.compare(results, baseline="old").verdict.checks
    >>> check.status, check.estimate
    ('worse', -0.2)
    """

    model: str
    benchmark: str | None
    metric: str
    status: Status | Literal["better", "not judged"]
    baseline_score: float | None = None
    score: float | None = None
    estimate: float = float("nan")
    low: float = float("nan")
    high: float = float("nan")
    margin: float | None = None
    limit: float | None = None
    p_adjusted: float | None = None
    is_clear_loss: bool = False
    possible_loss: float | None = None
    items_needed: int | None = None
    reason: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Verdict(Record):
    """Whether any model is worse than the baseline, or past a limit.

    Attributes
    ----------
    status
        ``"worse"`` if any check is, ``"no worse"`` if every check rules that out, and otherwise
        ``"undecided"``.
    failed
        The model and benchmark of each check that is worse. The benchmark is None for a mean.
    unjudged
        Likewise for each that could not be judged. A gate does not pass with any.
    checks
        All of them.

    Examples
    --------
    >>> results = surescore.read({"old": [1] * 100, "new": [1] * 80 + [0] * 20})
    >>> verdict = surescore.compare(results, baseline="old", margin=0.01).verdict
    >>> verdict.status, verdict.failed
    ('worse', (('new', ''),))
    """

    status: Status
    failed: tuple[tuple[str, str | None], ...]
    unjudged: tuple[tuple[str, str | None], ...]
    checks: tuple[Check, ...]
