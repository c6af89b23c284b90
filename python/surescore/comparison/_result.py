"""What `compare` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from surescore._errors import InputError
from surescore._records import Record
from surescore.comparison._details import (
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
from surescore.comparison._gate import Attempted, require_coverage
from surescore.results import Estimate, Study

_ROWS_IN_REPR = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelScore(Record):
    """A model's score on the items that it has.

    Its true rank is from `rank_low` to `rank_high`, which are None unless all pairs were tested.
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
    """One-sided bounds on a difference, and whether both lie within the margin."""

    low: float
    high: float
    is_equivalent: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class PairDifference(Record):
    """Model `a` less model `b`, on the items that both have.

    The interval leaves out zero exactly when `p_value` is at most one less the confidence level.
    `p_adjusted` allows for all the pairs of the benchmark.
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
    """The models, best first, and their differences on one benchmark.

    Attributes:
        benchmark: Its name, or ``""`` if the results give none.
        aggregate: ``"mean"``, ``"weighted mean"`` or ``"ratio"``.
        n_clusters: The number of independent units, or None if those are the items.
        method: The interval of each score.
        pair_method: The interval of each difference, or None if there are no pairs.
        test: The test behind each p-value, likewise.
        adjustment: The one that was used for the pairs, likewise.
        n_resamples: The resamples behind a p-value, or 0 if all are in closed form.
        tiers: The longest stretches of the ranking in which no two models clearly differ.
        flips: For pass/fail scores of two models, or against a baseline.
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
    n_resamples: int = 0
    models: tuple[ModelScore, ...]
    pairs: tuple[PairDifference, ...]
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


@dataclass(frozen=True, eq=False, kw_only=True)
class OverallScore(Record):
    """`profile` is the share of scores that are better than each of the thresholds."""

    model: str
    mean: Estimate
    iqm: Estimate
    win_rate: Estimate | None
    profile: tuple[Estimate, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Improvement(Record):
    """The chance that a run of `a` beats a run of `b` on one of the benchmarks."""

    a: str
    b: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Overall(Record):
    """Summaries across `benchmarks`. `average` is what counts equally in the mean and `pairs`."""

    benchmarks: tuple[str, ...]
    higher_is_better: bool
    average: str
    n_resamples: int
    thresholds: tuple[float, ...]
    models: tuple[OverallScore, ...]
    pairs: tuple[PairDifference, ...]
    improvements: tuple[Improvement, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison(Study):
    """A comparison on each benchmark. `warnings` says which rows were left out or merged."""

    _layout = "_comparison"

    benchmarks: tuple[BenchmarkComparison, ...]
    overall: Overall | None
    baseline: str | None
    confidence_level: float
    adjustment: str
    margin: float | None
    runs: str
    seed: int
    warnings: tuple[str, ...]
    _attempted: Mapping[str, Attempted] = field(repr=False)

    def regressions(self, *, strict: bool = False) -> list[tuple[str, PairDifference]]:
        """Return each benchmark and pair in which a model is worse than the baseline by `margin`.

        That is, its adjusted test is significant and its one-sided bound is beyond the margin.
        With `strict`, a model is listed unless its other bound rules such a loss out.

        Raises:
            InputError: If over 1% of the baseline's items on a benchmark (with `strict`, any) lack
                a score from it or from another model, since a crash could hide a loss. Likewise
                for a model's attempts at those items, or its battles with the baseline.
        """
        if self.baseline is None or self.margin is None:
            raise InputError("a gate needs a baseline and a margin")
        require_coverage(self.benchmarks, self._attempted, self.baseline, strict=strict)
        found = []
        for one in self.benchmarks:
            sign = -1 if one.higher_is_better else 1
            for pair in one.pairs:
                assert pair.equivalence is not None
                least, most = sorted((sign * pair.equivalence.low, sign * pair.equivalence.high))
                is_clear = pair.p_adjusted <= 1 - self.confidence_level
                if most > self.margin if strict else is_clear and least > self.margin:
                    found.append((one.benchmark, pair))
        return found

    def __repr__(self) -> str:
        lines = [f"Comparison with {100 * self.confidence_level:g}% intervals"]
        for one in self.benchmarks:
            lines.append(f"  {one.benchmark} {one.metric}".rstrip() + f" ({one.method})")
            scores = [f"{row.model}: {_span(row)}" for row in one.models]
            pairs = [
                f"{row.a} - {row.b}: {_span(row)}, adjusted p = {row.p_adjusted:.2g}"
                for row in one.pairs
            ]
            for rows in (scores, pairs):
                lines += [f"    {row}" for row in rows[:_ROWS_IN_REPR]]
                if len(rows) > _ROWS_IN_REPR:
                    lines.append(f"    ... and {len(rows) - _ROWS_IN_REPR:,} more")
        return "\n".join(lines + [f"  warning: {text}" for text in self.warnings])


def _span(row: ModelScore | PairDifference) -> str:
    return f"{row.estimate:.4g} [{row.low:.4g}, {row.high:.4g}]"
