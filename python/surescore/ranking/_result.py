"""What `rank` returns."""

from dataclasses import dataclass

from surescore._base.records import Record
from surescore.ranking._layout import lay_out_ranking
from surescore.results import Estimate, Study

_ROWS_IN_REPR = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class RankedModel(Record):
    """A model's rating, and the ranks that the data leave open for it.

    Attributes
    ----------
    model
        Its name.
    estimate, low, high
        Its rating and that interval.
    rank, rank_low, rank_high
        Its place from 1, and the range of its true place.
    group
        Models of different groups were never compared, and each group has its own ranks.
    sensitivity
        For a Swiss system, the change in points for each model eliminated a round.

    Examples
    --------
    >>> found = surescore.rank(surescore.read("pilot.csv"), n_resamples=100)
    >>> found.models[0].rank_low
    1
    """

    model: str
    estimate: float
    low: float
    high: float
    rank: int
    rank_low: int
    rank_high: int
    group: int = 1
    sensitivity: Estimate | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemParameters(Record):
    """What item response theory finds about one item.

    Attributes
    ----------
    benchmark, item
        The item.
    discrimination, difficulty
        Its log odds of success are ``discrimination * (ability - difficulty)``.

    Examples
    --------
    >>> found = surescore.rank(surescore.read("pilot.csv"), method="irt", n_resamples=50)
    >>> hardest = max(found.items, key=lambda item: item.difficulty.estimate)
    """

    benchmark: str
    item: str
    discrimination: Estimate
    difficulty: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking(Study):
    """Models in order, best first.

    Attributes
    ----------
    method, n_resamples, confidence_level, seed
        How the ratings and their intervals were made.
    scale
        What the estimates are.
    models
        Each one's rating and ranks.
    covariates
        Rating points for one standard deviation of each covariate.
    items
        For item response theory, each item's parameters.
    simulation_error
        For a Swiss system, the largest standard error that simulation adds.
    resampled, n_items
        What the intervals treat as a random sample, and how many of those there are.
    formats
        The formats in which the files were read.
    warnings
        What was left out, or needs care.

    Examples
    --------
    >>> found = surescore.rank(surescore.read("pilot.csv"), n_resamples=100)
    >>> len(found.models)
    6
    """

    _lay_out = lay_out_ranking

    method: str
    scale: str
    models: tuple[RankedModel, ...]
    covariates: dict[str, Estimate]
    items: tuple[ItemParameters, ...]
    simulation_error: float | None
    resampled: str
    n_items: int
    n_resamples: int
    confidence_level: float
    seed: int
    formats: tuple[str, ...] = ()
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        lines = [
            f"  {one.rank} [{one.rank_low}, {one.rank_high}] {one.model!r}: "
            f"{one.estimate:.5g} [{one.low:.5g}, {one.high:.5g}]"
            for one in self.models[:_ROWS_IN_REPR]
        ]
        title = f"Ranking({self.method}, models={len(self.models)}, warnings={len(self.warnings)})"
        return "\n".join([title, *lines])
