"""The options of a comparison, checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from surescore._base.checks import check_range, choice
from surescore._base.errors import InputError
from surescore._base.notes import Notes
from surescore._inference import StudyOptions

_MOST_DRAWN_SCORES, _LEAST_DRAWS = 2**23, 999
EVERY = "*"  # As a key, it stands for the benchmarks that are not named.


@dataclass(frozen=True, kw_only=True)
class CompareOptions(StudyOptions):
    baseline: str | None
    adjustment: str
    margin: float | None  # On the benchmark at hand.
    margins: Mapping[str, float]
    limits: Mapping[str, float]
    runs: str
    k: tuple[int, ...]
    average: str
    baseline_variant: str | None
    skips_pairs: bool = False

    def __post_init__(self) -> None:
        choice("adjustment", self.adjustment, ("holm", "bh", "max-t"))
        choice("runs", self.runs, ("attempts", "seeds"))
        choice("average", self.average, ("benchmarks", "items"))
        for margin in self.margins.values():
            check_range("margin", margin, 0, math.inf, closed=True)
            if self.confidence_level < 0.5:  # The two one-sided bounds would cross.
                raise InputError("a margin needs a confidence_level of at least 0.5")
        if not isinstance(self.limits, Mapping):
            raise InputError(
                f"limits must map metrics or benchmarks to scores, not {self.limits!r}"
            )
        for limit in self.limits.values():
            check_range("a limit", limit, -math.inf, math.inf)

    def margin_on(self, benchmark: str, metric: str) -> float | None:
        keys = (key for key in (benchmark, metric, EVERY) if key in self.margins)
        return next((float(self.margins[key]) for key in keys), None)

    def on(self, benchmark: str, metric: str) -> Self:
        return replace(self, margin=self.margin_on(benchmark, metric))

    def holding(self, n_scores: int, notes: Notes) -> Self:
        """Return the options for a bootstrap that keeps that many scores from every resample."""
        most = max(_MOST_DRAWN_SCORES // n_scores, _LEAST_DRAWS)
        if self.n_resamples > most:
            notes.add(f"took {most:,} resamples, since each holds {n_scores:,} scores in memory")
        return replace(self, n_resamples=min(max(self.n_resamples, 2), most))
