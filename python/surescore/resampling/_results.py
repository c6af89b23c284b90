"""What `bootstrap` and `permutation_test` return."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from surescore._base.arrays import AnyArray
from surescore._base.errors import SurescoreWarning, is_quiet
from surescore._base.records import Record


class ConfidenceInterval(NamedTuple):
    """The two ends of an interval, as SciPy returns them.

    Attributes
    ----------
    low, high
        The ends, with the shape of the statistic.

    Examples
    --------
    >>> low, high = surescore.bootstrap(np.arange(100) % 10, rng=0).confidence_interval
    >>> print(round(low), round(high))
    4 5
    """

    low: AnyArray
    high: AnyArray


@dataclass(frozen=True, eq=False, kw_only=True)
class BootstrapResult(Record):
    """An estimate with its interval, from `bootstrap`.

    Attributes
    ----------
    estimate
        The statistic on the data itself.
    low, high
        The ends of the interval. `confidence_interval` holds both.
    standard_error
        The standard deviation of the resampled statistics. With few clusters it is too small, so
        use the interval.
    method
        The method that was used, which differs from the one asked for where that is undefined.
    confidence_level, alternative
        As they were passed.
    resampled
        What was drawn, in words.
    n_items, n_resamples
        How many items and resamples there were.
    seed
        Pass it as ``rng`` to get the same result again.
    warnings
        Everything that was warned of.
    block_length
        The length of the blocks, if a series was resampled.
    bootstrap_distribution
        The resampled statistics, along the last axis. It is None if they were not kept.
    t_distribution
        Likewise the resampled t statistics of a studentized interval.

    Examples
    --------
    >>> result = surescore.bootstrap(np.arange(100), clusters=np.arange(100) // 5, rng=0)
    >>> result.method, result.resampled
    ('jackknife', '20 clusters')
    """

    estimate: AnyArray
    low: AnyArray
    high: AnyArray
    standard_error: AnyArray
    method: str
    confidence_level: float
    alternative: str
    resampled: str
    n_items: int
    n_resamples: int
    seed: int
    warnings: tuple[str, ...]
    block_length: float | None = None
    bootstrap_distribution: AnyArray = field(repr=False)
    t_distribution: AnyArray = field(repr=False, default=None)
    # The one of `warnings` that says an interval has no width, for callers that then widen it.
    _no_width: str | None = field(repr=False, default=None)

    @property
    def confidence_interval(self) -> ConfidenceInterval:
        """Both ends, under SciPy's name for them."""
        return ConfidenceInterval(self.low, self.high)


@dataclass(frozen=True, eq=False, kw_only=True)
class PermutationTestResult(Record):
    """A statistic with its p-value, from `permutation_test`.

    Attributes
    ----------
    statistic
        The statistic on the data itself.
    p_value
        The chance of one as extreme if the arrangement makes no difference.
    log_p_value
        Its natural logarithm, which goes on where a float would underflow.
    p_adjusted
        The p-value after allowing for the other columns, or None without an ``adjustment``.
    method
        ``"exact"`` if every arrangement was counted, ``"Monte Carlo"`` if some were drawn, and
        ``"convolution"`` or ``"saddlepoint"`` if the tail was computed.
    alternative
        As it was passed.
    permuted
        What was rearranged, in words.
    n_items, n_resamples
        How many items and arrangements there were.
    seed
        Pass it as ``rng`` to get the same result again.
    warnings
        Everything that was warned of.
    null_distribution
        The statistic on each arrangement, along the first axis. It is None if it was not kept, or
        if the tail was computed.

    Examples
    --------
    >>> test = surescore.permutation_test(([1, 2, 3], [4, 5, 6]), "mean_difference")
    >>> print(test.statistic, test.p_value, test.n_resamples)
    -3.0 0.1 20
    """

    statistic: AnyArray
    p_value: AnyArray
    log_p_value: AnyArray
    p_adjusted: AnyArray = None
    method: str
    alternative: str
    permuted: str
    n_items: int
    n_resamples: int
    seed: int
    warnings: tuple[str, ...]
    null_distribution: AnyArray = field(repr=False)

    @property
    def pvalue(self) -> AnyArray:
        """SciPy's name for `p_value`."""
        return self.p_value


def announce(messages: Iterable[str]) -> None:
    """Warn whoever called the public function that calls this."""
    for message in messages:
        if not is_quiet():
            warnings.warn(message, SurescoreWarning, stacklevel=3)
