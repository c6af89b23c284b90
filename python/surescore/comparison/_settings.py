"""The options of a comparison, checked."""

import math
from dataclasses import dataclass

from surescore._checks import check_range, choice


@dataclass(frozen=True, kw_only=True)
class Settings:
    baseline: str | None
    confidence_level: float
    adjustment: str
    margin: float | None
    runs: str
    k: tuple[int, ...]
    average: str
    n_resamples: int
    seed: int
    skips_pairs: bool = False

    def __post_init__(self) -> None:
        check_range("confidence_level", self.confidence_level, 0.5, 1, closed=True)
        choice("adjustment", self.adjustment, ("holm", "bh", "max-t"))
        choice("runs", self.runs, ("attempts", "seeds"))
        choice("average", self.average, ("benchmarks", "items"))
        if self.margin is not None:
            check_range("margin", self.margin, 0, math.inf, closed=True)

    @property
    def alpha(self) -> float:
        return 1 - self.confidence_level
