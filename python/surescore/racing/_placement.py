"""What `place` returns."""

from dataclasses import dataclass, field

from surescore._base.records import Record
from surescore.racing._layout import lay_out_placement
from surescore.results import Results, Study


@dataclass(frozen=True, eq=False, kw_only=True)
class PlacedBenchmark(Record):
    """A new model's score on one benchmark.

    Attributes
    ----------
    benchmark
        Its name.
    estimate, low, high
        The score on all of its items, and its interval.
    rank_low, rank_high
        The best and the worst rank that the model could have among the earlier ones. 1 is the best.
    n_items, out_of
        How many items were scored, and how many the benchmark has.

    Examples
    --------
    >>> history = surescore.read({"old": [1, 0, 0, 0], "newer": [1, 1, 1, 0]})
    >>> surescore.place(lambda items: [1] * len(items), history).benchmarks[0].out_of
    4
    """

    benchmark: str
    estimate: float
    low: float
    high: float
    rank_low: int
    rank_high: int
    n_items: int
    out_of: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Placement(Study):
    """Where a new model stands among earlier ones, from a few of the items.

    Attributes
    ----------
    model, metric
        Their names.
    estimate, low, high
        The score on the whole benchmark, and its interval. With several, it is their mean.
    rank_low, rank_high
        The best and the worst rank that the model could have. 1 is the best.
    n_items
        How many items were scored.
    benchmarks
        The same for each benchmark.
    earlier
        The scores of the earlier models that met every benchmark, with the best first.
    confidence_level, seed
        How the items were drawn and the intervals made.
    warnings
        What was left out, or needs care.
    results
        The scores that were gathered. Hard and easy items are rare among them, so their plain mean
        is not the model's score.

    Examples
    --------
    >>> history = surescore.read({"old": [1, 0, 0, 0], "newer": [1, 1, 1, 0]})
    >>> surescore.place(lambda items: [1] * len(items), history).rank_high
    1
    """

    _lay_out = lay_out_placement

    model: str
    metric: str
    estimate: float
    low: float
    high: float
    rank_low: int
    rank_high: int
    n_items: int
    benchmarks: tuple[PlacedBenchmark, ...]
    earlier: dict[str, float]
    confidence_level: float
    seed: int
    warnings: tuple[str, ...]
    results: Results = field(repr=False)

    def __repr__(self) -> str:
        return (
            f"Placement(model={self.model!r}, estimate={self.estimate:.4g}, low={self.low:.4g}, "
            f"high={self.high:.4g}, ranks={self.rank_low}..{self.rank_high}, items={self.n_items})"
        )
