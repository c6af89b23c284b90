"""An audit's resampling."""

from typing import Any

from surescore._base.checks import Rng
from surescore._base.errors import quietly
from surescore._base.notes import Notes
from surescore._inference import StudyOptions
from surescore.audit._level import Level
from surescore.resampling import bootstrap, permutation_test
from surescore.results import Estimate


class Resampler:
    """Runs an audit's resampling under one seed, and gathers its warnings."""

    def __init__(self, level: Level, n_resamples: int, rng: Rng) -> None:
        options = StudyOptions.checked(level.confidence, n_resamples, rng, resamples=(1, 10**9))
        self.n_resamples, self.seed, self.notes = options.n_resamples, options.seed, Notes()
        self.level, self.n_drawn = level, 0

    def bootstrap(self, data: Any, statistic: Any = "mean", **options: Any) -> Any:
        """The jackknife of a smooth statistic reads nothing from resamples."""
        options |= {"method": "jackknife", "confidence_level": self.level.confidence}
        result = self._run(bootstrap, data, statistic, n_resamples=2, **options)
        # An audit may widen the interval, and `Audit` names any that still has no width.
        self.notes.add(*(note for note in result.warnings if note != result._no_width))
        return result

    def interval(self, data: Any, statistic: Any = "mean", **options: Any) -> Estimate:
        found = self.bootstrap(data, statistic, **options)
        return Estimate(float(found.estimate), float(found.low), float(found.high))

    def test(self, data: Any, statistic: Any, **options: Any) -> Any:
        result = self._run(
            permutation_test, data, statistic, n_resamples=self.n_resamples, **options
        )
        self.notes.add(*result.warnings)
        self.n_drawn = result.n_resamples
        return result

    def record(self) -> dict[str, Any]:
        """Return the fields that say how the result was drawn."""
        return {
            "confidence_level": self.level.confidence,
            "n_resamples": self.n_drawn,
            "seed": self.seed if self.n_drawn else None,
            "warnings": self.notes.warnings(),
        }

    def _run(self, function: Any, data: Any, statistic: Any, **options: Any) -> Any:
        with quietly():
            return function(data, statistic, rng=self.seed, **options)
