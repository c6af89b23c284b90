"""What `race` returns."""

from dataclasses import dataclass, field

from surescore._base.records import Record
from surescore.racing._layout import lay_out_race
from surescore.results import Results, Study


@dataclass(frozen=True, eq=False, kw_only=True)
class Look(Record):
    """A model's lead over the best of its remaining rivals, at one point in a race.

    Attributes
    ----------
    n_items
        How many items had been scored.
    estimate, low, high
        The lead and its interval. It is negative if the model is behind, whichever way the metric
        runs. For a perplexity it is in the logarithm.

    Examples
    --------
    >>> rivals = {"a": lambda items: [1] * len(items), "b": lambda items: [i % 2 for i in items]}
    >>> best, other = surescore.race(rivals, range(1000), bounds=(0, 1)).models
    >>> best.looks[-1].estimate > 0
    True
    """

    n_items: int
    estimate: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, kw_only=True)
class RacedModel(Record):
    """How one model fared.

    Attributes
    ----------
    model
        Its name.
    n_items
        How many items it was given.
    estimate, low, high
        Its score on those, with an interval that allows for stopping early.
    beaten_by
        The model that it fell clearly behind, or None if it stayed in to the end.
    looks
        Its lead at each look.

    Examples
    --------
    >>> rivals = {"a": lambda items: [1] * len(items), "b": lambda items: [i % 2 for i in items]}
    >>> best, other = surescore.race(rivals, range(1000), bounds=(0, 1)).models
    >>> other.beaten_by
    'a'
    """

    model: str
    n_items: int
    estimate: float
    low: float
    high: float
    beaten_by: str | None
    looks: tuple[Look, ...] = field(repr=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class Race(Study):
    """The outcome of a race.

    Attributes
    ----------
    winner
        The one model left, or None if several are.
    reason
        Why the race ended: ``"winner"``, ``"margin"``, ``"items"`` or ``"budget"``.
    models
        Those that stayed in, best first, and then the others, the last to be dropped first.
    n_items
        The most items that any one model was given.
    n_scores
        The items given, summed over the models.
    saved
        The share of the scores of a full evaluation that were not needed.
    metric, higher_is_better
        What was compared, and its direction.
    method
        ``"betting"``, which is exact, or ``"asymptotic"``, for scores with no bounds.
    margin, confidence_level, seed
        The options that were used.
    warnings
        What needs care, such as items that a model failed to score.
    results
        The scores gathered.

    Examples
    --------
    >>> rivals = {"a": lambda items: [1] * len(items), "b": lambda items: [0] * len(items)}
    >>> result = surescore.race(rivals, range(1000), bounds=(0, 1))
    >>> result.reason, result.saved, [row.beaten_by for row in result.models]
    ('winner', 0.984, [None, 'a'])
    """

    _lay_out = lay_out_race

    winner: str | None
    reason: str
    models: tuple[RacedModel, ...]
    n_items: int
    n_scores: int
    saved: float
    metric: str
    higher_is_better: bool
    method: str
    margin: float | None
    confidence_level: float
    seed: int
    warnings: tuple[str, ...]
    results: Results = field(repr=False)
