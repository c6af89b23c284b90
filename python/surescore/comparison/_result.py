"""The scores and differences that a comparison holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from surescore._base.checks import Bounds
from surescore._base.records import Record
from surescore.comparison._breakdowns import (
    Attempts,
    Cost,
    Flips,
    GroupGap,
    GroupScore,
    RankFlip,
    VarianceShares,
    VariantScore,
    VariantSpread,
)
from surescore.comparison._responses import Disagreements, Responses, TokenDivergence
from surescore.results import Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelScore(Record):
    """A model's score on the items that it has.

    Attributes
    ----------
    model, n_items
        The model, and how many items it has.
    estimate, low, high
        Its score and that interval.
    rank
        Its place, from 1.
    rank_low, rank_high
        The range of its true rank, or None unless all pairs were tested.

    Examples
    --------
    >>> (found,) = surescore.compare(surescore.read("pilot.csv")).benchmarks
    >>> found.models[0].rank
    1
    """

    model: str
    n_items: int
    estimate: float
    low: float
    high: float
    rank: int
    rank_low: int | None
    rank_high: int | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Equivalence(Record):
    """Whether two models are shown to be within the margin of each other.

    Attributes
    ----------
    low, high
        One-sided bounds on the difference.
    is_equivalent
        Whether both lie within the margin.

    Examples
    --------
    >>> results = surescore.read({"a": [1, 0] * 200, "b": [1, 0] * 199 + [1, 1]})
    >>> surescore.compare(results, margin=0.02).benchmarks[0].pairs[0].equivalence.is_equivalent
    True
    """

    low: float
    high: float
    is_equivalent: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class PairDifference(Record):
    """Model `a` less model `b`, on the items that both have.

    Attributes
    ----------
    a, b, n_items
        The two models, and how many items they share.
    estimate, low, high
        The difference and its interval, which leaves out zero exactly when the test is significant.
    p_value, p_adjusted
        Those of a two-sided test, before and after allowing for the benchmark's other pairs.
    equivalence
        The test of equivalence, if there is a margin.

    Examples
    --------
    >>> (found,) = surescore.compare(surescore.read("pilot.csv")).benchmarks
    >>> pair = found.pairs[0]
    >>> (pair.low > 0) == (pair.p_value <= 0.05)
    True
    """

    a: str
    b: str
    n_items: int
    estimate: float
    low: float
    high: float
    p_value: float
    p_adjusted: float
    equivalence: Equivalence | None


@dataclass(frozen=True, eq=False, kw_only=True)
class BenchmarkComparison(Record):
    """The models and their differences on one benchmark.

    Attributes
    ----------
    benchmark
        Its name, or ``""`` if the results give none.
    metric, higher_is_better, transform
        The metric, as `Metric` describes it.
    aggregate
        ``"mean"``, ``"weighted mean"``, ``"ratio"``, or a corpus metric.
    n_items
        How many items some model has.
    n_clusters
        The number of independent units, or None if those are the items.
    method
        The interval of each score.
    pair_method
        The interval of each difference, or None if there are no pairs.
    test
        The test behind each p-value, likewise.
    adjustment
        The one that was used for the pairs, likewise.
    direction_assumed
        Whether nothing stated `higher_is_better`.
    bounds, bounds_inferred
        The least and greatest score of an item, and whether only the data suggested them.
    full_mark
        1 if the scores are shares, and 100 if they are percentages.
    n_resamples
        The resamples behind a p-value, or 0 if all are in closed form.
    models, pairs
        The scores, best first, and their differences.
    leaders
        The best model, and all that the adjusted tests cannot tell from it.
    tiers
        The longest stretches of the ranking in which no two models clearly differ.
    flips
        The items gained and lost, for pass/fail scores of two models or against a baseline.
    attempts, variance
        What repeated runs give, and where the variation comes from.
    groups, group_gaps
        The scores in groups of items, and the gaps between those.
    costs
        What each model costs.
    variants, variant_spreads, rank_flips
        The scores under each variant, their spread, and the orders that change.
    responses, divergences
        The answers that each model wrote, and its worst tokens' divergence from a reference.

    Examples
    --------
    >>> (found,) = surescore.compare(surescore.read("pilot.csv")).benchmarks
    >>> len(found.models), len(found.pairs)
    (6, 15)
    """

    benchmark: str
    metric: str
    higher_is_better: bool
    aggregate: str
    transform: str | None
    n_items: int
    n_clusters: int | None
    method: str
    pair_method: str | None
    test: str | None
    adjustment: str | None
    direction_assumed: bool = False
    bounds: Bounds | None = None
    bounds_inferred: bool = False
    full_mark: float | None = None
    n_resamples: int = 0
    models: tuple[ModelScore, ...]
    pairs: tuple[PairDifference, ...]
    leaders: tuple[str, ...] = ()
    tiers: tuple[tuple[str, ...], ...] = ()
    flips: tuple[Flips, ...] = ()
    attempts: tuple[Attempts, ...] = ()
    variance: tuple[VarianceShares, ...] = ()
    groups: tuple[GroupScore, ...] = ()
    group_gaps: tuple[GroupGap, ...] = ()
    costs: tuple[Cost, ...] = ()
    variants: tuple[VariantScore, ...] = ()
    variant_spreads: tuple[VariantSpread, ...] = ()
    rank_flips: tuple[RankFlip, ...] = ()
    responses: tuple[Responses, ...] = ()
    divergences: tuple[TokenDivergence, ...] = ()
    _disagreements: tuple[Disagreements, ...] = field(default=(), repr=False)
    _item_scores: tuple[Sequence[str], NDArray[Any]] | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class OverallScore(Record):
    """One model's summaries across the benchmarks.

    Attributes
    ----------
    model
        The model.
    mean, iqm
        The mean of its scores, and the mean of their middle half.
    win_rate
        The share of other models that it beats, averaged over the benchmarks.
    profile
        The share of its scores that are better than each of the thresholds.

    Examples
    --------
    >>> overall = surescore.compare(surescore.read("results/")).overall
    >>> best = overall.models[0].mean
    >>> best.low < best.estimate < best.high
    True
    """

    model: str
    mean: Estimate
    iqm: Estimate
    win_rate: Estimate | None
    profile: tuple[Estimate, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Improvement(Record):
    """The chance that a run of `a` beats a run of `b` on one of the benchmarks.

    Attributes
    ----------
    a, b
        The two models.
    estimate, low, high
        The chance, and its interval.

    Examples
    --------
    >>> overall = surescore.compare(surescore.read("results/")).overall
    >>> overall.improvements[0].estimate >= 0.5
    True
    """

    a: str
    b: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Overall(Record):
    """Summaries across the benchmarks.

    Attributes
    ----------
    benchmarks, higher_is_better
        Those that are summarised, and their direction.
    average
        Whether benchmarks or items count equally in the mean.
    n_resamples
        The resamples of each benchmark's items.
    thresholds
        The scores at which the models' profiles are taken.
    models, pairs
        The summaries, best first, and the differences between their means.
    improvements
        Each pair's probability of improvement.
    leaders
        The best model, and all that the adjusted tests cannot tell from it.

    Examples
    --------
    >>> overall = surescore.compare(surescore.read("results/")).overall
    >>> overall.models[0].model in overall.leaders
    True
    """

    benchmarks: tuple[str, ...]
    higher_is_better: bool
    average: str
    n_resamples: int
    thresholds: tuple[float, ...]
    models: tuple[OverallScore, ...]
    pairs: tuple[PairDifference, ...]
    improvements: tuple[Improvement, ...]
    leaders: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanRank(Record):
    """A model's mean place, from 1, on benchmarks whose scores cannot be averaged.

    Attributes
    ----------
    model, n_benchmarks
        The model, and how many benchmarks rank it.
    estimate, low, high
        Its mean rank, and that interval.

    Examples
    --------
    >>> surescore.compare(surescore.read("results/")).ranks  # These are all accuracies.
    ()
    """

    model: str
    n_benchmarks: int
    estimate: float
    low: float
    high: float
