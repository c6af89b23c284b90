"""What a metric's per-item scores mean."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Literal

from surescore._base.checks import Bounds, checked_bounds, choice
from surescore._base.errors import InputError
from surescore.results._corpus import CORPUS_FUNCTIONS, corpus_range

DEFAULT_METRIC = "score"


@dataclass(frozen=True, kw_only=True)
class Metric:
    """How a metric's per-item scores become one number.

    Parameters
    ----------
    higher_is_better
        The direction of the final number, after `transform`.
    aggregate
        ``"mean"`` averages the scores, by ``weight`` if the rows have one. ``"ratio"`` is
        ``sum(score) / sum(weight)``, such as bits over bytes, or nats over tokens.
        ``"bleu"``, ``"chrf"``, ``"f1"``, ``"macro_f1"``, ``"weighted_f1"`` and ``"mcc"`` are
        functions of the summed ``counts`` column, which `corpus_scores` and `read` fill.
    transform
        ``"exp"`` exponentiates the aggregate, as perplexity does.
    bounds
        The least and the greatest score that an item can get. Either may be None. With bounds, an
        interval allows for a rare extreme score that the sample has not shown. For a ratio, they
        bound ``score / weight``.
    full_mark
        The top of a scale that starts at 0: 1 for shares, and 100 for percentages.
    totals_only
        Whether each score is a whole benchmark's total, as on a leaderboard, and not an item's.
    direction_assumed
        Whether nothing stated the direction, so that `higher_is_better` is a guess. Reports say so.
    bounds_inferred
        Whether only the scores suggested `bounds` and `full_mark`. See `Results.metric_of`.

    Examples
    --------
    >>> rating = surescore.Metric(bounds=(1, 10))
    >>> table = {"model": ["a", "a"], "item": [1, 2], "score": [8, 9]}
    >>> surescore.Results(table, metrics={"rating": rating}).metrics["rating"].bounds
    (1.0, 10.0)
    """

    higher_is_better: bool = True
    aggregate: Literal["mean", "ratio", "bleu", "chrf", "f1", "macro_f1", "weighted_f1", "mcc"] = (
        "mean"
    )
    transform: Literal["exp"] | None = None
    bounds: Bounds | None = None
    direction_assumed: bool = field(default=False, compare=False)
    full_mark: float | None = None
    totals_only: bool = False
    bounds_inferred: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        for name in ("higher_is_better", "totals_only"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {value!r}")
        if (mark := self.full_mark) is not None:
            if not (isinstance(mark, Real) and 0 < float(mark) < math.inf):
                raise InputError(f"full_mark must be a positive number, not {mark!r}")
            object.__setattr__(self, "full_mark", float(mark))
        choice("aggregate", self.aggregate, ("mean", "ratio", *CORPUS_FUNCTIONS))
        choice("transform", self.transform, (None, "exp"))
        object.__setattr__(self, "bounds", checked_bounds(self.bounds))

    @property
    def ceiling(self) -> float | None:
        """The full mark, if it is a bound on each item's score and no mere guess at a rating."""
        if self.bounds is None or self.transform or self.aggregate in CORPUS_FUNCTIONS:
            return None
        is_sure = self.bounds[0] == 0 and (self.full_mark or not self.bounds_inferred)
        return self.bounds[1] if is_sure else None

    @property
    def limits(self) -> tuple[float, float]:
        """The range of a metric of the whole corpus, such as BLEU. For any other it is open."""
        is_corpus = self.aggregate in CORPUS_FUNCTIONS
        return corpus_range(self.aggregate) if is_corpus else (-math.inf, math.inf)


def merged(first: Metric, second: Metric) -> Metric | None:
    """The one definition that two sources of a metric amount to, or None if they disagree.

    What is stated wins over what is assumed, and "lower" is never assumed without a reason. Rows
    without counts, such as totals, keep their own scores under a corpus metric, so a mean gives way
    to one.
    """
    aggregates = {first.aggregate, second.aggregate}
    if aggregates & set(CORPUS_FUNCTIONS):
        aggregates -= {"mean"}
    both = sorted((first, second), key=lambda one: one.higher_is_better)
    stated = [one for one in both if not one.direction_assumed] or both[:1]
    directions = {one.higher_is_better for one in stated}
    if len(aggregates) > 1 or len(directions) > 1 or first.transform != second.transform:
        return None
    bounds = {one.bounds for one in both if not one.bounds_inferred} - {None}
    marks = {one.full_mark for one in both if not one.bounds_inferred}
    return replace(
        stated[0],
        aggregate=aggregates.pop(),
        bounds=bounds.pop() if len(bounds) == 1 else None,
        full_mark=marks.pop() if len(marks) == 1 else None,
        totals_only=first.totals_only and second.totals_only,
        bounds_inferred=False,
    )
