"""What every audit returns."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from surescore._base.errors import SurescoreWarning
from surescore._base.notes import no_width
from surescore.audit._layout import lay_out_audit
from surescore.results import Estimate, Study


@dataclass(frozen=True, eq=False, kw_only=True)
class Audit(Study):
    """One audit's finding.

    Attributes
    ----------
    audit
        The function's name.
    finding
        The answer in a sentence.
    statistic
        What `estimate` is.
    estimate, low, high
        The headline figure and its interval. The ends are NaN if it has none.
    confidence_level
        The level of every interval. A test is called significant at 1 less this.
    p_value
        That of the test, which is never 0. It is None if the audit is not a test.
    approximate_log10_p
        The p-value from a large-sample formula, for evidence beyond the least `p_value`.
    measures
        Other numbers, by name.
    rows
        A table, such as the bins of a reliability plot.
    method, n_resamples, seed
        How the intervals and the test were made. If nothing was drawn, `n_resamples` is 0.
    n_items
        How many items it rests on.
    warnings
        What was left out, or needs care.

    Examples
    --------
    >>> found = surescore.audit.holdout_gap([1] * 80 + [0] * 20, [1] * 60 + [0] * 40)
    >>> found.audit, found.low > 0
    ('holdout_gap', True)
    """

    _lay_out = lay_out_audit

    audit: str
    finding: str
    statistic: str
    estimate: float
    low: float = float("nan")
    high: float = float("nan")
    confidence_level: float = 0.95
    p_value: float | None = None
    approximate_log10_p: float | None = None
    measures: Mapping[str, Estimate | float] = field(default_factory=dict)
    rows: Sequence[Mapping[str, Any]] = ()
    method: str
    n_items: int
    n_resamples: int = 0
    seed: int | None = None
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        named = [(self.statistic, Estimate(self.estimate, self.low, self.high))]
        named += [pair for part in (self.measures, *self.rows) for pair in part.items()]
        flat = dict.fromkeys(name for name, value in named if _has_no_width(value))
        notes = [no_width(repr(name)) for name in flat]
        object.__setattr__(self, "warnings", tuple(dict.fromkeys([*self.warnings, *notes])))

    def __repr__(self) -> str:
        return self.report().to_text()


def _has_no_width(value: object) -> bool:
    return isinstance(value, Estimate) and math.isclose(value.low, value.high, rel_tol=1e-12)


def headline(value: Estimate) -> dict[str, Any]:
    return {"estimate": value.estimate, "low": value.low, "high": value.high}


def void_warning(message: str) -> str:
    """Warn at once, as well as in the result: a void test must not pass unseen."""
    warnings.warn(message, SurescoreWarning, stacklevel=3)
    return message
